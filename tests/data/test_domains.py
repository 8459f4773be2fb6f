"""Two domains: their ids, links, twins, sampler and loader."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Source
from recbole_hyper.data.sampler import NegativeSampler
from recbole_hyper.data.twins import find_twins
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.experiment.prepared import prepare
from recbole_hyper.reading.corpus import read_corpus
from tests import toy
from tests.data.test_splits import frame_pairs, pairs_of, prepared
from tests.files import ROOT, write


def everyone_has(users, items):
    return pd.DataFrame([(user, item) for user in users for item in items], columns=["user", "item"])


def dataset_of(**settings):
    return recbole_hyper.load_data(recbole_hyper.configure("HCTS", **settings))[0].dataset


def test_users_are_shared_and_equal_item_ids_are_not(caplog):
    dataset = dataset_of(source_data=everyone_has("abcd", "1234"), data=everyone_has("cde", "12345"))
    assert "2 shared, 2 source-only, 1 target-only" in caplog.text
    assert (dataset.num_overlap_user, dataset.num_total_user) == (3, 6)
    assert (dataset.num_overlap_item, dataset.num_total_item) == (1, 10)
    source = dataset.source_domain_dataset
    names = [
        source.id2token(field, source.inter_feat[field].numpy())
        for field in (source.uid_field, source.iid_field)
    ]
    assert sorted(zip(*names, strict=True)) == [(user, item) for user in "abcd" for item in "1234"]
    assert sorted(source.token2id("source_user_id", list("cdab"))) == [1, 2, 4, 5]
    assert (source.num("source_user_id"), source.num("source_item_id")) == (5, 5)


def test_the_dataset_holds_only_training_rows():
    split = toy.given_split()
    dataset = dataset_of(**split)
    ids, values, counts = dataset.history_item_matrix(domain="target")
    matrix = dataset.inter_matrix("csr", domain="target")
    assert matrix.nnz == counts.sum() == values.sum() == len(split["data"])
    assert ids[7, : counts[7]].tolist() == matrix[7].indices.tolist()
    assert dataset.history_user_matrix(domain="source")[2].sum() == len(split["source_data"])


STRANGERS = {"source_data": everyone_has("abcx", "1234"), "data": everyone_has("wxyz", "12345")}


def test_shared_items_are_enough_and_nothing_shared_is_told_before_training():
    strangers = STRANGERS | {"source_data": everyone_has("abc", "1234")}
    assert recbole_hyper.run("HCTS", epochs=1, **strangers)["data"]["shared_users"] == 0
    with pytest.raises(UserError, match="shares no user and no item"):
        recbole_hyper.run("CrossKNN", **strangers, shared_items=False)


def test_users_who_differ_only_in_spelling_are_pointed_out(caplog):
    target, source = everyone_has(range(20), "abcde"), everyone_has([f"{n:03}" for n in range(20)], "xyz")
    with pytest.raises(
        UserError, match="20 user ids differ only in spelling, such as '000' in source and '0'"
    ):
        prepared(data=target, source_data=source)
    prepared(data=target, source_data=source.replace({"001": "1"}))
    assert "19 user ids differ only in spelling" in caplog.text


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("source,target\na,w\nb,y\nc,z\n", {}),
        ("Target user;Source user\nw;a\ny;b\nz;c\n", {}),
        ("a\tw\nb\ty\nc\tz\n", {}),
        (
            "member:token\treader:token\nw\ta\ny\tb\nz\tc\n",
            {"source_USER_ID_FIELD": "reader", "target_USER_ID_FIELD": "member"},
        ),
    ],
)
def test_a_link_file_alone_says_who_is_shared(text, settings):
    data = prepared("HCTS", user_link_file_path=write("links", text), **STRANGERS, **settings).training
    assert sorted(data.users.names[1 : data.user_ranges.shared]) == ["w", "y", "z"]
    assert list(data.users.names[data.user_ranges.shared :]) == ["x", "source:x"]


def test_a_user_linked_twice_is_refused():
    with pytest.raises(UserError, match="line 3: the target user 'w' is linked twice"):
        prepared("HCTS", user_link_file_path=write("links", "source,target\na,w\nb,w\n"), **STRANGERS)


def test_linked_items_are_one_item_and_do_not_leak():
    links = pd.DataFrame({"source": ["4"], "target": ["5"]})
    data = prepared("HCTS", item_link_file_path=links, **STRANGERS).training
    (source,) = data.sources
    assert (data.item_ranges.shared, data.items.names[1], source.rows.items.names[1]) == (2, "5", "4")
    assert sorted(data.users.names[source.rows.user[source.rows.item == 1]]) == [
        "a",
        "b",
        "c",
    ]  # x has it in the target


def with_twins(count):
    data = toy.pair()
    twins = data["data"][data["data"]["item_id"].isin([f"t0_{n}" for n in range(count)])]
    return data | {
        "source_data": pd.concat([data["source_data"], twins.assign(item_id="twin of " + twins["item_id"])])
    }


def source_rows(**settings):
    return pairs_of(prepared("HCTS", **settings).training.sources[0].rows)


@pytest.mark.parametrize("count", [1, 5])
def test_a_twins_rows_stay_only_where_the_same_product_is_a_training_row(count, caplog):
    data = with_twins(count)
    split = prepared("HCTS", **data)
    trained = {(user, f"twin of {item}") for user, item in pairs_of(split.training.target)}
    given = frame_pairs(data["source_data"])
    kept = {pair for pair in given if not pair[1].startswith("twin") or pair in trained}
    found = pairs_of(split.training.sources[0].rows)
    # Once several twins prove that the catalogues overlap, chance look-alikes count as twins too.
    assert found == kept != given if count == 1 else found <= kept
    assert {user for user, _ in given - found} <= set(data["data"]["user_id"])
    assert "twin items, which the target lists too" in caplog.text
    assert source_rows(**data, remove_twins=False) == given


def test_readers_who_are_not_in_the_target_keep_a_novel_whose_other_readers_all_own_its_soundtrack():
    data, fans = toy.given_split(), [f"u{n}" for n in range(20, 32)]
    soundtrack = everyone_has(fans, ["soundtrack"]).add_suffix("_id")
    novel = everyone_has([*fans, *(f"reader {n}" for n in range(200))], ["novel"]).add_suffix("_id")
    for key, rows in (("data", soundtrack[3:]), ("test_data", soundtrack[:3]), ("source_data", novel)):
        data[key] = pd.concat([data[key], rows])
    assert frame_pairs(data["source_data"]) - source_rows(**data) == {(fan, "novel") for fan in fans[:3]}
    config = recbole_hyper.configure("HCTS", **data)
    tuned_on = prepare(read_corpus(config.settings, to_test=False), config, to_test=False).training
    assert pairs_of(tuned_on.sources[0].rows) == source_rows(**data)
    final = recbole_hyper.fit(model="CrossKNN", **data).saved.trained.learned
    assert pairs_of(final.sources[0].rows) == frame_pairs(data["source_data"])


def test_groups_of_fans_are_not_twins():
    assert len(source_rows(**toy.pair())) == 960
    assert (
        len(source_rows(**{key: toy.tastes(key, range(40), per_user=15) for key in ("data", "source_data")}))
        == 600
    )


def test_twins_in_public_data(public_data, caplog):
    def report(**settings):
        caplog.clear()
        prepared("HCTS", data_path=public_data, **settings)
        return caplog.text

    assert "602 twin items" in report(source_dataset="AmazonElec", dataset="AmazonPhone")
    assert "twin" not in report(config_files=ROOT / "properties/douban_book_music.yaml")
    assert "twin" not in report(source_dataset="DoubanBook", dataset="DoubanMusic")
    assert "twin" not in report()


@given(st.lists(st.integers(0, 4), min_size=2, max_size=7).filter(any), st.integers(0, 1000))
def test_the_sampler_draws_unused_items_in_proportion_to_their_weights(weights, seed):
    used = sparse.random(4, len(weights), 0.4, format="csr", random_state=seed)
    drawn = NegativeSampler(used, np.array(weights)).sample(torch.arange(4).repeat(4000, 1))
    for user, free in enumerate(np.array(weights) * (used.toarray() == 0)):
        if free.any():
            shares = np.bincount(drawn[:, user], minlength=len(weights)) / 4000
            assert ((shares > 0) == (free > 0)).all()
            np.testing.assert_allclose(shares, free / free.sum(), atol=0.04)


def test_source_negatives_follow_the_distribution_and_cover_exactly_the_source_items():
    source = pd.concat([toy.pair()["source_data"], everyone_has(range(300), ["hit"]).add_suffix("_id")])

    def negatives(distribution):
        _, _, train, *_ = toy.untrained(
            "HCTS", source_data=source, neg_sampling={distribution: 3}, shared_negatives=0
        )
        drawn = torch.cat([batch["neg_source_item_id"] for batch in train])
        return Counter(train.dataset.source_domain_dataset.id2token("source_item_id", drawn.numpy()))

    uniform, popular = negatives("uniform"), negatives("popularity")
    assert set(uniform) == set(source["item_id"])
    assert popular["hit"] > 8 * uniform["hit"]


@pytest.mark.parametrize("source_users", [range(100, 130), range(1000)])
def test_a_joint_epoch_covers_every_row_of_both_domains(source_users):
    _, _, train, *_ = toy.untrained(
        "HCTS", source_data=toy.tastes("s", source_users, seed=1), train_batch_size=100
    )
    batches = list(train)
    assert len(batches) == len(train)
    for domain in ("source", "target"):
        seen = torch.cat(
            [torch.stack([batch[f"{domain}_user_id"], batch[f"{domain}_item_id"]]) for batch in batches], 1
        )
        assert seen.unique(dim=1).shape[1] == train.dataset.inter_matrix(domain=domain).nnz


@given(st.integers(0, 1000), st.integers(4, 60), st.integers(0, 7))
def test_the_quick_search_for_twins_misses_no_strict_pair(seed, n_fans, n_lacking):
    random = np.random.default_rng(seed)
    target, source = random.random((2, 100, 30)) < 0.1
    fans = random.permutation(100)[:n_fans]
    source[:, 7], target[:, 9] = np.isin(range(100), fans), np.isin(range(100), fans[n_lacking:])
    source[:, 1] = target[:, 1] = np.arange(100) > 0  # so that all are shared
    users, items = (Vocabulary.of(list(map(str, range(count)))) for count in (100, 30))
    logs = [
        Interactions.of(users, items, *(side + 1 for side in each[1:].nonzero())) for each in (source, target)
    ]
    found = find_twins(Source("source", logs[0], np.zeros(31, int)), logs[1])
    common, either = (source[1:, 7] & target[1:, 9]).sum(), (source[1:, 7] | target[1:, 9]).sum()
    assert ((found["source"] == 8) & (found["target"] == 10)).any() == (
        common >= 4 and common / either >= 0.9
    )
