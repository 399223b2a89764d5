"""Dispatch of a GLM's folds to the cheapest solver that gives R's result.

Each solver returns only the folds that it can solve. The others fall back to the next, and the engine refits the rest:

    linear model:  least squares  ->  refit
    other GLMs:    Taylor expansion along the full fit's path  ->  batched IRLS  ->  refit
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pyboot_cv.costs.cost import Cost
from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.glm.fold_solvers.basis import Basis, FoldFits, build_basis
from pyboot_cv.models.glm.fold_solvers.batched_irls import fit_batched_irls
from pyboot_cv.models.glm.fold_solvers.design_groups import group_by_state
from pyboot_cv.models.glm.fold_solvers.downdates import HeldOutRows
from pyboot_cv.models.glm.fold_solvers.duplicates import broadcast_to_duplicates, find_first_duplicates
from pyboot_cv.models.glm.fold_solvers.least_squares import compute_min_safe_fraction, compute_press, fit_by_downdating
from pyboot_cv.models.glm.fold_solvers.monomials import BLOCK_CELLS
from pyboot_cv.models.glm.fold_solvers.scoring import TASK_CELLS, finalize_cost, is_sum_of_squares, score_fold_fits
from pyboot_cv.models.glm.fold_solvers.taylor.solver import generate_path_solvers
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.solvers.problem import GlmProblem, GlmSolution
from pyboot_cv.models.glm.solvers.theta import solve_glm
from pyboot_cv.protocols.fold_solver import RunContext, SolvedFolds
from pyboot_cv.protocols.splits import Partition
from pyboot_cv.utils.arrays import Ints, reuse_freed_memory, split_into_batches
from pyboot_cv.utils.errors import PybootError

LEAST_SQUARES_METHOD, TAYLOR_METHOD, BATCHED_IRLS_METHOD = "least squares", "along the path", "folds at once"

# These constants affect only the speed.
# Refitting fewer folds is faster than building a basis. Grouping by design needs five times as many to save time.
_MIN_SHARED_FOLDS = 4
# The Taylor solver's setup costs as much as batched IRLS on this many folds, plus this many cells (rows times folds).
_TAYLOR_OVERHEAD_FOLDS, _TAYLOR_OVERHEAD_CELLS = 100, 200_000
# Once the full fit's iterations are known, a further solver along them costs as much as this many folds.
_MIN_REMAINING_FOLDS = 20
# A batch shares its matrix products, which are slow for fewer folds than the minimum and no faster above the maximum.
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 10, 128


def solve_folds_from_full_fit(model: Model, run: RunContext, folds: Ints) -> Iterator[SolvedFolds]:
    """Yield those of ``folds`` that can be solved without a refit."""
    partition = run.splits
    if not isinstance(partition, Partition) or len(folds) < _MIN_SHARED_FOLDS:
        return
    for problem, solution, group in _group_by_design(model, partition, folds):
        if not solution.rank:
            continue
        if problem.family.is_least_squares:
            yield from _solve_least_squares(problem, solution, run, partition, group)
        elif partition.is_leave_one_out:
            first_duplicates = find_first_duplicates(problem, group)
            for solved in _solve_by_irls(problem, solution, run, partition, group[first_duplicates == group]):
                yield broadcast_to_duplicates(solved, group, first_duplicates, partition.n)
        else:
            yield from _solve_by_irls(problem, solution, run, partition, group)


def _group_by_design(model: Model, partition: Partition, folds: Ints) -> Iterator[tuple[GlmProblem, GlmSolution, Ints]]:
    """Yield each group of folds that share a column space, with the fit to all rows in that space."""
    design, problem = model.design, model.get_fold_problem()
    if design.has_invariant_column_space:
        yield problem, model.solution, folds
    elif len(folds) >= 5 * _MIN_SHARED_FOLDS:
        for state, group in group_by_state(design, partition, folds).items():
            if len(group) < _MIN_SHARED_FOLDS:
                continue
            try:
                group_problem = replace(problem, x=design.rebuild_matrix(state))
                solution = solve_glm(group_problem)
            except PybootError:
                continue  # The refit raises the error, with the fold's name.
            yield group_problem, solution, group


def _solve_least_squares(
    problem: GlmProblem, solution: GlmSolution, run: RunContext, partition: Partition, folds: Ints
) -> Iterator[SolvedFolds]:
    cost = run.scorer.cost
    if partition.is_leave_one_out and (not run.adjust or is_sum_of_squares(cost, problem.family, problem.weights)):
        yield _solve_loo_by_press(problem, solution, folds, cost)
    elif basis := build_basis(problem, solution):
        held_out, p = HeldOutRows(basis, partition, folds), len(basis.z)
        batch_size = BLOCK_CELLS // (p * held_out.mean_size + (0 if held_out.is_leave_one_out else p * p))
        min_fraction = compute_min_safe_fraction(problem, solution)
        fits = _fit_in_tasks(fit_by_downdating, held_out, batch_size, run, min_fraction)
        yield from score_fold_fits(LEAST_SQUARES_METHOD, held_out, fits, run)


@np.errstate(all="ignore")
def _solve_loo_by_press(problem: GlmProblem, solution: GlmSolution, folds: Ints, cost: Cost) -> SolvedFolds:
    press = compute_press(problem, solution)
    rows = folds if press.is_safe.all() else folds[press.is_safe[folds]]
    indexer = slice(None) if len(rows) == len(problem.y) else rows
    dispersion, costs = press.training_rss[indexer], press.full_data_rss[indexer]
    dispersion /= np.count_nonzero(problem.weights) - solution.rank - (problem.weights[indexer] > 0)
    costs /= problem.weights.sum()
    predictions = Predictions(press.predictions[indexer], family=problem.family, dispersion=dispersion)
    return SolvedFolds(LEAST_SQUARES_METHOD, rows, rows, predictions, finalize_cost(cost, costs))


def _solve_by_irls(
    problem: GlmProblem, solution: GlmSolution, run: RunContext, partition: Partition, folds: Ints
) -> Iterator[SolvedFolds]:
    basis = build_basis(problem, solution)
    if basis is None:
        return
    reuse_freed_memory()
    held_out = HeldOutRows(basis, partition, folds)
    if not solution.fit_warnings and (len(folds) - _TAYLOR_OVERHEAD_FOLDS) * partition.n > _TAYLOR_OVERHEAD_CELLS:
        for solve in generate_path_solvers(held_out, solution, run.scorer.cost):
            for solved in score_fold_fits(TAYLOR_METHOD, held_out, solve(held_out), run):
                held_out = held_out[~np.isin(held_out.folds, solved.folds, kind="table")]
                yield solved
            if len(held_out.folds) < _MIN_REMAINING_FOLDS:
                break
    if len(held_out.folds):
        fits = _fit_in_tasks(fit_batched_irls, held_out, _compute_batch_size(basis), run)
        yield from score_fold_fits(BATCHED_IRLS_METHOD, held_out, fits, run)


def _compute_batch_size(basis: Basis) -> int:
    """Return the number of folds for one task of batched IRLS, such that its arrays and Hessians fit in TASK_CELLS."""
    p, n = basis.z.shape
    # Estimating theta keeps more arrays of shape (folds, n).
    array_count = 16 if basis.free_theta else 4
    return min(max(TASK_CELLS // (n * array_count), _MIN_BATCH_SIZE), _MAX_BATCH_SIZE, TASK_CELLS // p**2)


def _fit_in_tasks(
    fit_batch: Callable[..., FoldFits], held_out: HeldOutRows, batch_size: int, run: RunContext, *arguments: Any
) -> FoldFits:
    """Call ``fit_batch(batch, *arguments)`` on the workers, for batches of at most ``batch_size`` folds."""
    batches = split_into_batches(held_out.folds, batch_size)
    tasks = run.workers.map(fit_batch, batches, lambda folds: (held_out.select_folds(folds), *arguments), "fitting")
    return FoldFits.concatenate([fits for _, fits in tasks])
