"""glm, lm and their fits: names from the caller, column types, and invalid input."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close


def test_caller_names_are_bound_at_fit_time(cars):
    knots, power = [3, 4], 2

    def root(x, degree=1):
        return x ** (1 / degree)

    fit = pcv.lm("hwy ~ bs(displ, knots = knots) + root(cty, degree = power)", cars)
    expected = pcv.lm("hwy ~ bs(displ, knots = c(3, 4)) + sqrt(cty)", cars)
    knots[0], power = 2, power + 1
    unpickled = pickle.loads(pickle.dumps(fit))
    assert_close(unpickled.predict(cars[:5]), expected.fitted_values[:5])
    assert_close(pcv.cv_glm(cars, unpickled).delta, pcv.cv_glm(cars, expected).delta)


def test_comprehension_resolves_enclosing_function_names(cars):
    extra = 2  # noqa: F841
    assert [pcv.lm("hwy ~ poly(displ, d + extra)", cars).rank for d in (1, 2)] == [4, 5]


def test_formula_works_without_data():
    x, y = np.arange(5), [1, 3, 5, 7, 9]  # noqa: F841
    assert_close(pcv.lm("y ~ x").coefficients, [1, 2])


def test_fit_and_data_are_isolated(cars):
    fit = pcv.lm("hwy ~ displ", cars)
    original_summary = str(fit.summary())
    for part in (fit.y, fit.fitted_values, fit.coefficients, fit.model_matrix(), cars["displ"].to_frame()):
        part.iloc[0] = 0
    cars.loc[0, ["hwy", "displ"]] = 0
    assert str(fit.summary()) == original_summary


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1, None, 4], "Int8", [1, 4]),
        ([1, None, 4], "float32[pyarrow]", [1, 4]),
        ([1, None, 4], pd.SparseDtype(float), [1, 4]),
        ([Decimal("1.5"), None, Decimal(4)], object, [1.5, 4]),
        ([Decimal("1.5"), None, Decimal(4)], pd.ArrowDtype(pa.decimal128(3, 1)), [1.5, 4]),
        ([True, None, False], "boolean", [1, 0]),
        ([True, None, False], "bool[pyarrow]", [1, 0]),
        ([True, np.nan, False], object, [1, 0]),
        (["B", None, "b"], "string", [1, 0]),
        (["B", None, "b"], pd.ArrowDtype(pa.string()), [1, 0]),
        (["z", None, "b"], pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())), [0, 1]),
        ([9, None, 2], pd.CategoricalDtype([9, 5, 2]), [0, 1]),
        (pd.to_datetime(["1970-01-03", None, "1971-01-01"]), None, [2, 365]),
        (pd.to_datetime(["1970-01-03", None, "1971-01-01"]), "date32[pyarrow]", [2, 365]),
        (pd.to_datetime(["1970-01-01 12:00", None, "1970-01-02 06:00"]), "timestamp[s][pyarrow]", [0.5, 1.25]),
        (pd.to_datetime(["1970-01-01 02:00+01:00", None, "1970-01-02 00:00+01:00"]), None, [3600, 82800]),
        (pd.to_timedelta(["2D", None, "5D"]), None, [2, 5]),
        (pd.PeriodIndex(["1970-02", None, "1970-03"], freq="M"), None, [31, 59]),
    ],
)
def test_column_dtypes_give_same_fit(values, dtype, expected):
    column = pd.Series(values) if dtype is None else pd.Series(values, dtype=dtype)
    assert pcv.lm("y ~ x", pd.DataFrame({"y": [1, 2, 3], "x": column})).model_matrix().iloc[:, 1].tolist() == expected


def test_integers_do_not_overflow():
    assert pcv.lm("y ~ I(x^12)", {"y": [1, 2], "x": np.array([100, 2], "int8")}).model_matrix().iloc[0, 1] == 1e24


def test_new_data_is_encoded_like_training_data(cars):
    cars["when"] = pd.date_range("2020-01-01", periods=234, freq="5h")
    cars["size"] = pd.Categorical(cars.cyl, [8, 6, 5, 4])
    fit = pcv.lm("hwy ~ when + size + as.numeric(factor(drv)) + I((displ - mean(displ))^2) + cut(cty, 2)", cars)
    assert_close(fit.predict(cars.iloc[[24]].astype({"size": int})), fit.fitted_values[[24]])
    assert fit.predict(cars[:2].assign(drv=[None, "f"])).isna().tolist() == [True, False]


def test_undetermined_predictions_warn(cars):
    fit = pcv.lm("hwy ~ displ + twice", cars.assign(twice=2 * cars.displ))
    assert len(fit.predict({"displ": 2, "twice": 4})) == 1
    with pytest.warns(pcv.PybootWarning, match="do not determine 1 prediction"):
        fit.predict({"displ": 2, "twice": [4, 5]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"newdata": {"displ": [2]}}, "no column 'drv'"),
        ({"newdata": {"displ": [2], "drv": ["x"]}}, "drv has the level 'x'"),
        ({"newdata": {"displ": ["big"], "drv": ["f"]}}, "displ was numeric"),
        ({"type": "prob"}, "type must be"),
        ({"interval": "confidence"}, "linear models"),
    ],
)
def test_invalid_predict_arguments_raise(cars, arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.glm("cty ~ displ + drv", "poisson", cars).predict(**arguments)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("hwy ~ log(cyl - 4)", {}, r"log\(cyl - 4\) is infinite in 81 rows"),
        ("hwy ~ displ", {"family": "binomial"}, "hwy must be between 0 and 1"),
        ("I(cty - 10) ~ displ", {"family": "poisson"}, r"I\(cty - 10\) must be 0 or more"),
        ("drv ~ displ", {}, "need the binomial family"),
        ("hwy ~ displ", {"weights": "cyl - 5"}, "weight cyl - 5 must be 0 or more"),
        ("hwy ~ displ", {"weights": [1, 2]}, "2 values for 234 rows"),
        ("hwy ~ displ", {"subset": [1, 2, 3]}, "from 0 or from 1"),
        ("hwy ~ displ", {"subset": "cyl > 99"}, "No rows"),
        ("hwy ~ drv", {"subset": "drv == 'f'"}, "'f' in every fitted row"),
        ("hwy ~ displ", {"start": [1]}, "start must hold 2"),
        ("hwy ~ displ", {"family": "binomal"}, "Did you mean 'binomial'"),
        ("hwy ~ displ", {"family": pd.DataFrame()}, r"glm\(formula, data=data\)"),
        ("hwy ~ malformed", {}, r"malformed looks like numbers, but is text because of '\?'"),
        ("hwy ~ poly(malformed, 2)", {}, r"because of '\?'"),
    ],
)
def test_invalid_models_raise(cars, formula, arguments, message):
    cars["malformed"] = cars.cty.astype(str).mask(cars.index % 60 == 0, "?")
    with pytest.raises(pcv.PybootError, match=message):
        pcv.glm(formula, data=cars, **arguments)


def test_explicit_factor_accepts_numeric_text():
    assert pcv.lm("y ~ factor(x)", {"y": range(8), "x": list("1231231?")}).rank == 4


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("hwy ~ displ^2", "gaussian", r"write I\(displ\^2\)"),
        ("hwy ~ sqrt(displ - 2)", "gaussian", "no value in 22 rows"),
        ("displ ~ cty", "poisson", "whole counts"),
        ("hwy > 30 ~ hwy", "binomial", "separate|converge"),
    ],
)
def test_fit_warnings_are_emitted(cars, formula, family, message):
    with pytest.warns(pcv.PybootWarning, match=message):
        pcv.glm(formula, family, cars)


@pytest.mark.parametrize(
    "other",
    [
        lambda d: pcv.lm("hwy ~ displ", d[1:]),
        lambda d: pcv.lm("cty ~ displ", d),
        lambda d: pcv.glm("hwy ~ displ", "poisson", d),
    ],
)
def test_anova_rejects_non_nested_fits(cars, other):
    with pytest.raises(pcv.PybootError, match="different"):
        pcv.anova(pcv.lm("hwy ~ 1", cars), other(cars))


def test_notebook_html_escapes_user_text():
    data = pd.DataFrame({"<b>y": [1, 2, 4, 3, 7, 9], "x": ["<script>", "a"] * 3})
    fit = pcv.lm("`<b>y` ~ 0 + x", data)
    for result in (fit, fit.summary(), pcv.anova(fit), pcv.cv_glm(data, fit), pcv.compare(data, {"<b>": fit})):
        html_text = result._repr_html_().removeprefix("<pre>").removesuffix("</pre>")
        assert "&lt;b&gt;" in html_text
        assert "<" not in html_text
