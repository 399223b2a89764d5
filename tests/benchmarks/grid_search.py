"""train beside caret's."""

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

STANDARDIZE = ["center", "scale"]


def benchmark_grid_search():
    table = BenchmarkTable("Tuning with `train`", ["Work", "R", "pyboot_cv", "Ratio"])

    def measure(name, data, formula, method, control, **arguments):
        def run_python(_):
            fit = pcv.train(formula, data, method, tr_control=pcv.train_control(**control), seed=1, **arguments)
            return fit.results[fit.metric]

        # The first calls load each language's solver.
        run_python(None)
        python_seconds, python_result = measure_seconds(run_python)
        r_seconds, r_result = measure_r_seconds(
            f"library(caret); lapply(getModelInfo('{method}', FALSE)[[1]]$library, loadNamespace)",
            f"""
            set.seed(1)
            call <- list({formula}, data = data, method = '{method}', trControl = do.call(trainControl, control))
            fit <- do.call(train, c(call, arguments))
            fit$results[[fit$metric]]
            """,
            data=data,
            control=control,
            arguments=arguments,
        )
        assert_agreement(python_result, r_result)
        durations = map(format_duration, (r_seconds, python_seconds))
        table.print_row(f"{method}, {name}", *durations, format_ratio(r_seconds / python_seconds))

    default, auto = pcv.load_dataset("Default"), pcv.load_dataset("Auto").drop(columns="name")
    hitters, ten_folds = pcv.load_dataset("Hitters").dropna(), {"method": "cv"}
    measure("Default, 10 folds 5 times", default, "default ~ .", "glm", {"method": "repeatedcv", "repeats": 5})
    measure("Default, 25 bootstrap resamples", default, "default ~ .", "glm", {"method": "boot"})
    measure("Auto, leave-one-out", auto, "mpg ~ .", "lm", {"method": "LOOCV"})
    measure("Auto, 10 folds, 10 values of k", auto, "mpg ~ .", "knn", ten_folds, tuneLength=10, preProcess=STANDARDIZE)
    measure("Default, 10 folds, 3 values of k", default, "default ~ .", "knn", ten_folds, preProcess=STANDARDIZE)
    measure("3,000 x 30, 10 folds, 3 values of k", simulate_data(3_000, 30, "gaussian"), "y ~ .", "knn", ten_folds)
    measure("Hitters, 10 folds, 10 x 10 grid", hitters, "Salary ~ .", "glmnet", ten_folds, tuneLength=10)
    measure("Default, 10 folds, 3 x 3 grid", default, "default ~ .", "glmnet", ten_folds)
    measure("Hitters, 10 folds", hitters, "Salary ~ .", "pls", ten_folds, tuneLength=18, preProcess=STANDARDIZE)
    measure("Hitters, 10 folds", hitters, "Salary ~ .", "leapSeq", ten_folds, tuneLength=17)
