"""Analyse the Python code of a patsy factor for integer arithmetic errors and dependence on other rows."""

import ast
from collections.abc import Hashable, Iterator
from dataclasses import replace
from numbers import Number

import numpy as np
import pandas as pd
import patsy

from pyboot_cv.adapters.statsmodels.patsy_factors import PatsyFactor, PatsyNamespace, get_transform_state, is_integer
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.errors import PybootError

# Rounding, even in single precision, stays within these tolerances. An overflow does not.
_RTOL, _ATOL = 1e-5, 1e-6
_ROWWISE_FUNCTIONS = (patsy.builtins.I, patsy.builtins.Q, patsy.builtins.C, np.where, np.clip)
_ROWWISE_SYNTAX = (ast.Name, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Call, ast.keyword)


def check_arithmetic(factor: PatsyFactor, namespace: PatsyNamespace, value: Vector) -> None:
    """Raise if ``factor`` applies ``^`` to non-booleans, or if its ``value`` differs when computed in floats."""
    name = factor.name
    if name.isidentifier():
        return
    for node in ast.walk(factor.tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor):
            operands = (factor.evaluate_node(operand, namespace) for operand in (node.left, node.right))
            if any(np.asarray(operand).dtype.kind != "b" for operand in operands):
                raise PybootError(
                    f"In {name}, Python read ^ as exclusive or, so the model is not the intended one. "
                    f"Write {name.replace('^', '**')} and fit again."
                )
    if value.has_levels or not any(map(is_integer, namespace.accessed_values.values())):
        return
    try:
        float_value = factor.evaluate(replace(namespace, as_floats=True))
    except patsy.PatsyError:
        return  # The factor needs integers, for indexing or bitwise operations.
    if not np.allclose(value.values, float_value.values, _RTOL, _ATOL, equal_nan=True):
        raise PybootError(
            f"{name} overflowed or lost digits in integers, so the model was fitted to wrong values. "
            "Convert the column with .astype(float), or write the power as 2.0, and fit again."
        )


def is_provably_rowwise(factor: PatsyFactor) -> bool:
    """Return whether the code of ``factor`` proves that each row's value is independent of the other rows."""
    node = factor.tree
    if isinstance(node, ast.Call) and factor.resolve_name(node.func) is patsy.builtins.C and node.args:
        node = node.args[0]
    function = factor.resolve_name(node.func) if isinstance(node, ast.Call) else None
    if function is pd.cut or function is pd.qcut:
        return True  # As with R's cut, the breaks are fixed once, from the full data.
    return all(_is_rowwise(factor, part) for part in _walk_expressions(factor.tree))


def _is_rowwise(factor: PatsyFactor, node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        function = factor.resolve_name(node.func)
        is_elementwise = isinstance(function, np.ufunc) and not function.signature
        return is_elementwise or any(function is rowwise for rowwise in _ROWWISE_FUNCTIONS)
    return isinstance(node, _ROWWISE_SYNTAX) and not isinstance(getattr(node, "op", None), ast.MatMult)


def _walk_expressions(node: ast.AST) -> Iterator[ast.AST]:
    """Yield ``node`` and its subexpressions, except the names of called functions."""
    yield node
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr | ast.keyword) and child is not getattr(node, "func", None):
            yield from _walk_expressions(child)


def _find_transform_calls(factor: PatsyFactor) -> list[ast.Call]:
    """Return the calls of stateful transforms, outermost first."""
    calls = (node for node in ast.walk(factor.tree) if isinstance(node, ast.Call))
    return [call for call in calls if getattr(getattr(call.func, "value", None), "id", None) in factor.transforms]


def get_sole_transform_state(factor: PatsyFactor) -> Hashable:
    """Return the fitted state if ``factor`` consists of a single transform call, and otherwise None."""
    if len(factor.transforms) != 1 or _find_transform_calls(factor) != [factor.tree]:
        return None
    return get_transform_state(*factor.transforms.values())


def get_transform_settings(call: ast.Call) -> list[ast.expr]:
    """Return the arguments of a transform's ``call``, except the values to transform."""
    return [*call.args[1:], *(keyword.value for keyword in call.keywords)]


def has_mutable_settings(factor: PatsyFactor) -> bool:
    """Return whether a transform in ``factor`` has a non-constant argument, which may have been modified."""
    settings = [setting for call in _find_transform_calls(factor) for setting in get_transform_settings(call)]
    return not all(_is_constant(factor, setting) for setting in settings)


def _is_constant(factor: PatsyFactor, node: ast.expr) -> bool:
    if isinstance(node, ast.List | ast.Tuple):
        return all(_is_constant(factor, item) for item in node.elts)
    is_number = isinstance(node, ast.Name) and isinstance(factor.resolve_name(node), Number)
    return is_number or isinstance(node, ast.Constant)
