"""What a source has in common with the target."""

import re

import pandas as pd

from recbole_hyper.data.interactions import Interactions, pair_keys
from recbole_hyper.data.logs import Source
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger

_USERS_SAMPLED = 5000
_STANDARD_DEVIATIONS = 4
# Two logs that each number their items as they appear agree on their first rows, and on no others.
_FEWEST_SHARED_PAIRS = 0.02


def has_same_catalogue(source: Source, target: Interactions) -> bool:
    """Whether the items that `as_target` pairs are the same things.

    They are if users have them in both logs far more often than chance, or if no user is in both.
    """
    if not source.as_target.any():
        return False
    is_shared = source.rows.has_user & target.has_user
    if not is_shared.any():
        return True
    is_shared &= is_shared.cumsum() % (1 + is_shared.sum() // _USERS_SAMPLED) == 0
    ours, theirs = (rows[is_shared[rows.user]].matrix() for rows in (target, source.rows))
    if not (ours.nnz and theirs.nnz):
        return False
    found = (
        pd.Index(pair_keys(theirs.tocoo().row, source.as_target[theirs.indices]))
        .isin(pair_keys(*ours.nonzero()))
        .sum()
    )
    same_user = ours.getnnz(axis=1).astype(float) @ theirs.getnnz(axis=1)
    same_item = ours.getnnz(axis=0)[source.as_target].astype(float) @ theirs.getnnz(axis=0)
    by_chance, most = same_user * same_item / ours.nnz / theirs.nnz, min(ours.nnz, theirs.nnz)
    is_far_more = found >= max(min(2 * by_chance, 0.8 * most), _FEWEST_SHARED_PAIRS * most)
    return bool(is_far_more and found > by_chance + _STANDARD_DEVIATIONS * (by_chance + 1) ** 0.5)


def check_overlap(source: Source, target: Interactions) -> None:
    """Stop if nothing is shared, and point out users whose ids differ only in spelling."""
    in_source, in_target = source.rows.has_user, target.has_user
    n_shared = int((in_source & in_target).sum())
    alike = []
    # With many shared users the logs spell them alike, and a few near misses are other people.
    if n_shared < min(in_source.sum(), in_target.sum()) / 5:
        by_spelling = {_bare(name): name for name in target.users.names[in_target & ~in_source]}
        others = target.users.names[in_source & ~in_target]
        alike = [(name, match) for name in others if (match := by_spelling.get(_bare(name)))]
    hint = (
        f"{len(alike):,} user ids differ only in spelling, such as {alike[0][0]!r} in {source.name} and "
        f"{alike[0][1]!r} in the target. "
        if alike
        else ""
    ) + "If they are the same people, spell them alike or pair them in user_link_file_path."
    if not n_shared and (alike or not source.as_target.any()):
        unshared = "user" if source.as_target.any() else "user and no item"
        raise UserError(f"{source.name} shares no {unshared} with the target, so it cannot help. {hint}")
    if alike:
        logger.warning("%s", hint)


def _bare(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)|\.0+$", "", name.casefold())
