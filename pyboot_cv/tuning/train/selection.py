"""The rules that select one row of the results. Each takes its arrays in order of increasing model complexity."""

from collections.abc import Callable

import numpy as np

from pyboot_cv.utils.arrays import Floats

# The default loss that caret's tolerance rule accepts, relative to the best value.
_RELATIVE_TOLERANCE = 0.015


def _select_best(losses: Floats, standard_errors: Floats) -> int:
    return int(np.nanargmin(losses))


def _select_within_one_se(losses: Floats, standard_errors: Floats) -> int:
    best = np.nanargmin(losses)
    return int(np.argmax(losses <= losses[best] + np.nan_to_num(standard_errors[best])))


def _select_within_tolerance(losses: Floats, standard_errors: Floats) -> int:
    best_loss = np.nanmin(losses)
    return int(np.argmax(losses - best_loss <= _RELATIVE_TOLERANCE * abs(best_loss)))


# ``losses`` is the metric, negated if it is maximized.
SELECTION_RULES: dict[str, Callable[[Floats, Floats], int]] = {
    "best": _select_best,
    "oneSE": _select_within_one_se,
    "tolerance": _select_within_tolerance,
}
