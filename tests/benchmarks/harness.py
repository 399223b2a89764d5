"""Timing, agreement checks, tables and simulated data for the benchmarks."""

import statistics
import time
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyboot_cv.r.session import run as run_r

SECONDS_PER_TIMING = 1.0


def measure_seconds(task, prepare=lambda: None):
    """Return the median time of ``task(prepare())`` over a second of runs, and its last result."""
    times, first_start_time = [], time.perf_counter()
    while (
        not times
        or (time.perf_counter() - first_start_time < SECONDS_PER_TIMING and len(times) < 200)
        or (len(times) < 3 and sum(times) < 2)
    ):
        prepared = prepare()
        start_time = time.perf_counter()
        result = task(prepared)
        times.append(time.perf_counter() - start_time)
    return statistics.median(times), result


def measure_r_seconds(setup, code, **values):
    """Return the median time and the last result of R ``code``. R measures the time, which excludes rpy2."""
    times, result = run_r(
        f"""
        library(boot); library(splines); {setup}
        work <- function() {{ {code} }}
        times <- numeric()
        while (!length(times) || sum(times) < {SECONDS_PER_TIMING}) {{
            before <- Sys.time()
            result <- work()
            times <- c(times, as.numeric(Sys.time() - before, units = "secs"))
        }}
        list(times, result)
        """,
        **values,
    )
    return float(np.median(times)), result


def measure_peak_megabytes(task):
    tracemalloc.start()
    task()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def assert_agreement(actual, expected, rtol=1e-8):
    np.testing.assert_allclose(np.ravel(actual), np.ravel(expected), rtol, err_msg="The results differ")


def format_duration(value):
    return f"{value:,.3g} s" if 1 <= value < 999 else f"{value:,.0f} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def format_ratio(value):
    return f"{value:,.0f}x" if value >= 10 else f"{value:.1f}x"


@dataclass
class BenchmarkTable:
    """Prints a Markdown table row by row."""

    title: str
    columns: list

    def __post_init__(self):
        print(f"\n## {self.title}\n")
        self.print_row(*self.columns)
        self.print_row(*["---"] * len(self.columns))

    def print_row(self, *cells):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def simulate_data(n, p, family, levels=0, seed=0):
    """Return normal predictors x1 to xp, a factor g if ``levels`` is positive, and a response y of ``family``."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    eta = x @ rng.normal(0, p**-0.5, p)
    data = pd.DataFrame(x, columns=[f"x{i + 1}" for i in range(p)])
    if levels:
        data["g"] = pd.Categorical(rng.permutation(n) % levels)
    samplers = {
        "gaussian": lambda: eta + rng.normal(size=n),
        "binomial": lambda: rng.binomial(1, 1 / (1 + np.exp(-eta))),
        "poisson": lambda: rng.poisson(np.exp(1 + eta / 2)),
        "Gamma": lambda: np.exp(eta / 2) * rng.gamma(5, 0.2, n),
        "glm.nb": lambda: rng.poisson(np.exp(1.5 + eta / 2) * rng.gamma(2, 0.5, n)),
    }
    return data.assign(y=samplers[family]().astype(float))
