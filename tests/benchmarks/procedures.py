"""Repeated folds and scikit-learn's estimators, beside scikit-learn's ``cross_validate`` on the same splits."""

from sklearn import model_selection
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import pyboot_cv as pcv
from tests.benchmarks.harness import BenchmarkTable, assert_agreement, format_duration, format_ratio, measure_seconds

SCORING = {"mse": "neg_mean_squared_error", "misclassification": "accuracy"}


def measure_against_scikit_learn(table, name, run_python, estimator, x, y, splitter, rtol):
    python_seconds, result = measure_seconds(lambda _: run_python())
    scoring = SCORING[result.cost]
    peer_seconds, peer_result = measure_seconds(
        lambda _: model_selection.cross_validate(estimator, x, y, cv=splitter, scoring=scoring)
    )
    assert_agreement(result.fold_costs, (scoring == "accuracy") - peer_result["test_score"], rtol)
    table.print_row(
        name,
        format_duration(peer_seconds),
        format_duration(python_seconds),
        format_ratio(peer_seconds / python_seconds),
    )


def benchmark_procedures():
    table = BenchmarkTable("Beside scikit-learn's cross_validate", ["Work", "scikit-learn", "pyboot_cv", "Ratio"])
    auto, weekly, default, wage = map(pcv.load_dataset, ["Auto", "Weekly", "Default", "Wage"])
    repeated = model_selection.RepeatedKFold(n_splits=10, n_repeats=10, random_state=0)
    logit = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10)
    for name, data, formula, family, estimator in [
        ("Linear, Auto", auto, "mpg ~ horsepower + weight + year", "gaussian", LinearRegression()),
        ("Logit, Weekly", weekly, "Direction ~ Lag1 + Lag2 + Lag3 + Volume", "binomial", logit),
        ("Logit, Default", default, "default ~ balance + income + student", "binomial", logit),
    ]:
        fit = pcv.glm(formula, family, data)

        def run_python(data=data, formula=formula, family=family):
            return pcv.cross_validate(data, pcv.glm(formula, family, data), folds=repeated)

        x, y = fit.model_matrix().to_numpy()[:, 1:], fit.y.to_numpy()
        measure_against_scikit_learn(table, f"{name}, 10 folds 10 times", run_python, estimator, x, y, repeated, 1e-8)

    ten_folds = model_selection.KFold(10, shuffle=True, random_state=0)
    preprocessor = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
    )
    numeric_default = default.drop(columns="student")
    for name, data, response, estimator in [
        ("ridge, Auto", auto.drop(columns="name"), "mpg", Ridge()),
        ("ridge pipeline, Wage", wage.drop(columns="logwage"), "wage", make_pipeline(preprocessor, Ridge())),
        ("logit pipeline, Default", default, "default", make_pipeline(preprocessor, LogisticRegression())),
        ("neighbours, Default", numeric_default, "default", KNeighborsClassifier()),
        ("forest, Weekly", weekly.drop(columns="Today"), "Direction", RandomForestClassifier(30, random_state=0)),
    ]:

        def run_python(data=data, procedure=pcv.Procedure(estimator, response)):  # noqa: B008
            return pcv.cross_validate(data, procedure, folds=ten_folds)

        x, y = data.drop(columns=response), data[response]
        measure_against_scikit_learn(
            table, f"`Procedure`: {name}, 10 folds", run_python, estimator, x, y, ten_folds, 1e-8
        )
