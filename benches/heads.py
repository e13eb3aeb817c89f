"""Starts a head for a benchmark, and talks to it."""

import asyncio
import contextlib
import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def start_head(turno: Path, folder: Path, verb: str = "head") -> subprocess.Popen[bytes]:
    """With the folder's turno.toml. It returns once the head is ready."""
    ready = folder / "state/env.sh"
    ready.unlink(missing_ok=True)
    command: list[str | Path] = [turno, verb, "--config", folder / "turno.toml", "--state", ready.parent]
    head = subprocess.Popen(command, env={"TURNO_LOG": "error"})
    while not ready.exists():
        if head.poll() is not None:
            raise SystemExit("the head has ended")
        time.sleep(0.005)
    return head


@contextlib.contextmanager
def cluster(turno: Path, folder: Path, slots: int) -> Iterator[None]:
    """Runs `turno up` in the folder, and points this process's environment at it."""
    folder.chmod(0o755)
    config = folder / "turno.toml"
    config.write_text(f'listen = "127.0.0.1:0"\n[[node]]\nnames = "bench"\ncpus = {slots}\nmemory = "{slots}G"\n')
    ready = folder / "state/env.sh"
    command: list[str | Path] = [turno, "up", "--config", config, "--state", ready.parent]
    with subprocess.Popen(command, env={"TURNO_LOG": "warn"}) as up:
        try:
            while not ready.exists():
                if up.poll() is not None:
                    raise SystemExit("turno up has ended")
                time.sleep(0.01)
            os.environ["TURNO_HEAD"] = str(folder / "state/head.sock")
            os.environ["PATH"] = f"{folder}/state/bin:{os.environ['PATH']}"
            yield
        finally:
            up.terminate()


class Api:
    """One connection to the head."""

    def __init__(self, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter], token: str = "") -> None:
        self.reader, self.writer = streams
        self.headers = "Host: turno\r\n" + (f"Authorization: Bearer {token}\r\n" if token else "")

    async def call(self, request: str, body: Json | None = None) -> Any:
        method, path = request.split()
        content = json.dumps(body).encode() if body else b""
        head = f"{method} /api/v1{path} HTTP/1.1\r\n{self.headers}Content-Length: {len(content)}\r\n\r\n"
        self.writer.write(head.encode() + content)
        header = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        answer = json.loads(await self.reader.readexactly(int(header.split(b"content-length:")[1].split()[0])))
        if not header.startswith(b"http/1.1 200"):
            raise SystemExit(f"{request}: {answer}")
        return answer
