"""Two CPU processes under torchrun, on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import recbole_hyper
from recbole_hyper import UserError
from tests import toy
from tests.files import assert_same_weights

EPOCHS = {"HCTS": 10, "HGCF": 8, "HAE": 12, "PolarAE": 4}
SCRIPT = """
import json, os, sys, torch
import recbole_hyper
from recbole_hyper.experiment import run as runs
from recbole_hyper.layers import ranking

ranking.SCORES_PER_BATCH = 2**18  # several batches, so that both processes rank
rank = os.environ["RANK"]

def log_writes(event, arguments):
    if event == "os.rename":
        print(rank, os.path.relpath(arguments[1]), file=writes, flush=True)

def summarise(training, *arguments, stock=runs.summarise):
    torch.save([each.data for each in training.model.parameters()], f"{training.config['model']}-{rank}.pt")
    return stock(training, *arguments)

writes, runs.summarise = open(f"writes-{rank}.txt", "w"), summarise
sys.addaudithook(log_writes)
for model, epochs in json.loads(sys.argv[1]).items():
    recbole_hyper.run(model, epochs=epochs, output=model, use_gpu=False)
recbole_hyper.run("HCTS", epochs=4, output="resumed", use_gpu=False)
recbole_hyper.run(epochs=json.loads(sys.argv[1])["HCTS"], output="resumed", resume=True)
recbole_hyper.run("CMF", train_epochs="OVERLAP:2,BOTH:1", output="phases", use_gpu=False)
"""


def torchrun(folder, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
    loopback = ["--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    command = [*launcher, *loopback, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


@pytest.mark.slow
def test_two_processes_train_one_model(tmp_path):
    Path("script.py").write_text(SCRIPT)
    finished = torchrun(tmp_path, "script.py", json.dumps(EPOCHS))
    assert finished.returncode == 0, finished.stderr[-3000:]
    written = Path("writes-0.txt").read_text()
    assert all(".pyc" in line for line in Path("writes-1.txt").read_text().splitlines())
    assert_same_weights("HCTS", "resumed")
    for model, epochs in EPOCHS.items():
        first, second = (torch.load(f"{model}-{rank}.pt") for rank in (0, 1))
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        assert written.count(f"{model}/model.safetensors\n") == written.count(f"{model}/result.json") == 1
        shared, alone = (
            json.loads(Path(model, "result.json").read_text()),
            recbole_hyper.run(model, epochs=epochs),
        )
        assert shared["steps"] == alone["steps"]
        assert shared["test"]["ndcg@10"] == pytest.approx(alone["test"]["ndcg@10"], rel=0.06)


@pytest.mark.slow
def test_the_command_makes_one_folder_and_prints_one_table(tmp_path):
    toy.pair()["data"].to_csv("rows.csv", index=False)
    arguments = ["-m", "recbole_hyper", "--model=AE", "--data=rows.csv", "--epochs=2", "--use_gpu=false"]
    finished = torchrun(tmp_path, *arguments)
    assert finished.returncode == 0, finished.stderr[-3000:]
    assert finished.stdout.count("ndcg@10") == finished.stderr.count("epoch 2/2") == 1
    (folder,) = Path("saved").iterdir()
    again = torchrun(tmp_path, *arguments, f"--output={folder}")
    assert again.returncode != 0
    assert "already holds result.json" in again.stderr


def test_compare_refuses_a_launcher(monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UserError, match="without torchrun"):
        recbole_hyper.compare(models=["AE"], **toy.pair())
