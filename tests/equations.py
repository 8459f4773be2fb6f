"""The papers' equations in plain float64, with no thought for speed. K is the HCTS paper's 1/c."""

import math

import torch


def minkowski(x, y):
    return (x[..., 1:] * y[..., 1:]).sum(-1) - x[..., 0] * y[..., 0]


def origin(size, K):
    return torch.cat([torch.as_tensor(K, dtype=torch.float64).sqrt()[None], torch.zeros(size).double()])


def lift(vector):
    return torch.nn.functional.pad(vector, (1, 0))


def distance(x, y, K):
    return K**0.5 * torch.acosh((-minkowski(x, y) / K).clamp_min(1))


def exp(x, v, K):
    length = minkowski(v, v).clamp_min(1e-60).sqrt()[..., None]
    return torch.cosh(length / K**0.5) * x + K**0.5 * torch.sinh(length / K**0.5) * v / length


def log(x, y, K):
    direction = y + minkowski(x, y)[..., None] * x / K
    return distance(x, y, K)[..., None] * direction / minkowski(direction, direction).sqrt()[..., None]


def exp0(vector, K):
    return exp(origin(vector.shape[-1], K), lift(vector), K)


def log0(point, K):
    return log(origin(point.shape[-1] - 1, K), point, K)[..., 1:]


def transport(x, y, v, K):
    return v + (minkowski(y, v) / (K - minkowski(x, y)))[..., None] * (x + y)


def skip_gcn(rows, users, items, n_layers):
    """Section 3.3 of the HCTS paper, to the letter."""
    outputs = []
    for _ in range(n_layers):
        users, items = (
            users + rows @ items / rows.sum(1, keepdim=True).clamp_min(1),
            items + rows.T @ users / rows.sum(0)[:, None].clamp_min(1),
        )
        outputs.append(torch.cat([users, items]))
    return sum(outputs)


def inputs_and_keys(rows, items, settings, training=True):
    """It draws as the model does: a mask of users for each hop."""
    dropout = settings.user_dropout * training
    masks = [
        (torch.rand(len(rows)) >= dropout).double() / (1 - dropout) if dropout else torch.ones(len(rows))
        for _ in range(settings.smoothing_hops)
    ]
    smoothed = settings.smoothing * smooth(rows, items, masks)
    return items + smoothed, items + settings.key_smoothing * smoothed


def tangents(rows, embeddings, settings):
    """Of a graph model's users and then its items, in a training step."""
    if settings.user_embeddings:
        nodes = propagate(rows, embeddings, settings)
    else:
        inputs, keys = inputs_and_keys(rows, embeddings, settings)
        visible = rows
        if settings.hidden_share:
            is_kept = torch.rand(int(rows.sum())) >= settings.hidden_share
            visible = torch.zeros_like(rows).masked_scatter(rows > 0, is_kept.double())
        nodes = torch.cat([visible @ inputs, keys])
    if settings.radius == "free":
        return nodes
    counts = rows.sum(0)
    factors = (counts.clamp_min(0.5) / counts[counts > 0].median()) ** -settings.radius_exponent
    radii = settings.radius * torch.cat([torch.ones(len(rows)), factors])
    return radii[:, None] * torch.nn.functional.normalize(nodes)


def propagate(rows, nodes, settings):
    n_users, n_items = rows.shape
    if settings.layer_weights == "skip_gcn" and settings.degree_exponents == (1, 0):
        return skip_gcn(rows, nodes[:n_users], nodes[n_users:], settings.n_layers)
    edges = torch.zeros(n_users + n_items, n_users + n_items).double()
    edges[:n_users, n_users:], edges[n_users:, :n_users] = rows, rows.T
    degrees = edges.sum(1).clamp_min(1)
    receiving, sending = settings.degree_exponents
    adjacency = degrees[:, None] ** -receiving * edges * degrees**-sending
    return sum(
        weight * adjacency.matrix_power(hop) @ nodes for hop, weight in enumerate(settings.hop_weights)
    )


def ranking_loss(rows, point, squared_distance, users, items, negatives, settings):
    """`point(node)` is a node's place in the space. Every triple is visited in turn."""
    total, count = 0, 0
    for row, (user, item) in enumerate(zip(users.tolist(), items.tolist(), strict=True)):
        rivals = (
            negatives[: settings.shared_negatives] if settings.shared_negatives else negatives[row : row + 1]
        )
        if not point(user)[1:].any():  # their whole history is hidden
            continue
        weight = rows[user].sum() ** -settings.user_balance
        near = squared_distance(point(user), point(len(rows) + item))
        far = squared_distance(point(user), point(len(rows) + rivals[rows[user, rivals] == 0]))
        if settings.ranking_loss == "softmax":
            logits = -torch.cat([near[None], far]) / settings.softmax_temperature
            total, count = total - weight * logits.log_softmax(0)[0], count + weight
        else:
            hinges = (near - far + settings.margin).clamp_min(0)
            weight = weight * (hinges > 0).sum().clamp_min(1) ** -settings.row_balance
            triples = (hinges > 0).sum() if settings.loss_average == "active" else len(rivals)
            total, count = total + weight * hinges.sum(), count + weight * triples
    return total / count


def hicf_loss(rows, point, users, items, negatives, settings, group_size):
    """At a curvature of −1."""
    total, count = 0, 0
    for user, item in zip(users.tolist(), items.tolist(), strict=True):
        u, i, hinges = point(user), point(len(rows) + item), []
        margin = settings.margin * torch.sigmoid((u[0] + i[0] + minkowski(u, i) - 1) / (u[0] * i[0])).detach()
        for group in negatives.split(group_size):
            rivals = point(len(rows) + group[rows[user, group] == 0])
            if len(rivals):
                nearest = rivals[(rivals - i).norm(dim=1).argmin()]
                hinges.append((distance(u, i, 1) ** 2 - distance(u, nearest, 1) ** 2 + margin).clamp_min(0))
        n_active = sum(int(each > 0) for each in hinges)
        weight = rows[user].sum() ** -settings.user_balance * max(n_active, 1) ** -settings.row_balance
        total, count = total + weight * sum(hinges), count + weight * n_active
    return total / count


def contrast(similarity, anchor, positive, negatives, temperature):
    numerator = torch.exp(similarity(anchor, positive) / temperature)
    return -torch.log(numerator / torch.exp(similarity(anchor, negatives) / temperature).sum())


def ball_exp0(v, c):
    length = v.norm(dim=-1, keepdim=True)
    return clip(torch.tanh(c**0.5 * length) * v / (c**0.5 * length), c)


def ball_log0(x, c):
    length = x.norm(dim=-1, keepdim=True)
    return torch.atanh(c**0.5 * length) * x / (c**0.5 * length)


def clip(x, c):
    return x * ((1 - 1e-3) / c**0.5 / x.norm(dim=-1, keepdim=True)).clamp_max(1)


def mobius_matvec(matrix, x, c):
    product = x @ matrix
    length, new_length = x.norm(dim=-1, keepdim=True), product.norm(dim=-1, keepdim=True)
    radius = torch.tanh(new_length / length * torch.atanh(c**0.5 * length)) / c**0.5
    return clip(radius * product / new_length, c)


def mobius_add(x, y, c):
    xx, xy, yy = ((a * b).sum(-1, keepdim=True) for a, b in ((x, x), (x, y), (y, y)))
    return clip(((1 + 2 * c * xy + c * yy) * x + (1 - c * xx) * y) / (1 + 2 * c * xy + c**2 * xx * yy), c)


def wrapped_normal_log_density(z, mean, std, K):
    """Algorithm 2 of Nagano et al. (2019)."""
    size = z.shape[-1] - 1
    u = log(mean, z, K)
    v = transport(mean, origin(size, K), u, K)[..., 1:]
    radius = minkowski(u, u).sqrt() / K**0.5
    flat = (-((v / std) ** 2) / 2 - torch.log(std) - math.log(2 * math.pi) / 2).sum(-1)
    return flat - (size - 1) * torch.log(torch.sinh(radius) / radius)


def reconstruction_errors(logits, targets, kind):
    if kind == "multinomial":
        return -(targets * torch.log(torch.softmax(logits, 1))).sum(1)
    chance = torch.sigmoid(logits)
    return -(targets * torch.log(chance) + (1 - targets) * torch.log(1 - chance)).sum(1)


def smooth(rows, items, user_masks):
    """PolarAE's smoothing. There is a hop for each mask."""
    lengths, popularity = rows.sum(1, keepdim=True), (rows > 0).sum(0).clamp_min(1)
    normalised = rows * torch.where(lengths > 0, lengths, 1) ** -0.38 * popularity**-0.5
    scale = (lengths**1.24).sum() / lengths.sum()
    total = torch.zeros_like(items)
    for mask in user_masks:
        total = normalised.T @ torch.diag(mask) @ normalised @ (items + 3 * total) / scale
    return total


def polar_logits(user, items, radius, temperature):
    user, items = (each / each.norm(dim=-1, keepdim=True) for each in (user, items))
    if not radius:
        return (items @ user - 1) / temperature
    distances = distance(exp0(radius * user, 1), exp0(radius * items, 1), 1)
    return -torch.log(torch.cosh(distances)) / (temperature * math.tanh(radius) ** 2)
