"""All the rows that a run was given, cleaned but not yet split."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbole_hyper.data import public
from recbole_hyper.data.links import read_links
from recbole_hyper.data.logs import Log, read_log, union
from recbole_hyper.data.negatives import Candidates, read_candidates
from recbole_hyper.data.twins import find_twins
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.run import RunSettings

_FILTERS = ("min_rating", "val_interval", "user_inter_num_interval", "item_inter_num_interval")


@dataclass(frozen=True)
class Corpus:
    """`valid` and `test` are the parts of a split that was made elsewhere; `target` is then the rest.

    Source users already carry their target names. `item_links` maps source items to target items.
    """

    target: Log
    valid: Log | None
    test: Log | None
    source: Log | None
    item_links: pd.Series
    candidates: Candidates | None

    @property
    def target_logs(self) -> list[Log]:
        return [log for log in (self.target, self.valid, self.test) if log is not None]


def load_corpus(settings: RunSettings, *, with_test: bool = True) -> Corpus:
    """Read and clean the data that `settings` name. Without `with_test`, `test_data` stays unopened."""
    source_domain, target_domain = settings.source_domain, settings.target_domain
    arguments = settings.eval_args
    is_given = settings.valid_data is not None and settings.test_data is not None
    with_time = True if arguments.split.TS else {"TO": True, "RO": False, "auto": None}[arguments.order]
    target, valid, test = _read_domain(target_domain, with_time=False if is_given else with_time)
    if with_time is False:  # under a random split, a user's latest rows say no more than the others
        target = target.without_times()
    if settings.valid_data is not None:
        valid = read_log(settings.valid_data, target_domain)
    if settings.test_data is not None:
        test = (
            read_log(settings.test_data, target_domain)
            if with_test
            else target.subset(np.zeros(len(target), bool))
        )
    candidates = None
    if settings.test_negatives is not None and (with_test or settings.test_data is None):
        candidates = read_candidates(settings.test_negatives, target, test)
    item_links = read_links(settings.item_link_file_path, "item", source_domain, target_domain)
    corpus = Corpus(target, valid, test, None, item_links, candidates)
    _refuse_overlap(corpus.target_logs)
    if source_domain.is_named:
        source = _read_domain(source_domain, with_time=False)[0]
        if settings.user_link_file_path is not None:
            links = read_links(settings.user_link_file_path, "user", source_domain, target_domain)
            source = _link_users(source, links, corpus.target_logs)
        corpus = replace(corpus, source=_without_leaks(source, corpus, settings.remove_twins))
    for label, log in (("Source", corpus.source), ("Target", target), ("Validation", valid), ("Test", test)):
        if log:
            logger.info("%s: %s", label, log.account())
    return corpus


def _read_domain(domain: DomainSettings, *, with_time: bool | None) -> tuple[Log, Log | None, Log | None]:
    if domain.benchmark_filename is None:
        source = public.rows_of(domain.dataset, domain.data_path) if domain.dataset else domain.data
        log = read_log(source, domain, with_time=with_time)
        if domain.dataset in public.DEMO_PAIR:
            log = replace(log, origin=domain.dataset)
        return log.within_counts(domain), None, None
    if not domain.dataset or len(domain.benchmark_filename) != 3:
        raise UserError("benchmark_filename needs a dataset and three names, as in [train, valid, test].")
    if any(getattr(domain, name) is not None for name in _FILTERS):
        logger.warning("As in RecBole, no filter applies to the files of benchmark_filename.")
    unfiltered = domain.model_copy(update=dict.fromkeys(_FILTERS))
    folder = domain.data_path / domain.dataset
    train, valid, test = (
        read_log(folder / f"{domain.dataset}.{part}.inter", unfiltered) for part in domain.benchmark_filename
    )
    return train, valid, test


def _refuse_overlap(logs: list[Log]) -> None:
    for position, later in enumerate(logs):
        for earlier in logs[:position]:
            if (repeated := earlier.contains(later.rows["user"], later.rows["item"])).any():
                first = later.rows[repeated].iloc[0]
                raise UserError(
                    f"{later.origin}, {later.unit} {first['number']}: user {first['user']!r} and item "
                    f"{first['item']!r} are also in {earlier.origin} ({repeated.sum():,} such rows in all). "
                    "A held-out row that is also in training is a leak. Remove it from one of the two."
                )


def _link_users(source: Log, links: pd.Series, targets: list[Log]) -> Log:
    """Rename the source's users. With a link file, equal ids that it does not pair are different people."""
    names = source.names("user")
    taken = union([*(log.names("user") for log in targets), pd.Index(links.to_numpy(), dtype=object)])
    linked = links.index.get_indexer(names)
    clashing = names.isin(taken) & (linked < 0)
    renamed = np.where(linked >= 0, links.to_numpy()[linked], names)
    while (clashing := clashing & pd.Index(renamed).isin(taken.union(names))).any():
        renamed[clashing] = "source:" + renamed[clashing]
    if count := int((names.isin(taken) & (linked < 0)).sum()):
        logger.warning(
            "%d unlinked source users share an id with a target user, and are named source:ID.", count
        )
    users = pd.Categorical.from_codes(source.codes("user"), pd.Index(renamed, dtype=object))
    return replace(source, rows=source.rows.assign(user=users))


def _without_leaks(source: Log, corpus: Corpus, remove_twins: bool) -> Log:
    """Drop source rows that repeat a target row. This looks at all rows, so no split affects it."""
    if len(corpus.item_links):
        as_target = source.rows["item"].astype(object).map(corpus.item_links).astype("category")
        for log in corpus.target_logs:
            is_new = ~log.contains(source.rows["user"], as_target[source.rows.index])
            source = source.keep(is_new, "repeats of a target row for a linked item")
    if remove_twins and len(twins := find_twins(source, corpus.target_logs, corpus.item_links)):
        reason = (
            f"rows of {len(twins):,} twin items, which the target lists too (remove_twins: false keeps them)"
        )
        source = source.keep(source.lookup("item", twins) < 0, reason)
    return source
