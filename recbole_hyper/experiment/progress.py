"""Show training as it goes: a bar on a terminal, and a line for each epoch anywhere else."""

from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from recbole_hyper.log import logger


class EpochDisplay:
    def __init__(self, title: str, enabled: bool) -> None:
        console = Console(stderr=True)
        self._title, self._enabled = title, enabled
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TextColumn("{task.fields[figures]}", markup=False),
            TimeElapsedColumn(),
            console=console,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not (enabled and (console.is_terminal or console.is_jupyter)),
        )
        self._task = self._bar.add_task(title, figures="")

    def __enter__(self) -> "EpochDisplay":
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def start_epoch(self, epoch: int, limit: int, steps: int) -> None:
        self._label = f"{self._title} epoch {epoch + 1}/{limit}"
        self._bar.update(self._task, description=self._label, completed=epoch * steps, total=limit * steps)

    def step(self) -> None:
        self._bar.advance(self._task)

    def end_epoch(self, record: dict[str, Any], metric: str, best: float | None) -> None:
        figures = f"loss {record['loss']:.4g}"
        if "valid" in record:
            figures += f", validation {metric} {record['valid']:.4f} (best {best:.4f})"
        self._bar.update(self._task, figures=figures)
        if self._enabled and self._bar.disable:
            logger.info("%s: %s", self._label, figures)
