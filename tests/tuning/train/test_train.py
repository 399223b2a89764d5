"""train with a user's function, in nested cross-validation, on workers, and on invalid input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import pyboot_cv as pcv
from pyboot_cv import train, train_control

AUTO = pcv.load_dataset("Auto").iloc[::3].drop(columns="name")
CLASSES = AUTO.assign(origin=np.where(AUTO["origin"] == 1, "us", "other"))
FIVE_FOLDS = train_control("cv", 5)
ROC_FOLDS = train_control("cv", 5, summary_function="twoClassSummary")


def fit_polynomial(rows, degree):
    return pcv.lm(t"mpg ~ poly(horsepower, {degree})", rows)


def fit_forest(rows, max_depth):
    return RandomForestRegressor(3, max_depth=max_depth).fit(rows.drop(columns="mpg"), rows["mpg"])


def test_function_equals_built_in_method_for_each_setting():
    fit = train("mpg ~ horsepower", AUTO, fit_polynomial, tune_grid={"degree": [3, 1, 2]}, seed=1)
    assert fit.results["degree"].tolist() == [3, 1, 2]
    for index, degree in enumerate([3, 1, 2]):
        expected = train(t"mpg ~ poly(horsepower, {degree})", AUTO, "lm", seed=1).results
        assert_allclose(fit.results.iloc[index, 1:], expected.iloc[0, 1:].astype(float), rtol=1e-9)
    assert_series_equal(fit.predict(AUTO[:5]), fit_polynomial(AUTO, **fit.best_tune).predict(AUTO[:5]))
    assert isinstance(fit.final_model, pcv.Fit)


def fit_logistic_estimator(rows):
    return LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(rows[["mpg"]], rows["origin"])


def fit_logistic_function(rows):
    fit = pcv.glm("origin ~ mpg", "binomial", rows)
    return lambda new_rows: fit.predict(new_rows, type="response")


@pytest.mark.parametrize(
    "function", [lambda rows: pcv.glm("origin ~ .", "binomial", rows), fit_logistic_estimator, fit_logistic_function]
)
def test_classifying_function_equals_glm_method(function):
    actual, expected = (
        train("origin ~ mpg", CLASSES, name, tr_control=ROC_FOLDS, seed=1) for name in (function, "glm")
    )
    assert_frame_equal(actual.resample, expected.resample)
    assert_series_equal(actual.predict(CLASSES), expected.predict(CLASSES))
    assert_frame_equal(actual.predict(type="prob"), expected.predict(type="prob"), rtol=1e-6)


def test_function_of_labels_has_no_probabilities():
    def fit_svm(rows):
        return LinearSVC().fit(rows[["mpg"]], rows["origin"])

    with pytest.raises(pcv.PybootError, match="labels only"):
        train("origin ~ mpg", CLASSES, fit_svm, tr_control=FIVE_FOLDS).predict(type="prob")
    with pytest.raises(pcv.PybootError, match="labels only"):
        train("origin ~ mpg", CLASSES, fit_svm, tr_control=ROC_FOLDS)


def test_function_that_fits_held_out_rows_raises():
    with pytest.raises(pcv.PybootError, match="Fold 1: .*held-out rows"):
        train("mpg ~ weight", AUTO, lambda rows: pcv.lm("mpg ~ weight", AUTO), tr_control=FIVE_FOLDS)


@pytest.mark.parametrize(
    ("formula", "method", "grid"),
    [("factor(origin) ~ cylinders", "knn", {"k": [2, 4]}), ("mpg ~ .", fit_forest, {"max_depth": [2, None]})],
)
def test_seed_determines_results_on_any_number_of_workers(formula, method, grid):
    expected_uniform = pcv.runif(1)
    pcv.set_seed(0)
    serial, parallel = (
        train(formula, AUTO, method, tr_control=FIVE_FOLDS, tune_grid=grid, seed=3, n_jobs=n_jobs) for n_jobs in (1, 2)
    )
    assert_frame_equal(serial.results, parallel.results, check_exact=True)
    assert_series_equal(serial.predict(seed=1), parallel.predict(seed=1))
    assert pcv.runif(1) == expected_uniform


def test_progress_bar_counts_resamples(capsys):
    train("mpg ~ weight", AUTO, "knn", tr_control=FIVE_FOLDS, progress=True)
    assert "/5" in capsys.readouterr().err


@pytest.mark.parametrize("formula", ["mpg ~ ns(weight, 2) + year", "factor(origin) ~ weight + year"])
def test_cross_validation_tunes_again_in_each_fold(formula):
    def tune(rows):
        return train(formula, rows, "knn", tr_control=FIVE_FOLDS, pre_process=["center", "scale"])

    folds = np.arange(len(AUTO)) % 3
    pcv.set_seed(1)
    expected = pd.concat([tune(AUTO[folds != fold]).predict(AUTO[folds == fold]) for fold in range(3)]).loc[AUTO.index]
    for model in (tune(AUTO), pcv.Procedure(tune, formula.split(" ~")[0])):
        assert pcv.cross_validate(AUTO, model, folds=folds, seed=1).predictions.tolist() == expected.tolist()


def test_cross_validation_rejects_fixed_resamples():
    fit = train("mpg ~ weight", AUTO, "lm", tr_control=train_control(index=[range(100)]))
    with pytest.raises(pcv.PybootError, match="fixed resamples"):
        pcv.cross_validate(AUTO, fit)


def test_user_defined_indices_define_resamples():
    control = train_control(
        index={"early": range(60), "late": range(40, 100)}, index_out=[range(60, 70), range(100, 131)]
    )
    resample = train("mpg ~ weight", AUTO, "lm", tr_control=control).resample
    residuals = AUTO["mpg"][60:70] - pcv.lm("mpg ~ weight", AUTO[:60]).predict(AUTO[60:70])
    assert resample["Resample"].tolist() == ["early", "late"]
    assert resample["MAE"][0] == pytest.approx(residuals.abs().mean())


def test_saved_predictions_reproduce_metrics():
    data = AUTO.assign(weight=AUTO["weight"].mask(AUTO["mpg"] > 40))
    control = train_control("repeatedcv", 3, 2, save_predictions=True)
    with pytest.raises(pcv.PybootError, match="missing values in the rows .* na_action='omit'"):
        train("mpg ~ weight", data, "knn")
    fit = train("mpg ~ weight", data, "knn", tr_control=control, na_action="omit")
    pred = fit.pred
    assert pred["obs"].tolist() == data["mpg"].iloc[pred["rowIndex"]].tolist()
    errors = (pred["pred"] - pred["obs"]).abs().groupby([pred["k"], pred["Resample"]]).mean()
    assert_allclose(errors.groupby("k").mean(), fit.results["MAE"])
    final = train("mpg ~ weight", AUTO, "knn", tr_control=train_control("cv", save_predictions="final"))
    assert final.pred["k"].tolist() == [final.best_tune["k"]] * len(AUTO)


def test_user_defined_summary_function():
    control = train_control("cv", 5, summary_function=lambda table: {"error": (table.obs - table.pred).abs().mean()})
    fit = train("mpg ~ weight", AUTO, "knn", tr_control=control, maximize=False, seed=1)
    expected = train("mpg ~ weight", AUTO, "knn", tr_control=FIVE_FOLDS, metric="MAE", seed=1)
    assert_allclose(fit.results["error"], expected.results["MAE"])
    assert fit.best_tune == expected.best_tune
    with pytest.raises(pcv.PybootError, match="maximize=True or"):
        train("mpg ~ weight", AUTO, "knn", tr_control=control)


@pytest.mark.parametrize("method", ["lm", "glm", "glmnet", "pcr", "pls", "leapBackward", "lda", "qda"])
def test_final_model_predicts_as_fit_does(method):
    response = "factor(origin)" if method.endswith("da") else "mpg"
    fit = train(f"{response} ~ log(weight) + year + acceleration", AUTO, method, tr_control=FIVE_FOLDS, seed=1)
    fit = pickle.loads(pickle.dumps(fit))
    x = pcv.model_matrix("~ log(weight) + year + acceleration", AUTO).iloc[:, 1:]
    arguments = [value for name, value in fit.best_tune.items() if name in ("lambda", "ncomp", "nvmax")]
    assert fit.final_model.predict(x, *arguments).tolist() == pytest.approx(fit.predict().tolist())


def test_incomplete_new_rows_are_predicted_as_missing():
    fit = train("origin ~ mpg", CLASSES, "knn", tr_control=FIVE_FOLDS)
    new_rows = pd.DataFrame({"mpg": [10, np.nan, 45]}, ["a", "a", "b"])
    assert fit.predict(new_rows).isna().tolist() == [False, True, False]
    assert fit.predict(new_rows[1:2], type="prob").isna().all(axis=None)
    assert fit.predict(new_rows[:0]).empty


def test_logical_response_is_classified():
    fit = train("I(origin == 1) ~ mpg", AUTO, "glm", tr_control=FIVE_FOLDS, seed=1)
    assert_frame_equal(fit.results, train("origin ~ mpg", CLASSES, "glm", tr_control=FIVE_FOLDS, seed=1).results)
    assert fit.predict({"mpg": [10, 45]}).tolist() == [True, False]


def test_poisson_glmnet_predicts_means():
    fit = train("cylinders ~ weight + mpg", AUTO, "glmnet", family="poisson", tr_control=FIVE_FOLDS)
    assert fit.predict().mean() == pytest.approx(AUTO["cylinders"].mean(), rel=1e-3)


def test_plot_has_line_for_each_alpha():
    fit = train("mpg ~ .", AUTO, "glmnet", tr_control=FIVE_FOLDS, tune_grid={"alpha": [0, 1], "lambda_": [3, 1, 2]})
    ax = fit.plot("MAE")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Regularization Parameter", "MAE (Cross-Validation)")
    assert_allclose(np.vstack([line.get_xydata() for line in ax.lines]), fit.results[["lambda", "MAE"]])
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("I(1 * (origin == 1)) ~ mpg", {"method": "lm"}, "this is a regression"),
        ("mpg ~ weight", {"method": "lm", "tr_control": train_control("cv", 200)}, "Rsquared is undefined"),
        ("mpg ~ weight", {"method": "knn", "tune_grid": {"k": [3, 110]}}, "fewer training rows than k|undefined"),
    ],
)
def test_doubtful_input_warns(formula, arguments, message):
    with pytest.warns(pcv.PybootWarning, match=message):
        train(formula, AUTO, **{"tr_control": FIVE_FOLDS, **arguments})


@pytest.mark.parametrize(
    ("formula", "method", "arguments", "message"),
    [
        ("mpg ~ .", "rf", {}, r"def fit_forest\(rows, max_features\)"),
        ("mpg ~ .", "plsr", {}, "Did you mean 'pls'"),
        ("mpg ~ .", "knn", {"tune_grid": {"K": [1]}}, "columns 'K', but .* exactly 'k'"),
        ("mpg ~ .", "glmnet", {"tune_grid": {"lambda": [1]}}, "exactly 'alpha', 'lambda'"),
        ("mpg ~ .", "glmnet", {"tune_grid": {"lambda": -1, "alpha": 1}}, "lambda must be 0 or more"),
        ("mpg ~ .", "knn", {"tune_grid": {"k": []}}, "no rows"),
        ("mpg ~ .", "knn", {"tune_grid": {"k": [2.5]}}, "k must be"),
        ("mpg ~ .", "knn", {"tune_grid": [3, 5]}, "tune_grid must be a dict"),
        ("mpg ~ .", "pcr", {"tune_grid": {"ncomp": [8]}}, "has 7 columns"),
        ("mpg ~ horsepower", fit_polynomial, {"tune_grid": {"order": [1]}}, "unexpected keyword argument 'order'"),
        ("mpg ~ .", fit_polynomial, {"pre_process": "center"}, "built-in methods"),
        ("mpg ~ .", "lm", {"pre_process": ["pca"]}, "but it has 'pca'"),
        ("mpg ~ .", "lm", {"metric": "Accuracy"}, "scored by 'RMSE'"),
        ("mpg ~ .", "lm", {"family": "poisson"}, "family applies"),
        ("mpg ~ .", "lm", {"tr_control": "cv"}, "result of train_control"),
        ("mpg ~ .", "lm", {"tr_control": ROC_FOLDS}, "is numeric"),
        ("mpg ~ .", "lm", {"tr_control": train_control(index=[[1, 500]])}, "0 to 130"),
        ("mpg ~ .", "knn", {"tr_control": train_control("none"), "tune_length": 2}, "cannot select"),
        ("mpg ~ .", "lda", {}, r"Write factor\(mpg\)"),
        ("mpg ~ .", "glm", {"family": "binomial"}, "for the binomial family"),
        ("mpg ~ weight", "glmnet", {}, "at least 2 columns"),
        ("mpg ~ 1", "lm", {}, "no predictor"),
        ("mpg ~ weight + offset(year)", "lm", {}, "no offset"),
        ("I(0 * mpg) ~ weight", "lm", {}, "is constant"),
        ("I(mpg == max(mpg)) ~ weight", "glm", {}, "has only one row"),
        ("factor(origin) ~ weight", "glm", {}, "at most 2 classes"),
        ("factor(origin) ~ weight", "lm", {}, "takes a numeric response"),
        ("factor(origin == 1) ~ weight", "glm", {"metric": "ROC"}, "twoClassSummary"),
    ],
)
def test_invalid_train_argument_raises(formula, method, arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        train(formula, AUTO, method, **arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train_control("timeslice"), "pass index and index_out"),
        (lambda: train_control("cv", 1), "number must be"),
        (lambda: train_control("cv", repeats=3), "Use 'repeatedcv'"),
        (lambda: train_control("LGOCV", p=75), "p must be a proportion"),
        (lambda: train_control("LOOCV", selection_function="oneSE"), "no standard error"),
        (lambda: train_control(summary_function="prSummary"), "summary_function must be"),
        (lambda: train_control(index=[1, 2, 3]), "an array of row indices for each"),
        (lambda: train_control(index_out=[[1]]), "index must have as many"),
        (lambda: pcv.create_data_partition([1, np.nan, 3]), "missing or infinite at index 1"),
        (lambda: pcv.create_data_partition(AUTO[["mpg", "year"]]), "one column"),
        (lambda: pcv.create_data_partition([1, 2, 3], p=80), "p must be a proportion"),
    ],
)
def test_invalid_control_or_partition_raises(call, message):
    with pytest.raises(pcv.PybootError, match=message):
        call()
