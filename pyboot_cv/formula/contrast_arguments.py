"""The ``contrasts=`` argument of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.formula.contrasts import build_named_contrasts, resize_contrasts
from pyboot_cv.formula.evaluation import Evaluator
from pyboot_cv.formula.expression import Expression
from pyboot_cv.formula.scope import bind_names
from pyboot_cv.formula.syntax import Call, Name, parse
from pyboot_cv.rcompat.vectors import Vector, to_vector
from pyboot_cv.utils.data_frames import ColumnLookup
from pyboot_cv.utils.errors import (
    PybootError,
    format_suggestion,
    format_truncated_list,
    format_value,
    prefix_error_message,
    warn,
)

Contrasts = Mapping[str, str | ArrayLike]


def set_contrasts(contrasts: Contrasts, variables: Sequence[Expression], columns: ColumnLookup | None) -> None:
    """Attach ``contrasts`` to the factors in ``variables``.

    An entry for one of ``columns`` that the model does not use is ignored, because ``update`` can leave one behind.
    """
    if not isinstance(contrasts, Mapping):
        raise PybootError(
            f"contrasts must be a dict such as {{'wool': 'contr.sum'}}, but it is {format_value(contrasts)}."
        )
    keys = [variable.node.name if isinstance(variable.node, Name) else variable.name for variable in variables]
    variables_by_name = dict(zip(keys, variables, strict=True))
    column_names = set(columns or ())
    for key, specification in contrasts.items():
        with prefix_error_message(f"The contrasts for {key}"):
            node = None if key in variables_by_name or key in column_names else parse(str(key))
            name = key if node is None else node.text
            if name in variables_by_name:
                variable = variables_by_name[name]
                matrix = _build_contrast_matrix(specification, variable.value)
                variable.value = replace(variable.value, contrasts=matrix)
            elif containing_variables := [variable.name for variable in variables if name in variable.node.names]:
                warn(f"The contrasts for {name} are ignored, as in R. Use the key {containing_variables[0]!r}.")
            elif node is not None and not node.names <= column_names:
                raise PybootError(f"The model has no such variable.{format_suggestion(name, variables_by_name)}")


def _build_contrast_matrix(specification: str | ArrayLike, factor: Vector) -> Vector:
    if factor.kind == "numeric":
        raise PybootError("The variable is numeric, and only a factor has contrasts. Use factor(x) as key and term.")
    levels = factor.levels
    if not isinstance(specification, str):
        is_nested_list = isinstance(specification, list) and any(isinstance(row, list | tuple) for row in specification)
        matrix = to_vector(pd.DataFrame(specification).to_numpy() if is_nested_list else specification, "The matrix")
        row_labels = specification.index if isinstance(specification, pd.DataFrame) else None
        if row_labels is not None and row_labels.inferred_type == "string" and tuple(row_labels) != levels:
            raise PybootError(
                f"The matrix's rows must be the levels, in order: {format_truncated_list(map(repr, levels), 12)}."
            )
    elif isinstance(node := parse(specification), Call):
        matrix = Evaluator(bind_names([node], None, {}), {}).evaluate(node)
    else:
        matrix = build_named_contrasts(specification, levels)
    # R extends a vector to a full set of contrasts, but uses a matrix unchanged.
    return resize_contrasts(levels, matrix, matrix.values.shape[1] if matrix.values.ndim > 1 else len(levels) - 1)
