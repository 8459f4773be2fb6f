import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import recbole_hyper
from recbole_hyper.cli import main
from recbole_hyper.cli.arguments import parse
from tests import toy
from tests.files import ROOT
from tests.reading.test_reading import AWKWARD_IDS


@pytest.mark.parametrize("program", [["-m", "recbole_hyper"], [str(ROOT / "run_recbole_hyper.py"), "run"]])
def test_help_imports_nothing_heavy(program):
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", *program, "--help"], capture_output=True, text=True
    )
    assert finished.returncode == 0
    assert "usage: recbole-hyper" in finished.stdout
    assert not {"torch", "pandas", "numpy"} & set(finished.stderr.split())


def test_flags_and_settings():
    words = "--model HAE --source_domain.dataset=007 --topk=[5,10] --seed 1 --margin 2 --refit --resume=False"
    assert parse(
        [*words.split(), "--user_inter_num_interval=[5,inf)", "--config_files", "a.yaml", "b.yaml"]
    ) == (
        "run",
        {
            "model": "HAE",
            "source_domain.dataset": "007",
            "topk": [5, 10],
            "seed": "1",
            "margin": "2",
            "refit": True,
            "resume": False,
            "user_inter_num_interval": "[5,inf)",
            "config_files": ["a.yaml", "b.yaml"],
        },
    )
    assert parse(["recommend", "--all", "folder"]) == ("recommend", {"all": True, "path": "folder"})


def test_from_a_file_to_lists_with_ids_as_typed(capsys):
    names = [*AWKWARD_IDS, "=1+1", "<script>", "Heat, The", "[red]"]
    pairs = [(user, item) for n, user in enumerate(names) for m, item in enumerate(names) if (n + m) % 3]
    pd.DataFrame(pairs, columns=["user", "item"]).to_csv("log.csv", index=False)
    assert main(["--model=HAE", "--data=log.csv", "--epochs=2", "--output=run"]) == 0
    assert (
        f"{json.loads(Path('run/result.json').read_text())['test']['ndcg@10']:.4f}" in capsys.readouterr().out
    )

    def lists(*flags):
        assert main(["recommend", "run", *flags]) == 0
        header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
        assert header == ["user", "item", "rank", "score"]
        return rows

    rows = lists("--all", "--k=99")
    assert {row[0] for row in rows} == {row[1] for row in rows} == set(names)
    assert [row[0] for row in lists("--users=007,7,null,[PAD]", "--k=1")] == ["007", "7", "null", "[PAD]"]
    assert [row[0] for row in lists("--similar_to=Heat, The", "--k=1")] == ["Heat, The"]
    assert [row[1] for row in lists("--users=NA")] == recbole_hyper.recommend("run", "NA")["item"].tolist()
    assert set(pd.read_csv("run/per_user.csv", dtype=str, keep_default_na=False)["user"]) == set(names)
    assert main(["export", "run"]) == 0
    assert Path(capsys.readouterr().out.strip(), "users.npy").exists()


def test_curvature_prints_json_alone(capsys):
    toy.pair()["data"].to_csv("log.csv", index=False)
    assert main(["curvature", "--data=log.csv", "--trials=3"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["c"] == pytest.approx((0.144 / result["delta"]) ** 2)
    assert result["trials"] == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--epocs=3", "Did you mean epochs?"),
        ("--ouput=x", "Did you mean output?"),
        ("recomend run", "Did you mean recommend?"),
        ("run HAE", "Unexpected argument 'HAE'"),
        ("--data=a.csv --data=b.csv", "--data is given twice"),
        ("curvature --data=a.csv --epochs=3", "epochs would have no effect"),
        ("recommend", "required: DIR"),
        ("recommend nowhere --all", "no model at nowhere"),
        ("recommend nowhere --user=a", "Did you mean users?"),
        ("--model=HAE --data=nowhere.csv", "no file"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2(words, message, capsys):
    assert main(words.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_help_is_shown_where_the_output_has_no_greek(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    finished = subprocess.run([sys.executable, "-m", "recbole_hyper", "--help"], capture_output=True)
    assert (finished.returncode, b"curvature" in finished.stdout) == (0, True)
