"""The contract that every model type meets: it runs through the engine, and equals an explicit loop over the folds."""

import pickle
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge

import pyboot_cv as pcv
from tests.helpers import assert_close

DATA = pcv.load_dataset("Auto").iloc[::2].assign(american=lambda rows: np.where(rows.origin == 1, "yes", "no"))
FOLDS = np.arange(len(DATA)) % 4


class ModelType(NamedTuple):
    """``fit`` takes training rows. ``predict`` takes its result and new rows, and returns means."""

    fit: Any
    predict: Any = lambda fit, rows: fit.predict(rows)
    response: str = "mpg"


def predict_response(fit, rows):
    return fit.predict(rows, type="response")


def predict_event_probability(fit, rows):
    return fit.predict(rows, type="posterior")["yes"]


MODEL_TYPES = {
    "lm": ModelType(partial(pcv.lm, "mpg ~ ns(weight, 3)")),
    "glm": ModelType(partial(pcv.glm, "american ~ weight", "binomial"), predict_response, "american"),
    "lda": ModelType(partial(pcv.lda, "american ~ weight + year"), predict_event_probability, "american"),
    "qda": ModelType(partial(pcv.qda, "american ~ weight + year"), predict_event_probability, "american"),
    "naive_bayes": ModelType(
        partial(pcv.naive_bayes, "american ~ weight + year"), predict_event_probability, "american"
    ),
    "gam": ModelType(lambda rows: pcv.gam("mpg ~ s(weight) + lo(year, span = 0.8)", data=rows)),
    # The clipping keeps held-out rows within the training range, where predict has a value.
    "loess": ModelType(partial(pcv.loess, "mpg ~ pmin(pmax(weight, 2000), 4400)")),
    "glmnet": ModelType(partial(pcv.glmnet, "mpg ~ ns(weight, 3) + year", lambda_=0.1)),
    "cv_glmnet": ModelType(lambda rows: pcv.cv_glmnet("mpg ~ weight + year", rows, foldid=rows.year % 3)),
    "pcr": ModelType(partial(pcv.pcr, "mpg ~ ns(weight, 3)", ncomp=2), lambda fit, rows: fit.predict(rows, 2)),
    "plsr": ModelType(partial(pcv.plsr, "mpg ~ ns(weight, 3)", ncomp=2), lambda fit, rows: fit.predict(rows, 2)),
    # A grid of one row makes the predictions independent of the inner resamples.
    "train": ModelType(partial(pcv.train, "mpg ~ ns(weight, 3)", method="lm", tr_control=pcv.train_control("cv", 2))),
    "statsmodels": ModelType(lambda rows: smf.ols("mpg ~ weight", rows).fit()),
}


def compute_expected_predictions(model_type):
    parts = [model_type.predict(model_type.fit(DATA[fold != FOLDS]), DATA[fold == FOLDS]) for fold in range(4)]
    return pd.concat(parts).loc[DATA.index]


@pytest.mark.parametrize("name", MODEL_TYPES)
@pytest.mark.parametrize("is_procedure", [False, True])
def test_model_type_equals_explicit_loop(name, is_procedure):
    model_type = MODEL_TYPES[name]
    model = pcv.Procedure(model_type.fit, model_type.response) if is_procedure else model_type.fit(DATA)
    expected = compute_expected_predictions(model_type)
    expected_error = pcv.costs.mse(DATA[model_type.response], expected)
    results = [
        pcv.cv_glm(DATA, model, folds=FOLDS),
        pcv.cross_validate(DATA, model, cost=pcv.costs.mse, folds=FOLDS),
        pcv.compare(DATA, {name: model}, cost=pcv.costs.mse, folds=FOLDS).results[name],
    ]
    for result in pickle.loads(pickle.dumps(results)):
        assert_close(result.predictions, expected)
        assert_close(result.error, expected_error)


@pytest.mark.parametrize("name", MODEL_TYPES)
def test_model_type_rejects_other_data(name):
    with pytest.raises(pcv.PybootError, match="not the data that was fitted"):
        pcv.cross_validate(DATA.assign(weight=DATA.weight + 1), MODEL_TYPES[name].fit(DATA), folds=FOLDS)


def test_learner_equals_explicit_loop():
    model_type = ModelType(
        lambda rows: Ridge().fit(rows[["weight"]], rows.mpg),
        lambda fit, rows: pd.Series(fit.predict(rows[["weight"]]), rows.index),
    )
    learner = pcv.Learner("mpg ~ weight", Ridge())
    for result in (
        pcv.cross_validate(DATA, learner, folds=FOLDS),
        pcv.compare(DATA, {1: learner}, folds=FOLDS).results[1],
    ):
        assert_close(result.predictions, compute_expected_predictions(model_type))
