"""The row indices of the resamples. R draws all of them in advance, stratum by stratum."""

import numpy as np

from pyboot_cv.rcompat.random_stream import RandomStream
from pyboot_cv.utils.arrays import Ints, group_indices_by_code, make_chunk_slices

# The number of indices drawn per chunk, before they are cast to the smallest integer type.
_BLOCK_CELLS = 250_000


def draw_resamples(sim: str, strata: Ints, replicate_count: int, stream: RandomStream) -> Ints:
    """Return zero-based row indices, in an array of shape ``(replicate_count, len(strata))``."""
    resamples = np.empty((len(strata), replicate_count), np.min_scalar_type(len(strata)))
    for stratum_rows in group_indices_by_code(strata):
        size = len(stratum_rows)
        if size == 1:
            # A stratum of one row consumes no random numbers.
            resamples[stratum_rows] = stratum_rows
        elif sim == "permutation":
            for replicate in range(replicate_count):
                resamples[stratum_rows, replicate] = stratum_rows[stream.draw_distinct_indices(size, size)]
        else:
            # R draws all replicates of the first row, then all replicates of the second.
            for chunk in make_chunk_slices(size, replicate_count, _BLOCK_CELLS):
                rows = stratum_rows[chunk]
                draws = stream.draw_indices(size, len(rows) * replicate_count).reshape(-1, replicate_count)
                resamples[rows] = draws if size == len(strata) else stratum_rows[draws]
    return resamples.T
