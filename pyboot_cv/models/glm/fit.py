"""The result of ``glm``, ``lm`` and ``glm_nb``."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd
lazy from matplotlib.axes import Axes

from pyboot_cv.families import Family
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.intervals import ParameterSelection, compute_confidence_intervals
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.plots import plot_fit
from pyboot_cv.models.glm.prediction import predict
from pyboot_cv.models.glm.printing import format_fit
from pyboot_cv.models.glm.solvers.problem import FitWarning
from pyboot_cv.models.glm.summary import Summary, build_summary
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.rcompat.printing import Printout
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.data_frames import Table, as_frame
from pyboot_cv.utils.validation import validate_call
lazy from pyboot_cv.models.glm.statsmodels_export import refit_in_statsmodels
lazy from pyboot_cv.models.glm.task import GlmTask, bind_glm, build_glm_predictor
lazy from pyboot_cv.protocols.predictor import FitPredictor

# The Python equivalents of R's accessor functions, for error messages.
_R_ACCESSOR_HINTS = {
    "coef": "fit.coefficients",
    "resid": "fit.residuals()",
    "fitted": "fit.fitted_values",
    "weights": "fit.prior_weights",
    "AIC": "fit.aic",
    "BIC": "fit.bic",
    "logLik": "fit.log_lik",
    **{name: f"glm_diag(fit).{name}" for name in ("hatvalues", "rstandard", "rstudent", "cooks_distance")},
    **{name: f"the function {name}(fit, ...)" for name in ("anova", "drop1", "add1", "step", "update")},
}


class Fit(Printout):
    """A fitted linear or generalized linear model, which prints as R's does.

    Attributes have R's names, with ``_`` for ``.``. Series are copies, indexed like the fitted rows.

    Attributes
    ----------
    call, formula : str
        The printed call and the expanded formula.
    family : Family
        The family and its link.
    coefficients : Series
        The estimates.
    y, fitted_values, linear_predictors, prior_weights : Series
        One value per fitted row.
    deviance, null_deviance, log_lik, aic, aicc, bic : float
        Measures of fit.
    nobs, rank, df_residual, df_null, iter : int
        Counts of rows, coefficients, degrees of freedom and iterations.
    converged : bool
        Whether the iterations converged.
    theta, se_theta : float or None
        The estimate of `glm_nb` and its standard error.
    steps : DataFrame or None
        The moves of `step`.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> fit = lm("mpg ~ horsepower", load_dataset("Auto"))
    >>> fit.nobs, round(fit.log_lik, 2), round(fit.bic, 2)
    (392, -1178.66, 2375.24)
    """

    def __init__(self, model: Model, call: str | None = None, steps: Callable[[], pd.DataFrame] | None = None) -> None:
        self._model, self._call, self._steps = model, call, steps

    def __str__(self) -> str:
        return format_fit(self._model, self.call)

    if not TYPE_CHECKING:
        # With __getattr__ visible, a type checker would accept any attribute name.
        def __getattr__(self, name: str) -> NoReturn:
            hint = f" Use {_R_ACCESSOR_HINTS[name]}." if name in _R_ACCESSOR_HINTS else ""
            raise AttributeError(f"A fit has no attribute {name!r}.{hint}")

    @property
    def call(self) -> str:
        """The call as R prints it."""
        return self._call or self._model.get_refit_specification().call

    @property
    def steps(self) -> pd.DataFrame | None:
        """R's ``$anova`` for a fit that `step` returned, and otherwise None."""
        return None if self._steps is None else self._steps()

    def bind_data(self, data: Table) -> GlmTask:
        """Bind the fit to its data for cross-validation. This is the model protocol; users need not call it."""
        data, frame = as_frame(data), self._model.frame
        assert frame is not None
        return bind_glm(self._model, RowSelection(data, frame.locate_rows(data)))

    def build_predictor(self) -> FitPredictor:
        """Describe the fit to a `Procedure`. This is the model protocol; users need not call it."""
        return build_glm_predictor(self._model, partial(self.predict, type="response"), self.coefficients)

    def _make_row_series(self, values: Floats) -> pd.Series:
        return pd.Series(values, self._model.index, copy=True)

    @property
    def formula(self) -> str:
        """R's ``formula(fit)``, with ``.`` expanded."""
        return self._model.full_formula

    @property
    def family(self) -> Family:
        """The family and its link."""
        return self._model.solution.family

    @property
    def coefficients(self) -> pd.Series:
        """The estimates, under R's names, with NaN for aliased columns."""
        return statistics.get_coefficient_series(self._model)

    @property
    def y(self) -> pd.Series:
        """The response."""
        return self._make_row_series(self._model.reported_y)

    @property
    def fitted_values(self) -> pd.Series:
        """The fitted means."""
        return self._make_row_series(self._model.solution.mu)

    @property
    def linear_predictors(self) -> pd.Series:
        """The fitted values on the link scale."""
        return self._make_row_series(self._model.solution.eta)

    @property
    def prior_weights(self) -> pd.Series:
        """The prior weights, including any binomial trial counts."""
        return self._make_row_series(self._model.problem.weights)

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self._model.solution.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with only the intercept and the offset."""
        return statistics.compute_null_deviance(self._model)

    @property
    def aic(self) -> float:
        """R's ``AIC(fit)``. It is NaN for the quasi families."""
        return statistics.compute_aic(self._model)

    @property
    def log_lik(self) -> float:
        """R's ``logLik(fit)``. It is NaN for the quasi families."""
        return statistics.compute_log_likelihood(self._model)

    @property
    def bic(self) -> float:
        """R's ``BIC(fit)``."""
        return statistics.compute_bic(self._model)

    @property
    def aicc(self) -> float:
        """AIC corrected for a small sample. A dispersion or theta counts as a parameter, as it does in `aic`."""
        return statistics.compute_aicc(self._model)

    @property
    def nobs(self) -> int:
        """R's ``nobs(fit)``: the number of fitted rows of positive weight."""
        return statistics.count_observations(self._model)

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return self._model.solution.rank

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return statistics.compute_residual_df(self._model)

    @property
    def df_null(self) -> int:
        """The residual degrees of freedom of the null model."""
        return statistics.compute_null_df(self._model)

    @property
    def iter(self) -> int:
        """The number of IRLS iterations."""
        return self._model.solution.iteration_count

    @property
    def converged(self) -> bool:
        """Whether the iterations converged."""
        return FitWarning.UNCONVERGED not in self._model.solution.fit_warnings

    @property
    def theta(self) -> float | None:
        """The estimate of `glm_nb`, or None."""
        return self._model.solution.theta.estimate if self._model.solution.theta else None

    @property
    def se_theta(self) -> float | None:
        """The standard error of `theta`, which is R's ``SE.theta``, or None."""
        return self._model.solution.theta.standard_error if self._model.solution.theta else None

    @validate_call(replacements={"data": "For other rows, fit the formula to them."})
    def model_matrix(self) -> pd.DataFrame:
        """Return R's ``model.matrix(fit)``.

        Returns
        -------
        DataFrame
            One row per fitted row and one column per coefficient.

        Examples
        --------
        >>> from pyboot_cv import lm, load_dataset
        >>> list(lm("mpg ~ factor(origin)", load_dataset("Auto")).model_matrix())
        ['(Intercept)', 'factor(origin)2', 'factor(origin)3']
        """
        matrix = self._model.expand_factors().problem.x
        return pd.DataFrame(matrix, self._model.index, self._model.design.column_names, copy=True)

    @validate_call()
    def residuals(self, type: str | None = None) -> pd.Series:
        """Return the residuals.

        Parameters
        ----------
        type : {"deviance", "response", "pearson", "working"}, optional
            The default is ``"response"`` for `lm`, and otherwise ``"deviance"``.

        Returns
        -------
        Series
            One residual per fitted row.

        Examples
        --------
        >>> from pyboot_cv import glm
        >>> glm("y ~ 1", "poisson", {"y": [2, 6]}).residuals("pearson").round(3).tolist()
        [-1.0, 1.0]
        """
        default = "response" if self._model.is_linear else "deviance"
        return self._make_row_series(statistics.compute_residuals(self._model, default if type is None else type))

    @validate_call()
    def vcov(self, complete: bool = True) -> pd.DataFrame:
        """Return the covariance matrix of the coefficients.

        Parameters
        ----------
        complete : bool, default True
            Whether to include aliased coefficients, as NaN.

        Returns
        -------
        DataFrame
            The matrix, labeled with the coefficient names.

        Examples
        --------
        >>> from pyboot_cv import lm, load_dataset
        >>> lm("mpg ~ horsepower", load_dataset("Auto")).vcov().round(5)
                     (Intercept)  horsepower
        (Intercept)      0.51480    -0.00434
        horsepower      -0.00434     0.00004
        """
        model = self._model
        names, kept = model.design.column_names, model.solution.qr.kept_columns
        table = pd.DataFrame(statistics.compute_covariance(model, statistics.compute_dispersion(model)), names, names)
        return table if complete else table.iloc[kept, kept]

    @validate_call(not_ported="test trace")
    def confint(self, parm: ParameterSelection = None, level: float = 0.95, *, method: str = "profile") -> pd.DataFrame:
        """Compute R's ``confint``: t intervals for `lm`, and profile likelihood intervals otherwise.

        Parameters
        ----------
        parm : str, int or iterable of them, optional
            The names or zero-based indices of the coefficients. The default is all.
        level : float, default 0.95
            The confidence level.
        method : {"profile", "wald"}, default "profile"
            ``"wald"`` gives R's ``confint.default``, from the standard errors and a normal quantile.

        Returns
        -------
        DataFrame
            One row per coefficient, with R's column names. An aliased coefficient has NaN. A limit that the data does
            not bound, as under separation, is infinite.

        Examples
        --------
        >>> from pyboot_cv import glm, load_dataset
        >>> glm("r ~ stage + xray", "binomial", load_dataset("nodal")).confint("xray").round(3)
              2.5 %  97.5 %
        xray  0.588   3.463
        """
        return compute_confidence_intervals(self._model, parm, level, method)

    @validate_call(
        aliases={"se": "se_fit", "new": "newdata", "int": "interval"},
        replacements={"data": "Pass newdata. R ignores data= here, and predicts the fitted rows."},
        not_ported="dispersion terms na_action scale df pred_var weights rankdeficient",
    )
    def predict(
        self,
        newdata: Table | pd.Series | None = None,
        type: str = "link",
        se_fit: bool = False,
        interval: str | None = None,
        level: float = 0.95,
    ) -> pd.Series | pd.DataFrame:
        """Predict the fitted rows or new rows, including offsets. Incomplete rows get NaN.

        Parameters
        ----------
        newdata : DataFrame, dict or Series, optional
            A table, a dict of columns, or a single row. The default is the fitted rows.
        type : {"link", "response", "terms"}, default "link"
            ``"response"`` gives means or probabilities, and ``"terms"`` every term's contribution to the link. As in R,
            ``type`` and ``interval`` may be abbreviated.
        se_fit : bool, default False
            Whether to add standard errors. ``se`` is an alias.
        interval : {"confidence", "prediction"}, optional
            The interval to add, for a linear model.
        level : float, default 0.95
            The confidence level of ``interval``.

        Returns
        -------
        Series or DataFrame
            The predictions, or with ``se_fit`` or ``interval`` the columns ``fit``, ``lwr``, ``upr`` and ``se_fit``.

        Examples
        --------
        >>> from pyboot_cv import lm, load_dataset
        >>> fit = lm("mpg ~ horsepower", load_dataset("Auto"))
        >>> fit.predict({"horsepower": [98]}, interval="confidence").round(3)
              fit     lwr     upr
        0  24.467  23.973  24.961
        """
        return predict(self._model, newdata, type, se_fit, interval, level)

    @validate_call(not_ported="correlation symbolic_cor")
    def summary(self, dispersion: float | None = None) -> Summary:
        """Compute R's ``summary(fit)``.

        Parameters
        ----------
        dispersion : float, optional
            A known dispersion for a glm. The coefficients then get z tests.

        Returns
        -------
        Summary
            The coefficient table and measures of fit, which print as in R.

        Examples
        --------
        >>> from pyboot_cv import lm, load_dataset
        >>> round(lm("mpg ~ horsepower", load_dataset("Auto")).summary().r_squared, 4)
        0.6059
        """
        return build_summary(self._model, self.call, dispersion)

    @validate_call(
        replacements={"main": "Set titles on the axes that are returned.", "ask": "All the plots go on one figure."},
        not_ported="caption panel sub_caption labels_id qqline cook_levels add_smooth col pch cex",
    )
    def plot(
        self, which: int | Iterable[int] = (1, 2, 3, 5), *, id_n: int = 3, axes: Axes | Iterable[Axes] | None = None
    ) -> list[Axes]:
        """Draw the diagnostic plots of R's ``plot(fit)``. This requires matplotlib.

        Parameters
        ----------
        which : int or iterable of int, default (1, 2, 3, 5)
            R's plot numbers: 1 residuals against fitted values, 2 Q-Q plot, 3 scale-location, 4 Cook's distances, 5
            residuals against leverage, 6 Cook's distances against leverage.
        id_n : int, default 3
            The number of extreme rows to annotate with their index labels.
        axes : Axes or iterable of Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        list of Axes
            The axes, one per plot.

        Examples
        --------
        >>> from pyboot_cv import lm, load_dataset
        >>> [ax.get_title() for ax in lm("mpg ~ horsepower", load_dataset("Auto")).plot()]
        ['Residuals vs Fitted', 'Q-Q Residuals', 'Scale-Location', 'Residuals vs Leverage']
        """
        return plot_fit(self._model, which, id_n, axes)

    @validate_call()
    def to_statsmodels(self) -> Any:
        """Refit the model in statsmodels, on R's model matrix without its aliased columns.

        Returns
        -------
        statsmodels results
            The fitted results.

        Examples
        --------
        >>> from pyboot_cv import lm, load_dataset
        >>> lm("mpg ~ horsepower", load_dataset("Auto")).to_statsmodels().params.round(3).tolist()
        [39.936, -0.158]
        """
        return refit_in_statsmodels(self._model, self)
