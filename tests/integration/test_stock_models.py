"""RecBole's own models in our harness."""

import pandas as pd
import pytest

import recbole_hyper
from recbole_hyper import UserError
from tests import toy
from tests.files import assert_same_weights


@pytest.mark.parametrize(
    "name",
    [
        "BPR",
        "LightGCN",
        "NeuMF",
        "MultiVAE",
        "ItemKNN",
        "EASE",
        "SLIMElastic",
        "RecVAE",
        "NGCF",
        "DMF",
        "NCEPLRec",
    ],
)
def test_it_trains_and_its_model_file_gives_the_tested_lists(name):
    data = toy.given_split()
    result = recbole_hyper.run(name, output="run", **data, **toy.QUICK | {"epochs": 2})
    lists = recbole_hyper.recommend("run", all=True)
    pd.testing.assert_frame_equal(lists, recbole_hyper.recommend("run", all=True, as_tested=True))
    hits = lists.merge(data["test_data"], left_on=["user", "item"], right_on=["user_id", "item_id"])
    assert len(hits) / 120 == pytest.approx(result["test"]["hit@10"])


@pytest.mark.parametrize("name", ["LightGCN", "MultiVAE", "RecVAE"])
def test_it_resumes(name):
    settings = toy.pair() | toy.QUICK | {"eval_step": 0}
    recbole_hyper.run(name, output="a", **settings | {"epochs": 4})
    recbole_hyper.run(name, output="b", **settings | {"epochs": 2})
    recbole_hyper.run(name, output="b", resume=True, **settings | {"epochs": 4})
    assert_same_weights("a", "b")


def test_it_says_what_it_cannot_do(trained):
    folder = trained("ItemKNN")["output"]
    with pytest.raises(UserError, match="ItemKNN cannot serve new users"):
        recbole_hyper.recommend(folder, history=["t1_1"])
    with pytest.raises(UserError, match="ItemKNN gives scores but no user and item vectors"):
        recbole_hyper.export(folder, "vectors")


def test_dynamic_sampling_picks_harder_negatives():
    def first_loss(**sampling):
        settings = toy.pair() | toy.QUICK | {"epochs": 1}
        return recbole_hyper.run("BPR", train_neg_sample_args=sampling, **settings)["history"][0]["loss"]

    assert first_loss(dynamic=True, candidate_num=10) > first_loss() * 1.05
