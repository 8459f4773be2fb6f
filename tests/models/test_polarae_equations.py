"""PolarAE's losses, gradients and blend against a plain float64 form of docs/models.md."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize
from torch.testing import assert_close

from recbole_hyper.layers.choice import Shortlists, fitted_weights, sharpened
from recbole_hyper.models.polar import tasks
from recbole_hyper.models.polar.terms import TERMS
from tests import equations as eq
from tests import toy
from tests.models.test_equations import _float64, assert_same_loss  # noqa: F401  (a fixture)

TAGS = pd.DataFrame(
    [(f"t{group}_{n}", f"g{group}|n{n % 3}" * (n > 1)) for group in range(4) for n in range(17)],
    columns=["item_id", "kind"],
)


def in_time():
    """Both logs, with no two rows at one time."""
    random = np.random.default_rng(0)
    times = 1_700_000_000 + random.permutation(1920).reshape(2, -1) * 1000
    logs = {
        key: rows.assign(timestamp=each) for (key, rows), each in zip(toy.pair().items(), times, strict=True)
    }
    return logs | {"protocol": "next_item"}


def dense(matrix):
    return matrix @ torch.eye(matrix.width)


def plain_tables(model, *, training):
    """Inputs, late inputs and keys. It draws what the model draws, in the same order."""
    network, rows, n_items = model.network, dense(model.histories), model.n_items
    settings, own, late = network.settings, network.embeddings, network.late_embeddings
    dropout = settings.user_dropout * training
    stays = [(torch.rand(len(rows)) >= dropout) / (1 - dropout) for _ in range(settings.smoothing_hops)]
    smoothed = settings.smoothing * eq.smooth(rows, own, stays)
    inputs, keys = own + smoothed, (own + settings.key_smoothing * smoothed)[:n_items]
    if model.rows.tags is None:
        return inputs, late, keys
    tags = torch.zeros(len(own), model.rows.tags.shape[1])
    tags[:n_items] = torch.tensor(model.rows.tags.toarray())
    is_tagged, has_rows = tags.any(1, keepdim=True), rows.any(0)[:, None]
    tags = settings.tag_weight * torch.nn.functional.normalize(tags)
    is_placed = (is_tagged & ~has_rows)[:n_items] | (
        is_tagged[:n_items] & (torch.rand(n_items, 1) < 0.15 * training)
    )
    has_own, tagged = has_rows | ~is_tagged, tags @ network.tag_embeddings
    late = None if late is None else late * has_own + tags @ network.late_tag_embeddings
    return inputs * has_own + tagged, late, keys * ~is_placed + tagged[:n_items]


def plain_loss(model, keys, questions):
    """Each question is a user's vector, the items that are no rivals, an answer, and its weight."""
    settings, softmax = model.network.settings, model.network.softmax
    biases = 0.4 * (dense(model.histories)[:, : model.n_items] > 0).sum(0).clamp_min(0.5).log()
    rivals, total, count = softmax.draw(), 0, 0
    for user, own, answer, weight in questions:
        logits = eq.polar_logits(user, keys, settings.radius, settings.temperature) + biases
        others = rivals[~torch.isin(rivals, own)]
        mass = (logits[others].exp() / softmax.chances[others]).sum()
        total, count = (
            total - weight * torch.log(logits[answer].exp() / (logits[answer].exp() + mass)),
            count + weight,
        )
    return total / count


@pytest.mark.parametrize("in_parts", [False, True])
@pytest.mark.parametrize(
    "settings",
    [{}, {"sampled_items": 20}, {"smoothing_hops": 3, "radius": 1.8}, {"radius": 0}, {"item_data": TAGS}],
    ids=lambda settings: "+".join(settings),
)
def test_finding_hidden_items(settings, in_parts, monkeypatch):
    if in_parts:
        monkeypatch.setattr("recbole_hyper.layers.sampled_softmax._LOGITS_KEPT", 400)
        monkeypatch.setattr("recbole_hyper.layers.sampled_softmax._LOGITS_IN_CACHE", 150)
    _, model, train, *_ = toy.untrained("PolarAE", embedding_size=6, train_batch_size=30, **settings)
    batch = next(iter(train))
    torch.manual_seed(1)
    fast = model.calculate_loss(batch)

    torch.manual_seed(1)
    settings, histories = model.network.settings, dense(model.histories)[batch["user_id"].sort().values]
    draws = torch.zeros_like(histories).masked_scatter(histories > 0, torch.rand(histories.count_nonzero()))
    inputs, _, keys = plain_tables(model, training=True)
    questions = [
        (shown @ inputs, own, item, len(own) ** -settings.user_balance * (0.5 if shown[item] else 1))
        for history, shown in zip(histories, histories * (draws >= settings.hidden_share), strict=True)
        for own in [history.nonzero()[:, 0]]
        for item in own[own < model.n_items]
        if shown.any()
    ]
    # The flat twin is the limit of small radii.
    assert_same_loss(model, fast, plain_loss(model, keys, questions), slack=1 if settings.radius else 1e4)


def sequence_of(model, user):
    """The user's columns from early to late, by the times of the logs themselves."""
    target, source = (log.pairs[log.pairs.user == user] for log in model.data.logs)
    source_columns = model.n_items + np.searchsorted(np.unique(model.data.logs[1].item), source.item)
    return torch.tensor(np.r_[target.item, source_columns][np.r_[target.time, source.time].argsort()])


def plain_user(model, inputs, late, shown, recency=1.0, late_window=None):
    weights = torch.where(shown < model.n_items, 1, model.settings.source_weight).float().double().flip(0)
    places, shown = torch.arange(1.0, len(shown) + 1), shown.flip(0)
    late_weights = (weights * places ** -(recency + 1))[:late_window]
    return (weights * places**-recency) @ inputs[shown] + 0.5 * late_weights @ late[shown[:late_window]]


@pytest.mark.parametrize("settings", [{}, {"sampled_items": 20, "item_data": TAGS}], ids=["plain", "tags"])
def test_finding_next_items(settings):
    _, model, train, *_ = toy.untrained(
        "PolarAE", embedding_size=6, train_batch_size=10, **in_time(), **settings
    )
    batch = next(iter(train))
    torch.manual_seed(1)
    fast = model.calculate_loss(batch)

    torch.manual_seed(1)
    sequences = [sequence_of(model, int(user)) for user in batch["user_id"].sort().values]
    entries = [(each, place) for each in sequences for place in range(len(each))]
    weights = [
        len(each) ** -0.15 * (place > 0 and int(each[place]) < model.n_items) for each, place in entries
    ]
    points = (torch.arange(len(entries)) + torch.rand(())) / len(entries) * sum(weights)
    inputs, late, keys = plain_tables(model, training=True)
    questions = [
        (
            plain_user(model, inputs, late, each[:place], late_window=tasks.LATE_WINDOW),
            each[: place + 1],
            each[place],
            1,
        )
        for each, place in (entries[np.searchsorted(np.cumsum(weights), float(point))] for point in points)
    ]
    assert_same_loss(model, fast, plain_loss(model, keys, questions))


def of_mean_one(table):
    return table / table[table > 0].mean()


def plain_terms(model, user):
    """Every term for one user, from tables that keep all their entries."""
    n_items, users = model.n_items, range(1, len(model.data.users))
    sequences = [sequence_of(model, each) for each in users]
    X = torch.tensor(model.rows.strengths.toarray()).double()
    T, counts = X[:, :n_items], X.sum(0)
    rows = counts[:n_items]

    def cosines(shrinkage, exponent):
        shrunk = X / (counts + shrinkage).sqrt()
        return (
            shrunk.T @ (shrunk[:, :n_items] * T.sum(1, keepdim=True).clamp_min(1) ** -exponent)
        ).fill_diagonal_(0)

    def follows(reach):
        table = torch.zeros(len(counts), len(counts))
        for each in sequences:
            for lag in range(1, reach + 1):
                table[each[:-lag], each[lag:]] += 1 / lag
        return table / ((counts + 5).outer(counts + 5)).sqrt()

    def history(recency):
        own, weights = sequence_of(model, user), torch.zeros(len(counts))
        weights[own] = torch.where(own < n_items, 1, 0.6) * torch.arange(len(own), 0.0, -1) ** -recency
        weights /= weights.norm()
        return weights

    def votes(table, recency=0):
        weights = history(recency)
        return ((weights * (weights >= 0.01)) @ of_mean_one(table)).log1p()

    def share(sums):
        return ((sums + 1) / (rows + rows.sum() / sums.sum())).log()

    lateness = torch.zeros(len(counts))
    for each in sequences:
        lateness[each] += 1 / torch.arange(len(each), 0.0, -1)
    pairs = model.data.target.pairs
    later = (pairs.time[None] > pairs.time[:, None]).mean(1)
    lengths = T.T @ X.sum(1).clamp_min(1).log()
    links, one_step, after = cosines(5, 0.1) ** 1.5, cosines(2, 0.5), follows(10)[:, :n_items]
    tags = torch.tensor(model.rows.tags.toarray()).double()
    tags = torch.nn.functional.normalize(tags * (n_items / tags.sum(0)).log())
    two_steps = of_mean_one((one_step @ one_step[:n_items]).fill_diagonal_(0))
    return {
        "rows": rows.clamp_min(0.5).log(),
        "rarity": 1 / (1 + rows.clamp_min(1)),
        "no_rows": (rows == 0).double(),
        "heavy_users": torch.where(rows > 0, lengths / rows, lengths.sum() / rows.sum()),
        "lateness": share(lateness[:n_items]),
        "trend": share(torch.tensor(np.bincount(pairs.item, 0.5 ** (later / 0.02), n_items))),
        "links": history(0) @ links,
        "any_link": votes(links),
        "one_step": votes(one_step),
        "two_steps": (4 * history(0) @ two_steps).log1p(),
        "one_step_of_latest": votes(one_step, 1),
        "next": votes(follows(1)[:, :n_items], 8),
        "after": votes(after, 1),
        "before": votes(follows(10).T[:, :n_items], 1),
        "twice_after": votes((follows(10) @ after).fill_diagonal_(0), 2),
        "tags": tags @ torch.nn.functional.normalize(history(1)[:n_items] @ tags, dim=0),
    }


def test_the_score_is_the_logit_plus_each_term_times_its_weight(monkeypatch):
    monkeypatch.setattr("recbole_hyper.models.polar.terms._KEPT", 1000)
    monkeypatch.setattr("recbole_hyper.layers.links.LINKS_PER_ITEM", 1000)
    data = in_time() | {"item_data": TAGS, "embedding_size": 6, "recency": 0.5}
    model = toy.untrained("PolarAE", **data)[1].eval()
    inputs, late, keys = plain_tables(model, training=False)
    settings, n_items = model.network.settings, model.n_items

    def logits(user):
        vector = plain_user(model, inputs, late, sequence_of(model, user), recency=0.5)
        return eq.polar_logits(vector, keys, settings.radius, settings.temperature).detach()

    terms, demand = plain_terms(model, 7), 0
    for user in model.rows.target_users.tolist():
        own = sequence_of(model, user)
        demand = demand + (logits(user) + 0.5 * terms["rows"]).index_fill(
            0, own[own < n_items], -torch.inf
        ).softmax(0)
    terms["demand"] = (demand / demand.mean()).clamp_min(1e-6).log()
    assert terms.keys() == TERMS.keys()
    for name, expected in terms.items():
        model.chosen = {"blend_weights": {name: 0.7, "one_step": 0.7}}
        found = (
            model.scorer.scores(toy.query(model, [7]))[0]
            - logits(7)
            - 0.7 * terms["one_step"] * (name != "one_step")
        )
        assert_close(
            found, 0.7 * expected, rtol=1e-4, atol=1e-5, msg=lambda text, name=name: f"{name}: {text}"
        )

    model.chosen = {"blend_weights": {"rows": 0.7, "demand": -0.2}}
    expected = logits(7) + 0.7 * terms["rows"] - 0.2 * terms["demand"]
    assert model.scorer is model
    assert torch.equal(model.scores(toy.query(model, [7]))[0].argsort(), expected.argsort())


def drawn_lists(weights, n_users=3000):
    """Each user picks one of 20 items, by a softmax with these weights."""
    features = torch.randn(n_users, 20, len(weights)) * torch.arange(1, len(weights) + 1) + 50
    picks = (features @ weights).softmax(1).multinomial(1)
    wanted = torch.zeros(n_users, 20).scatter_(1, picks, 1)
    return Shortlists(features, wanted, torch.ones(n_users, 20, dtype=torch.bool))


def test_fitted_weights_are_the_likeliest_and_a_useless_feature_gets_none():
    lists, prior = drawn_lists(torch.tensor([1.0, -0.3, 0.0])), torch.zeros(3)

    def errors(weights):
        return float(-(lists.wanted * (lists.features[..., :2] @ torch.tensor(weights)).log_softmax(1)).sum())

    found = fitted_weights(lists, prior, torch.ones(3, dtype=torch.bool))
    np.testing.assert_allclose(found[:2], optimize.minimize(errors, [0.0, 0.0]).x, rtol=0.01)
    assert found[2] == 0
    assert fitted_weights(lists, prior, torch.zeros(3, dtype=torch.bool))[2] != 0


def test_sharpening_mends_a_poor_ranking_and_leaves_a_dropped_feature_out():
    truth, poor = torch.tensor([1.0, 0.3, 0.1]), torch.tensor([0.6, 0.6, 0.0])
    lists = drawn_lists(truth)
    found = sharpened(lists, poor)
    assert lists.gain(found) > 1.03 * lists.gain(poor)
    assert found[2] == 0
