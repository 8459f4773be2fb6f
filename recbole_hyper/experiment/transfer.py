"""Whether a source helps: each model against itself without the source, by a user's number of target rows."""

import numpy as np
import pandas as pd

from recbole_hyper.experiment.compare import Comparison
from recbole_hyper.experiment.entrants import WITHOUT_SOURCE
from recbole_hyper.experiment.significance import holm, paired_test
from recbole_hyper.serving.model_file import load_training_data

EVERYONE, NOT_SHARED = "all users", "not in the source"
# Each group of shared users, with its greatest number of target rows.
ROW_GROUPS = {"0": 0, "1 to 2": 2, "3 to 5": 5, "more than 5": np.inf}


def transfer_table(comparison: Comparison, metric: str) -> pd.DataFrame:
    """A row for each model and group. Within a group, each user is averaged over the seeds."""
    per_user, rows = comparison.per_user(), []
    for label in comparison.runs:
        if label + WITHOUT_SOURCE not in comparison.runs:
            continue
        scores = {
            column: per_user[per_user["model"] == each].set_index(["seed", "user"])[metric]
            for column, each in (("with_source", label), ("without_source", label + WITHOUT_SOURCE))
        }
        paired = pd.concat(scores, axis=1, join="inner")
        groups = _groups(comparison, label, paired.index)
        for group in (*ROW_GROUPS, NOT_SHARED, EVERYONE):
            means = paired[(groups == group) | (group == EVERYONE)].groupby("user").mean()
            if len(means):
                test = paired_test(*means.to_numpy().T)
                rows.append((label, group, len(means), metric, *means.mean(), *test))
    columns = ["model", "target_rows", "users", "metric", "with_source", "without_source"]
    table = pd.DataFrame(rows, columns=[*columns, "difference", "ci_low", "ci_high", "p_value"])
    table.insert(len(columns), "ratio", table["with_source"] / table["without_source"].replace(0, np.nan))
    return table.assign(p_adjusted=holm(table["p_value"].to_numpy(float)))


def _groups(comparison: Comparison, label: str, scored: pd.Index) -> np.ndarray:
    """For each seed and user. Where the logs share no user, all users count as shared."""
    groups = np.full(len(scored), NOT_SHARED, dtype=object)
    for seed, run in zip(comparison.index["seeds"], comparison.runs[label], strict=True):
        data, of_seed = load_training_data(run), scored.get_level_values("seed") == seed
        users = data.users.numbers(scored.get_level_values("user")[of_seed].to_numpy())
        counts, in_source = data.target.matrix().getnnz(axis=1), data.has_source_rows()
        is_shared = in_source[users] | (not (in_source & (counts > 0)).any())
        by_rows = np.array(list(ROW_GROUPS))[np.searchsorted(list(ROW_GROUPS.values()), counts[users])]
        groups[of_seed] = np.where(is_shared, by_rows, NOT_SHARED)
    return groups
