"""The result of ``regsubsets``: the best model of every size, with its criteria and predictions."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from pyboot_cv.formula.design import Design
from pyboot_cv.formula.frame import ModelFrame
from pyboot_cv.linalg.qr import factorize_qr
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.task import build_glm_predictor
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.rcompat.printing import Printout, format_named_vector, format_numbers, format_table
from pyboot_cv.utils.arrays import EPS, Floats, Ints
from pyboot_cv.utils.data_frames import Table, as_new_rows
from pyboot_cv.utils.errors import PybootError, format_count, format_value, validate_integer
from pyboot_cv.utils.plotting import escape_label, get_or_create_axes
from pyboot_cv.utils.validation import validate_call

type SubsetSize = int | Literal["bic", "cp", "adjr2"]


@dataclass(frozen=True, repr=False, eq=False)
class SubsetsSummary(Printout):
    """R's ``summary`` of `regsubsets`, indexed by size from 1.

    Attributes
    ----------
    heading : str
        The printout of the search.
    which : DataFrame of bool
        The columns of every model.
    rss, rsq, adjr2, cp, bic : Series
        The criteria. As in leaps, ``bic`` is relative to the model without predictors.

    Examples
    --------
    >>> from pyboot_cv import load_dataset, regsubsets
    >>> subsets = regsubsets("mpg ~ .", load_dataset("mtcars"))
    >>> int(subsets.summary().cp.idxmin())
    3
    """

    heading: str
    which: pd.DataFrame
    rss: pd.Series
    rsq: pd.Series
    adjr2: pd.Series
    cp: pd.Series
    bic: pd.Series

    def __str__(self) -> str:
        selection = self.which.drop(columns="(Intercept)", errors="ignore")
        cells = {
            name.ljust(3): [('"*"' if is_selected else '" "').ljust(len(name)) for is_selected in selection[name]]
            for name in selection
        }
        return f"{self.heading}\n{format_table([f'{size}  ( 1 )' for size in selection.index], cells)}"


class SubsetModel(Printout):
    """One model of `regsubsets`. Calling it on new rows returns their predictions.

    Attributes
    ----------
    coefficients : Series
        The estimates of the selected columns.

    Examples
    --------
    >>> from pyboot_cv import load_dataset, regsubsets
    >>> subsets = regsubsets("mpg ~ .", load_dataset("mtcars"))
    >>> subsets.best(1)({"wt": [3]}).round(2).tolist()
    [21.25]
    """

    def __init__(
        self, coefficients: pd.Series, frame: ModelFrame, slopes: Floats, full_model: Model, columns: Ints
    ) -> None:
        self.coefficients, self._frame, self._slopes = coefficients, frame, slopes
        self._full_model, self._columns = full_model, columns

    def build_predictor(self) -> FitPredictor:
        """Describe the model to a `Procedure`, as the fit of its columns alone."""
        problem = self._full_model.problem
        model = replace(self._full_model, problem=replace(problem, x=problem.x[:, self._columns]))
        return build_glm_predictor(model, self, self.coefficients)

    def __str__(self) -> str:
        return format_named_vector(list(self.coefficients.index), format_numbers(self.coefficients))

    def __call__(self, newdata: Table) -> pd.Series:
        """Return the predictions for ``newdata``."""
        newdata = as_new_rows(newdata)
        x, offset = self._frame.evaluate_new_data(newdata)
        return pd.Series(x @ self._slopes + offset, newdata.index)


class BestSubsets(Printout):
    """The result of `regsubsets`.

    Attributes
    ----------
    method, call : str
        The search method, and the call as leaps prints it.

    Examples
    --------
    >>> from pyboot_cv import load_dataset, regsubsets
    >>> subsets = regsubsets("mpg ~ .", load_dataset("mtcars"))
    >>> subsets.method
    'exhaustive'
    """

    def __init__(self, model: Model, r_factor: Floats, subsets: list[Ints], method: str, call: str) -> None:
        self._model, self._r_factor, self._subsets = model, r_factor, subsets
        self.method, self.call = method, call

    def __str__(self) -> str:
        design = self._model.design
        names = design.column_names[design.intercept :]
        algorithm = "'sequential replacement'" if self.method == "seqrep" else self.method
        unforced = ["FALSE"] * len(names)
        return (
            f"Subset selection object\nCall: {self.call}\n"
            f"{len(names)} Variables {' (and intercept)' * design.intercept}\n"
            f"{format_table(names, {'Forced in': unforced, 'Forced out': unforced})}\n"
            f"1 subsets of each size up to {len(self._subsets)}\nSelection Algorithm: {algorithm}"
        )

    def build_predictor(self) -> FitPredictor:
        """Raise, since a search has one prediction per size."""
        raise PybootError("The procedure returned a whole search. Return one of its models, as with .best('bic').")

    def _fit_columns(self, columns: Ints) -> tuple[Floats, float]:
        """Return the least-squares coefficients of ``columns``, and their RSS."""
        x, y = self._r_factor[:, columns], self._r_factor[:, -1]
        coefficients = factorize_qr(x, y, np.ones(len(y)), EPS).solve_coefficients()
        return coefficients, float(((y - x @ coefficients) ** 2).sum())

    @np.errstate(all="ignore")
    def summary(self) -> SubsetsSummary:
        """Compute the selection criteria of every size.

        Returns
        -------
        SubsetsSummary
            The selected columns and the criteria.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, regsubsets
        >>> subsets = regsubsets("mpg ~ .", load_dataset("mtcars"))
        >>> round(float(subsets.summary().rsq[1]), 4)
        0.7528
        """
        model, design = self._model, self._model.design
        sizes = pd.RangeIndex(1, len(self._subsets) + 1, name="size")
        all_columns = np.arange(len(design.column_names))
        which = pd.DataFrame([np.isin(all_columns, columns) for columns in self._subsets], sizes, design.column_names)
        rss = np.array([self._fit_columns(columns)[1] for columns in self._subsets])
        unexplained = rss / self._fit_columns(all_columns[: design.intercept])[1]
        n, rank = statistics.count_observations(model), sizes.to_numpy() + design.intercept
        df = np.where(rank < n, n - rank, np.nan)
        measures = {
            "rss": rss,
            "rsq": 1 - unexplained,
            "adjr2": 1 - unexplained * statistics.compute_null_df(model) / df,
            "cp": rss / statistics.compute_dispersion(model) + 2 * rank - n,
            "bic": np.where(rank < n, n * np.log(unexplained) + rank * np.log(n), np.nan),
        }
        by_size = {name: pd.Series(values, sizes, name=name) for name, values in measures.items()}
        return SubsetsSummary(str(self), which, **by_size)

    def _resolve_size(self, size: SubsetSize) -> int:
        if not isinstance(size, str):
            if validate_integer("size", size, 1) > len(self._subsets):
                raise PybootError(
                    f"size is {size}, but the largest model has {format_count(len(self._subsets), 'column')}. "
                    "Ask for a smaller one, or raise nvmax if there are more columns to choose from."
                )
            return int(size)
        if size not in ("bic", "cp", "adjr2"):
            raise PybootError(f"size must be a number, 'bic', 'cp' or 'adjr2', but it is {format_value(size)}.")
        measure = getattr(self.summary(), size).dropna()
        if measure.empty:
            raise PybootError(f"There are too few rows for {size} with so many columns. Give size as a number.")
        return int(measure.idxmax() if size == "adjr2" else measure.idxmin())

    @validate_call()
    def best(self, size: SubsetSize) -> SubsetModel:
        """Return the best model of a size, which is what a `Procedure` should return.

        Parameters
        ----------
        size : int or {"bic", "cp", "adjr2"}
            The number of columns excluding the intercept, or the criterion that selects it.

        Returns
        -------
        SubsetModel
            The model, as a function of new rows.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, regsubsets
        >>> model = regsubsets("mpg ~ .", load_dataset("mtcars")).best("bic")
        >>> list(model.coefficients.index)
        ['(Intercept)', 'wt', 'qsec', 'am']
        """
        columns, frame = self._subsets[self._resolve_size(size) - 1], self._model.frame
        assert frame is not None
        names = frame.design.column_names
        slopes = np.zeros(len(names))
        slopes[columns] = self._fit_columns(columns)[0]
        design, restricted_columns = _restrict_design(frame.design, columns)
        coefficients = pd.Series(slopes[columns], [names[column] for column in columns])
        return SubsetModel(
            coefficients, replace(frame, design=design), slopes[restricted_columns], self._model, columns
        )

    @validate_call(aliases={"id": "size"}, not_ported="vcov")
    def coef(self, size: SubsetSize) -> pd.Series:
        """Return the coefficients of the best model of a size, as R's ``coef`` does.

        Parameters
        ----------
        size : int or {"bic", "cp", "adjr2"}
            The number of columns excluding the intercept, or the criterion that selects it.

        Returns
        -------
        Series
            The estimates of the selected columns.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, regsubsets
        >>> subsets = regsubsets("mpg ~ .", load_dataset("mtcars"))
        >>> subsets.coef(1).round(2).to_dict()
        {'(Intercept)': 37.29, 'wt': -5.34}
        """
        return self.best(size).coefficients

    @validate_call(aliases={"id": "size"})
    def predict(self, newdata: Table, size: SubsetSize) -> pd.Series:
        """Predict new rows with the best model of a size.

        Parameters
        ----------
        newdata : DataFrame or dict
            The rows. They need only the variables of the selected columns.
        size : int or {"bic", "cp", "adjr2"}
            The number of columns excluding the intercept, or the criterion that selects it.

        Returns
        -------
        Series
            One prediction per row.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, regsubsets
        >>> subsets = regsubsets("mpg ~ .", load_dataset("mtcars"))
        >>> subsets.predict({"wt": [3]}, 1).round(2).tolist()
        [21.25]
        """
        return self.best(size)(newdata)

    @validate_call(not_ported="labels main col")
    def plot(self, scale: Literal["bic", "Cp", "adjr2", "r2"] = "bic", ax: Axes | None = None) -> Axes:
        """Draw R's plot of the selected columns, with one row per model and the best model on top.

        Parameters
        ----------
        scale : {"bic", "Cp", "adjr2", "r2"}, default "bic"
            The criterion that orders the models.
        ax : Axes, optional
            The matplotlib axes to draw on. By default a new figure is created.

        Returns
        -------
        Axes
            The axes.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, regsubsets
        >>> subsets = regsubsets("mpg ~ .", load_dataset("mtcars"))
        >>> subsets.plot().get_ylabel()
        'bic'
        """
        measures = {"bic": "bic", "Cp": "cp", "cp": "cp", "adjr2": "adjr2", "r2": "rsq"}
        if scale not in tuple(measures):
            raise PybootError(f"scale must be 'bic', 'Cp', 'adjr2' or 'r2', but it is {format_value(scale)}.")
        summary = self.summary()
        ranked = getattr(summary, measures[scale]).sort_values(ascending=scale.endswith("r2"), na_position="first")
        is_selected = summary.which.loc[ranked.index].to_numpy()
        shades = np.linspace(0.2, 1, len(is_selected))[:, None]
        (ax,) = get_or_create_axes(ax)
        ax.imshow(is_selected * shades, cmap="Greys", vmin=0, origin="lower", aspect="auto")
        ax.set_xticks(range(is_selected.shape[1]), list(map(escape_label, summary.which)), rotation=90)
        ax.set_yticks(range(len(is_selected)), [f"{value:.4g}" for value in ranked])
        ax.set_ylabel(scale)
        return ax


def _restrict_design(design: Design, columns: Ints) -> tuple[Design, Ints]:
    """Return ``design`` restricted to the terms that contain ``columns``, and its columns' indices in ``design``."""
    term_indices = np.searchsorted(design.term_boundaries, np.arange(design.term_boundaries[-1]), "right") - 1
    terms = [design.terms[term] for term in np.unique(term_indices[columns]).tolist() if term >= 0]
    used = sorted({coding.variable for term in terms for coding in term})
    terms = [tuple(replace(coding, variable=used.index(coding.variable)) for coding in term) for term in terms]
    restricted = Design(design.n, [design.variables[i] for i in used], terms, design.intercept)
    return restricted, np.flatnonzero(np.isin(term_indices, term_indices[columns]))
