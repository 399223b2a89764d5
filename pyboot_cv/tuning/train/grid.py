"""A tuning grid as a list of settings: one dict of parameter values for each row."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.utils.data_frames import convert_to_pandas
from pyboot_cv.utils.errors import PybootError, format_value

type Setting = dict[str, Any]
type Grid = Mapping[str, Any] | pd.DataFrame | Sequence[Mapping[str, Any]]

# caret gives each fit a distinct seed from 1 to 1,000,000, so a larger grid could not be seeded even for one resample.
MAX_GRID_ROWS = 1_000_000


def expand_grid(grid: Grid) -> list[Setting]:
    """Return the rows of a table or of a list of dicts, or all combinations of a dict's values.

    As in R's ``expand.grid``, the first parameter varies fastest.
    """
    grid = convert_to_pandas(grid)
    if isinstance(grid, pd.DataFrame):
        rows = grid.to_dict("records")
    elif isinstance(grid, Mapping):
        columns = [_list_values(values) for values in grid.values()]
        if (row_count := math.prod(map(len, columns))) > MAX_GRID_ROWS:
            raise PybootError(f"tune_grid has {row_count:,} combinations, but the limit is {MAX_GRID_ROWS:,}.")
        # product varies its last argument fastest, so the columns are reversed, and then each combination.
        rows = [dict(zip(grid, values[::-1], strict=True)) for values in itertools.product(*columns[::-1])]
    elif isinstance(grid, list | tuple) and all(isinstance(row, Mapping) for row in grid):
        rows = list(grid)
    else:
        raise PybootError(
            f"tune_grid must be a dict such as {{'k': [3, 5]}}, or a DataFrame, but it is {format_value(grid)}."
        )
    if not rows:
        raise PybootError("tune_grid has no rows. Give each parameter at least one value.")
    if any(row.keys() != rows[0].keys() for row in rows):
        raise PybootError("The rows of tune_grid name different parameters. Give each row all of them.")
    return [{str(name): row[name] for name in rows[0]} for row in rows]


def _list_values(values: Any) -> list[Any]:
    if isinstance(values, np.ndarray):
        return np.atleast_1d(values).tolist()
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
