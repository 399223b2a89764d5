"""Expansion of a formula to terms: ``y ~ (a + b)^2 - a`` has the terms ``b`` and ``a:b``."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from pyboot_cv.formula.syntax import (
    STRING_IS_NOT_A_COLUMN,
    Call,
    Literal,
    Name,
    Node,
    OperatorChain,
    UnaryOperation,
    parse,
)
from pyboot_cv.utils import limits
from pyboot_cv.utils.errors import warn

Term = frozenset[int]
_TERM_OPERATORS = {"+", "-", "*", "/", ":", "^", "%in%"}
# Crossing produces duplicate terms. It is rejected in advance above this number of products per allowed term.
_PRODUCTS_PER_TERM = 50
RANDOM_EFFECTS_MESSAGE = (
    "Random effects and mixed models are not ported. For a fixed effect, write factor(group). "
    "To cross-validate another package's model, wrap it in Procedure."
)


class FormulaWarning(NamedTuple):
    """The text of a warning, and whether R's result differs for that reason."""

    text: str
    unlike_r: bool = False


@dataclass(frozen=True, eq=False)
class Formula:
    """An expanded formula. A term is a set of indices into ``variables``.

    ``removed`` lists the variables that the formula references but that occur in no term.
    """

    text: str
    response: Node
    variables: list[Node]
    terms: list[Term]
    intercept: bool
    offsets: list[Node]
    removed: list[Node]
    warnings: list[FormulaWarning]

    @cached_property
    def nodes(self) -> list[Node]:
        """All expressions that the formula references."""
        return [self.response, *self.variables, *self.offsets, *self.removed]

    def emit_warnings(self) -> None:
        """Emit ``warnings``. Expansion is cached, so it cannot emit them itself."""
        for warning in self.warnings:
            warn(warning.text, unlike_r=warning.unlike_r)


def _strip_parentheses(node: Node) -> Node:
    while isinstance(node, UnaryOperation) and node.operator == "(":
        node = node.operand
    return node


def _has_intercept(node: Node) -> bool:
    """Return whether ``node`` is a sum that contains 0 or 1, as on the left of ``(1 + x | group)``."""
    parts = node.operands if isinstance(node, OperatorChain) and node.operators[0] in "+-" else [node]
    return any(isinstance(part, Literal) and part.value in (0, 1) for part in parts)


def _is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "offset"


def split_formula(source: str) -> tuple[Node, Node]:
    """Parse ``source``, and return its left-hand and right-hand sides."""
    tree = parse(source, formula=True)
    if not isinstance(tree, OperatorChain) or tree.operators != ("~",):
        raise tree.span.make_error("A formula needs a ~ between the response and the terms, as in y ~ x.")
    response, right = tree.operands
    if isinstance(response, Literal) and isinstance(response.value, str):
        raise response.span.make_error(STRING_IS_NOT_A_COLUMN)
    return response, right


def read_formula(source: str, columns: Iterable[str] | None) -> Formula:
    """Parse and expand ``source``. A ``.`` expands to the ``columns`` that the response does not use."""
    response, right = split_formula(source)
    return expand_formula(response, right, tuple(columns) if columns is not None and "." in right.names else None)


@lru_cache(maxsize=64)
def expand_formula(response: Node, right: Node, columns: tuple[str, ...] | None) -> Formula:
    """Expand the formula ``response ~ right``. The result is cached, so callers must not mutate it."""
    expander = _TermExpander(response, columns)
    terms = sorted(expander.expand(right, True), key=len)
    nodes = list(expander.nodes)
    if frozenset([0]) in terms:
        message = f"The response {response.text} is also on the right of the ~. It is dropped there, as in R."
        expander.warnings.append(FormulaWarning(message))
    offsets = [nodes[i] for i in sorted(frozenset().union(*terms)) if _is_offset(nodes[i])]
    terms = [term for term in terms if term != {0} and not any(_is_offset(nodes[i]) for i in term)]
    new_indices = {old: new for new, old in enumerate(sorted(frozenset().union(*terms)))}
    unused = [node for i, node in enumerate(nodes) if i and i not in new_indices]
    return Formula(
        f"{response.text} ~ {right.text}",
        response,
        [nodes[i] for i in new_indices],
        [frozenset(new_indices[i] for i in term) for term in terms],
        expander.intercept,
        offsets,
        [node for node in unused if not _is_offset(node)],
        expander.warnings,
    )


class _TermExpander:
    def __init__(self, response: Node, columns: Iterable[str] | None) -> None:
        self.nodes, self.index_by_text = [response], {response.text: 0}
        self.columns = columns
        self.intercept = True
        self.warnings: list[FormulaWarning] = []

    def register_variable(self, node: Node) -> Term:
        if node.text not in self.index_by_text:
            self.index_by_text[node.text] = len(self.nodes)
            self.nodes.append(node)
        return frozenset([self.index_by_text[node.text]])

    def expand(self, node: Node, is_added: bool) -> list[Term]:
        """Return the terms of ``node``. ``is_added`` is False after a minus, which swaps the meanings of 0 and 1."""
        node = _strip_parentheses(node)
        if isinstance(node, Literal):
            if isinstance(node.value, str):
                raise node.span.make_error(STRING_IS_NOT_A_COLUMN)
            if node.value not in (0, 1):
                raise node.span.make_error("Only 0 and 1 can stand as terms. For arithmetic, use I(), as in I(2 * x).")
            self.intercept = (node.value == 1) == is_added
            return []
        if isinstance(node, Name) and node.name == ".":
            if self.columns is None:
                raise node.span.make_error("A . stands for the other columns of data, so pass data=.")
            column_names = (name for name in self.columns if name not in self.nodes[0].names)
            return _deduplicate_terms((self.register_variable(Name(node.span, name)) for name in column_names), node)
        if isinstance(node, UnaryOperation) and node.operator != "!":
            terms = self.expand(node.operand, is_added == (node.operator == "+"))
            return terms if node.operator == "+" else []
        if isinstance(node, OperatorChain) and node.operators[0] in _TERM_OPERATORS:
            return self.expand_sum(node, is_added) if node.operators[0] in "+-" else self.expand_product(node, is_added)
        if isinstance(node, OperatorChain) and node.operators[0] == "|" and _has_intercept(node.operands[0]):
            raise node.span.make_error(RANDOM_EFFECTS_MESSAGE)
        if _is_offset(node) and not is_added:
            if node.text not in self.index_by_text:
                raise node.span.make_error("The model has no such offset to remove. To subtract x, write + offset(-x).")
            text = f"{node.text} is removed. R keeps an offset after a minus, so its result differs."
            self.warnings.append(FormulaWarning(text, unlike_r=True))
        return [self.register_variable(node)]

    def expand_sum(self, node: OperatorChain, is_added: bool) -> list[Term]:
        terms: dict[Term, None] = {}
        for operator, operand in zip(("+", *node.operators), node.operands, strict=True):
            for term in self.expand(operand, is_added == (operator == "+")):
                if operator == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
            _check_term_count(len(terms), node)
        return list(terms)

    def expand_product(self, node: OperatorChain, is_added: bool) -> list[Term]:
        terms = self.expand(node.operands[0], is_added)
        for operator, operand in zip(node.operators, node.operands[1:], strict=True):
            if operator == "^":
                if len(terms) == 1 and len(terms[0]) == 1 and operand.text != "1":
                    explanation = f"In a formula {node.text} means just {node.operands[0].text}, as in R."
                    self.warnings.append(FormulaWarning(f"{explanation} For a power, write I({node.text})."))
                return _expand_power(terms, operand, node)
            right = self.expand(operand, is_added)
            if not terms or not right:
                raise node.span.make_error(
                    f"Both sides of {operator} need a term. For arithmetic, use I(), as in I(1/x)."
                )
            if operator == "/":
                terms = _deduplicate_terms([*terms, *_cross_terms([frozenset().union(*terms)], right, node)], node)
            elif operator == "%in%":
                terms = _cross_terms(terms, [frozenset().union(*right)], node)
            else:
                crossed = _cross_terms(terms, right, node)
                terms = crossed if operator == ":" else _deduplicate_terms([*terms, *right, *crossed], node)
        return terms


def _check_term_count(count: int, node: Node) -> None:
    if count > limits.MAX_TERMS:
        raise node.span.make_error(
            f"The expression expands to more than {limits.MAX_TERMS:,} terms. Use fewer interactions."
        )


def _deduplicate_terms(terms: Iterable[Term], node: Node) -> list[Term]:
    unique_terms: dict[Term, None] = {}
    for term in terms:
        unique_terms[term] = None
        _check_term_count(len(unique_terms), node)
    return list(unique_terms)


def _cross_terms(left: Sequence[Term], right: Sequence[Term], node: Node) -> list[Term]:
    _check_term_count(len(left) * len(right) // _PRODUCTS_PER_TERM, node)
    return _deduplicate_terms((a | b for a in left for b in right), node)


def _expand_power(terms: list[Term], exponent: Node, node: OperatorChain) -> list[Term]:
    order = exponent.value if isinstance(exponent, Literal) else None
    if not isinstance(order, float) or order < 1 or order % 1 != 0:
        raise exponent.span.make_error(
            "Between terms, ^ takes a whole number, as in (a + b)^2. For a power, write I(x^p)."
        )
    crossed = terms
    for _ in range(min(int(order), len(terms) + 1) - 1):
        crossed = _cross_terms(terms, crossed, node)
    return crossed
