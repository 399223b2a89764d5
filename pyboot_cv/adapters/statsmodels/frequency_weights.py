"""Expand ``freq_weights`` to repeated rows."""

from dataclasses import replace

import numpy as np

from pyboot_cv.adapters.statsmodels.columns import FittedColumns
from pyboot_cv.models.glm.model import Model
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError

# Each repeated row is held in memory, with its prediction and its fold.
MAX_EXPANDED_ROWS = 10_000_000
# Frequencies computed from a total are integers to this relative tolerance.
_INTEGER_RTOL = 1e-12
_VAR_WEIGHTS_HINT = "To weight the rows and hold out each row as a unit, fit with var_weights= instead."


def compute_repeat_indices(frequencies: Floats) -> Ints:
    """Return each row's index, repeated according to ``frequencies``."""
    return np.repeat(np.arange(len(frequencies)), frequencies.round().astype(np.intp))


def repeat_rows(model: Model, columns: FittedColumns, frequencies: Floats) -> tuple[Model, RowSelection]:
    """Return ``model`` and its row selection, with each row repeated according to ``frequencies``."""
    row_selection, counts = columns.row_selection, frequencies.round()
    if (is_invalid := (counts < 0) | ~np.isclose(frequencies, counts, rtol=_INTEGER_RTOL, atol=0)).any():
        raise PybootError(
            f"freq_weights are repeat counts, so they must be non-negative integers, but one is "
            f"{frequencies[is_invalid][0]:g}. {_VAR_WEIGHTS_HINT}"
        )
    if counts.sum() > MAX_EXPANDED_ROWS:
        raise PybootError(
            f"freq_weights sum to {counts.sum():,.0f} rows, and the limit is {MAX_EXPANDED_ROWS:,}. {_VAR_WEIGHTS_HINT}"
        )
    column_count = model.problem.x.shape[1]
    limits.check_size(int(counts.sum()), column_count, "With its rows repeated, the design", _VAR_WEIGHTS_HINT)

    indices = compute_repeat_indices(frequencies)
    design, problem = columns.design.repeat_rows(indices), model.problem.select_rows(indices)
    if design.stateful_indices:
        problem = replace(problem, x=design.matrix)
    rows = indices if row_selection.rows is None else row_selection.rows[indices]
    row_selection = RowSelection(row_selection.data, rows)
    return replace(model, problem=problem, design=design, row_labels=row_selection.index), row_selection
