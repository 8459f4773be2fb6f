import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from torch.testing import assert_close

from recbole_hyper.layers.propagation import Propagation
from recbole_hyper.layers.sparse import SparseMatrix

matrices = st.builds(
    lambda height, width, density, seed: sparse.random(
        height, width, density, random_state=seed, dtype="float32"
    ),
    st.integers(1, 9),
    st.integers(1, 9),
    st.floats(0, 1),
    st.integers(0, 1000),
)


def dense(matrix):
    return matrix @ torch.eye(matrix.width)


@given(matrices)
def test_every_operation_equals_its_dense_form(matrix):
    ours, expected = SparseMatrix.from_scipy(matrix), torch.tensor(matrix.toarray())
    height, width = expected.shape
    rows, factors = torch.randint(height, (12,)), torch.rand(height)
    assert_close(dense(ours), expected)
    assert_close(dense(ours.transposed), expected.T)
    assert_close(dense(ours[rows]), expected[rows])
    assert_close(dense(ours.where(ours.values > 0.5)), expected * (expected > 0.5))
    assert_close(dense(ours.scale_rows(factors)), expected * factors[:, None])
    assert_close(ours.row_norms(), expected.norm(dim=1))
    assert_close(ours.to_mask(), expected > 0)
    assert_close(ours.contains(torch.arange(height)[:, None], torch.arange(width)), expected > 0)
    assert torch.autograd.gradcheck(ours.__matmul__, torch.randn(width, 2).double().requires_grad_())


def test_drawn_columns_cover_exactly_the_rows_entries():
    matrix = SparseMatrix.from_scipy(sparse.csr_matrix([[1, 1, 0, 0], [0, 1, 1, 1], [1, 0, 0, 0]]))
    assert set(matrix.draw_columns(torch.ones(100, dtype=torch.int64)).tolist()) == {1, 2, 3}


def test_folding_in_a_history_equals_propagation_for_a_user_with_no_embedding():
    rows = sparse.csr_matrix(sparse.random(6, 9, 0.4, random_state=0) > 0, dtype="float32")
    propagate = Propagation(rows, (0.5, 1, 0.2, 3), (0.5, 0.2))
    nodes = torch.randn(15, 4)
    folded = propagate.fold_in(SparseMatrix.from_scipy(rows), propagate.item_messages(nodes))
    assert_close(folded, propagate(nodes)[:6] - 0.5 * nodes[:6])
