"""A glm on the model protocol: the same model, fitted again to the training rows as R's ``cv.glm`` fits it."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, override

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.formula.factor_blocks import is_large_for_qr
from pyboot_cv.linalg.least_squares import factorize
from pyboot_cv.models.glm.fold_solvers.dispatch import solve_folds_from_full_fit
from pyboot_cv.models.glm.fold_solvers.large_factors import solve_large_factor_loo
from pyboot_cv.models.glm.fold_solvers.traced_losses import attach_cost_trace
from pyboot_cv.models.glm.fold_solvers.weighted_splits import solve_weighted_splits
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.solvers.problem import AnyProblem, AnySolution, FitWarning
from pyboot_cv.models.glm.solvers.theta import solve_glm
from pyboot_cv.protocols.fold_solver import FoldSolver, FoldWarning, RunContext, SolvedFolds
from pyboot_cv.protocols.formula_task import (
    check_levels,
    check_variables,
    compute_max_batch_size,
    warn_of_cross_row_dependency,
)
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.protocols.responses import get_class_labels
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.protocols.splits import Partition, Splits
from pyboot_cv.protocols.task import FoldModel, ResamplingTask
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.errors import PybootError


@dataclass(frozen=True, eq=False)
class GlmTask(ResamplingTask):
    """A fit of `glm`, `lm`, `glm_nb` or statsmodels, bound to its data."""

    model: Model

    may_draw = False

    @cached_property
    def _problem(self) -> AnyProblem:
        return self.model.get_fold_problem()

    @override
    def validate_splits(self, splits: Splits) -> None:
        check_levels(self.model.design, splits)

    @property
    @override
    def fold_solvers(self) -> Sequence[FoldSolver]:
        # The shape is tested first, since a patsy design would parse its formula to list its terms.
        if is_large_for_qr(*self.model.problem.x.shape) and self.model.design.uses_factor_blocks:
            return [self._solve_large_factors]
        return [self._solve_partition, partial(solve_weighted_splits, self.model)]

    def _solve_partition(self, run: RunContext, folds: Ints) -> Iterator[SolvedFolds]:
        if isinstance(run.splits, Partition):
            yield from solve_folds_from_full_fit(self.model, attach_cost_trace(run, self.fitted), folds)

    def _solve_large_factors(self, run: RunContext, folds: Ints) -> Iterator[SolvedFolds]:
        if run.splits.is_leave_one_out:
            yield from solve_large_factor_loo(self.model, attach_cost_trace(run, self.fitted), folds)

    @override
    def get_batch_size(self, fold_count: int) -> int:
        return compute_max_batch_size(self.model.design)

    @override
    def fit_fold(self, train_indices: Ints) -> FoldModel:
        return self.prepare_fold(train_indices, np.arange(len(self.model.y)))()

    @override
    def prepare_fold(self, train_indices: Ints, test_indices: Ints) -> Callable[[], FoldModel]:
        # A patsy design cannot be pickled, so the matrix is built in the calling process.
        design = self.model.design
        problem = replace(self._problem, x=design.rebuild_compact_matrix(design.fit_state(train_indices)))
        rank = self.model.solution.rank
        if len(train_indices) + len(test_indices) != len(problem.y):
            # A column that only unused rows could estimate is not a loss of rank.
            subset = problem.select_rows(np.union1d(train_indices, test_indices))
            rank = len(factorize(subset.x, subset.y, subset.weights, problem.control.rank_tolerance).kept_columns)
        return partial(_refit, problem, train_indices, rank)

    @cached_property
    @override
    def fitted(self) -> Predictions:
        solution = self.model.solution
        return replace(build_glm_predictions(self.model.problem, solution, len(solution.mu)), means=solution.mu)


def bind_glm(model: Model, row_selection: RowSelection) -> GlmTask:
    """Build the task of ``model``, or raise if one of its terms cannot be evaluated fold by fold."""
    check_variables(model.design, model.frame.offsets if model.frame else [])
    warn_of_cross_row_dependency(model.fixed_variables)
    return GlmTask(_build_response(model, row_selection.data), row_selection, model.formula, model)


def build_glm_predictor(
    model: Model,
    predict_means: Callable[[pd.DataFrame], ArrayLike],
    coefficients: pd.Series,
    columns: dict[str, Vector] | None = None,
) -> FitPredictor:
    """Build the predictor of ``model``. ``columns`` are required if it has no R formula."""

    def predict(newdata: pd.DataFrame) -> Predictions:
        means = np.asarray(predict_means(newdata), float)
        return replace(build_glm_predictions(model.problem, model.solution, len(means)), means=means)

    response, rank = _build_response(model, None), model.solution.rank
    if model.frame is not None:
        return FitPredictor.from_frame(predict, response, model.frame, coefficients, rank)
    return FitPredictor(predict, response, model.index, columns or {}, None, coefficients, rank)


def _refit(problem: AnyProblem, train_indices: Ints, expected_rank: int) -> FoldModel:
    """Fit one fold. ``expected_rank`` is that of its training and held-out rows together."""
    fold = problem.select_rows(train_indices)
    if not fold.weights.any():
        raise PybootError("All its training rows have weight 0. Drop the rows of weight 0.")
    solution = solve_glm(fold)
    with np.errstate(all="ignore"):
        means = problem.family.link.inverse(problem.x @ solution.coefficients + problem.offset)
    fit_warnings = solution.fit_warnings | ({FitWarning.RANK_LOSS} if solution.rank < expected_rank else set())
    warnings = [FoldWarning(warning.value, warning is FitWarning.DIVERGED) for warning in fit_warnings]
    return FoldModel(replace(build_glm_predictions(fold, solution, len(means)), means=means).__getitem__, warnings)


def build_glm_predictions(problem: AnyProblem, solution: AnySolution, row_count: int) -> Predictions:
    """Return ``row_count`` predictions with everything but their means. The dispersion is Pearson's."""
    family, theta, dispersion = solution.family, None, None
    if solution.theta:
        theta = np.broadcast_to(solution.theta[0], row_count)
    if family.density_has_dispersion:
        dispersion = np.broadcast_to(_compute_pearson_dispersion(problem, solution), row_count)
    return Predictions(family=family, theta=theta, dispersion=dispersion)


def _compute_pearson_dispersion(problem: AnyProblem, solution: AnySolution) -> float:
    residual_df = np.count_nonzero(problem.weights > 0) - solution.rank
    if not residual_df:
        return math.nan
    if solution.family.is_least_squares:
        return solution.deviance / residual_df
    residuals = problem.y - solution.mu
    with np.errstate(all="ignore"):
        return float((problem.weights * residuals / solution.family.variance(solution.mu)) @ residuals / residual_df)


def _build_response(model: Model, data: Any) -> Response:
    problem = model.problem
    if model.event is None:
        return Response(model.response, problem.y, problem.weights, trials=problem.trials)
    classes: tuple[Any, ...] = (0.0, 1.0)
    if model.fixed_variables and model.fixed_variables[0].value.has_levels:
        first, *others = get_class_labels(model.fixed_variables[0], data)
        classes = first, others[0] if len(others) == 1 else f"not {first}"
    return Response(model.response, problem.y, problem.weights, classes, problem.y.astype(np.int8), event=model.event)
