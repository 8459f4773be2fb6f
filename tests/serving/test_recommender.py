import numpy as np
import pandas as pd
import pytest

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.layers import ranking
from tests import toy
from tests.files import write


@pytest.fixture
def recommender(trained):
    return recbole_hyper.load(trained("HAE")["output"])


def test_users_come_back_in_the_order_asked(recommender):
    lists = recommender.recommend(["u9", "u10", "u2", "u9"], k=2)
    assert list(lists) == ["user", "item", "rank", "score"]
    assert lists["user"].tolist() == ["u9", "u9", "u10", "u10", "u2", "u2"]


def test_allowed_items_limit_the_list_without_reordering_it(recommender, caplog):
    allowed = ["t0_1", "t1_2", "t2_3", "t3_4"]
    everything = recommender.recommend("u1", k=100)
    expected = everything["item"][everything["item"].isin(allowed)].tolist()
    assert recommender.recommend("u1", items=allowed)["item"].tolist() == expected
    assert (
        recommender.recommend("u1", items=write("stock.txt", "\n".join([*allowed, "gone"])))["item"].tolist()
        == expected
    )
    assert "'gone'" in caplog.text


@pytest.mark.parametrize("name", ["HAE", "HGCF", "HCTS"])
def test_similar_items_are_of_the_same_group_and_never_the_item_itself(trained, name):
    lists = recbole_hyper.recommend(trained(name)["output"], similar_to=["t1_3", "t2_0"], k=5)
    assert (lists["user"].str[:2] == lists["item"].str[:2]).all()
    assert (lists["user"] != lists["item"]).all()


def test_every_form_of_history_gives_the_same_list(recommender):
    items = ["t1_0", "t1_1"]
    frame = pd.DataFrame({"customer": "new", "product": items})
    expected = recommender.recommend(history=items)
    for history in ({"new": items}, frame, write("history.csv", frame.to_csv(sep=";", index=False))):
        pd.testing.assert_frame_equal(recommender.recommend(history=history), expected)
    renamed = frame.set_axis(["who", "what"], axis=1)
    pd.testing.assert_frame_equal(
        recommender.recommend(history=renamed, user_col="who", item_col="what"), expected
    )


def test_users_choose_among_new_and_known_ones(recommender):
    lists = recommender.recommend(["a", "u1"], k=1, history={"a": ["t0_0"], "b": ["t1_1"]})
    assert lists["user"].tolist() == ["a", "u1"]


def test_a_history_is_read_as_the_training_data_was():
    rows = toy.pair()["data"].set_axis(["who", "what"], axis=1).assign(rating=5)
    recbole_hyper.run(
        "AE", data=rows, user_col="who", item_col="what", min_rating=4, output="run", **toy.QUICK
    )
    history = pd.DataFrame({"who": "new", "what": ["t1_0", "t2_0", "t2_1"], "rating": [5, 1, 1]})
    expected = recbole_hyper.recommend("run", history=["t1_0"])
    pd.testing.assert_frame_equal(recbole_hyper.recommend("run", history=history), expected)
    assert not recbole_hyper.recommend("run", history=history, k=99)["item"].isin(history["what"]).any()
    pd.testing.assert_frame_equal(
        recbole_hyper.recommend("run", history=history[:1].drop(columns="rating")), expected
    )


def test_a_new_user_with_no_known_item_is_reported(recommender, caplog):
    assert set(recommender.recommend(history={"a": ["t0_0"], "b": ["?"]})["user"]) == {"a"}
    assert "none of the items of 'b'" in caplog.text


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({}, "Say whose lists"),
        ({"users": "u1", "all": True}, "Say whose lists"),
        ({"users": "u1", "k": 0}, "for k"),
        ({"users": []}, "empty"),
        ({"users": ""}, "Unknown user ''"),
        ({"users": "u1", "items": ["?"]}, "none of the allowed items"),
        ({"users": "u1", "similar": "x"}, "Did you mean similar_to"),
        ({"history": ["?"]}, "none of the items of 'new'"),
        ({"history": []}, "no rows"),
        ({"history": {"a": ["t0_0"], "b": []}}, "The history of 'b' has no rows"),
        ({"users": ["u1", "u2"], "history": ["t0_0"]}, "one user's history"),
        ({"users": "u1", "history": {"a": ["t0_0"]}}, "The history has no row of 'u1'"),
        ({"users": "u1", "items": pd.DataFrame({"user": ["u1"], "item": ["t0_0"]})}, "one list for everyone"),
        ({"users": "u1", "items": {"u1": ["t0_0"]}}, "not a table or a dictionary"),
        ({"users": "u1", "user_col": "who"}, "none is given"),
        ({"users": "u1", "where": {"genre": "jazz"}}, "trained without item_data"),
        ({"users": "u130", "as_tested": True}, "The test scored no list of 'u130'"),
        ({"history": ["t0_0"], "as_tested": True}, "takes only users or all"),
        ({"similar_to": "s1_1"}, "Unknown item 's1_1'"),
        ({"source_history": ["s1_1"]}, "HAE cannot serve new users from a history of source items"),
    ],
    ids=str,
)
def test_a_bad_request_is_refused_before_anything_is_streamed(recommender, request_, message):
    with pytest.raises(UserError, match=message):
        recommender.stream(**request_)


@pytest.mark.slow
def test_fifty_thousand_users_are_streamed_in_bounded_batches():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"user": np.arange(100_000) // 2, "item": random.integers(1000, size=100_000)})
    recbole_hyper.run("AE", data=rows, output="run", epochs=1, latent_dimension=4, train_batch_size=5000)
    sizes = [batch["user"].nunique() for batch in recbole_hyper.load("run").stream(all=True, k=3)]
    assert sum(sizes) == 50_000
    assert max(sizes) * 1000 <= ranking.SCORES_PER_BATCH


def test_an_earlier_export_is_replaced_only_when_asked(trained):
    folder = trained("HAE")["output"]
    recbole_hyper.export(folder, "vectors")
    with pytest.raises(UserError, match="already holds"):
        recbole_hyper.export(folder, "vectors")
    assert recbole_hyper.export(folder, "vectors", overwrite=True).is_dir()


def test_a_history_for_a_named_user_follows_their_stored_one(recommender):
    split = toy.given_split()
    stored = pd.concat([split["data"], split["valid_data"]]).query("user_id == 'u1'")["item_id"].tolist()
    whole = recommender.recommend(history={"u1": [*stored, "t2_0"]})
    for history in (["t2_0"], {"u1": ["t2_0"], "u2": ["t0_0"]}):
        pd.testing.assert_frame_equal(recommender.recommend("u1", history=history), whole)


def test_an_id_never_depends_on_its_neighbours():
    rows = pd.DataFrame(
        [(user, item) for user in "abcd" for item in ("1", "1.0", "2", "3.0")], columns=["user", "item"]
    )
    recommender = recbole_hyper.fit(rows, "CrossKNN")
    for history in (["1.0"], write("history.csv", "user,item\nnew,1.0\n")):
        assert sorted(recommender.recommend(history=history)["item"]) == ["1", "2", "3.0"]
    assert recommender.recommend(history=["2"], items=write("items.txt", "1.0\n"))["item"].tolist() == ["1.0"]


def test_a_historys_events_are_filtered_and_weighed_as_the_logs_were():
    rows = toy.pair()["data"].assign(event="buy")
    history = pd.DataFrame(
        {"user_id": "new", "item_id": ["t1_0", "t2_0", "t2_1"], "event": ["buy", "view", "view"]}
    )
    filtering = recbole_hyper.fit(rows, "CrossKNN", val_interval={"event": ["buy"]})
    weighing = recbole_hyper.fit(rows, "CrossKNN", event_weights={"buy": 50, "view": 1})
    for recommender in (filtering, weighing):
        assert recommender.recommend(history=history)["item"].str.startswith("t1").all()
        assert recommender.recommend(history=history.drop(columns="event"))["item"].str.startswith("t2").all()


def test_dislikes_in_a_history_are_no_likes():
    recommender = recbole_hyper.fit(toy.pair()["data"].assign(rating=[4, 5] * 480), "CrossKNN")
    history = pd.DataFrame({"user": "new", "item": ["t0_0", "t0_1", "t0_2", "t3_0"], "rating": [1, 1, 2, 5]})
    assert recommender.recommend(history=history)["item"].str.startswith("t3").all()
    with pytest.raises(UserError, match="liked none"):
        recommender.recommend(history=history[:2])


def test_tags_limit_a_list_and_titles_stand_beside_it():
    items = pd.DataFrame({"id": sorted(set(toy.pair()["data"]["item_id"]))})
    items = items.assign(
        Genre=["Jazz|folk", "rock", None] * 20, title="The " + items["id"], year=[1990, 2000] * 30
    )
    recbole_hyper.fit(toy.pair()["data"], "Pop", item_data=items, output="run")
    everything = recbole_hyper.recommend("run", "u1", k=99)
    assert (everything["title"] == "The " + everything["item"]).all()
    for where, rows in (
        ({"genre": "jazz"}, slice(0, 60, 3)),
        ({"genre": ["jazz", "rock"], "year": 1990}, [n for n in range(0, 60, 2) if n % 3 < 2]),
    ):
        expected = everything["item"][everything["item"].isin(items["id"][rows])]
        assert recbole_hyper.recommend("run", "u1", k=99, where=where)["item"].tolist() == expected.tolist()
    with pytest.raises(UserError, match="No item has the tag genre=jaz. Did you mean genre=jazz"):
        recbole_hyper.recommend("run", "u1", where={"genre": "jaz"})
