import json
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from safetensors.torch import save_file

import recbole_hyper
from recbole_hyper import UserError, tensor_files
from tests import toy
from tests.files import assert_same_weights, weights_in


def run(model="AE", **settings):
    return recbole_hyper.run(model, **toy.pair() | toy.QUICK | {"epochs": 3, "output": "run"} | settings)


def test_result_json_has_the_documented_shape():
    returned = run("HCTS")
    result = json.loads(Path("run/result.json").read_text())
    assert returned == result | {"output": "run"}
    assert (result["model"], result["seed"], result["epochs"], result["steps"]) == ("HCTS", 0, 3, 24)
    assert result["data"] == {
        "users": 120,
        "items": 60,
        "interactions": 960,
        "shared_users": 100,
        "split": {"train": 720, "valid": 120, "test": 120},
        "source": {"users": 120, "items": 60, "interactions": 960},
    }
    assert all(result["seconds"][key] > 0 for key in ("load", "train", "evaluate"))
    per_user = pd.read_csv("run/per_user.csv")
    assert list(per_user)[:3] == ["model", "seed", "user"]
    assert per_user.iloc[:, 3:].mean().to_dict() == pytest.approx(result["test"])


def test_it_stops_early_and_keeps_the_best_epoch():
    result = run(epochs=200, stopping_step=4, learning_rate=0.05)
    scores = [each["valid"] for each in result["history"]]
    assert result["epochs"] == result["best_epoch"] + 4 < 200
    assert result["valid"]["ndcg@10"] == max(scores) == scores[result["best_epoch"] - 1] > scores[-1]


def test_another_seed_gives_another_run():
    assert run(seed=1)["history"][0]["loss"] != run(seed=2, output="other")["history"][0]["loss"]


def test_a_finished_run_is_replaced_only_when_asked():
    run()
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    with pytest.raises(UserError, match="already holds result.json.*--overwrite"):
        run(seed=1)
    assert before == {path: path.read_bytes() for path in Path("run").iterdir()}
    assert run(seed=1, overwrite=True)["seed"] == 1


def test_runs_without_an_output_get_folders_of_their_own():
    folders = {Path(run(output=None, epochs=1)["output"]) for _ in range(2)}
    assert {folder.parent.name for folder in folders} == {"saved"}
    assert len(folders) == 2


def test_a_crash_in_mid_save_leaves_the_last_good_files(monkeypatch):
    run()
    before = recbole_hyper.recommend("run", all=True), Path("run/config.yaml").read_text()

    def write_half(tensors, path, metadata):
        if "format" not in metadata:  # a checkpoint
            return save_file(tensors, path, metadata)
        path.write_bytes(b"half a file")
        raise OSError("the disk is full")

    monkeypatch.setattr(tensor_files, "save_file", write_half)
    with pytest.raises(OSError, match="disk is full"):
        run(seed=1, overwrite=True)
    pd.testing.assert_frame_equal(recbole_hyper.recommend("run", all=True), before[0])
    assert Path("run/config.yaml").read_text() == before[1]


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.slow
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_resumes_to_the_unbroken_result(stop):
    for key, rows in toy.pair().items():
        rows.to_csv(f"{key}.csv", index=False)
    settings = {
        "model": "HCTS",
        "data": "data.csv",
        "source_data": "source_data.csv",
        "train_epochs": "SOURCE:2,BOTH:150",
        "stopping_step": 150,
    }
    command = [
        sys.executable,
        "-m",
        "recbole_hyper",
        "--output=stopped",
        *(f"--{key}={value}" for key, value in settings.items()),
    ]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "epoch 20/150" in line)
        process.send_signal(getattr(signal, stop))
        rest = process.stderr.read()
    assert not Path("stopped/result.json").exists()
    assert stop == "SIGKILL" or (process.returncode == 130 and "--resume" in rest and "Traceback" not in rest)
    resumed, unbroken = (
        recbole_hyper.run(output="stopped", resume=True),
        recbole_hyper.run(output="whole", **settings),
    )
    assert [each["loss"] for each in resumed["history"]] == [each["loss"] for each in unbroken["history"]]
    assert_same_weights("stopped", "whole")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learning_rate": 0.5}, "has learning_rate: .* cannot resume with 0.5"),
        ({"data": toy.tastes("t", range(120), seed=9)}, "other data"),
        ({"output": None}, "needs the run's folder"),
        ({"output": "elsewhere"}, "nothing to resume in elsewhere"),
    ],
)
def test_resuming_something_else_is_refused(change, message):
    run()
    with pytest.raises(UserError, match=message):
        run(resume=True, epochs=5, **change)


def test_refit_trains_on_all_rows_for_the_chosen_epochs():
    result, plain = run(refit=True, epochs=8), run(output="plain", epochs=8)
    assert result["test"] == plain["test"]
    assert result["refit"] == {"epochs": result["best_epoch"], "interactions": 960}
    run(output="direct", epochs=result["best_epoch"], eval_args={"split": {"RS": [1, 0, 0]}})
    assert_same_weights("run", "direct")
    assert weights_in("run")["probe"].ne(weights_in("plain")["probe"]).any()
    lists = recbole_hyper.recommend("run", all=True, k=60)
    assert lists.merge(toy.pair()["data"], left_on=["user", "item"], right_on=["user_id", "item_id"]).empty


def test_retrain_tests_a_model_that_has_seen_the_validation_rows_but_no_test_row():
    split = toy.given_split()
    result, plain = run(retrain=True, **split), run(output="plain", **split)
    assert result["valid"] == plain["valid"]
    joined = pd.concat([split["data"], split["valid_data"]])
    direct = run(
        output="direct",
        epochs=result["best_epoch"],
        data=joined,
        eval_args={"split": {"RS": [1, 0, 0]}},
        test_data=split["test_data"],
    )
    assert result["test"] == direct["test"] != plain["test"]
    assert_same_weights("run", "direct")


def test_merged_domains_train_on_both_but_recommend_only_target_items():
    merged, plain = run("HGCF", merge_domains=True, epochs=20), run("HGCF", output="plain", epochs=20)
    assert merged["steps"] > 2 * plain["steps"]
    lists = recbole_hyper.recommend("run", all=True, source_only=True, k=1000)
    assert lists["item"].str.startswith("t").all()
    assert lists["user"].nunique() == 140


@pytest.mark.slow
def test_hgcf_with_its_defaults_survives_the_dense_demo_pair():
    result = recbole_hyper.run("HGCF", dataset="ml-100k-drama", epochs=12)
    assert result["valid"]["ndcg@10"] > 0.19
