"""One fold of a `Procedure`: its method is run, and whatever that returns becomes a `FoldModel`."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyboot_cv.adapters.model_extraction import build_predictor
from pyboot_cv.adapters.procedures.classes import align_classes, call_prediction_function, predict_with_estimator
from pyboot_cv.adapters.procedures.outputs import UserPredictions, validate_output
from pyboot_cv.adapters.procedures.returned_fits import FitAudit, ProcedureData, compute_prior_weights
from pyboot_cv.adapters.scikit_learn import fit_clone, is_estimator, select_fitted_columns
from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.prediction import record_link_scale_predictions
from pyboot_cv.protocols.fold_solver import FoldWarning
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.protocols.task import FoldModel
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.errors import PybootError, format_value, wrap_user_exceptions

_CODE_NAME = "the procedure"


def fit_estimator(estimator: Any, data: ProcedureData, train_indices: Ints) -> FoldModel:
    """Fit a clone of ``estimator`` to all columns but the response's."""
    with wrap_user_exceptions(_CODE_NAME):
        fitted = fit_clone(estimator, data.predictors.take(train_indices), data.y[train_indices])
    return FoldModel(lambda indices: _predict_with_estimator(fitted, data, data.predictors.take(indices)))


class AdaptedResult(NamedTuple):
    """What a training function returned, as a function of new rows. The other fields apply if it was a fit."""

    predict: Callable[[pd.DataFrame], Predictions]
    fit: FitPredictor | None = None
    modified_columns: frozenset[str] = frozenset()
    warnings: Sequence[FoldWarning] = ()


def run_training_function(function: Any, data: ProcedureData, train_indices: Ints, has_weights: bool) -> FoldModel:
    """Call ``function`` on the training rows. ``has_weights`` says whether the procedure declares prior weights."""
    with wrap_user_exceptions(_CODE_NAME):
        result = function(data.table.take(train_indices))
    predict, fit, modified_columns, warnings = adapt_training_result(result, data, train_indices)

    def predict_rows(indices: Ints) -> Predictions:
        predictions = predict(data.predictors.take(indices))
        if fit is not None and not has_weights:
            return replace(predictions, weights=compute_prior_weights(fit, data, indices, set(modified_columns)))
        if fit is not None and predictions.dispersion is not None:
            return replace(
                predictions, dispersion=np.full(len(indices), _estimate_dispersion(fit, data, train_indices))
            )
        return predictions

    return FoldModel(predict_rows, warnings, None if fit is None else fit.coefficients)


def adapt_training_result(result: Any, data: ProcedureData, train_indices: Ints) -> AdaptedResult:
    """Adapt a fit, a fitted estimator or a function of new rows, which was trained on ``train_indices``."""
    if fit := build_predictor(result, partial(data.table.take, train_indices)):
        modified_columns, warnings = FitAudit(fit, data, train_indices).check()
        return AdaptedResult(partial(_predict_with_fit, fit, data), fit, frozenset(modified_columns), warnings)
    if is_estimator(result):
        return AdaptedResult(lambda rows: _predict_with_estimator(result, data, select_fitted_columns(result, rows)))
    if not callable(result):
        raise PybootError(
            f"The procedure returned {format_value(result)}. Return a fit, or a function that predicts new rows, "
            "as in: return lambda new: model.predict(new)"
        )
    return AdaptedResult(partial(_predict_with_function, result, data))


def _predict_with_fit(fit: FitPredictor, data: ProcedureData, new_rows: pd.DataFrame) -> Predictions:
    with _explain_missing_response(data):
        predictions = fit.predict(new_rows)
    if predictions.labels is not None:
        labels = validate_output(predictions.labels, len(new_rows), _CODE_NAME)
        return align_classes(data.response, fit.response.classes, labels, predictions.probabilities)
    validate_output(predictions.means, len(new_rows), _CODE_NAME)
    return UserPredictions(**vars(predictions))


def _estimate_dispersion(fit: FitPredictor, data: ProcedureData, train_indices: Ints) -> float:
    """Return Pearson's dispersion under the procedure's weights, which will divide it in the held-out rows."""
    response, predictions = data.response[train_indices], fit.predict(data.predictors.take(train_indices))
    assert response.y is not None and predictions.means is not None and predictions.family is not None
    squares = (response.y - predictions.means) ** 2 / predictions.family.variance(predictions.means)
    residual_df = np.count_nonzero(response.weights) - fit.rank
    return float(response.weights @ squares / residual_df) if residual_df > 0 else np.nan


def _predict_with_estimator(fitted: Any, data: ProcedureData, new_rows: pd.DataFrame) -> Predictions:
    with _explain_missing_response(data):
        return predict_with_estimator(fitted, new_rows, data.y, data.response, _CODE_NAME)


def _predict_with_function(
    function: Callable[[pd.DataFrame], Any], data: ProcedureData, new_rows: pd.DataFrame
) -> Predictions:
    if inspect.ismethod(function) and is_estimator(function.__self__):
        new_rows = select_fitted_columns(function.__self__, new_rows)
    with _explain_missing_response(data), record_link_scale_predictions() as linear_predictors:
        predictions = call_prediction_function(function, new_rows, data.response, _CODE_NAME)
    for model, eta in linear_predictors:
        if np.array_equal(eta, np.asarray(predictions.output)) and not _is_response_on_link_scale(data, model):
            raise PybootError(
                "The procedure predicts on the link scale, which is the default of a glm's predict, as in R. "
                "Return the fit itself, or call predict(new, type='response')."
            )
    return predictions


def _is_response_on_link_scale(data: ProcedureData, model: Model) -> bool:
    """Return whether the response is the link of the model's, as log(y) is for a model of y with the log link."""
    with np.errstate(all="ignore"):
        linked = model.problem.family.link.link(model.y).astype(np.float32)
    return data.response.y is not None and bool(np.isin(linked, data.response.y.astype(np.float32)).all())


@contextmanager
def _explain_missing_response(data: ProcedureData) -> Iterator[None]:
    """Say why new rows lack a column, if an error names it."""
    try:
        yield
    except PybootError as error:
        removed = data.table.columns.difference(data.predictors.columns, sort=False)
        if not (names := [name for name in removed if repr(name) in str(error)]):
            raise
        raise PybootError(
            f"{error}\nNew rows come without {names[0]!r}, since it is part of the response. If it is known "
            "beforehand, copy it to another column of the data, and predict from that."
        ) from error.__cause__
