"""Link files, which say that a source id and a target id are one user or one item."""

import pandas as pd

from recbole_hyper.data.columns import candidates, plain
from recbole_hyper.data.logs import id_rows
from recbole_hyper.data.tables import TableSource, open_table
from recbole_hyper.errors import UserError, some
from recbole_hyper.settings.domain import DomainSettings


def read_links(
    source: TableSource | None, role: str, source_domain: DomainSettings, target_domain: DomainSettings
) -> pd.Series:
    """Target ids, indexed by source id.

    The columns are those whose names hold "source" and "target", or else those named like each
    domain's id column, as in RecBole-CDR. Any other file of two columns is read as source, target.
    """
    if source is None:
        return pd.Series([], index=pd.Index([], dtype=object), dtype=object)
    fields = [
        getattr(domain, f"{role}_col") or getattr(domain, f"{role.upper()}_ID_FIELD")
        for domain in (source_domain, target_domain)
    ]

    def pick(names: list[str]) -> list[int] | None:
        by_word = [
            [n for n, name in enumerate(names) if word in plain(name)] for word in ("source", "target")
        ]
        by_field = [candidates(names, role, field) for field in fields]
        for first, second in (by_word, by_field):
            if len(first) == len(second) == 1 and first != second:
                return first + second
        return None

    table = open_table(
        source, lambda names: bool(pick(names)), headerless_width=2, encoding=target_domain.encoding
    )
    columns = pick(table.names) or list(range(len(table.names)))
    if len(columns) != 2:
        raise UserError(
            f"{table.origin} needs two columns, named source and target. It has {some(table.names)}."
        )
    rows = id_rows(table, {"source": columns[0], "target": columns[1]}).drop_duplicates(["source", "target"])
    for side in ("source", "target"):
        if len(repeated := rows[rows[side].duplicated()]):
            problem = f"the {side} {role} {repeated[side].iloc[0]!r} is linked twice. Keep one link."
            raise table.error(repeated.index[0], problem)
    return pd.Series(
        rows["target"].to_numpy(object), pd.Index(rows["source"].to_numpy(object), dtype=object), object
    )
