"""The predictor matrix of a model without an intercept column, given as a matrix or built from a formula."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyboot_cv.formula.frame import ModelFrame
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import as_frame, as_new_rows, convert_to_pandas
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, format_value


class LabelledMatrix(NamedTuple):
    """A numeric matrix, which may share memory with the input. ``names`` is None if the columns are unnamed."""

    values: Floats
    index: pd.Index
    names: Sequence[Hashable] | None


def convert_matrix(argument: str, value: Any) -> LabelledMatrix:
    """Convert ``value``, a table, matrix, list of rows or column, to a matrix. ``argument`` names it in errors."""
    if hasattr(type(value), "toarray"):
        value = value.toarray()
    value = as_frame(value, argument) if isinstance(value, Mapping) else convert_to_pandas(value)
    if isinstance(value, list | tuple) and all(isinstance(row, list | tuple | np.ndarray) for row in value):
        value = pd.DataFrame(list(value)).to_numpy()
    if isinstance(value, pd.Series):
        value = value.to_frame()
    if not isinstance(value, pd.DataFrame):
        values = to_vector(value, argument).as_numbers(argument)
        return LabelledMatrix(values if values.ndim == 2 else values[:, None], pd.RangeIndex(len(values)), None)
    if set(value.dtypes.tolist()) == {np.dtype(float)}:
        return LabelledMatrix(value.to_numpy(), value.index, value.columns.tolist())
    vectors = [(name, to_vector(column, f"The column {name!r}")) for name, column in value.items()]
    if categorical_names := [repr(name) for name, vector in vectors if vector.has_levels]:
        raise PybootError(
            f"{argument} must be numeric, but the column {format_truncated_list(categorical_names)} holds labels. "
            "Drop it, or make dummy columns with model_matrix."
        )
    if not vectors:
        raise PybootError(f"{argument} must have columns, but it is {format_value(value)} with none.")
    return LabelledMatrix(np.array([vector.values for _, vector in vectors]).T, value.index, value.columns.tolist())


@dataclass(frozen=True, eq=False)
class PredictorMatrix:
    """The predictors of the fitted rows, without an intercept column.

    ``frame`` holds the response, weights, offsets and row selection. Its design gives ``x`` if ``is_from_formula``.
    ``has_names`` is False if ``names`` are generated, as R's V1, V2 and so on.
    """

    x: Floats
    names: list[str]
    frame: ModelFrame
    is_from_formula: bool = True
    has_names: bool = True

    @classmethod
    def from_frame(cls, frame: ModelFrame) -> PredictorMatrix:
        """Return the columns of the design of ``frame``, without the intercept."""
        design = frame.design
        return cls(design.matrix[:, design.intercept :], design.column_names[design.intercept :], frame)

    def build_fold_matrix(self, train_indices: Ints) -> Floats:
        """Return ``x`` with the formula's transforms, such as ``poly``, fitted to the training rows."""
        design = self.frame.design
        if not (self.is_from_formula and design.stateful_indices):
            return self.x
        return design.rebuild_matrix(design.fit_state(train_indices))[:, design.intercept :]

    def build_new_matrix(self, argument: str, new_rows: Any) -> tuple[Floats, pd.Index]:
        """Return the predictors and labels of a table of the formula's variables, or of a matrix like ``x``."""
        if new_rows is None:
            return self.x, self.frame.index
        new_rows = convert_to_pandas(new_rows)
        if isinstance(new_rows, Mapping | pd.DataFrame | pd.Series):
            is_row = isinstance(new_rows, pd.Series) and not self.is_from_formula
            table = pd.DataFrame([new_rows]) if is_row else as_new_rows(new_rows)
            keys = {str(key): key for key in table.columns.tolist()}
            if self.is_from_formula and (self._has_variables(keys) or not keys.keys() >= set(self.names)):
                x = replace(self.frame, offsets=[]).evaluate_new_data(table)[0]
                return x[:, self.frame.design.intercept :], table.index
            new_rows = self._select_columns(argument, table, keys) if self.has_names else table
        values, index, _ = convert_matrix(argument, new_rows)
        if np.ndim(new_rows) == 1 and len(values) == len(self.names):
            return values.T, pd.RangeIndex(1)
        if values.shape[1] != len(self.names):
            raise PybootError(
                f"{argument} has {format_count(values.shape[1], 'column')}, but the fit has {len(self.names):,}: "
                f"{format_truncated_list(self.names)}. Pass the same columns, without an intercept column."
            )
        return values, index

    def _has_variables(self, keys: Mapping[str, Hashable]) -> bool:
        formula, scope = self.frame.formula, self.frame.scope
        return all(name in keys for node in formula.variables for name in node.names & scope.row_variables.keys())

    def _select_columns(self, argument: str, table: pd.DataFrame, keys: Mapping[str, Hashable]) -> pd.DataFrame:
        if list(map(str, table.columns.tolist())) == self.names:
            return table
        if missing := [repr(name) for name in self.names if name not in keys]:
            raise PybootError(
                f"{argument} has no column {format_truncated_list(missing)}, which the fit uses. Build it as x was "
                f"built, pass {argument}.to_numpy() to match columns by position, or fit a formula."
            )
        if len(set(self.names)) < len(self.names):
            raise PybootError(f"The fit's column names repeat, so {argument} must have its columns in the same order.")
        return table[[keys[name] for name in self.names]]
