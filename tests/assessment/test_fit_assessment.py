"""vif against car's recorded results, aictab against its formulas, and contrasts against live R."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pyboot_cv as pcv
from tests.helpers import assert_close
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("assessment.json")
CARSEATS, MTCARS = map(pcv.load_dataset, ("Carseats", "mtcars"))
VIF_FITS = {
    "weighted": lambda: pcv.lm("mpg ~ wt + hp + disp", MTCARS, weights="qsec"),
    "generalised": lambda: pcv.lm("Sales ~ Price + ShelveLoc * US + poly(Age, 2)", CARSEATS),
    "binomial": lambda: pcv.glm("default ~ .", "binomial", pcv.load_dataset("Default")),
    "negative binomial": lambda: pcv.glm_nb("Population ~ Price + Sales", CARSEATS),
}


@pytest.mark.parametrize("name", VIF_FITS)
def test_vif_matches_car(name):
    assert_output_matches(pcv.vif(VIF_FITS[name]()), RECORDED[f"vif {name}"])


def test_vif_without_intercept_warns_and_matches_car():
    with pytest.warns(pcv.PybootWarning, match="no intercept"):
        assert_output_matches(pcv.vif(pcv.lm("mpg ~ wt + hp - 1", MTCARS)), RECORDED["vif no intercept"])


def test_vif_accepts_statsmodels_fit():
    formula = "Sales ~ ShelveLoc + Price + Age"
    pd.testing.assert_frame_equal(pcv.vif(smf.ols(formula, CARSEATS).fit()), pcv.vif(pcv.lm(formula, CARSEATS)))


@pytest.mark.parametrize(
    ("formula", "message"), [("mpg ~ wt", "at least 2 terms"), ("mpg ~ wt + I(2 * wt)", "aliased")]
)
def test_vif_of_unsuitable_fit_raises(formula, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.vif(pcv.lm(formula, MTCARS))


def test_aictab_follows_gaussian_likelihood():
    fits = {terms: pcv.lm(f"mpg ~ {terms}", MTCARS) for terms in ("wt", "wt * hp", "wt + hp")}
    parameter_counts = np.array([3, 5, 4])
    log_likelihoods = -16 * (np.log(2 * np.pi * np.array([fit.deviance for fit in fits.values()]) / 32) + 1)
    aicc = -2 * log_likelihoods + 2 * parameter_counts * 32 / (32 - parameter_counts - 1)
    weights = np.exp(-aicc / 2) / np.exp(-aicc / 2).sum()
    cumulative = [1, weights[1], weights[1] + weights[2]]
    expected = [parameter_counts, aicc, aicc - aicc[1], weights / weights[1], weights, log_likelihoods, cumulative]
    table = pcv.aictab(fits, sort=False)
    assert list(table) == ["K", "AICc", "Delta_AICc", "ModelLik", "AICcWt", "LL", "Cum.Wt"]
    assert_close(table.T, expected)
    assert str(pcv.aictab(fits)).splitlines() == [
        "",
        "Model selection based on AICc:",
        "",
        "        K   AICc Delta_AICc AICcWt Cum.Wt     LL",
        "wt * hp 5 147.92       0.00   0.99   0.99 -67.81",
        "wt + hp 4 158.13      10.22   0.01   1.00 -74.33",
        "wt      3 166.89      18.97   0.00   1.00 -80.01",
    ]


def test_aictab_options_follow_their_formulas():
    fits = [pcv.glm(formula, "poisson", MTCARS) for formula in ("carb ~ hp", "carb ~ 1")]
    table = pcv.aictab(fits, second_ord=False)
    assert table["AIC"].to_dict() == pytest.approx({"Mod1": fits[0].aic, "Mod2": fits[1].aic})
    table = pcv.aictab(fits, ["hp", "null"], c_hat=2, nobs=10)
    assert table.loc["hp", "QAICc"] == pytest.approx(-fits[0].log_lik + 2 * 3 + 2 * 3 * 4 / (10 - 3 - 1))
    assert str(table).splitlines()[1:3] == ["Model selection based on QAICc:", "(c-hat estimate = 2)"]


@pytest.mark.parametrize(
    ("formula", "fit_arguments", "arguments", "message"),
    [
        ("log(carb) ~ wt", {}, {}, "Model 'Mod2': Its response"),
        ("carb ~ wt", {"subset": "cyl > 4"}, {}, "21 rows"),
        ("carb ~ wt", {"family": "quasipoisson"}, {}, "has no likelihood"),
        ("carb ~ wt", {}, {"c_hat": 2}, "c_hat applies to binomial and Poisson"),
        ("carb ~ wt", {}, {"modnames": ["a", "a"]}, "2 different names"),
        ("carb ~ wt", {}, {"nobs": 3}, "weights are undefined"),
    ],
)
def test_aictab_of_incomparable_fits_raises(formula, fit_arguments, arguments, message):
    fits = [pcv.lm("carb ~ hp", MTCARS), pcv.glm(formula, data=MTCARS, **fit_arguments)]
    with pytest.raises(pcv.PybootError, match=message):
        pcv.aictab(fits, **arguments)


@pytest.mark.parametrize(
    ("x", "name", "code"),
    [
        (["b", "C", "a"], None, "contrasts(factor(c('b', 'C', 'a'), c('a', 'b', 'C')))"),
        ([True, True], None, "contrasts(c(TRUE, TRUE))"),
        (pd.Categorical([1], range(5), ordered=True), None, "contrasts(ordered(1, 0:4))"),
        (["a", "b", "c"], "contr.sum", "contr.sum(3)"),
    ],
)
def test_contrasts_match_r(R, x, name, code):
    values, column_names = R(f"m <- {code}; list(c(m), if (is.null(colnames(m))) c('1', '2') else colnames(m))")
    matrix = pcv.contrasts(x, name)
    assert list(matrix) == list(column_names)
    assert_close(np.ravel(matrix, "F"), values, atol=1e-15)


def test_contrasts_of_numbers_raise():
    with pytest.raises(pcv.PybootError, match="only a factor has contrasts"):
        pcv.contrasts([1, 2, 3])
