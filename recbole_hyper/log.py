"""The package's logger."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _StandardError(logging.Handler):
    """Speaks only while the host program has set up no logging of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.getLogger().handlers:
            # Looked up on each call, because a progress bar swaps the stream to keep lines above itself.
            print(self.format(record), file=sys.stderr)


logger = logging.getLogger("recbole_hyper")
logger.setLevel(logging.INFO)
logger.addHandler(_StandardError())


@contextmanager
def quietly() -> Iterator[None]:
    """For work whose notes the user has already seen once."""
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
