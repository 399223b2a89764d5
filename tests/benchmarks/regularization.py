"""cv_glmnet, pcr and plsr, beside R's glmnet and pls."""

from functools import partial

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


def benchmark_regularization():
    table = BenchmarkTable("Penalized and component regression, 10 folds", ["Work", "R", "pyboot_cv", "Ratio"])

    def measure(name, run_python, setup, r_code, **values):
        # The first call compiles the solver, or loads it from numba's cache.
        run_python()
        python_seconds, python_result = measure_seconds(lambda _: run_python())
        r_seconds, r_result = measure_r_seconds(setup, f"set.seed(1); {r_code}", **values)
        assert_agreement(python_result, r_result)
        table.print_row(
            name, *map(format_duration, (r_seconds, python_seconds)), format_ratio(r_seconds / python_seconds)
        )

    def measure_glmnet(name, data, response, family="gaussian", alpha=1):
        x, y = pcv.model_matrix(f"{response} ~ .", data).iloc[:, 1:], data[response]
        fit = partial(pcv.cv_glmnet, x, y, family, alpha=alpha, seed=1)
        r_code = f"cv.glmnet(x, y, family = '{family}', alpha = {alpha})$cvm"
        name = f"`cv_glmnet`, {family} {'lasso' if alpha else 'ridge'}, {name}"
        measure(name, lambda: fit().cvm, "library(glmnet)", r_code, x=x.to_numpy(), y=y)

    def measure_components(name, data, response, method, ncomp):
        formula = f"{response} ~ ."
        fit = partial(getattr(pcv, method), formula, data, ncomp, scale=True, validation="CV", seed=1)
        r_call = f"{method}({formula}, data = data, ncomp = {ncomp}, scale = TRUE, validation = 'CV')"
        r_code = f"fit <- {r_call}; RMSEP(fit)$val[, 1, ]"
        measure(f"`{method}`, {name}", lambda: fit().rmsep, "library(pls)", r_code, data=data)

    hitters = pcv.load_dataset("Hitters").dropna()
    measure_glmnet("Hitters", hitters, "Salary")
    measure_glmnet("Hitters", hitters, "Salary", alpha=0)
    measure_glmnet("100,000 x 40", simulate_data(100_000, 40, "gaussian"), "y")
    measure_glmnet("150 x 4,000", simulate_data(150, 4_000, "gaussian"), "y")
    measure_glmnet("Weekly", pcv.load_dataset("Weekly").drop(columns="Today"), "Direction", "binomial")
    measure_glmnet("Default", pcv.load_dataset("Default"), "default", "binomial")
    measure_glmnet("5,000 x 30", simulate_data(5_000, 30, "binomial"), "y", "binomial")
    measure_glmnet("150 x 4,000", simulate_data(150, 4_000, "binomial"), "y", "binomial")
    measure_glmnet("1,000 x 20", simulate_data(1_000, 20, "poisson"), "y", "poisson")
    for method in ("pcr", "plsr"):
        measure_components("Hitters", hitters, "Salary", method, 19)
        measure_components("20,000 x 40", simulate_data(20_000, 40, "gaussian"), "y", method, 20)
        measure_components("60 x 400", simulate_data(60, 400, "gaussian"), "y", method, 10)
