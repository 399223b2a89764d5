"""Tracing a user-defined cost, to prove that it is the mean of one loss per row."""

import math
import pickle
import random
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
lazy import cloudpickle

from pyboot_cv.costs.proxies import MeanProxy, Recording, RowProxy
from pyboot_cv.costs.trace import Trace
from pyboot_cv.parallel.seeding import call_with_numpy_seed, preserve_numpy_state
from pyboot_cv.rcompat.random_stream import use_seed
from pyboot_cv.utils.arrays import Floats, make_read_only_view
lazy from pyboot_cv.parallel.state import compute_state_digest

# The trace and the function differ only in the order of their sums, relative to the mean absolute loss.
_RELATIVE_TOLERANCE = 1e-12


def trace_cost(function: Callable[..., Any], y: Floats, yhat: Floats, *, by_row: bool = False) -> Trace | None:
    """Return the trace of ``function(y, yhat)``, or None unless it is a stateless row mean that draws nothing.

    The trace holds for this ``y`` and any ``yhat``. With ``by_row``, it holds for calls on any one row instead.
    """
    python_state = random.getstate()
    try:
        with use_seed(0), preserve_numpy_state(), warnings.catch_warnings(action="ignore"):
            # The extra calls go to a copy, so that they leave a closure's state as it is.
            function = pickle.loads(cloudpickle.dumps(function))
            trace, used_numpy = call_with_numpy_seed(lambda: _trace_and_verify(function, y, yhat, by_row), 0)
        return None if used_numpy else trace
    # A function that cannot be traced may raise anything. Its own errors are raised by its real calls.
    except Exception:
        return None
    finally:
        random.setstate(python_state)


@np.errstate(all="ignore")
def _trace_and_verify(function: Callable[..., Any], y: Floats, yhat: Floats, by_row: bool) -> Trace | None:
    rows = slice(1 if by_row else None)
    # In reverse order the predictions are wrong, so that even a perfect classifier has losses to compare.
    y, *samples = (make_read_only_view(values[rows]) for values in (y, yhat, yhat[::-1]))
    digest = compute_state_digest((function,))
    expected = [function(y, sample) for sample in samples]
    if compute_state_digest((function,)) != digest:
        return None
    trace = _record_call(function, y, samples[0], by_row)
    if trace is None:
        return None
    for sample, value in zip(samples, expected, strict=True):
        losses = trace.compute_losses(slice(None), sample, y)
        if not abs(losses.mean() - value) <= _RELATIVE_TOLERANCE * np.abs(losses).mean():
            return None
    return trace


def _record_call(function: Callable[..., Any], y: Floats, yhat: Floats, traces_y: bool) -> Trace | None:
    """``float(mean)`` must return a real float. It is accepted if the function returns that at both infinities."""
    for placeholder in (math.inf, -math.inf):
        recording = Recording(placeholder)
        result = function(RowProxy(recording, 1, y) if traces_y else y, RowProxy(recording, 0, yhat))
        if not recording.converted:
            break
        if result is not placeholder or len(recording.converted) > 1:
            return None
        result = recording.converted[0]
    if not isinstance(result, MeanProxy):
        return None
    result.losses.record(np.positive, result.losses)
    return recording.trace
