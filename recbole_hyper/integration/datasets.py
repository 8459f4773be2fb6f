"""From `Data` to the dataset objects that RecBole's and RecBole-CDR's models expect, and back.

Ours hold training rows only, so no model can see a held-out row.
"""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType
from scipy import sparse

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.logs import Data, Source
from recbole_hyper.data.vocabulary import Vocabulary
from recbole_hyper.integration.config import AnyConfig, Config
from recbole_hyper.integration.id_ranges import Arranged, pooled_source


class AnyDataset(Protocol):
    """RecBole's, RecBole-CDR's or ours. A model only hands it on, to `data_of` and to its base class."""

    def inter_matrix(self) -> sparse.spmatrix: ...


class DomainDataset(Dataset):
    """One domain's rows, of which `users` and `items` are the numbers that it has, the padding among them."""

    data: Data

    def __init__(
        self, config: AnyConfig, log: Interactions, users: np.ndarray, items: np.ndarray, prefix: str = ""
    ) -> None:
        self.rows, self._prefix = log.matrix()[: users[-1] + 1], prefix
        self.item_numbers = items[1:]
        self._ids = ((users, log.users.names), (items, log.items.names))
        super().__init__(config)

    def _from_scratch(self) -> None:
        self._get_preset()
        self.uid_field, self.iid_field, self.label_field, self.time_field = (
            self._prefix + self.config[f"{name}_FIELD"] for name in ("USER_ID", "ITEM_ID", "LABEL", "TIME")
        )
        self.neg_prefix = self.config["NEG_PREFIX"]
        self.user_feat = self.item_feat = None
        self.feat_name_list = ["inter_feat"]
        self._sizes, columns = {}, {}
        entries = self.rows.tocoo()
        for field, (numbers, names), values in zip(
            (self.uid_field, self.iid_field), self._ids, (entries.row, entries.col), strict=True
        ):
            self.set_field_property(field, FeatureType.TOKEN, FeatureSource.INTERACTION, 1)
            self.field2id_token[field] = names[: numbers[-1] + 1]
            self.field2token_id[field] = dict(zip(names[numbers[1:]], numbers[1:].tolist(), strict=True))
            self._sizes[field] = len(numbers)
            columns[field] = torch.from_numpy(values.astype(np.int64))
        self.inter_feat = Interaction(columns)

    def num(self, field: str) -> int:
        # In the source this is less than its highest number, as in RecBole-CDR.
        return self._sizes.get(field) or super().num(field)


class CrossDomainDataset:
    """Has the interface of RecBole-CDR's class of the same name."""

    overlap_id_field = "overlap"

    def __init__(self, config: Config, learned: Arranged) -> None:
        self.config, self.data = config, as_model_sees(config, learned)
        users, items = learned.user_ranges, learned.item_ranges
        self.num_total_user, self.num_total_item = users.total, items.total
        self.num_overlap_user, self.num_overlap_item = users.shared, items.shared
        self.num_target_only_user, self.num_target_only_item = (
            users.target - users.shared,
            items.target - items.shared,
        )
        self.num_source_only_user, self.num_source_only_item = (
            users.total - users.target,
            items.total - items.target,
        )
        target, source = self.data.logs
        self.source_domain_dataset = DomainDataset(config, source, users.source, items.source, "source_")
        self.target_domain_dataset = DomainDataset(
            config, target, np.arange(users.target), np.arange(items.target), "target_"
        )

    def inter_matrix(
        self, form: str = "coo", value_field: None = None, domain: str = "source"
    ) -> sparse.spmatrix:
        """One domain's rows, as all users × all items."""
        if value_field is not None:
            raise ValueError(f"Interactions carry no values here, so there is no field {value_field}.")
        rows = getattr(self, f"{domain}_domain_dataset").rows.copy()
        rows.resize(self.num_total_user, self.num_total_item)
        return rows.asformat(form)

    def history_item_matrix(
        self, value_field: None = None, domain: str = "source"
    ) -> tuple[torch.Tensor, ...]:
        """Each user's items, values and count, padded to the longest history."""
        return _padded(self.inter_matrix("csr", value_field, domain))

    def history_user_matrix(
        self, value_field: None = None, domain: str = "source"
    ) -> tuple[torch.Tensor, ...]:
        """Each item's users, values and count, padded to the longest history."""
        return _padded(self.inter_matrix("csr", value_field, domain).T.tocsr())


def as_model_sees(config: Config, data: Data) -> Data:
    """With as many logs as the configured model takes."""
    if config.settings.merge_domains and data.sources:
        return Data(Interactions.joined([data.target, pooled_source(data).rows]), tags=data.tags)
    if config.capabilities.domains == "two":
        return Data(data.target, (pooled_source(data),), data.tags)
    return Data(data.target, tags=data.tags) if config.capabilities.domains == "one" else data


def dataset_for(config: Config, learned: Arranged) -> DomainDataset | CrossDomainDataset:
    if config.capabilities.domains == "two":
        return CrossDomainDataset(config, learned)
    data = as_model_sees(config, learned)
    n_users = len(data.users) if config.settings.merge_domains else learned.user_ranges.target
    if config.capabilities.domains == "one" and n_users < len(data.users):
        data = replace(data, target=replace(data.target, users=Vocabulary(data.users.names[:n_users])))
    return dataset_of(config, data, n_users)


def dataset_of(config: AnyConfig, data: Data, n_users: int) -> DomainDataset:
    """For a one-domain model that has numbers for this many users."""
    dataset = DomainDataset(config, data.target, np.arange(n_users), np.arange(len(data.items)))
    dataset.data = data
    return dataset


def data_of(config: AnyConfig, dataset: Any) -> Data:
    """The rows of any dataset, in its numbering. They have times if they were split in order of time."""
    if isinstance(dataset, DomainDataset | CrossDomainDataset):
        return dataset.data
    if hasattr(dataset, "source_domain_dataset"):
        # RecBole-CDR's own map from numbers to ids is wrong, so the numbers are the names.
        n_items = dataset.target_domain_dataset.num(dataset.target_domain_dataset.iid_field)
        users, items, catalogue = (
            Vocabulary.of(np.arange(1, count).astype(str))
            for count in (dataset.num_total_user, dataset.num_total_item, n_items)
        )
        target, source = (dataset.inter_matrix(form="coo", domain=name) for name in ("target", "source"))
        as_target = np.arange(len(items)) * (np.arange(len(items)) < n_items)
        helping = Source("source", Interactions.of(users, items, source.row, source.col), as_target)
        return Data(Interactions.of(users, catalogue, target.row, target.col), (helping,))
    fields, table = (dataset.uid_field, dataset.iid_field), dataset.inter_feat
    users, items = (Vocabulary.of(dataset.field2id_token[field][1:]) for field in fields)
    rows = Interactions.of(users, items, np.asarray(table[fields[0]]), np.asarray(table[fields[1]]))
    if config["eval_args"]["order"] == "TO" and dataset.time_field in table.columns:
        rows = replace(rows, time=np.unique(np.asarray(table[dataset.time_field]), return_inverse=True)[1])
    return Data(rows)


def _padded(matrix: sparse.csr_matrix) -> tuple[torch.Tensor, ...]:
    counts = torch.from_numpy(matrix.getnnz(axis=1)).long()
    filled = torch.arange(int(counts.max())) < counts[:, None]
    ids = torch.zeros_like(filled, dtype=torch.int64).masked_scatter_(
        filled, torch.from_numpy(matrix.indices).long()
    )
    return ids, filled.float(), counts
