"""Conversion of the arguments of a direct call of a built-in cost to a `Response` and `Predictions`."""

from numbers import Number

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.rcompat.vectors import format_label, to_vector
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.data_frames import check_alignment, convert_to_pandas
from pyboot_cv.utils.errors import PybootError, format_truncated_list


def convert_arguments(y: ArrayLike, yhat: ArrayLike, weights: ArrayLike | None) -> tuple[Response, Predictions] | None:
    """Return the response and the predictions, or None if a row of positive weight has a missing value."""
    y, yhat = convert_to_pandas(y), convert_to_pandas(yhat)
    if isinstance(y, pd.Series):
        check_alignment("yhat", yhat.iloc[:, 0] if isinstance(yhat, pd.DataFrame) else yhat, y.index)
    observed, predicted = np.atleast_1d(np.asarray(y), np.asarray(yhat))
    is_class_matrix = observed.ndim == 1 and predicted.ndim == 2 and len(predicted) == len(observed)
    is_class_matrix = is_class_matrix and predicted.shape[1] > 1
    if not is_class_matrix:
        if observed.shape != predicted.shape and predicted.size != 1:
            raise PybootError(f"y has shape {observed.shape} but yhat has shape {predicted.shape}. They must match.")
        observed, predicted = observed.ravel(), np.broadcast_to(predicted.ravel(), observed.size)
    prior_weights = np.ones(observed.size) if weights is None else np.asarray(weights, float).ravel()
    if len(prior_weights) != observed.size:
        raise PybootError(f"weights has {len(prior_weights):,} values for {observed.size:,} rows. Give each row one.")
    if (pd.isna(observed) | pd.isna(predicted).reshape(len(observed), -1).any(axis=1))[prior_weights > 0].any():
        return None

    if is_class_matrix:
        return _convert_class_probabilities(y, yhat, prior_weights)
    if not _are_numbers(predicted):
        if _are_numbers(observed):
            raise PybootError("yhat holds text, but y holds numbers. Pass both as labels, or both as numbers.")
        classes, codes = np.unique(observed, return_inverse=True)
        return Response("y", None, prior_weights, tuple(classes.tolist()), codes), Predictions(labels=predicted)
    means = predicted.astype(float, copy=False)
    if not _are_numbers(observed) or _is_binary_factor_of_other_numbers(y, means):
        return _convert_binary_factor(y, prior_weights), Predictions(means)
    # If y holds proportions, the weights are their trials, as in R.
    return Response("y", observed.astype(float, copy=False), prior_weights, trials=prior_weights), Predictions(means)


def _are_numbers(values: np.ndarray) -> bool:
    return values.dtype.kind in "fiub" or all(isinstance(value, Number) for value in values.flat)


def _is_binary_factor_of_other_numbers(y: ArrayLike, means: Floats) -> bool:
    """Return whether y is a categorical of two numbers, and ``means`` are not just its labels."""
    dtype = getattr(y, "dtype", None)
    categories = dtype.categories if isinstance(dtype, pd.CategoricalDtype) else ()
    return len(categories) == 2 and not np.isin(means, categories).all()


def _convert_binary_factor(y: ArrayLike, weights: Floats) -> Response:
    factor = to_vector(y, "y")
    if len(factor.levels) != 2 and len(factor.labels) != 2:
        raise PybootError(
            f"yhat holds numbers, so y must be numbers or a factor of two levels, but its levels are "
            f"{format_truncated_list(map(repr, factor.levels))}. Pass labels as yhat, "
            f"or a column of probabilities for each class."
        )
    factor = factor.recode_levels(factor.levels) if len(factor.levels) == 2 else factor
    return Response("y", factor.codes.astype(float), weights, factor.labels, factor.codes)


def _convert_class_probabilities(y: ArrayLike, yhat: ArrayLike, weights: Floats) -> tuple[Response, Predictions]:
    """Match the columns of ``yhat`` to classes: by name in a DataFrame, and otherwise in the order of y's levels."""
    factor, probabilities = to_vector(y, "y").as_factor(), np.asarray(yhat, float)
    classes = tuple(map(format_label, yhat.columns)) if isinstance(yhat, pd.DataFrame) else factor.levels
    codes = factor.recode_levels(classes).codes
    if len(classes) != probabilities.shape[1] or codes.min() < 0:
        raise PybootError(
            f"yhat has {probabilities.shape[1]} columns, "
            f"but y has the levels {format_truncated_list(map(repr, factor.levels))}. "
            "Pass a DataFrame with a column of probabilities for each class, named by its label."
        )
    response = Response("y", codes.astype(float) if len(classes) == 2 else None, weights, classes, codes)
    labels = None if len(classes) == 2 else response.decode_labels(probabilities.argmax(axis=1))
    return response, Predictions.from_probabilities(probabilities, labels)
