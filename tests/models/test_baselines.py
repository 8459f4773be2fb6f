"""Baselines against a plain statement of what they solve, and users' own models."""

import numpy as np
import pandas as pd
import pytest
import torch

import recbole_hyper
from recbole_hyper import UserError, memory
from recbole_hyper.integration.cross_domain import CDR_INSTALLED
from tests import toy
from tests.files import write
from tests.models.test_polarae_choices import walks


def rows_of(model):
    return model.columns.strengths(model.data).toarray().astype(float)


def unseen_scores(model, scores):
    rows = rows_of(model)[: model.n_users, : model.n_items]
    return np.asarray(scores)[1:, 1:][rows[1:, 1:] == 0]


def own_scores(model):
    return unseen_scores(model, model.scores(toy.query(model, range(model.n_users))))


@pytest.mark.parametrize("per_group", [10, 100], ids=["item space", "user space"])
@pytest.mark.parametrize("source_weight", [0, 0.4])
def test_crossease_is_ease_on_the_normalised_rows(per_group, source_weight):
    data = toy.tastes("t", range(120), per_group=per_group)
    model = toy.untrained(
        "CrossEASE", data=data, source_weight=source_weight, regularisation=2, popularity_exponent=-0.1
    )[1]
    rows, n_items = rows_of(model)[: model.n_users], model.n_items
    degrees = np.maximum(rows.sum(0), 1)
    inputs = rows * degrees**-0.2 * np.where(np.arange(rows.shape[1]) < n_items, 1, source_weight)
    X = inputs * np.maximum(rows[:, :n_items].sum(1, keepdims=True), 1) ** -0.3
    P = np.linalg.inv(X.T @ X + 2 * (X[:, :n_items] ** 2).sum() / n_items * np.eye(X.shape[1]))
    expected = (inputs @ (np.eye(len(P)) - P / np.diag(P)) * degrees**0.1)[:, :n_items]
    np.testing.assert_allclose(own_scores(model), unseen_scores(model, expected), atol=1e-5)
    assert (model.solution["users"] is None) == (per_group == 10)


def test_crossknn_sums_normalised_co_occurrences_and_keeps_the_strongest():
    model, pruned = (toy.untrained("CrossKNN", neighbours=count)[1] for count in (1000, 3))
    rows, n_items = rows_of(model), model.n_items
    target, degrees = rows[:, :n_items], np.maximum(rows.sum(0), 1)
    votes = (rows * degrees**-0.7 * model.columns.column_weights).T @ (
        target * np.maximum(target.sum(1, keepdims=True), 1) ** -0.6
    )
    votes *= degrees[:n_items] ** -0.25 * (1 - np.eye(*votes.shape))
    np.testing.assert_allclose(
        own_scores(model), unseen_scores(model, (rows @ votes)[: model.n_users]), atol=1e-4
    )
    np.testing.assert_allclose(
        np.sort(pruned.solution["votes"].toarray())[:, -3:], np.sort(votes)[:, -3:], rtol=1e-5
    )
    assert pruned.solution["votes"].getnnz(axis=1).max() == 3


def test_without_a_source_weight_source_only_users_are_refused():
    recbole_hyper.run("CrossKNN", source_weight=0, output="run", **toy.pair())
    with pytest.raises(UserError, match="cannot serve users known only from the source"):
        recbole_hyper.recommend("run", "u130")


def test_slim_has_the_weights_of_recboles_slimelastic():
    ours, stock = (toy.untrained(name, alpha=0.05, l1_ratio=0.1)[1] for name in ("SLIM", "SLIMElastic"))
    assert stock.item_similarity.max() > 0.1
    np.testing.assert_allclose(ours.solution["weights"].toarray(), stock.item_similarity.toarray(), atol=2e-3)


@pytest.mark.parametrize(
    "name", ["BiTGCF", "CMF", "CLFM", "CoNet", "DTCDR", "DeepAPF", "EMCDR", "CCDR", "ART-CAT"]
)
def test_the_source_reaches_a_two_domain_models_target_scores(name):
    def scores(source):
        recbole_hyper.run(
            name,
            output="run",
            overwrite=True,
            eval_step=0,
            **toy.pair() | toy.QUICK | {"epochs": 3, "source_data": source},
        )
        return recbole_hyper.recommend("run", all=True)["score"]

    source = toy.pair()["source_data"]
    assert not np.allclose(scores(source), scores(toy.tastes("s", range(20, 140), seed=2)), rtol=1e-4)


def test_ease_on_a_catalogue_that_cannot_fit_is_refused_with_the_memory_needed():
    rows = pd.DataFrame({"user": np.arange(600_000) // 3, "item": np.arange(600_000)})
    with pytest.raises(UserError, match=r"EASE on 600,000 items needs about 9,3\d\d\.\d GB of memory"):
        recbole_hyper.run("EASE", data=rows)


@pytest.mark.parametrize("name", ["CrossEASE", "SLIM"])
def test_our_dense_solvers_check_memory_too(name, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    with pytest.raises(UserError, match=f"{name} on .* needs about"):
        recbole_hyper.run(name, **toy.pair())


def test_a_users_recbole_model_runs_by_module_and_class(caplog):
    write(
        "own_general.py",
        """
from recbole.model.general_recommender import BPR

class Scaled(BPR):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.user_embedding.weight.data *= config["scale"]
""",
    )
    result = recbole_hyper.run(
        "own_general:Scaled", scale="0.5", output="run", learning_rate=0.01, **toy.pair(), **toy.QUICK
    )
    assert result["test"]["hit@10"] > 0.8
    assert "go to Scaled unchecked: scale" in caplog.text
    with pytest.raises(UserError, match="add --model=own_general:Scaled"):  # a file never picks the import
        recbole_hyper.load("run")
    assert len(recbole_hyper.recommend("run", "u1", model="own_general:Scaled")) == 10


@pytest.mark.skipif(not CDR_INSTALLED, reason="needs recbole-cdr")
def test_a_users_recbole_cdr_model_runs_too():
    write(
        "own_cross.py",
        """
import torch
from recbole.utils import InputType
from recbole_cdr.model.crossdomain_recommender import CrossDomainRecommender

class Joint(CrossDomainRecommender):
    input_type = InputType.POINTWISE

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.labels = dataset.source_domain_dataset.label_field, dataset.target_domain_dataset.label_field
        self.users = torch.nn.Parameter(torch.randn(self.total_num_users, 8) / 100)
        self.items = torch.nn.Parameter(torch.randn(self.total_num_items, 8) / 100)

    def calculate_loss(self, batch):
        users, items = (self.SOURCE_USER_ID, self.TARGET_USER_ID), (self.SOURCE_ITEM_ID, self.TARGET_ITEM_ID)
        fields = zip(users, items, self.labels)
        loss = torch.nn.functional.binary_cross_entropy_with_logits
        return sum(loss((self.users[batch[u]] * self.items[batch[i]]).sum(1), batch[y]) for u, i, y in fields)

    def predict(self, batch):
        return (self.users[batch[self.TARGET_USER_ID]] * self.items[batch[self.TARGET_ITEM_ID]]).sum(1)
""",
    )
    assert (
        recbole_hyper.run("own_cross:Joint", learning_rate=0.01, **toy.pair(), **toy.QUICK)["test"]["hit@10"]
        > 0.8
    )


@pytest.mark.parametrize(
    ("name", "message"), [("nowhere:Model", "Cannot import"), ("json:JSONDecoder", "no subclass")]
)
def test_a_wrong_reference_is_refused(name, message):
    with pytest.raises(UserError, match=message):
        recbole_hyper.run(name)


def test_crossease_gives_the_same_scores_by_conjugate_gradients(monkeypatch):
    def scores(cost):
        monkeypatch.setattr("recbole_hyper.models.baselines.crossease._ITERATIVE_COST", cost)
        model = toy.untrained("CrossEASE")[1]
        return model.scores(toy.query(model, range(1, 141)))

    iterative, direct = scores(0), scores(10**9)
    assert not torch.equal(iterative, direct)
    torch.testing.assert_close(iterative, direct, rtol=1e-3, atol=1e-5)


def test_chebycf_is_its_filter_on_the_spectrum():
    model = toy.untrained("ChebyCF", ideal_rank=4, source_data=None)[1].eval()
    X = model.data.target.matrix().toarray().astype(float)
    degrees = X.sum(0).clip(min=1)
    normalised = X / np.sqrt(X.sum(1, keepdims=True).clip(min=1) * degrees)
    values, vectors = np.linalg.eigh(normalised.T @ normalised)
    nodes = np.cos((np.arange(9) + 0.5) * np.pi / 9)
    response = np.polyval(
        np.polyfit(nodes, 0.5 - 0.5 * np.sign(nodes) * abs(nodes) ** 1.5, 8), 1 - 2 * values
    )
    response[-4:] += 0.2
    expected = (X * degrees**-0.4) @ (vectors * response) @ vectors.T * degrees**0.4
    np.testing.assert_allclose(model.scores(toy.query(model, range(len(X)))), expected, atol=1e-4)


def test_sasrec_sees_no_later_item_and_no_other_user():
    model = toy.untrained("SASRec", source_data=None)[1].eval()
    sequences = torch.randint(1, 60, (3, 12)) * (torch.arange(12) < torch.tensor([[12], [7], [3]]))
    changed = sequences.clone()
    changed[0, 5] = 60
    before, after = model._states(sequences), model._states(changed)
    assert (before != after).any(2).tolist() == [[False] * 5 + [True] * 7, [False] * 12, [False] * 12]
    torch.testing.assert_close(model._states(sequences[1:2])[0, :7], before[1, :7])


def test_sasrec_learns_order_and_says_when_it_has_none(caplog):
    settings = {"data": walks(), "topk": 1, "max_length": 4, "dropout_prob": 0.1, "train_batch_size": 32}
    assert recbole_hyper.run("SASRec", protocol="next_item", epochs=12, **settings)["test"]["hit@1"] > 0.9
    assert "random order" not in caplog.text
    recbole_hyper.run("SASRec", epochs=1, **settings)
    assert "reads each user's rows in a random order" in caplog.text
