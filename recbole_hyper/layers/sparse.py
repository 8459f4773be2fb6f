"""Sparse matrices that live on the model's device."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

# Private, so any release of torch may drop it.
_HAS_ENTRY_KERNEL = hasattr(torch.ops.aten, "_embedding_bag_per_sample_weights_backward")


@dataclass(frozen=True)
class SparseMatrix:
    """A constant CSR matrix.

    Its product runs on `embedding_bag`, which on CPU is about twice as fast as torch's own CSR product.
    """

    offsets: Tensor
    columns: Tensor
    values: Tensor
    width: int

    @classmethod
    def from_scipy(cls, matrix: sparse.spmatrix, device: torch.device | str = "cpu") -> "SparseMatrix":
        matrix = matrix.tocsr()
        matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
        return cls(
            torch.tensor(matrix.indptr, dtype=torch.int64, device=device),
            torch.tensor(matrix.indices, dtype=torch.int64, device=device),
            torch.tensor(matrix.data, dtype=torch.get_default_dtype(), device=device),
            matrix.shape[1],
        )

    @classmethod
    def from_pairs(
        cls, rows: Tensor, columns: Tensor, shape: tuple[int, int], values: Tensor | None = None
    ) -> "SparseMatrix":
        """Entries at these pairs, which are ones unless `values` are given. A row keeps their order."""
        order = _stable_order(rows)
        offsets = _offsets(rows.new_zeros(shape[0]).scatter_add_(0, rows, torch.ones_like(rows)))
        values = (
            torch.ones(len(rows), device=rows.device) if values is None else values.index_select(0, order)
        )
        return cls(offsets, columns.index_select(0, order), values, shape[1])

    @classmethod
    def identity(cls, size: int, device: torch.device) -> "SparseMatrix":
        offsets = torch.arange(size + 1, device=device)
        return cls(offsets, offsets[:-1], torch.ones(size, device=device), size)

    def to_scipy(self) -> sparse.csr_matrix:
        parts = (each.cpu().numpy() for each in (self.values, self.columns, self.offsets))
        return sparse.csr_matrix(tuple(parts), shape=(len(self), self.width))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def counts(self) -> Tensor:
        """The number of entries in each row."""
        return self.offsets.diff()

    @cached_property
    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.counts, output_size=len(self.columns))

    @cached_property
    def transposed(self) -> "SparseMatrix":
        return SparseMatrix.from_pairs(self.columns, self.rows, (self.width, len(self)), self.values)

    def __getitem__(self, rows: Tensor) -> "SparseMatrix":
        """The given rows, in that order."""
        return self.take(rows)

    def take(self, rows: Tensor, n_entries: int | None = None) -> "SparseMatrix":
        """`self[rows]`. Given how many entries those have, it need not wait for the device to count them."""
        if len(rows) == 1 and n_entries is None:  # the usual request of a serving process
            start, stop = self.offsets[(row := int(rows)) : row + 2].tolist()
            offsets = self.offsets.new_tensor([0, stop - start])
            return SparseMatrix(offsets, self.columns[start:stop], self.values[start:stop], self.width)
        counts = self.counts.index_select(0, rows)
        offsets = _offsets(counts)
        shifts = self.offsets.index_select(0, rows) - offsets[:-1]
        shifts = shifts.repeat_interleave(counts, output_size=n_entries)
        entries = shifts + torch.arange(len(shifts), device=rows.device)
        return SparseMatrix(
            offsets, self.columns.index_select(0, entries), self.values.index_select(0, entries), self.width
        )

    def between(self, start: int, stop: int) -> "SparseMatrix":
        """These columns, numbered from 0."""
        if (start, stop) == (0, self.width):
            return self
        kept = (self.columns >= start) & (self.columns < stop)
        return SparseMatrix(
            _offsets(kept)[self.offsets], self.columns[kept] - start, self.values[kept], stop - start
        )

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(self, dense)

    def products_at_entries(self, left: Tensor, right: Tensor) -> Tensor:
        """`left[row] · right[column]` for each entry."""
        if _HAS_ENTRY_KERNEL:
            return _ProductsAtEntries.apply(self, left, right)
        return torch.linalg.vecdot(left.index_select(0, self.rows), right.index_select(0, self.columns))

    def places_among(self, columns: Tensor) -> Tensor:
        """For each of its own columns, a place in `columns` that holds it, or 0 if none does."""
        places = torch.arange(len(columns), device=columns.device)
        return columns.new_zeros(self.width).scatter_reduce_(0, columns, places, "amax")

    def where(self, mask: Tensor) -> "SparseMatrix":
        """Zeros where `mask` is false. Dropping those entries would wait for the device to count them."""
        return replace(self, values=self.values * mask)

    def scale_rows(self, factors: Tensor) -> "SparseMatrix":
        return replace(self, values=self.values * factors.index_select(0, self.rows))

    def sum_by_row(self, dense: Tensor, weights: Tensor) -> Tensor:
        """Each row's weighted sum over its entries, each of which has a row of `dense` and a weight."""
        return (
            SparseMatrix(self.offsets, torch.arange(len(dense), device=dense.device), weights, len(dense))
            @ dense
        )

    def row_norms(self) -> Tensor:
        return self.values.new_zeros(len(self)).index_add_(0, self.rows, self.values.square()).sqrt()

    def to_mask(self) -> Tensor:
        """A dense table that is true at the entries."""
        mask = torch.zeros(len(self), self.width, dtype=torch.bool, device=self.columns.device)
        mask[self.rows, self.columns] = True
        return mask

    def contains(self, rows: Tensor, columns: Tensor) -> Tensor:
        """Whether each pair is an entry. The two arguments broadcast."""
        wanted = rows * self.width + columns
        return self._keys[torch.searchsorted(self._keys, wanted)] == wanted

    @cached_property
    def _keys(self) -> Tensor:
        return functional.pad(self.rows * self.width + self.columns, (0, 1), value=len(self) * self.width)

    def draw_columns(self, rows: Tensor) -> Tensor:
        """One random entry's column from each of these rows, none of which may be empty."""
        picks = torch.randint(2**62, rows.shape, device=rows.device) % self.counts[rows]
        return self.columns[self.offsets[rows] + picks]


def positions_in(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of these rows' entries in a CSR matrix, and for each the place of its row among them."""
    starts = offsets[rows]
    counts = offsets[rows + 1] - starts
    owners = np.repeat(np.arange(len(rows)), counts)
    return np.arange(len(owners)) + (starts - counts.cumsum() + counts)[owners], owners


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return functional.embedding_bag(
            matrix.columns,
            dense.detach().contiguous(),  # detached, or the kernel prepares a backward pass of its own
            matrix.offsets,
            mode="sum",
            per_sample_weights=matrix.values.to(dense.dtype),
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.transposed @ gradient


class _ProductsAtEntries(torch.autograd.Function):
    """Neither pass copies a vector for each entry."""

    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, left: Tensor, right: Tensor) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(left, right)
        # These products are the gradient of `left · (matrix @ right)` by the matrix's values.
        return torch.ops.aten._embedding_bag_per_sample_weights_backward(
            left, right, matrix.columns, matrix.offsets[:-1], matrix.rows, 0
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        left, right = ctx.saved_tensors
        matrix = replace(ctx.matrix, values=gradient)
        return None, matrix @ right, matrix.transposed @ left


def _stable_order(values: Tensor) -> Tensor:
    """A stable argsort of numbers below 2³¹. On a CPU, NumPy sorts several times as fast as torch."""
    keys = torch.arange(len(values), device=values.device).add_(values, alpha=2**32)
    return (torch.from_numpy(np.sort(keys.numpy())) if keys.is_cpu else keys.sort().values) & (2**32 - 1)


def _offsets(counts: Tensor) -> Tensor:
    return functional.pad(counts.cumsum(0), (1, 0))
