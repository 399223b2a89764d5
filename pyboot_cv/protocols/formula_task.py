"""The base of tasks whose model has an R formula, and the checks that its design can be built in every fold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self, override

import numpy as np

from pyboot_cv.costs.predictions import Response
from pyboot_cv.formula.design import Design, Variable
from pyboot_cv.formula.frame import ModelFrame
from pyboot_cv.protocols.responses import build_response
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.protocols.splits import Partition, Splits, find_single_fold_levels
from pyboot_cv.protocols.task import ResamplingTask
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import as_frame
from pyboot_cv.utils.errors import PybootError, format_count, warn

# The cells of all the folds' model matrices in one batch: 16 MB, and tens of milliseconds for an IRLS step.
_TASK_CELLS = 2_000_000
_MAX_FOLDS_PER_TASK = 64
_SAMPLED_ROWS_PER_LEVEL = 20


@dataclass(frozen=True, eq=False)
class FormulaTask(ResamplingTask):
    """A task with a model ``frame``, whose terms such as ``poly`` are fitted again on each fold's training rows."""

    frame: ModelFrame

    @classmethod
    def bind_frame(cls, frame: ModelFrame, data: Any, response: Response | None = None, **fields: Any) -> Self:
        """Build the task, after checking that ``data`` is what ``frame`` was evaluated on.

        ``response`` defaults to `build_response` of the frame. ``fields`` are those of the subclass.
        """
        data = as_frame(data)
        selection = RowSelection(data, frame.locate_rows(data))
        check_variables(frame.design, frame.offsets)
        warn_of_cross_row_dependency([frame.response, frame.weights] if frame.weights else [frame.response])
        return cls(response or build_response(frame, data), selection, frame.formula.text, frame, **fields)

    @override
    def validate_splits(self, splits: Splits) -> None:
        check_levels(self.frame.design, splits)

    def build_fold_matrix(self, train_indices: Ints) -> Floats:
        """Build the model matrix of all rows, with its transforms fitted to the training rows. Do not modify it."""
        design = self.frame.design
        return design.rebuild_matrix(design.fit_state(train_indices))


def compute_max_batch_size(design: Design) -> int:
    """Return the number of folds whose model matrices fit in one batch."""
    return min(_TASK_CELLS // max(design.n * design.term_boundaries[-1], 1), _MAX_FOLDS_PER_TASK)


def check_variables(design: Design, offsets: Iterable[Variable]) -> None:
    """Raise if a variable cannot be evaluated from a fold's training rows."""
    for variable in (*design.variables, *offsets):
        if variable.is_stateful and variable not in design.variables:
            raise PybootError(
                f"{variable.name} depends on other rows, which an offset cannot do. Make it a column of the data."
            )
        variable.check_resamplable()


def has_cross_row_dependency(variable: Variable) -> bool:
    """Return whether the value of ``variable`` in one row depends on other rows."""
    return variable.is_stateful or variable.find_cross_row_dependency() is not None


def warn_of_cross_row_dependency(variables: Iterable[Variable]) -> None:
    """Warn of a response or weights computed from several rows, since they are the same in every fold."""
    for variable in filter(has_cross_row_dependency, variables):
        warn(
            f"{variable.name} is computed once, from the full data. R computes it again from each fold's "
            "training rows, so its result can differ. Make it a column of the data, and the two agree.",
            unlike_r=True,
        )


def _find_unseen_levels(codes: Ints, level_count: int, splits: Splits) -> Iterator[tuple[int, int]]:
    """Yield each fold with each level code that it holds out but does not train on."""
    if isinstance(splits, Partition):
        for level in find_single_fold_levels(codes, level_count, splits.fold_of_row):
            yield splits.fold_of_row[np.argmax(codes == level)], level
        return
    for fold in range(splits.count):
        test_codes, train_indices = codes[splits.get_test_indices(fold)], splits.get_train_indices(fold)
        is_seen = np.zeros(level_count, bool)
        # A sample of the training rows usually has all the levels, which saves a pass over them.
        is_seen[codes[train_indices[:: 1 + len(train_indices) // (_SAMPLED_ROWS_PER_LEVEL * level_count)]]] = True
        if not is_seen[test_codes].all():
            is_seen[codes[train_indices]] = True
            yield from ((fold, level) for level in np.unique(test_codes[~is_seen[test_codes]]).tolist())


def check_levels(design: Design, splits: Splits) -> None:
    """Raise if a split's training rows lack a level that it must predict."""
    for variable in (variable for variable in design.variables if variable.value.has_levels):
        codes, labels = variable.value.codes, variable.value.labels
        for fold, level in _find_unseen_levels(codes, len(labels), splits):
            row_count, test_count = (
                int((rows == level).sum()) for rows in (codes, codes[splits.get_test_indices(fold)])
            )
            stratify_hint = "" if row_count == 1 else ", spread it with make_folds(strata=)"
            fix = f"Merge that level with another{stratify_hint}, or drop those rows."
            if len(labels) == splits.n:
                fix = f"It only identifies the rows, so take it out of the formula: - {variable.name}"
            cause = "holds out every" if test_count == row_count else "trains on no"
            raise PybootError(
                f"{splits.format_fold_name(fold)} {cause} row where {variable.name} is {labels[level]!r} "
                f"({format_count(row_count, 'row')}), so its model cannot predict them.\n{fix}"
            )
