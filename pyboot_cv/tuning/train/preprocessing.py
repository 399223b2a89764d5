"""caret's ``preProcess`` of a model matrix: centering, scaling and rescaling to the unit interval."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pyboot_cv.rcompat.summation import compute_mean, compute_variance
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_value

# Each step, with its description in caret's printout.
STEP_DESCRIPTIONS = {"center": "centered", "scale": "scaled", "range": "re-scaling to [0, 1]"}


class ColumnScaling(NamedTuple):
    """The transform ``(x - centers) / scales``."""

    centers: Floats
    scales: Floats

    def transform(self, x: Floats) -> Floats:
        """Return a transformed copy of ``x``."""
        return (x - self.centers) / self.scales


def validate_steps(pre_process: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return the distinct steps of ``pre_process``, in its order."""
    if pre_process is None:
        return ()
    steps = (
        list(pre_process) if isinstance(pre_process, Iterable) and not isinstance(pre_process, str) else [pre_process]
    )
    for step in steps:
        if not isinstance(step, str) or step not in STEP_DESCRIPTIONS:
            raise PybootError(
                f"pre_process takes 'center', 'scale' and 'range', but it has {format_value(step)}. "
                f"For other steps, pass a "
                "function as method, and fit a scikit-learn Pipeline in it."
            )
    if "range" in steps and len(set(steps)) > 1:
        raise PybootError("pre_process has 'range' together with 'center' or 'scale'. Choose one transform.")
    return tuple(dict.fromkeys(steps))


def fit_scaling(x: Floats, steps: tuple[str, ...]) -> ColumnScaling:
    """Fit ``steps`` to the columns of ``x``. A constant column is not scaled.

    The moments are rounded as R's are, since the last bit of a distance can decide which tied neighbors vote.
    """
    if "range" in steps:
        centers, scales = x.min(axis=0), np.ptp(x, axis=0)
        return ColumnScaling(np.where(scales > 0, centers, 0), np.where(scales > 0, scales, 1))
    columns = np.ascontiguousarray(x.T)
    centers = np.array([compute_mean(column) if "center" in steps else 0 for column in columns])
    scales = np.array([math.sqrt(compute_variance(column)) if "scale" in steps else 1 for column in columns])
    return ColumnScaling(centers, np.where(scales > 0, scales, 1))
