"""A t-string gives the same model as the plain formula with its values written out."""

import pickle
import subprocess

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import pyboot_cv as pcv
from pyboot_cv.formula.frame import build_model_frame
from tests.helpers import assert_close


@pytest.fixture(scope="module")
def data():
    return pcv.load_dataset("mtcars")


def assert_same_coefficients(actual, expected):
    assert_close(actual.coefficients.to_numpy(), expected.coefficients.to_numpy())


def test_scalars_are_written_as_literals_and_other_values_as_placeholders(data):
    degree, transform, knots = np.int64(2), np.log, [100, 200]
    fit = pcv.lm(t"mpg ~ poly(qsec, {degree}, raw = {True}) + {transform}(wt) + ns(hp, knots = {knots})", data)
    knots.append(150)
    assert fit.formula == "mpg ~ poly(qsec, 2, raw = TRUE) + {transform}(wt) + ns(hp, knots = {knots})"
    assert fit.coefficients.index[3] == "{transform}(wt)"
    expected = pcv.lm("mpg ~ poly(qsec, 2, raw = TRUE) + log(wt) + ns(hp, knots = c(100, 200))", data)
    assert_same_coefficients(pcv.update(fit), expected)
    assert_close(fit.predict(data[:3]), expected.predict(data[:3]))
    assert_close(pcv.cv_glm(data, fit).delta, pcv.cv_glm(data, expected).delta)
    assert_close(fit.to_statsmodels().params.to_numpy(), expected.coefficients.to_numpy())


@pytest.mark.parametrize("value", [-2, 0.1 + 0.2, 1 / 3, 1e-30, 100_000, np.float32(0.1), True])
def test_number_is_bound_exactly(value):
    fit = pcv.lm(t"I({value}^2 * one) ~ 1", {"one": [1.0]})
    assert pcv.update(fit, ". ~ .").coefficients.iloc[0] == float(value) ** 2


@pytest.mark.parametrize("label", ['") + I(0 * wt', "a\\", "a\nb # c", "{label}", "`'", ""])
def test_string_is_never_parsed(data, label):
    labelled = data.assign(group=np.where(data["am"] == 1, label, "other"))
    assert_same_coefficients(pcv.lm(t"mpg ~ I(group == {label})", labelled), pcv.lm("mpg ~ am", data))


def test_placeholder_does_not_collide_with_column_or_r_function(data):
    wt, sqrt = data["hp"].to_numpy(), np.log
    fit = pcv.lm(t"mpg ~ wt + {wt} + {sqrt}(qsec) + base::sqrt(qsec)", data)
    assert_same_coefficients(fit, pcv.lm("mpg ~ wt + hp + log(qsec) + base::sqrt(qsec)", data))


def test_one_expression_can_have_several_values(data):
    formula = t"mpg ~ 1"
    for function in (np.log, np.sqrt):
        formula += t" + {function}(wt)"
    assert pcv.lm(formula, data).formula == "mpg ~ 1 + {function}(wt) + {function_2}(wt)"
    assert_same_coefficients(pcv.lm(formula, data), pcv.lm("mpg ~ log(wt) + sqrt(wt)", data))


def test_package_function_stands_for_r_function(data):
    assert pcv.lm(t"mpg ~ {pcv.ns}(hp, 3)", data).formula == "mpg ~ ns(hp, 3)"


@pytest.mark.parametrize("function", [pcv.lm, pcv.glm, pcv.glm_nb])
@pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")
def test_expression_arguments_take_templates(data, function):
    arguments = {"weights": t"cyl / {2}", "offset": t"{np.log}(wt)", "subset": t"cyl %in% {[4, 8]}"}
    expected = function("hp ~ qsec", data=data, weights="cyl / 2", offset="log(wt)", subset="cyl != 6")
    assert_same_coefficients(function("hp ~ qsec", data=data, **arguments), expected)
    assert_close(pcv.update(function("hp ~ qsec", data=data), **arguments).deviance, expected.deviance, rtol=1e-4)


def test_build_frame_takes_templates(data):
    frame = build_model_frame(t"mpg ~ {np.log}(wt)", data, {}, weights=t"{np.sqrt}(cyl)")
    assert_close(frame.design.matrix[:, 1], np.log(data["wt"]))
    assert_close(frame.weights.value.values, np.sqrt(data["cyl"]))


def test_update_keeps_old_values_and_binds_new_ones(data):
    function = np.log
    fit = pcv.lm(t"mpg ~ hp + {function}(wt)", data)
    assert pcv.update(fit, t". ~ . - {function}(wt)").formula == "mpg ~ hp"
    function = np.sqrt
    expected = pcv.lm("mpg ~ hp + log(wt) + sqrt(wt)", data)
    assert_same_coefficients(pcv.update(fit, t". ~ . + {function}(wt)"), expected)
    with pytest.raises(pcv.PybootError, match="no term with the value"):
        pcv.update(fit, t". ~ . - {function}(wt)")
    assert pcv.update(fit, ". ~ . - {function}(wt)").formula == "mpg ~ hp"


def test_pickled_fit_keeps_bound_values(data):
    fit = pcv.lm(t"mpg ~ hp + {(lambda x: 1 / x)}(wt) + I(cyl %in% {[4]})", data)
    restored = pickle.loads(pickle.dumps(fit))
    assert_close(restored.predict(data), fit.predict(data))
    assert_same_coefficients(pcv.update(restored, ". ~ . - hp"), pcv.lm("mpg ~ I(1/wt) + I(cyl == 4)", data))


def test_selection_scopes_take_templates_and_fits(data):
    function = np.log
    start, full = pcv.lm("mpg ~ 1", data), pcv.lm(t"mpg ~ {function}(wt) + {function}(hp) + drat", data)
    expected = pcv.step(start, "~ log(wt) + log(hp) + drat", trace=False)
    scope = t"~ {function}(wt) + {function}(hp) + drat"
    for upper in (scope, full, {"upper": scope, "lower": t"~ 1"}):
        assert_same_coefficients(pcv.step(start, upper, trace=False), expected)
    expected_aic = pcv.add1(start, "log(wt)")["AIC"].to_numpy()
    for term in (t"~ {function}(wt)", t"{function}(wt)", [t"{function}(wt)"]):
        assert_close(pcv.add1(start, term)["AIC"].to_numpy(), expected_aic)
        assert list(pcv.drop1(full, term).index) == ["<none>", "{function}(wt)"]
    assert list(pcv.regsubsets(t"mpg ~ {function}(wt) + drat", data).coef(1).index)[1] == "{function}(wt)"


def test_learner_takes_template(data):
    learner = pcv.Learner(t"mpg ~ {np.log}(wt) + poly(hp, {2})", LinearRegression())
    expected = pcv.cross_validate(data, pcv.lm("mpg ~ log(wt) + poly(hp, 2)", data), K=4, seed=1).error
    assert_close(pcv.cross_validate(data, learner, K=4, seed=1).error, expected)


def test_procedure_takes_templates(data):
    def build_procedure(function, power):
        def fit_rows(rows):
            return pcv.lm(t"{function}(mpg) ~ wt", rows, weights=t"cyl^{power}")

        return pcv.Procedure(fit_rows, t"{function}(mpg)", weights=t"cyl^{power}")

    expected = pcv.cross_validate(data, pcv.lm("log(mpg) ~ wt", data, weights="cyl^2"), K=4, seed=1).error
    assert_close(pcv.cross_validate(data, build_procedure(np.log, 2), K=4, seed=1).error, expected)


def test_r_verifies_and_exports_fit_with_bound_values(R, data, tmp_path):
    fit = pcv.glm(t"mpg ~ {np.log}(wt) + ns(hp, knots = {[100, 200]}) + I(qsec > {50 / 3})", data=data)
    pcv.r.verify(data, fit, 4, seed=1).assert_close()
    pcv.r.export(tmp_path / "export", data, fit, 4, seed=1)
    (script,) = (tmp_path / "export").glob("*.R")
    subprocess.run(["Rscript", script.name], cwd=script.parent, check=True)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (t"mpg ~ {'wt'}", "use an f-string"),
        (t"{'mpg'} ~ wt", "use an f-string"),
        (t"mpg ~ I(cyl == '{4}')", "outside quotes"),
        (t"mpg ~ I(wt * 1e-{3})", "Unexpected"),
        (t"mpg ~ wt{1}", "Unexpected"),
        (t"mpg ~ I(wt * {0.5:.1f})", "format specifier"),
        (t"mpg ~ {np.log}", "is a function"),
        (t"mpg ~ {[1, 2]}(wt)", "Bind a function"),
        (t"mpg ~ {t'wt'}", "of type Template"),
        ("mpg ~ poly(hp, {degree})", "as a t-string"),
    ],
)
def test_misused_template_raises(data, formula, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.lm(formula, data)
