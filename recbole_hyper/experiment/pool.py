"""Tasks side by side, in processes that end with their parent."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import joblib

from recbole_hyper.errors import describe
from recbole_hyper.experiment.entrants import Entrant
from recbole_hyper.log import logger


class Pool:
    """Each task's first argument is its entrant."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self.failed: dict[str, str] = {}

    def map(self, work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> Iterator[tuple[str, Any]]:
        """Each task's label and outcome, as they finish. A task that fails is entered in `failed`."""
        parallel = joblib.Parallel(
            self._jobs,
            return_as="generator_unordered",
            batch_size=1,
            max_nbytes=None,
            initializer=_end_with,
            initargs=(os.getpid(),),
        )
        for label, outcome, problem in parallel(joblib.delayed(_guarded)(work, *task) for task in tasks):
            if problem is None:
                yield label, outcome
            elif label not in self.failed:
                self.failed[label] = problem
                logger.warning("%s failed, and is left out: %s", label, problem)


def _guarded(work: Callable[..., Any], entrant: Entrant, *arguments: Any) -> tuple[str, Any, str | None]:
    try:
        return entrant.label, work(entrant, *arguments), None
    except OSError:  # a full disk is no failure of the model's
        raise
    except Exception as error:  # one model's failure must not cost the others their results
        return entrant.label, None, describe(error)


def _end_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
