import torch
from pydantic import Field, PositiveInt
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


class CLFM(VectorModel, Solved, TwoDomainModel):
    """The cluster-level latent factor model (Gao et al., 2013), by multiplicative updates.

    Each domain is U [S₀, S] Vᵀ, all non-negative. S₀, the pattern between user clusters and the first
    `common_share` of the item clusters, is common to both. With no ratings, a missing pair counts as 0.
    """

    Settings = CLFMSettings
    capabilities = Capabilities("two", "nothing")
    search_space = {"embedding_size": log_range(4, 64), "common_share": Range(low=0.1, high=0.9)}

    def solve(self) -> Solution:
        size = self.settings.embedding_size
        common = round(size * self.settings.common_share)
        generator = torch.Generator().manual_seed(self.seed)

        def random(height: int) -> Tensor:
            return torch.rand(height, size, generator=generator).to(self.device)

        X = {name: SparseMatrix.from_scipy(self.rows[name], self.device) for name in DOMAINS}
        U, V = ({name: random(count) for name in DOMAINS} for count in self.rows["target"].shape)
        # Near the identity, since clusters that all start alike take very long to part.
        start = torch.eye(size, device=self.device) + random(size) / size
        S = {name: start.clone() for name in DOMAINS}
        for _ in range(self.settings.iterations):
            pulls = {}
            for name, (x, u, s, v) in ((name, (X[name], U[name], S[name], V[name])) for name in DOMAINS):
                _update(u, (x @ v) @ s.T, u @ (s @ (v.T @ v) @ s.T))
                by_item = x.transposed @ u
                _update(v, by_item @ s, v @ (s.T @ (u.T @ u) @ s))
                pulls[name] = torch.stack([by_item.T @ v, (u.T @ u) @ s @ (v.T @ v)])
            joint = pulls["source"][..., :common] + pulls["target"][..., :common]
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
