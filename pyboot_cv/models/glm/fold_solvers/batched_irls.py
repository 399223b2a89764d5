"""R's IRLS for a batch of folds, vectorized over the folds.

Each fold starts where R starts, and gives weight 0 to its held-out rows. With s the rows' scores and w their working
weights, an iteration solves the normal equations

    z diag(w) z' step = z s,

and each fold stops at its own iteration by R's convergence test. A fold that needs step halving, a rank decision or
more than ``maxit`` iterations is omitted from the result, and falls back to the refit.
"""

import numpy as np

from pyboot_cv.families.family import NEAR_CLAMP_MARGIN
from pyboot_cv.models.glm.fold_solvers.basis import (
    TOLERANCE,
    Basis,
    FoldFits,
    compute_column_dots,
    compute_scores_and_weights,
    make_exact_fits,
    make_row_indexers,
)
from pyboot_cv.models.glm.fold_solvers.downdates import HeldOutRows, multiply_per_fold
from pyboot_cv.models.glm.fold_solvers.normal_equations import invert_well_conditioned, solve_normal_equations
from pyboot_cv.models.glm.solvers.irls import compute_convergence_threshold, exceeds_min_deviance
from pyboot_cv.models.glm.solvers.theta import TermSums, alternate_theta_and_means, tabulate_counts
from pyboot_cv.utils.arrays import Floats, Ints, Mask

# A bound on the deviance decrease decides R's test if it is below this fraction of the threshold.
_MAX_DECREASE_RATIO = 0.99
# A step whose estimated decrement exceeds this multiple of R's threshold is not the last.
_FINAL_STEP_FACTOR = 4


@np.errstate(all="ignore")
def fit_batched_irls(held_out: HeldOutRows, allow_deviance_increase: bool = False) -> FoldFits:
    """Fit the folds of ``held_out``, and return those that converge.

    Only the refit can tell whether a fold diverged if its deviance increased, or if a clamp distorts an outlier's
    score. With ``allow_deviance_increase`` such folds are returned too, at R's final iterate.
    """
    basis, fold_count = held_out.basis, len(held_out.folds)
    deltas, is_solved = _fit_from_cold_start(held_out, allow_deviance_increase)
    if not basis.free_theta:
        return make_exact_fits(held_out.folds, deltas).select(is_solved)
    weights = np.tile(basis.weights, (fold_count, 1))
    weights[held_out.repeat_by_row(np.arange(fold_count)), held_out.rows] = 0
    counts = tabulate_counts(basis.y, weights)

    def build_sums(indices: Ints) -> TermSums:
        return counts.build_sums(indices, basis.family.link.inverse(deltas[:, indices].T @ basis.z + basis.eta))

    def refit_means(indices: Ints, theta: Floats) -> TermSums:
        deltas[:, indices], is_converged = _run_iterations(
            held_out[indices], deltas[:, indices], allow_deviance_increase, theta
        )
        is_solved[indices] &= is_converged
        return build_sums(indices)

    residual_df = np.count_nonzero(weights, axis=1) - len(deltas)
    initial_sums = build_sums(np.arange(fold_count))
    estimates = alternate_theta_and_means(refit_means, initial_sums, weights.sum(axis=1), residual_df, basis.control)
    return make_exact_fits(held_out.folds, deltas, estimates.theta).select(is_solved & estimates.converged)


def _fit_from_cold_start(held_out: HeldOutRows, allow_deviance_increase: bool) -> tuple[Floats, Mask]:
    """Take the first step by downdating, since R's start is the same in all folds, and then iterate."""
    basis, eta = held_out.basis, held_out.basis.starting_eta
    scores, weights = basis.compute_working_values(slice(None), eta)
    scores += weights * (eta - basis.eta)
    held_out_grams, held_out_scores = held_out.compute_grams_and_scores(weights[held_out.rows], scores[held_out.rows])
    hessians = basis.starting_information - held_out_grams
    # These Hessians are differences, so their rounding error is that of the full Hessian.
    inverses = invert_well_conditioned(basis, hessians, basis.starting_information.diagonal()[None])
    deltas = multiply_per_fold(inverses, (basis.z @ scores)[:, None] - held_out_scores)
    starting_deviances = held_out.sum_training_rows(basis.compute_deviances(slice(None), eta))
    full_fit_deviances = held_out.sum_training_rows(basis.compute_deviances(slice(None), basis.eta))
    return _run_iterations(held_out, deltas, allow_deviance_increase, None, starting_deviances, full_fit_deviances)


def _run_iterations(
    held_out: HeldOutRows,
    deltas: Floats,
    allow_deviance_increase: bool,
    theta: Floats | None,
    previous_deviances: Floats | None = None,
    attainable_deviances: Floats | None = None,
) -> tuple[Floats, Mask]:
    """Iterate from ``deltas``, and return the final deltas and a mask of the folds that are solved.

    If ``previous_deviances`` is given, ``deltas`` is the result of the first step. A fold that converges clearly above
    its ``attainable_deviances``, which default to those at ``deltas``, has diverged.
    """
    control, fold_count = held_out.basis.control, len(held_out.folds)
    is_solved, active, expects_convergence = np.zeros(fold_count, bool), np.arange(fold_count), False
    weights = np.empty((fold_count, held_out.partition.n))
    # Under separation the error of an intermediate step persists. Only a probability has an absolute tolerance for it.
    family = held_out.basis.family
    is_logistic = family.has_canonical_cumulants and family.is_binary
    final_step_factor = _FINAL_STEP_FACTOR if is_logistic and control.epsilon <= TOLERANCE else np.inf
    for step_count in range(previous_deviances is not None, control.maxit + 1):
        active_theta = None if theta is None else theta[active, None]
        deviances, scores, is_clamped = compute_deviances_and_scores(
            held_out, deltas[:, active], active_theta, None if expects_convergence else weights
        )
        if previous_deviances is None or attainable_deviances is None:
            previous_deviances, attainable_deviances = np.full(fold_count, np.inf), deviances
        is_converged = np.abs(previous_deviances - deviances) < compute_convergence_threshold(deviances, control)
        has_diverged = exceeds_min_deviance(deviances, attainable_deviances[active], control)
        is_solved[active] = is_converged & ~has_diverged & (allow_deviance_increase | ~is_clamped)
        is_descending = allow_deviance_increase or step_count <= 1 or deviances < previous_deviances
        is_active = np.isfinite(deviances) & ~is_converged & is_descending
        if not is_active.any():
            break
        if expects_convergence:
            scores = compute_deviances_and_scores(held_out, deltas[:, active], active_theta, weights)[1]
        if not is_active.all():
            held_out, active = held_out[is_active], active[is_active]
            scores, weights = scores[:, is_active], weights[is_active]
        previous_deviances = deviances[is_active]
        thresholds = compute_convergence_threshold(previous_deviances, control)
        steps = solve_normal_equations(held_out, weights, scores, final_step_factor * thresholds, deltas[:, active])
        deltas[:, active] += steps
        # A step decreases the deviance by about its product with the score. After the last, no score is needed.
        decrements = compute_column_dots(steps, scores)
        expects_convergence = not (decrements > thresholds).any()
        can_skip_test = expects_convergence and step_count < control.maxit
        if can_skip_test and _is_convergence_certain(held_out.basis, deltas[:, active], steps, decrements / thresholds):
            is_solved[active] = ~has_diverged[is_active]
            break
    return deltas, is_solved


def _is_convergence_certain(basis: Basis, deltas: Floats, steps: Floats, decrement_ratios: Floats) -> bool:
    """Return whether all folds pass R's test after ``steps``, which lead to ``deltas``, without a pass over the rows.

    In a logistic or log-linear model, a step that changes eta by at most m changes each weight by a factor of at most
    exp(m). So away from a clamp, the deviance changes by at most the decrement times exp(2 m).
    """
    family, (low, high) = basis.family, basis.family.mean_bounds
    if not family.has_canonical_cumulants:
        return False
    max_eta_steps = basis.max_magnitudes @ np.abs(steps)
    if not (decrement_ratios * np.exp(2 * max_eta_steps) < _MAX_DECREASE_RATIO).all():
        return False
    max_shift = (basis.max_magnitudes @ np.abs(deltas) + max_eta_steps).max()
    min_mu, max_mu = family.link.inverse(np.array([basis.eta.min() - max_shift, basis.eta.max() + max_shift]))
    return bool(min_mu > low + NEAR_CLAMP_MARGIN and max_mu < high - NEAR_CLAMP_MARGIN)


def compute_deviances_and_scores(
    held_out: HeldOutRows, deltas: Floats, theta: Floats | None, weights: Floats | None
) -> tuple[Floats, Floats, Mask]:
    """Return each fold's deviance, its score, and whether a clamp distorts the score of one of its training rows.

    The deviance is NaN if R would reject the fold's fitted values. The working weights are written to ``weights``, of
    shape (folds, n). If it is None, the scores are not computed, and are 0.
    """
    basis, fold_count = held_out.basis, len(held_out.folds)
    family, deviances, scores = basis.get_family_at(theta), np.zeros(fold_count), np.zeros((len(deltas), fold_count))
    test_rows, fold_indices = held_out.sorted_rows
    is_clamped = np.zeros(fold_count, bool)
    # Under a canonical link an invalid mean has a non-finite deviance, and a clamp changes y - mu only by rounding.
    needs_range_checks = not family.has_canonical_cumulants
    for rows in make_row_indexers(None, len(basis.y), fold_count):
        assert isinstance(rows, slice)
        z, y, prior_weights = basis.z[:, rows], basis.y[rows], basis.weights[rows]
        in_block = slice(*test_rows.searchsorted([rows.start, rows.stop]))
        test_cells = fold_indices[in_block] * len(y) + (test_rows[in_block] - rows.start)
        eta = deltas.T @ z
        if needs_range_checks:
            # A held-out row must not fail the validity test, so it keeps the full fit's value.
            eta.reshape(-1, copy=False)[test_cells] = 0
        eta += basis.eta[rows]
        mu = family.link.inverse(eta)
        unit_deviances = family.unit_deviance(y, mu)
        unit_deviances.reshape(-1, copy=False)[test_cells] = 0
        deviances += unit_deviances @ prior_weights
        if needs_range_checks and not family.is_valid_fit(eta.ravel(), mu.ravel()):
            deviances[~family.is_valid_fit(eta, mu)] = np.nan
        if needs_range_checks and family.reaches_clamp(mu):
            outliers = family.find_clamped_outliers(y, mu) & (prior_weights > 0)
            outliers.put(test_cells, False)
            is_clamped |= outliers.any(axis=1)
        if weights is not None:
            row_scores, row_weights = compute_scores_and_weights(family, y, prior_weights, eta, mu)
            row_scores.reshape(-1, copy=False)[test_cells] = 0
            row_weights.reshape(-1, copy=False)[test_cells] = 0
            scores += z @ row_scores.T
            weights[:, rows] = row_weights
    return deviances, scores, is_clamped
