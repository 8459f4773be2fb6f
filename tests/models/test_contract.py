"""What every model in the catalogue must do. A new model is picked up with no change here."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.data.interaction import Interaction

import recbole_hyper
from recbole_hyper import DivergedError, UserError
from recbole_hyper.experiment.tune import Search
from recbole_hyper.integration.capabilities import Audience
from recbole_hyper.models.base import VectorModel
from recbole_hyper.models.catalogue import MODELS
from tests import toy
from tests.files import assert_same_weights, weights_in

pytestmark = pytest.mark.parametrize("name", MODELS)


@pytest.fixture
def result(name, trained):
    return trained(name)


@pytest.fixture
def recommender(result):
    return recbole_hyper.load(result["output"])


def short_run(name, output, **settings):
    return recbole_hyper.run(name, output=output, **toy.given_split() | toy.QUICK | {"epochs": 3} | settings)


def assert_follows_tastes(name, lists):
    share = toy.share_in_own_group(lists)
    assert share < 0.3 if name == "Pop" else share > 0.8


def test_finds_planted_tastes_which_popularity_cannot(name, recommender):
    assert_follows_tastes(name, recommender.recommend(all=True, k=3))


def test_ndcg_of_the_recommended_lists_is_the_reported_one(result, recommender):
    lists, test = recommender.recommend(all=True, as_tested=True), toy.given_split()["test_data"]
    hits = lists.merge(test, left_on=["user", "item"], right_on=["user_id", "item_id"])
    ndcg = (1 / np.log2(hits.set_index("user")["rank"] + 1)).reindex(test["user_id"], fill_value=0)
    assert ndcg.mean() == pytest.approx(result["test"]["ndcg@10"], abs=1e-12)
    per_user = pd.read_csv(Path(result["output"]) / "per_user.csv", index_col="user")
    np.testing.assert_allclose(per_user["ndcg@10"][ndcg.index], ndcg)


def test_an_oversized_k_gives_every_unseen_target_item_once(recommender):
    data = toy.given_split()
    known = pd.concat([data["data"], data["valid_data"]]).query("user_id == 'u30'")["item_id"]
    lists = recommender.recommend("u30", k=1000)
    assert sorted(lists["item"]) == sorted(set(data["data"]["item_id"]) - set(known))
    assert lists["rank"].tolist() == list(range(1, len(lists) + 1))
    assert lists["score"].is_monotonic_decreasing


def test_one_user_gets_the_scores_that_a_batch_gives_them(recommender):
    alone, together = recommender.recommend("u7"), recommender.recommend(all=True).query("user == 'u7'")
    np.testing.assert_allclose(alone["score"], together["score"], rtol=1e-4, atol=1e-6)


def test_predict_agrees_with_full_sort_predict(recommender):
    model, users, items = recommender.saved.trained.model, torch.tensor([3, 9, 3]), torch.tensor([1, 5, 60])
    fields = [
        getattr(model, f"TARGET_{role}_ID", None) or getattr(model, f"{role}_ID") for role in ("USER", "ITEM")
    ]
    pairs = model.predict(Interaction(dict(zip(fields, (users, items), strict=True))))
    torch.testing.assert_close(
        pairs.float(),
        model.full_sort_predict(Interaction({fields[0]: users})).view(3, -1)[range(3), items],
        rtol=1e-4,
        atol=1e-5,
    )


def test_an_unknown_user_is_named_and_gets_no_list(recommender):
    with pytest.raises(UserError, match="'nobody'"):
        recommender.recommend(["u1", "nobody"])


def test_serves_new_users_if_it_says_so(name, recommender):
    history = {"u1001": ["t1_0", "t1_1", "t1_2", "t1_3"], "u1002": ["t2_4", "t2_5", "t2_6"]}
    if Audience.HISTORY not in recommender.serves:
        with pytest.raises(UserError, match="cannot serve new users"):
            recommender.recommend(history=history)
        return
    lists = recommender.recommend(history=history, k=5)
    assert_follows_tastes(name, lists)
    assert not lists["item"].isin(history["u1001"] + history["u1002"]).any()


def test_serves_source_only_users_if_it_says_so(name, recommender):
    if Audience.SOURCE not in recommender.serves:
        with pytest.raises(UserError, match="cannot serve users known only from the source.*'u130'"):
            recommender.recommend("u130")
        return
    lists = recommender.recommend(source_only=True, k=5)
    assert lists["user"].nunique() == 20
    assert_follows_tastes(name, lists)


def test_serves_source_histories_if_it_says_so(recommender):
    history = toy.pair()["source_data"].query("user_id == 'u130'").assign(user_id="new")
    if Audience.SOURCE_HISTORY not in recommender.serves:
        with pytest.raises(UserError, match="cannot serve new users from a history of source items"):
            recommender.recommend(source_history=history)
        return
    new, known = recommender.recommend(source_history=history), recommender.recommend("u130")
    assert new["item"].tolist() == known["item"].tolist()


def test_its_search_space_holds_only_valid_settings(name):
    assert bool(Search([{"model": name, **toy.pair()}]).space) == (name != "Pop")


def test_search_over_exported_vectors_gives_the_lists_of_the_model_without_links(
    name, result, recommender, monkeypatch
):
    if not issubclass(MODELS[name], VectorModel):
        with pytest.raises(UserError, match="no user and item vectors"):
            recbole_hyper.export(result["output"], "vectors")
        return
    folder = recbole_hyper.export(result["output"], "vectors")
    users, items = (pd.read_csv(folder / f"{kind}s.csv")[kind] for kind in ("user", "item"))
    scores = pd.DataFrame(np.load(folder / "users.npy") @ np.load(folder / "items.npy").T, users, items)
    known = pd.read_csv(folder / "known.csv")
    monkeypatch.setattr(MODELS[name], "scorer", property(lambda model: model))
    for user, expected in recommender.recommend(users).groupby("user"):
        found = scores.loc[user].drop(known["item"][known["user"] == user])
        # Rounding may swap two items whose scores are all but equal, so compare the scores in order.
        np.testing.assert_allclose(found.nlargest(10), found[expected["item"]], rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose(found.nlargest(10), expected["score"], rtol=1e-4, atol=1e-6)


def test_the_model_file_alone_gives_the_same_lists_without_pickle(result, recommender, monkeypatch):
    shutil.copy(Path(result["output"]) / "model.safetensors", "moved.safetensors")
    for target in ("pickle.load", "pickle.loads", "torch.load"):
        monkeypatch.setattr(target, None)
    moved = recbole_hyper.recommend("moved.safetensors", all=True)
    pd.testing.assert_frame_equal(moved, recommender.recommend(all=True))


def test_opening_the_model_file_solves_nothing(name, result, monkeypatch):
    monkeypatch.setattr(MODELS[name], "solve", None, raising=False)
    monkeypatch.setattr("recbole_hyper.layers.links.strongest_votes", None)
    assert len(recbole_hyper.recommend(result["output"], "u1")) == 10


def test_after_a_run_no_row_of_the_log_comes_back_and_a_history_is_read_whole(name):
    rows = toy.pair()["data"].assign(rating=[5, 5, 5, 5, 5, 5, 4, 1] * 120)
    recommender = recbole_hyper.load(
        short_run(name, "a", data=rows, valid_data=None, test_data=None)["output"]
    )
    lists = recommender.recommend(all=True, k=60)
    assert len(lists) == 120 * 52
    assert lists.merge(rows, left_on=["user", "item"], right_on=["user_id", "item_id"]).empty
    if MODELS[name].capabilities.reads_histories:
        again = recommender.recommend(history=rows.query("user_id == 'u5'").assign(user_id="new"))
        np.testing.assert_allclose(again["score"], recommender.recommend("u5")["score"], rtol=1e-4, atol=1e-6)


def test_fit_takes_weights_times_and_two_sources_and_says_what_it_does_without(name, caplog):
    rows = toy.pair()["data"].assign(plays=[1, 9, 2, 30] * 240, timestamp=range(960))
    sources = [toy.pair()["source_data"], toy.tastes("r", range(60, 150), seed=2).assign(timestamp=0)]
    recommender = recbole_hyper.fit(
        rows, name, source_data=sources, weight_col="plays", **toy.QUICK | {"epochs": 2}
    )
    able = MODELS[name].capabilities
    assert ("counts each user-item pair once" in caplog.text) != able.reads_weights
    assert ("are pooled" in caplog.text) == (able.domains == "two")
    assert ("learns from the target alone" in caplog.text) == (able.domains == "one")
    assert not list(Path().iterdir())
    lists = recommender.recommend(all=True)
    pd.testing.assert_frame_equal(
        recbole_hyper.recommend(recommender.save("model.safetensors"), all=True), lists
    )


def test_held_out_rows_never_reach_the_weights(name):
    data = toy.given_split()
    other = {
        "valid_data": data["test_data"].iloc[::2],
        "test_data": data["valid_data"].assign(item_id=[f"unheard of {n % 7}" for n in range(120)]),
    }
    first, second = short_run(name, "a", eval_step=0), short_run(name, "b", eval_step=0, **other)
    assert first["curvature"] == second["curvature"]
    assert first["test"] != second["test"]
    assert_same_weights("a", "b")


def test_config_yaml_repeats_the_run(name):
    files = {key: f"{key}.csv" for key in toy.pair()}
    for key, rows in toy.pair().items():
        rows.to_csv(files[key], index=False)
    first = recbole_hyper.run(name, output="a", seed=5, **files, **toy.QUICK | {"epochs": 2})
    again = recbole_hyper.run(config_files="a/config.yaml", output="b")
    assert (first["valid"], first["test"]) == (again["valid"], again["test"])
    assert_same_weights("a", "b")


def test_a_resumed_run_equals_the_unbroken_one(name):
    unbroken = short_run(name, "a", epochs=6)
    short_run(name, "b", epochs=3)
    resumed = short_run(name, "b", epochs=6, resume=True)
    for key in ("best_epoch", "epochs", "steps", "valid", "test"):
        assert resumed[key] == unbroken[key]
    assert [each["loss"] for each in resumed["history"]] == [each["loss"] for each in unbroken["history"]]
    assert_same_weights("a", "b")


@pytest.mark.parametrize("learning_rate", [1e3, 1e30])
def test_a_huge_learning_rate_gives_a_named_error_or_a_finite_model(name, learning_rate):
    if MODELS[name].capabilities.is_solved:
        with pytest.raises(UserError, match="learning_rate would have no effect"):
            short_run(name, "a", learning_rate=learning_rate)
        return
    try:
        short_run(name, "a", learning_rate=learning_rate)
    except DivergedError:
        assert not Path("a/result.json").exists()
    else:
        assert all(weight.isfinite().all() for weight in weights_in("a").values())
        json.loads(Path("a/result.json").read_text(), parse_constant=pytest.fail)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_model_trained_on_the_gpu_scores_alike_on_the_cpu(result):
    on_cpu, on_gpu = (
        recbole_hyper.load(result["output"], use_gpu=each).recommend(all=True) for each in (False, True)
    )
    np.testing.assert_allclose(on_cpu["score"], on_gpu["score"], rtol=1e-3, atol=1e-5)
