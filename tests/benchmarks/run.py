"""Time pyboot_cv beside its peers, check that the results agree, and print Markdown tables.

Run all parts, or those named: python -m tests.benchmarks.run [PART ...]
"""

import sys
import warnings

from threadpoolctl import threadpool_limits

from pyboot_cv.r import session
from tests.benchmarks.classifiers import benchmark_classifiers
from tests.benchmarks.costs_and_splits import benchmark_given_splits, benchmark_user_costs
from tests.benchmarks.cross_validation import benchmark_real, benchmark_scaling, benchmark_shapes, benchmark_textbook
from tests.benchmarks.grid_search import benchmark_grid_search
from tests.benchmarks.large_factors import benchmark_large_factors
from tests.benchmarks.procedures import benchmark_procedures
from tests.benchmarks.regularization import benchmark_regularization
from tests.benchmarks.reports import benchmark_intervals
from tests.benchmarks.selection import benchmark_selection
from tests.benchmarks.smoothing import benchmark_smoothing
from tests.benchmarks.tall_and_wide import benchmark_tall_and_wide
from tests.benchmarks.workflow import benchmark_command, benchmark_course, benchmark_fits

PARTS = {
    part.__name__.removeprefix("benchmark_"): part
    for part in (
        benchmark_textbook,
        benchmark_real,
        benchmark_scaling,
        benchmark_shapes,
        benchmark_tall_and_wide,
        benchmark_large_factors,
        benchmark_user_costs,
        benchmark_given_splits,
        benchmark_procedures,
        benchmark_fits,
        benchmark_intervals,
        benchmark_selection,
        benchmark_regularization,
        benchmark_smoothing,
        benchmark_grid_search,
        benchmark_course,
        benchmark_classifiers,
        benchmark_command,
    )
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(f"The parts are {', '.join(PARTS)}.")
    warnings.simplefilter("ignore")
    session.start()
    with threadpool_limits(1):
        for name in sys.argv[1:] or PARTS:
            PARTS[name]()
