"""R's summary functions in a formula: their precision, and their values in cross-validation."""

from fractions import Fraction

import numpy as np
import pytest

import pyboot_cv as pcv
from pyboot_cv.rcompat.summation import compute_mean, compute_sum, compute_variance
from tests.helpers import assert_close

TERMS = {
    "I(displ - mean(displ))": lambda x, train: x - train.mean(),
    "I((displ - min(displ)) / (max(displ) - min(displ)))": lambda x, train: (x - train.min()) / np.ptp(train),
    "I(((displ - mean(displ)) / sd(displ))^2)": lambda x, train: ((x - train.mean()) / train.std(ddof=1)) ** 2,
    "I(1 / (displ + mean(displ)))": lambda x, train: 1 / (x + train.mean()),
    "I(displ > median(displ))": lambda x, train: x > np.median(train),
    "factor(displ > mean(displ))": lambda x, train: x > train.mean(),
    "pmin(displ, quantile(displ, 0.9))": lambda x, train: np.minimum(x, np.quantile(train, 0.9)),
    "abs(displ - sum(displ) / length(displ))": lambda x, train: abs(x - train.mean()),
    "abs(displ - mean(unique(displ)))": lambda x, train: abs(x - np.unique(train).mean()),
    "pmin(displ, 3 * mean(abs(displ - mean(displ))))": lambda x, train: np.minimum(
        x, 3 * abs(train - train.mean()).mean()
    ),
}


@pytest.mark.parametrize("fold_count", [3, 234])
@pytest.mark.parametrize("term", TERMS)
def test_summary_is_computed_from_training_rows(cars, term, fold_count):
    folds, x, y = np.arange(234) % fold_count, cars.displ.to_numpy(), cars.hwy.to_numpy()
    expected = np.empty(234)
    for fold in range(fold_count):
        is_train = folds != fold
        column = TERMS[term](x, x[is_train]).astype(float)
        expected[~is_train] = np.polyval(np.polyfit(column[is_train], y[is_train], 1), column[~is_train])
    with pytest.warns(pcv.PybootWarning, match="R forgets") as caught:
        result = pcv.cv_glm(cars, pcv.lm(f"hwy ~ {term}", cars), folds=folds)
    assert caught[0].message.unlike_r
    assert_close(result.predictions, expected)


@pytest.mark.filterwarnings("ignore:.*R forgets")
def test_centered_term_without_intercept_is_refitted(cars):
    x, y = cars.displ.to_numpy(), cars.hwy.to_numpy()
    expected = []
    for row in range(234):
        column = x - np.delete(x, row).mean()
        train = np.delete(column, row)
        expected.append(column[row] * (train @ np.delete(y, row)) / (train @ train))
    assert_close(pcv.cv_glm(cars, pcv.lm("hwy ~ 0 + I(displ - mean(displ))", cars)).predictions, expected)


@pytest.mark.filterwarnings("ignore:.*R forgets")
@pytest.mark.parametrize(
    ("term", "equivalent"),
    [("I((displ - mean(displ)) / sd(displ))", "displ"), ("ns(displ - mean(displ), 2)", "ns(displ, 2)")],
)
def test_centering_changes_neither_delta_nor_method(cars, term, equivalent):
    result, expected = (pcv.cv_glm(cars, pcv.lm(f"hwy ~ {text}", cars), K=6, seed=1) for text in (term, equivalent))
    assert_close(result.delta, expected.delta)
    assert result.method == expected.method


@pytest.mark.filterwarnings("ignore:.*R forgets")
def test_learner_receives_training_mean(cars):
    train_means = []

    def record_mean(X, y, new_X):
        train_means.append(X.mean())
        return np.full(len(new_X), y.mean())

    pcv.cross_validate(cars, pcv.Learner("hwy ~ I(displ - mean(displ))", record_mean), K=3, seed=1)
    assert train_means == pytest.approx([0] * 3, abs=1e-12)


def test_offset_with_summary_is_rejected(cars):
    with pytest.raises(pcv.PybootError, match="an offset cannot"):
        pcv.cv_glm(cars, pcv.lm("hwy ~ offset(cty / sd(cty))", cars))


@pytest.mark.parametrize("scale", [1e-300, 1, 1e290])
def test_sum_and_mean_are_correctly_rounded(scale):
    rng = np.random.default_rng(0)
    for size in rng.integers(1, 200, 100):
        values = rng.normal(size=size).round(1) * scale
        exact_sum = sum(map(Fraction, values.tolist()))
        assert compute_sum(values) == float(exact_sum)
        assert compute_mean(values) == float(exact_sum / int(size))


def test_mean_of_extreme_values():
    assert compute_mean(np.array([1e308, 1e308])) == 1e308
    assert compute_mean(np.array([1, np.inf])) == np.inf


@pytest.mark.parametrize(("term", "count"), [("x >= mean(x)", 4), ("x > mean(x)", 2), ("scale(x) == 0", 2)])
def test_value_equal_to_mean_ties_without_long_double(monkeypatch, term, count):
    monkeypatch.setattr(np, "longdouble", np.float64)
    fit = pcv.lm(f"y ~ I({term})", {"x": [0.1, 0.2, 0.3] * 2, "y": range(6)})
    assert fit.model_matrix().iloc[:, 1].sum() == count


def test_variance_of_discrete_values_is_rounded_once():
    rng = np.random.default_rng(0)
    for _ in range(200):
        values = rng.integers(0, 5, rng.integers(2, 60)) / 10
        mean = Fraction(compute_mean(values))
        assert compute_variance(values) == float(sum((Fraction(x) - mean) ** 2 for x in values) / (len(values) - 1))
