"""The few calls of PyTorch that `tests/gpu-check` makes in jobs that share a GPU.

They tell the stand-in in `nvml.c` what this process uses of the GPU in the folder `$MOCK_GPU`.
"""

import fcntl
import math
import os
import time
from pathlib import Path
from types import SimpleNamespace

cuda = SimpleNamespace(is_available=lambda: True)
usage = SimpleNamespace(memory_mib=400, busy_percent=0)


def report() -> None:
    gpu = Path(os.environ["MOCK_GPU"])
    with (gpu / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        own = f"{os.getpid()}:"
        listed = (gpu / "pids").read_text().split()
        processes = [process for process in listed if not process.startswith(own)]
        processes.append(f"{own}{usage.memory_mib}:{usage.busy_percent}")
        (gpu / "draft").write_text(" ".join(processes))
        (gpu / "draft").replace(gpu / "pids")


class Tensor:
    """A tensor whose elements all have one value."""

    def __init__(self, width: int, value: int) -> None:
        self.width = width
        self.value = value

    def __matmul__(self, other: "Tensor") -> "Tensor":
        usage.busy_percent = 90
        report()
        time.sleep(0.1)
        return Tensor(other.width, self.width * self.value * other.value)

    def __getitem__(self, _index: object) -> "Tensor":
        return self

    def item(self) -> int:
        return self.value


def ones(*shape: int, device: str) -> Tensor:
    assert device == "cuda"
    usage.memory_mib += (4 * math.prod(shape)) >> 20
    report()
    return Tensor(shape[-1], 1)
