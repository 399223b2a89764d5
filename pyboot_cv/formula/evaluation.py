"""Evaluation of R expressions, with a cache of the state that they fit to the data.

The knots of ``ns(x, 4)`` depend on the rows, but new rows must use the fitted knots. So the first evaluation stores
them in a *state cache*, keyed by the call's node, and a later evaluation with that cache reuses them on any rows. A
summary such as ``mean(x)`` is cached likewise. `Evaluator.refit_call` replaces an entry with the state of a fold's
training rows.
"""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from pyboot_cv.formula import operators
from pyboot_cv.formula.functions import FUNCTIONS, FormulaFunction, FunctionRole
from pyboot_cv.formula.scope import Scope
from pyboot_cv.formula.syntax import Call, Literal, Name, Node, OperatorChain, UnaryOperation
from pyboot_cv.rcompat.vectors import Vector, to_vector
from pyboot_cv.utils.errors import PybootError, format_truncated_list, wrap_user_exceptions

StateCache = dict[Node, Any]

_KEYWORD_VALUES = {"TRUE": True, "FALSE": False, "NA": np.nan, "NaN": np.nan, "Inf": np.inf}
# Above this value every double is an integer, so being one carries no information.
_MAX_EXACT_INTEGER = 2**53


def _call_with_location[Result](
    node: Node, function: Callable[..., Result], /, *arguments: Any, **keywords: Any
) -> Result:
    """Call ``function``, and add the source location of ``node`` to any `PybootError`."""
    try:
        return function(*arguments, **keywords)
    except PybootError as error:
        raise node.span.make_error(str(error)) from error.__cause__


class Evaluator:
    """An evaluator of expressions in ``scope``, which fills ``state_cache`` and records cross-row dependencies.

    ``stateful_calls`` lists the calls that fit a state, innermost first. ``cross_row_nodes`` lists the nodes that
    depend on other rows and cannot be refitted. ``user_calls`` lists the calls of user-defined functions, which may
    depend on other rows.
    """

    def __init__(self, scope: Scope, state_cache: StateCache) -> None:
        self.scope, self.state_cache = scope, state_cache
        self.stateful_calls: list[Call] = []
        self.cross_row_nodes: list[Node] = []
        self.user_calls: list[Call] = []

    def reads_rows(self, node: Node) -> bool:
        """Return whether ``node`` references a variable that has one value per row."""
        return not node.names.isdisjoint(self.scope.row_variables)

    def evaluate_column(self, node: Node) -> Vector:
        """Return the value of ``node``, and raise unless it has one element per row."""
        if isinstance(node, Name) and node.name in self.scope.row_variables:
            return self.scope.row_variables[node.name]
        with np.errstate(all="ignore"):
            value = self.evaluate(node)
        if len(value) != self.scope.n or (not value.values.size and self.scope.n):
            raise node.span.make_error(
                f"The expression has length {len(value):,}, but the data has {self.scope.n:,} rows."
            )
        return value

    def evaluate(self, node: Node) -> Vector:
        """Return the value of ``node``, and raise if it is NULL."""
        value = self.evaluate_optional(node)
        if value is None:
            raise node.span.make_error("The expression is NULL or None, where a value is needed.")
        return value

    def evaluate_optional(self, node: Node) -> Vector | None:
        """Return the value of ``node``, or None if it is NULL."""
        match node:
            case Name(name=name):
                row_variables = self.scope.row_variables
                return row_variables[name] if name in row_variables else self.scope.constants[name]
            case Literal():
                return _evaluate_literal(node)
            case UnaryOperation(operator=operator, operand=operand):
                return _call_with_location(node, operators.apply_unary_operator, operator, self.evaluate(operand))
            case OperatorChain():
                return self._evaluate_chain(node)
        assert isinstance(node, Call)
        return self._evaluate_call(node)

    def _evaluate_aggregate(self, node: Node, compute: Callable[[], Vector]) -> Vector:
        """Return the cached result of ``compute``, so that predictions use the value from the fitted rows."""
        if node not in self.state_cache:
            self.state_cache[node] = compute()
            if self.reads_rows(node):
                self.cross_row_nodes.append(node)
        return self.state_cache[node]

    def _evaluate_chain(self, node: OperatorChain) -> Vector:
        value = self.evaluate(node.operands[0])
        for operator, operand in zip(node.operators, node.operands[1:], strict=True):
            if operator == ":" and self.reads_rows(node):
                # The values of 1:length(x) depend on the rows' positions.
                self.cross_row_nodes.append(node)
            if operator == "%in%" and not isinstance(operand, Call) and self.reads_rows(operand):
                right = self._evaluate_aggregate(operand, partial(self.evaluate, operand))
            else:
                right = self.evaluate(operand)
            operand_texts = node.operands[0].text, operand.text
            value = _call_with_location(node, operators.apply_binary_operator, operator, value, right, operand_texts)
        return value

    def _evaluate_call(self, node: Call) -> Vector:
        if node.function in self.scope.functions:
            return self._call_user_function(node)
        function = _get_function(node)
        if function.role in (FunctionRole.STATEFUL, FunctionRole.FIXED):
            input_value = self.evaluate_transform_input(node)
            transform = self.state_cache[node] if node in self.state_cache else self.fit_state(node, input_value)
            x = input_value.values if function.takes_python_values else input_value
            return _call_with_location(node, transform, x)
        if function.role is FunctionRole.SUMMARY and self.reads_rows(node):
            return Vector(np.array(self.state_cache[node] if node in self.state_cache else self._fit_summary(node)))
        if function.role is FunctionRole.ROWWISE:
            return self._call_builtin(node, function)
        return self._evaluate_aggregate(node, partial(self._call_builtin, node, function))

    def refit_call(self, node: Call) -> Hashable:
        """Refit ``node``, an element of ``stateful_calls``, to the rows of ``scope``, and return its new state."""
        if _get_function(node).role is FunctionRole.SUMMARY:
            return self._fit_summary(node)
        return self.fit_state(node, self.evaluate_transform_input(node))

    def _fit_summary(self, node: Call) -> tuple[float, ...]:
        """Compute and cache the summary ``node``. Its arguments may depend on any row of ``scope``."""
        argument_evaluator = Evaluator(self.scope, _select_fixed_entries(self.state_cache))
        values = argument_evaluator._call_builtin(node, _get_function(node)).values
        self.state_cache |= _select_fixed_entries(argument_evaluator.state_cache)
        self.state_cache[node] = tuple(values.tolist())
        self.stateful_calls.append(node)
        if len(values) == self.scope.n > 1:
            # A result with one quantile per row is matched to the rows by position.
            self.cross_row_nodes.append(node)
        return self.state_cache[node]

    def _call_builtin(self, node: Call, function: FormulaFunction) -> Vector:
        named_arguments, positional = _call_with_location(node, _match_arguments, node)
        values = {name: self.evaluate_optional(argument) for name, argument in named_arguments.items()}
        if any(values[name] is None and _get_parameters(function)[name].default is not None for name in values):
            raise node.span.make_error(f"An argument of {node.function} is NULL or None, where a value is needed.")
        # A parameter that precedes *args must be passed positionally.
        first = [values.pop("first")] if "first" in values else []
        extra_arguments = [self.evaluate(argument) for argument in positional]
        value = _call_with_location(node, function.call, *first, *extra_arguments, **values)
        return replace(value, labels=_get_cbind_names(node, extra_arguments)) if node.bare_name == "cbind" else value

    def _split_arguments(self, node: Call) -> tuple[list[Node], dict[str, Node]]:
        """Return the inputs of the transform ``node``, and its other arguments. Only ``poly`` has several inputs."""
        extra_arguments: tuple[Node, ...] = ()
        if node.bare_name == "poly":
            pairs = zip(node.keywords[1:], node.arguments[1:], strict=True)
            extra_arguments = tuple(argument for key, argument in pairs if not key and self.reads_rows(argument))
        named_arguments = dict(_call_with_location(node, _match_arguments, node, extra_arguments)[0])
        return [named_arguments.pop("x"), *extra_arguments], named_arguments

    def evaluate_transform_input(self, node: Call) -> Vector:
        """Return the input of the stateful transform ``node``, such as ``x`` for ``ns(x, 4)``."""
        nodes, _ = self._split_arguments(node)
        if not _get_function(node).takes_python_values:
            return self.evaluate(nodes[0])
        numbers = [_call_with_location(node, self.evaluate(part).as_numbers, part.text) for part in nodes]
        columns = _call_with_location(node, operators.align_arrays, *numbers)
        if not all(column.size for column in columns) and self.scope.n:
            raise node.span.make_error("x is empty.")
        return Vector(columns[0] if len(columns) == 1 else np.column_stack(np.broadcast_arrays(*columns)))

    def has_fixed_settings(self, node: Call) -> bool:
        """Return whether the arguments of the transform ``node``, other than its input, are independent of the rows."""
        _, settings = self._split_arguments(node)
        return not any(map(self.reads_rows, settings.values()))

    def fit_state(self, node: Call, input_value: Vector) -> Any:
        """Fit the transform ``node`` to ``input_value``, then cache and return its state."""
        # Settings such as knots = quantile(x) belong to the fitted state, so they may depend on all rows.
        function, settings_evaluator = _get_function(node), Evaluator(self.scope, {})
        inputs, setting_nodes = self._split_arguments(node)
        settings = {name: settings_evaluator.evaluate_optional(part) for name, part in setting_nodes.items()}
        if function.takes_python_values:
            settings = {name: _convert_to_python(value) for name, value in settings.items()}
        x = input_value.values if function.takes_python_values else input_value
        self.state_cache[node] = _call_with_location(node, function.call, x, **settings)
        if function.role is FunctionRole.STATEFUL:
            self.stateful_calls.append(node)
            # Values such as 1:n are matched to the rows by position, so they cannot be subset to a fold.
            self.cross_row_nodes += [part for part in inputs if not self.reads_rows(part)]
        return self.state_cache[node]

    def _call_user_function(self, node: Call) -> Vector:
        values = [_convert_to_python(self.evaluate_optional(part), self.reads_rows(part)) for part in node.arguments]
        pairs = list(zip(node.keywords, values, strict=True))
        positional, keywords = [value for key, value in pairs if not key], {key: value for key, value in pairs if key}
        function = wrap_user_exceptions(f"Your function {node.function}")(self.scope.functions[node.function].call)
        result = _call_with_location(node, function, *positional, **keywords)
        if self.reads_rows(node):
            self.user_calls.append(node)
        return _call_with_location(node, to_vector, result, f"The return value of {node.function}", copy=True)


def _select_fixed_entries(state_cache: StateCache) -> StateCache:
    """Return the entries that all folds share: the levels of factors and the breaks of ``cut``."""
    calls = [node for node in state_cache if isinstance(node, Call)]
    return {call: state_cache[call] for call in calls if _get_function(call).role is FunctionRole.FIXED}


def _evaluate_literal(node: Literal) -> Vector | None:
    if isinstance(node.value, str):
        return Vector(np.zeros(1), "text", (node.value,))
    if node.source_text in ("NULL", ""):
        return None
    number = _KEYWORD_VALUES[node.source_text] if node.value is None else node.value
    return Vector(np.array([number], float), "logical" if node.source_text in ("TRUE", "FALSE", "NA") else "numeric")


def _get_cbind_names(node: Call, columns: list[Vector]) -> tuple[str, ...]:
    """Return the column names of ``cbind``, from matrix labels, keywords or variable names. The tuple may be empty."""
    names: list[str] = []
    for key, argument, column in zip(node.keywords, node.arguments, columns, strict=True):
        if column.values.ndim > 1:
            names += column.labels or [""] * column.values.shape[1]
        else:
            names.append(key or (argument.name if isinstance(argument, Name) else ""))
    return tuple(names) if any(names) else ()


def _convert_to_python(vector: Vector | None, as_array: bool = False) -> Any:
    """Convert ``vector`` to an array, or to a scalar if it has length 1 and ``as_array`` is False."""
    if vector is None:
        return None
    array = vector.to_array()
    if as_array or array.shape != (1,):
        return array
    value = array.item()
    return int(value) if isinstance(value, float) and value % 1 == 0 and abs(value) < _MAX_EXACT_INTEGER else value


def _get_function(node: Call) -> FormulaFunction:
    return FUNCTIONS[node.bare_name]


@cache
def _get_parameters(function: FormulaFunction) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function.call).parameters)


@lru_cache(maxsize=256)
def _match_arguments(node: Call, excluded: tuple[Node, ...] = ()) -> tuple[Mapping[str, Node], Sequence[Node]]:
    """Match the arguments of ``node`` as R does: by name or prefix, then by position. Also return those for ``...``."""
    parameters = _get_parameters(_get_function(node))
    names = [name for name, parameter in parameters.items() if parameter.kind != parameter.VAR_POSITIONAL]
    named_arguments: dict[str, Node] = {}
    positional: list[Node] = []
    for key, argument in zip(node.keywords, node.arguments, strict=True):
        if argument in excluded:
            continue
        if key is None or node.bare_name in ("c", "cbind"):
            positional.append(argument)
            continue
        key = key.replace(".", "_")
        matches = [key] if key in names else [name for name in names if name.startswith(key)]
        if len(matches) != 1 or matches[0] in named_arguments:
            r_names = format_truncated_list((name.rstrip("_").replace("_", ".") for name in names), 9)
            raise PybootError(
                f"{node.function} got an unknown, ambiguous or repeated argument {key!r}. Its arguments are {r_names}."
            )
        named_arguments[matches[0]] = argument
    for name in names:
        if name not in named_arguments and positional and parameters[name].kind != inspect.Parameter.KEYWORD_ONLY:
            named_arguments[name] = positional.pop(0)
        if name not in named_arguments and parameters[name].default is inspect.Parameter.empty:
            raise PybootError(f"{node.function} is missing the required argument {name}.")
    if positional and len(names) == len(parameters):
        raise PybootError(f"{node.function} has too many arguments: {positional[0].text} matches none.")
    return named_arguments, positional
