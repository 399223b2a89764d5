import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv

X = np.arange(30.0) ** 2


def compute_mean(x, rows):
    return x[rows].mean()


def test_indices_match_statistic_arguments():
    result = pcv.boot(X, lambda x, rows: rows, 7, strata=np.arange(30) % 3)
    assert (result.indices() == result.t).all()
    assert (result.t % 3 == np.arange(30) % 3).all()


@pytest.mark.parametrize("statistic", [compute_mean, lambda x, rows: compute_mean(x, rows) + pcv.runif(1)])
def test_replicates_are_independent_of_n_jobs(statistic):
    results = []
    for n_jobs in (1, 2):
        pcv.set_seed(1)
        results.append([*pcv.boot(X, statistic, 120, n_jobs=n_jobs).t[:, 0], *pcv.runif(1)])
    assert results[0] == results[1]


def test_statistic_may_reuse_output_buffer():
    buffer = np.empty(1)
    result = pcv.boot(np.arange(20.0), lambda x, rows: np.mean(x[rows], keepdims=True, out=buffer), 5, seed=1)
    assert result.t0[0] == 9.5
    assert len(set(result.t[:, 0])) == 5


def test_statistic_cannot_modify_data(cars):
    def modify_data(data, rows):
        data.loc[:, "hwy"] = data["hwy"].to_numpy()[rows]
        return data["hwy"].mean()

    result = pcv.boot(cars, modify_data, 5)
    assert cars.equals(pcv.load_dataset("mpg"))
    assert result.t[:, 0] == pytest.approx(cars.hwy.to_numpy()[result.indices()].mean(axis=1))


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        (lambda x, rows: 1 // int(rows[0] == 0), "Replicate 1: the statistic raised ZeroDivisionError"),
        (lambda x, rows: np.unique(rows), "Replicate 1: .* not 30 as on the original"),
        (lambda x, rows: "a", "must return numbers"),
        (lambda x: 1, "On the original data: .*TypeError"),
    ],
)
def test_invalid_statistic_raises(statistic, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.boot(X, statistic, 10)


def test_undefined_intervals_warn_or_raise():
    with pytest.warns(pcv.PybootWarning, match="more replicates than the 30 rows"):
        intervals = pcv.boot_ci(pcv.boot(X, compute_mean, 25), 0.5)
    assert intervals["lower"].isna().tolist() == [False, False, False, True]
    with pytest.raises(pcv.PybootError, match="same in every replicate"):
        pcv.boot_ci(pcv.boot(X, lambda x, rows: x.mean(), 50))
    with pytest.raises(pcv.PybootError, match="counted from 0"):
        pcv.boot_ci(pcv.boot(X, compute_mean, 50), index=1)


@pytest.mark.parametrize("offset", [0, 1000])
def test_replicates_within_rounding_error_equal_t0(offset):
    tenths = np.array([11, 23, 7, 19, 13, 17, 9, 21]) + 10 * offset

    def compute_mean_difference(x, rows):
        return x[rows[:4]].mean() - x[rows[4:]].mean()

    rounded, exact = (
        pcv.boot(x, compute_mean_difference, 500, sim="permutation", seed=2) for x in (tenths / 10, tenths)
    )
    assert (exact.t == exact.t0).any()
    assert (np.sign(rounded.t - rounded.t0) == np.sign(exact.t - exact.t0)).all()


def test_seed_reproduces_draws_inside_statistic():
    def compute_noisy_mean(x, rows):
        return compute_mean(x, rows) + pcv.rnorm(1)

    pcv.set_seed(5)
    seeded = pcv.boot(X, compute_noisy_mean, 20, seed=5)
    assert (pcv.boot(X, compute_noisy_mean, 20).t == seeded.t).all()
    assert (pcv.boot(X, compute_noisy_mean, 20, seed=seeded.seed).t == seeded.t).all()


def test_user_generator_is_not_duplicated_on_workers():
    rng = np.random.default_rng(0)
    result = pcv.boot(X, np.mean, 120, sim="parametric", ran_gen=lambda x, _: rng.normal(size=30), n_jobs=2)
    assert len(np.unique(result.t)) == 120


def test_statistic_names_are_preserved(cars):
    result = pcv.boot(cars, lambda d, rows: d[["cty", "hwy"]].iloc[rows].mean(), 60)
    assert result.names == ("cty", "hwy")
    assert "t2* hwy" in str(result)
    assert pcv.boot_ci(result, index="hwy", type="perc").equals(pcv.boot_ci(result, index=1, type="perc"))
    with pytest.raises(pcv.PybootError, match="Did you mean 'hwy'"):
        result.replicates("hwi")
    assert pcv.boot(X, lambda x, rows: pd.Series(x[rows[:2]]), 3).names is None


def test_reordered_names_raise():
    with pytest.raises(pcv.PybootError, match=r"Replicate \d+: the statistic's names are 1, 0, but .* were 0, 1"):
        pcv.boot(pd.Series([0] * 11 + [1] * 10), lambda x, rows: x.iloc[rows].value_counts(), 30)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sim": "balanced"}, "not ported"),
        ({"ran_gen": compute_mean}, "Pass sim='parametric'"),
        ({"sim": "parametric", "mle": 1}, "ran_gen must be a function"),
        ({"sim": "parametric", "strata": X > 9}, "strata has no effect"),
        ({"stype": "w"}, "always receives indices"),
        ({"ncpus": 2}, "n_jobs"),
    ],
)
def test_invalid_boot_arguments_raise(arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.boot(X, compute_mean, 10, **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"type": "bca"}, "needs rows drawn with replacement"),
        ({"type": "percentile"}, "any of norm, basic"),
        ({"type": "stud"}, "is not a variance"),
        ({"type": "stud", "index": 1}, "requires the variance of every replicate"),
        ({"conf": [0.9, 95]}, "between 0 and 1"),
        ({"index": "slope"}, "has no names"),
        ({"h": np.log}, "transform the interval back"),
    ],
)
def test_invalid_boot_ci_arguments_raise(arguments, message):
    result = pcv.boot(X, lambda x, rows: [x[rows[0]], -1], 50, sim="permutation")
    with pytest.raises(pcv.PybootError, match=message):
        pcv.boot_ci(result, **arguments)


def test_polars_and_arrow_data_keep_their_type():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    groups = ["b", "a", "a"] * 10
    expected = pcv.boot(X, compute_mean, 20, strata=groups, seed=1).t
    for data, statistic, strata in [
        (pl.DataFrame({"x": X}), lambda d, rows: d[rows]["x"].mean(), pl.Series(groups)),
        (pa.table({"x": X}), lambda d, rows: np.mean(d.take(rows)["x"].to_numpy()), pa.array(groups)),
        (pa.array(X), lambda x, rows: np.mean(x.take(rows).to_numpy()), pa.chunked_array([groups])),
    ]:
        assert pcv.boot(data, statistic, 20, strata=strata, seed=1).t == pytest.approx(expected)
