"""Folds of a linear model, by downdating the full fit.

With z orthonormal under the weights W, and r the full fit's residuals, the fold that holds out the rows k has

    delta = -inverse(I - z_k W_k z_k') z_k W_k r_k.

For a single row of leverage h, its residual becomes ``r / (1 - h)``, which gives the PRESS statistic.
"""

from typing import NamedTuple

import numpy as np

from pyboot_cv.linalg.leverage import compute_leverages
from pyboot_cv.models.glm.fold_solvers.basis import MAX_CONDITION_NUMBER, ROUNDING_TOLERANCE, FoldFits, make_exact_fits
from pyboot_cv.models.glm.fold_solvers.downdates import HeldOutRows, downdate_hessian
from pyboot_cv.models.glm.solvers.problem import GlmProblem, GlmSolution
from pyboot_cv.utils.arrays import EPS, Floats, Mask

# The rounding error of 1 - h is some hundreds of EPS, and is divided by the retained fraction of information.
_MIN_SAFE_FRACTION = 1e-4
# A fold that retains this fraction has little more rounding error than the full fit, however ill conditioned that is.
_ALWAYS_SAFE_FRACTION = 0.4


def compute_min_safe_fraction(problem: GlmProblem, solution: GlmSolution) -> float:
    """Return the fraction of information below which rounding or R's rank test could change a fold's result."""
    margin = solution.qr.rank_margin
    condition = 1 / (margin * problem.control.rank_tolerance)
    return max(_MIN_SAFE_FRACTION, min(EPS * condition / ROUNDING_TOLERANCE, _ALWAYS_SAFE_FRACTION), 4 / margin**2)


class PressResult(NamedTuple):
    """For each held-out row: its prediction, and its fold's weighted RSS on all rows and on the training rows."""

    predictions: Floats
    full_data_rss: Floats
    training_rss: Floats
    is_safe: Mask


def compute_press(problem: GlmProblem, solution: GlmSolution) -> PressResult:
    """Solve leave-one-out: a row's residual becomes ``e = r / (1 - h)``, and the RSS on all rows gains ``w h e**2``."""
    leverages = compute_leverages(problem.x, solution.qr, solution.working_weights)
    retained_fractions = 1 - leverages
    is_safe = retained_fractions > compute_min_safe_fraction(problem, solution)
    # Each ``out`` reuses an array that is no longer needed.
    residuals = np.divide(problem.y - solution.mu, retained_fractions, out=retained_fractions)
    weighted_residuals = problem.weights * residuals
    shifts = np.multiply(leverages, residuals, out=leverages)
    full_data_rss = weighted_residuals * shifts + solution.deviance
    held_out_rss = np.multiply(weighted_residuals, residuals, out=residuals)
    training_rss = np.subtract(full_data_rss, held_out_rss, out=weighted_residuals)
    # Subtracting an extreme outlier cancels all significant digits of the training RSS, and of the fit.
    is_safe &= held_out_rss <= MAX_CONDITION_NUMBER * training_rss
    return PressResult(np.subtract(solution.mu, shifts, out=shifts), full_data_rss, training_rss, is_safe)


@np.errstate(all="ignore")
def fit_by_downdating(held_out: HeldOutRows, min_fraction: float) -> FoldFits:
    """Fit the folds that retain more than ``min_fraction`` of the information in every direction."""
    basis, rows = held_out.basis, held_out.rows
    weights = basis.weights[rows]
    downdate = downdate_hessian(held_out, weights)
    deltas = downdate.solve(held_out.compute_scores(weights * (basis.eta[rows] - basis.y[rows])))
    return make_exact_fits(held_out.folds, deltas).select(downdate.min_information > min_fraction)
