"""Link files, which say that a source id and a target id are one user or one item."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.errors import UserError, some
from recbole_hyper.log import logger
from recbole_hyper.reading.header import Header, Wanted
from recbole_hyper.reading.id_rows import id_rows
from recbole_hyper.reading.roles import candidates, plain
from recbole_hyper.reading.tables import TableSource, origin_of, read_columns
from recbole_hyper.settings.domain import DomainSettings

_SIDES = ("source", "target")


def read_links(table: TableSource, role: str, source: DomainSettings, target: DomainSettings) -> pd.Series:
    """Target ids, indexed by source id.

    The columns are those whose names hold "source" and "target", or else those named like each
    domain's id column, as in RecBole-CDR. Any other file of two columns is read as source, target.
    """
    fields = [next(filter(None, domain.column_for(role)), None) for domain in (source, target)]

    def pick(names: list[str]) -> list[int] | None:
        by_word = [[n for n, name in enumerate(names) if word in plain(name)] for word in _SIDES]
        by_field = [candidates(names, role, field) for field in fields if not (field or "").isdecimal()]
        for found in (by_word, by_field):
            if [len(each) for each in found] == [1, 1] and found[0] != found[1]:
                return found[0] + found[1]
        return None

    def choose(header: Header) -> dict[str, int]:
        if len(numbers := pick(header.names) or range(len(header.names))) != 2:
            raise UserError(
                f"{header.origin} needs two columns, named source and target. It has {some(header.names)}."
            )
        return dict(zip(_SIDES, numbers, strict=True))

    wanted = Wanted(lambda names: bool(pick(names)), choose, headerless_width=2)
    rows = id_rows(
        origin_of(table), read_columns(table, wanted, DomainSettings(encoding=target.encoding)), _SIDES
    )
    for reason, count in rows.dropped.items():
        logger.info("%s: %d dropped as %s", origin_of(table), count, reason)
    links = pd.DataFrame(
        {side: ids.names[numbers] for side, (ids, numbers) in rows.ids.items()}, dtype=object
    ).drop_duplicates()
    for side in _SIDES:
        if len(repeated := links[side][links[side].duplicated()]):
            place = rows.columns[side].place(repeated.index[0])
            raise UserError(
                f"{place}: the {side} {role} {repeated.iloc[0]!r} is linked twice. Keep one link."
            )
    return links.set_index("source")["target"]


def with_linked_users(source: Interactions, links: pd.Series, target_users: Vocabulary) -> Interactions:
    """With a link file, equal ids that it does not pair are different people."""
    names = pd.Index(source.users.names[1:], dtype=object)
    taken = pd.Index(np.concatenate([target_users.names, links.to_numpy()]), dtype=object).unique()
    linked = links.index.get_indexer(names)
    clashing = names.isin(taken) & (linked < 0)
    if clashing.any():
        logger.warning(
            "%d unlinked source users share an id with a target user, and are named source:ID.",
            clashing.sum(),
        )
    renamed = np.where(linked >= 0, links.to_numpy()[linked], names)
    while (clashing := clashing & pd.Index(renamed).isin(taken.union(names))).any():
        renamed[clashing] = "source:" + renamed[clashing]
    return replace(source, users=Vocabulary.of(renamed))
