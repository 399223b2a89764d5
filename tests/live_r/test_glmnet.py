"""glmnet and cv_glmnet against live R, on seeded random data and arguments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyboot_cv as pcv
from tests.recorded_outputs import normalize_printout

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")

FAMILIES = ["gaussian", "binomial", "poisson"]
MEASURES = {"gaussian": ["mse", "mae", "deviance"], "binomial": ["deviance", "class", "auc", "mse", "mae"]}
# Tall and wide, on both sides of the 500 columns from which R screens a Gaussian fit.
SHAPES = [(60, 5), (120, 15), (30, 70), (45, 520), (200, 45), (28, 8), (280, 510)]


def generate_case(seed):
    """Return a generator for further choices, x, y and the arguments of glmnet."""
    rng = np.random.default_rng(seed)
    family = FAMILIES[seed % 3]
    row_count, column_count = SHAPES[rng.integers(len(SHAPES) - (family != "gaussian"))]
    x = rng.normal(size=(row_count, column_count)) + rng.normal(size=(row_count, 1)) * rng.choice([0, 1, 2])
    eta = x[:, :4] @ rng.normal(size=4) * rng.choice([0.2, 0.5])
    x = x * rng.uniform(0.5, 3, column_count) + rng.normal(size=column_count)
    if rng.random() < 0.3:
        # Constant in all rows, or in one fold's training rows.
        x[:, 1] = 0.3 + rng.integers(2) * (np.arange(row_count) == 7)
    if family == "gaussian":
        y = 2 + eta + rng.normal(size=row_count)
    elif family == "poisson":
        y = rng.poisson(np.exp(np.minimum(eta, 4)))
    elif rng.random() < 0.8:
        y = rng.binomial(1, 1 / (1 + np.exp(-2 * eta)))
    else:
        trials = rng.integers(1, 6, row_count)
        events = rng.binomial(trials, 1 / (1 + np.exp(-2 * eta)))
        y = np.column_stack([trials - events, events])

    factors = rng.choice([1, 2, 0.5, np.inf], column_count, p=[0.6, 0.2, 0.15, 0.05])
    factors[[0, 2]] = 1, rng.integers(2)
    optional_arguments = {
        "weights": rng.uniform(0.2, 3, row_count) * (np.arange(row_count) >= rng.integers(2)),
        "offset": rng.normal(0, 0.4, row_count),
        "penalty_factor": factors,
        "lambda_": np.exp(rng.uniform(-4, 1, rng.choice([3, 20]))),
        "nlambda": int(rng.choice([4, 20])),
        "lambda_min_ratio": 0.05,
        "standardize": False,
        "intercept": False,
        "thresh": float(rng.choice([1e-5, 1e-9])),
    }
    arguments = {name: value for name, value in optional_arguments.items() if rng.random() < 0.25}
    return rng, x, y, arguments | {"family": family, "alpha": float(rng.choice([0, 0.4, 1, 1]))}


def convert_to_r_names(arguments):
    return {name.rstrip("_").replace("_", "."): value for name, value in arguments.items()}


def get_table_lines(text, line_count):
    return normalize_printout(text).splitlines()[-line_count:]


@pytest.mark.parametrize("seed", range(36))
def test_glmnet_matches_r(R, seed):
    rng, x, y, arguments = generate_case(seed)
    fit = pcv.glmnet(x, y, **arguments)
    s = np.exp(rng.uniform(-1, 1, 3)) * rng.choice(fit.lambda_, 3)
    # A refit at the first automatic lambda of a lasso is on a column's threshold, where rounding decides R's iteration.
    exact = "lambda_" in arguments or arguments["alpha"] == 0
    expected = R(
        """
        library(glmnet)
        fit <- do.call("glmnet", c(list(x = quote(x), y = quote(y)), arguments))
        call <- c(list(fit, x, s, "response", exact, newoffset = arguments$offset, x = x, y = y), arguments)
        list(
            lambda = fit$lambda, coefficients = as.matrix(coef(fit)), df = fit$df, npasses = fit$npasses,
            dev_ratio = fit$dev.ratio, nulldev = fit$nulldev, printout = capture.output(print(fit)),
            predictions = do.call(predict, call[setdiff(seq_along(call), which(names(call) == "lambda"))])
        )
        """,
        x=x,
        y=y,
        s=s,
        exact=exact,
        arguments=convert_to_r_names(arguments),
    )
    assert fit.npasses == expected["npasses"][0]
    assert_allclose(fit.lambda_, expected["lambda"], 1e-9)
    assert_allclose(fit.coef(), expected["coefficients"], 1e-7, 1e-10)
    assert list(fit.df) == list(expected["df"])
    assert_allclose(fit.dev_ratio, expected["dev_ratio"], 1e-8, 1e-10)
    assert_allclose(fit.nulldev, expected["nulldev"], 1e-10)
    predictions = fit.predict(x, s, "response", exact, newoffset=arguments.get("offset"))
    assert_allclose(predictions, expected["predictions"], 1e-7, 1e-10)
    line_count = len(fit.lambda_) + 1
    assert get_table_lines(str(fit), line_count) == get_table_lines("\n".join(expected["printout"]), line_count)


@pytest.mark.parametrize("seed", range(2000, 2030))
def test_cv_glmnet_matches_r(R, seed):
    rng, x, y, arguments = generate_case(seed)
    arguments["type_measure"] = str(rng.choice(MEASURES.get(arguments["family"], MEASURES["gaussian"])))
    arguments["grouped"] = bool(rng.random() < 0.8)
    if rng.random() < 0.2:
        arguments["foldid"] = 1 + rng.permutation(len(x)) ** 2 % 7 % 4
    else:
        arguments["nfolds"] = int(rng.choice([3, 5, 10]))
    pcv.set_seed(seed)
    fit = pcv.cv_glmnet(x, y, **arguments)
    expected = R(
        """
        library(glmnet)
        set.seed(seed)
        fit <- do.call("cv.glmnet", c(list(x = quote(x), y = quote(y)), arguments))
        c(fit[c("cvm", "cvsd", "nzero", "index", "name")], list(uniform = runif(1), printout = capture.output(fit)))
        """,
        x=x,
        y=y,
        seed=seed,
        arguments=convert_to_r_names(arguments),
    )
    assert pcv.runif(1) == expected["uniform"]
    assert_allclose([fit.cvm, fit.cvsd], [expected["cvm"], expected["cvsd"]], 1e-7, 1e-12)
    assert list(fit.nzero) == list(expected["nzero"])
    assert list(fit.index.values()) == list(expected["index"].ravel() - 1)
    assert get_table_lines(str(fit), 5) == get_table_lines("\n".join(expected["printout"]), 5)


@pytest.mark.parametrize("is_ordered", [False, True])
def test_formula_keeps_unused_levels_as_model_matrix_does(R, is_ordered):
    data = pcv.load_dataset("mtcars")[["mpg", "wt", "carb"]]
    data["carb"] = (
        data["carb"].astype(int).astype(str).astype("category").cat.set_categories(list("0123468"), ordered=is_ordered)
    )
    expected = R("as.vector(coef(glmnet::glmnet(model.matrix(mpg ~ ., data)[, -1], data$mpg), s = 0.1))", data=data)
    assert_allclose(pcv.glmnet("mpg ~ .", data=data).coef(0.1), expected, 1e-8, 1e-12)
