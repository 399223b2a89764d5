"""lda and qda against live MASS, against refits, and on invalid input."""

import pickle

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from pyboot_cv.models.classifier.solution import select_max_columns
from tests.helpers import assert_close
from tests.recorded_outputs import normalize_printout

METHODS = pytest.mark.parametrize("method", ["lda", "qda"])
FORMULAS = ["y ~ x1", "y ~ x1 + x2", "y ~ .", "y ~ x1 * g + log(abs(x2))", "y ~ poly(x1, 2) + x3"]


def simulate_classes(seed):
    """Two to five unbalanced classes, with correlated predictors of different scales and a few missing values."""
    rng = np.random.default_rng(seed)
    class_count, row_count = 2 + seed % 4, rng.integers(250, 400)
    codes = rng.choice(class_count, row_count, p=rng.dirichlet(np.full(class_count, 20)))
    x = (rng.normal(size=(row_count, 3)) + rng.normal(size=(class_count, 3))[codes]) @ rng.normal(size=(3, 3))
    data = pd.DataFrame(x * [1, 300, 0.1] + [0, 1e4, 0], columns=["x1", "x2", "x3"])
    data.loc[rng.choice(row_count, 3), "x2"] = np.nan
    labels = pd.Categorical.from_codes(codes, list("edcba")[:class_count])
    return data.assign(g=pd.Categorical(rng.choice(["u", "v", "w"], row_count)), y=labels)


@METHODS
@pytest.mark.parametrize("seed", range(20))
def test_fit_and_predictions_match_mass(R, method, seed):
    data, formula = simulate_classes(seed), FORMULAS[seed % len(FORMULAS)]
    weights = np.arange(1, data["y"].nunique() + 1)
    prior = (weights / weights.sum()).round(7) if seed % 3 == 0 else None
    prior_code = "" if prior is None else f", prior = c({', '.join(map(str, prior))})"
    call = f"{method}({formula}, data = data{prior_code}, subset = x3 < 0.3"
    printout, scaling, posterior, classes, loo_posterior, loo_classes, next_uniform = R(
        f"""
        lda <- MASS::lda; qda <- MASS::qda; set.seed(1)
        fit <- {call}); loo <- {call}, CV = TRUE); prediction <- predict(fit, na.omit(data))
        list(capture.output(fit), c(fit$scaling), c(prediction$posterior), as.character(prediction$class),
             c(loo$posterior), as.character(loo$class), runif(1))
        """,
        data=data,
    )
    pcv.set_seed(1)
    fit = getattr(pcv, method)(formula, data, prior=prior, subset="x3 < 0.3")
    loo = getattr(pcv, method)(formula, data, prior=prior, subset="x3 < 0.3", cv=True)
    expected_scaling = np.reshape(scaling, fit.scaling.shape, order="F")
    expected_printout, signs = normalize_printout("\n".join(printout)), 1
    if method == "lda" and len(fit.classes) > 2:
        # The class means are rank deficient, so rounding error can decide the sign of a discriminant.
        signs = np.sign(fit.scaling.iloc[0] * expected_scaling[0])
        assert str(fit).replace("-", "").split() == expected_printout.replace("-", "").split()
    else:
        assert normalize_printout(str(fit)) == expected_printout
    assert_close(fit.scaling * signs, expected_scaling, atol=1e-12)
    assert_close(np.ravel(fit.predict(data.dropna(), "posterior"), "F"), posterior, 1e-7)
    assert list(fit.predict(data.dropna())) == list(classes)
    assert_close(np.ravel(loo.posterior, "F"), loo_posterior, 1e-7)
    assert list(loo.class_) == list(loo_classes)
    assert pcv.runif(1)[0] == next_uniform[0]


def test_prediction_prior_and_dimen_match_mass(R):
    data, prior = simulate_classes(2).dropna(), [0.1, 0.2, 0.3, 0.4]
    code = "p <- predict(MASS::lda(y ~ ., data), data, prior = prior, dimen = 2); list(c(p$x), c(p$posterior))"
    fit = pcv.lda("y ~ .", data)
    for type, expected in zip(["x", "posterior"], R(code, data=data, prior=prior), strict=True):
        assert_close(np.abs(np.ravel(fit.predict(type=type, prior=prior, dimen=2), "F")), np.abs(expected))


def test_ties_and_their_draws_match_max_col(R):
    values = np.random.default_rng(0).choice([0, 1e-7, 0.3, 0.300002, 0.300004, 0.5], (500, 5))
    expected, next_uniform = R("set.seed(1); list(max.col(matrix(values, 500)), runif(1))", values=values.ravel("F"))
    pcv.set_seed(1)
    assert list(select_max_columns(values) + 1) == list(expected)
    assert pcv.runif(1)[0] == next_uniform[0]


def test_collinear_columns_warn_and_predict_as_without_them():
    data = simulate_classes(1)
    with pytest.warns(pcv.PybootWarning, match="collinear"):
        fit = pcv.lda("y ~ x1 + x3 + I(x1 + x3)", data)
    assert_close(fit.predict(type="posterior"), pcv.lda("y ~ x1 + x3", data).predict(type="posterior"))


@METHODS
def test_posterior_does_not_depend_on_units(method):
    data, fit_model = simulate_classes(1), getattr(pcv, method)
    rescaled = fit_model("y ~ I(x1 / 1e9) + I(x3 + 1e4)", data)
    assert_close(rescaled.predict(type="posterior"), fit_model("y ~ x1 + x3", data).predict(type="posterior"), 1e-7)


@METHODS
def test_incomplete_new_row_predicts_nan(method):
    fit = getattr(pcv, method)("y ~ x1", simulate_classes(1))
    newdata = pd.DataFrame({"x1": [1, np.nan]}, ["complete", "incomplete"])
    assert fit.predict(newdata).isna().to_dict() == {"complete": False, "incomplete": True}
    assert fit.predict(newdata, "posterior").loc["incomplete"].isna().all()


@pytest.mark.parametrize(
    "labels", [[3, 10], [False, True], [0.5, 1.5], ["a", "b"], pd.Categorical([7, 2], [7, 5, 2])], ids=str
)
def test_predicted_labels_have_type_of_response(labels):
    data = pd.DataFrame({"x": [0, 1, 2, 10, 11, 12], "y": pd.Series(labels).repeat(3).array})
    assert list(map(repr, pcv.lda("y ~ x", data).predict().tolist())) == list(map(repr, data["y"].tolist()))


def test_labelled_prior_is_matched_by_label():
    data = simulate_classes(0)
    for prior in ({"d": 0.9, "e": 0.1}, pd.Series({"d": 0.9, "e": 0.1})):
        assert pcv.lda("y ~ x1", data, prior=prior).prior.to_dict() == {"e": 0.1, "d": 0.9}


def test_prior_may_cover_level_without_rows():
    fit = pcv.lda("y ~ x1", simulate_classes(1), prior=[0.3, 0, 0.7], subset="y != 'd'")
    assert fit.prior.to_dict() == {"e": 0.3, "c": 0.7}


def test_t_string_fit_survives_pickling():
    data, degree, transform = simulate_classes(1), 2, np.tanh
    fit = pickle.loads(pickle.dumps(pcv.qda(t"y ~ poly(x1, {degree}) + {transform}(x3)", data)))
    expected = pcv.qda("y ~ x1 + I(x1^2) + z", data.assign(z=np.tanh(data["x3"]))).predict(type="posterior")
    assert_close(fit.predict(data, "posterior"), expected, 1e-7)


def test_leave_one_out_is_nan_for_only_row_of_class():
    data = pd.DataFrame({"x": [0, 1, 3, 10, 11, 13, 5], "y": list("aaabbbc")})
    with pytest.warns(pcv.PybootWarning, match=r"NaN for 1 row \(6\)"):
        result = pcv.lda("y ~ x", data, cv=True)
    assert result.class_.isna().tolist() == [False] * 6 + [True]


def test_plot_shows_each_class_for_each_pair_of_discriminants():
    fit = pcv.lda("y ~ .", simulate_classes(2))
    axes = fit.plot()
    assert [(ax.get_xlabel(), ax.get_ylabel()) for ax in axes] == [("LD1", "LD2"), ("LD1", "LD3"), ("LD2", "LD3")]
    assert [len(points.get_offsets()) for points in axes[0].collections] == fit.counts.tolist()


@pytest.mark.parametrize(
    ("method", "formula", "arguments", "message"),
    [
        ("lda", "y ~ 1", {}, "has no predictor"),
        ("lda", "x1 ~ x3", {}, "x1 has a different value in each row"),
        ("lda", "cbind(x1, x3) ~ g", {}, "has 2 columns"),
        ("lda", "y ~ x1 + offset(x3)", {}, "has no offset"),
        ("lda", "y ~ x1", {"subset": "y == 'd'"}, "Every training row has the class 'd'"),
        ("lda", "y ~ x1 + I(0.1 * (y == 'd'))", {}, "is constant within every class"),
        ("lda", "y ~ x1", {"prior": [0.5, 0.6]}, "2 probabilities that sum to 1"),
        ("lda", "y ~ x1", {"prior": {"d": 1}}, "2 probabilities that sum to 1"),
        ("lda", "y ~ x1", {"prior": {"d": 0.5, "z": 0.5}}, "must be one of the classes 'e', 'd'"),
        ("lda", "y ~ x1", {"prior": [0, 1]}, "no discriminant"),
        ("lda", "y ~ x1", {"tol": 0}, "tol must be"),
        ("lda", "y ~ x1", {"method": "mve"}, "not ported"),
        ("qda", "y ~ x1 + I(2 * x1)", {}, r"Within class 'e', I\(2 \* x1\) is constant or collinear"),
        ("qda", "y ~ I(0.1 + x1 * (y == 'e'))", {}, "Within class 'd'"),
        ("qda", "y ~ x1 + x2 + x3", {"subset": "y == 'e' | seq_along(y) < 3"}, "qda needs 4 in each class"),
    ],
)
def test_invalid_input_raises(method, formula, arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        getattr(pcv, method)(formula, simulate_classes(0), **arguments)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_overflow_raises():
    with pytest.raises(pcv.PybootError, match="variance overflows"):
        pcv.lda("am ~ I(1e200 * wt)", pcv.load_dataset("mtcars"))


def test_matrix_interface_names_formula_form():
    cars = pcv.load_dataset("mtcars")
    with pytest.raises(pcv.PybootError, match=r"Pass 'y ~ \.'"):
        pcv.lda(cars[["wt", "hp"]], cars["am"])
