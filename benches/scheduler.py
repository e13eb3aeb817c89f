"""Measures a real head with a long queue and many nodes, and then with a queue ten times as long.

The workers are stand-ins that speak the link's protocol and run nothing, so that one machine can have a thousand.
"""

import argparse
import asyncio
import getpass
import random
import statistics
import struct
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgpack
from heads import Api, Json, start_head
from websockets.asyncio.client import ClientConnection, unix_connect

NODE_CPUS, JOB_CPUS, ACCOUNTS, CLIENTS, SAMPLES = 32, 8, 100, 32, 500
HOUR_S = 3600


class Submitter(Api):
    async def submit(self, limit_s: int, **more: Any) -> int:
        job = {"command": "true", "chdir": "/", "cpus_per_task": JOB_CPUS, "time_limit_s": limit_s, **more}
        return int((await self.call("POST /jobs", job))["id"])


class Nodes:
    def __init__(self) -> None:
        self.runs: dict[int, tuple[ClientConnection, Json]] = {}
        self.started = asyncio.Event()
        self.listeners: list[asyncio.Task[None]] = []

    async def send(self, link: ClientConnection, message: Json) -> None:
        packed = msgpack.packb(message)
        await link.send(struct.pack("<I", len(packed)) + packed)

    async def join(self, socket: Path, name: str) -> None:
        link = await unix_connect(str(socket), f"ws://turno/api/v1/link?protocol=1&node={name}", ping_interval=None)
        await self.send(link, {"Hello": {"incarnation": {"boot_id": "", "spool_id": ""}, "runs": []}})
        self.listeners.append(asyncio.create_task(self.listen(link)))

    async def listen(self, link: ClientConnection) -> None:
        while frames := await link.recv(decode=False):
            while frames:
                end = 4 + struct.unpack_from("<I", frames)[0]
                message, frames = msgpack.unpackb(frames[4:end]), frames[end:]
                if "Start" in message:
                    self.runs[message["Start"]["run"]["job"]] = link, message["Start"]["run"]
                    self.started.set()

    async def end(self, job: int) -> None:
        link, run = self.runs.pop(job)
        outcome = {"ending": "exited", "exit_code": 0}
        await self.send(link, {"Report": {"run": run, "outcome": outcome, "ended_ms_ago": 0}})

    async def until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            self.started.clear()
            await self.started.wait()


def spread(name: str, seconds: list[float]) -> dict[str, float]:
    p99 = statistics.quantiles(seconds, n=100, method="inclusive")[98]
    figures = {"median": statistics.median(seconds), "99%": p99, "longest": max(seconds)}
    return {f"{name}, {which} (ms)": 1000 * value for which, value in figures.items()}


async def timed(api: Api, request: str) -> float:
    start = time.perf_counter()
    await api.call(request)
    return time.perf_counter() - start


async def measure(head: int, socket: Path, node_count: int, job_count: int) -> dict[str, float]:
    chance, nodes, slots = random.Random(1), Nodes(), node_count * NODE_CPUS // JOB_CPUS
    for number in range(node_count):
        await nodes.join(socket, f"n{number}")
    clients = [Submitter(await asyncio.open_unix_connection(socket)) for _ in range(CLIENTS)]
    api = clients[0]

    async def flood(count: int, least_s: int) -> None:
        # No two limits are alike, so that no job shares a line with another.
        limits = iter(chance.sample(range(least_s, least_s + count), count))

        async def feed(client: Submitter) -> None:
            for limit_s in limits:
                await client.submit(limit_s, account=f"a{chance.randrange(ACCOUNTS)}")

        await asyncio.gather(*map(feed, clients))

    await flood(slots, HOUR_S)
    await nodes.until(lambda: len(nodes.runs) == slots)
    start = time.perf_counter()
    await flood(job_count, 100 * HOUR_S)
    figures = {"submitting the queue (s)": time.perf_counter() - start}
    figures |= spread("a request to a quiet head", [await timed(api, "GET /jobs/1") for _ in range(SAMPLES)])

    # Half of the cluster waits for a wide job, so a pass must try every job, and only the very last fits.
    wide = await api.submit(HOUR_S, nodes={"min": node_count, "max": node_count}, exclusive=True, qos="first")
    for job in chance.sample(sorted(nodes.runs), slots // 2):
        await nodes.end(job)
    await asyncio.sleep(5)
    start, delays = time.perf_counter(), []
    for _ in range(3):
        last = await api.submit(60, nice=10**8)
        while last not in nodes.runs:
            delays.append(await timed(api, "GET /jobs/1"))
    figures["backfilling the last job (s)"] = (time.perf_counter() - start) / 3
    figures |= spread("a request meanwhile", delays)

    await api.call(f"DELETE /jobs/{wide}")
    await nodes.until(lambda: len(nodes.runs) == slots)
    delays = []
    for _ in range(SAMPLES):
        await asyncio.sleep(chance.uniform(0, 0.02))
        job = chance.choice(sorted(nodes.runs))
        start = time.perf_counter()
        await nodes.end(job)
        await nodes.until(lambda: len(nodes.runs) == slots)
        delays.append(time.perf_counter() - start)
    figures |= spread("an end to the next start", delays)
    status = Path(f"/proc/{head}/status").read_text()
    figures["the head's peak memory (MB)"] = int(status.split("VmHWM:")[1].split()[0]) / 1000
    for listener in nodes.listeners:
        listener.cancel()
    return figures


def run(turno: Path, scratch: str, node_count: int, job_count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        # Each account is a payer of its own, which stands for so many users.
        accounts = (f'[[account]]\nname = "a{n}"\nusers = ["{getpass.getuser()}"]\n' for n in range(ACCOUNTS))
        (folder / "turno.toml").write_text(
            f'listen = "127.0.0.1:0"\n[[node]]\nnames = "n[0-{node_count - 1}]"\ncpus = {NODE_CPUS}\nmemory = "64G"\n'
            f'[[qos]]\nname = "first"\npriority = 1\n{"".join(accounts)}'
        )
        with start_head(turno, folder) as head:
            try:
                figures = asyncio.run(measure(head.pid, folder / "state/head.sock", node_count, job_count))
            finally:
                head.kill()
        start = time.perf_counter()
        with start_head(turno, folder) as head:
            figures["restarting the head (s)"] = time.perf_counter() - start
            head.kill()
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("turno", type=Path, help="the binary to measure")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=100_000, help="waiting jobs in the second run")
    parser.add_argument("--scratch", default="/var/tmp", help="where the database goes; use a real disk")
    args = parser.parse_args()
    few, many = (run(args.turno, args.scratch, args.nodes, jobs) for jobs in (args.jobs // 10, args.jobs))
    print(f"{f'{args.nodes} nodes, and waiting jobs':48} {args.jobs // 10:9} {args.jobs:9} {'ratio':>7}")
    for name, figure in many.items():
        print(f"{name:48} {few[name]:9.2f} {figure:9.2f} {figure / few[name]:7.1f}")


if __name__ == "__main__":
    main()
