"""Reject rows of totals or means, which would otherwise be modelled as data."""

import re
from typing import NoReturn

import numpy as np
import pandas as pd

from pyboot_cv.utils.arrays import Mask
from pyboot_cv.utils.errors import PybootError

_SUMMARY_LABEL = re.compile(r"((grand|sub)[ -]?)?totals?:?|(sum|summe|gesamt|mean|average|median):?", re.IGNORECASE)
# A total may have been computed before its terms were rounded.
_SUM_TOLERANCE = 1e-4
# A mean is often rounded to three digits.
_MEAN_TOLERANCE = 5e-3
# With fewer terms, one is too often the sum of the others by chance: 1, 2, 3, 6.
_MIN_TERM_COUNT = 5


def reject_summary_rows(cells: pd.DataFrame, numbers: pd.DataFrame) -> None:
    """Raise if a row summarizes others. ``numbers`` holds the numeric columns that the models use."""
    numbers = numbers.where(np.isfinite(numbers))
    for name, column in numbers.items():
        values = column.dropna()
        for index in (*values.index[-1:], *values.index[:1]):
            total, terms = values[index], values.drop(index)
            if np.count_nonzero(terms) >= _MIN_TERM_COUNT and terms.abs().max() < abs(total):
                if np.isclose(total, terms.sum(), _SUM_TOLERANCE, 0):
                    _reject_row(cells, index, f"its {name} is the sum of the other rows'")
    data = numbers.dropna(how="all")
    end_indices = list(data.index[-1:])
    # A first row labelled "Mean" is data, such as a baseline method, unless its values are the means.
    if len(data) > 1:
        first_row = data.iloc[0].dropna()
        if np.allclose(first_row, data.iloc[1:][first_row.index].mean(), _MEAN_TOLERANCE, 0):
            end_indices.append(data.index[0])
    for _, labels in cells.items():
        for index in end_indices:
            if _SUMMARY_LABEL.fullmatch(str(labels[index])) and (labels == labels[index]).sum() == 1:
                _reject_row(cells, index, f"it alone says {labels[index]!r}")
        # One search of the joined text is faster than a search of each cell.
        if "total" in " ".join(map(str, labels.tolist())).lower():
            is_marked = np.array(["total" in str(label).lower() for label in labels.tolist()])
            if any(_has_subtotals(values, is_marked) for _, values in numbers.items()):
                index = cells.index[is_marked][0]
                _reject_row(cells, index, f"it says {labels[index]!r} and sums the rows above")


def _has_subtotals(values: pd.Series, is_marked: Mask) -> bool:
    """Return whether at least half of the marked rows hold the sum of several rows since the previous one."""
    terms = values.mask(is_marked | (values == 0)).groupby(is_marked.cumsum() - is_marked)
    matches = np.isclose(values, terms.transform("sum"), _SUM_TOLERANCE, 0) & (terms.transform("count") > 1)
    return bool(matches[is_marked].mean() >= 0.5)


def _reject_row(cells: pd.DataFrame, index: int, reason: str) -> NoReturn:
    raise PybootError(
        f"{cells.index.name.capitalize()} {index} looks like a row of totals: {reason}. "
        "Delete it and any others like it. If it is data, move it among the other rows."
    )
