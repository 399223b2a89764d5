"""Properties of a user-defined cost that its values on synthetic predictions show: its direction, and if it ranks."""

import warnings
from copy import replace

import numpy as np

from pyboot_cv.costs.cost import Cost
from pyboot_cv.costs.predictions import CostInputs
from pyboot_cv.rcompat.random_stream import fork_rng_state
from pyboot_cv.utils.arrays import Floats

# Perfect probabilities are 0 and 1, where a log is infinite, so they are moved this fraction of the way to their mean.
_SHRINKAGE = 1e-6
# Costs are equal if they differ by less than this fraction of the typical gap between perfect and other predictions.
_RELATIVE_TOLERANCE = 1e-6
# The width of the squeezed probabilities, which lie beyond any practical cutoff.
_SQUEEZED_RANGE = 2**-14


def infer_higher_is_better(cost: Cost, inputs: CostInputs) -> bool | None:
    """Return the declared direction, or else the one in which perfect predictions score best. None if neither is.

    They must be at least as good as predictions that are shuffled, or shifted or rescaled either way. A cost whose
    optimum is interior, such as a calibration slope, therefore has no direction.
    """
    if cost.higher_is_better is not None:
        return cost.higher_is_better
    perfect = inputs.y if inputs.are_labels else inputs.y + _SHRINKAGE * (inputs.y.mean() - inputs.y)
    shuffled = np.random.default_rng(0).permutation(perfect)
    distorted = [] if inputs.are_labels else _distort_predictions(perfect)
    values = np.array([_evaluate_or_nan(cost, replace(inputs, yhat=yhat)) for yhat in (perfect, shuffled, *distorted)])
    with np.errstate(invalid="ignore"):
        gains = values[0] - values[1:]
    magnitudes = np.nan_to_num(np.abs(gains), posinf=0)
    tolerance = _RELATIVE_TOLERANCE * max(magnitudes[0], np.median(magnitudes))
    is_higher, is_lower = (gains > tolerance).any(), (gains < -tolerance).any()
    return None if is_higher == is_lower else bool(is_higher)


def is_rank_cost(cost: Cost, inputs: CostInputs) -> bool:
    """Return whether a cost of two classes depends on the order of the probabilities, but not on their level.

    It does if perfect predictions score the same when squeezed toward 0 or toward 1, and differently when reversed.
    """
    if inputs.are_labels or not np.isin(inputs.y, (0, 1)).all():
        return False
    low = _SQUEEZED_RANGE * (1 + inputs.y)
    candidates = (low + (1 - 3 * _SQUEEZED_RANGE) * inputs.y, low, 1 - 3 * _SQUEEZED_RANGE + low, 1 - low)
    *ordered, reverse = (_evaluate_or_nan(cost, replace(inputs, yhat=yhat)) for yhat in candidates)
    return bool(np.ptp(ordered) < _RELATIVE_TOLERANCE * abs(ordered[0] - reverse))


def _distort_predictions(perfect: Floats) -> list[Floats]:
    """Shift and rescale the predictions both ways. Probabilities stay within their range."""
    low, high, mean = perfect.min(), perfect.max(), perfect.mean()
    shifted = [perfect + fraction * (high - low) for fraction in (-1, -0.25, 0.25, 1)]
    rescaled = [center + factor * (perfect - center) for center in (0, mean) for factor in (0.5, 2)]
    are_probabilities = low >= 0 and high <= 1
    return [values.clip(low, high) if are_probabilities else values for values in (*shifted, *rescaled)]


def _evaluate_or_nan(cost: Cost, inputs: CostInputs) -> float:
    """Score synthetic predictions, which may lie outside the cost's domain."""
    with fork_rng_state(), warnings.catch_warnings(action="ignore"):
        try:
            return cost.evaluate(inputs)
        except Exception:
            return np.nan
