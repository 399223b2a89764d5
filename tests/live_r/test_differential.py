"""Random data, formulas, families, weights, missing values, K and costs, against the real cv.glm.

Set PYBOOT_CV_CASES to run more cases than the default.
"""

import os
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import COSTS, assert_close, fit_with_pyboot, fit_with_statsmodels, generate_r_fit_code

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")

FAMILIES = {
    "gaussian": ["identity", "identity", "identity", "log", "inverse"],
    "binomial": ["logit", "logit", "probit", "cloglog", "cauchit"],
    "quasibinomial": ["logit"],
    "poisson": ["log", "log", "sqrt", "identity"],
    "quasipoisson": ["log"],
    "Gamma": ["inverse", "log", "identity"],
    "inverse.gaussian": ["1/mu^2", "log", "inverse", "identity"],
    "negative.binomial": ["log", "sqrt"],
    "glm.nb": ["log"],
}
# The terms in R's syntax and in patsy's.
TERMS = [
    ("a", "a"),
    ("b", "b"),
    ("k", "k"),
    ("g", "g"),
    ("h", "h"),
    ("o", "o"),
    ("flag", "flag"),
    ("factor(k)", "C(k)"),
    ("log(b)", "np.log(b)"),
    ("I(a^2)", "I(a**2)"),
    ("I(2 * a)", "I(2 * a)"),
    ("I(b > 1.5)", "I(b > 1.5)"),
    ("a * g", "a * g"),
    ("g * h", "g * h"),
    ("o * flag", "o * flag"),
    ("a:b", "a:b"),
    ("h / b", "h / b"),
    ("poly(a, 3)", "poly(a, 3)"),
    ("poly(b, 2):a", "poly(b, 2):a"),
    ("scale(b)", "standardize(b, ddof=1)"),
    ("scale(a, scale = FALSE)", "center(a)"),
    ("ns(a, 3)", "ns(a, 3)"),
    ("bs(b, df = 4)", "bs(b, df=4)"),
    ("bs(a, knots = 0, degree = 2)", "bs(a, knots=[0], degree=2)"),
]


@dataclass
class Case:
    data: pd.DataFrame
    formula: str
    patsy: str
    family: str
    link: str
    arguments: dict
    K: int
    cost: str


def draw_case(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([30, 47, 60, 90, 130, 230], p=[0.2, 0.25, 0.25, 0.15, 0.1, 0.05]))
    family = str(rng.choice([*FAMILIES, "gaussian", "binomial", "binomial"]))
    data = pd.DataFrame({
        "a": rng.normal(size=n),
        "b": rng.uniform(0.5, 3, n),
        "k": rng.integers(1, 5, n),
        "g": rng.choice(["b", "A", "a"], n),
        "h": pd.Categorical(rng.choice(["z", "y", "x"], n), ["z", "y", "x"]),
        "o": pd.Categorical(rng.choice(["low", "mid", "top"], n), ["low", "mid", "top"], ordered=True),
        "flag": rng.random(n) < 0.4,
        "w": rng.integers(1, 5, n).astype(float),
        "t": rng.uniform(0, 0.05, n),
    })  # fmt: skip
    eta = 0.3 * data.a + 0.2 * (data.g == "A") + 0.1 * data.b
    response = patsy_response = "y"
    if family.endswith("binomial") and family != "negative.binomial":
        trials = rng.integers(1, 9, n) if rng.random() < 0.3 else 1
        data["y"] = rng.binomial(trials, 1 / (1 + np.exp(-2 * eta)))
        if np.ndim(trials):
            data["failures"], response, patsy_response = trials - data.y, "cbind(y, failures)", "y + failures"
    elif family in ("negative.binomial", "glm.nb"):
        data["y"] = rng.poisson(np.exp(2 + eta) * rng.gamma(2, 0.5, n))
    else:
        data["y"] = rng.poisson(np.exp(2 + eta)) if family.endswith("poisson") else np.exp(eta) * rng.gamma(20, 0.05, n)
    for column in ("y", "k", "t"):
        if rng.random() < 0.1:
            data[column] = data[column].mask(rng.random(n) < 0.05)

    terms = [TERMS[i] for i in rng.choice(len(TERMS), rng.integers(1, 4), replace=False)]
    intercept_suffix = " - 1" * (rng.random() < 0.12)
    right, patsy_right = (" + ".join(term_texts) + intercept_suffix for term_texts in zip(*terms, strict=True))
    arguments = {"weights": "w"} if rng.random() < 0.3 and family != "glm.nb" else {}
    arguments |= {"offset": "t"} if rng.random() < 0.25 else {}
    cost_names = list(COSTS) if family in ("binomial", "quasibinomial") else ["mse", "mae", "rmse"]
    K, cost = int(rng.choice([0, 0, 2, 3, 5, 7, 10, 20])), str(rng.choice(cost_names))
    link = str(rng.choice(FAMILIES[family]))
    return Case(data, f"{response} ~ {right}", f"{patsy_response} ~ {patsy_right}", family, link, arguments, K, cost)


def run_in_r(R, case, seed, data):
    arguments = "".join(f", {name} = {column}" for name, column in case.arguments.items())
    return R(
        f"""
        library(splines)
        data$row <- seq_len(nrow(data))
        fit <- do.call(function() {generate_r_fit_code(case.family, case.link, arguments)}, list())
        fit$call$formula <- formula(fit)
        data <- data[as.integer(rownames(fit$model)), ]
        set.seed(seed, sample.kind = "Rejection")
        result <- boot::cv.glm(data, fit, function(y, p) {COSTS[case.cost][1]}, if (K) K else nrow(data))
        list(delta = result$delta, K = result$K, next_uniform = runif(1))
        """,
        data=data,
        formula=case.formula,
        K=case.K,
        seed=seed,
    )


def is_stable_in_r(R, case, seed, expected):
    """Return whether R's result is insensitive to rounding-level perturbations. If not, no program can match it."""
    rng, weights = np.random.default_rng(0), case.data["w"] if "weights" in case.arguments else 1.0
    case = replace(case, data=case.data.assign(w=weights), arguments=case.arguments | {"weights": "w"})
    for _ in range(16):
        data = case.data.assign(**{name: case.data[name] * rng.normal(1, 1e-15, len(case.data)) for name in "abwt"})
        try:
            if not np.allclose(run_in_r(R, case, seed, data)["delta"], expected["delta"], 1e-9, 0):
                return False
        except pcv.PybootError:
            return False
    return True


def compare_case(R, seed):
    case = draw_case(seed)
    try:
        expected = run_in_r(R, case, seed, case.data)
    except pcv.PybootError:
        return "R raises an error"
    if not np.isfinite(expected["delta"]).all():
        return "R gives NaN"
    with warnings.catch_warnings(record=True, action="always") as fit_warnings:
        fits = [fit_with_pyboot(case.formula, case.data, case.family, case.link, **case.arguments)]
    with suppress(ValueError, np.linalg.LinAlgError):
        fits.append(fit_with_statsmodels(case.patsy, case.data, case.family, case.link, **case.arguments))
    if len(fits) == 2 and np.linalg.matrix_rank(fits[1].model.exog) > fits[0].rank:
        # R codes a few interactions with fewer columns than patsy does, so the models differ.
        fits.pop()
    for fit in fits:
        pcv.set_seed(seed)
        with warnings.catch_warnings(record=True, action="always") as caught:
            actual = pcv.cv_glm(case.data, fit, case.K or None, COSTS[case.cost][0])
        assert (actual.K, pcv.runif(1)[0]) == (expected["K"][0], expected["next_uniform"][0])
        if not np.allclose(actual.delta, expected["delta"], 1e-8, 0):
            if any("step halving" in str(warning.message) for warning in [*fit_warnings, *caught]):
                return "R diverges, with a warning"
            if any("rounding decides" in str(warning.message) for warning in caught):
                return "a prediction is on the cutoff, with a warning"
            if not is_stable_in_r(R, case, seed, expected):
                convergence_warnings = [w for w in caught if re.search("converge|settle|shorten", str(w.message))]
                return "R is unstable" + ", with a warning" * bool(convergence_warnings)
        assert_close(actual.delta, expected["delta"])
    return "both fits match" if len(fits) == 2 else "glm matches, statsmodels has no such fit"


CASE_COUNT = int(os.environ.get("PYBOOT_CV_CASES", "60"))


@pytest.mark.parametrize("first_seed", range(0, CASE_COUNT, 20))
def test_random_cases_match_r(R, first_seed):
    outcomes = [compare_case(R, seed) for seed in range(first_seed, first_seed + 20)]
    assert outcomes.count("both fits match") >= 10, outcomes
