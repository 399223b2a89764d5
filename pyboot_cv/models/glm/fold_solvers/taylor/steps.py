"""One IRLS step for many folds, as a difference from the full fit's step.

Let z be a row of the basis, s its score, w its working weight, and Delta the change in its linear predictor over the
full fit's step. A fold's delta is its iterate minus the full fit's, and shifts each linear predictor by u = delta' z.
The step increases that delta by the v that solves

    sum(w(u) z z') v = sum(z phi(u)),    phi(u) = s(u) - w(u) Delta,

over its training rows. Both sums come from a series if its error bound allows, and otherwise from a pass over the rows.

The matrix is never formed. The solver inverts the full fit's H = sum(w(0) z z') less the held-out rows' terms, and
corrects for w(u) - w(0) by iterative refinement. *Whitened* values are in the coordinates in which H is the identity.
There, a fold's *drift* bounds the norm of that correction, its *information* is its matrix's smallest eigenvalue, and
the error in v is at most the residual divided by the information.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from pyboot_cv.models.glm.fold_solvers.basis import (
    compute_column_norms,
    compute_folds_per_pass,
    make_row_indexers,
    take_columns,
)
from pyboot_cv.models.glm.fold_solvers.downdates import MIN_INFORMATION_FRACTION, HeldOutRows, downdate_hessian
from pyboot_cv.models.glm.fold_solvers.monomials import BLOCK_CELLS, evaluate_in_blocks
from pyboot_cv.models.glm.fold_solvers.taylor.full_fit_iterations import (
    IrlsIteration,
    Sensitivity,
    compute_spectral_norms,
)
from pyboot_cv.models.glm.fold_solvers.taylor.planning import (
    RemainderBound,
    estimate_cell_cost,
    estimate_series_cost,
    plan_series,
    should_plan_series,
)
from pyboot_cv.models.glm.fold_solvers.taylor.series import (
    CoefficientDeltas,
    MomentSeries,
    TaylorExpansion,
    compute_remainder_bounds,
    floor_norms,
    interpolate_nodes,
)
from pyboot_cv.utils.arrays import Floats, Ints, split_into_batches

# Each correction for the change in the weights at least halves the error, and usually gains two digits or more.
_MAX_CORRECTIONS = 12


class FoldSteps(NamedTuple):
    """The steps of a batch of folds.

    Attributes
    ----------
    whitened : ndarray of shape (p, folds)
        Each fold's whitened v.
    residuals : ndarray of shape (folds,)
        An upper bound on the norm of the residual of each fold's equation.
    min_information : ndarray of shape (folds,)
        A lower bound on the eigenvalues of each fold's whitened matrix.
    """

    whitened: Floats
    residuals: Floats
    min_information: Floats


def compute_first_steps(iteration: IrlsIteration, held_out: HeldOutRows) -> Floats:
    """Return the exact v of folds whose delta is 0, or NaN for a fold that retains too little information."""

    def solve_block(block: slice) -> Floats:
        subset = held_out[block]
        phi, weights = iteration.compute_row_terms(subset.rows, iteration.eta[subset.rows])
        downdate = downdate_hessian(subset, weights, iteration.whitener)
        whitened = downdate.solve(iteration.whitener @ subset.compute_scores(-phi))
        whitened[:, ~(downdate.min_information >= MIN_INFORMATION_FRACTION)] = np.nan
        return iteration.whitener.T @ whitened

    # The temporary arrays of a fold are about four copies of its held-out rows of z.
    cells_per_fold = 4 * len(iteration.root) * held_out.mean_size
    return evaluate_in_blocks(solve_block, len(held_out.folds), cells_per_fold)


@dataclass(frozen=True, eq=False)
class StepSeries:
    """The series in delta of both sums, planned for ``fold_count`` folds.

    Attributes
    ----------
    expansion : TaylorExpansion
        Each row's polynomials in u: the first half of the components is phi, and the second half is w. Each half has
        one component per interpolation node in theta, or only one if theta is fixed.
    exact_rows : ndarray of int
        The rows that the series omits, which are summed exactly.
    remainder : RemainderBound
        The order of the series, and a bound on its truncation error.
    right_side : callable
        Maps deltas to ``sum(z phi(u))`` at each node.
    """

    iteration: IrlsIteration
    expansion: TaylorExpansion
    exact_rows: Ints
    remainder: RemainderBound
    right_side: Callable[[Floats], Floats]
    fold_count: int
    _corrections: dict[int, tuple[MomentSeries, float]] = field(default_factory=dict)

    def is_correction_cheaper(self, order: int, fold_fraction: float) -> bool:
        """Return whether a correction of ``order``, for ``fold_fraction`` of the folds, is cheaper than exact sums."""
        n, fold_count = len(self.iteration.eta), fold_fraction * self.fold_count
        unit_cost = estimate_series_cost(self.iteration.basis, order + 1, self.expansion.nodes)
        # A series is built once from all n rows, and is then evaluated along v at about twice the unit cost.
        build_count = 0 if order in self._corrections else n
        series_cost = unit_cost * (2 * fold_count + build_count)
        exact_cost = fold_count * (n - len(self.exact_rows)) * estimate_cell_cost(self.iteration.basis)
        return series_cost < exact_cost

    def compute_correction(self, order: int, deltas: CoefficientDeltas, v: Floats) -> tuple[Floats, Floats]:
        """Return ``sum((w(u) - w) z z') v`` with w(u) truncated at ``order``, and a bound on the omitted matrix."""
        if order not in self._corrections:
            self._corrections[order] = self._build_integral_series(order)
        integral, remainder_norm = self._corrections[order]
        product = interpolate_nodes(integral(deltas.values, v), self.expansion.nodes, deltas.parameter)
        return product, remainder_norm * floor_norms(deltas.norms) ** (order + 1)

    def _build_integral_series(self, order: int) -> tuple[MomentSeries, float]:
        """Build the sum of z times the integral of ``w(u) - w``, whose derivative along v is the correction."""
        _, weights = np.split(self.expansion.get_polynomials(self.remainder.order), 2)
        weight_changes = weights[:, : order + 1].copy()
        weight_changes[:, 0] -= self.iteration.weights
        integrals = self.expansion.rescale_to_eta(weight_changes, self.exact_rows) / np.arange(1, order + 2)[:, None]
        coefficients = np.concatenate([np.zeros_like(integrals[:, :1]), integrals], axis=1)
        remainders = compute_remainder_bounds(weights, order)
        remainders[self.exact_rows] = 0
        remainder_norm = compute_spectral_norms(self.iteration.compute_whitened_grams(remainders[None]))[0]
        return MomentSeries(self.iteration.basis, coefficients), remainder_norm


def build_step_series(
    iteration: IrlsIteration,
    sensitivity: Sensitivity,
    expansion: TaylorExpansion,
    delta_norms: Floats,
    tolerances: Floats,
) -> StepSeries | None:
    """Build the cheapest series whose right sides are within ``tolerances``, or return None if exact sums cost less."""
    basis, fold_count = iteration.basis, len(tolerances)
    # The first order needs no pass over the rows, since sum(phi' z z') is H (G - I), with G from ``sensitivity``.
    drift = sensitivity.gain_drift + sensitivity.weight_drift
    linear_remainder = RemainderBound(1, drift * sensitivity.region_to_error_ratio / 2)
    inaccurate_count = int((linear_remainder.compute_upper_bound(delta_norms) > tolerances).sum())
    is_smooth = expansion.nodes is None and not len(iteration.flat_rows)
    if is_smooth and not should_plan_series(basis, inaccurate_count):
        jacobian = iteration.root.T @ (sensitivity.derivative @ iteration.root - iteration.root)
        multiply_by_jacobian = partial(np.matmul, jacobian[None])
        return StepSeries(iteration, expansion, np.arange(0), linear_remainder, multiply_by_jacobian, fold_count)

    def compute_row_errors(polynomials: Floats, order: int) -> Floats:
        phi, _ = np.split(polynomials, 2)
        return compute_remainder_bounds(phi, order) * iteration.row_norms

    plan = plan_series(
        expansion, compute_row_errors, is_vector_sum=True, delta_norms=delta_norms, tolerances=tolerances
    )
    if plan is None:
        return None
    exact_rows, remainder = plan
    phi, _ = np.split(expansion.get_polynomials(remainder.order), 2)
    right_side = MomentSeries(basis, expansion.rescale_to_eta(phi[:, : remainder.order + 1], exact_rows))
    return StepSeries(iteration, expansion, exact_rows, remainder, right_side, fold_count)


def compute_steps(
    iteration: IrlsIteration,
    series: StepSeries | None,
    held_out: HeldOutRows,
    deltas: CoefficientDeltas,
    drifts: Floats,
    tolerances: Floats,
) -> FoldSteps:
    """Solve for v to within ``tolerances``, by ``series`` where it suffices and by exact sums elsewhere.

    ``drifts`` bounds the change in each fold's whitened Hessian that the change in its weights causes.
    """
    if series is None:
        steps = FoldSteps(np.zeros_like(deltas.values), np.full(len(drifts), np.inf), 1 - drifts)
    else:
        steps = _solve_steps(iteration, series, held_out, deltas, drifts, tolerances)
    is_accurate = steps.residuals <= tolerances * steps.min_information
    pending = np.flatnonzero(~is_accurate & (steps.min_information >= MIN_INFORMATION_FRACTION))
    batch_size = max(compute_folds_per_pass(iteration.basis), 2 * BLOCK_CELLS // len(iteration.eta))
    for batch in split_into_batches(pending, batch_size):
        exact = _solve_steps(iteration, None, held_out[batch], deltas.take(batch), drifts[batch], tolerances[batch])
        steps.whitened[:, batch], steps.residuals[batch], steps.min_information[batch] = exact
    return steps


def _solve_steps(
    iteration: IrlsIteration,
    series: StepSeries | None,
    held_out: HeldOutRows,
    deltas: CoefficientDeltas,
    drifts: Floats,
    tolerances: Floats,
) -> FoldSteps:
    """Solve with the downdated H, and correct for the change in the weights by iterative refinement."""
    theta, whitener, fold_count = deltas.parameter, iteration.whitener, len(drifts)
    # Both sums are over all rows, less the held-out rows, whose terms are exact.
    eta = iteration.eta[held_out.rows] + held_out.compute_eta_deltas(deltas.values)
    row_theta = None if theta is None else held_out.repeat_by_row(theta)
    phi, weights = iteration.compute_row_terms(held_out.rows, eta, row_theta)
    downdate = downdate_hessian(held_out, weights, whitener)
    right_side = held_out.compute_scores(-phi)
    remainder = series.remainder(deltas) if series else 0
    if series:
        right_side += interpolate_nodes(series.right_side(deltas.values), series.expansion.nodes, theta)
    # Sum the rows that no series covers, and keep their z and w(u) - w(0) for the refinement.
    exact_blocks = []
    for rows in make_row_indexers(series.exact_rows if series else None, len(iteration.eta), fold_count):
        z = iteration.basis.z[:, rows]
        eta = deltas.values.T @ z
        eta += iteration.eta[rows]
        phi, weights = iteration.compute_row_terms(rows, eta, None if theta is None else theta[:, None])
        right_side += z @ phi.T
        exact_blocks.append((z, np.subtract(weights, iteration.weights[rows], out=weights)))

    v = downdate.solve(whitener @ right_side)
    min_information = downdate.min_information - drifts
    residuals = drifts * compute_column_norms(v)
    max_residuals = tolerances * min_information - remainder
    is_refinable = (max_residuals > 0) & (min_information >= MIN_INFORMATION_FRACTION)
    pending = np.flatnonzero((residuals > max_residuals) & is_refinable)
    for correction_count in range(_MAX_CORRECTIONS):
        # Each correction reduces the error by a factor of order u, and so needs the weights to one more order.
        order = min(correction_count + 1, series.remainder.order) if series else 0
        if not len(pending) or (series and not series.is_correction_cheaper(order, len(pending) / fold_count)):
            break
        # If most folds are pending, refining all of them costs less than copying out a subset.
        subset = pending if 2 * len(pending) < fold_count else slice(None)
        previous_v, corrected_side = take_columns(v, subset).copy(), take_columns(right_side, subset).copy()
        unwhitened_v = whitener.T @ previous_v
        truncation_bounds: Floats | float = 0
        if series:
            product, truncation_bounds = series.compute_correction(order, deltas.take(subset), unwhitened_v)
            corrected_side -= product
        for z, weight_changes in exact_blocks:
            eta_steps = unwhitened_v.T @ z
            eta_steps *= weight_changes[subset]
            corrected_side -= z @ eta_steps.T
        v[:, subset] = refined_v = downdate.solve(whitener @ corrected_side, subset)
        previous_residuals = residuals[pending]
        residuals[subset] = drifts[subset] * compute_column_norms(refined_v - previous_v)
        residuals[subset] += truncation_bounds * compute_column_norms(previous_v)
        is_converging = residuals[pending] < previous_residuals / 2
        pending = pending[(residuals[pending] > max_residuals[pending]) & is_converging]
    return FoldSteps(v, remainder + residuals, min_information)
