"""Scoring held-out predictions: the cost of each fold and of each repeat."""

import math
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyboot_cv.costs.cost import Cost
from pyboot_cv.costs.direction import is_rank_cost
from pyboot_cv.costs.predictions import CostInputs, Predictions, Response
from pyboot_cv.costs.rounding import ROUNDING_RTOL, RoundingTolerance
from pyboot_cv.costs.scorer import (
    Scorer,
    compute_perturbation_toward_response,
    find_rounding_tolerance,
    is_sensitive_to_perturbations,
    requires_snapping,
)
from pyboot_cv.costs.terms import InputConverter, convert_to_numbers
from pyboot_cv.protocols.splits import Splits
from pyboot_cv.rcompat.random_stream import fork_rng_state
from pyboot_cv.utils.arrays import Floats, Ints, compute_weighted_mean
from pyboot_cv.utils.errors import PybootError, format_count, prefix_error_message, warn

# Two costs that differ by less than this fraction of the mean fold cost may differ only in their summation order.
_COST_RTOL = 1e-7
# Scaling a perturbation by this factor scales the change in a smooth cost by as much, and leaves a jump unchanged.
_PERTURBATION_FACTOR = 10


class RepeatScore(NamedTuple):
    """One repeat's cost. ``fold_costs`` are NaN if it was pooled. ``fold_weights`` is None if they are all equal.

    ``overlap`` is the ratio of held-out to training rows if the folds share held-out rows, and otherwise 0.
    """

    error: float
    fold_costs: Floats
    fold_weights: Floats | Ints | None
    overlap: float = 0

    @property
    def weight(self) -> float:
        """The repeat's weight in the mean over repeats."""
        return len(self.fold_costs) if self.fold_weights is None else float(self.fold_weights.sum())

    @property
    def fold_count(self) -> int:
        """The number of folds of positive weight."""
        return len(self.fold_costs) if self.fold_weights is None else int(np.count_nonzero(self.fold_weights))

    @property
    def se(self) -> float:
        """The standard error of ``error``: the root of the fold costs' variance times ``1 / fold_count + overlap``.

        The second term is the correction of Nadeau and Bengio (2003), Inference for the generalization error.
        """
        fold_count, weights = self.fold_count, self.fold_weights
        if fold_count < 2:
            return math.nan
        deviations = self.fold_costs - compute_weighted_mean(self.fold_costs, weights)
        variance = compute_weighted_mean(deviations**2, weights) * fold_count / (fold_count - 1)
        return math.sqrt(variance * (1 / fold_count + self.overlap))

    def subtract(self, other: RepeatScore) -> RepeatScore:
        """Return the paired difference from another model's score on the same folds."""
        return self._replace(error=self.error - other.error, fold_costs=self.fold_costs - other.fold_costs)


def compute_mean_error(scores: Sequence[RepeatScore]) -> float:
    """Return the weighted mean of the repeats' errors."""
    if len(scores) == 1:
        return scores[0].error
    return compute_weighted_mean(
        np.array([score.error for score in scores]), np.array([score.weight for score in scores])
    )


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """One repeat's held-out predictions, with the ``response`` of the same rows."""

    splits: Splits
    response: Response
    predictions: Predictions

    @cached_property
    def rounding(self) -> RoundingTolerance | None:
        """The rounding tolerance of the predicted means, if there are any."""
        return find_rounding_tolerance(self.response, self.predictions)

    def select_candidate(self, index: int) -> HeldOutPredictions:
        """Return the predictions of one candidate of a tuning task."""
        return HeldOutPredictions(self.splits, self.response, self.predictions.select_candidate(index))

    def compute_probabilities(self) -> Floats:
        """Return the class probabilities, with a column for each class."""
        if self.predictions.probabilities is not None:
            return self.predictions.probabilities
        if self.predictions.means is None or len(self.response.classes) != 2:
            raise PybootError(
                "The model predicts no class probabilities. They need a response of classes, and a binomial fit or "
                "a classifier that has probabilities. For its predictions, use result.predictions."
            )
        event_probabilities = self.convert_predictions(convert_to_numbers)
        return np.column_stack([1 - event_probabilities, event_probabilities])

    def convert_predictions(self, converter: InputConverter) -> np.ndarray:
        """Return the predictions as ``converter`` converts them. Only a glm's are snapped."""
        predictions, rounding = self.predictions, self.rounding
        if predictions.labels is not None and len(self.response.classes) > 2:
            return predictions.labels
        if rounding is not None and predictions.means is not None and predictions.family is not None:
            predictions = replace(predictions, means=rounding.merge_near_ties(predictions.means))
        return converter("", self.response, predictions).yhat


@dataclass(frozen=True, eq=False)
class RepeatScorer:
    """Scores one repeat with one cost."""

    held_out: HeldOutPredictions
    cost: Cost

    @cached_property
    def inputs(self) -> CostInputs:
        """The held-out rows, converted to the cost's inputs."""
        rounding = self.held_out.rounding if requires_snapping(self.cost) else None
        inputs = Scorer(self.cost, self.held_out.response, rounding, merge_ties=True).build_inputs(
            self.held_out.predictions
        )
        if self.cost.weighted and np.isnan(inputs.weights).any():
            raise PybootError(
                f"{self.cost.name} needs the held-out rows' weights, and the procedure's fit has them for its own rows "
                "alone. Give the Procedure the weights as text, as in Procedure(method, 'y', weights='exposure')."
            )
        return inputs

    def score(self) -> RepeatScore:
        """Return the repeat's score, or raise if it is not finite."""
        score = self._score_inputs(self.inputs)
        if not math.isfinite(score.error):
            raise self._make_non_finite_error(score)
        return score

    def _score_inputs(self, inputs: CostInputs) -> RepeatScore:
        folds, row_weights = self.held_out.splits.prediction_partition, self.cost.get_row_weights(inputs)
        weights: Floats | Ints | None = None if folds.is_leave_one_out else folds.sizes
        if row_weights is not None:
            weights = np.bincount(folds.fold_of_row, row_weights)
        fold_costs = None if self.cost.pooled else self._compute_fold_costs(inputs, weights)
        if fold_costs is None:
            return RepeatScore(self.cost.evaluate(inputs), np.full(folds.count, np.nan), weights)
        return RepeatScore(
            compute_weighted_mean(fold_costs, weights), fold_costs, weights, self.held_out.splits.overlap
        )

    def _compute_fold_costs(self, inputs: CostInputs, fold_weights: Floats | Ints | None) -> Floats | None:
        """Return each fold's cost, or None if the folds are single rows and the cost is undefined on one row."""
        cost, splits = self.cost, self.held_out.splits
        folds = splits.prediction_partition
        if folds.is_leave_one_out or fold_weights is None:
            return cost.compute_row_costs(inputs)
        if cost.is_mean_of_rows():
            losses, weights = np.asarray(cost.compute_row_costs(inputs)), cost.get_row_weights(inputs)
            with np.errstate(invalid="ignore"):
                weighted_losses = losses if weights is None else np.where(weights > 0, weights * losses, 0)
                return np.bincount(folds.fold_of_row, weighted_losses) / fold_weights
        fold_costs = np.full(folds.count, np.nan)
        for fold in fold_weights.nonzero()[0].tolist():
            with prefix_error_message(splits.format_fold_name(fold)):
                fold_costs[fold] = cost.evaluate(inputs[folds.get_test_indices(fold)])
        return fold_costs

    def _make_non_finite_error(self, score: RepeatScore) -> PybootError:
        cost, splits = self.cost, self.held_out.splits
        is_non_finite = ~np.isfinite(score.fold_costs) & (score.fold_weights is None or score.fold_weights > 0)
        location = (
            "On the held-out rows"
            if cost.pooled or not is_non_finite.any()
            else splits.format_fold_name(int(is_non_finite.argmax()))
        )
        min_fold_size = format_count(int(splits.sizes.min()), "row")
        hint = cost.non_finite_hint or (
            f"Make it finite for every prediction, and for a fold as small as {min_fold_size}, "
            f"or score all folds at once with {cost.pooled_call_text}."
        )
        return PybootError(f"{location}: the cost {cost.name} is not finite. {hint}")

    def should_be_pooled(self, score: RepeatScore) -> bool:
        """Return whether a cost that was evaluated row by row has a different value on all rows together."""
        has_single_row_folds = self.held_out.splits.prediction_partition.is_leave_one_out
        if not has_single_row_folds or self.cost.is_mean_of_rows() or np.isnan(score.fold_costs).all():
            return False
        with fork_rng_state():
            difference = abs(self.cost.evaluate(self.inputs) - score.error)
        return not difference <= _COST_RTOL * np.abs(score.fold_costs).mean()

    def lacks_weights(self) -> bool:
        """Return whether a user-defined cost takes weights, but the model is not a glm and has none."""
        is_glm = self.held_out.predictions.family is not None
        return self.cost.weighted and self.cost.runs_user_code and not is_glm and bool((self.inputs.weights == 1).all())

    def has_prediction_on_cutoff(self) -> bool:
        """Return whether a glm's prediction is within rounding error of a jump of the cost. Ties do not count."""
        response, predictions = self.held_out.response, self.held_out.predictions
        rounding = None if self.cost.smooth or predictions.family is None else self.held_out.rounding
        if rounding is None or predictions.means is None:
            return False
        perturbation = compute_perturbation_toward_response(response, predictions, rounding)
        if not is_sensitive_to_perturbations(self.cost, response, predictions, [perturbation, -perturbation]):
            return False
        if self.cost.is_mean_of_rows():
            return True
        means = rounding.merge_near_ties(predictions.means)

        def measure_cost_change(margin_count: int) -> float:
            shifted = (
                replace(predictions, means=means + shift * rounding.compute_margin(means))
                for shift in (-margin_count, margin_count)
            )
            below, above = (self._score_inputs(self.cost.build_inputs(response, item)) for item in shifted)
            before, after = (np.append(item.fold_costs, item.error) for item in (below, above))
            # A shift-invariant cost, such as a correlation, changes only by its rounding error.
            return float(np.nanmax(np.abs(after - before)) - ROUNDING_RTOL * np.nanmax(np.abs(before)))

        with fork_rng_state():
            return measure_cost_change(2) > max(measure_cost_change(2 * _PERTURBATION_FACTOR) / 2, 0)


def validate_cost_for_splits(cost: Cost, splits: Splits) -> None:
    """Raise if a rank cost would be pooled over leave-one-out folds, unless the user asked for that."""
    if cost.ranks_rows and not cost.pooled and splits.prediction_partition.is_leave_one_out:
        raise _make_rank_cost_error(cost)


def _make_rank_cost_error(cost: Cost) -> PybootError:
    return PybootError(
        f"{cost.name} is biased downward in leave-one-out, since holding out an event lowers its own prediction. "
        "Use stratified folds: cross_validate(data, model, K=10, cost=cost, strata=data[response]). "
        f"To pool the predictions regardless, pass {cost.pooled_call_text}."
    )


def score_repeats(repeats: Sequence[HeldOutPredictions], cost: Cost) -> list[RepeatScore]:
    """Return each repeat's score, and warn if the cost is misapplied or depends on rounding."""
    validate_cost_for_splits(cost, repeats[0].splits)
    scorers = [RepeatScorer(held_out, cost) for held_out in repeats]
    scores = [scorer.score() for scorer in scorers]
    is_pooled_implicitly = not cost.pooled and np.isnan(scores[0].fold_costs).all()
    if is_pooled_implicitly and cost.runs_user_code and is_rank_cost(cost, scorers[0].inputs):
        raise _make_rank_cost_error(cost)
    if scorers[0].should_be_pooled(scores[0]):
        warn(
            f"The cost {cost.name} is not a mean over rows, yet it was scored one row at a time, as cv.glm does in "
            f"leave-one-out. To score all held-out predictions at once, pass {cost.pooled_call_text}."
        )
    if scorers[0].lacks_weights():
        warn(
            f"The cost {cost.name} takes weights, but a function or an estimator has none, so every row counts as 1. "
            "Give them as in Procedure(method, 'y', weights='exposure')."
        )
    if any(scorer.has_prediction_on_cutoff() for scorer in scorers):
        warn(
            f"Some predictions lie on a cutoff of the cost {cost.name}, and are scored as exactly on it. In R, "
            "rounding decides their side, so its result is noise and can differ.",
            unlike_r=True,
        )
    return scores
