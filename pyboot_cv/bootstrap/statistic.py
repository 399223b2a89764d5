"""Evaluation of the user-defined statistic, with a check that every replicate has the original's names and length."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.utils.arrays import Floats, Ints, make_read_only_view
from pyboot_cv.utils.data_frames import take_snapshot
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, format_value, prefix_error_message


@dataclass(slots=True)
class StatisticValue:
    """The result of one call of the statistic: its ``values``, their ``labels``, and the ``index`` of a Series."""

    values: Floats
    labels: tuple[str, ...] | None
    index: pd.Index | None

    @property
    def names(self) -> tuple[str, ...] | None:
        """The labels, or None if they are the default labels 0, 1, 2 and so on."""
        return None if self.labels == tuple(map(str, range(len(self.values)))) else self.labels


def _parse_statistic_value(result: Any) -> StatisticValue:
    labels = index = None
    if isinstance(result, pd.Series):
        values, index = result.to_numpy(), result.index
        labels = index.tolist()
    elif isinstance(result, pd.DataFrame):
        values, labels = result.to_numpy(), [f"{row}:{column}" for column in result.columns for row in result.index]
    elif isinstance(result, dict):
        values, labels = np.asarray(list(result.values())), list(result)
    else:
        values = np.asarray(result)
    if values.dtype.kind not in "fiub" or not values.size or (labels is not None and len(labels) != values.size):
        raise PybootError(
            f"the statistic must return numbers, one per name if it has names, but it returned {format_value(result)}."
        )
    # The numbers are copied, since the statistic may reuse its output buffer.
    return StatisticValue(values.ravel("F").astype(float), None if labels is None else tuple(map(str, labels)), index)


def _validate_replicate(result: Any, original: StatisticValue) -> Floats:
    """Return the values of ``result``, which must have the labels and the length of ``original``."""
    # An index that is a view of the original's, as that of a fit's coefficients is, needs no comparison.
    has_same_index = isinstance(result, pd.Series) and result.index.is_(original.index)
    if has_same_index and (values := result.to_numpy()).dtype.kind == "f":
        return values
    estimate = _parse_statistic_value(result)
    if estimate.labels and original.labels and estimate.labels != original.labels:
        actual, expected = format_truncated_list(estimate.labels, 10), format_truncated_list(original.labels, 10)
        raise PybootError(
            f"the statistic's names are {actual}, but on the original data they were {expected}. Return the same "
            "names every time, as a Series does after .reindex(names), or return .to_numpy() to match values by index."
        )
    if len(estimate.values) != len(original.values):
        actual = format_count(len(estimate.values), "value")
        raise PybootError(f"the statistic returned {actual}, not {len(original.values)} as on the original data.")
    return estimate.values


def _protect_data(data: Any) -> Any:
    """Return a read-only view or a copy of ``data``, so that the statistic cannot modify the user's object."""
    return make_read_only_view(data) if isinstance(data, np.ndarray) else take_snapshot(data)


@dataclass(frozen=True)
class Statistic:
    """A user-defined ``function`` bound to its ``data``."""

    function: Callable[..., Any]
    data: Any

    @cached_property
    def _consolidated_data(self) -> Any:
        """The data in the layout that pandas indexes fastest."""
        if not isinstance(self.data, pd.DataFrame):
            return self.data
        # Copying consolidates the blocks. Arrow-backed column names would be converted on every lookup.
        data = self.data.copy()
        if isinstance(data.columns.dtype, pd.StringDtype):
            data.columns = data.columns.astype(object)
        return data

    def evaluate_original(self, *rows: Ints) -> StatisticValue:
        """Return the statistic of the original data. A parametric bootstrap passes no ``rows``."""
        signature = "statistic(data, rows) with indices for data.iloc[rows]," if rows else "statistic(data),"
        with prefix_error_message("On the original data", f"the statistic, called as {signature}"):
            return _parse_statistic_value(self.function(_protect_data(self.data), *rows))

    def evaluate_resamples(self, resamples: Ints, block: range, original: StatisticValue) -> Floats:
        """Return one replicate per row of ``resamples``. ``block`` holds their indices, for error messages."""
        values = np.empty((len(block), len(original.values)))
        for i, rows in enumerate(resamples.astype(np.intp, order="C")):
            try:
                values[i] = _validate_replicate(self.function(_protect_data(self._consolidated_data), rows), original)
            except Exception:
                # Entering this context for every replicate would cost a fifth of a simple statistic's time.
                with prefix_error_message(f"Replicate {block[i] + 1}", "the statistic"):
                    raise
        return values

    def evaluate_simulations(self, simulate: Callable[[Any], Any], block: range, original: StatisticValue) -> Floats:
        """Return one replicate per index in ``block``, computed from ``simulate(data)``."""
        values = np.empty((len(block), len(original.values)))
        for i, replicate_index in enumerate(block):
            with prefix_error_message(f"Replicate {replicate_index + 1}", "ran_gen, called as ran_gen(data, mle),"):
                simulated = simulate(_protect_data(self._consolidated_data))
            with prefix_error_message(f"Replicate {replicate_index + 1}", "the statistic"):
                values[i] = _validate_replicate(self.function(simulated), original)
        return values
