"""Tasks on joblib's workers, with the configuration, warnings and errors that they have in the calling process."""

import os
import pickle
import sys
import warnings
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import joblib
import numpy as np

from pyboot_cv.parallel.seeding import call_with_numpy_seed
from pyboot_cv.parallel.state import compute_state_digest
from pyboot_cv.rcompat.random_stream import get_current_stream, use_seed

type _ContextFactory = Callable[[], AbstractContextManager[Any]]


class RemoteTask(NamedTuple):
    """A call, the user code that it runs, and the seed of numpy's global generator for that code."""

    call: Callable[[], Any]
    user_code: tuple[Any, ...]
    numpy_seed: int


def isolates_tasks() -> bool:
    """Return whether joblib's active backend runs one task at a time in each process."""
    backend = joblib.parallel.get_active_backend()[0]
    return isinstance(backend, joblib.parallel.LokyBackend | joblib.parallel.MultiprocessingBackend)


def run_on_workers(tasks: Iterable[RemoteTask], n_jobs: int | None) -> Generator[Any]:
    """Yield the tasks' results in order, up to the first task that raises, draws from R's stream or changes state.

    A draw or a state depends on the preceding tasks, and an error has its full traceback only in the calling process.
    So the caller runs that task and the later ones itself.
    """
    streams_results = joblib.parallel.get_active_backend()[0].supports_return_generator
    run_task = partial(_run_task, _capture_contexts(), os.getpid())
    calls: Iterable[Any] = (partial(run_task, task) for task in tasks)
    if not streams_results:
        # That is the multiprocessing backend, whose plain pickle cannot serialise a lambda.
        calls = (joblib.wrap_non_picklable_objects(call, keep_wrapper=False) for call in calls)
    parallel = joblib.Parallel(n_jobs, return_as="generator" if streams_results else "list")
    outcomes = parallel(joblib.delayed(call)() for call in calls)
    registry: dict[Any, Any] = {}
    try:
        for outcome in outcomes:
            if outcome is None:
                return
            result, pickled_warnings = outcome
            try:
                _reissue_warnings(pickled_warnings, registry)
            except Warning:
                # The caller's filters make this warning an error, which the user's code may catch.
                return
            yield result
    finally:
        if streams_results:
            with warnings.catch_warnings(action="ignore"):
                outcomes.close()


def _capture_contexts() -> list[_ContextFactory]:
    """Return factories of the context managers that give a worker the calling thread's configuration."""
    contexts: list[_ContextFactory] = [
        partial(use_seed, get_current_stream().state),
        partial(np.errstate, **np.geterr()),
    ]
    if sklearn := sys.modules.get("sklearn"):
        contexts.append(partial(sklearn.config_context, **sklearn.get_config()))
    return contexts


def _run_task(contexts: list[_ContextFactory], parent_pid: int, task: RemoteTask) -> tuple[Any, bytes] | None:
    """Return the task's result and its pickled warnings, or None if the calling process must run it."""
    # A thread shares the caller's warning filters and numpy's global generator, so it must replace neither.
    is_thread = os.getpid() == parent_pid
    with ExitStack() as stack:
        for make_context in contexts:
            stack.enter_context(make_context())
        caught = [] if is_thread else stack.enter_context(warnings.catch_warnings(record=True, action="always"))
        digest = compute_state_digest(task.user_code)
        try:
            is_seeded = task.user_code and not is_thread
            result = call_with_numpy_seed(task.call, task.numpy_seed)[0] if is_seeded else task.call()
            outcome = result, _pickle_warnings(caught)
        except Exception:
            return None
        return outcome if compute_state_digest(task.user_code) == digest else None


def _pickle_warnings(caught: Iterable[Any]) -> bytes:
    # A warning is sent in parts, since unpickling calls its constructor, which may take other arguments.
    return cloudpickle.dumps(
        [(entry.category, entry.message.args, vars(entry.message), entry.filename, entry.lineno) for entry in caught]
    )


def _reissue_warnings(pickled_warnings: bytes, registry: dict[Any, Any]) -> None:
    for category, arguments, attributes, filename, line_number in pickle.loads(pickled_warnings):
        message = category.__new__(category, *arguments)
        vars(message).update(attributes)
        warnings.warn_explicit(message, category, filename, line_number, registry=registry)
