"""Several models on the same rows and the same splits."""

from collections.abc import Hashable, Mapping
from contextlib import nullcontext, suppress
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyboot_cv.adapters.binding import AnyModel, bind_model
from pyboot_cv.costs.cost import Cost, CostFunction, as_cost
from pyboot_cv.costs.predictions import Response
from pyboot_cv.costs.scorer import FullFitScore, score_full_fit
from pyboot_cv.cross_validation import engine
from pyboot_cv.cross_validation.comparison_result import ComparedModel, Comparison
from pyboot_cv.cross_validation.results import CrossValidation, CvGlm, ResamplingResult, Validation
from pyboot_cv.cross_validation.splitting import GivenFolds, SplitOptions, SplitPlan
from pyboot_cv.parallel.seeding import RandomScope
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.protocols.task import ResamplingTask
from pyboot_cv.rcompat.random_stream import Seed, fork_rng_state
from pyboot_cv.rcompat.vectors import are_numbers_close
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError, format_value, prefix_error_message, warn
from pyboot_cv.utils.validation import validate_call


def _encode_response(response: Response) -> Floats:
    """Return the response as numbers that do not depend on whether a model treats them as classes."""
    values = np.asarray(response.codes if response.y is None else response.y, float)
    if len(response.classes) > 2 and response.y is None:
        with suppress(ValueError):
            values = np.array(response.classes, float)[response.codes]
    are_codes = not (values % 1).any() and np.isin(values, [values.min(), values.max()]).all()
    return np.sign(values - values.min()) if are_codes else values


def _validate_same_response(tasks: dict[Hashable, ResamplingTask]) -> None:
    def get_row_indices(task: ResamplingTask) -> Ints:
        return np.arange(len(task.row_selection.data)) if task.row_selection.rows is None else task.row_selection.rows

    (first_label, first), *others = tasks.items()
    first_indices, first_response = get_row_indices(first), _encode_response(first.response)
    for label, other in others:
        if not np.array_equal(first_indices, get_row_indices(other)):
            raise PybootError(
                f"The models {first_label!r} and {label!r} use different rows ({len(first_indices):,} and "
                f"{len(get_row_indices(other)):,}), through missing values or a subset. Keep only the rows that all "
                "models can use (in pandas, with dropna), and fit them again."
            )
        if not are_numbers_close(first_response, _encode_response(other.response)):
            raise PybootError(
                f"The models {first_label!r} and {label!r} have different responses, so their errors are not on one "
                "scale. Give them the same response, or take one's predictions to the other's scale in a Procedure."
            )


def _run_model(
    task: ResamplingTask, plan: SplitPlan, cost: Cost, workers: Workers, scope: RandomScope
) -> ComparedModel:
    """Score one model as if it were alone."""
    runs_user_code = bool(task.user_code or cost.user_code)

    def score_all_rows() -> FullFitScore:
        with scope.seed_numpy(runs_user_code):
            return score_full_fit(cost, task.response, task.fitted)

    full_fit = score_all_rows() if task.supports_adjustment and plan.has_only_partitions else None
    with scope.seed_numpy(runs_user_code):
        outcome = engine.score_model(task, plan, cost, workers, full_fit)
    result_type: type[ResamplingResult] = CrossValidation
    if len(plan.repeats) == 1 and (full_fit or plan.K is None):
        result_type = CvGlm if full_fit else Validation
    full_fit = full_fit or score_all_rows()
    result = result_type.from_task(task, plan, outcome, cost, scope.replay_seed)
    return ComparedModel(result, task.response, task.fitted, full_fit)


def _warn_of_late_binding(tasks: dict[Hashable, ResamplingTask], models: dict[Hashable, ComparedModel]) -> None:
    """Functions that are defined in a loop all see its last value, unlike those of R's ``lapply``."""
    seen: dict[Hashable, tuple[Hashable, FunctionType]] = {}
    for label, task in tasks.items():
        for function in task.user_code:
            if isinstance(function, FunctionType) and not (function.__defaults__ or function.__kwdefaults__):
                closure = tuple(map(id, function.__closure__ or ()))
                key = function.__code__, closure, task.formula, models[label].result.error
                first_label, first_function = seen.setdefault(key, (label, function))
                if first_function is not function:
                    warn(
                        f"The models {first_label!r} and {label!r} are the same. Python's functions see a loop's last "
                        "value, so give each its own, as in lambda rows, k=k: ..."
                    )
                    return


@validate_call()
def compare(
    data: Table,
    models: Mapping[Any, AnyModel],
    K: float | None = None,
    cost: CostFunction | None = None,
    *,
    folds: GivenFolds | None = None,
    train: float | ArrayLike | None = None,
    strata: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    repeats: int = 1,
    seed: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Estimate the error of several models on the same splits. Each gets the score that it would get alone.

    Parameters
    ----------
    data : DataFrame
        The data that the fits were made from.
    models : mapping
        Labels mapped to fits, learners or procedures, simplest first.
    K, cost, folds
        As in `cross_validate`, except that the default is leave-one-out.
    train : float or array_like of bool, optional
        Instead of ``K`` or ``folds``: a validation set, as in `validation_set`.
    strata, groups, repeats, seed, n_jobs, progress
        As in `cross_validate`.

    Returns
    -------
    Comparison
        The models' errors, their ranking and their paired differences.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> mpg = load_dataset("mpg")
    >>> result = compare(mpg, {d: lm("hwy ~ poly(displ, d)", mpg) for d in (1, 2, 3, 4)})
    >>> result.best, result.best_1se
    (3, 2)
    """
    if not isinstance(models, Mapping) or not models:
        raise PybootError(f"models must map labels to models, as in {{'line': fit}}, but it is {format_value(models)}.")
    tasks = {}
    for label, model in models.items():
        with prefix_error_message(f"Model {label!r}"):
            tasks[label] = bind_model(model, data)
    _validate_same_response(tasks)
    first = next(iter(tasks.values()))
    # The first model that has classes sets the default cost for all.
    leading = next((task for task in tasks.values() if task.response.classes), first)
    shared_cost = leading.default_cost if cost is None else as_cost(cost)
    if cost is None and not all(task.default_cost is shared_cost for task in tasks.values()):
        warn(
            f"Alone, these models would have different default costs. All are scored by {shared_cost.name}. Pass cost=."
        )
    split_options = SplitOptions(K, folds, train, strata, groups, repeats)

    compared = {}
    with RandomScope(seed) as scope, Workers(n_jobs, progress) as workers:
        plan = split_options.build_plan(first.row_selection, leading.response, scope)
        split_options.check_seed(seed, shared_cost.runs_user_code or any(task.may_draw for task in tasks.values()))
        first.row_selection.warn_of_unused_rows()
        # Every model draws from the same state. The last one that can draw leaves the stream advanced.
        last = max(reversed(tasks.values()), key=lambda task: task.may_draw)
        for label, task in sorted(tasks.items(), key=lambda item: item[1] is last):
            with prefix_error_message(f"Model {label!r}"), nullcontext() if task is last else fork_rng_state():
                compared[label] = _run_model(task, plan, shared_cost, workers, scope)
        replay_seed = scope.replay_seed
    _warn_of_late_binding(tasks, compared)
    return Comparison({label: compared[label] for label in tasks}, shared_cost, replay_seed)
