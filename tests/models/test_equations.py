"""The fast losses and their gradients against tests/equations.py."""

import pytest
import torch

from tests import equations as eq
from tests import toy

LITERAL = {
    "layer_weights": "skip_gcn",
    "degree_exponents": [1, 0],
    "shared_negatives": 0,
    "loss_average": "all",
    "user_balance": 0,
    "init_std": 0.02,
    "radius": "free",
    "batch_by_user": False,
}
SMALL = {
    "embedding_size": 12,
    "train_batch_size": 40,
    "init_std": 0.05,
    "shared_negatives": 9,
    "curvature": 0.7,
}


@pytest.fixture(autouse=True)
def _float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def assert_same_loss(model, fast, plain, slack=1):
    torch.testing.assert_close(fast, plain, rtol=1e-8 * slack, atol=1e-10)
    names, parameters = zip(*model.named_parameters(), strict=True)
    gradients = [
        dict(zip(names, torch.autograd.grad(loss, parameters, materialize_grads=True), strict=True))
        for loss in (fast, plain)
    ]
    assert any(gradient.abs().max() > 1e-4 for gradient in gradients[1].values())
    torch.testing.assert_close(*gradients, rtol=1e-6 * slack, atol=1e-9 * slack)


def dense(rows):
    return rows.to_mask().double()


def graph_case(name, **settings):
    """The model, a batch, its loss, and the rows and tangents of the same step."""
    _, model, train, *_ = toy.untrained(name, **SMALL | settings)
    batch, model.chosen = next(iter(train)), {}
    torch.manual_seed(1)
    fast = model.calculate_loss(batch)
    torch.manual_seed(1)
    K, rows = 1 / model.c, dense(model.graph.items_of)
    space = model.points[:, 1:] * K**0.5
    points = torch.cat([(K + space.square().sum(1, keepdim=True)).sqrt(), space], dim=1)
    return model, batch, fast, rows, eq.tangents(rows, eq.log0(points, K), model.settings)


def test_hicf(monkeypatch):
    monkeypatch.setattr("recbole_hyper.models.hicf._ITEMS_PER_CANDIDATE", 1)
    model, batch, fast, rows, nodes = graph_case("HICF", curvature=1, negative_candidates=3, hidden_share=0)
    triples = (batch[field] for field in ("user_id", "item_id", "neg_item_id"))
    plain = eq.hicf_loss(rows, lambda node: eq.exp0(nodes[node], 1), *triples, model.settings, 3)
    assert_same_loss(model, fast, len(batch) * plain)


@pytest.mark.parametrize(
    "settings",
    [{}, LITERAL, {"ranking_loss": "softmax"}, {"n_layers": 5}, {"smoothing_hops": 3, "hidden_share": 0.8}],
    ids=str,
)
def test_hgcf(settings):
    model, batch, fast, rows, nodes = graph_case("HGCF", **settings)
    K = 1 / model.c
    triples = (batch[field] for field in ("user_id", "item_id", "neg_item_id"))
    plain = eq.ranking_loss(
        rows,
        lambda node: eq.exp0(nodes[node], K),
        lambda x, y: eq.distance(x, y, K) ** 2,
        *triples,
        model.settings,
    )
    assert_same_loss(model, fast, len(batch) * plain)


class PlainDomain:
    def __init__(self, tower, settings):
        self.rows, self.K = dense(tower.graph.items_of), 1 / tower.curvature()
        self.nodes = eq.tangents(self.rows, tower.embeddings, settings)
        self.is_flat = settings.geometry == "euclidean"

    def exp(self, vector):
        return vector if self.is_flat else eq.exp0(vector, self.K)

    def log(self, point):
        return point if self.is_flat else eq.log0(point, self.K)

    def point(self, node):
        return self.exp(self.nodes[node])

    def item(self, item):
        return self.point(len(self.rows) + item)

    def squared_distance(self, x, y):
        return (x - y).square().sum(-1) if self.is_flat else eq.distance(x, y, self.K) ** 2

    def similarity(self, x, y):
        return torch.cosine_similarity(x, y, dim=-1) if self.is_flat else -eq.distance(x, y, self.K)


def plain_transfer(a, b, draw_a, draw_b, alignment, settings):
    def sent(point):
        return b.exp(torch.relu(a.log(point).detach() @ alignment.sending.T))

    def received(point):
        return b.exp(torch.relu(b.log(point) @ alignment.receiving.T))

    total = 0
    for user, item_a, item_b in zip(draw_a.anchors, draw_a.partners, draw_b.partners, strict=True):
        assert a.rows[user, item_a] == b.rows[user, item_b] == 1
        others = draw_a.anchors[: settings.contrastive_negatives]
        negatives = sent(a.item(draw_a.negatives[a.rows[user, draw_a.negatives] == 0]))
        tasks = {
            "user_user": (
                sent(a.point(user)),
                received(b.point(user)),
                received(b.point(others[others != user])),
            ),
            "user_item": (received(b.point(user)), sent(a.item(item_a)), negatives),
            "item_item": (received(b.item(item_b)), sent(a.item(item_a)), negatives),
        }
        for task in settings.transfer_tasks:
            total = total + eq.contrast(b.similarity, *tasks[task], settings.contrastive_temperature)
    return total / len(draw_a.anchors)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        LITERAL,
        {"share_curvature": True},
        {"geometry": "euclidean"},
        {"transfer_directions": ["source_to_target"]},
        {"transfer_directions": ["target_to_source"]},
        {"transfer_tasks": ["user_item", "item_item"]},
        {"transfer_tasks": ["user_user", "item_item"]},
        {"transfer_tasks": ["user_user", "user_item"]},
        {"calibration_weight": 0},
        {"contrastive_users": 5},
        {"train_batch_size": 200},
    ],
    ids=str,
)
def test_hcts(settings):
    sizes = {
        "contrastive_users": 12,
        "contrastive_negatives": 8,
        "contrastive_weight": 0.1,
        "calibration_weight": 2,
    }
    _, model, train, *_ = toy.untrained("HCTS", **SMALL | sizes | settings)
    model.chosen = {}
    for graph in model.graphs:  # so that the contrastive tasks make a step's only draws
        graph.settings = model.settings = model.settings.model_copy(
            update={"user_dropout": 0, "hidden_share": 0}
        )
    model.double()
    model.source.curvature.logit.data -= 0.2
    settings, batch = model.settings, next(iter(train))
    torch.manual_seed(1)
    fast = model.calculate_loss(batch)
    torch.manual_seed(1)
    source_draw, target_draw = model.draw_transfer_batch()

    source, target = PlainDomain(model.source, settings), PlainDomain(model.target, settings)
    plain = 0
    for name, *triples in model.own_triples(batch):
        domain = source if name == "source" else target
        plain += eq.ranking_loss(domain.rows, domain.point, domain.squared_distance, *triples, settings)
    directions = {
        "source_to_target": (source, target, source_draw, target_draw, model.source_to_target),
        "target_to_source": (target, source, target_draw, source_draw, model.target_to_source),
    }
    for name in settings.transfer_directions:
        plain += settings.contrastive_weight * plain_transfer(*directions[name], settings)
    n_users, n_items = len(target.rows) - 1, len(target.rows.T) - 1
    users = batch["target_user_id"].unique() if settings.shared_negatives else batch["target_user_id"]
    total = n_users * target.log(target.point(users)).mean(0) + target.log(
        target.item(torch.arange(n_items) + 1)
    ).sum(0)
    plain += settings.calibration_weight * (total / (n_users + n_items)).square().sum()
    assert_same_loss(model, fast, plain)


def autoencoder_case(name, **settings):
    """The model with biases that matter, its loss on a batch, that batch's rows, and its inputs."""
    _, model, train, *_ = toy.untrained(
        name, latent_dimension=6, init_std=0.2, train_batch_size=30, **settings
    )
    for layer in (model.encoder, model.decoder):
        layer.bias.data.normal_(std=0.03)
    batch, model.chosen = next(iter(train)), {}
    torch.manual_seed(1)
    fast = model.calculate_loss(batch)
    torch.manual_seed(1)
    targets = dense(model.histories)[batch["user_id"].sort().values]
    kept = torch.rand(int(targets.sum())) >= model.settings.dropout_prob
    inputs = torch.zeros_like(targets).masked_scatter(targets > 0, kept.double()) / (
        1 - model.settings.dropout_prob
    )
    assert 0 < inputs.count_nonzero() < targets.sum()
    assert inputs.any(1).all()
    return model, fast, targets, inputs / targets.sum(1, keepdim=True) ** model.settings.input_exponent


def average(model, logits, targets, penalty=0):
    errors = eq.reconstruction_errors(logits, targets, model.settings.reconstruction_loss) + penalty
    weights = targets.sum(1) ** -model.settings.user_balance
    return (weights * errors).sum() / (weights * targets.sum(1)).sum()


losses = pytest.mark.parametrize("loss", ["multinomial", "cross_entropy"])
activations = pytest.mark.parametrize("activation", ["linear", "tanh"])


@losses
@activations
def test_ae(loss, activation):
    model, fast, targets, inputs = autoencoder_case(
        "AE", reconstruction_loss=loss, activation=activation, dropout_prob=0.2
    )
    codes = inputs @ model.encoder.weight + model.encoder.bias
    logits = (codes.tanh() if activation == "tanh" else codes) @ model.decoder.weight.T + model.decoder.bias
    assert_same_loss(model, fast, average(model, logits, targets))


@losses
@activations
@pytest.mark.parametrize("layer", ["mobius", "hyplinear"])
@pytest.mark.parametrize("c", [0.0016, 1.0, 9.0])
def test_hae(loss, activation, layer, c):
    model, fast, targets, inputs = autoencoder_case(
        "HAE", reconstruction_loss=loss, activation=activation, layer=layer, curvature=c, dropout_prob=0.2
    )

    def linear(matrix, bias, x):
        return eq.mobius_add(
            eq.mobius_matvec(matrix, x, c), bias if layer == "mobius" else eq.ball_exp0(bias, c), c
        )

    codes = linear(model.encoder.weight, model.encoder.bias, eq.ball_exp0(inputs, c))
    if activation == "tanh":
        codes = eq.ball_exp0(eq.ball_log0(codes, c).tanh(), c)
    logits = linear(model.decoder.weight.T, model.decoder.bias, codes)
    assert_same_loss(model, fast, average(model, logits, targets))


@losses
@pytest.mark.parametrize("c", [0.0016, 1.0])
def test_hvae(loss, c):
    model, fast, targets, inputs = autoencoder_case(
        "HVAE",
        reconstruction_loss=loss,
        curvature=c,
        activation="tanh",
        dropout_prob=0.2,
        total_anneal_steps=10,
    )
    K = 1 / c
    location, spread = (inputs @ model.encoder.weight + model.encoder.bias).chunk(2, dim=1)
    mean, std, origin = eq.exp0(location.tanh(), K), torch.log1p(spread.exp()) + 1e-4, eq.origin(6, K)
    z = eq.exp(mean, eq.transport(origin, mean, eq.lift(std * torch.randn(std.shape)), K), K)
    divergence = eq.wrapped_normal_log_density(z, mean, std, K)
    divergence = divergence - eq.wrapped_normal_log_density(z, origin, torch.ones(6), K)
    logits = eq.log0(z, K) @ model.decoder.weight.T + model.decoder.bias
    assert_same_loss(model, fast, average(model, logits, targets, 0.1 * divergence))


def test_hae_with_tied_weights():
    c, settings = 0.3, {"tied_weights": True, "user_dropout": 0, "dropout_prob": 0.2, "smoothing_hops": 3}
    model, fast, targets, inputs = autoencoder_case("HAE", curvature=c, **settings)
    rows, unit = dense(model.histories), torch.nn.functional.normalize
    encoder, decoder = map(unit, eq.inputs_and_keys(rows, model.encoder.weight, model.settings))
    gain, root = model.settings.logit_scale * len(decoder) ** 0.5, len(decoder) ** 0.5
    codes = eq.mobius_add(eq.mobius_matvec(encoder, eq.ball_exp0(inputs, c), c), model.encoder.bias, c)
    outputs = eq.mobius_add(eq.mobius_matvec(decoder.T / root, codes, c), model.decoder.bias / gain, c)
    logits = (gain * outputs + 0.4 * rows.sum(0).clamp_min(0.5).log())[:, 1:]
    # The catalogue is so small that every item is drawn. A user's other items are no rivals.
    rivals = (logits.exp() * (1 - targets[:, 1:])).sum(1, keepdim=True)
    errors = -(targets[:, 1:] * (logits.exp() / (logits.exp() + rivals)).log()).sum(1)
    weights = targets.sum(1) ** -model.settings.user_balance
    assert_same_loss(model, fast, weights @ errors / (weights @ targets.sum(1)))
