"""The solver, compiled and uncompiled, against R's recorded paths and the optimality conditions."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyboot_cv as pcv
from pyboot_cv.models.glmnet import compilation, descent
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs


def draw_wide_matrix():
    pcv.set_seed(1)
    return pcv.rnorm(32 * 500).reshape(500, 32).T


RECORDED = load_recorded_outputs("recorded_glmnet.json")
MTCARS = pcv.load_dataset("mtcars")
X = MTCARS[["cyl", "disp", "drat", "wt", "qsec"]]
RESPONSES = {"gaussian": MTCARS["mpg"], "binomial": MTCARS["vs"], "poisson": MTCARS["carb"]}
VARIANTS = {
    "lasso": {"x": X},
    "ridge": {"x": X, "alpha": 0},
    "weighted": {
        "x": X,
        "alpha": 0.5,
        "weights": MTCARS["gear"],
        "offset": MTCARS["am"],
        "penalty_factor": [1, 2, 0, np.inf, 1],
    },
    "raw": {"x": X, "standardize": False, "intercept": False, "lambda_": [0.1, 1, 0.3]},
    "wide": {"x": draw_wide_matrix()},
}


@pytest.fixture
def without_numba(monkeypatch):
    monkeypatch.setattr(compilation, "load_numba", lambda: None)
    monkeypatch.setattr(compilation, "SLOW_SECONDS", np.inf)


@pytest.fixture(params=["compiled", "uncompiled"])
def execution_mode(request):
    if request.param == "compiled":
        assert compilation.load_numba() is not None
    else:
        request.getfixturevalue("without_numba")


@pytest.mark.usefixtures("execution_mode")
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("family", RESPONSES)
def test_path_and_pass_count_match_r(family, variant):
    fit = pcv.glmnet(y=RESPONSES[family], family=family, nlambda=12, **VARIANTS[variant])
    recorded = RECORDED[f"{family} {variant}"]
    assert fit.npasses == recorded["values"][0]
    assert_output_matches([fit.npasses, *fit.lambda_, *fit.dev_ratio, *fit.df, *fit.coef().iloc[:6, -1]], recorded)


@pytest.mark.parametrize("family", RESPONSES)
def test_converged_solution_satisfies_kkt_conditions(family):
    alpha, lambda_, y = 0.7, 0.05, RESPONSES[family]
    # With these scales, the penalty that glmnet applies is the one in the textbook's objective.
    x, y = (X - X.mean()) / X.std(ddof=0), y / y.std(ddof=0) if family == "gaussian" else y
    fit = pcv.glmnet(x, y, family, alpha=alpha, lambda_=lambda_, thresh=1e-22)
    slopes, residuals = fit.coef().iloc[1:], y - fit.predict(type="response")
    subgradients = (x.T @ residuals / len(y) - lambda_ * (1 - alpha) * slopes) / (lambda_ * alpha)
    assert_allclose(subgradients[slopes != 0], np.sign(slopes[slopes != 0]), 1e-7)
    assert (subgradients[slopes == 0].abs() <= 1).all()
    assert residuals.mean() == pytest.approx(0, abs=1e-10)


def test_series_match_numpy():
    values = np.linspace(-descent.MAX_LOG_MEAN, descent.MAX_LOG_MEAN, 999)
    assert_allclose(list(map(descent.exponentiate_by_series, values)), np.exp(values), 1e-13)
    values = np.linspace(0, 1, 99)
    assert_allclose(list(map(descent.compute_log1p_by_series, values)), np.log1p(values), 0, 4e-16)


def test_exceeding_maxit_truncates_path():
    complete = pcv.glmnet(X, MTCARS["mpg"])
    with pytest.warns(pcv.PybootWarning, match="maxit=60 passes"):
        truncated = pcv.glmnet(X, MTCARS["mpg"], maxit=60)
    assert 2 < len(truncated.lambda_) < len(complete.lambda_)
    assert_allclose(truncated.coef(), complete.coef().iloc[:, : len(truncated.lambda_)])
    with pytest.raises(pcv.PybootError, match="at the first lambda"):
        pcv.glmnet(X, MTCARS["mpg"], lambda_=0, maxit=2)


@pytest.mark.usefixtures("without_numba")
def test_slow_uncompiled_run_names_extra_once(monkeypatch):
    monkeypatch.setattr(compilation, "_uncompiled_seconds", 0.0)
    monkeypatch.setattr(compilation, "SLOW_SECONDS", 1e-9)
    with pytest.warns(pcv.PybootWarning, match=r"pyboot_cv\[fast\]") as warnings:
        pcv.cv_glmnet(X, MTCARS["mpg"])
    assert len(warnings) == 1


def test_numba_is_optional_and_not_loaded_on_import():
    program = (
        "import sys; from pyboot_cv import cv_glmnet, glmnet, load_dataset; cv_glmnet, glmnet;"
        "assert 'numba' not in sys.modules; sys.modules['numba'] = None;"
        "print(glmnet('mpg ~ cyl + disp + drat + wt + qsec', load_dataset('mtcars'), nlambda=12).npasses)"
    )
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert int(output) == RECORDED["gaussian lasso"]["values"][0]
