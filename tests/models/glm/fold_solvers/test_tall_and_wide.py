"""The solvers for very tall and for wide data, against the refit. Each test asserts which solver ran."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyboot_cv as pcv
from pyboot_cv import costs
from pyboot_cv.models.glm.fold_solvers import batched_irls, dispatch, downdates, normal_equations
from pyboot_cv.models.glm.fold_solvers.basis import build_basis
from pyboot_cv.models.glm.fold_solvers.dispatch import BATCHED_IRLS_METHOD, TAYLOR_METHOD
from pyboot_cv.models.glm.fold_solvers.downdates import HeldOutRows
from pyboot_cv.models.glm.fold_solvers.taylor import solver, warm_start
from pyboot_cv.models.glm.fold_solvers.taylor.one_step import fit_by_one_step
from pyboot_cv.models.glm.fold_solvers.taylor.path import run_full_fit
from pyboot_cv.protocols.splits import LeaveOneOut
from tests.models.glm.fold_solvers.ill_conditioned_data import make_ill_conditioned_fit
from tests.models.glm.fold_solvers.refit_comparison import (
    compare_with_refit,
    get_method_fractions,
    predict_by_refit,
    sort_rows_by_influence,
)

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")


@pytest.fixture
def solver_spies(monkeypatch):
    """Record the calls of the three solvers that follow the path."""
    spies = Mock()
    for name in ("fit_by_one_step", "fit_from_warm_start", "build_irls_path"):
        setattr(spies, name, Mock(wraps=getattr(solver, name)))
        monkeypatch.setattr(solver, name, getattr(spies, name))
    return spies


@pytest.fixture
def force_warm_start(monkeypatch):
    monkeypatch.setattr(dispatch, "_TAYLOR_OVERHEAD_FOLDS", 0)
    monkeypatch.setattr(dispatch, "_TAYLOR_OVERHEAD_CELLS", 0)
    monkeypatch.setattr(warm_start, "_SUMS_PER_STEP", 0)
    monkeypatch.setattr(warm_start, "_MIN_ITERATION_COUNT", 5)


def simulate_fit(family, n, p, seed=0, slope=1.0, rare_column_count=0, **arguments):
    """Return data and a fit. Each rare column marks five rows without events, which separates them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    eta = x @ rng.normal(0, slope * p**-0.5, p)
    y = rng.poisson(np.exp(eta / 2)) if family == "poisson" else 1 * (rng.logistic(size=n) < eta)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    for index in range(rare_column_count):
        data[f"rare{index}"] = np.arange(n) // 5 == index
        data.loc[data[f"rare{index}"], "y"] = 0
    return data, pcv.glm("y ~ .", family, data, **arguments)


def build_held_out_rows(fit):
    basis = build_basis(fit._model.problem, fit._model.solution)
    return HeldOutRows(basis, LeaveOneOut(len(basis.y), list), np.arange(len(basis.y)))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_very_tall_leave_one_out_takes_one_step(solver_spies, family):
    data, fit = simulate_fit(family, 400_000, 1, seed=1)
    result = pcv.cv_glm(data, fit)
    assert get_method_fractions(result)[TAYLOR_METHOD] > 0.9999
    solver_spies.fit_by_one_step.assert_called_once()
    assert sum(len(call.args[0].folds) for call in solver_spies.build_irls_path.call_args_list) < 400
    rows = sort_rows_by_influence(result, fit)[[0, 30, 1000]]
    assert_allclose(result.predictions.iloc[rows], predict_by_refit(data, fit, rows), rtol=1e-8)


def test_series_solves_folds_that_one_step_rejects(solver_spies, monkeypatch):
    data, fit = simulate_fit("binomial", 80_000, 2)
    monkeypatch.setattr(solver, "is_one_step_promising", lambda last: True)
    result = pcv.cv_glm(data, fit)
    solver_spies.fit_by_one_step.assert_called_once()
    assert 100 < len(solver_spies.build_irls_path.call_args.args[0].folds) < 40_000
    monkeypatch.setattr(solver, "is_one_step_promising", lambda last: False)
    expected = pcv.cv_glm(data, fit)
    assert_allclose(result.delta, expected.delta, rtol=1e-8)
    assert_allclose(result.predictions, expected.predictions, rtol=1e-8)


@pytest.mark.parametrize(
    ("family", "arguments"),
    [
        ("binomial", {}),
        ("binomial", {"epsilon": 1e-3}),
        ("binomial", {"weights": np.arange(100_000) % 3}),
        ("poisson", {}),
        ("poisson", {"epsilon": 1e-3, "offset": np.arange(100_000) % 2}),
    ],
)
def test_one_step_error_is_within_its_bound(family, arguments):
    held_out = build_held_out_rows(simulate_fit(family, 100_000, 2, seed=1, **arguments)[1])
    iterations = run_full_fit(held_out.basis)
    fits = fit_by_one_step(held_out, iterations)
    sample = np.sort(np.argsort(fits.error_bounds)[[-1, -2, -10, -100, -1000, -10_000, -50_000]])
    exact_deltas = batched_irls.fit_batched_irls(held_out[sample]).deltas
    errors = np.linalg.norm(iterations[-1].root @ (fits.deltas[:, sample] - exact_deltas), axis=0)
    assert 0.001 < (errors / fits.error_bounds[sample]).max() < 1


def test_one_step_is_rejected_if_convergence_test_is_marginal():
    data, fit = simulate_fit("binomial", 100_000, 2, seed=1)
    penultimate = run_full_fit(build_held_out_rows(fit).basis)[-2]
    epsilon = (1 + 1e-6) * penultimate.deviance_decrease / (penultimate.deviance + 0.1)
    held_out = build_held_out_rows(pcv.glm("y ~ .", "binomial", data, epsilon=epsilon))
    assert fit_by_one_step(held_out, run_full_fit(held_out.basis)) is None


@pytest.mark.parametrize(
    ("family", "cost"), [("binomial", costs.misclassification), ("binomial", costs.log_loss), ("poisson", costs.mse)]
)
def test_wide_leave_one_out_takes_warm_start(solver_spies, family, cost):
    data, fit = simulate_fit(family, 550, 16, seed=1, slope=1.5, rare_column_count=3)
    # The probabilities of the separated rows have an absolute tolerance.
    assert compare_with_refit(data, fit, None, cost, atol=1e-8 if family == "binomial" else None)[TAYLOR_METHOD] > 0.3
    solver_spies.fit_from_warm_start.assert_called_once()
    solver_spies.build_irls_path.assert_not_called()


@pytest.mark.parametrize(
    ("kind", "family", "n", "seed"),
    [
        ("rare events", "poisson", 200, 12),
        ("leverage", "logit", 300, 13),
        ("rare levels", "logit", 200, 12),
        ("separated level", "logit", 200, 12),
        ("separated level", "poisson", 200, 12),
    ],
)
def test_warm_start_matches_refit_without_runtime_check(force_warm_start, monkeypatch, kind, family, n, seed):
    monkeypatch.setattr(solver, "select_verified_folds", lambda held_out, fits, _, ratios: fits.select(ratios <= 1))
    data, fit = make_ill_conditioned_fit(kind, family, n, seed)
    fractions = compare_with_refit(data, fit, atol=1e-8 if family == "logit" else None)
    assert fractions[TAYLOR_METHOD] > 0.1
    assert fractions[BATCHED_IRLS_METHOD] > 0


def test_runtime_check_detects_invalid_warm_start_estimate(force_warm_start, monkeypatch):
    def fit_with_bias(held_out, iterations):
        fits, eta_errors = warm_start.fit_from_warm_start(held_out, iterations)
        return fits._replace(deltas=fits.deltas + 1e-6), eta_errors

    data, fit = simulate_fit("binomial", 300, 10, slope=3)
    assert compare_with_refit(data, fit)[TAYLOR_METHOD] > 0.1
    monkeypatch.setattr(solver, "fit_from_warm_start", fit_with_bias)
    assert compare_with_refit(data, fit) == {BATCHED_IRLS_METHOD: 1}


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_tall_k_fold_shares_model_matrix_and_skips_final_pass(monkeypatch, family):
    data, fit = simulate_fit(family, 20_000, 12, slope=2)
    assert np.shares_memory(build_held_out_rows(fit).basis.z, fit._model.problem.x)
    spy = Mock(wraps=batched_irls.compute_deviances_and_scores)
    monkeypatch.setattr(batched_irls, "compute_deviances_and_scores", spy)
    assert compare_with_refit(data, fit, K=10) == {BATCHED_IRLS_METHOD: 1}
    assert spy.call_count == fit._model.solution.iteration_count - 1


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_tall_k_fold_gathers_blocks_and_preconditions_by_full_fit(monkeypatch, family):
    monkeypatch.setattr(downdates, "_MAX_COPIED_CELLS", 0)
    monkeypatch.setattr(downdates, "_BLOCK_ROWS", 300)
    spy = Mock(wraps=normal_equations._solve_by_conjugate_gradients)
    monkeypatch.setattr(normal_equations, "_solve_by_conjugate_gradients", spy)
    data, fit = simulate_fit(family, 20_003, 20)
    assert compare_with_refit(data, fit, K=10) == {BATCHED_IRLS_METHOD: 1}
    cached_properties = vars(spy.call_args_list[0].args[0])
    assert "full_fit_grams" in cached_properties
    assert "z" not in cached_properties
