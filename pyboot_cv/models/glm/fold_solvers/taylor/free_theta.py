"""The alternation of ``MASS::glm.nb`` between the means and theta, for folds along the full fit's path.

Theta's score, information and log-likelihood are sums over the rows, and so are series in a fold's delta. The folds
differ in theta too, so each series is built at Chebyshev nodes in log(theta) and interpolated. Each refit of the means
is the path's recurrence from a warm start.
"""

from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import repeat

import numpy as np

from pyboot_cv.models.glm.fold_solvers.basis import TOLERANCE, Basis, FoldFits, RowIndexer, take_columns
from pyboot_cv.models.glm.fold_solvers.downdates import HeldOutRows
from pyboot_cv.models.glm.fold_solvers.taylor.error_budget import make_extra_step_tolerance
from pyboot_cv.models.glm.fold_solvers.taylor.full_fit_iterations import (
    IrlsIteration,
    compute_sensitivity,
    generate_irls_iterations,
)
from pyboot_cv.models.glm.fold_solvers.taylor.iterations import (
    FoldBatch,
    FoldIteration,
    build_fold_iteration,
    iterate_until_converged,
)
from pyboot_cv.models.glm.fold_solvers.taylor.path import IrlsPath
from pyboot_cv.models.glm.fold_solvers.taylor.row_sums import RowSum, build_row_sum, make_unbounded_values
from pyboot_cv.models.glm.fold_solvers.taylor.series import (
    ChebyshevNodes,
    CoefficientDeltas,
    TaylorExpansion,
    build_chebyshev_nodes,
)
from pyboot_cv.models.glm.solvers.theta import (
    INFORMATION,
    LOG_LIKELIHOOD,
    MOMENT,
    SCORE,
    LikelihoodTerm,
    TermSums,
    alternate_theta_and_means,
    compute_likelihood_scale,
)
from pyboot_cv.utils.arrays import Floats, Ints, Mask

# The tolerance of the sums, as a fraction of R's convergence threshold. A fold with a smaller margin falls back.
_THRESHOLD_FRACTION = 1e-2
# The relative tolerance of Newton's start and derivative. Its last step, of 1e-4 at most, reduces the error to 1e-10.
_NEWTON_ERROR = 1e-6
# A fold's theta must stay within this factor of the full fit's. One series covers estimates within its square.
_THETA_RANGE = 4.0
# Later estimates of theta lie near the first ones or nearer to the full fit's, so the nodes' range is only this wider.
_NODE_RANGE_FACTOR = 1.25


def _is_within_range(theta: Floats, endpoints: list[float], factor: float) -> Mask:
    return (theta > min(endpoints) / factor) & (theta < max(endpoints) * factor)


def _compute_row_terms(basis: Basis, term: LikelihoodTerm, rows: RowIndexer, eta: Floats, theta: Floats) -> Floats:
    y = basis.y[rows]
    if theta.shape[-1] == 1:
        distinct_counts, codes = np.unique(y, return_inverse=True)
        count_terms = term.count_part(distinct_counts, theta).take(codes, axis=-1)
    else:
        count_terms = term.count_part(y, theta)
    return basis.weights[rows] * (count_terms + term.row_part(y, basis.family.link.inverse(eta), theta))


@dataclass(eq=False)
class _ThetaAlternation:
    """The folds' current ``fits``, and the series that all rounds of the alternation share.

    Each term is summed to within its ``sum_tolerances``. ``sum_errors`` records each fold's maximum error bound.
    """

    path: IrlsPath
    stationary_iteration: IrlsIteration
    held_out: HeldOutRows
    fits: FoldFits
    fold_tolerances: Floats
    sum_tolerances: dict[LikelihoodTerm, float]
    sum_errors: dict[LikelihoodTerm, Floats]
    _row_sums: dict[tuple[LikelihoodTerm, bool], tuple[ChebyshevNodes, RowSum]] = field(default_factory=dict)
    _fold_iteration: FoldIteration | None = None

    def build_sums(self, active: Ints) -> TermSums:
        """Return a function that sums a term over the training rows of the ``active`` folds, at their current means."""
        delta_values, active_held_out = take_columns(self.fits.deltas, active), self.held_out[active]
        active_deltas = CoefficientDeltas(delta_values, self.path.trust_region.compute_norms(delta_values))
        # Newton's steps differ only in theta, so they share the sums at the nodes.
        get_node_sums = cache(lambda row_sum: row_sum.series and row_sum.series(active_deltas))

        def sum_term(term: LikelihoodTerm, folds: Ints, theta: Floats) -> Floats:
            theta = np.where(np.isfinite(self.fits.error_bounds[folds]), theta, np.nan)
            row_sum, theta = self._get_row_sum(term, theta, active_deltas)
            subset = slice(None) if len(folds) == len(active) else np.searchsorted(active, folds)
            held_out = active_held_out.select_folds(active_held_out.folds[subset])
            deltas = active_deltas.take(subset)._replace(parameter=theta)
            node_sums = row_sum.series and get_node_sums(row_sum).take(subset)
            values, error_bounds = row_sum.sum_training_rows(held_out, deltas, node_sums)
            self.sum_errors[term][folds] = np.maximum(self.sum_errors[term][folds], error_bounds)
            return values

        return sum_term

    def _get_row_sum(self, term: LikelihoodTerm, theta: Floats, deltas: CoefficientDeltas) -> tuple[RowSum, Floats]:
        """Return a cached sum whose nodes cover the bulk of ``theta``, and ``theta`` with NaN where they do not."""
        basis = self.held_out.basis
        center = 1.0 if term is MOMENT else basis.family.theta
        valid_theta = theta[(theta > 0) & (theta < np.inf)]
        median = float(np.median(valid_theta)) if len(valid_theta) else center
        # One outlier can shift all initial estimates. Those get separate nodes, so that the later range stays narrow.
        is_distant = max(median / center, center / median) >= _THETA_RANGE**2
        is_covered = _is_within_range(theta, [center, median if is_distant else center], _THETA_RANGE**2)
        key = term, is_distant
        if key not in self._row_sums or not self._row_sums[key][0].covers(theta[is_covered]):
            nodes = build_chebyshev_nodes(np.append(theta[is_covered], center), _NODE_RANGE_FACTOR)
            function = partial(_compute_row_terms, basis, term)
            expansion = TaylorExpansion(basis, function, basis.eta, self.path.trust_region, nodes)
            self._row_sums[key] = nodes, build_row_sum(expansion, deltas.norms, self.sum_tolerances[term])
        return self._row_sums[key][1], np.where(is_covered, theta, np.nan)

    def refit_means(self, indices: Ints, theta: Floats) -> TermSums:
        """Continue IRLS for the folds at ``indices``, each at its ``theta``, and return their new sums."""
        iteration, last, fits = self.stationary_iteration, self.path.last_iteration, self.fits
        delta_values = take_columns(fits.deltas, indices) - iteration.target[:, None]
        deltas = CoefficientDeltas(delta_values, self.path.trust_region.compute_norms(delta_values), theta)
        error_bounds = iteration.compute_norm_ratio(last) * fits.error_bounds[indices]
        is_valid = np.isfinite(error_bounds) & _is_within_range(theta, [iteration.basis.family.theta], _THETA_RANGE)
        fits.error_bounds[indices] = np.nan
        start = FoldBatch(self.held_out[indices], deltas, error_bounds, make_unbounded_values(len(indices)))
        if batches := start.split(is_valid):
            fold_iteration = self._fold_iteration or self._build_fold_iteration(batches, theta[is_valid])
            self._fold_iteration = fold_iteration
            if converged := iterate_until_converged(batches, repeat(lambda _: fold_iteration), last):
                converged_indices = np.searchsorted(fits.folds, converged.folds)
                fits.deltas[:, converged_indices] = converged.deltas
                fits.error_bounds[converged_indices] = converged.error_bounds
        return self.build_sums(indices)

    def _build_fold_iteration(self, batches: list[FoldBatch], theta: Floats) -> FoldIteration:
        iteration, trust_region = self.stationary_iteration, self.path.trust_region
        nodes = build_chebyshev_nodes(theta, _NODE_RANGE_FACTOR)
        sensitivity = compute_sensitivity(iteration, iteration, trust_region, nodes)
        tolerance = make_extra_step_tolerance(iteration, sensitivity, self.fold_tolerances)
        return build_fold_iteration(tolerance, trust_region, batches, nodes)


def fit_with_theta(
    path: IrlsPath, initial_fits: FoldFits, fold_tolerances: Floats, theta_standard_error: float
) -> FoldFits | None:
    """Continue ``initial_fits`` to R's last alternation, and return the folds whose convergence test is decidable."""
    basis, last, order = path.held_out.basis, path.last_iteration, np.argsort(initial_fits.folds)
    if (extra := next(generate_irls_iterations(basis, last.next_eta), None)) is None:
        return None
    # All later steps start near the end of the path, so one iteration with a zero step serves them.
    stationary_iteration = replace(extra, target=last.target, next_eta=extra.eta, deviance_decrease=0)
    deltas = take_columns(initial_fits.deltas, order)
    fits = FoldFits(initial_fits.folds[order], deltas, initial_fits.error_bounds[order])
    held_out = path.held_out.select_folds(fits.folds)
    # The score's error is theta's too, so a large epsilon must not increase it.
    tolerance = _THRESHOLD_FRACTION * min(basis.control.epsilon, TOLERANCE)
    residual_df = held_out.sum_training_rows(np.sign(basis.weights)) - len(basis.z)
    information, scale = theta_standard_error**-2, compute_likelihood_scale(residual_df)
    sum_tolerances = {
        LOG_LIKELIHOOD: tolerance * scale.min(),
        SCORE: tolerance * information,
        INFORMATION: _NEWTON_ERROR * information,
        MOMENT: _NEWTON_ERROR * basis.weights.sum() / basis.family.theta,
    }
    sum_errors: dict[LikelihoodTerm, Floats] = {term: np.zeros(len(order)) for term in sum_tolerances}
    state = _ThetaAlternation(path, stationary_iteration, held_out, fits, fold_tolerances, sum_tolerances, sum_errors)
    initial_sums = state.build_sums(np.arange(len(order)))
    total_weights = held_out.sum_training_rows(basis.weights)
    estimates = alternate_theta_and_means(state.refit_means, initial_sums, total_weights, residual_df, basis.control)
    # The convergence test compares two log-likelihoods and two estimates of theta.
    test_error_bounds = 2 * (sum_errors[LOG_LIKELIHOOD] / scale + sum_errors[SCORE] / estimates.information)
    return fits._replace(theta=estimates.theta).select(estimates.converged & (estimates.margin > test_error_bounds))
