"""`update`, `start_from` and `evaluate`: what is done with rows that a model has not learned from."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.cli import main
from tests import toy
from tests.files import write

NEW_ITEM = pd.DataFrame({"user_id": [f"u{n}" for n in range(1, 60, 4)], "item_id": "t1_new"})


def fitted(model="PolarAE", **settings):
    return recbole_hyper.fit(model=model, **toy.shop() | toy.QUICK | {"epochs": 16} | settings)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("PolarAE", {}), ("HCTS", {}), ("HGCF", {}), ("HAE", {"tied_weights": True}), ("CrossKNN", {})],
)
def test_a_new_item_reaches_those_who_are_like_its_users(name, settings):
    lists = fitted(name, **settings).update(NEW_ITEM).recommend(all=True, k=8)
    offered = lists[lists["item"] == "t1_new"]
    assert len(offered) >= 10
    assert toy.share_in_own_group(offered) > 0.8


def test_a_model_that_cannot_place_new_items_says_so(caplog):
    model = fitted("HAE", epochs=1).update(NEW_ITEM)
    assert "can offer their 1 new items only once it is trained again" in caplog.text
    assert "t1_new" not in model.items


def test_tags_place_an_item_with_no_rows_and_other_tags_stay():
    items = toy.shop()["item_data"]
    model = fitted(item_data=items.assign(genre=items["item_id"].str[:2]))
    model.update(
        item_data=pd.DataFrame({"item_id": ["fresh", "t0_0"], "genre": ["t2", "t3"], "title": ["New", ""]})
    )
    scores = model.recommend(["u2", "u1"], candidates=["fresh"])
    assert scores["title"].tolist() == ["New", "New"]
    assert scores["score"][0] > scores["score"][1]
    moved = model.recommend("u1", 99, where={"genre": "t3", "size": "s"}).set_index("item")
    assert moved["title"]["t0_0"] == "The t0_0"
    assert "t0_0" not in model.recommend("u1", 99, where={"genre": "t0"})["item"].tolist()


def test_new_source_rows_bring_new_users():
    model = fitted().update(source_data=toy.tastes("s", range(300, 308)))
    assert toy.share_in_own_group(model.recommend([f"u{n}" for n in range(300, 308)], 3)) > 0.8


def test_a_failed_update_changes_nothing_in_memory_or_on_disk(monkeypatch, capsys):
    model = fitted(output="run", epochs=1)
    NEW_ITEM.to_csv("new.csv", index=False)
    assert main(["update", "run", "--data=new.csv", "--output=today"]) == 0
    before, stored = model.recommend(all=True), Path("today/model.safetensors").read_bytes()
    assert "t1_new" in recbole_hyper.load("today").items
    with pytest.raises(UserError, match="only one has dates"):
        model.update(NEW_ITEM.assign(timestamp="2027-01-01"))
    with pytest.raises(UserError, match="absent.csv"):
        model.update(NEW_ITEM, item_data="absent.csv")
    for flags, message in (
        (["--data=new.csv", "--output=today"], "is there already"),
        (["--data=new.csv", "--output=run", "--overwrite"], "would no longer be its model's"),
        (["--data=absent.csv", "--output=today", "--overwrite"], "absent.csv"),
        (["--output=other"], "nothing to take in"),
    ):
        assert main(["update", "today", *flags]) == 2
        assert message in capsys.readouterr().err
    monkeypatch.setattr("recbole_hyper.serving.update.carry_over", None)
    with pytest.raises(TypeError):
        model.update(NEW_ITEM)
    pd.testing.assert_frame_equal(model.recommend(all=True), before)
    assert Path("today/model.safetensors").read_bytes() == stored


def grown():
    """The same log, with a later row for each user, and with new users and a new item."""
    old = toy.shop()["data"]
    later = pd.concat([toy.tastes("t", range(140), per_user=3, seed=9), NEW_ITEM], ignore_index=True)
    return pd.concat([old, later.assign(timestamp=5000 + later.index)]).drop_duplicates(
        ["user_id", "item_id"]
    )


@pytest.mark.parametrize("name", ["PolarAE", "HCTS", "HICF", "HVAE", "SASRec", "BPR"])
def test_start_from_begins_with_the_earlier_lists(name):
    earlier = fitted(name, output="yesterday", epochs=4)
    data = toy.shop() | {"data": grown()}
    later = recbole_hyper.fit(**data, start_from="yesterday", learning_rate=1e-9, epochs=1)
    fresh = fitted(name, data=grown(), learning_rate=1e-9, epochs=1)
    assert (later.name, "t1_new" in later.items) == (name, True)

    def agreement(model):
        whom = {"users": ["u2", "u30", "u7"]} if name == "BPR" else {"history": toy.shop()["data"][:24]}
        request = whom | {"candidates": earlier.items}
        scores = [each.recommend(**request).set_index(["user", "item"])["score"] for each in (model, earlier)]
        return scores[0].corr(scores[1])

    assert agreement(later) > max(agreement(fresh), 0.8)


def test_no_row_that_the_earlier_model_has_learned_is_held_out():
    fitted("HAE", output="yesterday", epochs=1)
    result = recbole_hyper.run(data=grown(), start_from="yesterday", output="today", epochs=1)
    learned = recbole_hyper.load("today").saved.trained.learned.target
    pairs = set(zip(learned.users.names[learned.user], learned.items.names[learned.item], strict=True))
    assert pairs >= set(toy.shop()["data"][["user_id", "item_id"]].itertuples(index=False))
    assert result["data"]["split"]["test"] > 0
    for settings in ({"cutoff": 1500}, {"data": grown()[100:], "test_data": grown()[:100]}):
        with pytest.raises(UserError, match="start_from has learned from .* of the held-out rows"):
            recbole_hyper.run(**{"data": grown(), "start_from": "yesterday"} | settings)
    assert recbole_hyper.fit(toy.shop()["data"], start_from="yesterday", epochs=1).estimate == {}


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("CrossKNN", {}, "no weights to start from"),
        ("CoNet", {}, "cannot be carried over"),
        ("HAE", {"latent_dimension": 8}, "Keep its sizes"),
        ("HAE", {"model": "HGCF"}, "This file holds HAE, not HGCF"),
    ],
)
def test_what_cannot_be_started_from_is_refused(name, settings, message):
    fitted(name, output="yesterday", epochs=1)
    with pytest.raises(UserError, match=message):
        recbole_hyper.fit(**toy.shop(), start_from="yesterday", **settings)


def test_evaluate_scores_the_lists_of_recommend_at_any_length(trained, capsys):
    folder, test = trained("HAE")["output"], toy.given_split()["test_data"]
    hits = recbole_hyper.recommend(folder, all=True, k=25).merge(
        test, left_on=["user", "item"], right_on=list(test)
    )
    test.to_csv("test.csv", index=False)
    assert (
        main(["evaluate", folder, "--test_data=test.csv", "--metrics=mrr,Hit", "--topk=[3,25]", "--json"])
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert (result["users_scored"], list(result["test"])) == (120, ["mrr@3", "mrr@25", "hit@3", "hit@25"])
    assert result["test"]["mrr@25"] == pytest.approx((1 / hits["rank"]).sum() / 120)
    assert result["test"]["hit@3"] == pytest.approx((hits["rank"] <= 3).sum() / 120)


def test_evaluate_hides_held_out_rows_that_the_model_file_holds_as_history(trained):
    result = trained("HAE")
    again = recbole_hyper.evaluate(result["output"], toy.given_split()["valid_data"])
    assert again["test"] == pytest.approx(result["valid"])


def test_evaluate_refuses_learned_rows_and_foreign_ids(trained):
    folder, split = trained("HAE")["output"], toy.given_split()
    with pytest.raises(UserError, match="has learned from 1 of the 121 user-item pairs"):
        recbole_hyper.evaluate(folder, pd.concat([split["test_data"], split["data"][:1]]))
    with pytest.raises(UserError, match="Do the ids match"):
        recbole_hyper.evaluate(folder, write("other.csv", "user,item\nx,t0_0\n"))


@pytest.mark.parametrize("name", ["PolarAE", "HCTS", "HAE"])
def test_exported_points_lie_on_their_hyperboloid(trained, name):
    folder = recbole_hyper.export(trained(name)["output"], "vectors")
    c, items = json.loads((folder / "geometry.json").read_text())["c"], np.load(folder / "item_points.npy")
    assert c == pytest.approx(trained(name)["curvature"]["target"])
    np.testing.assert_allclose(np.square(items[:, 1:]).sum(1) - items[:, 0] ** 2, np.full(60, -1 / c))
    if name == "HCTS":  # whose score is 1 − cosh(√c × distance)
        users = torch.tensor(np.load(folder / "user_points.npy"))
        distances = recbole_hyper.geometry.lorentz.distance(users[:, None], torch.tensor(items), c)
        scores = np.load(folder / "users.npy") @ np.load(folder / "items.npy").T
        np.testing.assert_allclose(1 - np.cosh(c**0.5 * distances.numpy()), scores, rtol=1e-3, atol=1e-4)
