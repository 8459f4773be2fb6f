import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.models.catalogue import find_model
from recbole_hyper.tensor_files import write_tensors
from tests import toy
from tests.files import write

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def saved(trained):
    return Path(trained("HAE")["output"]) / "model.safetensors"


def in_no_order(request):
    """The stored lists are for histories without an order, which today takes a table."""
    if (history := request.get("history")) is None:
        return request
    lists = history if isinstance(history, dict) else {"new": history}
    pairs = [(user, item) for user, items in lists.items() for item in items]
    return request | {"history": pd.DataFrame(pairs, columns=["user", "item"])}


def rewritten(path, tensors=None, **metadata):
    with safe_open(path, "pt") as file:
        write_tensors(
            Path("changed.safetensors"), load_file(path) | (tensors or {}), file.metadata() | metadata
        )
    return "changed.safetensors"


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*.safetensors")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_released_format_give_the_lists_that_they_gave(path):
    """These files stand for what users have stored. Never write them again."""
    recommender = recbole_hyper.load(path)
    for case in json.loads(path.with_suffix(".json").read_text()):
        found = recommender.recommend(**in_no_order(case["request"]))
        pd.testing.assert_frame_equal(
            found, pd.DataFrame(case["lists"]), check_dtype=False, rtol=1e-4, atol=1e-6
        )


@pytest.mark.parametrize("share", [0, 0.0001, 0.5, 0.999])
def test_a_truncated_file_is_named_as_such(saved, share):
    content = saved.read_bytes()
    with pytest.raises(UserError, match="cut.safetensors is damaged or truncated"):
        recbole_hyper.load(write("cut.safetensors", content[: int(len(content) * share)]))


def test_a_newer_format_asks_for_an_upgrade(saved):
    with pytest.raises(UserError, match="format version 99, which is newer.*Upgrade"):
        recbole_hyper.load(rewritten(saved, format_version="99"))


def test_other_files_and_folders_are_refused(saved):
    with pytest.raises(UserError, match="not a model file of recbole-hyper"):
        recbole_hyper.load(rewritten(saved, format="pt"))
    with pytest.raises(UserError, match="no model at"):
        recbole_hyper.load(".")


def test_weights_that_give_other_scores_are_noticed(saved):
    weight = load_file(saved)["weights.decoder.weight"]
    with pytest.raises(UserError, match="does not give the scores that it was saved with"):
        recbole_hyper.load(rewritten(saved, {"weights.decoder.weight": -weight}))


def test_it_is_as_readable_as_the_runs_other_files(saved):
    assert saved.stat().st_mode == saved.with_name("result.json").stat().st_mode


def test_it_holds_no_test_rows_and_no_paths(saved):
    with safe_open(saved, "pt") as file:
        assert "/" not in json.dumps(file.metadata())
        assert len(file.get_tensor("served.0.item")) == 720 + 120


@pytest.mark.parametrize("name", ["model.safetensors", "checkpoint.safetensors"])
def test_zeroed_bytes_are_noticed(name):
    recbole_hyper.run("HAE", output="run", epochs=1, **toy.pair())
    content = bytearray(Path("run", name).read_bytes())
    middle = len(content) // 2
    content[middle : middle + 64] = bytes(64)
    write(f"run/{name}", bytes(content))
    with pytest.raises(UserError, match=f"{name} is damaged.*checksum"):
        recbole_hyper.load("run") if name.startswith("model") else recbole_hyper.run(
            output="run", resume=True
        )


def test_the_wrong_model_and_a_pickle_are_named_as_such(saved):
    with pytest.raises(UserError, match="This file holds HAE, not HGCF"):
        recbole_hyper.load(saved, model="HGCF")
    torch.save({"state_dict": {}}, "BPR.pth")
    with pytest.raises(UserError, match="is a pickle, such as a RecBole .pth"):
        recbole_hyper.load("BPR.pth")


@pytest.mark.parametrize("name", ["ItemKNN", "EASE", "SLIMElastic"])
def test_recboles_own_solved_models_are_not_solved_again(trained, name, monkeypatch):
    folder = trained(name)["output"]
    monkeypatch.setattr(find_model(name), "__init__", None)
    assert len(recbole_hyper.recommend(folder, "u1")) == 10


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("version-1/[PH]*.safetensors")), ids=lambda path: path.stem
)
def test_a_file_of_format_1_can_be_saved_in_todays(path):
    old = recbole_hyper.load(path)
    pd.testing.assert_frame_equal(
        recbole_hyper.recommend(old.save("new.safetensors"), all=True), old.recommend(all=True)
    )
