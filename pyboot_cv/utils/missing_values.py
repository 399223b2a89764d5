"""Replace rpy2's NA objects, which pandas does not recognise as missing. rpy2 itself is not imported."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def _find_rpy2_na_types(values: Iterable[Any]) -> set[type]:
    """Return the types such as ``NACharacterType`` and ``NALogicalType`` that occur among ``values``."""
    types = set(map(type, values))
    return {cls for cls in types if cls.__module__.startswith("rpy2.") and cls.__name__.startswith("NA")}


def replace_rpy2_na(values: Any) -> Any:
    """Return a list, tuple or Series with NaN for rpy2's NA objects. Any other argument is returned unchanged."""
    if isinstance(values, list | tuple):
        na_types = _find_rpy2_na_types(values)
        return [np.nan if type(value) in na_types else value for value in values] if na_types else values
    if not isinstance(values, pd.Series):
        return values
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = values.dtype.categories.tolist()
        if na_types := _find_rpy2_na_types(categories):
            return values.cat.set_categories([category for category in categories if type(category) not in na_types])
    elif values.dtype == object and _find_rpy2_na_types(elements := values.tolist()):
        return pd.Series(replace_rpy2_na(elements), values.index, object, values.name)
    return values
