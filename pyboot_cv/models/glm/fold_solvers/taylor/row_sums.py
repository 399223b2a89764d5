"""Each fold's sum of a scalar function over all rows, such as its deviance or its cost, to within a tolerance.

For the fold with ``delta``, the sum is that of ``function(eta[j] + delta @ z[:, j])`` over the rows j.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pyboot_cv.models.glm.fold_solvers.basis import (
    Basis,
    Indexer,
    compute_folds_per_pass,
    make_row_indexers,
    take_columns,
)
from pyboot_cv.models.glm.fold_solvers.downdates import HeldOutRows
from pyboot_cv.models.glm.fold_solvers.monomials import evaluate_in_blocks
from pyboot_cv.models.glm.fold_solvers.taylor.planning import RemainderBound, plan_series
from pyboot_cv.models.glm.fold_solvers.taylor.series import (
    ChebyshevNodes,
    CoefficientDeltas,
    MomentSeries,
    RowFunction,
    TaylorExpansion,
    compute_remainder_bounds,
    interpolate_nodes,
)
from pyboot_cv.utils.arrays import CACHE_BLOCK_CELLS, Floats, Ints, Mask, make_chunk_slices


class BoundedValues(NamedTuple):
    """One value per fold, and a bound on its absolute error."""

    values: Floats
    error_bounds: Floats

    def take(self, indexer: Indexer) -> BoundedValues:
        """Return the folds that ``indexer`` selects."""
        return BoundedValues(take_columns(self.values, indexer), self.error_bounds[indexer])


def make_unbounded_values(fold_count: int) -> BoundedValues:
    """Return placeholders with infinite error bounds."""
    return BoundedValues(np.zeros(fold_count), np.full(fold_count, np.inf))


class _ScalarSeries(NamedTuple):
    """The series ``constant + delta @ slopes(delta)``. Factoring out delta lowers the degree of the moments by one."""

    constant: Floats
    slopes: MomentSeries
    exact_rows: Ints
    remainder: RemainderBound
    nodes: ChebyshevNodes | None

    def __call__(self, deltas: CoefficientDeltas) -> BoundedValues:
        """Return each fold's sum at each node, regardless of ``deltas.parameter``."""

        def evaluate_block(block: slice) -> Floats:
            subset = deltas.take(block)
            node_sums = self.constant[:, None] + np.einsum("mif,if->mf", self.slopes(subset.values), subset.values)
            return np.vstack([node_sums, self.remainder(subset)])

        stacked = evaluate_in_blocks(evaluate_block, len(deltas.norms), 2 * len(deltas.values))
        return BoundedValues(stacked[:-1], stacked[-1])


@dataclass(frozen=True, eq=False)
class RowSum:
    """The sum of ``function`` over all rows, at ``eta`` shifted by each fold's delta.

    ``series`` is used for the folds whose error bound is within ``tolerance``. The others are summed exactly.
    """

    basis: Basis
    function: RowFunction
    eta: Floats
    tolerance: float = 0
    series: _ScalarSeries | None = None

    def __call__(self, deltas: CoefficientDeltas, node_sums: BoundedValues | None = None) -> BoundedValues:
        """Return each fold's sum. Calls that differ only in the parameter can share ``node_sums = series(deltas)``."""
        series = self.series
        if series is None:
            return BoundedValues(self._sum_exactly(None, deltas), np.zeros(len(deltas.norms)))
        node_sums = series(deltas) if node_sums is None else node_sums
        sums = interpolate_nodes(node_sums.values, series.nodes, deltas.parameter).copy()
        error_bounds = node_sums.error_bounds.copy()
        if len(series.exact_rows):
            sums += self._sum_exactly(series.exact_rows, deltas)
        if len(inaccurate := np.flatnonzero((error_bounds > self.tolerance) | (deltas.norms > 1))):
            sums[inaccurate], error_bounds[inaccurate] = self._sum_exactly(None, deltas.take(inaccurate)), 0
        return BoundedValues(sums, error_bounds)

    def _sum_exactly(self, rows: Ints | None, deltas: CoefficientDeltas) -> Floats:
        n, sums = len(self.eta if rows is None else rows), np.zeros(len(deltas.norms))
        batch_size = max(compute_folds_per_pass(self.basis), CACHE_BLOCK_CELLS // n)
        for batch in make_chunk_slices(len(sums), 1, batch_size):
            delta_values, _, parameter = deltas.take(batch)
            for block in make_row_indexers(rows, n, delta_values.shape[1]):
                eta = delta_values.T @ self.basis.z[:, block]
                eta += self.eta[block]
                sums[batch] += self.function(block, eta, None if parameter is None else parameter[:, None]).sum(1)
        return sums

    def sum_training_rows(
        self, held_out: HeldOutRows, deltas: CoefficientDeltas, node_sums: BoundedValues | None = None
    ) -> BoundedValues:
        """Return each fold's sum without its held-out rows."""
        eta = self.eta[held_out.rows] + held_out.compute_eta_deltas(deltas.values)
        parameter = None if deltas.parameter is None else held_out.repeat_by_row(deltas.parameter)
        held_out_sums = held_out.reduce_by_fold(self.function(held_out.rows, eta, parameter))
        sums, error_bounds = self(deltas, node_sums)
        return BoundedValues(sums - held_out_sums, error_bounds)


def build_row_sum(
    expansion: TaylorExpansion, delta_norms: Floats, tolerance: float, is_nonsmooth: Mask | None = None
) -> RowSum:
    """Build the cheapest sum for folds with ``delta_norms``. Rows that ``is_nonsmooth`` marks are summed exactly."""
    exact_sum = RowSum(expansion.basis, expansion.function, expansion.eta)

    def compute_row_errors(polynomials: Floats, order: int) -> Floats:
        row_errors = compute_remainder_bounds(polynomials, order)
        return row_errors if is_nonsmooth is None else np.where(is_nonsmooth, np.nan, row_errors)

    plan = plan_series(expansion, compute_row_errors, False, delta_norms[delta_norms <= 1], tolerance)
    if plan is None:
        return exact_sum
    exact_rows, remainder = plan
    polynomials = expansion.get_polynomials(remainder.order)[:, : remainder.order + 1]
    coefficients = expansion.rescale_to_eta(polynomials, exact_rows)
    constant, slopes = coefficients[:, 0].sum(axis=1), MomentSeries(expansion.basis, coefficients[:, 1:])
    series = _ScalarSeries(constant, slopes, exact_rows, remainder, expansion.nodes)
    return replace(exact_sum, tolerance=tolerance, series=series)
