"""A corpus split: when each row, of every log, may be known."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbole_hyper.data import version_1
from recbole_hyper.data.corpus import Corpus
from recbole_hyper.data.interactions import LATEST, Interactions, pair_keys
from recbole_hyper.data.logs import Data, Source
from recbole_hyper.data.parts import SHOWN, TEST, TRAIN, VALID, assign_parts, validation_moment
from recbole_hyper.data.twins import find_twins
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.settings.evaluation import EvalArgs, SplitRule
from recbole_hyper.settings.run import RunSettings


@dataclass(frozen=True, eq=False)
class Split:
    """`parts` has an array for each log of `data`, with each row's part.

    A source row's part is that of the first held-out rows that it could give away, so it is known
    when they are.
    """

    data: Data
    parts: list[np.ndarray]
    # The target rows whose users and items a tested model has numbers for, even with no row to learn from.
    in_catalogue: np.ndarray

    def up_to(self, part: int) -> list[np.ndarray]:
        """For each log, a mask of the positives that are known once `part` is."""
        return [
            (parts <= part) & log.is_positive for parts, log in zip(self.parts, self.data.logs, strict=True)
        ]


def split_corpus(corpus: Corpus, settings: RunSettings) -> Split:
    """Split whatever did not come split, and withhold the source rows that would leak."""
    data = corpus.data if corpus.follows_time else corpus.data.without_times()
    if settings.format_version == 1:
        data = version_1.without_leaks(data, settings.remove_twins)
    with ThreadPoolExecutor(1) as pool:  # the search for twins takes longer than the split, and needs none
        searches = [
            pool.submit(find_twins, each, data.target) if settings.remove_twins else None
            for each in data.sources
        ]
        parts, moments = _target_parts(corpus, data, settings)
    source_parts = [
        _source_parts(source, data.target, parts, moments, search.result() if search else None, settings)
        for source, search in zip(data.sources, searches, strict=True)
    ]
    in_catalogue = corpus.is_main & data.target.is_positive & ((parts < TEST) | (corpus.cutoff is None))
    return Split(data, [parts, *source_parts], in_catalogue)


def _target_parts(corpus: Corpus, data: Data, settings: RunSettings) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's part and, if the split follows time, each user's moments of validation and of the test."""
    target, cutoff = data.target, corpus.cutoff
    if cutoff is not None:
        assert target.time is not None
        start = validation_moment(target.time[target.is_positive], cutoff) if settings.eval_step else cutoff
        parts = (target.time > start) * np.int8(VALID) + (target.time > cutoff)
        parts = _without_learned(corpus, parts, parts == TEST)
        return parts, np.repeat([[start], [cutoff]], len(data.users), axis=1)
    parts = corpus.given_parts.copy()
    is_open = target.is_positive & (parts == TRAIN)
    arguments = _drawing_only(settings, VALID not in corpus.given, TEST not in corpus.given)
    parts[is_open] = assign_parts(target[is_open], data.has_source_rows(), arguments, settings.seed)
    parts = _without_learned(corpus, parts, corpus.given_parts != TRAIN)
    if share := settings.eval_args.cold_users:
        shared = data.users.in_tie_order(np.flatnonzero(target.positives.has_user & data.has_source_rows()))
        cold = np.random.default_rng(settings.seed).permutation(shared)[: round(share * len(shared))]
        parts[np.isin(target.user, cold) & target.is_positive] = TEST
    return parts, _first_held_out(target, parts, settings.eval_args) if corpus.follows_time else None


def _without_learned(corpus: Corpus, parts: np.ndarray, is_fixed: np.ndarray) -> np.ndarray:
    """A row that `start_from` has learned would be no test. It goes to training, unless its part is fixed."""
    if corpus.is_learned is None:
        return parts
    target = corpus.data.target
    is_repeat = target[~is_fixed].contains(target.keys)
    if count := int((corpus.is_learned & is_fixed & ~is_repeat & target.is_positive).sum()):
        raise UserError(
            f"start_from has learned from {count:,} of the held-out rows, so they would be no test. "
            "Hold out later rows, or start from an earlier model."
        )
    return np.where(corpus.is_learned & ~is_fixed, TRAIN, parts).astype(np.int8)


def without_sources(split: Split, *, needs_one: bool) -> Split:
    data = split.data.without_sources(needs_one=needs_one)
    return replace(split, data=data, parts=split.parts[:1] * len(data.logs))


def _drawing_only(settings: RunSettings, valid: bool, test: bool) -> EvalArgs:
    """The split that holds out only the parts that were not given."""
    arguments, rule = settings.eval_args, settings.eval_args.split
    if valid and test:
        return arguments
    valid = valid and rule.has_valid and (settings.eval_step > 0 or settings.format_version == 1)
    test = test and rule.has_test
    if not (valid or test):
        rule = SplitRule(RS=(1, 0, 0))
    elif rule.LS:
        rule = SplitRule(LS="valid_only" if valid else "test_only")
    elif ratios := rule.RS or rule.TS:
        ratios = (ratios[0], ratios[1] * valid, ratios[2] * test)
        rule = SplitRule(RS=ratios) if rule.RS else SplitRule(TS=ratios)
    return arguments.model_copy(update={"split": rule})


def _first_held_out(target: Interactions, parts: np.ndarray, arguments: EvalArgs) -> np.ndarray:
    """For validation and for the test, the moment predicted for each user."""
    moments = np.full((2, len(target.users)), LATEST)
    rule = arguments.split
    is_global = bool(rule.RS) and arguments.group_by != "user"
    for own, part in zip(moments, (VALID, TEST), strict=True):
        pairs = target[parts == part].pairs
        assert pairs.time is not None
        np.minimum.at(own, pairs.user, pairs.time)
        if is_global or (rule.TS and part == TEST):
            own[:] = own.min()
    moments[0] = moments.min(axis=0)
    return moments


def _source_parts(
    source: Source,
    target: Interactions,
    target_parts: np.ndarray,
    moments: np.ndarray | None,
    twins: pd.DataFrame | None,
    settings: RunSettings,
) -> np.ndarray:
    rows, parts = source.rows, np.zeros(len(source.rows), np.int8)

    def withhold(later_parts: np.ndarray, reason: str) -> None:
        if count := int(((later_parts > SHOWN) & (parts <= SHOWN) & rows.is_positive).sum()):
            logger.info(
                "%s: the tested model does not learn from %s rows %s.", source.name, f"{count:,}", reason
            )
        np.maximum(parts, later_parts, out=parts, casting="unsafe")

    if moments is not None and source.can_be_placed_in_time(target):
        withhold(
            (rows.time >= moments[0][rows.user]) * VALID + (rows.time >= moments[1][rows.user]),
            "that are no earlier than the moment predicted",
        )
    elif moments is not None and not settings.sources_are_earlier:
        withhold(np.full(len(rows), TEST), "that cannot be placed in time")
    elif source.as_target.any():
        repeats = target.positives.contains(pair_keys(rows.user, source.as_target[rows.item]))
        withhold(repeats * TEST, "that repeat a user's target item")
    if twins is not None and len(twins):
        reason = f"of {twins['source'].nunique():,} twin items, which the target lists too (see remove_twins)"
        withhold(_parts_of_twins(rows, twins, target, target_parts), reason)
    if settings.eval_args.split.strong:
        withhold(target[target_parts == SHOWN].has_user[rows.user] * SHOWN, "")
    if (
        len(rows.positives)
        and (parts[rows.is_positive] > SHOWN).all()
        and source.can_be_placed_in_time(target)
    ):
        logger.warning("No row of %s is left to learn from. Are its times right?", source.name)
    return parts


def _parts_of_twins(
    rows: Interactions, twins: pd.DataFrame, target: Interactions, target_parts: np.ndarray
) -> np.ndarray:
    """A target user's row of a twin is known when their row of the same product in the target is.

    If they have none it goes too, so that what stays does not tell which rows are held out.
    """
    at_risk = np.flatnonzero(np.isin(rows.item, twins["source"]) & target.has_user[rows.user])
    matches = pd.DataFrame({"row": at_risk, "source": rows.item[at_risk]}).merge(twins)
    is_twin = np.isin(target.item, twins["target"]) & target.is_positive
    known_from = pd.Series(target_parts[is_twin]).groupby(target.keys[is_twin]).min()
    keys = pair_keys(rows.user[matches["row"]], matches["target"].to_numpy())
    parts = np.zeros(len(rows), np.int8)
    np.maximum.at(
        parts, matches["row"].to_numpy(), known_from.reindex(keys, fill_value=TEST).to_numpy(np.int8)
    )
    return parts


def require_timed_sources(corpus: Corpus, settings: RunSettings) -> None:
    """An experiment must not learn from the future, so it needs to know when each source row happened."""
    for source in corpus.data.sources:
        if corpus.follows_time and not (
            settings.sources_are_earlier or source.can_be_placed_in_time(corpus.data.target)
        ):
            raise UserError(
                f"This split follows time, but {source.name} has no times that compare with the target's, "
                "so its later rows could leak. Name them with --source_time_col=NAME, or split at random "
                "with --protocol=random. If all its rows precede the held-out ones, set "
                "--sources_are_earlier=true."
            )
