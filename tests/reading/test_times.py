"""Times are read exactly, or refused with the cause."""

import numpy as np
import pandas as pd
import pytest

import recbole_hyper
from recbole_hyper import UserError
from tests import toy
from tests.reading.test_reading import read


def time_order(values, **options):
    text = "user;item;timestamp\n\n" + "".join(f"u;{number};{value}\n" for number, value in enumerate(values))
    times = read(text, "required", **options).rows.time
    assert len(set(times)) == len(times)
    return list(np.argsort(times))


@pytest.mark.parametrize(
    "values",
    [
        ["1700000000002", "1700000000000", "1700000000001"],
        ["1700000000000000002", "1700000000000000000", "1700000000000000001"],
        ["1700000000.002", "1700000000", "1700000000.001"],
        ["2024-03-01", "2023-12-31T23:59:59.998", "2023-12-31 23:59:59.999"],
        ["2024-01-01T09:00:00-05:00", "2024-01-01T12:00:00+02:00", "2024-01-01T11:00:00Z"],
        ["01/03/2024", "31/01/2024", "02/02/2024 10:00"],
        ["3/1/24", "1/31/24", "2/2/24"],
        ["01.03.2024", "02.01.2024", "13.02.2024"],
        ["2024/03/01", "2024/01/05", "2024/02/02"],
        ["1 Mar 2024", "31 Jan 2024", "February 2, 2024"],
        ["1,700,000,002", "1,700,000,000", "1,700,000,001"],
        ["2024-01-01 09:00:00 EST", "2024-01-01 12:00:00 EET", "2024-01-01 11:00:00 GMT"],
        ["Mon Jan 01 09:00:00 EST 2024", "Mon Jan 01 12:00:00 EET 2024", "Mon Jan 01 11:00:00 UTC 2024"],
        ["28/03/24", "02/01/24", "13/02/24"],
        ["1.700000002E+9", "1.700000000e9", "1700000001"],
        ["1700000000.000000002", "1700000000", "1700000000.000000001"],
        ["3", "-1", "0"],
        ["45352,5", "45322,25", "45324"],
    ],
    ids=lambda values: values[1],
)
def test_time_order_is_exact(values):
    assert time_order(values) == [1, 2, 0]


def test_an_ambiguous_day_and_month_is_named_and_can_be_settled():
    values = ["01/02/2024", "02/01/2024"]
    with pytest.raises(UserError, match="line 3: timestamp '01/02/2024' is ambiguous.*--day_first"):
        time_order(values)
    assert time_order(values, day_first=True) == [1, 0]
    assert time_order(values, day_first=False) == [0, 1]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["31/01/2024", "01/31/2024"], "line 4.*does not put the day before the month"),
        (["2024-01-01", "yesterday"], "line 4.*is not a date"),
        (["2024-01-01", "now"], "line 4.*is not a date"),
        (["26/03/01", "26/01/27", "26/02/13"], "line 3.*the year may come first or last.*--time_format"),
        (["1.79E+12", "1.77E+12"], "line 3.*rounded by a spreadsheet"),
        (["1700000000", "1700000001000", "1700000002"], "line 4.*in another unit"),
        (["1700000000000", "1700000001", "1700000002000"], "line 4.*in another unit"),
        (["2024-01-01", "9999-12-31"], "line 4.*outside the years"),
        (["13/01/2024", "31/12/9999"], "line 4.*outside the years"),
        (["2024-01-01 10:00 CST"], "line 3.*time zone that is unknown or ambiguous"),
        (["31012024", "01022024"], "line 3.*its year last"),
        (["10:59:00"], "line 3.*is not a date"),
        (["2024-02-30"], "line 3.*is not a date"),
        (["5", ""], "line 4: timestamp is empty"),
    ],
)
def test_bad_times_are_refused(values, message):
    with pytest.raises(UserError, match=message):
        time_order(values)


MOMENT = pd.Timestamp("2024-01-31 18:30:00")


@pytest.mark.parametrize(
    ("value", "time_format"),
    [
        *((MOMENT.value // 10**digits, None) for digits in (0, 3, 6, 9)),
        ("2024-01-31T19:30:00+01:00", None),
        ("2024-01-31 13:30 EST", None),
        ("20240131183000", None),
        ("31 Jan 2024 6:30 PM", None),
        ("24/01/31 18.30", "%y/%m/%d %H.%M"),
        ("45322.770833333336", "excel"),
        (MOMENT, None),
        (float(MOMENT.value // 10**9), None),
    ],
    ids=str,
)
def test_every_spelling_of_a_moment_is_the_same_time(value, time_format):
    frame = pd.DataFrame({"user": ["u"], "item": ["x"], "timestamp": [value]})
    for source in (frame, frame.to_csv(index=False)):
        assert read(source, "required", time_format=time_format).rows.time.tolist() == [MOMENT.value]


def test_a_date_column_and_a_time_column_are_one_moment():
    assert read("user,item,date,time\nu,x,2024-01-31,18:30:00\n", "required").rows.time.tolist() == [
        MOMENT.value
    ]


def test_unreadable_times_stop_only_what_needs_them(caplog):
    toy.pair()["data"].assign(date="soon").to_csv("undated.csv", index=False)
    recbole_hyper.run("Pop", data="undated.csv")
    with pytest.raises(UserError, match="undated.csv, line 2: date 'soon' is not a date"):
        recbole_hyper.fit(toy.pair()["data"].assign(date="2024-01-01"), source_data="undated.csv")
    assert "line 2: date 'soon' is not a date" in caplog.text
    assert read("user,item,date\nu,x,soon\n", "if_any", time_col=False).rows.time is None
    with pytest.raises(UserError, match="is not a date"):
        read("user,item,date\nu,x,soon\n", "if_any")
