"""Split a text file into a grid of cells, and validate its shape."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from pyboot_cv.cli.text import count_names, normalize_text
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, wrap_user_exceptions

# In order of precedence: the later delimiters also occur within cells.
_DELIMITERS = "\t;|, :"
_HEADER_SEARCH_LINES = 200
# The largest C long on Windows. The csv module's default is 131,072.
_MAX_FIELD_LENGTH = 2**31 - 1
_THOUSANDS_COMMA = re.compile(r"[-+]?\d{1,3},\d{3}(\.\d+)?")
_ANY_COMMA = re.compile(r"[-+]?\d+,\d+")
_FRACTION = re.compile(r"[-+]?\d*\.\d+")


class _Row(NamedTuple):
    line_number: int
    cells: tuple[str, ...]
    lines: tuple[str, ...]

    @property
    def width(self) -> int:
        """The number of cells, excluding trailing empty ones."""
        return next(count for count in range(len(self.cells), 0, -1) if self.cells[count - 1])

    @property
    def is_quoted(self) -> bool:
        return self.lines[0].startswith('"')


@wrap_user_exceptions("Opening the file")
def _read_bytes(path: Path) -> bytes:
    if path.suffix.lower() != ".zip":
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            return opened.handle.read()
    with zipfile.ZipFile(path) as archive:
        # macOS adds the hidden files .DS_Store and __MACOSX/._name.
        members = [name for name in archive.namelist() if not name.endswith("/") and Path(name).name[0] != "."]
        if len(members) != 1:
            raise PybootError(f"The archive must hold one file, but it holds {members}. Extract the one to read.")
        return archive.read(members[0])


def read_lines(path: Path, encoding: str) -> tuple[str, ...]:
    """Read a text file, which is decompressed according to its extension."""
    try:
        text = _read_bytes(path).decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise PybootError(f"The file cannot be decoded ({error}). Pass --encoding, such as cp1252 or utf-16.") from None
    return tuple(io.StringIO(normalize_text(text), newline=None))


def find_header(lines: tuple[str, ...], skip: int, names: Collection[str]) -> tuple[int, str]:
    """Return the line index and the delimiter of the first row that has the most ``names``."""
    declaration = re.match(r'"?sep=([^"\n])', lines[0]) if lines else None
    scores = {}
    for delimiter in declaration[1] if declaration else _DELIMITERS:
        for row, next_row in pairwise(_split_rows(lines[: skip + _HEADER_SEARCH_LINES], skip, delimiter)):
            # This breaks a tie with a title. Below one quoted name, R's write.table writes two fields.
            starts_table = (row.width > 1 or row.is_quoted) and len(next_row.cells) >= max(row.width, 2)
            scores[row.line_number - 1, delimiter] = count_names(row.cells, names), starts_table
    return max(scores, key=scores.__getitem__, default=(skip, ","))


def build_grid(lines: tuple[str, ...], header_index: int, delimiter: str, row_names: bool) -> pd.DataFrame:
    """Return the header and the non-blank rows below it, indexed by line number."""
    all_rows = list(_split_rows(lines, header_index, delimiter))
    if not all_rows:
        return pd.DataFrame()
    header, *rows = all_rows
    _validate_quotes(all_rows, delimiter, header.width)
    if row_names or _has_row_names(header, rows, delimiter):
        header = header._replace(cells=("", *header.cells))
    _validate_widths(header, rows)
    width = header.width
    cells = np.array([row.cells[:width] for row in (header, *rows)], object)
    return pd.DataFrame(cells, pd.Index([row.line_number for row in all_rows], name="line"), dtype=object)


def _split_rows(lines: tuple[str, ...], skip: int, delimiter: str) -> Iterator[_Row]:
    csv.field_size_limit(_MAX_FIELD_LENGTH)
    # R's write.table, which delimits by spaces, escapes a quote with a backslash.
    escape = "\\" if delimiter == " " else None
    reader = csv.reader(islice(lines, skip, None), delimiter=delimiter, skipinitialspace=True, escapechar=escape)
    start = skip
    for fields in reader:
        cells = tuple(map(str.strip, fields))
        end = skip + reader.line_num
        if any(cells):
            yield _Row(start + 1, cells, lines[start:end])
        start = end


def _validate_quotes(rows: list[_Row], delimiter: str, width: int) -> None:
    """Reject a multi-line cell that is never closed, or of which every line is a complete row."""
    for line_number, _, lines in (row for row in rows if len(row.lines) > 1):
        is_unclosed = line_number == rows[-1].line_number and "".join(lines).count('"') % 2 == 1
        if is_unclosed or all(line.count(delimiter) >= width - 1 for line in lines if line.strip()):
            raise PybootError(
                f"A quote opens on line {line_number}, and joins the rows up to line {line_number + len(lines) - 1} "
                "into one cell. Delete or close the quote."
            )


def _has_row_names(header: _Row, rows: list[_Row], delimiter: str) -> bool:
    """Return whether each row starts with a name that has no header, as R's ``write.table`` writes it."""
    width = header.width
    if len(header.cells) > width or any(len(row.cells) != width + 1 for row in rows):
        return False
    names = {row.cells[0] for row in rows}
    if len(names) < len(rows) or "" in names or not any(row.cells[-1] for row in rows):
        return False
    # A program that quotes its text, as R does, leaves no delimiter within a cell unquoted.
    if all(row.is_quoted for row in (header, *rows)):
        return True
    return not any(map(_FRACTION.fullmatch, names)) and not (delimiter == "," and _may_have_split_cell(header, rows))


def _may_have_split_cell(header: _Row, rows: list[_Row]) -> bool:
    """Return whether each row's extra field may follow the comma in a number, or in 'Smith, Ann'."""
    if ", " not in header.lines[0] and all(", " in row.lines[0] for row in rows):
        return True
    has_points = any(_FRACTION.fullmatch(cell) for row in rows for cell in row.cells)
    pattern = _THOUSANDS_COMMA if has_points else _ANY_COMMA
    return any(
        all(pattern.fullmatch(",".join(row.cells[index : index + 2])) for row in rows)
        for index in range(len(header.cells))
    )


def _validate_widths(header: _Row, rows: list[_Row]) -> None:
    """Reject a row whose cells may be misaligned with the header."""
    min_count, max_count = header.width, len(header.cells)
    irregular = [row for row in rows if not min_count <= len(row.cells) <= max_count]
    # Trailing delimiters are harmless, unless they may be an empty last cell that an extra field shifted.
    last_may_be_empty = irregular and any(row.width < max_count for row in rows if len(row.cells) <= max_count)
    for row in irregular:
        if len(row.cells) < min_count:
            fix = "Add an empty cell for each missing value, or delete the line if it is not data."
        elif last_may_be_empty or row.width > min_count:
            fix = "Quote any cell that contains the delimiter, such as a number with a decimal comma."
            if all(len(other.cells) == max_count + 1 for other in rows):
                fix += " If each row starts with a name that has no header, pass --row-names."
        else:
            continue
        raise PybootError(
            f"Line {row.line_number} has {format_count(len(row.cells), 'field')}, but the header on line "
            f"{header.line_number} has {max_count} ({format_truncated_list(map(repr, header.cells), 3)}). {fix}"
        )
