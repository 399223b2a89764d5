"""lda, qda, naive_bayes and the assessment functions, beside R's. It needs e1071, caret, pROC and car."""

import numpy as np
import pandas as pd

import pyboot_cv as pcv
from tests.benchmarks.harness import (
    BenchmarkTable,
    assert_agreement,
    format_duration,
    format_ratio,
    measure_r_seconds,
    measure_seconds,
    simulate_data,
)

# Each classifier's function in R, and the R code for its posterior of the rows ``new``.
R_CLASSIFIERS = {
    pcv.lda: ("MASS::lda", "predict(fit, new)$posterior"),
    pcv.qda: ("MASS::qda", "predict(fit, new)$posterior"),
    pcv.naive_bayes: ("e1071::naiveBayes", "predict(fit, new, type = 'raw')"),
}


def benchmark_classifiers():
    table = BenchmarkTable("Classifiers and their assessment", ["Work", "R", "pyboot_cv", "Ratio"])

    def measure(work, run, code, setup="", **values):
        python_seconds, actual = measure_seconds(lambda _: run())
        r_seconds, expected = measure_r_seconds(setup, code, **values)
        assert_agreement(actual, expected, 1e-6)
        table.print_row(
            work, format_duration(r_seconds), format_duration(python_seconds), format_ratio(r_seconds / python_seconds)
        )

    def measure_classifier(fit_model, data_name, data, formula):
        function, posterior_code = R_CLASSIFIERS[fit_model]
        name, setup = f"`{fit_model.__name__}`, {data_name}", f"library({function.partition(':')[0]})"
        measure(
            f"{name}: fit and predict",
            lambda: fit_model(formula, data).predict(data, "posterior").iloc[:, 0],
            f"fit <- {function}({formula}, data); new <- data; unname({posterior_code}[, 1])",
            setup,
            data=data,
        )
        folds, fit = np.arange(len(data)) % 10, fit_model(formula, data)
        measure(
            f"{name}: 10-fold",
            lambda: pcv.cross_validate(data, fit, folds=folds).probabilities.iloc[:, 0],
            f"""unsplit(lapply(0:9, function(k) {{
                fit <- {function}({formula}, data[folds != k, ]); new <- data[folds == k, ]; {posterior_code}[, 1]
            }}), folds)""",
            setup,
            data=data,
            folds=folds,
        )
        if fit_model is not pcv.naive_bayes:
            measure(
                f"{name}: `cv=True`",
                lambda: fit_model(formula, data, cv=True).posterior.iloc[:, 0],
                f"unname({function}({formula}, data, CV = TRUE)$posterior[, 1])",
                setup,
                data=data,
            )

    large = simulate_data(50_000, 20, "gaussian")
    large["y"] = pd.qcut(large["y"], 4, list("abcd")).cat.as_unordered()
    default = pcv.load_dataset("Default")
    for fit_model in R_CLASSIFIERS:
        measure_classifier(fit_model, "Smarket", pcv.load_dataset("Smarket"), "Direction ~ Lag1 + Lag2")
        measure_classifier(fit_model, "Default", default, "default ~ .")
    for fit_model in (pcv.lda, pcv.qda):
        measure_classifier(fit_model, "50,000 x 20", large, "y ~ .")

    fit, y = pcv.glm("default ~ .", "binomial", default), default["default"]
    score = fit.fitted_values
    predicted = pd.Series(pd.Categorical.from_codes(1 * (score > 0.3), y.cat.categories))
    measure(
        "`confusion_matrix`, Default",
        lambda: pcv.confusion_matrix(predicted, y).overall,
        "unname(caret::confusionMatrix(data$predicted, data$y)$overall)",
        "loadNamespace('caret')",
        data=pd.DataFrame({"predicted": predicted, "y": y}),
    )
    measure(
        "`roc` and its interval, Default",
        lambda: pcv.roc(y, score).confint(),
        "as.numeric(pROC::ci.auc(pROC::roc(data$y, data$score, quiet = TRUE)))[-2]",
        "loadNamespace('pROC')",
        data=pd.DataFrame({"score": score, "y": y}),
    )
    setup = "loadNamespace('car'); fit <- glm(default ~ ., binomial, data)"
    measure("`vif`, Default", lambda: pcv.vif(fit), "unname(car::vif(fit))", setup, data=default)
