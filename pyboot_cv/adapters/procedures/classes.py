"""Translation between a task's classes and those of a user's estimator or fit."""

from collections.abc import Callable, Sequence
from copy import replace
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.adapters import scikit_learn
from pyboot_cv.adapters.procedures.outputs import UserPredictions, validate_output
from pyboot_cv.costs.predictions import Response
from pyboot_cv.formula.frame import ModelFrame
from pyboot_cv.protocols.responses import build_response, get_class_values
from pyboot_cv.rcompat.vectors import format_label
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import check_alignment
from pyboot_cv.utils.errors import PybootError, format_truncated_list, wrap_user_exceptions

# Probabilities are often in single precision, or rounded to three decimals.
_PROBABILITY_SUM_TOLERANCE = 0.01


def build_target(frame: ModelFrame, data: pd.DataFrame, method: Any) -> tuple[Any, Response]:
    """Return the y that ``method`` is trained on, and the response that its predictions are scored against."""
    is_classifier, vector = scikit_learn.is_classifier(method), frame.response.value
    numbers_are_classes = True if is_classifier else False if scikit_learn.is_regressor(method) else None
    response = build_response(frame, data, numbers_are_classes=numbers_are_classes)
    if response.trials is not None:
        return response.y, response
    if vector.has_levels and is_classifier:
        # A classifier sorts y several times, which is far faster with numpy's string type than with Python's.
        return np.array(get_class_values(frame.response, data))[response.codes], response
    if vector.is_factor:
        return pd.Categorical.from_codes(response.codes, response.classes), response
    return vector.to_array().ravel(), response


def call_prediction_function(
    function: Callable[[Any], Any], new_rows: Any, response: Response, code_name: str
) -> UserPredictions:
    """Call a user's function on ``new_rows``. Error messages call it ``code_name``."""
    with wrap_user_exceptions(code_name):
        output = function(new_rows)
    is_probability_table = isinstance(output, pd.DataFrame) and output.shape[1] > 1
    if isinstance(new_rows, pd.DataFrame):
        check_alignment("predictions", output.iloc[:, 0] if is_probability_table else output, new_rows.index)
    if not is_probability_table:
        return UserPredictions(output=validate_output(output, len(new_rows), code_name))
    probabilities = np.column_stack([validate_output(column, len(new_rows), code_name) for _, column in output.items()])
    if not (output.columns.is_unique and _are_class_probabilities(probabilities)):
        raise PybootError(
            f"{code_name} returned a DataFrame with the columns {format_truncated_list(map(repr, output.columns))}. "
            "Return one prediction per new row, or a column for each class, with probabilities that sum to 1."
        )
    labels = output.columns.to_numpy()[probabilities.argmax(axis=1)]
    return align_classes(response, output.columns.tolist(), labels, probabilities)


def _are_class_probabilities(values: np.ndarray) -> bool:
    if values.dtype.kind not in "fiub" or values.min() < 0:
        return False
    return np.allclose(values.sum(axis=1), 1, rtol=0, atol=_PROBABILITY_SUM_TOLERANCE)


def predict_with_estimator(fitted: Any, x: Any, y: Any, response: Response, code_name: str) -> UserPredictions:
    """Predict the rows ``x``. A classifier returns all that any cost needs, so a result can be scored again."""
    if not scikit_learn.is_classifier(fitted):
        predictions = call_prediction_function(fitted.predict, x, response, code_name)
        are_means = not response.classes and scikit_learn.is_regressor(fitted)
        return UserPredictions(np.asarray(predictions.output, float)) if are_means else predictions
    with wrap_user_exceptions(code_name):
        labels, probabilities, scores = scikit_learn.predict_classes(fitted, x)
    classes = np.asarray(fitted.classes_ if hasattr(fitted, "classes_") else np.unique(np.asarray(y))).tolist()
    return align_classes(response, classes, validate_output(labels, len(x), code_name), probabilities, scores)


def align_classes(
    response: Response,
    model_classes: Sequence[Any],
    labels: np.ndarray,
    probabilities: Floats | None,
    scores: Floats | None = None,
) -> UserPredictions:
    """Express a classifier's output in the classes of ``response``. A class that it has not seen has probability 0."""
    if not response.classes:
        response = replace(response, classes=tuple(np.unique(np.asarray(response.y)).tolist()))
    class_codes = _find_class_codes(response, model_classes)
    label_indices, distinct_labels = pd.factorize(labels)
    labels = response.decode_labels(_find_class_codes(response, distinct_labels.tolist())[label_indices])
    if probabilities is not None:
        aligned = np.zeros((len(labels), len(response.classes)))
        aligned[:, class_codes] = probabilities
        return UserPredictions.from_probabilities(aligned, labels)
    if scores is None or len(response.classes) != 2:
        return UserPredictions(labels=labels)
    return UserPredictions(labels=labels, scores=scores if class_codes[-1] == 1 else -scores)


def _find_class_codes(response: Response, labels: Sequence[Any]) -> Ints:
    """Match each label by value, or else by its text in R: the levels of ``factor(y)`` are y's numbers as text."""
    codes = {key: code for code, label in enumerate(response.classes) for key in (label, format_label(label))}
    matches = [codes.get(label, codes.get(format_label(label))) for label in labels]
    if None in matches:
        raise PybootError(
            f"The classifier has the classes {format_truncated_list(map(repr, labels))}, but {response.name} has "
            f"{format_truncated_list(map(repr, response.classes))}. Fit it to the unmodified response."
        )
    return np.array(matches)
