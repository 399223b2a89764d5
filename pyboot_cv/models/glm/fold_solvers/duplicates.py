"""Deduplication of rows for leave-one-out: identical rows give identical training sets, so one fold serves them all."""

import math
from functools import reduce

import numpy as np

from pyboot_cv.models.glm.fold_solvers.monomials import evaluate_in_blocks
from pyboot_cv.models.glm.solvers.problem import GlmProblem
from pyboot_cv.protocols.fold_solver import SolvedFolds
from pyboot_cv.utils.arrays import Floats, Ints


def find_first_duplicates(problem: GlmProblem, rows: Ints) -> Ints:
    """Return, for each of ``rows``, the first that is identical to it. On a hash collision a row maps to itself."""
    columns: list[Floats] = [*problem.x.T, problem.y, problem.weights, problem.offset]
    if problem.trials is not None:
        columns.append(problem.trials)
    # A linear combination of the columns with irrational coefficients serves as the hash.
    hashes = evaluate_in_blocks(
        lambda block: reduce(np.add, (math.sin(index) * column[block] for index, column in enumerate(columns, 1))),
        len(problem.y),
        8,
    )[rows]
    sorted_hashes = np.sort(hashes)
    if (sorted_hashes[1:] != sorted_hashes[:-1]).all():
        return rows
    _, first_indices, codes = np.unique(hashes, return_index=True, return_inverse=True)
    candidates = rows[first_indices[codes]]
    for column in columns:
        is_collision = column[candidates] != column[rows]
        candidates[is_collision] = rows[is_collision]
    return candidates


def broadcast_to_duplicates(solved: SolvedFolds, rows: Ints, first_duplicates: Ints, n: int) -> SolvedFolds:
    """Copy the results in ``solved`` to each of ``rows`` whose entry in ``first_duplicates`` is solved."""
    if first_duplicates is rows:
        return solved
    solved_indices = np.full(n, -1)
    solved_indices[solved.folds] = np.arange(len(solved.folds))
    sources = solved_indices[first_duplicates]
    rows, sources = rows[sources >= 0], sources[sources >= 0]
    costs = None if solved.full_data_costs is None else solved.full_data_costs[sources]
    return SolvedFolds(solved.method, rows, rows, solved.predictions[sources], costs)
