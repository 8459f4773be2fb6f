"""Kills, full disks and two writers lose nothing."""

import contextlib
import gzip
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

import recbole_hyper
from recbole_hyper import UserError, memory
from recbole_hyper.cli import main
from recbole_hyper.files import claimed
from tests import toy
from tests.files import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and sets Linux's limits")

COMMANDS = {
    "fit": ["fit", "--epochs=4", "--eval_step=2", "--embedding_size=8"],
    "run": [
        "run",
        "--model=HAE",
        "--epochs=3",
        "--retrain",
        "--refit",
        "--latent_dimension=8",
        "--curvature=1",
    ],
    "tune": ["tune", "--model=AE", "--epochs=2", "--trials=7"],
    "compare": [
        "compare",
        "--models=AE",
        "--baselines=Pop",
        "--epochs=2",
        "--trials=2",
        "--seeds=0",
        "--jobs=1",
    ],
}
# A child is killed at its nth step on the disk. It is forked, so that the imports are paid once.
KILLER = """
import json, os, signal, sys
import recbole_hyper.cli, recbole_hyper.experiment.fit, recbole_hyper.reporting.commands

def attempt(words, steps_to_live):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    def count(event, arguments):
        nonlocal steps_to_live
        is_write = event == "open" and str(arguments[1]).startswith(("a", "w"))
        if (is_write or event in ("os.rename", "os.remove")) and "broken" in str(arguments[0]):
            steps_to_live -= 1
            if steps_to_live == 0:
                os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(count)
    os._exit(recbole_hyper.cli.main(words))

words, moments = json.loads(sys.argv[1])
statuses = []
for number, moment in enumerate(moments):
    folder = f"broken-{number}"
    statuses.append(attempt([*words, f"--output={folder}"], moment))
    resumes = words[0] in ("fit", "run") and os.path.exists(f"{folder}/checkpoint.safetensors")
    statuses.append(attempt([*words, f"--output={folder}", *["--resume"] * resumes], -1))
print(json.dumps(statuses), file=open("statuses.json", "w"))
"""


@pytest.fixture(autouse=True)
def _log():
    toy.pair()["data"].to_csv("log.csv", index=False)


def outcome(command, folder):
    if command == "tune":
        return pd.read_csv(f"{folder}/trials.csv").drop(columns="seconds")
    if command == "compare":
        return pd.read_csv(f"{folder}/per_user.csv")
    return pd.concat([recbole_hyper.recommend(folder, all=True), pd.read_csv(f"{folder}/per_user.csv")])


@pytest.mark.slow
@pytest.mark.parametrize(("command", "steps"), [("fit", 20), ("run", 20), ("tune", 150), ("compare", 100)])
def test_after_a_kill_at_any_moment_it_finishes_with_the_unbroken_result(command, steps):
    words, moments = [*COMMANDS[command], "--data=log.csv"], random.Random(0).sample(range(1, steps), 4)
    finished = subprocess.run(
        [sys.executable, "-c", KILLER, json.dumps([words, moments])], capture_output=True, text=True
    )
    assert json.loads(Path("statuses.json").read_text()) == [-9, 0] * 4, finished.stderr[-3000:]
    assert main([*words, "--output=whole"]) == 0
    for number in range(4):
        pd.testing.assert_frame_equal(outcome(command, f"broken-{number}"), outcome(command, "whole"))


@contextlib.contextmanager
def files_of_at_most(size):
    """Python ignores the signal, so a write fails as on a full disk."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("command", ["fit", "run", "tune", pytest.param("compare", marks=pytest.mark.slow)])
def test_a_full_disk_gives_one_message_and_the_work_goes_on_later(command, capsys):
    words = [*COMMANDS[command], "--data=log.csv"]
    with files_of_at_most(14_000):
        assert main([*words, "--output=broken"]) == 2
    assert "File too large" in capsys.readouterr().err
    assert main([*words, "--output=broken", *["--resume"] * (command in ("fit", "run"))]) == 0
    assert main([*words, "--output=whole"]) == 0
    pd.testing.assert_frame_equal(outcome(command, "broken"), outcome(command, "whole"))


def test_a_full_disk_leaves_an_earlier_export_whole(trained, capsys):
    folder = recbole_hyper.export(trained("HGCF")["output"], "vectors")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    larger = trained("HAE")["output"]
    with files_of_at_most(50_000):
        assert main(["export", larger, "--output=vectors", "--overwrite"]) == 2
    assert "Cannot write in vectors" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("command", COMMANDS)
def test_a_second_writer_is_refused(command, capsys):
    with claimed(Path("busy")):
        assert main([*COMMANDS[command], "--data=log.csv", "--output=busy"]) == 2
    assert "Another process is writing to busy" in capsys.readouterr().err


def test_a_run_that_came_and_went_while_the_data_was_read_is_not_replaced(monkeypatch):
    from recbole_hyper.experiment import run as runs

    def read_slowly(settings, stock=runs.read_corpus):
        monkeypatch.setattr(runs, "read_corpus", stock)
        recbole_hyper.run("Pop", data="log.csv", output="run")
        return stock(settings)

    monkeypatch.setattr(runs, "read_corpus", read_slowly)
    with pytest.raises(UserError, match="already holds"):
        recbole_hyper.run("CrossKNN", data="log.csv", output="run")


def test_overwriting_leaves_nothing_of_the_old_model_and_all_of_the_users():
    recbole_hyper.run("AE", data="log.csv", output="run", epochs=1)
    recbole_hyper.export("run")
    recbole_hyper.report("run")
    write("run/notes.txt", "mine")
    recbole_hyper.run("Pop", data="log.csv", output="run", overwrite=True)
    left = {path.name for path in Path("run").rglob("[!.]*")}
    assert left == {
        "notes.txt",
        "checkpoint.safetensors",
        "config.yaml",
        "model.safetensors",
        "per_user.csv",
        "result.json",
    }


def test_a_cut_result_is_named():
    recbole_hyper.run("Pop", data="log.csv", output="run")
    write("run/result.json", Path("run/result.json").read_text()[:99])
    with pytest.raises(UserError, match="result.json is damaged or cut short"):
        recbole_hyper.report("run")


@pytest.mark.slow
def test_the_workers_of_a_killed_comparison_end():
    words = [
        "compare",
        "--models=AE,HAE",
        "--epochs=99999",
        "--eval_step=0",
        "--jobs=2",
        "--data=log.csv",
        "--output=out",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "recbole_hyper", *words], stderr=subprocess.DEVNULL
    ) as process:
        while len(list(Path("out").glob("runs/*/config.yaml"))) < 2 and process.poll() is None:
            time.sleep(0.1)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    alive = [
        each for each in psutil.wait_procs(workers, timeout=10)[1] if each.status() != psutil.STATUS_ZOMBIE
    ]
    for each in alive:
        each.kill()
    assert len(workers) >= 2
    assert not alive


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/jobs/7",
            {
                "jobs/memory.max": 900,
                "jobs/memory.current": 500,
                "jobs/memory.stat": "inactive_file 100",
                "jobs/7/memory.max": "max",
            },
        ),
        ("0::/", {"memory.max": 900, "memory.current": 400, "memory.stat": "anon 400"}),
        (
            "5:cpu:/\n4:memory:/slurm",
            {
                "memory/slurm/memory.limit_in_bytes": 900,
                "memory/slurm/memory.usage_in_bytes": 450,
                "memory/slurm/memory.stat": "total_inactive_file 50",
            },
        ),
    ],
    ids=["systemd", "container", "Slurm on cgroup v1"],
)
def test_free_memory_is_a_groups_limit_less_its_usage(membership, files):
    for name, content in {"../../../proc/self/cgroup": membership, **files}.items():
        path = Path(os.path.normpath(f"root/sys/fs/cgroup/{name}"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")
    assert memory.available_bytes(Path("root")) == 500


@pytest.mark.slow
def test_reading_takes_memory_as_the_file_does():
    with gzip.open("huge.csv.gz", "wb", compresslevel=1) as file:
        file.write(b"user,item\n" + b"a,b\n" * 2**22)
    write("huge.csv.gz", Path("huge.csv.gz").read_bytes() * 130)
    script = """
import re, resource
from recbole_hyper.cli import main
import recbole_hyper.experiment.run
def status(key): return int(re.search(key + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + 2**30,) * 2)
assert main(["--model=Pop", "--data=log.csv"]) == 0
before = status("VmHWM")
assert main(["--model=Pop", "--data=huge.csv.gz"]) == 2
assert status("VmHWM") - before < 2**27
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-2000:]
    assert "which is the limit" in finished.stderr
