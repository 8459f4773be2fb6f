"""Each repair to RecBole, by its symptom."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender import LightGCN
from recbole.trainer import Trainer

from recbole_hyper.integration import fixes
from tests import toy
from tests.files import write


@pytest.fixture(autouse=True)
def _no_arguments(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")


def test_lightgcn_builds_its_graph_trains_and_reloads_its_checkpoint():
    toy.write_atomic(toy.pair()["data"], "toy", Path())
    config = Config("LightGCN", "toy", config_dict={"data_path": "./", "epochs": 1})
    train, valid, test = data_preparation(config, create_dataset(config))
    model = LightGCN(config, train.dataset).to(config["device"])
    assert model.norm_adj_matrix._nnz() == 2 * len(train.dataset)
    trainer = Trainer(config, model)
    trainer.fit(train, valid)
    assert trainer.evaluate(test)["hit@10"] > 0
    with pytest.raises(pickle.UnpicklingError):  # other callers of torch.load stay protected
        torch.load(trainer.saved_model_file)


def test_missing_values_are_filled_and_token_lists_are_numbered():
    Path("toy").mkdir()
    write("toy/toy.inter", "user_id:token\titem_id:token\trating:float\na\tx\t1\nb\ty\t\nc\tz\t5\nd\tw\t3\n")
    write("toy/toy.item", "item_id:token\tgenre:token_seq\nx\tjazz folk\ny\t\nz\tfolk\nw\tsoul\n")
    columns = {"inter": ["user_id", "item_id", "rating"], "item": ["item_id", "genre"]}
    dataset = create_dataset(Config("BPR", "toy", config_dict={"data_path": "./", "load_col": columns}))
    assert dataset.inter_feat["rating"].tolist() == [1, 3, 5, 3]
    genres = [
        list(dataset.id2token("genre", np.array(each, dtype=int))) for each in dataset.item_feat["genre"]
    ]
    assert genres == [[], ["jazz", "folk"], [], ["folk"], ["soul"]]


@pytest.mark.slow
def test_importing_a_model_does_not_warn_about_torchscript():
    command = [sys.executable, "-W", "always", "-c", "from recbole_hyper import HAE"]
    assert (
        "torch.jit.script" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    )


def test_models_train_on_a_torch_without_torchscript_and_its_private_operators():
    script = """
import torch
del torch.jit.script
missing = {"_linear_pointwise", "_embedding_bag_per_sample_weights_backward"}
namespace, find = type(torch.ops.aten), type(torch.ops.aten).__getattr__
namespace.__getattr__ = lambda self, name: (object.__getattribute__ if name in missing else find)(self, name)
for name in missing:
    vars(torch.ops.aten).pop(name, None), vars(torch.ops.mkldnn).pop(name, None)
import recbole_hyper
from recbole_hyper.layers import products, sparse
assert not (products._HAS_ONEDNN or sparse._HAS_ENTRY_KERNEL)
for model in ("PolarAE", "HAE", "HGCF"):
    assert recbole_hyper.run(model, data="log.csv", epochs=8, train_batch_size=64)["test"]["hit@10"] > 0.5
assert not hasattr(torch.jit, "script")
"""
    toy.pair()["data"].to_csv("log.csv", index=False)
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-3000:]


def test_quick_start_imports_without_ray():
    assert callable(fixes.import_quick_start().run_recbole)
    assert "ray" not in sys.modules
