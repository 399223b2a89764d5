"""Reading and validating splits that are given as (train, test) indices, in a list or by a scikit-learn splitter."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.costs.predictions import Response
from pyboot_cv.cross_validation.folds import encode_labels
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.protocols.splits import Split, SplitList, Splits, build_partition
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.data_frames import check_alignment
from pyboot_cv.utils.errors import PybootError, format_truncated_list, format_value, prefix_error_message

# The limit on repeats, and on the splits of a splitter unless there are more rows than this.
MAX_SPLITS = 100_000


class Splitter(Protocol):
    """The interface of scikit-learn's splitters."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]:
        """Yield the (train, test) indices of each split."""


def is_splitter(folds: Any) -> bool:
    """Return whether ``folds`` is a splitter. A string also has a ``split`` method."""
    return hasattr(folds, "get_n_splits") or (hasattr(folds, "split") and not hasattr(folds, "__len__"))


def build_splits_from_splitter(splitter: Any, selection: RowSelection, response: Response, groups: Any) -> list[Splits]:
    """Return each repeat's splits, from a splitter that is called on the model's rows."""
    n = len(response.weights)
    return _group_into_repeats(
        _validate_splits(_call_splitter(splitter, selection, response, groups), n, None, groups), n
    )


def build_splits_from_pairs(pairs: Iterable[Any], selection: RowSelection, n: int) -> list[Splits]:
    """Return each repeat's splits of the model's ``n`` rows, from indices into all the data."""
    return _group_into_repeats(
        _validate_splits(_validate_data_indices(pairs, selection), len(selection.data), selection.rows, None), n
    )


def check_row_order(name: str, values: Any, selection: RowSelection) -> None:
    """Raise if ``values`` is a Series with the data's row labels in another order."""
    if isinstance(selection.data, pd.DataFrame):
        check_alignment(name, values, selection.data.index)


def is_index_pair(item: Any) -> bool:
    """Return whether ``item`` is a pair of one-dimensional arrays."""
    return isinstance(item, list | tuple) and len(item) == 2 and all(_is_vector(subset) for subset in item)


def _is_vector(values: Any) -> bool:
    return isinstance(values, range) or np.ndim(values) == 1


def _validate_data_indices(pairs: Iterable[Any], selection: RowSelection) -> Iterator[Any]:
    """Yield the pairs, and raise if they are row labels or indices into the model's rows only."""
    index, model_rows, index_bound = selection.data_index, selection.rows, 0
    for pair in pairs:
        for subset in pair if is_index_pair(pair) else ():
            if model_rows is None and not isinstance(subset, pd.Series | pd.Index):
                continue
            values = np.asarray(subset)
            if values.dtype == bool:
                check_row_order("mask", subset, selection)
                index_bound = len(index)
            elif isinstance(subset, pd.Index) and _are_row_labels(subset, index):
                raise PybootError(
                    "folds holds row labels, but takes indices. Pass data.index.get_indexer(labels) for each side."
                )
            elif values.dtype.kind in "iu":
                index_bound = max(index_bound, int(values.max(initial=0)) + 1)
        yield pair
    if model_rows is not None and index_bound == len(model_rows) <= model_rows.max():
        raise PybootError(
            f"folds seems to count only the model's {len(model_rows):,} rows, but indices refer to all "
            f"{len(index):,} rows of the data. Pass the splitter itself, or each side as a boolean mask of the data."
        )


def _are_row_labels(subset: pd.Index, index: pd.Index) -> bool:
    """Return whether ``subset`` holds row labels that differ from those rows' indices."""
    return bool(subset.isin(index).all()) and not np.array_equal(index.get_indexer_for(subset), subset)


def _call_splitter(splitter: Any, selection: RowSelection, response: Response, groups: Any) -> Iterator[Any]:
    data = selection.data if selection.rows is None else selection.data.take(selection.rows, axis=0)
    y = response.y if response.labels is None else response.labels
    group_arguments = []
    if groups is not None:
        # A splitter sorts the groups, so it gets the user's values, not their codes in category order.
        codes, values = encode_labels("groups", groups, len(data))
        group_arguments.append(values[codes])
    try:
        yield from splitter.split(data, np.array(y), *group_arguments)
    except (TypeError, ValueError) as error:
        raise PybootError(
            f"{splitter!r} could not split the rows: {error}\nIf it needs groups, pass groups=. To stratify by "
            "anything but classes, pass K and strata=."
        ) from error


def _validate_splits(pairs: Iterable[Any], row_count: int, model_rows: Ints | None, groups: Any) -> list[Split]:
    """Build splits from pairs of indices into ``row_count`` rows, of which the model uses ``model_rows``."""
    n = row_count if model_rows is None else len(model_rows)
    group_codes = None if groups is None else encode_labels("groups", groups, n)[0]
    max_count = max(row_count, MAX_SPLITS)
    splits, index_bytes = [], np.arange(n).tobytes()
    for number, pair in enumerate(itertools.islice(pairs, max_count + 1), 1):
        if (
            model_rows is None
            and group_codes is None
            and (split := _read_ordered_split(f"Split {number}", pair, index_bytes, n))
        ):
            splits.append(split)
            continue
        with prefix_error_message(f"Split {number}"):
            if not is_index_pair(pair):
                raise PybootError(f"Expected a pair of index arrays, (train, test), but got {format_value(pair)}.")
            train_indices, test_indices = (_convert_to_model_indices(subset, row_count, model_rows) for subset in pair)
            _check_disjoint(train_indices, test_indices, n, group_codes)
        # A sorted complement need not be stored. Any other order is kept, since a model may depend on it.
        is_complement = len(train_indices) + len(test_indices) == n and (np.diff(train_indices) > 0).all()
        splits.append(Split(f"Split {number}", test_indices, None if is_complement else train_indices))
    if not 0 < len(splits) <= max_count:
        raise PybootError(
            f"folds must give between 1 and {max_count:,} splits. A generator is empty once it has been used."
        )
    return splits


def _read_ordered_split(name: str, pair: Any, index_bytes: bytes, row_count: int) -> Split | None:
    """Return the split if it is a range of training rows and a later range of test rows, which needs no checks."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        return None
    train = _find_index_range(pair[0], index_bytes)
    test = train and _find_index_range(pair[1], index_bytes)
    if train and test and 0 <= train.start < train.stop <= test.start < test.stop <= row_count:
        return Split(name, np.arange(test.start, test.stop), train)
    return None


def _find_index_range(values: Any, index_bytes: bytes) -> range | None:
    """Return ``values`` as a range if they are consecutive. ``index_bytes`` holds all the row indices in order."""
    if isinstance(values, range):
        return values if values.step == 1 else None
    indices = np.asarray(values, order="C")
    if indices.dtype != np.intp or indices.ndim != 1 or not len(indices):
        return None
    # Comparing bytes is several times faster than comparing arrays, which would dominate a rolling-origin lm.
    start = indices.item(0)
    return (
        range(start, start + len(indices)) if index_bytes.startswith(indices.data, start * indices.itemsize) else None
    )


def _convert_to_model_indices(subset: ArrayLike, row_count: int, model_rows: Ints | None) -> Ints:
    """Convert indices into the data to indices into the model's rows."""
    indices = np.array(subset)
    if indices.dtype == bool and len(indices) == row_count:
        indices = np.flatnonzero(indices)
    if len(indices) and (indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= row_count):
        raise PybootError(
            f"Indices must be integers from 0 to {row_count - 1:,}, but these range from {indices.min()} to "
            f"{indices.max()}. R counts from 1, so subtract 1 from indices that come from R. A splitter gets only "
            "the rows that the model uses, so for indices into all the data pass list(splitter.split(data))."
        )
    indices = indices.astype(np.intp)
    return (
        indices
        if model_rows is None
        else np.repeat(np.arange(len(model_rows)), np.bincount(indices, None, row_count)[model_rows])
    )


def _check_disjoint(train_indices: Ints, test_indices: Ints, n: int, group_codes: Ints | None) -> None:
    if not len(train_indices) or not len(test_indices):
        raise PybootError(
            f"It has no rows to {'hold out' if len(train_indices) else 'train on'}. Put a row in each set."
        )
    test_counts = np.bincount(test_indices, minlength=n)
    if test_counts.max() > 1:
        raise PybootError(f"Index {test_counts.argmax()} occurs more than once in test. List each test row once.")
    if len(shared_indices := train_indices[test_counts[train_indices] > 0]):
        raise PybootError(
            f"Index {format_truncated_list(shared_indices)} is in both train and test. Keep each row on one side."
        )
    if group_codes is not None and (is_shared := np.isin(group_codes[test_indices], group_codes[train_indices])).any():
        raise PybootError(
            f"The groups value of row {test_indices[is_shared.argmax()]} occurs in both the train and test indices. "
            "Set folds to a group-aware splitter, such as GroupKFold."
        )


def _group_into_repeats(splits: list[Split], n: int) -> list[Splits]:
    """Return the splits as consecutive partitions if they form any, and otherwise as one `SplitList`."""
    partitions: list[Splits] = []
    fold_of_row, fold_count = np.full(n, -1), 0
    for split in splits:
        trains_on_complement = split.train_indices is None or (
            len(np.unique(split.train_indices)) == len(split.train_indices) == n - len(split.test_indices)
        )
        if not trains_on_complement or (fold_of_row[split.test_indices] >= 0).any():
            return [SplitList(n, splits)]
        fold_of_row[split.test_indices], fold_count = fold_count, fold_count + 1
        if fold_of_row.min() >= 0:
            partitions.append(build_partition(fold_of_row, np.arange(1, fold_count + 1)))
            fold_of_row, fold_count = np.full(n, -1), 0
    return [SplitList(n, splits)] if fold_count else partitions
