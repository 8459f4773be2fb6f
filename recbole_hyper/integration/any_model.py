"""Score, copy and restore any RecBole model through the interface that they all share."""

from contextlib import nullcontext
from typing import Any

import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor

from recbole_hyper.layers.products import FastProducts
from recbole_hyper.layers.sparse import SparseMatrix

# Some models expand every pair to a large tensor, so this is RecBole's own default.
_PAIRS_PER_CALL = 4096
_BESIDE_WEIGHTS = "other_parameter."


def score_items(model: Any, users: Tensor, n_items: int, needed: SparseMatrix | None = None) -> Tensor:
    """A users × items table of target scores. With `needed`, other entries may be left at 0."""
    user_field = getattr(model, "TARGET_USER_ID", None) or model.USER_ID
    item_field = getattr(model, "TARGET_ITEM_ID", None) or model.ITEM_ID
    if type(model).full_sort_predict is not AbstractRecommender.full_sort_predict:
        with FastProducts() if type(model).__module__.startswith("recbole.") else nullcontext():
            scores = model.full_sort_predict(Interaction({user_field: users}))
        return scores.reshape(len(users), -1)[:, :n_items].to(users.device, torch.float32)
    scores = torch.zeros(len(users), n_items, device=users.device)
    if needed is None:
        entries = torch.arange(scores.numel(), device=users.device)
    else:
        entries = needed.rows * n_items + needed.columns
    for chunk in entries.split(_PAIRS_PER_CALL):
        pairs = Interaction({user_field: users[chunk // n_items], item_field: chunk % n_items})
        scores.view(-1)[chunk] = model.predict(pairs).reshape(-1).to(scores)
    return scores


def copy_weights(model: AbstractRecommender) -> dict[str, Tensor]:
    """What training changes: the state dict, and the tensors that the model keeps beside it."""
    others = {_BESIDE_WEIGHTS + name: value for name, value in model.other_parameter().items()}
    return {
        name: value.detach().as_subclass(Tensor).clone(memory_format=torch.contiguous_format)
        for name, value in (model.state_dict() | others).items()
        if isinstance(value, Tensor)
    }


def restore_weights(model: AbstractRecommender, weights: dict[str, Tensor]) -> None:
    model.load_state_dict(
        {name: value for name, value in weights.items() if not name.startswith(_BESIDE_WEIGHTS)}
    )
    for name, current in model.other_parameter().items():
        if (saved := weights.get(_BESIDE_WEIGHTS + name)) is not None:
            setattr(model, name, saved.to(model.device, copy=True))
        elif isinstance(current, Tensor):  # a cache of scores, made from other weights
            setattr(model, name, None)
