"""Manifold alignment, the bridge between two hyperboloids of different curvature."""

import torch
from torch import Tensor, nn


class Alignment(nn.Module):
    """The maps A → B and B → B of the HCTS paper, each Exp_B(ReLU(W Log x)).

    Log undoes the Exp that made x, and all curvatures share the tangent space at the origin. So this
    takes and returns tangent vectors, and the receiving space applies Exp_B when it compares them.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        # From the identity, transfer acts on the directions that ranking uses, not on some others.
        self.sending = nn.Parameter(torch.eye(size))
        self.receiving = nn.Parameter(torch.eye(size))

    def send(self, tangent: Tensor) -> Tensor:
        """Map vectors of the domain that teaches. No gradient flows back to them."""
        return (tangent.detach() @ self.sending.T).relu()

    def receive(self, tangent: Tensor) -> Tensor:
        """Map vectors of the domain that learns."""
        return (tangent @ self.receiving.T).relu()
