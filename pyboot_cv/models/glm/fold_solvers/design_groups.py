"""Grouping of folds whose stateful terms, such as a spline's knots, give the same model matrix."""

import itertools
from functools import cache
from typing import Any

import numpy as np

from pyboot_cv.formula.design import Design, TransformState, Variable
from pyboot_cv.protocols.splits import Partition
from pyboot_cv.utils.arrays import Floats, Ints, group_indices_by_code
from pyboot_cv.utils.errors import PybootError, prefix_error_message


def fit_fold_state(design: Design, partition: Partition, fold: int) -> TransformState:
    """Fit the state of ``design`` to the training rows of ``fold``."""
    with prefix_error_message(partition.format_fold_name(fold)):
        return design.fit_state(partition.get_train_indices(fold))


def group_by_state(design: Design, partition: Partition, folds: Ints) -> dict[TransformState, Ints]:
    """Group ``folds`` by the state that ``design`` fits to their training rows."""
    variables = [design.variables[index] for index in design.stateful_indices]
    quantile_columns = [variable.quantile_column for variable in variables if variable.quantile_column is not None]
    if partition.is_leave_one_out and len(quantile_columns) == len(variables):
        runs = [_label_equal_knot_runs(*pair, partition) for pair in zip(variables, quantile_columns, strict=True)]
        codes = np.unique(np.array(runs)[:, folds], axis=1, return_inverse=True)[1].ravel()
        equivalent_folds = [folds[indices] for indices in group_indices_by_code(codes)]
    else:
        equivalent_folds = list(folds[:, None])
    groups: dict[TransformState, list[Ints]] = {}
    for members in equivalent_folds:
        groups.setdefault(fit_fold_state(design, partition, members[0]), []).append(members)
    return {state: np.sort(np.concatenate(members)) for state, members in groups.items()}


def _label_equal_knot_runs(variable: Variable, quantile_column: Floats, partition: Partition) -> Ints:
    """Return a label for each row, equal for rows whose removal gives ``variable`` the same knots.

    A quantile is monotonic in the value of the removed row. So if two rows give the same knots, all rows between them
    do, and bisection finds the boundaries of the runs.
    """
    order = np.argsort(quantile_column, kind="stable")

    @cache
    def fit_state_without(rank: int) -> Any:
        try:
            return variable.fit_state(partition.get_train_indices(order[rank]))
        except PybootError:
            return None  # Raised later, with the fold's name.

    # The minimum and maximum set the boundary knots, which can shift the interior ones, so each is its own interval.
    n = len(order)
    is_run_start = np.zeros(n, np.intp)
    intervals = list(itertools.pairwise(sorted({0, 1, n - 2, n - 1})))
    while intervals:
        low, high = intervals.pop()
        is_tied = quantile_column[order[low]] == quantile_column[order[high]]
        if not is_tied and fit_state_without(low) != fit_state_without(high):
            if high - low == 1:
                is_run_start[high] = 1
            else:
                intervals += [(low, (low + high) // 2), ((low + high) // 2, high)]
    labels = np.empty(n, np.intp)
    labels[order] = np.cumsum(is_run_start)
    return labels
