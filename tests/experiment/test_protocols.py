import pandas as pd
import pytest

import recbole_hyper
from recbole_hyper import UserError
from tests import toy
from tests.data.test_splits import frame_pairs, named, pairs_of, parts, prepared


def test_temporal_holds_out_each_users_latest_rows():
    rows = toy.pair()["data"].assign(timestamp=range(960, 0, -1))
    _, valid, test = parts(prepared(data=rows, protocol="temporal"))
    assert (test, valid) == tuple(frame_pairs(rows.groupby("user_id").nth(place)) for place in (0, 1))
    with pytest.raises(UserError, match="no time column"):
        prepared(data=toy.pair()["data"], protocol="temporal")


def test_leave_one_out_gives_every_model_the_same_candidates():
    one, two = (prepared(model, protocol="leave_one_out", **toy.pair()) for model in ("AE", "HCTS"))
    assert named(one, one.test.candidates) == named(two, two.test.candidates)
    assert set(one.test.n_relevant[1:121]) == {1}
    assert not one.test.candidates.multiply(one.test.known).nnz


def test_strong_generalisation_keeps_its_users_out_of_both_domains():
    data = prepared(
        "HCTS", protocol="strong", **toy.pair() | {"data": toy.tastes("t", range(120), per_user=10)}
    )
    assert (len(data.valid.users), len(data.test.users)) == (12, 12)
    assert not set(data.valid.users) & set(data.test.users)
    for part in (data.valid, data.test):
        assert not any(log.has_user[part.users].any() for log in data.training.logs)
        assert set(part.known.getnnz(axis=1)[part.users]) == {8}
        assert set(part.n_relevant[part.users]) == {2}


def test_cold_start_hides_all_target_rows_of_some_shared_users():
    data = prepared("HCTS", protocol="cold_start", **toy.pair())
    for part in (data.valid, data.test):
        assert part.n_relevant[part.users].tolist() == [8] * 10
        assert data.training.target.matrix()[part.users].nnz == part.known[part.users].nnz == 0
        assert set(data.training.sources[0].rows.matrix().getnnz(axis=1)[part.users]) == {8}


@pytest.mark.parametrize(
    ("protocol", "model"),
    [
        *(("strong", name) for name in ("HAE", "HGCF", "HCTS", "CrossEASE")),
        *(("cold_start", name) for name in ("HCTS", "CMF", "CrossKNN")),
    ],
)
def test_models_serve_the_held_out_users_better_than_popularity(protocol, model):
    ours, popular = (
        recbole_hyper.run(name, protocol=protocol, **toy.pair(), **toy.QUICK) for name in (model, "Pop")
    )
    assert ours["test"]["ndcg@10"] > 2 * popular["test"]["ndcg@10"]


def test_cold_start_lists_are_the_tested_ones():
    result = recbole_hyper.run("HCTS", protocol="cold_start", output="run", **toy.pair(), **toy.QUICK)
    lists = recbole_hyper.recommend("run", pd.read_csv("run/per_user.csv")["user"], as_tested=True)
    hits = lists.merge(toy.pair()["data"], left_on=["user", "item"], right_on=["user_id", "item_id"])
    assert len(hits) / len(lists) == pytest.approx(result["test"]["precision@10"])


def test_hcts_beats_popularity_for_source_only_users_of_real_data(public_data):
    settings = {
        "source_dataset": "AmazonVideoGame",
        "dataset": "AmazonToy",
        "data_path": public_data,
        "epochs": 4,
    }
    ours, popular = (recbole_hyper.run(name, protocol="cold_start", **settings) for name in ("HCTS", "Pop"))
    assert ours["test"]["ndcg@10"] > 1.2 * popular["test"]["ndcg@10"]


@pytest.mark.parametrize(("protocol", "model"), [("strong", "BPR"), ("cold_start", "HAE")])
def test_a_model_that_cannot_serve_a_protocols_users_is_refused(protocol, model):
    with pytest.raises(UserError, match=f"whom {model} cannot serve. These can: PolarAE, HCTS"):
        recbole_hyper.run(model, protocol=protocol, data="absent.csv", source_data="absent.csv")


def test_sampled_negatives_are_distinct_and_the_same_with_or_without_a_source():
    rows, source = toy.tastes("t", range(120), per_group=60), toy.pair()["source_data"]
    for mode in ("uni99", "pop99"):
        alone, helped = (
            prepared(data=rows, source_data=each, protocol="leave_one_out", **{"eval_args.mode": mode})
            for each in (None, source)
        )
        for part in ("valid", "test"):
            one, two = getattr(alone, part), getattr(helped, part)
            assert set(one.candidates.getnnz(axis=1)[one.users]) == {100}
            assert named(alone, one.candidates) == named(helped, two.candidates)


def test_next_item_tests_the_last_row_with_the_one_before_it_as_input():
    rows = toy.pair()["data"].assign(timestamp=0)  # file order breaks ties
    data, by_user = prepared(data=rows, protocol="next_item"), rows.groupby("user_id")
    assert parts(data)[1:] == [frame_pairs(by_user.nth(-2)), frame_pairs(by_user.nth(-1))]
    assert pairs_of(data.test.inputs.target) == frame_pairs(by_user.head(7))
    assert data.test.candidates is None


def test_a_repeat_makes_its_pair_the_latest():
    rows = toy.pair()["data"].assign(timestamp=range(960))
    again = rows.groupby("user_id").head(1).assign(timestamp=1000)
    assert parts(prepared(data=pd.concat([again, rows]), protocol="next_item"))[2] == frame_pairs(again)


def test_under_a_cutoff_later_users_get_the_items_that_were_popular_then():
    rows = (
        toy.pair()["data"]
        .sample(frac=1, random_state=0)
        .assign(date=pd.date_range("2024-01-01", periods=960, freq="h"))
    )
    earlier = rows[rows["date"] <= "2024-02-01"]
    popular = earlier["item_id"].value_counts()
    late = pd.DataFrame(
        {
            "user_id": ["late 1"] * 2 + ["late 2"] * 50,
            "item_id": [popular.index[0], "new"] + ["new"] * 50,
            "date": pd.Timestamp("2024-03-01"),
        }
    )
    repeats = earlier[:5].assign(date=pd.Timestamp("2024-03-01"))
    result = recbole_hyper.run(
        "BPR", data=pd.concat([rows, late, repeats]), cutoff="2024-02-01", output="run", epochs=2
    )
    split = result["data"]["split"]
    assert (split["train"] + split["valid"], split["test"]) == (len(earlier), 960 - len(earlier) + 3)
    lists = recbole_hyper.recommend("run", "late 1", as_tested=True)
    assert popular[lists["item"]].tolist() == popular[:10].tolist()
    assert result["groups"]["new_users"]["recall@10"] == 0.25
    assert "new_users" in recbole_hyper.report("run").read_text(encoding="utf-8").replace(" ", "_")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cutoff": "2030-01-01"}, "No row of .* is after the cutoff 2030-01-01"),
        ({"cutoff": "1999-01-01"}, "No row of .* is before the cutoff"),
        ({"cutoff": "5"}, "only one is a date"),
        ({"cutoff": "soon"}, "cutoff 'soon' is not a date"),
        (
            {"protocol": "temporal", "source_data": toy.pair()["source_data"]},
            "no times.*--sources_are_earlier=true",
        ),
        ({"recency": 1}, "recency would have no effect"),
        (
            {"eval_args.split": {"TS": [8, 1, 1]}, "data": toy.pair()["data"].assign(timestamp=1)},
            "no test rows",
        ),
        ({"data": toy.tastes("t", range(50), per_user=1)}, "one row for each user"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_run_that_makes_no_sense_says_what_it_saw(settings, message):
    with pytest.raises(UserError, match=message):
        recbole_hyper.run(
            "CrossKNN",
            **{"data": toy.pair()["data"].assign(timestamp=range(1_700_000_000, 1_700_000_960))} | settings,
        )


@pytest.mark.parametrize(
    ("given", "settings"),
    [
        (["test_data"], {"refit": True}),
        (["valid_data"], {"retrain": True}),
        (["valid_data", "test_data"], {}),
        (
            [],
            {
                "merge_domains": True,
                "protocol": "temporal",
                "source_data": toy.pair()["source_data"].assign(timestamp=0),
            },
        ),
    ],
    ids=lambda value: "+".join(value),
)
def test_order_is_used_wherever_the_split_follows_time(given, settings):
    rows = toy.pair()["data"].assign(timestamp=range(960))

    def reads_order(places):
        held_out = {
            key: rows.groupby("user_id").nth(place) for key, place in zip(given, places, strict=False)
        }
        main = rows.drop([row for each in held_out.values() for row in each.index])
        result = recbole_hyper.run("PolarAE", data=main, epochs=1, **held_out, **settings)
        history = pd.DataFrame({"user": "new", "item": ["t0_0", "t1_0"], "timestamp": [1, 2]})
        lists = [
            recbole_hyper.recommend(result["output"], history=each)
            for each in (history, history.assign(timestamp=[2, 1]))
        ]
        return not lists[0].equals(lists[1])

    assert reads_order([-2, -1][-len(given) :])
    assert not given or not reads_order([0, 1])


def test_without_validation_every_given_training_row_is_used():
    split = toy.given_split()
    result = recbole_hyper.run("Pop", data=split["data"], test_data=split["test_data"], eval_step=0)
    assert result["data"]["split"] == {"train": 720, "valid": 0, "test": 120}
