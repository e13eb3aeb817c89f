"""The program inside python.wasm: `python.wasm SCRIPT [ARGS]`, `-c CODE` or `-m MODULE`."""

import contextlib
import importlib
import os
import pkgutil
import runpy
import sys
import traceback

from wit_world import exports
from wit_world.imports.exit import exit_with_code

# These act when imported, need a screen, or are large and of no use in a job.
LEFT_OUT = {"antigravity", "this", "idlelib", "tkinter", "turtle", "turtledemo", "test", "lib2to3", "ensurepip"}


def preload(name: str) -> None:
    """The library's files are not there at run time, so all that scripts may import is imported now."""
    with contextlib.suppress(Exception):
        module = importlib.import_module(name)
        for part in pkgutil.iter_modules(getattr(module, "__path__", [])):
            if part.name != "__main__":
                preload(f"{name}.{part.name}")


for library in sorted(sys.stdlib_module_names - LEFT_OUT):
    preload(library)


def execute(words: list[str]) -> None:
    match words:
        case ["-c", code, *arguments]:
            sys.argv = ["-c", *arguments]
            exec(code, {"__name__": "__main__"})  # noqa: S102 (running the given code is what -c is for)
        case ["-m", module, *arguments]:
            sys.argv = [module, *arguments]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_]:
            sys.argv = words
            sys.path.insert(0, os.path.dirname(os.path.abspath(script)))
            runpy.run_path(script, run_name="__main__")
        case _:
            sys.exit("usage: python.wasm SCRIPT [ARGS] | -c CODE | -m MODULE")


def exit_code() -> int:
    try:
        execute(sys.argv[1:])
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return (request.code or 0) % 256
        print(request.code, file=sys.stderr)
        return 1
    except BaseException:  # noqa: BLE001 (as CPython, report whatever ends the script)
        traceback.print_exc()
        return 1
    return 0


class Run(exports.Run):  # type: ignore[misc]
    def run(self) -> None:
        # The generator's state was saved at build time, and would be the same in every job.
        sys.modules["random"].seed()
        sys.path.insert(0, "/")
        code = exit_code()
        sys.stdout.flush()
        sys.stderr.flush()
        exit_with_code(code)
