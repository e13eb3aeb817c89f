"""Starts a head for a benchmark."""

import subprocess
import time
from pathlib import Path


def start_head(turno: Path, folder: Path) -> subprocess.Popen[bytes]:
    """With the folder's turno.toml. It returns once the head is ready."""
    ready = folder / "state/env.sh"
    ready.unlink(missing_ok=True)
    command: list[str | Path] = [turno, "head", "--config", folder / "turno.toml", "--state", ready.parent]
    head = subprocess.Popen(command, env={"TURNO_LOG": "error"})
    while not ready.exists():
        if head.poll() is not None:
            raise SystemExit("the head has ended")
        time.sleep(0.005)
    return head
