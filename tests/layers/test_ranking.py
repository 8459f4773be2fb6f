import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recbole_hyper.errors import DivergedError
from recbole_hyper.layers.ranking import top_k


@given(
    st.integers(0, 1000),
    st.integers(1, 3000),
    st.integers(1, 20),
    st.sampled_from([0, 2, 50, 1e6]),
    st.floats(0, 1),
)
def test_top_k_equals_a_stable_sort(seed, width, k, resolution, share_ruled_out):
    torch.manual_seed(seed)
    scores = (torch.randn(5, width) * resolution).round()
    scores[torch.rand(5, width) < share_ruled_out] = -torch.inf
    expected, columns = (each[:, :k] for each in scores.sort(descending=True, stable=True))
    best, found = top_k(scores, k)
    assert torch.equal(best, expected)
    assert torch.equal(found, columns * expected.isfinite())


@pytest.mark.parametrize("width", [20, 5000])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_scores_that_are_not_finite_are_never_ranked(width, bad):
    scores = torch.randn(3, width)
    scores[1, 17] = bad
    with pytest.raises(DivergedError, match="not finite"):
        top_k(scores, 3)
