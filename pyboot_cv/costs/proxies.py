"""Substitutes for a cost's arguments, which record elementwise operations and linear combinations of row sums.

Any other use raises an exception, so a function that returns a `MeanProxy` is the mean of one loss per row.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from pyboot_cv.costs.trace import GUARDS, StepIndex, Trace, cast_to_float, cast_to_int


@dataclass
class Recording:
    """One traced call. ``float()`` of a mean returns ``placeholder``, and appends the mean to ``converted``."""

    placeholder: float
    trace: Trace = field(default_factory=Trace)
    converted: list[MeanProxy] = field(default_factory=list)


class _Proxy(NDArrayOperatorsMixin):
    def __bool__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("A traced value cannot be inspected.")

    __array__ = __bool__


class RowProxy(_Proxy):
    """An array with one element per row. It is the trace's value ``index``, and equals ``values`` in this call."""

    def __init__(self, recording: Recording, index: int, values: np.ndarray) -> None:
        self.recording, self._index, self._values = recording, StepIndex(index), values
        self.shape, self.size, self.ndim, self.dtype = values.shape, values.size, values.ndim, values.dtype

    def record(self, function: Any, *arguments: Any) -> RowProxy:
        """Append ``function(*arguments)`` to the trace, and return its result."""
        for argument in arguments:
            is_known = type(argument) in (RowProxy, np.ndarray) or isinstance(argument, int | float | np.generic)
            if not is_known or getattr(argument, "shape", ()) not in ((), self.shape):
                raise TypeError("An argument is neither a scalar nor an array with one element per row.")
        values = function(*(a._values if isinstance(a, RowProxy) else a for a in arguments))
        steps = self.recording.trace.steps
        # Constants are copied, since the cost may modify them later.
        steps.append((function, [a._index if isinstance(a, RowProxy) else copy(a) for a in arguments]))
        return RowProxy(self.recording, len(steps) + 1, values)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: tuple[Any, ...] = ()) -> Any:  # type: ignore[override]
        if method != "__call__":
            return NotImplemented
        is_square = ufunc is np.square or (ufunc is np.power and np.isscalar(inputs[1]) and inputs[1] == 2)
        if is_square and inputs[0].dtype == float:
            # A product has no guard, so rows with an error near 0 count as smooth.
            ufunc, inputs = np.multiply, (inputs[0], inputs[0])
        result = self.record(ufunc, *inputs) if ufunc in GUARDS else _COMPOSITES[ufunc](*inputs)
        if not out:
            return result
        if not isinstance(out[0], RowProxy) or out[0].dtype != result.dtype:
            return NotImplemented
        vars(out[0]).update(vars(result))
        return out[0]

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function is np.where:
            condition, if_true, if_false = arguments
            return self.record(np.where, np.not_equal(condition, 0), if_true, if_false)
        return _COMPOSITES[function](*arguments, **keywords)

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[_PartialSum]:
        return repeat(_PartialSum(self, 1), self.size)

    def astype(self, dtype: Any) -> RowProxy:
        """Convert to bool, int64 or float64."""
        return self != 0 if np.dtype(dtype) == bool else self.record(_CASTS[np.dtype(dtype)], self)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        """Limit the elements to a range."""
        return np.minimum(np.maximum(self, -np.inf if min is None else min), np.inf if max is None else max)  # type: ignore[call-overload]

    def round(self) -> RowProxy:
        """Round to the nearest integer."""
        return self.record(np.rint, self)

    def mean(self, axis: Any = None) -> MeanProxy:
        """Return the mean over rows."""
        return MeanProxy(self.astype(float))

    def sum(self, axis: Any = None) -> MeanProxy:
        """Return the sum over rows."""
        return self.mean() * self.size


class _PartialSum:
    """The sum of ``count`` elements of ``terms``, as Python's ``sum`` accumulates it."""

    def __init__(self, terms: RowProxy, count: int) -> None:
        self.terms, self.count = terms, count

    def __radd__(self, start: Any) -> Any:
        return _PartialSum(self.terms, 0) + self if type(start) in (int, float) and start == 0 else NotImplemented

    def __add__(self, other: _PartialSum) -> Any:
        if other.terms is not self.terms:
            return NotImplemented
        count = self.count + other.count
        return self.terms.sum() if count == self.terms.size else _PartialSum(self.terms, count)

    __bool__ = __eq__ = _Proxy.__bool__


class MeanProxy(_Proxy):
    """A scalar: the mean of ``losses``. A linear operation on means is the same operation on their losses."""

    def __init__(self, losses: RowProxy) -> None:
        self.losses = losses

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: tuple[Any, ...] = ()) -> Any:  # type: ignore[override]
        is_mean = [isinstance(value, MeanProxy) for value in inputs]
        is_linear = (
            ufunc in (np.add, np.subtract, np.negative, np.positive)
            or (ufunc is np.multiply and not all(is_mean))
            or (ufunc is np.divide and not is_mean[1])
        )
        are_scalars = all(isinstance(value, MeanProxy) or np.isscalar(value) for value in (*inputs, *out))
        if method != "__call__" or not is_linear or not are_scalars:
            return NotImplemented
        return MeanProxy(ufunc(*(value.losses if isinstance(value, MeanProxy) else value for value in inputs)))

    def __float__(self) -> float:
        self.losses.recording.converted.append(self)
        return self.losses.recording.placeholder

    def item(self) -> MeanProxy:
        """Return the mean itself, which already acts as a scalar."""
        return self


def _average(a: RowProxy, axis: Any = None, weights: Any = None) -> MeanProxy:
    if weights is None:
        return a.mean()
    weights = np.asarray(weights)
    return (a.astype(float) * weights).sum() / weights.sum()


def _dot(a: Any, b: Any) -> MeanProxy:
    products = a * b
    # The inner product of booleans is their disjunction, and np.dot with a scalar does not sum.
    return products.sum() if products.dtype != bool and a.shape == b.shape else NotImplemented


_CASTS = {np.dtype(float): cast_to_float, np.dtype(int): cast_to_int}
# NumPy's functions in terms of the operations above. Where a loss is NaN, the cost itself is called.
_COMPOSITES: dict[Any, Callable[..., Any]] = {
    np.mean: RowProxy.mean,
    np.nanmean: RowProxy.mean,
    np.sum: RowProxy.sum,
    np.nansum: RowProxy.sum,
    np.dot: _dot,
    np.matmul: _dot,
    np.average: _average,
    np.count_nonzero: lambda a: (a != 0).sum(),
    np.clip: lambda a, a_min=None, a_max=None, **bounds: RowProxy.clip(a, **(bounds or {"min": a_min, "max": a_max})),
    np.round: RowProxy.round,
    np.logical_and: lambda a, b: np.not_equal(a, 0) & np.not_equal(b, 0),
    np.logical_or: lambda a, b: np.not_equal(a, 0) | np.not_equal(b, 0),
    np.logical_not: lambda a: a == 0,
}
