"""Convert the cells of a text file or a sheet to typed columns."""

import datetime
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyboot_cv.cli.numbers import OTHER_MARK, detect_decimal_mark, format_first_cell, is_numeric, parse_numbers
from pyboot_cv.cli.text import match_names, normalize_label
from pyboot_cv.cli.totals import reject_summary_rows
from pyboot_cv.utils.errors import PybootError, format_suggestion, format_truncated_list

_LOGICALS = {"TRUE": True, "True": True, "true": True, "FALSE": False, "False": False, "false": False}
_NAN_TEXTS = ["NaN", "nan", "NAN"]
# "None" is excluded, since it is a common level.
_MISSING_PATTERN = re.compile(r"(?i:#?n[./]a\.?|null|<na>)|na|nan|NaN|\?+|\.|[-–—]+|\\N|#[A-Z/0]+[!?]")
# Such a column holds row names, or nothing. pandas writes "Unnamed: 0" for a column that it read without a name.
_UNNAMED_PATTERN = re.compile(r"(Unnamed: \d+)?")


class CellFormat(NamedTuple):
    """The options --decimal, --na and --as-is, and a text file's delimiter."""

    decimal: str | None
    na: Sequence[str]
    as_is: Sequence[str]
    delimiter: str | None = None


def build_table(grid: pd.DataFrame, names: Collection[str], cell_format: CellFormat) -> pd.DataFrame:
    """Convert a grid whose first row is the header. Only ``names`` are converted, or all columns if one is ``.``."""
    if len(grid) < 2:
        raise PybootError("There are no rows of data under a header.")
    matches = match_names(grid.iloc[0], names)
    header = [matches.get(cell, cell) for cell in map(str, grid.iloc[0])]
    rows = grid.iloc[1:].set_axis(header, axis=1)
    table = {name: cells for name, cells in rows.items() if not _UNNAMED_PATTERN.fullmatch(name)}
    for name in cell_format.as_is:
        if name not in table:
            raise PybootError(f"There is no column {name!r} for --as-is.{format_suggestion(name, table)}")
    used = [name for name in table if name in names or "." in names]
    if not used:
        first_cells = format_truncated_list(map(repr, header))
        raise PybootError(f"No row names a variable of the formula. The table starts with {first_cells}.")
    for name in rows.columns[rows.columns.duplicated()].intersection(used):
        raise PybootError(f"There are two columns named {name!r}. Rename one.")
    is_header = (rows[used].to_numpy() == grid.iloc[0].set_axis(header)[used].to_numpy()).all(axis=1)
    if is_header.any():
        raise PybootError(f"The header is repeated on {rows.index.name} {rows.index[is_header][0]}. Delete it there.")

    for name in used:
        distinct = _get_distinct_cells(rows[name], cell_format)
        values = distinct.astype("string") if name in cell_format.as_is else _convert_cells(distinct, rows, cell_format)
        table[name] = values.array.take(pd.Index(distinct, object).get_indexer(rows[name]), allow_fill=True)
    frame = pd.DataFrame(table, rows.index)
    reject_summary_rows(rows, frame[used].select_dtypes(float))
    # The models' messages number rows from 1.
    return frame.set_axis(range(1, len(rows) + 1))


def _get_distinct_cells(cells: pd.Series, cell_format: CellFormat) -> pd.Series:
    """Return the first occurrence of each cell that is not a missing value."""
    distinct = cells.drop_duplicates().dropna()
    codes = ["", "NA", *map(str.strip, cell_format.na)]
    # A spreadsheet stores a code such as -999 as a number.
    distinct = distinct[~distinct.isin([*codes, *parse_numbers(codes, cell_format.decimal or ".")])]
    # Among numbers, NaN is one of R's missing values.
    without_nan = distinct[~distinct.isin(_NAN_TEXTS)]
    has_numeric_nan = len(without_nan) < len(distinct) and any(is_numeric(without_nan, mark) for mark in OTHER_MARK)
    return without_nan if has_numeric_nan else distinct


def _convert_cells(cells: pd.Series, rows: pd.DataFrame, cell_format: CellFormat) -> pd.Series:
    """Convert a column's distinct ``cells`` to numbers, times, logicals or labels. ``rows`` has every column."""
    columns = (_get_distinct_cells(column, cell_format) for _, column in rows.items())
    mark = cell_format.decimal or detect_decimal_mark(cells, columns, cell_format.delimiter)
    numbers = pd.Series(parse_numbers(cells.tolist(), mark), cells.index)
    if numbers.notna().all():
        # --na=-999 also matches -999.0.
        return numbers.mask(numbers.isin(parse_numbers(list(map(str.strip, cell_format.na)), mark)))
    if is_numeric(cells, OTHER_MARK[mark]):
        raise PybootError(
            f"{cells.name} has {format_first_cell(cells[numbers.isna()])}, but the decimal mark is {mark!r}. "
            f"Pass --decimal {OTHER_MARK[mark]} for numbers, or --as-is {cells.name} for labels."
        )
    is_time = np.array([isinstance(cell, datetime.datetime) for cell in cells.tolist()])
    if is_time.all():
        return pd.to_datetime(cells)
    if is_time.any():
        raise PybootError(
            f"{cells.name} has dates, as on {cells.index.name} {cells.index[is_time][0]}, "
            f"but also {format_first_cell(cells[~is_time])}. Give all of its cells one type."
        )
    labels = cells.astype("string")
    if labels.isin(_LOGICALS).all():
        return labels.map(_LOGICALS).astype("boolean")
    _validate_labels(labels.drop_duplicates())
    return labels


def _validate_labels(labels: pd.Series) -> None:
    """Reject distinct labels that are probably a missing value or a misspelling of another."""
    # Beside a plus, a dash is a minus.
    candidates = labels[labels != "-"] if labels.isin(["+"]).any() else labels
    missing = candidates[[_MISSING_PATTERN.fullmatch(label) is not None for label in candidates.tolist()]]
    if len(missing):
        raise PybootError(
            f"{labels.name} has {format_first_cell(missing)}. If that is a missing value, pass "
            f"--na={missing.iloc[0]!r}. If it is a level, pass --as-is {labels.name}."
        )
    keys = labels.map(normalize_label)
    if keys.duplicated().any():
        variants = labels[keys == keys[keys.duplicated()].iloc[0]]
        raise PybootError(
            f"{labels.name} has {format_first_cell(variants)} and {format_first_cell(variants[1:])}. "
            f"If they are one level, spell them alike. If they are two, pass --as-is {labels.name}."
        )
