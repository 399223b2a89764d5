"""R's ``round``, which differs from Python's and numpy's on decimal ties such as 0.15."""

import numpy as np

from pyboot_cv.utils.arrays import Floats


def round_decimals(values: Floats, decimals: float) -> Floats:
    """Return the nearer of the two candidates, as doubles, and on a tie the even one."""
    sizes = np.abs(values)
    with np.errstate(all="ignore"):
        scale = np.float64(10) ** np.floor(decimals + 0.5)
        steps = np.floor(sizes * scale)
        down, up = steps / scale, np.ceil(sizes * scale) / scale
        rounds_down = (sizes - down < up - sizes) | ((sizes - down == up - sizes) & (steps % 2 == 0))
    # If scaling overflows, the value has no digits to round off.
    return np.where(np.isfinite(steps), np.copysign(np.where(rounds_down, down, up), values), values)
