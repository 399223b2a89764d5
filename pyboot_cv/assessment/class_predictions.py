"""The input of the classifier assessments: observed classes and predictions, from two vectors or from a result."""

from string.templatelib import Template
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from pyboot_cv.rcompat.class_labels import encode_classes, find_class_code
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import check_alignment
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, format_value

PredictionKind = Literal["class", "score", "probability"]


@runtime_checkable
class SupportsAssessment(Protocol):
    """A result with held-out predictions of classes."""

    def _get_class_predictions(self, kind: PredictionKind) -> tuple[pd.Series, Any, bool]:
        """Return the observed classes, the predictions, and whether no row is predicted twice."""


class ClassPredictions(NamedTuple):
    """The complete rows. ``predicted`` holds class codes, or else scores or probabilities."""

    classes: tuple[Any, ...]
    observed: Ints
    predicted: np.ndarray
    is_independent: bool


def read_class_predictions(
    observed: Any, predicted: Any, kind: PredictionKind, names: tuple[str, str]
) -> ClassPredictions:
    """Pair two vectors by position, or unpack a result that is passed as one of them. ``names`` are for messages."""
    observed_name, predicted_name = names
    is_independent = True
    if isinstance(observed, str | Template):
        raise PybootError(f"{observed_name} must be a vector, not a formula or a name. Pass a column, as in data['y'].")
    if observed is None or predicted is None:
        result = predicted if observed is None else observed
        if not isinstance(result, SupportsAssessment):
            raise PybootError(
                f"Pass both {observed_name} and {predicted_name}, or only the result of a cross-validation. "
                f"The call has only {format_value(result)}."
            )
        observed, predicted, is_independent = result._get_class_predictions(kind)
    elif isinstance(observed, SupportsAssessment) or isinstance(predicted, SupportsAssessment):
        raise PybootError("A result holds both classes and predictions. Pass it alone, and name the other arguments.")
    codes, classes = encode_classes(to_vector(observed, observed_name), observed_name, observed)
    vector = to_vector(predicted, predicted_name)
    if vector.values.size != len(codes):
        raise PybootError(
            f"{observed_name} has {format_count(len(codes), 'value')}, but {predicted_name} has shape "
            f"{vector.values.shape}. Pass one prediction for each row."
        )
    if isinstance(observed, pd.Series):
        check_alignment(predicted_name, predicted, observed.index)
    is_complete = (codes >= 0) & ~vector.missing
    if not is_complete.any():
        raise PybootError(f"No row has a value of both {observed_name} and {predicted_name}.")
    values: Floats | Ints
    if kind == "class":
        values, predicted_classes = encode_classes(vector, predicted_name, predicted)
        are_labels = not isinstance(predicted_classes[0], float) or vector.is_factor
        if are_labels and set(classes) < set(predicted_classes):
            codes, classes = _recode(codes, classes, predicted_classes), predicted_classes
        else:
            values = _recode(values, predicted_classes, classes)
    else:
        values = vector.values if vector.kind == "ordered" and kind == "score" else vector.as_numbers(predicted_name)
    return ClassPredictions(classes, codes[is_complete], values.ravel()[is_complete], is_independent)


def _recode(codes: Ints, old_classes: tuple[Any, ...], new_classes: tuple[Any, ...]) -> Ints:
    mapping = np.full(len(old_classes) + 1, -1)
    for code in np.flatnonzero(np.bincount(codes + 1)[1:]):
        try:
            mapping[code] = find_class_code("Each predicted class", old_classes[code], new_classes)
        except PybootError as error:
            raise PybootError(
                f"{error} Convert probabilities to labels first. If a class does not occur in observed, make "
                "observed a categorical with all the classes."
            ) from None
    return mapping[codes]


def require_two_classes(predictions: ClassPredictions, name: str, fix: str) -> tuple[int, int]:
    """Return the codes of the two classes that have rows."""
    codes = np.flatnonzero(np.bincount(predictions.observed)).tolist()
    if len(codes) != 2:
        labels = format_truncated_list(repr(predictions.classes[code]) for code in codes)
        raise PybootError(f"{name} must have two classes, but it has {len(codes):,}: {labels}. {fix}")
    return codes[0], codes[1]
