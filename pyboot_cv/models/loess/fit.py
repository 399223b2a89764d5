"""The result of ``loess``, which prints and predicts as R's does."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.formula.predictors import PredictorMatrix
from pyboot_cv.models.loess.surface import LoessSettings, LoessSurface
from pyboot_cv.models.loess.task import LoessTask
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.protocols.responses import build_response
from pyboot_cv.rcompat.printing import Printout, format_number, wrap_call
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.plotting import escape_label, get_or_create_axes
from pyboot_cv.utils.validation import validate_boolean, validate_call

_PRINTED_DIGITS = 4


class Loess(Printout):
    """A fit of `loess`.

    Attributes
    ----------
    fitted_values : pandas.Series
        R's ``fitted``, on the index of the fitted rows.
    n : int
        The number of fitted rows.
    enp, s, trace_hat, one_delta, two_delta : float
        The equivalent number of parameters, the residual standard error, the trace of the smoother matrix, and R's
        approximations of the two residual traces.
    call : str
        The call as R prints it.

    Examples
    --------
    >>> from pyboot_cv import load_dataset, loess
    >>> fit = loess("wage ~ age", load_dataset("Wage"), span=0.2)
    >>> round(fit.enp, 2), round(fit.s, 2)
    (16.42, 39.92)
    """

    def __init__(self, predictors: PredictorMatrix, surface: LoessSurface, call: str) -> None:
        self._predictors, self._frame, self._surface, self.call = predictors, predictors.frame, surface, call
        self.n, self.s, self.trace_hat = len(surface.y), surface.residual_scale, surface.trace
        self.one_delta, self.two_delta = surface.deltas
        self.enp = self.one_delta + 2 * self.trace_hat - self.n
        self.fitted_values = pd.Series(surface.fitted_values, self._frame.index, copy=True)

    def __str__(self) -> str:
        return (
            f"Call:\n{wrap_call(self.call)}\n\nNumber of Observations: {self.n} \n"
            f"Equivalent Number of Parameters: {format_number(round(self.enp, 2))} \n"
            f"Residual Standard Error: {format_number(self.s, _PRINTED_DIGITS)} "
        )

    def residuals(self) -> pd.Series:
        """Return the response less the fitted values."""
        return pd.Series(self._surface.y - self._surface.fitted_values, self._frame.index)

    def summary(self) -> LoessSummary:
        """Return R's ``summary``, which adds the trace and the settings to the printout."""
        return LoessSummary(self, self._surface.settings, self._surface.x.shape[1])

    @validate_call(aliases={"se_fit": "se"}, replacements={"data": "Pass newdata."}, not_ported="na_action")
    def predict(self, newdata: Table | ArrayLike | None = None, se: bool = False) -> pd.Series | pd.DataFrame:
        """Predict the fitted rows, or new ones. As in R, a row outside the range of the fitted ones gets NaN.

        Parameters
        ----------
        newdata : table, dict of columns, Series or array_like, optional
            The new rows. As in R, an array holds the values of the terms: for ``y ~ log(x)``, those of ``log(x)``.
        se : bool
            Whether to add standard errors.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            With ``se``, the columns are ``fit``, ``se_fit``, ``residual_scale`` and ``df``.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, loess
        >>> loess("wage ~ age", load_dataset("Wage"), span=0.2).predict({"age": [20, 90]}).round(1).tolist()
        [66.3, nan]
        """
        if isinstance(newdata, pd.Series) and newdata.name in self._frame.scope.row_variables:
            newdata = newdata.to_frame()
        x, index = self._predictors.build_new_matrix("newdata", newdata)
        result = self._surface.predict(x, validate_boolean("se", se))
        if not se:
            return pd.Series(result[:, 0], index)
        table = pd.DataFrame(result, index, ["fit", "se_fit"])
        return table.assign(residual_scale=self.s, df=self.one_delta**2 / self.two_delta)

    @validate_call()
    def plot(self, axes: Axes | None = None) -> Axes:
        """Draw the data and the curve of a fit with one predictor, on ``axes`` or a new figure, and return the axes."""
        surface = self._surface
        if surface.x.shape[1] > 1:
            raise PybootError("plot needs a fit with one predictor. Draw predict() on a grid instead.")
        (panel,) = get_or_create_axes(axes)
        order = np.argsort(surface.x[:, 0])
        panel.plot(surface.x, surface.y, "o", color="darkgrey", fillstyle="none", markersize=3)
        panel.plot(surface.x[order], surface.fitted_values[order])
        panel.set(
            xlabel=escape_label(self._frame.design.term_labels[0]), ylabel=escape_label(self._frame.response.name)
        )
        return panel

    def bind_data(self, data: Table) -> LoessTask:
        """Return the task that cross-validation runs. ``data`` must be the fitted data."""
        return LoessTask.bind_frame(self._frame, data, self._build_response(), surface=self._surface)

    def build_predictor(self) -> FitPredictor:
        """Return the description that a `Procedure` needs of a fit that its function returns."""

        def predict(rows: pd.DataFrame) -> Predictions:
            return Predictions(self._surface.extrapolate(self._predictors.build_new_matrix("newdata", rows)[0]))

        return FitPredictor.from_frame(predict, self._build_response(), self._frame)

    def _build_response(self) -> Response:
        return build_response(self._frame, numbers_are_classes=False)


class LoessSummary(Printout):
    """The printout of R's ``summary`` of a loess fit."""

    def __init__(self, fit: Loess, settings: LoessSettings, dimension: int) -> None:
        self._fit, self._settings, self._dimension = fit, settings, dimension

    def __str__(self) -> str:
        settings, unused = self._settings, " FALSE" * self._dimension
        return (
            f"{self._fit}\nTrace of smoother matrix: {format_number(round(self._fit.trace_hat, 2))}  (exact)\n\n"
            f"Control settings:\n  span     :  {format_number(settings.span)} \n  degree   :  {settings.degree} \n"
            "  family   :  gaussian\n  surface  :  interpolate\t  cell = 0.2\n"
            f"  normalize:  {str(settings.normalize).upper()}\n parametric: {unused}\ndrop.square: {unused} "
        )
