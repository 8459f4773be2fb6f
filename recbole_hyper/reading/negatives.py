"""Fixed test candidates, as papers publish them."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from recbole_hyper.data.interactions import Interactions, pair_keys
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.reading import text
from recbole_hyper.reading.cells import clean_id
from recbole_hyper.reading.logs import Log, read_log
from recbole_hyper.reading.tables import TableSource, start_of
from recbole_hyper.settings.domain import DomainSettings

_NCF_LINE = re.compile(r"\(([^,]+),([^)]+)\)(.*)")


def read_negatives(
    source: TableSource, target: Log, test: Log | None
) -> tuple[Interactions, Interactions | None]:
    """Each user's negatives and, if the file names them, the test rows that they are ranked against.

    It is a table of users and negative items, or NCF's lines of `(user,item)` and then negatives.
    """
    if isinstance(source, pd.DataFrame) or not _is_ncf(Path(source)):
        return read_log(source, DomainSettings(min_rating="none")).rows, None
    lines, test_rows, negatives = _parse_ncf(Path(source))
    known = test or target
    found = _are_rows(test_rows, known.rows)
    has_its_users = target.rows.users.numbers(test_rows.users.names[1:]).all()
    if found.all() or (test is None and not found.any() and has_its_users):
        return negatives, test_rows
    # NCF numbers users and items from 0, in order of first appearance. A log's vocabularies are in that
    # order.
    renamed, renamed_negatives = (
        _from_positions(test_rows, known.rows),
        _from_positions(negatives, known.rows),
    )
    if renamed and renamed_negatives and _are_rows(renamed, known.rows).all():
        logger.info("%s numbers users and items in order of first appearance.", source)
        return renamed_negatives, renamed
    row = found.argmin()
    user, item = test_rows.users.names[test_rows.user[row]], test_rows.items.names[test_rows.item[row]]
    raise UserError(
        f"{source}, line {lines[row]}: user {user!r} and item {item!r} "
        f"are not a row of {known.origin}. Does this file belong to that data, with no filter applied?"
    )


def _is_ncf(path: Path) -> bool:
    if not path.is_file() or text.first_bytes(path).startswith(b"PAR1"):
        return False
    text.require_readable(path)
    return start_of(path, None).lstrip().startswith("(")


def _are_rows(rows: Interactions, log: Interactions) -> np.ndarray:
    user, item = (
        log.users.numbers(rows.users.names)[rows.user],
        log.items.numbers(rows.items.names)[rows.item],
    )
    return log.positives.contains(pair_keys(user, item))


def _parse_ncf(path: Path) -> tuple[list[int], Interactions, Interactions]:
    numbers, users, items, negatives = [], [], [], []
    for number, line in enumerate(
        (line for block in text.blocks(path, None) for line in block.split("\n")[:-1]), 1
    ):
        if not line.strip():
            continue
        if not (match := _NCF_LINE.fullmatch(line.strip())):
            raise UserError(f"{path}, line {number}: expected (user,item) and then the negative items.")
        numbers.append(number)
        users.append(clean_id(match[1]))
        items.append(clean_id(match[2]))
        negatives.append(re.findall(r"[^\s,;]+", clean_id(match[3])))

    def rows(items: list[str], repeats: list[int] | int) -> Interactions:
        (user, user_names), (item, item_names) = (
            pd.factorize(np.array(each, dtype=object)) for each in (users, items)
        )
        return Interactions.of(
            Vocabulary.of(user_names), Vocabulary.of(item_names), np.repeat(user, repeats) + 1, item + 1
        )

    return (
        numbers,
        rows(items, 1),
        rows([item for each in negatives for item in each], list(map(len, negatives))),
    )


def _from_positions(rows: Interactions, log: Interactions) -> Interactions | None:
    users, items = (
        Vocabulary.of(list(map(str, range(len(known) - 1)))).numbers(own.names)
        for own, known in ((rows.users, log.users), (rows.items, log.items))
    )
    if not (users[1:].all() and items[1:].all()):
        return None
    return replace(rows, users=log.users, items=log.items, user=users[rows.user], item=items[rows.item])
