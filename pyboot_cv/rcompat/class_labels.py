"""Conversion of a vector to class codes, with labels of the type that the input has."""

from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.rcompat.vectors import Vector, format_label
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.errors import PybootError, format_truncated_list, format_value


def encode_classes(vector: Vector, name: str, source: Any = None) -> tuple[Ints, tuple[Any, ...]]:
    """Return the class codes of ``vector``, with -1 for NA, and the classes in R's order.

    If ``source``, from which ``vector`` was converted, is categorical, the classes are its categories, not their text.
    """
    if vector.values.size != len(vector):
        raise PybootError(f"{name} has {vector.values.shape[1]} columns. Pass one class label per row.")
    if vector.has_levels:
        categories = getattr(getattr(source, "dtype", None), "categories", ())
        categories_by_label = {format_label(category): category for category in list(categories)}
        return vector.codes, tuple(categories_by_label.get(label, label) for label in vector.labels)
    codes, distinct = pd.factorize(vector.values.ravel(), sort=True)
    is_integer = (np.abs(distinct) < 2**53).all() and not (distinct % 1).any()
    return codes, tuple(distinct.astype(bool if vector.kind == "logical" else int if is_integer else float).tolist())


def find_class_code(name: str, label: Any, classes: tuple[Any, ...]) -> int:
    """Return the code of the class ``label``, which may also be given as the text that R prints for it."""
    for code, candidate in enumerate(classes if pd.api.types.is_scalar(label) and not pd.isna(label) else ()):
        if candidate == label or format_label(candidate) == format_label(label):
            return code
    raise PybootError(
        f"{name} must be one of the classes {format_truncated_list(map(repr, classes), 12)}, "
        f"but it is {format_value(label)}."
    )
