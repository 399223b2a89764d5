"""``pcr`` and ``plsr``: from R's arguments to a fit, validated on the segments that the pls package draws."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv import costs
from pyboot_cv.costs.predictions import Response
from pyboot_cv.cross_validation.curves import compute_tuning_curve
from pyboot_cv.cross_validation.splitting import SplitPlan
from pyboot_cv.formula.calls import format_call
from pyboot_cv.formula.contrast_arguments import Contrasts
from pyboot_cv.formula.design import Design
from pyboot_cv.formula.frame import ModelFrame, RowArgument, build_model_frame
from pyboot_cv.formula.names import FormulaSource, resolve_namespace
from pyboot_cv.formula.predictors import PredictorMatrix
from pyboot_cv.formula.weights import get_numeric_column
from pyboot_cv.models.components.fit import ComponentFit, SegmentValidation
from pyboot_cv.models.components.solvers import ComponentMethod, ComponentPath, ComponentProblem
from pyboot_cv.models.components.task import ComponentTask
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.protocols.splits import build_partition
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.random_stream import Seed, get_current_stream, use_seed
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils.arrays import Ints, Mask
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import (
    PybootError,
    format_count,
    format_truncated_list,
    format_value,
    validate_integer,
    warn,
)
from pyboot_cv.utils.validation import validate_boolean, validate_call

_DEFAULT_SEGMENT_COUNT = 10
_SEGMENT_TYPES = ("random", "consecutive", "interleaved")
# Principal components whose variances differ by a smaller fraction have no order but that of rounding.
_TIE_TOLERANCE = 1e-10
_DOCSTRING = """Fit a {title}, as R's ``pls::{method}`` does.

    Parameters
    ----------
    formula, data, subset, rows, contrasts, env
        As in `lm`. The response is one numeric column. The model matrix is built once, from all rows, as it is in R.
    ncomp
        The largest number of components. The default is as many as the rows and columns allow.
    scale
        Whether to divide each column by its standard deviation. It is recomputed per segment.
    validation
        ``"none"``, ``"CV"`` or ``"LOO"``.
    segments, segment_type
        For ``"CV"``: the number of segments, 10 by default, and whether they are ``"random"``, ``"consecutive"`` or
        ``"interleaved"``. ``segments`` may also be a list of each segment's row indices, from 0.
    seed, n_jobs, progress
        As in `cv_glm`.

    Returns
    -------
    ComponentFit

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> fit = {method}("Salary ~ .", load_dataset("Hitters"), scale=True, validation="CV", seed=1)
    >>> fit.rmsep[1].round(1).to_dict()
    {example}
    """


def _define_entry_point(method: ComponentMethod, title: str, example: str) -> Callable[..., ComponentFit]:
    """Return `pcr` or `plsr`, which differ only in their solver."""

    def fit_components(
        formula: FormulaSource,
        data: Table | None = None,
        ncomp: int | None = None,
        scale: bool = False,
        validation: str = "none",
        *,
        segments: int | Sequence[ArrayLike] | None = None,
        segment_type: str | None = None,
        subset: RowArgument = None,
        rows: ArrayLike | None = None,
        contrasts: Contrasts | None = None,
        seed: Seed = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        env: Mapping[str, Any] | None = None,
    ) -> ComponentFit:
        # As in R, unused levels are kept. The components depend on the coding, so dropping one would change them.
        row_arguments: dict[str, Any] = {"subset": subset, "rows": rows, "contrasts": contrasts}
        frame = build_model_frame(formula, data, resolve_namespace(env), keep_unused_levels=True, **row_arguments)
        predictors, response = _build_predictors(frame), _build_response(frame)
        with use_seed(seed), Workers(n_jobs, progress) as workers:
            held_out, type_name = _choose_segments(frame.design.n, validation, segments, segment_type, seed)
            component_count = _choose_component_count(ncomp, predictors, held_out)
            assert response.y is not None
            problem = ComponentProblem(
                predictors.x, response.y, method, component_count, validate_boolean("scale", scale)
            )
            path = problem.fit_path()
            _validate_path(problem, path, predictors)
            result = _validate_segments(problem, response, held_out, type_name, workers) if held_out else None
        arguments = {
            "ncomp": ncomp,
            "data": data,
            "subset": subset,
            "rows": rows,
            "scale": scale or None,
            "validation": validation if held_out else None,
            "segments": segments,
            "segment_type": segment_type,
        }
        call = format_call(f"pls::{method}", arguments, ("formula", frame.formula.text))
        return ComponentFit(predictors, response, problem, path, result, call)

    fit_components.__name__ = fit_components.__qualname__ = method
    fit_components.__doc__ = _DOCSTRING.format(title=title, method=method, example=example)
    return validate_call(not_ported="method center jackknife length_seg weights Y_add na_action")(fit_components)


pcr = _define_entry_point("pcr", "principal component regression", "{'CV': 352.5, 'adjCV': 352.1}")
plsr = _define_entry_point("plsr", "partial least squares regression", "{'CV': 348.7, 'adjCV': 348.3}")


def _build_predictors(frame: ModelFrame) -> PredictorMatrix:
    if frame.offsets:
        raise PybootError("pcr and plsr have no offset. Subtract it from the response, as in I(y - z) ~ x.")
    predictors, variables = PredictorMatrix.from_frame(frame), frame.design.variables
    if not predictors.names:
        raise PybootError(f"{frame.formula.text} has no predictors. Add terms on the right of the ~.")
    if len(variables) == 1 and variables[0].value.kind == "numeric" and variables[0].value.labels:
        # As in R, the columns of a formula's only matrix keep their names.
        return replace(predictors, names=list(variables[0].value.labels))
    return predictors


def _build_response(frame: ModelFrame) -> Response:
    y = get_numeric_column(frame.response)
    if np.ptp(y) == 0:
        raise PybootError(f"The response {frame.response.name} is constant, so there is nothing to fit.")
    return Response(frame.response.name, y, np.ones(len(y)))


def _choose_segments(
    row_count: int, validation: str, segments: Any, segment_type: Any, seed: Seed
) -> tuple[list[Ints], str]:
    """Return the rows that each segment holds out, and R's name for their type."""
    validation = match_choice("validation", validation, ("none", "CV", "LOO"))
    if validation != "CV":
        if segments is not None or segment_type is not None or seed is not None:
            raise PybootError(f"segments, segment_type and seed need validation='CV', but it is {validation!r}.")
        return list(np.arange(row_count)[:, None]) if validation == "LOO" else [], "leave-one-out"
    if isinstance(segments, list | tuple):
        return _convert_segments(segments, row_count), "user supplied"
    count = _DEFAULT_SEGMENT_COUNT if segments is None else validate_integer("segments", segments, 2)
    if count > row_count:
        raise PybootError(
            f"segments is {count:,}, but there are {format_count(row_count, 'row')}. Pass fewer segments."
        )
    segment_type = match_choice("segment_type", "random" if segment_type is None else segment_type, _SEGMENT_TYPES)
    order = (
        get_current_stream().draw_distinct_indices(row_count, row_count)
        if segment_type == "random"
        else np.arange(row_count)
    )
    held_out = (
        np.array_split(order, count) if segment_type == "consecutive" else [order[k::count] for k in range(count)]
    )
    return held_out, "leave-one-out" if count == row_count else segment_type


def _convert_segments(segments: Sequence[ArrayLike], row_count: int) -> list[Ints]:
    held_out = [to_vector(segment, "Each of segments").values.ravel() for segment in segments]
    is_valid = len(held_out) > 1 and all(segment.size for segment in held_out)
    if not is_valid or not np.array_equal(np.sort(np.concatenate(held_out)), np.arange(row_count)):
        raise PybootError(
            f"segments must be 2 or more lists that together hold each row index from 0 to {row_count - 1:,} once, "
            f"but it is {format_value(segments)}."
        )
    return [segment.astype(np.intp) for segment in held_out]


def _choose_component_count(ncomp: Any, predictors: PredictorMatrix, segments: list[Ints]) -> int:
    row_count, column_count = predictors.x.shape
    max_count = min(row_count - 1, column_count)
    count = max_count if ncomp is None else validate_integer("ncomp", ncomp, 1)
    if count > max_count:
        raise PybootError(
            f"ncomp is {count:,}, but {format_count(row_count, 'row')} and "
            f"{format_count(column_count, 'column')} allow at most "
            f"{max_count:,}."
        )
    max_segment_count = row_count - max(map(len, segments), default=0) - 1
    if max_segment_count < 1:
        raise PybootError("A segment leaves fewer than 2 training rows. Use more rows, or more segments.")
    if ncomp is not None and count > max_segment_count:
        warn(
            f"As in R, ncomp is reduced to {max_segment_count:,}, the maximum that every segment's training rows allow."
        )
    return min(count, max_segment_count)


def _find_factor_columns(design: Design) -> Mask:
    """Return which predictor columns belong to a term with a factor."""
    has_factor = [any(design.values[coding.variable].is_factor for coding in term) for term in design.terms]
    return np.repeat(has_factor, np.diff(design.term_boundaries))


def _validate_path(problem: ComponentProblem, path: ComponentPath, predictors: PredictorMatrix) -> None:
    is_invalid = path.is_constant
    if not is_invalid.all():
        # The column of an unused level is constant, and gets coefficient 0.
        is_invalid = is_invalid & problem.scale & ~_find_factor_columns(predictors.frame.design)
    if is_invalid.any():
        constant_names = format_truncated_list(np.array(predictors.names)[is_invalid])
        raise PybootError(f"The column {constant_names} is constant, so it has no variance to use. Drop it.")
    variances = path.score_squares[: path.rank]
    if problem.method == "pcr" and (is_tied := -np.diff(variances) < _TIE_TOLERANCE * variances[1:]).any():
        warn(
            f"For ncomp={format_truncated_list(np.flatnonzero(is_tied) + 1)}, the next principal component has the "
            "same variance, so rounding decides the fit to all rows, and R's can differ. Use another ncomp, or plsr.",
            unlike_r=True,
        )
    if path.rank < problem.component_count:
        warn(
            f"The data determine only {format_count(path.rank, 'component')}, so the later ones add nothing. "
            f"R fits them to rounding noise. Pass ncomp={max(path.rank, 1)}.",
            unlike_r=True,
        )


def _validate_segments(
    problem: ComponentProblem, response: Response, segments: list[Ints], segment_type: str, workers: Workers
) -> SegmentValidation:
    codes = np.empty(len(problem.y), np.intp)
    codes[np.concatenate(segments)] = np.repeat(np.arange(len(segments)), list(map(len, segments)))
    plan = SplitPlan([build_partition(codes, np.arange(1, len(segments) + 1))], len(segments))
    counts = pd.RangeIndex(1, problem.component_count + 1)
    task = ComponentTask(response, RowSelection(problem.x, None), problem.method, problem, candidates=counts)
    curve = compute_tuning_curve(task, plan, costs.mse, workers, adjust=True)
    assert curve.adjusted is not None
    return SegmentValidation(segments, segment_type, curve.errors, curve.adjusted)
