"""Loading and splitting one and ten million rows, beside release 0.2.0, which is taken from git."""

import io
import subprocess
import tarfile
from pathlib import Path

import pandas as pd
from growth import grown_pairs
from timing import in_a_new_process, print_table, readable

ROOT = Path(__file__).absolute().parent.parent
RELEASE_0_2_0 = "5b7e5af"

# Each ends with the training and held-out matrices, in the model's numbering.
_WORK = {
    "today": """
from recbole_hyper.experiment.prepared import prepare
from recbole_hyper.reading.corpus import read_corpus
def work(): return [log.matrix() for log in prepare(read_corpus(config.settings), config).training.logs]
""",
    "0.2.0": """
from recbole_hyper.experiment.pipeline import read_corpus, split_corpus
def work(): return split_corpus(config, read_corpus(config))
""",
}
_TIMED = """
import sys, timeit
sys.path.insert(0, sys.argv[1])
import recbole_hyper
config = recbole_hyper.configure("HCTS", data=sys.argv[2], source_data=sys.argv[3])
{}
print(sorted(timeit.repeat(work, number=1, repeat=3))[1])
"""


def _with_ids_as_text(files: dict[str, Path]) -> dict[str, Path]:
    copies = {key: path.with_stem(f"{path.stem}-text") for key, path in files.items()}
    for key, path in files.items():
        ("id-" + pd.read_csv(path, dtype=str)).to_csv(copies[key], index=False)
    return copies


def report() -> None:
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE_0_2_0, "recbole_hyper"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall("released", filter="data")
    folders = {"today": ROOT, "0.2.0": Path("released").absolute()}
    rows = []
    for kind, pairs in (("numbers", grown_pairs()), ("text", list(map(_with_ids_as_text, grown_pairs())))):
        small, large, old_small, old_large = (
            float(in_a_new_process(_TIMED.format(_WORK[name]), folder, *files.values())[0])
            for name, folder in folders.items()
            for files in pairs
        )
        times = map(readable, (small, large, old_small, old_large))
        rows.append([kind, *times, f"{large / small:.1f}", f"{old_large / large:.1f}"])
    header = [
        "ids",
        "1 million rows",
        "10 million",
        "0.2.0: 1 million",
        "10 million",
        "growth",
        "times as fast",
    ]
    print_table(header, rows)
