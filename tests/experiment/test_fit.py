import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.cli import main
from tests import toy
from tests.data.test_splits import frame_pairs, pairs_of
from tests.files import ROOT
from tests.models.test_polarae import drifting

READERS = ["PolarAE", "CrossKNN", "CrossEASE"]


def fit(data, model=None, **settings):
    return recbole_hyper.fit(data, model, **{"epochs": 12, "show_progress": False} | settings)


def test_a_path_a_frame_and_a_matrix_give_one_model_that_has_learned_every_row():
    rows = toy.pair()["data"]
    rows = pd.DataFrame(
        {"user_id": rows["user_id"].str[1:].astype(int), "item_id": pd.factorize(rows["item_id"])[0]}
    )
    rows.to_csv("log.csv", index=False)
    matrix = sparse.coo_matrix((np.ones(960), (rows["user_id"], rows["item_id"])))
    first, *others = (fit(each) for each in ("log.csv", rows, matrix))
    assert [path.name for path in Path().iterdir()] == ["log.csv"]
    assert first.name == "PolarAE"
    assert pairs_of(first.saved.trained.learned.target) == frame_pairs(rows.astype(str))
    for other in others:
        assert other.estimate == first.estimate
        pd.testing.assert_frame_equal(other.recommend([3, "4"]), first.recommend(["3", 4]))


@pytest.mark.parametrize(
    ("rows", "protocol"), [(toy.pair()["data"], "random"), (drifting(), "temporal")], ids=["untimed", "timed"]
)
def test_the_estimate_is_the_test_of_a_run_on_the_latest_rows(rows, protocol):
    recommender = fit(rows)
    assert recommender.estimate == recbole_hyper.run(data=rows, protocol=protocol, epochs=12)["test"]
    assert recbole_hyper.load(recommender.save("shop.safetensors")).estimate == recommender.estimate


@pytest.mark.parametrize("model", ["PolarAE", "HCTS"])
def test_a_source_with_no_times_is_learned_but_kept_out_of_the_estimate(model):
    sources = [toy.tastes("s", range(20, 140), seed=seed) for seed in (1, 2)]
    one, two = (fit(drifting(), model, source_data=each, epochs=3) for each in sources)
    assert one.estimate == two.estimate
    assert pairs_of(one.saved.trained.learned.sources[0].rows) == frame_pairs(sources[0])


def test_the_command_saves_a_folder_that_resumes(capsys):
    drifting().to_csv("log.csv", index=False)
    assert main(["fit", "--data=log.csv", "--epochs=8", "--output=whole"]) == 0
    assert f"{recbole_hyper.load('whole').estimate['ndcg@10']:.4f}" in capsys.readouterr().out
    assert main(["fit", "--data=log.csv", "--epochs=4", "--output=broken"]) == 0
    assert main(["fit", "--resume", "--epochs=8", "--output=broken"]) == 0
    pd.testing.assert_frame_equal(*(recbole_hyper.recommend(each, all=True) for each in ("whole", "broken")))
    with pytest.raises(UserError, match="refit cannot be off"):
        fit("log.csv", refit=False)


@pytest.mark.parametrize("model", READERS)
@pytest.mark.parametrize("told_by", ["weights", "events", "repeats"])
def test_the_taste_that_weighs_more_wins(model, told_by):
    """A user has two items of their own taste, and three of another."""
    own = toy.tastes("t", range(200, 240), per_user=2).assign(plays=40, event="buy")
    other = toy.tastes("t", range(201, 241), per_user=3).assign(plays=1, event="view")
    other["user_id"] = np.repeat(own["user_id"].unique(), 3)
    rows = pd.concat([toy.pair()["data"].assign(plays=1, event="view"), own, other])
    data, told = {
        "weights": (rows, {"weight_col": "plays"}),
        "events": (rows, {"event_weights": {"view": 1, "buy": 40}}),
        "repeats": (pd.concat([rows, *[own] * 39]), {}),
    }[told_by]
    with_it, without = (
        toy.share_in_own_group(each.recommend(own["user_id"], k=3))
        for each in (fit(data, model, **told), fit(rows, model))
    )
    assert with_it > 0.8 > 0.5 > without


@pytest.mark.parametrize("model", READERS)
def test_each_of_several_sources_serves_its_own_users(model):
    books, films = (
        toy.tastes("s", range(60, 140), seed=1),
        toy.tastes("s", [*range(60), *range(140, 160)], seed=2),
    )
    films["item_id"] = films["item_id"].str.translate(
        str.maketrans("0123", "1230")
    )  # its ids mean other things
    books.to_csv("books.csv", index=False)
    films.to_csv("films.csv", index=False)
    toy.pair()["data"].to_csv("music.csv", index=False)
    flags = ["--data=music.csv", "--source_data=books.csv", "--source_data=films.csv", f"--model={model}"]
    assert main(["fit", *flags, "--epochs=12", "--output=run"]) == 0
    assert json.loads(Path("run/result.json").read_text())["data"]["source"]["users"] == 160
    recommender = recbole_hyper.load("run")
    lists = recommender.recommend(source_only=True, k=3)
    assert (lists["user"].nunique(), toy.share_in_own_group(lists)) == (40, pytest.approx(1, abs=0.1))
    history = ["s1_5", "s1_6", "s1_7", "s1_8"]
    for name, group in (("books", "t1"), ("films", "t0")):
        assert (
            recommender.recommend(source_history=history, source_name=name, k=3)["item"]
            .str.startswith(group)
            .all()
        )
    with pytest.raises(UserError, match="Say which of 'books', 'films'"):
        recommender.recommend(source_history=history)
    assert recbole_hyper.fit(config_files="run/config.yaml").estimate == recommender.estimate


@pytest.mark.parametrize("model", READERS)
def test_a_viewed_item_is_likelier_to_be_bought(model):
    purchases = toy.tastes("t", range(400), per_group=40).assign(timestamp=np.arange(3200) * 2)
    views = purchases.assign(timestamp=purchases["timestamp"] - 1)
    with_views, without = (
        recbole_hyper.run(model, data=purchases, source_data=each, protocol="next_item", epochs=12)["test"][
            "ndcg@10"
        ]
        for each in (views, None)
    )
    assert with_views > 0.9 > 3 * without


@pytest.mark.parametrize("model", READERS)
def test_another_shops_users_teach_which_items_go_together(model):
    ours, theirs = (
        toy.tastes("t", users, per_group=100, per_user=count)
        for users, count in ((range(60), 2), (range(100, 900), 20))
    )
    helped, alone = (
        toy.share_in_own_group(fit(ours, model, source_data=each).recommend(all=True, k=3))
        for each in (theirs, None)
    )
    assert helped > 0.9 > 0.7 > alone


def test_fit_and_recommend_import_no_tuning_plotting_or_baseline_library():
    toy.pair()["data"].to_csv("log.csv", index=False)
    script = """
import sys
from recbole_hyper.cli import main
assert main(["fit", "--data=log.csv", "--epochs=1", "--output=run"]) == 0
assert main(["recommend", "run", "--all"]) == 0
unwanted = set("optuna sqlalchemy matplotlib plotly jinja2 implicit sklearn threadpoolctl joblib".split())
assert not unwanted & set(sys.modules), unwanted & set(sys.modules)
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-1000:]


@pytest.mark.slow
def test_mypy_sees_real_types(monkeypatch):
    api = pytest.importorskip("mypy.api")
    monkeypatch.setenv("MYPYPATH", str(ROOT))
    program = """
import recbole_hyper
model = recbole_hyper.fit("log.csv")
reveal_type(model)
reveal_type(model.recommend("u1"))
model.recommend(k="ten")
recbole_hyper.fitt
"""
    report = api.run(["--follow-imports=silent", "--ignore-missing-imports", "-c", program])[0]
    for expected in ('recommender.Recommender"', 'DataFrame"', "<string>:6: error", 'no attribute "fitt"'):
        assert expected in report
