"""Fitting splits that are not a partition, such as rolling origins and bootstrap resamples, many at a time.

A split is a vector of frequency weights: ``counts``, of shape (splits, n), is how often each split trains on each row.
Its result is a column of ``deltas``, of shape (p, splits), and its linear predictor is ``basis.eta + delta @ basis.z``,
where ``basis.eta`` is the full fit's and ``basis.z`` spans the model matrix's columns.

IRLS has R's start and stopping rule. A split that needs step halving or a decision on rank, or whose deviance rises, is
passed on to the refit.
"""

from collections.abc import Iterator
from copy import replace
from functools import cache

import numpy as np

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.glm.fold_solvers.basis import (
    MAX_CONDITION_NUMBER,
    Basis,
    build_basis,
    compute_column_dots,
    compute_scores_and_weights,
    make_row_indexers,
)
from pyboot_cv.models.glm.fold_solvers.downdates import multiply_per_fold
from pyboot_cv.models.glm.fold_solvers.monomials import Monomials, compute_gram
from pyboot_cv.models.glm.fold_solvers.normal_equations import invert_well_conditioned
from pyboot_cv.models.glm.fold_solvers.scoring import TASK_CELLS
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.solvers.irls import compute_convergence_threshold
from pyboot_cv.protocols.fold_solver import RunContext, SolvedFolds
from pyboot_cv.protocols.splits import SplitList
from pyboot_cv.utils.arrays import EPS, Floats, Ints, reuse_freed_memory, split_into_batches

WEIGHTED_SPLITS_METHOD = "row weights"

# Fewer splits than this are refitted in less time than it takes to build a basis.
_MIN_SPLIT_COUNT = 4
# Matrix products gain no more speed from larger batches.
_MAX_BATCH_SIZE = 128


def solve_weighted_splits(model: Model, run: RunContext, folds: Ints) -> Iterator[SolvedFolds]:
    """Yield the results of the ``folds`` that need no refit, if ``run.splits`` is a `SplitList`."""
    splits, problem, solution = run.splits, model.get_fold_problem(), model.solution
    if not isinstance(splits, SplitList) or len(folds) < _MIN_SPLIT_COUNT or run.adjust:
        return
    if problem.free_theta or problem.start is not None:
        return
    basis = build_basis(problem, solution) if solution.rank and model.design.has_invariant_column_space else None
    if basis is None:
        return
    fit_batch = _fit_irls
    if basis.family.is_least_squares:
        # The rank margin gives the design's condition number, by which orthonormalizing magnifies rounding errors.
        basis = replace(basis, rounding_error=EPS / (basis.rank_margin * basis.control.rank_tolerance))
        fit_batch = _fit_least_squares
    reuse_freed_memory()
    batches = split_into_batches(folds, min(TASK_CELLS // max(splits.n, len(basis.z) ** 2), _MAX_BATCH_SIZE))
    tasks = run.workers.map(fit_batch, batches, lambda batch: (basis, splits.count_train_rows(batch)), "fitting")
    for batch, (deltas, dispersions) in tasks:
        is_solved = np.isfinite(deltas).all(axis=0)
        if basis.family.density_has_dispersion:
            is_solved &= np.isfinite(dispersions) & (dispersions > 0)
        if is_solved.any():
            yield _predict_test_rows(basis, splits, batch[is_solved], deltas[:, is_solved], dispersions[is_solved])


@np.errstate(all="ignore")
def _predict_test_rows(
    basis: Basis, splits: SplitList, folds: Ints, deltas: Floats, dispersions: Floats
) -> SolvedFolds:
    """Return the predictions for the test rows of ``folds``, whose fits are the columns of ``deltas``."""
    sizes = splits.sizes[folds]
    # For each prediction: its column of deltas, and its index among the predictions of all splits.
    batch_indices = np.arange(len(folds)).repeat(sizes)
    fold_offsets = splits.sizes.cumsum()[folds] - sizes.cumsum()
    indices = np.arange(len(batch_indices)) + fold_offsets[batch_indices]
    rows = splits.predicted_rows[indices]
    span = slice(rows.min(), rows.max() + 1)
    eta = basis.eta[rows] + (deltas.T @ basis.z[:, span])[batch_indices, rows - span.start]
    dispersion = dispersions[batch_indices] if basis.family.density_has_dispersion else None
    predictions = Predictions(basis.family.link.inverse(eta), family=basis.family, dispersion=dispersion)
    return SolvedFolds(WEIGHTED_SPLITS_METHOD, folds, indices, predictions)


@cache
def _get_dense_monomials(column_count: int) -> Monomials:
    """Return the monomials of ``column_count`` columns with no sparsity to exploit."""
    return Monomials(np.ones((column_count, column_count), bool))


@np.errstate(all="ignore")
def _fit_least_squares(basis: Basis, counts: Ints) -> tuple[Floats, Floats]:
    """Return each split's coefficient deltas, which are NaN if it needs a refit, and its dispersion."""
    # With the residuals as a last column, one Gram matrix holds the Hessian, the score and the sum of squares.
    columns, rank = np.vstack([basis.z, basis.y - basis.eta]), len(basis.z)
    # Ordered splits share most of their rows, and those are summed once.
    shared_counts = counts.min(axis=0)
    rows = np.flatnonzero(counts.max(axis=0) > shared_counts)
    extra_counts = (counts.take(rows, axis=1) - shared_counts[rows]).astype(float)
    monomials = _get_dense_monomials(rank + 1)
    grams = monomials.compute_grams(columns[:, rows], extra_counts * basis.weights[rows])
    grams += compute_gram(columns, shared_counts * basis.weights)
    hessians, scores, sums_of_squares = grams[:, :-1, :-1], grams[:, -1, :-1].T, grams[:, -1, -1]
    scales = hessians.diagonal(axis1=1, axis2=2).mean(axis=1)
    inverses = invert_well_conditioned(basis, hessians, scales[:, None].repeat(rank, axis=1))
    deltas = multiply_per_fold(inverses, scores)
    residual_squares = sums_of_squares - compute_column_dots(deltas, scores)
    # Cancellation multiplies the rounding error if the full fit is far worse on the training rows than the split's fit.
    condition_numbers = scales * inverses.diagonal(axis1=1, axis2=2).max(axis=1)
    deltas[:, ~(condition_numbers * sums_of_squares < MAX_CONDITION_NUMBER * residual_squares)] = np.nan
    # Rows of prior weight 0 have no degree of freedom.
    row_counts = extra_counts @ np.sign(basis.weights[rows]) + shared_counts @ np.sign(basis.weights)
    return deltas, residual_squares / (row_counts - rank)


@np.errstate(all="ignore")
def _fit_irls(basis: Basis, counts: Ints) -> tuple[Floats, Floats]:
    """Return each split's coefficient deltas, which are NaN if it needs a refit, and its Pearson dispersion."""
    family, used_rows = basis.family, np.flatnonzero(counts.any(axis=0))
    rows = slice(used_rows[0], used_rows[-1] + 1)
    z, y, counts = basis.z[:, rows], basis.y[rows], counts[:, rows]
    starting_eta, full_eta = basis.starting_eta[rows], basis.eta[rows]
    weights = counts * basis.weights[rows]
    # At R's start, each row's terms are the same in every split.
    mu = family.link.inverse(starting_eta)
    row_scores, row_weights = compute_scores_and_weights(family, y, np.ones(len(y)), starting_eta, mu)
    scores: Floats = (z * (row_scores + row_weights * (starting_eta - full_eta))) @ weights.T
    hessians = basis.monomials.compute_grams(z, weights * row_weights)
    previous_deviances = weights @ family.unit_deviance(y, mu)
    deltas, active, is_solved = np.zeros_like(scores), np.arange(len(counts)), np.zeros(len(counts), bool)
    for iteration in range(basis.control.maxit):
        inverses = invert_well_conditioned(basis, hessians, hessians.diagonal(axis1=1, axis2=2))
        deltas[:, active] += multiply_per_fold(inverses, scores)
        deviances, scores, hessians = _sum_irls_terms(basis, rows, deltas[:, active], weights)
        has_converged = np.abs(previous_deviances - deviances) < compute_convergence_threshold(deviances, basis.control)
        is_solved[active] = has_converged
        # Starting means are not a fit of the model, so the deviance may rise in the first step.
        should_continue = ~has_converged & (deviances < (np.inf if iteration == 0 else previous_deviances))
        if not should_continue.any():
            break
        previous_deviances = deviances[should_continue]
        scores, hessians = scores[:, should_continue], hessians[should_continue]
        if not should_continue.all():
            active, weights = active[should_continue], weights[should_continue]
    deltas[:, ~is_solved] = np.nan
    if not family.density_has_dispersion:
        return deltas, np.ones(len(counts))
    mu = family.link.inverse(deltas.T @ z + full_eta)
    pearson_terms = np.where(counts > 0, counts * basis.weights[rows] * (y - mu) ** 2 / family.variance(mu), 0)
    return deltas, pearson_terms.sum(axis=1) / (counts @ np.sign(basis.weights[rows]) - len(z))


def _sum_irls_terms(basis: Basis, rows: slice, deltas: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each split's deviance, score and Hessian. An invalid fit or a clamped outlier gives a NaN deviance."""
    family, z, full_eta = basis.family, basis.z[:, rows], basis.eta[rows]
    deviances, scores, working_weights = np.zeros(len(weights)), np.zeros_like(deltas), np.empty_like(weights)
    for chunk in make_row_indexers(None, len(full_eta), len(weights)):
        y, prior_weights = basis.y[rows][chunk], weights[:, chunk]
        eta = deltas.T @ z[:, chunk]
        eta += full_eta[chunk]
        mu = family.link.inverse(eta)
        if not family.is_valid_fit(eta.ravel(), mu.ravel()):
            # Only training rows must be in the family's range. That includes those of prior weight 0.
            eta = np.where((prior_weights > 0) | (basis.weights[rows][chunk] == 0), eta, full_eta[chunk])
            mu = family.link.inverse(eta)
            deviances[~family.is_valid_fit(eta, mu)] = np.nan
        if family.reaches_clamp(mu):
            deviances[(family.find_clamped_outliers(y, mu) & (prior_weights > 0)).any(axis=1)] = np.nan
        deviances += np.vecdot(family.unit_deviance(y, mu), prior_weights)
        row_scores, working_weights[:, chunk] = compute_scores_and_weights(family, y, prior_weights, eta, mu)
        scores += z[:, chunk] @ row_scores.T
    return deviances, scores, basis.monomials.compute_grams(z, working_weights)
