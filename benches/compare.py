"""Measures turno beside Slurm and HyperQueue in one run, and prints each ratio with its target."""

import argparse
import functools
import json
import os
import re
import select
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import systems
from systems import LOGIN, ROOT, Turno

CLIENTS = 64
# (module (memory (export "memory") 1) (func (export "_start")))
EMPTY_MODULE = bytes.fromhex(
    "0061736d01000000 010401600000 03020100 0503010001 07130206 6d656d6f7279 020006 5f7374617274 0000 0a040102000b"
)


def show(work: str, own: float, peer: str, theirs: float, least: float = 0, most: float = float("inf")) -> None:
    ratio = own / theirs
    target = f"at least {least:g}" if least else f"at most {most:g}"
    verdict = "met" if least <= ratio <= most else "MISSED"
    print(f"{work:44} {own:9.1f} {peer:>12} {theirs:9.1f} {ratio:7.2f}  {target:14} {verdict}", flush=True)


def submit_over_http(turno: Turno, jobs: Iterator[bytes]) -> None:
    """Each client waits for an answer before it sends again. Plain sockets leave the CPU to the head."""
    token = turno.output("turno token create").strip()
    port = re.findall(r"127.0.0.1:(\d+)", (turno.folder / "state/env.sh").read_text())[0]
    head = f"POST /api/v1/jobs HTTP/1.1\r\nHost: turno\r\nAuthorization: Bearer {token}\r\nContent-Length: ".encode()
    clients = {client.fileno(): client for client in map(socket.create_connection, [("127.0.0.1", port)] * CLIENTS)}

    def send_next(client: socket.socket) -> None:
        if job := next(jobs, None):
            client.sendall(b"%s%d\r\n\r\n%s" % (head, len(job), job))
        else:
            clients.pop(client.fileno()).close()

    with select.epoll() as answers:
        for client in list(clients.values()):
            answers.register(client, select.EPOLLIN)
            send_next(client)
        while clients:
            for number, _ in answers.poll():
                answer = clients[number].recv(65536)
                if not (answer.startswith(b"HTTP/1.1 200") and answer.endswith(b"}")):
                    raise SystemExit(f"a submission was answered with {answer!r}")
                send_next(clients[number])


def status(pid: int, key: str) -> int:
    """Of all its threads together, if it counts switches."""
    files = Path(f"/proc/{pid}/task").glob("*/status") if key.endswith("switches") else [Path(f"/proc/{pid}/status")]
    return sum(int(file.read_text().split(f"\n{key}:")[1].split()[0]) for file in files)


class Bench:
    def __init__(self, binary: Path, scale: float, slots: int) -> None:
        self.binary, self.scale, self.slots = binary, scale, slots

    def size(self, whole: int) -> int:
        return max(int(whole * self.scale), 5)

    @functools.cached_property
    def hyperqueue_rate(self) -> float:
        return max(systems.hyperqueue_rate(self.size(10_000), slots) for slots in (4, 64))

    def wasi(self) -> None:
        with systems.turno(self.binary, "wasi", self.slots) as turno:
            turno.output("srun empty.wasm")
            rate = turno.array_rate(self.size(100_000), "empty.wasm")
        show("empty WASI tasks a second", rate, "HyperQueue", self.hyperqueue_rate, least=10)

    def native(self) -> None:
        with systems.turno(self.binary, "native", self.slots) as turno:
            rate = turno.array_rate(self.size(10_000), "--wrap=:")
        show("empty native tasks a second", rate, "HyperQueue", self.hyperqueue_rate, least=1)
        with systems.slurm() as slurm:
            # `sbatch --wait` asks less and less often there, which would count against it.
            tasks, start = self.size(2000), time.perf_counter()
            slurm.output(f"sbatch --output=/dev/null --mem=10M --array=1-{tasks} --wrap=:")
            while slurm.output("squeue --noheader"):
                time.sleep(0.2)
            show("empty native tasks a second", rate, "Slurm", tasks / (time.perf_counter() - start), least=10)

    def commands(self) -> None:
        with systems.turno(self.binary, "commands", self.slots) as turno, systems.slurm() as slurm:
            for command, most in [("srun true", 0.25), ("sbatch --hold --wrap=:", 0.7)]:
                own, theirs = (system.median_ms(command, self.size(200)) for system in (turno, slurm))
                show(f"{command}, ms", own, "Slurm", theirs, most=most)

    def isolation(self) -> None:
        """Compares the start of a job in the sandbox, and of one in a cached image, with a plain one."""
        with systems.registry_with_image() as image, systems.turno(self.binary, "isolation", self.slots) as turno:
            Path("project").mkdir()
            plain = "srun --chdir=project"
            commands = [f"{plain} {option} date" for option in ("", "--contain", f"--container-image={image}")]
            # The commands take turns, and the first round pulls the image.
            rounds = [[turno.seconds_to_output(command) for command in commands] for _ in range(self.size(200) + 1)]
        plain_ms, contained_ms, image_ms = (1000 * statistics.median(times) for times in zip(*rounds[1:], strict=True))
        show("start with --contain, ms", contained_ms, "plain + 10", plain_ms + 10, most=1)
        show("start in a cached image, ms", image_ms, "plain + 50", plain_ms + 50, most=1)

    def queue(self) -> None:
        count = self.size(10_000)
        job = {"script": "#!/bin/sh\n#SBATCH --hold\n:", "chdir": "/", "env": LOGIN}
        with systems.turno(self.binary, "queue", self.slots) as turno, systems.slurm() as slurm:
            start = time.perf_counter()
            submit_over_http(turno, iter([json.dumps(job).encode()] * count))
            own, start = count / (time.perf_counter() - start), time.perf_counter()
            in_parallel = f"xargs -P {CLIENTS} -I % sbatch --quiet --hold --wrap=:".split()
            subprocess.run(in_parallel, input=b"x\n" * count, env=slurm.environment, check=True)
            theirs = count / (time.perf_counter() - start)
            show(f"submissions a second, {CLIENTS} clients", own, "Slurm", theirs, least=20)
            for system in (turno, slurm):
                assert system.output("squeue --noheader").count("\n") == count
            own, theirs = (system.median_ms("squeue", 21) for system in (turno, slurm))
            show(f"squeue of {count} jobs, ms", own, "Slurm", theirs, most=0.25)

    def numeric(self) -> None:
        self.compare_kernels("numeric guests", ["clang-22", "-O3"], [ROOT / "benches/kernels.c", "-lm"], 1, most=1.25)

    def openmp(self) -> None:
        self.compare_kernels("OpenMP guests", ["gcc", "-O3"], [ROOT / "benches/openmp.c", "-fopenmp"], 2, most=1.3)

    def compare_kernels(self, work: str, native: list[str], arguments: list[Path | str], cpus: int, most: float) -> None:
        """Builds a program natively and with the defaults of `turno cc`, and compares each kernel's best time."""
        subprocess.run([self.binary, "toolchain", "install"], check=True, stdout=subprocess.DEVNULL)
        subprocess.run([*native, *arguments, "-o", "kernels"], check=True)
        subprocess.run([self.binary, "cc", *arguments, "-o", "kernels.wasm"], check=True)
        with systems.turno(self.binary, f"kernels-{cpus}", cpus) as turno:
            commands = [f"srun -c{cpus} ./{name}" for name in ("kernels.wasm", "kernels")]
            runs = [[turno.output(command).splitlines() for command in commands] for _ in range(5)]
        best: list[dict[str, float]] = [{}, {}]
        for run in runs:
            for lines in zip(*run, strict=True):
                assert len({line.split()[2] for line in lines}) == 1, f"the results differ: {lines}"
                for times, (name, seconds, _) in zip(best, map(str.split, lines), strict=True):
                    times[name] = min(1000 * float(seconds), times.get(name, float("inf")))
        own, theirs = (statistics.geometric_mean(times.values()) for times in best)
        show(f"{work}, geometric mean, ms", own, native[0], theirs, most=most)
        print("  " + ", ".join(f"{name} {best[0][name] / ms:.2f}" for name, ms in best[1].items()))

    def million(self) -> None:
        count = self.size(1_000_000) - 100

        def job(number: int) -> bytes:
            # A sweep: each job has a name and arguments of its own, and every hundred an environment.
            script = f'#!/bin/sh\n#SBATCH --time={10 + number % 50}\npython train.py "$@"\n'
            own = {"name": f"sweep-{number}", "args": [f"--seed={number}"], "env": LOGIN | {"RUN": str(number // 100)}}
            return json.dumps({"script": script, "chdir": "/home/someone/projects/sweep", **own}).encode()

        with systems.turno(self.binary, "million", self.slots, "head") as turno:
            submit_over_http(turno, map(job, range(count)))
            for _ in range(100):
                turno.output("sbatch --wrap=:", user="nobody")
            peak_kib = status(turno.process.pid, "VmHWM")
        start = time.perf_counter()
        with systems.turno(self.binary, "million", self.slots, "head") as turno:
            show(f"restart with {count + 100} waiting jobs, s", time.perf_counter() - start, "limit", 15, most=1)
            assert turno.output("squeue --me --noheader", user="nobody").count("\n") == 100
            show(
                "  squeue of one user's 100, ms", turno.median_ms("squeue --me", 21, user="nobody"), "limit", 50, most=1
            )
            show(
                "  the head's peak memory, MB",
                max(peak_kib, status(turno.process.pid, "VmHWM")) / 977,
                "limit",
                1500,
                most=1,
            )

    def idle(self) -> None:
        with systems.turno(self.binary, "idle", self.slots) as turno:
            turno.output("srun empty.wasm")
            time.sleep(15)
            worker = int(subprocess.check_output(["pgrep", "-P", str(turno.process.pid)]))
            for name, pid in [("head", turno.process.pid), ("worker", worker)]:
                before = status(pid, "voluntary_ctxt_switches")
                time.sleep(5)
                show(f"idle {name}, MB", status(pid, "VmRSS") / 977, "limit", 60, most=1)
                show(
                    "  its wake-ups a second",
                    max(status(pid, "voluntary_ctxt_switches") - before, 0) / 5,
                    "limit",
                    5,
                    most=1,
                )


def main() -> None:
    kinds: list[Callable[[Bench], None]] = [
        Bench.wasi, Bench.native, Bench.commands, Bench.isolation, Bench.queue, Bench.numeric, Bench.openmp,
        Bench.million, Bench.idle,
    ]  # fmt: skip
    works = {kind.__name__: kind for kind in kinds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(works)} (default: all)")
    parser.add_argument("--turno", type=Path, default=ROOT / "target/dist/turno", help="the binary to measure")
    parser.add_argument("--scale", type=float, default=1, help="0.1 runs a tenth of everything")
    parser.add_argument("--slots", type=int, default=1024, help="how many of turno's tasks may run at once")
    parser.add_argument("--scratch", default="/var/tmp", help="where the databases go; use a real disk")
    args = parser.parse_args()
    if unknown := set(args.work) - set(works):
        parser.error(f"there is no work {unknown.pop()}")
    bench = Bench(args.turno.resolve(strict=True), args.scale, args.slots)
    with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
        os.chmod(folder, 0o755)
        os.chdir(folder)
        Path("empty.wasm").write_bytes(EMPTY_MODULE)
        print(f"{'':44} {'turno':>9} {'beside':>22} {'ratio':>7}  target")
        for name in args.work or works:
            works[name](bench)


if __name__ == "__main__":
    main()
