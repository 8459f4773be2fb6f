"""Our models in RecBole's own pipeline."""

import subprocess
import sys

import geoopt
import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataloader import TrainDataLoader, UserDataLoader
from recbole.trainer import Trainer
from recbole.utils import get_model, get_trainer, init_seed

import recbole_hyper
from recbole_hyper.integration.cross_domain import CDR_INSTALLED
from tests import toy

NAMES = ["PolarAE", "HAE", "HVAE", "HGCF"]
SETTINGS = {"seed": 1, "valid_metric": "NDCG@10", "show_progress": False}
EPOCHS = {"PolarAE": 8, "HAE": 40, "HVAE": 40, "HGCF": 12}


@pytest.fixture(autouse=True)
def _no_arguments(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")


@pytest.fixture(scope="module")
def harness_ndcg(tmp_path_factory):
    scores = {}

    def get(name):
        if name not in scores:
            result = recbole_hyper.run(
                name, output=tmp_path_factory.mktemp(name), epochs=EPOCHS[name], **SETTINGS
            )
            scores[name] = result["test"]["ndcg@10"]
        return scores[name]

    return get


def assert_on_manifolds(model):
    for parameter in model.parameters():
        if isinstance(parameter, geoopt.ManifoldParameter):
            parameter.manifold.assert_check_point_on_manifold(parameter.detach(), atol=1e-4, rtol=1e-3)


def stock_pipeline(model, epochs, trainer_class=None):
    # Only the speed of evaluation depends on eval_batch_size.
    config = Config(model, "ml-100k", config_dict=SETTINGS | {"epochs": epochs, "eval_batch_size": 10**7})
    init_seed(config["seed"], True)
    train, valid, test = data_preparation(config, create_dataset(config))
    instance = (get_model(model) if isinstance(model, str) else model)(config, train.dataset).to(
        config["device"]
    )
    trainer = (trainer_class or get_trainer(config["MODEL_TYPE"], config["model"]))(config, instance)
    trainer.fit(train, valid)
    assert_on_manifolds(instance)
    return trainer, train, trainer.evaluate(test)["ndcg@10"]


def in_a_new_process(script):
    """For what must hold before `register`, which cannot be undone."""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-3000:]
    return finished.stdout.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_by_class_under_the_stock_trainer(name, harness_ndcg, monkeypatch):
    from tests.files import ROOT

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    ndcg = in_a_new_process(f"""
from recbole_hyper import {name}
from tests.integration.test_drop_in import *
trainer, train, ndcg = stock_pipeline({name}, {3 if name == "PolarAE" else 10}, Trainer)
assert type(train) is TrainDataLoader and type(trainer.optimizer) is torch.optim.Adam
print(ndcg)
""")
    assert float(ndcg) > 0.88 * harness_ndcg(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_by_name_after_register(name, harness_ndcg):
    recbole_hyper.register()
    trainer, train, ndcg = stock_pipeline(name, EPOCHS[name])
    optimizers = {
        "HAE": geoopt.optim.RiemannianAdam,
        "HVAE": torch.optim.Adam,
        "PolarAE": torch.optim.Adam,
        "HGCF": geoopt.optim.RiemannianAdam,
    }
    assert type(trainer.optimizer.members[-1]) is optimizers[name]
    assert type(train) is (TrainDataLoader if name == "HGCF" else UserDataLoader)
    assert ndcg > 0.95 * harness_ndcg(name)


def test_the_users_settings_outrank_registered_defaults():
    recbole_hyper.register()
    config = Config("HAE", "ml-100k", config_dict={"learning_rate": 0.5})
    assert (config["learning_rate"], config["train_batch_size"]) == (0.5, 256)
    assert Config("BPR", "ml-100k")["train_batch_size"] == 2048


def test_recboles_own_sasrec_keeps_its_name():
    recbole_hyper.register()
    assert get_model("SASRec").__module__ == "recbole.model.sequential_recommender.sasrec"


def test_run_recbole_finds_our_models():
    recbole_hyper.register()
    from recbole.quick_start import run_recbole

    result = run_recbole("HAE", "ml-100k", config_dict=SETTINGS | {"epochs": 5, "curvature": 0.01})
    assert result["test_result"]["ndcg@10"] > 0.1


@pytest.mark.parametrize("name", ["HAE", "HGCF"])
def test_a_reckless_euclidean_optimiser_cannot_leave_a_model_off_its_manifold(name):
    config, model, train, *_ = toy.untrained(name, learning_rate=0.5, epochs=3, curvature=1.0)
    Trainer(config, model).fit(train, saved=False)
    model.eval()
    assert_on_manifolds(model)


@pytest.mark.slow
def test_hcts_under_the_stock_trainer_on_our_loaders():
    settings = SETTINGS | {"epochs": 15}
    config = recbole_hyper.configure("HCTS", **settings)
    train, valid, test = recbole_hyper.load_data(config)
    model = recbole_hyper.HCTS(config, train.dataset).to(config["device"])
    trainer = Trainer(config, model)
    trainer.fit(train, valid)
    assert trainer.evaluate(test)["ndcg@10"] > 0.93 * recbole_hyper.run("HCTS", **settings)["test"]["ndcg@10"]
    keys = model.item_vectors()
    torch.testing.assert_close(
        (keys[:, -2] + 1).square(), keys[:, :-2].square().sum(1) + 1, rtol=1e-4, atol=0
    )


@pytest.mark.skipif(not CDR_INSTALLED, reason="needs recbole-cdr")
def test_recbole_cdrs_trainer_drives_our_loaders_through_its_phases():
    from recbole_cdr.trainer import CrossDomainTrainer

    config, model, train, valid, test = toy.untrained(
        "HCTS", train_epochs=["SOURCE:2", "OVERLAP:1", "TARGET:2", "BOTH:20"], train_batch_size=128
    )
    trainer = CrossDomainTrainer(config, model)
    trainer.fit(train, valid)
    assert trainer.evaluate(test)["hit@10"] > 0.9
