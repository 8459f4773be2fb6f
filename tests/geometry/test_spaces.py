"""The Lorentz model and the ball, with geoopt in float64 as the oracle."""

import geoopt
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from recbole_hyper.geometry import lorentz, poincare, wrapped_normal
from tests import equations

curvatures = st.floats(-4, 1).map(lambda exponent: 10**exponent)
seeds = st.integers(0, 2**31)


def tangents(seed, c, radius=1.0):
    """Two batches of vectors whose √c × length is about `radius`."""
    noise = torch.randn(2, 7, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    return noise * radius / (5 * c) ** 0.5


def sheet(c):
    return geoopt.Lorentz(torch.tensor(1 / c, dtype=torch.float64))


@given(seeds, curvatures)
def test_lorentz_agrees_with_geoopt(seed, c):
    u, v = tangents(seed, c)
    x, y = lorentz.expmap0(u, c), lorentz.expmap0(v, c)
    oracle = sheet(c)
    assert x.dtype == torch.float64
    assert_close(x, oracle.expmap0(equations.lift(u)))
    assert_close(lorentz.logmap0(x, c), u)
    assert_close(lorentz.distance(x, y, c), oracle.dist(x, y))
    assert_close(
        lorentz.translate(y, x, c),
        oracle.expmap(x, oracle.transp0(x, equations.lift(v))),
        rtol=1e-5,
        atol=1e-5,
    )
    products = lorentz.as_queries(lorentz.keys(u, c)) @ lorentz.keys(v, c).T
    assert_close(lorentz.distance_from_product(products, c), oracle.dist(x[:, None], y))


@given(seeds, curvatures)
def test_translation_keeps_distances_and_can_be_undone(seed, c):
    x, y = lorentz.expmap0(tangents(seed, c), c)
    to = x.flip(0)
    moved = lorentz.translate(x, to, c)
    assert_close(lorentz.distance(moved, lorentz.translate(y, to, c), c), lorentz.distance(x, y, c))
    assert_close(lorentz.translate(moved, lorentz.opposite(to), c), x)


@given(seeds, curvatures)
def test_ball_agrees_with_geoopt(seed, c):
    u, v = tangents(seed, c, 0.6)
    oracle = geoopt.PoincareBall(torch.tensor(c, dtype=torch.float64))
    x, y = poincare.expmap0(u, c), poincare.expmap0(v, c)
    assert_close(x, oracle.expmap0(u))
    assert_close(poincare.logmap0(x, c), u)
    assert_close(poincare.mobius_add(x, y, c), oracle.mobius_add(x, y))
    assert_close(poincare.mobius_add(-x, poincare.mobius_add(x, y, c), c), y)
    assert_close(poincare.distance(x, y, c), oracle.dist(x, y))
    matrix = v[:3] * c**0.5
    scale = poincare.matvec_scale(x.norm(dim=1), (x @ matrix.T).norm(dim=1), c)
    assert_close(scale[:, None] * (x @ matrix.T), oracle.mobius_matvec(matrix, x))


def test_ball_clips_norms_where_the_paper_does():
    assert_close(poincare.project(torch.tensor([30.0, 40.0]), 4.0), torch.tensor([0.6, 0.8]) * 0.999 / 2)


def all_pairs(u, v, c):
    return lorentz.distance_from_product(lorentz.as_queries(lorentz.keys(u, c)) @ lorentz.keys(v, c).T, c)


OPERATIONS = {
    "lorentz distance": lambda u, v, c: lorentz.distance(lorentz.expmap0(u, c), lorentz.expmap0(v, c), c),
    "lorentz all pairs": all_pairs,
    "lorentz log": lambda u, v, c: lorentz.logmap0(lorentz.expmap0(u + v, c), c),
    "translate": lambda u, v, c: lorentz.translate(lorentz.expmap0(u, c), lorentz.expmap0(v, c), c),
    "density": lambda u, v, c: wrapped_normal.log_density(
        lorentz.expmap0(u, c), lorentz.expmap0(v, c), u.new_ones(()), c
    ),
    "ball distance": lambda u, v, c: poincare.distance(poincare.expmap0(u, c), poincare.expmap0(v, c), c),
    "ball log": lambda u, v, c: poincare.logmap0(poincare.expmap0(u + v, c), c),
    "ball add": lambda u, v, c: poincare.mobius_add(poincare.expmap0(u, c), poincare.expmap0(v, c), c),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_gradients_match_finite_differences(name):
    u, v = (each.clone().requires_grad_() for each in tangents(0, 0.5, 0.7))
    assert torch.autograd.gradcheck(OPERATIONS[name], (u, v, torch.tensor(0.5).double().requires_grad_()))


def test_gradient_past_the_radius_cap_matches_finite_differences():
    u = tangents(0, 1.0, 60)[0].clone().requires_grad_()
    c = torch.tensor(1.0).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda u, c: lorentz.keys(u, c) / 1e6, (u, c))


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("c", [1e-6, 1.0, 10.0])
def test_float32_stays_finite_at_the_origin_at_equal_points_and_far_out(name, c):
    for radius in (0, 1e-30, 1e-15, 1e-6, 1, 8, 10, 14, 1e3, 1e9):
        u, v = tangents(0, c, radius).float()
        for other in (u, -u, v, 0 * u):
            inputs = [each.clone().requires_grad_() for each in (u, other, torch.tensor(c))]
            result = OPERATIONS[name](*inputs)
            assert result.dtype == torch.float32
            for values in (result, *torch.autograd.grad(result.sum(), inputs)):
                assert values.isfinite().all(), radius


@pytest.mark.parametrize("radius", [0, 1, 8, 10, 100])
def test_a_point_is_at_distance_zero_from_itself_in_float32(radius):
    x = lorentz.expmap0(tangents(0, 1.0, radius)[0].float(), 1.0)
    assert lorentz.distance(x, x, 1.0).eq(0).all()


def test_all_pairs_form_keeps_float32_precision_near_the_origin():
    u, v = tangents(0, 1e-4, 1e-4)
    assert_close(all_pairs(u.float(), v.float(), 1e-4), torch.cdist(u, v).float(), rtol=1e-4, atol=0)


@given(seeds, curvatures)
def test_wrapped_normal_reports_the_density_of_its_samples(seed, c):
    u, v = tangents(seed, c)
    mean, std = lorentz.expmap0(u, c), v.abs() + 0.1
    points, log_densities = wrapped_normal.sample(mean, std, c)
    assert_close(wrapped_normal.log_density(points, mean, std, c), log_densities, rtol=1e-5, atol=1e-5)
    assert_close(
        equations.wrapped_normal_log_density(points, mean, std, 1 / c), log_densities, rtol=1e-4, atol=1e-4
    )


def test_wrapped_normal_density_integrates_to_one_and_predicts_its_samples():
    c, step = 2.0, 0.02
    mean, std = lorentz.expmap0(torch.tensor([0.6, -0.4]).double(), c), torch.tensor([0.5, 0.8]).double()
    grid = torch.cartesian_prod(*[torch.arange(-5 + step / 2, 5, step).double()] * 2)
    radius = c**0.5 * grid.norm(dim=1)
    mass = (
        wrapped_normal.log_density(lorentz.expmap0(grid, c), mean, std, c).exp()
        * radius.sinh()
        / radius
        * step**2
    )
    samples, _ = wrapped_normal.sample(mean.expand(100_000, 3), std, c)
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    assert_close(lorentz.logmap0(samples, c).mean(0), mass @ grid, rtol=0, atol=0.01)
