"""Random ids and times, written in random dialects, come back exactly or are refused."""

import bz2
import csv
import gzip
import io
import json
import lzma
from collections import Counter

import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recbole_hyper import UserError
from recbole_hyper.reading.cells import clean_id
from tests.reading.test_reading import AWKWARD_IDS, pairs, read

characters = st.one_of(
    st.sampled_from(list("\\\"',;|: .0e#")),
    st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff"),
)
ids = st.one_of(
    st.sampled_from(AWKWARD_IDS), st.text(characters, min_size=1, max_size=6).map(clean_id).filter(bool)
)
seconds = st.integers(10**9, 2 * 10**9)
SPELLINGS = [
    *(lambda moment, digits=digits: moment.value // 10**digits for digits in (0, 3, 6, 9)),
    lambda moment: f"{moment.value // 10**9}.000",
    lambda moment: moment.tz_localize("UTC").tz_convert("Asia/Kolkata").isoformat(),
    *(
        lambda moment, pattern=pattern: moment.strftime(pattern)
        for pattern in (
            "%Y-%m-%d %H:%M:%S",
            "%d/%m/%Y %H:%M:%S",
            "%m/%d/%Y %I:%M:%S %p",
            "%Y/%m/%d %H:%M:%S",
            "%d %b %Y %H:%M:%S",
            "%Y%m%d%H%M%S",
        )
    ),
]


@st.composite
def files(draw):
    rows = draw(st.lists(st.tuples(ids, ids, seconds), min_size=1, max_size=8))
    spell, names = (
        draw(st.sampled_from(SPELLINGS)),
        draw(st.permutations(["user_id", "item_id", "timestamp", "note"])),
    )
    notes = st.text(st.one_of(characters, st.sampled_from("\n\t")), max_size=5)
    records = [
        {
            "user_id": user,
            "item_id": item,
            "timestamp": spell(pd.Timestamp(time, unit="s")),
            "note": draw(notes),
        }
        for user, item, time in rows
    ]
    if separator := draw(st.sampled_from([",", ";", "\t", "|", None])):
        text = io.StringIO()
        text.write(draw(st.sampled_from(["", "\ufeff", "My export\n\n"])))
        writer = csv.DictWriter(
            text,
            names,
            delimiter=separator,
            lineterminator=draw(st.sampled_from(["\n", "\r\n"])),
            quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])),
        )
        writer.writeheader()
        writer.writerows(records)
        content = text.getvalue()
    else:
        content = "\n".join(json.dumps(record, ensure_ascii=draw(st.booleans())) for record in records)
    return rows, draw(st.sampled_from([bytes, gzip.compress, bz2.compress, lzma.compress]))(content.encode())


def test_a_log_comes_back_exactly_or_is_refused():
    outcomes = Counter()

    @settings(max_examples=200, suppress_health_check=list(HealthCheck))
    @given(files())
    def check(file):
        rows, content = file
        try:
            log = read(content, "required")
        except UserError as error:
            outcomes["refused"] += 1
            assert "ambiguous" in str(error)  # noqa: PT017  (either outcome is right)
            return
        outcomes["read"] += 1
        assert pairs(log) == [(user, item) for user, item, _ in rows]
        assert log.rows.time.tolist() == [time * 10**9 for _, _, time in rows]

    check()
    assert outcomes["read"] > 5 * outcomes["refused"]
