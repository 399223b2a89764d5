"""Run R's ``boot::cv.glm`` on a translated Python fit, or on the fit that the user's R code produces."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv import costs
from pyboot_cv.adapters.model_extraction import AnyFit, extract_model
from pyboot_cv.costs.cost import CostFunction, as_cost
from pyboot_cv.cross_validation.delta import Delta
from pyboot_cv.cross_validation.results import CvGlm
from pyboot_cv.cross_validation.splitting import GivenFolds, SplitOptions
from pyboot_cv.models.glm.fit import Fit
from pyboot_cv.models.glm.solvers.problem import FitWarning
from pyboot_cv.models.glm.task import GlmTask, bind_glm
from pyboot_cv.protocols.splits import Partition
from pyboot_cv.r import columns, process, session
from pyboot_cv.r.code_generation import generate_r_program
from pyboot_cv.r.fit_summary import PROBE_MEAN, FitSummary, summarize_r_fit
from pyboot_cv.r.program import RProgram
from pyboot_cv.r.scoring import RCost
from pyboot_cv.rcompat.printing import Printout, format_named_vector, format_numbers
from pyboot_cv.rcompat.random_stream import Seed, fork_rng_state, use_seed
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError, prefix_error_message
from pyboot_cv.utils.validation import validate_call

# from_python is a term that only Python can fit. R calls it again with each fold's training rows, as it does ns().
_SETUP_CODE = """
data <- list2DF(columns)
from_python <- function(term, rows, training = rows) {
    structure(matrix(refit_transform(term, rows, training), length(rows)), training = training, class = "from_python")
}
methods <- asNamespace("stats")$.__S3MethodsTable__.
methods$makepredictcall.from_python <- function(var, call) `[[<-`(call, "training", attr(var, "training"))
on.exit(rm("makepredictcall.from_python", envir = methods))
"""

_DRAW_FOLDS_CODE = """
if (length(seed) == 1) set.seed(seed, "Mersenne-Twister", "Inversion", kind)
if (length(seed) > 1) assign(".Random.seed", as.integer(seed), globalenv())
c(cross_validate(data, fit, cost, K = K), list(seed = globalenv()$.Random.seed))
"""


@dataclass(frozen=True, repr=False, eq=False)
class RResult(Printout):
    """The result of R's ``cv.glm``. It unpacks as ``raw, adjusted``.

    Attributes
    ----------
    delta : Delta
        The raw and the adjusted estimate of the prediction error.
    K : int
        The number of folds.
    folds : ndarray of shape (n,)
        The fold label of each row.
    fold_costs : Series
        The cost of each fold.
    notes : tuple of str
        The terms that R received as columns.
    code : str
        The R code that produced the fit.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> raw, adjusted = cv_glm(auto, lm("mpg ~ horsepower", auto))  # doctest: +SKIP
    """

    delta: Delta
    K: int
    folds: np.ndarray
    fold_costs: pd.Series
    notes: tuple[str, ...]
    code: str

    def __iter__(self) -> Iterator[float]:
        return iter(self.delta)

    def __str__(self) -> str:
        delta = format_named_vector(Delta._fields, format_numbers(self.delta))
        return "\n".join([f"R's cv.glm, K = {self.K}", delta, *self.notes])


@dataclass(frozen=True, eq=False)
class RResponse:
    """R's result on given folds. If ``cv.glm`` did not finish, ``failure`` gives the reason and the numbers are NaN."""

    delta: Delta
    fold_costs: Floats
    versions: dict[str, str] = field(default_factory=dict)
    fit: FitSummary | None = None
    failure: str | None = None


def bind_for_r(fit: AnyFit, data: Table) -> GlmTask:
    """Bind ``fit`` to ``data``, or raise if it is not a GLM."""
    if hasattr(type(fit), "bind_data") and not isinstance(fit, Fit):
        raise PybootError(
            f"fit has type {type(fit).__name__}, which pyboot_cv.r cannot send to R's cv.glm. Pass a fit from glm, lm, "
            "glm_nb or statsmodels. To compare another model, load pyboot_cv.cv_glm(...).folds in your own R script."
        )
    return bind_glm(*extract_model(fit, data))


def get_partition(result: CvGlm) -> Partition:
    """Return the folds of ``result``."""
    (folds,) = result._plan.repeats
    assert isinstance(folds, Partition)
    return folds


def build_r_result(response: RResponse, folds: Partition, notes: list[str], code: str) -> RResult:
    """Convert ``response`` to the public result, with the labels of ``folds``."""
    fold_costs = pd.Series(response.fold_costs, pd.Index(folds.labels, name="fold")).iloc[folds.fold_order]
    return RResult(response.delta, folds.count, folds.labels[folds.fold_of_row], fold_costs, tuple(notes), code)


def _run_program(program: RProgram, r_cost: RCost, final_code: str, **values: Any) -> Any:
    code = "\n".join([_SETUP_CODE, program.code, f"cost <- {r_cost.code}", final_code])
    values |= {"columns": program.columns, "labels": program.labels, "rows": program.rows, **r_cost.values}
    return session.run(code, refit_transform=program.refit_transform, **values)


def _make_failure_response(failure: str, folds: Partition) -> RResponse:
    return RResponse(Delta(np.nan, np.nan), np.full(folds.count, np.nan), failure=failure)


def _parse_response(result: Mapping[str, Any], folds: Partition, fit: FitSummary | None = None) -> RResponse:
    versions = {name: version.item() for name, version in result["versions"].items()}
    if "failure" in result:
        return replace(_make_failure_response(result["failure"].item(), folds), versions=versions, fit=fit)
    return RResponse(Delta(*result["delta"].tolist()), result["held_out"], versions, fit)


def run_generated_program(program: RProgram, r_cost: RCost, folds: Partition) -> RResponse:
    """Cross-validate the fit of ``program`` in the embedded R session."""
    final_code = "build_response(data, fit, cost, folds, packages)"
    try:
        result = _run_program(program, r_cost, final_code, folds=folds.fold_of_row + 1, packages=program.packages)
    except PybootError as error:
        if FitWarning.DIVERGED not in program.model.solution.fit_warnings:
            raise
        return _make_failure_response(str(error), folds)
    return _parse_response(result, folds)


def run_user_code(code: str, frame: columns.RFrame, r_cost: RCost, folds: Partition) -> RResponse:
    """Run ``code`` in an R subprocess, and cross-validate the fit that it produces."""
    steps = [
        session.load_r_definitions("cross_validate", "build_response", "run_user_code"),
        columns.BUILD_FRAME_CODE,
        "user <- run_user_code(code, data, probe_mean)",
        f"result <- build_response(user$data, user$fit, {r_cost.code}, folds, loadedNamespaces(), user$failure)",
        "c(result, user['parts'])",
    ]
    values = {"code": code, "probe_mean": PROBE_MEAN, "folds": folds.fold_of_row + 1}
    with prefix_error_message("In code"):
        result = process.run("\n".join(steps), **values, **r_cost.values, **vars(frame))
    return _parse_response(result, folds, summarize_r_fit(result["parts"]))


@validate_call(aliases={"glmfit": "fit"})
def cv_glm(
    data: Table,
    fit: AnyFit,
    K: float | None = None,
    cost: CostFunction = costs.mse,
    *,
    folds: GivenFolds | None = None,
    seed: Seed = None,
) -> RResult:
    """Run R's ``boot::cv.glm`` on a Python fit.

    Parameters
    ----------
    data : DataFrame
        The data that ``fit`` was fitted to.
    fit : Fit or statsmodels results
        A fit from `glm`, `lm`, `glm_nb` or statsmodels.
    K : int, optional
        The number of folds. The default is leave-one-out.
    cost : Cost or callable, default ``costs.mse``
        A function of the observed and predicted values.
    folds : array_like, optional
        The fold label of each row, instead of ``K``.
    seed : int, optional
        The seed from which R draws the folds. By default R draws from the stream of `set_seed`, and advances it.

    Returns
    -------
    RResult
        R's result, which unpacks as ``raw, adjusted``.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> round(cv_glm(auto, lm("mpg ~ horsepower", auto)).delta.raw, 5)  # doctest: +SKIP
    24.23151
    """
    task, split_options = bind_for_r(fit, data), SplitOptions(K, folds)
    split_options.check_seed(seed, models_can_draw=False)
    # This draw only validates the arguments.
    with fork_rng_state():
        partition, *other_repeats = split_options.build_plan(task.row_selection, task.response).repeats
    if other_repeats or not isinstance(partition, Partition):
        raise PybootError("R's cv.glm needs folds that hold out each row exactly once. Set folds to one label per row.")
    task.row_selection.warn_of_unused_rows()
    program = generate_r_program(task.model)
    r_cost = RCost(as_cost(cost), task, partition.is_leave_one_out, program.is_mirrored)
    if folds is None:
        return _run_with_r_folds(program, r_cost, partition.n if K is None else K, seed)
    response = run_generated_program(program, r_cost, partition)
    if response.failure:
        raise PybootError(response.failure)
    return build_r_result(response, partition, program.notes, program.code)


def _run_with_r_folds(program: RProgram, r_cost: RCost, K: float, seed: Seed) -> RResult:
    with use_seed(seed) as stream:
        start = seed if np.isscalar(seed) else stream.state
        result = _run_program(program, r_cost, _DRAW_FOLDS_CODE, K=K, seed=start, kind=stream.sample_kind)
        stream.reseed(result["seed"], stream.sample_kind)
    fold_costs = pd.Series(result["held_out"], pd.RangeIndex(1, len(result["held_out"]) + 1, name="fold"))
    delta = Delta(*result["delta"].tolist())
    return RResult(delta, int(result["K"].item()), result["folds"], fold_costs, tuple(program.notes), program.code)
