"""compare, and the plots of all results."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression

import pyboot_cv as pcv
from tests.helpers import assert_close

matplotlib.use("agg")


@pytest.fixture
def models(cars):
    return {degree: pcv.lm("hwy ~ poly(displ, degree)", cars) for degree in (1, 2, 3, 4)}


@pytest.mark.parametrize("split", [{}, {"K": 6}, {"train": 0.7}, {"folds": np.arange(234) % 4}])
def test_all_model_types_share_splits(cars, split):
    model_types = [
        pcv.lm("hwy ~ displ", cars),
        smf.ols("hwy ~ displ", cars).fit(),
        pcv.Learner("hwy ~ displ", LinearRegression()),
    ]
    table = pcv.compare(cars, dict(enumerate(model_types)), **split).table
    assert_close(table[["raw", "se", "training"]], [[*table.loc[0, ["raw", "se"]], model_types[1].ssr / 234]] * 3)
    assert table["adjusted"].isna().tolist() == ["train" in split, "train" in split, True]


def test_user_cost_is_consistent_for_classifier_and_fit(cars):
    cars["front"] = np.where(cars.drv == "f", "yes", "no")
    estimator = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)
    models = {"fit": pcv.glm("front ~ displ", "binomial", cars), "learner": pcv.Learner("front ~ displ", estimator)}
    assert_close(*pcv.compare(cars, models, 6, pcv.Cost(lambda y, p: np.mean(y * (1 - p)))).table["raw"], 1e-7)


def test_repeats_consume_stream_in_order(cars, models):
    result = pcv.compare(cars, models, 6, repeats=3, seed=5)
    pcv.set_seed(5)
    runs = [pcv.cv_glm(cars, models[2], 6) for _ in range(3)]
    assert_close(result.repeats[2], [run.error for run in runs])
    assert_close(result.table.loc[2, ["raw", "adjusted", "se"]], np.mean([[*run, run.se] for run in runs], axis=0))


def test_selected_models_match_table(cars, models):
    result = pcv.compare(cars, models)
    raw, se = result.table["raw"], result.table["se"]
    assert (result.best, result.best_1se) == (raw.idxmin(), raw.index[raw <= raw.min() + se[raw.idxmin()]][0]) == (3, 2)


@pytest.mark.parametrize(
    ("extra", "arguments", "message"),
    [
        (lambda d: pcv.lm("hwy ~ displ", d, subset="cyl > 4"), {}, "different rows.*dropna"),
        (lambda d: pcv.lm("log(hwy) ~ displ", d), {}, "different responses"),
        (lambda d: pcv.lm("hwy ~ fl", d), {}, "Model 'extra': Row 106: Fold"),
        (lambda d: "hwy ~ displ", {}, "Fit the formula first"),
        (lambda d: pcv.lm("hwy ~ 1", d), {"repeats": 2}, "Every repeat would be the same"),
        (lambda d: pcv.lm("hwy ~ 1", d), {"K": 3, "train": 0.5}, "K and train"),
    ],
)
def test_invalid_arguments_raise(cars, models, extra, arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.compare(cars, models | {"extra": extra(cars)}, **arguments)


def test_plots_draw_scores_on_passed_axes(cars, models):
    from matplotlib import pyplot

    _, axes = pyplot.subplots(1, 5)
    result, single = pcv.compare(cars, models, 6, repeats=3), pcv.cv_glm(cars, models[1], 6)
    assert_close(result.plot(axes[0]).lines[0].get_ydata(), result.table["raw"])
    assert_close([line.get_ydata() for line in result.plot(axes[1], repeats=True).lines], result.repeats)
    assert_close([bar.get_height() for bar in single.plot(axes[2]).patches], single.fold_costs)
    bootstrap = pcv.boot(cars.hwy, lambda x, rows: x.iloc[rows].mean(), 50)
    assert_close(bootstrap.plot(axes=axes[3:])[1].lines[0].get_ydata(), np.sort(bootstrap.t[:, 0]))
    assert all(ax.has_data() for ax in axes)
    pcv.compare(cars, {"a$_$b": models[1]}).plot().figure.canvas.draw()
    pyplot.close("all")


@pytest.mark.parametrize("cost", [pcv.costs.auc, pcv.costs.log_loss, lambda y, p: np.mean(y == (p > 0.4))])
def test_best_model_respects_cost_direction(cars, cost):
    models = {name: pcv.glm(f"I(drv == 'f') ~ {name}", "binomial", cars) for name in ("year", "hwy", "I(hwy / 3)")}
    result = pcv.compare(cars, models, 6, cost)
    assert result.best == result.best_1se == "hwy"


@pytest.mark.parametrize(
    ("other", "cost", "reason"),
    [
        (lambda d: pcv.glm("cty ~ 1", "poisson", d), lambda y, p: np.mean(y - p), "higher_is_better"),
        (lambda d: pcv.glm("cty ~ 1", pcv.families.negative_binomial(9), d), pcv.costs.deviance, "log_score"),
        (lambda d: pcv.glm("cty ~ 1", "poisson", d, weights="cyl"), pcv.costs.deviance, "different prior weights"),
        (lambda d: pcv.glm("cty ~ 1", "poisson", d, weights="cyl"), pcv.costs.log_score, "different prior weights"),
        (lambda d: pcv.lm("cty ~ 1", d), pcv.costs.log_score, "not on one scale"),
    ],
)
def test_incomparable_models_are_not_ranked(cars, other, cost, reason):
    with pytest.warns(pcv.PybootWarning, match=reason):
        result = pcv.compare(cars, {1: pcv.glm("cty ~ displ", "poisson", cars), 2: other(cars)}, 6, cost)
    assert result.best is result.best_1se is None
    assert reason in str(result)


def test_log_score_infers_family_of_weighted_means():
    rng = np.random.default_rng(0)
    claims = pd.DataFrame({"x": rng.normal(size=400), "count": rng.integers(1, 6, 400)})
    claims["severity"] = rng.gamma(claims["count"], np.exp(7 + claims.x / 2) / claims["count"])
    families = {"normal": pcv.families.gaussian("log"), "Gamma": pcv.families.Gamma("log")}
    results = [
        pcv.compare(
            claims,
            {name: pcv.glm("severity ~ x", family, claims, weights=weights) for name, family in families.items()},
            cost=pcv.costs.log_score,
            folds=np.arange(400) % 5,
        )
        for weights in ("count", "count / 10")
    ]
    assert results[0].best == "Gamma"
    np.testing.assert_allclose(results[0].table, results[1].table, rtol=1e-6)


def test_named_folds_have_distinct_labels(cars):
    from matplotlib import pyplot

    ax = pcv.cv_glm(cars, pcv.lm("hwy ~ displ", cars), folds=cars.manufacturer).plot()
    assert {label.get_rotation() for label in ax.get_xticklabels()} == {45}
    pyplot.close("all")


@pytest.mark.parametrize("split", [{}, {"train": 0.5}])
def test_one_se_rule_requires_standard_error(cars, models, split):
    result = pcv.compare(cars, models, cost=pcv.costs.rmse, seed=1, **split)
    assert (result.best, result.best_1se) == (result.table.raw.idxmin(), None)
    assert "There is no standard error" in str(result)
    assert "first within 1 se" not in result.plot().get_legend_handles_labels()[1]


def test_random_cost_gives_consistent_score(cars, models):
    def compute_resampled_cost(y, yhat):
        return np.mean((y - yhat)[pcv.sample(len(y), replace=True) - 1] ** 2)

    single_result = pcv.cross_validate(cars, models[1], 6, compute_resampled_cost, seed=1).error
    assert pcv.compare(cars, models, 6, compute_resampled_cost, seed=1).table.raw[1] == single_result
    assert pcv.cv_glm(cars, models[1], 6, compute_resampled_cost, seed=1).error == single_result


def test_fixed_and_estimated_theta_deviances_are_not_ranked():
    wage = pcv.load_dataset("Wage")[:300]
    free = pcv.glm_nb("age ~ wage", wage)
    fixed = pcv.glm("age ~ wage", pcv.families.negative_binomial(free.theta), wage)
    with pytest.warns(pcv.PybootWarning, match="not on one scale"):
        assert pcv.compare(wage, {"free": free, "fixed": fixed}, 5, pcv.costs.deviance).best is None


def test_late_binding_closures_warn(cars, models):
    late_bound = {k: pcv.Procedure(lambda rows: pcv.lm(f"hwy ~ poly(displ, {k})", rows), "hwy") for k in models}  # noqa: B023
    with pytest.warns(pcv.PybootWarning, match="1 and 2 are the same.*k=k"):
        pcv.compare(cars, late_bound, 6)
    early_bound = {k: pcv.Procedure(lambda rows, k=k: pcv.lm("hwy ~ poly(displ, k)", rows), "hwy") for k in models}
    assert_close(*(pcv.compare(cars, item, 6, seed=1).table.raw for item in (early_bound, models)))


def test_differences_are_paired_t_interval(cars, models):
    comparison = pcv.compare(cars, models, folds=np.arange(234) % 6)
    costs, best_costs = (comparison.results[label].fold_costs for label in (1, comparison.best))
    row = comparison.differences.loc[1]
    assert_close(row[["lower", "upper"]], stats.ttest_rel(costs, best_costs).confidence_interval())
    assert_close(row[["difference", "se"]], [(costs - best_costs).mean(), stats.sem(costs - best_costs)])
    assert not comparison.differences.loc[comparison.best].any()


def test_differences_on_validation_set_pair_rows(cars, models):
    comparison = pcv.compare(cars, {degree: models[degree] for degree in (1, 2)}, train=0.5, seed=1)
    losses = [(result.observed - result.predictions) ** 2 for result in comparison.results.values()]
    assert_close(comparison.differences.loc[1, ["lower", "upper"]], stats.ttest_rel(*losses).confidence_interval())


def test_score_equals_comparison_under_that_cost(cars, models):
    rescored = pcv.compare(cars, models, 6, seed=1).score(pcv.costs.r2)
    expected = pcv.compare(cars, models, 6, pcv.costs.r2, seed=1)
    assert_close(*(comparison.table[["raw", "se", "training"]] for comparison in (rescored, expected)))
    assert "cost: r2 (higher is better)" in str(rescored)
