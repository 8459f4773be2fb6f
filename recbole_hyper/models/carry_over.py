"""Begin a model from an earlier one's weights, on data that may have other users and items."""

import numpy as np
import pandas as pd
import torch
from torch import nn

from recbole_hyper.errors import UserError
from recbole_hyper.models.base import Model
from recbole_hyper.models.trained import Trained


def require_carriable(earlier: Trained) -> None:
    name = earlier.config["model"]
    if earlier.capabilities.is_solved:
        raise UserError(
            f"{name} is solved at once, so it has no weights to start from. Leave out start_from."
        )
    if not _row_ids(earlier):
        raise UserError(
            f"{name} does not say which of its weights belong to which user or item, so they cannot be "
            "carried over to other data. Leave out start_from, or use a model such as PolarAE."
        )


@torch.no_grad()
def carry_over(earlier: Trained, later: Trained, *, new_rows_at_zero: bool = False) -> None:
    """The rows of a new id keep their initial values, or else become zeros, which add nothing to a sum."""
    weights = dict(earlier.model.named_parameters())
    ids_before, ids_now = _row_ids(earlier), _row_ids(later)
    for name, parameter in later.model.named_parameters():
        if (weight := weights.get(name)) is None:  # such as those of tags, which were not given then
            if new_rows_at_zero:
                parameter.zero_()
            continue
        if weight.shape[name in ids_now :] != parameter.shape[name in ids_now :]:
            raise UserError(
                f"start_from has another shape of {name} than these settings give. Keep its sizes."
            )
        if name not in ids_now:
            parameter.copy_(weight)
            continue
        places = torch.from_numpy(pd.Index(ids_before[name]).get_indexer(pd.Index(ids_now[name])))
        if new_rows_at_zero:
            parameter.zero_()
        parameter[places >= 0] = weight[places[places >= 0]].to(parameter.device)
    later.model.eval()


def _row_ids(trained: Trained) -> dict[str, np.ndarray]:
    model, learned = trained.model, trained.learned
    if isinstance(model, Model):
        return model.row_ids()
    # RecBole's own factor models keep all that they know of an id in these two tables.
    tables = {name: each for name, each in model.named_modules() if isinstance(each, nn.Embedding)}
    if tables.keys() != {"user_embedding", "item_embedding"} or trained.config.settings.merge_domains:
        return {}
    return {
        "user_embedding.weight": learned.users.names[: tables["user_embedding"].num_embeddings],
        "item_embedding.weight": learned.items.names,
    }
