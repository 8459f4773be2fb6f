import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor

from recbole_hyper.integration.capabilities import Capabilities
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix
from recbole_hyper.models.base import VectorModel
from recbole_hyper.models.baselines.solved import Solution, Solved
from recbole_hyper.models.two_domains import DOMAINS, TwoDomainModel
from recbole_hyper.settings.base import Strict
from recbole_hyper.settings.search import Range, log_range


class CLFMSettings(Strict):
    embedding_size: int = Field(default=16, ge=2)
    common_share: float = Field(default=0.5, ge=0, le=1)
    iterations: PositiveInt = 200
    # RecBole-CDR's names. Each size replaces what the first two settings would give.
    user_embedding_size: PositiveInt | None = None
    source_item_embedding_size: PositiveInt | None = None
    target_item_embedding_size: PositiveInt | None = None
    share_embedding_size: NonNegativeInt | None = None
    alpha: float = Field(default=0.5, ge=0, le=1)
    reg_weight: NonNegativeFloat = 0.0

    def clusters(self, kind: str) -> int:
        return getattr(self, f"{kind}_embedding_size") or self.embedding_size

    @property
    def common_clusters(self) -> int:
        fewest = min(self.clusters(f"{name}_item") for name in DOMAINS)
        return (
            round(fewest * self.common_share)
            if self.share_embedding_size is None
            else self.share_embedding_size
        )

    @model_validator(mode="after")
    def _common_clusters_exist(self) -> "CLFMSettings":
        if any(self.common_clusters > self.clusters(f"{name}_item") for name in DOMAINS):
            raise ValueError("share_embedding_size cannot exceed the size of an item's vector")
        return self


class CLFM(VectorModel, Solved, TwoDomainModel):
    """The cluster-level latent factor model (Gao et al., 2013), by multiplicative updates.

    Each domain is U [S₀, S] Vᵀ, all non-negative. S₀, the pattern between user clusters and the first
    `common_share` of the item clusters, is common to both, and `alpha` is the source's say in it. With no
    ratings, a missing pair counts as 0.
    """

    Settings = CLFMSettings
    capabilities = Capabilities("two", "nothing")
    search_space = {"embedding_size": log_range(4, 64), "common_share": Range(low=0.1, high=0.9)}

    def solve(self) -> Solution:
        settings, (n_users, n_items) = self.settings, self.rows["target"].shape
        height, common = settings.clusters("user"), settings.common_clusters
        widths = {name: settings.clusters(f"{name}_item") for name in DOMAINS}
        generator = torch.Generator().manual_seed(self.seed)

        def random(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator).to(self.device)

        X = {name: SparseMatrix.from_scipy(self.rows[name], self.device) for name in DOMAINS}
        U = {name: random(n_users, height) for name in DOMAINS}
        V = {name: random(n_items, widths[name]) for name in DOMAINS}
        # Near the identity, since clusters that all start alike take very long to part.
        widest = max(widths.values())
        start = torch.eye(height, widest, device=self.device) + random(height, widest) / widest
        S = {name: start[:, : widths[name]].clone() for name in DOMAINS}
        for _ in range(self.settings.iterations):
            pulls = {}
            for name, (x, u, s, v) in ((name, (X[name], U[name], S[name], V[name])) for name in DOMAINS):
                _update(u, (x @ v) @ s.T, u @ (s @ (v.T @ v) @ s.T) + settings.reg_weight * u)
                by_item = x.transposed @ u
                _update(v, by_item @ s, v @ (s.T @ (u.T @ u) @ s) + settings.reg_weight * v)
                pulls[name] = torch.stack([by_item.T @ v, (u.T @ u) @ s @ (v.T @ v)])
            joint = pulls["target"][..., :common].lerp(pulls["source"][..., :common], settings.alpha)
            for name in DOMAINS:
                _update(S[name], *torch.cat([joint, pulls[name][..., common:]], dim=-1))
        return {"users": U["target"] @ S["target"], "items": V["target"][: self.target_num_items]}

    def user_vectors(self, query: Query) -> Tensor:
        return self.solution["users"][query.users]

    def item_vectors(self) -> Tensor:
        return self.solution["items"]


def _update(factor: Tensor, up: Tensor, down: Tensor) -> None:
    # The floor keeps entries out of the denormal range, where arithmetic is slow.
    factor.mul_(up / down.clamp_min(1e-12)).clamp_min_(1e-12)
