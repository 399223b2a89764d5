"""Costs in cross-validation: pooling, weights, families, ties and rounding."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.svm import LinearSVC

import pyboot_cv as pcv
from pyboot_cv import costs
from pyboot_cv.costs.cost import as_cost
from tests.helpers import assert_close, fit_with_pyboot, generate_r_fit_code

FOLDS = np.arange(234) % 6
ignore_warnings = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")

R_LOOP = """
folds <- if (K == nrow(data)) seq_len(K) else (seq_len(nrow(data)) - 1) %% K
full <- fitted_to(data)
on <- function(fit, rows) {
    y <- full$y[rows]; w <- full$prior.weights[rows]; mu <- predict(fit, data[rows, ], type = "response")
    phi <- sum(residuals(fit, "pearson")^2) / fit$df.residual
    density <- switch(kind, gaussian = dnorm(y, mu, sqrt(phi / w), TRUE), poisson = w * dpois(y, mu, TRUE),
        Gamma = dgamma(y, w / phi, scale = mu * phi / w, log = TRUE),
        glm.nb = w * dnbinom(y, fit$theta, mu = mu, log = TRUE))
    c(deviance = sum(family(fit)$dev.resids(y, mu, w)) / sum(w), log_score = -mean(density))
}
raw <- optimism <- 0
for (k in unique(folds)) {
    fit <- if (afresh) fitted_to(data[folds != k, ]) else update(full, data = data[folds != k, ])
    fraction <- c(sum(full$prior.weights[folds == k]) / sum(full$prior.weights), mean(folds == k))
    raw <- raw + fraction * on(fit, folds == k)
    optimism <- optimism + fraction * on(fit, TRUE)
}
cbind(raw, raw + on(full, TRUE) - optimism)
"""


@pytest.mark.parametrize("K", [5, 60])
@pytest.mark.parametrize(
    ("family", "link"), [("gaussian", "identity"), ("poisson", "log"), ("Gamma", "log"), ("glm.nb", "log")]
)
def test_deviance_and_log_score_match_r_loop(R, family, link, K):
    data = pcv.load_dataset("Boston").iloc[::8].iloc[:60].assign(y=lambda d: d.medv.round() ** 2, w=[1, 2, 4] * 20)
    formula, folds = "y ~ log(lstat) + rm", np.arange(60) % K
    code = f"fitted_to <- function(data) {generate_r_fit_code(family, link, ', weights = w')}\n{R_LOOP}"
    fit = fit_with_pyboot(formula, data, family, link, weights="w")
    procedure = pcv.Procedure(lambda rows: fit_with_pyboot(formula, rows, family, link, weights="w"), "y")
    # cv.glm starts each fold of a glm.nb from the full fit's theta, and a procedure starts from the default.
    for model in (fit, procedure):
        expected = R(code, data=data, formula=formula, K=K, kind=family, afresh=model is procedure)
        result = pcv.cross_validate(data, model, folds=folds)
        for cost, delta in zip((costs.deviance, costs.log_score), expected, strict=True):
            assert_close(pcv.cv_glm(data, model, cost=cost, folds=folds).delta, delta)
            assert_close(result.score(cost), delta[0])


def test_pooled_and_per_fold_scores(cars):
    fit = pcv.lm("hwy ~ displ", cars)
    by_fold = pcv.cross_validate(cars, fit, cost=costs.rmse, folds=FOLDS)
    squares = (cars.hwy - by_fold.predictions) ** 2
    assert_close(by_fold.error, np.sqrt(squares.groupby(FOLDS).mean()).mean())
    assert_close(by_fold.score(pcv.Cost(costs.rmse, pooled=True)), np.sqrt(squares.mean()))
    single = pcv.cv_glm(cars, fit, cost=pcv.Cost(metrics.r2_score))
    assert_close(single.error, metrics.r2_score(cars.hwy, single.predictions))
    assert np.isnan(single.se)


def test_plain_function_is_not_pooled_implicitly(cars):
    fit = pcv.lm("hwy ~ displ", cars)
    with pytest.warns(pcv.PybootWarning, match=r"Cost\(function, pooled=True\)"):
        root = pcv.cv_glm(cars, fit, cost=lambda y, yhat: np.sqrt(np.mean((y - yhat) ** 2)))
    assert_close(root.error, np.mean(np.abs(cars.hwy - root.predictions)))
    with pytest.raises(IndexError, match="pooled=True"):
        pcv.cv_glm(cars, fit, cost=lambda y, yhat: y[1] - yhat[1])


def test_zero_weight_fold_is_ignored(cars):
    fit = pcv.lm("hwy ~ displ", cars, weights=FOLDS)
    cost = pcv.Cost(lambda y, yhat, w: np.average(np.abs(y - yhat), weights=w), weighted=True)
    result = pcv.cv_glm(cars, fit, cost=cost, folds=FOLDS)
    assert_close(result.error, np.average(np.abs(cars.hwy - result.predictions), weights=FOLDS))


@pytest.mark.parametrize("labels", [("no", "yes"), (1, 2), (-1, 1), (False, True)])
def test_one_classifier_run_supports_all_costs(cars, labels):
    cars["y"] = np.where(cars.drv == "f", labels[1], labels[0])
    result = pcv.cross_validate(cars, pcv.Learner("y ~ displ", LogisticRegression()), folds=FOLDS)
    for cost, scoring, sign in [
        (costs.auc, "roc_auc", 1),
        (costs.mse, "neg_brier_score", -1),
        (costs.deviance, "neg_log_loss", -2),
        (pcv.Cost(metrics.balanced_accuracy_score, labels=True), "balanced_accuracy", 1),
    ]:
        split = PredefinedSplit(FOLDS)
        r_result = cross_val_score(LogisticRegression(), cars[["displ"]], cars.drv == "f", cv=split, scoring=scoring)
        assert_close(result.score(cost), sign * r_result.mean())


def test_auc_falls_back_to_decision_function(cars):
    cars["y"] = pd.Categorical(np.where(cars.drv == "f", "front", "other"), ["other", "front"])
    result = pcv.cross_validate(cars, pcv.Learner("y ~ displ", LinearSVC()), cost=costs.auc, folds=FOLDS)
    by_fold = [metrics.roc_auc_score(part.y == "front", -part.displ) for _, part in cars.groupby(FOLDS)]
    assert_close(result.fold_costs, by_fold)


@pytest.mark.parametrize("codes", [(1, 2), (-1, 1), (2, 6)])
def test_function_may_return_probabilities_or_code_means(cars, codes):
    def compute_error(method):
        return pcv.cross_validate(cars, pcv.Learner("y ~ displ", method), cost=costs.mse, folds=FOLDS).error

    cars["y"] = np.where(cars.drv == "r", *codes)
    brier = pcv.cv_glm(cars, pcv.lm("I(drv == 'r') ~ 1", cars), folds=FOLDS).error
    assert_close(compute_error(lambda X, y, new: 0 * new + np.mean(y == codes[1])), brier)
    assert_close(compute_error(lambda X, y, new: 0 * new + y.mean()), brier * np.ptp(codes) ** 2)


@pytest.mark.parametrize("cost", [costs.log_score, costs.deviance, costs.mae])
def test_pooling_preserves_row_mean_cost(cars, cost):
    fit = pcv.glm("hwy ~ displ", "Gamma", cars, weights="cyl")
    pooled = pickle.loads(pickle.dumps(as_cost(pcv.Cost(cost, pooled=True))))
    assert_close(*(pcv.cv_glm(cars, fit, cost=item, folds=FOLDS).delta for item in (cost, pooled)), 1e-12)


def test_predicted_labels_are_response_levels(cars):
    fit = pcv.glm("factor(year) ~ displ + hwy", "binomial", cars)
    result = pcv.cv_glm(cars, fit, cost=pcv.Cost(metrics.accuracy_score, labels=True), folds=FOLDS)
    assert set(result.predictions) == {"1999", "2008"}
    assert_close(result.error, 1 - result.score(costs.misclassification))


@pytest.mark.parametrize(
    ("model", "cost", "message"),
    [
        (lambda d: pcv.lm("hwy ~ displ", d), costs.misclassification, "needs classes, but hwy holds"),
        (lambda d: pcv.lm("I(hwy / 99) ~ displ", d), costs.misclassification, "needs classes"),
        (lambda d: pcv.lm("hwy ~ displ", d), metrics.get_scorer("r2"), "not a scorer"),
        (lambda d: pcv.Learner("year ~ displ", LinearSVC()), pcv.Cost(metrics.roc_auc_score), "no predict_proba"),
        (lambda d: pcv.Learner("drv ~ displ", LinearSVC()), lambda y, p: np.mean(y - p), "gives labels"),
        (lambda d: pcv.glm("cyl ~ displ", "poisson", d), costs.auc, "needs two classes"),
        (lambda d: pcv.glm("cyl ~ displ", "quasipoisson", d), costs.log_score, "needs a density"),
        (lambda d: pcv.lm("hwy ~ displ", d), pcv.Cost(np.equal, labels=True), "needs class labels"),
        (lambda d: pcv.Learner("hwy ~ displ", lambda X, y, new: new), costs.deviance, "needs a family"),
        (lambda d: pcv.Learner("drv ~ displ", LogisticRegression()), costs.mse, "numbers or two classes"),
        (lambda d: pcv.Learner("I(cyl > 5) ~ displ", LogisticRegression()), metrics.f1_score, "labels=True"),
        (lambda d: pcv.glm("I(fl == 'd') ~ displ", "binomial", d), costs.auc, "Fold .*both classes.*strata="),
    ],
)
def test_cost_rejects_unsupported_predictions(cars, model, cost, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.cross_validate(cars, model(cars), cost=cost, folds=FOLDS)


def make_factor_table(seed, n=48):
    """A small table of factors, in which many fitted proportions are simple fractions."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.permutation(n) % 4, "b": rng.permutation(n) % 2, "y": rng.integers(0, 2, n)})
    return data.assign(fold=np.arange(n) if seed % 2 else rng.permutation(n) % 6)


@ignore_warnings
@pytest.mark.parametrize("cutoff", [Fraction(1, 2), Fraction(1, 3), Fraction(3, 5)])
@pytest.mark.parametrize("seed", range(6))
def test_cutoff_cost_matches_exact_arithmetic(seed, cutoff):
    data = make_factor_table(seed)

    def compute_misclassification(training, scored):
        proportions = {level: Fraction(int(y.sum()), len(y)) for level, y in training.groupby("a").y}
        return np.mean([(proportions[level] >= cutoff) != y for level, y in zip(scored.a, scored.y, strict=True)])

    folds = [(data[data.fold != k], data[data.fold == k]) for k in data.fold.unique()]
    raw = np.mean([compute_misclassification(*sides) for sides in folds])
    adjusted = (
        raw
        + compute_misclassification(data, data)
        - np.mean([compute_misclassification(training, data) for training, _ in folds])
    )
    fit = pcv.lm("y ~ factor(a)", data)
    result = pcv.cv_glm(data, fit, cost=lambda y, p: np.mean((p >= float(cutoff)) != y), folds=data.fold)
    assert_close(result.delta, [raw, adjusted], 1e-12)


@ignore_warnings
@pytest.mark.parametrize("seed", range(12))
def test_delta_is_invariant_to_row_order(seed):
    data = make_factor_table(seed, 400 if seed > 9 else 48)
    family = ["binomial", "gaussian", pcv.families.binomial("probit")][seed % 3]
    formula = ["y ~ factor(a)", "y ~ factor(a) + b", "y ~ factor(a) * b", "y ~ poly(a, 2)"][seed // 3]
    shuffled = data.sample(frac=1, random_state=seed)
    pooled_auc = pcv.Cost(costs.auc, pooled=True)
    for cost in (costs.mse, costs.misclassification, pooled_auc, lambda y, p: np.mean(np.abs(y - p) > 0.5)):
        first, second = (
            pcv.cv_glm(rows, pcv.glm(formula, family, rows), cost=cost, folds=rows.fold) for rows in (data, shuffled)
        )
        assert_close(first.delta, second.delta, 1e-9)


@ignore_warnings
@pytest.mark.parametrize("seed", range(4))
def test_rank_cost_is_invariant_to_row_order(seed):
    def compute_deltas(rows):
        fit = pcv.glm("y ~ factor(a) * b", "binomial", rows)
        predictor = pcv.Procedure(lambda part: pcv.lm("y ~ poly(a, 2) * b", part).predict, "y")
        upper_half = pcv.Cost(lambda y, p: np.mean((p > np.median(p)) != y), pooled=True)
        return [pcv.cv_glm(rows, model, cost=upper_half, folds=rows.fold).delta for model in (fit, predictor)]

    assert_close(
        compute_deltas(make_factor_table(seed)),
        compute_deltas(make_factor_table(seed).sample(frac=1, random_state=seed)),
        1e-12,
    )


@ignore_warnings
def test_coin_toss_has_half_error_and_is_never_best():
    data = pd.DataFrame({"y": [0, 1] * 30, "x": np.arange(60) % 2 + np.arange(60) % 7 / 4})
    models = {formula: pcv.glm(formula, "binomial", data) for formula in ("y ~ 1", "y ~ x")}
    result = pcv.compare(data, models, folds=np.arange(60) // 10)
    assert (result.table.raw["y ~ 1"], result.best) == (0.5, "y ~ x")


def test_equal_rows_get_equal_predictions():
    data = make_factor_table(0, 203)
    result = pcv.cv_glm(data, pcv.glm("y ~ poly(a, 2) + b", "binomial", data), folds=data.fold)
    assert result.predictions.groupby([data.a, data.b, data.fold]).nunique().max() == 1


def test_delta_arithmetic_is_elementwise():
    delta = pcv.Delta(4.0, 9.0)
    assert [2 * delta, delta + delta, delta**0.5, 1 - delta, 36 / delta] == [(8, 18), (8, 18), (2, 3), (-3, -8), (9, 4)]
    assert round(delta / 3, 1).adjusted == 3


def test_leave_one_out_auc_raises_unless_pooling_is_explicit():
    nodal = pcv.load_dataset("nodal")
    fit = pcv.glm("r ~ xray", "binomial", nodal)
    result = pcv.cv_glm(nodal, fit)
    for score in (result.score, lambda cost: pcv.compare(nodal, {1: fit}, cost=cost).table.raw[1]):
        with pytest.raises(pcv.PybootError, match="biased downward.*strata="):
            score(costs.auc)
        assert_close(score(pcv.Cost(costs.auc, pooled=True)), metrics.roc_auc_score(nodal.r, result.predictions))


def test_heading_follows_direction_of_cost(cars):
    fit = pcv.lm("hwy ~ displ", cars)
    printouts = [str(pcv.cross_validate(cars, fit, 6, cost)) for cost in (costs.mse, costs.r2, metrics.r2_score)]
    assert [printout.splitlines()[2].split()[0] for printout in printouts] == ["error", "score", "value"]
