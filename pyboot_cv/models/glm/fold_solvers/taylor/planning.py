"""Choice of a series' order and of the rows to sum exactly, and the bound on the remainder of the others.

A higher order costs more moments. A row that is summed exactly costs a pass over the folds, and a fold whose bound
exceeds its tolerance costs a pass over the rows. The plan minimizes the total, in multiply-adds of a matrix product.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyboot_cv.models.glm.fold_solvers.basis import Basis, compute_column_dots
from pyboot_cv.models.glm.fold_solvers.monomials import PRODUCT_COST, compute_gram
from pyboot_cv.models.glm.fold_solvers.taylor.series import (
    ChebyshevNodes,
    CoefficientDeltas,
    TaylorExpansion,
    compute_remainder_fraction,
    find_unresolved_rows,
)
from pyboot_cv.utils.arrays import Floats, Ints

# Higher orders save no time: a fold that needs them is as fast to sum exactly.
_MAX_ORDER = 3
# Rows whose total error is below this fraction of the tolerance need no converged polynomial.
_NEGLIGIBLE_FRACTION = 1e-2
# The cost of evaluating a logit or Poisson row. Other families cost twice as much.
_FAMILY_COST = 100
# The cost per row of planning a series.
_PLANNING_COST = 2_000


def estimate_cell_cost(basis: Basis) -> float:
    """Return the cost of one exact row for one fold: the family's functions, and three products with z."""
    return _FAMILY_COST * (1 if basis.family.has_canonical_cumulants else 2) + 3 * len(basis.z)


def estimate_series_cost(basis: Basis, degree: int = _MAX_ORDER, nodes: ChebyshevNodes | None = None) -> float:
    """Return the cost of a `MomentSeries` of ``degree``, per row to build it or per fold to evaluate it."""
    node_count = 1 if nodes is None else nodes.count
    return sum(map(basis.monomials.count_terms, range(1, degree + 1))) * (PRODUCT_COST + node_count * len(basis.z))


def should_plan_series(basis: Basis, fold_count: float) -> bool:
    """Return whether exact sums for ``fold_count`` folds cost more than planning a series."""
    return fold_count * estimate_cell_cost(basis) > _PLANNING_COST + 2 * len(basis.z) ** 2


class RemainderBound(NamedTuple):
    """A bound on the error of a series of ``order``, which is about ``size`` for a delta of norm 1.

    With ``quadratic_form``, the bound uses each row's actual u and not its maximum over the trust region.
    """

    order: int
    size: float
    quadratic_form: Floats | None = None

    def compute_upper_bound(self, delta_norms: Floats) -> Floats:
        """Return the bound for the worst direction of each delta."""
        return self.size * compute_remainder_fraction(self.order, delta_norms, delta_norms)

    def __call__(self, deltas: CoefficientDeltas) -> Floats:
        """Return each fold's bound."""
        if self.quadratic_form is None:
            return self.compute_upper_bound(deltas.norms)
        rms_shifts = np.sqrt(np.abs(compute_column_dots(deltas.values, self.quadratic_form @ deltas.values)))
        return self.size * compute_remainder_fraction(self.order, deltas.norms, rms_shifts)


class SeriesPlan(NamedTuple):
    """The rows to sum exactly, and the ``remainder`` of the series of the other rows."""

    exact_rows: Ints
    remainder: RemainderBound


def plan_series(
    expansion: TaylorExpansion,
    compute_row_errors: Callable[[Floats, int], Floats],
    is_vector_sum: bool,
    delta_norms: Floats,
    tolerances: Floats | float,
) -> SeriesPlan | None:
    """Return the cheapest plan for folds with ``delta_norms``, or None if exact sums are cheaper.

    ``compute_row_errors(polynomials, order)`` returns each row's term in the size of the remainder. A sum of vectors
    needs moments of one degree more than a sum of scalars.
    """
    basis, fold_count = expansion.basis, len(delta_norms)
    if not should_plan_series(basis, fold_count):
        return None
    (p, n), cell_cost = basis.z.shape, estimate_cell_cost(basis)
    negligible_error = _NEGLIGIBLE_FRACTION * np.nanmin(tolerances) / n
    min_cost, best_plan = fold_count * n * cell_cost, None
    for order in range(1, _MAX_ORDER + 1):
        degree = order if is_vector_sum else order - 1
        fixed_cost = estimate_series_cost(basis, degree, expansion.nodes) * (n + fold_count)
        if fixed_cost >= min_cost:
            break
        # An even order shares the polynomials of the order before it.
        if order % 2:
            is_unresolved = find_unresolved_rows(expansion.get_polynomials(order))
        row_errors = compute_row_errors(expansion.get_polynomials(order), order)
        row_errors[is_unresolved & (row_errors > negligible_error)] = np.nan
        exact_rows = np.flatnonzero(~np.isfinite(row_errors))
        row_errors[exact_rows] = 0
        fixed_cost += cell_cost * len(exact_rows) * fold_count
        if fixed_cost >= min_cost:
            continue
        remainder = RemainderBound(order, float(row_errors.sum()))
        if (remainder.compute_upper_bound(delta_norms) <= tolerances).all():
            return SeriesPlan(exact_rows, remainder)
        # Try summing the 0, 1, 2, 4, ... worst rows exactly. A typical u is its maximum divided by sqrt(p).
        max_sizes = np.sort(tolerances / compute_remainder_fraction(order, delta_norms, delta_norms / p**0.5))
        sorted_errors = np.sort(row_errors)
        extra_row_counts = np.append(0, 2 ** np.arange(n.bit_length() - 1))
        exact_fold_counts = max_sizes.searchsorted(sorted_errors.cumsum()[n - 1 - extra_row_counts])
        costs = fixed_cost + cell_cost * (extra_row_counts * fold_count + exact_fold_counts * n)
        if costs.min() < min_cost:
            max_row_error = sorted_errors[n - 1 - extra_row_counts[costs.argmin()]]
            exact_rows = np.append(exact_rows, np.flatnonzero(row_errors > max_row_error))
            min_cost, best_plan = costs.min(), (exact_rows, order, row_errors)
    if best_plan is None:
        return None
    exact_rows, order, row_errors = best_plan
    row_errors[exact_rows] = 0
    size = float(row_errors.sum())
    quadratic_form = compute_gram(basis.z, row_errors / expansion.trust_region.row_radii**2) / (size or 1)
    return SeriesPlan(exact_rows, RemainderBound(order, size, quadratic_form))
