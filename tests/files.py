"""Helpers for tests that look at files."""

from pathlib import Path

from recbole_hyper.testing.base import assert_same_weights, weights_in  # noqa: F401

ROOT = Path(__file__).parent.parent


def write(name, text):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return Path(name)
