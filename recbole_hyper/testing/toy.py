"""Made-up data whose right answers are known."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

GROUPS = 4
QUICK: dict[str, Any] = {"epochs": 30, "stopping_step": 30, "train_batch_size": 128, "show_progress": False}


def tastes(
    prefix: str, users: Iterable[int], *, per_group: int = 15, per_user: int = 8, seed: int = 0
) -> pd.DataFrame:
    """User n likes the items of group n mod 4. An item's name holds its group: t2_11 is in group 2."""
    random = np.random.default_rng(seed)
    rows = [
        (f"u{user}", f"{prefix}{user % GROUPS}_{item}")
        for user in users
        for item in random.choice(per_group, per_user, replace=False)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id"])


def pair() -> dict[str, Any]:
    """Users 0 to 19 are in the target only, and 120 to 139 in the source only."""
    return {"data": tastes("t", range(120)), "source_data": tastes("s", range(20, 140), seed=1)}


def given_split() -> dict[str, Any]:
    data = pair()
    place = data["data"].groupby("user_id").cumcount()
    parts = {"data": place > 1, "valid_data": place == 0, "test_data": place == 1}
    return data | {name: data["data"][rows] for name, rows in parts.items()}


def shop() -> dict[str, Any]:
    """The pair with times, of which the source's are earlier, and with a table of items."""
    target, source = pair().values()
    ids = pd.Series(sorted(set(target["item_id"])))
    return {
        "data": target.assign(timestamp=1000 + np.arange(len(target))),
        "source_data": source.assign(timestamp=np.arange(len(source))),
        "item_data": pd.DataFrame({"item_id": ids, "title": "The " + ids, "size": ["s", "m", "l"] * 20}),
    }


def share_in_own_group(lists: pd.DataFrame) -> float:
    return float((lists["user"].str[1:].astype(int) % GROUPS == lists["item"].str[1].astype(int)).mean())
