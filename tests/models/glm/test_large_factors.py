"""Models whose factors are stored as codes, against the same models fitted by QR and against live R."""

import contextlib
import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import pyboot_cv as pcv
from pyboot_cv.formula import factor_blocks
from pyboot_cv.formula.design import Design
from pyboot_cv.linalg.gram import GramFactorization
from pyboot_cv.linalg.model_matrix import ModelMatrix
from tests.helpers import assert_close, fit_with_pyboot, fit_with_statsmodels, generate_r_fit_code

ROW_COUNT = 2_600
FOLDS = np.arange(ROW_COUNT) % 4 + 1
# Each model is a formula, a family and a link.
MODELS = {
    "gaussian": ("score ~ zone + make + x", "gaussian", "identity"),
    "poisson with an offset": ("claims ~ zone + make + offset(log(exposure))", "poisson", "log"),
    "probit with interactions": ("lapsed ~ zone + make * x + make:urban", "binomial", "probit"),
    "Gamma with a spline": ("amount ~ zone + make + ns(x, 3)", "Gamma", "log"),
    "negative binomial": ("visits ~ zone + make", "glm.nb", "log"),
    "nested": ("claims ~ region + zone + make", "poisson", "log"),
    "aliased": ("score ~ zone + make + area + x + region", "gaussian", "identity"),
    "contrasts": ("claims ~ C(zone, contr.sum) + C(make, contr.helmert) + band", "poisson", "log"),
    "no intercept": ("amount ~ 0 + zone + make", "Gamma", "log"),
}


@pytest.fixture(scope="module")
def data():
    """``zone`` is text and nested in ``region``. ``rare`` has no events in three zones, the first among them."""
    rng = np.random.default_rng(0)
    zone, make = rng.permutation(ROW_COUNT) % 90, rng.integers(12, size=ROW_COUNT)
    x, exposure = rng.normal(size=ROW_COUNT), rng.uniform(0.5, 1.5, ROW_COUNT)
    eta = rng.normal(0, 0.2, 90)[zone] + rng.normal(0, 0.2, 12)[make] + 0.2 * x
    claims = rng.poisson(exposure * np.exp(0.5 + eta))
    return pd.DataFrame(
        {
            "zone": [f"z{code:02}" for code in zone],
            "region": pd.Categorical(zone // 10),
            "make": pd.Categorical(make),
            "band": pd.Categorical(rng.integers(5, size=ROW_COUNT), ordered=True),
            "urban": rng.random(ROW_COUNT) < 0.5,
            "area": rng.normal(size=90)[zone],
            "x": x,
            "policies": 1 + np.arange(ROW_COUNT) % 3,
            "exposure": exposure,
            "score": eta + rng.normal(size=ROW_COUNT),
            "claims": claims,
            "rare": claims * ~np.isin(zone, [0, 7, 89]),
            "visits": rng.poisson(np.exp(1.5 + eta) * rng.gamma(3, 1 / 3, ROW_COUNT)),
            "lapsed": rng.binomial(1, 1 / (1 + np.exp(-eta))),
            "amount": np.exp(eta) * rng.gamma(8, 1 / 8, ROW_COUNT),
        }
    )


@pytest.fixture(autouse=True)
def _use_factor_codes_on_small_data(monkeypatch):
    monkeypatch.setattr(factor_blocks, "_MIN_QR_WORK", ROW_COUNT * 90**2)


@contextlib.contextmanager
def forbid_expansion():
    """Fail if a large factor is expanded, which asserts that the factor-coded route is taken."""
    build_matrix = Design.build_matrix

    def build_small_matrix(design, values, n):
        assert design.term_boundaries[-1] < 90 or n < ROW_COUNT / 2
        return build_matrix(design, values, n)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Design, "build_matrix", build_small_matrix)
        patch.setattr(ModelMatrix, "__array__", lambda *_, **__: pytest.fail("A ModelMatrix was expanded."))
        yield


def run_both_routes(work):
    """Return the result of ``work()`` with factor codes, and with arrays."""
    with forbid_expansion():
        actual = work()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(factor_blocks, "_MIN_COLUMNS", math.inf)
        return actual, work()


@pytest.mark.parametrize("name", MODELS)
def test_fit_and_folds_match_r(R, data, name):
    formula, family, link = MODELS[name]
    with forbid_expansion():
        fit = fit_with_pyboot(formula, data, family, link, weights="policies")
        table, predictions = fit.summary().coefficients, fit.predict(data, "response", se_fit=True)
        delta = pcv.cv_glm(data, fit, K=3, seed=1).delta
    assert isinstance(fit._model.solution.qr, GramFactorization)
    code = f"""
        library(splines)
        fit <- {generate_r_fit_code(family, link, ", weights = policies")}
        fit$call$formula <- formula(fit)
        predictions <- suppressWarnings(predict(fit, data, type = "response", se.fit = TRUE))
        set.seed(1, sample.kind = "Rejection")
        table <- coef(summary(fit))
        list(rownames(table), unname(table[, 1]), unname(table[, 2]), unname(predictions$fit),
            unname(predictions$se.fit), c(fit$iter, AIC(fit)), suppressWarnings(boot::cv.glm(data, fit, K = 3))$delta)
    """
    names, estimates, errors, means, mean_errors, statistics, expected_delta = R(code, formula=formula, data=data)
    assert table.index.tolist() == list(names)
    assert_close(table["Estimate"], estimates, atol=1e-10)
    assert_close(table["Std. Error"], errors)
    assert_close(predictions, np.column_stack([means, mean_errors]), atol=1e-12)
    assert_close([fit.iter, fit.aic], statistics)
    assert_close(delta, expected_delta)


@pytest.mark.parametrize("formula", ["rare ~ zone + make", "rare ~ region + make + zone"])
def test_event_free_levels_match_r(R, data, formula):
    with forbid_expansion():
        fit = pcv.glm(formula, "poisson", data)
        delta = pcv.cv_glm(data, fit, K=3, seed=1).delta
    code = """
        fit <- glm(as.formula(formula), poisson, data)
        set.seed(1, sample.kind = "Rejection")
        list(unname(fitted(fit)), c(fit$iter, deviance(fit)), suppressWarnings(boot::cv.glm(data, fit, K = 3))$delta)
    """
    # R's rank test fails by rounding once a nested level's weights are near 0, so it gets the equivalent model.
    means, statistics, expected_delta = R(code, formula="rare ~ zone + make", data=data)
    assert fit.rank == 101
    assert_close(fit.fitted_values, means, atol=1e-12)
    assert_close([fit.iter, fit.deviance], statistics)
    assert_close(delta, expected_delta)


def test_event_free_levels_match_qr(data):
    actual, expected = run_both_routes(lambda: pcv.glm("rare ~ zone + make", "poisson", data).summary().coefficients)
    # Rounding moves a coefficient that diverges by EPS over its level's weight, on either route.
    assert_close(actual.iloc[:, :2], expected.iloc[:, :2], 1e-7, 1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_reports_match_qr(data, name):
    formula, family, link = MODELS[name]
    new_rows = data.assign(make=data["make"].where(data.index != 5))

    def compute_reports():
        fit = fit_with_pyboot(formula, data, family, link)
        with warnings.catch_warnings(action="ignore"):
            tables = pcv.anova(fit), pcv.drop1(fit)
        predictions = fit.predict(new_rows, se_fit=True), fit.predict(new_rows, "terms")
        return fit.coefficients, fit.vcov(), *tables, *predictions, pcv.glm_diag(fit).h

    for actual, expected in zip(*run_both_routes(compute_reports), strict=True):
        assert actual.index.equals(expected.index)
        assert_close(actual, expected, atol=1e-9)


def test_sparse_interaction_matches_qr_in_every_fold(data):
    def cross_validate():
        fit = pcv.lm("score ~ region * make * urban", data)
        with pytest.warns(pcv.PybootWarning, match="collinearity"):
            return pcv.cv_glm(data, fit, folds=np.where(data["make"] == 0, data["region"].cat.codes % 4 + 1, FOLDS))

    actual, expected = run_both_routes(cross_validate)
    assert_close(actual.predictions, expected.predictions, atol=1e-10)
    assert_close(actual.delta, expected.delta)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("start", ["claims ~ zone + make + band + x + urban", "claims ~ 1"])
def test_step_matches_qr(data, family, start):
    def search():
        fit = pcv.step(pcv.glm(start, family, data), "~ zone + make * urban + band + x", trace=False)
        return fit.formula, fit.steps["AIC"]

    (formula, path), (expected_formula, expected_path) = run_both_routes(search)
    assert formula == expected_formula
    assert_close(path, expected_path)


@pytest.mark.parametrize("intercept", [0, 1])
def test_lm_anova_and_intervals_match_qr(data, intercept):
    def compute_reports():
        fit = pcv.lm(f"score ~ {intercept} + x + region + zone + make", data, weights="exposure", offset="area")
        return pcv.anova(fit), fit.confint(), fit.predict(interval="confidence"), pcv.drop1(fit, test="F")

    for actual, expected in zip(*run_both_routes(compute_reports), strict=True):
        assert_close(actual, expected, atol=1e-10)


def test_profile_interval_matches_qr(data):
    assert_close(*run_both_routes(lambda: pcv.glm("claims ~ zone + x", "poisson", data).confint(["x", "zonez03"])))


def test_diverging_fit_matches_qr(data):
    def fit_means():
        with pytest.warns(pcv.PybootWarning, match="step halving"):
            return pcv.glm("claims ~ zone + x", "poisson", data, start=[-30] + [0] * 90).fitted_values

    assert_close(*run_both_routes(fit_means), 1e-6)


def test_undetermined_predictions_warn(data):
    with forbid_expansion():
        fit = pcv.glm("rare ~ zone + area", "poisson", data)
        fit.predict(data)
        with pytest.warns(pcv.PybootWarning, match="do not determine 3 predictions"):
            fit.predict(data.assign(area=data["area"] + (data.index < 3)))


def test_ordered_splits_match_qr(data):
    def cross_validate():
        return pcv.cross_validate(data, pcv.lm("score ~ zone + x", data), folds=TimeSeriesSplit(3, test_size=200)).error

    assert_close(*run_both_routes(cross_validate))


def test_statsmodels_folds_use_factor_codes(data):
    fit = fit_with_statsmodels("claims ~ x + zone + make", data, "poisson", "log")
    actual, expected = run_both_routes(lambda: pcv.cv_glm(data, fit, folds=FOLDS))
    assert actual.method.startswith("refit")
    assert_close(actual.delta, expected.delta)


def test_lm_leave_one_out_uses_leverages(data):
    actual, expected = run_both_routes(lambda: pcv.cv_glm(data, pcv.lm("score ~ region + zone + x", data)))
    assert actual.method.startswith("least squares") and "refit" not in actual.method
    assert_close(actual.delta, expected.delta)


@pytest.mark.parametrize("level_count", [300, 1_200])
def test_slow_leave_one_out_warns_before_fitting(level_count):
    rows = np.arange(6_000)
    data = pd.DataFrame({"group": pd.Categorical(rows % level_count), "y": rows % 7})
    # The test suite turns the warning into an exception, so no fold is fitted.
    with forbid_expansion(), pytest.raises(pcv.PybootWarning, match=f"6,000 rows and {level_count:,} columns is slow"):
        pcv.cv_glm(data, pcv.glm("y ~ group", "poisson", data))


def test_glm_leave_one_out_matches_refit(data):
    result = pcv.cv_glm(data, pcv.glm("claims ~ zone + x", "poisson", data))
    assert "refit" not in result.method
    refit = pcv.glm("claims ~ zone + x", "poisson", data.iloc[1:])
    assert_close(result.predictions.iloc[0], refit.predict(data.iloc[:1], "response"))


def test_functions_that_need_array_expand_it(data):
    fit = pickle.loads(pickle.dumps(pcv.lm("score ~ zone + x", data)))
    assert isinstance(fit._model.problem.x, ModelMatrix)
    assert fit.model_matrix().equals(pcv.model_matrix("score ~ zone + x", data))
    assert_close(fit.to_statsmodels().params, fit.coefficients)
    subsets = pcv.regsubsets("score ~ zone + x", data, nvmax=1, method="forward")
    assert_close(subsets.summary().rss, [pcv.lm("score ~ x", data).deviance])


def test_workers_and_procedures_match_serial_folds(data):
    fit = pcv.glm("claims ~ region + zone", "poisson", data)
    procedure = pcv.Procedure(lambda rows: pcv.glm("claims ~ region + zone", "poisson", rows), "claims")
    with forbid_expansion():
        expected = pcv.cross_validate(data, fit, folds=FOLDS).error
    assert_close(pcv.cross_validate(data, fit, folds=FOLDS, n_jobs=2).error, expected, 1e-14)
    assert_close(pcv.cross_validate(data, procedure, folds=FOLDS).error, expected)


def test_verify_agrees_with_r(R, data):
    fit = pcv.lm("score ~ zone + x", data)
    assert isinstance(fit._model.problem.x, ModelMatrix)
    # verify raises an AssertionError on any difference.
    pcv.r.verify(data, fit, K=2, seed=1)


def test_size_limit_applies_to_stored_cells():
    codes = np.arange(120_000) % 9_000
    data = pd.DataFrame({"group": pd.Categorical(codes), "y": codes + np.arange(120_000) // 9_000 % 2})
    fit = pcv.lm("y ~ group", data)
    assert_close(fit.fitted_values, data.groupby("group")["y"].transform("mean"))
    with pytest.raises(pcv.PybootError, match="expanded, the model matrix would have 120,000 rows and 9,000 columns"):
        fit.model_matrix()
