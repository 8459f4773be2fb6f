"""`register`, which lets RecBole find our models by name."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import recbole_hyper
from recbole_hyper.integration import fixes
from recbole_hyper.integration.registry import register_models
from recbole_hyper.models.catalogue import MODELS


def register() -> None:
    """Let RecBole and RecBole-CDR find our models by name, with their trainers, loaders and defaults.

    A name that either of them already has keeps its meaning.
    """
    register_models(MODELS.values())
    _run_two_domains_ourselves()


@functools.cache
def _run_two_domains_ourselves() -> None:
    """RecBole's pipeline has one domain, so its `run_recbole` hands a two-domain model to `run`."""

    def wrapper(stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def run_recbole(
            model: Any = None,
            dataset: str | None = None,
            config_file_list: Sequence[str] | None = None,
            config_dict: Mapping[str, Any] | None = None,
            *others: Any,
            **options: Any,
        ) -> Any:
            ours = MODELS.get(getattr(model, "__name__", model))
            if ours is None or ours.capabilities.domains != "two":
                return stock(model, dataset, config_file_list, config_dict, *others, **options)
            settings = {**(config_dict or {}), **({"dataset": dataset} if dataset else {})}
            # Looked up only now, since a stock RecBole-CDR stack lacks the libraries that `run` needs.
            result = recbole_hyper.run(model, config_file_list, **settings)
            return {
                "best_valid_score": result["valid"].get(result["chosen_by"]),
                "valid_score_bigger": True,
                "best_valid_result": result["valid"],
                "test_result": result["test"],
            }

        return run_recbole

    fixes.wrap_quick_start("run_recbole", wrapper)
