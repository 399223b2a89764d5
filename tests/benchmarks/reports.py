"""Profile likelihood intervals beside R's."""

import pyboot_cv as pcv
from tests.benchmarks.cross_validation import build_additive_formula
from tests.benchmarks.harness import (
    BenchmarkTable,
    assert_agreement,
    format_duration,
    format_ratio,
    measure_r_seconds,
    measure_seconds,
    simulate_data,
)
from tests.helpers import fit_with_pyboot, generate_r_fit_code


def benchmark_intervals():
    table = BenchmarkTable("`confint`", ["Model", "Rows", "Coefficients", "R", "pyboot_cv", "Ratio"])

    def measure(name, formula, data, family, link):
        fit = fit_with_pyboot(formula, data, family, link)
        python_seconds, limits = measure_seconds(lambda _: fit.confint())
        setup = f"library(MASS); fit <- {generate_r_fit_code(family, link)}"
        r_seconds, r_result = measure_r_seconds(setup, "suppressMessages(confint(fit))", formula=formula, data=data)
        assert_agreement(limits, r_result, 1e-6)
        model = f"{name}, {family}, {link}"
        table.print_row(
            model,
            f"{len(data):,}",
            len(limits),
            format_duration(r_seconds),
            format_duration(python_seconds),
            format_ratio(r_seconds / python_seconds),
        )

    for name, formula, family, link in [
        ("nodal", "r ~ aged + stage + grade + xray + acid", "binomial", "logit"),
        ("mpg", "cty ~ displ + drv + factor(cyl)", "poisson", "log"),
        ("Auto", "mpg ~ horsepower + weight + year", "gaussian", "identity"),
        ("Wage", "wage ~ age + education + jobclass", "Gamma", "log"),
        ("Wage", "round(wage) ~ age + education", "glm.nb", "log"),
        ("Default", "default ~ balance + income + student", "binomial", "logit"),
    ]:
        measure(name, formula, pcv.load_dataset(name), family, link)
    for n, p, link in ((5_000, 30, "logit"), (50_000, 5, "probit")):
        data = simulate_data(n, p, "binomial")
        measure("simulated", build_additive_formula(data), data, "binomial", link)
