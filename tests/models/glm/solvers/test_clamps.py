"""Outliers whose fitted values R's links clamp. Expected values come from R 4.5.3 or from scipy's distributions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import pyboot_cv as pcv
from pyboot_cv import families
from pyboot_cv.models.glm.task import GlmTask

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")
LATENT_DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cauchit": stats.cauchy,
    "cloglog": stats.gumbel_l,
}


def simulate_logit(outlier_x):
    """R: set.seed(1); x <- rnorm(1000); y <- as.numeric(runif(1000) < plogis(2 * x)); x[1] <- outlier_x; y[1] <- 1"""
    pcv.set_seed(1)
    x = np.array(pcv.rnorm(1000))
    y = (pcv.runif(1000) < special.expit(2 * x)).astype(float)
    x[0], y[0] = outlier_x, 1
    return pd.DataFrame({"x": x, "y": y})


def simulate_binary(link, outlier, row_count=600):
    rng = np.random.default_rng(1)
    x = rng.normal(size=row_count)
    y = (rng.random(row_count) < LATENT_DISTRIBUTIONS[link].cdf(1.5 * x)).astype(float)
    x[0], y[0] = outlier
    return pd.DataFrame({"x": x, "y": y})


def compute_deviance(link, data, intercept, slope):
    distribution, eta = LATENT_DISTRIBUTIONS[link], intercept + slope * data.x.to_numpy()
    return -2 * np.where(data.y, distribution.logcdf(eta), distribution.logsf(eta)).sum()


@pytest.mark.parametrize("link", LATENT_DISTRIBUTIONS)
@pytest.mark.parametrize("y", [0.0, 1.0])
def test_binomial_terms_match_latent_distribution(link, y):
    eta = np.array([-35, -9, -1, 0, 2, 5] + ([] if link == "cloglog" else [9, 35]), float)
    distribution, family = LATENT_DISTRIBUTIONS[link], families.binomial(link)
    log_density, log_cdf, log_sf = distribution.logpdf(eta), distribution.logcdf(eta), distribution.logsf(eta)
    log_likelihood = log_cdf if y else log_sf
    terms = family.compute_unclamped_terms(np.full(len(eta), y), eta)
    assert_allclose(terms.deviance, -2 * log_likelihood, rtol=1e-10, atol=1e-15)
    assert_allclose(terms.score, (2 * y - 1) * np.exp(log_density - log_likelihood), rtol=1e-10)
    assert_allclose(terms.information, np.exp(2 * log_density - log_cdf - log_sf), rtol=1e-10)
    mirrored = family.mirror().compute_unclamped_terms(np.full(len(eta), 1 - y), -eta)
    assert_allclose(mirrored, [terms.deviance, -terms.score, terms.information])


def test_poisson_deviance_is_exact_where_mean_underflows():
    eta = np.array([-2000.0, -50, 1])
    terms = families.poisson().compute_unclamped_terms(np.full(3, 3.0), eta)
    assert_allclose(terms.deviance, 2 * (3 * (np.log(3) - eta) - 3 + np.exp(eta)))
    assert_allclose(terms.score, 3 - np.exp(eta))


def test_logit_fit_beyond_clamp_matches_r():
    with pytest.warns(pcv.PybootWarning) as caught:
        fit = pcv.glm("y ~ x", "binomial", simulate_logit(-19))
    assert not any("step halving" in str(warning.message) for warning in caught)
    # The outlier's working response is 1 / EPS, so rounding in the QR reaches the eighth digit, in R too.
    assert_allclose(fit.coefficients, [0.1069897329712, 1.629895529982], rtol=1e-7)


@pytest.mark.parametrize(
    ("outlier_x", "K", "expected_delta"),
    [
        (-18, 10, [0.1563364467158, 0.1562561434672]),
        (-20, 10, [0.1564686790828, 0.1563762923488]),
        (-19, None, [0.1563895032251, 0.1563886779006]),
    ],
)
def test_logit_delta_beyond_clamp_matches_r(outlier_x, K, expected_delta):
    data = simulate_logit(outlier_x)
    assert_allclose(pcv.cv_glm(data, pcv.glm("y ~ x", "binomial", data), K, seed=1).delta, expected_delta, rtol=1e-8)


def test_model_comparisons_beyond_clamp_match_r(R):
    data = simulate_logit(-19).assign(z=np.sin(np.arange(1000)), w=np.cos(np.arange(1000)))
    fit = pcv.glm("y ~ x + z + w", "binomial", data)
    code = "suppressWarnings({}(glm(y ~ x + z + w, binomial, data)))[['{}']]"
    assert_allclose(pcv.anova(fit)["Resid. Dev"], R(code.format("anova", "Resid. Dev"), data=data), rtol=1e-8)
    assert_allclose(pcv.drop1(fit)["Deviance"], R(code.format("drop1", "Deviance"), data=data), rtol=1e-8)


def test_converged_fit_slightly_above_minimum_is_kept():
    # R's deviance is 2e-6 above the minimum, relatively.
    fit = pcv.glm("Private ~ .", families.binomial("cauchit"), pcv.load_dataset("College"))
    assert fit.coefficients.iloc[0] == pytest.approx(-13.41552112634, rel=1e-6)


@pytest.mark.parametrize(("link", "outlier"), [("probit", (-12, 1)), ("probit", (-40, 1)), ("cloglog", (9, 0))])
def test_fit_that_clamp_distorts_is_replaced_by_minimum(link, outlier):
    data = simulate_binary(link, outlier)
    with pytest.warns(pcv.PybootWarning, match="step halving"):
        fit = pcv.glm("y ~ x", families.binomial(link), data)
    expected = optimize.minimize(
        lambda values: compute_deviance(link, data, *values), [0, 0], method="Nelder-Mead", options={"xatol": 1e-8}
    )
    assert_allclose(fit.coefficients, expected.x, atol=1e-6)


@pytest.mark.parametrize(
    ("link", "outlier", "row_count"),
    [("logit", (-40, 1), 600), ("probit", (-12, 1), 600), ("cloglog", (9, 0), 600), ("probit", (-7, 1), 10_000)],
)
def test_confint_profiles_unclamped_deviance(link, outlier, row_count):
    data = simulate_binary(link, outlier, row_count)
    fit = pcv.glm("y ~ x", families.binomial(link), data)

    def compute_profile(slope):
        return optimize.minimize_scalar(lambda intercept: compute_deviance(link, data, intercept, slope), (-1, 1)).fun

    limits = fit.confint("x").iloc[0].tolist()
    min_deviance = optimize.minimize_scalar(compute_profile, bounds=limits).fun
    assert_allclose([compute_profile(limit) - min_deviance for limit in limits], stats.chi2(1).ppf(0.95), rtol=2e-3)


@pytest.mark.parametrize(("link", "outlier"), [("probit", (-12, 1)), ("probit", (-7, 1)), ("cloglog", (9, 0))])
def test_fold_solvers_match_refit_beyond_clamp(monkeypatch, link, outlier):
    data = simulate_binary(link, outlier)
    fit = pcv.glm("y ~ x", families.binomial(link), data)
    result = pcv.cv_glm(data, fit, 20, seed=1)
    monkeypatch.setattr(GlmTask, "fold_solvers", ())
    assert_allclose(result.predictions, pcv.cv_glm(data, fit, 20, seed=1).predictions, rtol=1e-8)
