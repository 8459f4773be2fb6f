"""Folders that release 0.1.0 wrote. They stand for what users have stored, and are never written again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import recbole_hyper
from tests import toy

RELEASED = Path(__file__).parent / "released/version-1"


def copy_of(name):
    return Path(shutil.copytree(RELEASED / name, name))


@pytest.mark.parametrize("model", ["HCTS", "HGCF", "HAE"])
def test_a_run_resumes_as_the_unbroken_one_would_go_on(model):
    folder = copy_of(f"run-{model}")
    stored = json.loads((folder / "result.json").read_text())["history"]
    resumed = recbole_hyper.run(output=folder, resume=True, epochs=4, **toy.tiny_pair())
    unbroken = recbole_hyper.run(config_files=folder / "config.yaml", **toy.tiny_pair())
    assert resumed["history"][:2] == stored
    losses = [[each["loss"] for each in result["history"]] for result in (resumed, unbroken)]
    assert len(losses[0]) == 4
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


def test_a_study_goes_on():
    folder = copy_of("study")
    stored = pd.read_csv(folder / "trials.csv")
    recbole_hyper.tune("HAE", output=folder, trials=3, epochs=2, latent_dimension=4, **toy.tiny_pair())
    trials = pd.read_csv(folder / "trials.csv")
    assert len(trials) == 3
    pd.testing.assert_frame_equal(trials[:2], stored)


@pytest.mark.parametrize("name", ["comparison", "run-HGCF"])
def test_a_report_is_written(name):
    assert "HGCF" in recbole_hyper.report(copy_of(name)).read_text(encoding="utf-8")
