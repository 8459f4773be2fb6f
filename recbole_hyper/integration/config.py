"""A RecBole `Config` made from checked settings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from recbole.config import Config as StockConfig

from recbole_hyper import processes
from recbole_hyper.errors import UserError
from recbole_hyper.integration.capabilities import capabilities_of
from recbole_hyper.layers.ranking import SCORES_PER_BATCH
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.run import RunSettings

_SHARED_WITH_RECBOLE = {
    "seed", "epochs", "stopping_step", "eval_step", "train_batch_size", "overlap_batch_size",
    "train_neg_sample_args", "learner", "learning_rate", "learning_rate_decay", "momentum", "weight_decay",
    "weight_averaging", "clip_grad_norm", "tail_ratio", "use_gpu", "reproducibility", "show_progress",
    "checkpoint_dir", "max_epoch_steps", "batch_by_user", "use_sources",
}  # fmt: skip


class AnyConfig(Protocol):
    """RecBole's, RecBole-CDR's or ours. A key that it lacks gives None."""

    def __getitem__(self, key: str) -> Any: ...


@dataclass(frozen=True)
class Changed:
    """A config with other values for some keys."""

    config: AnyConfig
    changes: Mapping[str, object]

    def __getitem__(self, key: str) -> Any:
        return self.changes[key] if key in self.changes else self.config[key]


class Config(StockConfig):
    """Unlike the stock class, it reads no `sys.argv`, evaluates no text and sets no environment variable."""

    def __init__(
        self, model_class: type, settings: RunSettings, model_settings: Strict, flags: Collection[str] = ()
    ) -> None:
        """`flags` names the settings that were given as flags or keywords."""
        self.settings, self.model_settings, self.flags = settings, model_settings, flags
        self.capabilities = capabilities_of(model_class)
        metric, _, length = settings.chosen_by.partition("@")
        names, counts = zip(*settings.phases, strict=True)
        values = {
            **settings.model_dump(mode="json", include=_SHARED_WITH_RECBOLE),
            **model_settings.model_dump(mode="json"),
            "eval_args": settings.eval_args.model_dump(mode="json", exclude_none=True),
            "metrics": list(dict.fromkeys([*map(str.lower, settings.metrics), metric])),
            "topk": sorted({*settings.topk, int(length)}),
            "valid_metric": settings.chosen_by,
            "metric_decimal_place": 15,  # results are rounded only when they are shown
            "eval_batch_size": SCORES_PER_BATCH,
            # What RecBole-CDR's models and trainer look for.
            "source_domain": {"NEG_PREFIX": "neg_"},
            "target_domain": {"NEG_PREFIX": "neg_"},
            "train_modes": list(names),
            "epoch_num": list(counts),
            "source_split": False,
        }
        if (values["train_neg_sample_args"] or {}).get("distribution") == "none":
            values["train_neg_sample_args"] = None
        modes = values["eval_args"]["mode"]
        modes |= {
            part: "full" for part, mode in modes.items() if mode.startswith("expected")
        }  # not RecBole's
        super().__init__(model_class, "data", config_dict=values)

    @property
    def uses_sources(self) -> bool:
        return self.capabilities.domains != "one" or self.settings.merge_domains

    @property
    def uses_tags(self) -> bool:
        return self.capabilities.reads_tags and self["tag_weight"] != 0

    def _load_cmd_line(self) -> dict[str, Any]:
        return {}

    def _convert_config_dict(self, config_dict: dict[str, Any]) -> dict[str, Any]:
        return config_dict

    def _init_device(self) -> None:
        device = torch.device("cpu")
        if self.settings.use_gpu and torch.cuda.is_available():
            index = self.settings.gpu_id + processes.local_rank()
            if index >= (count := torch.cuda.device_count()):
                raise UserError(f"gpu_id asks for GPU {index}, but the visible GPUs are 0 to {count - 1}.")
            device = torch.device("cuda", index)
        self.final_config_dict.update(device=device, single_spec=True, local_rank=0)
