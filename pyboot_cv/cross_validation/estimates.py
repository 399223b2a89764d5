"""``cv_glm``, ``cross_validate`` and ``validation_set``."""

from numpy.typing import ArrayLike

from pyboot_cv import costs
from pyboot_cv.adapters.binding import AnyModel, bind_model
from pyboot_cv.costs.cost import CostFunction, as_cost
from pyboot_cv.costs.scorer import score_full_fit
from pyboot_cv.cross_validation import engine
from pyboot_cv.cross_validation.results import CrossValidation, CvGlm, ResamplingResult, Validation
from pyboot_cv.cross_validation.splitting import GivenFolds, SplitOptions
from pyboot_cv.parallel.seeding import RandomScope
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.rcompat.random_stream import Seed
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.validation import validate_call

_DEFAULT_FOLD_COUNT = 10
# The default of K in cross_validate, which is 10 unless folds are given. None means leave-one-out.
DEFAULT_K = sentinel("DEFAULT_K")


def _estimate_error[Result: ResamplingResult](
    result_type: type[Result],
    data: Table,
    model: AnyModel,
    cost_function: CostFunction | None,
    split_options: SplitOptions,
    seed: Seed,
    workers: Workers,
) -> Result:
    task, adjust = bind_model(model, data), result_type is CvGlm
    if adjust and not task.supports_adjustment:
        raise PybootError("cv_glm takes a fit or a Procedure. Pass a Learner to cross_validate.")
    with RandomScope(seed) as scope, workers:
        plan = split_options.build_plan(task.row_selection, task.response, scope)
        cost = task.default_cost if cost_function is None else as_cost(cost_function)
        split_options.check_seed(seed, task.may_draw or cost.runs_user_code)
        if adjust and (len(plan.repeats) > 1 or not plan.has_only_partitions):
            raise PybootError(
                "cv_glm's adjustment needs folds that hold out each row exactly once and train on all the others. "
                "For these splits, use cross_validate."
            )
        task.row_selection.warn_of_unused_rows()
        runs_user_code = bool(task.user_code or cost.user_code)
        with scope.seed_numpy(runs_user_code):
            full_fit = score_full_fit(cost, task.response, task.fitted) if adjust else None
        with scope.seed_numpy(runs_user_code):
            outcome = engine.score_model(task, plan, cost, workers, full_fit)
        return result_type.from_task(task, plan, outcome, cost, scope.replay_seed)


@validate_call(
    aliases={"glmfit": "fit"},
    order_hint="The third argument is K here, and the cost in R. Write cv_glm(data, fit, K=K, cost=cost).",
)
def cv_glm(
    data: Table,
    fit: AnyModel,
    K: float | None = None,
    cost: CostFunction = costs.mse,
    *,
    folds: GivenFolds | None = None,
    seed: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> CvGlm:
    """Estimate a model's prediction error as R's ``boot::cv.glm`` does.

    Parameters
    ----------
    data : DataFrame
        The data that was fitted.
    fit : fit or Procedure
        A fit from `glm`, `lm`, `glm_nb`, `gam` or statsmodels, or a `Procedure`. R's name, ``glmfit``, works too.
    K : int, optional
        The number of folds, which is changed as R changes it. The default is leave-one-out.
    cost : Cost or callable
        One of `costs`, a `Cost`, or a function of the observed and the predicted values that returns one number.
    folds : array_like, splitter or list of pairs, optional
        Instead of K: one label per row, or a scikit-learn splitter or a list of ``(train, test)`` indices
        whose test sets partition the rows.
    seed : int or array_like, optional
        An integer or R's ``.Random.seed``. Every draw in the call is then as after ``set_seed(seed)``, and the
        shared stream is not advanced.
    n_jobs : int, optional
        The number of joblib workers, or -1 for all cores. The result does not depend on it.
    progress : bool, optional
        Whether to show a progress bar. By default a slow run shows one in a terminal or notebook.

    Returns
    -------
    CvGlm
        R's ``delta``, with the folds, their costs and the held-out predictions. It unpacks as ``raw, adjusted``.

    Examples
    --------
    >>> from pyboot_cv import glm, load_dataset
    >>> mammals = load_dataset("mammals")
    >>> raw, adjusted = cv_glm(mammals, glm("log(brain) ~ log(body)", data=mammals), K=6, seed=123)
    >>> print(f"{raw:.7f} {adjusted:.7f}")
    0.5167296 0.5120674
    """
    cost = costs.mse if cost is None else cost
    return _estimate_error(CvGlm, data, fit, cost, SplitOptions(K, folds), seed, Workers(n_jobs, progress))


@validate_call(replacements={"cv": "Pass a number as K, or a splitter as folds."})
def cross_validate(
    data: Table,
    model: AnyModel,
    K: float | DEFAULT_K | None = DEFAULT_K,
    cost: CostFunction | None = None,
    *,
    folds: GivenFolds | None = None,
    strata: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    repeats: int = 1,
    seed: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Cross-validate a fit, a `Learner` or a `Procedure`, on any splits.

    Only held-out rows are predicted, fold by fold in the order of the labels, so there is no adjusted value.

    Parameters
    ----------
    data, model, K, seed, n_jobs, progress
        As in `cv_glm`. ``K=None`` leaves out one row, or one group, at a time.
    cost : Cost or callable
        As in `cv_glm`. The default is `costs.misclassification` for classes, and otherwise `costs.mse`.
    folds : array_like, splitter or list of pairs, optional
        Instead of K: one label per row, any scikit-learn splitter, or a list of ``(train, test)`` indices.
    strata, groups : array_like, optional
        One label per row, as in `make_folds`. A splitter gets ``groups`` too.
    repeats : int
        The number of times to draw the folds.

    Returns
    -------
    CrossValidation
        The ``error`` and its ``se``, with the folds, their costs and the held-out predictions.

    Examples
    --------
    >>> from pyboot_cv import glm, load_dataset
    >>> nodal = load_dataset("nodal")
    >>> fit = glm("r ~ stage + xray + acid", "binomial", nodal)
    >>> round(cross_validate(nodal, fit, K=None).error, 7)
    0.1886792
    """
    if K is DEFAULT_K:
        K = _DEFAULT_FOLD_COUNT if folds is None else None
    split_options = SplitOptions(K, folds, strata=strata, groups=groups, repeats=repeats)
    return _estimate_error(CrossValidation, data, model, cost, split_options, seed, Workers(n_jobs, progress))


@validate_call()
def validation_set(
    data: Table,
    model: AnyModel,
    train: float | ArrayLike = 0.5,
    cost: CostFunction | None = None,
    *,
    strata: ArrayLike | None = None,
    seed: Seed = None,
) -> Validation:
    """Fit a model to some rows, and score it on the others.

    Parameters
    ----------
    data, model, cost, seed
        As in `cross_validate`.
    train : float or array_like of bool
        A proportion of the rows, drawn as R's ``sample(n, round(train * n))``, or True or False for each row.
    strata : array_like, optional
        One label per row. Each stratum is split in the proportion ``train``.

    Returns
    -------
    Validation
        The held-out ``error`` and ``predictions``, and the ``train`` mask.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> round(validation_set(auto, lm("mpg ~ horsepower", auto), seed=1).error, 5)
    23.26601
    """
    if train is None:
        raise PybootError("train must be a proportion between 0 and 1, or True or False for each row, but it is None.")
    return _estimate_error(Validation, data, model, cost, SplitOptions(train=train, strata=strata), seed, Workers())
