"""Leave-one-out for a wide logistic or log-linear model: linearized steps, and then two exact ones.

With many columns a Taylor series has too many moments, and each step of each fold costs a pass over the rows. So the
early steps are linearized in delta, which needs no pass. Newton's method then contracts their error e: a step that
changes row j's linear predictor by Delta_j turns it into

    e_next = -inverse(H) sum(w_j' Delta_j (z_j' e) z_j),    abs(w_j') <= w_j.

R's convergence test makes the last w Delta small in every row, even under separation. The error of the linearization is
estimated and not bounded: z_j' e is taken to be u_j**2, plus what the first exact step corrects.
"""

import numpy as np

from pyboot_cv.models.glm.fold_solvers.basis import (
    FoldFits,
    compute_column_norms,
    compute_folds_per_pass,
    make_row_indexers,
)
from pyboot_cv.models.glm.fold_solvers.batched_irls import compute_deviances_and_scores
from pyboot_cv.models.glm.fold_solvers.downdates import MIN_INFORMATION_FRACTION, HeldOutRows, downdate_hessian
from pyboot_cv.models.glm.fold_solvers.normal_equations import INTERMEDIATE_STEP_TOLERANCE, solve_normal_equations
from pyboot_cv.models.glm.fold_solvers.taylor.full_fit_iterations import IrlsIteration
from pyboot_cv.models.glm.fold_solvers.taylor.planning import estimate_cell_cost, estimate_series_cost
from pyboot_cv.models.glm.fold_solvers.taylor.steps import compute_first_steps
from pyboot_cv.models.glm.solvers.irls import compute_convergence_threshold
from pyboot_cv.utils.arrays import Floats, make_chunk_slices

# One exact step corrects the linearization, and the second contracts what is left.
_EXACT_STEP_COUNT = 2
# With fewer iterations, the series solver is faster even where it takes exact sums, since it rejects fewer folds.
_MIN_ITERATION_COUNT = 8
# An exact step, with its passes of conjugate gradients, costs this many exact sums.
_SUMS_PER_STEP = 2.5
# The estimate is multiplied by this, since the second-order term has an unknown constant.
_SAFETY_FACTOR = 4


def should_warm_start(held_out: HeldOutRows, iterations: list[IrlsIteration]) -> bool:
    """Return whether some steps can be linearized, and the exact ones cost less than a series for every step."""
    if len(iterations) < _MIN_ITERATION_COUNT:
        return False
    basis, fold_count = held_out.basis, len(held_out.folds)
    exact_cost = _EXACT_STEP_COUNT * _SUMS_PER_STEP * estimate_cell_cost(basis) * fold_count * len(basis.y)
    series_cost = (len(iterations) - 1) * estimate_series_cost(basis) * (fold_count + len(basis.y))
    # A linearized step has no convergence test, so its decrease in deviance must exceed one that is tested.
    decreases = np.abs([iteration.deviance_decrease for iteration in iterations])
    return exact_cost < series_cost and decreases[:-1].min() == decreases[-2]


def fit_from_warm_start(held_out: HeldOutRows, iterations: list[IrlsIteration]) -> tuple[FoldFits, Floats]:
    """Return the folds' fits and the estimated errors of their held-out rows. Errors are NaN for a fold that fails."""
    basis, fold_count = held_out.basis, len(held_out.folds)
    deltas = compute_first_steps(iterations[0], held_out)
    for iteration in iterations[1:-_EXACT_STEP_COUNT]:
        deltas = _take_linearized_step(held_out, iteration, deltas)
    # The first exact step also corrects e, so R's test is predicted from the linearized step's squared norm too.
    penultimate = iterations[-_EXACT_STEP_COUNT]
    v = penultimate.root @ (_take_linearized_step(held_out, penultimate, deltas) - deltas)
    decrease_changes = compute_column_norms(v) ** 2 + 2 * (penultimate.step @ v)
    candidates = np.flatnonzero(np.abs(decrease_changes) < penultimate.convergence_margin / 2)
    errors = np.full((2, fold_count), np.nan)
    for chunk in make_chunk_slices(len(candidates), 1, compute_folds_per_pass(basis)):
        batch = candidates[chunk]
        deltas[:, batch], errors[:, batch] = _take_exact_steps(held_out[batch], deltas[:, batch], iterations)
    return FoldFits(held_out.folds, deltas, errors[0], row_norms=iterations[-1].row_norms), errors[1]


def _take_linearized_step(held_out: HeldOutRows, iteration: IrlsIteration, deltas: Floats) -> Floats:
    """Return each fold's delta after ``iteration``, to first order, or NaN if it retains too little information."""
    rows = held_out.rows
    phi, weights = iteration.compute_row_terms(rows, iteration.eta[rows])
    psi = iteration.canonical_weight_derivatives[rows] * (iteration.eta - iteration.next_eta)[rows]
    held_out_terms = held_out.compute_scores(phi + psi * held_out.compute_eta_deltas(deltas))
    right_side = iteration.canonical_derivative @ iteration.root @ deltas - iteration.whitener @ held_out_terms
    downdate = downdate_hessian(held_out, weights, iteration.whitener)
    is_solvable = downdate.min_information >= MIN_INFORMATION_FRACTION
    return np.where(is_solvable, iteration.whitener.T @ downdate.solve(right_side), np.nan)


def _take_exact_steps(
    held_out: HeldOutRows, start_deltas: Floats, iterations: list[IrlsIteration]
) -> tuple[Floats, Floats]:
    """Return the final deltas, relative to the basis, and the final errors of `_estimate_errors`."""
    deltas = start_deltas + iterations[-_EXACT_STEP_COUNT - 1].target[:, None]
    weights, deviances, steps = np.empty((len(held_out.folds), held_out.partition.n)), [], []
    for max_final_decrement in (0, np.inf):
        step_deviances, scores, _ = compute_deviances_and_scores(held_out, deltas, None, weights)
        deviances.append(step_deviances)
        steps.append(solve_normal_equations(held_out, weights, scores, max_final_decrement, deltas))
        deltas += steps[-1]
    deviances.append(compute_deviances_and_scores(held_out, deltas, None, None)[0])
    penultimate_errors, errors = _estimate_errors(held_out, iterations, start_deltas, steps, weights)

    # The fold must fail R's test and then pass it, as the full fit does, and by at least half the full fit's margin.
    thresholds = compute_convergence_threshold(deviances[-1], held_out.basis.control)
    decreases = -np.diff(deviances, axis=0)
    is_decided = np.sqrt(np.abs(decreases[-1])) + penultimate_errors < np.sqrt(thresholds)
    for iteration, fold_decreases in zip(iterations[-_EXACT_STEP_COUNT:], decreases, strict=True):
        changes = np.abs(fold_decreases - iteration.deviance_decrease)
        changes += np.abs(thresholds - iterations[-1].convergence_threshold)
        is_decided &= changes < iteration.convergence_margin / 2
    return deltas, np.where(is_decided, errors, np.nan)


def _estimate_errors(
    held_out: HeldOutRows, iterations: list[IrlsIteration], start_deltas: Floats, steps: list[Floats], weights: Floats
) -> tuple[Floats, Floats]:
    """Return the norm of e before the last step, and then both its norm and its effect on the held-out row after it.

    The terms of different rows are assumed not to cancel.
    """
    penultimate, last = iterations[-_EXACT_STEP_COUNT:]
    z, blocks = held_out.basis.z, make_row_indexers(None, held_out.partition.n, len(held_out.folds))
    # The fold's inverse Hessian exceeds the full fit's by this factor along its held-out row.
    factors = _SAFETY_FACTOR / (1 - last.weights[held_out.rows] * last.row_norms[held_out.rows] ** 2)
    # The linearization of every row's weight contributes to each row's error.
    mean_square_u = compute_column_norms(start_deltas, last.root)[:, None] ** 2 / last.weights.sum()
    start_errors, squared_norms = [], np.zeros(len(factors))
    for rows in blocks:
        eta_steps = steps[0].T @ z[:, rows]
        eta_errors = np.square(start_deltas.T @ z[:, rows])
        eta_errors += np.abs(eta_steps - (penultimate.next_eta[rows] - penultimate.eta[rows]))
        eta_errors += mean_square_u + INTERMEDIATE_STEP_TOLERANCE
        start_errors.append(eta_errors)
        squared_norms += np.vecdot(weights[:, rows], np.square(eta_errors * eta_steps))
    penultimate_norms = np.sqrt(squared_norms)

    influence = last.whitener.T @ (last.whitener @ held_out.z)
    squared_norms, held_out_errors = np.zeros((2, len(factors)))
    for rows, eta_errors in zip(blocks, start_errors, strict=True):
        terms = np.minimum(eta_errors, np.outer(penultimate_norms, last.row_norms[rows]))
        terms *= np.abs(steps[1].T @ z[:, rows])
        score_errors = weights[:, rows] * terms
        squared_norms += np.vecdot(score_errors, terms)
        held_out_errors += np.vecdot(score_errors, np.abs(influence.T @ z[:, rows]))
    return factors * penultimate_norms, factors * np.array([np.sqrt(squared_norms), held_out_errors])
