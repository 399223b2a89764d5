"""User-defined costs beside the built-in ones, and ordered or resampled splits beside a refit of each split."""

from unittest.mock import patch

import numpy as np
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import pyboot_cv as pcv
from pyboot_cv.models.glm.task import GlmTask
from tests.benchmarks.harness import (
    BenchmarkTable,
    assert_agreement,
    format_duration,
    format_ratio,
    measure_seconds,
    simulate_data,
)

USER_COSTS = {
    "mean(abs(y - p) > 0.5)": (pcv.costs.misclassification, lambda y, p: np.mean(abs(y - p) > 0.5)),
    "sum((y - p)^2) / len(y)": (pcv.costs.mse, lambda y, p: sum((y - p) ** 2) / len(y)),
    "mean(abs(y - p))": (pcv.costs.mae, lambda y, p: abs(y - p).mean()),
    "log loss": (pcv.costs.log_loss, lambda y, p: -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))),
}


def benchmark_user_costs():
    table = BenchmarkTable("Logit leave-one-out by cost", ["Data", "Cost", "Built-in", "User-defined", "Ratio"])
    for name, data, formula in [
        ("Weekly", pcv.load_dataset("Weekly"), "Direction ~ Lag1 + Lag2 + Lag3 + Volume"),
        ("Default", pcv.load_dataset("Default"), "default ~ balance + income + student"),
        ("100,000 by 5", simulate_data(100_000, 5, "binomial"), "y ~ ."),
    ]:
        fit = pcv.glm(formula, "binomial", data)
        for label, cost_pair in USER_COSTS.items():
            (built_in_seconds, expected), (seconds, actual) = (
                measure_seconds(lambda _, data=data, fit=fit, cost=cost: pcv.cv_glm(data, fit, cost=cost))
                for cost in cost_pair
            )
            assert_agreement(actual.delta, expected.delta)
            durations = map(format_duration, (built_in_seconds, seconds))
            table.print_row(name, f"`{label}`", *durations, format_ratio(seconds / built_in_seconds))


def benchmark_given_splits():
    table = BenchmarkTable("Ordered and resampled splits", ["Model", "Splits", "Refit", "Row weights", "Ratio"])
    for family, row_count in [("gaussian", 2_000), ("binomial", 2_000), ("gaussian", 10_000), ("binomial", 10_000)]:
        data = simulate_data(row_count, 5, family)
        fit = pcv.glm("y ~ .", family, data)
        resamples = np.random.default_rng(0).integers(row_count, size=(100, row_count))
        for label, folds in {
            "1,000 rolling origins": TimeSeriesSplit(1_000, test_size=1),
            "100 shuffles": ShuffleSplit(100, random_state=0),
            "100 bootstrap resamples": [(train, np.setdiff1d(np.arange(row_count), train)) for train in resamples],
        }.items():

            def cross_validate(_, data=data, fit=fit, folds=folds):
                return pcv.cross_validate(data, fit, folds=folds, cost=pcv.costs.mse)

            seconds, actual = measure_seconds(cross_validate)
            with patch.object(GlmTask, "fold_solvers", ()):
                refit_seconds, expected = measure_seconds(cross_validate)
            assert_agreement(actual.fold_costs.mean(), expected.fold_costs.mean())
            durations = map(format_duration, (refit_seconds, seconds))
            table.print_row(f"{family}, {row_count:,} by 5", label, *durations, format_ratio(refit_seconds / seconds))
