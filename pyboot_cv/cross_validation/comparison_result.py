"""What `compare` returns: the models' errors, their ranking, and their paired differences."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from scipy.special import stdtrit

from pyboot_cv.costs.cost import Cost, CostFunction, as_cost
from pyboot_cv.costs.direction import infer_higher_is_better
from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.costs.rounding import ROUNDING_RTOL
from pyboot_cv.costs.scorer import FullFitScore, score_full_fit
from pyboot_cv.cross_validation import plots
from pyboot_cv.cross_validation.held_out import RepeatScore, RepeatScorer, score_repeats
from pyboot_cv.cross_validation.results import CrossValidation, CvGlm, ResamplingResult
from pyboot_cv.rcompat.printing import Printout, format_numbers, format_table
from pyboot_cv.rcompat.random_stream import fork_rng_state
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.errors import PybootError, prefix_error_message, warn
from pyboot_cv.utils.validation import validate_call

_CONFIDENCE_LEVEL = 0.95


class ComparedModel(NamedTuple):
    """One model's result, with the predictions and the cost of its fit to all rows."""

    result: ResamplingResult
    response: Response
    fitted: Predictions
    full_fit: FullFitScore


class Comparison(Printout):
    """The result of `compare`.

    Attributes
    ----------
    table, repeats, differences : pandas.DataFrame
        The models' errors, their errors in each repeat, and their paired differences from the best model.
    results : dict
        Each model's own result, by label.
    best, best_1se : hashable or None
        The label of the best model, and of the first within one standard error of it.
    K : int or None
        The number of folds. None for a validation set.
    cost : str
        The cost's name.
    higher_is_better : bool or None
        The cost's direction. None if the models cannot be ranked.
    seed : ndarray or None
        R's ``.Random.seed`` before the run, which replays it. None if nothing was drawn.

    Examples
    --------
    >>> from pyboot_cv import compare, lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> models = {degree: lm(t"mpg ~ poly(horsepower, {degree})", auto) for degree in (1, 2)}
    >>> comparison = compare(auto, models, K=7, seed=1)
    >>> comparison.best, bool(comparison.differences.loc[1, "lower"] > 0)
    (2, True)
    """

    def __init__(self, models: Mapping[Hashable, ComparedModel], cost: Cost, seed: Ints | None) -> None:
        self._models, self._labels = models, list(models)
        first = models[self._labels[0]].result
        self._plan, self.K, self.seed, self.cost = first._plan, first.K, seed, cost.name
        self._index = pd.Index(self._labels, name="model", tupleize_cols=False)
        self._sampled_scores = [_get_sampled_scores(model.result, cost) for model in models.values()]
        self.higher_is_better, self._unranked_reason = _find_direction(cost, models)
        if self._unranked_reason:
            warn(self._unranked_reason)

    @property
    def results(self) -> dict[Hashable, ResamplingResult]:
        """Each model's own result, as `cv_glm`, `cross_validate` or `validation_set` returns it."""
        return {label: model.result for label, model in self._models.items()}

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model: ``raw``, ``adjusted`` and ``se``, each averaged over repeats, and ``training``."""
        rows = [
            (model.result.error, model.result._outcome.adjusted, _average_se(scores), model.full_fit.cost)
            for model, scores in zip(self._models.values(), self._sampled_scores, strict=True)
        ]
        return pd.DataFrame(rows, self._index, ["raw", "adjusted", "se", "training"])

    @property
    def repeats(self) -> pd.DataFrame:
        """The raw errors, with a row for each repeat and a column for each model."""
        errors = np.transpose([[score.error for score in scores] for scores in self._sampled_scores])
        return pd.DataFrame(errors, pd.RangeIndex(1, len(errors) + 1, name="repeat"), self._index)

    @property
    def differences(self) -> pd.DataFrame:
        """Each model's error less the best one's: ``difference``, its paired ``se``, and ``lower`` and ``upper``.

        The interval is a 95% t interval from the differences of the fold costs, or of a validation set's row costs.
        """
        best_index = self._find_best_index()
        if best_index is None:
            raise PybootError(self._unranked_reason)
        errors, best_scores = self.table["raw"].to_numpy(), self._sampled_scores[best_index]
        se = np.array(
            [
                _average_se([score.subtract(best) for score, best in zip(scores, best_scores, strict=True)])
                for scores in self._sampled_scores
            ]
        )
        difference = errors - errors[best_index]
        margin = se * stdtrit(best_scores[0].fold_count - 1, (1 + _CONFIDENCE_LEVEL) / 2)
        columns = {"difference": difference, "se": se, "lower": difference - margin, "upper": difference + margin}
        return pd.DataFrame(columns, self._index)

    @validate_call()
    def score(self, cost: CostFunction) -> Comparison:
        """Compare the same predictions under another cost. Nothing is fitted again, so ``adjusted`` is NaN.

        Parameters
        ----------
        cost : Cost or callable
            As in `cv_glm`.

        Returns
        -------
        Comparison

        Examples
        --------
        >>> from pyboot_cv import compare, costs, lm, load_dataset
        >>> auto = load_dataset("Auto")
        >>> compare(auto, {name: lm(f"mpg ~ {name}", auto) for name in ("year", "weight")}).score(costs.mae).best
        'weight'
        """
        cost, models = as_cost(cost), {}
        for label, (result, response, fitted, _) in self._models.items():
            with prefix_error_message(f"Model {label!r}"), fork_rng_state():
                scores = score_repeats(result._outcome.held_out, cost)
                full_fit = score_full_fit(cost, response, fitted)
            outcome = replace(result._outcome, scores=scores, adjusted=math.nan, converter=cost.converter)
            result_type = CrossValidation if isinstance(result, CvGlm) else type(result)
            fields: dict[str, Any] = {
                "_outcome": outcome,
                "cost": cost.name,
                "_higher_is_better": cost.higher_is_better,
            }
            models[label] = ComparedModel(result_type(**vars(result) | fields), response, fitted, full_fit)
        return Comparison(models, cost, self.seed)

    def _find_best_index(self, within_one_se: bool = False) -> int | None:
        """Return the index of the first model that is as good as the best, up to rounding or one standard error."""
        losses = np.array([model.result.error for model in self._models.values()])
        losses *= -1 if self.higher_is_better else 1
        margin = _average_se(self._sampled_scores[losses.argmin()]) if within_one_se else 0
        if self._unranked_reason or math.isnan(margin):
            return None
        return int(np.argmax(losses <= losses.min() + margin + ROUNDING_RTOL * abs(losses.min())))

    def _get_label(self, index: int | None) -> Hashable:
        return None if index is None else self._labels[index]

    @property
    def best(self) -> Hashable:
        """The label of the first model with the best raw error, or None if the models cannot be ranked."""
        return self._get_label(self._find_best_index())

    @property
    def best_1se(self) -> Hashable:
        """The label of the first model whose error is within the best one's standard error of it, if there is one."""
        return self._get_label(self._find_best_index(within_one_se=True))

    @validate_call()
    def plot(self, ax: Axes | None = None, *, repeats: bool = False) -> Axes:
        """Plot each model's error.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.
        repeats : bool
            Whether to draw a line for each repeat, instead of the mean with its standard error.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> from pyboot_cv import compare, lm, load_dataset
        >>> auto = load_dataset("Auto")
        >>> compare(auto, {"line": lm("mpg ~ weight", auto)}).plot().get_ylabel()
        'mse'
        """
        if repeats:
            return plots.plot_repeats(self.repeats, self.cost, ax)
        best_index, first_index = self._find_best_index(), self._find_best_index(within_one_se=True)
        return plots.plot_errors(self.table, best_index, first_index, self.cost, ax)

    def __str__(self) -> str:
        direction = {True: " (higher is better)", False: " (lower is better)", None: ""}[self.higher_is_better]
        plan = self._plan
        heading = f"{plan.title}{plan.repeat_suffix}\n{plan.repeats[0].n:,} rows; cost: {self.cost}{direction}"
        columns = {name: format_numbers(column) for name, column in self.table.dropna(axis=1, how="all").items()}
        one_se_line = f"First within one standard error of it: {self.best_1se}"
        if self._find_best_index(within_one_se=True) is None:
            one_se_line = "There is no standard error, since the cost was scored once. For one, score K folds apart."
        verdict = self._unranked_reason or f"Best: {self.best}\n{one_se_line}"
        return f"{heading}\n{format_table(list(map(str, self._labels)), columns)}\n{verdict}"


def _get_sampled_scores(result: ResamplingResult, cost: Cost) -> list[RepeatScore]:
    """Return each repeat's score. A validation set has one fold, so there a row mean's rows stand in for folds."""
    outcome = result._outcome
    if result.K is not None or not cost.is_mean_of_rows():
        return outcome.scores
    inputs = [RepeatScorer(held_out, cost).inputs for held_out in outcome.held_out]
    return [
        RepeatScore(score.error, np.asarray(cost.compute_row_costs(repeat_inputs)), cost.get_row_weights(repeat_inputs))
        for score, repeat_inputs in zip(outcome.scores, inputs, strict=True)
    ]


def _average_se(scores: list[RepeatScore]) -> float:
    return sum(score.se for score in scores) / len(scores)


def _find_direction(cost: Cost, models: Mapping[Hashable, ComparedModel]) -> tuple[bool | None, str]:
    """Return whether higher is better, or else None and the reason that the models cannot be ranked."""
    (first_label, first), *others = models.items()
    for label, other in others:
        if difference := cost.describe_incomparability(first.full_fit.inputs, other.full_fit.inputs):
            return None, f"No model is named best, since {first_label!r} and {label!r} {difference}"
    direction = infer_higher_is_better(cost, first.full_fit.inputs)
    if direction is None:
        return None, (
            f"No model is named best, since perfect predictions give {cost.name} neither its highest nor its lowest "
            "value. Declare the direction with Cost(function, higher_is_better=False) or True. If the ideal value is "
            "interior, as a calibration slope's is, score the distance from it."
        )
    return direction, ""
