"""The terms that a blend may add to the hyperbolic logit. Each is computed when it is first asked for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recbole_hyper.layers import links
from recbole_hyper.layers.scoring import Query
from recbole_hyper.layers.sparse import SparseMatrix, positions_in
from recbole_hyper.models.polar.rows import PolarRows
from recbole_hyper.models.polar.settings import PolarAESettings

_KEPT = 100  # entries in each row of a table
_REACH = 10  # of a directed link, in rows
_FAINTEST = 0.01  # a history's entries below this share of its length cast no votes
_FEW_ENTRIES = 64
_TREND_HALF_LIFE = 0.02  # as a share of the log's rows


@dataclass(frozen=True)
class Bias:
    """A value for each item. It costs a list nothing, since the item's vector holds it."""

    part: str
    needs_order: bool = False


@dataclass(frozen=True)
class Votes:
    """A history's entries vote with their rows of a table. The kth latest weighs k^−recency."""

    part: str
    table: str
    recency: float = 0.0
    # Without it, many weak votes would outweigh all else.
    saturates: bool = True

    @property
    def needs_order(self) -> bool:
        return self.recency > 0


@dataclass(frozen=True)
class TagLikeness:
    """The cosine between an item's tags and those of a history."""

    recency: float
    part: str = "tags"
    needs_order: bool = False


Term = Bias | Votes | TagLikeness

# The biases of this part belong to the hyperbolic model, so every blend may have them.
POPULARITY = "popularity"

TERMS: dict[str, Term] = {
    "rows": Bias(POPULARITY),
    "rarity": Bias(POPULARITY),
    "no_rows": Bias(POPULARITY),
    "demand": Bias(POPULARITY),
    "heavy_users": Bias(POPULARITY),
    "lateness": Bias("recent_popularity", needs_order=True),
    "trend": Bias("recent_popularity", needs_order=True),
    "links": Votes("item_links", "links", saturates=False),
    "any_link": Votes("item_links", "any_link"),
    "one_step": Votes("graph_filter", "one_step"),
    "two_steps": Votes("graph_filter", "two_steps"),
    "one_step_of_latest": Votes("graph_filter", "one_step", recency=1),
    "next": Votes("directed_links", "next", recency=8),
    "after": Votes("directed_links", "after", recency=1),
    "before": Votes("directed_links", "before", recency=1),
    "twice_after": Votes("directed_links", "twice_after", recency=2),
    "tags": TagLikeness(recency=1),
}


class Terms:
    """`found` holds the biases and tables computed so far, by name."""

    def __init__(self, rows: PolarRows) -> None:
        self._rows = rows
        self.found: dict[str, Tensor | sparse.csr_matrix] = {}
        self._finders: dict[str, Callable[[], Tensor | sparse.csr_matrix]] = {
            "rows": lambda: rows.log_popularity,
            "rarity": lambda: 1 / (1 + rows.popularity.clamp_min(1)),
            "no_rows": lambda: (rows.popularity == 0).to(rows.popularity),
            "heavy_users": self._heavy_users,
            "lateness": self._lateness,
            "trend": self._trend,
            "links": lambda: links.item_links(rows.strengths, rows.n_items),
            "any_link": lambda: _of_mean_one(self["links"]),
            "one_step": lambda: _of_mean_one(links.cosines(rows.strengths, rows.n_items, _KEPT, 2, 0.5)),
            "two_steps": lambda: 4 * self._chained(self["one_step"], self["one_step"][: rows.n_items]),
            "next": lambda: self._strongest(self._follows(1)),
            "after": lambda: self._strongest(self._follows(_REACH)),
            "before": lambda: self._strongest(self._follows(_REACH).T.tocsr()),
            "twice_after": lambda: self._chained(
                links.strongest_entries(self._follows(_REACH), _KEPT), self["after"]
            ),
            "tags": self._tag_directions,
        }
        self._tag_matrix: SparseMatrix | None = None

    def __getitem__(self, name: str) -> Tensor | sparse.csr_matrix:
        if name not in self.found:
            self.found[name] = self._finders[name]()
        return self.found[name]

    def open_to(self, settings: PolarAESettings) -> list[str]:
        """The terms that these settings and its rows allow. A given weight stands for its whole part."""
        rows = self._rows
        parts = {*settings.parts, POPULARITY}
        is_closed = {
            **{
                name: settings.popularity_weight != "auto" for name in TERMS if TERMS[name].part == POPULARITY
            },
            "rows": False,
            "links": settings.link_weight == 0,
            "any_link": settings.link_weight != "auto",
            "trend": not rows.data.target.has_dates,
            "tags": rows.tags is None,
        }
        return [
            name
            for name, term in TERMS.items()
            if term.part in parts and (rows.in_order or not term.needs_order) and not is_closed.get(name)
        ]

    def add_to(self, scores: Tensor, term: Votes | TagLikeness, query: Query, weight: float) -> Tensor:
        """To a table of all items."""
        if isinstance(term, TagLikeness):
            profiles = self._tag_profiles(term, query).T
            if len(query) == 1:
                return scores.add_(torch.from_numpy(self["tags"] @ profiles[:, 0]).to(scores), alpha=weight)
            self._tag_matrix = self._tag_matrix or SparseMatrix.from_scipy(self["tags"], self._rows.device)
            return scores.add_((self._tag_matrix @ self._rows.as_tensor(profiles)).T, alpha=weight)
        places, values = self._votes(term, query)
        if scores.is_cpu:
            scores.detach().view(-1).numpy()[places] += weight * values
        else:
            scores.view(-1)[torch.from_numpy(places).to(scores.device)] += weight * torch.from_numpy(
                values
            ).to(scores)
        return scores

    def values_at(self, term: Votes | TagLikeness, query: Query, items: np.ndarray) -> np.ndarray:
        """For a table of some items, which has a row for each user."""
        if isinstance(term, TagLikeness):
            tags: sparse.csr_matrix = self["tags"]
            entries, owners = positions_in(tags.indptr, items.ravel())
            products = (
                tags.data[entries]
                * self._tag_profiles(term, query)[owners // items.shape[1], tags.indices[entries]]
            )
            return np.bincount(owners, products, items.size).reshape(items.shape)
        places, values = self._votes(term, query)
        wanted, order = items + self._rows.n_items * np.arange(len(items))[:, None], places.argsort()
        found = np.append(order, -1)[places.searchsorted(wanted, sorter=order)]
        return np.append(values, 0)[found] * (np.append(places, -1)[found] == wanted)

    def _votes(self, term: Votes, query: Query) -> tuple[np.ndarray, np.ndarray]:
        """The places that get votes in a flat table of users × items, and their values."""
        places, values = _product(query, term.recency, self[term.table], _FAINTEST * term.needs_order)
        return places, np.log1p(values) if term.saturates else values

    def _tag_profiles(self, term: TagLikeness, query: Query) -> np.ndarray:
        """Users × tags, with rows of length 1."""
        tags = self["tags"]
        profiles = np.zeros((len(query), tags.shape[1]), tags.dtype)
        places, values = _product(query, term.recency, tags, 0.0)
        profiles.ravel()[places] = values
        return profiles / np.linalg.norm(profiles, axis=1, keepdims=True).clip(min=1e-30)

    def _heavy_users(self) -> Tensor:
        """The mean, over an item's users, of the logarithm of their number of rows."""
        strengths = self._rows.strengths
        lengths = np.log(strengths.getnnz(axis=1).clip(min=1))
        target = strengths[:, : self._rows.n_items].sign()
        counts = target.getnnz(axis=0)
        sums = target.T @ lengths
        return self._rows.as_tensor(
            np.where(counts > 0, sums / counts.clip(min=1), sums.sum() / counts.sum())
        )

    def _lateness(self) -> Tensor:
        """How near an item tends to lie to the end of a history."""
        places = self._rows.everyone.places
        assert places is not None
        return self._share(places.columns.cpu().numpy(), 1 / places.values.cpu().numpy())

    def _trend(self) -> Tensor:
        """How near an item's rows tend to lie to the end of the log."""
        pairs = self._rows.data.target.pairs
        assert pairs.time is not None
        share_later = 1 - np.searchsorted(np.sort(pairs.time), pairs.time, side="right") / len(pairs)
        return self._share(pairs.item, 0.5 ** (share_later / _TREND_HALF_LIFE))

    def _share(self, items: np.ndarray, values: np.ndarray) -> Tensor:
        """The logarithm of each item's mean value, shrunk toward the mean of all."""
        n_items = self._rows.n_items
        sums, counts = (np.bincount(items, each, n_items)[:n_items] for each in (values, None))
        return self._rows.as_tensor(np.log((sums + 1) / (counts + counts.sum() / sums.sum())))

    def _follows(self, reach: int) -> sparse.csr_matrix:
        histories = self._rows.histories
        return links.successions(
            histories.rows.cpu().numpy(), histories.columns.cpu().numpy(), histories.width, reach
        )

    def _strongest(self, table: sparse.csr_matrix) -> sparse.csr_matrix:
        return _of_mean_one(links.strongest_entries(table[:, : self._rows.n_items], _KEPT))

    def _chained(self, first: sparse.csr_matrix, second: sparse.csr_matrix) -> sparse.csr_matrix:
        return _of_mean_one(links.strongest_votes(first[:, : second.shape[0]], second, _KEPT))

    def _tag_directions(self) -> sparse.csr_matrix:
        """Rare tags say more."""
        tags = self._rows.tags
        assert tags is not None
        return _unit_rows(tags @ sparse.diags(np.log(tags.shape[0] / tags.getnnz(axis=0)))).astype(np.float32)


def _product(
    query: Query, recency: float, table: sparse.csr_matrix, faintest: float
) -> tuple[np.ndarray, np.ndarray]:
    """The entries of h(recency) @ table, as flat places and values. One may be listed several times.

    Columns past the table are not read.
    """
    histories = query.histories
    users, columns, values = (
        each.cpu().numpy() for each in (histories.rows, histories.columns, histories.values)
    )
    if recency and query.places is not None:
        values = values * query.places.values.cpu().numpy() ** -recency
    values = (
        values / np.sqrt(np.bincount(users, np.square(values))).clip(min=1e-30).astype(values.dtype)[users]
    )
    is_read = (values >= faintest) & (columns < table.shape[0])
    users, columns, values = users[is_read], columns[is_read], values[is_read]
    if len(columns) <= _FEW_ENTRIES:  # SciPy's set-up would take longer than all of this
        entries, owners = positions_in(table.indptr, columns)
        places, sums = (
            users[owners] * table.shape[1] + table.indices[entries],
            np.zeros(len(query) * table.shape[1], values.dtype),
        )
        np.add.at(sums, places, values[owners] * table.data[entries])
        return places, sums[places]
    offsets = users.searchsorted(np.arange(len(query) + 1))
    votes = sparse.csr_matrix((values, columns, offsets), (len(query), table.shape[0])) @ table
    return np.repeat(
        np.arange(len(query)) * table.shape[1], np.diff(votes.indptr)
    ) + votes.indices, votes.data


def _of_mean_one(table: sparse.csr_matrix) -> sparse.csr_matrix:
    """So that a term's weight carries over to a table made from more rows."""
    return table / table.data.mean() if table.nnz else table


def _unit_rows(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    lengths = np.sqrt(np.bincount(rows, np.square(matrix.data, dtype=np.float64))).clip(min=1e-30)
    values = (matrix.data / lengths[rows]).astype(matrix.dtype)
    return sparse.csr_matrix((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
