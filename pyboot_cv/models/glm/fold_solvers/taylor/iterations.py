"""One iteration of the folds along the full fit's path: the step, its error bound, and R's convergence test.

Let rho bound the residual of a fold's step, lambda the smallest eigenvalue of its Hessian from below, and E the
difference between its derivative and G. With B the map from the previous norm to this one, its error bound e becomes

    e_next = rho / lambda + (norm(G B) + E norm(B)) e.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from pyboot_cv.models.glm.fold_solvers.basis import FoldFits, Indexer
from pyboot_cv.models.glm.fold_solvers.downdates import MIN_INFORMATION_FRACTION, HeldOutRows
from pyboot_cv.models.glm.fold_solvers.monomials import BLOCK_CELLS
from pyboot_cv.models.glm.fold_solvers.taylor.convergence import (
    DevianceDecreases,
    DevianceEvaluator,
    estimate_deviance_decreases,
)
from pyboot_cv.models.glm.fold_solvers.taylor.error_budget import StepTolerance
from pyboot_cv.models.glm.fold_solvers.taylor.full_fit_iterations import IrlsIteration, Sensitivity
from pyboot_cv.models.glm.fold_solvers.taylor.row_sums import BoundedValues, make_unbounded_values
from pyboot_cv.models.glm.fold_solvers.taylor.series import (
    ChebyshevNodes,
    CoefficientDeltas,
    TaylorExpansion,
    TrustRegion,
)
from pyboot_cv.models.glm.fold_solvers.taylor.steps import StepSeries, build_step_series, compute_steps
from pyboot_cv.utils.arrays import Floats, Mask, make_chunk_slices


class FoldBatch(NamedTuple):
    """Folds that are iterated together: their ``deltas`` from the full fit's iterate, and their ``deviances``.

    ``error_bounds`` bounds the errors of the deltas, in the norm of the latest step. It is NaN for a fold that failed.
    """

    held_out: HeldOutRows
    deltas: CoefficientDeltas
    error_bounds: Floats
    deviances: BoundedValues

    def take(self, indexer: Indexer) -> FoldBatch:
        """Return the folds that ``indexer`` selects."""
        return FoldBatch(
            self.held_out[indexer], self.deltas.take(indexer), self.error_bounds[indexer], self.deviances.take(indexer)
        )

    def select(self, mask: Mask) -> FoldBatch:
        """Return the folds for which ``mask`` is true, without a copy if it is true for all."""
        return self if mask.all() else self.take(mask)

    def split(self, mask: Mask) -> list[FoldBatch]:
        """Return the folds for which ``mask`` is true, in batches that fit in the cache."""
        chunks = make_chunk_slices(len(mask), len(self.deltas.values) * self.held_out.mean_size, BLOCK_CELLS)
        return [self.take(chunk).select(mask[chunk]) for chunk in chunks if mask[chunk].any()]


@dataclass(frozen=True, eq=False)
class FoldIteration:
    """One iteration as a function of a batch: the ``series`` of its step, and the deviances at both its ends."""

    tolerance: StepTolerance
    trust_region: TrustRegion
    nodes: ChebyshevNodes | None
    series: StepSeries | None
    deviances_before: DevianceEvaluator
    deviances_after: DevianceEvaluator

    def __call__(self, batch: FoldBatch) -> tuple[FoldBatch, FoldBatch]:
        """Take the step, and return the folds that certainly converge and those that certainly do not."""
        held_out, deltas, error_bounds, before = batch
        control, fold_count = held_out.basis.control, len(error_bounds)
        if self.tolerance.sensitivity is None:
            decreases = DevianceDecreases(*make_unbounded_values(fold_count), iterate_error_bounds=np.zeros(fold_count))
        else:
            deltas, error_bounds, decreases = self._take_step(self.tolerance.sensitivity, batch)
        after = BoundedValues(before.values - decreases.values, before.error_bounds + decreases.error_bounds)
        is_converged, is_active = decreases.classify_convergence(after, control)
        if (is_undecided := ~(is_converged | is_active) & np.isfinite(error_bounds)).any():
            before = self.deviances_before.refine_deviances(before, is_undecided, held_out, batch.deltas)
            after = self.deviances_after.refine_deviances(after, is_undecided, held_out, deltas)
            is_converged, is_active = decreases.refine(before, after).classify_convergence(after, control)
        batch = FoldBatch(held_out, deltas, error_bounds, after)
        return batch.select(is_converged), batch.select(is_active)

    def _take_step(
        self, sensitivity: Sensitivity, batch: FoldBatch
    ) -> tuple[CoefficientDeltas, Floats, DevianceDecreases]:
        """Return the deltas after the step, their error bounds, and the decreases in deviance."""
        iteration, (held_out, deltas, previous_errors, _) = self.tolerance.iteration, batch
        inherited_errors = sensitivity.norm_ratio * previous_errors
        # In the trust region's norm: the true iterate's distance from the computed one, and from the full fit's.
        region_errors = sensitivity.error_to_region_ratio * inherited_errors
        distances = deltas.norms + region_errors
        if self.nodes is not None and deltas.parameter is not None:
            distances += self.nodes.compute_distances(deltas.parameter, iteration.basis.family.theta)
        drifts = np.where(deltas.norms + region_errors <= 1, sensitivity.weight_drift * distances, np.nan)
        tolerances = self.tolerance.fold_tolerances[held_out.folds]
        whitened_v, residuals, min_information = compute_steps(
            iteration, self.series, held_out, deltas, drifts, tolerances
        )
        v = iteration.whitener.T @ whitened_v
        next_values = deltas.values + v
        next_norms, v_norms = self.trust_region.compute_norms(next_values), self.trust_region.compute_norms(v)

        # E, the bound on the difference between a fold's derivative and G.
        rows = held_out.rows
        held_out_gains = held_out.reduce_by_fold(np.abs(sensitivity.psi[rows]) * iteration.row_norms[rows] ** 2)
        excess_gains = sensitivity.gain * (1 - min_information) + held_out_gains + sensitivity.gain_drift * distances
        excess_gains = (excess_gains + sensitivity.weight_drift * (v_norms + region_errors)) / min_information

        # The true step differs from this one by the new error too, so that error appears on both sides of its bound.
        feedback = sensitivity.weight_drift * region_errors / min_information
        error_bounds = residuals / min_information + sensitivity.carried_gain * previous_errors
        error_bounds = (error_bounds + excess_gains * inherited_errors) / (1 - feedback)
        is_in_region = next_norms + sensitivity.error_to_region_ratio * error_bounds <= 1
        has_failed = ~((min_information >= MIN_INFORMATION_FRACTION) & (feedback < 1) & is_in_region)
        error_bounds[has_failed], next_norms[has_failed] = np.nan, 0

        curvature_bounds = 1 - min_information + excess_gains + sensitivity.gain_drift * v_norms
        decreases = estimate_deviance_decreases(
            iteration, whitened_v, curvature_bounds, sensitivity.gain + excess_gains, inherited_errors + error_bounds
        )
        return CoefficientDeltas(next_values, next_norms, deltas.parameter), error_bounds, decreases


def build_fold_iteration(
    tolerance: StepTolerance, trust_region: TrustRegion, batches: list[FoldBatch], nodes: ChebyshevNodes | None = None
) -> FoldIteration:
    """Build an iteration whose series is planned for the folds in ``batches``."""
    iteration, basis, series = tolerance.iteration, tolerance.iteration.basis, None
    delta_norms = np.concatenate([batch.deltas.norms for batch in batches])
    if tolerance.sensitivity is not None:
        fold_tolerances = np.concatenate([tolerance.fold_tolerances[batch.held_out.folds] for batch in batches])
        expansion = iteration.build_expansion(trust_region, nodes)
        # Half of the tolerance is for the right side, and half for the correction of the weights.
        series = build_step_series(iteration, tolerance.sensitivity, expansion, delta_norms, fold_tolerances / 2)

    def build_evaluator(eta: Floats) -> DevianceEvaluator:
        expansion = TaylorExpansion(basis, basis.compute_deviances, eta, trust_region, nodes)
        return DevianceEvaluator(expansion, delta_norms, tolerance.deviance_tolerance)

    before, after = build_evaluator(iteration.eta), build_evaluator(iteration.next_eta)
    return FoldIteration(tolerance, trust_region, nodes, series, before, after)


def iterate_until_converged(
    batches: list[FoldBatch], builders: Iterable[Callable[[list[FoldBatch]], FoldIteration]], last: IrlsIteration
) -> FoldFits | None:
    """Run the iterations that ``builders`` make. Return the converged folds, with errors in the norm of ``last``."""
    fits = []
    for build in islice(builders, last.basis.control.maxit if batches else 0):
        fold_iteration = build(batches)
        # Popping each batch frees its memory for the next.
        for _ in range(len(batches)):
            converged, active = fold_iteration(batches.pop(0))
            if len(converged.error_bounds):
                fits.append(_convert_to_fits(converged, fold_iteration.tolerance.iteration, last))
            if len(active.error_bounds):
                batches.append(active)
        if not batches:
            break
    return FoldFits.concatenate(fits) if fits else None


def _convert_to_fits(batch: FoldBatch, iteration: IrlsIteration, last: IrlsIteration) -> FoldFits:
    deltas = batch.deltas.values + iteration.target[:, None]
    error_bounds = last.compute_norm_ratio(iteration) * batch.error_bounds
    return FoldFits(batch.held_out.folds, deltas, error_bounds, batch.deltas.parameter)
