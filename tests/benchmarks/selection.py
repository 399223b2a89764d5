"""step, its cross-validation and regsubsets, beside R's."""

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
    run_r,
    simulate_data,
)

BIRTHWT = "age + lwt + factor(race) + smoke + ptl + ht + ui + ftv"


def benchmark_selection():
    table = BenchmarkTable("Choosing a model", ["Work", "R", "pyboot_cv", "Ratio"])

    def measure(work, run_python, setup, code, **values):
        python_seconds, result = measure_seconds(lambda _: run_python())
        r_seconds, r_result = measure_r_seconds(setup, code, **values)
        assert_agreement(result, r_result)
        table.print_row(
            work, format_duration(r_seconds), format_duration(python_seconds), format_ratio(r_seconds / python_seconds)
        )

    def measure_step(name, data, formula, logistic):
        def fit(rows):
            return pcv.glm(formula, "binomial", rows) if logistic else pcv.lm(formula, rows)

        r_fit_code = f"glm({formula}, binomial, rows)" if logistic else f"lm({formula}, rows)"
        name += ", logit" if logistic else ", `lm`"
        full_fit = fit(data)
        measure(
            f"`step`, {name}",
            lambda: pcv.step(full_fit, trace=False).coefficients,
            f"full <- {r_fit_code}",
            "coef(step(full, trace = 0))",
            rows=data,
        )
        folds, response = np.arange(len(data)) % 10, formula.split()[0]
        procedure = pcv.Procedure(lambda rows: pcv.step(fit(rows), trace=False), response)
        measure(
            f"10-fold cross-validation of `step`, {name}",
            lambda: pcv.cross_validate(data, procedure, cost=pcv.costs.mse, folds=folds).error,
            "",
            f"""
            held_out <- unsplit(lapply(0:9, function(k) {{
                rows <- data[folds != k, ]
                predict(step({r_fit_code}, trace = 0), data[folds == k, ], type = "response")
            }}), folds)
            mean((data${response} - held_out)^2)
            """,
            data=data,
            folds=folds,
        )

    def measure_regsubsets(name, data, formula, nvmax, method="exhaustive"):
        measure(
            f"`regsubsets`, {method}, {name}",
            lambda: pcv.regsubsets(formula, data, nvmax, method).summary().rss,
            "library(leaps)",
            f"summary(regsubsets({formula}, data, nvmax = {nvmax}, method = '{method}'))$rss",
            data=data,
        )

    birthwt = pd.DataFrame(run_r("MASS::birthwt"))
    measure_step("birthwt", birthwt, f"bwt ~ {BIRTHWT}", logistic=False)
    measure_step("birthwt", birthwt, f"low ~ {BIRTHWT}", logistic=True)
    measure_step("5,000 x 30", simulate_data(5_000, 30, "gaussian"), "y ~ .", logistic=False)
    measure_step("5,000 x 30", simulate_data(5_000, 30, "binomial"), "y ~ .", logistic=True)
    measure_regsubsets("Hitters, 19 columns", pcv.load_dataset("Hitters"), "Salary ~ .", 19)
    measure_regsubsets("Boston, 36 columns", pcv.load_dataset("Boston"), "medv ~ (. - zn - chas - indus - rad)^2", 36)
    measure_regsubsets("5,000 x 200", simulate_data(5_000, 200, "gaussian"), "y ~ .", 50, "forward")
