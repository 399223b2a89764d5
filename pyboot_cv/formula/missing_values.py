"""R's ``na.omit``: removal of the rows that have a missing value in any variable of a model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyboot_cv.formula.design import Variable
from pyboot_cv.formula.expression import Expression
from pyboot_cv.formula.scope import Scope
from pyboot_cv.rcompat.vectors import is_all_true
from pyboot_cv.utils.arrays import Ints, Mask
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, warn


def find_complete_rows(
    rows: Ints | None, variables: Sequence[Variable], missing_masks: list[Mask], scope: Scope, index: pd.Index
) -> Ints | None:
    """Return the ``rows`` that are missing in neither ``variables`` nor ``missing_masks``. None means all rows."""
    non_finite_variables = [variable for variable in variables if not is_all_true(np.isfinite(variable.value.values))]
    if non_finite_variables or missing_masks:
        is_complete = ~np.any([*missing_masks, *(variable.value.missing for variable in non_finite_variables)], axis=0)
        is_selected = np.ones(scope.n, bool) if rows is None else np.bincount(rows, minlength=scope.n) > 0
        for variable in non_finite_variables:
            _check_values(variable, scope, is_selected, is_selected & is_complete, index)
        rows = np.flatnonzero(is_complete) if rows is None else rows[is_complete[rows]]
    if rows is None or (len(rows) == scope.n and rows[0] == 0 and is_all_true(rows[1:] > rows[:-1])):
        return None
    if not len(rows):
        incomplete_names = [variable.name for variable in non_finite_variables if variable.value.missing.any()]
        raise PybootError(
            f"No rows are left to fit. Check subset or rows, "
            f"and the missing values in {format_truncated_list(incomplete_names) or 'the data'}."
        )
    return rows


def _check_values(variable: Variable, scope: Scope, is_selected: Mask, is_fitted: Mask, index: pd.Index) -> None:
    values = variable.value.values.reshape(scope.n, -1)
    if (infinite := np.isinf(values).any(axis=1) & is_fitted).any():
        raise PybootError(
            f"{variable.name} is infinite in {format_count(int(infinite.sum()), 'row')} "
            f"({format_truncated_list(index[infinite])}). Correct or drop those rows."
        )
    if isinstance(variable, Expression) and variable.value.kind == "numeric":
        introduced_nan = variable.value.missing & is_selected
        for name in variable.node.names & scope.row_variables.keys():
            introduced_nan &= ~scope.row_variables[name].missing
        if introduced_nan.any():
            warn(
                f"{variable.name} has no value in {format_count(int(introduced_nan.sum()), 'row')} "
                f"({format_truncated_list(index[introduced_nan])}). Those rows are dropped, as in R."
            )
