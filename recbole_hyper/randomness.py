"""Seeding that leaves the host program's generators as they were."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


@contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Seed Python, NumPy and torch from these numbers, for the length of the block."""
    seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=gpus):
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def deterministic(enabled: bool) -> Iterator[None]:
    """Make threads add up gradients in a fixed order, without which one seed gives many results."""
    if not enabled or torch.are_deterministic_algorithms_enabled():
        yield
        return
    options: Any = torch.utils.deterministic
    fills = options.fill_uninitialized_memory
    torch.use_deterministic_algorithms(True, warn_only=True)
    options.fill_uninitialized_memory = False  # a debugging aid that costs a pass over each tensor
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        options.fill_uninitialized_memory = fills
