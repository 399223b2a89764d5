"""A model frame's response as the `Response` that costs score."""

from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.costs.predictions import Response
from pyboot_cv.families import binomial
from pyboot_cv.families.family import describe_event
from pyboot_cv.formula.design import Variable
from pyboot_cv.formula.expression import Expression
from pyboot_cv.formula.frame import ModelFrame
from pyboot_cv.formula.weights import compute_prior_weights
from pyboot_cv.rcompat.vectors import format_label
from pyboot_cv.utils.data_frames import ColumnLookup


def build_response(frame: ModelFrame, data: Any = None, *, numbers_are_classes: bool | None = None) -> Response:
    """Build the response of ``frame``, with its prior weights.

    Text and factors are classes. Numbers are classes if ``numbers_are_classes``; if that is None, only 0 and 1 are.
    ``data`` supplies the categories of a categorical response, which need not be text.
    """
    name, vector = frame.response.name, frame.response.value
    if vector.values.size != len(vector):
        proportions, trials, _ = binomial().encode_response(name, vector)
        return Response(name, proportions, compute_prior_weights(frame, trials), trials=trials)
    weights = compute_prior_weights(frame, None)
    event = None if numbers_are_classes is False and not vector.has_levels else describe_event(name, vector)
    if vector.has_levels:
        classes, codes = get_class_labels(frame.response, data), vector.codes.ravel()
    elif event is None and not numbers_are_classes:
        return Response(name, vector.values.ravel(), weights)
    else:
        classes = (0.0, 1.0) if event else tuple(np.unique(vector.values).tolist())
        codes, event = np.searchsorted(classes, vector.values.ravel()), event or f"{name} is {classes[-1]:g}"
    if len(classes) == 2:
        return Response(name, codes.astype(float), weights, classes, codes, event=event)
    are_numbers = all(isinstance(label, int | float) for label in classes)
    return Response(name, np.array(classes, float)[codes] if are_numbers else None, weights, classes, codes)


def get_class_labels(response: Variable, data: Any) -> tuple[Any, ...]:
    """Return the response's levels as text, or as the categories of the categorical column that it names."""
    column = ColumnLookup(data).get(response.name.strip("`")) if isinstance(data, pd.DataFrame) else None
    if column is None or not isinstance(column.dtype, pd.CategoricalDtype):
        return response.value.labels
    return _match_levels(response, column.cat.categories)


def get_class_values(response: Variable, data: pd.DataFrame) -> tuple[Any, ...]:
    """Return the response's levels as the values of its source column: for ``factor(y)``, y's numbers."""
    columns = ColumnLookup(data)
    names = [name for name in response.node.names if name in columns] if isinstance(response, Expression) else []
    return _match_levels(response, columns[names[0]].dropna().unique()) if len(names) == 1 else response.value.labels


def _match_levels(response: Variable, values: Any) -> tuple[Any, ...]:
    """Return the value that R writes as each level, or the levels themselves if one has no such value."""
    levels = response.value.labels
    by_level = {format_label(value): value for value in values.tolist()}
    return tuple(by_level[level] for level in levels) if by_level.keys() >= set(levels) else levels
