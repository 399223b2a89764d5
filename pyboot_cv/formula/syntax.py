"""Parsing of R expressions to syntax trees, and deparsing to R's canonical text.

R names a model's columns by the deparsed text, so ``log( b )`` must give the name ``log(b)``. ``y ~ a + log(b)`` parses
to ``OperatorChain(("~",), (Name y, OperatorChain(("+",), (Name a, Call log))))``. Operators of equal precedence form
one flat chain, so the depth does not grow with the number of terms. The text is never run as Python.
"""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, override

from pyboot_cv.formula.contrasts import CONTRASTS
from pyboot_cv.rcompat.printing import DEPARSE_DIGITS, format_number
from pyboot_cv.utils import limits
from pyboot_cv.utils.errors import PybootError, format_value

_NAME_PATTERN = r"(?:[^\W\d_]|\.(?!\d))[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*"
_TOKEN_PATTERN = re.compile(
    rf"""(?P<space>\s+|\#.*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    |(?P<name>(?:(?:base|stats|splines)::)?{_NAME_PATTERN})
    |(?P<placeholder>\{{[^{{}}]+\}})
    |(?P<quoted>`(?:[^`\\]|\\.)+`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<operator>\*\*|[<>=!]=|<(?!-)|%(?:in|/)?%|&(?!&)|\|(?!\|)|[-+*/:^~!>=(),])""",
    re.VERBOSE,
)
_PRECEDENCE_LEVELS = ["~", "|", "&", "!", "< > <= >= == !=", "+ -", "* /", "%in% %% %/%", ":", "unary", "^"]
_PRECEDENCE = {
    operator: level for level, operators in enumerate(_PRECEDENCE_LEVELS, 1) for operator in operators.split()
}
_UNSPACED_OPERATORS = {"/", "^", ":", "%%", "%/%"}
_LITERAL_KEYWORDS = {"TRUE", "FALSE", "NA", "NULL", "Inf", "NaN"}
_RESERVED = _LITERAL_KEYWORDS | {"if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
_ESCAPES = {"n": "\n", "t": "\t"}
_UNEXPECTED_CHARACTER_HINTS = {
    "$": "A formula cannot use $. Write the column's name alone, as x for df$x, and pass the frame as data=.",
    "[": "For several values, write c(1, 2). A formula cannot index: take the value in Python, and use its name.",
    "<": "R reads <- as an assignment. To compare with a negative number, write < -.",
    "&": "Write a single &, not &&.",
    "|": "Write a single |, not ||. Random effects, as in (x || group), are not ported.",
    "%": "The operators with % are %in%, %% (remainder) and %/%.",
    "_": "A name that starts with _ needs back quotes: `_name`.",
    **dict.fromkeys("`'\"", "The quoted text is empty or never closed."),
}
_UNEXPECTED_TOKEN_HINTS = {"=": "To compare, write ==.", ")": "No ( is open here.", "and": "Write &.", "or": "Write |."}
STRING_IS_NOT_A_COLUMN = "This is a string, not a column. To insert a column name, use an f-string, not a t-string."
# The maximum length of the formula excerpt in an error message, and of its part before the error's location.
_EXCERPT_LENGTH, _EXCERPT_PREFIX_LENGTH = 110, 50


class Span(NamedTuple):
    """The range from ``start`` to ``end`` in the text ``source``."""

    source: str
    start: int
    end: int

    def make_error(self, message: str) -> PybootError:
        """Return an error with ``message`` and an excerpt of the source in which this span is underlined."""
        excerpt_start = max(self.start - _EXCERPT_PREFIX_LENGTH, 0)
        line = re.sub(r"\s", " ", self.source[excerpt_start : excerpt_start + _EXCERPT_LENGTH])
        underline = "^" * max(min(self.end, excerpt_start + len(line)) - self.start, 1)
        return PybootError(f"{message}\n    {line}\n    {' ' * (self.start - excerpt_start)}{underline}")


@dataclass(frozen=True, eq=False)
class Node:
    """A node of a syntax tree. Nodes are compared and hashed by identity."""

    span: Span

    @property
    def children(self) -> tuple[Node, ...]:
        """The direct subexpressions."""
        return ()

    @cached_property
    def text(self) -> str:
        """The deparsed expression, which is also the name of its columns."""
        return self._deparse()

    def _deparse(self) -> str:
        raise NotImplementedError

    def walk(self) -> tuple[Node, ...]:
        """Return this node and its descendants in preorder."""
        return self, *self._descendants

    @cached_property
    def _descendants(self) -> tuple[Node, ...]:
        return tuple(part for child in self.children for part in child.walk())

    @cached_property
    def names(self) -> frozenset[str]:
        """The names of the variables in the expression."""
        return frozenset(node.name for node in self.walk() if isinstance(node, Name))

    @cached_property
    def symbols(self) -> frozenset[str]:
        """The names of the variables and functions in the expression."""
        return self.names | {node.function for node in self.walk() if isinstance(node, Call)}


def quote_name(name: str) -> str:
    """Return ``name``, in back quotes unless it is a syntactic name in R."""
    if re.fullmatch(_NAME_PATTERN, name) and name not in _RESERVED:
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def quote_text(text: str) -> str:
    """Return the R string literal for ``text``."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\t", "\\t") + '"'


@dataclass(frozen=True, eq=False)
class Name(Node):
    """A reference to a variable."""

    name: str

    def _deparse(self) -> str:
        return quote_name(self.name)


@dataclass(frozen=True, eq=False)
class VerbatimName(Name):
    """A name that is written without back quotes: a t-string's placeholder, or a constant such as ``base::pi``."""

    def _deparse(self) -> str:
        return self.name


def is_placeholder(name: str) -> bool:
    """Return whether ``name`` has the form ``{label}``, to which a t-string binds a value."""
    return name.startswith("{") and name.endswith("}")


@dataclass(frozen=True, eq=False)
class Literal(Node):
    """A number or string. ``value`` is None for a keyword such as TRUE, and for an empty argument."""

    value: float | str | None
    source_text: str

    def _deparse(self) -> str:
        return self.source_text


@dataclass(frozen=True, eq=False)
class UnaryOperation(Node):
    """A unary ``+``, ``-`` or ``!``, or a parenthesized expression if ``operator`` is ``(``."""

    operator: str
    operand: Node

    @property
    @override
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)

    def _deparse(self) -> str:
        return self.operator + self.operand.text + (")" if self.operator == "(" else "")


@dataclass(frozen=True, eq=False)
class OperatorChain(Node):
    """A sequence of ``operands`` joined by binary ``operators`` of equal precedence."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]

    @property
    @override
    def children(self) -> tuple[Node, ...]:
        return self.operands

    def _deparse(self) -> str:
        separators = [operator if operator in _UNSPACED_OPERATORS else f" {operator} " for operator in self.operators]
        pairs = zip(["", *separators], self.operands, strict=True)
        return "".join(separator + operand.text for separator, operand in pairs)


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A function call. ``keywords`` has None for a positional argument."""

    function: str
    keywords: tuple[str | None, ...]
    arguments: tuple[Node, ...]

    @property
    @override
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    @property
    def bare_name(self) -> str:
        """The function name without its package: ``ns`` for ``splines::ns``."""
        return self.function.rpartition("::")[2]

    def _deparse(self) -> str:
        pairs = zip(self.keywords, self.arguments, strict=True)
        argument_text = ", ".join((f"{quote_name(key)} = " if key else "") + node.text for key, node in pairs)
        if is_placeholder(self.function):
            return f"{self.function}({argument_text})"
        package, separator, name = self.function.rpartition("::")
        return f"{package}{separator}{quote_name(name)}({argument_text})"


class Token(NamedTuple):
    """A lexical token. ``kind`` is the name of a group in the token pattern, or ``end``."""

    kind: str
    text: str
    span: Span


def tokenize(source: str) -> list[Token]:
    """Return the tokens of ``source``, without spaces and comments, followed by one of kind ``end``."""
    tokens, position = [], 0
    while position < len(source):
        match = _TOKEN_PATTERN.match(source, position)
        if match is None:
            default_hint = "If it is part of a column's name, put the name in back quotes."
            hint = _UNEXPECTED_CHARACTER_HINTS.get(source[position], default_hint)
            raise Span(source, position, position + 1).make_error(f"Unexpected {source[position]!r}. {hint}")
        if match.lastgroup != "space":
            text = "^" if match[0] == "**" else match[0]
            tokens.append(Token(str(match.lastgroup), text, Span(source, *match.span())))
        position = match.end()
    return [*tokens, Token("end", "", Span(source, position, position))]


def _unquote_token(token: Token) -> str:
    def unescape(match: re.Match[str]) -> str:
        if match[1].isalnum() and match[1] not in _ESCAPES:
            raise token.span.make_error(f"The escape {match[0]} is not supported. Write the character itself.")
        return _ESCAPES.get(match[1], match[1])

    return token.text if token.kind in ("name", "placeholder") else re.sub(r"\\(.)", unescape, token.text[1:-1])


def _convert_contrast_name(node: Node) -> Node:
    """Return ``node`` as a string literal if it names contrasts, as in ``C(f, sum)`` and ``C(f, contr.sum)``."""
    if isinstance(node, Name) and (name := "contr." + node.name.removeprefix("contr.")) in CONTRASTS:
        return Literal(node.span, name, node.text)
    return node


@dataclass
class _FormulaParser:
    tokens: list[Token]
    position: int = 0

    @property
    def next_token(self) -> Token:
        return self.tokens[self.position]

    def consume_token(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def get_span_since(self, start: Span) -> Span:
        return start._replace(end=self.tokens[self.position - 1].span.end)

    def make_unexpected_token_error(self) -> PybootError:
        token = self.next_token
        default_hint = "Is an operator or a comma missing? A name with spaces needs back quotes: `my name`."
        hint = _UNEXPECTED_TOKEN_HINTS.get(token.text, default_hint)
        return token.span.make_error(f"Unexpected {token.text[:40]!r}. {hint}")

    def get_precedence(self) -> int:
        token = self.next_token
        return _PRECEDENCE.get(token.text, 0) if token.kind == "operator" and token.text != "!" else 0

    def parse_expression(self, min_precedence: int, depth: int) -> Node:
        """Parse an expression whose operators all have a precedence greater than ``min_precedence``."""
        node = self.parse_operand(depth)
        while (level := self.get_precedence()) > min_precedence:
            operators: list[str] = []
            operands = [node]
            while self.get_precedence() == level:
                if operators and level in (_PRECEDENCE["~"], _PRECEDENCE["=="]):
                    fix = "A formula has one ~." if operators[0] == "~" else "Join comparisons with &."
                    raise self.next_token.span.make_error(f"Unexpected second {self.next_token.text!r}. {fix}")
                operators.append(self.consume_token().text)
                is_right_associative = operators[-1] == "^"
                operands.append(self.parse_expression(level - is_right_associative, depth + is_right_associative))
            node = OperatorChain(self.get_span_since(node.span), tuple(operators), tuple(operands))
        return node

    def parse_operand(self, depth: int) -> Node:
        kind, text, span = token = self.consume_token()
        if depth > limits.MAX_NESTING_DEPTH:
            raise span.make_error(
                f"The expression is nested more than {limits.MAX_NESTING_DEPTH} deep. Precompute a part as a column."
            )
        if kind == "number":
            value = float(text.removesuffix("L"))
            return Literal(span, value, text[:-1] if text.endswith("L") else format_number(value, DEPARSE_DIGITS))
        if kind == "string":
            return Literal(span, _unquote_token(token), quote_text(_unquote_token(token)))
        if kind == "name" and text in _LITERAL_KEYWORDS:
            return Literal(span, None, text)
        if kind in ("name", "quoted", "placeholder"):
            if self.next_token.text == "(":
                return self.parse_call(token, depth + 1)
            is_verbatim = kind == "placeholder" or (kind == "name" and "::" in text)
            return VerbatimName(span, text) if is_verbatim else Name(span, _unquote_token(token))
        if text in ("(", "+", "-", "!"):
            operand = self.parse_expression(_PRECEDENCE[{"(": "~", "!": "!"}.get(text, "unary")], depth + 1)
            if text == "(":
                self.consume_closing_parenthesis(token)
            return UnaryOperation(self.get_span_since(span), text, operand)
        location = f"before {text!r}" if text else "at the end"
        raise span.make_error(f"A name or a value is missing {location}. A formula reads: response ~ term + term.")

    def parse_call(self, function: Token, depth: int) -> Call:
        opening = self.consume_token()
        keywords: list[str | None] = []
        arguments: list[Node] = []
        while self.next_token.text == "," if arguments else self.next_token.text not in (")", ""):
            if arguments:
                self.consume_token()
            has_keyword = self.next_token.kind in ("name", "quoted") and self.tokens[self.position + 1].text == "="
            keywords.append(_unquote_token(self.next_token) if has_keyword else None)
            self.position += 2 * has_keyword
            if arguments and not has_keyword and self.next_token.text == ",":
                argument: Node = Literal(self.next_token.span, None, "")
            else:
                argument = self.parse_expression(_PRECEDENCE["~"], depth)
            if function.text.removeprefix("stats::") == "C" and (keywords[-1] == "contr" or keywords[1:] == [None]):
                argument = _convert_contrast_name(argument)
            arguments.append(argument)
        self.consume_closing_parenthesis(opening)
        return Call(self.get_span_since(function.span), _unquote_token(function), tuple(keywords), tuple(arguments))

    def consume_closing_parenthesis(self, opening: Token) -> None:
        if self.next_token.kind == "end":
            raise opening.span.make_error("This ( is never closed. Add a ).")
        if self.next_token.text != ")":
            raise self.make_unexpected_token_error()
        self.consume_token()


def parse(source: str, formula: bool = False) -> Node:
    """Return the syntax tree of the R expression ``source``. It may contain ``~`` only if ``formula`` is True."""
    if not isinstance(source, str):
        raise PybootError(f"The formula must be text, such as 'y ~ x', but it is {format_value(source)}.")
    if len(source) > limits.MAX_FORMULA_LENGTH:
        raise PybootError(
            f"The formula is over {limits.MAX_FORMULA_LENGTH:,} characters long. Write . for all other columns."
        )
    return _parse(source, formula)


@lru_cache(maxsize=64)
def _parse(source: str, formula: bool) -> Node:
    parser = _FormulaParser(tokenize(source))
    node = parser.parse_expression(0 if formula else _PRECEDENCE["~"], 0)
    if parser.next_token.kind != "end":
        raise parser.make_unexpected_token_error()
    return node
