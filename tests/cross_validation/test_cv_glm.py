"""cv_glm's arguments, result, warnings and errors."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import pyboot_cv as pcv
from tests.helpers import assert_close


@pytest.fixture
def fit(cars):
    return pcv.glm("hwy ~ displ + drv", data=cars)


def test_intercept_only_model_matches_closed_form():
    y = np.array([1.0, 4, 2, 8, 5, 7])
    result = pcv.cv_glm({"y": y}, pcv.lm("y ~ 1", {"y": y}))
    assert_close(result.predictions, (y.sum() - y) / 5)
    assert_close(result.delta, [y.var() * (6 / 5) ** 2, y.var() * ((6 / 5) ** 2 - 1 / 25)])


@pytest.mark.parametrize("K", [None, 10])
def test_result_attributes_are_consistent(cars, fit, K):
    result = pcv.cv_glm(cars, fit, K)
    by_fold = ((cars.hwy - result.predictions) ** 2).groupby(result.folds).mean()
    assert list(result.fold_costs.index) == list(range(1, result.K + 1))
    assert_close(result.fold_costs, by_fold)
    variance = np.cov(by_fold, aweights=np.bincount(result.folds)[1:], ddof=0)
    assert_close(result.error, ((cars.hwy - result.predictions) ** 2).mean())
    assert_close(result.se, np.sqrt(variance / (result.K - 1)))
    assert tuple(result) == result.delta == (result[0], result.delta.adjusted)


def test_printout_format():
    nodal = pcv.load_dataset("nodal")
    result = pcv.cv_glm(nodal, pcv.glm("r ~ stage + xray + acid", "binomial", nodal), cost=pcv.costs.misclassification)
    assert repr(result).split("\n") == [
        "Leave-one-out cross-validation of r ~ stage + xray + acid",
        "53 rows; cost: misclassification; the event: r is 1",
        "      raw  adjusted ",
        "0.1886792 0.1886792 ",
    ]


def test_result_is_immutable_and_picklable(cars, fit):
    result = pickle.loads(pickle.dumps(pcv.cv_glm(cars, fit, cost=lambda y, p: abs(y - p).mean())))
    with pytest.raises(AttributeError):
        result.K = 3
    predictions = result.predictions
    predictions.iloc[0] = result.folds[0] = result.seed[0] = -1
    assert min(result.predictions.iloc[0], result.folds[0], result.seed[0]) > 0


def test_seed_uses_separate_stream(cars, fit):
    pcv.set_seed(9)
    shared, next_uniform = pcv.cv_glm(cars, fit, 6), pcv.runif(2)
    pcv.set_seed(9)
    pcv.make_folds(234, 6)
    assert pcv.cv_glm(cars, fit, 6, seed=9).delta == pcv.cv_glm(cars, fit, 6, seed=shared.seed).delta == shared.delta
    assert list(pcv.runif(2)) == list(next_uniform)


def test_unseeded_process_is_random_and_replayable():
    code = """if True:
        import sys, pyboot_cv as pcv
        data = pcv.load_dataset("mpg")
        fit = pcv.lm("hwy ~ displ", data)
        result = pcv.cv_glm(data, fit, 6)
        assert pcv.cv_glm(data, fit, 6, seed=result.seed).delta == result.delta
        assert not {"statsmodels", "matplotlib", "rpy2", "joblib", "sklearn"} & set(sys.modules)
        print(result.error)"""
    first, second = (subprocess.run([sys.executable, "-c", code], capture_output=True, check=True) for _ in range(2))
    assert first.stdout != second.stdout
    assert first.stderr == b""


def test_fold_labels_accept_any_type(cars, fit):
    numbers = np.repeat([0, 1, 2], 78)
    expected = pcv.cv_glm(cars, fit, folds=numbers)
    names = np.array(["x", "y", "z"])[numbers]
    for folds in (
        list(names),
        pd.Categorical(names, ["w", "z", "y", "x"]),
        pd.Series(pd.to_datetime(numbers, unit="D")),
        KFold(3),
    ):
        assert_close(pcv.cv_glm(cars, fit, folds=folds).delta, expected.delta, 1e-13)
    assert list(pcv.cv_glm(cars, fit, folds=names).fold_costs.index) == ["x", "y", "z"]
    assert (expected.K, expected.seed) == (3, None)


def test_dropped_rows_match_complete_data(cars):
    cars.loc[[3, 50], "displ"] = np.nan
    folds, fit = np.arange(234) % 5, pcv.lm("hwy ~ displ", cars)
    with pytest.warns(pcv.PybootWarning, match="leaves out 2 rows"):
        result = pcv.cv_glm(cars, fit, folds=folds)
    assert result.delta == pcv.cv_glm(cars.dropna(), fit, folds=result.folds).delta
    assert result.predictions.index.equals(cars.dropna().index)


def test_integer_weights_on_whole_folds_equal_repeated_rows(cars):
    copies, folds = cars.index % 3 + 1, np.arange(234) % 6
    repeated = cars.loc[cars.index.repeat(copies)]
    weighted = pcv.cv_glm(cars, pcv.lm("hwy ~ displ", cars, weights=copies), folds=folds)
    unweighted = pcv.cv_glm(repeated, pcv.lm("hwy ~ displ", repeated), folds=folds.repeat(copies))
    assert_close(weighted.predictions.repeat(copies), unweighted.predictions)


def test_fold_warnings_are_merged():
    data = pd.DataFrame({"x": range(20), "y": np.arange(20) > 9, "alone": np.arange(20) == 3})
    with warnings.catch_warnings(action="ignore"):
        fit = pcv.glm("y ~ x + alone", "binomial", data)
    with pytest.warns(pcv.PybootWarning, match="folds .* did not converge .* Fold .* lost a column") as caught:
        pcv.cv_glm(data, fit)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("cost", [pcv.costs.misclassification, lambda y, p: np.mean(y != (p > 0.5))])
def test_prediction_at_cutoff_warns(cost):
    data = pd.DataFrame({"g": list("aaaaabbbbbb"), "y": [1, 1, 1, 0, 0, 1, 0, 0, 0, 0, 1]})
    with pytest.warns(pcv.PybootWarning, match="rounding decides"):
        pcv.cv_glm(data, pcv.glm("y ~ g", "binomial", data), cost=cost)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("error")
def test_weak_correlation_does_not_warn_of_cutoff(seed, pooled):
    weekly, cost = pcv.load_dataset("Weekly"), pcv.Cost(lambda y, p: np.corrcoef(y, p)[0, 1], pooled=pooled)
    assert abs(pcv.cv_glm(weekly, pcv.lm("Volume ~ Lag1", weekly), 10, cost, seed=seed).error) < 0.1


def compute_error_rate(y, p):
    return np.mean(y > p)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"K": compute_error_rate}, r"cv_glm\(data, fit, cost=compute_error_rate\)"),
        ({"K": KFold()}, r"folds=folds"),
        ({"K": "10"}, "K must be a number above 1 and at most 234.*'10'"),
        ({"K": 235}, "at most 234"),
        ({"K": True}, "K must be"),
        ({"K": 2, "folds": [1, 2] * 117}, "K and folds"),
        ({"seed": 2, "folds": [1, 2] * 117}, "seed would do nothing"),
        ({"seed": "a"}, "seed must be"),
        ({"seed": [403] * 625}, "626 integers"),
        ({"folds": "drv"}, r"data\['drv'\]"),
        ({"folds": 5}, "one label for each"),
        ({"folds": [1, 2]}, "2 labels for 234 rows"),
        ({"folds": [1] * 234}, "one fold"),
        ({"folds": [1, 2, None] * 78}, "no label at index 2, 5"),
        ({"folds": pd.Series([1, 2] * 117, np.roll(np.arange(234), 1))}, "another order"),
        ({"folds": ShuffleSplit(random_state=0)}, "exactly once"),
        ({"folds": TimeSeriesSplit()}, "exactly once"),
        ({"folds": GroupKFold()}, "could not split"),
        ({"cost": "mae"}, "costs.mae"),
        ({"cost": lambda y, p: y - p}, "234 values"),
        ({"cost": lambda y, p: None}, "returned None"),
        ({"cost": lambda y, p: np.nan if len(y) == 1 else 0}, "Fold .* is not finite.* as small as 1 row"),
        ({"cost": pcv.costs.log_loss}, "between 0 and 1"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_invalid_arguments_raise(cars, fit, arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.cv_glm(cars, fit, **arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.iloc[::-1], "another order"),
        (lambda d: d.iloc[1:], "233 rows, not 234"),
        (lambda d: d.drop(columns="displ"), "no column 'displ'"),
        (lambda d: d.assign(drv=d.drv.str.upper()), "'drv' has other values"),
        (lambda d: d.to_numpy(), "must be a pandas or polars DataFrame"),
    ],
)
def test_mismatched_data_raises(cars, fit, change, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.cv_glm(change(cars), fit)


def test_r_style_calls_raise_with_hint(cars, fit):
    with pytest.raises(pcv.PybootError, match="K=K, cost=cost"):
        pcv.cv_glm(cars, fit, compute_error_rate, K=10)
    with pytest.raises(pcv.PybootError, match="data=data, family=family"):
        pcv.glm("cty ~ displ", cars, family="poisson")


def test_swapped_arguments_raise(cars, fit):
    with pytest.raises(pcv.PybootError, match="data comes first"):
        pcv.cv_glm(fit, cars)


def test_error_names_level_confined_to_one_fold(cars):
    with pytest.raises(pcv.PybootError, match=r"Fold \d+ holds out every row where fl is 'c' \(1 row\)"):
        pcv.cv_glm(cars, pcv.lm("hwy ~ fl", cars))


def test_error_names_fold_that_cannot_fit_term():
    data = {"y": [1, 3, 2, 5, 4, 7], "x": [1, 1, 1, 2, 2, 3]}
    with pytest.raises(pcv.PybootError, match=r"Fold \d: poly\(x, 2\) cannot be fitted"):
        pcv.cv_glm(data, pcv.lm("y ~ poly(x, 2)", data))


@pytest.mark.parametrize("term", ["compute_rank(displ)", "I(cty %in% hwy)", "I(1:length(cty))", "seq_along(cty)"])
def test_cross_row_terms_raise(cars, term):
    def compute_rank(x):
        return x.argsort().argsort()

    with pytest.raises(pcv.PybootError, match="depends on other rows"):
        pcv.cv_glm(cars, pcv.lm(f"hwy ~ {term}", cars))


def test_nested_transform_is_refitted_with_warning(cars):
    with pytest.warns(pcv.PybootWarning, match="R forgets"):
        result = pcv.cv_glm(cars, pcv.lm("hwy ~ I(scale(displ)^2)", cars), folds=cars.index % 2)
    train, test = cars[::2], cars[1::2]
    line = np.polyfit((train.displ - train.displ.mean()) ** 2, train.hwy, 1)
    assert_close(result.predictions[1::2], np.polyval(line, (test.displ - train.displ.mean()) ** 2))


def test_leave_one_out_error_names_row():
    data = pd.DataFrame({"x": [1, 2, 3, 4, 30], "y": [1, 1.4, 2, 3, 4]}, list("abcde"))
    with pytest.raises(pcv.PybootError, match=r"Row e: Fold \d: the cost deviance .* the family's range"):
        pcv.cv_glm(data, pcv.glm("y ~ x", "Gamma", data), cost=pcv.costs.deviance)
