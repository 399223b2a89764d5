"""The error curve of a glmnet path, and the lambdas that R's ``cv.glmnet`` selects from it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyboot_cv import costs
from pyboot_cv.costs.predictions import Response
from pyboot_cv.costs.scorer import Scorer
from pyboot_cv.cross_validation.engine import solve_folds
from pyboot_cv.models.glmnet.arguments import GlmnetModel
from pyboot_cv.models.glmnet.path import PathProblem
from pyboot_cv.models.glmnet.task import PathTask, build_fold_model
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.protocols.fold_solver import RunContext
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.protocols.splits import Partition, build_partition
from pyboot_cv.protocols.task import FoldModel
from pyboot_cv.rcompat.random_stream import get_current_stream
from pyboot_cv.tuning.glmnet_measures import compute_auc, compute_row_losses
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_count, warn

MIN_FOLD_COUNT = 3
# With fewer rows in the mean fold, R averages over rows in place of folds, and replaces AUC by the deviance.
_MIN_GROUPED_FOLD_SIZE, _MIN_AUC_FOLD_SIZE = 3, 10


@dataclass(frozen=True, eq=False)
class TuningSettings:
    """The arguments of `cv_glmnet`. ``fold_codes`` are user-defined folds, from 0, and ``selection`` is its ``s``."""

    fold_count: int
    fold_codes: Ints | None
    measure: str
    grouped: bool
    selection: str

    def build_folds(self, row_count: int) -> Partition:
        """Return the user-defined folds, or draw R's ``sample(rep(seq(nfolds), length = n))``."""
        codes = self.fold_codes
        if codes is None:
            codes = get_current_stream().draw_distinct_indices(row_count, row_count) % self.fold_count
        folds = build_partition(codes, np.arange(1, codes.max() + 2))
        if folds.count < MIN_FOLD_COUNT:
            raise PybootError(
                f"cv_glmnet needs {MIN_FOLD_COUNT} or more folds, "
                f"but the rows are in {format_count(folds.count, 'fold')}. "
                "Pass a foldid with more labels, or omit it."
            )
        return folds


class ErrorCurve(NamedTuple):
    """The mean and standard error of ``measure`` at each lambda, and the index that each selection rule gives."""

    measure: str
    means: Floats
    standard_errors: Floats
    selected_indices: dict[str, int]


def compute_error_curve(
    problem: PathProblem,
    response: Response,
    lambdas: Floats,
    folds: Partition,
    settings: TuningSettings,
    workers: Workers,
) -> ErrorCurve:
    """Cross-validate the path at ``lambdas``."""
    task = PathTask(response, RowSelection(problem.x, None), "glmnet", problem, candidates=pd.Index(lambdas))
    measure, is_grouped = _adapt_to_fold_size(settings, len(problem.y) / folds.count)
    values, weights = [], []
    # Scoring fold by fold avoids merging the predictions, which for many rows takes as long as fitting.
    for batch in solve_folds(task, RunContext(folds, Scorer(costs.mse, response), False, workers)):
        indices, means = batch.prediction_indices, batch.predictions.means
        y, row_weights = problem.y[indices], problem.weights[indices]
        assert means is not None
        if measure == "auc":
            fold_values = compute_auc(y, row_weights, means)
            if response.trials is not None:
                # For this measure alone, R weights the folds without regard to the rows' numbers of trials.
                row_weights = row_weights / np.where(row_weights > 0, response.trials[indices], 1)
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                losses = compute_row_losses(problem.settings.family, measure, y, means)
                losses[row_weights == 0] = 0
                fold_values = row_weights @ losses / row_weights.sum() if is_grouped else losses
        values.append(np.atleast_2d(fold_values))
        weights.append([row_weights.sum()] if is_grouped else row_weights)
    means, standard_errors = _summarize_values(np.concatenate(values), np.concatenate(weights))
    if np.isinf(means).all():
        raise PybootError("The held-out loss overflows at every lambda. Check x and the offset for extreme values.")
    errors = -means if measure == "auc" else means
    best_index = int(errors.argmin())
    simplest_index = int(np.argmax(errors <= errors[best_index] + standard_errors[best_index]))
    return ErrorCurve(measure, means, standard_errors, {"lambda.min": best_index, "lambda.1se": simplest_index})


def _adapt_to_fold_size(settings: TuningSettings, fold_size: float) -> tuple[str, bool]:
    """Return the measure, and whether it is averaged within folds first."""
    measure, is_grouped = settings.measure, settings.grouped
    if measure == "auc":
        if fold_size >= _MIN_AUC_FOLD_SIZE:
            return measure, True
        measure = "deviance"
        warn(f"AUC needs {_MIN_AUC_FOLD_SIZE} rows in each fold. As in R, the deviance is used. Pass a smaller nfolds.")
    if is_grouped and fold_size < _MIN_GROUPED_FOLD_SIZE:
        is_grouped = False
        warn(f"The folds have fewer than {_MIN_GROUPED_FOLD_SIZE} rows each. As in R, grouped=False is used.")
    return measure, is_grouped


def _summarize_values(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weighted mean of the rows of ``values``, which are folds or data rows, and its standard error."""
    degrees_of_freedom = len(weights) - 1
    is_scored = (weights > 0) & ~np.isnan(values).all(axis=1)
    if is_scored.sum() < 2:
        raise PybootError("Fewer than 2 folds can be scored. Give each fold weight, and for AUC both classes.")
    values, weights = values[is_scored], weights[is_scored, None]
    # R sums in extended precision, so that equal error counts tie whichever folds they are in.
    means = (values * weights).sum(axis=0, dtype=np.longdouble).astype(float) / weights.sum()
    with np.errstate(over="ignore", invalid="ignore"):
        variances = (weights * (values - means) ** 2).sum(axis=0) / weights.sum()
    return means, np.sqrt(variances / degrees_of_freedom)


def tune_fold(model: GlmnetModel, settings: TuningSettings, x: Floats, train_indices: Ints) -> FoldModel:
    """Run all of `cv_glmnet` on the training rows of an outer fold."""
    problem = replace(model.problem, x=x).select_rows(train_indices)
    if settings.fold_codes is not None:
        settings = replace(settings, fold_codes=settings.fold_codes[train_indices])
    folds, path = settings.build_folds(len(train_indices)), problem.fit_path()
    with Workers(n_jobs=1, progress=False) as workers:
        curve = compute_error_curve(problem, model.response[train_indices], path.lambdas, folds, settings, workers)
    return build_fold_model(model, x, path, path.lambdas[curve.selected_indices[settings.selection]])
