"""Read all the data that a run's settings name."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_hyper.data.corpus import Corpus
from recbole_hyper.data.interactions import FIRST_DATE
from recbole_hyper.data.parts import TEST, TRAIN
from recbole_hyper.errors import UserError
from recbole_hyper.reading import public
from recbole_hyper.reading.column import Column
from recbole_hyper.reading.items import read_tags
from recbole_hyper.reading.logs import Log
from recbole_hyper.reading.negatives import read_negatives
from recbole_hyper.reading.sources import read_sources, with_sources
from recbole_hyper.reading.tables import TableSource
from recbole_hyper.reading.target import follows_time, joined_parts, read_target, with_test_rows
from recbole_hyper.reading.times import times
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.run import RunSettings


def read_corpus(settings: RunSettings, *, to_test: bool = True) -> Corpus:
    """Without `to_test`, test rows are read only where they decide which rows may be learned from."""
    with ThreadPoolExecutor(1) as pool:
        sources_read = pool.submit(read_sources, settings)
        main, given = read_target(settings, to_test)
    target, parts = joined_parts(main, given)
    is_main, given_parts = parts == TRAIN, {*given, *[TEST] * (settings.test_data is not None)}
    negatives = None
    if settings.test_negatives is not None and (to_test or settings.test_data is None):
        negatives, listed = read_negatives(settings.test_negatives, main, given.get(TEST))
        if listed is not None and TEST not in given_parts:
            target, parts = with_test_rows(target, parts, listed)
            is_main, given_parts = np.pad(is_main, (0, len(parts) - len(is_main))), given_parts | {TEST}
    in_time = follows_time(settings, main, given)
    sources = sources_read.result()
    for log in (main, *given.values(), *sources):
        log.account_for_times(are_needed=in_time)
    tags = None
    if settings.item_data is not None:
        tags = read_tags(_item_table(settings), settings.target_domain, settings.title_col)
        if not target.items.numbers(tags.items.names).any():
            raise UserError(f"item_data has no item of {main.origin}. Are the ids spelt alike?")
    data = with_sources(target, sources, settings).with_tags(tags)
    cutoff = None if settings.eval_args.split.cutoff is None else _cutoff(settings, main)
    readings = [log.reading.for_histories() for log in (main, *sources)]
    return Corpus(data, readings, in_time, is_main, parts, frozenset(given_parts), negatives, cutoff)


def _item_table(settings: RunSettings) -> TableSource:
    domain, table = settings.target_domain, settings.item_data
    if isinstance(table, Path | pd.DataFrame):
        return table
    if not domain.dataset:
        raise UserError("item_data=true means the .item file of a named dataset. Give the table's path.")
    return public.locate(domain.dataset, domain.data_path, "item")


def _cutoff(settings: RunSettings, main: Log) -> int:
    """The cut-off as a time. It is read as the log's own times are, unless it is an ISO date."""
    text, rows = str(settings.eval_args.split.cutoff), main.rows.positives
    assert rows.time is not None
    reading = DomainSettings() if text[4:5] == "-" else main.reading
    moment = int(
        times(Column.of("cutoff", np.array([text], dtype=object), lambda row: "Bad value"), reading)[0]
    )
    if (moment >= FIRST_DATE) != rows.has_dates:
        raise UserError(
            f"Of the cutoff {text} and the times of {main.origin}, only one is a date. Write both alike, "
            "or say what the log's numbers are, as in --time_format=excel."
        )
    if not rows.time.min() <= moment < rows.time.max():
        first, last = (
            pd.Timestamp(each) if rows.has_dates else each / 1e9
            for each in (rows.time.min(), rows.time.max())
        )
        side = "before" if moment < rows.time.min() else "after"
        raise UserError(
            f"No row of {main.origin} is {side} the cutoff {text}. Its times run from {first} to {last}."
        )
    return moment
