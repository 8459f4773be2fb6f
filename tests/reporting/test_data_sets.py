"""Comparisons of several data sets and of transfer, and what a paper takes from them."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.cli import main
from tests import toy
from tests.files import write

LONG = "A label that is far too long for a phone: " + "x" * 70 + " & 50%_"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return recbole_hyper.compare(
        ["PolarAE", "HAE"],
        variants={LONG: {"model": "PureSVD", "embedding_size": 1}},
        baselines=["Pop"],
        datasets={
            "Shop #1": toy.shop() | {"protocol": "temporal"},
            "Books": {"data": toy.pair()["source_data"]},
        },
        topk=[3, 10, 20],
        table_metrics=["NDCG@3", "recall"],
        seeds=[0, 1],
        epochs=3,
        jobs=1,
        output=tmp_path_factory.mktemp("several"),
    )


def test_each_data_sets_winner_is_chosen_on_validation_and_has_learned_from_all_rows(result):
    for name, label, data in (
        ("shop-1", "Shop #1", toy.shop()["data"]),
        ("books", "Books", toy.pair()["source_data"]),
    ):
        folder = Path(result["output"]) / "datasets" / name
        winner = result["results"].loc[label, "valid ndcg@3"].idxmax()
        served = recbole_hyper.load(folder)
        assert served.name == winner == json.loads((folder / "comparison.json").read_text())["winner"]
        assert len(served.saved.trained.learned.target.pairs) == len(data)
        assert any(each.startswith(f"{label}: {winner} is the winner") for each in result["verdict"])
    assert result["verdict"][0].startswith(f"{result['winner']} is the winner on")
    with pytest.raises(UserError, match="Each data set's winner is in a folder of its own"):
        recbole_hyper.load(result["output"])


def test_intervals_stay_inside_the_metrics_range(result):
    bounds = result["results"].filter(like=" ci_")
    assert (bounds.min(axis=None), bounds.max(axis=None)) == (0, 1)


def test_the_table_marks_the_best_and_the_runner_up_and_says_by_how_much(result):
    lines = (Path(result["output"]) / "table.tex").read_text().splitlines()
    rows = {
        line.split("} & ")[0][1:]: line.removesuffix(r" \\").split("} & ", 1)[1].split(" & ")
        for line in lines
        if line[0] == "{"
    }
    assert rows["Model"] == ["NDCG@3", "Recall@3", "Recall@10", "Recall@20"] * 2
    assert r"\multicolumn{4}{c}{Shop \#1}" in rows[""]
    best, second = result["results"].loc["Books", "ndcg@3"].nlargest(2).items()
    assert rows[best[0]][4].startswith(rf"\textbf{{{best[1]:.4f}}}")
    assert rows[second[0]][4] == rf"\underline{{{second[1]:.4f}}}"
    assert rows["Improvement"][4] == rf"${100 * (best[1] / second[1] - 1):+.1f}\%$"
    tests = result["significance"].query(
        "dataset == 'Books' and metric == 'ndcg@3' and (model == @best[0] or against == @best[0])"
    )
    assert rows[best[0]][4].endswith("$^{*}$") == (tests["p_adjusted"] < 0.05).all()


def test_a_clear_lead_gets_a_star_and_report_can_choose_other_columns():
    recbole_hyper.compare(["CrossKNN", "Pop"], data=toy.pair()["data"], seeds=[0], jobs=1, output="out")
    assert main(["report", "out", "--table_metrics=MRR@10"]) == 0
    assert re.search(r"\{CrossKNN\} & \\textbf\{0\.\d+\}\$\^\{\*\}\$ \\\\", Path("out/table.tex").read_text())
    assert "The difference is significant" in Path("out/report.html").read_text()
    with pytest.raises(UserError, match="table_metrics has ndcg@5, but only these are measured"):
        recbole_hyper.report("out", table_metrics="NDCG@5")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_compiles(result):
    shutil.copy(Path(result["output"]) / "table.tex", ".")
    write(
        "paper.tex",
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}",
    )
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper"], check=True)
    assert Path("paper.pdf").read_bytes().startswith(b"%PDF")


def test_pdf_figures_embed_truetype_fonts(result):
    files = [path.read_bytes() for path in Path(result["output"]).glob("figures/*.pdf")]
    assert len(files) == 10
    assert all(b"/FontFile2" in each and b"/Type3" not in each for each in files)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.parametrize("width", [1200, 980, 360])
def test_the_page_opens_with_its_verdict_and_nothing_is_cut_off(result, width):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.goto((Path(result["output"]) / "report.html").as_uri())
        assert page.locator("h1 + #verdict p").all_inner_texts() == result["verdict"]
        is_cut = "each.getBoundingClientRect().right > innerWidth || each.scrollWidth > each.clientWidth + 1"
        assert (
            page.eval_on_selector_all(
                "html, table, th, td, img", f"all => all.filter(each => {is_cut}).length"
            )
            == 0
        )
        assert page.locator("table[id^=results-2] td").count() == 4 * 15
        text, sizes = page.inner_text("body"), page.locator("#groups-1 tbody tr").first.locator("td")
        assert "latest 10% of each user's rows" in text
        assert "The test scored 120 users" in text
        assert sizes.first.get_attribute("data-label") == "head items (6 items)"
        assert "3 ⚠" in text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"datasets": ["a.csv"]}, "maps each label to its settings"),
        ({"datasets": {"A": {"epochs": 1}}}, "'A' needs a label, and a `data`"),
        ({"datasets": {"A": {"data": "a.csv"}}, "data": "b.csv"}, "either by flags or in the datasets block"),
        ({"datasets": {"A": {"data": "a.csv"}}}, "A: .*a.csv"),
        ({"data": "a.csv", "transfer": True}, "there is none"),
        ({"data": "a.csv", "source_data": "b.csv", "transfer": True}, "needs a model that reads a source"),
    ],
    ids=str,
)
def test_a_bad_comparison_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        recbole_hyper.compare(["HAE"], **settings)


def test_transfer_is_paired_by_target_rows_in_both_directions(capsys):
    sizes = np.random.default_rng(0).choice([2, 5, 10], 240)
    music = toy.tastes("t", range(240), per_user=10)
    music[music.groupby("user_id").cumcount() < sizes.repeat(10)].to_csv("music.csv", index=False)
    toy.tastes("s", range(20, 260), seed=1).assign(user_id=lambda rows: "b" + rows["user_id"]).to_csv(
        "books.csv", index=False
    )
    write("links.csv", "source,target\n" + "".join(f"bu{n},u{n}\n" for n in range(20, 240)))
    flags = "--data=music.csv --source_data=books.csv --user_link_file_path=links.csv"
    assert (
        main(
            [
                "compare",
                "--transfer",
                "--models=CrossKNN",
                "--seeds=0",
                "--jobs=1",
                "--output=out",
                *flags.split(),
            ]
        )
        == 0
    )
    assert re.search(
        r"books → music: The source helps CrossKNN overall.* helps shared users with 0",
        capsys.readouterr().out,
    )
    table = pd.read_csv("out/transfer.csv").set_index(["dataset", "target_rows"])
    groups = ["0", "1 to 2", "3 to 5", "more than 5", "not in the source", "all users"]
    assert list(table.loc["books → music"].index) == groups
    assert table["users"]["books → music"][:-1].sum() == table["users"]["books → music", "all users"] == 240
    assert table["users"]["music → books", "0"] == 22
    assert (table["ratio"][:, "0"] > 1.5).all()
    scores = (
        pd.read_csv("out/per_user.csv")
        .query("dataset == 'books → music'")
        .pivot_table("ndcg@10", "user", "model")
    )
    expected = stats.ttest_rel(scores["CrossKNN"], scores["CrossKNN without the source"])
    assert table["p_value"]["books → music", "all users"] == pytest.approx(expected.pvalue)
    assert Path("out/figures/2-transfer.pdf").exists()


@pytest.mark.parametrize("name", ["PolarAE", "HCTS", "CMF"])
def test_without_its_sources_a_model_learns_nothing_from_them(name):
    def lists(seed):
        source = toy.tastes("s", range(20, 140), seed=seed)
        model = recbole_hyper.fit(toy.pair()["data"], name, source_data=source, use_sources=False, epochs=2)
        return recbole_hyper.recommend(model.save("model.safetensors"), all=True)

    pd.testing.assert_frame_equal(lists(1), lists(2))


def test_a_run_can_be_followed_by_a_callback_and_in_tensorboard():
    epochs = []
    result = recbole_hyper.run(
        "HAE", data=toy.pair()["data"], epochs=3, refit=True, on_epoch=epochs.append, tensorboard="board"
    )
    stages = [("training", n + 1) for n in range(3)] + [("refit", n + 1) for n in range(result["best_epoch"])]
    assert [(each["stage"], each["epoch"]) for each in epochs] == stages
    scores = [each["valid"] for each in result["history"]]
    assert [each["valid"] for each in epochs[:3]] == scores
    events = EventAccumulator(str(*Path("board").iterdir())).Reload()
    assert [each.value for each in events.Scalars("training/validation ndcg@10")] == pytest.approx(scores)


def test_a_disk_is_coloured_by_a_column_of_the_items():
    recbole_hyper.run(output="run", epochs=1, **toy.shop())
    assert "Poincaré disk" in recbole_hyper.report("run", colour_by="Size").read_text()
    with pytest.raises(UserError, match="has no column sise. Did you mean size"):
        recbole_hyper.report("run", colour_by="sise")
