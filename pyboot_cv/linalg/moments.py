"""Weighted means and centered cross products of predictors and a response, for all rows or for a training set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyboot_cv.utils.arrays import Floats, Ints, make_chunk_slices
from pyboot_cv.utils.errors import PybootError

# A downdate that leaves less than this fraction of a column's sum of squares loses too many digits to cancellation.
_MIN_REMAINING_FRACTION = 1e-3
# Bounds the relative rounding error of a mean.
_MEAN_ROUNDING = 1e-9
# Cells in a block of rows: enough for BLAS to reach its speed, and few enough to stay in a level-2 cache.
_BLOCK_CELLS = 64_000


@dataclass(frozen=True, eq=False)
class Moments:
    """The response is the last variable. A constant variable has cross products of exactly zero."""

    row_count: int
    total_weight: float
    means: Floats
    cross_products: Floats


def validate_sums_of_squares(sums: Floats | float) -> None:
    """Raise if the ``sums`` of squares of finite variables have overflowed."""
    if not np.isfinite(sums).all():
        raise PybootError("A variable is so large that its variance overflows. Divide it by a power of 10.")


def center_columns(columns: Floats, weight_fractions: Floats) -> Floats:
    """Center each row of ``columns`` in place, and return the means. ``weight_fractions`` are weights that sum to 1."""
    # Subtracting an observed value first makes a constant variable exactly zero.
    origins = columns[:, weight_fractions.argmax()].copy()
    columns -= origins[:, None]
    means = columns @ weight_fractions
    columns -= means[:, None]
    return origins + means


def compute_moments(x: Floats, y: Floats, weights: Floats) -> Moments:
    """Return the moments of the columns of ``x`` and of ``y``."""
    total_weight, reference_row = float(weights.sum()), weights.argmax()
    means = np.append(weights @ x, weights @ y) / total_weight
    # If a mean is within rounding of an observed value, that value is the origin, so a constant becomes exactly zero.
    observed = np.append(x[reference_row], y[reference_row])
    origins = np.where(np.abs(means - observed) <= _MEAN_ROUNDING * np.abs(observed), observed, means)
    sums, products = _sum_products(x, y, weights, origins)
    shifts = sums / total_weight
    return Moments(len(y), total_weight, origins + shifts, products - total_weight * np.outer(shifts, shifts))


def _sum_products(x: Floats, y: Floats, weights: Floats, origins: Floats) -> tuple[Floats, Floats]:
    """Return the weighted sums and cross products of the deviations from ``origins``."""
    variable_count, is_weighted = len(origins), (weights != 1).any()
    sums, products = np.zeros(variable_count), np.zeros((variable_count, variable_count))
    for rows in make_chunk_slices(len(y), variable_count, max(_BLOCK_CELLS, variable_count**2)):
        deviations = np.empty((len(y[rows]), variable_count))
        np.subtract(x[rows], origins[:-1], out=deviations[:, :-1])
        deviations[:, -1] = y[rows] - origins[-1]
        sums += weights[rows] @ deviations
        if is_weighted:
            deviations *= np.sqrt(weights[rows, None])
        products += deviations.T @ deviations
    return sums, products


@dataclass(frozen=True, eq=False)
class TrainingMoments:
    """The moments of training sets, each by subtracting its held-out rows from the moments of all rows."""

    x: Floats
    y: Floats
    weights: Floats

    @cached_property
    def total(self) -> Moments:
        """The moments of all rows."""
        return compute_moments(self.x, self.y, self.weights)

    def compute(self, train_indices: Ints) -> Moments:
        """Return the moments of these rows, which may repeat."""
        test_indices = np.flatnonzero(np.bincount(train_indices, minlength=len(self.y)) == 0)
        is_complement = len(train_indices) + len(test_indices) == len(self.y)
        if is_complement and len(test_indices) < len(train_indices):
            if (moments := self._downdate(test_indices)) is not None:
                return moments
        return compute_moments(self.x[train_indices], self.y[train_indices], self.weights[train_indices])

    def _downdate(self, test_indices: Ints) -> Moments | None:
        """Return None if cancellation would be severe, as for a column that is constant in the remaining rows."""
        total, test_weights = self.total, self.weights[test_indices]
        remaining_weight = total.total_weight - float(test_weights.sum())
        if remaining_weight < _MIN_REMAINING_FRACTION * total.total_weight:
            return None
        test_x = self.x.take(test_indices, axis=0)
        sums, products = _sum_products(test_x, self.y[test_indices], test_weights, total.means)
        shifts = -sums / remaining_weight
        cross_products = total.cross_products - products - remaining_weight * np.outer(shifts, shifts)
        is_varying = total.cross_products.diagonal() > 0
        if (cross_products.diagonal() < _MIN_REMAINING_FRACTION * total.cross_products.diagonal())[is_varying].any():
            return None
        return Moments(total.row_count - len(test_indices), remaining_weight, total.means + shifts, cross_products)
