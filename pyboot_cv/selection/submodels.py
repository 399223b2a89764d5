"""The deviances of many models that use subsets of the columns of one model matrix.

For ``y ~ a + b + c``, one backward step needs the deviances of the columns [0, 2, 3], [0, 1, 3] and [0, 1, 2]. For
least squares the matrix is already reduced to its small R factor, whose column subsets are factorized in a batch.

In other families the candidates are close to a fitted model. They take Newton steps with that model's working weights
fixed (the chord method), so they share one cross-product matrix. With a logit or a Poisson log link, R's iteration
converges quadratically to the same unique minimum, so its deviance is this one.

R's IRLS fits all other models, and those that have large factors, may be aliased or do not converge.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyboot_cv.models.glm.solvers.irls import fit_irls
from pyboot_cv.models.glm.solvers.problem import GlmProblem, GlmSolution, IrlsControl
from pyboot_cv.utils.arrays import EPS, Floats, Ints, make_chunk_slices
from pyboot_cv.utils.errors import warn

# Cross-products lose twice the digits that QR does. This variance inflation leaves half of them.
MAX_VARIANCE_INFLATION = EPS**-0.5
# Iteration stops when the remaining relative decrease in deviance is below its rounding error.
CONVERGENCE_RTOL = 100 * EPS
# If successive decrements shrink by less than this ratio, a refit is faster.
MAX_CONVERGENCE_RATIO = 0.3
# Models are solved in batches whose arrays have about this many cells, and so stay in the processor's cache.
BATCH_CELLS = 60_000


class SubmodelFits(NamedTuple):
    """The rank and the deviance of every model."""

    ranks: Ints
    deviances: Floats


def emit_fit_warnings(solution: GlmSolution) -> None:
    """Emit the warnings of a candidate model's ``solution``."""
    for fit_warning in solution.fit_warnings:
        warn(f"A candidate model {fit_warning.value}.")


def fit_submodels(problem: GlmProblem, eta: Floats, columns: list[Ints]) -> SubmodelFits:
    """Fit one model per entry of ``columns``. ``eta`` is the linear predictor of a model near them all.

    A least-squares problem on an array must come without weights or offset, and needs no ``eta``.
    """
    ranks = np.array([len(model_columns) for model_columns in columns], int)
    deviances = np.full(len(columns), np.nan)
    can_batch = ranks.any() and isinstance(problem.x, np.ndarray)
    if can_batch and problem.family.is_least_squares:
        batches = _make_padded_batches(problem, columns)
        deviances = np.concatenate([_compute_rss_by_qr(problem, indices) for indices in batches])
    elif can_batch and problem.family.has_canonical_cumulants and problem.control == IrlsControl():
        deviances = _compute_deviances_by_chord_method(problem, eta, columns)
    for model in np.flatnonzero(np.isnan(deviances)).tolist():
        solution = fit_irls(replace(problem, x=problem.x[:, columns[model]]))
        emit_fit_warnings(solution)
        ranks[model], deviances[model] = solution.rank, solution.deviance
    return SubmodelFits(ranks, deviances)


def _make_padded_batches(problem: GlmProblem, columns: list[Ints]) -> list[Ints]:
    """Return batches with one row of column indices per model, padded with the index after the last column."""
    n, column_count = problem.x.shape
    indices = np.full((len(columns), max(map(len, columns))), column_count)
    for row, model_columns in zip(indices, columns, strict=True):
        row[: len(model_columns)] = model_columns
    width = indices.shape[1]
    cells = n * width if problem.family.is_least_squares else max(n, width**2)
    return [indices[batch] for batch in make_chunk_slices(len(indices), cells, BATCH_CELLS)]


def _compute_rss_by_qr(problem: GlmProblem, indices: Ints) -> Floats:
    """Return the residual sum of squares per row of ``indices``, or NaN if its columns are aliased."""
    (n, column_count), (models, width) = problem.x.shape, indices.shape
    # The response is the padding, so it follows a model's last column. Rows of zeros keep the factor square.
    augmented = np.zeros((column_count + 1, max(n, width + 1)))
    augmented[:column_count, :n], augmented[column_count, :n] = problem.x.T, problem.y
    indices = np.column_stack([indices, np.full(models, column_count)])
    squares = np.linalg.qr(augmented[indices].transpose(0, 2, 1), mode="raw")[0].diagonal(axis1=1, axis2=2) ** 2
    aliasing_thresholds = problem.control.rank_tolerance**2 * np.einsum("ij,ij->i", augmented, augmented)
    aliased = ((squares <= aliasing_thresholds[indices]) & (indices < column_count)).any(axis=1)
    return np.where(aliased, np.nan, squares[np.arange(models), indices.argmax(axis=1)])


@np.errstate(all="ignore")
def _compute_deviances_by_chord_method(problem: GlmProblem, eta: Floats, columns: list[Ints]) -> Floats:
    """Return the deviance per model, or NaN if the iteration does not converge quickly."""
    x, column_count = problem.x, problem.x.shape[1]
    mu = problem.family.link.inverse(eta)
    weighted = x.T * (problem.weights * problem.family.variance(mu))
    # A last row and column of zeros pads the models that have fewer columns.
    products = np.zeros((column_count + 1, column_count + 1))
    products[:column_count, :column_count] = weighted @ x
    first_score = np.append(weighted @ (eta - problem.offset) + (problem.weights * (problem.y - mu)) @ x, 0)
    batches = _make_padded_batches(problem, columns)
    return np.concatenate([_run_chord_iterations(problem, products, first_score, indices) for indices in batches])


def _invert_cross_products(products: Floats, indices: Ints) -> Floats:
    """Return the inverse cross-product matrix per model, or NaN if its columns are nearly aliased."""
    padding = indices == len(products) - 1
    norms = np.sqrt(products.diagonal()[indices] + padding)
    scales = norms[:, :, None] * norms[:, None]
    correlations = np.where(scales > 0, products[indices[:, :, None], indices[:, None]] / scales, 0)
    # A ridge the size of the rounding lets a singular matrix be inverted, and then detected by its large inverse.
    np.einsum("mii->mi", correlations)[:] += padding + indices.shape[1] * EPS
    inverses = np.linalg.inv(correlations)
    inverses[~(np.abs(inverses).max(axis=(1, 2)) < MAX_VARIANCE_INFLATION)] = np.nan
    return inverses / scales


def _run_chord_iterations(problem: GlmProblem, products: Floats, first_score: Floats, indices: Ints) -> Floats:
    x, y, family = problem.x, problem.y, problem.family
    inverses, models = _invert_cross_products(products, indices), np.arange(len(indices))[:, None]
    coefficients, scores = np.zeros((2, len(indices), len(products)))
    coefficients[models, indices] = (inverses @ first_score[indices][..., None])[..., 0]
    deviances, previous_decrements = np.full(len(indices), np.nan), np.full(len(indices), np.inf)
    active, tolerances = models[:, 0], None
    while len(active):
        mu = family.link.inverse(coefficients[active, :-1] @ x.T + problem.offset)
        scores[active, :-1] = (problem.weights * (y - mu)) @ x
        model_scores = scores[models, indices]
        steps = (inverses @ model_scores[..., None])[..., 0]
        coefficients[models, indices] += steps
        # The squared Newton decrement, which is the expected decrease in deviance.
        decrements = np.einsum("mi,mi->m", model_scores, steps)[active]
        if tolerances is None:
            tolerances = CONVERGENCE_RTOL * (family.unit_deviance(y, mu) @ problem.weights)
        is_converging = decrements <= MAX_CONVERGENCE_RATIO * previous_decrements[active]
        has_converged = is_converging & (decrements <= tolerances[active])
        if has_converged.any():
            deviances[active[has_converged]] = family.unit_deviance(y, mu[has_converged]) @ problem.weights
        previous_decrements[active] = decrements
        active = active[is_converging & ~has_converged & np.isfinite(decrements)]
    return deviances
