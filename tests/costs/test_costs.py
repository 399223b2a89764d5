"""The built-in costs, `Cost`, and the inference of a cost's direction."""

import doctest
import math
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from pyboot_cv import Cost, PybootError, costs, cross_validate, glm, lm, load_dataset
from pyboot_cv.costs.direction import infer_higher_is_better
from pyboot_cv.costs.predictions import CostInputs


def test_costs_match_hand_calculations():
    assert costs.mse([1, 5], [2, 2]) == 5
    assert costs.mae([1, 5], [2, 2]) == 2
    assert costs.misclassification([0, 1, 0, 1], [0.5, 0.5, 0.51, 0.49]) == 0.75
    assert costs.misclassification(["a", "b"], ["a", "c"]) == 0.5
    assert costs.log_loss([1, 0, 1, 0], [0.5, 0.75, 1, 0]) == pytest.approx(math.log(8) / 4)


@pytest.mark.parametrize(
    ("cost", "y", "yhat"),
    [
        (costs.mse, [1, 2], [[1], [2]]),
        (costs.mae, ["a"], ["b"]),
        (costs.misclassification, ["a"], [0.3]),
        (costs.log_loss, [2], [0.5]),
        (costs.misclassification, [18, 25, 31], [19.2, 24.1, 30]),
        (costs.auc, [1, 2, 3], [1, 2, 3]),
        (costs.auc, [1, 1], [0.2, 0.3]),
        (costs.deviance, [1, 5], [2, 3]),
    ],
)
def test_invalid_inputs_raise(cost, y, yhat):
    with pytest.raises(PybootError):
        cost(y, yhat)


def test_auc_is_fraction_of_concordant_pairs():
    rng = np.random.default_rng(0)
    y, score = rng.integers(0, 2, 60), rng.integers(0, 5, 60)
    assert costs.auc(y, score) == pytest.approx(np.mean(np.sign(score[y == 1, None] - score[y == 0]) + 1) / 2)


def test_deviance_and_log_score_match_scipy_densities():
    y, mu, weights = np.array([0, 3, 7]), np.array([0.5, 4, 6]), np.array([1, 2, 5])
    log_ratios = stats.poisson.logpmf(y, y) - stats.poisson.logpmf(y, mu)
    assert costs.deviance(y, mu, weights, family="poisson") == pytest.approx(
        2 * np.average(log_ratios, weights=weights)
    )
    assert costs.log_score(y, mu, family="gaussian", dispersion=4) == pytest.approx(-stats.norm.logpdf(y, mu, 2).mean())


@pytest.mark.parametrize("name", costs.__all__)
def test_built_in_cost_pickles_by_reference(name):
    cost = getattr(costs, name)
    assert isinstance(cost, Cost)
    assert pickle.loads(pickle.dumps(cost)) is cost


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (metrics.roc_auc_score, True),
        (metrics.average_precision_score, True),
        (metrics.r2_score, True),
        (metrics.log_loss, False),
        (lambda y, p: np.corrcoef(y, p)[0, 1] ** 2, True),
        (lambda y, p: np.mean(p[y == 1] > 0.01), True),
        (lambda y, p: abs(np.mean(y - p)), False),
        (lambda y, p: np.mean(y - p), None),
        (lambda y, p: len(y), None),
        (lambda y, p: y.sum() / p.sum(), None),
        (lambda y, p: np.polyfit(p, y, 1)[0], None),
    ],
)
def test_direction_for_binary_response(function, expected):
    y = (np.arange(50) % 5 == 0) * 1.0
    assert infer_higher_is_better(Cost(function), CostInputs(y, y, np.ones(50))) is expected


@pytest.mark.parametrize("cost", [costs.mse, costs.misclassification, costs.auc, costs.log_loss])
def test_missing_prediction_gives_nan(cost):
    assert np.isnan(cost([0, 0, 1, 1], [0.1, 0.2, 0.9, np.nan]))


def test_weights_are_passed_to_sample_weight_by_name(cars):
    def compute_scaled_mean(y, yhat, scale=2, sample_weight=None):
        return np.mean(scale) * np.average(y, weights=sample_weight)

    fit = lm("hwy ~ displ", cars, weights="cyl")
    error = cross_validate(cars, fit, 6, Cost(compute_scaled_mean, weighted=True)).error
    assert error == pytest.approx(2 * np.average(cars.hwy, weights=cars.cyl))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (metrics.mean_poisson_deviance, False),
        (metrics.explained_variance_score, True),
        (lambda y, p: y.sum() / p.sum(), None),
        (lambda y, p: np.polyfit(p, y, 1)[0], None),
    ],
)
def test_direction_for_counts(function, expected):
    y = np.arange(50.0) % 7
    assert infer_higher_is_better(Cost(function), CostInputs(y, y, np.ones(50))) is expected


@pytest.mark.parametrize("cost", [costs.mse, costs.misclassification, costs.auc, costs.log_loss])
@pytest.mark.parametrize(
    "y", [["No", "Yes", "No"], pd.Categorical(["z", "a", "z"], ["z", "a"]), pd.Series([2, 10, 2], dtype="category")]
)
def test_two_level_factor_is_coded_as_zero_and_one(cost, y):
    assert cost(y, [0.2, 0.4, 0.7]) == cost([0, 1, 0], [0.2, 0.4, 0.7])


def test_log_loss_takes_column_for_each_class():
    probabilities = pd.DataFrame([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]], columns=["c", "a", "b"])
    assert costs.log_loss(["a", "b"], probabilities) == pytest.approx(-np.log(0.3 * 0.8) / 2)
    assert costs.misclassification(["a", "b"], probabilities) == 0.5


def test_r2_matches_scikit_learn():
    assert costs.r2([1, 2, 6], [2, 2, 4]) == pytest.approx(metrics.r2_score([1, 2, 6], [2, 2, 4]))


@pytest.mark.parametrize("name", costs.__all__)
def test_docstring_example(name):
    # doctest does not collect the docstrings of instances.
    example = doctest.DocTestParser().get_doctest(getattr(costs, name).__doc__, vars(costs), name, None, None)
    assert doctest.DocTestRunner().run(example) == (0, 1)


@pytest.mark.parametrize(
    ("function", "is_rank_cost"),
    [
        (metrics.roc_auc_score, True),
        (metrics.average_precision_score, True),
        (metrics.log_loss, False),
        (metrics.r2_score, False),
        (lambda y, p: metrics.mean_absolute_error(y, p, sample_weight=np.where(y == 1, 33, 20)), False),
        (lambda y, p: metrics.balanced_accuracy_score(y, p > 0.3), False),
    ],
)
def test_user_defined_rank_cost_raises_in_leave_one_out(function, is_rank_cost):
    nodal = load_dataset("nodal")
    result = cross_validate(nodal, glm("r ~ xray", "binomial", nodal), K=None, cost=costs.mse)
    expected = pytest.approx(function(nodal.r, result.predictions))
    assert result.score(Cost(function, pooled=True)) == expected
    if is_rank_cost:
        with pytest.raises(PybootError, match="biased downward"):
            result.score(Cost(function))
    else:
        assert result.score(Cost(function)) == expected


def test_direct_call_accepts_decimal_values():
    assert costs.mse([Decimal(1), Decimal(5)], [2, 2]) == costs.mse([1, 5], [Decimal(2), Decimal(2)]) == 5
