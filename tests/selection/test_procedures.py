"""Cross-validating a selection, against the loop that one writes in R. These are the lessons' computations."""

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close


@pytest.mark.parametrize(
    ("name", "response", "r_code", "fit", "scope"),
    [
        (
            "Hitters",
            "log(Salary)",
            "lm(log(Salary) ~ AtBat + Hits + Walks + Years + CRuns + PutOuts, rows)",
            lambda rows: pcv.lm("log(Salary) ~ AtBat + Hits + Walks + Years + CRuns + PutOuts", rows),
            "~ .^2",
        ),
        (
            "Carseats",
            "US",
            "glm(US ~ Sales + ShelveLoc + ns(Age, 2), binomial, rows)",
            lambda rows: pcv.glm("US ~ Sales + ShelveLoc + ns(Age, 2)", "binomial", rows),
            "~ . + Price + Urban",
        ),
    ],
)
def test_cross_validated_step_matches_r(R, name, response, r_code, fit, scope):
    data = pcv.load_dataset(name).dropna()
    folds = pcv.make_folds(len(data), 10, seed=1)
    predictions, selected = R(
        f"""
        library(splines)
        fits <- lapply(1:10, function(k) {{ rows <- data[folds != k, ]; step({r_code}, {scope}, trace = 0) }})
        held_out <- lapply(1:10, function(k) predict(fits[[k]], data[folds == k, ], type = "response"))
        list(unsplit(held_out, folds), lapply(fits, function(fit) as.list(coef(fit))))
        """,
        data=data,
        folds=folds,
    )
    procedure = pcv.Procedure(lambda rows: pcv.step(fit(rows), scope, trace=False), response)
    result = pcv.cross_validate(data, procedure, folds=folds)
    assert_close(result.predictions, predictions)
    for fold, r_result in enumerate(selected, 1):
        python_result = result.coefficients.loc[fold].dropna()
        assert_close(np.sort(python_result), np.sort(np.ravel(list(r_result.values()))))


def test_cross_validated_regsubsets_matches_r(R):
    hitters = pcv.load_dataset("Hitters").dropna()
    validation, by_fold = R(
        """
        errors <- function(train) {
            found <- leaps::regsubsets(Salary ~ ., data[train, ], nvmax = 19)
            x <- model.matrix(Salary ~ ., data[!train, ])
            sapply(1:19, function(size) {
                b <- coef(found, size)
                mean((data$Salary[!train] - x[, names(b)] %*% b)^2)
            })
        }
        set.seed(1)
        validation <- errors(sample(c(TRUE, FALSE), nrow(data), replace = TRUE))
        set.seed(1)
        folds <- sample(rep(1:10, length = nrow(data)))
        list(validation, sapply(1:10, function(k) errors(folds != k)))
        """,
        data=hitters,
    )
    pcv.set_seed(1)
    train = pcv.sample([True, False], len(hitters), replace=True)
    half, test = pcv.regsubsets("Salary ~ .", hitters[train], nvmax=19), hitters[~train]
    assert_close([pcv.costs.mse(test["Salary"], half.predict(test, size)) for size in range(1, 20)], validation)

    pcv.set_seed(1)
    folds = pcv.sample([1 + row % 10 for row in range(len(hitters))])
    procedure = pcv.Procedure(lambda rows: pcv.regsubsets("Salary ~ .", rows, nvmax=10).best(10), "Salary")
    result = pcv.cross_validate(hitters, procedure, folds=folds)
    assert_close(result.fold_costs, by_fold[9])
    pd.testing.assert_series_equal(result.coefficients.count(axis=1), pd.Series(11, result.fold_costs.index))
