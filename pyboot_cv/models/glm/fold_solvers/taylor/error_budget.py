"""Allocation of each fold's tolerance to the steps of the path.

A step's error is its truncation error plus its gain times the previous step's error, so a step that is followed by
small gains may be inaccurate. The allocation affects only the speed: the error bounds hold for any.
"""

from typing import NamedTuple

import numpy as np

from pyboot_cv.models.glm.fold_solvers.taylor.full_fit_iterations import IrlsIteration, Sensitivity
from pyboot_cv.models.glm.fold_solvers.taylor.series import TrustRegion
from pyboot_cv.utils.arrays import Floats

# A fold's delta may grow to this multiple of its norm after the first step or the last.
HEADROOM = 2.0
# The fraction of a step's tolerance that is reserved for inherited error is its gain, clipped to these bounds.
_INHERITED_FRACTION_BOUNDS = 0.5, 0.8
# Folds may converge where the full fit's deviance decrease is below this multiple of R's threshold.
_NEAR_CONVERGENCE_FACTOR = 10
# The minimum tolerance of a deviance, as a fraction of R's threshold. Few folds decide the test by a smaller margin.
_MIN_THRESHOLD_FRACTION = 1e-3


class StepTolerance(NamedTuple):
    """The error that the step of ``iteration`` may add to each fold, and the tolerance of the deviances after it.

    The first iteration has no ``sensitivity``, since its step is exact.
    """

    iteration: IrlsIteration
    sensitivity: Sensitivity | None
    fold_tolerances: Floats
    deviance_tolerance: float


def allocate_step_tolerances(
    iterations: list[IrlsIteration],
    sensitivities: list[Sensitivity],
    trust_region: TrustRegion,
    delta_norms: Floats,
    final_tolerances: Floats,
) -> list[StepTolerance]:
    """Return each iteration's tolerances, by propagating ``final_tolerances`` backward through the gains."""
    step_tolerances, budget = [], final_tolerances
    for t in reversed(range(len(iterations))):
        # A deviance and an iterate each enter two convergence tests.
        test_tolerances = [_compute_convergence_tolerances(iteration) for iteration in iterations[t : t + 2]]
        deviance_tolerance, iterate_tolerance = np.min(test_tolerances, axis=0)
        budget = np.minimum(budget, iterate_tolerance)
        if _may_converge(iterations[t], trust_region):
            budget = np.minimum(budget, final_tolerances)
        if not t:
            break
        sensitivity = sensitivities[t - 1]
        drift = sensitivity.gain_drift + sensitivity.gain * sensitivity.weight_drift
        gain = sensitivity.carried_gain + HEADROOM * sensitivity.norm_ratio * drift * delta_norms
        inherited = budget * gain.clip(*_INHERITED_FRACTION_BOUNDS)
        truncation = budget - inherited if t > 1 else budget
        step_tolerances.append(StepTolerance(iterations[t], sensitivity, truncation, deviance_tolerance))
        # An inherited error also has a quadratic term.
        quadratic_gain = sensitivity.weight_drift * sensitivity.error_to_region_ratio
        quadratic_limit = np.sqrt(inherited / quadratic_gain) / sensitivity.norm_ratio
        budget = np.minimum(inherited / gain, quadratic_limit / HEADROOM)
    return [StepTolerance(iterations[0], None, budget, deviance_tolerance), *step_tolerances[::-1]]


def make_extra_step_tolerance(
    iteration: IrlsIteration, sensitivity: Sensitivity, final_tolerances: Floats
) -> StepTolerance:
    """Return the tolerances of an iteration after the full fit's last."""
    fold_tolerances = final_tolerances * (1 - _INHERITED_FRACTION_BOUNDS[1])
    deviance_tolerance = _MIN_THRESHOLD_FRACTION * iteration.convergence_threshold
    return StepTolerance(iteration, sensitivity, fold_tolerances, deviance_tolerance)


def _compute_convergence_tolerances(iteration: IrlsIteration) -> tuple[float, float]:
    """Return the errors in a deviance and in an iterate at which the test after ``iteration`` is still decidable."""
    decrease, threshold = abs(iteration.deviance_decrease), iteration.convergence_threshold
    margin = iteration.convergence_margin
    # The folds' decreases scatter about the full fit's, so a small margin needs a smaller fraction of itself.
    tolerance = max(margin * (margin / (decrease + threshold)) ** 2 / 4, _MIN_THRESHOLD_FRACTION * threshold)
    # A decrease is about the squared norm of its step.
    return tolerance, tolerance / (4 * np.sqrt(decrease + tolerance) + 2 * iteration.flat_gradient_bound)


def _may_converge(iteration: IrlsIteration, trust_region: TrustRegion) -> bool:
    """Return whether any fold may converge at ``iteration``, given that its v lies within ``trust_region``."""
    threshold = iteration.convergence_threshold
    max_v_norm = np.linalg.norm(iteration.root @ np.linalg.inv(trust_region.root)) / HEADROOM
    max_decrease = min(_NEAR_CONVERGENCE_FACTOR * threshold, (np.sqrt(threshold) + max_v_norm) ** 2)
    return bool(abs(iteration.deviance_decrease) < max_decrease)
