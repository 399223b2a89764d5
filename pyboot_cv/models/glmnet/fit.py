"""The result of `glmnet`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.formula.expression import Expression
from pyboot_cv.formula.predictors import convert_matrix
from pyboot_cv.models.glmnet.arguments import GlmnetModel, convert_lambdas
from pyboot_cv.models.glmnet.path import CoefficientPath, compute_means
from pyboot_cv.models.glmnet.plots import plot_paths
from pyboot_cv.models.glmnet.task import build_predictions, fit_fold_at_lambda
from pyboot_cv.protocols.matrix_task import MatrixTask, build_matrix_predictor
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.coefficient_tables import zap_small
from pyboot_cv.rcompat.printing import Printout, format_numbers, format_table, wrap_call
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils.arrays import Floats, Ints, make_read_only_view
from pyboot_cv.utils.data_frames import Table, as_new_rows, check_alignment
from pyboot_cv.utils.errors import PybootError, format_count, format_value
from pyboot_cv.utils.validation import validate_boolean, validate_call

PREDICT_ALIASES = {"newdata": "newx", "new": "newx"}
_PREDICTION_TYPES = ("link", "response", "coefficients", "nonzero", "class")
# R rounds lambda to 4 significant digits, then prints the table with 5.
_LAMBDA_DIGITS, _TABLE_DIGITS = 4, 5


class GlmnetFit(Printout):
    """The elastic-net path that `glmnet` returns. Its arrays have an entry for each lambda.

    Attributes
    ----------
    lambda_ : ndarray
        The lambdas, in descending order.
    a0 : ndarray
        The intercepts.
    beta : pandas.DataFrame
        The other coefficients, with a column for each lambda.
    df : ndarray
        The number of nonzero coefficients.
    dev_ratio : ndarray
        The fraction of the null deviance ``nulldev`` that is explained.
    npasses, nobs : int
        The number of passes of coordinate descent, and of rows.
    call : str
        The call, in R's syntax.

    Examples
    --------
    >>> from pyboot_cv import glmnet, load_dataset
    >>> glmnet("mpg ~ .", data=load_dataset("mtcars"), nlambda=5).df.tolist()
    [0, 6, 9, 10, 10]
    """

    def __init__(self, model: GlmnetModel, path: CoefficientPath, call: str) -> None:
        self._model, self._path, self.call = model, path, call
        self.lambda_ = make_read_only_view(path.lambdas)
        # A row of active_coefficients holds the intercept, then the slopes that are nonzero at any lambda.
        self.a0 = make_read_only_view(path.active_coefficients[:, 0])
        self.df: Ints = make_read_only_view(np.count_nonzero(path.active_coefficients[:, 1:], axis=1))
        self.dev_ratio, self.nulldev = make_read_only_view(path.deviance_ratios), path.null_deviance
        self.npasses, self.nobs = path.pass_count, len(model.problem.y)

    @property
    def beta(self) -> pd.DataFrame:
        """The coefficients without the intercept, with a column for each lambda."""
        columns = pd.Index(self.lambda_, name="lambda")
        return pd.DataFrame(self._path.coefficients[:, 1:].T, self._model.predictors.names, columns, copy=True)

    @validate_call()
    def coef(
        self, s: ArrayLike | None = None, exact: bool = False, *, x: Any = None, y: Any = None
    ) -> pd.Series | pd.DataFrame:
        """Return the coefficients, with the intercept first. The arguments and the shape are those of `predict`.

        Examples
        --------
        >>> from pyboot_cv import glmnet, load_dataset
        >>> glmnet("mpg ~ wt + hp", data=load_dataset("mtcars")).coef(s=1).round(3).tolist()
        [33.904, -3.252, -0.023]
        """
        return self.predict(None, s, "coefficients", exact, x=x, y=y)

    @validate_call(aliases=PREDICT_ALIASES)
    def predict(
        self,
        newx: Table | ArrayLike | None = None,
        s: ArrayLike | None = None,
        type: str = "link",
        exact: bool = False,
        newoffset: ArrayLike | None = None,
        *,
        x: Any = None,
        y: Any = None,
    ) -> Any:
        """Predict at the lambdas ``s``, as R's ``predict.glmnet`` does.

        Parameters
        ----------
        newx
            Rows like ``x``, or a table of the formula's variables. A DataFrame's columns are matched by name. The
            default is the fitted rows.
        s
            One or more lambdas. The default is all of the path's.
        type
            ``"link"``, ``"response"``, ``"class"``, ``"coefficients"``, or ``"nonzero"``, which gives the indices of
            the columns with nonzero coefficients, from 0.
        exact
            Whether to fit the path again with ``s`` among its lambdas. Otherwise coefficients are interpolated.
        newoffset
            The offset of ``newx``. An offset that was passed as R text is evaluated on ``newx`` by default.
        x, y
            R needs the fitted data again for ``exact``. Here they are optional, and only checked.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A Series for one lambda, and otherwise a column for each. ``"nonzero"`` gives an array, or a list of them.

        Examples
        --------
        >>> from pyboot_cv import glmnet, load_dataset
        >>> fit = glmnet("mpg ~ wt + hp", data=load_dataset("mtcars"))
        >>> fit.predict({"wt": [2, 4], "hp": [100, 200]}, s=1).round(2).tolist()
        [25.12, 16.33]
        """
        prediction_type = match_choice("type", type, _PREDICTION_TYPES)
        if isinstance(s, str):
            raise PybootError(f"s must be numeric, but it is {s!r}. Only a result of cv_glmnet selects a lambda.")
        lambdas = self.lambda_ if s is None else convert_lambdas("s", s)
        is_single = len(lambdas) == 1 and (s is None or np.ndim(s) == 0)
        self._validate_fitted_data(x, y)
        path = self._refit_with_lambdas(lambdas) if validate_boolean("exact", exact) else self._path
        if prediction_type == "nonzero":
            indices = [np.flatnonzero(row[1:]) for row in path.interpolate(lambdas)]
            return indices[0] if is_single else indices
        if prediction_type == "coefficients":
            values, index = path.interpolate(lambdas).T, pd.Index(["(Intercept)", *self._model.predictors.names])
        else:
            matrix, index = self._model.predictors.build_new_matrix("newx", newx)
            is_missing = np.isnan(matrix)
            eta = path.predict(np.where(is_missing, 0, matrix), lambdas)
            if is_missing.any():
                # As in R, a missing value does not matter where its coefficient is zero.
                is_nonzero = path.interpolate(lambdas)[:, 1:] != 0
                eta[is_missing @ is_nonzero.T] = np.nan
            eta += self._build_new_offset(newx, newoffset, index)[:, None]
            values = self._convert_linear_predictors(eta, prediction_type)
        if is_single:
            return pd.Series(values[:, 0], index)
        return pd.DataFrame(values, index, pd.Index(lambdas, name="lambda"))

    def _validate_fitted_data(self, x: Any, y: Any) -> None:
        problem = self._model.problem
        if x is not None and not np.array_equal(convert_matrix("x", x).values, problem.x):
            raise PybootError("x is not the matrix that was fitted. Omit x and y, or call glmnet on the new data.")
        if y is not None and problem.settings.family != "binomial":
            if not np.array_equal(to_vector(y, "y").values.ravel(), problem.y):
                raise PybootError("y is not the response that was fitted. Omit x and y, or call glmnet on it.")

    def _refit_with_lambdas(self, lambdas: Floats) -> CoefficientPath:
        if np.isin(lambdas, self.lambda_).all():
            return self._path
        problem = self._model.problem
        descending_lambdas = np.union1d(lambdas[np.isfinite(lambdas)], self.lambda_)[::-1].copy()
        return replace(problem, settings=replace(problem.settings, lambdas=descending_lambdas)).fit_path()

    def _build_new_offset(self, newx: Any, newoffset: Any, index: pd.Index) -> Floats:
        frame = self._model.predictors.frame
        if newoffset is not None:
            if not frame.offsets:
                raise PybootError("newoffset was passed, but the fit has no offset. Omit it, or fit with offset=.")
            check_alignment("newoffset", newoffset, index)
            offset = to_vector(newoffset, "newoffset").as_numbers("newoffset")
            if offset.size != len(index):
                raise PybootError(
                    f"newoffset has {format_count(offset.size, 'value')} for {format_count(len(index), 'row')}."
                )
            return offset.ravel()
        if newx is None:
            return self._model.problem.offset
        expressions = [offset for offset in frame.offsets if isinstance(offset, Expression)]
        if len(expressions) < len(frame.offsets) or (expressions and isinstance(newx, np.ndarray | list)):
            raise PybootError("The fit has an offset, so new rows need one too. Pass newoffset.")
        return sum(
            (offset.evaluate_new_data(as_new_rows(newx)).values.ravel() for offset in expressions), np.zeros(len(index))
        )

    def _convert_linear_predictors(self, eta: Floats, prediction_type: str) -> np.ndarray:
        family, response = self._model.problem.settings.family, self._model.response
        if prediction_type != "class":
            return compute_means(family, eta) if prediction_type == "response" else eta
        if family != "binomial":
            raise PybootError(f"type='class' needs family='binomial', but the fit's family is {format_value(family)}.")
        codes = (eta > 0).astype(int)
        if self._model.predictors.frame.response.value.kind == "logical":
            labels = eta > 0
        else:
            labels = response.decode_labels(codes) if response.classes else codes
        return np.where(np.isnan(eta), np.nan, labels.astype(object)) if np.isnan(eta).any() else labels

    @validate_call()
    def plot(self, xvar: str = "lambda", label: bool = False, sign_lambda: int = -1, ax: Axes | None = None) -> Axes:
        """Draw the coefficient paths, with the number of nonzero coefficients along the top.

        Parameters
        ----------
        xvar
            The horizontal axis: ``"lambda"``, the L1 ``"norm"``, or ``"dev"``, the fraction of deviance explained.
        label
            Whether to write each column's name at the end of its line.
        sign_lambda
            -1 draws against -log(lambda), as glmnet 5 does, and 1 against log(lambda).
        ax
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plot_paths(
            self._path, self._model.predictors.names, xvar, validate_boolean("label", label), sign_lambda, ax
        )

    def _get_only_lambda(self) -> float:
        if len(self.lambda_) > 1:
            raise PybootError(
                f"This glmnet fit has {len(self.lambda_):,} lambdas, so it has no single prediction for a row. "
                "Fit with one, as in lambda_=0.1, or use cv_glmnet, which chooses one in each fold."
            )
        return float(self.lambda_[0])

    def bind_data(self, data: Any) -> MatrixTask:
        """Bind a fit with one lambda to ``data``, for cross-validation."""
        model = self._model
        fit_matrix = partial(fit_fold_at_lambda, model, self._get_only_lambda())
        return MatrixTask.bind(model.predictors, model.response, data, "glmnet", fit_matrix)

    def build_predictor(self, s: float | None = None) -> FitPredictor:
        """Return the predictor at the lambda ``s``, or at its only one, for `Procedure`."""
        model = self._model
        lambda_ = self._get_only_lambda() if s is None else s

        def predict(new_rows: pd.DataFrame) -> Predictions:
            means = self.predict(new_rows, lambda_, "response").to_numpy()
            return build_predictions(model.problem.settings.family, means)

        return build_matrix_predictor(model.predictors, model.response, predict, self.coef(lambda_))

    def __str__(self) -> str:
        lambdas = np.array([float(f"{value:.{_LAMBDA_DIGITS}g}") for value in self.lambda_])
        columns = {"Df": self.df, "%Dev": np.round(100 * self.dev_ratio, 2), "Lambda": lambdas}
        table = format_zapped_table([str(number + 1) for number in range(len(lambdas))], columns, _TABLE_DIGITS)
        return f"{format_call_line(self.call)}\n\n{table}"


def format_zapped_table(rows: list[str], columns: dict[str, Any], digits: int) -> str:
    """Format a table of glmnet's printouts, in which each column's largest value sets its rounding."""
    cells = {name: format_numbers(zap_small(values.astype(float), digits), digits) for name, values in columns.items()}
    return format_table(rows, cells)


def format_call_line(call: str) -> str:
    """Return the first line of glmnet's printouts, which joins the lines of R's wrapped call with spaces."""
    return "Call:  " + wrap_call(call).replace("\n", " ")
