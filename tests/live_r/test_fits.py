"""Printouts, predictions, tables and diagnostics against R's."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pyboot_cv as pcv
from pyboot_cv import families, glm, glm_nb, lm  # noqa: F401  (the table of fits names them)
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")

cars = pcv.load_dataset("mpg").assign(displ_na=lambda d: d.displ.mask(d.index % 50 == 3), w=lambda d: d.index % 4)
wages = pcv.load_dataset("Wage")
subsample = cars.iloc[::40].reset_index(drop=True)

# The fits in Python and in R.
FITS = {
    'lm("hwy ~ displ", cars)': "lm(hwy ~ displ, cars)",
    'lm("hwy ~ 1", cars)': "lm(hwy ~ 1, cars)",
    'lm("hwy ~ displ + year", subsample)': "lm(hwy ~ displ + year, subsample)",
    'lm("hwy ~ 0 + drv + displ_na", cars, weights="cyl")': "lm(hwy ~ 0 + drv + displ_na, cars, weights = cyl)",
    'lm("hwy ~ displ + I(2*displ) + year", cars, subset="cyl>4")': "lm(hwy ~ displ + I(2*displ) + year, cars, cyl > 4)",
    'lm("hwy ~ displ + offset(cty)", cars, weights="w")': "lm(hwy ~ displ + offset(cty), cars, weights = w)",
    'lm("wage ~ poly(age, 4) + ns(year, 3) + education * jobclass + health_ins + maritl", wages)': (
        "lm(wage ~ poly(age, 4) + ns(year, 3) + education * jobclass + health_ins + maritl, wages)"
    ),
    'lm("I(hwy * 1e6) ~ I(displ * 1e9) + cyl", cars)': "lm(I(hwy * 1e6) ~ I(displ * 1e9) + cyl, cars)",
    'glm("hwy ~ displ_na + class", data=cars)': "glm(hwy ~ displ_na + class, data = cars)",
    'glm("hwy ~ displ + I(-displ)", families.gaussian("log"), cars)': (
        'glm(hwy ~ displ + I(-displ), gaussian(link = "log"), cars)'
    ),
    'glm("I(wage > 250) ~ bs(age, 4) + jobclass", "binomial", wages)': (
        'glm(I(wage > 250) ~ bs(age, 4) + jobclass, "binomial", wages)'
    ),
    'glm("health ~ age + wage", families.binomial("cloglog"), wages)': (
        'glm(health ~ age + wage, binomial(link = "cloglog"), wages)'
    ),
    'glm("cbind(cty, hwy - cty) ~ drv + displ", families.binomial, cars, weights="cyl")': (
        "glm(cbind(cty, hwy - cty) ~ drv + displ, binomial, cars, cyl)"
    ),
    'glm("cty/hwy ~ drv", families.quasibinomial, cars, weights="hwy")': "glm(cty/hwy ~ drv, quasibinomial, cars, hwy)",
    'glm("cty ~ drv + year", families.poisson, cars, offset="log(displ)")': (
        "glm(cty ~ drv + year, poisson, cars, offset = log(displ))"
    ),
    'glm("cty ~ 0 + cut(displ, 1:3 * 3 - 2)", families.quasipoisson, cars)': (
        "glm(cty ~ 0 + cut(displ, 1:3 * 3 - 2), quasipoisson, cars)"
    ),
    'glm("hwy ~ displ * drv", families.Gamma, cars, weights="cyl")': "glm(hwy ~ displ * drv, Gamma, cars, cyl)",
    'glm("hwy ~ scale(displ)", families.inverse_gaussian, cars)': "glm(hwy ~ scale(displ), inverse.gaussian, cars)",
    'glm("round(wage) ~ age + race", families.negative_binomial(9), wages)': (
        "glm(round(wage) ~ age + race, negative.binomial(9), wages)"
    ),
    'glm_nb("round(wage) ~ age + race", wages)': "glm.nb(round(wage) ~ age + race, wages)",
    'glm("cty ~ displ", families.poisson("identity"), cars, start=[20, -1])': (
        'glm(cty ~ displ, poisson(link = "identity"), cars, start = c(20, -1))'
    ),
}


@pytest.fixture(params=FITS)
def fit_pair(request, R):
    """Return the Python fit, and a function that evaluates R code in which ``fit`` is the R fit."""

    def run_in_r(code, **values):
        return R(
            f"library(splines); library(MASS); fit <- {FITS[request.param]}; {code}",
            cars=cars,
            wages=wages,
            subsample=subsample,
            **values,
        )

    return eval(request.param), run_in_r


def assert_prints_as(actual, lines):
    assert str(actual).rstrip("\n").split("\n") == "\n".join(lines).rstrip("\n").split("\n")


def test_printouts_match_r(fit_pair):
    fit, run_in_r = fit_pair
    assert_prints_as(fit, run_in_r("capture.output(fit)"))
    assert_prints_as(fit.summary(), run_in_r("capture.output(summary(fit))"))
    assert_prints_as(pcv.anova(fit), run_in_r("capture.output(anova(fit))"))


def test_statistics_match_r(fit_pair):
    fit, run_in_r = fit_pair
    assert_close(fit.summary().coefficients, run_in_r("coef(summary(fit))"), 1e-6)
    assert_close(fit.summary().cov_scaled, run_in_r("vcov(fit, complete = FALSE)"), 1e-6, 1e-14)
    assert_close([fit.deviance, fit.aic], run_in_r("c(deviance(fit), AIC(fit))"))
    assert_close(pcv.anova(fit), run_in_r("as.matrix(anova(fit))"), 1e-6, 1e-14 * fit.null_deviance)
    for kind in ("deviance", "pearson", "working", "response"):
        assert_close(fit.residuals(kind), run_in_r("residuals(fit, kind)", kind=kind), 1e-7, 1e-9)
    assert_close(fit.residuals(), run_in_r("residuals(fit)"), 1e-7, 1e-9)


def test_predictions_match_r(fit_pair):
    fit, run_in_r = fit_pair
    new = (wages if "wages" in fit.call else cars).iloc[[3, 8, 30, 100]].assign(age=[10, 30, 50, 95], year=2010)
    is_linear = fit.call.startswith("lm")
    for scale in ["response"] if is_linear else ["link", "response"]:
        expected = run_in_r(
            "p <- predict(fit, new, type = scale, se.fit = TRUE); cbind(p$fit, p$se.fit)", new=new, scale=scale
        )
        assert_close(fit.predict(new, scale, se_fit=True), expected, 1e-7)
        assert_close(fit.predict(type=scale), run_in_r("predict(fit, type = scale)", scale=scale))
    for interval in ["confidence", "prediction"] if is_linear else []:
        expected = run_in_r("predict(fit, new, interval = interval, level = 0.9)", new=new, interval=interval)
        assert_close(fit.predict(new, interval=interval, level=0.9), expected)


def assert_diagnostics_equal(actual, expected):
    for name in ("h", "cook", "rd", "rp", "res", "sd"):
        assert_close(getattr(actual, name), expected[name], 1e-6, 1e-9)


@pytest.mark.parametrize("fit_pair", [code for code in FITS if code.startswith("glm")], indirect=True)
def test_diagnostics_match_r(fit_pair):
    fit, run_in_r = fit_pair
    assert_diagnostics_equal(pcv.glm_diag(fit), run_in_r("boot::glm.diag(fit)"))


@pytest.mark.parametrize(
    ("fit_model", "r_code", "test"),
    [
        (lambda f: lm(f, wages), "lm(as.formula(f), wages)", None),
        (lambda f: lm(f, wages), "lm(as.formula(f), wages)", "Chisq"),
        (lambda f: glm(f, "Gamma", wages), "glm(as.formula(f), Gamma, wages)", None),
        (lambda f: glm(f, "poisson", wages), "glm(as.formula(f), poisson, wages)", None),
        (lambda f: glm(f, "poisson", wages), "glm(as.formula(f), poisson, wages)", "F"),
        (lambda f: glm(f, "quasipoisson", wages), "glm(as.formula(f), quasipoisson, wages)", "Chisq"),
    ],
)
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 0, 1]])
def test_anova_of_nested_fits_matches_r(R, fit_model, r_code, test, order):
    formulas = [f"round(wage) ~ {['age', 'age + race', 'age * race'][i]}" for i in order]
    code = f"do.call(anova, c(lapply(formulas, function(f) {r_code}), test = test))"
    table = R(
        f"t <- {code}; list(text = capture.output(t), values = as.matrix(t))", formulas=formulas, wages=wages, test=test
    )
    result = pcv.anova(*map(fit_model, formulas), test=test)
    assert_prints_as(result, table["text"])
    assert_close(result, table["values"], 1e-6)


def test_anova_of_negative_binomial_fits_matches_r(R):
    formulas = ["round(wage) ~ age * race", "round(wage) ~ age + race"]
    code = "capture.output(do.call(anova, lapply(formulas, function(f) MASS::glm.nb(as.formula(f), wages))))"
    assert_prints_as(pcv.anova(*(glm_nb(f, wages) for f in formulas)), R(code, formulas=formulas, wages=wages))


def test_anova_of_statsmodels_fit_matches_r(R):
    fit = smf.glm("cty ~ displ * drv + C(cyl)", cars, family=sm.families.Poisson()).fit()
    r_code = "glm(cty ~ displ * drv + factor(cyl), poisson, cars)"
    assert_close(pcv.anova(fit), R(f"as.matrix(anova({r_code}))", cars=cars), 1e-7)
    assert_diagnostics_equal(pcv.glm_diag(fit), R(f"boot::glm.diag({r_code})", cars=cars))
    quasi = R(f"as.matrix(anova({r_code.replace('poisson', 'quasipoisson')}))", cars=cars)
    assert_close(pcv.anova(fit.model.fit(scale="X2")), quasi, 1e-7)
    lines = [smf.ols(formula, cars).fit() for formula in ("hwy ~ displ", "hwy ~ displ + drv")]
    assert_close(
        pcv.anova(*lines), R("as.matrix(anova(lm(hwy ~ displ, cars), lm(hwy ~ displ + drv, cars)))", cars=cars)
    )
    assert_close(pcv.anova(lines[1]), R("as.matrix(anova(lm(hwy ~ displ + drv, cars)))", cars=cars))


def test_to_statsmodels_matches_r(fit_pair):
    fit, run_in_r = fit_pair
    expected, results = run_in_r("coef(summary(fit))"), fit.to_statsmodels()
    # statsmodels iterates to the maximum, whereas R stops slightly earlier.
    assert (np.abs(results.params - expected[:, 0]) < 1e-3 * expected[:, 1]).all()
    assert_close(results.bse, expected[:, 1], 1e-3)
