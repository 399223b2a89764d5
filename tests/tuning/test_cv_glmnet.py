"""cv_glmnet against R's recorded curves, and glmnet's fits in the cross-validation functions."""

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyboot_cv as pcv
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("recorded_glmnet.json")
MTCARS = pcv.load_dataset("mtcars")
X, Y = MTCARS[["cyl", "disp", "drat", "wt", "qsec"]], MTCARS["mpg"]
RESPONSES = {"gaussian": Y, "binomial": MTCARS["vs"], "poisson": MTCARS["carb"]}
FOLDS = np.arange(32) % 4


def predict_by_loop(data, fit_rows, **arguments):
    folds = np.arange(len(data)) % 4
    parts = [fit_rows(data[folds != fold]).predict(data[folds == fold], **arguments) for fold in range(4)]
    return pd.concat(parts).loc[data.index]


@pytest.mark.parametrize("name", [name for name in RECORDED if name.startswith("cv") and name != "cv printout"])
def test_curve_matches_r(name):
    _, family, measure = name.split()
    pcv.set_seed(1)
    fit = pcv.cv_glmnet(X, RESPONSES[family], family, type_measure=measure, nfolds=3, nlambda=12)
    assert_output_matches([*fit.cvm, *fit.cvsd, fit.lambda_min, fit.lambda_1se, *pcv.runif(1)], RECORDED[name])


def test_printout_matches_r():
    x, y = X, Y
    fit = pcv.cv_glmnet(x, y, type_measure="mae", nfolds=5, alpha=0.5, standardize=False, seed=1)
    assert_output_matches(fit, RECORDED["cv printout"])


def test_seed_leaves_stream_unchanged_and_foldid_replays_it():
    fit = pcv.cv_glmnet(X, Y, seed=3)
    next_uniform = pcv.runif(1)
    pcv.set_seed(0)
    assert next_uniform == pcv.runif(1)
    assert_array_equal(pcv.cv_glmnet(X, Y, foldid=fit.foldid).cvm, fit.cvm)


def test_result_is_independent_of_n_jobs(capsys):
    with joblib.parallel_config("threading"):
        fit = pcv.cv_glmnet(X, Y, seed=1, n_jobs=2, progress=True)
    assert_array_equal(fit.cvm, pcv.cv_glmnet(X, Y, seed=1).cvm)
    assert "/10" in capsys.readouterr().err


def test_foldid_may_cover_incomplete_rows():
    data = MTCARS.assign(wt=MTCARS["wt"].mask(FOLDS + np.arange(32) == 0))
    expected = pcv.cv_glmnet("mpg ~ .", data.dropna(), foldid=FOLDS[1:])
    assert_array_equal(pcv.cv_glmnet("mpg ~ .", data, foldid=FOLDS).cvm, expected.cvm)


def test_predictions_default_to_selected_lambda():
    fit, best = pcv.cv_glmnet(X, Y, seed=1), pcv.cv_glmnet(X, Y, seed=1, s="lambda.min")
    assert fit.lambda_1se > fit.lambda_min
    assert_array_equal(fit.coef(), fit.glmnet_fit.coef(fit.lambda_1se))
    assert_array_equal(best.predict(X), fit.glmnet_fit.predict(X, fit.lambda_min))
    assert_array_equal(best.coef("lambda_1se"), fit.coef())


def test_small_folds_change_measure_and_grouping():
    with pytest.warns(pcv.PybootWarning, match="the deviance is used"):
        assert pcv.cv_glmnet(X, MTCARS["am"], "binomial", type_measure="auc", nlambda=5).name == "Binomial Deviance"
    with pytest.warns(pcv.PybootWarning, match="grouped=False is used"):
        fit = pcv.cv_glmnet(X, Y, nfolds=16, seed=1)
    assert_array_equal(fit.cvsd, pcv.cv_glmnet(X, Y, nfolds=16, seed=1, grouped=False).cvsd)


def test_overflowing_prediction_rules_out_its_lambdas():
    x = MTCARS[["wt", "hp"]].assign(hp=MTCARS["hp"].mask(MTCARS["hp"] > 330, 1e7))
    fit = pcv.cv_glmnet(x, MTCARS["carb"], "poisson", lambda_=[10, 0.1], seed=1)
    assert np.isfinite(fit.cvm).tolist() == [True, False]
    assert fit.lambda_min == fit.lambda_1se == 10


def test_plot_shows_curve_and_selected_lambdas():
    fit = pcv.cv_glmnet(X, Y)
    ax = fit.plot(sign_lambda=1)
    assert_allclose(ax.lines[0].get_xydata().T, [np.log(fit.lambda_), fit.cvm])
    assert_allclose([line.get_xdata()[0] for line in ax.lines[-2:]], np.log([fit.lambda_min, fit.lambda_1se]))
    assert_allclose([segment[1, 1] for segment in ax.collections[0].get_segments()], fit.cvup)
    plt.close("all")


@pytest.mark.parametrize(
    ("formula", "family"),
    [("mpg ~ poly(hp, 3) + wt", "gaussian"), ("am ~ hp + wt", "binomial"), ("carb ~ hp + wt + offset(vs)", "poisson")],
)
def test_nested_cross_validation_tunes_in_each_fold(formula, family):
    def fit_rows(rows):
        return pcv.cv_glmnet(formula, rows, family, nfolds=3, alpha=0.5, nlambda=20, lambda_min_ratio=0.05)

    fit = fit_rows(MTCARS)
    pcv.set_seed(5)
    expected = predict_by_loop(MTCARS, fit_rows, type="response")
    for model in (fit, pcv.Procedure(fit_rows, formula.split()[0])):
        result = pcv.cross_validate(MTCARS, model, cost=pcv.costs.mse, folds=FOLDS, seed=5)
        assert_allclose(result.predictions, expected, 1e-9)


def test_nested_cross_validation_restricts_foldid_to_training_rows():
    foldid = pd.Series(np.arange(32) % 3, MTCARS.index)

    def fit_rows(rows):
        return pcv.cv_glmnet(rows[list(X)], rows["mpg"], foldid=foldid[rows.index], s="lambda.min")

    expected = predict_by_loop(MTCARS, fit_rows)
    for model in (fit_rows(MTCARS), pcv.Procedure(fit_rows, "mpg")):
        assert_allclose(pcv.cross_validate(MTCARS, model, folds=FOLDS).predictions, expected, 1e-9)


def test_fit_with_one_lambda_is_comparable():
    def fit_rows(rows):
        return pcv.glmnet("mpg ~ .", rows, lambda_=0.5)

    models = {"lasso": fit_rows(MTCARS), "procedure": pcv.Procedure(fit_rows, "mpg"), "lm": pcv.lm("mpg ~ .", MTCARS)}
    results = pcv.compare(MTCARS, models, folds=FOLDS).results
    assert_allclose(
        [results["lasso"].error, results["procedure"].error],
        ((predict_by_loop(MTCARS, fit_rows) - Y) ** 2).mean(),
        1e-9,
    )


def test_unusable_fits_raise_in_cross_validation():
    with pytest.raises(pcv.PybootError, match="no single prediction"):
        pcv.cross_validate(MTCARS, pcv.glmnet(X, Y))
    with pytest.raises(pcv.PybootError, match="in another order"):
        pcv.cross_validate(MTCARS.sort_values("wt"), pcv.glmnet(X, Y, lambda_=1))
    with pytest.raises(pcv.PybootError, match="held-out rows"):
        pcv.cross_validate(MTCARS, pcv.Procedure(lambda rows: pcv.glmnet(X, Y, lambda_=1), "mpg"), K=4)
    with pytest.raises(pcv.PybootError, match="without column names"):
        pcv.cross_validate(MTCARS, pcv.Procedure(lambda rows: pcv.cv_glmnet(X.to_numpy(), Y), "mpg"), K=4)


@pytest.mark.filterwarnings("ignore:The class")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nfolds": 2}, "nfolds must be a whole number, 3 or more"),
        ({"foldid": FOLDS % 2}, "3 or more folds"),
        ({"foldid": FOLDS[1:]}, "foldid"),
        ({"foldid": FOLDS, "seed": 1}, "seed would do nothing"),
        ({"type_measure": "auc"}, "type_measure for family='gaussian' must be"),
        ({"y": Y > 32, "family": "binomial", "nlambda": 5}, r"Fold \d+: A class of the response has fewer than 2"),
        ({"s": "best"}, "s must be 'lambda.1se' or 'lambda.min'"),
        ({"alfa": 1}, "has no argument 'alfa'"),
    ],
)
def test_invalid_input_raises(arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.cv_glmnet(**{"x": X, "y": Y} | arguments)
