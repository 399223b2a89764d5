import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv


def test_default_folds_match_cv_glm(cars):
    assert list(pcv.make_folds(234, 10, seed=4)) == list(pcv.cv_glm(cars, pcv.lm("hwy ~ 1", cars), 10, seed=4).folds)


@pytest.mark.parametrize("seed", range(10))
def test_strata_are_balanced(seed):
    strata = np.random.default_rng(seed).permutation(np.repeat(list("abcd"), [70, 26, 3, 2]))
    counts = pd.crosstab(strata, pcv.make_folds(101, 7, strata=strata, seed=seed))
    assert list(counts) == list(range(1, 8))
    assert np.ptp(counts.to_numpy(), axis=1).max() == np.ptp(counts.sum().to_numpy()) == 1


@pytest.mark.parametrize("stratified", [False, True])
def test_groups_stay_in_one_fold(stratified):
    groups = np.random.default_rng(0).integers(0, 40, 400)
    strata = groups < 5 if stratified else None
    folds = pcv.make_folds(400, 5, groups=groups, strata=strata)
    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    assert np.ptp(np.bincount(folds)[1:]) <= np.bincount(groups).max()
    assert not stratified or set(folds[strata]) == {1, 2, 3, 4, 5}


def test_unbalanceable_strata_are_reported():
    with pytest.warns(pcv.PybootWarning, match="strata b each lie in a single fold"):
        pcv.make_folds(5, 2, strata=list("aaaab"))
    with pytest.raises(pcv.PybootError, match="at most 2, the number of groups"):
        pcv.make_folds(6, 3, groups=[1, 2] * 3)


@pytest.mark.parametrize("like", [None, "caret", "rsample"])
def test_polars_and_arrow_strata(like):
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    labels = ["b", "a", "a"] * 10
    expected = pcv.make_folds(30, 4, strata=labels, like=like, seed=1)
    for strata in (pl.Series(labels), pa.array(labels), pa.chunked_array([labels])):
        assert (pcv.make_folds(30, 4, strata=strata, like=like, seed=1) == expected).all()


def test_integer_na_label_raises():
    groups = np.array([1, 1, -(2**31), 2, 3, 3], np.int32)
    with pytest.raises(pcv.PybootError, match="no label at index 2"):
        pcv.make_folds(6, 2, groups=groups)


def test_lambda_as_k_error_shows_python_syntax():
    with pytest.raises(pcv.PybootError, match=r"cost=cost\)"):
        pcv.make_folds(6, lambda y, p: 0)
