"""The cross-validated cost of every candidate of a task, from one fit in each fold."""

from dataclasses import dataclass

import numpy as np

from pyboot_cv.costs.cost import Cost
from pyboot_cv.costs.scorer import Scorer, compute_candidate_losses
from pyboot_cv.cross_validation.engine import fit_folds
from pyboot_cv.cross_validation.held_out import HeldOutPredictions, RepeatScorer
from pyboot_cv.cross_validation.splitting import SplitPlan
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.protocols.task import ResamplingTask
from pyboot_cv.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class TuningCurve:
    """The costs of a task's candidates.

    Attributes
    ----------
    held_out : list of HeldOutPredictions
        Each repeat's predictions, with a trailing axis of candidates.
    fold_costs : ndarray of shape (folds, candidates)
        The folds of all repeats, by fold index. NaN for a fold of weight 0, or a pooled cost.
    fold_weights : ndarray of shape (folds,)
        Each fold's size, or its total prior weight under a weighted cost.
    errors : ndarray of shape (candidates,)
        The weighted mean of the fold costs, or the pooled cost.
    adjusted : ndarray of shape (candidates,), or None
        cv.glm's adjusted value, if it was requested.
    """

    held_out: list[HeldOutPredictions]
    fold_costs: Floats
    fold_weights: Floats
    errors: Floats
    adjusted: Floats | None

    @property
    def standard_errors(self) -> Floats:
        """The standard error of ``errors`` for one repeat: the root of the folds' weighted variance over K - 1."""
        has_weight = self.fold_weights > 0
        variances = np.average((self.fold_costs[has_weight] - self.errors) ** 2, 0, self.fold_weights[has_weight])
        return np.sqrt(variances / (has_weight.sum() - 1))


def compute_tuning_curve(
    task: ResamplingTask, plan: SplitPlan, cost: Cost, workers: Workers, *, adjust: bool = False
) -> TuningCurve:
    """Cross-validate a task that has ``candidates``."""
    assert task.candidates is not None
    candidate_indices = range(len(task.candidates))
    scorer = Scorer(cost, task.response)
    repeats = fit_folds(task, plan, scorer, workers, adjust)
    scores = [_score_candidates(repeat.held_out, cost, candidate_indices) for repeat in repeats]
    fold_costs, fold_weights, errors = zip(*scores, strict=True)
    mean_errors, adjusted = np.mean(errors, axis=0), None
    if adjust:
        full_fit_costs = scorer.score_candidates(task.fitted, len(candidate_indices))
        fold_model_costs = [
            repeat.average_full_data_costs(weights) for repeat, weights in zip(repeats, fold_weights, strict=True)
        ]
        adjusted = mean_errors + full_fit_costs - np.mean(fold_model_costs, axis=0)
    held_out = [repeat.held_out for repeat in repeats]
    return TuningCurve(held_out, np.concatenate(fold_costs), np.concatenate(fold_weights), mean_errors, adjusted)


def _score_candidates(
    held_out: HeldOutPredictions, cost: Cost, candidate_indices: range
) -> tuple[Floats, Floats, Floats]:
    """Return one repeat's fold costs, fold weights and errors."""
    folds, predictions = held_out.splits.prediction_partition, held_out.predictions
    if result := compute_candidate_losses(cost, held_out.response, predictions):
        losses, row_weights = result
        totals = np.transpose([np.bincount(folds.fold_of_row, candidate_losses) for candidate_losses in losses])
        weights = np.bincount(folds.fold_of_row, row_weights).astype(float)
        with np.errstate(invalid="ignore"):
            return totals / weights[:, None], weights, totals.sum(axis=0) / weights.sum()
    scores = [RepeatScorer(held_out.select_candidate(index), cost).score() for index in candidate_indices]
    weights = np.ones(folds.count) if scores[0].fold_weights is None else scores[0].fold_weights.astype(float)
    return np.transpose([score.fold_costs for score in scores]), weights, np.array([score.error for score in scores])
