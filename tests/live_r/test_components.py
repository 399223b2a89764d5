"""pcr, plsr, model_matrix and scale against live R, on seeded random data and arguments."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyboot_cv as pcv
from tests.recorded_outputs import normalize_printout


def generate_table(rng, row_count, column_count):
    x = rng.normal(size=(row_count, column_count)) + rng.normal(size=(row_count, 1)) * rng.choice([0, 1, 5])
    y = x[:, :3].sum(axis=1) + rng.normal(size=row_count)
    x = x * 10 ** rng.uniform(-1, 2, column_count) + rng.normal(0, 50, column_count)
    table = pd.DataFrame(x).add_prefix("x")
    return table.assign(g=pd.Categorical(rng.permutation(np.resize(["b", "a", "c"], row_count))), y=y)


@pytest.mark.parametrize("seed", range(24))
def test_component_regression_matches_r(R, seed):
    rng = np.random.default_rng(seed)
    method = ["pcr", "plsr"][seed % 2]
    row_count, column_count = [(40, 3), (100, 9), (25, 60), (24, 19)][rng.integers(4)]
    data, new_data = generate_table(rng, row_count, column_count), generate_table(rng, 5, column_count)
    data.loc[3, "x1"] = np.nan
    formula = str(rng.choice(["y ~ .", "y ~ . - g", "y ~ . + x0:g", "exp(y / 9) ~ . - x0 + poly(x0, 2)"]))
    arguments = {"scale": bool(rng.integers(2)), "validation": str(rng.choice(["none", "LOO", "CV", "CV", "CV"]))}
    if column_count > 10 or rng.random() < 0.3:
        arguments["ncomp"] = int(rng.integers(1, min(column_count, 12)))
    if arguments["validation"] == "CV" and rng.random() < 0.6:
        arguments["segments"] = int(rng.choice([4, 7, row_count - 1]))
        arguments["segment_type"] = str(rng.choice(["random", "consecutive", "interleaved"]))
    pcv.set_seed(seed)
    fit = getattr(pcv, method)(formula, data, **arguments)
    expected = R(
        """
        library(pls)
        set.seed(seed)
        fit <- do.call(method, c(list(as.formula(formula), data = quote(data)), arguments))
        list(
            uniform = runif(1), rmsep = matrix(RMSEP(fit)$val, ncol = fit$ncomp + 1), r2 = c(R2(fit)$val),
            coefficients = c(coef(fit, intercept = TRUE)), scores = unclass(scores(fit)),
            loadings = unclass(fit$loadings), predictions = matrix(predict(fit, new_data), nrow(new_data)),
            summary = capture.output(summary(fit))
        )
        """,
        arguments={name.replace("_", "."): value for name, value in arguments.items()},
        method=method,
        formula=formula,
        data=data,
        new_data=new_data,
        seed=seed,
    )
    assert pcv.runif(1) == expected["uniform"]
    assert_allclose(fit.rmsep, expected["rmsep"], 1e-8, 1e-10)
    assert_allclose(fit.r2.iloc[0], expected["r2"], 1e-8, 1e-10)
    assert_allclose(fit.coef(intercept=True), expected["coefficients"], 1e-7, 1e-10)
    assert_allclose(fit.predict(new_data), expected["predictions"], 1e-7)
    sign = np.sign(fit.loadings.iloc[:, 0] @ expected["loadings"][:, 0]) if method == "pcr" else 1
    assert_allclose(sign * fit.scores.iloc[:, 0], expected["scores"][:, 0], 1e-7, 1e-9)
    assert_allclose(sign * fit.loadings.iloc[:, 0], expected["loadings"][:, 0], 1e-7, 1e-9)
    assert normalize_printout(str(fit.summary())) == normalize_printout("\n".join(expected["summary"]))


@pytest.mark.parametrize("seed", range(16))
def test_model_matrix_matches_r(R, seed):
    rng = np.random.default_rng(seed)
    data = generate_table(rng, 15, 2).assign(text=rng.permutation(np.resize(["u", "v", "w"], 15)))
    data["g"] = data["g"].cat.add_categories("unused")
    data.loc[rng.integers(15), "x1"] = data.loc[rng.integers(15), "y"] = np.nan
    terms = rng.choice([".", "x0 * g", "x1:text", "I(x0 > x1)", "g", "poly(x0, 2)", "factor(text)"], 2, replace=False)
    formula = f"{rng.choice(['', 'y'])} ~ {' + '.join(terms)} {rng.choice(['', '- 1'])}"
    matrix = pcv.model_matrix(formula, data)
    expected = R(
        "x <- model.matrix(as.formula(formula), data); list(x, colnames(x), as.integer(rownames(x)) - 1)",
        formula=formula,
        data=data,
    )
    assert_allclose(matrix, expected[0], 1e-10, 1e-12)
    assert [list(matrix.columns), list(matrix.index)] == [list(expected[1]), list(expected[2])]


@pytest.mark.parametrize("seed", range(9))
def test_scale_matches_r(R, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(5, 3, (12, 3))
    x[rng.integers(12), 1] = np.nan
    settings = [True, False, rng.uniform(1, 2, 3)]
    center, scale = settings[seed % 3], settings[seed // 3]
    assert_allclose(pcv.scale(x, center, scale), R("scale(x, center, scale)", x=x, center=center, scale=scale), 1e-12)


@pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")
@pytest.mark.parametrize("method", ["pcr", "plsr"])
@pytest.mark.parametrize("is_ordered", [False, True])
def test_level_without_training_rows_keeps_its_coding(R, method, is_ordered):
    data = generate_table(np.random.default_rng(1), 45, 3)
    data["g"] = pd.Categorical(data["g"], ordered=is_ordered)
    fit = getattr(pcv, method)("y ~ .", data, ncomp=3, scale=True, subset="g != 'a'")
    code = f"predict(pls::{method}(y ~ ., data = data, ncomp = 3, scale = TRUE, subset = g != 'a'), data)"
    assert_allclose(fit.predict(data), R(f"matrix({code}, ncol = 3)", data=data), 1e-8)
