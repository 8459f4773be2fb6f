"""Optimisers for models that mix Euclidean and manifold parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from recbole_hyper.geometry._geoopt import geoopt


def optimizers_for(parameters: list[nn.Parameter], config: Any) -> list[torch.optim.Optimizer]:
    """Adam or SGD: Riemannian for manifold parameters, fused for the rest. Empty for other learners."""
    options = {"lr": config["learning_rate"], "weight_decay": config["weight_decay"]}
    euclidean: Any
    if config["learner"].lower() in ("adam", "radam"):
        euclidean, riemannian = torch.optim.Adam, geoopt.optim.RiemannianAdam
    elif config["learner"].lower() in ("sgd", "rsgd"):
        euclidean, riemannian = torch.optim.SGD, geoopt.optim.RiemannianSGD
        options["momentum"] = config["momentum"] or 0.0
    else:
        return []
    curved = [each for each in parameters if isinstance(each, geoopt.ManifoldParameter)]
    flat = [each for each in parameters if not isinstance(each, geoopt.ManifoldParameter)]
    optimizers = [euclidean(flat, fused=True, **options)] if flat else []
    return [*optimizers, riemannian(curved, **options)] if curved else optimizers


class OptimizerGroup:
    """Several optimisers behind the interface of one, with an optional moving average of the weights.

    With `averaging`, the model holds the average except inside `training()`. So whatever evaluates
    or saves it between epochs needs to know nothing of this.
    """

    def __init__(self, members: list[torch.optim.Optimizer], averaging: float = 0.0) -> None:
        self.members, self.averaging = members, averaging
        self.steps = 0
        self._averaged = (
            [each for group in self.param_groups for each in group["params"]] if averaging else []
        )
        self._set_aside: list[Tensor] = [each.detach().clone() for each in self._averaged]

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for member in self.members for group in member.param_groups]

    @contextmanager
    def training(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def zero_grad(self) -> None:
        for member in self.members:
            member.zero_grad()

    def step(self) -> None:
        for member in self.members:
            member.step()
        self.steps += 1
        # The window starts short, or the average would stay near the initial weights on small data.
        rate = max(1 - self.averaging, 2 / (self.steps + 1))
        for average, parameter in zip(self._set_aside, self._averaged, strict=True):
            average.lerp_(parameter.detach(), rate)

    def state_dict(self) -> dict[str, Any]:
        members = [member.state_dict() for member in self.members]
        return {"members": members, "steps": self.steps, "set_aside": self._set_aside}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for member, member_state in zip(self.members, state["members"], strict=True):
            member.load_state_dict(member_state)
            if isinstance(member, geoopt.optim.RiemannianAdam):
                for each in member.state.values():  # torch has made a float32 of the count
                    each["step"] = int(each["step"])
        self.steps = state["steps"]
        for own, saved in zip(self._set_aside, state["set_aside"], strict=True):
            own.copy_(saved)

    def _swap(self) -> None:
        for index, parameter in enumerate(self._averaged):
            parameter.data, self._set_aside[index] = self._set_aside[index], parameter.data
