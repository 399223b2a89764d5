"""loess against the output that r_reference/record_gam.R recorded, and on invalid input."""

import pickle

import numpy as np
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("recorded_gam.json")
Auto = pcv.load_dataset("Auto")
incomplete = Auto.assign(weight=Auto.weight.mask(Auto.index.isin([2, 49])))
SHOWN_ROWS = slice(0, 300, 20)
CASES = {
    "default": ("mpg ~ weight", {}),
    "linear": ("mpg ~ horsepower", {"span": 0.3, "degree": 1}),
    "wide": ("mpg ~ log(weight)", {"span": 1.5}),
    "weighted": ("mpg ~ weight", {"data": incomplete, "weights": "cylinders"}),
    "surface": ("mpg ~ weight + year", {"span": 0.4}),
    "unscaled": ("mpg ~ acceleration + year + horsepower", {"degree": 1, "normalize": False}),
}


@pytest.mark.parametrize("name", CASES)
def test_fit_matches_r(name):
    formula, arguments = CASES[name]
    fit = pcv.loess(formula, **{"data": Auto} | arguments)
    new_rows = Auto.iloc[SHOWN_ROWS].assign(weight=lambda rows: rows.weight * 1.2 + 0.5)
    outputs = {
        "summary": fit.summary(),
        "statistics": [fit.s, fit.enp, fit.trace_hat, fit.one_delta, fit.two_delta],
        "residuals": fit.residuals().iloc[SHOWN_ROWS],
        "new": fit.predict(new_rows, se=True),
    }
    for output, actual in outputs.items():
        assert_output_matches(actual, RECORDED[f"loess {name} {output}"])


@pytest.mark.parametrize("degree", [1, 2])
def test_polynomial_of_local_degree_is_reproduced(degree):
    x = np.random.default_rng(1).uniform(0, 5, 80)
    fit = pcv.loess("y ~ x", {"x": x, "y": (x + 1) ** degree}, span=0.3, degree=degree)
    assert_close(fit.predict({"x": [1.5, 4]}), [2.5**degree, 5**degree])


def test_rows_that_are_incomplete_or_out_of_range_get_nan():
    fit = pcv.loess("mpg ~ weight", Auto)
    assert fit.predict({"weight": [np.nan, 10, 9000]}, se=True)[["fit", "se_fit"]].isna().all(axis=None)


@pytest.mark.parametrize("terms", ["weight * year", "weight:year", "weight + I(year > 75) - 1"])
def test_formula_supplies_only_its_variables_as_in_r(R, terms):
    expected = R("predict(loess(as.formula(formula), Auto, degree = 1), Auto)", formula=f"mpg ~ {terms}", Auto=Auto)
    assert_close(pcv.loess(f"mpg ~ {terms}", Auto, degree=1).predict(Auto), expected)


def test_array_holds_values_of_terms_as_in_r(R):
    fit, values = pcv.loess("mpg ~ log(weight)", Auto), np.array([7.5, 8.0])
    expected = R("predict(loess(mpg ~ log(weight), Auto), values)", Auto=Auto, values=values)
    assert_close(fit.predict(values), expected)
    assert_close(fit.predict(list(values)), expected)
    assert_close(fit.predict(Auto.weight), fit.fitted_values)


@pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + z"])
@pytest.mark.parametrize("seed", range(4))
def test_neighbourhood_of_four_rows_matches_r(R, formula, seed):
    """Below five neighbours, the k-d tree also divides cells of one row."""
    data = dict(zip("xyz", np.random.default_rng(seed).normal(size=(3, 15)), strict=True))
    expected = R("fitted(loess(as.formula(formula), data, span = 0.3, degree = 1))", formula=formula, data=data)
    assert_close(pcv.loess(formula, data, span=0.3, degree=1).fitted_values, expected)


def test_template_formula_survives_pickling():
    divisor = 1000
    fit = pickle.loads(pickle.dumps(pcv.loess(t"mpg ~ I(weight / {divisor})", Auto)))
    assert_close(fit.predict(Auto), pcv.loess("mpg ~ weight", Auto).fitted_values)


def test_plot_draws_fitted_curve():
    from matplotlib.figure import Figure

    fit = pcv.loess("mpg ~ weight", Auto)
    x, y = fit.plot(Figure().add_subplot()).lines[-1].get_data()
    assert_close(y, fit.predict({"weight": x.ravel()}))


def test_rank_deficient_neighbourhood_warns():
    with pytest.warns(pcv.PybootWarning, match="pseudoinverse"):
        pcv.loess("mpg ~ year", Auto, span=0.25)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("mpg ~ weight", {"span": 0}, "span must be a number above 0"),
        ("mpg ~ weight", {"span": 0.005}, "puts 1 of the 392 points"),
        ("mpg ~ cylinders", {"span": 0.1}, "zero width"),
        ("mpg ~ weight", {"degree": 3}, "degree is 3"),
        ("mpg ~ weight", {"family": "symmetric"}, "not ported"),
        ("mpg ~ name", {}, "must be numeric"),
        ("name ~ weight", {}, "must be numeric"),
        ("mpg ~ weight + offset(year)", {}, "offset"),
        ("mpg ~ 1", {}, "1 to 4 predictors"),
        ("mpg ~ . - name", {}, "1 to 4 predictors"),
        ("mpg ~ I(0 * weight)", {}, "constant"),
        ("mpg ~ weight + I(1 * (year > 81))", {}, "cannot be normalised"),
    ],
)
def test_invalid_input_raises(formula, arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.loess(formula, Auto, **arguments)
