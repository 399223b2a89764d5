"""The folds that caret's ``createFolds`` and rsample's ``vfold_cv`` draw, with their use of the stream.

Both shuffle fold numbers within each stratum. They differ in how they bin numbers, in what they do with small strata,
and in which folds get a stratum's remaining rows. Each function here returns every row's fold, counted from 0.
"""

from collections.abc import Callable

import numpy as np

from pyboot_cv.formula.bases import fit_cut
from pyboot_cv.rcompat.collation import make_collation_key
from pyboot_cv.rcompat.order_statistics import compute_quantiles
from pyboot_cv.rcompat.random_stream import RandomStream
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import Ints, group_indices_by_code
from pyboot_cv.utils.errors import PybootError, format_truncated_list, warn

_MAX_BINS = 4
# rsample's defaults: the distinct values of a discrete stratum, the rows in a bin, and the smallest stratum.
_MAX_DISCRETE_VALUES = 5
_ROWS_PER_BIN = 20
_MIN_STRATUM_FRACTION = 0.1


def _shuffle(items: Ints, stream: RandomStream) -> Ints:
    return items[stream.draw_distinct_indices(len(items), len(items))]


def bin_by_quantiles(strata: Vector, probabilities: np.ndarray) -> Vector:
    """Cut numeric ``strata`` at the distinct quantiles of ``probabilities``."""
    breaks = np.unique(compute_quantiles(strata.values[~strata.missing], probabilities))
    if len(breaks) == 1:
        return strata.as_factor()
    return fit_cut(strata.values, breaks, include_lowest=True)(strata.values)


def sort_levels_as_text(classes: Vector) -> Vector:
    """Keep the levels that occur, and sort them as text regardless of a factor's level order."""
    classes = classes.as_factor()
    return classes.recode_levels(sorted(classes.labels, key=make_collation_key))


def _draw_caret_folds(row_count: int, fold_count: int, strata: Vector | None, stream: RandomStream) -> Ints:
    # createFolds needs an outcome. Scripts that have none pass the row numbers.
    strata = Vector(np.arange(1.0, row_count + 1)) if strata is None else strata
    if strata.missing.any():
        raise PybootError(
            f"strata has no label at index {format_truncated_list(np.flatnonzero(strata.missing))}, "
            "and caret puts such rows in no fold. Give each row one."
        )
    if fold_count == row_count:
        return np.arange(row_count)
    if strata.kind == "numeric" and strata.seconds_per_unit is None:
        bin_count = min(max(row_count // fold_count - 1, 1), _MAX_BINS)
        strata = bin_by_quantiles(strata, np.linspace(0, 1, bin_count + 1))
    fold_of_row = np.empty(row_count, np.intp)
    for stratum_indices in group_indices_by_code(sort_levels_as_text(strata).codes):
        cycle_count, remainder = divmod(len(stratum_indices), fold_count)
        folds = np.r_[np.tile(np.arange(fold_count), cycle_count), stream.draw_distinct_indices(fold_count, remainder)]
        fold_of_row[stratum_indices] = _shuffle(folds, stream) if cycle_count else folds
    return fold_of_row


def _draw_rsample_folds(row_count: int, fold_count: int, strata: Vector | None, stream: RandomStream) -> Ints:
    codes = np.zeros(row_count, np.intp) if strata is None else _pool_small_strata(strata, stream)
    fold_of_row = np.empty(row_count, np.intp)
    for stratum_indices in group_indices_by_code(codes):
        fold_of_row[stratum_indices] = _shuffle(np.arange(len(stratum_indices)) % fold_count, stream)
    return fold_of_row


def _pool_small_strata(strata: Vector, stream: RandomStream) -> Ints:
    """Return rsample's stratum codes. Rows of a small class, and rows without a label, get a random stratum."""
    row_count, classes = len(strata), strata.as_factor()
    if strata.has_levels or len(classes.labels) <= _MAX_DISCRETE_VALUES:
        proportions = np.bincount(classes.codes[~classes.missing], minlength=len(classes.labels)) / row_count
        large_labels = [
            label
            for label, proportion in zip(classes.labels, proportions, strict=True)
            if proportion >= _MIN_STRATUM_FRACTION
        ]
        if not large_labels:
            return _warn_unstratified(row_count, "no stratum has a tenth of the rows")
        classes = classes.recode_levels(sorted(large_labels, key=make_collation_key))
    else:
        bin_count = min(row_count // _ROWS_PER_BIN, _MAX_BINS)
        if bin_count < 2:
            return _warn_unstratified(row_count, f"numbers need {2 * _ROWS_PER_BIN} rows to be binned")
        classes = bin_by_quantiles(strata, np.arange(bin_count + 1) / bin_count)
    codes = classes.codes.copy()
    codes[classes.missing] = stream.draw_indices(len(classes.labels), int(classes.missing.sum()))
    return codes


def _warn_unstratified(row_count: int, reason: str) -> Ints:
    warn(f"The folds are not stratified, as in rsample, since {reason}. Drop like= to stratify them.")
    return np.zeros(row_count, np.intp)


FOLD_SAMPLERS: dict[str, Callable[[int, int, Vector | None, RandomStream], Ints]] = {
    "caret": _draw_caret_folds,
    "rsample": _draw_rsample_folds,
}
