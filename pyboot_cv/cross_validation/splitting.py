"""From the arguments ``K``, ``folds``, ``train``, ``strata``, ``groups`` and ``repeats`` to splits of a model's rows.

A run has one or more *repeats*, each a set of splits. A new kind of split is a function here that returns them.
"""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.costs.predictions import Response
from pyboot_cv.cross_validation.folds import choose_fold_count, draw_folds, encode_labels, make_folds
from pyboot_cv.cross_validation.index_pairs import (
    MAX_SPLITS,
    Splitter,
    build_splits_from_pairs,
    build_splits_from_splitter,
    check_row_order,
    is_index_pair,
    is_splitter,
)
from pyboot_cv.parallel.seeding import RandomScope
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.protocols.splits import Partition, Split, SplitList, Splits, build_partition, compute_complement_indices
from pyboot_cv.rcompat.random_stream import Seed, get_current_stream
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.data_frames import check_alignment, convert_to_pandas
from pyboot_cv.utils.errors import PybootError, format_count, format_value, warn
from pyboot_cv.utils.validation import validate_size

GivenFolds = ArrayLike | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]


@dataclass(frozen=True)
class SplitPlan:
    """The splits of each repeat. ``K`` is the number of folds in one, or None for a validation set."""

    repeats: list[Splits]
    K: int | None
    is_user_defined: bool = False

    @property
    def has_only_partitions(self) -> bool:
        """Whether each repeat holds out every row once, and trains on all the others."""
        return all(isinstance(splits, Partition) for splits in self.repeats)

    @property
    def title(self) -> str:
        """The name of the method in printouts."""
        if self.K is None:
            return "Validation set"
        if not self.has_only_partitions:
            return f"Cross-validation on {format_count(self.K, 'split')}"
        name = "Leave-one-out" if self.repeats[0].is_leave_one_out else f"{self.K}-fold"
        return f"{name} cross-validation"

    @property
    def repeat_suffix(self) -> str:
        """The number of repeats in printouts, or an empty string for one."""
        return f", {len(self.repeats)} repeats" if len(self.repeats) > 1 else ""


@dataclass(frozen=True)
class SplitOptions:
    """The user's arguments that specify how the rows are split."""

    K: float | None = None
    folds: GivenFolds | None = None
    train: float | ArrayLike | None = None
    strata: ArrayLike | None = None
    groups: ArrayLike | None = None
    repeats: int = 1

    @property
    def fixed_by(self) -> str | None:
        """The name of the argument that specifies the splits, or None if they are drawn."""
        if self.folds is not None:
            return "folds"
        return None if self.train is None or _is_fraction(self.train) else "train"

    @property
    def _runs_splitter(self) -> bool:
        return is_splitter(self.folds) or isinstance(self.folds, Iterator)

    def check_seed(self, seed: Seed, models_can_draw: bool) -> None:
        """Raise if ``seed`` is given but nothing in the call can draw."""
        splitter_can_draw = self._runs_splitter and getattr(self.folds, "random_state", None) is None
        if seed is not None and self.fixed_by and not (models_can_draw or splitter_can_draw):
            raise PybootError(f"seed would do nothing, since {self.fixed_by} fixes the split. Pass only one of them.")

    def build_plan(self, selection: RowSelection, response: Response, scope: RandomScope | None = None) -> SplitPlan:
        """Draw all the repeats from the current stream. ``scope`` seeds a splitter that has no ``random_state``."""
        with scope.seed_numpy(self._runs_splitter) if scope else nullcontext():
            plan, index = self._draw_splits(selection, response), selection.index
        return SplitPlan([splits.with_row_labels(index) for splits in plan.repeats], plan.K, plan.is_user_defined)

    def _draw_splits(self, selection: RowSelection, response: Response) -> SplitPlan:
        row_count = len(response.weights)
        self._check_compatible()
        repeats = validate_size("repeats", self.repeats, 1, min(MAX_SPLITS, limits.MAX_DRAWS // row_count))
        if repeats > 1 and (self.fixed_by or (self.train is None and self.K in (None, row_count))):
            raise PybootError(
                "Every repeat would be the same, since repeats draws only K folds or a proportion to train on. Pass a "
                "smaller K or a proportion as train, or a splitter that repeats itself, such as RepeatedKFold."
            )
        strata = select_model_rows("strata", self.strata, selection)
        groups = select_model_rows("groups", self.groups, selection)
        if self.train is not None:
            return SplitPlan(
                [_build_validation_split(self.train, selection, row_count, strata) for _ in range(repeats)], None
            )
        if self.folds is not None:
            split_sets = _build_user_defined_splits(self.folds, selection, response, groups)
            return SplitPlan(split_sets, split_sets[0].count, is_user_defined=True)
        if strata is None and groups is None:
            fold_count = choose_fold_count(row_count, self.K)
            return SplitPlan(
                [draw_folds(row_count, fold_count, get_current_stream()) for _ in range(repeats)], fold_count
            )
        if self.K is None:
            partition = _build_partition_from_labels("groups", groups, row_count)
            return SplitPlan([partition], partition.count)
        labels = [make_folds(row_count, self.K, strata=strata, groups=groups) for _ in range(repeats)]
        if repeats > 1 and all(_is_same_split(labels[0], repeat_labels) for repeat_labels in labels[1:]):
            warn(
                "Every repeat has the same folds, since the groups' sizes allow no other balanced assignment. "
                "For folds that vary, pass folds=GroupShuffleSplit() with groups."
            )
        return SplitPlan(
            [_build_partition_from_labels("folds", repeat_labels, row_count) for repeat_labels in labels],
            int(labels[0].max()),
        )

    def _check_compatible(self) -> None:
        passed_names = [name for name in ("K", "folds", "train") if getattr(self, name) is not None]
        if len(passed_names) > 1:
            raise PybootError(
                f"{' and '.join(passed_names)} each specify how to split the rows. Pass only one of them."
            )
        if self.strata is not None and self.K is None and not _is_fraction(self.train):
            raise PybootError(
                "strata would do nothing, since no split is drawn. Pass K or a proportion as train, or drop strata."
            )
        if self.groups is not None and passed_names not in ([], ["K"]) and not is_splitter(self.folds):
            raise PybootError(
                f"groups would do nothing beside this {passed_names[0]}. Pass K or a splitter, or drop groups."
            )


def _is_same_split(first: Ints, second: Ints) -> bool:
    return np.array_equal(pd.factorize(first)[0], pd.factorize(second)[0])


def _is_fraction(train: Any) -> bool:
    return isinstance(train, Real) and 0 < float(train) < 1


def select_model_rows(name: str, values: Any, selection: RowSelection) -> Any:
    """Restrict ``values``, given for all rows of the data or only the model's, to the model's rows."""
    if values is None:
        return None
    if selection.rows is not None and isinstance(values, pd.Series) and values.index.equals(selection.index):
        if values.index.equals(selection.data_index) and (np.diff(selection.rows) != 1).any():
            raise PybootError(
                f"The data's row labels repeat, so {name} could be in the order of the data or of the fit's rows. "
                "Fit to data.reset_index(drop=True)."
            )
        return values
    check_row_order(name, values, selection)
    is_column = hasattr(values, "__len__") and not isinstance(values, str) and getattr(values, "ndim", 1) == 1
    if selection.rows is None or not is_column:
        return values
    if len(values) != len(selection.data):
        check_alignment(name, values, selection.index)
        return values
    return pd.Series(convert_to_pandas(values)).take(selection.rows)


def _build_partition_from_labels(name: str, labels: Any, row_count: int) -> Partition:
    """Build folds from one label per row."""
    folds = build_partition(*encode_labels(name, labels, row_count))
    if folds.count < 2:
        raise PybootError(
            f"{name} puts every row in one fold, which leaves no rows to train on. Use two labels or more."
        )
    return folds


def _draw_training_indices(row_count: int, train_count: int, strata: Any) -> Ints:
    """Draw the training rows. Each stratum contributes its proportion, to within one row."""
    if strata is None:
        return get_current_stream().draw_distinct_indices(row_count, train_count)
    shuffled = get_current_stream().draw_distinct_indices(row_count, row_count)
    codes = encode_labels("strata", strata, row_count)[0]
    by_stratum = shuffled[np.argsort(codes[shuffled], kind="stable")]
    return by_stratum[((np.arange(train_count) + 0.5) * row_count / train_count).astype(np.intp)]


def _build_validation_split(train: Any, selection: RowSelection, row_count: int, strata: Any) -> Splits:
    if _is_fraction(train):
        train_indices = _draw_training_indices(row_count, round(float(train) * row_count), strata)
    else:
        mask = to_vector(select_model_rows("train", train, selection), "train")
        if mask.kind != "logical" or mask.values.shape != (row_count,) or mask.missing.any():
            raise PybootError(
                f"train must be a proportion between 0 and 1, or True or False for each of {row_count:,} rows, but it "
                f"is {format_value(train)}. For indices from 0, pass np.isin(range(len(data)), indices)."
            )
        train_indices = np.flatnonzero(mask.values)
    if not 0 < len(train_indices) < row_count:
        purpose = "hold out" if len(train_indices) else "train on"
        raise PybootError(
            f"train leaves none of the {row_count:,} rows to {purpose}. Put at least one row on each side."
        )
    return SplitList(row_count, [Split("The validation split", compute_complement_indices(train_indices, row_count))])


def _build_user_defined_splits(folds: Any, selection: RowSelection, response: Response, groups: Any) -> list[Splits]:
    """Build the splits of a splitter, of a list of index pairs, or of one label per row."""
    row_count = len(response.weights)
    if is_splitter(folds):
        return build_splits_from_splitter(folds, selection, response, groups)
    if isinstance(folds, Iterator) or (isinstance(folds, list | tuple) and folds and is_index_pair(folds[0])):
        return build_splits_from_pairs(folds, selection, row_count)
    return [_build_partition_from_labels("folds", select_model_rows("folds", folds, selection), row_count)]
