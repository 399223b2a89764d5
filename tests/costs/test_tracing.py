"""Which user-defined costs are traced, and that tracing changes no result, warning or error."""

import pickle
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import pyboot_cv as pcv
from pyboot_cv.costs import cost as cost_module
from pyboot_cv.costs.trace import Interval
from pyboot_cv.costs.tracing import trace_cost
from pyboot_cv.models.glm.fold_solvers import scoring
from pyboot_cv.models.glm.task import GlmTask
from tests.models.glm.fold_solvers.ill_conditioned_data import make_ill_conditioned_fit

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")

ROW_COUNT = 700
ROW_WEIGHTS = np.linspace(1, 2, ROW_COUNT)
Y = (np.arange(ROW_COUNT) % 3 == 0) * 1.0
YHAT = np.random.default_rng(0).uniform(0.01, 0.99, ROW_COUNT)


def compute_in_place_loss(y, p):
    errors = alias = y - p
    errors **= 2
    total = alias.sum()
    doubled = total
    doubled *= 2
    return (total + doubled) / y.size


def compute_clipped_log_loss(y, p):
    p = np.clip(p, 0.05, 0.95)
    return -np.mean(y * np.log(p) + (1 - y) * np.log1p(-p))


ROW_MEANS = {
    "help page": lambda y, p: np.mean(abs(y - p) > 0.5),
    "method": lambda y, p: ((y - p) ** 2).mean(),
    "python sum": lambda y, p: sum(abs(y - p)) / len(y),
    "numpy sum": lambda y, p: np.sum(np.square(y - p)) / p.shape[0],
    "inner product": lambda y, p: (y - p) @ (y - p) / len(p),
    "float": lambda y, p: float(np.mean((p > 0.5).astype(int) != y)),
    "accuracy": lambda y, p: 100 * (1 - np.mean(np.round(p) == y)),
    "count": lambda y, p: np.count_nonzero(np.logical_and(y == 1, p < 0.4)) / len(y),
    "and, or": lambda y, p: np.mean(((y == 1) & (p < 0.2)) | ((y == 0) & ~(p < 0.7))),
    "where": lambda y, p: np.where(p > 0.3, 1 - y + p**2, 4 * y).mean(),
    "sum of means": lambda y, p: 3 * np.mean(y * (p < 0.3)) + np.mean(abs(y - p)) / 2,
    "clip": compute_clipped_log_loss,
    "pinball": lambda y, p: np.mean(np.maximum(0.9 * (y - p), -0.1 * (y - p))),
    "in place": compute_in_place_loss,
    "narrow window": lambda y, p: np.mean((p - 0.4) ** 2 < 1e-6),
    "narrow peak": lambda y, p: np.mean(1 / (1 + ((p - 0.4) / 1e-4) ** 2)),
    "narrow gaussian": lambda y, p: np.mean(np.exp(-(((p - 0.4) / 1e-3) ** 2))),
    "singularity": lambda y, p: -np.mean(np.log(abs(p - 0.4))),
    "root": lambda y, p: np.average(abs(p - 0.4) ** 0.5 + y),
    "likelihood": lambda y, p: np.mean(p**y * (1 - p) ** (1 - y)),
}
OTHER_COSTS = {
    "root of a mean": lambda y, p: np.sqrt(np.mean((y - p) ** 2)),
    "product of means": lambda y, p: np.mean(p) * np.mean(abs(y - p)),
    "reciprocal": lambda y, p: 1 / np.mean(p),
    "centered": lambda y, p: np.mean((p - p.mean()) ** 2),
    "median": lambda y, p: np.median(abs(y - p)),
    "python max": lambda y, p: max(p > 2),
    "generator": lambda y, p: sum(error**2 for error in y - p) / len(y),
    "neighbors": lambda y, p: np.mean(abs(p - p[::-1])),
    "outer": lambda y, p: np.mean(abs(y[:, None] - p)),
    "branch": lambda y, p: np.mean(p) if np.mean(p) < 10 else 0,
    "capped float": lambda y, p: min(float(np.mean(p)), 10),
    "floored float": lambda y, p: max(float(np.mean(p)), -10),
    "branch on type": lambda y, p: np.mean(p if isinstance(p, np.ndarray) else 2 * p),
    "single precision": lambda y, p: np.mean(p.astype(np.float32)),
    "boolean inner product": lambda y, p: (p > 2) @ (y == 1),
    "scikit-learn": metrics.mean_squared_error,
    "R's stream": lambda y, p: np.mean(p) + 0 * pcv.runif(1)[0],
    "numpy's generator": lambda y, p: np.mean(p) + 0 * np.random.random(),
    "Python's generator": lambda y, p: np.mean(p) + 0 * random.random(),
}


@pytest.mark.parametrize("name", ROW_MEANS)
def test_trace_reproduces_row_mean_for_other_predictions(name):
    function, other_yhat = ROW_MEANS[name], YHAT**2
    losses = trace_cost(function, Y, YHAT).compute_losses(slice(None), other_yhat)
    assert losses.mean() == pytest.approx(function(Y, other_yhat), rel=1e-12)
    row_costs = trace_cost(function, Y, YHAT, by_row=True).compute_losses(slice(50), YHAT[:50], Y[:50])
    assert_allclose(row_costs, [function(Y[[row]], YHAT[[row]]) for row in range(50)], rtol=1e-13)


@pytest.mark.parametrize("name", ROW_MEANS)
def test_bounds_contain_losses_of_smooth_rows(name):
    trace = trace_cost(ROW_MEANS[name], Y, YHAT)
    with np.errstate(all="ignore"):
        (low, high), is_nonsmooth = trace.bound_losses(slice(None), Interval(YHAT - 0.005, YHAT + 0.005))
    losses = trace.compute_losses(slice(None), YHAT + np.linspace(-0.005, 0.005, 51)[:, None])
    assert (is_nonsmooth | ((losses >= low - 1e-14) & (losses <= high + 1e-14))).all()


def test_only_rows_near_cutoff_are_flagged():
    trace = trace_cost(ROW_MEANS["help page"], Y, YHAT)
    is_nonsmooth = trace.bound_losses(slice(None), Interval(YHAT - 0.005, YHAT + 0.005))[1]
    assert_array_equal(is_nonsmooth, abs(YHAT - 0.5) <= 0.005)


@pytest.mark.parametrize("name", OTHER_COSTS)
def test_other_costs_are_not_traced_and_advance_no_generator(name):
    pcv.set_seed(1)
    states = pickle.dumps((random.getstate(), np.random.get_state()))
    assert trace_cost(OTHER_COSTS[name], Y, YHAT) is None
    assert pickle.dumps((random.getstate(), np.random.get_state())) == states
    assert pcv.runif(1)[0] == pytest.approx(0.2655087, abs=1e-7)


def test_stateful_cost_is_not_traced_and_keeps_its_state():
    sizes = []

    def record_sizes(y, p):
        sizes.append(len(y))
        return np.mean(abs(y - p))

    assert trace_cost(record_sizes, Y, YHAT) is None
    assert sizes == []


def run_with_warnings(data, fit, cost, estimate):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = estimate(data, fit, K=None, cost=cost, seed=1)
    return result, {str(warning.message) for warning in caught}


def assert_tracing_changes_nothing(data, fit, cost, *, estimate=pcv.cv_glm, refit=False):
    """Return the traced result, its warnings, and the fraction of folds for which the cost was called on all rows."""
    called_fold_counts, evaluate_cost = [], scoring._evaluate_cost_in_tasks

    def count_called_folds(basis, fits, run):
        called_fold_counts.append(len(fits.folds))
        return evaluate_cost(basis, fits, run)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "_evaluate_cost_in_tasks", count_called_folds)
        actual, actual_warnings = run_with_warnings(data, fit, cost, estimate)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cost_module, "trace_cost", lambda *arguments, **keywords: None)
        if refit:
            patch.setattr(GlmTask, "fold_solvers", ())
        expected, expected_warnings = run_with_warnings(data, fit, cost, estimate)
    assert actual_warnings == expected_warnings
    assert_allclose(getattr(actual, "delta", actual.error), getattr(expected, "delta", expected.error), rtol=1e-8)
    return actual, actual_warnings, sum(called_fold_counts) / len(data)


@pytest.fixture(scope="module")
def logit():
    return make_ill_conditioned_fit("plain", "logit", ROW_COUNT, 0)


@pytest.mark.parametrize("name", ROW_MEANS)
def test_traced_cost_matches_called_cost(logit, name):
    result, _, called_fraction = assert_tracing_changes_nothing(*logit, ROW_MEANS[name])
    assert called_fraction < 0.05
    assert "refit" not in result.method


@pytest.mark.parametrize("family", ["gaussian", "probit", "poisson", "Gamma", "glm_nb"])
def test_traced_cost_matches_refit(family):
    data, fit = make_ill_conditioned_fit("heavy tails", family, 60 if family == "glm_nb" else 150, 1)
    cost = pcv.Cost(lambda y, p, w: np.average(abs(y - p) + (abs(y - p) > 0.5), weights=w), weighted=True)
    assert assert_tracing_changes_nothing(data, fit, cost, refit=True)[2] < 0.3


@pytest.mark.parametrize(
    "function",
    [
        lambda y, p: np.average((y - p) ** 2, weights=ROW_WEIGHTS),
        lambda y, p: np.mean(ROW_WEIGHTS * (abs(y - p) > y.mean())),
        lambda y, p: 1 - np.sum((y - p) ** 2) / np.sum((y - y.mean()) ** 2),
    ],
)
def test_pooled_cost_may_use_arrays_and_summaries_of_y(logit, function):
    assert assert_tracing_changes_nothing(*logit, pcv.Cost(function))[2] < 0.05


def test_sum_is_not_traced_and_keeps_its_warning(logit):
    _, messages, called_fraction = assert_tracing_changes_nothing(*logit, lambda y, p: np.sum(abs(y - p)))
    assert any("not a mean over rows" in message for message in messages)
    assert called_fraction == 1


def test_cancelling_losses_are_not_traced(logit):
    assert assert_tracing_changes_nothing(*logit, lambda y, p: np.mean(y - p))[2] == 1


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("estimate", [pcv.cv_glm, pcv.cross_validate])
@pytest.mark.parametrize("function", [lambda y, p: np.mean((p > 0.5) != y), lambda y, p: np.mean((p >= 0.5) + p)])
def test_predictions_on_cutoff_keep_their_side_and_warning(family, estimate, function):
    # Level a is fitted as 0.5 by most folds, and level b by those that hold out one of its events.
    rng = np.random.default_rng(0)
    levels, y = ["a"] * 6 + ["b"] * 7 + ["c"] * 700, [0, 1] * 6 + [1, *rng.integers(2, size=700)]
    data = pd.DataFrame({"level": levels, "y": y, "x": np.r_[np.zeros(13), rng.normal(size=700)]})
    fit = pcv.glm("y ~ level + x", family, data)
    _, messages, called_fraction = assert_tracing_changes_nothing(data, fit, function, estimate=estimate)
    assert any("cutoff" in message for message in messages)
    assert called_fraction < 0.05


def test_non_finite_loss_keeps_its_error(logit):
    data, fit = logit
    threshold = fit.fitted_values.min() - 1e-9
    with pytest.raises(pcv.PybootError, match="not finite"), np.errstate(all="ignore"):
        pcv.cv_glm(data, fit, cost=lambda y, p: np.mean(np.sqrt(p - threshold)))


def test_captured_generator_is_drawn_from_once_per_row(logit):
    rng = np.random.default_rng(0)
    result = pcv.cross_validate(*logit, K=None, cost=lambda y, p: np.mean(0 * p) + rng.random())
    assert_array_equal(np.sort(result.fold_costs), np.sort(np.random.default_rng(0).random(ROW_COUNT)))


def test_traced_run_leaves_cost_unchanged_and_result_picklable(logit):
    cost = pcv.Cost(compute_clipped_log_loss)
    result = pcv.cv_glm(*logit, cost=cost, n_jobs=2)
    assert cost.trace is None
    assert pickle.loads(pickle.dumps(result)).delta == pcv.cv_glm(*logit, cost=cost).delta
