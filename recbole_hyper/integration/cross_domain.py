"""RecBole-CDR's model base class, or a stand-in where that package is not installed."""

import enum
from importlib.util import find_spec
from typing import Any

from recbole.model.abstract_recommender import AbstractRecommender

CDR_INSTALLED = find_spec("recbole_cdr") is not None


class _ModelType(enum.Enum):
    CROSSDOMAIN = 1


class StandInRecommender(AbstractRecommender):
    """Has the attributes of RecBole-CDR's `CrossDomainRecommender`."""

    type = _ModelType.CROSSDOMAIN

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__()
        for domain in ("source", "target"):
            rows = getattr(dataset, f"{domain}_domain_dataset")
            negative_field = config[f"{domain}_domain"]["NEG_PREFIX"] + rows.iid_field
            setattr(self, f"{domain.upper()}_USER_ID", rows.uid_field)
            setattr(self, f"{domain.upper()}_ITEM_ID", rows.iid_field)
            setattr(self, f"{domain.upper()}_NEG_ITEM_ID", negative_field)
            setattr(self, f"{domain}_num_users", rows.num(rows.uid_field))
            setattr(self, f"{domain}_num_items", rows.num(rows.iid_field))
        self.total_num_users, self.total_num_items = dataset.num_total_user, dataset.num_total_item
        self.overlapped_num_users, self.overlapped_num_items = (
            dataset.num_overlap_user,
            dataset.num_overlap_item,
        )
        self.OVERLAP_ID = dataset.overlap_id_field
        self.device = config["device"]

    def set_phase(self, phase: str) -> None:
        """Called before each phase of `train_epochs`."""


if CDR_INSTALLED:
    from recbole_cdr.model.crossdomain_recommender import CrossDomainRecommender
else:
    CrossDomainRecommender = StandInRecommender
