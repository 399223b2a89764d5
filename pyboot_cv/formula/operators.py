"""R's operators on vectors, with R's handling of NA."""

from collections.abc import Callable

import numpy as np

from pyboot_cv.rcompat.collation import make_collation_key
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError

# As in R, a sequence that misses its end by less than this fraction of a step still reaches it.
SEQUENCE_TOLERANCE = 1e-10
_ARITHMETIC: dict[str, Callable[[Floats, Floats], Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": lambda a, b: a ** b.item() if b.size == 1 else a**b,
    "%%": np.mod,
    "%/%": lambda a, b: np.where(b == 0, a / b, a // b),
}
_COMPARISONS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}


def align_arrays(*arrays: Floats) -> list[Floats]:
    """Return ``arrays`` in shapes that broadcast. Raise where R would recycle, which depends on row positions."""
    if len({len(array) for array in arrays} - {1}) > 1 or len({a.shape[1] for a in arrays if a.ndim > 1}) > 1:
        sizes = " and ".join("x".join(map(str, array.shape)) for array in arrays)
        raise PybootError(f"Values of sizes {sizes} cannot be combined. To test for one of several values, use %in%.")
    if any(array.ndim > 1 for array in arrays):
        return [array if array.ndim > 1 else array[:, None] for array in arrays]
    return list(arrays)


def coerce_to_logical(x: Vector) -> Floats:
    """Return ``x`` as 1 for TRUE, 0 for FALSE and NaN for NA."""
    return np.abs(np.sign(x.as_numbers("A condition")))


def recode_to_common_levels(*vectors: Vector) -> list[Vector]:
    """Convert ``vectors`` to text with the same sorted levels, as R coerces them if one of them is text."""
    factors = [vector.as_factor() for vector in vectors]
    levels = sorted({label for factor in factors for label in factor.labels}, key=make_collation_key)
    return [Vector(factor.recode_levels(levels).values, "text", tuple(levels)) for factor in factors]


def check_sequence_length(count: float) -> None:
    """Raise if the sequence length ``count`` is negative or above the limit."""
    if not 0 <= count <= limits.MAX_SEQUENCE_LENGTH:
        raise PybootError(
            f"A sequence must run towards its end and have at most {limits.MAX_SEQUENCE_LENGTH:,} values."
        )


def make_sequence(start: float, step: float, count: float) -> Vector:
    """Return ``count`` values from ``start`` in increments of ``step``."""
    check_sequence_length(count)
    return Vector(start + step * np.arange(int(count), dtype=float))


def make_colon_sequence(start: float, end: float) -> Vector:
    """Return R's ``start:end``."""
    return make_sequence(start, 1 if end >= start else -1, abs(end - start) + 1 + SEQUENCE_TOLERANCE)


def extract_scalar(x: Vector, name: str) -> float:
    """Return the single finite number in ``x``, or raise an error that calls it ``name``."""
    if x.values.size != 1 or not np.isfinite(x.as_numbers(name)).all():
        raise PybootError(f"{name} must be one finite number.")
    return float(x.values.item())


def apply_unary_operator(operator: str, x: Vector) -> Vector:
    """Apply ``operator``, which is ``+``, ``-``, ``!`` or ``(``, to ``x``."""
    if operator == "!":
        return Vector(1 - coerce_to_logical(x), "logical")
    if operator == "(":
        return x
    return Vector(x.as_numbers("The operand") * (-1 if operator == "-" else 1), labels=x.labels)


def apply_binary_operator(operator: str, left: Vector, right: Vector, names: tuple[str, str]) -> Vector:
    """Apply ``operator`` to ``left`` and ``right``. ``names`` holds their source text, for error messages."""
    if left.seconds_per_unit and right.seconds_per_unit and left.seconds_per_unit != right.seconds_per_unit:
        # One operand counts days and the other seconds, so both are converted to seconds.
        left, right = Vector(left.values * left.seconds_per_unit), Vector(right.values * right.seconds_per_unit)
    if operator in _ARITHMETIC:
        values = _ARITHMETIC[operator](*align_arrays(left.as_numbers(names[0]), right.as_numbers(names[1])))
        return Vector(values, labels=left.labels or right.labels)
    if operator == ":":
        return make_colon_sequence(extract_scalar(left, "The start of a:b"), extract_scalar(right, "The end of a:b"))
    if operator in "&|":
        a, b = align_arrays(coerce_to_logical(left), coerce_to_logical(right))
        absorbing_value = float(operator == "|")
        return Vector(np.where((a == absorbing_value) | (b == absorbing_value), absorbing_value, a * b), "logical")
    if left.has_levels or right.has_levels:
        left, right = _coerce_for_comparison(operator, left, right)
    if operator == "%in%":
        is_member = np.isin(left.values, right.values) | (np.isnan(left.values) & right.missing.any())
        return Vector(is_member.astype(float), "logical")
    a, b = align_arrays(left.values, right.values)
    return Vector(np.where(np.isnan(a) | np.isnan(b), np.nan, _COMPARISONS[operator](a, b)), "logical")


def _coerce_for_comparison(operator: str, left: Vector, right: Vector) -> list[Vector]:
    """Return ``left`` and ``right`` as numeric codes that compare as their labels do."""
    if left.seconds_per_unit or right.seconds_per_unit:
        dates, text = (left, right) if left.seconds_per_unit else (right, left)
        parsed_dates = text.as_dates(dates.seconds_per_unit)
        return [left, parsed_dates] if left.seconds_per_unit else [parsed_dates, right]
    if operator in ("==", "!=", "%in%"):
        return recode_to_common_levels(left, right)
    if ordered := next((operand for operand in (left, right) if operand.kind == "ordered"), None):
        return [operand.as_factor().recode_levels(ordered.labels) for operand in (left, right)]
    if left.kind != "text" or right.kind != "text":
        raise PybootError(
            f"{operator} cannot order a factor, or text against numbers. Use == or %in%, ordered(), or as.numeric()."
        )
    return recode_to_common_levels(left, right)
