"""R's ``update.formula``: from ``y ~ a * b`` and ``. ~ . - a:b + c`` to ``y ~ a + b + c``."""

from collections.abc import Iterable
from dataclasses import replace

from pyboot_cv.formula.syntax import Call, Literal, Name, Node, OperatorChain, UnaryOperation
from pyboot_cv.formula.terms import Formula, expand_formula, split_formula


def expand_dot(formula: str, columns: Iterable[str] | None) -> str:
    """Return ``formula`` with ``.`` replaced by ``columns`` and no simplification, as R's ``formula(fit)`` does."""
    return " ~ ".join(side.text for side in _split_and_expand_dot(formula, columns))


def _split_and_expand_dot(formula: str, columns: Iterable[str] | None) -> tuple[Node, Node]:
    response, right = split_formula(formula)
    column_nodes = [Name(right.span, name) for name in columns or () if name not in response.names]
    return response, _substitute_dot(right, _build_sum(column_nodes, right))


def update_formula(old: str, new: str, columns: Iterable[str] | None) -> str:
    """Return the expanded formula ``new``, in which ``.`` means the same side of ``old``.

    A ``.`` in ``old`` expands to ``columns``. ``new`` may omit its left-hand side.
    """
    response, right = _split_and_expand_dot(old, columns)
    new_response, new_right = split_formula(add_default_response(new))
    formula = expand_formula(_substitute_dot(new_response, response), _substitute_dot(new_right, right), None)
    formula.emit_warnings()
    return format_expanded_formula(formula)


def add_default_response(formula: str) -> str:
    """Return ``formula`` with the response ``.`` if it has none: ``~ x`` becomes ``. ~ x``."""
    return f". {formula.lstrip()}" if isinstance(formula, str) and formula.lstrip().startswith("~") else formula


def _build_sum(nodes: list[Name], source_node: Node) -> Node:
    if len(nodes) > 1:
        return OperatorChain(source_node.span, ("+",) * (len(nodes) - 1), tuple(nodes))
    return nodes[0] if nodes else Literal(source_node.span, 1.0, "1")


def _parenthesize(node: Node) -> Node:
    """Return ``node`` in parentheses if an adjacent operator could bind more tightly than its operator."""
    has_operator = isinstance(node, OperatorChain) or (isinstance(node, UnaryOperation) and node.operator != "(")
    return UnaryOperation(node.span, "(", node) if has_operator else node


def _is_sum(node: Node) -> bool:
    return isinstance(node, OperatorChain) and set(node.operators) == {"+"}


def _substitute_dot(node: Node, replacement: Node) -> Node:
    if "." not in node.names:
        return node
    if isinstance(node, Call):
        return replace(node, arguments=tuple(_substitute_dot(part, replacement) for part in node.arguments))
    if isinstance(node, OperatorChain):
        operand_replacement = replacement if _is_sum(node) and _is_sum(replacement) else _parenthesize(replacement)
        return replace(node, operands=tuple(_substitute_dot(part, operand_replacement) for part in node.operands))
    if isinstance(node, UnaryOperation):
        return replace(node, operand=_substitute_dot(node.operand, _parenthesize(replacement)))
    return replacement


def format_expanded_formula(formula: Formula) -> str:
    """Return the text of ``formula`` as a sum of terms, as R simplifies it."""
    terms = [":".join(_parenthesize(formula.variables[i]).text for i in sorted(term)) for term in formula.terms]
    terms += [offset.text for offset in formula.offsets]
    return f"{formula.response.text} ~ {' + '.join(terms) or 1}{'' if formula.intercept else ' - 1'}"
