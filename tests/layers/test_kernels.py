"""Each fast kernel against its plain form."""

import geoopt
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from torch.testing import assert_close

from recbole_hyper.geometry import lorentz
from recbole_hyper.geometry.manifolds import UnitHyperboloid
from recbole_hyper.layers import sparse as layers_sparse
from recbole_hyper.layers.links import LINKS_PER_ITEM, ItemLinks
from recbole_hyper.layers.products import FastProducts, inner_products
from recbole_hyper.layers.ridge import inverse_gram_columns
from recbole_hyper.layers.sampled_softmax import SampledSoftmax
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix

seeds = st.integers(0, 1000)


def random_rows(height, width, density, seed):
    return sparse.csr_matrix(sparse.random(height, width, density, random_state=seed) > 0, dtype="float32")


def test_large_inner_products_and_their_gradients():
    left, right = torch.randn(300, 70, requires_grad=True), torch.randn(901, 70, requires_grad=True)
    weights = torch.randn(300, 901)
    fast, plain = (
        (table, *torch.autograd.grad(table, (left, right), weights))
        for table in (inner_products(left, right), left @ right.T)
    )
    assert_close(fast, plain, rtol=1e-4, atol=1e-3)
    with FastProducts():
        routed = torch.matmul(left, right.T), torch.matmul(left[0], right.T)
    assert_close(routed, (plain[0], plain[0][0]), rtol=1e-4, atol=1e-3)


@pytest.fixture(scope="module", params=[True, False], ids=["kernel", "plain"])
def _entry_kernel(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layers_sparse, "_HAS_ENTRY_KERNEL", request.param and layers_sparse._HAS_ENTRY_KERNEL)
        yield


@pytest.mark.usefixtures("_entry_kernel")
@given(seeds, st.floats(0, 1))
def test_products_at_entries(seed, density):
    matrix = SparseMatrix.from_scipy(random_rows(5, 7, density, seed))
    left, right = (torch.randn(size, 3).double().requires_grad_() for size in (5, 7))
    assert_close(matrix.products_at_entries(left, right), (left @ right.T)[matrix.rows, matrix.columns])
    assert torch.autograd.gradcheck(matrix.products_at_entries, (left, right))


@given(seeds, st.floats(0, 0.3), st.floats(0.1, 100))
def test_conjugate_gradients_give_columns_of_the_inverse(seed, density, ridge):
    rows = random_rows(30, 50, density, seed)
    expected = np.linalg.inv((rows.T @ rows).toarray() + ridge * np.eye(50))[:, :40]
    found = inverse_gram_columns(SparseMatrix.from_scipy(rows), ridge, 40)
    np.testing.assert_allclose(found, expected, atol=1e-4 / ridge)


@given(seeds, st.integers(1, 40))
def test_a_sample_has_no_repeats_and_no_padding(seed, count):
    torch.manual_seed(seed)
    softmax = SampledSoftmax(torch.rand(31) ** -2, count)
    drawn = softmax.draw()
    assert len(drawn[drawn > 0].unique()) == min(count, 30) == pytest.approx(softmax.chances.sum().item())


def test_items_are_drawn_with_their_stated_chances():
    softmax = SampledSoftmax(torch.tensor([1.0, 100, 1, 2, 3, 4]), 3)
    assert_close(softmax.chances.float(), torch.tensor([0, 1, 0.2, 0.4, 0.6, 0.8]))
    shares = torch.cat([softmax.draw() for _ in range(4000)]).bincount() / 4000
    assert_close(shares, softmax.chances.float(), rtol=0, atol=0.03)


def test_links_give_items_the_votes_of_their_nearest_neighbours():
    rows = random_rows(200, 14, 0.3, 0)
    X = torch.tensor(rows.toarray())
    shrunk = X / (X.sum(0) + 5).sqrt()
    cosines = (
        shrunk.T @ (shrunk[:, :12] * X[:, :12].sum(1, keepdim=True).clamp_min(1) ** -0.1)
    ).fill_diagonal_(0)
    strengths = cosines**1.5 * (cosines >= cosines.topk(LINKS_PER_ITEM).values[:, -1:])
    expected = torch.nn.functional.normalize(X) @ strengths
    assert_close(
        ItemLinks(rows, 12).scores(Query(torch.arange(200), SparseMatrix.from_scipy(rows))), expected
    )


@given(seeds)
def test_the_closed_form_step_is_geoopts(seed):
    torch.manual_seed(seed)
    ours, theirs = UnitHyperboloid().double(), geoopt.Lorentz().double()
    x, gradients = lorentz.expmap0(torch.randn(4, 5).double() / 2, 1.0), torch.randn(2, 4, 6).double() / 200
    u, v = (theirs.egrad2rgrad(x, each.clone()) for each in gradients)
    assert_close(ours.egrad2rgrad(x, gradients[0].clone()), u)
    assert_close(ours.retr_transp(x, u, v), theirs.retr_transp(x, u, v), rtol=1e-5, atol=1e-7)
