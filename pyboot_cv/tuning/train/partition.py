"""caret's ``createDataPartition``: a stratified sample of training rows."""

import math
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from pyboot_cv.cross_validation.caret_rsample_folds import bin_by_quantiles, sort_levels_as_text
from pyboot_cv.rcompat.random_stream import RandomStream, Seed, use_seed
from pyboot_cv.rcompat.vectors import Vector, to_vector
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Ints, group_indices_by_code
from pyboot_cv.utils.data_frames import convert_to_pandas
from pyboot_cv.utils.errors import PybootError, format_truncated_list, format_value
from pyboot_cv.utils.validation import validate_call, validate_finite_number, validate_size

_DEFAULT_BREAK_COUNT = 5


@overload
def create_data_partition(
    y: ArrayLike, p: float = 0.5, *, times: None = None, groups: int | None = None, seed: Seed = None
) -> Ints: ...
@overload
def create_data_partition(
    y: ArrayLike, p: float = 0.5, *, times: int, groups: int | None = None, seed: Seed = None
) -> list[Ints]: ...
@validate_call(replacements={"list": "The result is one array, or a list of arrays if times is given."})
def create_data_partition(
    y: ArrayLike, p: float = 0.5, *, times: int | None = None, groups: int | None = None, seed: Seed = None
) -> Ints | list[Ints]:
    """Draw the indices of a training set, stratified by ``y``, as ``caret::createDataPartition`` does.

    Parameters
    ----------
    y : array_like of shape (rows,)
        Class labels, or numbers, which are binned at their quantiles.
    p : float
        The proportion of each stratum to draw. Each count is rounded up.
    times : int, optional
        The number of training sets. If it is given, the result is a list.
    groups : int, optional
        The number of quantiles, including both extremes, at which numbers are binned. The default is 5.
    seed : int, optional
        Draws as after ``set.seed(seed)``, and leaves the shared stream unchanged.

    Returns
    -------
    ndarray of int, or a list of them
        Ascending indices from 0, for ``data.iloc``.

    Examples
    --------
    >>> create_data_partition(["a", "a", "a", "a", "b", "b"], p=0.5, seed=1).tolist()
    [0, 2, 4]
    """
    strata = to_vector(convert_to_pandas(y), "y")
    if strata.values.size != len(strata) or len(strata) < 2:
        raise PybootError(f"y must be one column of at least 2 values, but it is {format_value(y)}.")
    if (is_invalid := ~np.isfinite(strata.values.ravel())).any():
        raise PybootError(
            f"y is missing or infinite at index {format_truncated_list(np.flatnonzero(is_invalid))}. Drop those rows."
        )
    p = validate_finite_number("p", p, "a proportion above 0 and at most 1", lambda value: 0 < value <= 1)
    set_count = validate_size("times", 1 if times is None else times, 1, limits.MAX_RESAMPLED_ROWS // len(strata))
    break_count = None if groups is None else max(validate_size("groups", groups, 1, limits.MAX_SEQUENCE_LENGTH), 2)
    members = group_by_stratum(strata, break_count)
    with use_seed(seed) as stream:
        index_sets = [draw_partition(members, p, stream) for _ in range(set_count)]
    return index_sets[0] if times is None else index_sets


def group_by_stratum(y: Vector, break_count: int | None = None) -> list[Ints]:
    """Return the row indices of each stratum, in the order in which caret samples them."""
    if y.kind == "numeric":
        y = bin_by_quantiles(y, np.linspace(0, 1, break_count or min(_DEFAULT_BREAK_COUNT, len(y))))
    elif not y.has_levels or len(np.unique(y.codes)) < len(y.labels):
        y = sort_levels_as_text(y)
    return [indices for indices in group_indices_by_code(y.codes.ravel()) if len(indices)]


def draw_partition(strata: list[Ints], p: float, stream: RandomStream) -> Ints:
    """Draw the proportion ``p`` of each stratum. A stratum of one row is included without a draw."""
    samples = [
        indices[stream.draw_distinct_indices(len(indices), math.ceil(len(indices) * p))]
        if len(indices) > 1
        else indices
        for indices in strata
    ]
    return np.sort(np.concatenate(samples))
