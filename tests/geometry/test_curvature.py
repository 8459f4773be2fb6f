import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from recbole_hyper.geometry.curvature import (
    MAX_CURVATURE,
    MIN_CURVATURE,
    LearnableCurvature,
    _submatrix,
    curvature_from_delta,
    estimate_curvature,
    gromov_delta,
)


def graph_distances(edges):
    size = np.max(edges) + 1
    graph = sparse.csr_matrix((np.ones(len(edges)), tuple(zip(*edges, strict=True))), shape=(size, size))
    return torch.tensor(shortest_path(graph, directed=False))


def test_a_tree_has_delta_zero_and_the_highest_curvature():
    assert gromov_delta(graph_distances([(node, (node - 1) // 2) for node in range(1, 31)])) == 0
    assert curvature_from_delta(0) == MAX_CURVATURE


def test_a_four_cycle_has_delta_one():
    assert gromov_delta(graph_distances([(0, 1), (1, 2), (2, 3), (3, 0)])) == 1
    assert curvature_from_delta(1) == pytest.approx(0.144**2)


@given(st.integers(0, 2**31), st.integers(1, 6))
def test_pruning_gives_what_brute_force_gives(seed, dimensions):
    points = torch.randn(12, dimensions, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    d = torch.cdist(points, points).tolist()

    def product(x, y):
        return (d[0][x] + d[0][y] - d[x][y]) / 2

    triples = itertools.product(range(12), repeat=3)
    expected = max(min(product(x, z), product(y, z)) - product(x, y) for x, y, z in triples)
    assert gromov_delta(torch.tensor(d, dtype=torch.float64)) == pytest.approx(expected, abs=1e-12)


@given(st.integers(0, 2**31), st.integers(1, 30))
def test_pruning_gives_the_plain_max_min_product_on_larger_spaces(seed, dimensions):
    torch.manual_seed(seed)
    points = torch.randn(120, dimensions, dtype=torch.float64) * torch.rand(120, 1).square()
    distances = torch.cdist(points, points).fill_diagonal_(0)
    products = (distances[0, :, None] + distances[0] - distances) / 2
    plain = (torch.minimum(products[:, None], products).amax(2) - products).max()
    assert gromov_delta(distances) == pytest.approx(float(plain), abs=1e-9)


def test_very_sparse_data_is_not_taken_for_isolated_points():
    random = np.random.default_rng(0)
    popularity = 1 / np.arange(20, 50_020)
    items = random.choice(50_000, 200_000, p=popularity / popularity.sum())
    rows = sparse.csr_matrix((np.ones(200_000), (np.arange(200_000) // 5, items)))
    assert _submatrix(rows, 200, random).getnnz(axis=0).min() >= 1  # a uniform one has 4 entries in all
    estimate = estimate_curvature(rows, trials=3, sample_size=200)
    assert estimate.c < 1
    assert estimate.delta_std < 0.3 * estimate.delta


def test_the_estimate_depends_on_its_seed_alone_and_leaves_torch_alone():
    rows = sparse.random(300, 400, 0.1, random_state=0)
    before = torch.get_rng_state()
    first, again, other = (
        estimate_curvature(rows, trials=2, sample_size=150, seed=seed) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert torch.equal(before, torch.get_rng_state())


def test_a_single_row_gives_a_finite_curvature():
    assert estimate_curvature(sparse.csr_matrix([[1.0]])).c == MAX_CURVATURE


@pytest.mark.parametrize("c", [MIN_CURVATURE, 0.0016, 1.0, MAX_CURVATURE])
def test_learnable_curvature_starts_where_asked_and_stays_in_bounds(c):
    curvature = LearnableCurvature(c)
    assert curvature().item() == pytest.approx(c, rel=1e-4)
    for logit in (-1e9, 1e9):
        curvature.logit.data.fill_(logit)
        assert MIN_CURVATURE * 0.999 < curvature().item() < MAX_CURVATURE * 1.001
