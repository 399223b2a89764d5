"""cross_validate and validation_set, on learners and on fits."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import GammaRegressor, LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pyboot_cv as pcv
from tests.helpers import assert_close

FOLDS = np.arange(234) % 6


def test_estimator_is_cloned_and_receives_fold_design(cars):
    estimator, formula = LinearRegression(), "hwy ~ ns(displ, 3) + drv"
    result = pcv.cross_validate(cars, pcv.Learner(formula, estimator), folds=FOLDS)
    assert_close(result.predictions, pcv.cv_glm(cars, pcv.lm(formula, cars), folds=FOLDS).predictions)
    assert (result.cost, hasattr(estimator, "coef_")) == ("mse", False)


@pytest.mark.parametrize(
    "recode",
    [
        lambda s: s,
        lambda s: s.astype("category"),
        lambda s: s.map({"4": 4, "f": 7, "r": 9}),
        lambda s: s.map({"4": 4, "f": 7, "r": 9}).astype("category"),
        lambda s: s == "f",
    ],
)
def test_classes_are_scored_by_misclassification(cars, recode):
    cars["drv"], estimator = recode(cars["drv"]), KNeighborsClassifier(5)
    result = pcv.cross_validate(cars, pcv.Learner("drv ~ displ + hwy", estimator), folds=FOLDS)
    expected = cross_val_predict(
        estimator, cars[["displ", "hwy"]].to_numpy(), np.asarray(cars["drv"]), cv=PredefinedSplit(FOLDS)
    )
    assert list(result.predictions) == list(expected)
    assert_close(result.error, np.mean(expected != cars["drv"]))


@pytest.mark.parametrize("cost", [None, pcv.costs.log_loss, pcv.costs.mse])
@pytest.mark.parametrize("labels", [("no", "yes"), (0, 1), (False, True)])
def test_probability_cost_receives_classifier_probabilities(cars, cost, labels):
    cars["y"] = np.where(cars.drv == "f", labels[1], labels[0])
    learner = pcv.Learner("y ~ displ", LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12))
    errors = [
        pcv.cross_validate(cars, model, cost=cost, folds=FOLDS).error
        for model in (learner, pcv.glm("y ~ displ", "binomial", cars))
    ]
    assert_close(*errors, 1e-7)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), make_pipeline(KNeighborsClassifier(4))),
        make_pipeline("passthrough", ExtraTreesClassifier(2, random_state=0)),
        RandomForestClassifier(2, random_state=0),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.2),
    ],
)
def test_labels_match_estimator_predict_on_tied_votes(cars, estimator):
    result = pcv.cross_validate(cars, pcv.Learner("year ~ displ + hwy", estimator), folds=FOLDS)
    expected = cross_val_predict(estimator, cars[["displ", "hwy"]].to_numpy(), cars.year, cv=PredefinedSplit(FOLDS))
    assert list(result.predictions) == list(expected)


def test_function_returns_event_probability(cars):
    cars["y"] = np.where(cars.drv == "r", "rear", "other")
    result = pcv.cross_validate(
        cars, pcv.Learner("y ~ displ", lambda X, y, new: np.full(len(new), np.mean(y == "rear"))), 6
    )
    assert_close(result.error, 25 / 234)


def test_numeric_labels_are_not_read_as_probabilities(cars):
    cars["y"] = pd.Categorical((cars.drv == "r") * 1, [1, 0])
    assert_close(pcv.cross_validate(cars, pcv.Learner("y ~ displ", lambda X, y, new: 0.0 * new), 6).error, 25 / 234)


def test_wrapped_classifier_defaults_to_misclassification(cars):
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [3]}, cv=2)
    assert pcv.cross_validate(cars, pcv.Learner("I(cyl %/% 2) ~ displ", search), 2).cost == "misclassification"


def test_learner_captures_loop_variable_at_construction(cars):
    learners = []
    for degree in (1, 3):  # noqa: B007
        learners.append(pcv.Learner("hwy ~ poly(displ, degree)", lambda X, y, new: np.full(len(new), X.shape[1])))
    assert [pcv.cross_validate(cars, learner).predictions.iloc[0] for learner in learners] == [1, 3]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_learner_exception_reports_fold_and_traceback(cars, n_jobs):
    def divide_by_zero(X, y, new):
        return np.zeros(len(new)) + 1 // (len(new) - 3)

    with pytest.raises(pcv.PybootError, match="Fold b: the learner raised ZeroDivisionError") as caught:
        pcv.cross_validate(
            cars, pcv.Learner("hwy ~ displ", divide_by_zero), folds=["b"] * 3 + ["a"] * 231, n_jobs=n_jobs
        )
    assert "divide_by_zero" in str(caught.getrepr(style="native"))


@pytest.mark.parametrize(
    ("formula", "method", "message"),
    [
        ("hwy ~ displ", lambda X, y, new: y, r"shape \(195,\) for 39 rows"),
        ("hwy ~ displ", lambda X, y, new: None, "returned None"),
        ("hwy ~ displ", lambda X, y, new: new * np.nan, "missing predictions"),
        ("drv ~ displ", lambda X, y, new: np.ones(len(new)), "labels are '4', 'f', 'r'"),
        ("hwy ~ displ", LinearRegression, "with the parentheses"),
    ],
)
def test_invalid_learner_raises(cars, formula, method, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.cross_validate(cars, pcv.Learner(formula, method), folds=FOLDS)


def test_validation_split_replays_from_train_mask(cars):
    result = pcv.validation_set(cars, pcv.lm("hwy ~ displ", cars), 0.6)
    held_out = cars[~result.train]
    assert_close(
        result.predictions, np.polyval(np.polyfit(cars.displ[result.train], cars.hwy[result.train], 1), held_out.displ)
    )
    assert (result.train.sum(), list(result.predictions.index)) == (140, list(held_out.index))
    assert_close(
        pcv.validation_set(cars, pcv.Learner("hwy ~ displ", LinearRegression()), result.train).error, result.error
    )


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (0.001, "none of the 234 rows to train on"),
        ([True] * 234, "to hold out"),
        (100, "proportion"),
        (np.arange(100), "np.isin"),
    ],
)
def test_invalid_validation_split_raises(cars, train, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.validation_set(cars, pcv.lm("hwy ~ displ", cars), train)


def test_validation_split_requires_levels_only_in_training_rows(cars):
    fit, is_singleton = pcv.lm("hwy ~ fl", cars), (cars.fl == "c").to_numpy()
    assert len(pcv.validation_set(cars, fit, is_singleton | (FOLDS > 0)).predictions) == 39
    with pytest.raises(pcv.PybootError, match="The validation split holds out every row where fl is 'c'"):
        pcv.validation_set(cars, fit, ~is_singleton)


def test_two_valued_numeric_response_is_not_read_as_classes(cars):
    cars["paid"] = 50 * (cars.cyl == 8)
    expected = np.mean((cars.paid - 0.25) ** 2)

    def compute_error(formula, method):
        return pcv.cross_validate(cars, pcv.Learner(formula, method), folds=FOLDS).error

    def predict_quarter(x, y, new):
        return np.full(len(new), 0.25)

    assert_close(compute_error("paid ~ displ", DummyRegressor(strategy="constant", constant=0.25)), expected)
    assert_close(compute_error("I(paid) ~ displ", predict_quarter), expected)
    with pytest.raises(pcv.PybootError, match=r"I\(paid\) for amounts, or factor\(paid\) for classes"):
        compute_error("paid ~ displ", predict_quarter)


class SquareTransformer(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X**2


class UserDefinedClassifier:
    def fit(self, X, y):
        self.model = LogisticRegression().fit(X**2, y)

    def predict(self, X):
        return self.model.predict(X**2)

    def predict_proba(self, X):
        return self.model.predict_proba(X**2)


@pytest.mark.parametrize(
    "classifier", [UserDefinedClassifier(), make_pipeline(SquareTransformer(), "passthrough", LogisticRegression())]
)
@pytest.mark.parametrize("codes", [(0, 1), (1, 2), ("back", "Front")])
def test_user_defined_estimators_provide_probabilities(cars, classifier, codes):
    is_front, split = cars.drv == "f", PredefinedSplit(FOLDS)
    probabilities = cross_val_predict(
        LogisticRegression(), cars[["displ"]] ** 2, is_front, cv=split, method="predict_proba"
    )
    cars["y"] = np.where(is_front, codes[1], codes[0])
    result = pcv.cross_validate(cars, pcv.Learner("y ~ displ", classifier), cost=pcv.costs.mse, folds=FOLDS)
    assert_close(result.error, np.mean((is_front - probabilities[:, 1]) ** 2))


@pytest.mark.parametrize("formula", ["drv ~ displ + hwy", "factor(code) ~ displ + hwy", "code ~ displ + hwy"])
def test_probabilities_and_log_loss_of_three_classes(cars, formula):
    cars["code"] = cars.drv.map({"4": 2, "f": 10, "r": 30}).astype(int)
    estimator, split = GaussianNB(priors=[0.7, 0.2, 0.1]), PredefinedSplit(FOLDS)
    expected = cross_val_predict(estimator, cars[["displ", "hwy"]], cars.code, cv=split, method="predict_proba")
    result = pcv.cross_validate(cars, pcv.Learner(formula, estimator), cost=pcv.costs.log_loss, folds=FOLDS)
    assert_close(result.probabilities, expected)
    assert_close(result.error, log_loss(cars.code, expected))
    assert list(result.predictions) == list(result.probabilities.idxmax(axis=1))


@pytest.mark.parametrize(
    ("family", "estimator"),
    [
        ("gaussian", make_pipeline(StandardScaler(), LinearRegression())),
        ("poisson", PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)),
        (pcv.families.Gamma("log"), GammaRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)),
    ],
)
def test_estimator_with_weights_and_offset_equals_glm(cars, family, estimator):
    formula = "hwy ~ displ + offset(log(cty))"
    models = [
        pcv.Learner(formula, estimator, weights="cyl", family=family),
        pcv.glm(formula, family, cars, weights="cyl", epsilon=1e-13),
    ]
    assert_close(
        *(pcv.cross_validate(cars, model, cost=pcv.costs.deviance, folds=FOLDS).error for model in models), 1e-7
    )


def test_function_gets_weights_and_offsets_by_keyword(cars):
    def predict_mean(X, y, new_X, weights, offset, new_offset):
        return np.average(y - offset, weights=weights) + new_offset

    models = (
        pcv.Learner("hwy ~ displ", predict_mean, weights=cars.cyl, offset="cty"),
        pcv.lm("hwy ~ offset(cty)", cars, weights="cyl"),
    )
    assert_close(*(pcv.cross_validate(cars, model, folds=FOLDS).predictions for model in models))


@pytest.mark.parametrize("family", [None, "binomial", pcv.families.negative_binomial(2)])
def test_estimator_offset_requires_family_that_defines_it(cars, family):
    with pytest.raises(pcv.PybootError, match="family must say how to apply it"):
        pcv.cross_validate(cars, pcv.Learner("hwy ~ displ + offset(cty)", LinearRegression(), family=family), 6)


def test_weights_reach_pipeline_under_metadata_routing(cars):
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            LinearRegression().set_fit_request(sample_weight=True),
        )
        result = pcv.cross_validate(cars, pcv.Learner("hwy ~ displ", pipeline, weights="cyl"), folds=FOLDS)
    expected = pcv.cross_validate(cars, pcv.lm("hwy ~ displ", cars, weights="cyl"), folds=FOLDS)
    assert_close(result.predictions, expected.predictions)


@pytest.mark.parametrize("response", ["drv", "year", "origin"])
def test_function_returns_class_probabilities_by_label(cars, response):
    def predict_reversed_columns(X, y, new):
        classifier = GaussianNB().fit(X, np.asarray(y))
        return pd.DataFrame(classifier.predict_proba(new), columns=classifier.classes_).iloc[:, ::-1]

    data = cars.assign(origin=np.resize([10, 2, 5, 2, 10], len(cars)))
    learner = pcv.Learner(f"{response} ~ displ + hwy", predict_reversed_columns)
    result = pcv.cross_validate(data, learner, folds=FOLDS, cost=pcv.costs.log_loss)
    X, y = data[["displ", "hwy"]], np.asarray(data[response])
    expected = cross_val_predict(GaussianNB(), X, y, cv=PredefinedSplit(FOLDS), method="predict_proba")
    assert_close(result.probabilities.to_numpy(), expected)
    assert_close(result.error, log_loss(y, expected))


@pytest.mark.parametrize(
    ("columns", "value", "message"),
    [(["4", "f"], 0.9, "sum to 1"), (["f", "f"], 0.5, "a column for each class"), ([0, 1], 0.5, "has the classes")],
)
def test_invalid_probability_table_raises(cars, columns, value, message):
    learner = pcv.Learner("drv ~ displ", lambda X, y, new: pd.DataFrame(value, range(len(new)), columns))
    with pytest.raises(pcv.PybootError, match=message):
        pcv.cross_validate(cars, learner, folds=FOLDS)
