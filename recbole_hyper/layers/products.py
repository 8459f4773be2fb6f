"""The dense product behind every table of scores."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and "AVX" in torch.backends.cpu.get_cpu_capability()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")  # private, so any release may drop it
)
# Below this many multiplications, setting up oneDNN's kernel costs more than it saves.
_LARGE = 2**23


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T`. Torch's default library runs it at half of oneDNN's speed on AMD processors."""
    suits = _HAS_ONEDNN and left.is_cpu and left.dtype == right.dtype == torch.float32
    return _Products.apply(left, right) if suits and len(left) * right.numel() >= _LARGE else left @ right.T


class FastProducts(TorchFunctionMode):
    """Within it, `torch.matmul` of two matrices is `inner_products`. It is how RecBole's models score."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_product = function is torch.matmul and not kwargs
        if is_product and all(each.dim() == 2 and each.layout == torch.strided for each in args):
            return inner_products(args[0], args[1].T)
        return function(*args, **kwargs or {})


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        # The operator that torch's own compiler uses for a linear layer.
        return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        left, right = ctx.saved_tensors
        return inner_products(gradient, right.T), inner_products(left.T, gradient.T).T
