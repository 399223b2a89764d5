"""The one loop that fits folds. It knows a model only as a `ResamplingTask`."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyboot_cv.costs.cost import Cost
from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.costs.scorer import FullFitScore, Scorer
from pyboot_cv.costs.terms import InputConverter
from pyboot_cv.cross_validation.held_out import (
    HeldOutPredictions,
    RepeatScore,
    compute_mean_error,
    score_repeats,
    validate_cost_for_splits,
)
from pyboot_cv.cross_validation.splitting import SplitPlan
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.protocols.fold_solver import FoldSolver, RunContext, SolvedFolds
from pyboot_cv.protocols.splits import Partition, Splits, compute_complement_indices
from pyboot_cv.protocols.task import FoldModel, ResamplingTask
from pyboot_cv.rcompat.random_stream import fork_rng_state
from pyboot_cv.utils.arrays import Floats, Ints, split_into_batches
from pyboot_cv.utils.errors import PybootError, prefix_error_message, warn

# Repeats have much the same warnings, so the message is truncated.
_MAX_WARNING_SENTENCES = 8


class FittedRepeat(NamedTuple):
    """One repeat's held-out predictions, and the batches of folds that they were merged from."""

    held_out: HeldOutPredictions
    batches: list[SolvedFolds]

    def average_full_data_costs(self, fold_weights: Floats | Ints | None) -> Any:
        """Return the weighted mean over folds of the cost on all rows, for each candidate if there are any."""
        # Summing in fold order makes even the last digit independent of the order in which the folds were solved.
        costs = _concatenate([batch.full_data_costs for batch in self.batches])
        order = _invert_permutation(_concatenate([batch.folds for batch in self.batches]))
        costs = costs if order is None else costs[order]
        if fold_weights is None:
            return costs.mean(axis=0)
        has_weight = fold_weights > 0
        return fold_weights[has_weight] @ costs[has_weight] / fold_weights.sum()


@dataclass(frozen=True, eq=False)
class RunOutcome:
    """A scored run. Each list has an entry for each repeat.

    ``adjusted`` is cv.glm's second value, or NaN. ``methods`` counts the folds that each route solved.
    ``converter`` converts the predictions to the form that the cost took.
    """

    held_out: list[HeldOutPredictions]
    scores: list[RepeatScore]
    adjusted: float
    methods: dict[str, int]
    coefficients: list[dict[int, pd.Series]]
    converter: InputConverter

    @property
    def error(self) -> float:
        """The weighted mean of the repeats' errors."""
        return compute_mean_error(self.scores)

    @property
    def se(self) -> float:
        """The mean of the repeats' standard errors."""
        return sum(score.se for score in self.scores) / len(self.scores)


def fit_folds(
    task: ResamplingTask, plan: SplitPlan, scorer: Scorer, workers: Workers, adjust: bool
) -> list[FittedRepeat]:
    """Fit every fold of every repeat. With ``adjust``, ``scorer`` also scores each fold's model on all rows."""
    for splits in plan.repeats:
        task.validate_splits(splits)
    repeats = []
    for splits in plan.repeats:
        solved = solve_folds(task, RunContext(splits, scorer, adjust, workers))
        repeats.append(FittedRepeat(_merge_fold_predictions(task, splits, solved), solved))
    _issue_fold_warnings(repeats)
    return repeats


def score_model(
    task: ResamplingTask, plan: SplitPlan, cost: Cost, workers: Workers, full_fit: FullFitScore | None
) -> RunOutcome:
    """Fit and score every fold. Given ``full_fit``, also compute cv.glm's adjusted value."""
    validate_cost_for_splits(cost, plan.repeats[0])
    scorer = full_fit.scorer if full_fit else Scorer(cost, task.response)
    if not full_fit and not task.may_draw:
        # A cost that does not suit the response should raise before the folds are fitted.
        scorer.build_inputs(task.fitted)
    repeats = fit_folds(task, plan, scorer, workers, adjust=full_fit is not None)
    held_out = [repeat.held_out for repeat in repeats]
    scores = score_repeats(held_out, cost)
    adjusted = _compute_adjusted_error(full_fit, repeats, scores) if full_fit else math.nan
    methods: Counter[str] = Counter()
    for batch in chain.from_iterable(repeat.batches for repeat in repeats):
        methods[batch.method] += len(batch.folds)
    coefficients = [
        dict(chain.from_iterable(batch.coefficients.items() for batch in repeat.batches)) for repeat in repeats
    ]
    return RunOutcome(held_out, scores, adjusted, +methods, coefficients, cost.converter)


def solve_folds(task: ResamplingTask, run: RunContext) -> list[SolvedFolds]:
    """Offer the folds to each solver in turn. The last, the refit, takes all that remain.

    The predictions stay in their batches. `fit_folds` also checks and merges them, and issues the folds' warnings.
    """
    remaining: Ints = np.arange(run.splits.count)
    solvers: list[FoldSolver] = [*task.fold_solvers, partial(_refit_folds, task)]
    solved: list[SolvedFolds] = []
    for solver in solvers:
        solved += solver(run, remaining)
        if sum(len(batch.folds) for batch in solved) == run.splits.count:
            break
        if solved:
            remaining = compute_complement_indices(np.concatenate([batch.folds for batch in solved]), run.splits.count)
    return solved


class _FoldJob(NamedTuple):
    fold: int
    name: str
    fit: Callable[[], FoldModel]
    test_indices: Ints
    prediction_indices: Ints


def _refit_folds(task: ResamplingTask, run: RunContext, folds: Ints) -> Iterator[SolvedFolds]:
    """Fit fold by fold, in label order, so that a model draws from the stream as a loop in R would."""
    splits = run.splits
    candidate_count = None if task.candidates is None else len(task.candidates)
    score = partial(_score_all_rows, run.scorer, candidate_count) if run.adjust else None

    def build_job(fold: int) -> _FoldJob:
        name, test_indices = splits.format_fold_name(fold), splits.get_test_indices(fold)
        with prefix_error_message(name):
            fit = task.prepare_split(splits, fold)
        return _FoldJob(fold, name, fit, test_indices, splits.get_prediction_indices(fold))

    def build_arguments(batch: Ints) -> tuple[Any, ...]:
        return list(map(build_job, batch.tolist())), score

    fold_batches = split_into_batches(splits.sort_folds(folds), task.get_batch_size(len(folds)))
    user_code = task.user_code + (run.scorer.cost.user_code if run.adjust else ())
    for _, solved in run.workers.map(_run_jobs, fold_batches, build_arguments, "refitting", user_code=user_code):
        yield from solved


def _run_jobs(jobs: Sequence[_FoldJob], score: Callable[[FoldModel], Any] | None) -> list[SolvedFolds]:
    solved = []
    for job in jobs:
        with prefix_error_message(job.name):
            model = job.fit()
            predictions = model.predict_rows(job.test_indices)
            full_data_costs = None if score is None else np.array([score(model)])
        coefficients = {} if model.coefficients is None else {job.fold: model.coefficients}
        folds, warnings = np.array([job.fold]), {job.fold: model.warnings}
        solved.append(
            SolvedFolds("refit", folds, job.prediction_indices, predictions, full_data_costs, warnings, coefficients)
        )
    return solved


def _score_all_rows(scorer: Scorer, candidate_count: int | None, model: FoldModel) -> float | Floats:
    # The adjustment must not change the next fold's draws.
    with fork_rng_state():
        predictions = model.predict_rows(np.arange(len(scorer.response.weights)))
        if candidate_count is None:
            return scorer(predictions)
        return scorer.score_candidates(predictions, candidate_count)


def _merge_fold_predictions(task: ResamplingTask, splits: Splits, solved: list[SolvedFolds]) -> HeldOutPredictions:
    parts = [batch.predictions for batch in solved]
    predictions = parts[0].concatenate(parts)
    if (order := _invert_permutation(_concatenate([batch.prediction_indices for batch in solved]))) is not None:
        predictions = predictions[order]
    _validate_finite_means(predictions, splits)
    response, predictions = predictions.resolve_types(task.response)
    response = response if isinstance(splits, Partition) else response[splits.predicted_rows]
    task.inspect_predictions(response, predictions)
    return HeldOutPredictions(splits, response, predictions)


def _validate_finite_means(predictions: Predictions, splits: Splits) -> None:
    if predictions.means is None or np.isfinite(predictions.means).all():
        return
    fold_name = splits.format_fold_name(
        splits.prediction_partition.fold_of_row[np.argwhere(~np.isfinite(predictions.means))[0, 0]]
    )
    if predictions.family is None:
        raise PybootError(f"{fold_name} has no finite prediction for a held-out row. Use a model that extrapolates.")
    raise PybootError(
        f"{fold_name} predicts a held-out row outside the range of {predictions.family!r}. "
        "Use a link that is defined everywhere, such as log."
    )


def _concatenate(arrays: list[Any]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _invert_permutation(permutation: Ints) -> Ints | None:
    """Return its ``argsort`` in linear time, or None if it is the identity."""
    if (permutation[:-1] < permutation[1:]).all():
        return None
    order = np.empty_like(permutation)
    order[permutation] = np.arange(len(permutation))
    return order


def _compute_adjusted_error(full_fit: FullFitScore, repeats: list[FittedRepeat], scores: list[RepeatScore]) -> float:
    """Return the error, plus the full fit's cost on all rows, less the fold models' mean cost on all rows."""
    fold_model_costs = [
        repeat.average_full_data_costs(score.fold_weights) for repeat, score in zip(repeats, scores, strict=True)
    ]
    adjusted = float(compute_mean_error(scores) + full_fit.cost - sum(fold_model_costs) / len(scores))
    if not math.isfinite(adjusted):
        raise PybootError(
            f"On all rows: the cost {full_fit.scorer.cost.name} is not finite under some fold's model, so there is no "
            "adjusted value. Make it finite for every prediction, or use cross_validate."
        )
    return adjusted


def _issue_fold_warnings(repeats: list[FittedRepeat]) -> None:
    """Combine the warnings of all folds into one."""
    sentences, differs_from_r = [], False
    for number, repeat in enumerate(repeats, 1):
        folds_by_warning = defaultdict(list)
        for batch in repeat.batches:
            for fold, warnings in batch.warnings.items():
                for warning in warnings:
                    folds_by_warning[warning].append(fold)
        suffix = f" of repeat {number}" if len(repeats) > 1 else ""
        for warning, folds in sorted(folds_by_warning.items()):
            sentences.append(f"{repeat.held_out.splits.format_fold_names(folds)}{suffix} {warning.predicate}.")
            differs_from_r |= warning.differs_from_r
    if sentences:
        warn(" ".join(sentences[:_MAX_WARNING_SENTENCES]), unlike_r=differs_from_r)
