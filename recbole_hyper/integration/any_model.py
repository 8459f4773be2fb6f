"""Score, copy and restore any RecBole model through the interface that they all share."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor, nn

from recbole_hyper.layers.products import FastProducts
from recbole_hyper.layers.scoring import Query

# Some models expand every pair to a large tensor, so this is RecBole's own default.
_PAIRS_PER_CALL = 4096
_BESIDE_WEIGHTS = "other_parameter."


@dataclass(frozen=True)
class RecBoleScorer:
    """A model that is not ours. It knows users by number alone."""

    model: Any
    n_items: int

    def scores(self, query: Query) -> Tensor:
        model, users, n_items = self.model, query.users, self.n_items
        user_field = getattr(model, "TARGET_USER_ID", None) or model.USER_ID
        item_field = getattr(model, "TARGET_ITEM_ID", None) or model.ITEM_ID
        if type(model).full_sort_predict is not AbstractRecommender.full_sort_predict:
            with FastProducts() if type(model).__module__.startswith("recbole.") else nullcontext():
                scores = model.full_sort_predict(Interaction({user_field: users}))
            return scores.reshape(len(users), -1)[:, :n_items].to(users.device, torch.float32)
        scores = torch.zeros(len(users), n_items, device=users.device)
        if query.candidates is None:
            entries = torch.arange(scores.numel(), device=users.device)
        else:
            entries = query.candidates.rows * n_items + query.candidates.columns
        for chunk in entries.split(_PAIRS_PER_CALL):
            pairs = Interaction({user_field: users[chunk // n_items], item_field: chunk % n_items})
            scores.view(-1)[chunk] = model.predict(pairs).reshape(-1).to(scores)
        return scores


def copy_weights(model: Any) -> dict[str, Tensor]:
    """What training changes: the state dict, and the tensors that the model keeps beside it."""
    others = {_BESIDE_WEIGHTS + name: value for name, value in model.other_parameter().items()}
    return {
        name: value.detach().as_subclass(Tensor).clone(memory_format=torch.contiguous_format)
        for name, value in (model.state_dict() | others).items()
        if isinstance(value, Tensor)
    }


def restore_weights(model: Any, weights: dict[str, Tensor]) -> None:
    model.load_state_dict(
        {name: value for name, value in weights.items() if not name.startswith(_BESIDE_WEIGHTS)}
    )
    for name, current in model.other_parameter().items():
        if (saved := weights.get(_BESIDE_WEIGHTS + name)) is not None:
            setattr(model, name, saved.to(model.device, copy=True))
        elif isinstance(current, Tensor):  # a cache of scores, made from other weights
            setattr(model, name, None)


def solves_when_built(model_class: type) -> bool:
    """Whether it is one of RecBole's that do all their learning in the constructor."""
    names = ("ADMMSLIM", "AsymKNN", "EASE", "ItemKNN", "NCEPLRec", "SLIMElastic")
    return model_class.__module__.startswith("recbole.") and model_class.__name__ in names


def solution_of(model: nn.Module) -> dict[str, object]:
    """What such a model has found: its plain attributes, apart from the device."""
    return {
        name: value
        for name, value in vars(model).items()
        if name[0] != "_" and name not in ("device", "logger")
    }


def with_solution(model_class: Any, solution: dict[str, object], device: torch.device) -> nn.Module:
    """Such a model, without running its constructor."""
    model = model_class.__new__(model_class)
    AbstractRecommender.__init__(model)
    vars(model).update(solution, device=device)
    return model
