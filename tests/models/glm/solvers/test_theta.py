"""The terms from which theta is estimated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import pyboot_cv as pcv
from pyboot_cv.models.glm.solvers.theta import INFORMATION


def test_count_information_is_sum_of_inverse_squares():
    for theta in (0.01, 3.5, 19.99, 60.0):
        expected = np.cumsum([0, *(theta + np.arange(2000)) ** -2.0]) - 1 / theta
        assert_allclose(INFORMATION.count_part(np.arange(2001.0), theta), expected, rtol=1e-12, atol=1e-15)


@pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")
def test_glm_nb_with_outlier_maximizes_likelihood():
    generator = np.random.default_rng(1)
    x = generator.normal(size=300)
    y = generator.poisson(np.exp(2 + x) * generator.gamma(10, 0.1, 300))
    x[0], y[0] = -20, 1

    def compute_negative_log_likelihood(parameters):
        means, theta = np.exp(parameters[0] + parameters[1] * x), np.exp(parameters[2])
        return -stats.nbinom.logpmf(y, theta, theta / (theta + means)).sum()

    expected = optimize.minimize(compute_negative_log_likelihood, [2, 1, 2], method="Nelder-Mead", tol=1e-9).x
    fit = pcv.glm_nb("y ~ x", {"x": x, "y": y})
    assert_allclose([*fit.coefficients, np.log(fit.theta)], expected, rtol=1e-4)
