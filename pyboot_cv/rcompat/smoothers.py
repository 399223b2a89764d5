"""R's ``spline`` and ``lowess``, for likelihood profiles and the trend lines of plots."""

from fractions import Fraction

import numpy as np

from pyboot_cv.utils.arrays import Floats

# The defaults of lowess: the fraction of the points in a window, and of the range within which it interpolates.
_SPAN = Fraction(2, 3)
_DELTA_FRACTION = 0.01
# A point whose residual is this many median residuals has no weight in the next pass.
_OUTLIER_CUTOFF = 6
# A window narrower than this fraction of the range gets a mean and no slope.
_MIN_WINDOW_FRACTION = 1e-3
# Residuals below this fraction of their mean count as an exact fit.
_EXACT_FIT_RTOL = 1e-7


def interpolate_cubic_spline(x: Floats, y: Floats, new_x: Floats) -> Floats:
    """Evaluate at ``new_x`` the spline through 3 or more sorted points, by Forsythe, Malcolm and Moler (1977).

    At both ends the spline has the third derivative of the cubic through the four nearest points.
    """
    n, widths = len(x), np.diff(x)
    slopes = np.diff(y) / widths
    second_differences = np.diff(slopes) / (x[2:] - x[:-2])
    third_differences = np.diff(second_differences) / (x[3:] - x[:-3]) if n > 3 else np.zeros(1)

    # The unknowns are a sixth of the second derivative at the points.
    system, interior = np.zeros((n, n)), np.arange(1, n - 1)
    system[interior, interior - 1] = widths[:-1]
    system[interior, interior] = 2 * (widths[:-1] + widths[1:])
    system[interior, interior + 1] = widths[1:]
    system[0, :2] = system[-1, -2:] = -1, 1
    targets = np.concatenate([third_differences[:1] * widths[0], np.diff(slopes), third_differences[-1:] * widths[-1]])
    curvatures = np.linalg.solve(system, targets)

    interval = np.clip(np.searchsorted(x, new_x) - 1, 0, n - 2)
    width, from_left, to_right = widths[interval], new_x - x[interval], x[interval + 1] - new_x
    curvature = curvatures[interval] * (width + to_right) + curvatures[interval + 1] * (width + from_left)
    correction = from_left * to_right * curvature / width
    return y[interval] + slopes[interval] * from_left - correction


def lowess(x: Floats, y: Floats, robust_passes: int) -> tuple[Floats, Floats]:
    """Return the sorted ``x`` and the smoothed ``y``, by robust locally weighted regression (Cleveland 1979)."""
    order = np.argsort(x, kind="stable")
    x, y = x[order], y[order]
    anchors = _select_anchor_rows(x)
    robustness: Floats = np.ones(len(x))
    for _ in range(robust_passes + 1):
        smooth = np.interp(x, x[anchors], [_fit_local_line(x, y, robustness, row) for row in anchors])
        absolute_residuals = np.abs(y - smooth)
        cutoff = _OUTLIER_CUTOFF * np.median(absolute_residuals)
        if cutoff <= _EXACT_FIT_RTOL * absolute_residuals.mean():
            break
        robustness = np.maximum(1 - (absolute_residuals / cutoff) ** 2, 0) ** 2
    return x, smooth


def _select_anchor_rows(x: Floats) -> list[int]:
    """Return the rows to fit at: the furthest row within delta of the previous one, or else the next row."""
    anchors, delta = [0], _DELTA_FRACTION * np.ptp(x)
    while (last_x := x[anchors[-1]]) < x[-1]:
        next_index, end_index = np.searchsorted(x, [last_x, last_x + delta], "right")
        anchors.append(int(max(next_index, end_index - 1)))
    return anchors


def _fit_local_line(x: Floats, y: Floats, robustness: Floats, row: int) -> float:
    """Return the fitted value at ``row`` of a line through its nearest neighbors, with tricube weights."""
    center, window_size = x[row], min(max(int(_SPAN * len(x)), 2), len(x))
    radius = np.maximum(center - x[: len(x) - window_size + 1], x[window_size - 1 :] - center).min()
    window = slice(np.searchsorted(x, center - radius), np.searchsorted(x, center + radius, "right"))
    offsets, weights = x[window] - center, robustness[window]
    if radius:
        distances = np.abs(offsets) / radius
        kernel_base = np.maximum(1 - distances * distances * distances, 0)
        weights = weights * kernel_base * kernel_base * kernel_base
    if not weights.any():
        return float(y[row])
    weights = weights / weights.sum()
    mean_offset = weights @ offsets
    centered = offsets - mean_offset
    variance = weights @ centered**2
    has_slope = np.sqrt(variance) > _MIN_WINDOW_FRACTION * (x[-1] - x[0])
    slope = weights @ (centered * y[window]) / variance if has_slope else 0
    return float(weights @ y[window] - slope * mean_offset)
