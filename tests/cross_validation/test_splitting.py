"""Splitters, lists of pairs, strata, groups and repeats."""

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn import model_selection
from sklearn.linear_model import LinearRegression

import pyboot_cv as pcv
from tests.helpers import assert_close


@pytest.fixture
def fit(cars):
    return pcv.lm("hwy ~ displ", cars)


def draw_resamples():
    rng = np.random.default_rng(0)
    return [(rows, np.setdiff1d(np.arange(234), rows)) for rows in rng.integers(0, 234, (4, 234))]


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.TimeSeriesSplit(4, gap=5, max_train_size=60),
        model_selection.TimeSeriesSplit(9, test_size=1),
        model_selection.ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0),
        model_selection.RepeatedKFold(n_splits=5, n_repeats=2, random_state=0),
        draw_resamples(),
    ],
)
def test_splitter_scores_match_scikit_learn(cars, fit, splitter):
    scoring = {"cv": splitter, "scoring": "neg_mean_squared_error", "return_indices": True}
    sklearn_scores = model_selection.cross_validate(LinearRegression(), cars[["displ"]], cars.hwy, **scoring)
    result = pcv.cross_validate(cars, fit, folds=splitter)
    assert_close(result.fold_costs, -sklearn_scores["test_score"])
    assert_close(
        result.error,
        np.average(-sklearn_scores["test_score"], weights=list(map(len, sklearn_scores["indices"]["test"]))),
    )
    assert_close(pcv.cross_validate(cars, fit, folds=result.folds).error, result.error)
    rows = result.predictions.index.get_level_values(-1)
    assert_close(result.error, np.mean((cars.hwy[rows].to_numpy() - result.predictions) ** 2))
    assert result.predictions.index.names == ([None] if rows.is_unique else ["split", "row"])


def test_repeated_splitter_uses_fold_solver(cars, fit):
    splitter = model_selection.RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    logit = pcv.glm("I(drv == 'f') ~ displ", "binomial", cars)
    assert "refit" not in pcv.cross_validate(cars, logit, folds=splitter).method
    with pytest.raises(pcv.PybootError, match="exactly once"):
        pcv.cv_glm(cars, logit, folds=splitter)


def test_time_series_split_fits_terms_on_past_rows(cars):
    cars["era"] = np.where(np.arange(234) >= 200, "a late", np.where(np.arange(234) % 2, "odd", "even"))
    formula, pairs = "hwy ~ ns(displ, 3) + era", [(np.arange(100), np.arange(100, 150))]
    result = pcv.cross_validate(cars, pcv.lm(formula, cars), folds=pairs)
    assert_close(result.predictions, pcv.lm(formula, cars[:100]).predict(cars[100:150]))
    with pytest.raises(pcv.PybootError, match="Split 1 trains on no row where era is 'a late'"):
        pcv.cross_validate(cars, pcv.lm(formula, cars), folds=[(np.arange(100), np.arange(190, 210))])


@pytest.mark.filterwarnings("ignore:The model leaves out")
def test_indices_refer_to_passed_data(cars):
    cars.loc[[3, 120], "displ"] = np.nan
    result = pcv.cross_validate(cars, pcv.lm("hwy ~ displ", cars), folds=[(range(100), range(100, 150))])
    assert_close(result.predictions, pcv.lm("hwy ~ displ", cars[:100]).predict(cars[100:150]).dropna())
    assert list(result.folds[0][1]) == [row for row in range(100, 150) if row != 120]


def test_folds_of_reordered_rows_replay(cars):
    fit = pcv.lm("hwy ~ displ", cars, rows=pcv.sample(range(234)))
    result, validated = pcv.cv_glm(cars, fit, 6), pcv.validation_set(cars, fit)
    assert pcv.cv_glm(cars, fit, folds=result.folds).delta == result.delta
    assert pcv.validation_set(cars, fit, validated.train).error == validated.error


def test_training_row_order_is_preserved(cars):
    first_seen = pcv.Learner("hwy ~ displ", lambda X, y, new: 0 * new + y[0])
    result = pcv.cross_validate(cars, first_seen, folds=[(np.arange(233, 9, -1), np.arange(10))])
    assert set(result.predictions) == {cars.hwy[233]}


@pytest.mark.parametrize("name", [None, "strata", "groups"])
def test_repeats_match_make_folds(cars, fit, name):
    shape = {name: cars["class" if name == "strata" else "model"]} if name else {}
    result = pcv.cross_validate(cars, fit, 3, repeats=3, seed=2, **shape)
    pcv.set_seed(2)
    runs = [pcv.cross_validate(cars, fit, folds=pcv.make_folds(234, 3, **shape)) for _ in range(3)]
    assert_close([result.error, result.se], np.mean([[run.error, run.se] for run in runs], axis=0))
    assert_close(pcv.compare(cars, {0: fit}, 3, repeats=3, seed=2, **shape).repeats[0], [run.error for run in runs])
    assert str(result).startswith("3-fold cross-validation of hwy ~ displ, 3 repeats\n")


def test_groups_default_to_leave_one_group_out(cars, fit):
    expected = pcv.cross_validate(cars, fit, folds=cars.manufacturer).error
    for split in ({"K": None}, {"folds": model_selection.LeaveOneGroupOut()}):
        assert_close(pcv.cross_validate(cars, fit, groups=cars.manufacturer, **split).error, expected)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": [([0, 1, 2], [2, 3])]}, "Split 1: Index 2 is in both"),
        ({"folds": [([0, 1], [2, 2])]}, "more than once"),
        ({"folds": [([1, 2], [234])]}, "R counts from 1"),
        ({"folds": [([0, 1], [2]), ([0, 1], [])]}, "Split 2: It has no rows to hold out"),
        ({"folds": iter([])}, "generator is empty"),
        ({"folds": model_selection.KFold(), "groups": [1, 2] * 117}, "in both the train and test indices"),
        ({"folds": [1, 2] * 117, "groups": [1, 2] * 117}, "groups would do nothing"),
        ({"K": None, "strata": [1, 2] * 117}, "strata would do nothing"),
        ({"K": None, "repeats": 2}, "Every repeat would be the same"),
        ({"repeats": 10**9}, "the limit is"),
    ],
)
def test_invalid_splits_raise(cars, fit, arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.cross_validate(cars, fit, **arguments)


def test_identical_grouped_repeats_warn(cars, fit):
    with pytest.warns(pcv.PybootWarning, match="Every repeat has the same folds"):
        pcv.cross_validate(cars, fit, 3, groups=cars.drv, repeats=3)


def test_invalid_index_pairs_raise(cars):
    ordered, early = cars.sort_values("displ"), cars.year < 2000
    incomplete_data = cars.assign(displ=cars.displ.mask(cars.index % 9 == 0))
    for data, pairs, message in [
        (ordered, [(early, ~early)], "another order"),
        (ordered, [(cars.index[early], cars.index[~early])], "holds row labels"),
        (incomplete_data, list(model_selection.KFold(4).split(incomplete_data.dropna())), "only the model's 208 rows"),
    ]:
        with pytest.raises(pcv.PybootError, match=message):
            pcv.cross_validate(data, pcv.lm("hwy ~ displ", data), folds=pairs)


def test_row_labels_equal_to_indices_are_accepted(cars, fit):
    early = cars.year < 2000
    result = pcv.cross_validate(cars, fit, folds=[(cars.index[early], cars.index[~early])])
    assert_close(result.predictions, pcv.lm("hwy ~ displ", cars[early]).predict(cars[~early]))


def test_ambiguous_row_labels_raise(cars):
    data = cars.sort_values("year").set_index("year")
    fit = pcv.lm("hwy ~ displ", data, rows=np.lexsort((data.displ, data.index)))
    with pytest.raises(pcv.PybootError, match="row labels repeat"):
        pcv.cross_validate(data, fit, K=None, groups=data.drv)


def test_unlabeled_column_is_matched_by_index(cars):
    data = cars.sort_values("displ")
    fit, groups = pcv.lm("hwy ~ displ", data), data.drv.tolist()
    assert_close(*(pcv.cross_validate(data, fit, None, groups=item).error for item in (polars.Series(groups), groups)))


def test_explicit_k_with_folds_raises(cars, fit):
    with pytest.raises(pcv.PybootError, match="K and folds"):
        pcv.cross_validate(cars, fit, K=10, folds=cars.drv)


def test_grouped_folds_are_random_and_balanced():
    groups = np.repeat(np.arange(12), np.arange(10, 22))
    draws = [pcv.make_folds(len(groups), 4, groups=groups) for _ in range(20)]
    assert len({tuple(pd.factorize(labels)[0]) for labels in draws}) > 15
    assert max(np.ptp(np.bincount(labels)[1:]) for labels in draws) <= 21


def test_standard_error_of_overlapping_splits_has_nadeau_bengio_correction(cars, fit):
    result = pcv.cross_validate(cars, fit, folds=model_selection.ShuffleSplit(40, test_size=39, random_state=0))
    assert_close(result.se, np.sqrt(result.fold_costs.var() * (1 / 40 + 39 / 195)))


def test_splitter_gets_values_of_categorical_groups(cars, fit):
    groups = pd.Series(pd.Categorical(cars["class"], sorted(set(cars["class"]), reverse=True)))
    splitter = model_selection.GroupKFold(3, shuffle=True, random_state=0)
    expected = pcv.cross_validate(cars, fit, folds=list(splitter.split(cars, groups=groups))).error
    assert pcv.cross_validate(cars, fit, folds=splitter, groups=groups).error == expected


def test_validation_set_splits_each_stratum_in_proportion(cars, fit):
    train = pcv.validation_set(cars, fit, 0.7, strata=cars["class"]).train
    counts = pd.Series(train).groupby(cars["class"]).agg(["sum", "size"])
    assert train.sum() == round(0.7 * 234)
    assert (abs(counts["sum"] - 0.7 * counts["size"]) <= 1).all()
