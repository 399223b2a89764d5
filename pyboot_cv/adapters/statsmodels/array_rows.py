"""Locate the rows of a statsmodels array fit in the data.

The rows are matched by their labels, or else by position, among all rows or the complete ones. Labels can be stale, as
after ``reset_index``, so a match is checked on the columns that the fit and the data share, up to order and rescaling:
the shared column with the most distinct values must be in the same order in both.
"""

import math
from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyboot_cv.adapters.statsmodels.columns import get_response_columns
from pyboot_cv.adapters.statsmodels.rows import (
    count_input_rows,
    find_rows_by_label,
    get_complete_indices,
    make_row_count_error,
)
from pyboot_cv.formula.frame import make_data_mismatch_error
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import warn

# Columns are equal if they differ by less than this fraction of their range, even in single precision.
_COLUMN_RTOL = 1e-6
# A column that starts with this many distinct values does not equal another by chance.
_LEADING_ROW_COUNT = 32


class _SharedColumn(NamedTuple):
    """A fitted column whose values a data column also has. The greatest tuple is the strongest evidence."""

    is_conclusive: bool
    distinct_count: int
    is_aligned: bool


_CERTAIN_ALIGNMENT = _SharedColumn(True, _LEADING_ROW_COUNT, True)


def locate_fitted_rows(model: Any, data: Any) -> RowSelection:
    """Return the rows of ``data`` that ``model`` was fitted to, or raise if they are absent or provably reordered."""
    table = pd.DataFrame(data)
    candidates = list(_generate_candidates(model, table))
    fitted_columns = [*np.asarray(model.exog, float).T, *get_response_columns(model).T]
    data_columns = [to_vector(column, "data").values for _, column in table.items() if column.dtype.kind in "fiub"]
    evidence = []
    for rows, _ in candidates:
        columns = data_columns if rows is None else [column[rows] for column in data_columns]
        shared = _find_decisive_column(fitted_columns, columns)
        if shared and shared.is_aligned:
            return RowSelection(data, rows)
        evidence.append(shared)
    if not any(shared and shared.is_conclusive for shared in evidence):
        for (rows, needs_confirmation), shared in zip(candidates, evidence, strict=True):
            if not needs_confirmation:
                if shared:
                    warn("A fitted column has the values of a column of data in another order. Check data's row order.")
                return RowSelection(data, rows)
    if any(evidence) or len(table) in (len(model.endog), count_input_rows(model)):
        raise make_data_mismatch_error("its rows are in another order")
    raise make_row_count_error(table, model)


def _generate_candidates(model: Any, table: pd.DataFrame) -> Iterator[tuple[Ints | None, bool]]:
    """Yield the indices matched by label and by position, each with whether a shared column must confirm them."""
    labels, row_count = model.data.row_labels, len(model.endog)
    has_fitted_length = len(table) in (row_count, count_input_rows(model))
    if labels is not None and labels.is_unique and not table.index.equals(labels):
        if (rows := find_rows_by_label(table.index, labels)) is not None:
            # In longer data, the labels 0, 1, 2, ... may have been reset after rows were dropped.
            yield rows, not has_fitted_length and labels.equals(pd.RangeIndex(row_count))
    if has_fitted_length:
        rows = get_complete_indices(model) if len(table) > row_count else None
        has_other_labels = labels is not None and not labels.equals(RowSelection(table, rows).index)
        yield rows, has_other_labels and labels.isin(table.index).all()
    elif len(rows := np.flatnonzero(table.notna().all(axis=1))) == row_count:
        yield rows, True


def _find_decisive_column(fitted_columns: list[Floats], data_columns: list[Floats]) -> _SharedColumn | None:
    """Return the shared column that is the strongest evidence of the row order, or None if none is shared."""
    # This shortcut for an untransformed column avoids a pass over all the others.
    for column in filter(_has_distinct_head, fitted_columns):
        head = column[:_LEADING_ROW_COUNT]
        matches = (other for other in data_columns if np.array_equal(head, other[:_LEADING_ROW_COUNT]))
        if any(np.array_equal(column, other) for other in matches):
            return _CERTAIN_ALIGNMENT
    shared, data_means = [], np.array([_compute_normalized_mean(column) for column in data_columns])
    for fitted_column in fitted_columns:
        has_same_mean = abs(data_means - _compute_normalized_mean(fitted_column)) < _COLUMN_RTOL
        if not has_same_mean.any():
            continue
        column, similar = _normalize(fitted_column), list(map(_normalize, compress(data_columns, has_same_mean)))
        is_aligned = any(_are_close(column, other) for other in similar)
        if is_aligned and _has_distinct_head(column):
            return _CERTAIN_ALIGNMENT
        if is_aligned or any(_are_close(np.sort(column), np.sort(other)) for other in similar):
            values, counts = np.unique(column, return_counts=True)
            # Unrelated dummies, ranks and grids can have the same values.
            is_grid = np.ptp(counts) == 0 and _are_close(values, np.linspace(0, 1, len(values)))
            shared.append(_SharedColumn(len(values) > 2 and not is_grid, len(values), is_aligned))
    return max(shared, default=None)


def _has_distinct_head(column: Floats) -> bool:
    return len(np.unique(column[:_LEADING_ROW_COUNT])) == _LEADING_ROW_COUNT


def _normalize(column: Floats) -> Floats:
    return (column - column.min()) / np.ptp(column)


def _compute_normalized_mean(column: Floats) -> float:
    """Return the mean of ``column`` rescaled to [0, 1], or NaN if it is constant or not finite."""
    low, high = float(column.min()), float(column.max())
    return (float(column.mean()) - low) / (high - low) if 0 < high - low < math.inf else math.nan


def _are_close(first: Floats, second: Floats) -> bool:
    return bool(np.abs(first - second).max() < _COLUMN_RTOL)
