"""The resampling lab of An Introduction to Statistical Learning, against r_reference/labs/chapter_5.R."""

import numpy as np
import pytest

import pyboot_cv as pcv
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("labs/chapter_5.json")
LINEAR, QUADRATIC = "mpg ~ horsepower", "mpg ~ horsepower + I(horsepower^2)"


def run_validation_sets(Auto):
    outputs = {}
    for seed in (1, 2):
        pcv.set_seed(seed)
        train = pcv.sample(range(392), 196)
        for degree in (1, 2, 3):
            fit = pcv.lm(t"mpg ~ poly(horsepower, {degree})", Auto, rows=train)
            residuals = Auto["mpg"] - fit.predict(Auto)
            outputs[f"validation error, seed {seed} degree {degree}"] = np.mean(np.delete(residuals, train) ** 2)
    return outputs


def run_cross_validations(Auto):
    fit = pcv.glm(LINEAR, data=Auto)
    polynomial_fits = [pcv.glm(t"mpg ~ poly(horsepower, {degree})", data=Auto) for degree in range(1, 11)]
    outputs = {
        "glm coefficients": fit.coefficients,
        "lm coefficients": pcv.lm(LINEAR, Auto).coefficients,
        "leave-one-out delta": pcv.cv_glm(Auto, fit).delta,
        "leave-one-out errors": [pcv.cv_glm(Auto, fit).delta.raw for fit in polynomial_fits],
    }
    pcv.set_seed(17)
    outputs["ten-fold errors"] = [pcv.cv_glm(Auto, fit, K=10).delta.raw for fit in polynomial_fits]
    return outputs


def compute_alpha(data, rows):
    (variance_x, covariance), (_, variance_y) = np.cov(data.to_numpy()[rows], rowvar=False)
    return (variance_y - covariance) / (variance_x + variance_y - 2 * covariance)


def bootstrap_allocation(Portfolio):
    outputs = {"alpha": compute_alpha(Portfolio, range(100))}
    pcv.set_seed(7)
    outputs["resampled alpha"] = compute_alpha(Portfolio, pcv.sample(range(100), 100, replace=True))
    outputs["alpha bootstrap"] = pcv.boot(Portfolio, compute_alpha, R=1000)
    return outputs


def fit_linear(data, rows):
    return pcv.lm(LINEAR, data, rows=rows).coefficients.to_numpy()


def fit_quadratic(data, rows):
    return pcv.lm(QUADRATIC, data, rows=rows).coefficients.to_numpy()


def bootstrap_coefficients(Auto):
    outputs = {
        "linear coefficients": fit_linear(Auto, range(392)),
        "linear coefficient table": pcv.lm(LINEAR, Auto).summary().coefficients,
        "quadratic coefficient table": pcv.lm(QUADRATIC, Auto).summary().coefficients,
    }
    pcv.set_seed(1)
    for draw in (1, 2):
        outputs[f"resampled coefficients {draw}"] = fit_linear(Auto, pcv.sample(range(392), 392, replace=True))
    outputs["linear bootstrap"] = pcv.boot(Auto, fit_linear, R=1000)
    pcv.set_seed(1)
    outputs["quadratic bootstrap"] = pcv.boot(Auto, fit_quadratic, R=1000)
    return outputs


@pytest.fixture(scope="module")
def outputs():
    Auto, Portfolio = pcv.load_dataset("Auto"), pcv.load_dataset("Portfolio")
    validation_outputs = run_validation_sets(Auto) | run_cross_validations(Auto)
    return validation_outputs | bootstrap_allocation(Portfolio) | bootstrap_coefficients(Auto)


@pytest.mark.parametrize("name", RECORDED)
def test_output_matches_r(outputs, name):
    assert_output_matches(outputs[name], RECORDED[name])
