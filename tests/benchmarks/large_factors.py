"""Models with hundreds or thousands of factor levels, beside scikit-learn on a sparse matrix."""

import numpy as np
import pandas as pd
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import OneHotEncoder

import pyboot_cv as pcv
from tests.benchmarks.harness import (
    BenchmarkTable,
    assert_agreement,
    format_duration,
    format_ratio,
    measure_peak_megabytes,
    measure_seconds,
)

FIVE_FACTORS = (200, 60, 40, 20, 6)


def simulate_policies(row_count, level_counts, seed=0):
    """Return factors f1, f2 and so on, a numeric x, an exposure, and a response for each family."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=row_count), "exposure": rng.uniform(0.5, 1.5, row_count)})
    eta = 0.2 * data["x"].to_numpy()
    for number, level_count in enumerate(level_counts, 1):
        codes = rng.integers(level_count, size=row_count)
        data[f"f{number}"] = pd.Categorical(codes)
        eta += rng.normal(0, 0.2, level_count)[codes]
    return data.assign(
        claims=rng.poisson(np.exp(eta)),
        visits=rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, row_count)),
        lapsed=rng.binomial(1, 1 / (1 + np.exp(-eta))),
        amount=np.exp(eta) * rng.gamma(5, 0.2, row_count),
        score=eta + rng.normal(size=row_count),
    )


def measure_poisson(table, row_count, level_counts, solvers):
    """Add a row for each scikit-learn solver. Both sides encode the factors, fit all rows and fit ten folds."""
    data, folds = simulate_policies(row_count, level_counts), np.arange(row_count) % 10
    factors = list(data.filter(regex=r"^f\d"))

    def run_pyboot():
        return pcv.cv_glm(data, pcv.glm(f"claims ~ {' + '.join(factors)}", "poisson", data), folds=folds).delta[0]

    def run_scikit_learn(solver):
        x = OneHotEncoder(drop="first").fit_transform(data[factors])
        estimator = PoissonRegressor(alpha=0, solver=solver, tol=1e-8, max_iter=1000).fit(x, data["claims"])
        predictions = cross_val_predict(estimator, x, data["claims"], cv=PredefinedSplit(folds))
        return np.mean((data["claims"] - predictions) ** 2)

    seconds, error = measure_seconds(lambda _: run_pyboot())
    memory = f"{measure_peak_megabytes(run_pyboot):,.0f} MB"
    for solver in solvers:
        peer_seconds, peer_error = measure_seconds(lambda _, solver=solver: run_scikit_learn(solver))
        assert_agreement(error, peer_error, 1e-5)
        timings = format_duration(peer_seconds), format_duration(seconds), format_ratio(peer_seconds / seconds)
        table.print_row(f"{row_count:,}", f"{sum(level_counts):,}", solver, *timings, memory)


def measure_workflow():
    """Print the time and memory of other families, terms and functions on the five factors."""
    table = BenchmarkTable("200,000 rows and five factors with 326 levels", ["Work", "pyboot_cv", "Peak memory"])
    data, terms = simulate_policies(200_000, FIVE_FACTORS), "f1 + f2 + f3 + f4 + f5"
    text_data = data.astype({"f1": str, "f2": str})
    fit = pcv.glm(f"claims ~ {terms} + x", "poisson", data)

    def cross_validate(function, formula, data=data, **arguments):
        return lambda: pcv.cv_glm(data, function(formula, data=data, **arguments), K=10, seed=1)

    cases = {
        "`lm`, 10-fold": cross_validate(pcv.lm, f"score ~ {terms} + x"),
        "`lm`, leave-one-out": lambda: pcv.cv_glm(data, pcv.lm(f"score ~ {terms} + x", data)),
        "Logit on text columns, 10-fold": cross_validate(pcv.glm, f"lapsed ~ {terms}", text_data, family="binomial"),
        "Gamma with weights, 10-fold": cross_validate(
            pcv.glm, f"amount ~ {terms}", family=pcv.families.Gamma("log"), weights="exposure"
        ),
        "`glm_nb` with an offset, 10-fold": cross_validate(pcv.glm_nb, f"visits ~ {terms} + offset(log(exposure))"),
        "Poisson with interactions, 10-fold": cross_validate(
            pcv.glm, "claims ~ f1 + f2 * f4 + f3 * x", family="poisson"
        ),
        "`summary`": fit.summary,
        "`predict` with `se_fit`": lambda: fit.predict(data, se_fit=True),
        "`drop1`": lambda: pcv.drop1(fit),
        "`step`": lambda: pcv.step(fit, trace=False),
    }
    for name, work in cases.items():
        seconds, _ = measure_seconds(lambda _, work=work: work())
        table.print_row(name, format_duration(seconds), f"{measure_peak_megabytes(work):,.0f} MB")


def benchmark_large_factors():
    columns = ["Rows", "Levels", "Solver", "scikit-learn", "pyboot_cv", "Ratio", "Peak memory"]
    table = BenchmarkTable("Poisson fit and 10-fold with large factors", columns)
    measure_poisson(table, 200_000, FIVE_FACTORS, ["newton-cholesky", "lbfgs"])
    measure_poisson(table, 100_000, [3_000], ["lbfgs"])
    measure_workflow()
