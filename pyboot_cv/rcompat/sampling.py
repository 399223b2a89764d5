"""R's ``sample``, with and without probabilities."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyboot_cv.rcompat.distributions import validate_draw_count
from pyboot_cv.rcompat.random_stream import get_current_stream
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_value
from pyboot_cv.utils.validation import Number, validate_call, validate_size

# R uses Walker's method if more than _ALIAS_MIN_ITEMS items have a probability above _ALIAS_MIN_MASS / n.
_ALIAS_MIN_ITEMS = 200
_ALIAS_MIN_MASS = 0.1


@validate_call(aliases={"rep": "replace"})
def sample(
    x: float | Collection[Any], size: float | None = None, replace: bool = False, prob: ArrayLike | None = None
) -> np.ndarray:
    """Draw from ``x`` as R's ``sample`` does.

    Parameters
    ----------
    x : int or sequence
        The items, or a number n for 1 to n. ``range(n)`` gives the same draw as 0-based indices, for ``iloc``.
    size : int, optional
        The number of draws, by default the number of items. A fraction is truncated, as in R.
    replace : bool, default False
        Whether to sample with replacement.
    prob : array_like, optional
        One non-negative weight per item.

    Returns
    -------
    ndarray, shape (size,)
        The drawn items.

    Examples
    --------
    >>> from pyboot_cv import set_seed
    >>> set_seed(1)
    >>> sample(10, 3).tolist()
    [9, 4, 7]
    >>> set_seed(1)
    >>> sample(range(10), 3).tolist()
    [8, 3, 6]
    """
    items = _validate_population(x)
    n = len(items)
    count = validate_draw_count("size", n if size is None else size)
    if replace not in (True, False):
        raise PybootError(f"replace must be True or False, but it is {format_value(replace)}.")
    if count > n and not (replace and n):
        raise PybootError(f"size is {count}, but there are only {n} items. Reduce size, or pass replace=True.")
    if prob is not None:
        drawn = _draw_weighted(_normalize_probabilities(prob, n, 1 if replace else count), count, replace)
    elif replace:
        drawn = get_current_stream().draw_indices(n, count)
    else:
        drawn = get_current_stream().draw_distinct_indices(n, count)
    return items.start + items.step * drawn if isinstance(items, range) else items[drawn]


def _validate_population(x: Any) -> range | np.ndarray:
    """Return the items that ``x`` specifies. A range is never materialized."""
    if isinstance(x, Number):
        return range(1, validate_size("x", x, 1, limits.MAX_POPULATION) + 1)
    if isinstance(x, range):
        if x[limits.MAX_POPULATION :]:
            raise PybootError(f"x has more items than the limit of {limits.MAX_POPULATION:,}. Use a shorter range.")
        return x
    if np.ndim(x) != 1:
        raise PybootError(
            f"x must be a number or a flat sequence, but it is {format_value(x)}. "
            "To draw rows, use data.iloc[sample(range(len(data)), size)]."
        )
    return np.asarray(x)


def _normalize_probabilities(prob: ArrayLike, n: int, min_positive_count: int) -> Floats:
    weights = np.asarray(prob)
    if weights.shape != (n,) or weights.dtype.kind not in "fiub":
        raise PybootError(f"prob must hold one number per item ({n}), but it is {format_value(prob)}.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or np.count_nonzero(weights) < max(min_positive_count, 1):
        raise PybootError(
            f"prob must be finite and not negative, with at least {max(min_positive_count, 1)} above zero."
        )
    # numpy's sum is pairwise, so it rounds differently from R's sequential sum.
    return weights / np.cumsum(weights, dtype=float)[-1]


def _draw_weighted(probabilities: Floats, count: int, replace: bool) -> Ints:
    n = len(probabilities)
    if replace and np.count_nonzero(n * probabilities > _ALIAS_MIN_MASS) > _ALIAS_MIN_ITEMS:
        return _draw_by_alias_method(probabilities, count)
    if not replace and n * count > limits.MAX_WEIGHTED_STEPS:
        raise PybootError(
            f"Drawing {count:,} of {n:,} items with prob and without replacement takes more than the limit of "
            f"{limits.MAX_WEIGHTED_STEPS:,} steps. Reduce size, or pass replace=True."
        )
    order = _heapsort_descending(probabilities)
    probabilities = probabilities[order]
    if replace:
        return order[np.searchsorted(np.cumsum(probabilities)[:-1], get_current_stream().draw_uniforms(count))]
    drawn, remaining_mass = np.empty(count, np.intp), 1.0
    for i, uniform in enumerate(get_current_stream().draw_uniforms(count)):
        index = np.searchsorted(np.cumsum(probabilities)[:-1], remaining_mass * uniform)
        drawn[i], remaining_mass = order[index], remaining_mass - probabilities[index]
        order, probabilities = np.delete(order, index), np.delete(probabilities, index)
    return drawn


def _heapsort_descending(probabilities: Floats) -> Ints:
    """Return the descending order of ``probabilities`` by heapsort. R's draws depend on its order of ties."""
    keys, heap = probabilities.tolist(), list(range(len(probabilities)))

    def sift_down(index: int, end: int) -> None:
        while (child := 2 * index + 1) < end:
            if child + 1 < end and keys[heap[child + 1]] < keys[heap[child]]:
                child += 1
            if keys[heap[child]] >= keys[heap[index]]:
                return
            heap[index], heap[child] = heap[child], heap[index]
            index = child

    for index in reversed(range(len(heap) // 2)):
        sift_down(index, len(heap))
    for end in reversed(range(1, len(heap))):
        heap[0], heap[end] = heap[end], heap[0]
        sift_down(0, end)
    return np.array(heap)


def _draw_by_alias_method(probabilities: Floats, count: int) -> Ints:
    """Draw ``count`` indices by Walker's (1977) method, which splits n equal cells between an item and an alias."""
    n = len(probabilities)
    mass, alias = probabilities * n, np.arange(n)
    queue = [*np.flatnonzero(mass < 1), *np.flatnonzero(mass >= 1)[::-1]]
    donor = np.count_nonzero(mass < 1)
    for item in queue[:-1] if donor else []:
        if donor == n:
            break
        alias[item] = queue[donor]
        mass[queue[donor]] += mass[item] - 1
        donor += mass[queue[donor]] < 1
    stream = get_current_stream()
    if stream.sample_kind == "Rounding":
        points = n * stream.draw_uniforms(count)
    else:
        points = np.array([stream.draw_indices(n, 1)[0] + stream.draw_uniform() for _ in range(count)])
    cells = points.astype(np.intp)
    return np.where(points < mass[cells] + cells, cells, alias[cells])
