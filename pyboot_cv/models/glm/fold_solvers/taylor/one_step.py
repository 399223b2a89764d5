"""Leave-one-out for a very large logistic or log-linear model, from the last IRLS iteration alone.

Newton's method forgets its earlier iterates, so the fold of row i ends, to first order, at

    delta = (I + G) f,    f = -inverse(H) z_i phi_i / (1 - w_i h_i),

where f is the exact step of a fold that starts at the full fit's penultimate iterate, and h_i = z_i' inverse(H) z_i.
The earlier iterations enter only the error bound, as scalars that hold for all folds. The bound is the path's, in
closed form: under these links the first two derivatives of a weight w are at most w in absolute value.
"""

from typing import NamedTuple

import numpy as np

from pyboot_cv.models.glm.fold_solvers.basis import TOLERANCE, FoldFits
from pyboot_cv.models.glm.fold_solvers.downdates import HeldOutRows
from pyboot_cv.models.glm.fold_solvers.monomials import evaluate_in_blocks
from pyboot_cv.models.glm.fold_solvers.taylor.full_fit_iterations import IrlsIteration, compute_spectral_norms
from pyboot_cv.utils.arrays import Floats, make_chunk_slices

# A fold may change the Hessian by at most this fraction, through its weights and its held-out row together.
_MAX_DRIFT = 0.01
# At that drift, this factor covers the terms of higher order that the bounds omit.
_SAFETY_FACTOR = 1.05
# The most influential rows have about ten times the typical error, and nearly all must pass to save time.
_MAX_TYPICAL_ERROR = TOLERANCE / 10


class _IterationBound(NamedTuple):
    """Bounds for all folds in one iteration, in its norm.

    A fold's Hessian differs from H by at most ``drift``, and its derivative has a norm of at most ``gain``, which is
    ``excess_gain`` above that of G. Its delta has a norm of at most ``norm_before`` and then ``norm_after``.
    """

    drift: float
    gain: float
    excess_gain: float
    norm_before: float
    norm_after: float


def is_one_step_promising(last: IrlsIteration) -> bool:
    """Return whether a typical row's error, the product of its leverage and its h, is small enough to try."""
    p, n = last.basis.z.shape
    return bool(p / n * p / last.weights.sum() < _MAX_TYPICAL_ERROR)


def fit_by_one_step(held_out: HeldOutRows, iterations: list[IrlsIteration]) -> FoldFits | None:
    """Fit all folds, or return None unless the bounds show that all converge at the full fit's last iteration."""
    last = iterations[-1]
    bounds: list[_IterationBound] = []
    for index, iteration in enumerate(iterations):
        norm_before = iteration.compute_norm_ratio(iterations[index - 1]) * bounds[-1].norm_after if index else 0
        bounds.append(_bound_iteration(iteration, last, norm_before))
        if not (bounds[-1].drift < _MAX_DRIFT and bounds[-1].excess_gain < 1):
            return None

    multipliers = -_compute_phi(last) / (1 - last.weights * last.row_norms**2)
    error_bounds, max_v_norm = _bound_last_step(iterations, bounds, multipliers)
    if not _is_convergence_shared(iterations, bounds, max_v_norm):
        return None
    to_deltas = last.whitener.T @ (last.whitener + last.canonical_derivative @ last.whitener)

    def compute_deltas(block: slice) -> Floats:
        subset = held_out[block]
        deltas = to_deltas @ subset.compute_scores(multipliers[subset.rows])
        deltas += last.target[:, None]
        return deltas

    deltas = evaluate_in_blocks(compute_deltas, len(held_out.folds), 3 * len(to_deltas))
    return FoldFits(held_out.folds, deltas, error_bounds[held_out.rows], row_norms=last.row_norms)


def _compute_phi(iteration: IrlsIteration, rows: slice = slice(None)) -> Floats:
    return iteration.scores[rows] - iteration.weights[rows] * (iteration.next_eta[rows] - iteration.eta[rows])


def _bound_iteration(iteration: IrlsIteration, last: IrlsIteration, norm_before: float) -> _IterationBound:
    # The row norms of the last iteration serve the others too, which saves a pass over z in each.
    ratio, row_norms = last.compute_norm_ratio(iteration), last.row_norms
    blocks = make_chunk_slices(len(row_norms))
    max_f_norm = (
        _SAFETY_FACTOR
        * ratio
        * np.max([np.abs(_compute_phi(iteration, rows) * row_norms[rows]).max() for rows in blocks])
    )
    max_leverage = ratio**2 * np.max([(iteration.weights[rows] * row_norms[rows] ** 2).max() for rows in blocks])
    full_fit_gain = np.linalg.norm(iteration.canonical_derivative, 2) if norm_before else 0
    # With an excess gain below 1, this bounds both delta and v.
    max_norm = max_f_norm + (2 + full_fit_gain) * norm_before
    drift = ratio * row_norms.max() * max_norm + max_leverage
    excess_gain = _SAFETY_FACTOR * drift * (1 + 2 * iteration.max_eta_step)
    gain = full_fit_gain + excess_gain
    return _IterationBound(drift, gain, excess_gain, norm_before, max_f_norm + gain * norm_before)


def _bound_last_step(
    iterations: list[IrlsIteration], bounds: list[_IterationBound], multipliers: Floats
) -> tuple[Floats, float]:
    """Return the error bound of each row's fold, and a bound on v in the last step."""
    (*_, previous, last), (*_, previous_bound, bound) = iterations, bounds
    row_norms, to_last = last.row_norms, last.root @ previous.whitener.T
    # The true penultimate delta differs from f by the change in H and phi, and by what it inherits.
    hessian_change = np.linalg.norm(to_last @ to_last.T - np.eye(len(to_last)), 2) + previous_bound.drift
    previous_phi = _compute_phi(previous)
    multiplier_errors = np.abs(multipliers + previous_phi) + _SAFETY_FACTOR * hessian_change * np.abs(previous_phi)
    inherited_error = last.compute_norm_ratio(previous) * previous_bound.gain * previous_bound.norm_before
    start_errors = row_norms * multiplier_errors + inherited_error
    delta_norms = row_norms * np.abs(multipliers) + start_errors
    v_norms = start_errors + bound.gain * delta_norms

    # K bounds the change in H per unit of delta. As the start moves from 0 to delta, v decreases to v_norms.
    weight_slopes = np.abs(last.canonical_weight_derivatives) + bound.drift * last.weights
    (weight_drift,) = compute_spectral_norms(last.compute_whitened_grams((weight_slopes * row_norms)[None]))
    excess_gains = 2 * bound.drift * last.max_eta_step + weight_drift * (delta_norms / 2 + v_norms)
    full_fit_gain = bound.gain - bound.excess_gain
    return full_fit_gain * start_errors + _SAFETY_FACTOR * excess_gains * delta_norms, v_norms.max()


def _is_convergence_shared(iterations: list[IrlsIteration], bounds: list[_IterationBound], last_v_norm: float) -> bool:
    """Return whether R's convergence test has the full fit's outcome in every fold and iteration."""
    first, last = iterations[0], iterations[-1]
    # R starts from means, so the first decrease changes by the held-out row's, and by the gradient times delta.
    delta_norm = bounds[1].norm_before
    errors = [
        first.max_row_deviance + _SAFETY_FACTOR * (2 * np.linalg.norm(iterations[1].step) + delta_norm) * delta_norm
    ]
    for iteration, bound in zip(iterations[1:], bounds[1:], strict=True):
        step_norm = np.linalg.norm(iteration.step)
        v_norm = last_v_norm if iteration is last else bound.norm_before + bound.norm_after
        curvature_error = (bound.drift + 2 * bound.excess_gain) * (step_norm + v_norm) ** 2
        errors.append((1 + bound.gain) * (2 * step_norm + v_norm) * v_norm + curvature_error)
    # The held-out row lowers the threshold, which matters only where the full fit converges.
    errors[-1] += last.basis.control.epsilon * last.max_row_deviance
    return all(error < iteration.convergence_margin for error, iteration in zip(errors, iterations, strict=True))
