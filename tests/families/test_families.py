"""The quasi and Tweedie families against R's, and every density against scipy's."""

import pickle

import numpy as np
import pytest
from scipy import stats

import pyboot_cv as pcv
from pyboot_cv import families
from tests.helpers import assert_close

cars = pcv.load_dataset("mpg").assign(
    excess=lambda d: (d.hwy - d.cty - 4).clip(lower=0) * 1.5, proportion=lambda d: ((d.cty - 10) / 15).clip(0, 1)
)


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("hwy", families.quasi()),
        ("hwy", families.quasi("inverse")),
        ("proportion", families.quasi("logit", "mu(1-mu)")),
        ("excess", families.quasi("log", "mu")),
        ("hwy", families.quasi("log", "mu^2")),
        ("hwy", families.quasi(families.power(1 / 3), "mu^2")),
        ("hwy", families.quasi("sqrt", "mu^3")),
        ("cty", families.poisson(families.power(0.25))),
        ("excess", families.tweedie(1.3, 0)),
        ("excess", families.tweedie(1, 0.5)),
        ("excess", families.tweedie(2, 0)),
        ("I(hwy - 20)", families.tweedie()),
        ("hwy", families.tweedie(1.5)),
        ("hwy", families.tweedie(3.5, -1)),
        ("hwy", families.tweedie(-1, 1)),
    ],
    ids=str,
)
def test_fit_and_cv_match_r(R, response, family):
    if not R("requireNamespace(package, quietly = TRUE)", package=family.r_package):
        pytest.skip(f"needs R's {family.r_package}")
    formula = f"{response} ~ displ + drv"
    code = f"""
        fit <- glm({formula}, {family.r_code}, cars, cyl)
        set.seed(2, sample.kind = "Rejection")
        delta <- boot::cv.glm(cars, fit, K = 6)$delta
        list(coef(summary(fit)), capture.output(summary(fit)), capture.output(anova(fit)), delta)
    """
    table, lines, deviances, delta = R(code, cars=cars)
    fit = pcv.glm(formula, pickle.loads(pickle.dumps(family)), cars, weights="cyl")
    assert fit.family == family
    assert_close(fit.summary().coefficients, table, 1e-6)
    assert (
        str(fit.summary()).partition("Coefficients")[2].strip() == "\n".join(lines).partition("Coefficients")[2].strip()
    )
    assert str(pcv.anova(fit)).split("\n") == list(deviances)
    assert_close(pcv.cv_glm(cars, fit, K=6, seed=2).delta, delta)


def test_squared_variance_with_zero_responses_matches_r(R):
    data = cars.assign(excess=(cars.hwy - cars.cty - 3).clip(lower=0))
    with pytest.warns(pcv.PybootWarning, match="has zeros"):
        fit = pcv.glm("excess ~ displ + drv", families.quasi("log", "mu^2"), data)
    expected = R("f <- glm(excess ~ displ + drv, quasi('log', 'mu^2'), data); c(coef(f), deviance(f))", data=data)
    assert_close([*fit.coefficients, fit.deviance], expected)
    assert_close(fit.confint(), pcv.glm("excess ~ displ + drv", families.tweedie(2, 0), data).confint(), 1e-3)


def test_log_density_broadcasts_over_folds():
    y, weights = np.array([1.0, 4.0, 2.0]), np.array([1.0, 2.0, 3.0])
    mu, column = np.array([[1.5, 3.0, 2.5], [0.5, 6.0, 1.0]]), np.array([[0.5], [2.0]])
    for family, expected in [
        (families.gaussian(), stats.norm.logpdf(y, mu, np.sqrt(column / weights))),
        (families.poisson(), weights * stats.poisson.logpmf(y, mu)),
        (families.Gamma(), weights * stats.gamma.logpdf(y, 1 / column, scale=mu * column)),
        (families.inverse_gaussian(), weights * stats.invgauss.logpdf(y, mu * column, scale=1 / column)),
        (
            families.negative_binomial(1).with_theta(column),
            weights * stats.nbinom.logpmf(y, column, column / (column + mu)),
        ),
    ]:
        assert_close(family.log_density(y, mu, weights, column), expected)
    trials, probabilities = np.array([4.0, 4.0, 5.0]), mu / 10
    expected, binomial = stats.binom.logpmf(y, trials, probabilities), families.binomial()
    assert_close(binomial.log_density(y / trials, probabilities, weights * trials, trials=trials), weights * expected)
    assert_close(binomial.log_density(y / trials, probabilities, trials), expected)
    assert_close(binomial.log_density(np.ones(3), probabilities, weights / 10), weights / 10 * np.log(probabilities))


def test_mirrored_link_models_complementary_outcome():
    family, eta = families.binomial("cloglog"), np.linspace(-2, 2, 5)
    mirrored = family.mirror()
    assert_close(mirrored.link.inverse(eta), np.exp(-np.exp(-eta)))
    assert (mirrored.link.is_mirrored, mirrored.r_code, mirrored.mirror()) == (True, family.r_code, family)
    assert families.quasibinomial().mirror() == families.quasibinomial()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: families.quasi(variance="mu^1.5"), "tweedie"),
        (lambda: families.quasi(link="logs"), "link must be one of"),
        (lambda: families.tweedie("1.5"), "var_power must be a finite number"),
        (lambda: families.tweedie(1.5, link="log"), "link_power"),
        (lambda: families.power(-1), "silently takes the log"),
        (lambda: pcv.glm("hwy ~ displ", "tweedie", cars), "needs its powers"),
        (lambda: pcv.glm("excess ~ displ", families.tweedie(2.5, 0), cars), "above 0"),
        (lambda: pcv.glm("I(-hwy) ~ displ", families.tweedie(1.5, 0), cars), "0 or more"),
        (lambda: pcv.glm("cbind(hwy, cty - hwy) ~ displ", "binomial", cars), "failures"),
    ],
)
def test_invalid_family_or_response_raises(call, message):
    with pytest.raises(pcv.PybootError, match=message):
        call()
