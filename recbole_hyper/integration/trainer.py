"""RecBole's trainer, with Riemannian optimisers and a leaner epoch."""

import functools
import logging
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer
from recbole.utils import get_trainer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from recbole_hyper import processes
from recbole_hyper.errors import DivergedError
from recbole_hyper.integration.optimizers import OptimizerGroup, optimizers_for

Loss = Callable[[Interaction], Any]


class _Objective(nn.Module):
    """A model's loss as a `forward`, the only call that DistributedDataParallel watches."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.model = model
        # In some phases a model's loss has no parameter in it, and then no process would report back.
        self.anchor = nn.Parameter(torch.zeros((), device=device))

    def forward(self, loss: Loss, batch: Interaction) -> Tensor:
        return _total(loss(batch)) + 0 * self.anchor


class RiemannianTrainer(Trainer):
    """Keeps manifold parameters on their manifolds, and never waits for the device within an epoch."""

    after_step: Callable[[], None] | None = None

    def _build_optimizer(self, params: Iterable[nn.Parameter] | None = None) -> OptimizerGroup:
        parameters = list(self.model.parameters() if params is None else params)
        members = optimizers_for(parameters, self.config) or [super()._build_optimizer(params=parameters)]
        return OptimizerGroup(members, self.config["weight_averaging"] or 0.0)

    def _train_epoch(
        self,
        train_data: Iterable[Interaction],
        epoch_idx: int,
        loss_func: Loss | None = None,
        show_progress: bool = False,
    ) -> float:
        self.model.train()
        total = torch.zeros((), device=self.device)
        with self.optimizer.training():
            for batch in tqdm(train_data, desc=f"Train {epoch_idx:>5}") if show_progress else train_data:
                total += self.step(batch.to(self.device), loss_func)
        loss = sum(processes.gathered(total.item())) / processes.count()
        if not math.isfinite(loss):
            raise DivergedError(f"the loss of epoch {epoch_idx + 1} is {loss}")
        if processes.count() > 1:
            for buffer in self.model.buffers():
                torch.distributed.broadcast(buffer, 0)
        return loss

    def step(self, batch: Interaction, loss_func: Loss | None = None) -> Tensor:
        """Update the model on one batch, and return the loss."""
        self.optimizer.zero_grad()
        loss_func = loss_func or self.model.calculate_loss
        loss = self._shared_objective(loss_func, batch) if processes.count() > 1 else _total(loss_func(batch))
        loss.backward()
        if self.clip_grad_norm:
            nn.utils.clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
        self.optimizer.step()
        if self.after_step:
            self.after_step()
        return loss.detach().sum()

    @functools.cached_property
    def _shared_objective(self) -> nn.Module:
        objective = _Objective(self.model, self.device)
        return DistributedDataParallel(objective, broadcast_buffers=False, find_unused_parameters=True)

    @property
    def optimizers(self) -> dict[str, OptimizerGroup]:
        """All optimisers by attribute name. RecVAE's trainer switches `optimizer` between two others."""
        found = {name: each for name, each in vars(self).items() if isinstance(each, OptimizerGroup)}
        return {name: each for name, each in found.items() if name != "optimizer"} or found

    def run_epoch(self, train_data: Iterable[Interaction], epoch: int) -> float:
        """Train for one epoch, for callers that do not go through `fit`."""
        for optimizer in self.optimizers.values():
            for group in optimizer.param_groups:
                group["lr"] = self.learning_rate * self.config["learning_rate_decay"] ** epoch
        if hasattr(self.model, "e_step") and epoch % self.config["m_step"] == 0:
            self.model.e_step()  # NCL's trainer does this in `fit`
        return _total(self._train_epoch(train_data, epoch))


def _total(losses: Any) -> Any:
    return sum(losses) if isinstance(losses, tuple) else losses


class _FolderlessTrainer(RiemannianTrainer):
    """Only runs epochs. The stock constructor is skipped, since it makes folders for checkpoints and logs."""

    def __init__(self, config: Any, model: nn.Module) -> None:
        self.config, self.model, self.logger = config, model, logging.getLogger()
        for key in ("device", "learner", "learning_rate", "weight_decay", "clip_grad_norm"):
            setattr(self, key, config[key])
        self.enable_amp = self.enable_scaler = self.gpu_available = False
        self.optimizer = self._build_optimizer()


def folderless_trainer(config: Any, model: nn.Module) -> RiemannianTrainer:
    """A model with a trainer of its own in RecBole keeps that one's epochs."""
    special = get_trainer(config["MODEL_TYPE"], config["model"])
    if issubclass(RiemannianTrainer, special):
        return _FolderlessTrainer(config, model)
    return type(special.__name__, (special, _FolderlessTrainer), {})(config, model)
