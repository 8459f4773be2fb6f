"""Loaders that build batches on the model's device, and that stock trainers accept."""

import enum
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from recbole.data.dataloader import FullSortEvalDataLoader
from recbole.data.interaction import Interaction
from recbole.utils import InputType
from torch import Tensor

from recbole_hyper import processes
from recbole_hyper.data.held_out import HeldOut
from recbole_hyper.data.sampler import NegativeSampler, item_weights
from recbole_hyper.errors import UserError
from recbole_hyper.integration.config import Config
from recbole_hyper.integration.datasets import CrossDomainDataset, DomainDataset
from recbole_hyper.layers.ranking import users_per_batch
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.settings.run import epoch_steps

_DISTINCT = "distinct_"


class ShuffledLoader:
    """Batches of some columns, in a new order at each pass. Several processes share each batch."""

    def __init__(self, config: Config, dataset: Any, columns: dict[str, Tensor], batch_size: int) -> None:
        self.dataset, self.device = dataset, config["device"]
        size = len(next(iter(columns.values())))
        shares = max(1, min(processes.count(), size))
        self._steps = min(epoch_steps(size, batch_size, config["max_epoch_steps"]), size // shares)
        own = slice(processes.rank() % shares, None, shares)
        self._columns = {field: values[own].contiguous().to(self.device) for field, values in columns.items()}
        self._size = len(range(size)[own])

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Iterator[Interaction]:
        for rows in self._shuffled_rows():
            yield self.complete(
                {field: values.index_select(0, rows) for field, values in self._columns.items()}
            )

    def get_model(self, model: Any) -> None:
        """Named as in RecBole, whose trainer calls it for dynamic sampling."""
        self._model = model

    def _shuffled_rows(self) -> tuple[Tensor, ...]:
        # Batches of even size: a last one of a few rows would be a noisy step at the full learning rate.
        return torch.randperm(self._size, device=self.device).tensor_split(len(self))

    def complete(self, batch: dict[str, Tensor]) -> Interaction:
        return Interaction(batch)


class UserBatch(Interaction):
    """Users, with the number of entries that they have in the model's `histories`."""

    def __init__(self, columns: dict[str, Tensor], histories: SparseMatrix, n_entries: int) -> None:
        super().__init__(columns)
        self.histories, self.n_entries = histories, n_entries

    def to(self, device: torch.device, selected_field: None = None) -> "UserBatch":
        return self


def histories_in(batch: Interaction, user_field: str, histories: SparseMatrix) -> SparseMatrix:
    """The histories of a batch's users, in the order of their numbers."""
    if isinstance(batch, UserBatch) and batch.histories is histories:
        return histories.take(batch[user_field].sort().values, batch.n_entries)
    return histories[batch[user_field].unique()]  # a stock loader's batches are rows, in which users repeat


class UserLoader(ShuffledLoader):
    """Batches of the users who have rows. It counts their entries once an epoch, so that no step must."""

    _model: Any = None

    def __init__(self, config: Config, dataset: DomainDataset) -> None:
        users = torch.from_numpy(np.flatnonzero(dataset.rows.getnnz(axis=1)))
        super().__init__(config, dataset, {dataset.uid_field: users}, config["train_batch_size"])

    def __len__(self) -> int:
        return min(self._steps, getattr(self._model, "most_epoch_steps", None) or self._steps)

    def __iter__(self) -> Iterator[Interaction]:
        histories, field = getattr(self._model, "histories", None), self.dataset.uid_field
        if not isinstance(histories, SparseMatrix):
            return super().__iter__()
        batches = [self._columns[field][rows] for rows in self._shuffled_rows()]
        sizes = torch.stack([histories.counts[users].sum() for users in batches]).tolist()
        return (
            UserBatch({field: users}, histories, size) for users, size in zip(batches, sizes, strict=True)
        )


class InteractionLoader(ShuffledLoader):
    """Rows with sampled negatives, laid out as RecBole's `TrainDataLoader` lays them out."""

    def __init__(self, config: Config, dataset: DomainDataset) -> None:
        self._sampling = sampling = config["train_neg_sample_args"]
        self._is_pointwise = config["MODEL_INPUT_TYPE"] == InputType.POINTWISE
        # A model that shares a batch's first negatives among all rows never looks at the others.
        self._most_negatives = config["shared_negatives"] or None
        self._sampler, self._copies = None, 1
        if sampling["distribution"] != "none":
            weights = item_weights(
                dataset.rows, dataset.item_numbers, sampling["distribution"], sampling["alpha"]
            )
            self._sampler = NegativeSampler(dataset.rows, weights, config["device"])
            self._copies = sampling["sample_num"] + self._is_pointwise
        batch_size = max(config["train_batch_size"] // self._copies, 1)
        super().__init__(config, dataset, dataset.inter_feat.interaction, batch_size)

    def complete(self, batch: dict[str, Tensor]) -> Interaction:
        if self._sampler is None:
            return Interaction(batch)
        user, item, count = self.dataset.uid_field, self.dataset.iid_field, self._sampling["sample_num"]
        negatives = self._negatives(self._sampler, batch[user].repeat(count)[: self._most_negatives])
        if self._is_pointwise:
            items = torch.cat([batch[item], negatives])
            extra = {
                self.dataset.label_field: (
                    torch.arange(len(items), device=self.device) < len(batch[item])
                ).float()
            }
        else:
            items, extra = batch[item].repeat(count), {self.dataset.neg_prefix + item: negatives}
        return Interaction({user: batch[user].repeat(self._copies), item: items, **extra})

    def _negatives(self, sampler: NegativeSampler, users: Tensor) -> Tensor:
        if not self._sampling["dynamic"]:
            return sampler.sample(users)
        users = users.repeat(self._sampling["candidate_num"], 1)
        candidates = sampler.sample(users)
        pairs = Interaction(
            {self.dataset.uid_field: users.flatten(), self.dataset.iid_field: candidates.flatten()}
        )
        self._model.eval()
        with torch.no_grad():
            hardest = self._model.predict(pairs).view_as(users).argmax(0, keepdim=True)
        self._model.train()
        return candidates.gather(0, hardest)[0]


class GroupedLoader(InteractionLoader):
    """Its batches hold all rows of some users, and name those users. Work on a user is then done once."""

    def __init__(self, config: Config, dataset: DomainDataset) -> None:
        super().__init__(config, dataset)
        self._rows = SparseMatrix.from_scipy(dataset.rows, self.device)
        users = self._rows.counts.nonzero().squeeze(1)
        shares = min(processes.count(), len(users))
        self._users = users[processes.rank() % shares :: shares]
        self._size, self._steps = len(self._users), min(self._steps, len(users) // shares)

    def __iter__(self) -> Iterator[Interaction]:
        batches = [self._users[places].sort().values for places in self._shuffled_rows()]
        sizes = torch.stack([self._rows.counts[users].sum() for users in batches]).tolist()
        return map(self._batch, batches, sizes)

    def _batch(self, users: Tensor, size: int) -> Interaction:
        rows, user_field = self._rows.take(users, size), self.dataset.uid_field
        # Shuffled, since the first rows' negatives may be shared by all.
        order = torch.randperm(size, device=self.device)
        batch = self.complete(
            {user_field: users[rows.rows[order]], self.dataset.iid_field: rows.columns[order]}
        )
        batch[_DISTINCT + user_field] = users
        return batch


def distinct_users_in(batch: Interaction, user_field: str) -> Tensor:
    """In order. To find them in a stock loader's batch, a step must wait for the device."""
    named = _DISTINCT + user_field
    return batch[named] if named in batch else batch[user_field].unique()


def rows_loader(config: Config, dataset: DomainDataset) -> InteractionLoader:
    return (GroupedLoader if config["batch_by_user"] else InteractionLoader)(config, dataset)


class CrossDomainLoader:
    """Serves RecBole-CDR's four phases. A joint epoch covers both domains: the smaller one starts over."""

    def __init__(self, config: Config, dataset: CrossDomainDataset) -> None:
        self.dataset = dataset
        self.source_dataloader = rows_loader(config, dataset.source_domain_dataset)
        self.target_dataloader = rows_loader(config, dataset.target_domain_dataset)
        n_shared = dataset.num_overlap_user if dataset.num_overlap_user > 1 else dataset.num_overlap_item
        shared = {dataset.overlap_id_field: torch.arange(1, n_shared)[:, None]}
        self.overlap_dataloader = ShuffledLoader(config, dataset, shared, config["overlap_batch_size"])
        self.set_mode("BOTH")

    def set_mode(self, phase: str | enum.Enum) -> None:
        """Choose SOURCE, TARGET, BOTH or OVERLAP, by name or by RecBole-CDR's enum."""
        name = phase if isinstance(phase, str) else phase.name
        parts = ["source", "target"] if name == "BOTH" else [name.lower()]
        self._active: list[ShuffledLoader] = [getattr(self, f"{part}_dataloader") for part in parts]

    def __len__(self) -> int:
        return max(map(len, self._active))

    def __iter__(self) -> Iterator[Interaction]:
        # Each first pass begins here, so that no step waits for its set-up.
        endless = [
            itertools.chain(iter(loader), itertools.chain.from_iterable(itertools.repeat(loader)))
            for loader in self._active
        ]
        return (
            Interaction({field: batch[field] for batch in batches for field in batch})
            for batches in itertools.islice(zip(*endless, strict=True), len(self))
        )


class HeldOutLoader(FullSortEvalDataLoader):
    """Held-out rows in the form that a stock trainer evaluates. With candidates, all else is history."""

    def __init__(self, config: Config, dataset: DomainDataset, held_out: HeldOut) -> None:
        # The parent's constructor is skipped: it would build two Python sets for each user.
        self._dataset, self.held_out = dataset, held_out
        self.users = torch.from_numpy(held_out.users).to(config["device"])
        self.positives = SparseMatrix.from_scipy(held_out.positives, config["device"])
        self.known = SparseMatrix.from_scipy(held_out.known, config["device"])
        candidates = held_out.candidates
        self.candidates = (
            None if candidates is None else SparseMatrix.from_scipy(candidates, config["device"])
        )
        self._has_absent_users = (
            bool(config.settings.eval_args.split.strong) or (held_out.users >= dataset.user_num).any()
        )
        self.user_batches = self.users.split(users_per_batch(dataset.item_num)) if len(self.users) else ()

    def __len__(self) -> int:
        return len(self.user_batches)

    def __iter__(self) -> Iterator[tuple[Interaction, Any, Tensor, Tensor]]:
        if self._has_absent_users:
            raise UserError("A stock trainer cannot score users who are absent from training. Use `run`.")
        for users in self.user_batches:
            known, positives = self.known[users], self.positives[users]
            hidden = (
                (known.rows, known.columns) if self.candidates is None else ~self.candidates[users].to_mask()
            )
            yield Interaction({self._dataset.uid_field: users}), hidden, positives.rows, positives.columns


TrainLoader = ShuffledLoader | CrossDomainLoader


def train_loader(config: Config, dataset: DomainDataset | CrossDomainDataset) -> TrainLoader:
    """The kind of batches that the configured model trains on."""
    if isinstance(dataset, CrossDomainDataset):
        return CrossDomainLoader(config, dataset)
    return (UserLoader if config.capabilities.trains_on == "users" else rows_loader)(config, dataset)
