"""The negative binomial with an estimated theta, along the path of ``MASS::glm.nb``.

Fits of the means alternate with estimates of theta, and each estimate uses the means of the fit before last.
The alternation runs on many folds at once. A single fit is one fold that holds out nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy

from pyboot_cv.families import negative_binomial
from pyboot_cv.models.glm.solvers.irls import fit_irls
from pyboot_cv.models.glm.solvers.problem import AnyProblem, AnySolution, FitWarning, IrlsControl, ThetaEstimate
from pyboot_cv.utils.arrays import EPS, Floats, Ints, Mask
from pyboot_cv.utils.errors import PybootError

# R's Newton iteration for theta stops at a step this small.
_NEWTON_TOLERANCE = EPS**0.25
# Trigamma's asymptotic series, with the Bernoulli numbers B10, B8, ..., B2, is exact to rounding from this point on.
_ASYMPTOTIC_THRESHOLD, _BERNOULLI = 20, (5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)


def _trigamma(x: Floats) -> Floats:
    """Return trigamma, by its asymptotic series where that is exact, which is much faster than scipy's zeta."""
    inverse, is_small = 1 / x, x < _ASYMPTOTIC_THRESHOLD
    values = inverse + inverse**2 * (0.5 + inverse * np.polyval(_BERNOULLI, inverse**2))
    values[is_small] = scipy.special.zeta(2, x[is_small])
    return values


class LikelihoodTerm(NamedTuple):
    """A row's term in a sum. The costly ``count_part(y, theta)`` is evaluated once for each distinct count."""

    count_part: Callable[[Floats, Any], Floats]
    row_part: Callable[[Floats, Floats, Any], Floats]


LOG_LIKELIHOOD = LikelihoodTerm(
    lambda y, theta: (
        scipy.special.gammaln(theta + y)
        - scipy.special.gammaln(theta)
        - scipy.special.gammaln(y + 1)
        + theta * np.log(theta)
    ),
    lambda y, mu, theta: y * np.log(mu) - (theta + y) * np.log(theta + mu),
)
SCORE = LikelihoodTerm(
    lambda y, theta: scipy.special.digamma(theta + y) - scipy.special.digamma(theta),
    lambda y, mu, theta: np.log(theta / (mu + theta)) + 1 - (y + theta) / (mu + theta),
)
INFORMATION = LikelihoodTerm(
    lambda y, theta: scipy.special.zeta(2, theta) - _trigamma(theta + y) - 1 / theta,
    lambda y, mu, theta: (2 - (y + theta) / (mu + theta)) / (mu + theta),
)
# Its mean is the reciprocal of R's initial estimate of theta.
MOMENT = LikelihoodTerm(lambda y, theta: 0 * y * theta, lambda y, mu, theta: (y / mu - 1) ** 2)


class TermSums(Protocol):
    """Folds at fixed means."""

    def __call__(self, term: LikelihoodTerm, folds: Ints, theta: Floats) -> Floats:
        """Return each fold's weighted sum of ``term`` over its training rows."""


@dataclass(frozen=True, eq=False)
class CountTable:
    """The counts ``y``, a row of prior ``weights`` for each fold, and their ``tally`` by ``distinct`` count."""

    y: Floats
    weights: Floats
    distinct: Floats
    tally: Floats

    def build_sums(self, fitted_folds: Ints, mu: Floats) -> TermSums:
        """Return the sums of ``fitted_folds``, which are sorted and have a row of ``mu`` each."""

        def compute_sums(term: LikelihoodTerm, folds: Ints, theta: Floats) -> Floats:
            means = mu if len(folds) == len(fitted_folds) else mu[np.searchsorted(fitted_folds, folds)]
            weights = self.weights if len(folds) == len(self.weights) else self.weights[folds]
            count_sums = np.einsum("fc,fc->f", self.tally[folds], term.count_part(self.distinct, theta[:, None]))
            return count_sums + np.einsum("fr,fr->f", weights, term.row_part(self.y, means, theta[:, None]))

        return compute_sums


def tabulate_counts(y: Floats, weights: Floats) -> CountTable:
    """Sum each row of ``weights`` by distinct value of ``y``."""
    distinct, codes = np.unique(y, return_inverse=True)
    return CountTable(y, weights, distinct, np.array([np.bincount(codes, fold_weights) for fold_weights in weights]))


class FoldThetaEstimates(NamedTuple):
    """Each fold's theta, information and convergence. ``margin`` is its minimum distance to the stopping threshold."""

    theta: Floats
    information: Floats
    converged: Mask
    margin: Floats


def _estimate_theta_by_newton(
    compute_sums: TermSums, folds: Ints, total_weights: Floats, maxit: int
) -> tuple[Floats, Floats, Mask]:
    """Return theta, its information and whether it converged, by Newton's method from a moment estimate."""
    theta = total_weights / compute_sums(MOMENT, folds, np.ones(len(folds)))
    # One outlier can put the moment estimate below the tolerance, where any Newton step would count as convergence.
    theta[theta < _NEWTON_TOLERANCE] = 1
    information, is_active = np.full(len(folds), np.nan), np.ones(len(folds), bool)
    for _ in range(maxit - 1):
        current_theta = np.abs(theta[is_active])
        information[is_active] = compute_sums(INFORMATION, folds[is_active], current_theta)
        step = compute_sums(SCORE, folds[is_active], current_theta) / information[is_active]
        theta[is_active] = current_theta + step
        is_active[is_active.copy()] = np.abs(step) > _NEWTON_TOLERANCE
        if not is_active.any():
            break
    return theta, information, ~is_active


def compute_likelihood_scale(residual_df: Any) -> Any:
    """Return R's divisor for a change in the log-likelihood, which is then added to the change in theta."""
    return np.sqrt(2 * np.maximum(1, residual_df))


def alternate_theta_and_means(
    refit: Callable[[Ints, Floats], TermSums],
    compute_sums: TermSums,
    total_weights: Floats,
    residual_df: Any,
    control: IrlsControl,
) -> FoldThetaEstimates:
    """Estimate theta from the ``sums`` of a first fit. ``refit(folds, theta)`` updates those folds' means."""
    folds, margin = np.arange(len(total_weights)), np.full(len(total_weights), np.inf)
    theta, information, is_converged = _estimate_theta_by_newton(compute_sums, folds, total_weights, control.maxit)
    likelihood, scale = compute_sums(LOG_LIKELIHOOD, folds, theta), compute_likelihood_scale(residual_df)
    for iteration in range(control.maxit):
        folds = folds[(theta[folds] > 0) & np.isfinite(theta[folds])]
        if not len(folds):
            break
        previous_theta, previous_likelihood = theta[folds], likelihood[folds]
        if iteration:
            theta[folds], information[folds], is_converged[folds] = _estimate_theta_by_newton(
                compute_sums, folds, total_weights[folds], control.maxit
            )
        compute_sums = refit(folds, previous_theta)
        likelihood[folds] = compute_sums(LOG_LIKELIHOOD, folds, theta[folds])
        change = np.abs(likelihood[folds] - previous_likelihood) / scale[folds] + np.abs(theta[folds] - previous_theta)
        margin[folds] = np.minimum(margin[folds], np.abs(change - control.epsilon))
        folds = folds[change > control.epsilon]
    is_converged[folds] = False
    return FoldThetaEstimates(theta, information, is_converged & (theta > 0) & np.isfinite(theta), margin)


def _fit_with_theta(problem: AnyProblem) -> AnySolution:
    """Fit the means and theta. The problem's family, Poisson or negative binomial, gives the first fit."""
    counts, solution = tabulate_counts(problem.y, problem.weights[None]), fit_irls(problem)

    def refit(folds: Ints, theta: Floats) -> TermSums:
        nonlocal solution
        family = negative_binomial(theta[0], problem.family.link.name)
        divergence = solution.fit_warnings & {FitWarning.DIVERGED}
        solution = fit_irls(replace(problem, family=family), family.link.link(solution.mu))
        solution = replace(solution, fit_warnings=solution.fit_warnings | divergence)
        return counts.build_sums(folds, solution.mu[None])

    residual_df = np.count_nonzero(counts.weights, axis=1) - solution.rank
    with np.errstate(all="ignore"):
        initial_sums = counts.build_sums(np.arange(1), solution.mu[None])
        estimates = alternate_theta_and_means(
            refit, initial_sums, counts.weights.sum(axis=1), residual_df, problem.control
        )
        theta, standard_error = float(estimates.theta[0]), float(1 / np.sqrt(estimates.information[0]))
    if not 0 < theta < np.inf:
        raise PybootError(
            "Theta cannot be estimated from these counts. If they are not overdispersed, use the poisson family."
        )
    fit_warnings = solution.fit_warnings if estimates.converged[0] else solution.fit_warnings | {FitWarning.THETA}
    return replace(solution, theta=ThetaEstimate(theta, standard_error), fit_warnings=fit_warnings)


def solve_glm(problem: AnyProblem) -> AnySolution:
    """Fit any problem as R does."""
    return _fit_with_theta(problem) if problem.free_theta else fit_irls(problem)
