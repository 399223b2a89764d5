"""Tall and wide data, beside the fastest peer for each."""

import pyboot_cv as pcv
from tests.benchmarks.cross_validation import (
    COLUMNS,
    load_r_dataset,
    measure,
    measure_logistic_peer,
    measure_one_fit_peer,
    measure_r_peer,
    measure_ridge_peer,
    measure_ten_fold_peer,
)
from tests.benchmarks.harness import BenchmarkTable, simulate_data


def benchmark_tall_and_wide():
    table = BenchmarkTable("Tall and wide data", COLUMNS)
    linear = simulate_data(1_000_000, 20, "gaussian")
    measure(table, "Linear leave-one-out, 1,000,000 x 20", linear, None, peer=measure_ridge_peer)
    for n, p, K, peer in [
        (10_000, 5, 10, measure_r_peer),
        (1_000_000, 20, 10, measure_logistic_peer),
        (1_000_000, 10, None, measure_one_fit_peer),
    ]:
        name = f"Logit {f'{K}-fold' if K else 'leave-one-out'}, {n:,} x {p}"
        measure(
            table,
            name,
            simulate_data(n, p, "binomial"),
            None,
            "binomial",
            "logit",
            K,
            peer=peer,
            with_statsmodels=False,
        )
    for name, data, formula in [
        ("kernlab's spam", load_r_dataset('get(data(spam, package = "kernlab"))'), "type ~ ."),
        ("ISLR2's Caravan", pcv.load_dataset("Caravan"), "Purchase ~ ."),
    ]:
        measure(
            table,
            f"Logit leave-one-out, {name}",
            data,
            formula,
            "binomial",
            "logit",
            peer=measure_ten_fold_peer,
            with_statsmodels=False,
        )
