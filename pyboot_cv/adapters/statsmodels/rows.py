"""Locate the rows of a statsmodels fit in the data that was passed with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.formula.frame import make_data_mismatch_error
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.data_frames import as_frame
from pyboot_cv.utils.errors import PybootError, format_count


@dataclass(frozen=True, eq=False)
class FormulaRows:
    """The rows of a formula fit.

    patsy evaluated the terms on ``full_frame``, and statsmodels then dropped the incomplete rows. The terms are
    evaluated again on ``frame``, which comes from the passed data. If ``frame`` includes the incomplete rows, the
    fitted ones are at ``complete_indices``. Otherwise it holds the rows at ``kept_indices`` of ``full_frame``.
    """

    row_selection: RowSelection
    frame: pd.DataFrame
    full_frame: pd.DataFrame
    fitted_length: int
    complete_indices: Ints | None = None
    kept_indices: Ints | None = None


def count_input_rows(model: Any) -> int:
    """Return the number of rows that ``model`` received, including the incomplete ones that it dropped."""
    return len(model.endog) + len(getattr(model.data, "missing_row_idx", ()))


def get_complete_indices(model: Any) -> Ints | None:
    """Return the indices of the fitted rows among the input rows, or None if all were fitted."""
    length = count_input_rows(model)
    return np.delete(np.arange(length), model.data.missing_row_idx) if length > len(model.endog) else None


def make_row_count_error(data: Any, model: Any) -> PybootError:
    """Return the error for ``data`` whose length differs from that of the input of ``model``."""
    return make_data_mismatch_error(f"it has {format_count(len(data), 'row')}, not {count_input_rows(model):,}")


def find_rows_by_label(index: pd.Index, labels: pd.Index) -> Ints | None:
    """Return the positions of ``labels`` in ``index``, or None unless each occurs exactly once."""
    if not index.is_unique or isinstance(index, pd.IntervalIndex) or index.nlevels != labels.nlevels:
        return None
    return _get_indices_if_complete(index.get_indexer(labels))


def _find_rows_by_value(data: pd.DataFrame, subset: pd.DataFrame) -> Ints | None:
    """Return the positions in ``data`` of the rows of ``subset``, matched by value and any shared labels."""
    shared_columns = [column for column in subset if column in data]
    uses_labels = bool(subset.index.isin(data.index).all()) and not data.index.is_unique

    def compute_keys(frame: pd.DataFrame) -> pd.MultiIndex:
        hashes = pd.util.hash_pandas_object(frame[shared_columns].astype(str), index=uses_labels).to_numpy()
        return pd.MultiIndex.from_arrays([hashes, pd.Series(hashes).groupby(hashes).cumcount()])

    return _get_indices_if_complete(compute_keys(data).get_indexer(compute_keys(subset))) if shared_columns else None


def _get_indices_if_complete(indices: Ints) -> Ints | None:
    return indices if (indices >= 0).all() else None


def locate_formula_rows(model: Any, passed_data: Any) -> FormulaRows:
    """Return the rows of ``model`` in ``passed_data``. If that is None, use the model's own frame."""
    data = as_frame(model.data.frame if passed_data is None else passed_data)
    length, complete_indices = count_input_rows(model), get_complete_indices(model)
    if len(data) == length:
        return FormulaRows(RowSelection(data, complete_indices), data, data, length, complete_indices)
    full_frame = as_frame(model.data.frame)
    if len(data) == len(model.endog):
        return FormulaRows(RowSelection(data, None), data, full_frame, length, kept_indices=complete_indices)
    if len(data) < length or len(full_frame) != length:
        raise make_row_count_error(data, model)

    # A subset was fitted. Labels may repeat, and only pandas frames have them.
    has_labels = isinstance(passed_data, pd.DataFrame) and isinstance(model.data.frame, pd.DataFrame)
    indices = find_rows_by_label(data.index, full_frame.index) if has_labels else None
    indices = _find_rows_by_value(data, full_frame) if indices is None else indices
    if indices is None:
        raise make_row_count_error(data, model)
    frame = data.take(indices)
    rows = indices if complete_indices is None else indices[complete_indices]
    return FormulaRows(RowSelection(data, rows), frame, frame, length, complete_indices)
