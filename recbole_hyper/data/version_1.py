"""The rules by which format 1 prepared data. A run or study stored in it goes on under them."""

import re
from dataclasses import replace

import numpy as np
import torch

from recbole_hyper.data.held_out import HeldOut, ones_at
from recbole_hyper.data.interactions import Interactions, pair_keys
from recbole_hyper.data.logs import Data
from recbole_hyper.data.sampler import NegativeSampler
from recbole_hyper.data.twins import find_twins
from recbole_hyper.data.vocabulary import Vocabulary


def as_read(rows: Interactions, by_time: bool) -> Interactions:
    """A pair counts once, at its first row, and a column of ids that all end in .0 loses that."""

    def whole(ids: Vocabulary) -> Vocabulary:
        names = [name.partition(".")[0] for name in ids.names[1:] if re.fullmatch(r"\d+\.0+", name)]
        return Vocabulary.of(names) if len(set(names)) == len(ids) - 1 else ids

    rows = replace(
        rows, users=whole(rows.users), items=whole(rows.items), time=rows.time if by_time else None
    )
    return Interactions.joined([rows.positives[rows.positives.first_of_each_pair()], rows[~rows.is_positive]])


def without_leaks(data: Data, remove_twins: bool) -> Data:
    """A source has no times, no pair of the target, and no row of a twin."""
    sources = []
    for source in data.sources:
        rows = replace(source.rows, time=None)
        rows = rows[~data.target.positives.contains(pair_keys(rows.user, source.as_target[rows.item]))]
        if remove_twins:
            rows = rows[~np.isin(rows.item, find_twins(replace(source, rows=rows), data.target)["source"])]
        sources.append(replace(source, rows=rows))
    return replace(data, sources=tuple(sources))


def against_sample(held_out: HeldOut, weights: np.ndarray, count: int, generator: torch.Generator) -> HeldOut:
    """Negatives may be drawn twice."""
    users = np.repeat(np.arange(len(held_out.n_relevant)), held_out.n_relevant * count)
    drawn = NegativeSampler(held_out.known + held_out.positives, weights).sample(
        torch.from_numpy(users), generator
    )
    return held_out.among(ones_at(users, drawn.numpy(), held_out.known.shape))
