"""Fold fits along the full fit's IRLS path, in time linear in the number of rows.

R stops IRLS early, so a fold's result depends on its iterates and not only on its maximum likelihood estimate. But

    a fold's iterate t = the full fit's iterate t + delta_t,

where delta_t is small. So the sums over the rows that give delta_{t+1} are Taylor series in delta_t, whose moments are
computed once for all folds. An error bound is propagated with each delta, and each fold stops by R's convergence test.
The series hold within a trust region, which this module chooses.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise

import numpy as np

from pyboot_cv.families.family import NEAR_CLAMP_MARGIN
from pyboot_cv.models.glm.fold_solvers.basis import Basis, FoldFits, take_columns
from pyboot_cv.models.glm.fold_solvers.downdates import MIN_INFORMATION_FRACTION, HeldOutRows
from pyboot_cv.models.glm.fold_solvers.taylor.error_budget import (
    HEADROOM,
    StepTolerance,
    allocate_step_tolerances,
    make_extra_step_tolerance,
)
from pyboot_cv.models.glm.fold_solvers.taylor.full_fit_iterations import (
    IrlsIteration,
    Sensitivity,
    compute_sensitivity,
    generate_irls_iterations,
)
from pyboot_cv.models.glm.fold_solvers.taylor.iterations import FoldBatch, build_fold_iteration, iterate_until_converged
from pyboot_cv.models.glm.fold_solvers.taylor.row_sums import BoundedValues
from pyboot_cv.models.glm.fold_solvers.taylor.series import CoefficientDeltas, TrustRegion, build_trust_region
from pyboot_cv.models.glm.fold_solvers.taylor.steps import compute_first_steps
from pyboot_cv.models.glm.solvers.irls import MAX_CONVERGED_EXCESS
from pyboot_cv.utils.arrays import Floats

# These constants affect only how many folds are solved.
# Excluding this many of the largest deltas from the trust region costs less than a larger region would cost the rest.
_EXCLUDED_FOLD_COUNT = 3
# A region that is too large for the bounds shrinks by this factor, until it contains only this fraction of the folds.
_SHRINK_FACTOR, _MIN_KEPT_FRACTION = 2 / 3, 0.25


@dataclass(frozen=True, eq=False)
class IrlsPath:
    """The full fit's ``iterations`` up to convergence, and the folds' ``first_deltas`` after the first of them.

    ``expected_norms`` estimates each fold's largest delta, in the norm of ``trust_region``.
    """

    held_out: HeldOutRows
    iterations: list[IrlsIteration]
    sensitivities: list[Sensitivity]
    trust_region: TrustRegion
    first_deltas: Floats
    expected_norms: Floats

    @property
    def last_iteration(self) -> IrlsIteration:
        """The iteration at which the full fit converges. Final error bounds are in its norm."""
        return self.iterations[-1]

    def fit_folds(self, tolerances: Floats) -> FoldFits | None:
        """Return the folds that converge. ``tolerances`` holds the target error of each fold of the partition."""
        held_out, basis, trust_region = self.held_out, self.held_out.basis, self.trust_region
        zero_errors = np.zeros(len(held_out.folds))
        deviances = held_out.sum_training_rows(basis.compute_deviances(slice(None), basis.starting_eta))
        deltas = CoefficientDeltas(self.first_deltas, trust_region.compute_norms(self.first_deltas))
        start = FoldBatch(held_out, deltas, zero_errors, BoundedValues(deviances, zero_errors))

        delta_norms = np.zeros(len(tolerances))
        delta_norms[held_out.folds] = self.expected_norms
        step_tolerances = chain(
            allocate_step_tolerances(self.iterations, self.sensitivities, trust_region, delta_norms, tolerances),
            self._generate_extra_tolerances(tolerances),
        )
        builders = (partial(build_fold_iteration, tolerance, trust_region) for tolerance in step_tolerances)
        return iterate_until_converged(start.split(self.expected_norms <= 1), builders, self.last_iteration)

    def _generate_extra_tolerances(self, tolerances: Floats) -> Iterator[StepTolerance]:
        """Continue the full fit past its convergence, for the folds that need more iterations."""
        extra_iterations = generate_irls_iterations(self.held_out.basis, self.last_iteration.next_eta)
        for previous, iteration in pairwise(chain([self.last_iteration], extra_iterations)):
            if not _is_step_valid(iteration, self.trust_region):
                return
            sensitivity = compute_sensitivity(iteration, previous, self.trust_region)
            yield make_extra_step_tolerance(iteration, sensitivity, tolerances)


def build_irls_path(held_out: HeldOutRows, iterations: list[IrlsIteration]) -> IrlsPath | None:
    """Build the path with the largest trust region that the bounds allow, or return None if it has too few folds."""
    first_deltas = compute_first_steps(iterations[0], held_out)
    last_deltas = compute_first_steps(iterations[-1], held_out)
    is_kept = np.isfinite(first_deltas[0] + last_deltas[0])
    while is_kept.sum() > max(_MIN_KEPT_FRACTION * len(is_kept), _EXCLUDED_FOLD_COUNT):
        kept_deltas = (d if is_kept.all() else take_columns(d, is_kept) for d in (first_deltas, last_deltas))
        trust_region = build_trust_region(held_out.basis, kept_deltas)
        norms = np.maximum(trust_region.compute_norms(first_deltas), trust_region.compute_norms(last_deltas))
        radius = HEADROOM * np.partition(norms[is_kept], -_EXCLUDED_FOLD_COUNT - 1)[-_EXCLUDED_FOLD_COUNT - 1]
        trust_region, norms = trust_region.scale(radius), norms / radius
        if (sensitivities := _compute_sensitivities(iterations, trust_region)) is not None:
            return IrlsPath(held_out, iterations, sensitivities, trust_region, first_deltas, norms)
        is_kept &= norms < _SHRINK_FACTOR / HEADROOM
    return None


def run_full_fit(basis: Basis) -> list[IrlsIteration] | None:
    """Return the full fit's iterations up to convergence, or None if it fails to converge or a fold may diverge."""
    iterations = []
    for iteration in islice(generate_irls_iterations(basis, basis.starting_eta), basis.control.maxit):
        iterations.append(iteration)
        if abs(iteration.deviance_decrease) < iteration.convergence_threshold:
            return None if _may_diverge_at_clamp(iteration) else iterations
    return None


def _may_diverge_at_clamp(iteration: IrlsIteration) -> bool:
    """Return whether outliers near a clamp could leave a fold so far above its minimum that the refit replaces it.

    A clamp can remove such a row's whole score g from R's iteration. That leaves an excess deviance of about g' H^-1 g.
    """
    basis, rows = iteration.basis, iteration.flat_rows
    family, y, eta = basis.family, basis.y[rows], iteration.next_eta[rows]
    if family.has_canonical_cumulants or not len(rows):
        return False
    is_outlier = family.find_clamped_outliers(y, family.link.inverse(eta), NEAR_CLAMP_MARGIN)
    scores = basis.weights[rows] * family.compute_unclamped_terms(y, eta).score
    score_norm = np.abs(scores) @ (is_outlier * iteration.row_norms[rows])
    return not score_norm**2 / MIN_INFORMATION_FRACTION < MAX_CONVERGED_EXCESS * iteration.deviance


def _compute_sensitivities(iterations: list[IrlsIteration], trust_region: TrustRegion) -> list[Sensitivity] | None:
    """Return the sensitivities of all iterations but the first, or None if ``trust_region`` is too large."""
    sensitivities: list[Sensitivity] = []
    if not all(_is_step_valid(iteration, trust_region) for iteration in iterations):
        return None
    for previous, iteration in pairwise(iterations):
        sensitivities.append(compute_sensitivity(iteration, previous, trust_region))
        # At a drift of 1, the lower bound on a fold's information is 0 at the boundary of the region.
        if not sensitivities[-1].weight_drift < 1:
            return None
    return sensitivities


def _is_step_valid(iteration: IrlsIteration, trust_region: TrustRegion) -> bool:
    """Return whether the step ends well inside the family's range for every delta in ``trust_region``."""
    family, margins = iteration.basis.family, HEADROOM * trust_region.row_radii
    extremes = np.array([(iteration.next_eta - margins).min(), (iteration.next_eta + margins).max()])
    return bool(family.is_valid_fit(extremes, family.link.inverse(extremes)))
