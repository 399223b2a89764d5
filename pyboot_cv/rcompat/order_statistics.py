"""R's ``quantile``."""

import numpy as np

from pyboot_cv.utils.arrays import Floats


def compute_quantiles(x: Floats, probs: Floats) -> Floats:
    """Return R's default quantiles of ``x``, with R's rounding, which decides the side of a value on a break."""
    rank = 1 + (len(x) - 1) * probs
    ordered, fraction = np.sort(x), rank % 1
    lower, upper = ordered[np.floor(rank).astype(int) - 1], ordered[np.ceil(rank).astype(int) - 1]
    return np.where(lower == upper, lower, (1 - fraction) * lower + fraction * upper)
