"""How the k-d tree of a ``lo()`` term divides tied values.

Unlike ``loess``, the gam package cuts at the median even within a run of ties. Which tied rows fall on which side then
depends on the permutation that its selection algorithm leaves, so this uses the same published one: Floyd and Rivest
(1975), "Algorithm 489: SELECT", Communications of the ACM 18, without its sampling step.
"""

import numpy as np

from pyboot_cv.utils.arrays import Floats, Ints


def split_by_selection(values: Floats) -> tuple[Ints, int]:
    """Return a permutation that partitions ``values``, and the index in it of the last value of the lower cell."""
    keys, order = values.tolist(), list(range(len(values)))
    left, right, median = 0, len(keys) - 1, (len(keys) - 1) // 2
    while left < right:
        pivot_index = _partition(keys, order, left, right, median)
        if pivot_index <= median:
            left = pivot_index + 1
        if pivot_index >= median:
            right = pivot_index - 1
    while median and keys[order[median - 1]] == keys[order[median]]:
        median -= 1
    return np.array(order), median


def _partition(keys: list[float], order: list[int], left: int, right: int, pivot_index: int) -> int:
    """Partition ``order[left:right + 1]`` in place around the key at ``pivot_index``, and return its new index."""

    def swap(first: int, second: int) -> None:
        order[first], order[second] = order[second], order[first]

    pivot = keys[order[pivot_index]]
    swap(left, pivot_index)
    if keys[order[right]] > pivot:
        swap(left, right)
    lower, upper = left, right
    while lower < upper:
        swap(lower, upper)
        lower, upper = lower + 1, upper - 1
        while keys[order[lower]] < pivot:
            lower += 1
        while keys[order[upper]] > pivot:
            upper -= 1
    if keys[order[left]] == pivot:
        swap(left, upper)
        return upper
    swap(upper + 1, right)
    return upper + 1
