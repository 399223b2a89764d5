"""A cache of design layouts, which depend only on the variables' schemas, so that bootstrap fits share one."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pyboot_cv.formula.coding import encode_terms
from pyboot_cv.formula.design import Design, Variable
from pyboot_cv.formula.terms import Formula
from pyboot_cv.rcompat.vectors import Vector, VectorKind

# The kind, labels, row shape and contrasts of a vector.
_VectorSchema = tuple[VectorKind, tuple[str, ...], tuple[int, ...], Vector | None]


def build_design(formula: Formula, row_count: int, variables: Sequence[Variable]) -> Design:
    """Return the design of ``formula`` for ``variables``, which have ``row_count`` rows."""
    values = [variable.value for variable in variables]
    schemas = [(value.kind, value.labels, value.values.shape[1:], value.contrasts) for value in values]
    return _build_design_template(formula, *schemas).copy_with_variables(row_count, variables, values)


@lru_cache(maxsize=64)
def _build_design_template(formula: Formula, *schemas: _VectorSchema) -> Design:
    values = [Vector(np.empty((0, *shape)), kind, labels, contrasts=matrix) for kind, labels, shape, matrix in schemas]
    variables = [Variable(node.text, value) for node, value in zip(formula.variables, values, strict=True)]
    return Design(0, variables, encode_terms(formula.terms, values, formula.intercept), formula.intercept)
