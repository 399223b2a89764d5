"""update, and the arguments rows, subset, contrasts, maxit and epsilon."""

import copy
import pickle
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from pyboot_cv import update
from tests.helpers import assert_close

REPORT = """list(names = names(coef(fit)), values = unname(coef(fit)), deviance = deviance(fit),
    call = paste(trimws(deparse(fit$call, 500)), collapse = " "), lost = length(fit$na.action))"""


@pytest.fixture
def data(cars):
    return cars[["hwy", "cty", "displ", "cyl", "drv", "year"]].reset_index(drop=True)


def assert_same_fit(R, fit, code, data, **values):
    r_fit = R(f"library(splines); fit <- {code}; {REPORT}", data=data, **values)
    assert list(fit.coefficients.index) == list(r_fit["names"])
    assert_close(fit.coefficients, r_fit["values"], 1e-8, 1e-12)
    assert_close(fit.deviance, r_fit["deviance"][0])
    return r_fit


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("hwy ~ displ * drv + cyl", ". ~ . - displ:drv"),
        ("hwy ~ displ * drv + cyl", "~ . + year - displ"),
        ("hwy ~ displ + drv", "log(.) ~ .^2"),
        ("hwy ~ . - cty", ". ~ . - year + cyl:drv"),
        ("hwy ~ displ + cyl - 1", ". ~ drv / ."),
        ("hwy ~ displ + offset(cty) + cyl", ". ~ . - 1 + I(year > 2000)"),
        ("hwy + cty ~ displ + cyl", "./2 ~ I(.)"),
        ("hwy ~ displ", "cty ~ 1"),
    ],
)
def test_update_matches_r_fit_and_call(R, data, old, new):
    fit = update(pcv.lm(old, data), new)
    assert fit.call == assert_same_fit(R, fit, f"update(lm({old}, data), {new})", data)["call"][0]


def test_update_changes_and_removes_arguments(R, data):
    first = pcv.glm("hwy ~ .", data=data, weights="cyl", offset="log(cty)")
    fit = update(first, family=pcv.families.poisson, weights=None, subset="year > 2000 | cyl == 4", maxit=30)
    code = """update(glm(hwy ~ ., data = data, weights = cyl, offset = log(cty)),
        family = poisson, weights = NULL, subset = year > 2000 | cyl == 4, maxit = 30)"""
    assert fit.call == assert_same_fit(R, fit, code, data)["call"][0]


def test_update_of_glm_nb_starts_from_fitted_theta(R):
    data = pcv.load_dataset("mtcars")
    fit = update(pcv.glm_nb("hp ~ wt + am", data), ". ~ . - am", subset="cyl > 4")
    code = "update(MASS::glm.nb(hp ~ wt + am, data), . ~ . - am, subset = cyl > 4)"
    assert "MASS::" + fit.call == assert_same_fit(R, fit, code, data)["call"][0]


def test_update_removes_offset(data):
    with pytest.warns(pcv.PybootWarning, match="its result differs"):
        fit = update(pcv.lm("hwy ~ displ + offset(cty)", data), ". ~ . - offset(cty)")
    assert fit.deviance == pcv.lm("hwy ~ displ", data).deviance
    with pytest.raises(pcv.PybootError, match="no such offset"):
        update(fit, ". ~ . - offset(cty)")


def test_row_labels_are_not_read_as_indices(data):
    shuffled = data.iloc[::-1]
    with pytest.raises(pcv.PybootError, match="get_indexer"):
        pcv.lm("hwy ~ displ", shuffled, rows=shuffled.index[:50])


def test_update_ignores_later_data_edits(data):
    weights, degree = data.cyl.to_numpy(float, copy=True), 2
    expected = pcv.lm("hwy ~ poly(displ, 2) + cty", data, weights=weights).deviance
    fit = pcv.lm("hwy ~ poly(displ, degree)", data, weights=weights)
    data.loc[:50, ["displ", "cty"]] = 1
    weights[:9], degree = 0, 3  # noqa: F841
    assert update(fit, ". ~ . + cty").deviance == update(copy.deepcopy(fit), ". ~ . + cty").deviance == expected


def test_update_detects_edit_through_shared_memory():
    cells = np.random.default_rng(0).normal(size=(9, 3))
    fit = pcv.lm("y ~ a + b", pd.DataFrame(cells, columns=["y", "a", "b"], copy=False))
    cells[0] = 5
    with suppress(pcv.PybootError):
        assert update(fit).deviance == fit.deviance


def test_update_resolves_new_names_at_call_time(data):
    degree = 1
    fit = pcv.lm("hwy ~ poly(displ, degree)", data)
    degree = 3  # noqa: F841
    assert update(fit, ". ~ poly(displ, degree)").rank == 4
    assert update(fit, env={"degree": 2}).rank == 3
    with pytest.raises(pcv.PybootError, match="degree has changed since the fit"):
        update(fit, ". ~ . + poly(cty, degree)")


def test_pickle_contains_only_used_columns(data):
    data["patient"] = "confidential"
    saved = pickle.dumps(pcv.lm("hwy ~ displ + drv", data, weights="cyl"))
    assert b"confidential" not in saved
    assert b"patient" not in saved
    fit, cty = pickle.loads(saved), np.arange(len(data))  # noqa: F841
    assert update(fit, ". ~ . - drv").deviance == pcv.lm("hwy ~ displ", data, weights="cyl").deviance
    with pytest.raises(pcv.PybootError, match=r"has no cty\. Pass data="):
        update(fit, ". ~ . + cty")
    assert update(fit, ". ~ . + cty", data=data).deviance == pcv.lm("hwy ~ displ+drv+cty", data, weights="cyl").deviance


def test_rows_match_r_index_subset(R, data):
    data.loc[[3, 40], "cty"] = np.nan
    rows = np.r_[3, 3, np.random.default_rng(0).integers(len(data), size=len(data) - 2)]
    formula = "hwy ~ poly(displ, 2) + ns(cty, 3) + drv"
    fit = pcv.glm(formula, "poisson", data, rows=rows, weights="cyl")
    code = f"glm({formula}, poisson, data, subset = rows + 1, weights = cyl)"
    lost = assert_same_fit(R, fit, code, data, rows=rows)["lost"][0]
    assert f"({lost} observations deleted" in str(fit.summary())
    assert list(fit.fitted_values.index) == [row for row in rows if row not in (3, 40)]
    assert_close(fit.predict(data.iloc[5:9]), R(f"unname(predict({code}, data[6:9, ]))", data=data, rows=rows))


@pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")
@pytest.mark.parametrize("rows", [np.arange(234)[::-1], np.arange(234) // 2, np.arange(0, 234, 3)])
def test_cross_validation_of_row_subset_fit(data, rows):
    formula, selected = "hwy ~ ns(displ, 3) + cyl", data.iloc[rows]
    fit = pcv.lm(formula, data, rows=rows)
    expected = pcv.cross_validate(selected, pcv.lm(formula, selected), K=6, seed=1).error
    assert_close([pcv.cv_glm(passed_data, fit, K=6, seed=1).error for passed_data in (data, selected)], [expected] * 2)


def test_repeated_row_fits_reflect_data_changes(data):
    def check():
        fit = pcv.lm("hwy ~ I(displ * size) + as.factor(drv)", data, rows=rows, env={"size": size})
        plain = pcv.lm("hwy ~ I(displ * size) + as.factor(drv)", data.iloc[rows], env={"size": size})
        pd.testing.assert_series_equal(fit.coefficients, plain.coefficients)

    rows, size = np.arange(0, len(data), 2), 1
    check()
    size = 2
    check()
    data.loc[0, "displ"] = 9
    check()
    data["drv"] = data.drv.astype(str).replace("r", "rear")
    check()
    data["drv"] = pd.Categorical(data.drv.astype(str), ordered=True)
    check()


@pytest.mark.parametrize(
    "subset", ["-c(7, 18)", "-1", "c(90:1, 5, 5)", "-(1:n)", "seq(1, 200, by = 3)", "cty > 12", "-which(cty > 22)"]
)
def test_subset_accepts_r_expression(R, data, subset):
    data.loc[[3, 40], "cty"], n = np.nan, 20
    fit = pcv.lm("hwy ~ scale(displ)", data, subset=subset)
    r_fit = assert_same_fit(R, fit, f"lm(hwy ~ scale(displ), data, subset = {subset})", data, n=n)
    assert ("(2 observations deleted" in str(fit.summary())) == (r_fit["lost"][0] == 2)


@pytest.mark.parametrize(
    ("contrast", "r_contrast"),
    [
        *((f"contr.{name}", f"'contr.{name}'") for name in ["treatment", "sum", "helmert", "poly", "SAS"]),
        ("contr.treatment(3, base = 2)", "contr.treatment(3, base = 2)"),
        ([1, 0, -1], "c(1, 0, -1)"),
        ([[1], [0], [-1]], "cbind(c(1, 0, -1))"),
        (np.array([[2, 0], [-1, 1], [-1, -1]]), "cbind(c(2, -1, -1), c(0, 1, -1))"),
        (pd.DataFrame({"u": [2, -1, -1], "v": [0, 1, -1]}), "cbind(u = c(2, -1, -1), v = c(0, 1, -1))"),
    ],
)
def test_contrasts_match_r(R, data, contrast, r_contrast):
    formula = "hwy ~ drv * poly(displ, 2) + factor(year)"
    fit = pcv.glm(formula, data=data, contrasts={"drv": contrast, "factor(year)": "contr.sum"})
    code = f"glm({formula}, data = data, contrasts = list(drv = {r_contrast}, `factor(year)` = 'contr.sum'))"
    assert_same_fit(R, fit, code, data)
    assert_close(fit.predict(data.iloc[:3]), fit.fitted_values[:3])
    expected = R(f"set.seed(1); boot::cv.glm(data, {code}, K = 3)$delta", data=data)
    assert_close(pcv.cv_glm(data, fit, K=3, seed=1).delta, expected)
    assert update(fit, ". ~ displ").rank == 2


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize(("name", "value"), [("maxit", 2), ("epsilon", 0.01), ("epsilon", 1e-13)])
def test_folds_inherit_control(R, data, name, value):
    fit = pcv.glm("I(drv == 'f') ~ displ", "binomial", data, **{name: value})
    code = f"glm(I(drv == 'f') ~ displ, binomial, data, {name} = {value})"
    assert_same_fit(R, fit, code, data)
    expected = R(f"set.seed(1); boot::cv.glm(data, {code}, K = 6)$delta", data=data)
    assert_close(pcv.cv_glm(data, fit, K=6, seed=1).delta, expected)


def test_zero_weight_binomial_row_is_scored_on_observed_outcome(R, data):
    data["front"], data["w"] = data.drv == "f", data.index % 3
    fit = pcv.glm("front ~ displ", "binomial", data, weights="w")
    assert_same_fit(R, fit, "glm(front ~ displ, binomial, data, weights = w)", data)
    result = pcv.cv_glm(data, fit, K=6)
    assert_close(result.error, np.mean((data.front - result.predictions) ** 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rows": [0, 234]}, "from 0 to 233, but it has 234"),
        ({"rows": [-1]}, "To exclude rows"),
        ({"rows": [0.5, np.nan]}, "whole numbers"),
        ({"rows": "1:9"}, "R text goes to subset="),
        ({"rows": []}, "No rows are left"),
        ({"rows": [1], "subset": "cyl > 4"}, "only one of them"),
        ({"subset": [1, 2]}, "Pass positions from 0 as rows="),
        ({"subset": "-train", "env": {"train": [1, 2]}}, "from 0 or from 1"),
        ({"subset": "cyl"}, "must be a condition"),
        ({"subset": "0:9"}, "from 1 to 234, but this has 0"),
        ({"subset": "c(-1, 2)"}, "cannot be mixed"),
        ({"contrasts": {"dvr": "contr.sum"}}, "no such variable"),
        ({"contrasts": {"drv": "sum"}}, "Use contr.treatment, contr.sum"),
        ({"contrasts": {"displ": "contr.sum"}}, "only a factor has contrasts"),
        ({"contrasts": {"drv": np.eye(2)}}, "each of the 3 levels"),
        ({"contrasts": "contr.sum"}, "must be a dict"),
        ({"maxit": 0}, "maxit must be a whole number"),
        ({"epsilon": -1}, "epsilon must be a positive number"),
        ({"control": {}}, "Pass maxit="),
        ({"mustart": 1}, "not ported"),
        ({"env": 3}, "env must be a dict"),
    ],
)
def test_invalid_arguments_raise(data, arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.glm("hwy ~ displ + drv", data=data, **arguments)
    with pytest.raises(pcv.PybootError, match=message):
        update(pcv.glm("hwy ~ displ + drv", data=data), **arguments)
