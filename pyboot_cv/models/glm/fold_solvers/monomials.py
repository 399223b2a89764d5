"""Monomials in the coordinates of a basis, weighted Gram matrices, and evaluation in cache-sized blocks.

A monomial that is zero in every row, such as the product of two levels of one factor, is omitted. Costs are estimated
in multiply-adds of a matrix product.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pyboot_cv.utils.arrays import Floats, Ints, Mask, make_chunk_slices

# The cost of one elementwise product.
PRODUCT_COST = 18
# A block of this many doubles fills a level-2 cache.
BLOCK_CELLS = 120_000
# A matrix product needs a block of this many rows to reach full throughput.
_MIN_BLOCK_ROWS = 128
# Up to this many cells, a general product is faster than the extra calls of a symmetric one.
_SMALL_CELLS = 2_000
# With fewer coordinates than this, BLAS's symmetric product is slower than its general one.
_MIN_SYMMETRIC_COLUMNS = 24


def make_row_blocks(n: int, width: int) -> list[slice]:
    """Split ``range(n)`` into blocks for a matrix product that keeps ``width`` doubles per row."""
    return make_chunk_slices(n, width, max(BLOCK_CELLS, _MIN_BLOCK_ROWS * width))


def evaluate_in_blocks(function: Callable[[slice], Floats], n: int, width: int) -> Floats:
    """Call ``function`` on each block of `make_row_blocks`, and concatenate the results along the last axis."""
    first_block, *other_blocks = make_row_blocks(n, width) or [slice(0)]
    values = function(first_block)
    if not other_blocks:
        return values
    result = np.empty((*values.shape[:-1], n))
    result[..., first_block] = values
    for block in other_blocks:
        result[..., block] = function(block)
    return result


def estimate_gram_cost(p: int) -> float:
    """Return the cost per row of `compute_gram` with p coordinates."""
    return p * (2 * PRODUCT_COST + p / 2)


class _MonomialTable(NamedTuple):
    """The monomials of one degree. Each is its ``parent``, of the previous degree, times its last ``coordinate``.

    ``exponent`` is the power of that coordinate, and ``multiplicity`` is the multinomial coefficient. ``children``
    marks the coordinates by which each monomial is multiplied in the next degree.
    """

    parent: Ints
    coordinate: Ints
    exponent: Ints
    multiplicity: Floats
    children: Mask


@dataclass(frozen=True, eq=False)
class Monomials:
    """The nonzero monomials. ``overlap[a, b]`` is whether coordinates a and b are both nonzero in some row."""

    overlap: Mask
    _tables: dict[int, _MonomialTable] = field(default_factory=dict)

    def get_table(self, degree: int) -> _MonomialTable:
        """Return the cached table of the monomials of ``degree``."""
        if degree not in self._tables:
            self._tables[degree] = self._build_next_table(degree - 1) if degree else self._build_constant_table()
        return self._tables[degree]

    def _build_constant_table(self) -> _MonomialTable:
        zero = np.zeros(1, np.intp)
        return _MonomialTable(zero, zero - 1, zero, np.ones(1), np.ones((1, len(self.overlap)), bool))

    def _build_next_table(self, degree: int) -> _MonomialTable:
        previous = self.get_table(degree)
        parent, coordinate = np.nonzero(previous.children)
        exponent = np.where(previous.coordinate[parent] == coordinate, previous.exponent[parent] + 1, 1)
        multiplicity = previous.multiplicity[parent] * (degree + 1) / exponent
        children = previous.children[parent] & np.triu(self.overlap)[coordinate]
        return _MonomialTable(parent, coordinate, exponent, multiplicity, children)

    def count_terms(self, degree: int) -> int:
        """Return the number of monomials of ``degree``."""
        return int(np.count_nonzero(self.get_table(degree - 1).children)) if degree else 1

    def evaluate(self, points: Floats, degree: int) -> list[Floats]:
        """Evaluate the monomials at ``points``, of shape (p, m). Return a (terms, m) array for each degree from 1."""
        products = [np.ascontiguousarray(points)]
        for table in map(self.get_table, range(2, degree + 1)):
            products.append(products[-1].take(table.parent, axis=0))
            products[-1] *= products[0].take(table.coordinate, axis=0)
        return products[:degree]

    def evaluate_derivatives(self, points: Floats, directions: Floats, degree: int) -> list[Floats]:
        """Return the directional derivatives of `evaluate`, by the product rule."""
        derivatives = [np.ascontiguousarray(directions)]
        tables = map(self.get_table, range(2, degree + 1))
        for table, products in zip(tables, self.evaluate(points, degree - 1), strict=True):
            derivatives.append(derivatives[-1].take(table.parent, axis=0) * points.take(table.coordinate, axis=0))
            derivatives[-1] += products.take(table.parent, axis=0) * derivatives[0].take(table.coordinate, axis=0)
        return derivatives

    def estimate_grams_cost(self, gram_count: int) -> float:
        """Return the cost per row of `compute_grams`."""
        pairwise_cost = self.count_terms(2) * (PRODUCT_COST + gram_count)
        return min(pairwise_cost, gram_count * estimate_gram_cost(len(self.overlap)))

    def compute_grams(self, z: Floats, weights: Floats, products: Floats | None = None) -> Floats:
        """Return ``z diag(w) z'`` for each w in ``weights``, from the pairwise ``products`` if that is cheaper."""
        gram_count, (p, n), pair_count = len(weights), z.shape, self.count_terms(2)
        if self.estimate_grams_cost(gram_count) == gram_count * estimate_gram_cost(p):
            return np.array([compute_gram(z, row_weights) for row_weights in weights])
        packed, table = np.zeros((pair_count, gram_count)), self.get_table(2)
        for rows in make_row_blocks(n, 2 * pair_count):
            packed += (self.evaluate(z[:, rows], 2)[1] if products is None else products[:, rows]) @ weights[:, rows].T
        grams = np.zeros((gram_count, p, p))
        grams[:, table.parent, table.coordinate] = grams[:, table.coordinate, table.parent] = packed.T
        return grams


def compute_gram(z: Floats, weights: Floats) -> Floats:
    """Return ``z diag(weights) z'``. Nonnegative weights allow a symmetric product, which halves the work."""
    if z.size <= _SMALL_CELLS:
        return (z * weights) @ z.T
    gram, is_symmetric = np.zeros((len(z), len(z))), len(z) >= _MIN_SYMMETRIC_COLUMNS and weights.min() >= 0
    for rows in make_row_blocks(len(weights), 3 * len(z)):
        scaled = z[:, rows] * (np.sqrt(weights[rows]) if is_symmetric else weights[rows])
        gram += scaled @ (scaled if is_symmetric else z[:, rows]).T
    return gram
