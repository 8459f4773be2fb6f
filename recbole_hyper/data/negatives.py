"""Fixed test candidates, as papers publish them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_hyper.data.cells import clean_id
from recbole_hyper.data.logs import Log, read_log
from recbole_hyper.data.tables import TableSource, is_parquet, read_text
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.settings.domain import DomainSettings

_NCF_LINE = re.compile(r"\(([^,]+),([^)]+)\)(.*)")


@dataclass(frozen=True)
class Candidates:
    """Each user's negatives and, if the file names them, the test rows that they are ranked against."""

    negatives: Log
    test_rows: Log | None = None


def read_candidates(source: TableSource, target: Log, test: Log | None) -> Candidates:
    """Read a table of users and negative items, or NCF's lines of `(user,item)` and then negatives."""
    if isinstance(source, pd.DataFrame) or is_parquet(Path(source)):
        return Candidates(read_log(source, DomainSettings()))
    text = read_text(Path(source))
    if not text.lstrip().startswith("("):
        return Candidates(read_log(source, DomainSettings()))
    test_rows, negatives = _parse_ncf(str(source), text)
    known = target if test is None else test
    found = known.contains(test_rows.rows["user"], test_rows.rows["item"])
    is_separate = (
        test is None and not found.any() and (test_rows.lookup("user", target.names("user")) >= 0).all()
    )
    if found.all() or is_separate:
        return Candidates(negatives, test_rows)
    # NCF numbers users and items from 0, in order of first appearance. A log's names are in that order.
    renamed, renamed_negatives = _from_positions(test_rows, known), _from_positions(negatives, known)
    if renamed and renamed_negatives and known.contains(renamed.rows["user"], renamed.rows["item"]).all():
        logger.info("%s numbers users and items in order of first appearance.", source)
        return Candidates(renamed_negatives, renamed)
    first = test_rows.rows[~found].iloc[0]
    raise UserError(
        f"{source}, line {first['number']}: user {first['user']!r} and item {first['item']!r} "
        f"are not a row of {known.origin}. Does this file belong to that data, with no filter applied?"
    )


def _parse_ncf(origin: str, text: str) -> tuple[Log, Log]:
    numbers, users, items, negatives = [], [], [], []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        if not (match := _NCF_LINE.fullmatch(line.strip())):
            raise UserError(f"{origin}, line {number}: expected (user,item) and then the negative items.")
        numbers.append(number)
        users.append(clean_id(match[1]))
        items.append(clean_id(match[2]))
        negatives.append(re.findall(r"[^\s,;]+", clean_id(match[3])))

    def log(items: list[str], repeats: list[int] | int) -> Log:
        columns = {
            "user": np.repeat(np.array(users, dtype=object), repeats),
            "item": np.array(items, dtype=object),
        }
        rows = pd.DataFrame(
            {role: pd.Categorical.from_codes(*pd.factorize(ids)) for role, ids in columns.items()}
        )
        return Log(origin, "line", rows.assign(number=np.repeat(numbers, repeats))).without_repeats()

    return log(items, 1), log([item for each in negatives for item in each], list(map(len, negatives)))


def _from_positions(log: Log, known: Log) -> Log | None:
    columns = {}
    for role in ("user", "item"):
        names = known.names(role)
        positions = pd.Index(map(str, range(len(names)))).get_indexer(log.names(role))
        if (positions < 0).any():
            return None
        columns[role] = pd.Categorical.from_codes(positions[log.codes(role)], names)
    return Log(log.origin, log.unit, log.rows.assign(**columns))
