"""Weighted least squares on a `ModelMatrix`, from its Gram matrix G = X'WX and with R's rank rule.

The largest factor has a diagonal block in G. It is eliminated first, which leaves a small Schur complement for a
pivoted Cholesky factorization. G has the square of the condition number of X, so it cannot tell an aliased column
from an ill-conditioned one. The factorization therefore stops at small pivots, and the residuals of the remaining
columns are computed from the rows, which is as accurate as QR.

Residuals of 0 give the null space. R tests the columns from left to right, so of each linear dependency it drops the
last column. Every such decision is verified on the rows. One that is too close to the tolerance is left to QR.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri

from pyboot_cv.linalg.model_matrix import GramMatrix, Matrix, ModelMatrix, split_rows
from pyboot_cv.utils.arrays import EPS, Floats, Ints

# G is rounded at about 1e-15 of its diagonal, so larger pivots than this leave its inverse ten correct digits.
_MIN_PIVOT = 1e-5
# A relative residual below this is the rounding error of an exact dependency, which holds under any weights.
_EXACT_TOLERANCE = 1e-12
# Smaller entries of a null vector, relative to its largest, are taken for 0. The result is verified.
_MIN_NULL_ENTRY = 1e-6


@dataclass(frozen=True, eq=False)
class GramFactorization:
    """The inverse of G, as ``diag(scales ** 2) + basis @ basis.T``. It is 0 outside the ``kept_columns``.

    ``rank_margin`` is as in `QrFactorization`, but a lower bound.
    """

    scales: Floats
    basis: Floats
    kept_columns: Ints
    rank_margin: float = 1.0
    coefficients: Floats | None = None

    @property
    def row_whitener(self) -> Floats:
        """A matrix A for which a row x of the design has ``x @ inv(G) @ x == sum((x @ A) ** 2)``."""
        # A row is nonzero in at most one of the columns that have a scale, so the scales fit in one column.
        return np.column_stack([self.scales, self.basis])

    def solve_coefficients(self) -> Floats:
        """Return the solution, with 0 for the aliased columns."""
        assert self.coefficients is not None
        return self.coefficients

    def solve_normal_equations(self, scores: Floats) -> Floats:
        """Return the inverse of G times ``scores``, a vector or a matrix."""
        return (scores.T * self.scales**2).T + self.basis @ (self.basis.T @ scores)

    def compute_inverse(self) -> Floats:
        """Return the inverse of G."""
        inverse = self.basis @ self.basis.T
        inverse[np.diag_indices_from(inverse)] += self.scales**2
        return inverse


class Estimate(NamedTuple):
    """Approximate coefficients, and the response minus their fitted values."""

    coefficients: Floats
    residuals: Floats


def factorize_gram(
    x: ModelMatrix, response: Floats, weights: Floats, tolerance: float, estimate: Estimate | None
) -> GramFactorization | None:
    """Regress ``response`` on the columns that R keeps at ``tolerance``. Return None if only QR can tell which.

    The normal equations lose digits, so they are solved for a correction to ``estimate``, or to their own solution.
    """
    column_count = x.shape[1]
    if not np.isfinite(weights).all():
        undefined = np.full(column_count, np.nan)
        return GramFactorization(undefined, np.empty((column_count, 0)), np.arange(column_count), 1, undefined)
    gram = x.compute_gram(weights)
    inverse = _invert_large_pivots(gram, x.aliased_columns)[0]
    if len(inverse.kept_columns) + len(x.aliased_columns) == column_count and np.isfinite(gram.diagonal).all():
        inverse = replace(inverse, rank_margin=_MIN_PIVOT / tolerance)
    else:
        _find_exact_dependencies(x)
        if (extended := _apply_rank_rule(x, gram, weights, tolerance)) is None:
            return None
        inverse = extended
    if estimate is None or np.delete(estimate.coefficients, inverse.kept_columns).any():
        coefficients = inverse.solve_normal_equations((weights * response) @ x)
        estimate = Estimate(coefficients, response - x @ coefficients)
    correction = inverse.solve_normal_equations((weights * estimate.residuals) @ x)
    return replace(inverse, coefficients=estimate.coefficients + correction)


def compute_scores(x: Matrix, weights: Floats, directions: Floats) -> Floats:
    """Return X'WX times the columns of ``directions``, from the rows, so that X times them can cancel first."""
    chunks = split_rows(x, directions.shape[1])
    return np.transpose(sum((chunk @ directions).T * weights[rows] @ chunk for rows, chunk in chunks))


def _find_exact_dependencies(x: ModelMatrix) -> None:
    """Complete ``x.aliased_columns``, once. It uses no weights, since those of IRLS span many orders of magnitude."""
    if not x.has_all_aliased_columns:
        ones = np.ones(len(x))
        if inverse := _apply_rank_rule(x, x.compute_gram(ones), ones, _EXACT_TOLERANCE):
            x.aliased_columns = np.delete(np.arange(x.shape[1]), inverse.kept_columns)
        x.has_all_aliased_columns = True


def _invert_large_pivots(gram: GramMatrix, excluded: Ints) -> tuple[GramFactorization, Ints]:
    """Return the inverse on the well-conditioned columns, and the other nonzero columns that are not ``excluded``."""
    is_active = gram.diagonal > 0
    is_active[excluded] = False
    scales = is_active / np.sqrt(np.where(is_active, gram.diagonal, 1))
    diagonal_scales, others = scales * gram.is_diagonal, np.flatnonzero(~gram.is_diagonal & is_active)
    scaled = gram.other_columns[:, is_active[~gram.is_diagonal]] * scales[others]
    cross = scaled * diagonal_scales[:, None]
    schur_complement = scaled[others] * scales[others, None] - cross.T @ cross

    rank, basis = 0, np.zeros((len(scales), 0))
    # LAPACK does not apply the tolerance to the first pivot.
    if schur_complement.diagonal().max(initial=0) > _MIN_PIVOT:
        triangle, pivots, rank, _ = dpstrf(schur_complement, _MIN_PIVOT)
        root = np.triu(dtrtri(triangle[:rank, :rank])[0])
        others = others[pivots - 1]
        basis = -diagonal_scales[:, None] * (cross[:, pivots[:rank] - 1] @ root)
        basis[others[:rank]] = scales[others[:rank], None] * root
    is_active[others[rank:]] = False
    return GramFactorization(diagonal_scales, basis, np.flatnonzero(is_active)), others[rank:]


def _apply_rank_rule(x: ModelMatrix, gram: GramMatrix, weights: Floats, tolerance: float) -> GramFactorization | None:
    """Extend the inverse to the ill-conditioned columns that R keeps. Return None if that is in doubt."""
    norms, root_weights, excluded = np.sqrt(gram.diagonal), np.sqrt(weights), x.aliased_columns
    # The squares of a finite, nonzero column can overflow or underflow.
    if not np.isfinite(norms).all() or (root_weights * (x @ (norms == 0).astype(float))).any():
        return None
    margin = _MIN_PIVOT / tolerance
    while True:
        inverse, ill_conditioned = _invert_large_pivots(gram, excluded)
        if not len(ill_conditioned):
            return replace(inverse, rank_margin=margin)
        # X times each direction is the residual of one of those columns, which is scaled to a norm of 1.
        directions = -inverse.solve_normal_equations(
            gram.other_columns[:, np.cumsum(~gram.is_diagonal)[ill_conditioned] - 1]
        )
        directions[ill_conditioned, np.arange(len(ill_conditioned))] = 1
        directions /= norms[ill_conditioned]
        directions -= inverse.solve_normal_equations(compute_scores(x, weights, directions))

        residual_norms = _compute_product_norms(x, root_weights, directions)
        if residual_norms.min() >= tolerance:
            residual_norms, directions = _orthogonalize(x, root_weights, directions)
        # Above this bound every column's residual exceeds the tolerance, in any order of the columns.
        bounds = tolerance * len(ill_conditioned) ** 0.5 * np.abs(directions.T * norms).max(axis=1)
        is_null = residual_norms < bounds
        if not is_null.any():
            basis = np.column_stack([inverse.basis, directions / residual_norms])
            kept_columns = np.union1d(inverse.kept_columns, ill_conditioned)
            return GramFactorization(inverse.scales, basis, kept_columns, min(margin, min(residual_norms / bounds)))
        aliased, relations = _reduce_from_last_column(directions[:, is_null], norms)
        max_residual = max(_compute_product_norms(x, root_weights, relations) / norms[aliased])
        if not max_residual < tolerance:
            return None
        margin = min(margin, tolerance / max(max_residual, EPS))
        excluded = np.union1d(excluded, aliased)


def _compute_product_norms(x: ModelMatrix, root_weights: Floats, directions: Floats) -> Floats:
    """Return the weighted norm of each column of ``x @ directions``."""
    chunks = split_rows(x, directions.shape[1])
    squares = [root_weights[rows] ** 2 @ np.square(chunk @ directions) for rows, chunk in chunks]
    return np.sqrt(np.sum(squares, axis=0))


def _orthogonalize(x: ModelMatrix, root_weights: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """Rotate ``directions`` so that their weighted products with ``x`` are orthogonal. Return their norms first."""
    count = directions.shape[1]
    triangle = np.zeros((count, count))
    for rows, chunk in split_rows(x, count):
        triangle = np.linalg.qr(np.vstack([triangle, chunk @ directions * root_weights[rows, None]]), "r")
    _, singular_values, rotation = np.linalg.svd(triangle)
    return singular_values, directions @ rotation.T


def _reduce_from_last_column(null_vectors: Floats, norms: Floats) -> tuple[Ints, Floats]:
    """Return the last column of each dependency, and a null vector that is 1 there and 0 in all later columns."""
    remaining = null_vectors.T * norms
    remaining /= np.abs(remaining).max(axis=1, keepdims=True)
    aliased, relations = [], []
    for column in reversed(range(len(norms))):
        entries = remaining[:, column]
        pivot = np.abs(entries).argmax()
        if abs(entries[pivot]) > _MIN_NULL_ENTRY:
            relation = remaining[pivot] / entries[pivot]
            remaining[:, : column + 1] -= np.outer(entries, relation[: column + 1])
            aliased.append(column)
            relations.append(relation * norms[column] / np.where(norms > 0, norms, 1))
        remaining[:, column] = 0
    return np.array(aliased), np.array(relations).T
