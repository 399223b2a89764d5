"""gam against the output that r_reference/record_gam.R recorded."""

import re
from functools import cache

import numpy as np
import pytest

import pyboot_cv as pcv
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("recorded_gam.json")
Auto = pcv.load_dataset("Auto")
incomplete = Auto.assign(weight=Auto.weight.mask(Auto.index.isin([2, 49])))
SHOWN_ROWS = slice(0, 300, 20)
CASES = {
    "splines": ("mpg ~ s(horsepower, 4) + s(weight, 3) + year", {}),
    "fixed_spar": ("mpg ~ s(log(weight), spar = 0.9) + poly(year, 2) + factor(origin)", {}),
    "weighted": ("mpg ~ s(acceleration) + year", {"weights": "cylinders"}),
    "incomplete": ("mpg ~ s(weight) + year", {"data": incomplete}),
    "local": ("mpg ~ lo(weight) + lo(year, span = 0.8)", {}),
    "mixed": ("mpg ~ lo(weight) + s(acceleration, 3)", {}),
    "surface": ("mpg ~ lo(year, acceleration) + weight", {}),
    "parametric": ("mpg ~ weight + year", {}),
    "binomial": ("I(mpg > 25) ~ s(acceleration, 3) + year", {"family": "binomial"}),
    "poisson": ("cylinders ~ s(acceleration) + year", {"family": "poisson"}),
    "gamma": ("mpg ~ s(weight) + year", {"family": "Gamma"}),
}
OUTPUTS = {
    "print": lambda fit: fit,
    "coefficients": lambda fit: fit.coefficients,
    "statistics": lambda fit: [fit.deviance, fit.df_residual, fit.null_deviance, fit.aic],
    "residuals": lambda fit: fit.residuals().iloc[SHOWN_ROWS],
    "new": lambda fit: fit.predict(Auto.iloc[SHOWN_ROWS], type="response"),
    "new_terms": lambda fit: fit.predict(Auto.iloc[SHOWN_ROWS], type="terms"),
    "se": lambda fit: fit.predict(type="response", se_fit=True)["se_fit"].iloc[SHOWN_ROWS],
    "terms_se": lambda fit: fit.predict(type="terms", se_fit=True)["se_fit"].iloc[SHOWN_ROWS],
}


@cache
def fit_case(name):
    formula, arguments = CASES[name]
    return pcv.gam(formula, **{"data": Auto} | arguments)


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("name", CASES)
def test_output_matches_r(name, output):
    recorded = RECORDED[f"{name} {output}"]
    # Residuals and centred terms pass through zero, so the tolerance is relative to the largest value.
    scale = np.abs(recorded.get("values", 0)).max() if output in ("residuals", "new_terms") else 0
    assert_output_matches(OUTPUTS[output](fit_case(name)), recorded, rtol=1e-6, atol=1e-6 * scale)


@pytest.mark.parametrize("name", CASES)
def test_summary_matches_r_except_for_iteration_count(name):
    fit = fit_case(name)
    lines = [re.sub("(?<=Iterations: ).*", str(fit.iter), line) for line in RECORDED[f"{name} summary"]["printout"]]
    assert_output_matches(fit.summary(), {"printout": lines})


def test_anova_matches_r():
    assert_output_matches(pcv.anova(fit_case("parametric"), fit_case("splines")), RECORDED["anova default"])
    assert_output_matches(pcv.anova(pcv.lm("mpg ~ weight + year", Auto), fit_case("splines")), RECORDED["anova lm"])
    logit = pcv.glm("I(mpg > 25) ~ year", "binomial", Auto)
    assert_output_matches(pcv.anova(logit, fit_case("binomial")), RECORDED["anova glm"])


def test_anova_of_one_fit_is_nonparametric_table():
    assert pcv.anova(fit_case("splines")).equals(fit_case("splines").summary().anova)


def test_local_quadratic_matches_r():
    fit = pcv.gam("mpg ~ lo(weight, degree = 2) + lo(year, acceleration)", data=Auto.iloc[:120])
    assert_output_matches(fit.fitted_values, RECORDED["quadratic"])
