"""Candidates for the nearest training rows: from a k-d tree in few dimensions, and otherwise from matrix products."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy.spatial import KDTree

from pyboot_cv.utils.arrays import Floats, Ints, make_chunk_slices

# A k-d tree is faster than matrix products above about this many rows per orthant.
_ROWS_PER_ORTHANT = 300
# The brute-force search first takes the minimum over groups of this many training rows.
_GROUP_SIZE = 8
# A product has about this many cells, but enough test rows to amortize a pass over the training rows.
_PRODUCT_CELLS = 250_000
_MIN_QUERY_ROWS = 16
# A factor that turns a rounded squared distance into a lower bound.
_LOWER_BOUND_FACTOR = 1 - 1e-12


class NeighborCandidates(NamedTuple):
    """Per test row, candidate training ``rows`` and a lower bound on the squared distance to all other rows."""

    rows: Ints
    bounds: Floats


# The arguments are the test rows and the number of candidates per row.
type NeighborSearch = Callable[[Floats, int], NeighborCandidates]


def should_use_kd_tree(train: Floats) -> bool:
    """Return whether a k-d tree searches ``train`` faster than matrix products do."""
    return len(train) > _ROWS_PER_ORTHANT * 2 ** train.shape[1]


def build_neighbor_search(train: Floats) -> NeighborSearch:
    """Return a function that finds candidate neighbors among the rows of ``train``."""
    return _build_kd_tree_search(train) if should_use_kd_tree(train) else _build_brute_force_search(train)


def _build_kd_tree_search(train: Floats) -> NeighborSearch:
    tree = KDTree(train, balanced_tree=False)

    def search(test: Floats, neighbor_count: int) -> NeighborCandidates:
        distances, nearest = tree.query(test, np.arange(1, neighbor_count + 1))
        return NeighborCandidates(nearest, distances[:, -1] ** 2 * _LOWER_BOUND_FACTOR)

    return search


def _build_brute_force_search(train: Floats) -> NeighborSearch:
    center, group_count = train.mean(axis=0), math.ceil(len(train) / _GROUP_SIZE)
    centered = train - center
    # One product gives |b|² - 2ab. Shrinking the norms makes that a lower bound, whatever the rounding.
    train_factor = np.zeros((train.shape[1] + 1, _GROUP_SIZE * group_count))
    train_factor[-1] = np.finfo(float).max
    train_factor[:, : len(train)] = np.vstack([-2 * centered.T, (centered**2).sum(axis=1) * _LOWER_BOUND_FACTOR])

    def search(test: Floats, neighbor_count: int) -> NeighborCandidates:
        nearest = np.empty((len(test), neighbor_count), np.intp)
        bounds = ((test - center) ** 2).sum(axis=1) * _LOWER_BOUND_FACTOR
        test_factor = np.column_stack([test - center, np.ones(len(test))])
        for chunk in make_chunk_slices(len(test), len(train), max(_PRODUCT_CELLS, _MIN_QUERY_ROWS * len(train))):
            lower_bounds = test_factor[chunk] @ train_factor
            test_indices = np.arange(len(lower_bounds))[:, None]
            # The k smallest values lie in the k groups with the smallest minima, which are cheaper than a sort.
            minima = lower_bounds.reshape(-1, _GROUP_SIZE, group_count).min(axis=1)
            best_groups = np.argpartition(minima, min(neighbor_count, group_count) - 1, axis=1)[:, :neighbor_count]
            rows = (best_groups[:, None] + group_count * np.arange(_GROUP_SIZE)[:, None]).reshape(len(lower_bounds), -1)
            nearest[chunk] = rows[
                test_indices,
                np.argpartition(lower_bounds[test_indices, rows], neighbor_count - 1, axis=1)[:, :neighbor_count],
            ]
            bounds[chunk] += lower_bounds[test_indices[:, 0], nearest[chunk, -1]]
        return NeighborCandidates(nearest, bounds)

    return search
