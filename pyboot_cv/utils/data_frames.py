"""Conversion of the user's tables to pandas, and alignment of values with their rows."""

import copy
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np
import pandas as pd

from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_value
from pyboot_cv.utils.missing_values import replace_rpy2_na
lazy from pyboot_cv.utils.arrow_conversion import to_pandas

_PANDAS_TYPES = (pd.DataFrame, pd.Series)
_ARRAY_TYPES = (np.ndarray, pd.api.extensions.ExtensionArray)


class ArrowTable(Protocol):
    """A polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Table = pd.DataFrame | ArrowTable | Mapping[str, Any]


def take_snapshot(value: Any) -> Any:
    """Copy a table, column, list or dict, so that later edits do not affect it. Return any other value unchanged."""
    if isinstance(value, _PANDAS_TYPES):
        # pandas copies shared columns when either frame is written to.
        return value.copy(deep=False)
    if isinstance(value, _ARRAY_TYPES):
        return value.copy()
    if isinstance(value, dict):
        return {key: take_snapshot(item) for key, item in value.items()}
    return copy.copy(value) if isinstance(value, list) or _is_arrow_compatible(value) else value


def as_frame(data: Any, name: str = "data") -> pd.DataFrame:
    """Convert any `Table` to a pandas DataFrame. A DataFrame is returned unchanged."""
    if isinstance(data, pd.DataFrame):
        return data
    if _is_arrow_compatible(data):
        return as_frame(convert_to_pandas(data), name)
    if not isinstance(data, Mapping):
        fix = " Call its .collect() first." if hasattr(type(data), "collect") else ""
        raise PybootError(
            f"{name} must be a pandas or polars DataFrame, an Arrow table or a dict of columns, but it is "
            f"{format_value(data)}.{fix}"
        )
    columns = {
        key: _convert_without_index(item) if _is_arrow_compatible(item) else replace_rpy2_na(item)
        for key, item in data.items()
    }
    try:
        return pd.DataFrame(columns, index=[0] if data and all(map(np.isscalar, data.values())) else None)
    except ValueError as error:
        raise PybootError(
            f"{name} cannot be converted to a table ({error}). Give every column the same length."
        ) from None


def _convert_without_index(arrow_column: Any) -> Any:
    """Convert a polars or Arrow column. It has no row labels, so pandas must not align it on any."""
    column = convert_to_pandas(arrow_column)
    return column.array if isinstance(column, pd.Series) else column


def as_new_rows(newdata: Any) -> pd.DataFrame:
    """Convert the rows to predict, which may be one row as a Series, such as ``data.iloc[0]``."""
    is_row = isinstance(newdata, pd.Series) and newdata.index.inferred_type in ("string", "mixed", "mixed-integer")
    return newdata.to_frame().T if is_row else as_frame(newdata, "newdata")


def _is_arrow_compatible(value: Any) -> bool:
    if isinstance(value, _PANDAS_TYPES):
        return False
    return hasattr(type(value), "__arrow_c_stream__") or hasattr(type(value), "__arrow_c_array__")


def convert_to_pandas(value: Any) -> Any:
    """Convert a polars or Arrow table or column to pandas. Return any other value unchanged."""
    dtype = value.dtype if isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray) else None
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered"):
        # pandas sorts an Arrow dictionary by its values, and a Categorical by its level order.
        column = pd.Series(value)
        return pd.Series(column.array.__arrow_array__().to_pandas().array, column.index, name=column.name)
    if not _is_arrow_compatible(value):
        return value
    return to_pandas(value)


def make_labeled_series(values: Floats, names: Sequence[str]) -> pd.Series:
    """Return ``values`` as a new Series. Copying a template is several times faster than the constructor."""
    buffer, template = _get_series_template(tuple(names), threading.get_ident())
    buffer[:] = values
    return template.copy()


@lru_cache(maxsize=64)
def _get_series_template(names: tuple[str, ...], thread_id: int) -> tuple[Floats, pd.Series]:
    """Return a buffer and a Series that is a view of it. Each thread has its own."""
    buffer = np.empty(len(names))
    return buffer, pd.Series(buffer, list(names), copy=False)


@dataclass(eq=False)
class ColumnLookup:
    """A data frame's columns by their names as strings. Listing them is slow, so that is done on first use."""

    data: pd.DataFrame

    @cached_property
    def keys(self) -> dict[str, Hashable]:
        """Each column's key in the frame, by its name as a string."""
        return {str(key): key for key in self.data.columns.tolist()}

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys)

    def __contains__(self, name: str) -> bool:
        return name in self.data.columns or name in self.keys

    def __getitem__(self, name: str) -> pd.Series:
        if (column := self.get(name)) is None:
            raise KeyError(name)
        return column

    def get(self, name: str) -> pd.Series | None:
        """Return the column ``name``, or None. Raise if several columns have that name."""
        if name in self.data.columns:
            column = self.data[name]
        elif name in self.keys:
            column = self.data[self.keys[name]]
        else:
            return None
        if isinstance(column, pd.DataFrame):
            raise PybootError(f"The data has {column.shape[1]} columns named {name!r}. Rename or drop all but one.")
        return column


def check_alignment(name: str, value: Any, index: pd.Index) -> None:
    """Raise if ``value`` is a Series with the labels of ``index`` in another order, since rows match by position."""
    if isinstance(value, pd.Series) and len(value) == len(index) and not value.index.equals(index):
        if value.index.isin(index).all() or index.isin(value.index).all():
            raise PybootError(
                f"{name} has the data's row labels in another order. Pass {name}.loc[data.index] to match "
                f"rows by label, or {name}.to_numpy() to match them by position."
            )
