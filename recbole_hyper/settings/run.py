"""The settings of a run, apart from the model's own. Keys that RecBole has keep its names."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from recbole_hyper.errors import UserError
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.domain import (
    AbsolutePath,
    DomainSettings,
    ItemTableSetting,
    SourceSettings,
    TableSetting,
)
from recbole_hyper.settings.evaluation import EvalArgs

# Of the model file, the checkpoint, the study and the comparison folder.
FORMAT_VERSION = 3
MAX_LIST_LENGTH = 9999

Metric = Literal[
    "Recall", "MRR", "NDCG", "Hit", "Precision", "MAP",
    "ItemCoverage", "AveragePopularity", "GiniIndex", "ShannonEntropy", "TailPercentage",
]  # fmt: skip


def as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value if isinstance(value, list | tuple | None) else [value]


OneOrMany = BeforeValidator(as_list)


class NegativeSampling(Strict):
    distribution: Literal["uniform", "popularity", "none"] | None = "uniform"
    sample_num: PositiveInt = 1
    alpha: float = Field(default=1.0, ge=0, le=2)
    dynamic: bool = False
    candidate_num: NonNegativeInt = 0

    @model_validator(mode="after")
    def _dynamic_needs_candidates(self) -> "NegativeSampling":
        if self.dynamic and not self.candidate_num:
            raise ValueError("dynamic sampling needs a candidate_num")
        return self


class GradientClip(Strict):
    max_norm: PositiveFloat
    norm_type: PositiveFloat = 2.0


class RunSettings(Strict):
    format_version: int = Field(default=FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    model: str = "PolarAE"
    seed: int = Field(default=0, ge=0, lt=2**32)

    source_domain: SourceSettings = Field(default_factory=SourceSettings)
    target_domain: DomainSettings = Field(default_factory=DomainSettings)
    valid_data: TableSetting | None = None
    test_data: TableSetting | None = None
    test_negatives: TableSetting | None = None
    user_link_file_path: TableSetting | None = None
    item_link_file_path: TableSetting | None = None
    item_data: ItemTableSetting | None = None
    title_col: str | None = None
    shared_items: bool | Literal["auto"] = "auto"
    sources_are_earlier: bool = False
    remove_twins: bool = True
    merge_domains: bool = False
    use_sources: bool = True
    swap_links: bool = False

    epochs: PositiveInt = 300
    train_epochs: Annotated[list[str] | None, OneOrMany] = None
    stopping_step: PositiveInt = 10
    eval_step: NonNegativeInt = 1
    train_batch_size: PositiveInt = 2048
    max_epoch_steps: PositiveInt | None = None
    batch_by_user: bool = False
    overlap_batch_size: PositiveInt = 100
    train_neg_sample_args: NegativeSampling | None = NegativeSampling()
    learner: Literal["adam", "adamw", "sgd", "adagrad", "rmsprop", "radam", "rsgd"] = "adam"
    learning_rate: PositiveFloat = 0.001
    learning_rate_decay: float = Field(default=1.0, gt=0, le=1)
    momentum: float = Field(default=0.0, ge=0, lt=1)
    weight_averaging: float = Field(default=0.0, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0
    clip_grad_norm: GradientClip | None = None
    start_from: AbsolutePath | None = None
    retrain: bool = False
    refit: bool = False

    eval_args: EvalArgs = EvalArgs()
    metrics: Annotated[list[Metric], OneOrMany] = Field(
        default=["Recall", "MRR", "NDCG", "Hit", "Precision"], min_length=1
    )
    topk: Annotated[list[Annotated[int, Field(ge=1, le=MAX_LIST_LENGTH)]], OneOrMany] = Field(
        default=[10], min_length=1
    )
    valid_metric: str | None = None
    max_valid_users: PositiveInt = 50_000
    tail_ratio: PositiveFloat = 0.1

    use_gpu: bool = True
    gpu_id: NonNegativeInt = 0
    reproducibility: bool = True
    show_progress: bool = True
    tensorboard: AbsolutePath | None = None
    checkpoint_dir: AbsolutePath = Field(default=Path("saved"), validate_default=True)

    @property
    def sources(self) -> dict[str, DomainSettings]:
        return self.source_domain.by_name()

    @property
    def phases(self) -> list[tuple[str, int]]:
        """Each phase's name and its number of epochs."""
        steps = [step.split(":") for step in self.train_epochs or [f"BOTH:{self.epochs}"]]
        return [(name, int(count)) for name, count in steps]

    @property
    def chosen_by(self) -> str:
        """The validation metric, as results spell it."""
        return (self.valid_metric or f"ndcg@{self.topk[0]}").lower()

    @field_validator("metrics", mode="before")
    @classmethod
    def _metrics_in_any_case(cls, value: Any) -> Any:
        return [_METRICS.get(str(name).lower(), name) for name in as_list(value) or []]

    @field_validator("valid_metric")
    @classmethod
    def _metric_at_k(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(rf"({'|'.join(_METRICS)})@[1-9]\d{{0,3}}", value.lower()):
            raise ValueError(
                f"write a metric and a list length, as in NDCG@10, from {', '.join(_METRICS.values())}"
            )
        return value

    @field_validator("train_epochs")
    @classmethod
    def _phases_with_counts(cls, value: list[str] | None) -> list[str] | None:
        steps = value and [step.replace(" ", "").upper() for step in value]
        if not all(re.fullmatch(r"(BOTH|SOURCE|TARGET|OVERLAP):[1-9]\d*", step) for step in steps or []):
            raise ValueError(
                'list phases such as ["SOURCE:20", "BOTH:300"], from BOTH, SOURCE, TARGET, OVERLAP'
            )
        return steps

    @field_validator("tensorboard", mode="before")
    @classmethod
    def _recboles_folder(cls, value: Any) -> Any:
        return {"true": "log_tensorboard", "false": None}.get(str(value).lower(), value)

    @field_validator("gpu_id", mode="before")
    @classmethod
    def _first_gpu(cls, value: Any) -> Any:
        return (as_list(value) or [0])[0] or 0

    @model_validator(mode="after")
    def _domains_fit_together(self) -> "RunSettings":
        if any(each.dataset and each.data is not None for each in (self.source_domain, self.target_domain)):
            raise ValueError("A domain is given both a dataset and a data file. Keep one of them")
        beside_target = (self.valid_data, self.test_data, self.test_negatives)
        needs_target = self.source_domain.is_named or any(each is not None for each in beside_target)
        if needs_target and not self.target_domain.is_named:
            raise ValueError("The target domain is missing. Give --data=FILE or --dataset=NAME")
        self.source_domain.by_name()
        if self.title_col and self.item_data is None:
            raise ValueError("title_col names a column of item_data, which is not given")
        if self.item_link_file_path is not None and self.shared_items is True:
            raise ValueError("Give either shared_items or item_link_file_path, to say which items are one")
        split = self.eval_args.split
        if (split.strong or split.cold_start) and self.retrain:
            raise ValueError("retrain does not apply to the strong and cold_start protocols")
        if (split.strong or split.cold_start or self.eval_args.cold_users) and self.start_from:
            raise ValueError("start_from has learned from the users whom this protocol would hold out")
        is_given = any(each is not None for each in (*beside_target, self.target_domain.benchmark_filename))
        if (split.strong or split.cold_start or split.cutoff) and is_given:
            raise ValueError("strong, cold_start and cutoff make their own split, so give the data whole")
        return self


def epoch_steps(size: int, batch_size: int, max_epoch_steps: int | None) -> int:
    """The number of batches for this many rows or users.

    The limit falls past half a million, where a pass over the graph gets dearer as it outgrows the caches.
    """
    limit = max_epoch_steps * min(1, (2**19 / max(size, 1)) ** 0.35) if max_epoch_steps else size
    return math.ceil(min(size / batch_size, limit))


def require_measured(asked: Sequence[str], measured: Sequence[str]) -> list[str]:
    """The columns of `table_metrics`. A metric without a list length stands for all that were measured."""
    columns = []
    for name in (str(each).lower() for each in asked):
        if not (found := [each for each in measured if name in (each, each.partition("@")[0])]):
            raise UserError(
                f"table_metrics has {name}, but only these are measured: {', '.join(measured)}. "
                "Give compare other metrics or topk."
            )
        columns += found
    return list(dict.fromkeys(columns))


def defaults_beside(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A model's training defaults, for these given settings. A batch size that is asked for does not grow."""
    return {**defaults, "max_epoch_steps": None} if "train_batch_size" in given else dict(defaults)


_METRICS = {name.lower(): name for name in get_args(Metric)}
