"""regsubsets against leaps, against brute force, and on edge cases."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from pyboot_cv import regsubsets
from tests.helpers import assert_close

METHODS = ["exhaustive", "forward", "backward"]
MEASURES = ["rss", "rsq", "adjr2", "cp", "bic"]


@pytest.fixture
def mtcars():
    return pcv.load_dataset("mtcars")


def make_noise_data(n, p, seed=0):
    values = np.random.default_rng(seed).normal(size=(n, p + 1))
    return pd.DataFrame(values, columns=[*(f"x{i}" for i in range(p)), "y"])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("name", "formula", "nvmax"),
    [
        ("Hitters", "Salary ~ .", 19),
        ("College", "log(Apps) ~ .", 12),
        ("Credit", "Balance ~ . + Income:Student", 8),
        ("Carseats", "Sales ~ poly(Price, 3) + ShelveLoc * Age + US", 5),
    ],
)
def test_subsets_and_printout_match_leaps(R, name, formula, nvmax, method):
    data = pcv.load_dataset(name)
    *measures, printed, names, values = R(
        """
        found <- leaps::regsubsets(as.formula(formula), data, nvmax = nvmax, method = method)
        s <- summary(found)
        list(s$rss, s$rsq, s$adjr2, s$cp, s$bic, capture.output(s), names(coef(found, 5)), unname(coef(found, 5)))
        """,
        formula=formula,
        data=data,
        nvmax=nvmax,
        method=method,
    )
    subsets = regsubsets(formula, data, nvmax, method)
    summary = subsets.summary()
    assert_close([getattr(summary, measure) for measure in MEASURES], measures)
    assert str(summary).partition(" Variables")[2] == "\n".join(printed).partition(" Variables")[2]
    assert list(subsets.coef(5).index) == list(names)
    assert_close(subsets.coef(5), values)


@pytest.mark.filterwarnings("ignore:The search took")
@pytest.mark.parametrize("seed", range(60))
def test_sequential_replacement_matches_leaps(R, seed):
    rng = np.random.default_rng(seed)
    column_count = int(rng.integers(2, 14))
    x = rng.normal(size=(30, column_count)) @ rng.normal(size=(column_count, column_count))
    data = pd.DataFrame(x).add_prefix("x").assign(y=x @ rng.normal(size=column_count) + rng.normal(0, 4, 30))
    nvmax = int(rng.integers(2, column_count + 1))
    code = "capture.output(summary(leaps::regsubsets(y ~ ., data, nvmax = nvmax, method = 'seqrep')))"
    expected = "\n".join(R(code, data=data, nvmax=nvmax))
    actual = str(regsubsets("y ~ .", data, nvmax, "seqrep").summary())
    assert actual.partition(" Variables")[2] == expected.partition(" Variables")[2]


def test_sequential_replacement_warns_when_it_reports_leading_columns(mtcars):
    with pytest.warns(pcv.PybootWarning, match="leading columns.* sizes are 2, 8"):
        search = regsubsets("mpg ~ .", mtcars, 10, "seqrep")
    assert list(search.coef(2).index) == ["(Intercept)", "cyl", "disp"]


@pytest.mark.parametrize(
    ("r_arguments", "ending", "weights"), [("weights = data$carb", "", "carb"), ("intercept = FALSE", "- 1", None)]
)
def test_weights_and_no_intercept_match_leaps(R, mtcars, r_arguments, ending, weights):
    code = f"""
        found <- leaps::regsubsets(mpg ~ wt + hp + qsec + drat, data, {r_arguments})
        unname(summary(found)[c("rss", "rsq", "adjr2", "cp", "bic")])
    """
    summary = regsubsets(f"mpg ~ wt + hp + qsec + drat {ending}", mtcars, weights=weights).summary()
    assert_close([getattr(summary, measure) for measure in MEASURES], R(code, data=mtcars))


@pytest.mark.filterwarnings("ignore:Some columns")
@pytest.mark.parametrize("seed", range(24))
def test_exhaustive_search_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([6, 12, 40]), 8
    x = rng.normal(size=(n, p)) @ (np.eye(p) + rng.normal(size=(p, p)) * (seed % 2))
    for _ in range(seed % 4):
        x[:, rng.integers(p)] = x[:, rng.integers(p, size=rng.integers(3))].sum(axis=1)
    y = x @ rng.normal(size=p) + rng.normal(size=n)
    subsets = regsubsets("y ~ .", pd.DataFrame(x * 10.0 ** rng.integers(-4, 5, p)).assign(y=y), None)

    def rss(columns):
        design = np.column_stack([np.ones(n), x[:, columns]])
        return ((y - design @ np.linalg.lstsq(design, y, rcond=1e-10)[0]) ** 2).sum()

    sizes = range(1, np.linalg.matrix_rank(x - x.mean(axis=0)) + 1)
    min_rss = [min(map(rss, itertools.combinations(range(p), size))) for size in sizes]
    assert_close(subsets.summary().rss, min_rss, atol=1e-15)


@pytest.mark.parametrize("method", METHODS)
def test_aliased_columns_give_least_squares_models(mtcars, method):
    data = mtcars.assign(both=mtcars.wt + mtcars.hp)
    with pytest.warns(pcv.PybootWarning, match=r"linear combinations of earlier ones \(both\)"):
        subsets = regsubsets("mpg ~ wt + hp + both + qsec + drat", data, method=method)
    assert list(subsets.summary().rss.index) == [1, 2, 3, 4]
    for size, rss in subsets.summary().rss.items():
        fit = pcv.lm("mpg ~ " + " + ".join(subsets.coef(size).index[1:]), data)
        assert_close(subsets.coef(size), fit.coefficients)
        assert_close(rss, fit.deviance)


def test_prediction_requires_only_selected_variables(mtcars):
    subsets = regsubsets("mpg ~ factor(gear) + scale(wt) + drat + offset(hp / 500)", mtcars)
    new = pd.DataFrame({"wt": [2.0, np.nan, 4.0], "hp": 100}, list("abc"))
    expected = pcv.lm("mpg ~ scale(wt) + offset(hp / 500)", mtcars).predict(new)
    pd.testing.assert_series_equal(subsets.predict(new, 1), expected)
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(subsets.best(1)))(new), expected)


def test_single_dummy_column_predicts():
    seats = pcv.load_dataset("Carseats")
    subsets = regsubsets("Sales ~ Age + ShelveLoc", seats)
    assert_close(subsets.predict(seats, 1), pcv.lm("Sales ~ I(ShelveLoc == 'Good')", seats).fitted_values)


def test_zero_weight_rows_are_ignored(mtcars):
    weighted = regsubsets("mpg ~ wt + hp + qsec", mtcars, weights="am").summary()
    selected = regsubsets("mpg ~ wt + hp + qsec", mtcars, subset="am == 1").summary()
    assert_close(*([getattr(summary, measure) for measure in MEASURES] for summary in (weighted, selected)))


def test_criterion_selects_size():
    subsets = regsubsets("Salary ~ .", pcv.load_dataset("Hitters"), 19)
    # The textbook's answers, with the intercept.
    assert [len(subsets.coef(measure)) for measure in ("bic", "cp", "adjr2")] == [7, 11, 12]


def test_plot_puts_best_model_on_top(mtcars):
    from matplotlib.figure import Figure

    subsets = regsubsets("mpg ~ .", mtcars)
    for scale, size in (("bic", 3), ("r2", 8)):
        top = subsets.plot(scale, Figure().subplots()).images[0].get_array()[-1]
        assert list(top > 0) == list(subsets.summary().which.loc[size])


def test_search_size_limit():
    wide = make_noise_data(200, 60)
    constant_response = make_noise_data(500, 45).pipe(lambda data: data.assign(y=data.sum(axis=1)))
    for data in (wide, constant_response):
        with pytest.raises(pcv.PybootError, match='method="forward"'):
            regsubsets("y ~ .", data, 20)
    assert (regsubsets("y ~ .", wide, 2).summary().rss <= regsubsets("y ~ .", wide, 2, "forward").summary().rss).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: regsubsets("mpg ~ 1", d), "no columns to choose from"),
        (lambda d: regsubsets("mpg ~ .", d.assign(mpg=20.1)), "the same in every row"),
        (lambda d: regsubsets("mpg ~ .", d, 0), "nvmax must be"),
        (lambda d: regsubsets("mpg ~ .", d, method="random"), "or 'seqrep'"),
        (lambda d: regsubsets("mpg ~ .", d, nbest=2), "not ported"),
        (lambda d: regsubsets("mpg ~ .", d[:8], method="backward"), "only 8 rows"),
        (lambda d: regsubsets("mpg ~ .", d[:8], method="forward").coef("cp"), "too few rows"),
        (lambda d: regsubsets("mpg ~ .", d).coef(9), "raise nvmax"),
        (lambda d: regsubsets("mpg ~ .", d).coef("aic"), "size must be"),
        (lambda d: regsubsets("mpg ~ .", d).plot("aic"), "scale must be"),
    ],
)
def test_invalid_arguments_raise(mtcars, call, message):
    with pytest.raises(pcv.PybootError, match=message):
        call(mtcars)
