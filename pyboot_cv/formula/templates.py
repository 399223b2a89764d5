"""Conversion of a t-string to formula text and bound values.

With ``degree = 3`` and a function ``f``, ``t"y ~ poly(x, {degree}) + {f}(z)"`` becomes ``y ~ poly(x, 3) + {f}(z)``. A
scalar is written as an R literal if that is exact. Any other value is bound to a *placeholder*: a name in braces, which
cannot collide with a variable or with one of R's functions. All later stages handle only text and names.
"""

import math
import re
from collections.abc import Mapping
from numbers import Real
from string.templatelib import Interpolation, Template
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.formula.functions import FUNCTIONS
from pyboot_cv.formula.syntax import quote_text, tokenize
from pyboot_cv.formula.user_functions import UserFunction, is_package_function
from pyboot_cv.rcompat.printing import DEPARSE_DIGITS, format_number
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils.errors import PybootError

# A Python expression that is short and plain enough to label a placeholder.
_LABEL = re.compile(r"""[\w.\[\]()'", -]{1,40}""")


def render_template(template: Template, bindings: dict[str, Any]) -> str:
    """Return the formula text of ``template``, and add the values of its placeholders to ``bindings``."""
    for fragment in template.strings:
        try:
            tokenize(fragment)
        except PybootError as error:
            hint = "In a t-string, write {value} outside quotes. To insert a column name, use an f-string."
            raise PybootError(f"{error}\n{hint}") from None
    text = template.strings[0]
    for interpolation, suffix in zip(template.interpolations, template.strings[1:], strict=True):
        token = _render_value(interpolation, bindings)
        if token.startswith("-") and suffix.lstrip().startswith(("^", "**")):
            token = f"({token})"
        # Spaces keep the value from merging with an adjacent token, as in x{index}.
        left_padding = "" if text[-1:] in " (" else " "
        right_padding = "" if suffix[:1] in " ()," else " "
        text += f"{left_padding}{token}{right_padding}{suffix}"
    return text


def restore_template(text: str, bindings: Mapping[str, Any]) -> Template:
    """Return a t-string that renders as ``text``, with the values that ``bindings`` has for its placeholders."""
    parts: list[str | Interpolation] = []
    position = 0
    for token in tokenize(text):
        if token.kind == "placeholder" and token.text in bindings:
            parts += [text[position : token.span.start], Interpolation(bindings[token.text], token.text[1:-1])]
            position = token.span.end
    return Template(*parts, text[position:])


def _render_value(interpolation: Interpolation, bindings: dict[str, Any]) -> str:
    value, label = interpolation.value, interpolation.expression.strip()
    if interpolation.conversion or interpolation.format_spec:
        raise PybootError(
            f"{{{label}}} has a conversion or format specifier, but a formula binds the value. Remove it."
        )
    if (literal := _format_literal(value)) is not None:
        return literal
    if is_package_function(value) and getattr(value, "__name__", None) in FUNCTIONS:
        return value.__name__
    label = label if _LABEL.fullmatch(label) else "value"
    # One expression can have several values, as when t-strings are concatenated in a loop.
    placeholder, count = f"{{{label}}}", 1
    while placeholder in bindings and not _is_same_value(bindings[placeholder], value, placeholder):
        count += 1
        placeholder = f"{{{label}_{count}}}"
    bindings.setdefault(placeholder, value)
    return placeholder


def _format_literal(value: Any) -> str | None:
    """Return the R literal that equals ``value`` exactly, or None if there is none."""
    if value is None:
        return "NULL"
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, str):
        return quote_text(value)
    # numpy registers its time spans as integers.
    if isinstance(value, Real) and not isinstance(value, np.timedelta64) and math.isfinite(value):
        literal = format_number(float(value), DEPARSE_DIGITS)
        return literal if float(literal) == float(value) else None
    return None


def _is_same_value(first: Any, second: Any, name: str) -> bool:
    first, second = (value.call if isinstance(value, UserFunction) else value for value in (first, second))
    if callable(first) or callable(second):
        return callable(first) and callable(second) and bool(first == second)
    # Series with equal values can still differ in alignment.
    indexes = [value.index for value in (first, second) if isinstance(value, pd.Series | pd.DataFrame)]
    if len(indexes) == 2 and not indexes[0].equals(indexes[1]):
        return False
    return to_vector(first, name).is_close_to(to_vector(second, name))
