"""Iteratively reweighted least squares (IRLS) for one model, along R's path.

R has no warm start and stops early, so outside the canonical links, and under separation, its answer depends on where
it stops. This follows that path and does not seek the maximum. Every faster route is tested against it.

R lets the deviance increase, and its links clamp the means, which hides an outlier from the iteration. A
result that shows either is compared with the minimum of the *unclamped* deviance. R's own deviance cannot serve: a
logit row's jumps from 60 to 72 at the clamp. The fit has *diverged* if R's iteration fails or ends too far
above that minimum, which is then returned instead. Step halving finds it (Marschner 2011, "glm2: Fitting generalized
linear models with convergence problems", The R Journal 3).
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyboot_cv.linalg.gram import Estimate
from pyboot_cv.linalg.least_squares import Factorization, factorize
from pyboot_cv.models.glm.solvers.problem import AnyProblem, AnySolution, FitWarning, GlmSolution, IrlsControl
from pyboot_cv.utils.arrays import EPS, Floats
from pyboot_cv.utils.errors import PybootError

# R adds this to a deviance before dividing by it, so that a perfect fit can converge.
_DEVIANCE_FLOOR = 0.1
# An iteration that closes even 1% of the gap in each step stops within this many epsilons of the minimum.
_CONVERGENCE_SLACK = 100
# A fit that R reports as converged is kept unless its unclamped deviance is this far above the minimum, relatively.
MAX_CONVERGED_EXCESS = 1e-3
# Step halving stops well beyond R's precision, yet where rounding cannot decide which deviance is the lower.
_DESCENT_EPSILON = 1e-12
# Far from the minimum a log link gains about one unit of eta a step, and a double spans about 700 of them.
_MAX_DESCENT_STEPS = 700
# After this many halvings a step is below double precision.
_MAX_HALVINGS = 53
# Beyond this Pearson residual, a row's observed information can far exceed its expected information.
_OUTLIER_RESIDUAL = 10
# The relative step of a forward difference, which balances its truncation error against rounding.
_DIFFERENCE_STEP = math.sqrt(EPS)


def _compute_relative_decrease(previous_deviance: Any, deviance: Any) -> Any:
    """Return the decrease in deviance, on the scale on which R compares it with epsilon."""
    return (previous_deviance - deviance) / (abs(deviance) + _DEVIANCE_FLOOR)


def compute_convergence_threshold(deviance: Any, control: IrlsControl) -> Any:
    """Return the change in deviance below which R's iteration stops."""
    return control.epsilon * (abs(deviance) + _DEVIANCE_FLOOR)


def exceeds_min_deviance(deviance: Any, min_deviance: Any, control: IrlsControl, max_excess: float = 0) -> Any:
    """Return whether ``deviance`` exceeds ``min_deviance`` by more than both R's tolerance and ``max_excess``."""
    return _compute_relative_decrease(deviance, min_deviance) > max(
        _CONVERGENCE_SLACK * max(control.epsilon, IrlsControl.epsilon), max_excess
    )


class _Iterate(NamedTuple):
    """A linear predictor, its means, and their deviance, which is infinite if R would not accept them."""

    eta: Floats
    mu: Floats
    deviance: float


def _evaluate_eta(problem: AnyProblem, eta: Floats) -> _Iterate:
    family = problem.family
    mu = family.link.inverse(eta)
    deviance = float(problem.weights.dot(family.unit_deviance(problem.y, mu)))
    is_valid = math.isfinite(deviance) and (family.is_least_squares or family.is_valid_fit(eta, mu))
    return _Iterate(eta, mu, deviance if is_valid else math.inf)


def _evaluate_coefficients(problem: AnyProblem, coefficients: Floats) -> _Iterate:
    return _evaluate_eta(problem, problem.x.dot(coefficients) + problem.offset)


def _solve_working_regression(
    problem: AnyProblem, iterate: _Iterate, coefficients: Floats | None
) -> tuple[Factorization, Floats]:
    """Return the regression of the working response, and its weights. ``coefficients`` are those of ``at``, if any."""
    slope = problem.family.link.inverse_derivative(iterate.eta, iterate.mu)
    weights = problem.weights * (slope * slope / problem.family.variance(iterate.mu))
    residuals = (problem.y - iterate.mu) / slope
    estimate = None if coefficients is None else Estimate(coefficients, residuals)
    response = iterate.eta - problem.offset + residuals
    return factorize(problem.x, response, weights, problem.control.rank_tolerance, estimate), weights


def compute_unclamped_deviance(problem: AnyProblem, eta: Floats) -> float:
    """Return the deviance at ``eta`` without the link's clamp, or infinity if ``eta`` is out of the family's range."""
    family = problem.family.get_objective_family()
    with np.errstate(all="ignore"):
        if not family.is_valid_fit(eta, family.link.inverse(eta)):
            return math.inf
        deviances = family.compute_unclamped_terms(problem.y, eta).deviance
        deviance = float(problem.weights @ np.where(problem.weights > 0, deviances, 0))
    return deviance if math.isfinite(deviance) else math.inf


def fit_irls(problem: AnyProblem, eta: Floats | None = None, max_excess: float = MAX_CONVERGED_EXCESS) -> AnySolution:
    """Fit the model at its family's theta, if it has one, and from ``eta`` if that is given.

    ``max_excess`` is the relative excess of unclamped deviance over the minimum up to which a converged fit is kept.
    """
    with np.errstate(all="ignore"):
        if problem.family.is_least_squares or not problem.x.shape[1]:
            return _fit_in_one_step(problem)
        r_solution, has_increased = _run_r_iterations(problem, eta)
        if r_solution is not None and not has_increased and not _has_clamped_outlier(problem, r_solution):
            return r_solution
        # An iteration whose deviance never increased is usually at the minimum, which one more step confirms.
        minimum = _minimize_deviance(problem, None if r_solution is None or has_increased else r_solution.coefficients)
        if minimum is not None and (r_solution is None or _has_diverged(problem, r_solution, minimum, max_excess)):
            return minimum
    if r_solution is None:
        raise PybootError(
            f"No coefficients were found that keep every fitted value within the range of {problem.family!r}. "
            "Add an intercept, pass valid coefficients as start=, or use another link."
        )
    return r_solution


def _has_clamped_outlier(problem: AnyProblem, solution: AnySolution) -> bool:
    """Return whether an outlier of positive weight is clamped. A fit truncated by a low ``maxit`` is exempt."""
    if FitWarning.UNCONVERGED in solution.fit_warnings and problem.control.maxit < IrlsControl.maxit:
        return False
    family, mu = problem.family, solution.mu
    return family.reaches_clamp(mu) and bool(problem.weights[family.find_clamped_outliers(problem.y, mu)].any())


def _has_diverged(problem: AnyProblem, solution: AnySolution, minimum: AnySolution, max_excess: float) -> bool:
    deviance, min_deviance = (compute_unclamped_deviance(problem, fit.eta) for fit in (solution, minimum))
    is_converged = FitWarning.UNCONVERGED not in solution.fit_warnings
    return exceeds_min_deviance(deviance, min_deviance, problem.control, max_excess if is_converged else 0)


def _run_r_iterations(problem: AnyProblem, eta: Floats | None) -> tuple[AnySolution | None, bool]:
    """Return R's result, or None if R would raise, and whether any iteration increased the deviance."""
    control = problem.control
    previous_coefficients = problem.start if eta is None else None
    iterate = _evaluate_eta(problem, problem.compute_starting_eta() if eta is None else eta)
    if iterate.deviance == math.inf or not np.isfinite(iterate.eta).all():
        return None, False
    deviances, fit_warnings, has_increased = [], set(), False
    for _ in range(control.maxit):
        factorization, weights = _solve_working_regression(problem, iterate, previous_coefficients)
        coefficients, previous_deviance = factorization.solve_coefficients(), iterate.deviance
        # R halves a step only to get back into the family's range.
        for halving_count in range(control.maxit + 1):
            iterate = _evaluate_coefficients(problem, coefficients)
            if iterate.deviance < math.inf:
                break
            if previous_coefficients is None or halving_count == control.maxit:
                return None, False
            coefficients = (coefficients + previous_coefficients) / 2
            fit_warnings.add(FitWarning.BOUNDARY)
        deviances.append(iterate.deviance)
        if abs(previous_deviance - iterate.deviance) < compute_convergence_threshold(iterate.deviance, control):
            break
        # The starting means are not a fit of the model, so an increase from their deviance is meaningless.
        has_increased |= iterate.deviance > previous_deviance and previous_coefficients is not None
        previous_coefficients = coefficients
    else:
        fit_warnings.add(FitWarning.UNCONVERGED)
        # The first step counts as an increase if it is worse than the safe start, unless maxit was lowered.
        if control.maxit >= IrlsControl.maxit:
            has_increased |= deviances[0] > _evaluate_coefficients(problem, _find_safe_start(problem)).deviance
    solution = GlmSolution(
        problem.family, coefficients, factorization, weights, *iterate, len(deviances), frozenset(fit_warnings)
    )
    return solution, has_increased


def _find_safe_start(problem: AnyProblem) -> Floats:
    """Return the coefficients closest to a constant mean, at the best of the minimum, mean and maximum offset."""
    link, offset = problem.family.link, problem.offset
    means = problem.family.compute_starting_means(problem.y, problem.weights)
    weights = problem.weights * np.isfinite(link.link(means))
    constant = link.link(np.full(len(means), weights @ means / weights.sum()))
    starts = []
    for offset_value in sorted({offset.min(), offset.mean(), offset.max()}):
        factorization = factorize(problem.x, constant - offset_value, problem.weights, problem.control.rank_tolerance)
        starts.append(factorization.solve_coefficients())
    return min(starts, key=partial(_compute_objective, problem))


def _compute_objective(problem: AnyProblem, coefficients: Floats) -> float:
    return compute_unclamped_deviance(problem, problem.x.dot(coefficients) + problem.offset)


def _compute_descent_step(problem: AnyProblem, coefficients: Floats) -> Floats:
    """Return a scoring step for the unclamped deviance, in which outliers have their observed information.

    The expected information of an outlier is near 0, and would give steps that are far too long.
    """
    family, y, eta = problem.family, problem.y, problem.x.dot(coefficients) + problem.offset
    _, scores, information = family.compute_unclamped_terms(y, eta)
    shifts = _DIFFERENCE_STEP * np.abs(eta)
    observed_information = (scores - family.compute_unclamped_terms(y, eta + shifts).score) / shifts
    is_outlier = scores**2 > _OUTLIER_RESIDUAL**2 * information
    information = np.where(is_outlier, np.fmax(information, observed_information), information)
    scores, weights = np.where(problem.weights > 0, problem.weights * np.array([scores, information]), 0)
    # The working response, score / information, can overflow, so the step is solved from the score.
    factorization = factorize(problem.x, np.zeros(len(y)), weights, problem.control.rank_tolerance)
    return factorization.solve_normal_equations(scores @ problem.x)


def _minimize_deviance(problem: AnyProblem, start: Floats | None) -> AnySolution | None:
    """Minimize the unclamped deviance by step halving, from the better of ``start`` and the safe start.

    Return None if neither is within the family's range.
    """
    starts = [_find_safe_start(problem)] if start is None else [_find_safe_start(problem), start]
    coefficients = min(starts, key=partial(_compute_objective, problem))
    deviance = _compute_objective(problem, coefficients)
    if deviance == math.inf:
        return None
    iteration_count, decrease = 0, math.inf
    while decrease >= _DESCENT_EPSILON and iteration_count < _MAX_DESCENT_STEPS:
        origin, previous_deviance, step = coefficients, deviance, _compute_descent_step(problem, coefficients)
        # Halving while the deviance improves, and not only until it first decreases, also damps oscillation.
        for _ in range(_MAX_HALVINGS):
            trial_deviance = _compute_objective(problem, origin + step)
            if trial_deviance < deviance:
                coefficients, deviance = origin + step, trial_deviance
            elif (
                deviance < previous_deviance
                or abs(_compute_relative_decrease(previous_deviance, trial_deviance)) < _DESCENT_EPSILON
            ):
                break
            step /= 2
        iteration_count, decrease = iteration_count + 1, _compute_relative_decrease(previous_deviance, deviance)
    iterate = _evaluate_coefficients(problem, coefficients)
    factorization, weights = _solve_working_regression(problem, iterate, coefficients)
    return GlmSolution(
        problem.family,
        coefficients,
        factorization,
        weights,
        *iterate,
        iteration_count,
        frozenset({FitWarning.DIVERGED}),
    )


def _fit_in_one_step(problem: AnyProblem) -> AnySolution:
    """Fit by least squares, where R's second iteration only repeats its first, or fit a model without columns."""
    control = problem.control
    factorization = factorize(problem.x, problem.y - problem.offset, problem.weights, control.rank_tolerance)
    coefficients = factorization.solve_coefficients()
    iterate = _evaluate_coefficients(problem, coefficients)
    if iterate.deviance == math.inf:
        raise PybootError(f"The fitted values lie outside the range of {problem.family!r}. Rescale the data or offset.")
    is_perfect_fit = iterate.deviance < compute_convergence_threshold(iterate.deviance, control)
    iteration_count = min(1 if is_perfect_fit else 2, control.maxit) if len(coefficients) else 0
    return GlmSolution(problem.family, coefficients, factorization, problem.weights, *iterate, iteration_count)
