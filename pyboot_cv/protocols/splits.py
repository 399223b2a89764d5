"""Splits of rows into training and held-out rows, independent of any model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
import pandas as pd

from pyboot_cv.utils.arrays import Ints, group_indices_by_code
from pyboot_cv.utils.errors import format_truncated_list


def compute_complement_indices(indices: Ints, row_count: int) -> Ints:
    """Return the indices below ``row_count`` that are not in ``indices``, ascending."""
    is_other = np.ones(row_count, bool)
    is_other[indices] = False
    return is_other.nonzero()[0]


class Split(NamedTuple):
    """One fold. ``train_indices`` is None for the complement of ``test_indices``, and may be a range of step 1."""

    name: str
    test_indices: Ints
    train_indices: Ints | range | None = None


class Splits(ABC):
    """``count`` splits of ``n`` rows, numbered from 0. Each is called a fold."""

    n: int
    count: int
    is_leave_one_out = False

    @property
    @abstractmethod
    def labels(self) -> np.ndarray:
        """Each fold's label in results and messages."""

    @abstractmethod
    def get_test_indices(self, fold: int) -> Ints:
        """Return the indices of the rows that ``fold`` holds out."""

    @abstractmethod
    def get_train_indices(self, fold: int) -> Ints:
        """Return the indices of the rows that ``fold`` is fitted to."""

    @abstractmethod
    def format_fold_name(self, fold: int) -> str:
        """Return the name of ``fold`` in messages."""

    @property
    @abstractmethod
    def predicted_rows(self) -> Ints | slice:
        """The row index of each held-out prediction, in storage order."""

    @property
    @abstractmethod
    def prediction_partition(self) -> Partition:
        """The partition of the held-out predictions by fold."""

    @abstractmethod
    def get_prediction_indices(self, fold: int) -> Ints:
        """Return the indices of the predictions of ``fold`` among all held-out predictions."""

    def format_fold_names(self, folds: Sequence[int]) -> str:
        """Return the names of several ``folds`` in messages."""
        if len(folds) == 1:
            return self.format_fold_name(folds[0])
        return f"{len(folds):,} of {self.count:,} folds ({format_truncated_list(self.labels[list(folds)])})"

    @property
    def overlap(self) -> float:
        """The ratio of held-out to training rows if a row is held out by several folds, and otherwise 0."""
        return 0

    def with_row_labels(self, index: pd.Index) -> Splits:
        """Return the same splits, whose messages may name rows by ``index``."""
        return self

    @cached_property
    def sizes(self) -> Ints:
        """The number of rows that each fold holds out."""
        return np.array([len(self.get_test_indices(fold)) for fold in range(self.count)])

    @cached_property
    def fold_order(self) -> Ints:
        """The folds in the order of their labels, which is that of a loop in R."""
        return np.arange(self.count)

    def sort_folds(self, folds: Ints) -> Ints:
        """Sort fold indices by `fold_order`."""
        return self.fold_order[np.bincount(folds, minlength=self.count)[self.fold_order] > 0]


class SplitList(Splits):
    """Arbitrary splits, which may overlap or leave rows unused."""

    def __init__(self, row_count: int, splits: Sequence[Split]) -> None:
        self.n, self.count, self._splits = row_count, len(splits), splits

    @property
    @override
    def labels(self) -> Ints:
        return np.arange(1, self.count + 1)

    @override
    def get_test_indices(self, fold: int) -> Ints:
        return self._splits[fold].test_indices

    @override
    def get_train_indices(self, fold: int) -> Ints:
        _, test_indices, train_indices = self._splits[fold]
        if isinstance(train_indices, range):
            return np.arange(train_indices.start, train_indices.stop)
        return compute_complement_indices(test_indices, self.n) if train_indices is None else train_indices

    def count_train_rows(self, folds: Ints) -> Ints:
        """Return how often each of ``folds`` trains on each row, in an array of shape (folds, n)."""
        are_ranges = all(isinstance(self._splits[fold].train_indices, range) for fold in folds.tolist())
        counts: Ints = np.zeros((len(folds), self.n), np.int8 if are_ranges else np.int32)
        for fold_counts, fold in zip(counts, folds.tolist(), strict=True):
            if isinstance(train_indices := self._splits[fold].train_indices, range):
                fold_counts[train_indices.start : train_indices.stop] = 1
            else:
                fold_counts[:] = np.bincount(self.get_train_indices(fold), minlength=self.n)
        return counts

    @override
    def format_fold_name(self, fold: int) -> str:
        return self._splits[fold].name

    @cached_property
    @override
    def predicted_rows(self) -> Ints:
        return np.concatenate([split.test_indices for split in self._splits])

    @cached_property
    @override
    def prediction_partition(self) -> Partition:
        return build_partition(np.arange(self.count).repeat(self.sizes), self.labels)

    @cached_property
    @override
    def overlap(self) -> float:
        if np.bincount(self.predicted_rows).max() == 1:
            return 0
        return len(self.predicted_rows) / sum(len(self.get_train_indices(fold)) for fold in range(self.count))

    @cached_property
    def _ends(self) -> Ints:
        return self.sizes.cumsum()

    @override
    def get_prediction_indices(self, fold: int) -> Ints:
        return np.arange(self._ends[fold] - self.sizes[fold], self._ends[fold])


class Partition(Splits):
    """Folds that hold out each row once and train on all the others. ``fold_of_row`` is each row's fold."""

    fold_of_row: Ints

    @override
    def get_train_indices(self, fold: int) -> Ints:
        return (self.fold_of_row != fold).nonzero()[0]

    @override
    def format_fold_name(self, fold: int) -> str:
        return f"Fold {self.labels[fold]}"

    @property
    @override
    def predicted_rows(self) -> slice:
        return slice(None)

    @property
    @override
    def prediction_partition(self) -> Partition:
        return self

    @override
    def get_prediction_indices(self, fold: int) -> Ints:
        return self.get_test_indices(fold)

    @abstractmethod
    def get_held_out_rows(self, folds: Ints) -> tuple[Ints, Ints]:
        """Return the rows that ``folds`` hold out, ascending, and for each row its fold's index in ``folds``."""


class KFoldPartition(Partition):
    """A partition into fewer folds than rows, none empty, numbered in the order of their labels."""

    def __init__(self, fold_of_row: Ints, labels: np.ndarray, sizes: Ints) -> None:
        self.n, self.count = len(fold_of_row), len(labels)
        self.fold_of_row, self._labels, self.sizes = fold_of_row, labels, sizes

    @property
    @override
    def labels(self) -> np.ndarray:
        return self._labels

    @cached_property
    def _members(self) -> list[Ints]:
        return group_indices_by_code(self.fold_of_row)

    @override
    def get_test_indices(self, fold: int) -> Ints:
        return self._members[fold]

    @override
    def get_held_out_rows(self, folds: Ints) -> tuple[Ints, Ints]:
        index_of_fold = np.full(self.count, -1)
        index_of_fold[folds] = np.arange(len(folds))
        fold_indices = index_of_fold[self.fold_of_row]
        rows = np.flatnonzero(fold_indices >= 0)
        return rows, fold_indices[rows]


class LeaveOneOut(Partition):
    """Fold i is row i. R's shuffled labels are slow to compute, so ``make_labels`` is called on first use."""

    is_leave_one_out = True

    def __init__(
        self,
        row_count: int,
        make_labels: Callable[[], np.ndarray],
        order: Ints | None = None,
        index: pd.Index | None = None,
    ) -> None:
        self.n = self.count = row_count
        self._make_labels, self._order, self._index = make_labels, order, index

    @override
    def with_row_labels(self, index: pd.Index) -> LeaveOneOut:
        return LeaveOneOut(self.n, self._make_labels, self._order, index)

    @override
    def format_fold_name(self, fold: int) -> str:
        name = super().format_fold_name(fold)
        return name if self._index is None else f"Row {self._index[fold]}: {name}"

    @override
    def format_fold_names(self, folds: Sequence[int]) -> str:
        if len(folds) == 1 or self._index is None:
            return super().format_fold_names(folds)
        return f"{len(folds):,} of {self.count:,} folds (of rows {format_truncated_list(self._index[list(folds)])})"

    @cached_property
    @override
    def labels(self) -> np.ndarray:
        return self._make_labels()

    @cached_property
    @override
    def fold_of_row(self) -> Ints:  # type: ignore[override]
        return np.arange(self.n)

    @cached_property
    @override
    def sizes(self) -> Ints:
        return np.ones(self.n, np.intp)

    @cached_property
    @override
    def fold_order(self) -> Ints:
        return np.argsort(self.labels) if self._order is None else self._order

    @override
    def get_test_indices(self, fold: int) -> Ints:
        return np.array([fold])

    @override
    def get_held_out_rows(self, folds: Ints) -> tuple[Ints, Ints]:
        fold_indices = np.argsort(folds, kind="stable")
        return folds[fold_indices], fold_indices


def build_partition(codes: Ints, labels: np.ndarray) -> Partition:
    """Build the partition that puts row i into the fold ``labels[codes[i]]``. Unused labels are dropped."""
    sizes = np.bincount(codes, minlength=len(labels))
    count = np.count_nonzero(sizes)
    if count == len(codes):
        return LeaveOneOut(len(codes), labels[codes].copy, np.argsort(codes))
    if count == len(labels):
        return KFoldPartition(codes, labels, sizes)
    is_used = sizes > 0
    return KFoldPartition((np.cumsum(is_used) - 1)[codes], labels[is_used], sizes[is_used])


def find_single_fold_levels(codes: Ints, level_count: int, fold_of_row: Ints) -> Ints:
    """Return the level codes whose rows all lie in one fold."""
    last_fold_of_level = np.full(level_count, -1)
    last_fold_of_level[codes] = fold_of_row
    counts_in_other_folds = np.bincount(codes, last_fold_of_level[codes] != fold_of_row, level_count)
    return np.flatnonzero((counts_in_other_folds == 0) & (last_fold_of_level >= 0))
