"""Everything that is done to the training rows, as one function of their frame."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, override

import pandas as pd

from pyboot_cv.adapters.procedures.classes import build_target
from pyboot_cv.adapters.procedures.outputs import warn_if_event_is_reversed
from pyboot_cv.adapters.procedures.returned_fits import ProcedureData
from pyboot_cv.adapters.procedures.training import fit_estimator, run_training_function
from pyboot_cv.adapters.scikit_learn import Estimator, is_estimator
from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.formula.frame import ModelFrame, build_model_frame
from pyboot_cv.formula.names import FormulaSource, bind_templates, capture_names, resolve_namespace
from pyboot_cv.formula.syntax import parse
from pyboot_cv.protocols.formula_task import has_cross_row_dependency
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.protocols.task import FoldModel, ResamplingTask
from pyboot_cv.rcompat.vectors import find_missing
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.data_frames import ColumnLookup, as_frame
from pyboot_cv.utils.errors import PybootError, format_value
from pyboot_cv.utils.missing_values import replace_rpy2_na
from pyboot_cv.utils.validation import validate_call

Method = Callable[[pd.DataFrame], Any] | Estimator


class Procedure:
    """Everything that is done to the training rows, such as imputing, selecting terms and fitting.

    `cv_glm`, `cross_validate`, `validation_set` and `compare` do all of it again in each fold.

    Parameters
    ----------
    method : callable or estimator
        A function of the training frame. It returns a fit, from this package or statsmodels, or a function of new rows.
        Or a scikit-learn estimator, which gets the frame's other columns, with their names and missing values.
    response : str or Template
        What is predicted, as an R expression. New rows come without its columns, and are predicted on its scale.
    weights : str or Template, optional
        The prior weights by which costs count the held-out rows, as an R expression. By default they are those of
        the fit that ``method`` returns, and otherwise 1. The method does its own weighting.
    env : mapping, optional
        Values for names in those expressions, as in `glm`.

    Examples
    --------
    >>> import numpy as np
    >>> from pyboot_cv import cross_validate, lm, load_dataset
    >>> def through_logs(rows):
    ...     fit = lm("log(mpg) ~ weight", rows)
    ...     return lambda new: np.exp(fit.predict(new))
    >>> round(cross_validate(load_dataset("Auto"), Procedure(through_logs, "mpg"), seed=1).error, 1)
    17.7
    """

    @validate_call()
    def __init__(
        self,
        method: Method,
        response: FormulaSource,
        *,
        weights: FormulaSource | None = None,
        env: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(method, type) or not (is_estimator(method) or callable(method)):
            raise PybootError(
                "method must be a function of the training rows, as in lambda rows: glm('y ~ x', data=rows), or a "
                f"scikit-learn estimator such as Ridge(), with the parentheses. It is {format_value(method)}."
            )
        names, (response, weights) = bind_templates(resolve_namespace(env), response, weights)
        if not isinstance(response, str) or "~" in response:
            raise PybootError(
                f"response must be the left side of a formula, such as 'y' or 'log(y)', "
                f"but it is {format_value(response)}."
            )
        if weights is not None and not isinstance(weights, str):
            raise PybootError(
                f"weights must be an R expression, such as 'exposure', but it is {format_value(weights)}."
            )
        if weights is not None and is_estimator(method):
            raise PybootError(
                "An estimator would not be fitted with these weights. Pass a function that does so: "
                "lambda rows: clone(estimator).fit(rows[columns], rows['y'], sample_weight=rows['w'])"
            )
        texts = [response] if weights is None else [response, weights]
        for text in texts:
            parse(text)
        self.method, self.response, self.weights = method, response, weights
        self._names = capture_names([f"{text} ~ 1" for text in texts], names)

    def __repr__(self) -> str:
        return f"Procedure({getattr(self.method, '__name__', type(self.method).__name__)}, {self.response!r})"

    def bind_data(self, data: Any) -> ProcedureTask:
        """Bind the procedure to ``data`` for cross-validation."""
        data = as_frame(data)
        frame = build_model_frame(f"{self.response} ~ 1", data, self._names, weights=self.weights)
        if is_estimator(self.method) and has_cross_row_dependency(frame.response):
            raise PybootError(
                f"{frame.response.name} is computed from all the rows, so held-out responses would reach the "
                "estimator. Use the plain response, and scikit-learn's TransformedTargetRegressor to transform it."
            )
        y, response = build_target(frame, data, self.method)
        procedure_data = build_procedure_data(frame, data, y, response)
        return ProcedureTask(
            response, RowSelection(data, frame.rows), repr(self), self.method, procedure_data, self.weights is not None
        )


def build_procedure_data(frame: ModelFrame, data: pd.DataFrame, y: Any, response: Response) -> ProcedureData:
    """Select the frame's rows of ``data``, with and without the columns of the response."""
    table = _replace_r_missing_values(data if frame.rows is None else data.take(frame.rows))
    keys = ColumnLookup(data).keys
    response_keys = [keys[name] for name in frame.scope.data_column_names if name in frame.formula.response.names]
    return ProcedureData(table, table.drop(columns=response_keys), y, response)


def _replace_r_missing_values(table: pd.DataFrame) -> pd.DataFrame:
    """Return ``table`` with NaN for rpy2's NA objects and integer NA, which an estimator would take for values."""
    table = table.copy(deep=False)
    for index, dtype in enumerate(table.dtypes):
        # R's integers have 32 bits, and rpy2's NA objects occur in object and categorical columns.
        if dtype.kind == "O" or (dtype.kind == "i" and getattr(dtype, "itemsize", 4) == 4):
            column = table.iloc[:, index]
            if (is_missing := find_missing(column)).sum() > column.isna().sum():
                table.isetitem(index, replace_rpy2_na(column).mask(is_missing))
    return table


@dataclass(frozen=True, eq=False)
class ProcedureTask(ResamplingTask):
    """A `Procedure` bound to its data. ``has_weights`` says whether the procedure declares prior weights."""

    method: Method
    data: ProcedureData
    has_weights: bool

    @property
    @override
    def user_code(self) -> tuple[Any, ...]:
        return (self.method,)

    @override
    def fit_fold(self, train_indices: Ints) -> FoldModel:
        if is_estimator(self.method):
            return fit_estimator(self.method, self.data, train_indices)
        return run_training_function(self.method, self.data, train_indices, self.has_weights)

    @override
    def inspect_predictions(self, response: Response, predictions: Predictions) -> None:
        warn_if_event_is_reversed(response, predictions)
