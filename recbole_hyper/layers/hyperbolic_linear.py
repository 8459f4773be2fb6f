"""Linear layers on the Poincaré ball: x ↦ (W ⊗ x) ⊕ b."""

from typing import Any

import torch
from torch import Tensor, nn

from recbole_hyper.geometry import poincare
from recbole_hyper.geometry._geoopt import geoopt
from recbole_hyper.geometry.numerics import TINY, dot, norm
from recbole_hyper.layers.sparse import SparseMatrix


class Decoding:
    """A layer's output is `queries(codes) @ keys.T`. An item's key is its row of W, and then its bias."""

    def __init__(self, keys: Tensor) -> None:
        self.keys = keys

    def queries(self, codes: Tensor) -> Tensor:
        return torch.cat([codes, torch.ones_like(codes[:, :1])], dim=1)


class MobiusDecoding(Decoding):
    """(W ⊗ x) ⊕ b mixes Wx and b by two scalars for each row.

    Those need only ‖Wx‖², ⟨Wx, b⟩ and ‖b‖², which the keys' small Gram matrix gives without forming Wx.
    """

    def __init__(self, keys: Tensor, c: float) -> None:
        super().__init__(keys)
        self.c, self.gram = c, _Gram.apply(keys)

    def queries(self, codes: Tensor) -> Tensor:
        mapped, with_bias = (codes @ self.gram[:-1]).split([codes.shape[1], 1], dim=1)
        squared = dot(mapped, codes).clamp_min(TINY)
        scale = poincare.matvec_scale(norm(codes), squared.sqrt(), self.c)
        a, b = poincare.add_scales(scale.square() * squared, scale * with_bias, self.gram[-1, -1], self.c)
        return torch.cat([a * scale * codes, b], dim=1)


class AmplifiedDecoding(Decoding):
    """Another's output times `gain`, plus a fixed bias. So a layer can stay well inside the ball."""

    def __init__(self, inner: Decoding, gain: float, biases: Tensor) -> None:
        super().__init__(torch.cat([inner.keys, biases[:, None]], dim=1))
        self._inner, self._gain = inner, gain

    def queries(self, codes: Tensor) -> Tensor:
        return super().queries(self._gain * self._inner.queries(codes))


class _Gram(torch.autograd.Function):
    """XᵀX. Autograd would not see that its backward pass is one product instead of two."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        ctx.save_for_backward(matrix)
        return matrix.T @ matrix

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return ctx.saved_tensors[0] @ (gradient + gradient.T)


class Linear(nn.Module):
    """A Euclidean layer between the catalogue and a narrow code. `weight` has one row for each item."""

    def __init__(self, n_items: int, code_size: int, init_std: float, *, encodes: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(n_items, code_size) * init_std)
        self.bias = nn.Parameter(torch.zeros(code_size if encodes else n_items))

    def encode(self, inputs: SparseMatrix, weight: Tensor) -> Tensor:
        """Map rows over the catalogue to codes, by its own `weight` or one that stands in for it."""
        return inputs @ weight + self.bias

    def decoding(self, weight: Tensor, bias_scale: float = 1.0) -> Decoding:
        """The way from codes back to the catalogue."""
        return Decoding(torch.cat([weight, bias_scale * self.effective_bias()[:, None]], dim=1))

    def effective_bias(self) -> Tensor:
        return self.bias


class HypLinear(Linear):
    """The bias is a Euclidean parameter, mapped to the ball on use."""

    def __init__(self, n_items: int, code_size: int, init_std: float, c: float, *, encodes: bool) -> None:
        super().__init__(n_items, code_size, init_std, encodes=encodes)
        self.c = c

    def encode(self, inputs: SparseMatrix, weight: Tensor) -> Tensor:
        """Map rows to the ball by Exp, and apply the layer."""
        lengths = inputs.row_norms().to(self.weight.dtype)[:, None]
        onto_ball = poincare.expmap0_scale(lengths, self.c)
        product = onto_ball * (inputs @ weight)
        product = product * poincare.matvec_scale(onto_ball * lengths, norm(product), self.c)
        return poincare.mobius_add(product, self.effective_bias(), self.c)

    def decoding(self, weight: Tensor, bias_scale: float = 1.0) -> Decoding:
        return MobiusDecoding(super().decoding(weight, bias_scale).keys, self.c)

    def effective_bias(self) -> Tensor:
        return poincare.expmap0(self.bias, self.c)


class MobiusLinear(HypLinear):
    """The bias is a point of the ball, for a Riemannian optimiser."""

    def __init__(self, n_items: int, code_size: int, init_std: float, c: float, *, encodes: bool) -> None:
        super().__init__(n_items, code_size, init_std, c, encodes=encodes)
        self.bias = geoopt.ManifoldParameter(self.bias.data, manifold=geoopt.PoincareBall(c))

    def effective_bias(self) -> Tensor:
        return self.bias
