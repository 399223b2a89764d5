"""The results of ``lda`` and ``qda``."""

import copy
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from pyboot_cv.formula.expression import Expression, evaluate_expression
from pyboot_cv.models.classifier.fit import ClassifierFit
from pyboot_cv.models.classifier.training_data import TrainingData
from pyboot_cv.models.discriminant.solvers import LdaSolution, QdaSolution
from pyboot_cv.models.discriminant.task import DiscriminantTask
from pyboot_cv.protocols.task import ResamplingTask
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.class_labels import find_class_code
from pyboot_cv.rcompat.labelled_tables import format_matrix
from pyboot_cv.rcompat.printing import Printout, format_named_vector, format_numbers, wrap_call
from pyboot_cv.rcompat.random_stream import Seed
from pyboot_cv.rcompat.vectors import format_label, to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError, format_truncated_list, validate_integer
from pyboot_cv.utils.plotting import escape_label, get_or_create_axes
from pyboot_cv.utils.validation import validate_call

Prior = ArrayLike | Mapping[Any, float]

# MASS accepts a prior whose sum rounds to 1 at this many decimals.
_PRIOR_DECIMALS = 5
_HISTOGRAM_BIN_COUNT = 25
_PREDICT_ALIASES = {"new": "newdata"}
_PREDICT_REPLACEMENTS = {"data": "Pass newdata. R ignores data= here, and predicts the fitted rows."}


def validate_prior(prior: Prior, training: TrainingData) -> Floats:
    """Return the prior of each class. A mapping, or a Series with labels, is matched by label."""
    classes, response = training.classes, training.frame.response
    is_labelled = isinstance(prior, pd.Series) and not prior.index.equals(pd.RangeIndex(len(prior)))
    if isinstance(prior, Mapping) or is_labelled:
        by_code = {find_class_code("Each key of prior", key, classes): value for key, value in dict(prior).items()}  # type: ignore[arg-type]
        prior = [by_code[code] for code in sorted(by_code)]
    values = to_vector(prior, "prior", copy=True).as_numbers("prior")
    if len(values) > len(classes) and isinstance(response, Expression):
        # As in MASS, the prior may also cover the factor's levels that have no fitted row.
        has_rows = np.isin(evaluate_expression(response.node, response.scope).value.labels, response.value.labels)
        if values.shape == has_rows.shape and not values[~has_rows].any():
            values = values[has_rows]
    if values.shape != (len(classes),) or not (values >= 0).all() or round(values.sum(), _PRIOR_DECIMALS) != 1:
        raise PybootError(
            f"prior must hold {len(classes)} probabilities that sum to 1, for the classes "
            f"{format_truncated_list(map(repr, classes), 12)}, but it is {format_truncated_list(values.ravel(), 12)}."
        )
    return values


@dataclass(frozen=True, eq=False, repr=False)
class DiscriminantFit[Solution: (LdaSolution, QdaSolution)](ClassifierFit[Solution]):
    """The members that `Lda` and `Qda` share."""

    call: str
    _has_fixed_prior: bool

    def bind_data(self, data: Table) -> ResamplingTask:
        """Return the task that refits this model on parts of ``data``, which must be the fitted data."""
        return self._bind_task(DiscriminantTask, data, has_fixed_prior=self._has_fixed_prior)

    @property
    def means(self) -> pd.DataFrame:
        """The mean of each column of the model matrix, with a row for each class."""
        return pd.DataFrame(self._solution.means, self.classes, self._data.column_names, copy=True)

    def _replace_prior(self, prior: Prior | None) -> Solution:
        if prior is None:
            return self._solution
        return copy.replace(self._solution, prior=validate_prior(prior, self._data))

    def __str__(self) -> str:
        prior = format_named_vector(list(map(format_label, self.classes)), format_numbers(self._solution.prior))
        return (
            f"Call:\n{wrap_call(self.call)}\n\nPrior probabilities of groups:\n{prior}\n\n"
            f"Group means:\n{format_matrix(self.means)}"
        )


class Lda(DiscriminantFit[LdaSolution]):
    """The result of `lda`, which prints as R's does.

    Attributes
    ----------
    classes, counts, prior, means
        The class labels, and for each its number of rows, prior probability and column means.
    scaling, svd
        The coefficients of the discriminants, and their ratios of between- to within-class standard deviation.
    formula, call
        What was fitted, as text.

    Examples
    --------
    >>> from pyboot_cv import lda, load_dataset
    >>> lda("Direction ~ Lag1 + Lag2", load_dataset("Smarket"), subset="Year < 2005").scaling.round(3)
            LD1
    Lag1 -0.642
    Lag2 -0.514
    """

    @property
    def scaling(self) -> pd.DataFrame:
        """The coefficients, with a column for each discriminant."""
        names = [f"LD{number + 1}" for number in range(len(self.svd))]
        return pd.DataFrame(self._solution.scaling, self._data.column_names, names, copy=True)

    @property
    def svd(self) -> Floats:
        """Each discriminant's ratio of between- to within-class standard deviation."""
        return self._solution.singular_values.copy()

    @validate_call(aliases=_PREDICT_ALIASES, replacements=_PREDICT_REPLACEMENTS, not_ported="method")
    def predict(
        self,
        newdata: Table | pd.Series | None = None,
        type: str = "class",
        *,
        prior: Prior | None = None,
        dimen: int | None = None,
        seed: Seed = None,
    ) -> pd.Series | pd.DataFrame:
        """Predict the fitted rows, or new ones. Incomplete rows get NaN.

        Parameters
        ----------
        newdata
            A table, a dict of columns, or one row as a Series.
        type
            The element of R's result: ``"class"``, ``"posterior"``, or ``"x"`` for the discriminant scores.
        prior
            Prior probabilities to use instead of the fit's.
        dimen
            The number of discriminants to use. The default is all.
        seed
            It acts as `set_seed` for this call alone. Only ``"class"`` draws, and only to break ties.

        Returns
        -------
        A categorical Series of classes, or a DataFrame with a column for each class or discriminant.

        Examples
        --------
        >>> from pyboot_cv import lda, load_dataset
        >>> lda("default ~ balance", load_dataset("Default")).predict({"balance": [900, 2400]}).tolist()
        ['No', 'Yes']
        """
        type = match_choice("type", type, ("class", "posterior", "x"))
        solution = self._replace_prior(prior)
        if dimen is not None:
            solution = copy.replace(solution, scaling=solution.scaling[:, : validate_integer("dimen", dimen, 1)])
        if type != "x":
            return self._predict(solution, newdata, type, seed)
        x, index = self._build_matrix(newdata)
        return pd.DataFrame(solution.compute_scores(x), index, self.scaling.columns[: solution.scaling.shape[1]])

    @validate_call(not_ported="panel cex abbrev type xlab ylab")
    def plot(self, dimen: int | None = None, *, axes: Axes | Iterable[Axes] | None = None) -> list[Axes]:
        """Plot the fitted rows' scores: a histogram for each class, or a scatter plot for each pair of discriminants.

        Parameters
        ----------
        dimen
            The number of discriminants to show. The default is all. Only one gives histograms.
        axes
            Where to draw. The default is a new figure.

        Returns
        -------
        The matplotlib axes, one for each panel.

        Examples
        --------
        >>> from pyboot_cv import lda, load_dataset
        >>> [ax.get_xlabel() for ax in lda("Direction ~ Lag1", load_dataset("Smarket")).plot()]
        ['group Down', 'group Up']
        """
        scores = self.predict(type="x", dimen=dimen)
        groups = {escape_label(label): scores[self._data.codes == code] for code, label in enumerate(self.classes)}
        pairs = list(itertools.combinations(scores.columns, 2))
        panel_axes = get_or_create_axes(axes, len(pairs) or len(groups))
        if not pairs:
            bins = np.histogram_bin_edges(scores["LD1"], _HISTOGRAM_BIN_COUNT).tolist()
            for ax, (label, group) in zip(panel_axes, groups.items(), strict=True):
                ax.hist(group["LD1"], bins, density=True, edgecolor="black")
                ax.set_xlabel(f"group {label}")
            return panel_axes
        for ax, (horizontal, vertical) in zip(panel_axes, pairs, strict=True):
            for label, group in groups.items():
                ax.scatter(group[horizontal], group[vertical], s=12, label=label)
            ax.set(xlabel=horizontal, ylabel=vertical)
        panel_axes[0].legend()
        return panel_axes

    def __str__(self) -> str:
        text = f"{super().__str__()}\n\nCoefficients of linear discriminants:\n{format_matrix(self.scaling)}"
        if len(self.svd) == 1:
            return text
        proportions = format_numbers((self.svd**2 / (self.svd @ self.svd)).round(4))
        return f"{text}\n\nProportion of trace:\n{format_named_vector(list(self.scaling), proportions)}"


class Qda(DiscriminantFit[QdaSolution]):
    """The result of `qda`, which prints as R's does.

    Attributes
    ----------
    classes, counts, prior, means, formula, call
        As in `Lda`.
    scaling, ldet
        For each class, the triangular matrix that maps its covariance to the identity, and the covariance's log
        determinant. As in R, the class is the last axis of ``scaling``.

    Examples
    --------
    >>> from pyboot_cv import load_dataset, qda
    >>> qda("Direction ~ Lag1 + Lag2", load_dataset("Smarket")).counts.to_dict()
    {'Down': 602, 'Up': 648}
    """

    @property
    def scaling(self) -> Floats:
        """The whitening matrices, of shape (columns, columns, classes)."""
        return np.moveaxis(self._solution.whiteners, 0, -1).copy()

    @property
    def ldet(self) -> pd.Series:
        """The log determinant of each class's covariance."""
        return pd.Series(self._solution.log_determinants, self.classes, copy=True)

    @validate_call(aliases=_PREDICT_ALIASES, replacements=_PREDICT_REPLACEMENTS, not_ported="method")
    def predict(
        self,
        newdata: Table | pd.Series | None = None,
        type: str = "class",
        *,
        prior: Prior | None = None,
        seed: Seed = None,
    ) -> pd.Series | pd.DataFrame:
        """Predict the ``"class"`` or the ``"posterior"``. The parameters and the result are those of `Lda.predict`.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, qda
        >>> qda("default ~ balance", load_dataset("Default")).predict({"balance": [900, 2400]}).tolist()
        ['No', 'Yes']
        """
        type = match_choice("type", type, ("class", "posterior"))
        return self._predict(self._replace_prior(prior), newdata, type, seed)


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOutClasses(Printout):
    """The result of `lda` or `qda` with ``cv=True``.

    Attributes
    ----------
    class_, posterior
        Each row's class and class probabilities, from a fit to the other rows with the prior of all rows.
    observed
        Each row's observed class.

    Examples
    --------
    >>> from pyboot_cv import lda, load_dataset
    >>> result = lda("default ~ balance + student", load_dataset("Default"), cv=True)
    >>> int((result.class_ != result.observed).sum())
    276
    """

    _data: TrainingData
    _codes: Ints
    _posterior: Floats

    @property
    def class_(self) -> pd.Series:
        """Each row's predicted class."""
        return self._data.label_classes(self._codes, self._data.frame.index)

    @property
    def posterior(self) -> pd.DataFrame:
        """Each row's class probabilities."""
        return self._data.label_posterior(self._posterior, self._data.frame.index)

    @property
    def observed(self) -> pd.Series:
        """Each row's observed class."""
        return self._data.label_classes(self._data.codes, self._data.frame.index)

    def _get_class_predictions(self, kind: str) -> tuple[pd.Series, pd.Series, bool]:
        """Supply `confusion_matrix`, `roc` and `calibration` with the held-out predictions."""
        if kind != "class" and self.posterior.shape[1] > 2:
            raise PybootError("This needs two classes. Pass result.observed == label and result.posterior[label].")
        return self.observed, self.class_ if kind == "class" else self.posterior.iloc[:, 1], True

    def __str__(self) -> str:
        return f"class_:\n{self.class_}\n\nposterior:\n{self.posterior}"
