"""Compare a Python result with R's, which is computed live or replayed from a record."""

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pyboot_cv import costs
from pyboot_cv.adapters.model_extraction import AnyFit
from pyboot_cv.costs.cost import Cost, CostFunction, as_cost
from pyboot_cv.cross_validation import estimates
from pyboot_cv.cross_validation.delta import Delta
from pyboot_cv.cross_validation.splitting import GivenFolds
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.task import GlmTask
from pyboot_cv.protocols.splits import Partition
from pyboot_cv.r import fingerprints, session
from pyboot_cv.r.code_generation import generate_r_program
from pyboot_cv.r.columns import RFrame, build_r_frame
from pyboot_cv.r.differences import match_columns, mentions_column
from pyboot_cv.r.execution import (
    RResponse,
    bind_for_r,
    build_r_result,
    get_partition,
    run_generated_program,
    run_user_code,
)
from pyboot_cv.r.fit_summary import FitSummary, summarize_model
from pyboot_cv.r.program import RProgram
from pyboot_cv.r.record import FORMAT_VERSION, Record, check_record_matches, read_record, write_record
from pyboot_cv.r.report import RTOL, Verification
from pyboot_cv.r.scoring import RCost
from pyboot_cv.rcompat.random_stream import Seed
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError, PybootWarning, format_count, format_value
from pyboot_cv.utils.validation import validate_call
lazy from pyboot_cv.adapters.statsmodels.r_code_generation import get_column_names

# The cost of a smaller fold would disclose too much about its rows. Statistical offices use the same bound.
_MIN_RECORDED_FOLD_SIZE = 10


@dataclass(frozen=True, eq=False)
class VerificationRequest:
    """The inputs of a verification. If ``code`` is None, the model is translated to R."""

    code: str | None
    task: GlmTask
    cost: Cost
    folds: Partition

    @cached_property
    def program(self) -> RProgram:
        """The translation of the model."""
        return generate_r_program(self.task.model)

    @cached_property
    def frame(self) -> RFrame:
        """The data frame for the user's code."""
        return build_r_frame(pd.DataFrame(self.task.row_selection.data))

    @cached_property
    def r_cost(self) -> RCost:
        """The cost in the form that R requires."""
        return RCost(self.cost, self.task, self.folds.is_leave_one_out)

    def run_in_r(self) -> RResponse:
        """Cross-validate in R."""
        if self.code is not None:
            return run_user_code(self.code, self.frame, self.r_cost, self.folds)
        r_cost = replace(self.r_cost, is_mirrored=self.program.is_mirrored)
        return run_generated_program(self.program, r_cost, self.folds)

    def _get_frame_columns(self) -> dict[str, Vector]:
        row_names = {} if self.frame.row_names is None else {"(row names)": self.frame.row_names}
        return self.frame.columns | row_names

    def _get_model_columns(self) -> dict[str, Vector]:
        """Return the untransformed inputs of the model, whose values do not depend on the platform's arithmetic."""
        model = self.task.model
        if model.frame is not None:
            return dict(sorted(model.frame.scope.row_variables.items()))
        if not model.design.variables:
            return {"(response)": Vector(model.y), "(design)": Vector(model.problem.x)}
        return {name: column for name, column in sorted(self.frame.columns.items()) if _uses_column(model, name)}

    def compute_fingerprints(self, record_format: int = FORMAT_VERSION) -> fingerprints.Fingerprints:
        """Hash the inputs as a record of ``record_format`` does."""
        code, problem = self.code, self.task.model.problem
        columns = self._get_model_columns() if code is None and record_format > 1 else self._get_frame_columns()
        if code is None:
            # The generated code may change between releases, so its inputs are hashed instead.
            code = f"{self.task.model.formula}\n{problem.family!r}\n{problem.free_theta}"
            columns |= {"(weights)": Vector(problem.weights), "(offset)": Vector(problem.offset)}
        return fingerprints.Fingerprints(
            code=fingerprints.hash_code(code),
            data=fingerprints.hash_data(columns),
            folds=fingerprints.hash_folds(self.folds.fold_of_row),
            cost=self.r_cost.fingerprint,
        )

    def has_unreliable_hash(self, record: Record) -> bool:
        """Return whether ``record``'s data fingerprint can differ although R's input is equivalent.

        Format 1 hashed unused columns, and was written with other conversions of time, object and sparse columns.
        """
        if record.format > 1:
            return False
        dtypes = pd.DataFrame(self.task.row_selection.data).dtypes
        has_times = any(column.seconds_per_unit for column in self.frame.columns.values())
        has_untyped = any(pd.api.types.is_object_dtype(dtype) or isinstance(dtype, pd.SparseDtype) for dtype in dtypes)
        return self.code is None or has_times or has_untyped

    def build_record(self, response: RResponse) -> Record:
        """Return the record of ``response``."""
        has_large_folds = self.folds.sizes.min() >= _MIN_RECORDED_FOLD_SIZE
        fold_costs = tuple(response.fold_costs.tolist()) if has_large_folds else None
        hashes = self.compute_fingerprints()
        return Record(FORMAT_VERSION, response.versions, hashes, *response.delta, fold_costs, response.fit)

    def replay_record(self, record: Record) -> RResponse:
        """Return the response that ``record`` stores."""
        fold_costs = np.full(self.folds.count, np.nan if record.fold_costs is None else record.fold_costs)
        return RResponse(Delta(record.raw, record.adjusted), fold_costs, record.versions, record.fit)


@validate_call(aliases={"glmfit": "fit"})
def verify(
    data: Table,
    fit: AnyFit,
    K: float | None = None,
    cost: CostFunction = costs.mse,
    *,
    folds: GivenFolds | None = None,
    seed: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    code: str | os.PathLike[str] | None = None,
    record: str | os.PathLike[str] | None = None,
) -> Verification:
    """Cross-validate in Python and with R's ``boot::cv.glm`` on the same folds, and compare the results.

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
        The seed for the folds, as in R's ``set.seed``.
    n_jobs : int, optional
        The number of workers for the Python side.
    progress : bool, optional
        Whether to show a progress bar.
    code : str or pathlib.Path, optional
        R source, or the path of a script, whose last value is a fit. It can use ``data`` or load its own. The two fits
        are then compared too. By default ``fit`` is translated to R.
    record : str or path-like, optional
        A JSON file for R's result. It is written if R is available, and replayed otherwise.

    Returns
    -------
    Verification
        A report that prints the first difference and its likely cause. In a test, call its ``assert_close()``.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> report = verify(auto, lm("mpg ~ origin", auto), K=7, code="lm(mpg ~ factor(origin), data)")  # doctest: +SKIP
    >>> report.differences()[0].message  # doctest: +SKIP
    'origin is a factor in R and a number here.'
    """
    text = None if code is None else _read_code(code)
    path = None if record is None else _validate_path("record", record)
    saved_record = None if path is None else read_record(path)
    replayed = _must_replay(path, saved_record)

    # cv_glm gives the same warnings.
    with warnings.catch_warnings(action="ignore", category=PybootWarning):
        task = bind_for_r(fit, data)
    with _capture_warnings() as warning_messages:
        python_result = estimates.cv_glm(data, fit, K, cost, folds=folds, seed=seed, n_jobs=n_jobs, progress=progress)
    request = VerificationRequest(text, task, as_cost(cost), get_partition(python_result))

    notes = [] if text is not None else list(request.program.notes)
    if path and saved_record and replayed:
        current = request.compute_fingerprints(saved_record.format)
        # An equal error shows that the model's columns are unchanged, where the hash cannot.
        if request.has_unreliable_hash(saved_record) and math.isclose(
            saved_record.raw, python_result.delta.raw, rel_tol=RTOL
        ):
            current = replace(current, data=saved_record.fingerprints.data)
        check_record_matches(path, saved_record, current, request.folds.count)
        response = request.replay_record(saved_record)
        notes.append(f"R's result is replayed from {path}, which R {saved_record.versions.get('R')} wrote.")
    else:
        response = request.run_in_r()
    r_result = build_r_result(response, request.folds, notes, request.program.code if text is None else text)
    python_fit = None if response.fit is None else _summarize_in_r_order(response.fit, task.model, fit)
    # Converting a statsmodels fit also emits the fit's warnings, so duplicates are removed.
    known_causes = list(dict.fromkeys(warning_messages + _find_known_causes(task.model)))
    causes = dict.fromkeys(("coefficients", "standard errors", "delta"), known_causes)
    if response.fit and response.fit.rows > request.folds.n:
        causes["rows"] = _find_missing_value_causes(request, response.fit.rows)
    report = Verification(python_result, r_result, replayed, response, python_fit, causes)
    if path is None or replayed:
        return report

    if response.failure or (saved_record and report.differences()):
        note = f"{path} was not written, since this run failed."
        fix = "" if response.failure else " To record it anyway, delete that file."
        return replace(report, r=replace(r_result, notes=(*notes, note + fix)))
    write_record(path, request.build_record(response))
    return report


def _validate_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise PybootError(f"{name} must be text or a path, but it is {format_value(value)}.")
    return Path(value)


def _read_code(code: str | os.PathLike[str]) -> str:
    """Return the source of ``code``, with the line endings that R's parser accepts."""
    if isinstance(code, str):
        if Path(code).suffix in (".R", ".r") and len(code.split()) == 1:
            raise PybootError(f"code must be R source, but {code!r} is a file name. Pass pathlib.Path({code!r}).")
        return code.replace("\r\n", "\n")
    try:
        return _validate_path("code", code).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise PybootError(f"The script {code} cannot be read as UTF-8 text: {error}") from None


def _must_replay(path: Path | None, saved_record: Record | None) -> bool:
    """Return whether R is unavailable. Raise if it is and ``saved_record`` is None."""
    try:
        session.start()
    except PybootError as error:
        if path and not saved_record:
            raise PybootError(f"There is no record {path} to replay, so R must write it first. {error}") from error
        if not saved_record:
            raise
        return True
    return False


@contextmanager
def _capture_warnings() -> Iterator[list[str]]:
    """Collect the messages of warnings that R's result may differ. All warnings are emitted again on exit."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=PybootWarning) as caught:
        yield messages
    for warning in caught:
        if isinstance(warning.message, PybootWarning) and warning.message.unlike_r:
            messages.append(str(warning.message))
        warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)


def _find_known_causes(model: Model) -> list[str]:
    """Return the properties of the full fit that are known to give R a different result."""
    problem = model.problem
    causes = [f"The fit {fit_warning.value}." for fit_warning in sorted(model.solution.fit_warnings, key=str)]
    if problem.family.is_binary and model.y[problem.weights == 0].any():
        causes.append("R scores a binomial row of weight 0 as if its response were 0. Drop those rows on both sides.")
    return causes


def _uses_column(model: Model, name: str) -> bool:
    expressions = [model.response, *(variable.name for variable in model.design.variables)]
    return any(mentions_column(expression, name) for expression in expressions)


def _find_missing_value_causes(request: VerificationRequest, rows_in_r: int) -> list[str]:
    """Describe the model's columns that have fewer non-missing values than ``rows_in_r``."""
    causes = []
    for name, column in request.frame.columns.items():
        missing = int(column.missing.sum())
        if missing and len(column) - missing < rows_in_r and _uses_column(request.task.model, name):
            causes.append(
                f"{name} is missing in {format_count(missing, 'row')} here, and in fewer or none in R. pandas' "
                "read_csv parses text such as 'None' as missing, unless it gets keep_default_na=False, na_values='NA'."
            )
    return causes


def _summarize_in_r_order(r_fit: FitSummary, model: Model, fit: AnyFit) -> FitSummary:
    """Summarize ``model``. statsmodels keeps collinear and empty columns, so R's order decides which are aliased."""
    if model.frame is not None:
        return summarize_model(model, model.design.column_names)
    names = get_column_names(fit)
    indices = match_columns(summarize_model(model, names), r_fit, RTOL)
    order = [index for index in indices if index is not None]
    order += [index for index in np.flatnonzero(model.problem.x.any(axis=0)).tolist() if index not in order]
    reordered = replace(model, problem=replace(model.problem, x=model.problem.x[:, order]))
    return summarize_model(reordered, [names[index] for index in order])
