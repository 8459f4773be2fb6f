"""What RecBole-CDR's users bring: its YAML files, its settings, and its other models."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.integration.cross_domain import CDR_INSTALLED
from recbole_hyper.models.catalogue import MODELS
from recbole_hyper.settings.yaml_files import read_yaml
from tests import toy
from tests.files import write

needs_cdr = pytest.mark.skipif(not CDR_INSTALLED, reason="needs recbole-cdr")
REWRITTEN = ["BiTGCF", "CLFM", "CMF", "CoNet", "DTCDR", "DeepAPF", "EMCDR"]
TWO_DOMAINS = [name for name, model in MODELS.items() if model.capabilities.domains == "two"]


def properties(name):
    return Path(find_spec("recbole_cdr").origin).parent / "properties" / name


def sharing(what, seed=1):
    """Users 200 and up are not the target's, and items that start with s are not."""
    users = range(200, 320) if what == "items" else range(20, 140)
    source = toy.tastes("s" if what == "users" else "t", users, seed=seed)
    return {"data": toy.pair()["data"], "source_data": source, "shared_items": what != "users"}


@needs_cdr
@pytest.mark.parametrize("what", ["users", "items", "both"])
@pytest.mark.parametrize("name", REWRITTEN)
def test_its_yaml_files_run_and_each_model_key_is_read(name, what, caplog):
    files = [properties("overall.yaml"), properties(f"model/{name}.yaml")]
    recbole_hyper.run(name, files, output="run", epochs=1, show_progress=False, **sharing(what))
    stored, given = read_yaml(Path("run/config.yaml")), read_yaml(files[1])
    assert "belongs to another model" not in caplog.text
    assert {
        key: stored[key] for key in given if key not in ("train_epochs", "loss_type")
    }.items() <= given.items()
    assert len(recbole_hyper.recommend("run", "u1")) == 10


@pytest.mark.parametrize("name", TWO_DOMAINS)
def test_the_source_reaches_the_target_through_shared_items_alone(name):
    def scores(seed):
        model = recbole_hyper.fit(
            model=name, eval_step=0, **sharing("items", seed), **toy.QUICK | {"epochs": 2}
        )
        return model.recommend(all=True)["score"]

    assert not np.allclose(scores(1), scores(2), rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("BiTGCF", {"drop_rate": 0.6}), ("BiTGCF", {"connect_way": "mean"}), ("GCF", {"reg_weight": 9}),
        ("CMF", {"lambda": 9}), ("CMF", {"gamma": 9}), ("CoNet", {"reg_weight": 1}), ("CLFM", {"alpha": 0.9}),
        ("CLFM", {"user_embedding_size": 3}), ("CLFM", {"source_item_embedding_size": 9}),
        ("CLFM", {"share_embedding_size": 1}), ("CLFM", {"reg_weight": 1}),
        ("DTCDR", {"alpha": 0.9}), ("DTCDR", {"mlp_hidden_size": [9]}),
        ("DTCDR", {"base_model": "NeuMF"}), ("DTCDR", {"dropout_prob": 0.5}),
        ("EMCDR", {"latent_factor_model": "MF"}), ("EMCDR", {"mapping_function": "linear"}),
        ("EMCDR", {"source_embedding_size": 9}), ("EMCDR", {"reg_weight": 9}),
    ],
    ids=str,
)  # fmt: skip
def test_each_of_its_settings_has_an_effect(name, change):
    settings = toy.pair() | toy.QUICK | {"epochs": 1, "eval_step": 0}
    first, second = (
        recbole_hyper.fit(model=name, **settings | each).recommend("u30") for each in ({}, change)
    )
    assert not np.allclose(first["score"], second["score"], rtol=1e-3)


def test_conet_does_not_cross_for_a_user_of_one_domain():
    model = toy.untrained("CoNet")[1].eval()
    query = toy.query(model, [1, model.target_num_users - 1])
    before = model.scores(query)
    model.input_crossing.data += 1
    assert (model.scores(query) != before).any(1).tolist() == [True, False]


@pytest.mark.parametrize("name", ["DCDCSR", "natr", "SSCDR"])
def test_its_other_models_say_how_they_run(name):
    with pytest.raises(UserError, match="runs from RecBole-CDR's own source.*PYTHONPATH"):
        recbole_hyper.run(name)


@needs_cdr
def test_a_model_that_counts_its_phases_and_cannot_score_in_one_resumes_and_reloads():
    write(
        "counting.py",
        """
import numpy as np
import torch
from recbole.utils import InputType
from recbole_cdr.model.crossdomain_recommender import CrossDomainRecommender

class DCDCSR(CrossDomainRecommender):
    input_type = InputType.PAIRWISE

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.items, self.phases = torch.nn.Parameter(torch.rand(self.total_num_items).clamp_min(np.NINF)), []

    def set_phase(self, phase):
        self.phases.append(phase)

    def calculate_loss(self, batch):
        return -self.items[batch[self.TARGET_ITEM_ID]].mean()

    def predict(self, batch):
        assert self.phases[-1] != "BOTH"
        return self.items[batch[self.TARGET_ITEM_ID]] * self.phases.count("TARGET")
""",
    )
    settings = {"model": "counting:DCDCSR", "output": "run", **toy.pair()}
    recbole_hyper.run(train_epochs=["TARGET:1", "BOTH:1", "TARGET:1"], **settings)
    recbole_hyper.run(train_epochs=["TARGET:1", "BOTH:1", "TARGET:2"], resume=True, **settings)
    assert recbole_hyper.load("run", model=settings["model"]).saved.trained.model.phases.count("TARGET") == 2


@pytest.mark.parametrize("name", ["DGCF", "Random"])
def test_it_runs_on_small_data_and_reloads(name):
    recbole_hyper.run(name, data=toy.pair()["data"], epochs=1, output="run")
    assert len(recbole_hyper.recommend("run", "u1")) == 10


def test_ract_runs_all_three_stages():
    settings = {
        "pretrain_epochs": 2,
        "epochs": 3,
        "metrics_k": 10,
        "mlp_hidden_size": [16],
        "latent_dimension": 8,
    }
    result = recbole_hyper.run("RaCT", data=toy.pair()["data"], output="run", **settings)
    assert ["valid" in each for each in result["history"]] == [True, True, False, False, True, True, True]
    assert len(recbole_hyper.recommend("run", "u1")) == 10


def test_a_plain_models_search_space_is_searched():
    from recbole.model.general_recommender import BPR

    class Searched(BPR):
        search_space = {"embedding_size": [4, 8]}

    recbole_hyper.tune(Searched, data=toy.pair()["data"], epochs=1, trials=2, output="study")
    assert sorted(pd.read_csv("study/trials.csv")["embedding_size"]) == [4, 8]


@pytest.mark.slow
def test_after_register_recbole_runs_two_domains_and_loads_its_own_checkpoints():
    for name, rows in zip(("music", "books"), toy.pair().values(), strict=True):
        toy.write_atomic(rows, name, Path("dataset"))
    script = """
import glob, os, recbole_hyper
recbole_hyper.register()
from recbole.quick_start import load_data_and_model, run_recbole
result = run_recbole("HCTS", "music", config_dict={"source_domain": {"dataset": "books"}, "epochs": 8})
assert result["test_result"]["hit@10"] > 0.8
run_recbole("HAE", "music", config_dict={"epochs": 1})
assert type(load_data_and_model(*glob.glob("saved/HAE*.pth"))[1]) is recbole_hyper.HAE
assert "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD" not in os.environ
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-2000:]
