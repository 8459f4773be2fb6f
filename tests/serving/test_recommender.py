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
        ({"similar_to": "s1_1"}, "Unknown item 's1_1'"),
        ({"source_history": ["s1_1"]}, "HAE cannot serve new users from a history of source items"),
    ],
    ids=str,
)
def test_a_bad_request_is_refused_before_anything_is_streamed(recommender, request_, message):
    with pytest.raises(UserError, match=message):
        recommender.stream(**request_)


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
