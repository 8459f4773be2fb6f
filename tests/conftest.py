import logging
import os
from pathlib import Path

import hypothesis
import pytest
import torch

import recbole_hyper
from tests import toy

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None
)
hypothesis.settings.load_profile("seeded")
# The tensors are tiny, and tests run in parallel.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the long tests, and those on public data")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        long = [
            item for item in items if item.get_closest_marker("slow") or "public_data" in item.fixturenames
        ]
        config.hook.pytest_deselected(items=long)
        items[:] = [item for item in items if item not in long]


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECBOLE_HYPER_MIRROR", "http://127.0.0.1:9")  # no test may reach the internet
    caplog.set_level(logging.INFO, "recbole_hyper")
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("RECBOLE_HYPER_DATA"):
        pytest.skip("set RECBOLE_HYPER_DATA to a folder of the public data sets")
    return Path(os.environ["RECBOLE_HYPER_DATA"])


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Gives a finished run of a model on the toy split, training each at most once."""
    runs = {}

    def get(model):
        if model not in runs:
            folder = tmp_path_factory.mktemp(model)
            runs[model] = recbole_hyper.run(model, output=folder, **toy.given_split(), **toy.QUICK)
        return runs[model]

    return get
