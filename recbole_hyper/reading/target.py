"""Read the target, with any parts of a split that was made elsewhere."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from recbole_hyper.data.interactions import EARLIEST, Interactions
from recbole_hyper.data.parts import TEST, TRAIN, VALID
from recbole_hyper.errors import UserError
from recbole_hyper.log import logger
from recbole_hyper.reading.domain import benchmark_files, read_domain, read_part
from recbole_hyper.reading.logs import ALL_BUT_IDS, Log, TimeNeed
from recbole_hyper.reading.tables import TableSource
from recbole_hyper.settings.run import RunSettings

# Of a part that was made elsewhere, for it to count as later than the training rows.
_SHARE_THAT_FOLLOWS = 0.9


def read_target(settings: RunSettings, to_test: bool) -> tuple[Log, dict[int, Log]]:
    """The main log, and the given parts."""
    files = _given_files(settings)
    need = _time_need(settings, len(files))
    main = read_domain(settings.target_domain, settings, need)
    if need == "required" and main.rows.time is None:
        raise UserError("This split follows time, so time_col cannot be false.")
    logger.info("Target: %s", main.account())
    if not (files or settings.test_negatives is not None or settings.sources):
        _require_histories(main)
    if TEST in files and not to_test:
        # They decide which source rows would leak, and may decide whether the split follows time.
        decide_order = (
            settings.eval_args.order == "auto" and main.rows.time is not None and VALID not in files
        )
        is_missing = isinstance(test := files[TEST], Path) and not test.exists() and "*" not in test.name
        if is_missing or not (settings.sources or decide_order):
            del files[TEST]
    given = {
        part: read_part(
            file, main.reading, settings, "optional" if need == "optional" else "if_any", ALL_BUT_IDS
        )
        for part, file in files.items()
    }
    for part, log in given.items():
        logger.info("%s: %s", "Test" if part == TEST else "Validation", log.require_positives().account())
    return main, given


def _given_files(settings: RunSettings) -> dict[int, TableSource]:
    files: dict[int, TableSource] = {}
    if settings.target_domain.benchmark_filename:
        _, *valid, test = benchmark_files(settings.target_domain)
        files = {VALID: valid[0], TEST: test} if valid else {TEST: test}
    named = {VALID: settings.valid_data, TEST: settings.test_data}
    return files | {part: file for part, file in named.items() if file is not None}


def _time_need(settings: RunSettings, n_given: int) -> TimeNeed:
    arguments = settings.eval_args
    if arguments.needs_times:
        return "required" if n_given < 2 else "if_any"
    return "if_any" if arguments.order == "auto" and not n_given else "optional"


def _require_histories(log: Log) -> None:
    """With one row for each user, nothing says which items go together. Most often the file was misread."""
    rows = log.rows.positives
    if rows.pair_numbers.max() + 1 == rows.has_user.sum():
        user, item = rows.users.names[rows.user[0]], rows.items.names[rows.item[0]]
        raise UserError(
            f"{log.origin} has one row for each user, so there is nothing to learn. The first has the user "
            f"{user!r} and "
            f"the item {item!r}. If that is misread, check user_col and field_separator, or set "
            "--layout=lists."
        )


def joined_parts(main: Log, given: dict[int, Log]) -> tuple[Interactions, np.ndarray]:
    """All target rows, and each one's part."""
    target, parts, earlier = main.rows, np.full(len(main.rows), TRAIN, np.int8), [(main, main.rows)]
    for part, log in given.items():
        rows = log.rows.renumbered(target.users, target.items)
        for other, its_rows in earlier:
            if (repeated := its_rows.positives.contains(rows.keys) & rows.is_positive).any():
                row = int(repeated.argmax())
                raise UserError(
                    f"{log.place(row)}: user {rows.users.names[rows.user[row]]!r} and item "
                    f"{rows.items.names[rows.item[row]]!r} are also in {other.origin} ({repeated.sum():,} "
                    "such rows in all). A held-out row that is also in training is a leak. Remove it from "
                    "one of the two."
                )
        earlier.append((log, rows))
        target = Interactions.joined([target, rows if rows.time is not None else _timed_after(rows, target)])
        parts = np.r_[parts, np.full(len(rows), part, np.int8)]
    return target, parts


def with_test_rows(
    target: Interactions, parts: np.ndarray, listed: Interactions
) -> tuple[Interactions, np.ndarray]:
    """The pairs that a file of negatives lists become the test rows, whether or not the target has them."""
    listed = listed.renumbered(target.users, target.items)
    apart = _timed_after(listed[~target.contains(listed.keys)], target)
    target = Interactions.joined([target, apart])
    return target, np.where(listed.contains(target.keys), TEST, np.pad(parts, (0, len(apart))))


def _latest_of_each_user(rows: Interactions, n_users: int) -> np.ndarray:
    latest = np.full(n_users, EARLIEST)
    np.maximum.at(latest, rows.user, 0 if rows.time is None else rows.time)
    return latest


def _timed_after(rows: Interactions, earlier: Interactions) -> Interactions:
    """Held-out rows with no times of their own come right after their user's others."""
    return replace(rows, time=_latest_of_each_user(earlier, len(rows.users))[rows.user] + 1)


def follows_time(settings: RunSettings, main: Log, given: dict[int, Log]) -> bool:
    """Of parts that were made elsewhere, the validation rows decide, or else the test rows."""
    arguments, deciding = settings.eval_args, given.get(VALID) or given.get(TEST)
    if main.rows.time is None or (settings.format_version == 1 and len(given) == 2):
        return False
    if arguments.needs_times or arguments.order == "RO":
        return arguments.needs_times
    if deciding is None or settings.test_negatives is not None or settings.format_version == 1:
        return True
    rows = deciding.rows.positives.renumbered(main.rows.users, main.rows.items)
    latest = _latest_of_each_user(main.rows.positives, len(rows.users))
    follows = rows.time is not None and np.mean(rows.time >= latest[rows.user]) >= _SHARE_THAT_FOLLOWS
    if not follows:
        logger.info(
            "%s does not follow the training rows in time, so their order is not used.", deciding.origin
        )
    return bool(follows)
