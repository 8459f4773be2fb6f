"""Settings that were stored in format 1 keep the meaning that they had."""

from collections.abc import Mapping
from typing import Any

# What format 1 did without being asked. data/version_1.py has the rest.
DEFAULTS: dict[str, Any] = {
    "model": "HCTS",
    "min_rating": "none",
    "shared_items": False,
    "sources_are_earlier": True,
}

# It stored every setting, and no version.
_ALWAYS_STORED = {
    "source_domain",
    "target_domain",
    "remove_twins",
    "merge_domains",
    "overlap_batch_size",
    "tail_ratio",
}


def versioned(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a YAML file or a checkpoint, marked if a release of format 1 wrote them."""
    return {"format_version": 1, **stored} if stored.keys() >= _ALWAYS_STORED else dict(stored)
