"""Scoring fitted folds: their held-out predictions, dispersions, and costs on all rows."""

from collections.abc import Callable, Iterator
from copy import replace
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from pyboot_cv.costs.built_in import RowMeanCost
from pyboot_cv.costs.cost import Cost
from pyboot_cv.costs.predictions import CostInputs, Predictions
from pyboot_cv.costs.scorer import Scorer
from pyboot_cv.families import Family
from pyboot_cv.models.glm.fold_solvers.basis import (
    MAX_CONDITION_NUMBER,
    TOLERANCE,
    Basis,
    FoldFits,
    RowIndexer,
    compute_column_dots,
)
from pyboot_cv.models.glm.fold_solvers.downdates import HeldOutRows
from pyboot_cv.models.glm.fold_solvers.monomials import BLOCK_CELLS
from pyboot_cv.models.glm.fold_solvers.taylor.planning import should_plan_series
from pyboot_cv.models.glm.fold_solvers.taylor.row_sums import RowSum, build_row_sum
from pyboot_cv.models.glm.fold_solvers.taylor.series import (
    ChebyshevNodes,
    CoefficientDeltas,
    RowFunction,
    TaylorExpansion,
    TrustRegion,
    build_chebyshev_nodes,
    build_trust_region,
)
from pyboot_cv.models.glm.fold_solvers.traced_losses import TracedLosses
from pyboot_cv.protocols.fold_solver import RunContext, SolvedFolds
from pyboot_cv.rcompat.random_stream import fork_rng_state
from pyboot_cv.utils.arrays import Floats, Mask, make_chunk_slices, split_into_batches

# Rows times folds in one task: tens of milliseconds of work, which keeps Ctrl-C prompt and workers evenly loaded.
TASK_CELLS = 2_000_000
# The series' fraction of the tolerance. The rest is for the errors in the fits.
_SERIES_TOLERANCE = TOLERANCE / 4


def score_fold_fits(
    method: str, held_out: HeldOutRows, fits: FoldFits | None, run: RunContext
) -> Iterator[SolvedFolds]:
    """Yield the folds' results, except for approximate fits whose error could cross a jump of the cost."""
    if fits is None or not len(fits.folds):
        return
    with np.errstate(all="ignore"):
        solved = _predict_held_out(method, held_out.select_folds(fits.folds), fits, run)
    if run.adjust and solved.full_data_costs is None:
        solved = replace(solved, full_data_costs=_evaluate_cost_in_tasks(held_out.basis, fits, run))
    yield solved


def _predict_held_out(method: str, held_out: HeldOutRows, fits: FoldFits, run: RunContext) -> SolvedFolds:
    basis, cost = held_out.basis, run.scorer.cost
    eta, is_accepted = held_out.compute_eta(fits.deltas), np.ones(len(fits.folds), bool)
    dispersion, costs, get_delta_set = None, None, cache(partial(_build_delta_set, basis, fits.deltas))
    if basis.family.density_has_dispersion or basis.family.is_least_squares:
        pearson_statistics = _compute_pearson_statistics(basis, fits.deltas, get_delta_set)
    if basis.family.density_has_dispersion:
        dispersion, is_accepted = _compute_dispersions(held_out, eta, pearson_statistics)
    if is_sum_of_squares(cost, basis.family, basis.weights):
        costs = finalize_cost(cost, pearson_statistics / basis.weights.sum())
    elif isinstance(cost, RowMeanCost):
        losses = _build_row_losses(basis, fits, cost, run.scorer)
        if run.adjust:
            costs = _compute_mean_losses(
                fits, losses, get_delta_set(), dispersion if fits.theta is None else fits.theta
            )
        if losses.row_norms is not None:
            held_out_losses = losses(held_out.rows, eta, held_out.repeat_by_row(fits.error_bounds))
            is_accepted &= ~np.isnan(held_out.reduce_by_fold(held_out_losses) if costs is None else costs)
    elif cost.trace is not None:
        traced_losses = TracedLosses(basis, cost.trace, fits.row_norms)
        if run.adjust and (fits.row_norms is not None or should_plan_series(basis, len(fits.folds))):
            costs = _compute_traced_costs(fits, traced_losses, get_delta_set())
        if fits.row_norms is not None:
            error_bounds = held_out.repeat_by_row(fits.error_bounds)
            is_imprecise = traced_losses.find_imprecise_rows(held_out.rows, eta, error_bounds)
            is_accepted &= held_out.reduce_by_fold(is_imprecise.astype(float)) == 0
            is_accepted &= costs is None or np.isfinite(costs)
    theta, dispersion = (
        None if values is None else held_out.repeat_by_row(values) for values in (fits.theta, dispersion)
    )
    predictions = Predictions(basis.family.link.inverse(eta), family=basis.family, theta=theta, dispersion=dispersion)
    if is_accepted.all():
        return SolvedFolds(method, fits.folds, held_out.rows, predictions, costs)
    rows, costs = np.flatnonzero(held_out.repeat_by_row(is_accepted)), None if costs is None else costs[is_accepted]
    return SolvedFolds(method, fits.folds[is_accepted], held_out.rows[rows], predictions[rows], costs)


def _compute_dispersions(held_out: HeldOutRows, eta: Floats, pearson_statistics: Floats) -> tuple[Floats, Mask]:
    """Return each fold's Pearson dispersion on its training rows, and a mask of those that are accurate."""
    basis = held_out.basis
    held_out_sums = held_out.reduce_by_fold(_compute_pearson_terms(basis, held_out.rows, eta))
    training_sums = pearson_statistics - held_out_sums
    dispersions = training_sums / (held_out.sum_training_rows(np.sign(basis.weights)) - len(basis.z))
    # Subtracting an extreme held-out outlier can cancel all significant digits of the training rows' sum.
    is_accurate = (held_out_sums < MAX_CONDITION_NUMBER * training_sums) & (dispersions > 0) & (dispersions < np.inf)
    dispersions[~is_accurate] = dispersions.max(where=is_accurate, initial=np.finfo(float).tiny)
    return dispersions, is_accurate


def is_sum_of_squares(cost: Cost, family: Family, weights: Floats) -> bool:
    """Return whether the cost on all rows is a function of the sum of squares that the fit minimizes."""
    return family.is_least_squares and isinstance(cost, RowMeanCost) and cost.is_squared_error and not np.ptp(weights)


def finalize_cost(cost: Cost, means: Floats) -> Floats:
    """Convert mean losses to costs."""
    return cost.finalize(means) if isinstance(cost, RowMeanCost) and cost.finalize else means


@dataclass(frozen=True, eq=False)
class _FoldDeltaSet:
    """A batch of coefficient deltas, with their norms in a ``trust_region`` if there are enough for a series."""

    basis: Basis
    deltas: Floats
    norms: Floats
    trust_region: TrustRegion | None = None

    def rescale(self, radius: float) -> _FoldDeltaSet:
        assert self.trust_region is not None
        return replace(self, trust_region=self.trust_region.scale(radius or 1), norms=self.norms / (radius or 1))

    def compute_row_sums(
        self,
        function: RowFunction,
        parameter: Floats | None = None,
        nodes: ChebyshevNodes | None = None,
        is_nonsmooth: Mask | None = None,
    ) -> Floats:
        """Return each fold's sum of ``function`` over all rows. The tolerance excludes the largest row's term."""
        basis, row_sum = self.basis, RowSum(self.basis, function, self.basis.eta)
        if self.trust_region is not None:
            magnitudes = np.abs(function(slice(None), basis.eta, None if nodes is None else np.exp(nodes.center)))
            tolerance = _SERIES_TOLERANCE * float(np.delete(magnitudes, magnitudes.argmax()).sum())
            row_sum = build_row_sum(
                TaylorExpansion(basis, function, basis.eta, self.trust_region, nodes),
                self.norms,
                tolerance,
                is_nonsmooth,
            )
        return row_sum(CoefficientDeltas(self.deltas, self.norms, parameter)).values


def _build_delta_set(basis: Basis, deltas: Floats) -> _FoldDeltaSet:
    if not should_plan_series(basis, deltas.shape[1]):
        return _FoldDeltaSet(basis, deltas, np.zeros(deltas.shape[1]))
    trust_region = build_trust_region(basis, [deltas])
    norms = trust_region.compute_norms(deltas)
    return _FoldDeltaSet(basis, deltas, norms, trust_region).rescale(float(norms.max()))


def _compute_pearson_terms(basis: Basis, rows: RowIndexer, eta: Floats, _: None = None) -> Floats:
    mu = basis.family.link.inverse(eta)
    return basis.weights[rows] * (basis.y[rows] - mu) ** 2 / basis.family.variance(mu)


def _compute_pearson_statistics(basis: Basis, deltas: Floats, get_delta_set: Callable[[], _FoldDeltaSet]) -> Floats:
    """Return Pearson's statistic on all rows, under each fold's model."""
    if basis.family.is_least_squares:
        return _compute_pearson_terms(basis, slice(None), basis.eta).sum() + compute_column_dots(deltas, deltas)
    return get_delta_set().compute_row_sums(partial(_compute_pearson_terms, basis))


@dataclass(frozen=True, eq=False)
class _RowLosses:
    """A built-in cost's weighted loss in each row. ``parameter`` is each fold's theta or dispersion, if it has one.

    With ``row_norms``, ``parameter`` is each fold's error bound instead, and a loss that may jump within it is NaN.
    """

    basis: Basis
    cost: RowMeanCost
    inputs: CostInputs
    weights: Floats | None
    row_norms: Floats | None

    @property
    def has_parameter(self) -> bool:
        return self.inputs.theta is not None or self.inputs.dispersion is not None

    def build_inputs(self, rows: RowIndexer, eta: Floats, parameter: Any = None) -> CostInputs:
        inputs = self.inputs[rows]
        theta, dispersion = (None if values is None else parameter for values in (inputs.theta, inputs.dispersion))
        return replace(inputs, yhat=self.basis.family.link.inverse(eta), theta=theta, dispersion=dispersion)

    def __call__(self, rows: RowIndexer, eta: Floats, parameter: Any) -> Floats:
        if self.row_norms is None or parameter is None:
            losses = self.cost.compute_losses(self.build_inputs(rows, eta, parameter))
        else:
            error = parameter * self.row_norms[rows]
            losses, above = (self.cost.compute_losses(self.build_inputs(rows, eta + sign * error)) for sign in (-1, 1))
            losses[losses != above] = np.nan
        return losses if self.weights is None else np.where(self.weights[rows] > 0, self.weights[rows] * losses, 0)

    def find_nonsmooth_rows(self, radii: Floats) -> Mask:
        """Mark the rows whose loss has a kink or a jump within ``radii`` of the full fit's linear predictor."""
        assert self.cost.get_branch is not None
        below, above = (
            self.cost.get_branch(self.build_inputs(slice(None), self.basis.eta + sign * radii)) for sign in (-1, 1)
        )
        return below != above


def _build_row_losses(basis: Basis, fits: FoldFits, cost: RowMeanCost, scorer: Scorer) -> _RowLosses:
    ones = np.broadcast_to(1.0, len(basis.y))
    theta, dispersion = (
        ones if is_present else None for is_present in (basis.free_theta, basis.family.density_has_dispersion)
    )
    inputs = scorer.build_inputs(
        Predictions(basis.family.link.inverse(basis.eta), family=basis.family, theta=theta, dispersion=dispersion)
    )
    return _RowLosses(basis, cost, inputs, cost.get_row_weights(inputs), None if cost.smooth else fits.row_norms)


def _compute_mean_losses(
    fits: FoldFits, losses: _RowLosses, delta_set: _FoldDeltaSet, parameter: Floats | None
) -> Floats:
    """Return each fold's cost on all rows."""
    n, parameter, is_nonsmooth = len(losses.basis.y), parameter if losses.has_parameter else None, None
    if losses.cost.get_branch is not None:
        delta_set, is_nonsmooth = _isolate_nonsmooth_rows(fits, delta_set, losses.find_nonsmooth_rows)
    nodes = None if parameter is None else build_chebyshev_nodes(parameter)
    sums = delta_set.compute_row_sums(
        losses, parameter if losses.row_norms is None else fits.error_bounds, nodes, is_nonsmooth
    )
    return finalize_cost(losses.cost, sums / (n if losses.weights is None else losses.weights.sum()))


def _compute_traced_costs(fits: FoldFits, losses: TracedLosses, delta_set: _FoldDeltaSet) -> Floats | None:
    """Return each fold's cost on all rows, or None if an exact fit has a non-finite loss for the cost to handle."""
    delta_set, is_nonsmooth = _isolate_nonsmooth_rows(fits, delta_set, losses.find_nonsmooth_rows)
    costs = delta_set.compute_row_sums(losses, fits.error_bounds, None, is_nonsmooth) / len(losses.basis.y)
    return costs if fits.row_norms is not None or np.isfinite(costs).all() else None


def _isolate_nonsmooth_rows(
    fits: FoldFits, delta_set: _FoldDeltaSet, find_nonsmooth_rows: Callable[[Floats], Mask]
) -> tuple[_FoldDeltaSet, Mask | None]:
    """Shrink the trust region to the radius of minimum cost, and mark the rows that are not smooth within it."""
    if delta_set.trust_region is None:
        return delta_set, None
    row_radii, radii = delta_set.trust_region.row_radii, np.sort(delta_set.norms)[::-1]
    # Each fold beyond the radius costs a pass over the rows, and each nonsmooth row a pass over the folds.
    cell_counts = np.arange(len(radii)) * len(row_radii) + find_nonsmooth_rows(row_radii).sum() * radii * len(radii)
    radius = radii[cell_counts.argmin()] or 1
    errors = 0 if fits.row_norms is None else fits.error_bounds.max() * fits.row_norms
    return delta_set.rescale(radius), find_nonsmooth_rows(radius * row_radii + errors)


def _evaluate_cost_in_tasks(basis: Basis, fits: FoldFits, run: RunContext) -> Floats:
    """Call the cost on each fold's predictions of all rows, in time proportional to folds times rows."""
    blocks = split_into_batches(np.arange(len(fits.folds)), TASK_CELLS // len(basis.y))
    tasks = run.workers.map(_evaluate_cost, blocks, lambda block: (basis, fits.deltas[:, block], run.scorer), "scoring")
    return np.concatenate([costs for _, costs in tasks])


def _evaluate_cost(basis: Basis, deltas: Floats, scorer: Scorer) -> Floats:
    costs, n = [], len(basis.y)
    for chunk in make_chunk_slices(deltas.shape[1], n, max(BLOCK_CELLS // 2, len(deltas) * n // 4)):
        eta = deltas[:, chunk].T @ basis.z
        eta += basis.eta
        with np.errstate(all="ignore"):
            means = basis.family.link.inverse(eta)
        with fork_rng_state():
            costs += scorer.score_models(means, basis.family)
    return np.array(costs)
