"""What `Procedure` requires of a fit that a user's function returns: predictions for a frame of new rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import pandas as pd

from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.formula.frame import ModelFrame
from pyboot_cv.rcompat.vectors import Vector


@dataclass(frozen=True, eq=False)
class FitPredictor:
    """A fit's prediction function, with the rows that it was fitted to.

    Attributes
    ----------
    predict : callable
        Takes a frame without the response. Its predictions are on the response's scale, and have no candidate axis.
    response : Response
        The response of the fitted rows. Its ``classes`` name the columns of predicted probabilities.
    index : pandas.Index
        The labels of the fitted rows.
    columns : dict
        The values, in the fitted rows, of the data columns that the fit uses.
    frame : Frame or None
        The model frame, if the fit has an R formula.
    coefficients : pandas.Series or None
        This fold's row of ``result.coefficients``.
    rank : int
        The number of parameters, if the predictions have a dispersion.
    """

    predict: Callable[[pd.DataFrame], Predictions]
    response: Response
    index: pd.Index
    columns: dict[str, Vector]
    frame: ModelFrame | None = None
    coefficients: pd.Series | None = None
    rank: int = 0

    @classmethod
    def from_frame(
        cls,
        predict: Callable[[pd.DataFrame], Predictions],
        response: Response,
        frame: ModelFrame,
        coefficients: pd.Series | None = None,
        rank: int = 0,
    ) -> FitPredictor:
        """Build the predictor of a fit to an R formula."""
        rows = slice(None) if frame.rows is None else frame.rows
        columns = {name: vector[rows] for name, vector in frame.scope.row_variables.items()}
        return cls(predict, response, frame.index, columns, frame, coefficients, rank)


@runtime_checkable
class SupportsPrediction(Protocol):
    """A fit that a `Procedure`'s function may return."""

    def build_predictor(self) -> FitPredictor:
        """Describe the fit, or raise if it has no single prediction for a row."""
