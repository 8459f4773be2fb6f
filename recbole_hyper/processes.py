"""The processes that `torchrun` starts for one run. Outside `together`, each process works alone."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from recbole_hyper.errors import UserError
from recbole_hyper.log import quietly

Result = TypeVar("Result")

_is_together = ContextVar("is_together", default=False)
# The others wait while the leader writes files, or while a model is solved.
_PATIENCE = timedelta(hours=2)


def launched() -> bool:
    """Whether this is one of several processes of a launcher."""
    return "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0)) if launched() else 0


def is_leader() -> bool:
    """Whether this process is the one to print results."""
    return not launched() or os.environ["RANK"] == "0"


def rank() -> int:
    return distributed.get_rank() if _is_together.get() else 0


def count() -> int:
    return distributed.get_world_size() if _is_together.get() else 1


@contextmanager
def together() -> Iterator[None]:
    """Work with the launcher's other processes, if there are any. Only the leader logs."""
    if launched() and not distributed.is_initialized():
        has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=_PATIENCE)
        atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())
    token = _is_together.set(launched())
    try:
        with nullcontext() if is_leader() else quietly():
            yield
    finally:
        _is_together.reset(token)


def gathered(value: Result) -> list[Result]:
    """Every process's value, in the order of their ranks."""
    values = [value] * count()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def by_leader(work: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Have the leader alone do this, as it must whatever touches files. All get its result, or its error."""
    if count() == 1:
        return work(*arguments, **options)
    outcome: list[Any] = [None, None]
    if rank() == 0:
        try:
            outcome[0] = work(*arguments, **options)
        except (UserError, OSError) as error:
            outcome[1] = str(error)
    distributed.broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise UserError(outcome[1])
    return outcome[0]
