"""The normal equations of one IRLS step, ``z diag(w) z' step = score``, for a batch of folds.

Forming each fold's Hessian costs n p**2. The folds' weights are nearly equal, so for large p it is cheaper to form one
Hessian, at their mean weights, and to use it as the preconditioner of conjugate gradients, which cost n p per pass.
"""

import math

import numpy as np

from pyboot_cv.models.glm.fold_solvers.basis import (
    MAX_CONDITION_NUMBER,
    ROUNDING_TOLERANCE,
    Basis,
    compute_column_dots,
    compute_column_norms,
    invert_cholesky_factor,
    make_row_indexers,
    take_columns,
)
from pyboot_cv.models.glm.fold_solvers.downdates import (
    MIN_INFORMATION_FRACTION,
    HeldOutRows,
    downdate_hessian,
    invert_matrices,
    multiply_per_fold,
)
from pyboot_cv.models.glm.fold_solvers.monomials import PRODUCT_COST, compute_gram, estimate_gram_cost
from pyboot_cv.utils.arrays import Floats

# Each correction must be at most this fraction of the previous one, so that the last bounds the sum of all later ones.
_MAX_CONVERGENCE_RATIO = 1 / 2
# Newton's last step multiplies an earlier error by its own size, about sqrt(epsilon), so the others need fewer digits.
INTERMEDIATE_STEP_TOLERANCE = 1e-6
# Under a logit or log link, a shift in eta below this changes a weight by a factor below exp(2), and typically by a
# few percent. The full fit's Hessian then preconditions every step.
_MAX_SHIFT = 2


def solve_normal_equations(
    held_out: HeldOutRows, weights: Floats, scores: Floats, max_final_decrements: Floats | float, deltas: Floats
) -> Floats:
    """Return each fold's step, or NaN if its Hessian is ill conditioned.

    ``weights`` has shape (folds, n), and is 0 in each fold's held-out rows. ``scores`` and the current ``deltas``
    have shape (p, folds). A step whose decrement ``step @ score`` exceeds ``max_final_decrements`` is solved only to
    INTERMEDIATE_STEP_TOLERANCE.
    """
    basis, (p, fold_count) = held_out.basis, scores.shape
    hessians_cost = basis.monomials.estimate_grams_cost(fold_count) - estimate_gram_cost(p)
    max_passes = int(hessians_cost / (2 * p * (fold_count + PRODUCT_COST)))
    # Conjugate gradients converge at about the rate by which a fold changes a linear predictor.
    expected_rate = math.sqrt(p * held_out.mean_size) / len(basis.y) / 2
    if not (fold_count > 1 and max_passes * math.log(expected_rate) < math.log(ROUNDING_TOLERANCE)):
        return _solve_by_hessians(basis, weights, scores)
    steps = _solve_by_conjugate_gradients(held_out, weights, scores, max_final_decrements, deltas, max_passes)
    if (has_failed := np.isnan(steps[0])).any():
        steps[:, has_failed] = _solve_by_hessians(basis, weights[has_failed], scores[:, has_failed])
    return steps


def _solve_by_hessians(basis: Basis, weights: Floats, scores: Floats) -> Floats:
    hessians = basis.monomials.compute_grams(basis.z, weights, basis.pairwise_products)
    return multiply_per_fold(invert_well_conditioned(basis, hessians, hessians.diagonal(axis1=1, axis2=2)), scores)


def _compute_shared_hessian(
    held_out: HeldOutRows, weights: Floats, deltas: Floats
) -> tuple[Floats, Floats, Floats | None]:
    """Return a Hessian of all rows that is close to the folds', and its held-out weights or Gram matrices."""
    basis, fold_count = held_out.basis, len(weights)
    is_complete = not held_out.is_leave_one_out and fold_count == held_out.partition.count
    if (
        is_complete
        and basis.family.has_canonical_cumulants
        and (basis.max_magnitudes @ np.abs(deltas)).max() < _MAX_SHIFT
    ):
        return held_out.full_fit_grams.sum(axis=0), np.empty(0), held_out.full_fit_grams
    mean_weights = weights.sum(axis=0) / fold_count
    # A held-out row has a weight in all folds but one.
    mean_weights[held_out.rows] = held_out_weights = mean_weights[held_out.rows] * (fold_count / (fold_count - 1))
    grams = None if held_out.is_leave_one_out else held_out.compute_grams(held_out_weights)
    hessian = grams.sum(axis=0) if grams is not None and is_complete else compute_gram(basis.z, mean_weights)
    return hessian, held_out_weights, grams


def _solve_by_conjugate_gradients(
    held_out: HeldOutRows,
    weights: Floats,
    scores: Floats,
    max_final_decrements: Floats | float,
    deltas: Floats,
    max_passes: int,
) -> Floats:
    """Return each fold's step, or NaN if it does not converge within ``max_passes``."""
    basis, fold_count, steps = held_out.basis, len(weights), np.full_like(scores, np.nan)
    hessian, held_out_weights, held_out_grams = _compute_shared_hessian(held_out, weights, deltas)
    if np.isnan(
        invert_well_conditioned(basis, hessian[None], hessian.diagonal()[None] / MIN_INFORMATION_FRACTION)
    ).any():
        return steps
    whitener = invert_cholesky_factor(np.linalg.cholesky(hessian))
    preconditioner = downdate_hessian(held_out, held_out_weights, whitener, held_out_grams)

    residuals: Floats = whitener @ scores
    solutions: Floats = np.zeros_like(scores)
    directions = preconditioner.solve(residuals)
    squared_norms = compute_column_dots(residuals, directions)
    step_norms = _compute_step_norms(basis, whitener, directions)
    # Under a logit or log link, an absolute error in eta bounds the relative error in the mean.
    max_eta_steps = step_norms[1].clip(max=1) if basis.family.has_canonical_cumulants else 1
    final_tolerances = np.minimum(ROUNDING_TOLERANCE / max_eta_steps, INTERMEDIATE_STEP_TOLERANCE)
    tolerances = step_norms * np.where(
        squared_norms > max_final_decrements, INTERMEDIATE_STEP_TOLERANCE, final_tolerances
    )
    active, is_pending = np.arange(fold_count), preconditioner.min_information >= MIN_INFORMATION_FRACTION
    for _ in range(max_passes):
        if not is_pending.any():
            break
        if not is_pending.all():
            active, squared_norms, weights = active[is_pending], squared_norms[is_pending], weights[is_pending]
            solutions, directions, residuals = (take_columns(a, is_pending) for a in (solutions, directions, residuals))
        products = whitener @ _multiply_by_hessians(basis, weights, whitener.T @ directions)
        step_sizes = squared_norms / compute_column_dots(directions, products)
        solutions, residuals = solutions + step_sizes * directions, residuals - step_sizes * products
        corrections = preconditioner.solve(residuals, active)
        is_converged = (_compute_step_norms(basis, whitener, corrections) <= tolerances[:, active]).all(axis=0)
        steps[:, active[is_converged]] = whitener.T @ (solutions + corrections)[:, is_converged]
        squared_norms, previous_squared_norms = compute_column_dots(residuals, corrections), squared_norms
        directions = corrections + squared_norms / previous_squared_norms * directions
        is_pending = ~is_converged & (squared_norms < _MAX_CONVERGENCE_RATIO**2 * previous_squared_norms)
    return steps


def _compute_step_norms(basis: Basis, whitener: Floats, whitened_steps: Floats) -> Floats:
    """Return each step's norm, and a bound on its change to any linear predictor, which detects a rare level too."""
    return np.array([compute_column_norms(whitened_steps), basis.max_magnitudes @ np.abs(whitener.T @ whitened_steps)])


def _multiply_by_hessians(basis: Basis, weights: Floats, steps: Floats) -> Floats:
    """Return ``z diag(weights[k]) z' steps[:, k]`` for each fold k."""
    products = np.zeros_like(steps)
    for rows in make_row_indexers(None, len(basis.y), len(weights)):
        eta_steps = steps.T @ basis.z[:, rows]
        eta_steps *= weights[:, rows]
        products += basis.z[:, rows] @ eta_steps.T
    return products


def invert_well_conditioned(basis: Basis, hessians: Floats, diagonal: Floats) -> Floats:
    """Invert ``hessians``. An inverse is NaN if rounding or R's rank test could change the fold's result.

    ``diagonal`` is the diagonal of the sums from which the Hessians were computed, and so scales their rounding error.
    """
    scale = 1 / np.sqrt(diagonal[:, :, None] * diagonal[:, None, :])
    inverses = invert_matrices(hessians * scale)
    inflation = inverses.diagonal(axis1=1, axis2=2)
    is_safe = ((inflation > 0) & (inflation < MAX_CONDITION_NUMBER)).all(axis=1)
    is_safe &= np.sqrt(inflation.max(axis=1)) * basis.rounding_error < ROUNDING_TOLERANCE
    # A column's relative residual norm, which R tests, decreases by at most the square root of the condition number.
    is_safe &= np.sqrt(diagonal.sum(axis=1) * (inflation / diagonal).sum(axis=1)) < basis.rank_margin
    inverses[~is_safe] = np.nan
    return inverses * scale
