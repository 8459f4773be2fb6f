"""Refuse work that cannot fit, and measure what work took."""

import contextlib
import ctypes
import gc
import threading
from pathlib import Path

import torch

from recbole_hyper.errors import UserError


def available_bytes() -> int:
    import psutil  # not at the top: RecBole-CDR's stack imports our models, and lacks it

    available = psutil.virtual_memory().available
    # A container's limit is not part of what the kernel reports as available.
    with contextlib.suppress(OSError, ValueError):
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available


def require_memory(needed: float, work: str, advice: str, device: torch.device | None = None) -> None:
    available = available_bytes()
    if device is not None and device.type == "cuda":
        total = torch.cuda.get_device_properties(device).total_memory
        available = total - torch.cuda.memory_allocated(device)
    if needed > available:
        raise UserError(
            f"{work} needs about {needed / 2**30:,.1f} GB of memory, "
            f"and {available / 2**30:,.1f} GB is free. {advice}"
        )


class PeakMemory:
    """Watches how far the process's memory rises above its level at the start of the block."""

    def __enter__(self) -> "PeakMemory":
        import psutil

        gc.collect()
        # glibc keeps what earlier work freed, which would hide this block's use of it.
        with contextlib.suppress(OSError, AttributeError, TypeError):
            ctypes.CDLL(None).malloc_trim(0)
        self._process, self._done = psutil.Process(), threading.Event()
        self._start = self._peak = self._process.memory_info().rss
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()

    @property
    def megabytes(self) -> float:
        return (max(self._peak, self._process.memory_info().rss) - self._start) / 2**20

    def _watch(self) -> None:
        while not self._done.wait(0.05):
            self._peak = max(self._peak, self._process.memory_info().rss)
