"""The results of cross-validation. They are immutable: each array or Series read from one is a copy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from pyboot_cv.assessment.class_predictions import PredictionKind
from pyboot_cv.costs import terms
from pyboot_cv.costs.cost import Cost, CostFunction, as_cost
from pyboot_cv.cross_validation import plots
from pyboot_cv.cross_validation.delta import Delta
from pyboot_cv.cross_validation.engine import RunOutcome
from pyboot_cv.cross_validation.held_out import compute_mean_error, score_repeats
from pyboot_cv.cross_validation.splitting import SplitPlan
from pyboot_cv.protocols.splits import Partition
from pyboot_cv.protocols.task import ResamplingTask
from pyboot_cv.rcompat.printing import Printout, format_named_vector, format_number, format_numbers
from pyboot_cv.utils.arrays import Ints, Mask
from pyboot_cv.utils.errors import PybootError, format_count, warn
from pyboot_cv.utils.validation import validate_call


@dataclass(frozen=True, repr=False, eq=False)
class ResamplingResult(Printout):
    """The members that the results of `cv_glm`, `cross_validate` and `validation_set` share."""

    _outcome: RunOutcome
    _plan: SplitPlan
    _index: pd.Index
    _row_indices: Ints | None
    _seed: Ints | None
    formula: str
    cost: str
    event: str | None
    _higher_is_better: bool | None

    @classmethod
    def from_task(
        cls, task: ResamplingTask, plan: SplitPlan, outcome: RunOutcome, cost: Cost, seed: Ints | None
    ) -> Self:
        """Build the result of one run of the engine."""
        selection = task.row_selection
        index, rows, event = selection.index, selection.rows, task.response.event
        return cls(outcome, plan, index, rows, seed, task.formula, cost.name, event, cost.higher_is_better)

    @property
    def K(self) -> int | None:
        """The number of folds in a repeat. None for a validation set."""
        return self._plan.K

    @property
    def error(self) -> float:
        """The cost of the held-out predictions. Folds are weighted by their sizes, or their total prior weights."""
        return self._outcome.error

    @validate_call()
    def score(self, cost: CostFunction) -> float:
        """Compute the `error` under another cost, from the same predictions.

        Parameters
        ----------
        cost : Cost or callable
            As in `cv_glm`.

        Returns
        -------
        float

        Examples
        --------
        >>> from pyboot_cv import costs, cv_glm, lm, load_dataset
        >>> auto = load_dataset("Auto")
        >>> result = cv_glm(auto, lm("mpg ~ horsepower", auto))
        >>> round(result.score(costs.rmse) ** 2, 5)
        24.23151
        """
        return compute_mean_error(score_repeats(self._outcome.held_out, as_cost(cost)))

    @property
    def seed(self) -> Ints | None:
        """R's ``.Random.seed`` before the run, which replays it as ``seed=``. None if nothing was drawn."""
        return None if self._seed is None else self._seed.copy()

    @property
    def method(self) -> str:
        """The routes by which the folds were fitted, and how many went each way."""
        return " + ".join(f"{name} ({format_count(count, 'fold')})" for name, count in self._outcome.methods.items())

    @property
    def predictions(self) -> pd.Series:
        """Each held-out prediction, by row. If a row is held out more than once, by split and row."""
        values = np.concatenate(
            [held_out.convert_predictions(self._outcome.converter) for held_out in self._outcome.held_out]
        )
        order, index = self._index_predictions()
        return pd.Series(values[order], index, name="prediction")

    @property
    def observed(self) -> pd.Series:
        """The response beside each of `predictions`. Classes are a categorical, whose second of two is the event."""
        responses = [held_out.response for held_out in self._outcome.held_out]
        classes = responses[0].classes
        order, index = self._index_predictions()
        values = np.concatenate([np.asarray(response.codes if classes else response.y) for response in responses])
        observed = pd.Categorical.from_codes(values, classes) if classes else values
        return pd.Series(observed[order], index, name=responses[0].name)

    @property
    def probabilities(self) -> pd.DataFrame:
        """The held-out class probabilities, with a column for each class and the index of `predictions`."""
        values = np.concatenate([held_out.compute_probabilities() for held_out in self._outcome.held_out])
        order, index = self._index_predictions()
        return pd.DataFrame(values[order], index, list(self._outcome.held_out[0].response.classes))

    def _get_class_predictions(self, kind: PredictionKind) -> tuple[pd.Series, np.ndarray, bool]:
        """Supply `confusion_matrix`, `roc` and `calibration` with the held-out predictions."""
        repeats = self._outcome.held_out
        response = repeats[0].response
        if not response.classes or (kind != "class" and len(response.classes) > 2):
            raise PybootError(
                f"This needs a response of {'classes' if kind == 'class' else 'two classes'}, but {response.name} has "
                f"{len(response.classes) or 'no'} classes. Select from result.observed and result.probabilities."
            )
        if kind == "score" and repeats[0].splits.prediction_partition.is_leave_one_out:
            warn(
                "The ROC curve of leave-one-out predictions is biased downward, since holding out an event lowers its "
                "own prediction. Use K folds with strata=."
            )
        for held_out in repeats:
            weights = terms.convert_to_labels("", held_out.response, held_out.predictions).weights
            if weights.min() != weights.max():
                raise PybootError(
                    "The rows have unequal prior weights, which this assessment does not use. To count each row once, "
                    "pass result.observed and the predictions as two vectors."
                )
        converter = {
            "class": terms.convert_to_labels,
            "score": terms.convert_to_ranks,
            "probability": terms.convert_to_means,
        }[kind]
        values = np.concatenate([held_out.convert_predictions(converter) for held_out in repeats])
        order, index = self._index_predictions()
        return self.observed, values[order], index.names == self._index.names

    def _index_predictions(self) -> tuple[Ints, pd.Index]:
        """Return the order in which to list the held-out predictions of all repeats, and their index."""
        repeats = self._plan.repeats
        rows = np.concatenate([np.arange(splits.n)[splits.predicted_rows] for splits in repeats])
        if np.bincount(rows).max() == 1:
            order = np.argsort(rows, kind="stable")
            return order, self._index[rows[order]]
        starts = np.cumsum([1, *(splits.count for splits in repeats[:-1])])
        numbers = np.concatenate(
            [splits.prediction_partition.fold_of_row + start for splits, start in zip(repeats, starts, strict=True)]
        )
        order = np.argsort(numbers, kind="stable")
        labels = self._index.to_flat_index()[rows[order]]
        return order, pd.MultiIndex.from_arrays([numbers[order], labels], names=["split", self._index.name or "row"])

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """For a `Procedure` that returns fits, a row for each fold, with NaN for the columns that it did not choose."""
        by_fold = [
            coefficients.get(fold, pd.Series())
            for splits, coefficients in zip(self._plan.repeats, self._outcome.coefficients, strict=True)
            for fold in (splits.fold_order if coefficients else ())
        ]
        if not by_fold:
            return None
        # Folds can name one interaction wt:hp and hp:wt, as in R.
        first_names: dict[frozenset[str], str] = {}
        rows = [
            {first_names.setdefault(frozenset(str(name).split(":")), name): value for name, value in row.items()}
            for row in by_fold
        ]
        return pd.DataFrame(rows, self._build_fold_index())

    def _label_rows(self, values: np.ndarray) -> np.ndarray:
        """Attach the rows' labels to ``values`` if the model's rows are not in the data's order."""
        is_in_data_order = self._row_indices is None or (np.diff(self._row_indices) > 0).all()
        return values if is_in_data_order else pd.Series(values, self._index)

    def _build_fold_index(self) -> pd.Index:
        splits, *others = self._plan.repeats
        if others or not self._plan.has_only_partitions:
            return pd.RangeIndex(1, 1 + sum(splits.count for splits in self._plan.repeats), name="split")
        return pd.Index(splits.labels[splits.fold_order], name="fold")

    @property
    def _error_heading(self) -> str:
        return {False: "error", True: "score", None: "value"}[self._higher_is_better]

    def _format_heading(self, rows: str = "") -> str:
        rows = rows or f"{len(self._index):,} rows"
        event = f"; the event: {self.event}" if self.event else ""
        return f"{self._plan.title} of {self.formula}{self._plan.repeat_suffix}\n{rows}; cost: {self.cost}{event}\n"


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(ResamplingResult):
    """The result of `cross_validate`.

    Attributes
    ----------
    error, se : float
        The cost of the held-out predictions, and its standard error.
    folds : ndarray or list of pairs
        Each row's fold label, or the (train, test) indices. It replays the splits as ``folds=``.
    fold_costs, observed, predictions : pandas.Series
        Each fold's cost; each held-out row's response and prediction.
    probabilities, coefficients : pandas.DataFrame
        The held-out class probabilities; each fold's coefficients, if a `Procedure` returns fits.
    K : int
        The number of folds in a repeat.
    seed : ndarray or None
        R's ``.Random.seed`` before the run.
    formula, cost, event, method : str
        The model, the cost's name, the meaning of a binary response's 1, and the routes that fitted the folds.

    Examples
    --------
    >>> from pyboot_cv import cross_validate, lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> result = cross_validate(auto, lm("mpg ~ horsepower", auto), K=7, seed=1)
    >>> len(result.fold_costs), len(result.predictions)
    (7, 392)
    """

    @property
    def folds(self) -> np.ndarray | list[tuple[Ints, Ints]]:
        """Each row's fold label, counted from 1 if drawn. For any other splits, their (train, test) indices."""
        splits, *others = self._plan.repeats
        if isinstance(splits, Partition) and not others:
            return self._label_rows(splits.labels[splits.fold_of_row])
        rows = np.arange(splits.n) if self._row_indices is None else self._row_indices
        return [
            (rows[splits.get_train_indices(fold)], rows[splits.get_test_indices(fold)])
            for splits in self._plan.repeats
            for fold in splits.fold_order
        ]

    @property
    def fold_costs(self) -> pd.Series:
        """Each fold's cost on the rows that it holds out. NaN if the predictions were pooled."""
        pairs = zip(self._outcome.scores, self._plan.repeats, strict=True)
        values = np.concatenate([score.fold_costs[splits.fold_order] for score, splits in pairs])
        return pd.Series(values, self._build_fold_index(), name=self.cost)

    @property
    def se(self) -> float:
        """The standard error of `error`, from the fold costs, corrected if folds overlap. Repeats are averaged."""
        return self._outcome.se

    @validate_call()
    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the fold costs.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> from pyboot_cv import cross_validate, lm, load_dataset
        >>> auto = load_dataset("Auto")
        >>> result = cross_validate(auto, lm("mpg ~ horsepower", auto), K=7, seed=1)
        >>> result.plot().get_xlabel()
        'fold'
        """
        if self.fold_costs.isna().all():
            raise PybootError(f"{self.cost} was scored on all predictions at once, so there are no fold costs to plot.")
        return plots.plot_fold_costs(self.fold_costs, self.error, ax)

    def __str__(self) -> str:
        values = [format_number(self.error), format_number(self.se)]
        return self._format_heading() + format_named_vector([self._error_heading, "se"], values)


@dataclass(frozen=True, repr=False, eq=False)
class CvGlm(CrossValidation):
    """The result of `cv_glm`. It unpacks as ``raw, adjusted``, and has all the attributes of `CrossValidation`.

    Attributes
    ----------
    delta : Delta
        R's raw and adjusted estimates.
    call : str
        The call, with the model's formula in place of the fit.

    Examples
    --------
    >>> from pyboot_cv import cv_glm, lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> result = cv_glm(auto, lm("mpg ~ horsepower", auto))
    >>> round(result.delta, 5)
    Delta(raw=24.23151, adjusted=24.23114)
    """

    @property
    def delta(self) -> Delta:
        """R's raw and adjusted estimates."""
        return Delta(self._outcome.error, self._outcome.adjusted)

    @property
    def call(self) -> str:
        """The call, with the model's formula in place of the fit."""
        split = "folds=..." if self._plan.is_user_defined else f"K={self.K}"
        return f"cv_glm(data, <{self.formula}>, {split}, cost={self.cost})"

    def __iter__(self) -> Iterator[float]:
        return iter(self.delta)

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> float:
        return self.delta[index]

    def __str__(self) -> str:
        return self._format_heading() + format_named_vector(Delta._fields, format_numbers(self.delta))


@dataclass(frozen=True, repr=False, eq=False)
class Validation(ResamplingResult):
    """The result of `validation_set`.

    Attributes
    ----------
    train : ndarray of bool
        Whether each row was a training row.
    error, observed, predictions, probabilities, coefficients, seed, formula, cost, event, method
        As in `CrossValidation`.

    Examples
    --------
    >>> from pyboot_cv import validation_set, lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> result = validation_set(auto, lm("mpg ~ horsepower", auto), seed=1)
    >>> int(result.train.sum())
    196
    """

    @property
    def train(self) -> Mask:
        """Whether each row was trained on. It replays the split as ``train=``."""
        return self._label_rows(~np.isin(np.arange(len(self._index)), self._plan.repeats[0].get_test_indices(0)))

    def __str__(self) -> str:
        rows = f"{self.train.sum():,} rows to train, {(~self.train).sum():,} held out"
        return self._format_heading(rows) + format_named_vector([self._error_heading], [format_number(self.error)])
