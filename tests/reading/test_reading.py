"""Files as people really save them."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.reading import database
from recbole_hyper.reading.items import read_item_ids, read_tags
from recbole_hyper.reading.logs import read_log
from recbole_hyper.settings.domain import DomainSettings
from tests.files import write

CLEAN = "user_id,item_id,rating\n007,Zoë,4.5\n7,x,3\nNA,null,1\n"
PAIRS = [("007", "Zoë"), ("7", "x")]
AWKWARD_IDS = ["007", "7", "NA", "null", "1e3", "[PAD]", "Zoë", "9223372036854775807", "9223372036854775806"]


def read(source, time_need="optional", **options):
    source = write("log.csv", source) if isinstance(source, str | bytes) else source
    return read_log(source, DomainSettings.checked(options), time_need)


def pairs(log):
    rows = log.rows.positives
    return list(zip(rows.users.names[rows.user], rows.items.names[rows.item], strict=True))


@pytest.fixture(params=[0, 10**6], ids=["in the database", "in Python"])
def _ids_numbered(request, monkeypatch):
    monkeypatch.setattr(database, "_FEW_ROWS", request.param)


JSON_ROWS = [
    dict(zip(("reviewerID", "asin", "overall"), row, strict=True))
    for row in [("007", "Zoë", 4.5), (7, "x", 3), ("NA", "null", 1)]
]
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
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "JSON Lines": "\n".join(json.dumps(row | {"helpful": [0, {"a": 1}]}) for row in JSON_ROWS),
    "JSON": json.dumps(JSON_ROWS, indent=2),
    "gzipped JSON Lines": gzip.compress("\r\n".join(map(json.dumps, JSON_ROWS)).encode()),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "aligned": 'user  item rating\n 007  "Zoë"\t4.5\n   7  x    3\n  NA  null 1\n',
    "padded quotes": 'user,item,rating\n007,   "Zoë",4.5\n7,x,3\nNA,null,1\n',
    "backslashes": 'user;item;text;rating\n"007";"Zoë";"a \\"b\\"; c";4.5\n7;x;;3\nNA;null;;1\n',
    "a cell of 150 KB": CLEAN.replace("rating\n", "rating,text\n").replace(
        "4.5", '4.5,"' + "so good,\n" * 17_000 + '"'
    ),
    "lone quotes among tabs": 'user\titem\ttext\trating\n007\tZoë\t"a\t4.5\n7\tx\t12"\t3\nNA\tnull\t"\t1\n',
    "quoted tabs": 'user\titem\trating\ttext\n007\tZoë\t4.5\t"a\nb\tc"\n"7"\tx\t3\t\nNA\tnull\t1\t\n',
    "a total": CLEAN + "Total,3,8.5\n",
    "a footer": CLEAN + "\nExported on Monday\n",
    "units": CLEAN.replace("rating\n", "rating\n-,-,(stars)\n"),
    "guests": CLEAN.replace("7,x", ",y,5\nu9,,5\n7,x"),
}


@pytest.mark.usefixtures("_ids_numbered")
@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_the_same_rows_however_they_were_saved(name):
    log = read(SAME_AS_CLEAN[name], min_rating=3)
    assert pairs(log) == PAIRS
    assert len(log.rows) == 3
    assert log.notes[-1] == "1 only seen, as below min_rating 3"


@pytest.mark.parametrize(
    ("name", "account"),
    [
        ("clean", "3 rows read"),
        ("a total", "4 rows read; 1 dropped as a total"),
        ("units", "4 rows read; 1 dropped as a row of units"),
        ("guests", "5 rows read; 1 dropped as rows with no user id; 1 dropped as rows with no item id"),
        ("joined with cat", "4 rows read; 1 dropped as repeats of the header"),
    ],
)
def test_no_row_vanishes_unreported(name, account):
    assert read(SAME_AS_CLEAN[name], min_rating="none").account() == f"log.csv: {account}"


def test_folders_and_patterns_are_one_table_in_the_order_of_their_numbers():
    for kind in ("csv", "parquet"):
        Path(kind).mkdir()
        write(f"{kind}/_SUCCESS", "")
        for number in (10, 9):
            getattr(duckdb.sql(f"SELECT 'u' AS user, {number} AS item"), f"write_{kind}")(
                f"{kind}/part-{number}.{kind}"
            )
        assert pairs(read(Path(kind))) == pairs(read(Path(f"{kind}/part-*"))) == [("u", "9"), ("u", "10")]
    write("csv/part-11.csv", "item;user\nx;u\n1.23457E+18;u\n")
    with pytest.raises(UserError, match="part-11.csv, line 3"):
        read(Path("csv"))
    with pytest.raises(UserError, match="no file that matches"):
        read(Path("csv/*.tsv"))


def test_a_parquet_folders_paths_may_hold_a_column():
    duckdb.sql(
        "COPY (SELECT 'u' AS user, range AS item, range % 2 AS rating FROM range(4)) TO 'parts' (FORMAT "
        "parquet, PARTITION_BY rating)"
    )
    assert pairs(read(Path("parts"))) == [("u", "1"), ("u", "3")]


@pytest.mark.parametrize(
    "content",
    [
        "a x y z\nb y\n",
        "a\tx\ty\tz\n\nb\ty\t\t\n",
        "user,items\na,x,y,z\nb,y,,\n",
        "user_id:token\titem_id:token_seq\na\tx y z\nb\ty\n",
        "a x\nb y\na y z\n",
        pd.DataFrame({"user": ["a", "b"], "items": [["x", "y", "z"], ["y"]]}),
    ],
    ids=range(6),
)
def test_lists_give_rows_in_order(content):
    log = read(content, layout="lists")
    assert sorted(zip(pairs(log), log.rows.time // 10**9, strict=True)) == [
        (("a", "x"), 0),
        (("a", "y"), 1),
        (("a", "z"), 2),
        (("b", "y"), 0),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "0 1 2 3 4\n1 2 3\n2 1 4\n",
        "0 1 2\n1 2 3 6 7\n2 1 4\n",
        "0 1 2\n1 2 3\n2 1 4\n",
        "user_id:token\titem_id:token_seq\na\tx y\n",
    ],
)
@pytest.mark.parametrize("columns", [{}, {"user_col": 1, "item_col": 2}])
def test_lists_are_never_taken_for_rows(content, columns):
    with pytest.raises(UserError, match="--layout=lists"):
        recbole_hyper.run("Pop", data=write("lists.txt", content), **columns)


def test_a_header_is_never_a_row_and_a_row_is_never_a_header():
    body, expected = "u1,i1\nu1,i2\nu2,i1\n", [("u1", "i1"), ("u1", "i2"), ("u2", "i1")]
    numbers = {"user_col": 1, "item_col": 2}
    assert (
        pairs(read(body, **numbers))
        == pairs(read("My shop\nuser_id,item_id\n" + body, **numbers))
        == expected
    )
    with pytest.raises(UserError, match="line 1: 'who', 'what' may be column names, or a row. Set --header"):
        read("who,what\n" + body, **numbers)
    assert pairs(read("who,what\n" + body, header=True, **numbers)) == expected
    assert pairs(read("who,what\n" + body, header=False, **numbers)) == [("who", "what"), *expected]
    for rows, names in (
        (body, ("u1", "i1")),
        (body, ("u1", "i2")),
        ("ann,jazz\nann,folk\n", ("ann", "jazz")),
    ):
        with pytest.raises(UserError, match="look like a row.*--user_col=1"):
            read(rows, user_col=names[0], item_col=names[1])


def test_a_separator_that_is_given_decides():
    mixed, numbers = "u0 i0 4\t0\nu0 i1 4\t1\nu1 i0 4\t2\n", {"user_col": 1, "item_col": 2}
    assert pairs(read(mixed, field_separator=" ", **numbers)) == [("u0", "i0"), ("u0", "i1"), ("u1", "i0")]
    with pytest.raises(UserError, match="one row for each user.*'u0 i0 4'.*field_separator"):
        recbole_hyper.run("Pop", data="log.csv", **numbers)
    with pytest.raises(UserError, match="Is ';' the field_separator"):
        read(CLEAN, field_separator=";")


@pytest.mark.parametrize(
    ("ratings", "liked"),
    [
        ([1, 2, 3, 4, 5], [3, 4, 5]),
        ([0.5, 2.5, 3, 4.5], [3, 4.5]),
        ([0, 1], [1]),
        ([-1, 1], [1]),
        ([1, 4, 5, 10], [5, 10]),
        ([1], [1]),
        ([1, 2, 3], [1, 2, 3]),
        ([1, 2, 70], [1, 2, 70]),
    ],
    ids=str,
)
def test_the_lower_part_of_a_recognisable_scale_is_only_seen(ratings, liked):
    frame = pd.DataFrame({"user": "u", "item": range(len(ratings)), "rating": ratings})
    assert frame["rating"][read(frame).rows.is_positive].tolist() == liked
    assert read(frame, min_rating="none").rows.is_positive.all()
    assert read(frame, dataset="named the RecBole way").rows.is_positive.all()


@pytest.mark.parametrize("ratings", [[0, 3, 5], [0, 7, 10], [-1, 0, 1], [-9.5, 4]], ids=str)
def test_an_unclear_scale_with_zeros_is_asked_about(ratings):
    with pytest.raises(UserError, match="row 1: rating .* is unclear.*--min_rating=none"):
        read(pd.DataFrame({"user": "u", "item": range(len(ratings)), "rating": ratings}))


def test_weights_and_events():
    content = "user,item,n,Event Type\na,x,2,view\na,y,3,BUY\na,z,0,buy\n"
    assert read(content, weight_col="n").rows.weight.tolist() == [2, 3, 0]
    log = read(content, weight_col="n", event_weights={"view": 1, "buy": 5})
    assert (log.rows.weight.tolist(), pairs(log)) == ([2, 15, 0], [("a", "x"), ("a", "y")])
    with pytest.raises(UserError, match="line 3: Event Type 'BUY' has no weight"):
        read(content, event_weights={"view": 1})
    with pytest.raises(UserError, match="line 3: n '-3' is negative"):
        read(content.replace("3", "-3"), weight_col="n")


def test_a_matrix_holds_weights_unless_a_rating_is_asked_for():
    matrix = sparse.csr_array(np.array([[0, 2, -1], [0, 0, 0], [5, 0, 1]]))
    assert pairs(read(matrix)) == [("0", "1"), ("2", "0"), ("2", "2")]
    assert read(matrix).rows.positives.weight.tolist() == [2, 5, 1]
    assert pairs(read(matrix, min_rating=3)) == [("2", "0")]


def test_parquet_and_dataframes():
    frame = pd.DataFrame({"userId": [2**63 - 1, 2**63 - 2], "asin": ["007", "NA"], "rating": [4.0, 5.0]})
    expected = [(str(2**63 - 1), "007"), (str(2**63 - 2), "NA")]
    duckdb.from_df(frame).write_parquet("log [1].parquet")
    assert pairs(read(Path("log [1].parquet"), min_rating=4)) == expected
    assert pairs(read(frame.astype({"asin": "category"}).set_axis([5, 5]), min_rating=4)) == expected
    assert pairs(read(pd.DataFrame({"user": [1.0], "item": [2]}))) == [("1", "2")]


@pytest.mark.usefixtures("_ids_numbered")
def test_awkward_ids_stay_distinct_and_as_typed():
    log = read("user,item\n" + "".join(f"{each},{each}\n" for each in AWKWARD_IDS))
    assert pairs(log) == [(each, each) for each in AWKWARD_IDS]


@pytest.mark.usefixtures("_ids_numbered")
def test_ids_that_look_like_numbers_stay_as_typed():
    assert pairs(read("user,item\n12.0,7\n3.0,07\n4.0,+7\n")) == [("12.0", "7"), ("3.0", "07"), ("4.0", "+7")]
    assert pairs(read("user,item\n-1,9223372036854775807\n2,0\n")) == [
        ("-1", "9223372036854775807"),
        ("2", "0"),
    ]


def test_columns_can_be_named_or_numbered():
    assert pairs(read("who,what\na,x\n", user_col="who", item_col="What")) == [("a", "x")]
    assert pairs(read("x::a::5\ny::b::1\n", user_col=2, item_col=1, rating_col=3, min_rating=2)) == [
        ("a", "x")
    ]
    assert pairs(read("user\titem\na\tZoë\n".encode("utf-16"), encoding="utf-16")) == [("a", "Zoë")]


def test_quotes_in_a_tab_separated_file_may_be_plain_text():
    assert pairs(read('user\titem\na\t"Heroes" (1977)\n')) == [("a", '"Heroes" (1977)')]


def test_a_list_of_ids_needs_no_header():
    assert read_item_ids(write("a", "007\nToy Story\n\n7\n")) == ["007", "Toy Story", "7"]
    assert read_item_ids(write("b", "price,Item ID\n3,007\n")) == ["007"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("NA,null,1", "\nNA,null,bad"), r"line 7: rating 'bad'"),
        ('user,item,rating,text\na,x,1,"1\n\n2"\nb,y,bad,\n', r"line 5: rating 'bad'"),
        ('user,item,text\na,x,"1\n2"\nb,y,1,2,3\n', r"line 4: more cells"),
        ("user\titem\n" + "a\tx\nb y\n" * 9, r"line 3: this line has another separator"),
        ("user,item\na,\n", r"no rows with a value for item"),
        ('{"user": 1, "item": 2}\n{"user": 1, "item"\n', r"not readable JSON"),
        ("{'user': 1, 'item': 2}\n", r"Python dictionaries"),
        (b"\x28\xb5\x2f\xfd...", r"Zstandard"),
        (b"SQLite format 3\0", r"a SQLite database"),
        (lzma.compress(CLEAN.encode())[:-20], r"damaged xz"),
        ("user,item\n" + "x" * 2**23, r"a line of over 2 MB"),
        (CLEAN.replace("7,x", '7,"x'), r"log.csv, line 3: an unclosed quote"),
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
        (pd.DataFrame({"user": ["a"], "item": [["x", "y"]]}), r"holds lists.*layout=lists"),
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
    assert len(pairs(read(text))) == len(pairs(read(CLEAN.replace(",3", ",good"), rating_col=False))) - 1 == 2
    with pytest.raises(UserError, match="line 3: rating is empty"):
        read(text, min_rating=1)


def test_text_past_the_limit_is_refused_even_when_compressed(monkeypatch):
    monkeypatch.setattr("recbole_hyper.reading.text.MAX_TEXT_BYTES", 1000)
    for content in (CLEAN * 100, gzip.compress(CLEAN.encode() * 100)):
        with pytest.raises(UserError, match="which is the limit"):
            read(content)


def test_repeats_add_weight_and_refresh_the_time_unless_one_is_picked():
    text = "user,item,time\na,x,5\na,y,3\na,x,1\n"
    log = read(text)
    assert (log.rows.pairs.weight.tolist(), (log.rows.pairs.time // 10**9).tolist()) == ([2, 1], [5, 3])
    assert "1 repeats of a user-item pair" in log.account()
    assert (read(text, rm_dup_inter="first").rows.time // 10**9).tolist() == [3, 1]
    assert (read(text, rm_dup_inter="last").rows.time // 10**9).tolist() == [5, 3]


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
        read(CLEAN, **option).within_counts().require_positives()


def test_a_json_array_may_be_one_long_line():
    rows = [{"user": n % 7, "item": n, "text": "x" * 1000} for n in range(8000)]
    assert len(read(json.dumps(rows)).rows) == 8000


def test_a_table_of_items_drops_a_spreadsheets_units_and_total(caplog):
    content = (
        "My items\n\nItem ID;Title;Genre;price\n;;;EUR\n007;Kind of Blue;Jazz | cool;9,0\n7;;;\nTotal;;;9\n"
    )
    tags = read_tags(write("items.csv", content), DomainSettings(), None)
    assert (list(tags.items.names[1:]), list(tags.titles[1:])) == (["007", "7"], ["Kind of Blue", ""])
    assert list(tags.tags.names[tags.matrix[1].indices]) == ["genre=cool", "genre=jazz", "price=9"]
    assert "1 dropped as empty rows; 1 dropped as a total" in caplog.text


@pytest.mark.parametrize("title", ["Items", "Items;;", "My items"])
def test_a_title_that_could_name_a_column_is_still_a_title(title):
    content = f"{title}\nitem_id;title;genre\n1;Kind of Blue;jazz\n2;Blue;folk\n"
    assert list(read_tags(write("items.csv", content), DomainSettings(), None).items.names[1:]) == ["1", "2"]
