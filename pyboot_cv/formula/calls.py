"""Formatting of the call that R's printouts show."""

from collections.abc import Mapping
from numbers import Real
from string.templatelib import Template
from typing import Any

import numpy as np

from pyboot_cv.formula.names import find_variable_name
from pyboot_cv.formula.syntax import parse, quote_text
from pyboot_cv.rcompat.vectors import format_label
from pyboot_cv.utils.errors import find_caller_frame

# The arguments whose text is an R expression, not a string.
_EXPRESSION_ARGUMENTS = ("weights", "offset", "subset")


def format_call(function: str, arguments: Mapping[str, Any], formula: tuple[str, str] | None = None) -> str:
    """Return R's text of a call, omitting arguments that are None. ``formula`` is its argument's name and its text.

    An empty name leaves the formula unnamed.
    """
    caller = find_caller_frame()[0]
    parts = [] if formula is None else [" = ".join(filter(None, formula))]
    for name, value in arguments.items():
        if isinstance(value, str):
            text = parse(value).text if name in _EXPRESSION_ARGUMENTS else quote_text(value)
        elif isinstance(value, Real | np.bool_):
            text = format_label(value)
        elif name == "prior" and value is not None:
            text = f"c({', '.join(map(format_label, value))})"
        elif value is not None:
            text = name if isinstance(value, Template) else find_variable_name(value, name.rstrip("_"), caller)
        else:
            continue
        parts.append(f"{name.rstrip('_').replace('_', '.')} = {text}")
    return f"{function}({', '.join(parts)})"
