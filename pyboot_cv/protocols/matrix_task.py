"""The task and the predictor of a model that is fitted to a `PredictorMatrix`, such as glmnet or pcr."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.formula.frame import make_data_mismatch_error
from pyboot_cv.formula.predictors import PredictorMatrix
from pyboot_cv.protocols.formula_task import check_variables, warn_of_cross_row_dependency
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.protocols.task import FoldModel, ResamplingTask
from pyboot_cv.rcompat.vectors import Vector, to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import ColumnLookup, as_frame
from pyboot_cv.utils.errors import PybootError, format_count

# Takes the predictors of all rows and the training indices.
type MatrixFitter = Callable[[Floats, Ints], FoldModel]


@dataclass(frozen=True, eq=False)
class MatrixTask(ResamplingTask):
    """A task that calls ``fit_matrix`` in each fold. A level that the training rows lack is a constant column."""

    predictors: PredictorMatrix
    fit_matrix: MatrixFitter

    @classmethod
    def bind(
        cls, predictors: PredictorMatrix, response: Response, data: Any, name: str, fit_matrix: MatrixFitter
    ) -> MatrixTask:
        """Build the task, after checking that ``data`` has the fitted rows. ``name`` is the model's in printouts."""
        frame = predictors.frame
        if not predictors.is_from_formula:
            data = data if isinstance(data, np.ndarray) else as_frame(data)
            return cls(response, _locate_matrix_rows(predictors, data), name, predictors, fit_matrix)
        data = as_frame(data)
        selection = RowSelection(data, frame.locate_rows(data))
        check_variables(frame.design, frame.offsets)
        warn_of_cross_row_dependency([frame.response, frame.weights] if frame.weights else [frame.response])
        return cls(response, selection, f"{name}({frame.formula.text})", predictors, fit_matrix)

    def fit_fold(self, train_indices: Ints) -> FoldModel:
        """Fit the formula's transforms, then the model, to the training rows."""
        return self.fit_matrix(self.predictors.build_fold_matrix(train_indices), train_indices)


def _get_columns(predictors: PredictorMatrix) -> dict[str, Vector]:
    if not predictors.has_names:
        return {}
    return {name: Vector(column) for name, column in zip(predictors.names, predictors.x.T, strict=True)}


def _locate_matrix_rows(predictors: PredictorMatrix, data: pd.DataFrame | np.ndarray) -> RowSelection:
    """Locate the rows of a predictor matrix in ``data``, and compare the numeric columns that both have."""
    frame = predictors.frame
    if len(data) not in (frame.scope.n, frame.design.n):
        raise make_data_mismatch_error(f"it has {format_count(len(data), 'row')}, not {frame.scope.n:,}")
    rows = frame.rows if len(data) == frame.scope.n else None
    if isinstance(data, pd.DataFrame):
        columns = ColumnLookup(data)
        for name, fitted in _get_columns(predictors).items():
            passed = to_vector(columns[name], name) if name in columns else None
            # Columns of x are often scaled copies of the data's, so only their order is compared.
            if passed is not None and not passed.has_levels and _is_permuted(fitted, passed, rows):
                raise make_data_mismatch_error(f"its column {name!r} is in another order")
    return RowSelection(data, rows)


def _is_permuted(fitted: Vector, passed: Vector, rows: Ints | None) -> bool:
    values = passed.values if rows is None else passed.values[rows]
    return not np.array_equal(fitted.values, values) and np.array_equal(np.sort(fitted.values), np.sort(values))


def build_matrix_predictor(
    predictors: PredictorMatrix,
    response: Response,
    predict: Callable[[pd.DataFrame], Predictions],
    coefficients: pd.Series,
) -> FitPredictor:
    """Describe a fit that a `Procedure`'s function returned."""
    if not predictors.has_names:
        raise PybootError(
            "The procedure returned a fit to a matrix without column names, so new rows cannot be matched to it. "
            "Fit to a formula or a DataFrame, or return a function of new rows."
        )
    predictor = FitPredictor.from_frame(predict, response, predictors.frame, coefficients)
    if predictors.is_from_formula:
        return predictor
    return replace(predictor, columns=_get_columns(predictors), frame=None)
