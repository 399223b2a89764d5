"""The interfaces of glmnet: arguments, predictions, the printout, the plot and errors."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy
from numpy.testing import assert_allclose

import pyboot_cv as pcv
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

MTCARS = pcv.load_dataset("mtcars")
X, Y = MTCARS[["cyl", "disp", "drat", "wt", "qsec"]], MTCARS["mpg"]
TERMS = " + ".join(X)


def test_printout_matches_r():
    x, y = X, Y
    recorded = load_recorded_outputs("recorded_glmnet.json")["glmnet printout"]
    assert_output_matches(pcv.glmnet(x, y, alpha=0.5, nlambda=20), recorded)


@pytest.mark.parametrize(
    "convert", [np.asarray, np.asfortranarray, pl.from_pandas, scipy.sparse.csr_array, lambda x: x.to_numpy().tolist()]
)
def test_matrix_types_give_same_fit(convert):
    expected = pcv.glmnet(f"mpg ~ {TERMS}", MTCARS).predict(MTCARS, s=0.5)
    assert_allclose(pcv.glmnet(convert(X), list(Y)).predict(convert(X), s=0.5), expected, 1e-12)


def test_formula_accepts_template_and_row_expressions():
    degree, subset = 2, MTCARS["carb"] < 6
    fit = pcv.glmnet(
        t"hp ~ poly(wt, {degree}) + offset(log(cyl))", MTCARS, "poisson", weights="gear", subset="carb < 6"
    )
    x, offset = pcv.model_matrix("~ poly(wt, 2) - 1", MTCARS), np.log(MTCARS["cyl"])
    expected = pcv.glmnet(x, MTCARS["hp"], "poisson", weights=MTCARS["gear"], offset=offset, subset=subset)
    assert_allclose(fit.predict(MTCARS, 0.1), expected.predict(x, 0.1, newoffset=offset), 1e-10)
    assert_allclose(expected.predict(s=0.1), fit.predict(MTCARS[subset], 0.1), 1e-10)
    with pytest.raises(pcv.PybootError, match="Pass newoffset"):
        expected.predict(x)


def test_formula_sets_default_intercept():
    assert not pcv.glmnet("mpg ~ wt + hp - 1", MTCARS).a0.any()
    assert pcv.glmnet("mpg ~ wt + hp - 1", MTCARS, intercept=True).a0.all()


def test_count_response_has_events_first_only_in_formula():
    expected = pcv.glmnet(X, MTCARS[["gear", "carb"]], "binomial").coef()
    assert_allclose(pcv.glmnet(f"cbind(carb, gear) ~ {TERMS}", MTCARS, "binomial").coef(), expected, 1e-10)


def test_new_columns_are_matched_by_name():
    fit = pcv.glmnet(X, Y)
    expected = fit.predict(X, s=1)
    pd.testing.assert_series_equal(fit.predict(MTCARS.iloc[:, ::-1], s=1), expected)
    assert_allclose([fit.predict(X.iloc[3], s=1), fit.predict(X.to_numpy()[3], s=1)], expected.iloc[3])
    assert list(fit.predict(X, s=[2, 1]).columns) == [2, 1]
    with pytest.raises(pcv.PybootError, match="no column 'wt'"):
        fit.predict(X.rename(columns={"wt": "weight"}))
    with pytest.raises(pcv.PybootError, match="has 11 columns, but the fit has 5"):
        fit.predict(MTCARS.to_numpy())


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [1, 2], pd.Categorical([30, 10], [30, 10])])
def test_class_predictions_are_labels_of_response(labels):
    y = pd.Series(labels).take(MTCARS["vs"]).set_axis(X.index)
    fit = pcv.glmnet(X, y, "binomial")
    is_event = fit.predict(X, 0.05, "response") > 0.5
    assert fit.predict(X, 0.05, "class").tolist() == [labels[int(flag)] for flag in is_event]
    assert (fit.predict(X, 0.05, "class") == y.astype(object)).mean() > 0.8


def test_nonzero_indices_and_named_penalty_factors():
    fit = pcv.glmnet(X, Y, penalty_factor={"qsec": 0, "cyl": np.inf})
    assert fit.predict(s=100, type="nonzero").tolist() == [4]
    assert not fit.beta.loc["cyl"].any()


def test_missing_value_matters_only_with_nonzero_coefficient():
    fit = pcv.glmnet(X, Y, lambda_=[3, 0.01])
    assert (fit.beta.loc["qsec"] != 0).tolist() == [False, True]
    expected = fit.predict(X)
    expected[0.01] = np.nan
    pd.testing.assert_frame_equal(fit.predict(X.assign(qsec=np.nan)), expected)


def test_exact_refits_between_lambdas():
    fit = pcv.glmnet(X, Y, lambda_=[5, 0.1], thresh=1e-20)
    assert_allclose(fit.coef(0, exact=True), pcv.lm(f"mpg ~ {TERMS}", MTCARS).coefficients, 1e-6)
    assert_allclose(fit.coef(2.55), fit.coef().mean(axis=1))
    with pytest.raises(pcv.PybootError, match="x is not the matrix that was fitted"):
        fit.coef(0, exact=True, x=X.iloc[1:], y=Y.iloc[1:])


def test_fit_is_independent_of_later_edits_and_pickles():
    x, y = X.to_numpy(copy=True), Y.to_numpy(copy=True)
    fit = pcv.glmnet(x, y)
    expected = fit.predict(s=0.123, exact=True)
    x[:], y[:] = 0, 0
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(s=0.123, exact=True), expected)


def test_plot_draws_each_nonzero_path():
    fit = pcv.glmnet(X, Y, penalty_factor={"cyl": np.inf})
    ax = fit.plot(label=True)
    assert [line.get_label() for line in ax.lines] == list(X)[1:]
    assert_allclose(ax.lines[2].get_xydata().T, [-np.log(fit.lambda_), fit.beta.loc["wt"]])
    assert_allclose(fit.plot("norm").lines[0].get_xdata(), fit.beta.abs().sum())
    plt.close("all")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X.assign(wt=X["wt"].mask(X["wt"] > 5.4))}, r"missing or infinite values in 1 row .* the column wt"),
        ({"x": X.assign(wt=np.inf)}, "missing or infinite"),
        ({"x": X[["wt"]]}, "2 or more predictor columns"),
        ({"x": X * 0}, "Every column of x is constant"),
        ({"x": X.assign(name="a")}, "'name' holds labels"),
        ({"y": Y.mask(Y > 33)}, "missing in 1 row"),
        ({"y": Y.iloc[1:]}, "y has 31 values, but x has 32 rows"),
        ({"y": Y.sort_values()}, "another order"),
        ({"y": Y * 0 + 0.1}, "response is constant"),
        ({"y": Y * 0 + 3, "family": "poisson"}, "response is constant"),
        ({"y": -Y, "family": "poisson"}, "0 or more"),
        ({"y": Y > 33, "family": "binomial"}, "fewer than 2 training rows"),
        ({"y": Y > 0, "family": "binomial"}, "needs 2 classes"),
        ({"y": MTCARS["cyl"], "family": "binomial"}, "needs 2 classes, but the response y has 3"),
        ({"y": np.where(Y > 20, "a", "b")}, "pass family='binomial'"),
        ({"y": None}, "either a matrix x and a response y, or a formula"),
        ({"family": "multinomial"}, "not ported"),
        ({"family": pcv.families.poisson()}, "must be the string"),
        ({"alpha": 2}, "alpha must be a number from 0"),
        ({"lambda_": [1, -1]}, "each 0 or more"),
        ({"lambda_min_ratio": 1}, "between 0 and 1"),
        ({"weights": -Y}, "0 or more"),
        ({"penalty_factor": [1, 1]}, "each of the 5 columns"),
        ({"penalty_factor": [0] * 5}, "Make one of them positive"),
        ({"penalty_factor": {"weight": 0}}, "names 'weight'"),
        ({"lower_limits": 0}, "not ported"),
    ],
)
def test_invalid_input_raises(arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.glmnet(**{"x": X, "y": Y} | arguments)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("I(1e200 * mpg) ~ wt + hp", "gaussian", "variance overflows"),
        ("carb ~ wt + hp + offset(10 * disp)", "poisson", "offset must be on the link scale"),
        ("am ~ wt + hp + offset(10 * disp)", "binomial", "offset must be on the link scale"),
    ],
)
def test_overflow_raises(formula, family, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.glmnet(formula, data=pcv.load_dataset("mtcars"), family=family)
