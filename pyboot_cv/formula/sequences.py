"""R's ``seq`` and ``rep``."""

from dataclasses import replace

import numpy as np

from pyboot_cv.formula.operators import (
    SEQUENCE_TOLERANCE,
    check_sequence_length,
    extract_scalar,
    make_colon_sequence,
    make_sequence,
)
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError


def seq(
    from_: Vector | None = None, to: Vector | None = None, by: Vector | None = None, length_out: Vector | None = None
) -> Vector:
    """Return R's ``seq``."""
    start, end, step, count = (
        None if value is None else extract_scalar(value, "An argument of seq") for value in (from_, to, by, length_out)
    )
    if count is not None:
        return _make_sequence_of_length(start, end, step, float(np.ceil(count)))
    if end is None:
        # seq(n) counts up to n.
        start, end = None, 1 if start is None else start
    start = 1 if start is None else start
    if step is None:
        return make_colon_sequence(start, end)
    steps = np.float64(end - start) / step if end != start else 0
    values = make_sequence(start, step, np.floor(steps + SEQUENCE_TOLERANCE) + 1 if steps >= 0 else -1).values
    return Vector(np.minimum(values, end) if step > 0 else np.maximum(values, end))


def _make_sequence_of_length(start: float | None, end: float | None, step: float | None, count: float) -> Vector:
    if start is not None and end is not None:
        if step is not None:
            raise PybootError("seq takes at most three of from, to, by and length.out.")
        check_sequence_length(count)
        return Vector(np.linspace(start, end, int(count)))
    step = 1 if step is None else step
    if end is not None:
        start = end - (count - 1) * step
    return make_sequence(1 if start is None else start, step, count)


def rep(x: Vector, times: Vector | None = None, length_out: Vector | None = None, each: Vector | None = None) -> Vector:
    """Return R's ``rep``."""

    def validate_counts(name: str, value: Vector | None) -> Floats:
        numbers = np.ones(1) if value is None else np.floor(value.as_numbers(name).ravel())
        if not (numbers >= 0).all() or (name != "times" and len(numbers) != 1):
            raise PybootError(f"{name} must be a count, 0 or more.")
        return numbers

    def repeat_values(values: Floats, repeat_counts: Floats) -> Floats:
        check_sequence_length(float(repeat_counts.sum() if len(repeat_counts) > 1 else repeat_counts[0] * len(values)))
        return np.repeat(values, repeat_counts.astype(int))

    values = repeat_values(x.values.ravel("F"), validate_counts("each", each))
    repeat_counts = validate_counts("times", times)
    if length_out is None and len(repeat_counts) != 1:
        if len(repeat_counts) != len(values):
            raise PybootError(f"times must be one count, or one count per value ({len(values):,}).")
        return replace(x, values=repeat_values(values, repeat_counts))
    length = repeat_counts[0] * len(values) if length_out is None else validate_counts("length.out", length_out)[0]
    check_sequence_length(float(length))
    return replace(x, values=np.resize(values, int(length)))
