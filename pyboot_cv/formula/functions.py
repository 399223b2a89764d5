"""The table of functions that a formula can call.

Parameters have R's names, with ``_`` for ``.`` and a trailing ``_`` after a Python keyword.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd
import scipy

from pyboot_cv.formula import bases, factors, sequences
from pyboot_cv.formula.contrasts import CONTRASTS
from pyboot_cv.formula.operators import (
    align_arrays,
    apply_binary_operator,
    coerce_to_logical,
    extract_scalar,
    make_sequence,
    recode_to_common_levels,
)
from pyboot_cv.rcompat.numeric_text import parse_number
from pyboot_cv.rcompat.order_statistics import compute_quantiles
from pyboot_cv.rcompat.rounding import round_decimals
from pyboot_cv.rcompat.summation import compute_mean, compute_sum, compute_variance
from pyboot_cv.rcompat.vectors import SECONDS_PER_DAY, Vector, to_vector
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_truncated_list, warn

_FALSE = Vector(np.zeros(1), "logical")


class FunctionRole(Enum):
    """How the result of a function depends on the rows, which determines what a fold recomputes."""

    ROWWISE = auto()  # A row's result depends only on that row.
    AGGREGATE = auto()  # The result depends on all rows.
    SUMMARY = auto()  # A statistic such as the mean, which is recomputed from a fold's training rows.
    STATEFUL = auto()  # A transform that is refitted to a fold's training rows.
    FIXED = auto()  # A transform that is fitted once, to the full data.


@dataclass(frozen=True)
class FormulaFunction:
    """An R function. For the roles STATEFUL and FIXED, ``call`` returns a transform of its first argument.

    If ``takes_python_values`` is True, ``call`` takes arrays and scalars instead of vectors.
    """

    call: Callable[..., Any]
    role: FunctionRole = FunctionRole.ROWWISE
    takes_python_values: bool = False


def _wrap_numeric_function(function: Callable[[Floats], Floats]) -> FormulaFunction:
    return FormulaFunction(lambda x: Vector(function(x.as_numbers("The argument")), labels=x.labels))


def _compute_log(x: Vector, base: Vector | None = None) -> Vector:
    numbers = x.as_numbers("The argument")
    if base is None:
        return Vector(np.log(numbers), labels=x.labels)
    exact_log = {2.0: np.log2, 10.0: np.log10}.get(extract_scalar(base, "base"))
    return Vector(exact_log(numbers) if exact_log else np.log(numbers) / np.log(extract_scalar(base, "base")))


def _round(x: Vector, digits: Vector = _FALSE) -> Vector:
    return Vector(round_decimals(x.as_numbers("x"), extract_scalar(digits, "digits")))


def _coerce_to_common_kind(*vectors: Vector) -> list[Vector]:
    if any(vector.kind == "text" for vector in vectors):
        return recode_to_common_levels(*vectors)
    is_logical = all(vector.kind == "logical" for vector in vectors)
    return list(vectors) if is_logical else [_as_numeric(vector) for vector in vectors]


def _as_numeric(x: Vector) -> Vector:
    if x.kind != "text":
        return Vector(x.values + x.has_levels)
    numbers = np.array([*map(parse_number, x.labels), np.nan])
    if invalid_labels := [repr(label) for label, number in zip(x.labels, numbers, strict=False) if np.isnan(number)]:
        warn(f"as.numeric turns {format_truncated_list(invalid_labels)} into NA, as in R.")
    return Vector(numbers[x.codes])


def _ifelse(test: Vector, yes: Vector, no: Vector) -> Vector:
    # R's ifelse uses a factor's codes, not its labels.
    yes, no = _coerce_to_common_kind(*(_as_numeric(side) if side.is_factor else side for side in (yes, no)))
    condition, first, second = align_arrays(coerce_to_logical(test), yes.values, no.values)
    result = np.where(np.isnan(condition), np.nan, np.where(condition == 1, first, second))
    return replace(yes, values=result[: len(test)])


def _c(*parts: Vector) -> Vector:
    joined = _coerce_to_common_kind(*parts) or [Vector(np.empty(0))]
    return replace(joined[0], values=np.concatenate([part.values.ravel("F") for part in joined]))


def _cbind(*columns: Vector) -> Vector:
    if any(column.kind == "text" for column in columns) or len({len(column) for column in columns}) != 1:
        raise PybootError("cbind needs columns of numbers, all of one length.")
    return Vector(np.column_stack([_as_numeric(column).values for column in columns]))


def _make_elementwise_extremum(propagating: np.ufunc, skipping: np.ufunc) -> FormulaFunction:
    def call(first: Vector, *others: Vector, na_rm: Vector = _FALSE) -> Vector:
        arrays = np.broadcast_arrays(*align_arrays(*(x.as_numbers("The argument") for x in (first, *others))))
        return Vector((skipping if extract_scalar(na_rm, "na.rm") else propagating).reduce(arrays))

    return FormulaFunction(call)


def _get_aggregate_input(x: Vector, na_rm: Vector) -> Floats:
    values = x.as_numbers("The argument").ravel()
    if extract_scalar(na_rm, "na.rm"):
        values = values[~np.isnan(values)]
    if not len(values) or np.isnan(values).any():
        raise PybootError("The argument has missing values, so the result is NA. Add na.rm = TRUE.")
    return values


def _wrap_aggregate(function: Callable[[Floats], Any], is_variadic: bool = False) -> FormulaFunction:
    def aggregate_vector(x: Vector, *, na_rm: Vector = _FALSE) -> Vector:
        return Vector(np.atleast_1d(function(_get_aggregate_input(x, na_rm))).astype(float))

    def aggregate_vectors(*parts: Vector, na_rm: Vector = _FALSE) -> Vector:
        return aggregate_vector(_c(*parts), na_rm=na_rm)

    return FormulaFunction(aggregate_vectors if is_variadic else aggregate_vector, FunctionRole.SUMMARY)


def _quantile(x: Vector, probs: Vector | None = None, na_rm: Vector = _FALSE, names: Vector = _FALSE) -> Vector:
    probabilities = np.linspace(0, 1, 5) if probs is None else probs.as_numbers("probs").ravel()
    if not ((probabilities >= 0) & (probabilities <= 1)).all():
        raise PybootError("probs must lie between 0 and 1.")
    return Vector(compute_quantiles(_get_aggregate_input(x, na_rm), probabilities))


def _find_unique(x: Vector) -> Vector:
    if x.values.ndim > 1:
        raise PybootError("unique needs a single column.")
    return replace(x, values=pd.unique(x.values))


def _which(x: Vector) -> Vector:
    if x.kind != "logical":
        raise PybootError("which needs a condition, such as x > 3.")
    return Vector(np.flatnonzero(x.values.ravel("F") == 1) + 1.0)


def _unclass(x: Vector) -> Vector:
    return _as_numeric(x) if x.is_factor else replace(x, seconds_per_unit=None)


def _get_levels(x: Vector) -> Vector:
    if not x.has_levels:
        raise PybootError("Only a factor has levels. Write factor(x).")
    return to_vector(x.labels, "The levels")


def _as_date(x: Vector, format: Vector | None = None, *, origin: Vector | None = None) -> Vector:
    if format is not None:
        is_single_string = format.kind == "text" and len(format.as_text()) == 1
        if not (is_single_string and (x.has_levels or x.seconds_per_unit)):
            raise PybootError("format must be one string, and x must be text. For numbers, write as.character(x).")
    if x.has_levels:
        days = x.as_dates(SECONDS_PER_DAY, None if format is None else format.as_text()[0]).values
    elif x.seconds_per_unit:
        days = x.values * x.seconds_per_unit / SECONDS_PER_DAY
    else:
        days = x.values + (0 if origin is None else extract_scalar(_as_date(origin), "origin"))
    return Vector(np.floor(days), seconds_per_unit=SECONDS_PER_DAY)


_NUMPY_FUNCTION_NAMES = ["abs", "sign", "sqrt", "exp", "expm1", "log1p", "log2", "log10", "floor", "trunc"]
_TRIGONOMETRIC = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
_MATH_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    **{name: getattr(np, name) for name in _NUMPY_FUNCTION_NAMES + _TRIGONOMETRIC},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _TRIGONOMETRIC},
    "ceiling": np.ceil,
    "gamma": lambda x: scipy.special.gamma(x),
    "lgamma": lambda x: scipy.special.gammaln(x),
    "factorial": lambda x: scipy.special.gamma(x + 1),
    "lfactorial": lambda x: scipy.special.gammaln(x + 1),
    "plogis": lambda x: scipy.special.expit(x),
    "qlogis": lambda x: scipy.special.logit(x),
    "pnorm": lambda x: scipy.special.ndtr(x),
    "qnorm": lambda x: scipy.special.ndtri(x),
}

# These can emit a warning, so their results are not cached.
WARNING_FUNCTION_NAMES = frozenset(
    f"{package}as.{kind}" for package in ("", "base::") for kind in ("numeric", "double", "integer")
)
CONSTANTS = {"T": True, "F": False, "pi": np.pi}

FUNCTIONS: dict[str, FormulaFunction] = {
    **{name: _wrap_numeric_function(function) for name, function in _MATH_FUNCTIONS.items()},
    "log": FormulaFunction(_compute_log),
    "round": FormulaFunction(_round),
    "I": FormulaFunction(lambda x: x),
    "offset": FormulaFunction(lambda object: object),
    "cbind": FormulaFunction(_cbind),
    "ifelse": FormulaFunction(_ifelse),
    "pmin": _make_elementwise_extremum(np.minimum, np.fmin),
    "pmax": _make_elementwise_extremum(np.maximum, np.fmax),
    "is.na": FormulaFunction(lambda x: Vector(x.missing.astype(float), "logical")),
    "as.numeric": FormulaFunction(_as_numeric),
    "as.double": FormulaFunction(_as_numeric),
    "as.integer": FormulaFunction(lambda x: Vector(np.trunc(_as_numeric(x).values))),
    "as.logical": FormulaFunction(lambda x: Vector(coerce_to_logical(x), "logical")),
    "as.character": FormulaFunction(lambda x: recode_to_common_levels(x)[0]),
    "unclass": FormulaFunction(_unclass),
    "xor": FormulaFunction(
        lambda x, y: apply_binary_operator("!=", Vector(coerce_to_logical(x)), Vector(coerce_to_logical(y)), ("x", "y"))
    ),
    "as.Date": FormulaFunction(_as_date),
    "interaction": FormulaFunction(factors.interaction),
    "c": FormulaFunction(_c, FunctionRole.AGGREGATE),
    "seq": FormulaFunction(sequences.seq, FunctionRole.AGGREGATE),
    "quantile": FormulaFunction(_quantile, FunctionRole.SUMMARY),
    "length": FormulaFunction(lambda x: Vector(np.array([float(x.values.size)])), FunctionRole.SUMMARY),
    "mean": _wrap_aggregate(compute_mean),
    "median": _wrap_aggregate(np.median),
    "var": _wrap_aggregate(compute_variance),
    "sd": _wrap_aggregate(lambda x: np.sqrt(compute_variance(x))),
    "sum": _wrap_aggregate(compute_sum, is_variadic=True),
    "min": _wrap_aggregate(np.min, is_variadic=True),
    "max": _wrap_aggregate(np.max, is_variadic=True),
    "range": _wrap_aggregate(lambda x: [x.min(), x.max()], is_variadic=True),
    "rep": FormulaFunction(sequences.rep, FunctionRole.AGGREGATE),
    "which": FormulaFunction(_which, FunctionRole.AGGREGATE),
    "seq_along": FormulaFunction(
        lambda along_with: make_sequence(1, 1, along_with.values.size), FunctionRole.AGGREGATE
    ),
    "levels": FormulaFunction(_get_levels, FunctionRole.AGGREGATE),
    "nlevels": FormulaFunction(lambda x: Vector(np.array([float(len(_get_levels(x)))])), FunctionRole.AGGREGATE),
    "unique": FormulaFunction(_find_unique, FunctionRole.AGGREGATE),
    **{name: FormulaFunction(factors.make_contrast_function(name), FunctionRole.AGGREGATE) for name in CONTRASTS},
    "factor": FormulaFunction(factors.factor, FunctionRole.FIXED),
    "as.factor": FormulaFunction(factors.as_factor, FunctionRole.FIXED),
    "ordered": FormulaFunction(factors.ordered, FunctionRole.FIXED),
    "as.ordered": FormulaFunction(lambda x: replace(factors.as_factor(x), ordered=True), FunctionRole.FIXED),
    "droplevels": FormulaFunction(lambda x: factors.factor(x), FunctionRole.FIXED),
    "addNA": FormulaFunction(factors.add_na, FunctionRole.FIXED),
    "relevel": FormulaFunction(factors.relevel, FunctionRole.FIXED),
    "C": FormulaFunction(factors.attach_contrasts, FunctionRole.FIXED),
    "cut": FormulaFunction(bases.fit_cut, FunctionRole.FIXED, takes_python_values=True),
    "scale": FormulaFunction(bases.fit_scale, FunctionRole.STATEFUL, takes_python_values=True),
    "poly": FormulaFunction(bases.fit_poly, FunctionRole.STATEFUL, takes_python_values=True),
    "bs": FormulaFunction(bases.fit_bs, FunctionRole.STATEFUL, takes_python_values=True),
    "ns": FormulaFunction(bases.fit_ns, FunctionRole.STATEFUL, takes_python_values=True),
}
