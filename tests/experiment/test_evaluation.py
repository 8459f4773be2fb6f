import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.trainer import Trainer
from recbole.utils import InputType, init_seed

import recbole_hyper
from recbole_hyper.experiment.evaluation import Evaluation
from recbole_hyper.layers import ranking
from recbole_hyper.models.trained import Trained
from tests import toy
from tests.data.test_splits import prepared

METRICS = ["Recall", "MRR", "NDCG", "Hit", "Precision", "MAP"]
ROWS = toy.tastes("t", range(300), per_group=400, per_user=30)


class ByName(GeneralRecommender):
    """Scores that depend on the ids' names alone, so that two numberings can be compared."""

    input_type = InputType.POINTWISE

    def __init__(self, config, dataset, signal=1.0):
        super().__init__(config, dataset)
        self.unused = torch.nn.Parameter(torch.zeros(1))
        users, items = (dataset.field2id_token[field][1:] for field in ("user_id", "item_id"))
        random = np.random.default_rng(0)
        noise = pd.DataFrame(
            random.permutation(len(users) * len(items)).reshape(len(users), -1), sorted(users), sorted(items)
        )
        likes = np.array([int(user[1:]) % 4 for user in users])[:, None] == [int(item[1]) for item in items]
        scores = signal * (noise.loc[users, items].to_numpy() + likes * noise.size)
        self.scores = torch.nn.functional.pad(torch.tensor(scores, dtype=torch.float32), (1, 0, 1, 0))

    def predict(self, interaction):
        return self.scores[interaction["user_id"], interaction["item_id"]]


class ByNameFullSort(ByName):
    def full_sort_predict(self, interaction):
        return self.scores[interaction["user_id"]].flatten()


def ours(model_class, signal=1.0, rows=ROWS, **settings):
    config = recbole_hyper.configure("BPR", data=rows, use_gpu=False, **settings)
    train, _, test = recbole_hyper.load_data(config)
    model = model_class(config, train.dataset, signal)
    data = prepared("BPR", data=rows, **settings)
    found, ranked = Evaluation(Trained(config, model, data.training), data.test).measure(config["metrics"])
    model.lists = ranked.items
    return found, (config, model, test)


def stock(monkeypatch, **settings):
    monkeypatch.setattr(sys, "argv", ["script"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    toy.write_atomic(ROWS, "toy", Path())
    config = Config(
        ByNameFullSort,
        "toy",
        config_dict=settings | {"data_path": "./", "metric_decimal_place": 12, "gpu_id": ""},
    )
    init_seed(0, True)
    train, _, test = data_preparation(config, create_dataset(config))
    trainer = Trainer(config, ByNameFullSort(config, train.dataset))
    return trainer.evaluate(test, load_best_model=False)


@pytest.mark.parametrize("model_class", [ByName, ByNameFullSort])
@pytest.mark.parametrize("split", [{"RS": [0.8, 0.1, 0.1]}, {"LS": "valid_and_test"}], ids=str)
def test_full_sort_equals_stock_recbole(model_class, split, monkeypatch):
    monkeypatch.setattr(ranking, "SCORES_PER_BATCH", 50_000)
    settings = {"metrics": METRICS, "topk": [1, 10], "eval_args": {"split": split}}
    found, (_, _, loader) = ours(model_class, **settings)
    assert len(loader) >= 5
    assert found["hit@10"] > 0
    assert found == pytest.approx(stock(monkeypatch, **settings), abs=1e-9)


def test_metrics_of_whole_lists_follow_their_definitions():
    found, (_, model, test) = ours(ByNameFullSort, metrics=["ItemCoverage", "AveragePopularity"])
    items = model.lists
    assert found["itemcoverage@10"] == pytest.approx(len(np.unique(items)) / test.dataset.item_num)
    assert found["averagepopularity@10"] == pytest.approx(test.dataset.rows.getnnz(axis=0)[items].mean())


@pytest.mark.parametrize("model_class", [ByName, ByNameFullSort])
@pytest.mark.parametrize("mode", ["uni50", "pop50"])
def test_sampled_modes_match_stock_recbole(model_class, mode, monkeypatch):
    settings = {"eval_args": {"mode": mode}}
    found, (config, model, test) = ours(model_class, **settings)
    assert found == pytest.approx(Trainer(config, model).evaluate(test, load_best_model=False))
    assert found["recall@10"] == pytest.approx(
        stock(monkeypatch, **settings)["recall@10"], abs=0.03
    )  # other draws


@pytest.mark.parametrize(("mode", "chance"), [("full", 10 / 1570), ("uni33", 10 / 99)])
def test_equal_scores_are_worth_no_more_than_chance(mode, chance):
    # A few items that everyone has come first in the file, and first in the alphabet.
    favourites = pd.DataFrame(
        [(f"u{user}", f"a0_{item}") for user in range(300) for item in range(3)], columns=ROWS.columns
    )
    found, _ = ours(ByNameFullSort, 0.0, pd.concat([favourites, ROWS]), eval_args={"mode": mode})
    assert found["recall@10"] < 2 * chance


def test_expected_metrics_are_the_mean_over_rows_and_over_many_draws_of_negatives():
    rows = toy.tastes("t", range(200), per_group=200, per_user=25)
    is_test = rows.groupby("user_id").cumcount() < 1 + rows["user_id"].str[1:].astype(int) % 4
    given = {"data": rows[~is_test], "test_data": rows[is_test], "eval_step": 0, "topk": 5}
    result = recbole_hyper.run("CrossKNN", **given, **{"eval_args.mode": "expected99"})
    lists = recbole_hyper.recommend(result["output"], all=True, k=1000)
    random, ranks = np.random.default_rng(0), []
    for user, items in given["test_data"].groupby("user_id")["item_id"]:
        is_hit = lists["item"][lists["user"] == user].isin(items).to_numpy()
        negatives = random.choice(np.flatnonzero(~is_hit), (400, 99))
        ranks += [(negatives < place).sum(1) for place in np.flatnonzero(is_hit)]
        ranks += [np.full(400, 100)] * (len(items) - is_hit.sum())
    ranks = np.array(ranks)
    assert result["test"]["hit@5"] == pytest.approx((ranks < 5).mean(), rel=0.02)
    assert result["test"]["ndcg@5"] == pytest.approx(((ranks < 5) / np.log2(ranks + 2)).mean(), rel=0.02)
    parts = [result["groups"][group]["hit@5"] for group in ("head", "tail")]
    assert sum(parts) == pytest.approx(result["test"]["hit@5"])
