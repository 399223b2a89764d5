"""The result of `pcr` and `plsr`."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.formula.predictors import PredictorMatrix
from pyboot_cv.models.components.solvers import ComponentPath, ComponentProblem
from pyboot_cv.models.components.task import fit_fold_with_all_components
from pyboot_cv.protocols.matrix_task import MatrixTask, build_matrix_predictor
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.printing import Printout, format_numbers, format_table, wrap_call
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError, format_value
from pyboot_cv.utils.plotting import escape_label, get_or_create_axes
from pyboot_cv.utils.validation import validate_boolean, validate_call

_TITLES = {
    "pcr": "Principal component regression, fitted with the singular value decomposition algorithm.",
    "plsr": "Partial least squares regression, fitted with the kernel algorithm.",
}
_R_METHOD_NAMES = {"pcr": "svdpc", "plsr": "kernelpls"}
_PRINTED_DIGITS = 4


class SegmentValidation(NamedTuple):
    """The cross-validated MSEP and its adjusted value, from 1 component. ``segments`` hold row indices from 0."""

    segments: list[Ints]
    segment_type: str
    errors: Floats
    adjusted_errors: Floats

    @property
    def description(self) -> str:
        """R's sentence about the segments."""
        return f"Cross-validated using {len(self.segments)} {self.segment_type} segments."


@dataclass(frozen=True, repr=False)
class ComponentSummary(Printout):
    """The text that R's ``summary`` prints for a component regression.

    Attributes
    ----------
    text : str
        Its tables are the fit's ``rmsep`` and ``compute_explained_variance``.

    Examples
    --------
    >>> from pyboot_cv import load_dataset, pcr
    >>> pcr("mpg ~ .", load_dataset("mtcars"), ncomp=2).summary().text.splitlines()[-1]
    'mpg    74.49    74.83'
    """

    text: str

    def __str__(self) -> str:
        return self.text


class ComponentFit(Printout):
    """The models with 1 to ``ncomp`` components that `pcr` or `plsr` returns.

    Attributes
    ----------
    ncomp : int
        The largest number of components. `cross_validate` and `Procedure` use that model.
    msep, rmsep, r2 : pandas.DataFrame
        A column for each number of components from 0. The rows are ``CV`` and ``adjCV``, or ``train`` without
        validation. ``r2`` has no ``adjCV``.
    variance_explained : pandas.DataFrame
        The cumulative percentages of the variance of ``X`` and of the response that the components explain.
    scores, loadings : pandas.DataFrame
        A column for each component. The sign of a principal component is arbitrary.
    segments : list of ndarray, or None
        The indices, from 0, of the rows that each segment holds out.
    call : str
        The call, in R's syntax.

    Examples
    --------
    >>> from pyboot_cv import load_dataset, plsr
    >>> fit = plsr("mpg ~ .", load_dataset("mtcars"), ncomp=3, validation="LOO")
    >>> fit.rmsep.loc["CV"].round(3).tolist()
    [6.123, 3.209, 3.277, 3.016]
    """

    def __init__(
        self,
        predictors: PredictorMatrix,
        response: Response,
        problem: ComponentProblem,
        path: ComponentPath,
        validation: SegmentValidation | None,
        call: str,
    ) -> None:
        self._predictors, self._response, self._problem, self._path = predictors, response, problem, path
        self._validation, self.call, self.ncomp = validation, call, problem.component_count
        self.segments = None if validation is None else validation.segments

    def _compute_training_errors(self) -> Floats:
        y = self._problem.y
        return np.append(y.var(), ((self._path.predict(self._problem.x) - y[:, None]) ** 2).mean(axis=0))

    @property
    def msep(self) -> pd.DataFrame:
        """The mean squared errors of prediction."""
        y, validation = self._problem.y, self._validation
        if validation is None:
            errors = {"train": self._compute_training_errors()}
        else:
            # R reports the leave-one-out error of the mean, whatever the segments.
            null_error = y.var(ddof=1) * len(y) / (len(y) - 1)
            errors = {
                "CV": np.append(null_error, validation.errors),
                "adjCV": np.append(null_error, validation.adjusted_errors),
            }
        return pd.DataFrame(np.array(list(errors.values())), list(errors), pd.RangeIndex(self.ncomp + 1, name="ncomp"))

    @property
    def rmsep(self) -> pd.DataFrame:
        """The square roots of ``msep``."""
        return self.msep**0.5

    @property
    def r2(self) -> pd.DataFrame:
        """One minus ``msep`` over the variance of the response."""
        return 1 - self.msep.iloc[:1] / self._problem.y.var()

    @property
    def variance_explained(self) -> pd.DataFrame:
        """The cumulative percentages of variance explained, in the training rows."""
        path, errors = self._path, self._compute_training_errors()
        x_fractions = np.cumsum(path.score_squares * (path.loadings**2).sum(axis=0)) / path.total_squares
        fractions = np.array([x_fractions, 1 - errors[1:] / errors[0]])
        return pd.DataFrame(100 * fractions, ["X", self._response.name], pd.RangeIndex(1, self.ncomp + 1, name="ncomp"))

    @property
    def scores(self) -> pd.DataFrame:
        """The values of the components in the fitted rows."""
        path = self._path
        scores = (self._problem.x - path.centers) / path.scales @ path.projection
        return pd.DataFrame(scores, self._predictors.frame.index, self._component_names)

    @property
    def loadings(self) -> pd.DataFrame:
        """The loadings of the predictors."""
        return pd.DataFrame(self._path.loadings, self._predictors.names, self._component_names, copy=True)

    @property
    def _component_names(self) -> list[str]:
        return [f"Comp {number + 1}" for number in range(self.ncomp)]

    def _select_models(self, values: Floats, index: Any, ncomp: Any) -> pd.Series | pd.DataFrame:
        numbers = to_vector(ncomp, "ncomp").as_numbers("ncomp")
        if not np.isin(numbers, np.arange(1, self.ncomp + 1)).all():
            raise PybootError(f"ncomp must be whole numbers from 1 to {self.ncomp}, but it is {format_value(ncomp)}.")
        counts = numbers.astype(int)
        if np.ndim(ncomp) == 0:
            return pd.Series(values[:, counts[0] - 1], index)
        return pd.DataFrame(values[:, counts - 1], index, pd.Index(counts, name="ncomp"))

    @validate_call(not_ported="comps")
    def coef(self, ncomp: ArrayLike | None = None, intercept: bool = False) -> pd.Series | pd.DataFrame:
        """Return the coefficients. As in R, with ``scale=True`` they are those of the scaled predictors.

        Parameters
        ----------
        ncomp
            One or more numbers of components. The default is the largest.
        intercept
            Whether to put the intercept first.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A Series for one number of components, and otherwise a column for each.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, plsr
        >>> plsr("mpg ~ wt + hp", load_dataset("mtcars")).coef(intercept=True).round(3).tolist()
        [37.227, -3.878, -0.032]
        """
        path, names = self._path, self._predictors.names
        values = path.coefficients
        if validate_boolean("intercept", intercept):
            values = np.vstack([path.y_mean - (path.centers / path.scales) @ values, values])
            names = ["(Intercept)", *names]
        return self._select_models(values, names, self.ncomp if ncomp is None else ncomp)

    @validate_call(aliases={"new": "newdata"}, not_ported="comps type na_action")
    def predict(
        self, newdata: Table | ArrayLike | None = None, ncomp: ArrayLike | None = None
    ) -> pd.Series | pd.DataFrame:
        """Predict the response.

        Parameters
        ----------
        newdata
            A table of the formula's variables, or their model matrix without an intercept column. The default is
            the fitted rows.
        ncomp
            One or more numbers of components. The default is all from 1, as in R.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A Series for one number of components, and otherwise a column for each.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, plsr
        >>> plsr("mpg ~ wt + hp", load_dataset("mtcars")).predict({"wt": 3, "hp": 100}, ncomp=2).round(2).tolist()
        [22.42]
        """
        x, index = self._predictors.build_new_matrix("newdata", newdata)
        return self._select_models(self._path.predict(x), index, range(1, self.ncomp + 1) if ncomp is None else ncomp)

    @validate_call()
    def summary(self) -> ComponentSummary:
        """Return R's summary: the cross-validated RMSEP, and the percentages of variance explained."""
        row_count, column_count = self._problem.x.shape
        lines = [
            f"Data: \tX dimension: {row_count} {column_count}",
            f"\tY dimension: {row_count} 1",
            f"Fit method: {_R_METHOD_NAMES[self._problem.method]}",
            f"Number of components considered: {self.ncomp}",
        ]
        if self._validation is not None:
            lines += ["", "VALIDATION: RMSEP", self._validation.description, _format_by_component(self.rmsep), ""]
        lines += ["TRAINING: % variance explained", _format_by_component(self.variance_explained)]
        if incomplete_count := self._predictors.frame.incomplete_count:
            lines.append(f"({incomplete_count} observations deleted due to missingness)")
        return ComponentSummary("\n".join(lines))

    @validate_call()
    def validationplot(self, val_type: str = "RMSEP", ax: Axes | None = None) -> Axes:
        """Draw the validation statistic against the number of components. ``plot`` is the same method.

        Parameters
        ----------
        val_type
            ``"RMSEP"``, ``"MSEP"`` or ``"R2"``.
        ax
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        statistic = match_choice("val_type", val_type, ("RMSEP", "MSEP", "R2"))
        table = getattr(self, statistic.lower())
        (ax,) = get_or_create_axes(ax)
        for (estimate, values), style in zip(table.iterrows(), ("k-", "r--"), strict=False):
            ax.plot(table.columns, values, style, label=estimate)
        ax.set(xlabel="number of components", ylabel=statistic, title=escape_label(self._response.name))
        ax.locator_params(axis="x", integer=True)
        ax.legend()
        return ax

    plot = validationplot

    def bind_data(self, data: Any) -> MatrixTask:
        """Bind the model with ``ncomp`` components to ``data``, for cross-validation."""
        fit_matrix = partial(fit_fold_with_all_components, self._problem, self._predictors.names)
        return MatrixTask.bind(self._predictors, self._response, data, self._problem.method, fit_matrix)

    def build_predictor(self) -> FitPredictor:
        """Describe the model with ``ncomp`` components, for `Procedure`."""

        def predict(new_rows: pd.DataFrame) -> Predictions:
            return Predictions(self.predict(new_rows, self.ncomp).to_numpy())

        return build_matrix_predictor(self._predictors, self._response, predict, self.coef())

    def __str__(self) -> str:
        validation = [] if self._validation is None else [self._validation.description]
        call = wrap_call(self.call).replace("\n", "")
        return "\n".join([_TITLES[self._problem.method], *validation, "Call:", call])


def _format_by_component(table: pd.DataFrame) -> str:
    """Format a table whose columns are numbers of components, with R's gap of two spaces between columns."""
    cells = {
        f" {count} comps" if count else " (Intercept)": [f" {text}" for text in format_numbers(values, _PRINTED_DIGITS)]
        for count, values in zip(table.columns, table.to_numpy().T, strict=True)
    }
    return format_table(list(table.index), cells)
