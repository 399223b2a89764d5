"""The classifier of ``class::knn``, with R's handling of ties and its use of the random stream.

The neighbors of a test row are the k nearest training rows, and any others within a relative 1e-4 of the k-th squared
distance that remain in R's buffer. The buffer holds 2k - 1 rows, and grows on exact ties. With k = 1 and the squared
distances 1, 1 and 1.00001, the first two rows vote. The order of the rows matters only if near ties overflow the
buffer, so only those test rows are scanned sequentially as in R.
"""

import bisect
import math
import operator
from collections.abc import Iterator
from functools import reduce
from typing import Any, Literal, NamedTuple, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.models.knn.neighbor_search import build_neighbor_search, should_use_kd_tree
from pyboot_cv.rcompat.random_stream import get_current_stream
from pyboot_cv.rcompat.vectors import as_floats, to_vector
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats, Ints, Mask, make_chunk_slices
from pyboot_cv.utils.data_frames import check_alignment, convert_to_pandas
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, validate_integer
from pyboot_cv.utils.validation import validate_boolean, validate_call

_TIE_FACTOR = 1 + 1e-4
# The number of distances per batch, which amortizes numpy's overhead and bounds the memory.
_BATCH_CELLS = 100_000
# The factor by which the number of candidates grows if it was too small.
_GROWTH_FACTOR = 4


class Vote(NamedTuple):
    """The result of `knn` with ``prob=True``.

    Attributes
    ----------
    labels : ndarray
        The predicted label of every test row.
    prob : ndarray
        The proportion of the votes for that label, which is R's ``attr(, "prob")``.

    Examples
    --------
    >>> knn([0, 1, 9], [2], ["a", "a", "b"], k=2, prob=True).prob.tolist()
    [1.0]
    """

    labels: np.ndarray
    prob: Floats


@overload
def knn(
    train: ArrayLike, test: ArrayLike, cl: ArrayLike, k: int = 1, *, prob: Literal[False] = False
) -> np.ndarray: ...
@overload
def knn(train: ArrayLike, test: ArrayLike, cl: ArrayLike, k: int = 1, *, prob: Literal[True]) -> Vote: ...
@validate_call(not_ported="l use_all")
def knn(train: ArrayLike, test: ArrayLike, cl: ArrayLike, k: int = 1, *, prob: bool = False) -> np.ndarray | Vote:
    """Classify test rows by the majority vote of the k nearest training rows, as R's ``class::knn`` does.

    Parameters
    ----------
    train, test : array_like
        Numeric tables with the same columns.
    cl : array_like
        One label per row of ``train``.
    k : int, default 1
        The number of neighbors. Rows tied with the k-th also vote. Tied votes are broken with the stream that
        `set_seed` starts.
    prob : bool, default False
        Whether to also return the proportion of the votes for the predicted label.

    Returns
    -------
    ndarray or Vote
        The predicted labels, or with ``prob`` the pair ``labels, prob``.

    Examples
    --------
    >>> knn([[0, 0], [1, 0], [5, 5]], [[4, 4], [1, 1]], ["low", "low", "high"]).tolist()
    ['high', 'low']
    >>> knn([0, 1, 2, 9], [1.2], ["a", "a", "b", "b"], k=3, prob=True).prob.round(2).tolist()
    [0.67]
    """
    train, test, cl = convert_to_pandas(train), convert_to_pandas(test), convert_to_pandas(cl)
    train_points, test_points = _validate_points("train", train), _validate_points("test", test)
    prob = validate_boolean("prob", prob)
    if np.ndim(test) < 2 and train_points.shape[1] > 1:
        test_points = test_points.T
    if test_points.shape[1] != train_points.shape[1]:
        train_width = format_count(train_points.shape[1], "column")
        raise PybootError(f"train has {train_width} and test has {test_points.shape[1]}. Pass the same columns.")
    if isinstance(train, pd.DataFrame) and isinstance(test, pd.DataFrame):
        if set(train) == set(test) and list(train) != list(test):
            raise PybootError("test has the columns of train in another order. Pass test[train.columns].")
    if isinstance(train, pd.DataFrame | pd.Series):
        check_alignment("cl", cl, train.index)
    classes = to_vector(cl, "cl")
    # A factor's unused levels affect R's tie-breaking, so they are kept.
    classes = classes if classes.has_levels else classes.as_factor()
    if len(classes) != len(train_points) or classes.missing.any():
        raise PybootError(
            f"cl must have one label for each of the {len(train_points):,} rows of train, and none missing."
        )
    k = validate_integer("k", k, 1)
    if k > len(train_points):
        raise PybootError(f"k is {k}, but train has only {format_count(len(train_points), 'row')}. Choose a smaller k.")

    codes, class_count = classes.codes, len(classes.labels)
    # Labels are returned in the type of cl, so every class is represented by one of its rows.
    representative_rows = np.zeros(class_count, np.intp)
    representative_rows[codes] = np.arange(len(codes))
    votes = count_votes(train_points, test_points, codes, class_count, k)
    labels = np.asarray(cl).ravel()[representative_rows[select_winning_classes(votes)]]
    return Vote(labels, votes.max(axis=1) / votes.sum(axis=1)) if prob else labels


def _check_problem_size(train_points: Floats, rows: int, classes: int, k: int) -> None:
    limits.check_size(rows, classes, "The table of votes", "cl must hold classes, not measurements.")
    distances = rows * (k if should_use_kd_tree(train_points) else len(train_points))
    if distances > limits.MAX_DISTANCES:
        raise PybootError(
            f"This would take {distances:,} distances, and the limit is {limits.MAX_DISTANCES:,}. "
            "Use fewer rows in train, or pass test in chunks."
        )


def _validate_points(name: str, value: Any) -> Floats:
    try:
        points = as_floats(value)
    except TypeError, ValueError:
        message = f"{name} must hold numbers only."
        if isinstance(value, pd.DataFrame):
            message += f" The columns {format_truncated_list(value.select_dtypes(exclude=['number', 'bool']))} do not."
        raise PybootError(message) from None
    if points.ndim > 2 or not np.isfinite(points).all() or (points.ndim == 2 and not points.shape[1]):
        raise PybootError(f"{name} must be a table of finite numbers, with none missing. Drop or fill those rows.")
    return np.ascontiguousarray(points if points.ndim == 2 else points.reshape(-1, 1))


def _compute_squared_distances(columns: Floats, test_points: Floats, rows: Ints | slice) -> Floats:
    """Return squared distances, summed in column order as in R, since ties depend on the rounding."""
    differences = (
        train_points[rows] - coordinate[:, None]
        for train_points, coordinate in zip(columns, test_points.T, strict=True)
    )
    return reduce(operator.iadd, (np.square(difference, out=difference) for difference in differences))


def count_votes(train_points: Floats, test_points: Floats, codes: Ints, class_count: int, k: int) -> Ints:
    """Return the votes, with one row per test row and one column per class."""
    _check_problem_size(train_points, len(test_points), class_count, k)
    distinct, copies = np.unique(test_points, axis=0, return_inverse=True)
    votes = np.zeros((len(distinct), class_count), np.intp)
    for rows, nearest, is_neighbor in _find_neighbors(train_points, distinct, codes, k):
        cells = codes[nearest] + class_count * np.arange(len(rows))[:, None]
        votes[rows] = np.bincount(cells[is_neighbor], minlength=class_count * len(rows)).reshape(-1, class_count)
    return votes[copies.ravel()]


def average_neighbors(train_points: Floats, test_points: Floats, y: Floats, k: int) -> Floats:
    """Return the mean of ``y`` over the neighbors of every test row."""
    _check_problem_size(train_points, len(test_points), 1, k)
    distinct, copies = np.unique(test_points, axis=0, return_inverse=True)
    means = np.empty(len(distinct))
    for rows, nearest, is_neighbor in _find_neighbors(train_points, distinct, y, k):
        # Summing in sorted order gives equal sets of neighbors exactly equal means.
        values = np.sort(np.where(is_neighbor, y[nearest], 0), axis=1)
        means[rows] = values.cumsum(axis=1)[:, -1] / is_neighbor.sum(axis=1)
    return means[copies.ravel()]


def _find_neighbors(
    train_points: Floats, test_points: Floats, targets: np.ndarray, k: int
) -> Iterator[tuple[Ints, Ints, Mask]]:
    """Yield test row indices, their candidate training rows, and a mask of the candidates that are neighbors.

    The search widens until the candidates provably include all neighbors. R's buffer is simulated only if it overflows
    and the neighbors' ``targets`` differ.
    """
    search, columns, n = build_neighbor_search(train_points), train_points.T.copy(), len(train_points)
    pending, candidate_count = np.arange(len(test_points)), k + 1
    while len(pending):
        candidate_count, unfinished = min(candidate_count, n), []
        for chunk in make_chunk_slices(len(pending), candidate_count, _BATCH_CELLS):
            rows = pending[chunk]
            nearest, bound = search(test_points[rows], candidate_count)
            distances = _compute_squared_distances(columns, test_points[rows], nearest)
            kth_distances = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
            is_neighbor = distances <= kth_distances * _TIE_FACTOR
            is_complete = (bound > kth_distances[:, 0] * _TIE_FACTOR) | (candidate_count == n)
            overflows = is_neighbor.sum(axis=1) > np.maximum(2 * k - 1, (distances <= kth_distances).sum(axis=1))
            for index in np.flatnonzero(is_complete & overflows):
                if np.ptp(targets[nearest[index, is_neighbor[index]]]):
                    all_distances = _compute_squared_distances(columns, test_points[rows[index], None], slice(None))[0]
                    is_neighbor[index] = np.isin(nearest[index], _find_neighbors_sequentially(all_distances, k))
            yield rows[is_complete], nearest[is_complete], is_neighbor[is_complete]
            unfinished.append(rows[~is_complete])
        pending, candidate_count = np.concatenate(unfinished), _GROWTH_FACTOR * candidate_count


def _find_neighbors_sequentially(distances: Floats, k: int) -> list[int]:
    """Return the rows in R's final buffer. Its threshold never increases, so growing chunks are prefiltered."""
    buffer: list[tuple[float, int]] = []
    capacity, max_distance, start = 2 * k - 1, math.inf, 0
    while start < len(distances):
        end = _GROWTH_FACTOR * (start + k)
        rows = start + np.flatnonzero(distances[start:end] <= max_distance)
        for entry in zip(distances[rows].tolist(), rows.tolist(), strict=True):
            if entry[0] <= max_distance:
                bisect.insort(buffer, entry)
                if len(buffer) > capacity:
                    capacity += buffer[-1][0] == buffer[k - 1][0]
                    del buffer[capacity:]
                if len(buffer) >= k:
                    max_distance = buffer[k - 1][0] * _TIE_FACTOR
        start = end
    return [row for distance, row in buffer if distance <= max_distance]


def select_winning_classes(votes: Ints) -> Ints:
    """Return the majority class per row. As in R, a class that ties the running maximum, even at 0, draws a uniform."""
    previous_votes = np.column_stack([np.zeros(len(votes), np.intp), votes[:, :-1]])
    running_max = np.maximum.accumulate(previous_votes, axis=1)
    is_tied, is_max = votes == running_max, votes == votes.max(axis=1, keepdims=True)
    uniforms = np.zeros(votes.shape)
    uniforms[is_tied] = get_current_stream().draw_uniforms(int(is_tied.sum()))
    replaces_winner = is_max & (np.cumsum(is_max, axis=1) * uniforms < 1)
    return votes.shape[1] - 1 - np.argmax(replaces_winner[:, ::-1], axis=1)
