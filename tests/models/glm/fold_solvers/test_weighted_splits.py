"""The solver of ordered and resampled splits, against the refit."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import pyboot_cv as pcv
from pyboot_cv.models.glm.fold_solvers.weighted_splits import WEIGHTED_SPLITS_METHOD
from pyboot_cv.models.glm.task import GlmTask
from tests.models.glm.fold_solvers.ill_conditioned_data import FAMILIES, KINDS, make_ill_conditioned_fit

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")


def draw_bootstrap_splits(row_count, split_count=12):
    resamples = np.random.default_rng(0).integers(row_count, size=(split_count, row_count))
    return [(train, np.setdiff1d(np.arange(row_count), train)) for train in resamples]


def cross_validate_with_warnings(data, fit, folds, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = pcv.cross_validate(data, fit, folds=folds, cost=pcv.costs.mse, **options)
    return result, [str(warning.message) for warning in caught]


def assert_matches_refit(data, fit, folds):
    """Return the fraction of the splits that the solver took."""
    actual, actual_warnings = cross_validate_with_warnings(data, fit, folds)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GlmTask, "fold_solvers", ())
        expected, expected_warnings = cross_validate_with_warnings(data, fit, folds)
    assert actual_warnings == expected_warnings
    assert actual.error == pytest.approx(expected.error, rel=1e-8)
    atol = 1e-11 * np.abs(expected.predictions).median()
    assert_allclose(actual.predictions, expected.predictions, rtol=1e-8, atol=atol)
    if fit.family.density_has_dispersion and not expected_warnings:
        assert actual.score(pcv.costs.log_score) == pytest.approx(expected.score(pcv.costs.log_score), rel=1e-8)
    match = re.search(rf"{WEIGHTED_SPLITS_METHOD} \((\d+) fold", actual.method)
    return int(match[1]) / actual.K if match else 0


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "glm_nb"])
@pytest.mark.parametrize("seed", [0, 1])
def test_every_family_matches_refit(family, seed):
    data, fit = make_ill_conditioned_fit("plain", family, 200, seed)
    for folds in (
        TimeSeriesSplit(12, test_size=3),
        TimeSeriesSplit(12, test_size=1, max_train_size=120, gap=2),
        ShuffleSplit(12, random_state=0),
        draw_bootstrap_splits(200),
    ):
        assert assert_matches_refit(data, fit, folds) > 0.7


@pytest.mark.parametrize("family", ["gaussian", "logit", "probit", "poisson"])
@pytest.mark.parametrize("kind", KINDS[1:])
def test_ill_conditioned_data_match_refit(kind, family):
    data, fit = make_ill_conditioned_fit(kind, family, 300, KINDS.index(kind))
    folds = [*TimeSeriesSplit(20, test_size=7).split(data), *draw_bootstrap_splits(300, 8)]
    assert assert_matches_refit(data, fit, folds) > 0


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_rank_deficient_splits_are_refitted(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"time": np.arange(60), "x": rng.normal(size=60), "y": rng.poisson(5, 60)})
    fit = pcv.glm("y ~ time + x + I(2 * x) + I(1 * (time >= 30))", family, data)
    origins = [(range(origin), [origin]) for origin in range(1, 60)]
    assert assert_matches_refit(data, fit, origins) == 29 / 59


def test_late_outliers_do_not_affect_early_origins():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=100), "y": rng.normal(size=100) * np.repeat([1, 1e10], [90, 10])})
    origins = [(range(origin), [origin]) for origin in range(20, 100)]
    assert 0 < assert_matches_refit(data, pcv.lm("y ~ x", data), origins) < 0.2


def test_splits_beyond_maxit_are_refitted():
    data, _ = make_ill_conditioned_fit("plain", "logit", 200, 0)
    assert assert_matches_refit(data, pcv.glm("y ~ .", "binomial", data, maxit=2), TimeSeriesSplit(5)) == 0


def test_knots_that_depend_on_split_are_refitted():
    auto = pcv.load_dataset("Auto")
    assert assert_matches_refit(auto, pcv.lm("mpg ~ ns(weight, 3)", auto), TimeSeriesSplit(5)) == 0


def test_splits_may_share_all_training_rows():
    auto = pcv.load_dataset("Auto")
    horizons = [(range(300), [row]) for row in range(300, 310)]
    assert assert_matches_refit(auto, pcv.lm("mpg ~ weight", auto), horizons) == 1


def test_result_does_not_depend_on_n_jobs():
    data, fit = make_ill_conditioned_fit("plain", "logit", 400, 0)
    folds = TimeSeriesSplit(300, test_size=1)
    serial, parallel = (cross_validate_with_warnings(data, fit, folds, n_jobs=n_jobs)[0] for n_jobs in (1, 2))
    assert parallel.error == serial.error


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (range(-1, 20), [30], "from -1"),
        (np.arange(-2, 20), [30], "from -2"),
        (range(20), range(390, 393), "to 392"),
        (np.arange(20), np.arange(19, 25), "19"),
        (range(20), range(30, 30), "no rows"),
    ],
)
def test_invalid_ranges_are_rejected(train, test, message):
    auto = pcv.load_dataset("Auto")
    with pytest.raises(pcv.PybootError, match=message):
        pcv.cross_validate(auto, pcv.lm("mpg ~ weight", auto), folds=[(train, test)])


def test_permuted_indices_are_not_read_as_range():
    auto = pcv.load_dataset("Auto")
    train = np.array([0, 50, 2, 3])
    result = pcv.cross_validate(auto, pcv.lm("mpg ~ weight", auto), folds=[(train, np.array([60]))])
    assert_allclose(result.predictions, pcv.lm("mpg ~ weight", auto.iloc[train]).predict(auto.iloc[[60]]))
