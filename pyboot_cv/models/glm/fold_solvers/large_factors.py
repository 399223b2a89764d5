"""Leave-one-out of a model whose factors are stored as codes.

A refit then costs a few passes over the codes, which is less than the other routes spend on the expanded matrix. Those
routes pay off only in leave-one-out.
"""

from collections.abc import Iterator

from pyboot_cv.models.glm.fold_solvers.dispatch import solve_folds_from_full_fit
from pyboot_cv.models.glm.fold_solvers.scoring import is_sum_of_squares
from pyboot_cv.models.glm.model import Model
from pyboot_cv.protocols.fold_solver import RunContext, SolvedFolds
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.errors import warn

# On the expanded matrix, a fold's time grows with the square of the column count. Above this, a refit is faster.
_MAX_EXPANDED_COLUMNS = 1_000
# From this column count, and this product of its square and the row count, IRLS on that matrix takes over 10 seconds.
_MIN_SLOW_COLUMNS, _MIN_SLOW_WORK = 150, 300_000_000


def solve_large_factor_loo(model: Model, run: RunContext, folds: Ints) -> Iterator[SolvedFolds]:
    """Yield the leave-one-out folds that need no refit. Warn first if the run will be slow."""
    problem, (row_count, column_count) = model.problem, model.problem.x.shape
    is_linear = problem.family.is_least_squares and model.design.has_invariant_column_space
    if is_linear and (not run.adjust or is_sum_of_squares(run.scorer.cost, problem.family, problem.weights)):
        # PRESS needs only the leverages.
        yield from solve_folds_from_full_fit(model, run, folds)
        return
    can_expand = column_count <= _MAX_EXPANDED_COLUMNS and limits.is_size_allowed(row_count, column_count)
    is_wide = column_count >= _MIN_SLOW_COLUMNS and row_count * column_count**2 >= _MIN_SLOW_WORK
    if not can_expand or (is_wide and not is_linear):
        warn(
            f"Leave-one-out of {row_count:,} rows and {column_count:,} columns is slow, and can take minutes or hours. "
            "Pass K=10 for a fast estimate."
        )
    if can_expand:
        yield from solve_folds_from_full_fit(model.expand_factors(), run, folds)
