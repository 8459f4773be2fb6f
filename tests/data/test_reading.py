"""Files as people really save them."""

import gzip
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recbole_hyper import UserError
from recbole_hyper.data import tables
from recbole_hyper.data.cells import clean_id
from recbole_hyper.data.logs import read_ids, read_log
from recbole_hyper.settings.domain import DomainSettings
from tests.files import write

CLEAN = "user_id,item_id,rating\n007,Zoë,4.5\n7,x,3\nNA,null,1\n"
PAIRS = [("007", "Zoë"), ("7", "x")]
AWKWARD_IDS = ["007", "7", "NA", "null", "1e3", "[PAD]", "Zoë", "9223372036854775807", "9223372036854775806"]


def read(source, with_time=False, **options):
    source = write("log.csv", source) if isinstance(source, str | bytes) else source
    return read_log(source, DomainSettings.checked(options), with_time=with_time)


def pairs(log):
    return list(zip(log.rows["user"], log.rows["item"], strict=True))


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("4.5", "4,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "double colons": CLEAN.replace(",", "::"),
    "spaces": CLEAN.replace(",", " "),
    "atomic": "user_id:token\titem_id:token\trating:float\n" + CLEAN.split("\n", 1)[1].replace(",", "\t"),
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "no last line end": CLEAN.rstrip(),
    "title": 'Ratings, "March" export\nsep=,\n\n' + CLEAN,
    "other names": CLEAN.replace("user_id,item_id,rating", "User_ID, Movie Id ,Stars"),
    "padded cells": CLEAN.replace(",", " , "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("rating,", "rating"),
    "long review": 'user,item,rating,text\n007,Zoë,4.5,"good,\n""very"""\n7,x,3,\nNA,null,1,5" disc\n',
    "joined with cat": CLEAN.replace("7,x", "user_id,item_id,rating\n7,x"),
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_the_same_rows_however_they_were_saved(name):
    log = read(SAME_AS_CLEAN[name], min_rating=3)
    assert pairs(log) == PAIRS
    assert log.account() == "log.csv: 3 rows read; 1 dropped as below min_rating 3"


def test_parquet_and_dataframes():
    frame = pd.DataFrame({"userId": [2**63 - 1, 2**63 - 2], "asin": ["007", "NA"], "rating": [4.0, 5.0]})
    expected = [(str(2**63 - 1), "007"), (str(2**63 - 2), "NA")]
    duckdb.from_df(frame).write_parquet("log [1].parquet")
    assert pairs(read(Path("log [1].parquet"), min_rating=4)) == expected
    assert pairs(read(frame.astype({"asin": "category"}).set_axis([5, 5]), min_rating=4)) == expected
    assert pairs(read(pd.DataFrame({"user": [1.0], "item": [2]}))) == [("1", "2")]


def test_awkward_ids_stay_distinct_and_as_typed():
    log = read("user,item\n" + "".join(f"{each},{each}\n" for each in AWKWARD_IDS))
    assert pairs(log) == [(each, each) for each in AWKWARD_IDS]


ids = (
    st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=6).map(clean_id).filter(bool)
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(ids, ids), min_size=1, max_size=8, unique=True), st.sampled_from(",;\t|"))
def test_any_ids_survive_a_csv_writer(rows, separator):
    assert (
        pairs(read(pd.DataFrame(rows, columns=["user_id", "item_id"]).to_csv(index=False, sep=separator)))
        == rows
    )


def test_a_point_zero_is_dropped_only_if_the_whole_column_has_it():
    assert pairs(read("user,item\n12.0,7.0\n3.0,7\n")) == [("12", "7.0"), ("3", "7")]


def test_columns_can_be_named_or_numbered():
    assert pairs(read("who,what\na,x\n", user_col="who", item_col="What")) == [("a", "x")]
    assert pairs(read("x::a::5\ny::b::1\n", user_col=2, item_col=1, rating_col=3, min_rating=2)) == [
        ("a", "x")
    ]
    assert pairs(read("user\titem\na\tZoë\n".encode("utf-16"), encoding="utf-16")) == [("a", "Zoë")]


def test_quotes_in_a_tab_separated_file_may_be_plain_text():
    assert pairs(read('user\titem\na\t"Heroes" (1977)\n')) == [("a", '"Heroes" (1977)')]


def test_a_list_of_ids_needs_no_header():
    assert read_ids(write("a", "007\nToy Story\n\n7\n"), "item") == ["007", "Toy Story", "7"]
    assert read_ids(write("b", "price,Item ID\n3,007\n"), "item") == ["007"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("7,x", ",x"), r"log.csv, line 3: the user id is empty"),
        ("Title\n\n" + CLEAN.replace("NA,null", "\n,"), r"line 7: the user id is empty"),
        (CLEAN + "Total,,8.5\n", r"line 5: the item id is empty"),
        ('user,item,text\na,x,"1\n2"\nb,,\n', r"line 4: the item id is empty"),
        (CLEAN.replace("7,x", '7,"x'), r"log.csv, line 3: an unclosed quote"),
        (CLEAN.replace("7,x", '7,"x').replace(",", "\t"), r"line 3: an unclosed quote"),
        ('user,item,text\na,x,"fine\nb,y,"good"\n', r"line 2: an unclosed quote"),
        ('user,item\na,"x\nb,y"\n', r"line 2: item .* spans several lines"),
        (CLEAN.replace(",3", ",good"), r"log.csv, line 3: rating 'good' is not a number"),
        (CLEAN.replace("Zoë", "Zoë, the film"), r"line 2: more cells than the 3 columns"),
        (CLEAN + "a,b,1,2,3\n", r"line 5: more cells than the 3 columns"),
        ("user_id,item_id\n", r"log.csv has no rows"),
        ("user_id,item_id", r"log.csv has no rows"),
        ("", r"log.csv has no rows"),
        ("who;what\n1;2\n", r"no user column. The columns found are 'who', 'what'.*--user_col"),
        (
            "Export, March\nuser;thing;n\n1;2;3\n",
            r"no item column. The columns found are 'user', 'thing', 'n'",
        ),
        ("user,book_id,movie_id\n1,2,3\n", r"several possible item columns: 'book_id', 'movie_id'"),
        (CLEAN.encode("cp1252"), r"not UTF-8 text.*--encoding"),
        (CLEAN.replace("x", "x\0"), r"line 3: a NUL"),
        (gzip.compress(CLEAN.encode())[:-12], r"damaged gzip"),
        (b"PK\x03\x04...", r"Excel workbook"),
        (b"PAR1...", r"not a readable Parquet"),
        (pd.DataFrame({"user": ["a", None], "item": ["x", "y"]}), r"DataFrame, row 2: the user id is empty"),
        (pd.DataFrame({"user": [1e18], "item": [1]}), r"stored as a float"),
        ("user,item\n1.23457E+18,x\n", r"line 2: user '1.23457E\+18' was rounded by a spreadsheet"),
        (Path("lost.csv"), r"no file lost.csv"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_bad_input_is_told_where_and_why(content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_an_empty_rating_matters_only_to_a_filter():
    text = CLEAN.replace(",3", ",")
    assert len(read(text)) == len(read(CLEAN.replace(",3", ",good"), rating_col=False)) == 3
    with pytest.raises(UserError, match="line 3: rating is empty"):
        read(text, min_rating=1)


def test_text_past_the_limit_is_refused_even_when_compressed(monkeypatch):
    monkeypatch.setattr(tables, "MAX_TEXT_BYTES", 1000)
    for content in (CLEAN * 100, gzip.compress(CLEAN.encode() * 100)):
        with pytest.raises(UserError, match="which is the limit"):
            read(content)


def time_order(values, **options):
    text = "user;item;timestamp\n\n" + "".join(f"u;{number};{value}\n" for number, value in enumerate(values))
    times = read(text, with_time=True, **options).rows["time"].to_numpy()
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
        (["5", ""], "line 4: timestamp is empty"),
    ],
)
def test_bad_times_are_refused(values, message):
    with pytest.raises(UserError, match=message):
        time_order(values)


def test_a_repeated_pair_counts_once_at_its_earliest_or_latest_time():
    text = "user,item,time\na,x,5\na,y,3\na,x,1\n"
    log = read(text, with_time=True)
    assert log.rows["time"].tolist() == [3, 1]
    assert "1 dropped as repeats of a user-item pair" in log.account()
    assert read(text, rm_dup_inter="last").rows["time"].tolist() == [5, 3]


def test_recboles_value_filters():
    assert pairs(read(CLEAN, val_interval={"rating": "(3,5];[0,1]"})) == [("007", "Zoë"), ("NA", "null")]
    assert pairs(read(CLEAN, val_interval={"rating": [2, 5]})) == PAIRS
    assert pairs(read(CLEAN, val_interval={"item_id": ["x", "Zoë"]})) == PAIRS


@pytest.mark.parametrize(
    "option",
    [{"min_rating": 9}, {"val_interval": {"rating": "[9,inf)"}}, {"item_inter_num_interval": "[5,inf)"}],
)
def test_a_filter_that_leaves_nothing_is_named(option):
    with pytest.raises(UserError, match=f"No rows of log.csv are left.*{next(iter(option))}"):
        read(CLEAN, **option).within_counts(DomainSettings.checked(option))
