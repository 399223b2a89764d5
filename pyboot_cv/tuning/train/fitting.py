"""The entry point `train`."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pyboot_cv.families import Family
from pyboot_cv.formula.names import FormulaSource, capture_formulas
from pyboot_cv.parallel.seeding import RandomScope
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.random_stream import Seed
from pyboot_cv.tuning.train.control import TrainControl, train_control
from pyboot_cv.tuning.train.fit import TrainFit
from pyboot_cv.tuning.train.grid import MAX_GRID_ROWS, Grid, expand_grid
from pyboot_cv.tuning.train.methods.registry import resolve_method
from pyboot_cv.tuning.train.preprocessing import validate_steps
from pyboot_cv.tuning.train.tuner import TrainSpecification, tune_model
from pyboot_cv.utils.data_frames import Table, as_frame, take_snapshot
from pyboot_cv.utils.errors import PybootError, format_value
from pyboot_cv.utils.validation import validate_boolean, validate_call, validate_size

_DEFAULT_TUNE_LENGTH = 3
# The default grid of glmnet has the square of this many rows.
_MAX_TUNE_LENGTH = math.isqrt(MAX_GRID_ROWS)


@validate_call(
    aliases={
        "form": "formula",
        "trControl": "tr_control",
        "tuneGrid": "tune_grid",
        "tuneLength": "tune_length",
        "preProcess": "pre_process",
        "preProc": "pre_process",
    },
    replacements={
        **dict.fromkeys(("x", "y"), "Pass a formula and a data frame, as in train('y ~ .', x.assign(y=y), ...)."),
        "subset": "Select the rows of data first.",
        "weights": "Pass a function as method, and fit with the weights in it.",
    },
    not_ported="contrasts",
)
def train(
    formula: FormulaSource,
    data: Table,
    method: str | Callable[..., Any],
    *,
    tr_control: TrainControl | None = None,
    tune_grid: Grid | None = None,
    tune_length: int | None = None,
    pre_process: str | Iterable[str] | None = None,
    metric: str | None = None,
    maximize: bool | None = None,
    family: str | Family | None = None,
    na_action: str = "fail",
    seed: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    env: Mapping[str, Any] | None = None,
) -> TrainFit:
    """Select tuning parameters by resampling and fit the selected model to all rows, as ``caret::train`` does.

    Parameters
    ----------
    formula, data, env
        As in `glm`. A factor, text or logical response is classified. As in caret, the model matrix is built once,
        from all rows.
    method : str or callable
        ``"lm"``, ``"glm"``, ``"knn"``, ``"glmnet"``, ``"pcr"``, ``"pls"``, ``"leapForward"``, ``"leapBackward"``,
        ``"leapSeq"``, ``"lda"`` or ``"qda"``. Or a function ``method(rows, **parameters)``, which gets the formula's
        columns of the training rows and returns what a `Procedure`'s function may return.
    tr_control : TrainControl, optional
        The result of `train_control`. The default is 25 bootstrap resamples.
    tune_grid : dict or DataFrame, optional
        A dict is expanded to all combinations of its values. For a function, list the simplest model first.
    tune_length : int, optional
        The number of values of each parameter in the default grid, 3 by default.
    pre_process : list of {"center", "scale", "range"}, optional
        The transform of the model matrix, which is fitted to each resample's training rows.
    metric : str, optional
        The metric that selects the model. The default is the first: RMSE, Accuracy, ROC or logLoss.
    maximize : bool, optional
        Whether a higher ``metric`` is better. It is required only for a user-defined metric.
    family : str or Family, optional
        The family of ``"glm"`` or ``"glmnet"``. The default is binomial for classes, and otherwise Gaussian.
    na_action : {"fail", "omit"}
        Whether incomplete rows raise, or are dropped.
    seed, n_jobs, progress
        As in `cross_validate`.

    Returns
    -------
    TrainFit
        Cross-validating it tunes the model again in each fold.

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> fit = train("mpg ~ .", load_dataset("mtcars"), "leapForward", tr_control=train_control("LOOCV"))
    >>> fit.best_tune, round(fit.results["RMSE"].min().item(), 3)
    ({'nvmax': 3}, 3.091)
    """
    control = train_control() if tr_control is None else tr_control
    if not isinstance(control, TrainControl):
        raise PybootError(f"tr_control must be the result of train_control(...), but it is {format_value(control)}.")
    steps = validate_steps(pre_process)
    if steps and callable(method):
        raise PybootError("pre_process applies to the built-in methods. Transform the rows inside the function.")
    if tune_length is None:
        tune_length = 1 if control.method == "none" else _DEFAULT_TUNE_LENGTH
    if isinstance(na_action, str):
        na_action = na_action.removeprefix("na.")
    names, (formula_text,) = capture_formulas(env, formula)
    specification = TrainSpecification(
        formula_text,
        names,
        resolve_method(method, family),
        control,
        None if tune_grid is None else expand_grid(tune_grid),
        validate_size("tune_length", tune_length, 1, _MAX_TUNE_LENGTH),
        steps,
        metric,
        None if maximize is None else validate_boolean("maximize", maximize),
        omits_missing=match_choice("na_action", na_action, ("fail", "omit")) == "omit",
    )
    with (
        RandomScope(seed) as scope,
        scope.seed_numpy(runs_user_code=callable(method)),
        Workers(n_jobs, progress) as workers,
    ):
        return TrainFit(tune_model(specification, take_snapshot(as_frame(data)), workers))
