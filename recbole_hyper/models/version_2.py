"""The models that formats 1 and 2 stored in another form.

Their files keep their scores, and their runs and studies their meaning.
"""

from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from recbole_hyper.models import ae, hae, hcts, hgcf, hvae
from recbole_hyper.models.base import CurvatureSetting
from recbole_hyper.models.baselines import bitgcf, blocks, conet, deepapf, dtcdr, emcdr, gcf
from recbole_hyper.models.graph.settings import GraphSettings
from recbole_hyper.settings.search import Range, SearchSpace, log_range

_GRAPH_SEARCH_SPACE: SearchSpace = {
    "learning_rate": log_range(2e-4, 3e-3),
    "margin": log_range(0.1, 1.0),
    "curvature": log_range(0.2, 2.0),
    "user_balance": Range(low=0.5, high=1.2),
    "degree_exponents": [[0.48, 0.2], [0.55, 0.35], [0.45, 0.3], [0.5, 0.5]],
}
_GRAPH_BATCHES = {"train_batch_size": 4096, "max_epoch_steps": 32}
_GCF_SEARCH_SPACE = {**blocks.SEARCH_SPACE, "n_layers": [1, 2, 3], "dropout_prob": Range(low=0.0, high=0.5)}


class _GraphSettings(GraphSettings):
    embedding_size: PositiveInt = 64
    user_embeddings: bool = True
    radius: Literal["free"] = "free"
    curvature: CurvatureSetting = 0.5
    margin: NonNegativeFloat = 0.3
    softmax_temperature: PositiveFloat = 0.1
    shared_negatives: NonNegativeInt = 128
    user_balance: NonNegativeFloat = 0.8
    row_balance: float = Field(default=0.5, ge=0, le=1)


class _HCTSSettings(_GraphSettings, hcts.HCTSSettings):
    fold_in_weight: NonNegativeFloat = 0.0
    fold_in_pool: PositiveInt = 2**31


class HCTS(hcts.HCTS):
    Settings = _HCTSSettings
    search_space = {**_GRAPH_SEARCH_SPACE, "contrastive_weight": log_range(0.005, 0.05)}
    training_defaults = {
        **_GRAPH_BATCHES,
        "learning_rate": 0.0007,
        "weight_averaging": 0.995,
        "stopping_step": 15,
    }


class _HGCFSettings(_GraphSettings):
    tuned_weights = (0.05, 1.0, 1.0, 3.0)

    degree_exponents: tuple[NonNegativeFloat, NonNegativeFloat] = (0.55, 0.35)
    init_std: PositiveFloat = 0.03
    curvature: CurvatureSetting = 1.0
    loss_average: Literal["active", "all"] = "all"
    user_balance: NonNegativeFloat = 0.9
    row_balance: float = Field(default=0.0, ge=0, le=1)


class HGCF(hgcf.HGCF):
    Settings = _HGCFSettings
    search_space = _GRAPH_SEARCH_SPACE
    training_defaults = {
        **_GRAPH_BATCHES,
        "learner": "rsgd",
        "learning_rate": 0.0005,
        "momentum": 0.9,
        "weight_averaging": 0.99,
    }


class _AESettings(ae.AESettings):
    tied_weights: bool = False
    input_exponent: float = Field(default=0.25, ge=0, le=1)


class _HAESettings(_AESettings, hae.HAESettings):
    pass


class _HVAESettings(hvae.HVAESettings):
    tied_weights: bool = False
    input_exponent: float = Field(default=0.5, ge=0, le=1)


class AE(ae.AE):
    Settings, training_defaults = _AESettings, {"learning_rate": 0.002, "train_batch_size": 256}


class HAE(hae.HAE):
    Settings, training_defaults = _HAESettings, AE.training_defaults


class HVAE(hvae.HVAE):
    Settings = _HVAESettings
    training_defaults = {**AE.training_defaults, "learning_rate": 0.003, "weight_averaging": 0.98}


class _GCFSettings(gcf.GCFSettings):
    dropout_prob: float = Field(default=0.1, ge=0, lt=1)


class _BiTGCFSettings(_GCFSettings, bitgcf.BiTGCFSettings):
    pass


class _UnnormalisedLayer(gcf.FeaturePropagation):
    settings: _GCFSettings

    def forward(self, nodes: Tensor) -> Tensor:
        return nodes + self.dropped(self.messages(nodes), self.settings.dropout_prob)

    def joined(self, outputs: list[Tensor]) -> Tensor:
        return torch.cat(outputs, dim=1)


class GCF(gcf.GCF):
    Settings, Layer, search_space = _GCFSettings, _UnnormalisedLayer, _GCF_SEARCH_SPACE


class BiTGCF(bitgcf.BiTGCF):
    Settings, Layer, transfers_through_items = _BiTGCFSettings, _UnnormalisedLayer, False
    search_space = {**_GCF_SEARCH_SPACE, "lambda_target": Range(low=0.5, high=1.0)}


class CoNet(conet.CoNet):
    transfers_through_items = False

    def build_input_crossing(self, size: int, width: int) -> None:
        return None

    def crosses(self, users: Tensor, items: Tensor) -> Tensor:
        return torch.ones_like(users, dtype=torch.bool)


class _DeepAPFSettings(deepapf.DeepAPFSettings):
    attention_size: PositiveInt = 16


class DeepAPF(deepapf.DeepAPF):
    Settings, search_space = _DeepAPFSettings, {**blocks.SEARCH_SPACE, "attention_size": [8, 16]}


class DTCDR(dtcdr.DTCDR):
    transfers_through_items, search_space = False, {**blocks.SEARCH_SPACE, "combination": ["max", "mean"]}


class _EMCDRSettings(emcdr.EMCDRSettings):
    mapping_size: PositiveInt = 128

    @property
    def hidden_sizes(self) -> list[int]:
        return [self.mapping_size]


class EMCDR(emcdr.EMCDR):
    Settings, transfers_through_items = _EMCDRSettings, False
    search_space = {**blocks.SEARCH_SPACE, "mapping_size": [64, 128, 256]}


MODELS: list[type] = [HCTS, HGCF, AE, HAE, HVAE, GCF, BiTGCF, CoNet, DeepAPF, DTCDR, EMCDR]
