"""Weighted least squares by QR, with R's rank rule.

R processes the columns from left to right. A column is aliased if its residual on the earlier columns is below a
tolerance times its norm, and its coefficient counts as 0 in predictions. A pseudo-inverse would predict differently.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg.lapack import dgeqrf, dtrtri, dtrtrs

from pyboot_cv.utils.arrays import Floats, Ints, Mask, make_chunk_slices

# A block of this many doubles stays in a level-2 cache.
_BLOCK_CELLS = 100_000
# A block has this many times as many rows as columns or more, so that merging the blocks' factors costs little.
_MIN_BLOCK_ASPECT_RATIO = 20
# LAPACK works on this many columns at once, and needs workspace for them.
_LAPACK_BLOCK = 64
# The rank margin is capped at this value, which keeps its square finite.
_MAX_RANK_MARGIN = 1e100
_TINY = float(np.finfo(float).tiny)


@dataclass(eq=False, slots=True)
class QrFactorization:
    """The R factor of the ``kept_columns``, and the response's ``effects`` along them.

    ``rank_margin`` is the smallest factor by which a column's relative residual was above or below the tolerance.
    """

    r_factor: Floats
    effects: Floats
    kept_columns: Ints
    rank_margin: float
    column_count: int

    def solve_coefficients(self) -> Floats:
        """Return the solution, with 0 for the aliased columns."""
        if 0 < len(self.kept_columns) == self.column_count:
            return dtrtrs(self.r_factor, self.effects)[0]
        solution = np.zeros(self.column_count)
        if len(self.kept_columns):
            solution[self.kept_columns] = dtrtrs(self.r_factor, self.effects)[0]
        return solution

    def compute_whitener(self) -> Floats:
        """Return the matrix that maps the design to columns that are orthonormal under the weights."""
        whitener = np.zeros((self.column_count, len(self.kept_columns)))
        if len(self.kept_columns):
            whitener[self.kept_columns] = dtrtri(self.r_factor)[0]
        return whitener

    def solve_normal_equations(self, scores: Floats) -> Floats:
        """Return the inverse of X'WX times ``scores``, with 0 for the aliased columns."""
        whitener = self.compute_whitener()
        return whitener @ (whitener.T @ scores)

    def compute_inverse(self) -> Floats:
        """Return the inverse of X'WX, with 0 for the aliased columns."""
        whitener = self.compute_whitener()
        return whitener @ whitener.T


@lru_cache(maxsize=64)
def _get_upper_mask(rows: int, width: int) -> Mask:
    return np.triu(np.ones((rows, width), bool))


def _compute_r_factor(block: Floats) -> Floats:
    """Return the R factor of ``block``, which is overwritten. That of a wide block ends in a row of zeros."""
    width = block.shape[1]
    r_factor = dgeqrf(block, _LAPACK_BLOCK * width, overwrite_a=True)[0][:width]
    if len(r_factor) < width:
        r_factor = np.vstack([r_factor, np.zeros(width)])
    return r_factor * _get_upper_mask(*r_factor.shape)


def _compute_weighted_r_factor(x: Floats, response: Floats, root_weights: Floats) -> Floats:
    """Return the R factor of the weighted design and response, computed block by block."""
    n, p = x.shape
    cells = max(_BLOCK_CELLS, _MIN_BLOCK_ASPECT_RATIO * p * p)
    if n * (p + 1) > cells:
        blocks = make_chunk_slices(n, p + 1, cells)
        return _compute_r_factor(
            np.vstack([_compute_block_r_factor(x[rows], response[rows], root_weights[rows]) for rows in blocks])
        )
    return _compute_block_r_factor(x, response, root_weights)


def _compute_block_r_factor(x: Floats, response: Floats, root_weights: Floats) -> Floats:
    block = np.empty((x.shape[1] + 1, len(x)))
    np.multiply(x.T, root_weights, block[:-1])
    np.multiply(response, root_weights, block[-1])
    return _compute_r_factor(block.T)


def factorize_qr(x: Floats, response: Floats, root_weights: Floats, tolerance: float) -> QrFactorization:
    """Factor the weighted design, without the columns whose relative residual is below ``tolerance``."""
    p = x.shape[1]
    r_factor = _compute_weighted_r_factor(x, response, root_weights)
    # For a few columns Python floats are much faster than arrays, and for many they are no slower.
    thresholds = [tolerance * math.hypot(*r_factor[:, j].tolist()) + _TINY for j in range(p)]
    kept, margin = np.arange(p), _MAX_RANK_MARGIN
    while True:
        rank, diagonal = len(kept), r_factor.diagonal().tolist()
        ratios = [abs(pivot) / threshold for pivot, threshold in zip(diagonal, thresholds, strict=False)]
        min_ratio = min(ratios, default=margin)
        if not min_ratio < 1:
            return QrFactorization(r_factor[:rank, :rank], r_factor[:rank, rank], kept, min(margin, min_ratio), p)
        # A later column's residual can only decrease, so all that are already too small are dropped together.
        start = int(np.argmax(np.less(ratios, 1)))
        tail_ratios = np.hypot.reduce(np.abs(r_factor[start:, start:-1]), axis=0) / np.array(thresholds[start:])
        margin = min(margin, 1 / max(float(tail_ratios[tail_ratios < 1].max()), _TINY))
        aliased = start + np.flatnonzero(tail_ratios < 1)
        r_factor = np.delete(r_factor, aliased, axis=1)
        kept, thresholds = np.delete(kept, aliased), np.delete(thresholds, aliased).tolist()
        trailing_block = _compute_r_factor(np.asfortranarray(r_factor[start:, start:]))[: len(r_factor) - start]
        r_factor = r_factor[: start + len(trailing_block)]
        r_factor[start:, start:] = trailing_block
