"""Requests and outputs, beyond what the contract suite asks of every model."""

import csv
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.cli import main
from recbole_hyper.models.histories import places_from_latest
from recbole_hyper.models.polar.terms import TERMS
from tests import toy
from tests.files import write

EVERY_TERM = dict.fromkeys(TERMS, 0.3)


@pytest.fixture(scope="module")
def model():
    return recbole_hyper.fit(**toy.shop(), blend_weights=EVERY_TERM, epochs=4, show_progress=False)


def test_every_term_of_the_blend_scores_candidates_and_single_users_as_it_scores_a_batch(model):
    everything = model.recommend(all=True, k=60, include_seen=True).set_index(["user", "item"])["score"]
    sample = everything.sample(900, random_state=0).reset_index()
    for lists in (
        model.recommend(candidates=sample[["user", "item"]]),
        model.recommend("u31", candidates=model.items),
        model.recommend("u31", k=60),
    ):
        found = lists.set_index(["user", "item"])["score"]
        np.testing.assert_allclose(found, everything[found.index], rtol=1e-4, atol=1e-4)


def test_a_list_of_items_is_in_time_order(model):
    items = ["t0_1", "t0_2", "t1_1", "t1_2"]
    timed = pd.DataFrame({"user": "new", "item": items, "timestamp": range(4)})
    pd.testing.assert_frame_equal(model.recommend(history=items), model.recommend(history=timed[::-1]))
    assert (
        model.recommend(history=items[::-1])["item"].tolist()
        != model.recommend(history=items)["item"].tolist()
    )


def test_every_form_of_recent_events_gives_one_list(model, caplog):
    expected = model.recommend("u3", recent=["t0_1", "t1_1", "too new"])
    frame = pd.DataFrame({"user_id": "u3", "item_id": ["t0_1", "t1_1"]})
    for recent in ({"u3": ["t0_1", "t1_1"]}, frame, frame.assign(timestamp=[1, 2])[::-1]):
        pd.testing.assert_frame_equal(model.recommend(recent=recent), expected)
    pd.testing.assert_frame_equal(model.recommend("u3", recent=[]), model.recommend("u3"))
    pd.testing.assert_frame_equal(model.recommend("new", recent=["t0_1"]), model.recommend(history=["t0_1"]))
    assert caplog.text == ""


def test_candidates_are_cut_by_k_and_by_what_the_request_rules_out(model):
    table = write("candidates.csv", "User ID;Item ID\nu3;t3_0\nu3;t3_1\nu3;t3_1\nu3;t3_2\nu3;007\nu3;t3_3\n")
    everything = model.recommend(candidates=table)["item"].tolist()
    assert (sorted(everything[:4]), everything[4:]) == (["t3_0", "t3_1", "t3_2", "t3_3"], ["007"])
    assert model.recommend(candidates=table, k=2)["item"].tolist() == everything[:2]
    assert (
        model.recommend(candidates=table, exclude=["007", everything[0]])["item"].tolist() == everything[1:4]
    )
    assert model.recommend(candidates=table, items=["t3_2"])["item"].tolist() == ["t3_2"]


@pytest.mark.parametrize("key", ["recent", "exclude"])
@pytest.mark.parametrize("nothing", [[], {}, pd.DataFrame(columns=["user_id", "item_id"])])
def test_no_clicks_and_no_exclusions_change_nothing(model, key, nothing):
    pd.testing.assert_frame_equal(model.recommend("u31", **{key: nothing}), model.recommend("u31"))


def test_a_fallback_list_keeps_to_the_filters_and_leaves_out_dislikes():
    rows = toy.pair()["data"].assign(rating=5)
    best = rows["item_id"].value_counts().index[0]
    rows = pd.concat([rows, pd.DataFrame({"user_id": ["grumpy"], "item_id": best, "rating": 1})])
    model = recbole_hyper.fit(rows, "CrossKNN", min_rating=3)
    lists = model.recommend(["grumpy", "nobody"], 99, on_unknown="popular", exclude={"nobody": ["t0_0"]})
    assert lists["fallback"].all()
    lacking = lists.groupby("user")["item"].agg(lambda items: sorted(set(model.items) - set(items)))
    assert lacking.to_dict() == {"grumpy": [best], "nobody": ["t0_0"]}
    assert list(model.recommend("nobody", on_unknown="skip")) == ["user", "item", "rank", "score"]


def test_a_reason_is_named_with_its_title_and_its_log(model):
    lists = model.recommend(["u130", "u3"], 3, explain=True).set_index("user")
    assert lists["because_log"].to_dict() == {"u130": "source", "u3": "target"}
    assert lists["because"]["u130"].str.startswith("s2").all()
    assert (lists["because_title"]["u3"] == "The " + lists["because"]["u3"]).all()


def test_a_long_historys_reasons_are_those_of_trying_every_item(monkeypatch):
    model = recbole_hyper.fit(toy.tastes("t", range(200), per_group=200, per_user=30), epochs=4)
    history = [f"t{group}_{item}" for group in (0, 1) for item in range(90)]
    shortened = model.recommend(history=history, explain=True)
    monkeypatch.setattr("recbole_hyper.serving.explain._LONGEST_TRIED_WHOLE", 1000)
    assert (shortened["because"] == model.recommend(history=history, explain=True)["because"]).mean() >= 0.9


def test_a_sequel_is_more_alike_than_a_blockbuster():
    rows = toy.tastes("t", range(400), per_user=4)
    fans = rows["user_id"].unique()[:100]
    extra = {"hit": rows["user_id"].unique()[np.arange(400) % 10 != 9], "film": fans, "sequel": fans[:45]}
    rows = pd.concat(
        [rows, *(pd.DataFrame({"user_id": users, "item_id": item}) for item, users in extra.items())]
    )
    for name in ("PolarAE", "CrossKNN", "BPR", "EASE"):
        lists = recbole_hyper.fit(rows, name, epochs=4).recommend(similar_to="film", k=1)
        assert lists["item"].tolist() == ["sequel"]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"users": "u1", "on_unknown": "ignore"}, "Bad value 'ignore' for on_unknown"),
        ({"users": ["u1", "u2"], "recent": ["t0_0"]}, "one user's history"),
        ({"users": "u1", "recent": ["t0_0"], "history": ["t0_0"]}, "either history"),
        ({"users": "nobody", "recent": ["?"]}, "none of the items of 'nobody'"),
        ({"candidates": ["t0_0"]}, "names no one"),
        ({"users": ["u1", "u2"], "candidates": {"u1": ["t0_0"]}}, "no candidates for 'u2'"),
        ({"candidates": {"nobody": ["t0_0"]}}, "Unknown user 'nobody'.*on_unknown"),
        ({"users": "u1", "exclude": [("u1", "t0_0")]}, "not a list of pairs"),
        ({"similar_to": "t0_0", "explain": True}, "similar_to reads none"),
        ({"users": "u1", "output": "lists.xlsx"}, "ends in .csv or .parquet"),
        ({"users": "u1", "output": "lists.parquet", "spreadsheet": True}, "ends in .csv,"),
        ({"users": "u1", "spreadsheet": True}, "Name one as output"),
    ],
    ids=str,
)
def test_a_bad_request_names_its_cause(model, request_, message):
    with pytest.raises(UserError, match=message):
        model.recommend(**request_)
    assert not list(Path().iterdir())


@pytest.fixture
def awkward():
    ids = ["007", "=1+1", "-2", "@x", "1e5", "ü"]
    rows = pd.DataFrame(
        [(user, item) for n, user in enumerate(ids) for item in ids[n % 2 :: 2]], columns=["user", "item"]
    )
    items = pd.DataFrame({"item": ids, "title": ["+cmd", "a", "b", "c", "d", '=HYPERLINK("x")'], "kind": "k"})
    return recbole_hyper.fit(rows, "Pop", item_data=items, output="run")


def test_files_hold_the_table_with_ids_as_text(awkward, monkeypatch):
    monkeypatch.setattr("recbole_hyper.serving.lists.users_per_batch", lambda n_items: 2)
    expected = awkward.recommend(all=True)
    assert main(["recommend", "run", "--all", "--output=out/lists.parquet"]) == 0
    pd.testing.assert_frame_equal(duckdb.read_parquet("out/lists.parquet").df(), expected, check_dtype=False)
    texts = dict.fromkeys(("user", "item"), str)
    pd.testing.assert_frame_equal(
        pd.read_csv(awkward.recommend(all=True, output="lists.csv"), dtype=texts), expected, check_dtype=False
    )
    empty = duckdb.read_parquet(str(awkward.recommend("nobody", on_unknown="skip", output="empty.parquet")))
    assert list(map(str, empty.types)) == ["VARCHAR", "VARCHAR", "BIGINT", "FLOAT", "VARCHAR"]


def test_no_cell_of_a_spreadsheet_runs(awkward, capsys):
    assert main(["recommend", "run", "--all", "--explain", "--spreadsheet"]) == 0
    printed = capsys.readouterr().out
    assert (
        awkward.recommend(all=True, explain=True, output="a.csv", spreadsheet=True).read_text("utf-8-sig")
        == printed
    )
    cells = {cell for row in csv.reader(printed.splitlines()) for cell in row}
    assert {"'=1+1", "'-2", "'@x", "'+cmd", "007"} <= cells
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def test_an_output_replaces_no_input_and_is_whole_or_absent(model, monkeypatch):
    history = write("history.csv", "user,item\nnew,t0_0\n")
    with pytest.raises(UserError, match="is an input of this request"):
        model.recommend(history=history, output="./history.csv")
    monkeypatch.setattr("recbole_hyper.serving.lists.top_unseen", None)
    with pytest.raises(TypeError):
        model.recommend(all=True, output="history.csv")
    assert [path.read_text() for path in Path().iterdir()] == ["user,item\nnew,t0_0\n"]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-3, 3))))
def test_places_are_ranks_from_the_latest(rows):
    users, times = np.array(rows, np.int64).reshape(-1, 2).T
    np.testing.assert_array_equal(
        places_from_latest(users, times), pd.Series(times).groupby(users).rank(ascending=False)
    )
