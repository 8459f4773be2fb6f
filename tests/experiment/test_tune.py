import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.experiment.training import Training
from recbole_hyper.models.catalogue import find_model
from tests import toy
from tests.files import write


@pytest.fixture(autouse=True)
def _files():
    for key, rows in toy.given_split().items():
        rows.to_csv(f"{key}.csv", index=False)


FILES = {key: f"{key}.csv" for key in ("data", "valid_data", "test_data")}


def tune(model="AE", **settings):
    return recbole_hyper.tune(model, **FILES | {"epochs": 3, "trials": 4, "output": "study"} | settings)


def trials(folder="study"):
    return pd.read_csv(f"{folder}/trials.csv").drop(columns="seconds")


def test_twelve_trials_run_and_best_yaml_repeats_the_winners_score():
    result = tune(trials=12)
    table = trials()
    assert len(table) == result["trials"] == 12
    assert table["learning_rate"].nunique() == 12
    assert table["learning_rate"][0] == recbole_hyper.configure("AE")["learning_rate"]
    assert result["value"] == pytest.approx(table["value"].max())
    assert recbole_hyper.run(config_files="study/best.yaml")["valid"]["ndcg@10"] == result["value"]


def test_the_test_file_is_never_opened():
    tune()
    Path("test_data.csv").unlink()
    tune(output="without")
    pd.testing.assert_frame_equal(trials(), trials("without"))


def test_an_interrupted_study_resumes_to_the_unbroken_one(monkeypatch):
    tune(trials=8, output="whole")
    tune(trials=3)
    with monkeypatch.context() as patch:
        patch.setattr(Training, "fit", lambda *_: sys.exit("killed"))
        with pytest.raises(SystemExit):
            tune(trials=8)
    tune(trials=8)
    pd.testing.assert_frame_equal(trials(), trials("whole"))


def test_a_killed_processs_trial_gives_its_place_back():
    script = f"""
import os, recbole_hyper
from recbole_hyper.experiment.training import Training
Training.fit = lambda *_: os._exit(9)
recbole_hyper.tune("AE", epochs=3, output="study", **{FILES})
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 9
    tune(trials=2)
    assert trials()["state"].tolist() == ["complete"] * 2


def test_a_failed_trial_ends_nothing_else():
    tune(trials=8, search_space={"learning_rate": [0.002, 1e30]})
    table = trials()
    assert set(zip(table["learning_rate"], table["state"], strict=True)) == {
        (0.002, "complete"),
        (1e30, "fail"),
    }
    assert table["error"].dropna().str.contains("diverged").all()


def test_hopeless_trials_are_pruned():
    space = dict.fromkeys(recbole_hyper.AE.search_space) | {
        "learning_rate": [0.002, 0.003, 1e-9],
        "init_std": [0.003, 0.004, 0.005, 0.006],
    }
    tune(trials=10, epochs=30, stopping_step=30, search_space=space, seed=1)
    assert "pruned" in set(trials().query("learning_rate < 1e-8")["state"])


def test_a_given_setting_is_not_searched_and_the_space_can_be_changed():
    write(
        "space.yaml", "search_space:\n  dropout_prob: null\n  init_std: {low: 1e-3, high: 1e-1, log: true}\n"
    )
    tune(config_files="space.yaml", learning_rate=0.01)
    assert list(trials())[4:] == ["latent_dimension", "input_exponent", "user_balance", "init_std"]
    assert recbole_hyper.configure(config_files="study/best.yaml")["learning_rate"] == 0.01


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search_space": {"dropout_p": [0.1]}}, "Did you mean dropout_prob"),
        ({"search_space": {"dropout_prob": {"low": 0.1, "high": 2}}}, "for dropout_prob"),
        ({"search_space": {"dropout_prob": 0.1}}, "search_space.dropout_prob takes a list"),
        ({"search_space": {"min_rating": [1, 2]}}, "changes the data"),
        ({"search_space": {"margin": [1, 2]}}, "AE has no setting margin"),
        ({"model": "Pop"}, "nothing to tune"),
        ({"trials": 0}, "for trials"),
    ],
    ids=str,
)
def test_a_bad_search_is_refused_at_once(settings, message):
    with pytest.raises(UserError, match=message):
        tune(**settings, data="absent.csv")


def test_a_study_of_something_else_is_not_added_to():
    tune(trials=1)
    with pytest.raises(UserError, match="begun with another epochs"):
        tune(epochs=4)


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["shared.journal", "sqlite:///shared.db"])
def test_two_processes_share_one_budget(storage):
    tune(trials=1, storage=storage, epochs=40)
    flags = [f"--{key}={value}" for key, value in FILES.items()]
    command = [
        sys.executable,
        "-m",
        "recbole_hyper",
        "tune",
        "--model=AE",
        "--epochs=40",
        "--trials=9",
        *flags,
    ]
    workers = [
        subprocess.Popen(
            [*command, f"--storage={storage}", f"--output={name}"], stderr=subprocess.PIPE, text=True
        )
        for name in "ab"
    ]
    logs = "".join(worker.communicate()[1] for worker in workers)
    assert [worker.returncode for worker in workers] == [0, 0], logs
    assert logs.count("AE trial") == 8
    assert tune(trials=9, storage=storage, epochs=40)["trials"] == 9


@pytest.mark.parametrize("budget", [6, 20])
def test_a_small_grid_is_covered_with_no_trial_twice(budget):
    space = dict.fromkeys(find_model("CrossKNN").search_space) | {
        "neighbours": {"low": 3, "high": 5},
        "user_exponent": [0, 0.5],
    }
    assert (
        recbole_hyper.tune("CrossKNN", **FILES, search_space=space, trials=budget, output="study")["trials"]
        == 6
    )
    assert len(trials().drop_duplicates(["neighbours", "user_exponent"])) == 6


@pytest.mark.parametrize("share", [0.02, 0.3, 0.55, 0.8, 0.99])
def test_a_journal_that_is_cut_anywhere_goes_on_to_the_unbroken_study(share):
    tune("CrossKNN", output="whole", trials=7)
    journal = Path("whole/study.journal").read_bytes()
    Path("study").mkdir()
    write("study/study.journal", journal[: int(len(journal) * share)])
    write("study/study.journal.lock", "")  # as Optuna's own lock leaves it
    tune("CrossKNN", trials=7)
    pd.testing.assert_frame_equal(trials(), trials("whole"))


def test_a_journal_with_an_entry_joined_to_half_of_another_is_mended():
    tune("CrossKNN", trials=2)
    lines = Path("study/study.journal").read_bytes().splitlines(keepends=True)
    write("study/study.journal", b"".join([*lines, lines[-1][:20], lines[0]]))
    assert tune("CrossKNN", trials=3)["trials"] == 3


def test_a_storage_is_what_its_file_holds_and_no_other_file_is_touched():
    tune("CrossKNN", trials=1, storage="sqlite:///a.db")
    assert tune("CrossKNN", trials=2, storage="a.db")["trials"] == 2
    before = Path("data.csv").read_bytes()
    with pytest.raises(UserError, match="neither a study's journal nor a SQLite database"):
        tune(storage="data.csv")
    assert Path("data.csv").read_bytes() == before


def test_a_models_own_error_keeps_its_traceback(monkeypatch, caplog):
    monkeypatch.setattr(recbole_hyper.AE, "loss", lambda model, batch: {}["missing"])
    with pytest.raises(UserError, match="No trial has succeeded. KeyError: 'missing'"):
        tune(trials=1)
    assert "Traceback" in caplog.text
    assert "calculate_loss" in caplog.text
