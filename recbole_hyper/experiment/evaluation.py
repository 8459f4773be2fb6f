"""Rank held-out rows in batches of bounded size."""

from typing import Any

import torch

from recbole_hyper import processes
from recbole_hyper.data.loaders import HeldOutLoader
from recbole_hyper.integration.any_model import score_items
from recbole_hyper.integration.metrics import Ranking, mean_metric
from recbole_hyper.layers.ranking import top_candidates, top_unseen


@torch.no_grad()
def rank(model: Any, loader: HeldOutLoader, k: int) -> Ranking:
    """Each held-out user's top k. Several processes take turns at the batches."""
    model.eval()
    n_items = loader.known.width
    lists = []
    for users in loader.user_batches[processes.rank() :: processes.count()]:
        known = loader.known[users]
        candidates = None if loader.candidates is None else loader.candidates[users]
        if loader.held_out.users_are_new:
            source = None if loader.source_histories is None else loader.source_histories[users]
            scores = model.history_scores(known, source)
        else:
            scores = score_items(model, users, n_items, candidates)
        lists.append(
            (top_unseen(scores, known, k) if candidates is None else top_candidates(scores, candidates, k))[1]
        )
    if processes.count() > 1:
        shares = processes.gathered([each.cpu() for each in lists])
        turns = (divmod(number, len(shares)) for number in range(len(loader)))
        lists = [shares[owner][turn].to(loader.users.device) for turn, owner in turns]
    items = torch.cat([torch.nn.functional.pad(each, (0, k - each.shape[1])) for each in lists])
    hits = loader.positives.contains(loader.users[:, None], items)
    users = loader.held_out.users
    return Ranking(users, items.cpu().numpy(), hits.cpu().numpy(), loader.held_out.n_relevant[users])


def evaluate(
    config: Any, model: Any, loader: HeldOutLoader, metrics: list[str]
) -> tuple[dict[str, float], Ranking]:
    """The mean of these metrics at each configured cut-off, and the ranking behind them."""
    ranking = rank(model, loader, max(config["topk"]))
    item_counts = loader.dataset.rows.getnnz(axis=0)[: loader.known.width]
    means = [mean_metric(config, name, ranking, item_counts) for name in metrics]
    return {key: value for each in means for key, value in each.items()}, ranking
