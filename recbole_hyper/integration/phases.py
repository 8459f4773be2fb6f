"""The phases in which a model trains, for those that have several."""

from typing import Any

from recbole_hyper.integration.capabilities import capabilities_of
from recbole_hyper.integration.config import Config

# Each phase's name, and its greatest number of epochs.
Phases = list[tuple[str, int]]

_RACT_ACTOR, _RACT_CRITIC, _RACT_LAST = "actor_pretrain", "critic_pretrain", "finetune"


def planned_phases(config: Config) -> Phases:
    phases = config.settings.phases
    if config.capabilities.is_solved:
        return [("TARGET", 1)]
    if config.capabilities.domains == "two":
        return phases
    epochs = max(count for _, count in phases)
    # RecBole's users run RaCT three times by hand. Formats before 3 ran only its first stage.
    if config["train_stage"] == _RACT_ACTOR and config.settings.format_version > 2:
        before = min(config["pretrain_epochs"], epochs)
        return [(_RACT_ACTOR, before), (_RACT_CRITIC, before), (_RACT_LAST, epochs)]
    return [("TARGET", epochs)]


def begin_phase(model: Any, name: str) -> None:
    if capabilities_of(model).domains == "two":
        model.set_phase(name)
    elif name in (_RACT_ACTOR, _RACT_CRITIC, _RACT_LAST):
        model.train_stage = name
        model.requires_grad_(name != _RACT_CRITIC)
        model.critic_net.requires_grad_(name == _RACT_CRITIC)


def is_validated(model: Any, name: str) -> bool:
    """Not if the phase cannot move the target's scores. DCDCSR has none while it learns its mapping."""
    learns_a_mapping = name == "BOTH" and any(each.__name__ == "DCDCSR" for each in type(model).__mro__)
    return name not in ("SOURCE", _RACT_CRITIC) and not learns_a_mapping
