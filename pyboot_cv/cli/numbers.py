"""Parse formatted numbers, and detect their decimal mark."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError

OTHER_MARK = {".": ",", ",": "."}
# These separate thousands, as does the mark that is not the decimal one.
_GROUP_SEPARATORS = " '’\u2009\u202f"


def _compile_pattern(mark: str) -> re.Pattern[str]:
    grouped = rf"(?!0)\d{{1,3}}(?:[{OTHER_MARK[mark]}{_GROUP_SEPARATORS}]\d{{3}})+"
    digits = rf"(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+−]?(?:(?:{digits})(?:[eE][-+]?\d+)?|[iI]nf(?:inity)?|INF)")


_PYTHON_CHARACTERS = re.compile(r"[-+.0-9eE]*")
_PATTERNS = {mark: _compile_pattern(mark) for mark in OTHER_MARK}
_TO_PYTHON = {mark: str.maketrans(f"−{mark}", "-.", other + _GROUP_SEPARATORS) for mark, other in OTHER_MARK.items()}


def _parse_number(cell: Any, mark: str) -> float:
    if isinstance(cell, str):
        return float(cell.translate(_TO_PYTHON[mark])) if _PATTERNS[mark].fullmatch(cell) else math.nan
    # A spreadsheet's cells are typed.
    return cell if type(cell) in (int, float) else math.nan


def parse_numbers(cells: list[Any], mark: str) -> Floats:
    """Return each cell's number, or NaN, with ``mark`` as the decimal mark."""
    # Most columns use Python's syntax, which float parses several times faster.
    with suppress(TypeError, ValueError):
        if mark == "." and _PYTHON_CHARACTERS.fullmatch("".join(cells)):
            return np.array(list(map(float, cells)), float)
    return np.array([_parse_number(cell, mark) for cell in cells], float)


def is_numeric(cells: pd.Series, mark: str) -> bool:
    """Return whether all ``cells`` are numbers with ``mark`` as the decimal mark."""
    return not any(math.isnan(_parse_number(cell, mark)) for cell in cells.to_numpy())


def detect_decimal_mark(cells: pd.Series, columns: Iterable[pd.Series], delimiter: str | None) -> str:
    """Return the decimal mark of ``cells``. If both parse them, as in 1.941, the file's ``columns`` must decide."""
    marked = cells[np.array([isinstance(cell, str) and ("." in cell or "," in cell) for cell in cells.tolist()], bool)]
    if marked.empty or not is_numeric(cells, ","):
        return "."
    valid_marks = [{mark for mark in OTHER_MARK if is_numeric(column, mark)} for column in columns]
    needs_point, needs_comma = {"."} in valid_marks, {","} in valid_marks
    has_point = marked.str.contains(".", regex=False).any()
    if not is_numeric(cells, "."):
        # Beside decimal points, 1,2 may be a list of codes.
        if delimiter == ";" or not needs_point:
            return ","
    elif needs_comma:
        if not needs_point and (delimiter == ";" or not has_point):
            return ","
    # A comma delimiter implies decimal points. A fixed count of decimals puts the point in every cell.
    elif needs_point or (has_point and (delimiter == "," or (delimiter != ";" and len(marked) == len(cells)))):
        return "."
    raise PybootError(
        f"{cells.name} has {format_first_cell(marked)}, and the decimal mark is ambiguous. "
        f"Pass --decimal . or --decimal , for numbers, or --as-is {cells.name} for labels."
    )


def format_first_cell(cells: pd.Series) -> str:
    """Format the first cell with its location: "'1,5' on line 3"."""
    return f"{cells.iloc[0]!r} on {cells.index.name} {cells.index[0]}"
