"""Row selection by R's ``subset``, or by ``rows``, its counterpart for 0-based Python indices."""

from typing import NamedTuple, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.formula.evaluation import Evaluator
from pyboot_cv.formula.scope import Scope
from pyboot_cv.formula.syntax import Call, Name, Node, OperatorChain
from pyboot_cv.rcompat.vectors import Vector, is_all_true, to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import check_alignment
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, format_value

_INDEX_BASE_HINT = (
    "Positions could count from 0 or from 1. Pass positions from 0 as rows=, or R's as text, as in subset='-c(7, 18)'."
)


class SubsetRows(NamedTuple):
    """The indices of the selected rows, or None for all rows, and the number of rows whose ``subset`` is NA."""

    rows: Ints | None
    missing_count: int = 0


def select_subset_rows(
    subset: Node | ArrayLike | None, rows: ArrayLike | None, scope: Scope, index: pd.Index
) -> SubsetRows:
    """Return the rows that ``subset`` or ``rows`` selects from the data with the labels ``index``."""
    if subset is not None and rows is not None:
        raise PybootError("rows and subset are two forms of R's subset, so pass only one of them.")
    if isinstance(subset, Node):
        with np.errstate(all="ignore"):
            value = Evaluator(scope, {}).evaluate(subset)
        if value.kind == "logical":
            return _select_true_rows("subset", value, scope.n)
        if value.has_levels or _has_index_variable(subset):
            raise subset.span.make_error(f"subset must be a condition, such as year > 75. {_INDEX_BASE_HINT}")
        return SubsetRows(_convert_r_indices(value.values.ravel(), subset, scope.n))
    if subset is None and rows is None:
        return SubsetRows(None)
    if _is_valid_index_array(rows, scope.n):
        return SubsetRows(rows)
    name, selector = ("subset", subset) if rows is None else ("rows", rows)
    value = to_vector(selector, name)
    if value.kind == "logical":
        check_alignment(name, selector, index)
        return _select_true_rows(name, value, scope.n)
    if rows is None:
        raise PybootError(f"subset must be a boolean mask, or a condition as text. {_INDEX_BASE_HINT}")
    if value.has_levels or value.values.ndim > 1:
        raise PybootError(f"rows must be a list of positions, but it is {format_value(rows)}. R text goes to subset=.")
    if isinstance(rows, pd.Index) and not index.equals(pd.RangeIndex(scope.n)):
        raise PybootError(
            "rows takes positions, but this is an Index, and the data's labels are not its positions. For labels, "
            "pass data.index.get_indexer(labels). For positions, pass an array."
        )
    return SubsetRows(_validate_python_indices(value.values, scope.n))


def _is_valid_index_array(rows: ArrayLike | None, row_count: int) -> TypeGuard[Ints]:
    """Return whether ``rows`` is an index array within bounds. Viewed as unsigned, a negative index is too large."""
    if type(rows) is not np.ndarray or rows.dtype != np.intp or rows.ndim != 1:
        return False
    return is_all_true(rows.view(np.uintp) < row_count)


def _select_true_rows(name: str, condition: Vector, row_count: int) -> SubsetRows:
    if condition.values.size != row_count:
        raise PybootError(
            f"{name} has {format_count(condition.values.size, 'value')} for {row_count:,} rows. Pass one value per row."
        )
    return SubsetRows(np.flatnonzero(condition.values == 1), int(condition.missing.sum()))


def _has_index_variable(node: Node) -> bool:
    """Return whether ``node`` takes indices from a variable, other than as the bound of a range such as ``1:n``."""
    if isinstance(node, OperatorChain) and node.operators[0] == ":":
        return False
    if isinstance(node, Call) and node.function in ("seq", "seq_along", "which"):
        return False
    return isinstance(node, Name) or any(map(_has_index_variable, node.children))


def _convert_r_indices(values: Floats, node: Node, row_count: int) -> Ints:
    """Convert R's 1-based indices ``values`` to 0-based ones. Positive values select rows, and negative exclude."""
    invalid = (values % 1 != 0) | (np.abs(values) > row_count) | (values == 0)
    if invalid.any():
        raise node.span.make_error(
            f"Positions in R text are whole numbers from 1 to {row_count:,}, but this has "
            f"{_format_numbers(values[invalid])}."
        )
    indices = np.abs(values).astype(np.intp) - 1
    if (values > 0).all():
        return indices
    if (values > 0).any():
        raise node.span.make_error("Positive and negative positions cannot be mixed. Write -c(...) or -(a:b).")
    return np.delete(np.arange(row_count), indices)


def _validate_python_indices(values: Floats, row_count: int) -> Ints:
    with np.errstate(invalid="ignore"):
        invalid = values[(values % 1 != 0) | (values < 0) | (values >= row_count)]
    if not len(invalid):
        return values.astype(np.intp)
    fix = "To exclude rows, pass the others, or write subset='-c(7, 18)'." if invalid[0] < 0 else "They count from 0."
    raise PybootError(
        f"rows must be whole numbers from 0 to {row_count - 1:,}, but it has {_format_numbers(invalid)}. {fix}"
    )


def _format_numbers(values: Floats) -> str:
    return format_truncated_list(f"{value:.10g}" for value in values[:5])
