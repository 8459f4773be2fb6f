import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.cli import main
from recbole_hyper.experiment.entrants import plan
from recbole_hyper.experiment.significance import holm
from recbole_hyper.models.catalogue import code_version
from recbole_hyper.settings.yaml_files import read_yaml
from tests import toy
from tests.files import write
from tests.models.test_polarae_choices import walks

NASTY = "=1+1 <script>alert(1)</script> $x_1$ & 50%"
SETTINGS = {
    "models": ["HCTS", "HAE", "HAE"],
    "variants": {NASTY: {"model": "HCTS", "tuned_as": "HCTS", "calibration_weight": 5}},
    "seeds": [0, 1],
    "trials": 2,
    "epochs": 3,
    "jobs": 1,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(
        recbole_hyper.compare(output=tmp_path_factory.mktemp("compare"), **toy.pair(), **SETTINGS)["output"]
    )


def quick(**settings):
    return recbole_hyper.compare(
        **toy.pair() | {"seeds": [0], "epochs": 2, "jobs": 1, "baselines": None, "output": "out"} | settings
    )


def test_per_user_rows_average_to_the_summary(folder):
    summary, per_user = (
        pd.read_csv(folder / "results.csv", index_col="model"),
        pd.read_csv(folder / "per_user.csv"),
    )
    assert list(summary.index) == ["HCTS", "HAE", "HAE (2)", f"'{NASTY}", "Pop", "CrossKNN"]
    by_seed = per_user.groupby(["model", "seed"], sort=False)["ndcg@10"].mean().unstack()
    by_seed = by_seed.loc[per_user["model"].unique()]
    np.testing.assert_allclose(summary["ndcg@10"], by_seed.mean(axis=1))
    np.testing.assert_allclose(summary["ndcg@10 std"], by_seed.std(axis=1))
    assert set(per_user["user"]) == set(toy.pair()["data"]["user_id"])
    for metric in ("ndcg@10", "hit@10", "recall@10", "mrr@10"):
        np.testing.assert_allclose(summary[f"head {metric}"] + summary[f"tail {metric}"], summary[metric])
    np.testing.assert_allclose(
        (100 * summary["shared ndcg@10"] + 20 * summary["target_only ndcg@10"]) / 120, summary["ndcg@10"]
    )
    assert summary.loc["Pop", "coverage@10"] < 0.3 < summary.loc["CrossKNN", "coverage@10"]
    assert summary.loc["Pop", "head ndcg@10"] > 0


def test_the_tests_agree_with_scipy_and_a_model_does_not_differ_from_itself(folder):
    means = pd.read_csv(folder / "per_user.csv").groupby(["model", "user"])["ndcg@10"].mean()
    tests = (
        pd.read_csv(folder / "significance.csv").query("metric == 'ndcg@10'").set_index(["model", "against"])
    )
    assert len(tests) == 15
    expected = stats.ttest_rel(means["HCTS"], means["Pop"])
    row = tests.loc["HCTS", "Pop"]
    assert [row.p_value, row.ci_low, row.ci_high] == pytest.approx(
        [expected.pvalue, *expected.confidence_interval()]
    )
    assert row.difference == pytest.approx(means["HCTS"].mean() - means["Pop"].mean())
    assert tests.loc[("HAE", "HAE (2)"), ["difference", "p_value", "p_adjusted"]].tolist() == [0, 1, 1]
    np.testing.assert_allclose(tests["p_adjusted"], holm(tests["p_value"].to_numpy()))


def test_holm_on_a_worked_example():
    np.testing.assert_allclose(holm(np.array([0.01, 0.04, 0.03, 0.005, 0.6])), [0.04, 0.09, 0.09, 0.025, 0.6])


def test_all_get_the_same_budget_and_an_ablation_takes_its_models_settings(folder):
    index = json.loads((folder / "comparison.json").read_text())
    budgets = {
        label: len(pd.read_csv(folder / study / "trials.csv")) for label, study in index["studies"].items()
    }
    assert budgets == dict.fromkeys(["HCTS", "HAE", "HAE (2)", "CrossKNN"], 2)
    config = read_yaml(folder / index["runs"][NASTY][1] / "config.yaml")
    assert (config["margin"], config["calibration_weight"], config["seed"]) == (
        index["tuned"]["HCTS"]["margin"],
        5,
        1,
    )


def test_labels_stay_text_in_latex(folder):
    escaped = (
        r"{=1+1 \textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{} \$x\_1\$ \& 50\%} & "
    )
    assert escaped in (folder / "table.tex").read_text()


def test_every_figure_is_there_as_png_and_pdf(folder):
    names = ["long_tail", "results", "head_and_tail", "learning_curves", "poincare_disk", "sensitivity-4"]
    for name in names:
        assert (folder / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_alone_shows_everything_in_a_browser(folder):
    from playwright.sync_api import sync_playwright

    url, events = Path(shutil.copy(folder / "report.html", "alone.html")).absolute().as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(url)
        assert (
            page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth > 100)") == [True] * 9
        )
        assert NASTY in page.locator("#results tbody th").all_inner_texts()
        assert page.locator("script").count() == 0
    assert [each for each in events if not each.startswith("data:")] == [url]


@pytest.mark.slow
def test_finished_runs_are_kept_only_while_settings_and_data_match(caplog):
    def kept(**change):
        caplog.clear()
        quick(models="AE,Pop", **change)
        return caplog.text.count("(kept)")

    assert [kept(), kept(), kept(seeds=[0, 1]), kept(dropout_prob=0.1)] == [0, 2, 2, 1]
    assert kept(data=toy.tastes("t", range(120), seed=5)) == 0


@pytest.mark.slow
def test_parallel_jobs_give_the_same_results():
    together, in_turn = (
        quick(models="AE,CMF", jobs=2)["results"],
        quick(models="AE,CMF", output="other")["results"],
    )
    pd.testing.assert_series_equal(together["ndcg@10"], in_turn["ndcg@10"])


def test_one_failure_costs_no_other_model_its_results(capsys):
    toy.pair()["data"].to_csv("log.csv", index=False)
    write("variants.yaml", "variants:\n  reckless: {model: AE, learning_rate: 1e30}\n")
    assert (
        main(
            [
                "compare",
                "--config_files=variants.yaml",
                "--data=log.csv",
                "--seeds=0",
                "--jobs=1",
                "--output=out",
            ]
        )
        == 2
    )
    out, err = capsys.readouterr()
    assert "CrossKNN" in out
    assert "reckless: Training diverged" in err
    assert "reckless failed" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Say what to compare"),
        ({"models": "HAE,HCST"}, "Did you mean HCTS"),
        ({"models": "HAE", "margin": 1}, "margin would have no effect: no compared model has it"),
        ({"models": "SLIM", "learning_rate": 1}, "learning_rate would have no effect"),
        ({"models": "HAE", "seeds": "1,1"}, "listed twice"),
        ({"models": "HAE", "reference": "HAEE"}, "Did you mean HAE"),
        ({"variants": {"x": {"margin": 1}}}, "needs a `model`"),
        ({"variants": {"x": {"model": "HCTS", "margn": 1}}}, "x: Unknown setting margn"),
        ({"variants": {"x": {"model": "AE", "min_rating": 4}}}, "must be the same for all"),
        ({"variants": {"x": {"model": "AE", "tuned_as": "HAE"}}}, "only these are tuned"),
    ],
    ids=str,
)
def test_a_mistake_stops_the_comparison_before_data_is_read(settings, message):
    with pytest.raises(UserError, match=message):
        quick(data="absent.csv", **settings)


@pytest.mark.parametrize("name", ["HCTS", "Pop"])
def test_a_single_run_gets_a_report(trained, name, capsys):
    shutil.copytree(trained(name)["output"], "run")
    assert main(["report", "run"]) == 0
    page = Path(capsys.readouterr().out.strip()).read_text()
    assert f"{trained(name)['test']['ndcg@10']:.4f}" in page
    assert ("Poincaré disk" in page) == (name == "HCTS")


def test_with_no_models_and_no_data_it_is_the_demo_comparison():
    _, entrants = plan([{}])
    assert {"PolarAE", "HCTS", "HAE", "CrossEASE", "Pop"} <= {each.label for each in entrants}
    assert {each.config(0).settings.source_domain.dataset for each in entrants} == {"ml-100k-other"}


@pytest.mark.slow
def test_a_variant_can_keep_its_defaults_while_others_are_tuned():
    quick(models=["AE"], variants={"as is": {"model": "AE", "tune": False}}, trials=2)
    assert list(json.loads(Path("out/comparison.json").read_text())["tuned"]) == ["AE"]


def test_runs_are_made_again_when_the_code_of_one_of_our_models_is_edited(monkeypatch):
    before, read = code_version(recbole_hyper.HAE), Path.read_bytes
    monkeypatch.setattr(
        Path, "read_bytes", lambda path: read(path) + b"# edited" * (path.name == "losses.py")
    )
    assert code_version(recbole_hyper.HAE) != before


@pytest.mark.parametrize(("protocol", "is_there"), [("next_item", True), ("random", False)])
def test_a_split_in_time_gets_a_baseline_that_reads_order(protocol, is_there):
    result = recbole_hyper.compare(["Pop"], data=walks(), protocol=protocol, seeds=[0], trials=2, jobs=1)
    assert ("CrossKNN with recency" in result["results"].index) == is_there
    if is_there:
        scores = result["results"]["ndcg@10"]
        assert scores["CrossKNN with recency"] > 1.1 * scores["CrossKNN"]
