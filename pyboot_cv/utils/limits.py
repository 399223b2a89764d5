"""Upper bounds on sizes. They are well above practical use, and are checked before allocating."""

from pyboot_cv.utils.errors import PybootError

MAX_FORMULA_LENGTH = 200_000
MAX_NESTING_DEPTH = 40
MAX_TERMS = 10_000
MAX_COLUMNS = 10_000
MAX_CELLS = 1_000_000_000
MAX_SEQUENCE_LENGTH = 10_000_000
# Columns of bs or ns, whose cost grows with their square or cube whatever the rows.
MAX_SPLINE_COLUMNS = 1_000
MAX_SPLINE_DEGREE = 50
MAX_ITERATIONS = 1_000_000
# Random numbers, or fold labels, from one call.
MAX_DRAWS = 100_000_000
# Items to draw from: R's largest integer.
MAX_POPULATION = 2**31 - 1
# Items times draws, for weighted draws without replacement, each of which passes over the items.
MAX_WEIGHTED_STEPS = 10_000_000_000
MAX_REPLICATES = 10_000_000
# Replicates times rows, since R draws all resamples at once.
MAX_RESAMPLED_ROWS = 2_000_000_000
# Training rows times test rows, in knn.
MAX_DISTANCES = 100_000_000_000


def is_size_allowed(row_count: int, column_count: float) -> bool:
    """Return whether a matrix of this shape is within `MAX_COLUMNS` and `MAX_CELLS`."""
    return column_count <= MAX_COLUMNS and row_count * column_count <= MAX_CELLS


def check_size(row_count: int, column_count: float, subject: str, hint: str) -> None:
    """Raise if a matrix of this shape is too large. The message starts with ``subject`` and ends with ``hint``."""
    if not is_size_allowed(row_count, column_count):
        raise PybootError(
            f"{subject} would have {row_count:,} rows and {min(column_count, 1e18):,.0f} columns. "
            f"The limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. {hint}"
        )
