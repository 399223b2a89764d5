"""scikit-learn's estimators, and any other object that has their ``fit`` and ``predict``."""

import sys
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
lazy from sklearn import get_config
lazy from sklearn.base import clone

from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_truncated_list


class Estimator(Protocol):
    """The methods of scikit-learn's estimator interface that cross-validation calls."""

    def fit(self, X: Any, y: Any) -> Any:
        """Fit the estimator in place."""

    def predict(self, X: Any) -> Any:
        """Predict the rows of ``X``."""


def is_estimator(method: Any) -> bool:
    """Return whether ``method`` is an instance with ``fit`` and ``predict``."""
    # A stacking estimator hides its predict until it is fitted.
    has_predict = hasattr(method, "predict") or hasattr(type(method), "predict")
    return hasattr(method, "fit") and has_predict and not isinstance(method, type)


def _has_estimator_type(method: Any, estimator_type: str) -> bool:
    # If scikit-learn has not been imported, method is not one of its estimators.
    base = sys.modules.get("sklearn.base")
    return base is not None and isinstance(method, base.BaseEstimator) and getattr(base, f"is_{estimator_type}")(method)


def is_classifier(method: Any) -> bool:
    """Return whether ``method`` declares itself a classifier, or has class probabilities or scores."""
    has_class_scores = hasattr(method, "predict_proba") or hasattr(method, "decision_function")
    return _has_estimator_type(method, "classifier") or (has_class_scores and not is_regressor(method))


def is_regressor(method: Any) -> bool:
    """Return whether ``method`` is one of scikit-learn's regressors."""
    return _has_estimator_type(method, "regressor")


def _is_pipeline(estimator: Any) -> bool:
    """Return whether this is scikit-learn's own Pipeline. A subclass may route its calls differently."""
    module = sys.modules.get("sklearn.pipeline")
    return module is not None and type(estimator) is module.Pipeline


def _list_active_steps(pipeline: Any) -> list[Any]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def fit_clone(estimator: Estimator, x: Any, y: Any, weights: Floats | None = None) -> Estimator:
    """Fit a clone of ``estimator``. In a pipeline, ``weights`` go to the final step."""
    fitted = clone(estimator, safe=False)
    keyword, step = "sample_weight", fitted
    # With metadata routing, each step requests the weights itself.
    while _is_pipeline(step) and not get_config()["enable_metadata_routing"]:
        name, step = step.steps[-1]
        keyword = keyword.replace("sample_weight", f"{name}__sample_weight")
    fitted.fit(x, np.asarray(y), **({} if weights is None else {keyword: weights}))
    return fitted


def select_fitted_columns(fitted: Any, table: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that the user's code fitted an estimator to, in that order."""
    # A pipeline reports the columns of its first step, even if that is "passthrough".
    while _is_pipeline(fitted):
        fitted = _list_active_steps(fitted)[0]
    names = getattr(fitted, "feature_names_in_", None)
    if names is not None:
        return table[list(names)] if set(names) <= set(table.columns) else table
    if hasattr(fitted, "n_features_in_") and table.shape[1] > 1:
        raise PybootError(
            f"The procedure's estimator was fitted without column names, so it does not record which of "
            f"{format_truncated_list(table.columns)} it takes, or in what order. Fit it to a DataFrame, "
            f"as in fit(rows[columns], y), "
            "or return a function: lambda new: estimator.predict(new[columns].to_numpy())"
        )
    return table


class ClassifierOutput(NamedTuple):
    """A classifier's labels, with its probabilities or, if it has none, its decision function."""

    labels: Any
    probabilities: Floats | None
    scores: Floats | None


def predict_classes(classifier: Any, x: Any) -> ClassifierOutput:
    """Call all of a classifier's prediction methods. A pipeline transforms ``x`` only once."""
    while _is_pipeline(classifier):
        *transformers, classifier = _list_active_steps(classifier)
        for transformer in transformers:
            x = transformer.transform(x)
    labels = classifier.predict(x)
    if hasattr(classifier, "predict_proba"):
        return ClassifierOutput(labels, classifier.predict_proba(x), None)
    return ClassifierOutput(
        labels, None, classifier.decision_function(x) if hasattr(classifier, "decision_function") else None
    )
