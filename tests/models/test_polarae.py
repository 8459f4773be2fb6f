import numpy as np
import pandas as pd
import pytest
import torch

import recbole_hyper
from recbole_hyper.experiment.tune import Search
from recbole_hyper.models.polar.terms import TERMS
from tests import toy


def drifting():
    """Each user had one taste, and has since moved on to the one of their number."""
    earlier = toy.tastes("t", range(1, 121), per_user=6).assign(timestamp=np.arange(720))
    earlier["user_id"] = "u" + (earlier["user_id"].str[1:].astype(int) - 1).astype(str)
    later = toy.tastes("t", range(120), per_user=6, seed=1).assign(timestamp=np.arange(720, 1440))
    return pd.concat([earlier, later], ignore_index=True)


def fitted(rows, model="PolarAE", **settings):
    result = recbole_hyper.run(model, data=rows, **toy.QUICK | settings)
    return recbole_hyper.load(result["output"])


@pytest.mark.parametrize(("source_weight", "finds_it"), [(0.6, True), (0, False)])
def test_it_finds_a_taste_that_only_the_source_reveals(source_weight, finds_it):
    """Users from 100 on have one target row, an item that says nothing about taste."""
    newcomers = pd.DataFrame({"user_id": [f"u{n}" for n in range(100, 140)], "item_id": "t9_0"})
    rows = pd.concat([toy.tastes("t", range(100)), newcomers])
    recommender = fitted(rows, source_data=toy.pair()["source_data"], source_weight=source_weight)
    share = toy.share_in_own_group(recommender.recommend(newcomers["user_id"], k=3))
    assert share > 0.9 if finds_it else share < 0.5


@pytest.mark.parametrize("model", ["PolarAE", "HAE"])
def test_under_a_split_in_time_the_latest_items_count_most(model):
    def share(recency):
        recommender = fitted(drifting(), model, protocol="temporal", recency=recency, eval_step=0, epochs=60)
        return toy.share_in_own_group(recommender.recommend(all=True, k=3))

    assert share(2) > share(0) + 0.2


def test_a_random_split_ignores_times_even_if_they_are_named():
    timed, untimed = fitted(drifting(), time_col="timestamp"), fitted(drifting().drop(columns="timestamp"))
    pd.testing.assert_frame_equal(timed.recommend(all=True), untimed.recommend(all=True))


def test_held_out_times_change_nothing():
    rows = drifting()
    is_held_out = rows.groupby("user_id").cumcount(ascending=False) < 2
    later = rows.assign(timestamp=rows["timestamp"] + is_held_out * 10**6)
    lists = [fitted(each, protocol="leave_one_out").recommend(all=True) for each in (rows, later)]
    pd.testing.assert_frame_equal(*lists)


def test_a_history_with_times_in_any_order_gives_the_known_users_list():
    recommender = fitted(drifting(), protocol="temporal", retrain=True, refit=True, link_weight=10)
    history = drifting().query("user_id == 'u7'").sample(frac=1, random_state=0)
    known = recommender.recommend("u7")
    pd.testing.assert_frame_equal(recommender.recommend(history=history), known, rtol=1e-4)
    untimed = recommender.recommend(history=history.drop(columns="timestamp"))
    assert not np.allclose(untimed["score"], known["score"], rtol=1e-2)


@pytest.mark.parametrize("model", ["PolarAE", "HCTS", "HAE"])
def test_links_count_in_lists_and_the_export_says_what_it_misses(model, caplog):
    recbole_hyper.run(
        model,
        link_weight=500,
        output="run",
        **toy.pair() | {"data": toy.tastes("t", range(120), per_group=90)},
        **toy.QUICK | {"epochs": 1},
    )
    folder, lists = (
        recbole_hyper.export("run"),
        recbole_hyper.recommend("run", all=True, source_only=model != "HAE"),
    )
    users, items, known = (pd.read_csv(folder / f"{name}.csv") for name in ("users", "items", "known"))
    scores = pd.DataFrame(
        np.load(folder / "users.npy") @ np.load(folder / "items.npy").T, users["user"], items["item"]
    )
    best = {
        user: scores.loc[user].drop(known["item"][known["user"] == user]).nlargest(100).index
        for user in users["user"]
    }
    share = np.mean([item in best[user] for user, item in zip(lists["user"], lists["item"], strict=True)])
    assert share < 1 or model != "HAE"  # the others' smoothing finds the same items
    assert f"top 100 holds {share:.1%} of recommend's top 10" in caplog.text


def test_a_link_reaches_no_other_item_however_large_the_catalogue():
    rows = pd.DataFrame({"user": np.arange(6000) // 2, "item": np.arange(6000) % 3000})
    model = toy.untrained("PolarAE", data=rows, source_data=None, eval_args={"split": {"RS": [1, 0, 0]}})[
        1
    ].eval()
    query = toy.query(model, range(1, 50))
    votes = model.terms.add_to(torch.zeros(49, model.n_items), TERMS["links"], query, 1.0)
    assert torch.equal(votes > 0, query.histories.to_mask())


def test_without_the_blend_the_exported_vectors_give_the_lists(caplog):
    recommender = recbole_hyper.fit(
        toy.tastes("t", range(120), per_group=90), blend="none", epochs=2, output="run"
    )
    folder = recbole_hyper.export("run")
    scores = np.load(folder / "items.npy") @ np.load(folder / "users.npy")[0]
    lists = recommender.recommend(recommender.users[0])
    found = pd.Series(scores, pd.read_csv(folder / "items.csv")["item"])[lists["item"]]
    np.testing.assert_allclose(found, lists["score"], rtol=1e-4, atol=1e-5)
    assert "item links" not in caplog.text


def test_the_first_trial_leaves_auto_as_it_is():
    result = recbole_hyper.tune("PolarAE", trials=2, epochs=2, output="study", **toy.pair())
    first, second = pd.read_csv("study/trials.csv", dtype=str)["temperature"]
    space = Search([{"model": "PolarAE", **toy.pair()}]).space["temperature"]
    assert (first, result["trials"]) == ("auto", 2)
    assert space.low <= float(second) <= space.high
