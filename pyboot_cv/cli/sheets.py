"""Find the table in a workbook."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pyboot_cv.cli.text import count_names, normalize_text
from pyboot_cv.utils.errors import PybootError, format_truncated_list


def build_grid(sheet: pd.DataFrame, skip: int, names: Collection[str]) -> pd.DataFrame:
    """Return the header and the non-blank rows below it, indexed by row number."""
    normalize = np.vectorize(lambda cell: normalize_text(cell).strip() if isinstance(cell, str) else cell, [object])
    row_numbers = pd.RangeIndex(1, len(sheet) + 1, name="row")
    grid = pd.DataFrame(normalize(sheet.to_numpy(object)), row_numbers, dtype=object).iloc[skip:]
    grid = grid[(grid != "").any(axis=1)]
    # On a tie, a row of several cells is preferred to a title.
    scores = [(count_names(row, names), (row != "").sum() > 1) for row in grid.to_numpy()]
    return grid.iloc[scores.index(max(scores)) :] if scores else grid


def select_sheet(grids: dict[str, pd.DataFrame], names: Collection[str], title: str | None) -> pd.DataFrame:
    """Return the sheet named ``title``, or by default the only one whose header has the most ``names``."""
    if title in grids:
        return grids[title]
    counts = {name: count_names(grid.iloc[0], names) for name, grid in grids.items() if not grid.empty}
    candidates = [name for name, count in counts.items() if count == max(counts.values())]
    if title is None and len(candidates) <= 1:
        return grids[candidates[0]] if candidates else pd.DataFrame()
    cause = "Several sheets match the formula equally." if title is None else f"There is no sheet {title!r}."
    raise PybootError(f"{cause} Pass --sheet with one of {format_truncated_list(map(repr, counts), 20)}.")
