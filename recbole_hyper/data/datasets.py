"""Training data as the dataset objects that RecBole's and RecBole-CDR's models expect.

They hold training rows only, so no model can see a held-out row.
"""

from typing import Any

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType
from scipy import sparse

from recbole_hyper.data.numbered import TrainingData
from recbole_hyper.integration.cross_domain import needs_two_domains


class DomainDataset(Dataset):
    """One domain's rows. `user_ids` and `item_ids` map its numbers, from the padding's 0 on, to names."""

    # For models that take one domain or two: the source's rows, as all users × all items.
    source_rows: sparse.csr_matrix | None = None
    times: sparse.csr_matrix | None = None

    def __init__(
        self,
        config: Any,
        rows: sparse.csr_matrix,
        user_ids: tuple[np.ndarray, np.ndarray],
        item_ids: tuple[np.ndarray, np.ndarray],
        prefix: str = "",
    ) -> None:
        self.rows, self._prefix = rows, prefix
        self.item_numbers = item_ids[0][1:]
        self._ids = (user_ids, item_ids)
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
        fields = (self.uid_field, self.iid_field)
        for field, (numbers, names), values, total in zip(
            fields, self._ids, self.rows.nonzero(), self.rows.shape, strict=True
        ):
            self.set_field_property(field, FeatureType.TOKEN, FeatureSource.INTERACTION, 1)
            self.field2id_token[field] = np.full(total, "", dtype=object)
            self.field2id_token[field][numbers] = names
            self.field2token_id[field] = dict(zip(names[1:], numbers[1:].tolist(), strict=True))
            self._sizes[field] = len(numbers)
            columns[field] = torch.from_numpy(values.astype(np.int64))
        self.inter_feat = Interaction(columns)

    def num(self, field: str) -> int:
        # In the source this is less than its highest number, as in RecBole-CDR.
        return self._sizes.get(field) or super().num(field)


class CrossDomainDataset:
    """Has the interface of RecBole-CDR's class of the same name."""

    overlap_id_field = "overlap"

    def __init__(self, config: Any, data: TrainingData) -> None:
        assert data.source is not None
        self.config = config
        users, items = data.users, data.items
        self.num_total_user, self.num_total_item = len(users), len(items)
        self.num_overlap_user, self.num_overlap_item = users.n_shared, items.n_shared
        self.num_target_only_user = users.n_target - users.n_shared
        self.num_target_only_item = items.n_target - items.n_shared
        self.num_source_only_user = len(users) - users.n_target
        self.num_source_only_item = len(items) - items.n_target
        self.source_domain_dataset = DomainDataset(
            config, data.source, users.source_ids, items.source_ids, "source_"
        )
        self.target_domain_dataset = DomainDataset(
            config, data.target, users.target_ids, items.target_ids, "target_"
        )

    def inter_matrix(
        self, form: str = "coo", value_field: None = None, domain: str = "source"
    ) -> sparse.spmatrix:
        """One domain's rows, as all users × all items."""
        if value_field is not None:
            raise ValueError(f"Interactions carry no values here, so there is no field {value_field}.")
        rows = getattr(self, f"{domain}_domain_dataset").rows
        return _resized(rows, (self.num_total_user, self.num_total_item)).asformat(form)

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


def dataset_for(config: Any, data: TrainingData) -> DomainDataset | CrossDomainDataset:
    """The view of `data` that the configured model trains on."""
    if needs_two_domains(config.model_class):
        return CrossDomainDataset(config, data)
    if config.settings.merge_domains and data.source is not None:
        users, items = ((np.arange(len(ids)), ids.names) for ids in (data.users, data.items))
        return DomainDataset(
            config, data.source.maximum(_resized(data.target, data.source.shape)), users, items
        )
    dataset = DomainDataset(config, data.target, data.users.target_ids, data.items.target_ids)
    dataset.source_rows, dataset.times = data.source, data.times
    return dataset


def _resized(matrix: sparse.csr_matrix, shape: tuple[int, int]) -> sparse.csr_matrix:
    matrix = matrix.copy()
    matrix.resize(shape)
    return matrix


def _padded(matrix: sparse.csr_matrix) -> tuple[torch.Tensor, ...]:
    counts = torch.from_numpy(matrix.getnnz(axis=1)).long()
    filled = torch.arange(int(counts.max())) < counts[:, None]
    ids = torch.zeros_like(filled, dtype=torch.int64).masked_scatter_(
        filled, torch.from_numpy(matrix.indices).long()
    )
    return ids, filled.float(), counts
