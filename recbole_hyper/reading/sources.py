"""Read the sources, and find what each has in common with the target."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Data, Source
from recbole_hyper.data.overlap import check_overlap, has_same_catalogue
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.reading.domain import read_domain
from recbole_hyper.reading.links import read_links, with_linked_users
from recbole_hyper.reading.logs import Log
from recbole_hyper.settings.domain import DomainSettings
from recbole_hyper.settings.run import RunSettings


def read_sources(settings: RunSettings) -> list[Log]:
    own, logs = settings.target_domain, []
    for domain in settings.sources.values():
        # What is set for all logs at once need not be in every one.
        may_lack = tuple(
            role for role in ("weight", "event", "time") if domain.column_for(role) == own.column_for(role)
        )
        logs.append(read_domain(domain, settings, "optional", may_lack))
    return logs


def with_sources(target: Interactions, logs: list[Log], settings: RunSettings) -> Data:
    sources, users, own = [], target.users, settings.target_domain
    for (name, domain), log in zip(settings.sources.items(), logs, strict=True):
        logger.info(
            "Source: %s", log.account() + "; it has no weights" * (own.is_weighted and not log.has_weights)
        )
        rows = log.rows
        if "lists" in (domain.layout, own.layout):  # a place in one list says nothing of another
            rows = replace(rows, time=None)
        if settings.user_link_file_path is not None:
            rows = with_linked_users(rows, _links(settings, "user", domain), target.users)
        users, numbers = users.extended(rows.users)
        rows = replace(rows, users=users, user=numbers[rows.user])
        sources.append(_as_source(name, rows, replace(target, users=users), domain, settings))
    data = Data(target, tuple(sources))
    return data.with_logs([replace(log, users=users) for log in data.logs])


def _as_source(
    name: str, rows: Interactions, target: Interactions, domain: DomainSettings, settings: RunSettings
) -> Source:
    names = rows.items.names
    if settings.item_link_file_path is not None:
        links = _links(settings, "item", domain)
        names = links.reindex(names, fill_value="").to_numpy(object)
    source = Source(name, rows, target.items.numbers(names))
    if settings.item_link_file_path is None:
        if settings.shared_items is True and not source.as_target.any():
            raise UserError(
                f"shared_items is true, but {name} has no item id of the target. Are they spelt alike?"
            )
        if settings.shared_items is True or (
            settings.shared_items == "auto" and has_same_catalogue(source, target)
        ):
            logger.info(
                "%s shares %s items with the target (see shared_items).",
                name,
                f"{np.count_nonzero(source.as_target):,}",
            )
        else:
            source = replace(source, as_target=np.zeros_like(source.as_target))
    check_overlap(source, target)
    return source


def _links(settings: RunSettings, role: str, source: DomainSettings) -> pd.Series:
    table, target = getattr(settings, f"{role}_link_file_path"), settings.target_domain
    if not settings.swap_links:
        return read_links(table, role, source, target)
    links = read_links(table, role, target, source)
    return pd.Series(links.index, links.to_numpy())
