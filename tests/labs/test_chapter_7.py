"""The non-linear modelling lab of An Introduction to Statistical Learning, against r_reference/labs/chapter_7.R."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import pyboot_cv as pcv
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("labs/chapter_7.json")
Wage = pcv.load_dataset("Wage")
GRID = {"age": np.arange(Wage["age"].min(), Wage["age"].max() + 1)}


def compute_bands(fit):
    predicted = fit.predict(GRID, se=True)
    return predicted[["fit"]].to_numpy() + np.outer(predicted["se_fit"], [0, 2, -2])


def read_term_plots(fit):
    """Draw the three terms, and return the heights of their curves and bands."""
    panels = pcv.plot_gam(fit, se=True, rugplot=False, axes=Figure().subplots(1, 3))
    curves = [[line.get_ydata() for line in panel.lines] for panel in panels[:2]]
    bars = [[segment[0, 1] for segment in collection.get_segments()] for collection in panels[2].collections]
    return np.hstack([*curves, bars]).T


def fit_polynomials_and_steps():
    quartic = pcv.lm("wage ~ poly(age, 4)", Wage)
    raw_quartic = pcv.lm("wage ~ poly(age, 4, raw = T)", Wage)
    degrees = [pcv.lm("wage ~ age", Wage), *(pcv.lm(t"wage ~ poly(age, {degree})", Wage) for degree in range(2, 6))]
    with_education = [pcv.lm(f"wage ~ education + {term}", Wage) for term in ("age", "poly(age, 2)", "poly(age, 3)")]
    logit = pcv.glm("I(wage > 250) ~ poly(age, 4)", "binomial", Wage)
    return {
        "quartic coefficients": quartic.summary().coefficients,
        "raw quartic coefficients": raw_quartic.summary().coefficients,
        "coefficients of powers": pcv.lm("wage ~ age + I(age^2) + I(age^3) + I(age^4)", Wage).coefficients,
        "coefficients of cbind": pcv.lm("wage ~ cbind(age, age^2, age^3, age^4)", Wage).coefficients,
        "quartic figure": compute_bands(quartic),
        "difference between bases": (quartic.predict(GRID) - raw_quartic.predict(GRID)).abs().max(),
        "anova of degrees": pcv.anova(*degrees),
        "quintic coefficients": degrees[4].summary().coefficients,
        "squared t statistic": degrees[4].summary().coefficients["t value"].iloc[2] ** 2,
        "anova with education": pcv.anova(*with_education),
        "logit figure": expit(compute_bands(logit)),
        "logit probabilities": logit.predict(GRID, type="response", se=True),
        "age intervals": pcv.cut(Wage["age"], 4).categories,
        "age interval counts": pcv.cut(Wage["age"], 4).value_counts(),
        "step function coefficients": pcv.lm("wage ~ cut(age, 4)", Wage).summary().coefficients,
    }


def fit_splines_and_local_regressions():
    with pytest.warns(pcv.PybootWarning, match="repeated values"):
        tuned = pcv.smooth_spline(Wage["age"], Wage["wage"], cv=True)
    local_fits = [pcv.loess("wage ~ age", Wage, span=span) for span in (0.2, 0.5)]
    return {
        "regression spline figure": compute_bands(pcv.lm("wage ~ bs(age, knots = c(25, 40, 60))", Wage)),
        "basis dimensions from knots": pcv.bs(Wage["age"], knots=[25, 40, 60]).shape,
        "basis dimensions from df": pcv.bs(Wage["age"], df=6).shape,
        "basis knots": pcv.bs(Wage["age"], df=6).knots,
        "natural spline figure": compute_bands(pcv.lm("wage ~ ns(age, df = 4)", Wage)),
        "smoothing spline df": tuned.df,
        "smoothing spline figure": np.column_stack([pcv.smooth_spline(Wage["age"], Wage["wage"], df=16).y, tuned.y]),
        "loess figure": np.column_stack([fit.predict(GRID) for fit in local_fits]),
    }


def fit_additive_models():
    without_year = pcv.gam("wage ~ s(age, 5) + education", data=Wage)
    linear_year = pcv.gam("wage ~ year + s(age, 5) + education", data=Wage)
    smooth_year = pcv.gam("wage ~ s(year, 4) + s(age, 5) + education", data=Wage)
    local = pcv.gam("wage ~ s(year, df = 4) + lo(age, span = 0.7) + education", data=Wage)
    high_earners = "I(wage > 250) ~ year + s(age, df = 5) + education"
    subset_fit = pcv.gam(high_earners, "binomial", Wage, subset='education != "1. < HS Grad"')
    surface = pcv.gam("wage ~ lo(year, age, span = 0.5) + education", data=Wage)
    return {
        "natural spline terms figure": read_term_plots(pcv.lm("wage ~ ns(year, 4) + ns(age, 5) + education", Wage)),
        "smoothing spline terms figure": read_term_plots(smooth_year),
        "anova of gams": pcv.anova(without_year, linear_year, smooth_year, test="F"),
        "gam summary": smooth_year.summary(),
        "gam predictions": linear_year.predict(Wage)[::50],
        "local terms figure": read_term_plots(local),
        "logit terms figure": read_term_plots(pcv.gam(high_earners, "binomial", Wage)),
        "high earners by education": pd.crosstab(Wage["education"], Wage["wage"] > 250),
        "logit subset terms figure": read_term_plots(subset_fit),
        "surface figure": surface.predict(type="terms")[::50],
    }


@pytest.fixture(scope="module")
def outputs():
    return fit_polynomials_and_steps() | fit_splines_and_local_regressions() | fit_additive_models()


@pytest.mark.parametrize("name", [name for name in RECORDED if name not in ("difference between bases", "gam summary")])
def test_output_matches_r(outputs, name):
    # Rounding in the search for spar limits the agreement of smoothing splines.
    has_search = "terms figure" in name or name.startswith(("gam", "smoothing"))
    assert_output_matches(outputs[name], RECORDED[name], *((1e-6, 1e-6) if has_search else ()))


def test_difference_between_bases_is_rounding_as_in_r(outputs):
    assert max(outputs["difference between bases"], *RECORDED["difference between bases"]["values"]) < 1e-9


def test_gam_summary_has_iteration_count_that_r_omits(outputs):
    lines = [line.replace("Iterations: NA", "Iterations: 2") for line in RECORDED["gam summary"]["printout"]]
    assert_output_matches(outputs["gam summary"], {"printout": lines})
