"""``cv_glmnet`` and its result."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from pyboot_cv.cross_validation.folds import encode_labels
from pyboot_cv.cross_validation.splitting import select_model_rows
from pyboot_cv.formula.names import FormulaSource
from pyboot_cv.models.glmnet.fit import PREDICT_ALIASES, GlmnetFit, format_call_line, format_zapped_table
from pyboot_cv.models.glmnet.fitting import ARGUMENT_ALIASES, format_glmnet_call, glmnet
from pyboot_cv.models.glmnet.plots import compute_log_lambda_axis, draw_count_axis
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.protocols.matrix_task import MatrixTask
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.printing import Printout
from pyboot_cv.rcompat.random_stream import Seed, use_seed
from pyboot_cv.tuning.glmnet_curve import MIN_FOLD_COUNT, ErrorCurve, TuningSettings, compute_error_curve, tune_fold
from pyboot_cv.tuning.glmnet_measures import MEASURE_NAMES
from pyboot_cv.utils.arrays import Ints, make_read_only_view
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError, validate_integer
from pyboot_cv.utils.plotting import get_or_create_axes
from pyboot_cv.utils.validation import validate_boolean, validate_call

_DEFAULT_FOLD_COUNT = 10
_PRINTED_DIGITS = 4


def _match_selection(s: str) -> str:
    return match_choice("s", s.replace("_", ".") if isinstance(s, str) else s, ("lambda.1se", "lambda.min"))


class CvGlmnet(Printout):
    """The result of `cv_glmnet`. Its arrays have an entry for each lambda.

    Attributes
    ----------
    lambda_ : ndarray
        The lambdas of the fit to all rows, in descending order.
    cvm, cvsd, cvup, cvlo : ndarray
        The mean of the measure called ``name``, its standard error, and the mean plus and minus that.
    nzero : ndarray
        The number of nonzero coefficients.
    lambda_min, lambda_1se : float
        The lambda with the best ``cvm``, and the largest lambda within one standard error of that.
    index : dict
        Their indices in ``lambda_``, from 0, under ``"min"`` and ``"1se"``.
    foldid : pandas.Series
        Each row's fold, from 1.
    glmnet_fit : GlmnetFit
        The fit to all rows.

    Examples
    --------
    >>> from pyboot_cv import cv_glmnet, load_dataset
    >>> cv_glmnet("Salary ~ .", data=load_dataset("Hitters"), seed=1).index
    {'min': 53, '1se': 14}
    """

    def __init__(self, fit: GlmnetFit, curve: ErrorCurve, settings: TuningSettings, foldid: Ints, call: str) -> None:
        self.glmnet_fit, self._settings, self.call = fit, settings, call
        self.lambda_, self.nzero = fit.lambda_, fit.df
        self.cvm, self.cvsd = make_read_only_view(curve.means), make_read_only_view(curve.standard_errors)
        self.cvup, self.cvlo = self.cvm + self.cvsd, self.cvm - self.cvsd
        self.name = MEASURE_NAMES[fit._model.problem.settings.family][curve.measure]
        self.index = {rule.removeprefix("lambda."): index for rule, index in curve.selected_indices.items()}
        self.lambda_min, self.lambda_1se = (float(self.lambda_[self.index[rule]]) for rule in ("min", "1se"))
        self.foldid = pd.Series(foldid, fit._model.predictors.frame.index, name="foldid")

    def _resolve_lambda(self, s: ArrayLike | str | None) -> Any:
        if s is not None and not isinstance(s, str):
            return s
        selection = self._settings.selection if s is None else _match_selection(s)
        return self.lambda_min if selection == "lambda.min" else self.lambda_1se

    @validate_call()
    def coef(self, s: ArrayLike | str | None = None, **arguments: Any) -> pd.Series | pd.DataFrame:
        """Return the coefficients of the fit to all rows. The arguments are those of `predict`.

        Examples
        --------
        >>> from pyboot_cv import cv_glmnet, load_dataset
        >>> fit = cv_glmnet("Salary ~ .", data=load_dataset("Hitters"), seed=1)
        >>> int((fit.coef() != 0).sum()), int((fit.coef("lambda.min") != 0).sum())
        (7, 16)
        """
        return self.glmnet_fit.coef(self._resolve_lambda(s), **arguments)

    @validate_call(aliases=PREDICT_ALIASES)
    def predict(
        self,
        newx: Table | ArrayLike | None = None,
        s: ArrayLike | str | None = None,
        type: str = "link",
        **arguments: Any,
    ) -> Any:
        """Predict with the fit to all rows.

        Parameters
        ----------
        s
            ``"lambda.1se"``, ``"lambda.min"``, or numbers. The default is the ``s`` of `cv_glmnet`, ``"lambda.1se"``.
        newx, type, **arguments
            As in `GlmnetFit.predict`.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A Series for one lambda, and otherwise a column for each.
        """
        return self.glmnet_fit.predict(newx, self._resolve_lambda(s), type, **arguments)

    @validate_call()
    def plot(self, sign_lambda: int = -1, ax: Axes | None = None) -> Axes:
        """Draw the curve with its standard errors, and dotted lines at ``lambda_min`` and ``lambda_1se``.

        Parameters
        ----------
        sign_lambda, ax
            As in `GlmnetFit.plot`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        positions, axis_label = compute_log_lambda_axis(self.lambda_, sign_lambda)
        (ax,) = get_or_create_axes(ax)
        ax.errorbar(positions, self.cvm, self.cvsd, fmt="o", color="red", markersize=3, ecolor="darkgrey", capsize=2)
        for index in self.index.values():
            ax.axvline(positions[index], color="black", linestyle=":")
        ax.set(xlabel=axis_label, ylabel=self.name)
        draw_count_axis(ax, positions, self.nzero)
        return ax

    def bind_data(self, data: Any) -> MatrixTask:
        """Bind the model to ``data`` for cross-validation, in which each fold chooses its own lambda."""
        model = self.glmnet_fit._model
        fit_matrix = partial(tune_fold, model, self._settings)
        return MatrixTask.bind(model.predictors, model.response, data, "cv_glmnet", fit_matrix)

    def build_predictor(self) -> FitPredictor:
        """Describe the fit at its selected lambda, for `Procedure`."""
        return self.glmnet_fit.build_predictor(self._resolve_lambda(None))

    def __str__(self) -> str:
        indices = np.array(list(self.index.values()))
        columns = {
            "Lambda": self.lambda_[indices],
            "Index": indices + 1,
            "Measure": self.cvm[indices],
            "SE": self.cvsd[indices],
            "Nonzero": self.nzero[indices],
        }
        table = format_zapped_table(list(self.index), columns, _PRINTED_DIGITS)
        return f"{format_call_line(self.call)}\n\nMeasure: {self.name}\n\n{table}"


@validate_call(
    aliases=ARGUMENT_ALIASES, replacements={"parallel": "Pass n_jobs."}, not_ported="alignment keep gamma relax"
)
def cv_glmnet(
    x: FormulaSource | Table | ArrayLike,
    y: Table | ArrayLike | None = None,
    family: str = "gaussian",
    *,
    type_measure: str = "default",
    nfolds: int | None = None,
    foldid: ArrayLike | None = None,
    grouped: bool = True,
    s: str = "lambda.1se",
    seed: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **arguments: Any,
) -> CvGlmnet:
    """Choose the lambda of `glmnet` by cross-validation, as R's ``cv.glmnet`` does.

    A formula's model matrix is built once, from all rows, as it is in R.

    Parameters
    ----------
    x, y, family, **arguments
        As in `glmnet`.
    type_measure
        ``"deviance"``, ``"mse"`` or ``"mae"``, and for the binomial family also ``"class"`` or ``"auc"``. The default
        is ``"mse"`` for the Gaussian family, and otherwise the deviance.
    nfolds, foldid
        The number of folds to draw, 10 by default, or each row's fold label.
    grouped
        Whether the standard error is that of the folds' means. Otherwise it is that of the rows' losses.
    s
        The lambda at which the result predicts by default, and in `cross_validate`: ``"lambda.1se"`` or
        ``"lambda.min"``.
    seed, n_jobs, progress
        As in `cv_glm`.

    Returns
    -------
    CvGlmnet

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> fit = cv_glmnet("Salary ~ .", data=load_dataset("Hitters"), seed=1)
    >>> round(fit.lambda_min, 2), round(fit.lambda_1se, 2)
    (1.84, 69.4)
    """
    if seed is not None and foldid is not None:
        raise PybootError("seed would do nothing, since foldid fixes the folds. Pass only one of them.")
    fold_count = _DEFAULT_FOLD_COUNT if nfolds is None else validate_integer("nfolds", nfolds, MIN_FOLD_COUNT)
    with use_seed(seed), Workers(n_jobs, progress) as workers:
        fit = glmnet(x, y, family, **arguments)
        predictors, problem = fit._model.predictors, fit._model.problem
        fold_codes = None
        if foldid is not None:
            row_selection = RowSelection(pd.DataFrame(index=predictors.frame.data_index), predictors.frame.rows)
            fold_codes = encode_labels("foldid", select_model_rows("foldid", foldid, row_selection), fit.nobs)[0]
        measure = _match_measure(type_measure, problem.settings.family)
        settings = TuningSettings(
            min(fold_count, fit.nobs), fold_codes, measure, validate_boolean("grouped", grouped), _match_selection(s)
        )
        folds = settings.build_folds(fit.nobs)
        curve = compute_error_curve(problem, fit._model.response, fit.lambda_, folds, settings, workers)

    # R lists the arguments of cv.glmnet itself before those that it passes on.
    call_arguments = {name: arguments.get(name) for name in ("weights", "offset", "lambda_")} | {
        "type_measure": None if type_measure == "default" else type_measure,
        "nfolds": nfolds,
        "foldid": foldid,
        "grouped": None if grouped else False,
        "family": None if family == "gaussian" else family,
    }
    call_arguments |= {name: value for name, value in arguments.items() if name not in ("data", "env")}
    call = format_glmnet_call("cv.glmnet", predictors, x, arguments.get("data", y), call_arguments)
    return CvGlmnet(fit, curve, settings, folds.labels[folds.fold_of_row], call)


def _match_measure(type_measure: str, family: str) -> str:
    measures = tuple(MEASURE_NAMES[family])
    measure = match_choice(f"type_measure for family={family!r}", type_measure, ("default", *measures))
    return measures[0] if measure == "default" else measure
