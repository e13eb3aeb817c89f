"""Starts turno and its peers, and runs their commands."""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from heads import start_head

ROOT = Path(__file__).resolve().parent.parent
# About what a login with a few modules has: 60 variables, 5 KB.
LOGIN = {f"MODULE_{number}": f"/opt/apps/{number}/" + "x" * 60 for number in range(60)}


@dataclass
class Commands:
    """Slurm's commands, of either system."""

    environment: dict[str, str]

    def output(self, command: str, user: str | None = None) -> str:
        return subprocess.check_output(
            command.split(), env=self.environment, stdin=subprocess.DEVNULL, user=user, text=True
        )

    def seconds(self, command: str, user: str | None = None) -> float:
        start = time.perf_counter()
        self.output(command, user)
        return time.perf_counter() - start

    def seconds_to_output(self, command: str) -> float:
        """Until the command has printed its first line."""
        start = time.perf_counter()
        with subprocess.Popen(
            command.split(), env=self.environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        ) as process:
            assert process.stdout and process.stdout.readline(), f"{command} has printed nothing"
            return time.perf_counter() - start

    def median_ms(self, command: str, repeats: int, user: str | None = None) -> float:
        return 1000 * statistics.median(self.seconds(command, user) for _ in range(repeats))

    def array_rate(self, tasks: int, program: str) -> float:
        """From submission to the last result. `sbatch --wait` fails if any task does."""
        return tasks / self.seconds(f"sbatch --wait --output=/dev/null --array=1-{tasks} {program}")


@dataclass
class Turno(Commands):
    folder: Path
    process: subprocess.Popen[bytes]


@contextlib.contextmanager
def turno(binary: Path, name: str, slots: int, verb: str = "up") -> Iterator[Turno]:
    """With nothing set but the node's size, so confinement, the policy and the audit are on."""
    folder = Path(name).resolve()
    folder.mkdir(exist_ok=True)
    node = f'[[node]]\nnames = "bench"\ncpus = {slots}\nmemory = "{slots}G"\n'
    (folder / "turno.toml").write_text(f'listen = "127.0.0.1:0"\n{node}')
    own = {"TURNO_HEAD": f"{folder}/state/head.sock", "PATH": f"{folder}/state/bin:/usr/bin:/bin"}
    with start_head(binary, folder, verb) as process:
        try:
            yield Turno(LOGIN | own, folder, process)
        finally:
            process.terminate()


@contextlib.contextmanager
def slurm() -> Iterator[Commands]:
    """Tuned for throughput, and with no accounting."""
    script, folder = ROOT / "tests/servers/slurm-lab", Path("slurm").resolve()
    settings = os.environ | {"LAB": str(folder), "PORT": "17800"}
    try:
        subprocess.run([script, "up", "--fast"], env=settings, check=True)
        yield Commands(LOGIN | {"SLURM_CONF": f"{folder}/slurm.conf", "PATH": "/usr/bin:/bin"})
    finally:
        subprocess.run([script, "down"], env=settings, check=False)


@contextlib.contextmanager
def registry_with_image() -> Iterator[str]:
    """Starts a registry on loopback, and yields the name of an image in it that has `date`."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        host = f"127.0.0.1:{unused.getsockname()[1]}"
    storage = {"filesystem": {"rootdirectory": str(Path("registry").resolve())}}
    Path("registry.json").write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": host}}))
    serve = ["docker-registry", "serve", "registry.json"]
    with subprocess.Popen(serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for command in [
                "umoci init --layout image",
                "umoci new --image image:1",
                "umoci insert --image image:1 /bin/busybox /bin/date",
                f"skopeo copy --quiet --retry-times=5 --dest-tls-verify=false oci:image:1 docker://{host}/bench:1",
            ]:
                subprocess.run(command.split(), check=True)
            yield f"{host}/bench:1"
        finally:
            process.terminate()


def hyperqueue_rate(tasks: int, slots: int) -> float:
    """In a network of its own, since it listens everywhere."""
    alone = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "-"]
    command = [*alone, sys.executable, str(ROOT / "benches/hyperqueue_rate.py"), str(tasks), str(slots)]
    ran = subprocess.run(
        command, check=False, capture_output=True, text=True, env=LOGIN | {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    )
    if ran.returncode:
        raise SystemExit(f"HyperQueue has failed: {ran.stderr}")
    return float(ran.stdout.split()[-1])
