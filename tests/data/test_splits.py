import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from recbole.config import Config
from recbole.data import create_dataset
from recbole.utils import init_seed

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.experiment.prepared import prepare
from recbole_hyper.reading.corpus import read_corpus
from tests import toy
from tests.files import write


def prepared(model="AE", **settings):
    config = recbole_hyper.configure(model, **settings)
    return prepare(read_corpus(config.settings), config)


def named(data, matrix):
    users, items = matrix.nonzero()
    return set(zip(data.test.inputs.users.names[users], data.training.items.names[items], strict=True))


def parts(data):
    return [
        named(data, each)
        for each in (data.training.target.matrix(), data.valid.positives, data.test.positives)
    ]


def pairs_of(rows):
    rows = rows.positives
    return set(zip(rows.users.names[rows.user], rows.items.names[rows.item], strict=True))


def frame_pairs(rows):
    return set(zip(rows["user_id"], rows["item_id"], strict=True))


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"split": {"RS": [7, 1, 2]}, "order": "TO"},
        {"split": {"RS": [0.9, 0.05, 0.05]}, "group_by": "none"},
        {"split": {"LS": "valid_and_test"}, "order": "TO"},
        {"split": {"LS": "test_only"}},
        {"split": {"LS": "valid_only"}},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "filters", [{}, {"user_inter_num_interval": "[3,40)", "item_inter_num_interval": "[4,inf)"}]
)
def test_filters_and_splits_equal_stock_recboles(arguments, filters, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script"])
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"user_id": random.geometric(0.03, 1500), "item_id": random.geometric(0.02, 1500)})
    toy.write_atomic(rows.drop_duplicates().assign(timestamp=lambda each: each.index % 97), "toy", Path())
    settings = {"data_path": "./", "eval_args": arguments, "seed": 3, **filters}
    config = Config("BPR", "toy", config_dict=settings | {"load_col": None})
    init_seed(3, True)
    expected = [
        set(
            zip(
                *(part.id2token(field, part.inter_feat[field].numpy()) for field in ("user_id", "item_id")),
                strict=True,
            )
        )
        for part in create_dataset(config).build()
    ]
    trained = {user for user, _ in expected[0]}
    assert parts(prepared(dataset="toy", **settings)) == [
        {pair for pair in part if pair[0] in trained} for part in expected
    ]


def test_a_split_at_one_time_tests_only_on_the_future():
    rows = toy.pair()["data"].sample(frac=1, random_state=0).assign(timestamp=range(960))
    train, valid, test = parts(prepared(data=rows, eval_args={"split": {"TS": [0.8, 0.1, 0.1]}}))
    assert test == frame_pairs(rows[864:])
    assert train | valid == frame_pairs(rows[:864])


def test_a_repeated_pair_is_never_in_two_parts():
    rows = toy.pair()["data"]
    train, valid, test = parts(prepared(data=pd.concat([rows] * 3)))
    assert len(train) + len(valid) + len(test) == len(train | valid | test) == len(rows)


def test_a_one_domain_model_gets_the_same_split_of_the_target():
    assert (
        parts(prepared("HCTS", **toy.pair()))
        == parts(prepared(**toy.pair()))
        == parts(prepared(data=toy.pair()["data"]))
    )


def test_a_given_split_is_used_exactly(caplog):
    rows = toy.tastes("t", range(10), per_group=10, per_user=10)
    place = rows.groupby("user_id").cumcount()
    train, valid, test = rows[place > 1], rows[place == 0], rows[place == 1].copy()
    test.iloc[0, 1] = "brand new"
    data = prepared(data=train, valid_data=valid, test_data=test)
    assert data.summary()["split"] == {"train": 80, "valid": 10, "test": 10}
    assert parts(data)[0] == frame_pairs(train)
    assert parts(data)[2] == {pair for pair in frame_pairs(test) if pair[1] in set(train["item_id"])}
    assert (
        f"{(~test['item_id'].isin(train['item_id'])).sum()} test rows have items unknown to training"
        in caplog.text
    )


def test_recboles_benchmark_files_are_a_given_split():
    split = toy.given_split()
    Path("toy").mkdir()
    for key, part in (("data", "a"), ("valid_data", "b"), ("test_data", "c")):
        split[key].add_suffix(":token").to_csv(f"toy/toy.{part}.inter", sep="\t", index=False)
    assert parts(prepared(dataset="toy", data_path=".", benchmark_filename=["a", "b", "c"])) == parts(
        prepared(**split)
    )


def test_a_test_row_that_is_also_in_training_is_refused():
    write("train.csv", "user,item\na,x\na,y\nb,x\n")
    write("test.csv", "user,item\nb,y\na,y\n")
    with pytest.raises(UserError, match=r"test.csv, line 3: user 'a' and item 'y' are also in .*train.csv"):
        prepared(data="train.csv", test_data="test.csv")


def test_test_users_without_training_rows_are_reported(caplog):
    split = toy.given_split()
    stranger = pd.DataFrame({"user_id": ["stranger"], "item_id": ["t0_0"]})
    assert len(prepared(**split | {"test_data": pd.concat([split["test_data"], stranger])}).test.users) == 120
    assert "1 test rows are left out" in caplog.text


@pytest.mark.parametrize(("by_position", "test_rows_in_data"), [(False, False), (False, True), (True, True)])
def test_published_negatives(by_position, test_rows_in_data):
    rows = toy.pair()["data"].assign(timestamp=range(960), rating=[5, 1] * 480)
    users, items = (
        {name: n if by_position else name for n, name in enumerate(rows[each].unique())}
        for each in ("user_id", "item_id")
    )
    test = rows.groupby("user_id").tail(1)
    lines, expected = [], set()
    for user, item, *_ in test.itertuples(index=False):
        negatives = [each for each in items if each[1] != item[1]][:5]
        lines.append(
            "\t".join([f"({users[user]},{items[item]})", *(str(items[each]) for each in [*negatives, item])])
        )
        expected |= {(user, each) for each in [*negatives, item]}
    data = prepared(
        data=rows if test_rows_in_data else rows.drop(test.index), test_negatives=write("n", "\n".join(lines))
    )
    assert named(data, data.test.candidates) == expected
    assert parts(data)[1:] == [frame_pairs(rows.groupby("user_id").nth(-2)), frame_pairs(test)]
    assert data.summary()["interactions"] == 960
    assert data.valid.candidates.getnnz(axis=1)[1:].min() > 30


def test_negatives_of_other_data_are_refused():
    with pytest.raises(UserError, match="line 1: user 'who' and item 'what' are not a row"):
        prepared(data=toy.pair()["data"], test_negatives=write("n", "(who,what)\t1\t2\n"))


def test_a_table_of_negatives_must_cover_every_test_user():
    negatives = pd.DataFrame({"user": ["u0"], "item": ["t1_1"]})
    with pytest.raises(UserError, match="no negatives for test user"):
        prepared(**toy.given_split(), test_negatives=negatives)
