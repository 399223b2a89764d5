"""Run a list of tasks in the calling process or through joblib, with a progress bar once the run is slow."""

import sys
import time
from collections.abc import Callable, Generator, Iterator, Sequence, Sized
from contextlib import closing, nullcontext
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
lazy from tqdm import tqdm

from pyboot_cv.parallel.seeding import call_with_numpy_seed, peek_numpy_seed, preserve_numpy_state
from pyboot_cv.utils.errors import PybootError, format_value
lazy from pyboot_cv.parallel.remote import RemoteTask, isolates_tasks, run_on_workers
lazy from pyboot_cv.parallel.state import compute_state_digest

# The first task may only fill a cache. If the second changes the user code's state too, the run stays serial.
_MAX_TRIAL_TASKS = 2
_SECONDS_BEFORE_BAR = 2.0


class Workers:
    """One run's ``n_jobs`` and ``progress``. Leaving its ``with`` block closes the bar and stops all tasks.

    Callers divide their work into tasks without regard to ``n_jobs``, so results cannot depend on it.
    """

    def __init__(self, n_jobs: int | None = None, progress: bool | None = None) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise PybootError(
                f"n_jobs must be a number of workers, or -1 for all cores, but it is {format_value(n_jobs)}."
            )
        if progress not in (None, True, False):
            raise PybootError(f"progress must be True, False or None, but it is {format_value(progress)}.")
        self._n_jobs = n_jobs
        self._progress = progress
        self._started = time.monotonic()
        self._bar: Any = None
        self._results: Generator[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    @property
    def is_parallel(self) -> bool:
        """Whether tasks go to joblib, by ``n_jobs`` or by an enclosing ``joblib.parallel_config``."""
        if self._n_jobs is not None:
            return self._n_jobs != 1
        # If joblib has not been imported, it has not been configured.
        return "joblib" in sys.modules and sys.modules["joblib"].effective_n_jobs(None) != 1

    def map[Block: Sized, Result](
        self,
        function: Callable[..., Result],
        blocks: Sequence[Block],
        build_arguments: Callable[[Block], tuple[Any, ...]],
        description: str,
        unit: str = "fold",
        user_code: tuple[Any, ...] = (),
    ) -> Iterator[tuple[Block, Result]]:
        """Yield each block with ``function(*build_arguments(block))``, in order. The progress bar counts items.

        ``user_code`` holds the user's callables that ``function`` runs. If there are any, the first block runs in the
        calling process, and each block has its own seed for numpy's global generator.
        """
        self._close()
        calls = _Calls(lambda index: partial(function, *build_arguments(blocks[index])), len(blocks), user_code)
        self._results = results = calls.run(len(blocks) > 1 and self.is_parallel, self._n_jobs)
        done_count = 0
        for block, result in zip(blocks, results, strict=True):
            done_count += len(block)
            if self._bar is not None:
                self._bar.update(len(block))
            elif self._should_show_bar():
                self._open_bar(sum(map(len, blocks)), done_count, description, unit)
            yield block, result

    def _should_show_bar(self) -> bool:
        if self._progress is not None:
            return self._progress
        if time.monotonic() - self._started < _SECONDS_BEFORE_BAR:
            return False
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())

    def _open_bar(self, total: int, done_count: int, description: str, unit: str) -> None:
        self._bar = tqdm(desc=description, total=total, initial=done_count, unit=unit, leave=False)

    def _close(self) -> None:
        if self._results is not None:
            self._results.close()
        if self._bar is not None:
            self._bar.close()
        self._results = self._bar = None


class _Calls:
    """The calls of one `Workers.map`, each built on demand from its index."""

    def __init__(self, build_call: Callable[[int], Callable[[], Any]], count: int, user_code: tuple[Any, ...]) -> None:
        self._build_call, self._count, self._user_code = build_call, count, user_code
        self._numpy_seed = peek_numpy_seed() if user_code else 0
        self._next_index, self._used_numpy = 0, False

    def run(self, is_parallel: bool, n_jobs: int | None) -> Generator[Any]:
        """Yield the results in order."""
        with preserve_numpy_state() if self._user_code else nullcontext():
            yield from self._dispatch(is_parallel, n_jobs)
        if self._used_numpy:
            # The next run must derive other seeds.
            np.random.random()

    def _dispatch(self, is_parallel: bool, n_jobs: int | None) -> Generator[Any]:
        """Use the workers if possible. Whatever they do not complete runs in the calling process."""
        if is_parallel and self._user_code:
            is_parallel = yield from self._run_trials()
        if is_parallel and self._next_index < self._count - 1:
            tasks = (
                RemoteTask(self._build_call(index), self._user_code, self._numpy_seed + index)
                for index in range(self._next_index, self._count)
            )
            with closing(run_on_workers(tasks, n_jobs)) as results:
                for result in results:
                    self._next_index += 1
                    yield result
        while self._next_index < self._count:
            yield self._run_next_locally()

    def _run_trials(self) -> Generator[Any, None, bool]:
        """Yield the first results from the calling process, and return whether workers would give the same."""
        for _ in range(_MAX_TRIAL_TASKS):
            digest = compute_state_digest(self._user_code)
            result = self._run_next_locally()
            is_stateless = compute_state_digest(self._user_code) == digest
            yield result
            if is_stateless:
                return not self._used_numpy or isolates_tasks()
        return False

    def _run_next_locally(self) -> Any:
        index, self._next_index = self._next_index, self._next_index + 1
        if not self._user_code:
            return self._build_call(index)()
        result, used_numpy = call_with_numpy_seed(self._build_call(index), self._numpy_seed + index)
        self._used_numpy |= used_numpy
        return result
