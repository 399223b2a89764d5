"""The recorded operations that take `y` and `yhat` to one loss per row, replayed on values or on intervals.

A Taylor series may replace a row's loss only where the loss is smooth. Interval arithmetic proves where that is
(Moore 1966, Interval Analysis): unless its guard flags a row, each operation is monotone in each argument, so its
range is attained at the corners of the arguments' intervals.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pyboot_cv.utils.arrays import Floats, Ints, Mask


class Interval(NamedTuple):
    """Elementwise bounds. For a constant, ``low`` and ``high`` are the same object."""

    low: Any
    high: Any


def _may_cross(first: Interval, second: Interval = Interval(0, 0)) -> Any:  # noqa: B008
    is_variable = (first.low < first.high) | (second.low < second.high)
    return is_variable & (first.low <= second.high) & (second.low <= first.high)


def _is_near_zero(argument: Interval) -> Any:
    return 1.0 * argument.high - argument.low > np.minimum(abs(argument.low), abs(argument.high))


def _is_wide(exponent: Interval) -> Any:
    return 1.0 * exponent.high - exponent.low > 1


def _may_round_differently(function: Callable[[Any], Any], argument: Interval) -> Any:
    return function(argument.low) != function(argument.high)


def cast_to_float(values: Any) -> Floats:
    """Convert to float64, as a traceable operation."""
    return np.asarray(values, float)


def cast_to_int(values: Any) -> Ints:
    """Truncate to integers, as a traceable operation."""
    return np.asarray(values).astype(int)


_COMPARISONS = np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal, np.sign
_ROUNDINGS = np.rint, np.floor, np.ceil, cast_to_int
_JUMPS = {*_COMPARISONS, *_ROUNDINGS}
# The operations that can be traced, with their guards. Bitwise operations only take piecewise constant values.
GUARDS: dict[Any, Callable[..., Any] | None] = {
    **dict.fromkeys(_COMPARISONS, _may_cross),
    **{function: partial(_may_round_differently, function) for function in _ROUNDINGS},
    **dict.fromkeys([np.add, np.subtract, np.multiply, np.negative, np.positive, np.where, cast_to_float]),
    **dict.fromkeys([np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert]),
    **dict.fromkeys([np.absolute, np.fabs, np.maximum, np.minimum], _may_cross),
    **dict.fromkeys([np.log, np.log2, np.log10, np.sqrt, np.square], _is_near_zero),
    np.exp: _is_wide,
    np.log1p: lambda argument: _is_near_zero(Interval(argument.low + 1, argument.high + 1)),
    np.divide: lambda _, divisor: _is_near_zero(divisor),
    np.power: lambda base, exponent: _is_near_zero(base) | _is_wide(exponent),
}


class StepIndex(int):
    """An argument that refers to an earlier value: 0 is ``yhat``, 1 is ``y``, and the steps' results follow."""


@dataclass(eq=False)
class Trace:
    """``steps`` holds each operation with its arguments. The last result is the loss."""

    steps: list[tuple[Any, list[Any]]] = field(default_factory=list)

    @property
    def has_jumps(self) -> bool:
        """Whether the loss can be discontinuous in ``yhat``."""
        return any(function in _JUMPS for function, _ in self.steps)

    def _select_rows(self, rows: Ints | slice) -> Iterator[tuple[Any, list[Any]]]:
        for function, arguments in self.steps:
            yield function, [argument[rows] if np.ndim(argument) else argument for argument in arguments]

    def compute_losses(self, rows: Ints | slice, yhat: Floats, y: Floats | None = None) -> Floats:
        """Return the losses of ``rows``. ``yhat`` may have leading axes. ``y`` is required if it was traced."""
        values = [yhat, y]
        for function, arguments in self._select_rows(rows):
            values.append(function(*(values[a] if isinstance(a, StepIndex) else a for a in arguments)))
        return cast_to_float(values[-1])

    def bound_losses(self, rows: Ints | slice, yhat: Interval) -> tuple[Interval, Mask]:
        """Return the range of each loss, and a mask of those that may have a jump, kink or singularity in ``yhat``."""
        bounds, is_nonsmooth = [yhat, yhat], np.zeros(yhat.low.shape, bool)
        for function, arguments in self._select_rows(rows):
            intervals = [bounds[a] if isinstance(a, StepIndex) else Interval(a, a) for a in arguments]
            if guard := GUARDS[function]:
                is_nonsmooth |= guard(*intervals)
            # In a row that is not flagged, the result of a jump is constant.
            endpoints = ([low] if low is high or function in _JUMPS else [low, high] for low, high in intervals)
            corners = [function(*corner) for corner in product(*endpoints)]
            bounds.append(Interval(reduce(np.minimum, corners), reduce(np.maximum, corners)))
        return bounds[-1], is_nonsmooth
