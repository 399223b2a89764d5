"""Every kind of cost has the same value in R, which computes the built-in costs itself."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from pyboot_cv import Cost, costs, families, r

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(2), 24
    return pd.DataFrame({
        "y": rng.gamma(9, 1, n),
        "count": rng.negative_binomial(1, 0.15, n),
        "x": rng.uniform(1, 4, n),
        "w": np.resize([2, 0, 1, 3, 1], n),
        "answer": np.resize(["no", "yes"], n),
        "group": np.repeat(list("abc"), n // 3),
    })  # fmt: skip


FOLDS = [{"folds": np.arange(24) // 2 % 3}, {}]
FITS = {
    "linear": lambda d: pcv.lm("y ~ x", d, weights="w"),
    "Gamma": lambda d: pcv.glm("y ~ x", "Gamma", d, weights="w"),
    "inverse Gaussian": lambda d: pcv.glm("y ~ x", families.inverse_gaussian("log"), d, weights="w"),
    "Poisson": lambda d: pcv.glm("count ~ x", "poisson", d, weights="w"),
    "fixed theta": lambda d: pcv.glm("count ~ x", families.negative_binomial(2), d),
    "estimated theta": lambda d: pcv.glm_nb("count ~ x", d),
    "trials": lambda d: pcv.glm("cbind(count, w + 2) ~ x", "binomial", d, weights="w + 1"),
    "binary": lambda d: pcv.glm("answer ~ x", "binomial", d, weights="w"),
    "balanced": lambda d: pcv.glm("answer ~ group", "binomial", d),
}


def compute_weighted_error(y, yhat, weights):
    return np.average(np.abs(y - yhat), weights=weights)


@pytest.mark.parametrize("model", ["binary", "balanced"])
@pytest.mark.parametrize(
    # auc raises in leave-one-out.
    ("name", "split"),
    [(name, split) for name in costs.__all__ for split in FOLDS if split or name != "auc"],
)
def test_built_in_cost_matches_r(R, data, name, model, split):
    cost = getattr(costs, name)
    assert cost.r_code
    r.verify(data, FITS[model](data), cost=cost, **split).assert_close()


@pytest.mark.parametrize("cost", [costs.deviance, costs.log_score])
@pytest.mark.parametrize("model", FITS)
def test_family_cost_matches_r(R, data, cost, model):
    r.verify(data, FITS[model](data), cost=cost, **FOLDS[0]).assert_close()


@pytest.mark.parametrize("model", ["linear", "estimated theta"])
def test_pooled_cost_uses_per_fold_dispersion(R, data, model):
    r.verify(data, FITS[model](data), cost=Cost(costs.log_score, pooled=True), **FOLDS[0]).assert_close()


@pytest.mark.parametrize(
    "cost",
    [
        Cost(compute_weighted_error, weighted=True),
        Cost(compute_weighted_error, weighted=True, pooled=True),
        Cost(costs.auc, pooled=True),
        Cost(lambda y, yhat: np.mean((y == "yes") & (yhat == "no")), labels=True),
    ],
)
@pytest.mark.parametrize("split", FOLDS)
def test_user_defined_cost_matches_r(R, data, cost, split):
    r.verify(data, FITS["binary"](data), cost=cost, **split).assert_close()


def test_weighted_cost_with_folds_drawn_in_r(R, data):
    r_result, python_result = (
        module.cv_glm(data, FITS["Gamma"](data), 4, costs.deviance, seed=3) for module in (r, pcv)
    )
    np.testing.assert_allclose(r_result.delta, python_result.delta, 1e-8)


def test_weighted_cost_in_user_code_and_exported_script(R, data, tmp_path):
    fit = FITS["linear"](data)
    r.verify(data, fit, 4, costs.log_score, code="lm(y ~ x, data, weights = w)").assert_close()
    script = r.export(tmp_path, data, fit, 4, costs.log_score)
    assert "boot::cv.glm" in script.read_text()
    process = subprocess.run([R('file.path(R.home("bin"), "Rscript")')[0], script], capture_output=True, text=True)
    assert process.stdout.endswith("R agrees.\n"), process.stderr
