"""Nothing that is held out, or that happens later, reaches a tested model."""

import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import recbole_hyper
from recbole_hyper.data.parts import TEST
from tests import toy
from tests.data.test_splits import frame_pairs, pairs_of, prepared
from tests.files import assert_same_weights

CUTOFF = 800
SPLITS = {
    **{name: {"protocol": name} for name in ("random", "temporal", "next_item", "strong", "cold_start")},
    "leave_one_out": {"protocol": "leave_one_out", "eval_args.mode": "uni9"},
    "cutoff": {"cutoff": CUTOFF},
    "one moment": {"eval_args.split": {"TS": [8, 1, 1]}},
    "valid_data": {},
    "test_data": {},
    "valid_data test_data": {},
}
IN_TIME = set(SPLITS) - {"random", "strong", "cold_start"}


def timed(rows, seed):
    random = np.random.default_rng(seed)
    return rows.assign(
        timestamp=random.permutation(1000)[: len(rows)], plays=random.integers(1, 9, len(rows))
    )


def settings_for(split, target, sources):
    """Parts that are given are each user's latest rows."""
    from_last = target.groupby("user_id")["timestamp"].rank(ascending=False)
    keys = [key for key in ("test_data", "valid_data") if key in split.split()]
    parts = {key: target[from_last == place] for place, key in enumerate(keys, 1)}
    return {"data": target[from_last > len(keys)], "source_data": sources or None, **parts, **SPLITS[split]}


def rows_to_test(given_settings, target):
    data = prepared("CrossKNN", **given_settings).split
    held_out = pairs_of(data.data.target[data.parts[0] == TEST])
    return np.array([pair in held_out for pair in zip(target["user_id"], target["item_id"], strict=True)])


def with_other_items(target, is_test):
    """Each test row gets an item that its user lacks, and another weight."""
    changed, catalogue = target.copy(), sorted(set(target["item_id"][~is_test]))
    for row in np.flatnonzero(is_test):
        user = target["user_id"].iloc[row]
        taken = {
            *target["item_id"][target["user_id"] == user],
            *changed["item_id"][changed["user_id"] == user],
        }
        changed.iloc[row, 1] = next(item for item in np.roll(catalogue, row) if item not in taken)
    return changed.assign(plays=np.where(is_test, 99, target["plays"]))


def ndcg(lists, test):
    """The definition, for one user at a time."""
    values = []
    for user, relevant in test.groupby("user_id")["item_id"]:
        ranks = lists["rank"][(lists["user"] == user) & lists["item"].isin(relevant)]
        values.append(
            (1 / np.log2(ranks + 1)).sum() / sum(1 / np.log2(n + 2) for n in range(min(len(relevant), 10)))
        )
    return np.mean(values)


@pytest.mark.parametrize("split", SPLITS)
@settings(max_examples=5, suppress_health_check=list(HealthCheck))
@given(
    model=st.sampled_from(["PolarAE", "CrossKNN", "HCTS", "HAE"]),
    n_sources=st.sampled_from([2, 1, 0]),
    options=st.fixed_dictionaries(dict.fromkeys(["retrain", "refit", "merge_domains"], st.booleans())),
    seed=st.integers(0, 99),
)
def test_metrics_are_those_of_the_lists_and_later_rows_change_nothing(split, model, n_sources, options, seed):
    options["retrain"] &= split not in ("strong", "cold_start")
    options["merge_domains"] &= model != "HCTS" and n_sources > 0
    assume(n_sources or not (model == "HCTS" or split == "cold_start"))
    assume(split != "cold_start" or model != "HAE")
    target = timed(toy.tastes("t", range(60), per_group=8, per_user=6, seed=seed), seed)
    sources = [timed(toy.tastes(f"s{n}", range(10, 70), seed=n), n) for n in range(n_sources)]
    common = {"seed": seed, "remove_twins": False, "weight_col": "plays"}
    is_test = rows_to_test(settings_for(split, target, sources) | common, target)
    assume(set(target["item_id"][~is_test]) == set(target["item_id"]))

    def run(target, sources):
        given_settings = settings_for(split, target, sources) | common | options
        result = recbole_hyper.run(
            model, output=tempfile.mkdtemp(dir="."), epochs=2, show_progress=False, **given_settings
        )
        return result, recbole_hyper.recommend(result["output"], all=True, as_tested=True)

    result, lists = run(target, sources)
    test = target[
        is_test & (target["user_id"].isin(target["user_id"][~is_test]) | (split in ("cutoff", "cold_start")))
    ]
    assert result["test"]["ndcg@10"] == pytest.approx(ndcg(lists, test))
    assert lists["item"].str.startswith("t").all()

    def with_another_future(source):
        moments = source["user_id"].map(target[is_test].groupby("user_id")["timestamp"].min())
        moments = {"cutoff": CUTOFF, "one moment": target["timestamp"][is_test].min()}.get(split, moments)
        is_later = (source["timestamp"] >= moments) & (split in IN_TIME)
        return source.assign(item_id=source["item_id"].mask(is_later, "unheard of"))

    again, other_lists = run(with_other_items(target, is_test), list(map(with_another_future, sources)))
    assert again["valid"] == result["valid"]
    if not options["refit"]:
        assert_same_weights(result["output"], again["output"])
    if split != "leave_one_out":  # whose lists are of the test row and its negatives
        pd.testing.assert_frame_equal(lists, other_lists)


def purchases_and_views():
    """Each purchase follows a view of its item, or in half of the cases has the same time."""
    purchases = toy.tastes("t", range(120), per_group=60).assign(timestamp=np.arange(960) * 10 + 10)
    views = purchases.assign(timestamp=purchases["timestamp"] - [15, 0] * 480)
    return purchases, pd.concat(
        [views, toy.tastes("t", range(140), per_group=60, seed=1).assign(timestamp=0)]
    )


def test_without_times_to_go_by_exactly_the_pairs_of_the_target_leave_a_source_of_the_same_catalogue():
    purchases, views = purchases_and_views()
    data = prepared("CrossKNN", data=purchases, source_data=views)
    assert pairs_of(data.training.sources[0].rows) == frame_pairs(views) - frame_pairs(purchases)
    apart = prepared("CrossKNN", data=purchases, source_data=views, shared_items=False, remove_twins=False)
    assert pairs_of(apart.training.sources[0].rows) == frame_pairs(views)


def test_under_a_split_in_time_an_earlier_view_is_input_and_a_tied_one_is_not():
    purchases, views = purchases_and_views()
    data = prepared("CrossKNN", data=purchases, source_data=views, protocol="next_item")
    for place, known in ((-2, data.training), (-1, data.test.inputs)):
        moments = views["user_id"].map(
            purchases.groupby("user_id").nth(place).set_index("user_id")["timestamp"]
        )
        assert pairs_of(known.sources[0].rows) == frame_pairs(views[~(views["timestamp"] >= moments)])


@pytest.mark.parametrize("seed", range(3))
def test_two_catalogues_that_both_number_from_one_are_not_taken_for_one(seed):
    random = np.random.default_rng(seed)
    logs = [
        pd.DataFrame({"user": np.arange(6000) // 10, "item": random.zipf(1.3, 6000) % 3000}) for _ in range(2)
    ]
    in_order = [log.assign(item=pd.factorize(log["item"])[0]) for log in logs]
    for target, source in (logs, in_order):
        assert not prepared(data=target, source_data=source).training.sources[0].as_target.any()
