"""Parse the ``--family`` option: a family's name, or an R call such as ``tweedie(var.power = 1.5)``."""

from fractions import Fraction
from typing import Any

from pyboot_cv import families
from pyboot_cv.formula.syntax import Call, Literal, Node, parse
from pyboot_cv.utils.errors import PybootError, prefix_error_message


def parse_family(text: str, link: str | None) -> families.Family:
    """Return the family that the options ``--family`` (``text``) and ``--link`` specify."""
    with prefix_error_message("--family"):
        node = parse(text)
        if not isinstance(node, Call):
            return families.as_family(text, link)
        if link is not None:
            raise PybootError("With parentheses, name the link inside them, and leave out --link.")
        return families.as_family(_evaluate_node(node))


def _evaluate_node(node: Node) -> Any:
    """Evaluate a call of `families` or a literal. Return any other node's text, as in ``link = log``."""
    # Messages about a family suggest Python's syntax, families.tweedie(...), so that works too.
    name = node.function.removeprefix("families.").replace(".", "_") if isinstance(node, Call) else ""
    if isinstance(node, Call) and name in families.__all__:
        pairs = list(zip(node.keywords, map(_evaluate_node, node.arguments), strict=True))
        unnamed = [value for keyword, value in pairs if keyword is None]
        named = {keyword.replace(".", "_"): value for keyword, value in pairs if keyword is not None}
        return getattr(families, name)(*unnamed, **named)
    if isinstance(node, Literal) and node.value is not None:
        return node.value
    text = node.text.replace(" ", "")
    try:
        return float(Fraction(text))
    except ValueError, ZeroDivisionError:
        return text
