"""Read the design of a statsmodels fit that was made from arrays."""

from typing import Any, Self

import numpy as np
import pandas as pd

from pyboot_cv.adapters.statsmodels.array_rows import locate_fitted_rows
from pyboot_cv.adapters.statsmodels.columns import FittedColumns, FittedDesign, infer_response_from_names
from pyboot_cv.formula.coding import Coding
from pyboot_cv.formula.design import Variable
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.rcompat.vectors import Vector, to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import ColumnLookup, as_frame
from pyboot_cv.utils.errors import PybootError


class ArrayDesign(FittedDesign):
    """A design with one term for each column of the fitted matrix, except the one at ``intercept_index``."""

    def __init__(self, row_count: int, variables: list[Variable], intercept_index: int | None) -> None:
        terms = [(Coding(i),) for i in range(len(variables))]
        super().__init__(row_count, variables, terms, intercept_index is not None)
        self.intercept_index = intercept_index

    def _read_column_values(self, data: pd.DataFrame) -> list[Vector]:
        columns = ColumnLookup(data)
        if absent_names := [variable.name for variable in self.variables if variable.name not in columns.keys]:
            raise _make_unpredictable_error(absent_names[0])
        return [to_vector(columns[variable.name], variable.name) for variable in self.variables]

    def evaluate_new_data(self, data: pd.DataFrame) -> Floats:
        """Return the columns of ``data`` that have the fitted columns' names."""
        columns = [value.values for value in self._read_column_values(data)]
        if self.intercept_index is not None:
            columns.insert(self.intercept_index, np.ones(len(data)))
        return np.column_stack(columns)

    def check_predictable(self, row_selection: RowSelection) -> None:
        """Raise unless each fitted column equals the data column of the same name."""
        rows = row_selection.rows
        for variable, column in zip(self.variables, self._read_column_values(row_selection.data), strict=True):
            if not variable.value.is_close_to(column if rows is None else column[rows]):
                raise _make_unpredictable_error(variable.name)

    def repeat_rows(self, indices: Ints) -> Self:
        """Return the design of the fitted rows at ``indices``."""
        variables = [Variable(variable.name, variable.value[indices]) for variable in self.variables]
        return type(self)(len(indices), variables, self.intercept_index)


def _make_unpredictable_error(name: str) -> PybootError:
    return PybootError(
        f"The fit was made from arrays, and its column {name} is not an unmodified column of the data, so new rows "
        "cannot be predicted. Fit from a formula, or return a function of the new rows."
    )


def read_array_fit(model: Any, data: Any) -> FittedColumns:
    """Return the design and response of ``model``, and its rows in ``data``, which may be None."""
    if data is None:
        labels = model.data.row_labels
        index = pd.RangeIndex(len(model.endog)) if labels is None else labels
        row_selection = RowSelection(pd.DataFrame(index=index), None)
    else:
        row_selection = locate_fitted_rows(model, data if isinstance(data, np.ndarray | pd.Series) else as_frame(data))
    x, names = np.asarray(model.exog, float), list(map(str, model.exog_names))
    intercept_index = next((i for i, column in enumerate(x.T) if column[0] == 1 and (column == 1).all()), None)
    variables = [Variable(names[i], Vector(column)) for i, column in enumerate(x.T) if i != intercept_index]
    response = infer_response_from_names(model, pd.DataFrame(row_selection.data))
    return FittedColumns(ArrayDesign(len(x), variables, intercept_index), response, row_selection)
