"""Follow a run epoch by epoch: with a callback, or in TensorBoard."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import TypedDict

from recbole_hyper import processes
from recbole_hyper.experiment.folder import new_folder
from recbole_hyper.integration.config import Config


class Epoch(TypedDict):
    """What `on_epoch` is given."""

    # "training", and then "retrain" or "refit" while it learns again from more rows.
    stage: str
    # Counted from 1 in each stage.
    epoch: int
    loss: float
    # The time spent in training so far.
    seconds: float
    # The validation metric's name, and its value if this epoch was validated.
    metric: str
    valid: float | None
    curvature: dict[str, float]


OnEpoch = Callable[[Epoch], object]


def listeners_of(config: Config, on_epoch: OnEpoch | None, stack: ExitStack) -> list[OnEpoch]:
    """Among several processes, only the first is listened to."""
    if not processes.is_leader():
        return []
    listeners = [] if on_epoch is None else [on_epoch]
    if (parent := config.settings.tensorboard) is None:
        return listeners
    from torch.utils.tensorboard import SummaryWriter  # slow to import

    folder = new_folder(parent, f"{config['model']}-seed{config.settings.seed}")
    writer = stack.enter_context(SummaryWriter(str(folder)))

    def write(epoch: Epoch) -> None:
        values = {"loss": epoch["loss"], f"validation {epoch['metric']}": epoch["valid"]}
        values |= {f"curvature of the {domain}": c for domain, c in epoch["curvature"].items()}
        for name, value in values.items():
            if value is not None:
                writer.add_scalar(f"{epoch['stage']}/{name}", value, epoch["epoch"])
        writer.flush()

    return [*listeners, write]
