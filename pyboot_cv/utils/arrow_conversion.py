"""Conversion of polars and Arrow data to pandas, keeping the order of levels. Polars needs no pyarrow for this."""

from typing import Any

import narwhals as nw
import pandas as pd

from pyboot_cv.utils.errors import PybootError, format_value


def to_pandas(value: Any) -> pd.DataFrame | pd.Series:
    """Convert a table or column of any library that narwhals supports."""
    if isinstance(value, nw.DataFrame | nw.Series):
        value = value.to_native()
    if type(value).__module__.partition(".")[0] == "pyarrow" and hasattr(value, "to_pandas"):
        return _convert_arrow(value)
    wrapped = nw.from_native(value, allow_series=True, pass_through=True)
    if not isinstance(wrapped, nw.DataFrame | nw.Series):
        raise PybootError(f"The data is {format_value(value)}, which is lazy. Collect it into a table first.")
    if not wrapped.implementation.is_polars():
        return wrapped.to_pandas()
    if isinstance(wrapped, nw.Series):
        return _convert_series(wrapped)
    return pd.DataFrame({name: _convert_series(wrapped.get_column(name)) for name in wrapped.columns}, copy=False)


def _convert_arrow(value: Any) -> pd.DataFrame | pd.Series:
    converted = value.to_pandas()
    for field in getattr(value, "schema", ()):
        # Polars exports an Enum as an ordered dictionary, but it is an unordered factor in a polars frame.
        if any(key.startswith(b"_PL_ENUM") for key in field.metadata or ()):
            converted[field.name] = converted[field.name].cat.as_unordered()
    return converted


def _convert_series(series: nw.Series[Any]) -> pd.Series:
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Series(pd.Categorical(series.to_numpy(), dtype.categories), name=series.name)
    has_numpy_dtype = not dtype.is_nested() and not isinstance(dtype, nw.Int128 | nw.UInt128)
    column = pd.Series(series.to_numpy() if has_numpy_dtype else series.to_list(), name=series.name)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return column.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return column
