"""caret's summary functions. Each scores one resample's held-out predictions for all candidates at once.

Predictions have a trailing axis of candidates, and their labels are class codes. An undefined metric is NaN.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv import costs
from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.costs.scorer import Scorer, find_rounding_tolerance
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_value, wrap_user_exceptions

type SummaryFunction = Callable[[pd.DataFrame], Mapping[str, float]]
type Metrics = dict[str, Floats]

# mnLogLoss clips probabilities to this distance from 0 and 1.
_MIN_PROBABILITY = 1e-15
# Whether a higher value of each built-in metric is better.
IS_MAXIMIZED = dict.fromkeys(("Rsquared", "Accuracy", "Kappa", "ROC", "Sens", "Spec"), True)
IS_MAXIMIZED |= dict.fromkeys(("RMSE", "MAE", "logLoss"), False)


@dataclass(frozen=True)
class Summarizer:
    """A summary function. ``metric_names`` is empty for a user-defined one, and depends on the response if None."""

    name: str
    compute: Callable[[Response, Predictions], Metrics]
    metric_names: tuple[str, ...] | None = ()
    needs_probabilities: bool = False

    def get_metric_names(self, response: Response) -> tuple[str, ...]:
        """Return the names of the metrics, or raise if they do not apply to ``response``."""
        class_count = len(response.classes)
        if (self.needs_probabilities and not class_count) or (self.name == "twoClassSummary" and class_count > 2):
            actual = f"has {class_count} classes" if class_count else f"is numeric; write factor({response.name})"
            raise PybootError(f"summary_function {self.name!r} does not apply, since {response.name} {actual}.")
        if self.metric_names is None:
            return ("Accuracy", "Kappa") if class_count else ("RMSE", "Rsquared", "MAE")
        return self.metric_names


def _compute_default_metrics(response: Response, predictions: Predictions) -> Metrics:
    compute = _compute_agreement_metrics if response.classes else _compute_regression_metrics
    with np.errstate(divide="ignore", invalid="ignore"):
        return compute(response, predictions)


def _compute_regression_metrics(response: Response, predictions: Predictions) -> Metrics:
    y, means = np.asarray(response.y), np.asarray(predictions.means)
    residuals = means - y[:, None]
    # Subtracting the first row makes a constant column exactly zero, so that its correlation is NaN.
    centered = np.column_stack([y, means])
    centered -= centered[0].copy()
    centered -= centered.mean(axis=0)
    squares, products = np.square(centered).sum(axis=0), (centered[:, :1] * centered[:, 1:]).sum(axis=0)
    return {
        "RMSE": np.sqrt(np.square(residuals).mean(axis=0)),
        "Rsquared": np.minimum(products**2 / (squares[0] * squares[1:]), 1),
        "MAE": np.abs(residuals).mean(axis=0),
    }


def _compute_agreement_metrics(response: Response, predictions: Predictions) -> Metrics:
    codes, labels = np.asarray(response.codes), np.asarray(predictions.labels)
    accuracy = (labels == codes[:, None]).mean(axis=0)
    class_counts = np.bincount(codes, minlength=len(response.classes))
    chance_agreement = class_counts[labels].sum(axis=0) / len(codes) ** 2
    return {"Accuracy": accuracy, "Kappa": (accuracy - chance_agreement) / (1 - chance_agreement)}


def _compute_two_class_metrics(response: Response, predictions: Predictions) -> Metrics:
    """Score the first class as the event. The area under the ROC curve is the same for either class."""
    codes, labels = np.asarray(response.codes), np.asarray(predictions.labels)
    with np.errstate(invalid="ignore"):
        sensitivity, specificity = ((labels[codes == code] == code).sum(0) / (codes == code).sum() for code in (0, 1))
    areas = np.full(labels.shape[1], np.nan)
    if codes.min() < codes.max():
        for index, means in enumerate(np.asarray(predictions.means).T):
            candidate = Predictions(means, family=predictions.family)
            areas[index] = Scorer(costs.auc, response, find_rounding_tolerance(response, candidate), merge_ties=True)(
                candidate
            )
    return {"ROC": areas, "Sens": sensitivity, "Spec": specificity}


def _compute_log_loss(response: Response, predictions: Predictions) -> Metrics:
    codes = np.asarray(response.codes)
    probabilities = np.asarray(predictions.probabilities)[np.arange(len(codes)), codes]
    return {"logLoss": -np.log(probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)).mean(axis=0)}


def build_prediction_table(response: Response, predictions: Predictions) -> pd.DataFrame:
    """Return one candidate's ``pred`` and ``obs``, and a column for each class if there are probabilities."""
    if not response.classes:
        return pd.DataFrame({"pred": predictions.means, "obs": response.y})
    label = partial(pd.Categorical.from_codes, categories=list(response.classes))
    columns: dict[Any, Any] = {"pred": label(predictions.labels), "obs": label(response.codes)}
    if predictions.probabilities is not None:
        columns |= zip(response.classes, predictions.probabilities.T, strict=True)
    return pd.DataFrame(columns)


def _call_summary_function(function: SummaryFunction, response: Response, predictions: Predictions) -> Metrics:
    candidate_count = np.asarray(predictions.labels if response.classes else predictions.means).shape[-1]
    results = []
    for index in range(candidate_count):
        with wrap_user_exceptions("summary_function"):
            result = function(build_prediction_table(response, predictions.select_candidate(index)))
        metrics = dict(result) if isinstance(result, Mapping | pd.Series) else {}
        if not metrics or not all(isinstance(value, Real) for value in metrics.values()):
            raise PybootError(
                f"summary_function returned {format_value(result)}. Return a dict such as {{'MAPE': 0.1}}."
            )
        results.append(metrics)
    return {str(name): column.to_numpy(float) for name, column in pd.DataFrame(results).items()}


_SUMMARIZERS = (
    Summarizer("defaultSummary", _compute_default_metrics, None),
    Summarizer("twoClassSummary", _compute_two_class_metrics, ("ROC", "Sens", "Spec"), needs_probabilities=True),
    Summarizer("mnLogLoss", _compute_log_loss, ("logLoss",), needs_probabilities=True),
)


def resolve_summary_function(function: str | SummaryFunction) -> Summarizer:
    """Wrap a user-defined function, or look up one of caret's by its name in camelCase or snake_case."""
    if callable(function):
        return Summarizer("summary_function", partial(_call_summary_function, function))
    for summarizer in _SUMMARIZERS:
        if str(function).replace("_", "").lower() == summarizer.name.lower():
            return summarizer
    names = ", ".join(repr(summarizer.name) for summarizer in _SUMMARIZERS)
    raise PybootError(f"summary_function must be {names} or a function, but it is {format_value(function)}.")
