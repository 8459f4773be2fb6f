"""`start_from`: a training that begins with an earlier model's settings and weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from recbole_hyper.data.corpus import Corpus
from recbole_hyper.data.interactions import pair_keys
from recbole_hyper.errors import UserError
from recbole_hyper.models import catalogue
from recbole_hyper.models.carry_over import require_carriable
from recbole_hyper.models.trained import Trained
from recbole_hyper.serving.model_file import load_model
from recbole_hyper.settings.layering import combine
from recbole_hyper.settings.run import RunSettings

# It has less to learn, so by default it gets this share of the epochs.
_SHARE_OF_EPOCHS = 1 / 8


def earlier_model(layers: Sequence[Mapping[str, Any]]) -> Trained | None:
    values = combine(layers)
    if values.get("start_from") is None:
        return None
    if not isinstance(values["start_from"], str | Path):
        raise UserError(
            "start_from is the path of a run's folder or a model file. Save the model, and give that."
        )
    earlier = load_model(Path(values["start_from"]).expanduser(), model=values.get("model")).trained
    require_carriable(earlier)
    return earlier


def inherited_settings(earlier: Trained) -> dict[str, Any]:
    """They lie below the user's own."""
    config = earlier.config
    epochs = catalogue.training_defaults(config.model_class).get("epochs", RunSettings().epochs)
    return earlier.resolved_settings() | {
        "model": config.settings.model,
        "format_version": config.settings.format_version,
        "merge_domains": config.settings.merge_domains,
        "epochs": max(round(epochs * _SHARE_OF_EPOCHS), 1),
    }


def with_learned_rows(corpus: Corpus, earlier: Trained | None) -> Corpus:
    """Marks the target rows that the earlier model has learned from, which no split may hold out."""
    if earlier is None:
        return corpus
    target, learned = corpus.data.target, earlier.learned.target
    users, items = learned.users.numbers(target.users.names), learned.items.numbers(target.items.names)
    return replace(corpus, is_learned=learned.contains(pair_keys(users[target.user], items[target.item])))
