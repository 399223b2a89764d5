"""gam's formula terms, input validation, plots, and deliberate differences from R."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

import pyboot_cv as pcv
from tests.helpers import assert_close

Auto = pcv.load_dataset("Auto")


def create_axes(count):
    return Figure().subplots(1, count)


def test_settings_come_from_variables_and_templates():
    expected = pcv.gam("mpg ~ s(weight, 3) + lo(year, span = 0.8)", data=Auto).fitted_values
    s, lo = 3, 0.8
    assert_close(pcv.gam("mpg ~ s(df = s, x = weight) + lo(year, span = lo)", data=Auto).fitted_values, expected)
    fit = pcv.gam(t"mpg ~ s({Auto.weight}, {s}) + lo(year, span = {lo})", data=Auto)
    assert_close(fit.fitted_values, expected)


def test_dot_expands_around_smooth_terms():
    data = Auto[["mpg", "weight", "year"]].rename(columns={"weight": "kerb weight"})
    fit = pcv.gam("mpg ~ . - `kerb weight` + s(`kerb weight`) + lo(year) - lo(year)", data=data)
    assert list(fit.coefficients.index) == ["(Intercept)", "year", "s(`kerb weight`)"]
    assert_close(fit.deviance, pcv.gam("mpg ~ year + s(weight)", data=Auto).deviance)


def test_smooth_term_may_repeat_linear_term():
    fit = pcv.gam("mpg ~ weight + s(weight)", data=Auto)
    assert np.isnan(fit.coefficients["s(weight)"])
    assert_close(fit.predict(Auto), pcv.gam("mpg ~ s(weight)", data=Auto).predict(Auto))


def test_pickled_fit_predicts_and_incomplete_rows_get_nan():
    fit = pickle.loads(pickle.dumps(pcv.gam("mpg ~ s(weight) + lo(year)", data=Auto)))
    assert_close(fit.predict(Auto), fit.fitted_values, rtol=1e-5)
    assert fit.predict({"weight": [np.nan, 3000], "year": [75, 75]}).isna().tolist() == [True, False]
    assert fit.predict({"weight": [np.nan], "year": [75]}).isna().all()


def test_null_deviance_includes_offset():
    fit = pcv.gam("cylinders ~ s(weight) + offset(log(year))", "poisson", Auto)
    assert_close(fit.null_deviance, pcv.glm("cylinders ~ offset(log(year))", "poisson", Auto).deviance)


def test_bic_counts_nonlinear_degrees_of_freedom():
    fit = pcv.gam("mpg ~ s(weight)", data=Auto)
    assert_close(fit.bic - fit.aic, (np.log(392) - 2) * (3 + fit.nl_df.sum()))


def test_weighted_binomial_aic_is_that_of_glm():
    fits = [fit("I(mpg > 25) ~ year", "binomial", Auto, weights="cylinders") for fit in (pcv.gam, pcv.glm)]
    assert_close(fits[0].aic, fits[1].aic)


def test_anova_accepts_linear_model_after_gam():
    smooth, linear = pcv.gam("mpg ~ s(weight)", data=Auto), pcv.lm("mpg ~ weight", Auto)
    assert_close(pcv.anova(smooth, linear, test="F")["F"], pcv.anova(linear, smooth)["F"])


def test_warnings():
    with pytest.warns(pcv.PybootWarning, match="bf_maxit"):
        pcv.gam("mpg ~ s(weight) + s(displacement)", data=Auto, bf_maxit=2)
    with pytest.warns(pcv.PybootWarning, match="within maxit"):
        pcv.gam("I(mpg > 25) ~ s(weight)", "binomial", Auto, maxit=2)
    with pytest.warns(pcv.PybootWarning, match="extrapolated by a cubic for 1 row"):
        pcv.gam("mpg ~ lo(weight)", data=Auto).predict({"weight": [3000, 9000]})


def test_plot_draws_each_term_with_its_bands():
    fit = pcv.gam("mpg ~ s(weight) + factor(origin) + lo(year, acceleration) + year:weight", data=Auto)
    curve, levels, surface = fit.plot(se=True, residuals=True, axes=create_axes(3))
    expected = fit.predict(type="terms", se_fit=True).set_axis(Auto.weight).groupby(level=0).first()
    assert_close(curve.lines[0].get_xdata(), expected.index)
    assert_close(curve.lines[0].get_ydata(), expected["fit", "s(weight)"])
    assert_close(curve.lines[2].get_ydata(), expected["fit", "s(weight)"] + 2 * expected["se_fit", "s(weight)"])
    assert [label.get_text() for label in levels.get_xticklabels()] == ["1", "2", "3"]
    assert (surface.get_xlabel(), surface.get_ylabel()) == ("year", "acceleration")
    with pytest.raises(pcv.PybootError, match="terms that can be drawn"):
        fit.plot(terms="weight")


@pytest.mark.parametrize(
    ("terms", "arguments", "message"),
    [
        ("s(weight, k = 5)", {}, "'k'.*mgcv"),
        ("s(weight, bs = 'cr')", {}, "'bs'.*mgcv"),
        ("te(weight, year)", {}, "belongs to mgcv"),
        ("s(weight, year)", {}, "df must be one number"),
        ("s(weight)", {"method": "REML"}, "mgcv"),
        ("s(weight)", {"bf_maxit": 0}, "bf_maxit"),
        ("s(weight, 0.5)", {}, "df must be 1 or more"),
        ("s(weight, spar = 3)", {}, "spar must be between"),
        ("s()", {}, "one predictor"),
        ("s(wieght)", {}, "Did you mean 'weight'"),
        ("s(log(year - 70))", {}, r"s\(log\(year - 70\)\) is infinite"),
        ("s(weight)", {"family": Auto}, r"Write gam\(formula, data=data\)"),
        ("s(name)", {}, "one numeric column"),
        ("s(origin)", {}, "at least 4 distinct values"),
        ("s(weight):year", {}, "interaction"),
        ("I(2 * s(weight))", {}, "smooth term of gam"),
        ("s(weight) - 1", {}, "needs an intercept"),
        ("s(weight) + lo(weight)", {}, "same predictors"),
        ("lo(weight, 0.3)", {}, "name the arguments span"),
        ("lo(weight, year, horsepower)", {}, "one or two predictors"),
        ("lo(weight, span = 0)", {}, "span must be"),
        ("lo(weight, degree = 3)", {}, "degree is 3"),
        ("lo(origin)", {}, r"lo\(origin\): span=0.5 puts 1 of the 3 points"),
        ("s(weight)", {"family": "binomial"}, "mpg must be"),
    ],
)
def test_invalid_input_raises(terms, arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.gam(f"mpg ~ {terms}", data=Auto, **arguments)


def test_standard_errors_of_new_rows_raise():
    with pytest.raises(pcv.PybootError, match="only for its fitted rows"):
        pcv.gam("mpg ~ s(weight)", data=Auto).predict(Auto, se_fit=True)


def test_unattainable_df_warns():
    # 6 distinct values allow 5 degrees of freedom beside the intercept.
    with pytest.warns(pcv.PybootWarning, match=r"df=9 is not attainable, so s\(carb, 9\) has 5 degrees"):
        pcv.gam("mpg ~ s(carb, 9)", data=pcv.load_dataset("mtcars"))
