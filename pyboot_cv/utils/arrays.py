"""Array type aliases, and the division of long arrays into chunks that fit in the processor's cache."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

EPS = float(np.finfo(float).eps)


# Several temporaries of this many doubles fit in a level-2 cache together.
CACHE_BLOCK_CELLS = 16_000
# Twice this many doubles hold all the temporaries of a block of work.
_REUSED_CELLS = 2_000_000


@cache
def reuse_freed_memory() -> None:
    """Make glibc reuse the memory of a loop's temporaries, since page faults can cost a quarter of its time.

    glibc returns freed memory to the system unless it has seen a block as large freed (mallopt(3), "dynamic mmap
    threshold"). This block is never written to, so it costs nothing.
    """
    np.empty(_REUSED_CELLS)


def make_chunk_slices(length: int, width: int = 1, cells: int = CACHE_BLOCK_CELLS) -> list[slice]:
    """Divide ``range(length)`` evenly into slices of about ``cells`` cells, with ``width`` cells to an item."""
    chunk_count = min(length, -(-length * max(width, 1) // cells))
    return [slice(length * i // chunk_count, length * (i + 1) // chunk_count) for i in range(chunk_count)]


def split_into_batches(items: Ints, max_size: int) -> list[Ints]:
    """Divide ``items``, in order, into even batches of at most ``max_size`` and at least one."""
    return [items[chunk] for chunk in make_chunk_slices(len(items), 1, max(max_size, 1))]


def group_indices_by_code(codes: Ints) -> list[Ints]:
    """Return, for each code from 0 up, the ascending indices at which ``codes`` has it."""
    ends = np.cumsum(np.bincount(codes)).tolist()
    # numpy sorts small integer types by radix, in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(len(ends))), kind="stable")
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def compute_weighted_mean(values: Floats, weights: Floats | Ints | None) -> float:
    """Return the mean, ignoring values of weight 0 even if they are NaN. None means equal weights."""
    if weights is None:
        return float(values.sum()) / len(values)
    return float(np.where(weights > 0, values, 0) @ weights / weights.sum())


def make_read_only_view[Array: NDArray[Any]](array: Array) -> Array:
    """Return a view through which ``array`` cannot be modified."""
    view = array.view()
    view.setflags(write=False)
    return view
