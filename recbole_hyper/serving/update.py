"""Take new rows, users and items into a saved model, with no training."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Data, Source
from recbole_hyper.errors import UserError, require_known_arguments
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.datasets import dataset_for
from recbole_hyper.integration.id_ranges import arranged
from recbole_hyper.log import logger
from recbole_hyper.models import catalogue
from recbole_hyper.models.base import Model
from recbole_hyper.models.carry_over import carry_over
from recbole_hyper.models.trained import Trained
from recbole_hyper.reading.items import read_tags
from recbole_hyper.reading.logs import Log
from recbole_hyper.serving.histories import read_as_trained, read_of_a_source
from recbole_hyper.serving.request import Table
from recbole_hyper.serving.saved import SavedModel
from recbole_hyper.settings.domain import DomainSettings


def updated(
    saved: SavedModel,
    rows: Table | None,
    source_rows: Table | None,
    source_name: str | None,
    item_data: Table | None,
    title_col: str | None,
    reading: Mapping[str, object],
) -> SavedModel:
    """A new one. `saved` stays as it is, whatever goes wrong."""
    require_known_arguments(
        "update",
        reading,
        ["item_data", "source_data", "source_name", "title_col", *DomainSettings.model_fields],
    )
    if rows is None and source_rows is None and item_data is None:
        raise UserError("There is nothing to take in. Give data, source_data or item_data.")
    served = saved.served
    if rows is not None:
        served = _with_rows(served, 0, read_as_trained(rows, saved, 0, reading))
    if source_rows is not None:
        served = _with_rows(served, *read_of_a_source(source_rows, saved, source_name, reading))
    if item_data is not None:
        new = read_tags(item_data, saved.readings[0], title_col)
        served = served.with_tags(new if served.tags is None else served.tags.updated_by(new))
    if saved.trained.capabilities.regrows:
        trained = _regrown(saved.trained, served)
        return replace(saved, trained=trained, served=served.renumbered(trained.learned), tested=None)
    if count := len(served.items) - len(saved.served.items):
        logger.warning(
            "%s reads the new rows, but can offer their %d new items only once it is trained again.",
            saved.trained.config["model"],
            count,
        )
    learned = replace(saved.trained.learned, tags=served.tags)
    return replace(saved, trained=replace(saved.trained, learned=learned), served=served, tested=None)


def _with_rows(data: Data, number: int, log: Log) -> Data:
    logger.info("%s", log.account())
    old = data.logs[number]
    new = _timed_like(old, log).renumbered(data.users, old.items)
    logs = [replace(each, users=new.users) for each in data.logs]
    logs[number] = Interactions.joined([logs[number], new])
    sources = (
        _linked(source, data, rows, logs[0]) for source, rows in zip(data.sources, logs[1:], strict=True)
    )
    return Data(logs[0], tuple(sources), data.tags)


def _timed_like(old: Interactions, log: Log) -> Interactions:
    """Rows without times come after all others, in their order."""
    new = log.rows
    if old.time is None or not len(old):
        return new
    if new.time is None:
        return replace(new, time=old.time.max() + 1 + np.arange(len(new)))
    if new.has_dates != old.has_dates:
        raise UserError(
            f"Of {log.origin} and the model's own rows, only one has dates as its times. Write both alike, "
            "or give --time_col=false to put the new rows after all others."
        )
    return new


def _linked(source: Source, before: Data, rows: Interactions, target: Interactions) -> Source:
    """Where equal ids were one item, so are new ones."""
    as_target, linked = (
        np.pad(source.as_target, (0, len(rows.items) - len(source.as_target))),
        source.as_target > 0,
    )
    if (
        linked.any()
        and (source.rows.items.names[linked] == before.items.names[source.as_target[linked]]).all()
    ):
        as_target = target.items.numbers(rows.items.names).astype(np.int64)
    return Source(source.name, rows, as_target)


def _regrown(earlier: Trained, served: Data) -> Trained:
    """The same weights and choices, around a graph and tables that are made from all rows."""
    before = earlier.config
    config = Config(
        before.model_class, before.settings, before.model_settings.checked(earlier.resolved_settings())
    )
    data = served.without_times() if earlier.learned.target.time is None else served
    positives = [log.is_positive for log in data.logs]
    learned = arranged(data, positives, positives, with_tagged=config.uses_tags)
    trained = Trained(config, model := catalogue.build_model(config, dataset_for(config, learned)), learned)
    assert isinstance(model, Model)
    carry_over(earlier, trained, new_rows_at_zero=True)
    model.take_over_from(earlier.model)
    return trained
