"""HCTS under stock RecBole-CDR. scripts/check-cdr-stack runs this in an environment of its own.

HARNESS_RUN names a run of our harness on the demo data, which is the mark to come near.
"""

import json
import os
import sys
from pathlib import Path

import pandas as pd
import pytest
import recbole
import torch
from recbole.utils import init_seed
from recbole_cdr.config import CDRConfig
from recbole_cdr.data import create_dataset, data_preparation
from recbole_cdr.model.crossdomain_recommender import CrossDomainRecommender
from recbole_cdr.quick_start import run_recbole_cdr
from recbole_cdr.trainer import CrossDomainTrainer

import recbole_hyper
from recbole_hyper import HCTS

HARNESS = json.loads((Path(os.environ["HARNESS_RUN"]) / "result.json").read_text())


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """The demo pair, unfiltered."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["script"])
    folder = Path(recbole.__file__).parent / "dataset_example/ml-100k"
    ratings = pd.read_csv(folder / "ml-100k.inter", sep="\t")
    genres = pd.read_csv(folder / "ml-100k.item", sep="\t", index_col=0)["class:token_seq"]
    is_drama = ratings["item_id:token"].map(genres.str.contains("Drama"))
    unfiltered = dict.fromkeys(["user_inter_num_interval", "item_inter_num_interval", "val_interval"])
    values = {"seed": 0, "valid_metric": "NDCG@10", "eval_batch_size": 10**7, "show_progress": False}
    for domain, rows in (("source", ratings[~is_drama]), ("target", ratings[is_drama])):
        Path(domain).mkdir()
        rows.to_csv(f"{domain}/{domain}.inter", sep="\t", index=False)
        values[f"{domain}_domain"] = {"dataset": domain, "data_path": ".", **unfiltered}
    return values


def test_by_class(settings):
    assert recbole.__version__ == "1.0.1"
    config = CDRConfig(HCTS, config_dict=settings | {"train_epochs": ["BOTH:20"]})
    init_seed(0, True)
    train, valid, test = data_preparation(config, create_dataset(config))
    model = HCTS(config, train.dataset).to(config["device"])
    assert isinstance(model, CrossDomainRecommender)
    trainer = CrossDomainTrainer(config, model)
    trainer.fit(train, valid)
    assert trainer.evaluate(test)["ndcg@10"] > 0.93 * HARNESS["test"]["ndcg@10"]
    keys = model.item_vectors()
    torch.testing.assert_close(
        (keys[:, -2] + 1).square(), keys[:, :-2].square().sum(1) + 1, rtol=1e-4, atol=0
    )


def test_by_name(settings):
    recbole_hyper.register()
    result = run_recbole_cdr("HCTS", config_dict=settings | {"train_epochs": ["BOTH:8"]})
    assert result["test_result"]["ndcg@10"] > 0.93 * HARNESS["test"]["ndcg@10"]


def test_through_all_phases(settings):
    recbole_hyper.register()
    phases = ["SOURCE:2", "TARGET:2", "OVERLAP:1", "BOTH:4"]
    result = run_recbole_cdr(
        "HCTS", config_dict=settings | {"train_epochs": phases, "overlap_batch_size": 500}
    )
    assert result["test_result"]["ndcg@10"] > 0.8 * HARNESS["test"]["ndcg@10"]
