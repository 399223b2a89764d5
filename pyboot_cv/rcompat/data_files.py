"""Conversion of R's saved data frames to pandas."""

import os
import zoneinfo
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.rcompat.serialization import SerializedRObject, load_r_file
from pyboot_cv.rcompat.vectors import SECONDS_PER_DAY
from pyboot_cv.utils.errors import (
    PybootError,
    format_suggestion,
    format_truncated_list,
    format_value,
    prefix_error_message,
    warn,
)
from pyboot_cv.utils.validation import validate_call

_MICROSECONDS_PER_SECOND = 10**6
# `_convert_vector` converts these classes, or R models their stored values unchanged. Other classes can differ.
_KNOWN_CLASSES = {
    *("logical", "integer", "numeric", "double", "character", "AsIs", "noquote", "glue", "units", "integer64"),
    *("factor", "ordered", "labelled", "haven_labelled", "haven_labelled_spss", "vctrs_vctr"),
    *("Date", "IDate", "POSIXct", "POSIXt", "difftime", "hms", "ITime", "Duration", "yearmon", "yearqtr"),
    *("matrix", "array", "table", "ts", "mts", "poly", "bs", "ns", "basis"),
}


@validate_call(replacements={"file": "Pass path."})
def read_r(path: str | os.PathLike[str], name: str | None = None) -> pd.DataFrame:
    """Read a data frame from an .rds or .RData file, without R. It needs the ``rdata`` package.

    Parameters
    ----------
    path : str or PathLike
        A file written by R's ``saveRDS`` or ``save``. Tibbles and data.tables are data frames too.
    name : str, optional
        The object to read, if an .RData file holds several.

    Returns
    -------
    pandas.DataFrame
        Its index holds R's row names, which count from 1. Factors keep their level order. Times keep their zone,
        or are in UTC if they have none. A ``difftime`` is a number in its units, as it is in R's models, and a
        ``Date`` with fractions is a number of days. haven's user-defined missing values are missing. A matrix column
        ``m`` becomes the columns ``m.1``, ``m.2`` and so on.

    Raises
    ------
    PybootError
        If a column has an unknown class, whose stored values may not be the ones that R models.

    Examples
    --------
    >>> import pathlib, tempfile, rdata
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "trial.rds")
    ...     rdata.write_rds(path, pd.DataFrame({"dose": [0.5, 2.0]}, index=range(1, 3)))
    ...     read_r(path)
       dose
    1   0.5
    2   2.0
    """
    if not isinstance(path, str | os.PathLike):
        raise PybootError(f"path must be the name of a file, but it is {format_value(path)}.")
    with prefix_error_message(os.fspath(path)):
        r_object = _select_object(load_r_file(Path(path).expanduser()), name)
        if not r_object.inherits("data.frame"):
            classes = r_object.get_attribute("class")
            description = f"an object of class {classes[0]!r}" if classes else "a vector, matrix or list"
            raise PybootError(f"The object is not a data frame, but {description}. Convert it in R with as.data.frame.")
        return _convert_data_frame(r_object)


def _select_object(root: SerializedRObject, name: str | None) -> SerializedRObject:
    if not root.is_workspace:
        if name is not None:
            raise PybootError(f"An .rds file holds one object, which has no name. Remove name={format_value(name)}.")
        return root
    objects = root.get_entries()
    # As in R's ls, names such as .Random.seed are hidden.
    visible = [key for key in objects if not key.startswith(".")]
    if name is None and len(visible) == 1:
        return objects[visible[0]]
    if isinstance(name, str) and name in objects:
        return objects[name]
    frame_names = [repr(key) for key, r_object in objects.items() if r_object.inherits("data.frame")]
    hint = f"Choose among {format_truncated_list(frame_names, 20)} with name=, or the command's --object."
    if not frame_names:
        hint = "It holds no data frame."
    if name is None:
        raise PybootError(f"The file holds {len(visible)} objects. {hint}")
    raise PybootError(f"The file has no object {format_value(name)}.{format_suggestion(str(name), objects)} {hint}")


def _convert_data_frame(r_object: SerializedRObject) -> pd.DataFrame:
    columns = list(_convert_columns(r_object))
    frame = pd.DataFrame({index: values for index, (_, values) in enumerate(columns)}, _convert_row_names(r_object))
    # Names are set afterwards, because R allows duplicates.
    frame.columns = [name for name, _ in columns]
    return frame


def _convert_row_names(r_object: SerializedRObject) -> pd.Index:
    names = r_object.attributes["row.names"].get_elements()
    # R saves the names 1 to n as NA followed by n or -n.
    if np.ma.is_masked(names):
        return pd.RangeIndex(1, abs(int(names[1])) + 1)
    return pd.Index(names.tolist())


def _convert_columns(frame: SerializedRObject) -> Iterator[tuple[str, Any]]:
    """Yield the names and values of the columns of ``frame``. Nested tables are flattened, as by ``write.csv``."""
    columns, row_count = frame.get_elements(), len(_convert_row_names(frame))
    names = frame.get_attribute("names") or [f"V{index + 1}" for index in range(len(columns))]
    for name, column in zip(names, columns, strict=True):
        with prefix_error_message(f"Column {name!r}"):
            _validate_class(column, row_count)
            if column.inherits("data.frame"):
                parts = list(_convert_columns(column))
            elif len(column.get_attribute("dim")) > 1:
                parts = _convert_matrix_columns(column)
            else:
                parts = [(name, _convert_vector(column))]
        if "contrasts" in column.attributes:
            warn(f"In R, {name} has a contrasts attribute, which pandas cannot hold. Pass it to glm as contrasts=.")
        for part, values in parts:
            yield name if len(parts) == 1 else f"{name}.{part}", values


def _validate_class(column: SerializedRObject, row_count: int) -> None:
    """Reject a column of an unknown class, unless it is a list with one item per row, which no model can use."""
    if column.inherits("POSIXlt"):
        raise PybootError("Times of class POSIXlt cannot be read. Convert them in R with as.POSIXct, and save again.")
    if column.inherits("data.frame") or (column.is_list and len(column.get_elements()) == row_count):
        return
    if unknown := [name for name in column.get_attribute("class") if name not in _KNOWN_CLASSES]:
        raise PybootError(
            f"Unsupported class {unknown[0]!r}. In R, convert the column with as.numeric or as.factor, or remove it, "
            "and save again."
        )


def _convert_matrix_columns(matrix: SerializedRObject) -> list[tuple[str, Any]]:
    row_count, *column_dimensions = matrix.get_attribute("dim")
    dimnames = matrix.get_attribute("dimnames")
    names = list(dimnames[1].get_elements()) if len(dimnames) == 2 else []
    values = _convert_vector(matrix)
    return [
        (names[index] if names else str(index + 1), values[index * row_count : (index + 1) * row_count])
        for index in range(np.prod(column_dimensions))
    ]


def _convert_vector(vector: SerializedRObject) -> Any:
    """Convert ``vector`` to an array of the corresponding pandas dtype."""
    elements = vector.get_elements()
    if vector.inherits("haven_labelled_spss"):
        elements = _mask_user_missing_values(vector)
    if vector.inherits("factor"):
        labels = vector.attributes["levels"].format_elements()
        # R's coefficient names call the level of addNA "NA".
        na_label = "<NA>" if "NA" in labels else "NA"
        levels = [na_label if label is None else label for label in labels]
        if len(set(levels)) < len(levels):
            raise PybootError("The factor has duplicate levels. Merge them in R with factor, and save again.")
        return pd.Categorical.from_codes(np.ma.filled(elements, 0).astype(int) - 1, levels, vector.inherits("ordered"))
    # A timestamp with a time of day would be modelled in seconds, so fractional dates stay numbers of days.
    if vector.inherits("Date") and not _has_fractions(elements):
        return _convert_times(elements, SECONDS_PER_DAY).array
    if vector.inherits("POSIXct"):
        return _convert_times(elements, 1).tz_localize("UTC").tz_convert(_get_time_zone(vector)).array
    if vector.inherits("integer64"):
        # The bit64 package keeps its integers in the bits of doubles, with the minimum as NA.
        elements = np.ma.masked_equal(elements.view(np.int64), np.iinfo(np.int64).min)
    if elements.dtype.kind == "O":
        items = (_convert_vector(item) if isinstance(item, SerializedRObject) else item for item in elements)
        return np.fromiter(items, object)
    if elements.dtype.kind in "fc":
        # R's NA is a signaling NaN, on which numpy's arithmetic warns.
        return np.where(np.isnan(elements), np.nan, elements)
    values = np.ma.getdata(elements).astype(bool if elements.dtype.kind == "b" else np.int64)
    if not np.ma.is_masked(elements):
        return values
    array_type = pd.arrays.BooleanArray if elements.dtype.kind == "b" else pd.arrays.IntegerArray
    return array_type(values, np.ma.getmaskarray(elements))


def _mask_user_missing_values(vector: SerializedRObject) -> np.ndarray:
    """Return the elements with NA for those in haven's ``na_values`` or ``na_range``."""
    elements = vector.get_elements()
    series = pd.Series(elements)
    is_missing = series.isin(vector.get_attribute("na_values"))
    if bounds := vector.get_attribute("na_range"):
        is_missing |= series.between(*bounds)
    if elements.dtype.kind == "i":
        return np.ma.masked_where(is_missing, elements)
    return np.where(is_missing, None if elements.dtype.kind == "O" else np.nan, elements)  # type: ignore[arg-type]


def _has_fractions(values: np.ndarray) -> bool:
    return bool((values[np.isfinite(values)] % 1).any())


def _convert_times(counts: np.ndarray, seconds_per_unit: int) -> pd.DatetimeIndex:
    """Convert ``counts`` of units since 1970 to timestamps with microsecond resolution."""
    with np.errstate(invalid="ignore"):
        scale = seconds_per_unit * _MICROSECONDS_PER_SECOND
        microseconds = np.round(np.ma.filled(counts.astype(float), np.nan) * scale)
    if (np.abs(microseconds) >= 2.0**63).any():
        raise PybootError("pandas cannot hold an infinite date, or one out of its range. Set it to NA in R.")
    return pd.DatetimeIndex(microseconds.astype("datetime64[us]"))


def _get_time_zone(times: SerializedRObject) -> str:
    """Return the time zone of ``times``, or UTC if it has none. R then displays local time, at the same instants."""
    name, *_ = times.get_attribute("tzone") or [""]
    return name if name and name in zoneinfo.available_timezones() else "UTC"
