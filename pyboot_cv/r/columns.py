"""Convert the user's data frame to the ``data`` variable of their R code."""

from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from pyboot_cv.rcompat.vectors import SECONDS_PER_DAY, Vector, to_vector
from pyboot_cv.utils.data_frames import ColumnLookup
from pyboot_cv.utils.errors import PybootError

BUILD_FRAME_CODE = """
data <- list2DF(columns)
for (name in dates) data[[name]] <- .Date(data[[name]])
for (name in names(zones)) data[[name]] <- .POSIXct(data[[name]], zones[[name]])
if (!is.null(row_names)) rownames(data) <- row_names
"""


@dataclass(frozen=True)
class RFrame:
    """The inputs of `BUILD_FRAME_CODE`. ``dates`` names the Date columns, and ``zones`` the POSIXct columns."""

    columns: dict[str, Vector]
    dates: list[str]
    zones: dict[str, str]
    row_names: Vector | None


def build_r_frame(data: pd.DataFrame) -> RFrame:
    """Convert ``data``. An index of unique strings becomes the row names."""
    lookup = ColumnLookup(data)
    columns, dates, zones = {}, [], {}
    for name in lookup:
        # A column that cannot be converted, such as one of lists, cannot be in a model either.
        with suppress(PybootError):
            columns[name] = to_vector(lookup[name], name)
    for name, column in columns.items():
        if column.seconds_per_unit is None or column.is_duration:
            continue
        if column.seconds_per_unit == SECONDS_PER_DAY:
            dates.append(name)
        else:
            zones[name] = str(getattr(lookup[name].dtype, "tz", "UTC"))
    has_row_names = data.index.inferred_type == "string" and data.index.is_unique and not data.index.hasnans
    return RFrame(columns, dates, zones, to_vector(data.index, "The index") if has_row_names else None)
