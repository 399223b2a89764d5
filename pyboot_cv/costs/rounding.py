"""Snapping of predictions, so that rounding errors do not determine the value of a discontinuous cost.

A cell with three events in six rows is fitted as 0.5 plus a rounding error, whose sign depends on the row order. That
sign would change a cost with a cutoff at 0.5 by three errors, and a rank cost of identical rows likewise. So
predictions that equal a simple fraction, or each other, in exact arithmetic are set to be exactly equal.
"""

from dataclasses import dataclass

import numpy as np

from pyboot_cv.families import Family
from pyboot_cv.utils.arrays import EPS, Floats, Mask

# A fit's rounding error, relative to the response's range. It allows for a condition number of about 1e5, and is a
# thousandth of the 1e-8 to which results agree with R.
ROUNDING_RTOL = 1e-11
# Snapping shifts a prediction by at most this fraction of its distance from the bounds of the family's range, where a
# cost can be steep. Unless it is 0 to within rounding, the shift is also at most this fraction of its magnitude.
_MAX_RELATIVE_SHIFT = 1e-9
# The error of the few operations that take coefficients to a prediction, relative to its magnitude.
_PREDICTION_RTOL = 8 * EPS
# Common cutoffs are multiples of the reciprocal of this: four decimals, thirds, sevenths and ninths.
_GRID_DENOMINATOR = 10_000 * 7 * 9


@dataclass(frozen=True)
class RoundingTolerance:
    """The rounding error of one model's predictions. The grid consists of the multiples of ``1 / denominator``."""

    response_range: float
    low: float
    high: float
    denominator: float

    def compute_margin(self, means: Floats) -> Floats:
        """Return a bound on the rounding error of each of ``means``."""
        magnitudes, absolute_margin = np.abs(means), ROUNDING_RTOL * self.response_range
        distances: Floats = np.minimum(means - self.low, self.high - means)
        np.abs(distances, out=distances)
        np.minimum(distances, magnitudes, out=distances, where=magnitudes > absolute_margin)
        return np.minimum(absolute_margin + _PREDICTION_RTOL * magnitudes, _MAX_RELATIVE_SHIFT * distances)

    def snap_to_grid(self, means: Floats) -> Floats:
        """Return ``means``, with those within their margin of a grid point replaced by it."""
        scaled = means.ravel() * self.denominator
        nearest = np.rint(scaled)
        scaled -= nearest
        max_margin = ROUNDING_RTOL * self.response_range + _PREDICTION_RTOL * max(-means.min(), means.max())
        candidates = (np.abs(scaled, out=scaled) <= max_margin * self.denominator).nonzero()[0]
        if not len(candidates):
            return means
        snapped = means.flatten()
        grid_values, originals = nearest[candidates] / self.denominator, snapped[candidates]
        snapped[candidates] = np.where(
            np.abs(grid_values - originals) <= self.compute_margin(originals), grid_values, originals
        )
        return snapped.reshape(means.shape)

    def _is_tied_with_previous(self, sorted_means: Floats) -> Mask:
        return sorted_means[1:] - sorted_means[:-1] <= self.compute_margin(sorted_means[1:])

    def has_ties(self, means: Floats) -> bool:
        """Return whether any two of ``means`` are within their margin of each other."""
        return bool(self._is_tied_with_previous(np.sort(means)).any())

    def merge_near_ties(self, means: Floats) -> Floats:
        """Return ``means``, with those within their margin of each other made equal, and then snapped to the grid."""
        order = means.argsort()
        sorted_means, starts_group = means[order], np.ones(len(means), bool)
        starts_group[1:] = ~self._is_tied_with_previous(sorted_means)
        merged = np.empty(len(means))
        merged[order] = self.snap_to_grid(sorted_means[starts_group])[starts_group.cumsum() - 1]
        return merged


def build_rounding_tolerance(y: Floats, family: Family) -> RoundingTolerance:
    """Build the rounding tolerance of predictions of ``y`` under ``family``."""
    # A cutoff may also be a fraction of the rows, such as the event's prevalence.
    min_y, max_y = float(y.min()), float(y.max())
    return RoundingTolerance(max_y - min_y or abs(max_y), *family.mean_bounds, float(_GRID_DENOMINATOR * len(y)))
