"""The model selection lab of An Introduction to Statistical Learning, against r_reference/labs/chapter_6.R."""

import numpy as np
import pytest
from matplotlib import pyplot

import pyboot_cv as pcv
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("labs/chapter_6.json")
SIZES = range(1, 20)
Hitters = pcv.load_dataset("Hitters").dropna()
x, y = pcv.model_matrix("Salary ~ .", Hitters).iloc[:, 1:], Hitters["Salary"]


def list_coefficients(name, coefficients):
    return {f"{name} names": coefficients.index, name: coefficients}


def draw_training_half():
    pcv.set_seed(1)
    train = pcv.sample(range(len(x)), len(x) / 2)
    return train, np.setdiff1d(range(len(x)), train)


def describe_data():
    all_rows = pcv.load_dataset("Hitters")
    return {
        "column names": all_rows.columns,
        "dimensions": all_rows.shape,
        "missing salaries": all_rows["Salary"].isna().sum(),
        "complete dimensions": Hitters.shape,
        "missing values": Hitters.isna().sum(axis=None),
    }


def compute_subset_errors(is_test):
    search = pcv.regsubsets("Salary ~ .", Hitters[~is_test], nvmax=19)
    return [pcv.costs.mse(y[is_test], search.predict(Hitters[is_test], size)) for size in SIZES]


def select_subsets():
    outputs = {"default search": pcv.regsubsets("Salary ~ .", Hitters).summary()}
    exhaustive = pcv.regsubsets("Salary ~ .", Hitters, nvmax=19)
    measures = exhaustive.summary()
    outputs |= {name: getattr(measures, name) for name in ("rsq", "rss", "adjr2", "cp", "bic")}
    outputs["best sizes"] = [measures.adjr2.idxmax(), measures.cp.idxmin(), measures.bic.idxmin()]
    for scale in ("r2", "adjr2", "Cp", "bic"):
        exhaustive.plot(scale)
    for size in (6, 7, 10):
        outputs |= list_coefficients(f"exhaustive size {size}", exhaustive.coef(size))
    for method in ("forward", "backward"):
        search = pcv.regsubsets("Salary ~ .", Hitters, nvmax=19, method=method)
        outputs[f"{method} search"] = search.summary()
        outputs |= list_coefficients(f"{method} size 7", search.coef(7))

    pcv.set_seed(1)
    is_training = pcv.sample([True, False], len(Hitters), replace=True)
    outputs["validation errors"] = errors = compute_subset_errors(~is_training)
    outputs["validation size"] = SIZES[np.argmin(errors)]
    outputs |= list_coefficients("validation size 7", pcv.regsubsets("Salary ~ .", Hitters[is_training], 19).coef(7))
    pcv.set_seed(1)
    folds = pcv.sample(np.resize(range(10), len(Hitters)))
    outputs["cross-validation errors"] = np.mean([compute_subset_errors(folds == fold) for fold in range(10)], axis=0)
    return outputs


def fit_penalized_models():
    grid = 10 ** np.linspace(10, -2, 100)
    ridge = pcv.glmnet(x, y, alpha=0, lambda_=grid)
    outputs = {"path dimensions": ridge.coef().shape}
    for number in (50, 60):
        coefficients = ridge.coef().iloc[:, number - 1]
        outputs[f"lambda {number}"] = ridge.lambda_[number - 1]
        outputs |= list_coefficients(f"ridge at lambda {number}", coefficients)
        outputs[f"norm at lambda {number}"] = np.linalg.norm(coefficients[1:])
    outputs |= list_coefficients("ridge at 50", ridge.predict(s=50, type="coefficients"))

    train, test = draw_training_half()
    x_train, y_train, x_test = x.iloc[train], y.iloc[train], x.iloc[test]
    ridge = pcv.glmnet(x_train, y_train, alpha=0, lambda_=grid, thresh=1e-12)
    predictions = {
        "ridge at 4": ridge.predict(x_test, s=4),
        "intercept": np.full(len(test), y_train.mean()),
        "ridge at 1e10": ridge.predict(x_test, s=1e10),
        "ridge at 0": ridge.predict(x_test, s=0, exact=True, x=x_train, y=y_train),
    }
    outputs["least squares"] = pcv.lm("y ~ x", rows=train).coefficients
    outputs |= list_coefficients("ridge at 0", ridge.coef(s=0, exact=True))

    tuned = pcv.cv_glmnet(x_train, y_train, alpha=0, seed=1)
    tuned.plot()
    outputs["ridge curve"], outputs["ridge lambda"] = tuned.cvm, tuned.lambda_min
    predictions["tuned ridge"] = ridge.predict(x_test, s=tuned.lambda_min)
    outputs |= list_coefficients("final ridge", pcv.glmnet(x, y, alpha=0).coef(s=tuned.lambda_min))

    lasso = pcv.glmnet(x_train, y_train, alpha=1, lambda_=grid)
    lasso.plot()
    tuned = pcv.cv_glmnet(x_train, y_train, alpha=1, seed=1)
    outputs["lasso curve"] = tuned.cvm
    predictions["tuned lasso"] = lasso.predict(x_test, s=tuned.lambda_min)
    coefficients = pcv.glmnet(x, y, alpha=1, lambda_=grid).coef(s=tuned.lambda_min)
    outputs |= list_coefficients("final lasso", coefficients)
    outputs |= list_coefficients("nonzero lasso", coefficients[coefficients != 0])
    return outputs | {f"{name} test error": pcv.costs.mse(y.iloc[test], values) for name, values in predictions.items()}


def fit_component_models():
    train, test = draw_training_half()
    outputs = {"pcr": pcv.pcr("Salary ~ .", Hitters, scale=True, validation="CV", seed=2).summary()}
    fit = pcv.pcr("Salary ~ .", Hitters, rows=train, scale=True, validation="CV", seed=1)
    outputs["training pcr curve"] = [line.get_ydata() for line in fit.validationplot("MSEP").lines]
    outputs["pcr test error"] = pcv.costs.mse(y.iloc[test], fit.predict(x.iloc[test], ncomp=5))
    fit = pcv.pcr("y ~ x", scale=True, ncomp=5)
    outputs["final pcr"], outputs["final pcr names"] = fit.summary(), fit.coef().index
    fit = pcv.plsr("Salary ~ .", Hitters, rows=train, scale=True, validation="CV", seed=1)
    outputs["training pls"] = fit.summary()
    outputs["pls test error"] = pcv.costs.mse(y.iloc[test], fit.predict(x.iloc[test], ncomp=1))
    outputs["final pls"] = pcv.plsr("Salary ~ .", Hitters, scale=True, ncomp=1).summary()
    return outputs


@pytest.fixture(scope="module")
def outputs():
    yield describe_data() | select_subsets() | fit_penalized_models() | fit_component_models()
    pyplot.close("all")


@pytest.mark.parametrize("name", RECORDED)
def test_output_matches_r(outputs, name):
    assert_output_matches(outputs[name], RECORDED[name])
