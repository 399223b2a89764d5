"""Seeding of numpy's global generator, from which scikit-learn draws if it has no ``random_state``."""

import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self

import numpy as np

from pyboot_cv.rcompat.random_stream import Seed, use_seed
from pyboot_cv.utils.arrays import Ints


def peek_numpy_seed() -> int:
    """Derive a seed from the state of numpy's global generator, without advancing it."""
    return zlib.crc32(pickle.dumps(np.random.get_state(legacy=False)))


@contextmanager
def preserve_numpy_state(seed: int | None = None) -> Iterator[None]:
    """Restore the state of numpy's global generator after the block, which starts from ``seed`` if one is given."""
    state = np.random.get_state(legacy=False)
    if seed is not None:
        np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)


def call_with_numpy_seed[Result](call: Callable[[], Result], seed: int) -> tuple[Result, bool]:
    """Seed numpy's global generator and run ``call``. Return its result, and whether it drew from the generator."""
    seed %= 2**32
    # Comparing the next draw is far faster than comparing the generator's state.
    np.random.seed(seed)
    first_draw = np.random.random()
    np.random.seed(seed)
    return call(), np.random.random() != first_draw


class RandomScope:
    """The random state of one public call: R's stream under its ``seed``, and numpy's generator derived from that."""

    def __init__(self, seed: Seed) -> None:
        self._has_seed, self._context = seed is not None, use_seed(seed)

    def __enter__(self) -> Self:
        self.stream = self._context.__enter__()
        self._initial_state, self._initial_version = self.stream.state, self.stream.state_version
        return self

    def __exit__(self, *exception: Any) -> None:
        self._context.__exit__(*exception)

    @property
    def replay_seed(self) -> Ints | None:
        """R's ``.Random.seed`` at the start of the call. None if it has no seed and has drawn nothing."""
        return self._initial_state if self._has_seed or self.stream.state_version != self._initial_version else None

    def seed_numpy(self, runs_user_code: bool = True) -> AbstractContextManager[Any]:
        """Seed numpy's global generator from `replay_seed` within a block. This does not advance R's stream."""
        state = self.replay_seed if runs_user_code else None
        return nullcontext() if state is None else preserve_numpy_state(zlib.crc32(state.tobytes()))
