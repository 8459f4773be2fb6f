"""Long-tailed two-domain logs of any size, with tastes for a model to find."""

from pathlib import Path

import numpy as np
import pandas as pd

ITEMS_PER_TASTE = 100


def write_pair(folder: Path, rows: int, users: int, items: int) -> dict[str, Path]:
    """Two CSV files with this many rows and items between them. Half of the users are in both."""
    random = np.random.default_rng(0)
    activity = random.pareto(2.0, users).clip(max=200) + 0.5
    n_tastes = max(items // 2 // ITEMS_PER_TASTE, 1)
    tastes = _long_tailed(random, n_tastes, (users, 2))
    folder.mkdir(parents=True, exist_ok=True)
    files = {}
    for key, members in (("data", np.arange(users * 3 // 4)), ("source_data", np.arange(users // 4, users))):
        draws = rows  # twice the domain's share, since repeats are dropped
        user = random.choice(members, draws, p=activity[members] / activity[members].sum())
        taste = tastes[user, random.integers(2, size=draws)]
        taste = np.where(random.random(draws) < 0.8, taste, _long_tailed(random, n_tastes, draws))
        item = taste * ITEMS_PER_TASTE + _long_tailed(random, ITEMS_PER_TASTE, draws)
        log = (
            pd.DataFrame({"user_id": user, "item_id": item + items * (key != "data")})
            .drop_duplicates()
            .head(rows // 2)
        )
        files[key] = folder / f"{key}.csv"
        log.to_csv(files[key], index=False)
    return files


def _long_tailed(random: np.random.Generator, count: int, size: int | tuple[int, int]) -> np.ndarray:
    weights = np.arange(1, count + 1) ** -0.8
    return random.choice(count, size, p=weights / weights.sum())
