"""R's vectors, and the conversion of Python columns and scalars to them."""

import datetime
import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from numbers import Complex, Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyboot_cv.rcompat.collation import make_collation_key
from pyboot_cv.rcompat.numeric_text import find_malformed_numbers, parse_number
from pyboot_cv.rcompat.printing import DEPARSE_DIGITS, format_number
from pyboot_cv.utils.arrays import CACHE_BLOCK_CELLS, Floats, Ints, Mask
from pyboot_cv.utils.data_frames import convert_to_pandas
from pyboot_cv.utils.errors import PybootError, format_truncated_list
from pyboot_cv.utils.missing_values import replace_rpy2_na

VectorKind = Literal["numeric", "logical", "text", "factor", "ordered"]

SECONDS_PER_DAY = 86_400
# R's integer NA, which rpy2 passes through unconverted.
_INTEGER_NA = -(2**31)
# R's strptime codes that Python lacks, and their equivalents.
_DATE_CODES = {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%T": "%H:%M:%S", "%e": "%d", "%h": "%b"}
# The smallest integer that R formats in scientific notation.
_MIN_SCIENTIFIC_INTEGER = 1e5
# A round trip through text with R's 15 digits has a much smaller relative error than this.
_ROUND_TRIP_RTOL = 1e-12
_SEQUENCE_TYPES = (list, tuple, range, pd.Series, pd.Index, pd.api.extensions.ExtensionArray, np.ndarray)
_SCALAR_TYPES = (int, float, np.number, np.bool_)
_INDEXED_TYPES = (pd.Series, pd.Index)
# The first match classifies an element: bool is a subclass of int, and so is numpy's timedelta64 of its integer.
_ELEMENT_TYPES: dict[str, Any] = {
    "logical": bool | np.bool_,
    "duration": datetime.timedelta | np.timedelta64,
    "date": datetime.date | np.datetime64 | pd.Period,
    "time of day": datetime.time,
    "number": Real | Decimal,
    "complex": Complex,
    "text": object,
}


@dataclass(eq=False, slots=True)
class Vector:
    """An R vector or matrix. Every kind is stored as doubles with NaN for NA, so all kinds are indexed alike.

    Attributes
    ----------
    values : ndarray of float, shape (n,) or (n, k)
        Numbers, 0 and 1 for a logical, or indices into ``labels`` for text and factors.
    kind : {"numeric", "logical", "text", "factor", "ordered"}
        The R type.
    labels : tuple of str
        The levels of text or a factor, or the column names of a matrix.
    seconds_per_unit : int or None
        The length of one unit, if the numbers measure time.
    contrasts : Vector or None
        The user-defined contrast matrix of a factor, which is dropped if the levels change.
    is_duration : bool
        Whether times are durations. Otherwise they count from 1970.
    """

    values: Floats
    kind: VectorKind = "numeric"
    labels: tuple[str, ...] = ()
    seconds_per_unit: int | None = None
    contrasts: Vector | None = None
    is_duration: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Ints | Mask | slice) -> Vector:
        return self._replace_values(self.values[rows])

    def _replace_values(self, values: Floats) -> Vector:
        # This is several times faster than dataclasses.replace, and runs for every variable in every fold.
        return Vector(values, self.kind, self.labels, self.seconds_per_unit, self.contrasts, self.is_duration)

    @property
    def has_levels(self) -> bool:
        """Whether this is text or a factor."""
        return self.kind not in ("numeric", "logical")

    @property
    def is_factor(self) -> bool:
        """Whether the levels are declared, and not derived from the distinct strings."""
        return self.kind in ("factor", "ordered")

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels that a model uses, which are FALSE and TRUE for a logical."""
        return ("FALSE", "TRUE") if self.kind == "logical" else self.labels

    @property
    def missing(self) -> Mask:
        """The mask of the rows that contain NA."""
        is_nan = np.isnan(self.values)
        return is_nan if is_nan.ndim == 1 else is_nan.any(axis=1)

    @property
    def codes(self) -> Ints:
        """The indices into ``labels``, with -1 for NA."""
        return np.fmax(self.values, -1).astype(np.intp)

    def copy(self) -> Vector:
        """Return a vector that shares no values with this one."""
        return self._replace_values(self.values.copy())

    def make_cache_key(self) -> Hashable:
        """Return a key that is equal only for bitwise identical vectors."""
        return self.kind, self.labels, self.seconds_per_unit, self.is_duration, self.values.shape, self.values.tobytes()

    def as_numbers(self, name: str) -> Floats:
        """Return ``values``, and raise an error that calls the vector ``name`` if it has levels."""
        if self.has_levels:
            self.reject_malformed_numbers(name)
            raise PybootError(
                f"{name} must be numeric, but it holds labels ({format_truncated_list(map(repr, self.labels), 3)})."
            )
        return self.values

    def reject_malformed_numbers(self, name: str) -> None:
        """Raise if this is text that is numeric except for a few entries, which R would silently treat as a factor."""
        if self.kind == "text" and (invalid_labels := find_malformed_numbers(self.labels)):
            raise PybootError(
                f"{name} looks like numbers, but is text because of "
                f"{format_truncated_list(map(repr, invalid_labels))}. Correct those entries, or set the file reader's "
                f"missing-value text or decimal mark. If they are categories, write factor({name})."
            )

    def as_text(self) -> tuple[str, ...]:
        """Return the labels of the non-missing elements."""
        factor = self.as_factor()
        return tuple(factor.labels[code] for code in factor.codes if code >= 0)

    def as_dates(self, seconds_per_unit: int | None, format: str | None = None) -> Vector:
        """Parse the labels as times, in ISO 8601 or in ``format``, which uses the codes of R's ``strptime``."""
        factor, pattern = self.drop_unused_levels(), format or "ISO8601"
        for r_code, python_code in _DATE_CODES.items():
            pattern = pattern.replace(r_code, python_code)
        if format and "%y" not in pattern.lower():
            raise PybootError(f"The format {format!r} has no year. It needs %Y or %y.")
        labels = pd.Series(factor.labels, dtype=object).str.strip()
        try:
            times = pd.to_datetime(labels, format=pattern, errors="coerce")
        except (ValueError, re.error) as error:
            raise PybootError(f"These dates cannot be read: {error}") from None
        if invalid_labels := labels[times.isna() & (labels != "")].tolist():
            raise PybootError(
                f"Dates must have the format {format or '2020-01-31'!r}, not "
                f"{format_truncated_list(map(repr, invalid_labels), 3)}. Correct them, or pass the format, as in "
                "as.Date(x, '%d/%m/%Y')."
            )
        return _convert_times(pd.Series(times.array.take(factor.codes, allow_fill=True)), seconds_per_unit)

    def check_known_levels(self, known_levels: Sequence[str], name: str) -> None:
        """Raise an error that calls the vector ``name`` if it has a level that is not in ``known_levels``."""
        if new_levels := sorted(set(self.labels) - set(known_levels)):
            raise PybootError(
                f"{name} has the level {format_truncated_list(map(repr, new_levels))}, which no fitted row has, so it "
                f"cannot be predicted. The fitted levels are {format_truncated_list(map(repr, known_levels), 12)}."
            )

    def recode_levels(self, levels: Sequence[str]) -> Vector:
        """Return the same elements with codes that index ``levels``. Elements that are not in ``levels`` become NA."""
        code_by_level = {level: code for code, level in enumerate(levels)}
        code_table = np.array([*(code_by_level.get(label, np.nan) for label in self.labels), np.nan])
        return Vector(code_table[self.codes], self.kind, tuple(levels))

    def drop_unused_levels(self) -> Vector:
        """Return the vector without the levels that no element has."""
        is_used = np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:] > 0
        return self if is_used.all() else self.recode_levels([self.labels[i] for i in np.flatnonzero(is_used)])

    def as_factor(self) -> Vector:
        """Return R's ``factor(x)``."""
        if self.has_levels:
            return replace(self.drop_unused_levels(), kind="ordered" if self.kind == "ordered" else "factor")
        codes, distinct = pd.factorize(self.values.ravel("F"), sort=True)
        if self.seconds_per_unit == SECONDS_PER_DAY and not self.is_duration:
            return _build_coded_vector(codes, _format_dates(distinct), "factor")
        return _build_coded_vector(codes, distinct.astype(bool) if self.kind == "logical" else distinct, "factor")

    def to_array(self) -> np.ndarray:
        """Return a new numpy array of numbers, booleans or labels, to pass to a user-defined function."""
        if self.has_levels:
            return np.array([*self.labels, None], dtype=object)[self.codes]
        return self.values.astype(bool if self.kind == "logical" and not self.missing.any() else float)

    def is_close_to(self, other: Vector) -> bool:
        """Return whether ``other`` has the same values, up to the rounding error of a round trip through a file."""
        if self.has_levels != other.has_levels or self.values.shape != other.values.shape:
            return False
        if self.has_levels and self.labels != other.labels:
            if not set(other.drop_unused_levels().labels) <= set(self.labels):
                return False
            other = other.recode_levels(self.labels)
        return are_numbers_close(self.values, other.values)


def is_all_true(mask: Mask) -> bool:
    """Return ``mask.all()``. For a small mask, searching for a zero byte is five times faster."""
    return 0 not in mask.tobytes("A") if mask.size < CACHE_BLOCK_CELLS else bool(mask.all())


def are_numbers_close(first: Floats, second: Floats) -> bool:
    """Return whether ``first`` and ``second``, of equal shape, are equal up to rounding. NaN equals NaN."""
    if is_all_true(first == second):
        return True
    mean_magnitude = np.mean(np.abs(first), axis=0, where=np.isfinite(first)) if np.isfinite(first).any() else 0
    with np.errstate(invalid="ignore"):
        is_close = np.abs(first - second) <= _ROUND_TRIP_RTOL * (np.abs(first) + mean_magnitude)
    return bool(((is_close & np.isfinite(first)) | (first == second) | (np.isnan(first) & np.isnan(second))).all())


@lru_cache(maxsize=16)
def make_number_labels(count: int) -> tuple[str, ...]:
    """Return the labels '1' to ``count``, which R gives to unnamed columns and levels."""
    return tuple(map(str, range(1, count + 1)))


def format_label(value: Any) -> str:
    """Return R's ``as.character`` of the scalar ``value``."""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        is_plain = abs(float(value)) < _MIN_SCIENTIFIC_INTEGER and value % 1 == 0
        return str(int(value)) if is_plain else format_number(value, DEPARSE_DIGITS)
    return str(value)


def _build_coded_vector(codes: Ints, distinct: Any, kind: VectorKind) -> Vector:
    """Return the vector ``distinct[codes]``, where -1 is NA. As in R, values with equal labels share a level."""
    labels = tuple(format_label(value) for value in distinct)
    vector = Vector(np.where(codes < 0, np.nan, codes), kind, labels)
    levels = sorted(set(labels), key=make_collation_key) if kind == "text" else list(dict.fromkeys(labels))
    return vector if tuple(levels) == labels else vector.recode_levels(levels)


def _format_dates(days: Floats) -> list[str]:
    """Format days since 1970 as dates, with a time of day where it is not midnight."""
    timestamps = np.rint(days * SECONDS_PER_DAY * 1000).astype("datetime64[ms]")
    return [text.replace("T", " ").removesuffix(".000").removesuffix(" 00:00:00") for text in timestamps.astype(str)]


def _convert_times(column: pd.Series, seconds_per_unit: int | None) -> Vector:
    """Convert timestamps or durations to units of ``seconds_per_unit`` seconds.

    The default unit depends on the dtype and never on the values, so it is the same in every subset of the rows:
    seconds for timestamps with a time zone, as in R's POSIXct, and otherwise days, as in R's Date.
    """
    zone, is_duration = getattr(column.dt, "tz", None), column.dtype.kind == "m"
    if not is_duration:
        column = column - pd.Timestamp(0, tz=zone and "UTC").as_unit("s")
    elapsed = column.dt.total_seconds().to_numpy(float, na_value=np.nan)
    seconds_per_unit = seconds_per_unit or (SECONDS_PER_DAY if zone is None else 1)
    return Vector(elapsed / seconds_per_unit, seconds_per_unit=seconds_per_unit, is_duration=is_duration)


def to_vector(value: Any, name: str, seconds_per_unit: int | None = None, *, copy: bool = False) -> Vector:
    """Convert ``value``, a column, array, list or scalar, to a vector. ``name`` identifies it in errors.

    The result may share memory with ``value`` unless ``copy`` is True. ``seconds_per_unit`` sets the unit of times, so
    that new data have the unit of the fitted data.
    """
    dtype = None if isinstance(value, pd.DataFrame) else getattr(value, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        array = value.to_numpy() if isinstance(value, _INDEXED_TYPES) else value
        if array.ndim in (1, 2):
            return _convert_numbers(array, copy)
    if isinstance(value, _SCALAR_TYPES) and (array := np.array([value])).dtype.kind in "fiub":
        return _convert_numbers(array, copy=False)
    if copy:
        return to_vector(value, name, seconds_per_unit).copy()
    if isinstance(dtype, pd.CategoricalDtype):
        return _convert_categorical(value.array if isinstance(value, _INDEXED_TYPES) else value)
    if isinstance(value, pd.DataFrame):
        return replace(_convert_table(value, name), labels=tuple(map(str, value.columns)))
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return _convert_table(pd.DataFrame(value), name)
    if (converted := convert_to_pandas(value)) is not value:
        return to_vector(converted, name, seconds_per_unit)
    if isinstance(value, _SEQUENCE_TYPES) and getattr(value, "ndim", 1) == 1:
        series = value if isinstance(value, pd.Series) else pd.Series(replace_rpy2_na(value))
        return _convert_series(series, name, seconds_per_unit)
    if value is not None and pd.api.types.is_scalar(value):
        return _convert_series(pd.Series([value]), name, seconds_per_unit)
    raise PybootError(f"{name} is of type {type(value).__name__}. Pass numbers, booleans or text.")


def _convert_numbers(array: np.ndarray, copy: bool) -> Vector:
    numbers, dtype = array.astype(float, "C" if copy else "K", copy=copy), array.dtype
    if type(array) is not np.ndarray:
        numbers = np.ma.filled(numbers, np.nan)
    if _can_hold_integer_na(dtype):
        numbers[numbers == _INTEGER_NA] = np.nan
    return Vector(numbers, "logical" if dtype.kind == "b" else "numeric")


def _convert_categorical(factor: pd.Categorical) -> Vector:
    if factor.categories.dtype == object:
        factor = replace_rpy2_na(pd.Series(factor)).array
    return _build_coded_vector(factor.codes, factor.categories.tolist(), "ordered" if factor.ordered else "factor")


def _convert_table(table: pd.DataFrame, name: str) -> Vector:
    """Convert ``table`` to a matrix, column by column."""
    columns = [to_vector(column, name) for _, column in table.items()]
    if not columns or any(column.has_levels for column in columns):
        raise PybootError(f"{name} is a table, so it must have at least one column, and only numbers or booleans.")
    is_logical = all(column.kind == "logical" for column in columns)
    return Vector(np.column_stack([column.values for column in columns]), "logical" if is_logical else "numeric")


def _convert_series(column: pd.Series, name: str, seconds_per_unit: int | None) -> Vector:
    if isinstance(column.dtype, pd.SparseDtype):
        return to_vector(np.asarray(column), name, seconds_per_unit)
    if isinstance(column.dtype, pd.PeriodDtype):
        return _convert_times(column.dt.start_time, seconds_per_unit)
    if isinstance(column.dtype, np.dtype | pd.DatetimeTZDtype) and column.dtype.kind in "mM":
        return _convert_times(column, seconds_per_unit)
    if column.dtype.kind in "fiub":
        numbers = _replace_integer_na(column.to_numpy(float, na_value=np.nan), column.dtype)
        return Vector(numbers, "logical" if column.dtype.kind == "b" else "numeric")
    try:
        codes, distinct = pd.factorize(replace_rpy2_na(column))
    except TypeError, NotImplementedError:
        raise PybootError(f"{name} holds lists or other containers. Pass one value per row.") from None
    return _convert_elements(codes, distinct.tolist(), name, seconds_per_unit)


@lru_cache(maxsize=64)
def _classify_element_type(cls: type) -> str:
    return next(kind for kind, types in _ELEMENT_TYPES.items() if issubclass(cls, types))


def _convert_elements(codes: Ints, distinct: list[Any], name: str, seconds_per_unit: int | None) -> Vector:
    """Convert a column whose dtype does not determine its kind, given its distinct non-missing elements."""
    kinds = {_classify_element_type(cls) for cls in set(map(type, distinct))}
    if "complex" in kinds:
        raise PybootError(f"{name} holds complex numbers ({format_truncated_list(distinct, 2)}). Pass real ones.")
    if kinds & {"date", "duration", "time of day"}:
        if len(kinds) > 1:
            raise PybootError(
                f"{name} mixes values of the types {format_truncated_list(sorted(kinds))}. Convert them to one type."
            )
        return _convert_time_elements(codes, distinct, kinds.pop(), name, seconds_per_unit)
    if "text" in kinds:
        # A spreadsheet can store some cells of a numeric column as text.
        if "number" not in kinds or any(
            math.isnan(parse_number(element)) for element in distinct if isinstance(element, str)
        ):
            return _build_coded_vector(codes, distinct, "text")
    try:
        numbers = np.array([*map(float, distinct), np.nan])
    except TypeError, ValueError:
        return _build_coded_vector(codes, distinct, "text")
    return Vector(numbers[codes], "logical" if kinds == {"logical"} else "numeric")


def _convert_time_elements(
    codes: Ints, distinct: list[Any], kind: str, name: str, seconds_per_unit: int | None
) -> Vector:
    """Convert dates, durations or times of day. The last count seconds since midnight, as in R's hms."""
    if kind == "date":
        has_zone = {getattr(value, "tzinfo", None) is not None for value in distinct}
        if len(has_zone) > 1:
            raise PybootError(f"{name} mixes timestamps with and without a time zone. Localize all or none.")
        times = pd.to_datetime([getattr(value, "start_time", value) for value in distinct], utc=has_zone.pop())
    elif kind == "duration":
        times = pd.to_timedelta(distinct)
    else:
        times = pd.to_timedelta([value.replace(tzinfo=None).isoformat() for value in distinct])
        seconds_per_unit = seconds_per_unit or 1
    return _convert_times(pd.Series(times.array.take(codes, allow_fill=True)), seconds_per_unit)


def _can_hold_integer_na(dtype: Any) -> bool:
    return dtype.kind == "i" and dtype.itemsize == 4


def _replace_integer_na(numbers: Floats, *dtypes: Any) -> Floats:
    """Return ``numbers`` with NaN for R's integer NA, given one original dtype, or one per column."""
    is_int32 = list(map(_can_hold_integer_na, dtypes))
    return np.where((numbers == _INTEGER_NA) & is_int32, np.nan, numbers) if any(is_int32) else numbers


def as_floats(table: Any) -> Floats:
    """Convert ``table`` to doubles, with NaN for NA. Non-numeric values raise numpy's exception."""
    if isinstance(table, pd.DataFrame) and any(dtype.kind == "O" for dtype in table.dtypes):
        table = table.apply(replace_rpy2_na)
    numbers = np.asarray(replace_rpy2_na(table), float)
    dtypes = table.dtypes if isinstance(table, pd.DataFrame) else [getattr(table, "dtype", numbers.dtype)]
    return _replace_integer_na(numbers, *dtypes)


def find_missing(column: pd.Series) -> Mask:
    """Return the mask of NA in ``column``, which may have any type, even one that a model cannot use."""
    if column.dtype.kind == "i":
        return to_vector(column, "The column").missing
    return replace_rpy2_na(column).isna().to_numpy()
