"""Clocks, and the tables that they fill."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

Cells = Sequence[str]

# Linux only. `ru_maxrss` would also count the memory of this process, from which the child forks.
_REPORT_PEAK = "import sys; sys.stderr.write(open('/proc/self/status').read())"


def seconds_of(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def race(*contenders: Callable[[], Any], rounds: int = 3) -> list[float]:
    """Each one's median seconds, after a round to warm up. They take turns, to share slow spells."""
    times = [[seconds_of(each) for each in contenders] for _ in range(rounds + 1)]
    return [statistics.median(own) for own in zip(*times[1:], strict=True)]


def in_a_new_process(script: str, *arguments: Any) -> tuple[str, float, float]:
    """What a script prints, its seconds, and its peak memory in GB."""
    command = [sys.executable, "-c", f"{script}\n{_REPORT_PEAK}", *map(str, arguments)]
    started = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(finished.stderr[-2000:])
    peak = int(finished.stderr.split("VmHWM:")[1].split()[0]) / 2**20
    return finished.stdout, time.perf_counter() - started, peak


def readable(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_table(header: Cells, rows: Iterable[Cells]) -> None:
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
