import pandas as pd
import pytest

import recbole_hyper
from recbole_hyper import UserError
from tests import toy
from tests.data.test_splits import frame_pairs, named, parts, prepared


def test_temporal_holds_out_each_users_latest_rows():
    rows = toy.pair()["data"].assign(timestamp=range(960, 0, -1))
    _, valid, test = parts(prepared(data=rows, protocol="temporal"))
    assert (test, valid) == tuple(frame_pairs(rows.groupby("user_id").nth(place)) for place in (0, 1))
    with pytest.raises(UserError, match="no time column"):
        prepared(data=toy.pair()["data"], protocol="temporal")


def test_leave_one_out_gives_every_model_the_same_candidates():
    one, two = (prepared(model, protocol="leave_one_out", **toy.pair()) for model in ("AE", "HCTS"))
    assert named(one, one.test.candidates) == named(two, two.test.candidates)
    assert set(one.test.n_relevant[1:]) == {1}
    assert not one.test.candidates.multiply(one.test.known).nnz


def test_strong_generalisation_keeps_its_users_out_of_both_domains():
    data = prepared(
        "HCTS", protocol="strong", **toy.pair() | {"data": toy.tastes("t", range(120), per_user=10)}
    )
    assert (len(data.valid.users), len(data.test.users)) == (12, 12)
    assert not set(data.valid.users) & set(data.test.users)
    for part in (data.valid, data.test):
        assert data.training.target[part.users].nnz == data.training.source[part.users].nnz == 0
        assert set(part.known.getnnz(axis=1)[part.users]) == {8}
        assert set(part.n_relevant[part.users]) == {2}


def test_cold_start_hides_all_target_rows_of_some_shared_users():
    data = prepared("HCTS", protocol="cold_start", **toy.pair())
    for part in (data.valid, data.test):
        assert part.n_relevant[part.users].tolist() == [8] * 10
        assert data.training.target[part.users].nnz == part.known[part.users].nnz == 0
        assert set(data.training.source.getnnz(axis=1)[part.users]) == {8}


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
    lists = recbole_hyper.recommend("run", pd.read_csv("run/per_user.csv")["user"])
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
