"""The result of ``gam``, which prints and predicts as R's does."""

from functools import partial

import pandas as pd

from pyboot_cv.models.gam.backfitting import AdditiveSolution
from pyboot_cv.models.gam.plots import plot_gam
from pyboot_cv.models.gam.prediction import predict_fitted_rows, predict_new_rows
from pyboot_cv.models.gam.summary import GamSummary, format_missingness
from pyboot_cv.models.gam.task import GamTask
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.solvers.problem import IrlsControl
from pyboot_cv.models.glm.task import bind_glm, build_glm_predictor
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.printing import Printout, format_number, wrap_call
from pyboot_cv.utils.data_frames import Table, as_frame
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.validation import validate_boolean, validate_call

_PRINTED_DECIMALS = 5


class Gam(Printout):
    """A fit of `gam`. Attributes have R's names, with ``_`` for ``.``.

    Attributes
    ----------
    coefficients : pandas.Series
        Those of the parametric columns, which include the linear part of each smooth term.
    nl_df : pandas.Series
        The nonlinear degrees of freedom of each smooth term.
    y, fitted_values, additive_predictors : pandas.Series
        On the index of the fitted rows.
    deviance, null_deviance, df_residual, df_null, aic, bic, log_lik, nobs, iter, family, formula, call
        As in `Fit`. ``df_residual`` is fractional.

    Examples
    --------
    >>> from pyboot_cv import gam, load_dataset
    >>> fit = gam("wage ~ s(year, 4) + s(age, 5) + education", data=load_dataset("Wage"))
    >>> round(fit.deviance), fit.nl_df.round(3).tolist()
    (3689770, [3.0, 4.0])
    """

    def __init__(self, model: Model, solution: AdditiveSolution, control: IrlsControl, call: str) -> None:
        self._model, self._solution, self._control, self.call = model, solution, control, call
        self.formula, self.family, self.iter = model.full_formula, solution.family, solution.iteration_count
        self.coefficients = statistics.get_coefficient_series(model)
        self.nl_df = pd.Series({smooth.term.label: smooth.df for smooth in solution.smooths}, dtype=float)
        self.y, self.fitted_values, self.additive_predictors = (
            pd.Series(values, model.index, copy=True) for values in (model.reported_y, solution.mu, solution.eta)
        )
        self.deviance, self.null_deviance = solution.deviance, statistics.compute_null_deviance(model)
        self.df_residual: float = statistics.compute_residual_df(model)
        self.df_null, self.nobs = statistics.compute_null_df(model), statistics.count_observations(model)
        self.aic, self.bic, self.log_lik = (
            statistics.compute_aic(model),
            statistics.compute_bic(model),
            statistics.compute_log_likelihood(model),
        )

    def __str__(self) -> str:
        df, deviance = (format_number(round(value, _PRINTED_DECIMALS)) for value in (self.df_residual, self.deviance))
        return (
            f"Call:\n{wrap_call(self.call)}\n\n"
            f"Degrees of Freedom: {self.df_null} total; {df} Residual\n"
            f"{format_missingness(self._model)}Residual Deviance: {deviance} "
        )

    @validate_call()
    def residuals(self, type: str = "deviance") -> pd.Series:
        """Return the ``"deviance"``, ``"pearson"``, ``"working"`` or ``"response"`` residuals."""
        return pd.Series(statistics.compute_residuals(self._model, type), self._model.index)

    @validate_call(not_ported="dispersion")
    def summary(self) -> GamSummary:
        """Return R's ``summary``, with the tables of parametric and nonparametric effects."""
        return GamSummary(self._model, self._solution, self.call)

    @validate_call(
        aliases={"se": "se_fit"}, replacements={"data": "Pass newdata."}, not_ported="dispersion terms na_action"
    )
    def predict(
        self, newdata: Table | pd.Series | None = None, type: str = "link", se_fit: bool = False
    ) -> pd.Series | pd.DataFrame:
        """Predict the fitted rows, or new ones. Incomplete rows get NaN.

        Parameters
        ----------
        newdata : table, dict of columns or Series, optional
            The new rows.
        type : {"link", "response", "terms"}
            ``"terms"`` gives a column of each term's centred contribution.
        se_fit : bool
            Whether to add standard errors. As in R, only the fitted rows have them.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            With ``se_fit``, ``result["fit"]`` and ``result["se_fit"]`` each have the shape of the result without it.

        Examples
        --------
        >>> from pyboot_cv import gam, load_dataset
        >>> fit = gam("wage ~ s(year, 4) + s(age, 5) + education", data=load_dataset("Wage"))
        >>> fit.predict(se_fit=True).iloc[0].round(1).to_dict()
        {'fit': 51.8, 'se_fit': 4.7}
        """
        scale, se_fit = match_choice("type", type, ("link", "response", "terms")), validate_boolean("se_fit", se_fit)
        if newdata is None:
            return predict_fitted_rows(self._model, self._solution, scale, se_fit)
        if se_fit:
            raise PybootError("As in R, a gam has standard errors only for its fitted rows. Omit newdata or se_fit.")
        return predict_new_rows(self._model, self._solution, newdata, scale)

    plot = plot_gam

    def bind_data(self, data: Table) -> GamTask:
        """Return the task that cross-validation runs. ``data`` must be the fitted data."""
        model, table = self._model, as_frame(data)
        assert model.frame is not None
        task = bind_glm(model, RowSelection(table, model.frame.locate_rows(table)))
        terms = [smooth.term for smooth in self._solution.smooths]
        return GamTask(task.response, task.row_selection, task.formula, model, terms, self._control)

    def build_predictor(self) -> FitPredictor:
        """Return the description that a `Procedure` needs of a fit that its function returns."""
        predict = partial(predict_new_rows, self._model, self._solution, scale="response")
        return build_glm_predictor(self._model, predict, statistics.get_coefficient_series(self._model))
