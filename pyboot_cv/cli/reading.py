"""Read the command's table. A file's extension selects its reader."""

import os
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pyboot_cv.cli import delimited, sheets
from pyboot_cv.cli.cells import CellFormat, build_table
from pyboot_cv.cli.text import match_names
from pyboot_cv.datasets import list_datasets, load_dataset
from pyboot_cv.rcompat.data_files import read_r
from pyboot_cv.utils.errors import PybootError, format_suggestion, prefix_error_message, validate_integer
from pyboot_cv.utils.optional_imports import import_optional


@dataclass(frozen=True)
class FileOptions:
    """The command's file options. An omitted option is falsy."""

    decimal: str | None = None
    na: Sequence[str] = ()
    as_is: Sequence[str] = ()
    encoding: str | None = None
    skip: int = 0
    row_names: bool = False
    sheet: str | None = None
    object: str | None = None


class _Reader(NamedTuple):
    """A file type's reader, with the fields of `FileOptions` that apply to it."""

    description: str
    read: Callable[[Path, Collection[str], FileOptions], pd.DataFrame]
    options: tuple[str, ...] = ()


def read_table(source: str, names: Collection[str], options: FileOptions) -> pd.DataFrame:
    """Read a file or a built-in data set. ``names`` are the columns that the models use."""
    path = Path(source)
    if os.path.exists(path) and not path.is_dir():
        reader = _READERS.get(path.suffix.lower(), _TEXT)
    elif source in list_datasets():
        reader = _DATA_SET
    else:
        raise PybootError(
            f"There is no file or data set {source!r}.{format_suggestion(source, list_datasets())} "
            f"The data sets are {', '.join(list_datasets())}."
        )
    for option in fields(options):
        if getattr(options, option.name) and option.name not in reader.options:
            flag = f"--{option.name.replace('_', '-')}"
            raise PybootError(f"{flag} would do nothing, since {source} is {reader.description}. Leave it out.")
    validate_integer("--skip", options.skip, 0)
    table = reader.read(path, names, options)
    return table.rename(columns=match_names(table.columns, names))


def _read_text(path: Path, names: Collection[str], options: FileOptions) -> pd.DataFrame:
    with prefix_error_message(str(path)):
        lines = delimited.read_lines(path, options.encoding or "utf-8-sig")
        header_index, delimiter = delimited.find_header(lines, options.skip, names)
        grid = delimited.build_grid(lines, header_index, delimiter, options.row_names)
        return build_table(grid, names, CellFormat(options.decimal, options.na, options.as_is, delimiter))


def _read_workbook(path: Path, names: Collection[str], options: FileOptions) -> pd.DataFrame:
    engine = "xlrd" if path.suffix.lower() == ".xls" else "openpyxl"
    with prefix_error_message(str(path)):
        with _wrap_reader_errors(engine, "an Excel workbook"):
            book = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine=engine)
        grids = {title: sheets.build_grid(sheet, options.skip, names) for title, sheet in book.items()}
        grid = sheets.select_sheet(grids, names, options.sheet)
        return build_table(grid, names, CellFormat(options.decimal, options.na, options.as_is))


def _read_parquet(path: Path, names: Collection[str], options: FileOptions) -> pd.DataFrame:
    with prefix_error_message(str(path)), _wrap_reader_errors("pyarrow", "a Parquet file"):
        table = pd.read_parquet(path, engine="pyarrow")
    # pandas restores some columns as its index. An unnamed level holds row names.
    return table.reset_index([name for name in table.index.names if name is not None and name not in table])


@contextmanager
def _wrap_reader_errors(package: str, description: str) -> Iterator[None]:
    """Require ``package``, and convert any exception of its reader to a `PybootError`."""
    import_optional(package, f"Reading {description}")
    try:
        # Their warnings are about styles and the like.
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        raise PybootError(f"The file cannot be read as {description}, despite its extension: {error}") from None


_CELL_OPTIONS = ("decimal", "na", "as_is", "skip")
_TEXT = _Reader("a text file", _read_text, (*_CELL_OPTIONS, "encoding", "row_names"))
_WORKBOOK = _Reader("an Excel workbook", _read_workbook, (*_CELL_OPTIONS, "sheet"))
_WORKSPACE = _Reader("an R workspace", lambda path, _, options: read_r(path, options.object), ("object",))
_DATA_SET = _Reader("a built-in data set", lambda path, *_: load_dataset(path.name))
_READERS = {
    ".xlsx": _WORKBOOK,
    ".xlsm": _WORKBOOK,
    ".xls": _WORKBOOK,
    ".parquet": _Reader("a Parquet file", _read_parquet),
    ".rds": _Reader("one saved R object", lambda path, *_: read_r(path)),
    ".rdata": _WORKSPACE,
    ".rda": _WORKSPACE,
}
