"""Fits and the course functions beside R's, and the command's start."""

import subprocess
import sys

import numpy as np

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
from tests.helpers import fit_with_pyboot, fit_with_statsmodels, generate_r_fit_code

SEED = 'set.seed(1, sample.kind = "Rejection")'


def benchmark_fits():
    table = BenchmarkTable("One fit", ["Model", "Rows", "pyboot_cv", "R's `glm`", "Ratio", "`smf.glm`", "Ratio"])
    for family, link in (("gaussian", "identity"), ("binomial", "logit"), ("Gamma", "log")):
        for n in (60, 1_000, 30_000, 1_000_000):
            data = simulate_data(n, 5, family, levels=4)
            arguments = build_additive_formula(data), data, family, link
            python_seconds, fit = measure_seconds(lambda _, a=arguments: fit_with_pyboot(*a))
            r_seconds, coefficients = measure_r_seconds(
                "", f"coef({generate_r_fit_code(family, link)})", formula=arguments[0], data=data
            )
            assert_agreement(fit.coefficients, coefficients)
            statsmodels_seconds, _ = measure_seconds(lambda _, a=arguments: fit_with_statsmodels(*a))
            table.print_row(
                f"{family}, {link}",
                f"{n:,}",
                format_duration(python_seconds),
                format_duration(r_seconds),
                format_ratio(r_seconds / python_seconds),
                format_duration(statsmodels_seconds),
                format_ratio(statsmodels_seconds / python_seconds),
            )


def benchmark_course():
    table = BenchmarkTable("The course functions", ["Work", "R", "pyboot_cv", "Ratio"])

    def measure(work, run_python, code, rtol=1e-8, **values):
        python_seconds, result = measure_seconds(lambda _: run_python(), lambda: pcv.set_seed(1))
        r_seconds, r_result = measure_r_seconds("", f"{SEED}; {code}", **values)
        assert_agreement(result, r_result, rtol)
        table.print_row(
            work, format_duration(r_seconds), format_duration(python_seconds), format_ratio(r_seconds / python_seconds)
        )

    rng = np.random.default_rng(0)
    for n, m, p, k, decimals in [
        (10_000, 10_000, 2, 5, 9),
        (10_000, 10_000, 3, 4, 1),
        (5_000, 5_000, 8, 20, 9),
        (5_000, 1_000, 85, 3, 9),
    ]:
        train, test, classes = (
            rng.normal(size=(n, p)).round(decimals),
            rng.normal(size=(m, p)).round(decimals),
            rng.integers(1, 4, n),
        )
        work = f"`knn`, {n:,} x {p}, {m:,} new rows, k = {k}" + ", many ties" * (decimals == 1)
        code = "as.integer(class::knn(train, test, as.integer(cl), k))"
        measure(work, lambda a=(train, test, classes, k): pcv.knn(*a), code, train=train, test=test, cl=classes, k=k)

    x = rng.normal(size=1_000)
    measure(
        "`boot` of a mean, 1,000 rows, R = 10,000",
        lambda: pcv.boot(x, lambda x, i: x[i].mean(), 10_000).t,
        "boot(x, function(x, i) mean(x[i]), 10000)$t",
        x=x,
    )
    auto = pcv.load_dataset("Auto")
    measure(
        "`boot` of `lm`, Auto, R = 1,000",
        lambda: pcv.boot(auto, lambda d, i: pcv.lm("mpg ~ horsepower", d.iloc[i]).coefficients, 1_000).t,
        "boot(auto, function(d, i) coef(lm(mpg ~ horsepower, d[i, ])), 1000)$t",
        auto=auto,
    )
    for formula in ("mpg ~ horsepower", "mpg ~ poly(horsepower, 2)"):
        measure(
            f"`boot` of `lm({formula}, rows=)`, Auto, R = 1,000",
            lambda f=formula: pcv.boot(auto, lambda d, i: pcv.lm(f, d, rows=i).coefficients, 1_000).t,
            f"boot(auto, function(d, i) coef(lm({formula}, d, subset = i)), 1000)$t",
            auto=auto,
        )
    for n in (200, 300_000):
        x = rng.uniform(0, 10, n)
        y = 3 + np.sin(x) + rng.normal(size=n)
        measure(
            f"`smooth_spline`, {n:,} rows",
            lambda x=x, y=y: pcv.smooth_spline(x, y, 8).y,
            "smooth.spline(x, y, df = 8)$y",
            1e-4,
            x=x,
            y=y,
        )
    measure(
        "`compare`, ten `poly` fits on Auto, 10-fold",
        lambda: pcv.compare(auto, {d: pcv.lm("mpg ~ poly(horsepower, d)", auto) for d in range(1, 11)}, 10).table[
            "raw"
        ],
        f"sapply(1:10, function(d) {{{SEED}; "
        "cv.glm(auto, eval(bquote(glm(mpg ~ poly(horsepower, .(d)), data = auto))), K = 10)$delta[1]})",
        auto=auto,
    )


def benchmark_command():
    arguments = [sys.executable, "-m", "pyboot_cv", "mammals", "log(brain) ~ log(body)"]
    python_seconds, _ = measure_seconds(lambda _: subprocess.run(arguments, check=True, capture_output=True))
    print(f"\nThe command on mammals takes {format_duration(python_seconds)}, from start to finish.")
