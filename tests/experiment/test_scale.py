"""What changes when the data is large."""

import os
import sys
from unittest import mock

import pytest
from recbole.config import Config
from recbole.data import create_dataset, data_preparation

import recbole_hyper
from recbole_hyper import UserError, cli
from recbole_hyper.settings.run import epoch_steps
from tests import toy


def test_batches_grow_unless_their_size_is_given():
    rows = {"data": toy.tastes("t", range(2000)), "source_data": None}
    assert len(toy.untrained("PolarAE", **rows)[2]) == 8
    assert len(toy.untrained("PolarAE", **rows, train_batch_size=100)[2]) == 20
    train = toy.untrained("HGCF", **rows, train_batch_size=100, max_epoch_steps=5)[2]
    assert [len(batch["user_id"]) for batch in train] == [2400] * 5


def test_an_epochs_steps_never_grow_past_the_limit():
    assert [epoch_steps(10**power, 4096, 32) for power in range(3, 8)] == [1, 3, 25, 26, 12]
    assert epoch_steps(10**7, 4096, None) == 2442


@pytest.mark.parametrize(("settings", "steps"), [({}, 8), ({"train_batch_size": 64}, 15)])
def test_batches_grow_in_a_stock_pipeline_too(settings, steps, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script"])
    recbole_hyper.register()
    config = Config("PolarAE", "ml-100k", config_dict=settings)
    assert len(data_preparation(config, create_dataset(config))[0]) == steps


def test_validation_takes_a_fixed_sample_and_the_test_takes_everyone():
    first, again, other = (toy.untrained("AE", max_valid_users=30, seed=seed)[3:] for seed in (0, 0, 1))
    assert (len(first[0].users), len(first[1].users)) == (30, 120)
    assert first[0].users.tolist() == again[0].users.tolist() != other[0].users.tolist()


@pytest.mark.parametrize(
    ("model", "key"),
    [
        ("PolarAE", "embedding_size"),
        ("HCTS", "embedding_size"),
        ("BPR", "embedding_size"),
        ("HAE", "latent_dimension"),
    ],
)
def test_what_cannot_fit_is_refused_before_it_is_built(model, key, tmp_path):
    with pytest.raises(UserError, match=f"needs about .* GB of memory.*Lower {key}"):
        recbole_hyper.run(model, **toy.pair(), **{key: 10**10})
    assert not list(tmp_path.iterdir())


def test_a_file_or_an_export_too_large_for_memory_is_refused(trained, monkeypatch):
    run = trained("PolarAE")["output"]
    toy.pair()["data"].to_csv("rows.csv", index=False)
    monkeypatch.setattr("recbole_hyper.memory.available_bytes", lambda: 10**4)
    with pytest.raises(UserError, match="Reading .*rows.csv needs about"):
        recbole_hyper.run("Pop", data="rows.csv")
    with pytest.raises(UserError, match="This export needs about"):
        recbole_hyper.export(run, "vectors")


@pytest.mark.parametrize(("threshold", "asked"), [(100, "1"), (10**9, None)])
def test_the_command_asks_for_huge_pages_only_on_large_files(threshold, asked, monkeypatch):
    toy.pair()["data"].to_csv("rows.csv", index=False)
    monkeypatch.setattr(cli, "_LARGE_DATA_BYTES", threshold)
    with mock.patch.dict(os.environ):
        os.environ.pop("THP_MEM_ALLOC_ENABLE", None)
        assert cli.main(["--model=Pop", "--data=rows.csv"]) == 0
        assert os.environ.get("THP_MEM_ALLOC_ENABLE") == asked
