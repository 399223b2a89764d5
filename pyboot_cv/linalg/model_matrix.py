"""A model matrix that stores factors as integer codes, so that its size does not grow with the number of levels.

The matrix is the product Z T. The wide, sparse Z has some dense columns, followed by one indicator column for each
level of each factor block. The small, sparse T applies the contrasts and puts the columns in R's order.
For ``y ~ g + x``, where g is (a, b, c, b):

    Z = [1 x1 | 1 0 0]    T = [1 0 0 0]  intercept      Z T = [1 0 0 x1]
        [1 x2 | 0 1 0]        [0 0 0 1]  x                    [1 1 0 x2]
        [1 x3 | 0 0 1]        [0 0 0 0]  level a              [1 0 1 x3]
        [1 x4 | 0 1 0]        [0 1 0 0]  level b              [1 1 0 x4]
                              [0 0 1 0]  level c

An interaction of factors is one block, whose levels are their combinations. An interaction with a numeric column is a
block whose indicators are multiplied by that column.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats, Ints, Mask, make_chunk_slices, reuse_freed_memory

# A product with many columns is computed in chunks of this many doubles, 16 MB, which amortize selecting their rows.
_CHUNK_CELLS = 2_000_000
# The table of two blocks with this many levels stays in a level-2 cache.
_MAX_MERGED_LEVELS = 256


class FactorBlock(NamedTuple):
    """Row i of the block is ``multipliers[i] * coding[codes[i]]``. ``multipliers`` of None are all 1."""

    codes: Ints
    multipliers: Floats | None
    coding: sparse.csr_array

    @property
    def level_count(self) -> int:
        """The number of distinct codes."""
        return self.coding.shape[0]

    @property
    def is_diagonal(self) -> bool:
        """Whether no row is nonzero in two columns, which makes the block's own Gram matrix diagonal."""
        return bool(np.diff(self.coding.indptr).max() <= 1)

    def multiply(self, weights: Floats) -> Floats:
        """Return ``weights`` times the multipliers."""
        return weights if self.multipliers is None else weights * self.multipliers


class GramMatrix(NamedTuple):
    """X'WX without the zeros of one diagonal block, whose columns ``is_diagonal`` marks.

    ``diagonal`` is the whole diagonal, and ``other_columns`` are the whole columns outside that block.
    """

    is_diagonal: Mask
    diagonal: Floats
    other_columns: Floats


@dataclass(eq=False)
class ModelMatrix:
    """The sum of ``dense @ dense_coding`` and the factor ``blocks``.

    It has an array's ``shape``, products, and indexing of rows or of columns. ``np.asarray`` expands it.
    ``aliased_columns`` caches columns that are linear combinations of earlier ones. They remain so in a subset of the
    rows, which may have more.
    """

    dense: Floats
    dense_coding: sparse.csr_array
    blocks: list[FactorBlock]
    aliased_columns: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    has_all_aliased_columns: bool = False

    # Makes ``array @ matrix`` call __rmatmul__, and any ufunc raise instead of expanding the matrix.
    __array_ufunc__ = None

    def __post_init__(self) -> None:
        reuse_freed_memory()
        # compute_gram keeps the last block diagonal, so that should be the widest that can be.
        self.blocks = sorted(self.blocks, key=lambda block: block.is_diagonal * block.coding.nnz)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.dense), self.dense_coding.shape[1]

    def __len__(self) -> int:
        return len(self.dense)

    @cached_property
    def _edges(self) -> list[int]:
        """Block i has the columns of Z from ``_edges[i]`` up to ``_edges[i + 1]``."""
        return list(itertools.accumulate((block.level_count for block in self.blocks), initial=self.dense.shape[1]))

    @cached_property
    def _coding(self) -> sparse.csr_array:
        """T."""
        return sparse.vstack([self.dense_coding, *(block.coding for block in self.blocks)], "csr")

    @cached_property
    def _indicators(self) -> sparse.csr_array:
        """Z, with zeros for its dense columns."""
        shape = len(self), len(self.blocks)
        indices, values = np.empty(shape, np.int32), np.ones(shape)
        for index, block in enumerate(self.blocks):
            np.add(block.codes, self._edges[index], indices[:, index])
            if block.multipliers is not None:
                values[:, index] = block.multipliers
        row_starts = np.arange(0, indices.size + 1, shape[1], dtype=np.int32)
        return sparse.csr_array((values.ravel(), indices.ravel(), row_starts), (len(self), self._edges[-1]))

    @cached_property
    def _transposes(self) -> tuple[sparse.csc_array, sparse.csc_array]:
        return self._indicators.T, self._coding.T

    def dot(self, coefficients: Floats) -> Floats:
        """Return X b, for a vector or a matrix b."""
        level_effects = self._coding @ coefficients
        product = self._indicators @ level_effects
        if self.dense.size:
            product += self.dense.dot(level_effects[: self._edges[0]])
        return product

    __matmul__ = dot

    def __rmatmul__(self, values: Floats) -> Floats:
        indicators, coding = self._transposes
        level_sums = indicators @ values.T
        level_sums[: self._edges[0]] = values.dot(self.dense).T
        return (coding @ level_sums).T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        limits.check_size(*self.shape, "With its factors expanded, the model matrix", "Use fewer rows or levels.")
        dense_part = sparse.csr_array(self.dense) @ self.dense_coding
        return (dense_part + self._indicators @ self._coding).toarray("F")

    def __abs__(self) -> ModelMatrix:
        blocks = [
            FactorBlock(codes, None if multipliers is None else abs(multipliers), abs(coding))
            for codes, multipliers, coding in self.blocks
        ]
        return ModelMatrix(abs(self.dense), self.dense_coding, blocks)

    def __getitem__(self, key: Ints | slice | tuple[slice, Ints | slice]) -> Matrix:
        return self._select_columns(key[1])[key[0]] if isinstance(key, tuple) else self._select_rows(key)

    def _select_rows(self, rows: Ints | slice) -> ModelMatrix:
        blocks = [
            FactorBlock(take_rows(codes, rows), None if multipliers is None else take_rows(multipliers, rows), coding)
            for codes, multipliers, coding in self.blocks
        ]
        return ModelMatrix(take_rows(self.dense, rows), self.dense_coding, blocks, self.aliased_columns)

    def _select_columns(self, columns: Ints | slice) -> Matrix:
        """Return an array if none of ``columns`` is in a factor block."""
        dense_coding = self.dense_coding[:, columns]
        blocks = [block._replace(coding=coding) for block in self.blocks if (coding := block.coding[:, columns]).nnz]
        if not blocks:
            return self.dense @ dense_coding
        used = np.diff(dense_coding.indptr).nonzero()[0]
        return ModelMatrix(self.dense[:, used], dense_coding[used], blocks)

    @cached_property
    def _pair_tables(self) -> list[tuple[int, int, sparse.coo_array]]:
        """For each pair of blocks, later one first, a table with an entry for each row at its two codes."""
        entries, tables = np.empty(len(self)), []
        for (i, first), (j, second) in itertools.combinations(enumerate(self.blocks), 2):
            shape = second.level_count, first.level_count
            tables.append((j, i, sparse.coo_array((entries, (second.codes, first.codes)), shape)))
        return tables

    @cached_property
    def _diagonal_split(self) -> tuple[Mask, sparse.csr_array, sparse.csc_array]:
        """The columns of X in the diagonal block, T' without that block's rows and columns, and T' squared."""
        width = self._edges[-2] if self.blocks[-1].is_diagonal else self._edges[-1]
        is_diagonal = np.bincount(self._coding[width:].indices, minlength=self.shape[1]) > 0
        return is_diagonal, self._coding[:width, ~is_diagonal].T, self._coding.power(2).T

    def compute_gram(self, weights: Floats) -> GramMatrix:
        """Return X'WX, in one pass over the rows for each pair of blocks."""
        edges, blocks, (indicators, coding) = self._edges, self.blocks, self._transposes
        is_diagonal, other_coding, squared_coding = self._diagonal_split
        spans, width = list(itertools.starmap(slice, itertools.pairwise(edges))), other_coding.shape[1]
        # The lower triangle of Z'WZ, less the columns of the diagonal block, and each block's own diagonal.
        products, block_squares = np.zeros((edges[-1], width)), {}
        for i, j, table in self._pair_tables:
            # The constructor would validate the codes again, which takes as long as the sums.
            table = copy.copy(table)
            table.data = blocks[i].multiply(blocks[j].multiply(weights))
            products[spans[i], spans[j]] = sums = table.toarray()
            if blocks[i].multipliers is None and blocks[j].multipliers is None:
                block_squares[i], block_squares[j] = sums.sum(axis=1), sums.sum(axis=0)
        squares = np.zeros(edges[-1])
        for i, block in enumerate(blocks):
            if i not in block_squares:
                block_squares[i] = np.bincount(block.codes, block.multiply(block.multiply(weights)), block.level_count)
            squares[spans[i]] = block_squares[i]
        weighted_dense = self.dense * weights[:, None]
        if self.dense.size:
            products[:, : edges[0]] = indicators @ weighted_dense
        products[:width] += products[:width].T + np.diag(squares[:width])
        products[: edges[0], : edges[0]] = self.dense.T @ weighted_dense

        other_columns = coding @ (other_coding @ products.T).T
        diagonal = squared_coding @ squares
        diagonal[~is_diagonal] = other_columns[~is_diagonal].diagonal()
        return GramMatrix(is_diagonal, diagonal, other_columns)


type Matrix = Floats | ModelMatrix


def take_rows(x: Any, rows: Ints | slice) -> Any:
    """Return ``x[rows]``. An array's columns stay contiguous."""
    return x.T.take(rows, axis=-1).T if isinstance(x, np.ndarray) and not isinstance(rows, slice) else x[rows]


def mask_rows(x: Matrix, is_missing: Mask) -> Matrix:
    """Return ``x`` with NaN in the rows that ``is_missing`` marks."""
    if not is_missing.any():
        return x
    mask = np.where(is_missing, np.nan, 1)
    if isinstance(x, np.ndarray):
        return x * mask[:, None]
    blocks = [block._replace(multipliers=block.multiply(mask)) for block in x.blocks]
    return ModelMatrix(x.dense * mask[:, None], x.dense_coding, blocks)


def split_rows(x: Matrix, product_width: int) -> Iterator[tuple[slice, Matrix]]:
    """Yield slices of the rows, each with its part of ``x``, sized for a product of ``product_width`` columns."""
    slices = make_chunk_slices(len(x), product_width, _CHUNK_CELLS)
    return ((rows, x[rows]) for rows in slices) if len(slices) > 1 else iter([(slice(None), x)])


def stack_columns(matrices: Sequence[Matrix]) -> Matrix:
    """Return the matrices side by side, as an array if all are arrays."""
    dense = np.vstack([(x.dense if isinstance(x, ModelMatrix) else x).T for x in matrices]).T
    if not any(isinstance(x, ModelMatrix) for x in matrices):
        return dense
    column_count = sum(x.shape[1] for x in matrices)
    start, dense_codings, blocks = 0, [], []
    for x in matrices:
        shift = sparse.eye_array(x.shape[1], column_count, k=start, format="csr")
        start += x.shape[1]
        if isinstance(x, ModelMatrix):
            dense_codings.append(x.dense_coding @ shift)
            blocks += [block._replace(coding=block.coding @ shift) for block in x.blocks]
        else:
            dense_codings.append(shift)
    dense_coding, blocks = sparse.vstack(dense_codings, "csr"), _merge_small_blocks(blocks)
    unscaled_blocks = [i for i, block in enumerate(blocks) if block.multipliers is None]
    if len(unscaled_blocks) > 1 and dense.size and (dense[:, 0] == 1).all():
        # The intercept is the sum of a block's indicators, so it needs no separate pass over the rows.
        i = min(unscaled_blocks, key=lambda i: blocks[i].level_count)
        blocks[i] = blocks[i]._replace(coding=blocks[i].coding + dense_coding[[0] * blocks[i].level_count])
        dense, dense_coding = dense[:, 1:], dense_coding[1:]
    return ModelMatrix(dense, dense_coding, blocks)


def _merge_small_blocks(blocks: list[FactorBlock]) -> list[FactorBlock]:
    """Replace small factors by the combinations of their levels, which saves passes over the rows."""
    merged = [block for block in blocks if block.multipliers is not None]
    pending = sorted((block for block in blocks if block.multipliers is None), key=lambda block: -block.level_count)
    while pending:
        block = pending.pop()
        while pending and (count := block.level_count * pending[-1].level_count) <= _MAX_MERGED_LEVELS:
            other = pending.pop()
            levels, other_levels = np.divmod(np.arange(count), other.level_count)
            codes = block.codes * other.level_count + other.codes
            block = FactorBlock(codes, None, block.coding[levels] + other.coding[other_levels])
        merged.append(block)
    return merged
