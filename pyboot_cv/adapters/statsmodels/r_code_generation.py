"""Translate the terms and variables of a statsmodels fit to R code."""

import ast
from typing import Any

import numpy as np
from patsy import builtins

from pyboot_cv.adapters import transforms
from pyboot_cv.adapters.statsmodels.patsy_design import PatsyDesign
from pyboot_cv.adapters.statsmodels.patsy_variables import PatsyVariable
from pyboot_cv.formula.design import Design, Variable
from pyboot_cv.formula.terms import Term
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.rcompat.workspace import RWorkspace, UntranslatableError
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.errors import PybootError

_R_OPERATORS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "^",
    ast.Mod: "%%",
    ast.FloorDiv: "%/%",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.USub: "-",
    ast.UAdd: "+",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.Invert: "!",
}
_SHARED_FUNCTION_NAMES = "log log2 log10 log1p exp expm1 sqrt abs sign floor sin cos tan tanh"
_R_NAME_BY_UFUNC = {
    **{getattr(np, name): name for name in _SHARED_FUNCTION_NAMES.split()},
    np.ceil: "ceiling",
    np.maximum: "pmax",
    np.minimum: "pmin",
    np.where: "ifelse",
    np.power: "`^`",
}
_BOUNDARY_PARAMETERS = {"intercept": "intercept", "Boundary_knots": "Boundary.knots"}
# For each transform: R's name, and R's names for its arguments in Python's order.
_TRANSFORMS: dict[Any, tuple[str, dict[str, str]]] = {
    builtins.center: ("scale", {}),
    builtins.standardize: ("scale", {"center": "center", "rescale": "scale", "ddof": ""}),
    builtins.bs: ("bs", {"df": "df", "knots": "knots", "degree": "degree", "include_intercept": "intercept"}),
    transforms.poly: ("poly", {"degree": "degree", "raw": "raw"}),
    transforms.bs: ("bs", {"df": "df", "knots": "knots", "degree": "degree"} | _BOUNDARY_PARAMETERS),
    transforms.ns: ("ns", {"df": "df", "knots": "knots"} | _BOUNDARY_PARAMETERS),
}


def get_column_names(fit: Any) -> list[str]:
    """Return statsmodels' names for the columns of the fitted matrix."""
    return [str(name) for name in fit.model.exog_names[: fit.model.exog.shape[1]]]


def get_r_terms(design: Design) -> list[Term] | None:
    """Return the terms of a formula design if they give the same model in R, and otherwise None."""
    return design.r_terms if isinstance(design, PatsyDesign) else None


def get_evaluated_rows(design: Design) -> tuple[int, Ints | None]:
    """Return the number of rows on which the formula was evaluated, and the indices of the fitted ones."""
    if not isinstance(design, PatsyDesign) or not design.variables:
        return design.n, None
    first = design.patsy_variables[0]
    return len(first.namespace.data), first.rows


def generate_variable_code(variable: Variable, workspace: RWorkspace) -> str:
    """Return R code for ``variable`` and add its data to ``workspace``, or raise `UntranslatableError`."""
    assert isinstance(variable, PatsyVariable)
    if variable.value.has_levels:
        # A factor is sent with its levels in R's order, and R builds its contrasts.
        return workspace.add_fitted_column(variable.name, variable.value)

    def translate_name(name: str) -> str:
        try:
            return workspace.add_data_column(name, to_vector(variable.namespace[name], name))
        except KeyError:
            value = variable.namespace.external_values[name]
            return workspace.add_constant(None if value is None else to_vector(value, name))

    def has_same_meaning_in_r(node: ast.UnaryOp | ast.BinOp) -> bool:
        """Check the operand types: numpy's ``& | ~`` are bitwise on integers, and its ``+`` is 'or' on booleans."""
        operands = [node.operand] if isinstance(node, ast.UnaryOp) else [node.left, node.right]
        values = (variable.factor.evaluate_node(operand, variable.namespace) for operand in operands)
        is_logical = all(np.asarray(value).dtype.kind == "b" for value in values)
        return is_logical == isinstance(node.op, ast.BitAnd | ast.BitOr | ast.Invert)

    def translate(node: ast.expr) -> str:
        if isinstance(node, ast.UnaryOp | ast.BinOp) and not variable.is_nested and not has_same_meaning_in_r(node):
            raise UntranslatableError
        match node:
            case ast.Name(id=name):
                return translate_name(name)
            case ast.Constant(value=value):
                return workspace.add_constant(None if value is None else to_vector(value, "A constant"))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return f"c({', '.join(map(translate, items))})"
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _R_OPERATORS:
                return f"({_R_OPERATORS[type(op)]}{translate(operand)})"
            case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]) if (
                type(op) in _R_OPERATORS
            ):
                return f"({translate(left)} {_R_OPERATORS[type(op)]} {translate(right)})"
            case ast.Call(args=[first, *_]):
                return translate_call(node, variable.factor.resolve_name(node.func), first)
        raise UntranslatableError

    def translate_call(node: ast.Call, function: Any, first: ast.expr) -> str:
        if function is builtins.Q and isinstance(first, ast.Constant):
            return translate_name(str(first.value))
        if function is builtins.I:
            return translate(first)
        if function in _R_NAME_BY_UFUNC and not node.keywords:
            return f"{_R_NAME_BY_UFUNC[function]}({', '.join(map(translate, node.args))})"
        name, parameters = _TRANSFORMS.get(function, ("", {}))
        arguments = dict(zip(parameters, node.args[1:], strict=False))
        arguments |= {str(keyword.arg): keyword.value for keyword in node.keywords}
        has_known_arguments = arguments.keys() <= parameters.keys() and len(node.args) <= len(parameters) + 1
        if not name or variable.is_nested or not has_known_arguments:
            raise UntranslatableError
        settings = [f"{parameters[key]} = {translate(value)}" for key, value in arguments.items() if parameters[key]]
        if function is builtins.center:
            settings.append("scale = FALSE")
        return f"{name}({', '.join([translate(first), *settings])})"

    try:
        code = translate(ast.parse(variable.name.strip(), mode="eval").body)
    except PybootError, TypeError:
        raise UntranslatableError from None
    return f"I{code}" if code.startswith("(") else code
