"""A variable of an R formula, which can be evaluated on the fitted rows, on a fold, or on new data."""

from collections.abc import Hashable, Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, override

import numpy as np
import pandas as pd

from pyboot_cv.formula.affine import is_affine_in_fitted_state
from pyboot_cv.formula.bases import Spline
from pyboot_cv.formula.design import Variable, depends_on_other_rows
from pyboot_cv.formula.evaluation import Evaluator, StateCache
from pyboot_cv.formula.functions import WARNING_FUNCTION_NAMES
from pyboot_cv.formula.scope import Scope
from pyboot_cv.formula.syntax import Call, Name, Node
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, prefix_error_message, warn

# Above this row count, arithmetic dominates the interpreter's overhead and cached columns use too much memory.
_MAX_CACHED_ROWS = 20_000


@dataclass(eq=False)
class Expression(Variable):
    """An R expression with its value on the ``rows`` of its ``scope``, or on all rows if ``rows`` is None.

    ``stateful_calls`` and ``cross_row_nodes`` are those of its `Evaluator`. ``is_predictable`` is False if a user-
    defined function in it depends on other rows.
    """

    name: str
    value: Vector
    node: Node
    scope: Scope
    state_cache: StateCache = field(default_factory=dict)
    stateful_calls: Sequence[Call] = ()
    cross_row_nodes: Sequence[Node] = ()
    is_predictable: bool = True
    is_stateful: bool = False
    is_nested: bool = False
    is_affine: bool = False
    rows: Ints | None = None

    @override
    def find_cross_row_dependency(self) -> str | None:
        return self.cross_row_nodes[0].text if self.cross_row_nodes else None

    def restrict_to_rows(self, rows: Ints | None) -> None:
        """Narrow the variable to the fitted rows, and its levels to those that they have."""
        self.rows = rows
        value = self.value if rows is None else self.value[rows]
        self.value = value.drop_unused_levels() if value.has_levels else value
        if value.contrasts is not None and self.value.contrasts is None:
            warn(f"{self.name} has levels with no fitted row, so its contrasts are dropped, as in R.")

    @cached_property
    def _fitted_scope(self) -> Scope:
        return self.scope if self.rows is None else self.scope.select_rows(self.rows, self.node.names)

    @property
    @override
    def quantile_column(self) -> Floats | None:
        evaluator, call = Evaluator(self._fitted_scope, dict(self.state_cache)), self.stateful_calls[0]
        if self.is_nested or not isinstance(self.state_cache[call], Spline) or not evaluator.has_fixed_settings(call):
            return None
        return evaluator.evaluate_transform_input(call).values.ravel()

    @override
    def fit_state(self, train_indices: Ints) -> Hashable:
        evaluator = Evaluator(self._fitted_scope.select_rows(train_indices, self.node.names), dict(self.state_cache))
        with np.errstate(all="ignore"), prefix_error_message(f"{self.name} cannot be fitted"):
            return tuple(map(evaluator.refit_call, self.stateful_calls))

    @override
    def apply_state(self, state: Any) -> Vector:
        state_cache = self.state_cache | dict(zip(self.stateful_calls, state, strict=True))
        return self._coerce_to_fitted_type(Evaluator(self._fitted_scope, state_cache).evaluate_column(self.node))

    def evaluate_new_data(self, data: pd.DataFrame) -> Vector:
        """Return the value on the rows of ``data``, using the fitted state."""
        if not self.is_predictable:
            raise PybootError(
                f"{self.name} depends on other rows, so it is undefined for new rows. Make it a column of the data."
            )
        scope = self.scope.bind_new_data(data, self.node.names)
        return self._coerce_to_fitted_type(Evaluator(scope, dict(self.state_cache)).evaluate_column(self.node))

    def _coerce_to_fitted_type(self, value: Vector) -> Vector:
        fitted = self.value
        if fitted.has_levels:
            value = value.as_factor()
            value.check_known_levels(fitted.labels, self.name)
            return replace(value.recode_levels(fitted.labels), kind=fitted.kind)
        values = value.values
        if values.size == len(values):
            values = values.reshape(len(values), *fitted.values.shape[1:])
        if value.has_levels or (fitted.kind == "logical" and ((values != 0) & (values != 1) & ~value.missing).any()):
            raise PybootError(f"{self.name} was {fitted.kind} when fitted, but here it is {value.kind}. Convert it.")
        return replace(fitted, values=values)


def evaluate_expression(node: Node, scope: Scope) -> Expression:
    """Evaluate ``node`` on all rows of ``scope``."""
    column = scope.row_variables.get(node.name) if isinstance(node, Name) else None
    if column is not None and column.kind == "numeric":
        return Expression(node.text, column, node, scope)
    evaluator = Evaluator(scope, {})
    value = evaluator.evaluate_column(node)
    value.reject_malformed_numbers(node.text)
    if value.kind != "numeric" and value.values.ndim > 1:
        if value.values.shape[1] > 1:
            raise node.span.make_error("The expression has several columns, so it must be numeric.")
        value = replace(value, values=value.values[:, 0])

    def evaluate_rows(rows: Ints) -> Vector:
        return Evaluator(scope.select_rows(rows, node.names), dict(evaluator.state_cache)).evaluate_column(node)

    is_predictable = not (evaluator.user_calls and depends_on_other_rows(value, evaluate_rows))
    cross_row_nodes = [*evaluator.cross_row_nodes, *([] if is_predictable else evaluator.user_calls)]
    calls, state_cache = evaluator.stateful_calls, evaluator.state_cache
    expression = Expression(node.text, value, node, scope, state_cache, calls, cross_row_nodes, is_predictable)
    if calls:
        expression.is_stateful, expression.is_nested = True, calls != [node]
        expression.is_affine = is_affine_in_fitted_state(node, evaluator)
    return expression


@dataclass(unsafe_hash=True, slots=True)
class _ExpressionCacheKey:
    """The inputs that determine an expression's value. They are compared bitwise, so no entry can be stale."""

    node: Node
    n: int
    # Comparing columns is faster than hashing them.
    contents: list[Hashable] = field(hash=False)
    scope: Scope = field(compare=False)


def evaluate_expression_cached(node: Node, scope: Scope) -> Expression:
    """Return `evaluate_expression` from a cache, since every fit of a bootstrap first evaluates all rows."""
    is_cacheable = not isinstance(node, Name) and scope.n <= _MAX_CACHED_ROWS
    if not (is_cacheable and node.symbols.isdisjoint([*scope.functions, *WARNING_FUNCTION_NAMES])):
        return evaluate_expression(node, scope)
    contents: list[Hashable] = []
    for name in node.names:
        value = scope.row_variables[name] if name in scope.row_variables else scope.constants[name]
        contents.append((name, name in scope.row_variables, None if value is None else value.make_cache_key()))
    return replace(_evaluate_by_key(_ExpressionCacheKey(node, scope.n, contents, scope)), scope=scope)


@lru_cache(maxsize=32)
def _evaluate_by_key(key: _ExpressionCacheKey) -> Expression:
    return evaluate_expression(key.node, key.scope)
