"""R's Mersenne Twister, its seeding, and the integers that ``sample`` derives from it.

R draws without replacement one item at a time: it draws a *slot* below the number of remaining items by rejection,
takes the item in it, and moves the last item there. From ``range(4)``, the slots 1, 1, 0 thus give the items 1, 3, 0.
This module vectorizes both steps, and consumes exactly the words of the generator that R does.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from numbers import Real
from typing import Any, override

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from pyboot_cv.utils.arrays import Floats, Ints, make_read_only_view
from pyboot_cv.utils.errors import PybootError, format_value
from pyboot_cv.utils.validation import validate_call

Seed = int | Ints | list[int] | None

_STATE_WORDS = 624
_KIND_CODES = {"Rejection": 10403, "Rounding": 403}
_MAX_SEED = 2**31 - 1
# Below these counts of slots, candidates and items, a Python loop is faster than numpy's per-call overhead.
_LOOP_SLOTS, _LOOP_CANDIDATES, _LOOP_ITEMS = 1024, 200, 400
# The words of this many candidates fit in a level-2 cache.
_BATCH_SIZE = 2**14

# Step k of x -> 69069 x + 1 is a x + c. R discards 51 steps and keeps the next 624.
_POWERS = np.cumprod(np.r_[1, np.full(51 + _STATE_WORDS, 69069)], dtype=np.uint32)
_MULTIPLIERS = _POWERS[52:]
_INCREMENTS = np.cumsum(_POWERS, dtype=np.uint32)[51:-1]


class _ZeroSeedSequence(ISeedSequence):
    """A no-op seed sequence. numpy's seeding is slower than a small draw, and R's state overwrites it."""

    @override
    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.zeros(n_words, dtype)


class RandomStream:
    """A stream of random numbers, from an integer ``seed`` or from R's ``.Random.seed``.

    ``state_version`` changes whenever ``state`` does, and is much faster to read.
    """

    def __init__(self, seed: Any, sample_kind: str = "Rejection") -> None:
        self._generator, self.state_version = np.random.MT19937(_ZeroSeedSequence()), 0  # type: ignore[arg-type]
        self.reseed(seed, sample_kind)

    def reseed(self, seed: Any, sample_kind: str) -> None:
        """Reset the state from ``seed``, as R's ``set.seed`` does."""
        if sample_kind not in _KIND_CODES:
            raise PybootError(
                f"sample_kind must be 'Rejection' (R 3.6 and later) or 'Rounding', not {format_value(sample_kind)}."
            )
        if isinstance(seed, Real) and not isinstance(seed, bool) and abs(float(seed)) <= _MAX_SEED:
            key, position = _MULTIPLIERS * np.uint32(int(float(seed)) % 2**32) + _INCREMENTS, _STATE_WORDS
        else:
            sample_kind, position, key = _decode_r_state(seed)
        self.sample_kind = sample_kind
        self.state_version += 1
        # numpy reads the words one at a time, which is faster from a list.
        generator_state: Any = {"key": key.tolist(), "pos": position}
        self._generator.state = {"bit_generator": "MT19937", "state": generator_state}
        self._cached_state: Ints | None = _encode_r_state(sample_kind, position, key)
        self._deferred_shuffle_size = 0

    @property
    def state(self) -> Ints:
        """R's ``.Random.seed``, read-only."""
        if self._deferred_shuffle_size:
            self._apply_deferred_shuffle()
        if self._cached_state is None:
            generator_state = self._generator.state["state"]
            self._cached_state = _encode_r_state(self.sample_kind, generator_state["pos"], generator_state["key"])
        return self._cached_state

    def _draw_words(self, count: int | None = None) -> Any:
        if self._deferred_shuffle_size:
            self._apply_deferred_shuffle()
        self.state_version += 1
        self._cached_state = None
        return self._generator.random_raw(count)

    def defer_shuffle(self, n: int) -> Callable[[], Ints]:
        """Advance the stream lazily by a shuffle of ``range(n)``, and return a function that computes the shuffle.

        Nothing is drawn until that function is called or the stream is used again, and often neither happens.
        """
        initial_state = self.state
        self.state_version += 1
        self._deferred_shuffle_size = n
        return partial(_draw_permutation, initial_state, n)

    def _apply_deferred_shuffle(self) -> None:
        n, self._deferred_shuffle_size = self._deferred_shuffle_size, 0
        version = self.state_version
        self.draw_slots(n, n)
        self.state_version = version

    def draw_uniforms(self, count: int) -> Floats:
        """Draw ``count`` uniforms from the open interval (0, 1)."""
        # R keeps its uniforms strictly above zero.
        return np.maximum(self._draw_words(count) * 2.0**-32, 0.5 / (2**32 - 1))

    def draw_uniform(self) -> float:
        """Draw one uniform from the open interval (0, 1)."""
        return self._draw_words() * 2.0**-32 or 0.5 / (2**32 - 1)

    def draw_indices(self, n: int, count: int) -> Ints:
        """Draw ``count`` indices below ``n``, with replacement."""
        if self.sample_kind == "Rounding":
            return (n * self.draw_uniforms(count)).astype(np.intp)
        drawn, filled_count = np.empty(count, np.intp), 0
        while filled_count < count:
            candidates = self._draw_candidates((n - 1).bit_length(), min(count - filled_count, _BATCH_SIZE))
            accepted = candidates.compress(candidates < n)
            drawn[filled_count : filled_count + len(accepted)] = accepted
            filled_count += len(accepted)
        return drawn

    def draw_slots(self, n: int, count: int) -> Ints:
        """Draw ``count`` indices below n, n - 1, n - 2 and so on: the random part of sampling without replacement."""
        if self.sample_kind == "Rounding":
            return (np.arange(n, n - count, -1) * self.draw_uniforms(count)).astype(np.intp)
        # A batch has no more candidates than unfilled slots, so it consumes no word that R would not.
        batches, final_size = [], n - count
        while n > max(final_size, _LOOP_SLOTS):
            bits = (n - 1).bit_length()
            same_width_count = n - max(final_size, 1 << (bits - 1))
            batches.append(_filter_accepted(self._draw_candidates(bits, min(same_width_count, _BATCH_SIZE)), n))
            n -= len(batches[-1])
        return np.concatenate([*batches, self._draw_slots_sequentially(n, final_size)])

    def _draw_slots_sequentially(self, n: int, final_size: int) -> Ints:
        """Draw indices below n, n - 1 and so on down to ``final_size + 1``, at one word per candidate."""
        slots = []
        mask = (1 << (n - 1).bit_length()) - 1
        half = (mask + 1) >> 1
        while n > final_size:
            for bits in (self._draw_words(n - final_size) >> 16).tolist():
                if (slot := bits & mask) < n:
                    slots.append(slot)
                    n -= 1
                    if n == half:
                        mask, half = mask >> 1, half >> 1
        return np.fromiter(slots, np.intp, len(slots))

    def draw_distinct_indices(self, n: int, count: int) -> Ints:
        """Draw ``count`` indices below ``n``, without replacement."""
        if n <= 10**7 or count > n / 2:
            return resolve_slot_draws(self.draw_slots(n, count), n)
        seen: dict[int, None] = {}
        while len(seen) < count:
            seen.update(dict.fromkeys(self.draw_indices(n, count - len(seen)).tolist()))
        return np.fromiter(seen, np.intp, count)

    def _draw_candidates(self, bits: int, count: int) -> Ints:
        """Draw ``count`` integers of ``bits`` bits, from the top 16 bits of as many words as R uses."""
        words = bits // 16 + 1
        drawn = self._draw_words(count * words).view(np.int64)
        candidates = drawn[::words] >> 16
        for word in range(1, words):
            candidates <<= 16
            candidates |= drawn[word::words] >> 16
        candidates &= (1 << bits) - 1
        return candidates


def _encode_r_state(sample_kind: str, position: int, key: Ints) -> Ints:
    header = np.array([_KIND_CODES[sample_kind], position], np.int32)
    return make_read_only_view(np.concatenate([header, key.view(np.int32)]))


def _draw_permutation(state: Ints, n: int) -> Ints:
    return RandomStream(state).draw_distinct_indices(n, n)


def _filter_accepted(candidates: Ints, n: int) -> Ints:
    """Return the ``candidates`` below a bound that starts at ``n`` and decreases by one per accepted candidate."""
    if len(candidates) < _LOOP_CANDIDATES:
        accepted: list[int] = []
        for value in candidates.tolist():
            if value < n - len(accepted):
                accepted.append(value)
        return np.array(accepted, np.intp)
    candidates = candidates.compress(candidates < n)
    # Candidate j is rejected if it is at least n - j plus the number of earlier rejections. Few can be that large.
    borderline = (candidates >= n - len(candidates)).nonzero()[0]
    excess = candidates[borderline] + borderline - n
    # A rejection depends only on earlier ones, so the fixed-point iteration converges from left to right.
    is_rejected = excess >= 0
    while ((updated := is_rejected.cumsum() - is_rejected <= excess) != is_rejected).any():
        is_rejected = updated
    is_accepted = np.ones(len(candidates), bool)
    is_accepted[borderline[is_rejected]] = False
    return candidates[is_accepted]


def resolve_slot_draws(slots: Ints, n: int) -> Ints:
    """Return the items that ``slots`` select from ``range(n)``, where the last item refills every emptied slot."""
    count = len(slots)
    if n <= _LOOP_ITEMS:
        items, drawn_items = list(range(n)), []
        for slot in slots.tolist():
            drawn_items.append(items[slot])
            n -= 1
            items[slot] = items[n]
        return np.fromiter(drawn_items, np.intp, count)
    # Sorting groups the steps that draw the same slot, in step order. The code is memory-bound, so it uses few
    # arrays and narrow dtypes.
    bits, source = count.bit_length(), np.arange(count, dtype=np.min_scalar_type(n))
    keys = slots << bits
    keys |= source
    keys.sort()
    step = keys & ((1 << bits) - 1)
    slot = np.right_shift(keys, bits, out=keys)
    is_redrawn = np.zeros(count, bool)
    is_redrawn[:-1] = slot[1:] == slot[:-1]
    # Step s moves the item at n - 1 - s, which an earlier step may have put there. Resolve that by pointer jumping.
    refilled = np.flatnonzero(~is_redrawn & (slot >= n - count))
    moving, parent = n - 1 - slot[refilled], step[refilled]
    source[moving] = parent
    while len(moving):
        source[moving] = earlier = source.take(parent)
        unresolved = np.flatnonzero(earlier != parent)
        moving, parent = moving[unresolved], earlier[unresolved]
    drawn, repeats = slots.copy(), np.flatnonzero(is_redrawn)
    drawn[step[1:][repeats]] = n - 1 - source[step[repeats]]
    return drawn


def _decode_r_state(seed: Any) -> tuple[str, int, Any]:
    state = np.asarray(seed)
    if state.shape != (_STATE_WORDS + 2,) or state.dtype.kind not in "iuf" or (state != state.round()).any():
        raise PybootError(
            f"seed must be an integer within ±{_MAX_SEED:,}, or R's .Random.seed of 626 integers, "
            f"but it is {format_value(seed)}."
        )
    kinds = {code: kind for kind, code in _KIND_CODES.items()}
    if state[0] not in kinds or not 1 <= state[1] <= _STATE_WORDS or not state[2:].any():
        raise PybootError(
            f"The .Random.seed that starts {state[0]}, {state[1]} is not a state of R's default generator. In R, call "
            "RNGkind('Mersenne-Twister', 'Inversion') and export it again."
        )
    return kinds[state[0]], int(state[1]), state[2:].astype(np.int64).astype(np.uint32)


_GLOBAL_STREAM = RandomStream(secrets.randbits(31))
# The value is a function, so that a forked stream is copied only on its first draw.
_CURRENT_STREAM: ContextVar[Callable[[], RandomStream]] = ContextVar("stream", default=lambda: _GLOBAL_STREAM)


def get_current_stream() -> RandomStream:
    """Return the stream of the enclosing `use_seed` block, or the global stream if there is none."""
    return _CURRENT_STREAM.get()()


@contextmanager
def use_seed(seed: Seed) -> Iterator[RandomStream]:
    """Draw within the block as after ``set_seed(seed)``, without changing the outer stream.

    If ``seed`` is None, the block draws from the current stream.
    """
    stream = get_current_stream() if seed is None else RandomStream(seed, get_current_stream().sample_kind)
    token = _CURRENT_STREAM.set(lambda: stream)
    try:
        yield stream
    finally:
        _CURRENT_STREAM.reset(token)


@contextmanager
def fork_rng_state() -> Iterator[None]:
    """Draw from a copy of the stream within the block, so that work that R does not do cannot change later draws."""
    get_outer_stream = _CURRENT_STREAM.get()
    token = _CURRENT_STREAM.set(cache(lambda: RandomStream(get_outer_stream().state)))
    try:
        yield
    finally:
        _CURRENT_STREAM.reset(token)


@validate_call(not_ported="kind normal_kind")
def set_seed(seed: int | Ints, sample_kind: str = "Rejection") -> None:
    """Seed the global random stream as R's ``set.seed`` does.

    Parameters
    ----------
    seed : int or array_like
        An integer, or R's ``.Random.seed`` (626 integers), which overrides ``sample_kind``.
    sample_kind : {"Rejection", "Rounding"}, default "Rejection"
        ``"Rejection"``, or ``"Rounding"`` for the draws of R before 3.6.

    Returns
    -------
    None

    Examples
    --------
    >>> from pyboot_cv import sample
    >>> set_seed(123)
    >>> sample(5).tolist()
    [3, 2, 5, 4, 1]
    """
    get_current_stream().reseed(seed, sample_kind)
