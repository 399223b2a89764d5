"""R's convergence test, for folds whose iterates are known only to within an error bound.

R stops when ``abs(decrease) < epsilon * (deviance + 0.1)``. A step decreases the deviance by about its squared norm,
which decides the test for most folds. For the undecided ones, the deviances are summed over the rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyboot_cv.models.glm.fold_solvers.basis import compute_column_norms
from pyboot_cv.models.glm.fold_solvers.downdates import HeldOutRows
from pyboot_cv.models.glm.fold_solvers.taylor.full_fit_iterations import IrlsIteration
from pyboot_cv.models.glm.fold_solvers.taylor.planning import should_plan_series
from pyboot_cv.models.glm.fold_solvers.taylor.row_sums import BoundedValues, RowSum, build_row_sum
from pyboot_cv.models.glm.fold_solvers.taylor.series import CoefficientDeltas, TaylorExpansion
from pyboot_cv.models.glm.solvers.irls import compute_convergence_threshold
from pyboot_cv.models.glm.solvers.problem import IrlsControl
from pyboot_cv.utils.arrays import Floats, Mask


class DevianceDecreases(NamedTuple):
    """Each fold's estimated decrease in deviance over one step.

    ``error_bounds`` bounds the error of the estimate, and ``iterate_error_bounds`` the effect of iterate errors.
    """

    values: Floats
    error_bounds: Floats
    iterate_error_bounds: Floats

    def classify_convergence(self, deviances: BoundedValues, control: IrlsControl) -> tuple[Mask, Mask]:
        """Return masks of the folds that certainly converge at ``deviances``, and of those that certainly do not."""
        excess = np.abs(self.values) - compute_convergence_threshold(deviances.values, control)
        bound = self.error_bounds + self.iterate_error_bounds + control.epsilon * deviances.error_bounds
        return excess < -bound, excess > bound

    def refine(self, before: BoundedValues, after: BoundedValues) -> DevianceDecreases:
        """Replace each estimate by the deviance ``before`` minus that ``after``, where that is more accurate."""
        error_bounds = before.error_bounds + after.error_bounds
        values = np.where(error_bounds < self.error_bounds, before.values - after.values, self.values)
        return DevianceDecreases(values, np.minimum(error_bounds, self.error_bounds), self.iterate_error_bounds)


def estimate_deviance_decreases(
    iteration: IrlsIteration, v: Floats, curvature_bounds: Floats, gains: Floats, iterate_errors: Floats
) -> DevianceDecreases:
    """Return the full fit's decrease, plus what each fold's whitened ``v`` adds to the squared norm of its step.

    Relative to H, a fold's curvature differs from the full fit's by at most ``curvature_bounds``, and from the fold's
    Fisher information by at most ``gains``. ``iterate_errors`` is the sum of the errors before and after the step.
    """
    step_norm, v_norms = float(np.linalg.norm(iteration.step)), compute_column_norms(v)
    flat_gradient = iteration.flat_gradient_bound
    increments = v_norms**2 + 2 * (iteration.step @ v)
    error_bounds = (
        curvature_bounds * (step_norm**2 + increments)
        + gains * (2 * step_norm + v_norms) * v_norms
        + flat_gradient * (step_norm + v_norms)
    )
    gradient_bounds = 2 * (1 + curvature_bounds) * (1 + gains) * (step_norm + v_norms + iterate_errors) + flat_gradient
    return DevianceDecreases(iteration.deviance_decrease + increments, error_bounds, gradient_bounds * iterate_errors)


@dataclass(frozen=True, eq=False)
class DevianceEvaluator:
    """Sums of an ``expansion`` of the deviance to within ``tolerance``, for folds with the given ``delta_norms``."""

    expansion: TaylorExpansion
    delta_norms: Floats
    tolerance: float

    @cached_property
    def _series_sum(self) -> RowSum:
        return build_row_sum(self.expansion, self.delta_norms, self.tolerance)

    def refine_deviances(
        self, estimates: BoundedValues, mask: Mask, held_out: HeldOutRows, deltas: CoefficientDeltas
    ) -> BoundedValues:
        """Replace the inexact ``estimates`` that ``mask`` selects by sums over the training rows."""
        basis, needs_sum = held_out.basis, mask & (estimates.error_bounds != 0)
        if not needs_sum.any():
            return estimates
        # The other batches are assumed to have the same fraction of undecided folds.
        if should_plan_series(basis, needs_sum.mean() * len(self.delta_norms)):
            row_sum = self._series_sum
        else:
            row_sum = RowSum(basis, basis.compute_deviances, self.expansion.eta)
        if needs_sum.all():
            return row_sum.sum_training_rows(held_out, deltas)
        values, error_bounds = map(np.copy, estimates)
        sums = row_sum.sum_training_rows(held_out[needs_sum], deltas.take(needs_sum))
        values[needs_sum], error_bounds[needs_sum] = sums
        return BoundedValues(values, error_bounds)
