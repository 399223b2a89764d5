"""Criteria, intervals, influence and plots of a fit, against R's."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.optimize import minimize_scalar
from scipy.special import ndtri
from scipy.stats import chi2

import pyboot_cv as pcv
from pyboot_cv import families, glm, glm_nb, lm, update
from tests.helpers import assert_close

cars = pcv.load_dataset("mpg").assign(w=lambda d: d.index % 4, gappy=lambda d: d.displ.mask(d.index % 50 == 3))
wages = pcv.load_dataset("Wage").iloc[:300]

# Each fit in R and in Python.
FITS = {
    "lm(hwy ~ gappy * drv, cars)": lambda: lm("hwy ~ gappy * drv", cars),
    "lm(hwy ~ displ + I(-displ) + cyl + offset(cty), cars, weights = w)": lambda: lm(
        "hwy ~ displ + I(-displ) + cyl + offset(cty)", cars, weights="w"
    ),
    "glm(hwy ~ displ + fl, gaussian, cars, cyl)": lambda: glm("hwy ~ displ + fl", "gaussian", cars, weights="cyl"),
    "glm(hwy ~ displ, gaussian('log'), cars)": lambda: glm("hwy ~ displ", families.gaussian("log"), cars),
    "glm(health ~ age + I(2 * age) + wage, binomial, wages)": lambda: glm(
        "health ~ age + I(2 * age) + wage", "binomial", wages
    ),
    "glm(I(hwy > 25) ~ 1, binomial('cloglog'), cars, w)": lambda: glm(
        "I(hwy > 25) ~ 1", families.binomial("cloglog"), cars, weights="w"
    ),
    "glm(cbind(cty, hwy - cty) ~ drv + displ, binomial('probit'), cars, cyl)": lambda: glm(
        "cbind(cty, hwy - cty) ~ drv + displ", families.binomial("probit"), cars, weights="cyl"
    ),
    "glm(cty ~ drv, poisson, cars, w, offset = log(displ))": lambda: glm(
        "cty ~ drv", "poisson", cars, weights="w", offset="log(displ)"
    ),
    "glm(cty ~ drv + displ, quasipoisson, cars)": lambda: glm("cty ~ drv + displ", "quasipoisson", cars),
    "glm(hwy ~ displ + drv, Gamma, cars, cyl)": lambda: glm("hwy ~ displ + drv", "Gamma", cars, weights="cyl"),
    "glm(wage ~ age, inverse.gaussian('log'), wages)": lambda: glm(
        "wage ~ age", families.inverse_gaussian("log"), wages
    ),
    "glm(round(wage) ~ age, MASS::negative.binomial(4), wages)": lambda: glm(
        "round(wage) ~ age", families.negative_binomial(4), wages
    ),
    "MASS::glm.nb(round(wage) ~ age + race, wages)": lambda: glm_nb("round(wage) ~ age + race", wages),
    "update(MASS::glm.nb(round(wage) ~ age, wages), ~ . + health)": lambda: update(
        glm_nb("round(wage) ~ age", wages), "~ . + health"
    ),
}


@pytest.fixture(scope="module")
def get_r_reference(R):
    """Return all of R's reference values for one fit, from a single call."""
    code = """
        library(MASS); pdf(NULL); drawn <- list()
        try(plot(fit, which = c(1, 3), panel = function(x, y, ...) drawn[[length(drawn) + 1]] <<- cbind(x, y)))
        dev.off()
        limits <- rbind(suppressMessages(confint(fit, level = 0.9)))
        list(
            criteria = c(logLik(fit), BIC(fit), nobs(fit)), df = attr(logLik(fit), "df"), n = nobs(logLik(fit)),
            vcov = vcov(fit, complete = FALSE), limits = limits, tails = colnames(limits),
            wald = confint.default(fit)[!is.na(coef(fit)), , drop = FALSE], first = drawn[[1]], third = drawn[[2]],
            hatvalues = hatvalues(fit), rstandard = rstandard(fit), rstudent = rstudent(fit),
            cooks_distance = cooks.distance(fit)
        )
    """
    return cache(lambda fit: R(f"fit <- {fit}; {code}", cars=cars, wages=wages))


@pytest.fixture(scope="module", params=FITS)
def pair(request, get_r_reference):
    return FITS[request.param](), get_r_reference(request.param)


def create_axes(count):
    return Figure().subplots(1, count)


def test_criteria_and_covariance_match_r(R, pair):
    fit, expected = pair
    assert_close([fit.log_lik, fit.bic, fit.nobs], expected["criteria"])
    (df,), (n,) = np.ravel(expected["df"]), np.ravel(expected["n"])
    assert_close(fit.aicc, -2 * expected["criteria"][0] + 2 * df * n / (n - df - 1))
    assert_close(fit.vcov(complete=False), expected["vcov"], 1e-7, 1e-18)
    assert fit.vcov().isna().all().tolist() == fit.coefficients.isna().tolist()


def test_intervals_match_r(R, pair):
    fit, expected = pair
    limits = fit.confint(level=0.9)
    assert list(limits) == list(expected["tails"])
    assert_close(limits, expected["limits"], 1e-7)
    assert_close(fit.confint(method="wald").dropna(), expected["wald"], 1e-7)


def test_influence_matches_r(R, pair):
    fit, expected = pair
    diagnostics = pcv.glm_diag(fit)
    for name in ("hatvalues", "rstandard", "rstudent", "cooks_distance"):
        assert_close(getattr(diagnostics, name), expected[name], 1e-6, 1e-9)


def test_plot_points_match_r(R, pair):
    fit, expected = pair
    for ax, name in zip(fit.plot([1, 3], axes=create_axes(2)), ("first", "third"), strict=True):
        assert_close(ax.lines[0].get_xydata(), expected[name], 1e-6, 1e-6)


@pytest.mark.parametrize("formula", ["hwy ~ displ + cty", "hwy ~ displ", "hwy ~ drv", "hwy ~ I(cty^4)"])
def test_plot_smoothers_quantiles_and_labels_match_r(R, formula):
    fit = lm(formula, cars)
    trend, quantiles, _, leverage = fit.plot(axes=create_axes(4))
    x, y = trend.lines[0].get_data()
    assert_close(trend.lines[1].get_ydata(), R("lowess(x, y)$y", x=x, y=y), 1e-4, 1e-4)
    code = "f <- lm(as.formula(formula), cars); list(sort(qqnorm(rstandard(f), plot.it = FALSE)$x), cooks.distance(f))"
    normal, cook = R(code, formula=formula, cars=cars)
    assert_close(np.sort(quantiles.lines[0].get_xdata()), normal)
    assert_close(cook[[int(text.get_text()) for text in leverage.texts]], np.sort(cook)[:-4:-1])


@pytest.mark.parametrize("y", [[1, 2, 4], [3, 3, 3]])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ factor(x)", "y ~ 0"])
def test_degenerate_fits_can_be_plotted(formula, y):
    fit = lm(formula, pd.DataFrame({"x": [1, 2, 3], "y": y}, ["$a$", "$b$", "$c$"]))
    plotted = fit.plot(range(1, 7), axes=create_axes(6))
    assert all(ax.get_title() for ax in plotted)
    assert {text.get_text() for text in plotted[0].texts} == {r"\$a\$", r"\$b\$", r"\$c\$"}


def test_parm_and_level_set_interval_labels(R):
    fit = glm("cty ~ drv + displ", "poisson", cars)
    assert fit.confint([3, "drvf"]).equals(fit.confint().iloc[[3, 1]])
    for level in (0.95, 0.999, 1 / 3, 0.5, 0.99999):
        assert list(fit.confint(0, level)) == list(R("colnames(confint(lm(1:3 ~ 1), level = level))", level=level))


@pytest.mark.parametrize(
    ("family", "y", "deviance"),
    [
        ("binomial", [1, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0], lambda y, eta: 2 * (np.logaddexp(0, eta) - y * eta).sum()),
        ("poisson", [3, 0, 2, 1, 5, 2, 0, 0, 0, 0, 0], lambda y, eta: 2 * (np.exp(eta) - y * eta).sum()),
    ],
)
def test_event_free_level_has_exact_profile_limit(family, y, deviance):
    y, late = np.array(y), np.arange(11) > 5
    with pytest.warns(pcv.PybootWarning, match="profile of lateTRUE"):
        lower, upper = glm("y ~ late", family, {"y": y, "late": late}).confint().loc["lateTRUE"]
    constrained_fit, min_deviance = (
        minimize_scalar(lambda a, b=b: deviance(y, a + b * late)).fun for b in (upper, -50)
    )
    assert lower == -np.inf
    assert constrained_fit - min_deviance == pytest.approx(ndtri(0.975) ** 2, rel=1e-5)


@pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")
def test_complete_separation_has_finite_lower_limit():
    x = np.array([-3, -2, -1, -0.5, 0.5, 1, 2, 3])
    limits = glm("y ~ x", "binomial", {"y": x > 0, "x": x}).confint()
    assert limits.loc["(Intercept)"].tolist() == [-np.inf, np.inf]
    lower, upper = limits.loc["x"]
    # By symmetry the best intercept is 0, and the minimum deviance is 0.
    assert (2 * np.logaddexp(0, -lower * np.abs(x)).sum(), upper) == pytest.approx((ndtri(0.975) ** 2, np.inf))


def test_exact_fit_has_zero_width_intervals():
    limits = glm("y ~ x", "quasipoisson", {"y": [1, 2, 4, 8], "x": [0, 1, 2, 3]}).confint("x")
    assert_close(limits, [[np.log(2)] * 2])


def test_anova_compares_poisson_and_negative_binomial(R):
    formulas = ["round(wage / 20)^2 ~ age", "round(wage / 20)^2 ~ age + health"]
    code = """
        p <- glm(as.formula(formulas[1]), poisson, wages); nb <- MASS::glm.nb(as.formula(formulas[2]), wages)
        list(as.matrix(anova(p, nb))[, 1:4], 2 * (logLik(nb) - logLik(p)), nb$SE.theta)
    """
    r_table, ratio, se_theta = R(code, formulas=formulas, wages=wages)
    fits = glm(formulas[0], "poisson", wages), glm_nb(formulas[1], wages)
    table = pcv.anova(*fits)
    assert_close(table.iloc[:, :4], r_table, 1e-7)
    assert_close([table.loc[2, "LR stat."], fits[1].se_theta], np.ravel([ratio, se_theta]), 1e-7)
    assert table.loc[2, "LR Df"] == 2
    assert "Families: Poisson, negative binomial" in str(table)


def test_theta_test_uses_boundary_mixture():
    data = {"y": [0, 1, 7, 2, 0, 4, 1, 5], "x": [0, 1] * 4}
    small, large, free = glm("y ~ 1", "poisson", data), glm("y ~ x", "poisson", data), glm_nb("y ~ 1", data)
    ratio = 2 * (free.log_lik - small.log_lik)
    for fits in ((small, free), (free, small)):
        assert pcv.anova(*fits).loc[2, "Pr(>Chi)"] == pytest.approx(chi2.sf(ratio, 1) / 2)
    assert np.isnan(pcv.anova(large, free).loc[2, "Pr(>Chi)"])


def test_abbreviations_terms_and_known_dispersion(R):
    fit, new = glm("hwy ~ poly(displ, 2) + drv", "Gamma", cars), cars.iloc[[3, 50, 100]]
    assert fit.predict(new, type="resp", se=True).equals(fit.predict(new, "response", se_fit=True))
    code = """
        fit <- glm(formula = hwy ~ poly(displ, 2) + drv, family = "Gamma", data = cars)
        list(predict(fit, new, type = "terms"), capture.output(summary(fit, dispersion = 0.02)))
    """
    terms, lines = R(code, cars=cars, new=new)
    assert_close(fit.predict(new, "terms"), terms)
    assert str(fit.summary(dispersion=0.02)).strip() == "\n".join(lines).strip()


@pytest.mark.parametrize("function", [lm, glm])
def test_summary_counts_rows_with_missing_subset(R, function):
    data = cars.assign(cty=cars.cty.mask(cars.index % 40 == 1))
    fit = function("hwy ~ cty", data=data, subset="gappy > 2")
    lines = R(f"capture.output(summary({fit.call}))", data=data)
    assert "deleted due to missingness" in str(fit.summary())
    assert str(fit.summary()).strip() == "\n".join(lines).strip()


def test_formula_expands_dot():
    assert lm("hwy ~ .", cars[["hwy", "displ", "drv"]]).formula == "hwy ~ displ + drv"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.confint("disp"), "Did you mean 'displ'"),
        (lambda fit: fit.confint(2), "from 0 to 1"),
        (lambda fit: fit.confint(0.9), "parm must"),
        (lambda fit: fit.confint(level=95), "between 0 and 1"),
        (lambda fit: fit.predict(data=cars), "Pass newdata"),
        (lambda fit: fit.predict(type="terms", se=True), "not ported"),
        (lambda fit: fit.plot(0), "from 1 to 6"),
        (lambda fit: fit.plot(axes=create_axes(2)), "4 panels"),
        (lambda fit: fit.summary(dispersion=0), "above 0"),
        (lambda fit: pcv.anova(fit, test="Rao"), "not ported"),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(pcv.PybootError, match=message):
        call(glm("cty ~ displ", "poisson", cars))


def test_profiling_unconverged_fit_raises():
    with pytest.warns(pcv.PybootWarning, match="converge"):
        fit = glm("I(hwy > 25) ~ displ", "binomial", cars, maxit=1)
    with pytest.raises(pcv.PybootError, match="larger maxit"):
        fit.confint()


def test_anova_heading_expands_dot(R):
    data = wages[["wage", "age", "year", "maritl", "race", "education", "jobclass", "health", "health_ins"]]
    r_output = R("attr(anova(glm(wage ~ age, data = d), glm(wage ~ ., data = d)), 'heading')", d=data)
    assert pcv.anova(glm("wage ~ age", data=data), glm("wage ~ .", data=data)).heading == "\n".join(r_output)


@pytest.mark.parametrize(("name", "hint"), [("coef", "fit.coefficients"), ("hatvalues", r"glm_diag\(fit\).hatvalues")])
def test_r_accessor_attribute_error_has_hint(name, hint):
    with pytest.raises(AttributeError, match=hint):
        getattr(lm("hwy ~ displ", cars), name)
