"""Each fold solver against the refit on ill-conditioned data, and against R. Each test asserts the method."""

from itertools import islice
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyboot_cv as pcv
from pyboot_cv import costs
from pyboot_cv.models.glm.fold_solvers import dispatch, normal_equations
from pyboot_cv.models.glm.fold_solvers.basis import build_basis
from pyboot_cv.models.glm.fold_solvers.dispatch import BATCHED_IRLS_METHOD, LEAST_SQUARES_METHOD, TAYLOR_METHOD
from pyboot_cv.models.glm.fold_solvers.taylor import iterations, path, planning, precision, solver, steps
from pyboot_cv.models.glm.fold_solvers.taylor.full_fit_iterations import generate_irls_iterations
from pyboot_cv.models.glm.task import GlmTask
from tests.models.glm.fold_solvers.ill_conditioned_data import FAMILIES, KINDS, make_ill_conditioned_fit
from tests.models.glm.fold_solvers.refit_comparison import (
    compare_with_refit,
    get_method_fractions,
    predict_by_refit,
    sort_rows_by_influence,
)
from tests.models.glm.solvers.test_clamps import simulate_binary

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")


@pytest.fixture
def force_taylor_solver(monkeypatch):
    """Use the Taylor solver on small data, with a series wherever its bound allows and no run-time check."""
    monkeypatch.setattr(dispatch, "_TAYLOR_OVERHEAD_FOLDS", 0)
    monkeypatch.setattr(dispatch, "_TAYLOR_OVERHEAD_CELLS", 0)
    monkeypatch.setattr(planning, "_FAMILY_COST", 5_000)
    monkeypatch.setattr(solver, "should_warm_start", lambda *arguments: False)
    monkeypatch.setattr(precision, "_matches_exact_fit", lambda *arguments: True)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "gaussian"])
def test_taylor_solver_supports_every_family_and_link(force_taylor_solver, family):
    data, fit = make_ill_conditioned_fit("plain", family, 160, list(FAMILIES).index(family))
    assert compare_with_refit(data, fit)[TAYLOR_METHOD] > 0.7


@pytest.mark.parametrize("kind", KINDS[1:])
def test_taylor_solver_solves_most_folds_of_ill_conditioned_data(force_taylor_solver, kind):
    seed = KINDS.index(kind)
    family = ["logit", "poisson", "probit"][seed % 3]
    data, fit = make_ill_conditioned_fit(kind, family, 800 if kind == "leverage" else 300, seed)
    assert compare_with_refit(data, fit)[TAYLOR_METHOD] > 0.6


def compute_cutoff_cost(y, p):
    return np.mean(np.abs(y - p) > 0.3)


@pytest.mark.parametrize(
    ("family", "cost"),
    [
        *(
            ("logit", cost)
            for cost in (costs.mae, costs.rmse, costs.misclassification, costs.log_loss, compute_cutoff_cost)
        ),
        ("Gamma log", costs.deviance),
        ("Gamma log", costs.log_score),
        ("glm_nb", costs.log_score),
    ],
)
def test_taylor_solver_supports_every_cost(force_taylor_solver, family, cost):
    data, fit = make_ill_conditioned_fit("plain", family, 150, 3)
    assert compare_with_refit(data, fit, None, cost)[TAYLOR_METHOD] > 0.7


@pytest.mark.parametrize("family", ["probit", "Gamma log"])
def test_taylor_solver_supports_many_small_folds(force_taylor_solver, family):
    assert compare_with_refit(*make_ill_conditioned_fit("plain", family, 1200, 1), K=120)[TAYLOR_METHOD] > 0.9


@pytest.mark.parametrize("arguments", [{"epsilon": 1e-3}, {"epsilon": 1e-12}, {"start": [0.1, 0, 0, 0]}])
def test_taylor_solver_uses_start_and_epsilon_of_fit(force_taylor_solver, arguments):
    data, fit = make_ill_conditioned_fit("plain", "probit", 150, 0)
    assert compare_with_refit(data, pcv.update(fit, **arguments))[TAYLOR_METHOD] > 0.7


@pytest.mark.parametrize(
    ("family", "kind"), [("probit", "lognormal"), ("poisson", "rare levels"), ("gaussian log", "lognormal")]
)
def test_error_bound_holds_at_large_tolerance(force_taylor_solver, monkeypatch, family, kind):
    data, fit = make_ill_conditioned_fit(kind, family, 400, 1)
    monkeypatch.setattr(precision, "TOLERANCE", 1e-4)
    spy = Mock(return_value=None)
    monkeypatch.setattr(solver, "select_verified_folds", spy)
    pcv.cv_glm(data, fit)
    held_out, fits, *_ = spy.call_args.args
    errors = np.abs((fits.deltas - precision.fit_batched_irls(held_out).deltas).T @ held_out.basis.z)
    assert errors.max() > 1e-7
    assert (errors <= np.outer(fits.error_bounds, fits.row_norms) + 1e-12).all()


@pytest.mark.parametrize(
    ("family", "kind"), [("probit", "lognormal"), ("logit", "separated level"), ("Gamma log", "rare levels")]
)
def test_deviance_decrease_is_within_its_bound(force_taylor_solver, monkeypatch, family, kind):
    take_step, error_ratios = iterations.FoldIteration._take_step, []

    def sum_deviances(held_out, eta, deltas):
        row_deviances = held_out.basis.compute_deviances(slice(None), eta + deltas.values.T @ held_out.basis.z)
        return row_deviances.sum(axis=1) - row_deviances[np.arange(len(held_out.folds)), held_out.rows]

    def take_step_and_record(fold_iteration, sensitivity, batch):
        deltas, error_bounds, decreases = take_step(fold_iteration, sensitivity, batch)
        iteration = fold_iteration.tolerance.iteration
        before = sum_deviances(batch.held_out, iteration.eta, batch.deltas)
        after = sum_deviances(batch.held_out, iteration.next_eta, deltas)
        rounding_error = 1e-13 * iteration.deviance
        bounds = decreases.error_bounds + decreases.iterate_error_bounds + rounding_error
        error_ratios.extend((np.abs(before - after - decreases.values) / bounds)[error_bounds >= 0])
        return deltas, error_bounds, decreases

    monkeypatch.setattr(iterations.FoldIteration, "_take_step", take_step_and_record)
    pcv.cv_glm(*make_ill_conditioned_fit(kind, family, 400, 1))
    assert 0.01 < max(error_ratios) < 1


@pytest.mark.parametrize("family", ["logit", "poisson", "probit"])
def test_early_steps_on_large_data_use_linear_series(monkeypatch, family):
    data, fit = make_ill_conditioned_fit("plain", family, 20_000, 0)
    for module, name in [(iterations, "build_step_series"), (steps, "plan_series")]:
        monkeypatch.setattr(module, name, Mock(wraps=getattr(module, name)))
    result = pcv.cv_glm(data, fit)
    assert get_method_fractions(result)[TAYLOR_METHOD] > 0.999
    assert steps.plan_series.call_count < iterations.build_step_series.call_count
    rows = sort_rows_by_influence(result, fit)[[0, 10, 1000]]
    assert_allclose(result.predictions.iloc[rows], predict_by_refit(data, fit, rows), rtol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_convergence_matches_refit_with_floored_deviance(force_taylor_solver, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=300)})
    data["y"] = rng.gamma(2, np.exp(1 + 0.4 * data.x)) * (rng.random(300) > 0.1)
    assert compare_with_refit(data, pcv.glm("y ~ x", pcv.families.quasi("log", "mu^2"), data))[TAYLOR_METHOD] > 0.7


def test_convergence_matches_refit_with_outlier_beyond_clamp(force_taylor_solver):
    rng, family = np.random.default_rng(14), pcv.families.binomial()
    data = pd.DataFrame({"x": rng.normal(size=600), "z": rng.normal(size=600)})
    data["y"] = rng.binomial(1, family.link.inverse(2 * data.x.to_numpy()))
    data.loc[0, ["x", "y"]] = 60, 0
    result = pcv.cv_glm(data, fit := pcv.glm("y ~ x + z", family, data))
    assert family.find_flat_deviance_rows(data.y.to_numpy(), fit.predict(type="response").to_numpy())[0]
    assert get_method_fractions(result)[TAYLOR_METHOD] > 0.9
    assert_allclose(result.predictions[::5], predict_by_refit(data, fit, range(0, 600, 5)), rtol=1e-8)


@pytest.mark.parametrize(("outlier_x", "expected_path"), [(-3, True), (-6.5, False)])
def test_path_is_skipped_if_clamp_could_hide_outlier(outlier_x, expected_path):
    data = simulate_binary("probit", (outlier_x, 1), 2000)
    model = pcv.glm("y ~ x", pcv.families.binomial("probit"), data)._model
    basis = build_basis(model.problem, model.solution)
    *_, last_iteration = islice(generate_irls_iterations(basis, basis.starting_eta), model.solution.iteration_count)
    assert path._may_diverge_at_clamp(last_iteration) != expected_path


def test_theta_is_accurate_with_large_epsilon(force_taylor_solver):
    data, _ = make_ill_conditioned_fit("plain", "glm_nb", 150, 2)
    assert compare_with_refit(data, pcv.glm_nb("y ~ .", data, epsilon=5e-3))[TAYLOR_METHOD] > 0.7


def test_runtime_check_detects_invalid_bound(monkeypatch):
    data, fit = make_ill_conditioned_fit("plain", "probit", 600, 0)
    assert get_method_fractions(pcv.cv_glm(data, fit))[TAYLOR_METHOD] > 0.9
    monkeypatch.setattr(steps, "compute_remainder_bounds", lambda polynomials, order: np.zeros(polynomials.shape[-1]))
    assert get_method_fractions(pcv.cv_glm(data, fit)) == {BATCHED_IRLS_METHOD: 1}


@pytest.mark.parametrize("cost", [costs.misclassification, compute_cutoff_cost])
def test_prediction_on_cutoff_is_solved_exactly(force_taylor_solver, cost):
    # Leaving out an event makes the first group's proportion exactly 0.3, and the second's exactly 0.5.
    data = pd.DataFrame({"g": np.repeat(["a", "b"], [101, 101]), "y": np.repeat([1, 0, 1, 0], [31, 70, 51, 50])})
    assert compare_with_refit(data, pcv.glm("y ~ g", "binomial", data), None, cost)[BATCHED_IRLS_METHOD] > 0


@pytest.mark.parametrize(
    ("name", "formula", "family"),
    [
        ("Default", "default ~ balance + income + student", pcv.families.binomial("probit")),
        ("Wage", "I(wage > 250) ~ poly(age, 4) + education", pcv.families.binomial()),
    ],
)
def test_large_leave_one_out_matches_r_on_sampled_folds(R, name, formula, family):
    data = pcv.load_dataset(name)
    fit = pcv.glm(formula, family, data)
    result = pcv.cv_glm(data, fit)
    assert get_method_fractions(result)[TAYLOR_METHOD] > 0.95
    rows = sort_rows_by_influence(result, fit)[[0, 3, 10, 30, 100, 300, 1000, -1]]
    code = f"""sapply(rows, function(i) predict(suppressWarnings(glm({formula}, {family.r_code}, data[-i, ])),
        data[i, ], type = "response"))"""
    assert_allclose(result.predictions.iloc[rows], R(code, data=data, rows=rows + 1.0), rtol=1e-8, atol=1e-14)


@pytest.mark.parametrize(
    ("kind", "K", "cost"),
    [
        ("leverage", None, costs.mse),
        ("heavy tails", None, costs.rmse),
        ("lognormal", None, costs.mae),
        ("plain", None, costs.log_score),
        ("bad scaling", 10, costs.mse),
        ("many levels", 100, costs.deviance),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_least_squares_matches_refit(kind, K, cost, seed):
    assert compare_with_refit(*make_ill_conditioned_fit(kind, "gaussian", 200, seed), K, cost) == {
        LEAST_SQUARES_METHOD: 1
    }


@pytest.mark.parametrize("kind", ["plain", "many levels", "separated level", "wide"])
@pytest.mark.parametrize("family", ["logit", "cloglog", "Gamma log", "glm_nb"])
def test_batched_irls_matches_refit(family, kind):
    data, fit = make_ill_conditioned_fit(kind, family, 400, KINDS.index(kind))
    assert compare_with_refit(data, fit, K=10)[BATCHED_IRLS_METHOD] >= 0.8


@pytest.mark.parametrize(
    "terms", ["ns(x0, 4) + bs(x1, 5)", "ns(round(x0), 2)", "bs(pmax(x0, 0), 6)", "ns(x0, knots = 0) * x1"]
)
@pytest.mark.parametrize(("family", "method"), [("gaussian", LEAST_SQUARES_METHOD), ("logit", BATCHED_IRLS_METHOD)])
def test_folds_with_equal_knots_share_design(family, method, terms):
    data, fit = make_ill_conditioned_fit("plain", family, 120, 0)
    assert compare_with_refit(data, pcv.update(fit, f"y ~ {terms}"))[method] > 0.3


def test_diverging_folds_fall_back_to_refit(force_taylor_solver):
    rng = np.random.default_rng(3)
    claims = pd.DataFrame({"x": rng.normal(size=150), "z": rng.normal(size=150)})
    claims["y"] = rng.gamma(0.25, 4 * np.exp(1 + 0.5 * claims.x)) + 1e-9
    fit = pcv.glm("y ~ x + z", pcv.families.Gamma("log"), claims)
    with pytest.warns(pcv.PybootWarning, match="folds .* R's result differs"):
        fractions = compare_with_refit(claims, fit, K=10)
    assert fractions[BATCHED_IRLS_METHOD] > 0
    assert fractions["refit"] > 0


def test_fold_with_deviance_increase_falls_back_to_refit():
    assert compare_with_refit(*make_ill_conditioned_fit("wide", "cauchit", 70, 2520), K=10)["refit"] > 0.6


def test_full_fit_iterations_are_accurate_under_extreme_separation():
    model = make_ill_conditioned_fit("separated level", "cauchit", 100, 30067)[1]._model
    basis = build_basis(model.problem, model.solution)
    *_, last_iteration = islice(generate_irls_iterations(basis, basis.starting_eta), model.solution.iteration_count)
    assert_allclose(last_iteration.next_eta, model.solution.eta, rtol=1e-8)


def test_rounding_error_in_final_iterate_rejects_folds(force_taylor_solver, monkeypatch):
    data, fit = make_ill_conditioned_fit("plain", "probit", 160, 0)
    unperturbed_fraction = compare_with_refit(data, fit)[TAYLOR_METHOD]

    def compute_perturbed_ratios(held_out, fits, get_tolerances, final_eta):
        return precision.compute_error_ratios(held_out, fits, get_tolerances, final_eta + 1e-6 * (np.arange(160) < 40))

    monkeypatch.setattr(solver, "compute_error_ratios", compute_perturbed_ratios)
    assert 0.5 < compare_with_refit(data, fit)[TAYLOR_METHOD] <= 0.75 < unperturbed_fraction


def test_extreme_prediction_does_not_increase_other_tolerances(force_taylor_solver):
    data, fit = make_ill_conditioned_fit("leverage", "inverse gaussian log", 70, 2387)
    assert compare_with_refit(data, fit)[BATCHED_IRLS_METHOD] > 0


def test_extreme_delta_does_not_corrupt_series_of_other_folds(force_taylor_solver):
    # One fold separates a level, and shifts its linear predictor by millions. No polynomial covers such a radius.
    data, fit = make_ill_conditioned_fit("many levels", "cauchit", 120, 1052)
    assert compare_with_refit(data, fit, 40, costs.deviance) == {BATCHED_IRLS_METHOD: 1}


def test_outlying_theta_does_not_increase_other_bounds():
    data, fit = make_ill_conditioned_fit("heavy tails", "glm_nb", 600, 363)
    assert get_method_fractions(pcv.cv_glm(data, fit))[TAYLOR_METHOD] > 0.9


@pytest.mark.parametrize(("family", "K"), [("logit", 10), ("Gamma log", 10), ("glm_nb", 10), ("probit", None)])
def test_conjugate_gradients_match_refit_on_wide_design(monkeypatch, family, K):
    recorded_steps, solve = [], normal_equations._solve_by_conjugate_gradients

    def solve_and_record(*arguments):
        recorded_steps.append(solve(*arguments))
        return recorded_steps[-1].copy()

    monkeypatch.setattr(normal_equations, "_solve_by_conjugate_gradients", solve_and_record)
    monkeypatch.setattr(dispatch, "_TAYLOR_OVERHEAD_FOLDS", 10**6)
    data, fit = make_ill_conditioned_fit("wide", family, 8000 if K else 300, 1)
    wide_fit = pcv.update(fit, ". ~ . + " + " + ".join(f"x{i}:x{i + 1}" for i in range(19)))
    result = pcv.cv_glm(data, wide_fit, K, seed=1)
    assert get_method_fractions(result) == {BATCHED_IRLS_METHOD: 1}
    assert np.isfinite(np.hstack(recorded_steps)).mean() > 0.8
    monkeypatch.setattr(GlmTask, "fold_solvers", ())
    assert_allclose(result.predictions, pcv.cv_glm(data, wide_fit, K, seed=1).predictions, rtol=1e-10)


@pytest.mark.parametrize(("link", "columns"), [("cauchit", 2), ("cauchit", 30), ("logit", 30)])
def test_batched_irls_solves_small_separated_level(link, columns):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(10_000, columns))).add_prefix("x").assign(rare=np.arange(10_000) < 15)
    data["y"] = ~data.rare & (rng.logistic(size=10_000) < data.x0)
    assert compare_with_refit(data, pcv.glm("y ~ .", pcv.families.binomial(link), data), K=10) == {
        BATCHED_IRLS_METHOD: 1
    }


def test_fold_of_extreme_response_is_refitted():
    data, _ = make_ill_conditioned_fit("plain", "gaussian", 100, 0)
    data.loc[5, "y"] = 999_999_999
    assert compare_with_refit(data, pcv.glm("y ~ .", data=data)) == {LEAST_SQUARES_METHOD: 0.99, "refit": 0.01}


def test_timestamp_and_its_square_are_refitted():
    data, _ = make_ill_conditioned_fit("plain", "poisson", 120, 0)
    data["timestamp"] = 1.7e9 + 3e5 * data.x0
    assert compare_with_refit(data, pcv.glm("y ~ timestamp + I(timestamp^2)", "poisson", data), K=10) == {"refit": 1}


def test_row_with_leverage_one_is_refitted():
    data, _ = make_ill_conditioned_fit("plain", "gaussian", 60, 0)
    data["indicator"] = (np.arange(60) == 9) * 1.0
    fit = pcv.glm("y ~ . + I(x0 - x1)", data=data, weights=np.arange(60) % 5)
    assert compare_with_refit(data, fit) == {LEAST_SQUARES_METHOD: 59 / 60, "refit": 1 / 60}


def test_outlier_in_initial_theta_estimate_rejects_few_folds(force_taylor_solver):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=300), "exposure": np.r_[1e-3, np.ones(299)]})
    data["y"] = np.r_[3, rng.negative_binomial(8, 8 / (8 + np.exp(3 + data.x[1:] / 4)))]
    fit = pcv.glm_nb("y ~ x + offset(log(exposure))", data)
    assert 1 / np.mean((data.y / fit.predict(type="response") - 1) ** 2) < fit.theta / 100
    assert compare_with_refit(data, fit)[TAYLOR_METHOD] > 0.9
