"""Folders of released formats. They stand for what users have stored, and are never written again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import recbole_hyper
from tests import toy
from tests.serving.test_model_file import in_no_order

RELEASED = Path(__file__).parent / "released"


def copy_of(name, version=1):
    return Path(shutil.copytree(RELEASED / f"version-{version}" / name, name))


@pytest.mark.parametrize(
    ("model", "version"), [("HCTS", 1), ("HGCF", 1), ("HAE", 1), ("HAE", 2), ("HCTS", 2)]
)
def test_a_run_resumes_as_the_unbroken_one_would_go_on(model, version):
    folder = copy_of(f"run-{model}", version)
    stored = json.loads((folder / "result.json").read_text())["history"]
    resumed = recbole_hyper.run(output=folder, resume=True, epochs=4, **toy.tiny_pair())
    unbroken = recbole_hyper.run(config_files=folder / "config.yaml", output="unbroken", **toy.tiny_pair())
    assert resumed["history"][:2] == stored
    losses = [[each["loss"] for each in result["history"]] for result in (resumed, unbroken)]
    assert len(losses[0]) == 4
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


@pytest.mark.parametrize("version", [1, 2])
def test_a_study_goes_on(version):
    folder = copy_of("study", version)
    stored = pd.read_csv(folder / "trials.csv")
    recbole_hyper.tune("HAE", output=folder, trials=3, epochs=2, latent_dimension=4, **toy.tiny_pair())
    trials = pd.read_csv(folder / "trials.csv")
    assert len(trials) == 3
    pd.testing.assert_frame_equal(trials[:2], stored)


def test_a_study_goes_on_with_the_defaults_and_the_space_that_it_began_with():
    folder = copy_of("study-HCTS", 2)
    stored = pd.read_csv(folder / "trials.csv")
    recbole_hyper.tune("HCTS", output=folder, trials=3, epochs=2, embedding_size=4, **toy.tiny_pair())
    pd.testing.assert_frame_equal(pd.read_csv(folder / "trials.csv")[:2], stored)
    best = recbole_hyper.run(config_files=folder / "best.yaml", output="best", **toy.tiny_pair())
    assert best["valid"]["ndcg@10"] == pytest.approx(pd.read_csv(folder / "trials.csv")["value"].max())


@pytest.mark.parametrize("name", ["comparison", "run-HGCF"])
def test_a_report_is_written(name):
    assert "HGCF" in recbole_hyper.report(copy_of(name)).read_text(encoding="utf-8")


SHOPS = {"PolarAE": {}, "HCTS": toy.tiny_links(), "HGCF": toy.tiny_links()}


@pytest.mark.parametrize("model", SHOPS)
def test_a_run_keeps_its_lists_and_the_meaning_of_its_settings(model):
    """Today's defaults would drop its dislikes, weigh its repeats, and withhold its source."""
    folder, data = copy_of(f"shop-{model}"), toy.tiny_shop() | SHOPS[model]
    for case in json.loads((folder / "lists.json").read_text()):
        found = recbole_hyper.recommend(folder, **in_no_order(case["request"]))
        pd.testing.assert_frame_equal(
            found, pd.DataFrame(case["lists"]), check_dtype=False, rtol=1e-4, atol=1e-6
        )
    stored = json.loads((folder / "result.json").read_text())
    repeated = recbole_hyper.run(config_files=folder / "config.yaml", output="repeated", **data)
    assert repeated["data"] == stored["data"]
    assert repeated["test"] == pytest.approx(stored["test"])
    for epochs in (3, 4):
        resumed = recbole_hyper.run(output=folder, resume=True, epochs=epochs, **data)
        assert (resumed["history"][:2], resumed["data"], resumed["epochs"]) == (
            stored["history"],
            stored["data"],
            epochs,
        )


def test_a_study_keeps_the_meaning_of_its_settings():
    folder = copy_of("shop-study")
    stored = pd.read_csv(folder / "trials.csv")
    best = recbole_hyper.run(config_files=folder / "best.yaml", output="best", **toy.tiny_shop())
    assert best["valid"]["ndcg@10"] == pytest.approx(stored["value"].max())
    for trials in (3, 4):
        assert (
            recbole_hyper.tune(
                "CrossKNN", output=folder, trials=trials, protocol="temporal", **toy.tiny_shop()
            )["trials"]
            == trials
        )
    pd.testing.assert_frame_equal(pd.read_csv(folder / "trials.csv")[:2], stored)


def test_a_comparison_goes_on_under_its_own_rules():
    folder = copy_of("comparison")
    for _ in range(2):
        recbole_hyper.compare(
            ["Pop"], baselines=None, seeds=[0], jobs=1, output=folder, data=toy.tiny_shop()["data"]
        )
        (run,) = json.loads((folder / "comparison.json").read_text())["runs"]["Pop"]
        assert json.loads((folder / run / "result.json").read_text())["data"]["interactions"] == 128
