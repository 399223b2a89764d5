"""Formatting of DataFrames as R prints a numeric matrix or a two-way table."""

import itertools

import numpy as np
import pandas as pd

from pyboot_cv.rcompat.printing import format_numbers, format_table
from pyboot_cv.rcompat.vectors import format_label

# R indents the row labels of a two-way table by at least this many spaces under their title.
_MIN_INDENT = 2


def format_matrix(matrix: pd.DataFrame, digits: int = 7) -> str:
    """Format the columns of ``matrix`` with ``digits`` significant digits. Axis names become R's dimnames titles."""
    return format_cells(matrix, [format_numbers(column, digits) for column in matrix.to_numpy(float).T])


def format_two_way_table(table: pd.DataFrame) -> str:
    """Format ``table`` as an R ``table``, whose cells share one number format."""
    values = table.to_numpy().T
    if values.dtype.kind == "i":
        texts = [str(count).rjust(len(str(values.max()))) for count in values.flat]
    else:
        texts = format_numbers(values.flat)
    return format_cells(table, np.reshape(texts, values.shape).tolist())


def format_cells(table: pd.DataFrame, columns: list[list[str]]) -> str:
    """Return the formatted ``columns`` as a table with the labels of ``table``."""
    row_labels = list(map(format_label, table.index))
    cells = dict(zip(map(format_label, table.columns), columns, strict=True))
    if table.columns.name is None:
        return format_table(row_labels, cells)
    row_title, label_width = str(table.index.name), max(map(len, row_labels))
    margin = max(len(row_title), label_width + _MIN_INDENT)
    row_labels = [label.ljust(label_width).rjust(margin) for label in row_labels]
    lines = []
    for header, *rows in itertools.batched(format_table(row_labels, cells).split("\n"), len(table) + 1, strict=True):
        lines += [" " * margin + str(table.columns.name), row_title + header[len(row_title) :], *rows]
    return "\n".join(lines)
