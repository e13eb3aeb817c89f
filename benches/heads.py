"""Starts a head for a benchmark, and talks to it."""

import asyncio
import json
import subprocess
import time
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


class Api:
    """One connection to the head."""

    def __init__(self, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter], token: str = "") -> None:
        self.reader, self.writer = streams
        self.headers = "Host: turno\r\n" + (f"Authorization: Bearer {token}\r\n" if token else "")

    async def call(self, request: str, body: Json | bytes = b"") -> Any:
        method, path = request.split()
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        head = f"{method} /api/v1{path} HTTP/1.1\r\n{self.headers}Content-Length: {len(content)}\r\n\r\n"
        self.writer.write(head.encode() + content)
        header = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        answer = json.loads(await self.reader.readexactly(int(header.split(b"content-length:")[1].split()[0])))
        if not header.startswith(b"http/1.1 200"):
            raise SystemExit(f"{request}: {answer}")
        return answer
