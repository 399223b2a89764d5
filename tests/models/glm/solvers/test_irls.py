"""Fits that diverge return the minimum deviance, and all others follow R's iteration."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from pyboot_cv import PybootError, families
from pyboot_cv.models.glm.solvers.irls import fit_irls
from pyboot_cv.models.glm.solvers.problem import FitWarning, GlmProblem, IrlsControl


def build_problem(columns, y, family, **fields):
    x = np.column_stack([np.ones(len(y)), columns])
    return replace(GlmProblem(x, np.asarray(y, float), np.ones(len(y)), np.zeros(len(y)), family), **fields)


def simulate_claims(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 2))
    return build_problem(x, rng.gamma(0.25, 4 * np.exp(1 + 0.5 * x[:, 0])) + 1e-9, families.Gamma("log"))


def fit_in_r(R, problem):
    code = f"""fit <- suppressWarnings(glm.fit(matrix(x, length(y)), y, family = {problem.family.r_code},
        control = list(maxit = {problem.control.maxit})))
        c(fit$deviance, fit$iter, fit$coefficients)"""
    deviance, iterations, *coefficients = R(code, x=problem.x.ravel("F"), y=problem.y)
    return deviance, iterations, coefficients


def test_skewed_gamma_fit_matches_r_or_minimum(R):
    has_diverged = []
    for problem in map(simulate_claims, range(20)):
        solution = fit_irls(problem)
        has_diverged.append(FitWarning.DIVERGED in solution.fit_warnings)
        if has_diverged[-1]:
            # The deviance is convex, so a score of zero marks its minimum.
            assert np.abs(problem.x.T @ (problem.y / solution.mu - 1)).max() < 1e-3
        else:
            assert_allclose(solution.coefficients, fit_in_r(R, problem)[2], rtol=1e-8)
    assert 2 < sum(has_diverged) < 18


@pytest.mark.parametrize("maxit", [1, 3, 25])
def test_separation_and_low_maxit_match_r(R, maxit):
    problem = build_problem(np.arange(20.0), np.arange(20) > 9, families.binomial(), control=IrlsControl(maxit))
    solution, (_, iterations, coefficients) = fit_irls(problem), fit_in_r(R, problem)
    assert solution.iteration_count == iterations
    assert FitWarning.DIVERGED not in solution.fit_warnings
    assert_allclose(solution.coefficients, coefficients, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "y", "offset"),
    [
        (families.gaussian("log"), [-1, 0, 1, 0.5, 2, 4, 3, 9], 0),
        (families.binomial("log"), [0, 0, 1, 0, 1, 1, 1, 1], 0),
        (families.binomial("log"), [0, 0, 1, 0, 1, 1, 1, 1], [0, 1, 0, 2, 0, 0, 1, 0]),
        (families.poisson("identity"), [1, 0, 0, 0, 2, 9, 14, 30], 0),
        (families.Gamma(), [1, 1, 1, 2, 30, 90, 200, 2], [9, 0, 0, 0, 0, 0, 0, 0]),
    ],
)
def test_invalid_start_reaches_minimum(family, y, offset):
    problem = build_problem(np.arange(8.0), y, family, offset=np.zeros(8) + offset, start=np.array([800.0, -900]))

    def compute_deviance(coefficients):
        with np.errstate(all="ignore"):
            eta = problem.x @ coefficients + problem.offset
            mu = family.link.inverse(eta)
            return family.unit_deviance(problem.y, mu).sum() if family.is_valid_fit(eta, mu) else 1e9

    solution = fit_irls(problem)
    assert solution.fit_warnings == {FitWarning.DIVERGED}
    assert minimize(compute_deviance, solution.coefficients, method="Nelder-Mead").fun > solution.deviance * (1 - 1e-7)


def test_model_without_valid_coefficients_raises():
    problem = GlmProblem(
        np.array([[-1.0], [1], [2]]), np.ones(3), np.ones(3), np.zeros(3), families.poisson("identity")
    )
    with pytest.raises(PybootError, match="Add an intercept"):
        fit_irls(problem)
