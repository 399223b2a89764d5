"""Compiles the functions of `descent` with numba, the extra ``fast``. Without numba they run as plain Python."""

import inspect
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from pyboot_cv.models.glmnet import descent
from pyboot_cv.utils.errors import warn

# Uncompiled solver time in one process after which the user is told about the extra. Compiling takes about as long.
SLOW_SECONDS = 5.0
# Reordered sums and fused multiply-adds allow SIMD. NaN and infinity keep their semantics.
_OPTIONS: Any = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "forceinline": True}
# The interpreter needs numpy's vector operations. Compiled, those allocate a temporary array, and a loop does not.
_LOOP_VERSIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    descent.dot_row: descent.dot_row_by_loop,
    descent.subtract_row: descent.subtract_row_by_loop,
    descent.subtract_weighted_row: descent.subtract_weighted_row_by_loop,
    descent.sum_weighted_squares: descent.sum_weighted_squares_by_loop,
    descent.evaluate_rows: descent.evaluate_rows_by_loop,
    descent.exponentiate: descent.exponentiate_by_series,
    descent.compute_log1p: descent.compute_log1p_by_series,
}

_uncompiled_seconds = 0.0


@cache
def load_numba() -> Any:
    """Return numba with the functions of `descent` registered, or None if it cannot be imported."""
    try:
        import numba.extending
    except ImportError:
        return None
    for _, function in inspect.getmembers(descent, inspect.isfunction):
        implementation = _LOOP_VERSIONS.get(function, function)
        register = numba.extending.overload(function, jit_options=_OPTIONS, strict=False)
        register(lambda *types, implementation=implementation: implementation)
    return numba


@cache
def _compile_solver(solver: Callable[..., int]) -> Callable[..., int]:
    dispatcher = load_numba().njit(solver, nogil=True, **_OPTIONS)
    # numba raises if neither the package's directory nor the user's cache directory is writable.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher


def run_solver(solver: Callable[..., int], *arguments: Any) -> int:
    """Call an entry point of `descent`, compiled if numba is installed."""
    global _uncompiled_seconds
    if load_numba():
        return _compile_solver(solver)(*arguments)
    start_time, previous_seconds = time.thread_time(), _uncompiled_seconds
    with np.errstate(over="ignore"):
        solution_count = solver(*arguments)
    _uncompiled_seconds += time.thread_time() - start_time
    if previous_seconds < SLOW_SECONDS <= _uncompiled_seconds:
        warn("glmnet is slow because numba is not installed. To compile its solver: pip install 'pyboot_cv[fast]'")
    return solution_count
