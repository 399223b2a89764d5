"""gam and loess, beside R's."""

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

WAGE = "wage ~ s(year, 4) + s(age, 5) + education"
# gam looks the na.action option up by name.
SETUP = "suppressPackageStartupMessages(library(gam)); options(na.action = 'na.omit')"


def benchmark_smoothing():
    table = BenchmarkTable("gam and loess", ["Work", "R", "pyboot_cv", "Ratio"])

    def measure(work, run_python, r_code, data, r_setup=""):
        python_seconds, python_result = measure_seconds(lambda _: run_python())
        r_seconds, r_result = measure_r_seconds(f"{SETUP}; {r_setup}", r_code, data=data)
        assert_agreement(python_result, r_result, rtol=1e-6)
        table.print_row(
            work, format_duration(r_seconds), format_duration(python_seconds), format_ratio(r_seconds / python_seconds)
        )

    def measure_gam(name, formula, family, data, fold_count):
        fit = pcv.gam(formula, family, data)
        work = "leave-one-out" if fold_count == len(data) else f"{fold_count}-fold"
        measure(
            f"`cv_glm` of `gam`, {work}, {name}",
            lambda: pcv.cv_glm(data, fit, K=fold_count, seed=1).delta,
            f"set.seed(1); cv.glm(data, fit, K = {fold_count})$delta",
            data,
            f"fit <- gam({formula}, {family}, data)",
        )

    def measure_loess(name, formula, data, span):
        measure(
            f"`loess`, {name}",
            lambda: pcv.loess(formula, data, span).fitted_values,
            f"fitted(loess({formula}, data, span = {span}))",
            data,
        )

    wage, auto = pcv.load_dataset("Wage"), pcv.load_dataset("Auto")
    large = simulate_data(20_000, 3, "gaussian")
    measure("`gam`, Wage", lambda: pcv.gam(WAGE, data=wage).deviance, f"gam({WAGE}, data = data)$deviance", wage)
    measure_gam("Wage", WAGE, "gaussian", wage, 10)
    measure_gam("Auto", "mpg ~ s(horsepower, 4) + s(weight, 3) + year", "gaussian", auto, 10)
    measure_gam("20,000 x 3", "y ~ s(x1) + s(x2) + x3", "gaussian", large, 10)
    measure_gam("Wage, `lo`", "wage ~ s(year) + lo(age, span = 0.7) + education", "gaussian", wage, 10)
    measure_gam("Wage, logit", "I(wage > 150) ~ year + s(age, 5) + education", "binomial", wage, 10)
    measure_loess("Auto", "mpg ~ weight", auto, 0.75)
    measure_loess("Auto, two predictors", "mpg ~ weight + year", auto, 0.75)
    measure_loess("Wage", "wage ~ age", wage, 0.2)
    measure_loess("20,000 rows", "y ~ x1", large, 0.3)
    measure_gam("Wage", WAGE, "gaussian", wage, len(wage))
