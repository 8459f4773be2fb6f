"""Refuse work that cannot fit, and measure what work took."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator
from pathlib import Path

import torch

from recbole_hyper.errors import UserError

# For cgroups v2 and v1: where they are mounted, the files of limit and usage, and the cache that can be
# dropped.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": (
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


def available_bytes(root: Path = Path("/")) -> int:
    """The least that is left of the host's memory, of any control group's limit, and of `ulimit -v`."""
    import psutil  # not at the top: RecBole-CDR's stack imports our models, and lacks it

    left = [psutil.virtual_memory().available, *_left_in_control_groups(root)]
    if (
        hasattr(psutil, "RLIMIT_AS")
        and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY
    ):
        left.append(limit - psutil.Process().memory_info().vms)
    return max(min(left), 0)


def _left_in_control_groups(root: Path) -> Iterator[int]:
    """Containers, Slurm and systemd put a limit on the process's own group, or on one above it."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, group = line.split(":", 2)
        for mount, limit, usage, cache in (
            _CGROUPS[each] for each in controllers.split(",") if each in _CGROUPS
        ):
            own = Path(group.lstrip("/"))
            for folder in (root / mount / each for each in (own, *own.parents)):
                with contextlib.suppress(OSError, ValueError):  # no such group here, or "max"
                    left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                    counts = dict(each.split() for each in (folder / "memory.stat").read_text().splitlines())
                    yield left + int(counts.get(cache, 0))


def require_memory(needed: float, work: str, advice: str, device: torch.device | None = None) -> None:
    if device is not None and device.type == "cuda":
        # The driver knows of other processes, and torch of what it holds but does not use.
        spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        available = torch.cuda.mem_get_info(device)[0] + spare
    else:
        available = available_bytes()
    if needed > available:
        raise UserError(
            f"{work} needs about {needed / 2**30:,.1f} GB of memory, "
            f"and {available / 2**30:,.1f} GB is free. {advice}"
        )


class PeakMemory:
    """Watches how far the process's memory rises above its level at the start of the block."""

    def __enter__(self) -> "PeakMemory":
        import psutil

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
