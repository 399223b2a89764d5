"""The steps of `train`: evaluate the formula, resample the grid, select a setting, and fit it to all rows."""

from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv import costs
from pyboot_cv.adapters.procedures.procedure import build_procedure_data
from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.costs.scorer import Scorer
from pyboot_cv.cross_validation.engine import fit_folds
from pyboot_cv.cross_validation.splitting import SplitPlan
from pyboot_cv.formula.frame import ModelFrame, build_model_frame
from pyboot_cv.formula.names import NameLookup
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.protocols.responses import build_response
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.rcompat.random_stream import get_current_stream
from pyboot_cv.tuning.train.control import TrainControl
from pyboot_cv.tuning.train.grid import Setting, expand_grid
from pyboot_cv.tuning.train.methods.base import GroupFit, TrainingSet, TrainMethod
from pyboot_cv.tuning.train.methods.function import FunctionMethod
from pyboot_cv.tuning.train.metrics import IS_MAXIMIZED
from pyboot_cv.tuning.train.resamples import Resamples, discard_summary_draws, draw_fit_seeds, draw_resamples
from pyboot_cv.tuning.train.scoring import MetricTable, ResamplePredictions
from pyboot_cv.tuning.train.selection import SELECTION_RULES
from pyboot_cv.tuning.train.task import GridSearch, GridTask
from pyboot_cv.utils.data_frames import ColumnLookup
from pyboot_cv.utils.errors import (
    PybootError,
    format_suggestion,
    format_truncated_list,
    format_value,
    prefix_error_message,
    warn,
)

# The number of training set sizes in caret's printout.
MAX_LISTED_SIZES = 6


@dataclass(frozen=True, eq=False)
class TrainSpecification:
    """The validated arguments of `train`, other than its data. ``settings`` is None for the default grid."""

    formula: str
    names: NameLookup
    method: TrainMethod | Callable[..., Any]
    control: TrainControl
    settings: list[Setting] | None
    tune_length: int
    steps: tuple[str, ...]
    metric: str | None
    maximize: bool | None
    omits_missing: bool


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The resampling results of a grid, and the row that they select by ``metric``."""

    metrics: MetricTable
    metric: str
    maximize: bool
    best_index: int
    resample_names: list[str]
    sample_sizes: list[int]
    predictions: ResamplePredictions | None


@dataclass(frozen=True, eq=False)
class TunedModel:
    """The outcome of `tune_model`. ``evaluation`` is None without resampling."""

    specification: TrainSpecification
    frame: ModelFrame
    search: GridSearch
    evaluation: Evaluation | None
    final_fit: GroupFit
    transform: Callable[[Any], Any]

    @property
    def best_index(self) -> int:
        """The index of the selected setting."""
        return self.evaluation.best_index if self.evaluation else 0

    def build_inputs(self, new_rows: pd.DataFrame) -> Any:
        """Return ``new_rows`` in the form of `TrainingSet.x`, with NaN where a predictor is missing."""
        x = self.search.rows.x
        if not isinstance(x, pd.DataFrame):
            return self.frame.evaluate_new_data(new_rows)[0][:, self.frame.design.intercept :]
        if absent := [name for name in x.columns if name not in new_rows.columns]:
            raise PybootError(
                f"newdata has no column {format_truncated_list(map(repr, absent))}. Pass all predictors of the formula."
            )
        return new_rows[x.columns]

    def predict(self, x: Any) -> Predictions:
        """Predict complete rows of inputs. The labels are class codes."""
        return self.final_fit.predict(self.transform(x)).select_candidate(0)


def tune_model(specification: TrainSpecification, data: pd.DataFrame, workers: Workers) -> TunedModel:
    """Run `train`. As in caret, the current random stream is left reseeded with the seed of the final fit."""
    frame, control = _build_frame(specification, data), specification.control
    search = _build_search(specification, frame, data)
    response, stream = search.rows.response, get_current_stream()
    if metric_names := control.summary_function.get_metric_names(response):
        _resolve_metric(specification, metric_names)
    selection = RowSelection(data, frame.rows)
    strata = frame.response.value.as_factor() if response.classes else frame.response.value
    resamples = draw_resamples(control, strata, selection, stream)
    evaluation = None
    if resamples.repeats:
        seeds, final_seed = draw_fit_seeds(len(resamples.names), len(search.groups), stream)
        task = GridTask(
            # The engine sees the class codes, which the methods predict.
            replace(response, classes=tuple(range(len(response.classes)))),
            selection,
            frame.formula.text,
            search,
            dict(zip(resamples.list_folds(), seeds.tolist(), strict=True)),
            search.method.build_fold_solvers(search.rows, search.settings),
            candidates=pd.RangeIndex(len(search.settings)),
        )
        evaluation = _evaluate_grid(specification, task, resamples, workers)
        stream.reseed(final_seed, stream.sample_kind)
    else:
        discard_summary_draws(control, response, stream)
    training, transform = search.preprocess(search.rows)
    with prefix_error_message("The final fit"):
        final_fit = search.method.fit(training, [search.settings[evaluation.best_index if evaluation else 0]])
    for warning in final_fit.warnings:
        warn(f"The final fit {warning.predicate}.", unlike_r=warning.differs_from_r)
    return TunedModel(specification, frame, search, evaluation, final_fit, transform)


def _build_frame(specification: TrainSpecification, data: pd.DataFrame) -> ModelFrame:
    frame = build_model_frame(specification.formula, data, specification.names)
    if frame.incomplete_count and not specification.omits_missing:
        labels = data.index.delete(frame.rows)
        raise PybootError(
            f"The formula's variables have missing values in the rows {format_truncated_list(labels)}. "
            "Pass na_action='omit' to drop those rows."
        )
    if frame.offsets or frame.response.value.values.size != frame.design.n:
        raise PybootError("The formula of train takes one response column and no offset. Use glm for those.")
    return frame


def _build_search(specification: TrainSpecification, frame: ModelFrame, data: pd.DataFrame) -> GridSearch:
    response = build_response(frame, data, numbers_are_classes=frame.response.value.kind == "logical")
    if frame.response.value.kind == "logical":
        response = replace(response, classes=tuple(map(bool, response.classes)))
    _validate_response(response)
    method, design = specification.method, frame.design
    if isinstance(method, TrainMethod):
        if not design.terms:
            raise PybootError(f"The formula {frame.formula.text} has no predictor. Add one to its right side.")
        x, column_names = design.matrix[:, design.intercept :], design.column_names[design.intercept :]
    else:
        keys = ColumnLookup(data).keys
        used_keys = {keys[name] for name in frame.scope.data_column_names}
        table = data[[key for key in data.columns if key in used_keys]]
        procedure_data = build_procedure_data(
            frame, table, response.y if response.labels is None else response.labels, response
        )
        method, x = FunctionMethod(method, procedure_data), procedure_data.predictors
        column_names = list(map(str, x.columns))
    rows = TrainingSet(x, response, column_names, np.arange(design.n))
    method.validate_training_set(rows)
    settings = specification.settings or expand_grid(method.build_default_grid(rows, specification.tune_length))
    settings = method.validate_settings(settings, rows)
    if specification.control.method == "none" and len(settings) > 1:
        raise PybootError(f"The grid has {len(settings)} rows, but method='none' in tr_control cannot select one.")
    order = method.sort_by_value(settings)
    return GridSearch(method, rows, specification.steps, [settings[index] for index in order], order)


def _validate_response(response: Response) -> None:
    values = np.asarray(response.codes if response.classes else response.y)
    if values.min() == values.max():
        raise PybootError(f"{response.name} is constant, so there is nothing to predict. Check the formula and data.")
    if not response.classes:
        if len(np.unique(values)) == 2:
            warn(f"{response.name} is numeric, so this is a regression. To classify, write factor({response.name}).")
    elif np.count_nonzero((counts := np.bincount(values)) > 1) < 2:
        raise PybootError(
            f"The class {response.classes[counts.argmin()]!r} of {response.name} has only one row, so no model can be "
            "both trained and tested on it. At least two classes need two or more rows."
        )


def _resolve_metric(specification: TrainSpecification, names: tuple[str, ...]) -> tuple[str, bool]:
    """Return the metric that selects a setting, and whether it is maximized."""
    metric = names[0] if specification.metric is None else specification.metric
    if metric not in names:
        hint = " For ROC, pass summary_function='twoClassSummary' to train_control." if metric == "ROC" else ""
        raise PybootError(
            f"metric is {format_value(metric)}, "
            f"but the resamples are scored by {format_truncated_list(map(repr, names))}."
            f"{hint or format_suggestion(str(metric), names)}"
        )
    maximize = IS_MAXIMIZED.get(metric) if specification.maximize is None else specification.maximize
    if maximize is None:
        raise PybootError(f"The metric {metric!r} is user-defined. Pass maximize=True or maximize=False.")
    return metric, maximize


def _evaluate_grid(
    specification: TrainSpecification, task: GridTask, resamples: Resamples, workers: Workers
) -> Evaluation:
    control, search = specification.control, task.search
    # The fold solvers bound their error by its effect on this cost.
    scorer = Scorer(costs.mse, task.response)
    repeats = fit_folds(task, SplitPlan(resamples.repeats, None), scorer, workers, adjust=False)
    held_out = [repeat.held_out for repeat in repeats]
    predictions = ResamplePredictions.merge_repeats(held_out, resamples, search.rows.response, control)
    metrics = predictions.compute_metrics(control)
    metric, maximize = _resolve_metric(specification, tuple(metrics.values))
    order = np.array(search.method.sort_by_complexity(search.settings))
    losses = metrics.means[metric][order] * (-1 if maximize else 1)
    if np.isnan(losses).all():
        raise PybootError(f"{metric} is undefined in every resample. Use larger folds, 'LOOCV' or another metric.")
    standard_errors = metrics.deviations[metric][order] / np.sqrt(len(resamples.names))
    best_index = int(order[SELECTION_RULES[control.selection_function](losses, standard_errors)])
    sample_sizes = [len(splits.get_train_indices(fold)) for splits, fold in resamples.list_folds()[:MAX_LISTED_SIZES]]
    saved_predictions = None if control.save_predictions == "none" else predictions
    return Evaluation(metrics, metric, maximize, best_index, resamples.names, sample_sizes, saved_predictions)
