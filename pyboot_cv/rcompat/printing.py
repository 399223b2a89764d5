"""Formatting of numbers, tables and calls as R prints them."""

import html
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# The significant digits of a number in a deparsed call, and the number that identifies any double.
DEPARSE_DIGITS = 15
EXACT_DIGITS = 17
_LINE_WIDTH = 80
_CALL_WIDTH = 60
_QUOTED = r'"(?:[^"\\]|\\.)*"|`[^`]*`'
_CALL_SEGMENT_PATTERN = re.compile(rf"""(?:{_QUOTED}|.)+?(?:, | [-+*~&|<>] | [<>=!]= |$)""")


class Printout:
    """A base class for results whose ``str`` is also their console and notebook representation."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def _count_significant_digits(value: float, digits: int) -> tuple[int, int]:
    """Return the significant digits of ``value`` after rounding to ``digits``, and its decimal exponent."""
    mantissa, exponent = f"{abs(value):.{digits - 1}e}".split("e")
    return max(len(mantissa.replace(".", "").rstrip("0")), 1), int(exponent)


def format_numbers(values: Iterable[Any], digits: int = 7, missing: str = "NA") -> list[str]:
    """Format ``values`` as R's ``format`` does: in one notation that gives all ``digits`` significant digits."""
    # Adding 0 converts -0.0 to 0.0.
    numbers = [float(value) + 0.0 for value in values]
    finite = [value for value in numbers if math.isfinite(value)]
    digits_and_exponents = [_count_significant_digits(value, digits) for value in finite] or [(1, 0)]
    decimals = max(0, *(digit_count - exponent - 1 for digit_count, exponent in digits_and_exponents))
    mantissa = max(digit_count for digit_count, _ in digits_and_exponents) - 1

    def measure_width(format_spec: str) -> int:
        return max((len(format(value, format_spec)) for value in finite), default=0)

    format_spec = min(f".{decimals}f", f".{mantissa}e", key=measure_width)
    special_texts = {"nan": missing, "inf": "Inf", "-inf": "-Inf"}
    texts = [special_texts.get(str(value), format(value, format_spec)) for value in numbers]
    width = max(map(len, texts), default=0)
    return [text.rjust(width) for text in texts]


def format_number(value: Any, digits: int = 7) -> str:
    """Format ``value`` with at most ``digits`` significant digits, as R's ``format`` does."""
    return format_numbers([value], digits)[0]


def _group_columns_by_width(widths: Sequence[int], max_width: int) -> list[list[int]]:
    """Return groups of consecutive column indices whose ``widths`` sum to at most ``max_width``."""
    groups: list[list[int]] = []
    group_width = 0
    for column, width in enumerate(widths):
        if not groups or group_width + width > max_width:
            groups.append([])
            group_width = 0
        groups[-1].append(column)
        group_width += width
    return groups


def format_table(rows: Sequence[str], columns: Mapping[str, Sequence[str]]) -> str:
    """Format ``columns`` with the labels ``rows`` as R prints a matrix: right-aligned, and split if too wide."""
    margin = max(map(len, rows), default=0)
    cells = [[name, *column] for name, column in columns.items()]
    widths = [max(map(len, column)) + 1 for column in cells]
    return "\n".join(
        label.ljust(margin) + "".join(cells[column][line].rjust(widths[column]) for column in group)
        # A matrix's lines are strictly shorter than the line width, unlike a named vector's.
        for group in _group_columns_by_width(widths, _LINE_WIDTH - margin - 1)
        for line, label in enumerate(["", *rows])
    )


def format_named_vector(names: Sequence[str], texts: Sequence[str], gap: int = 1) -> str:
    """Format ``texts`` under their ``names`` in columns of equal width, as R prints a named vector."""
    width = max(map(len, [*names, *texts]))
    return "\n".join(
        "".join(line[column].rjust(width) + " " * gap for column in group)
        for group in _group_columns_by_width([width + gap] * len(names), _LINE_WIDTH)
        for line in (names, texts)
    )


def wrap_call(call: str) -> str:
    """Wrap ``call`` as R does: a full line breaks after the next comma or operator."""
    # The indent has one level per open argument list with a line break, and one for a break after an operator.
    lines, has_line_break = [""], [False]
    for segment in _CALL_SEGMENT_PATTERN.findall(call):
        if len(lines[-1].encode()) > _CALL_WIDTH:
            follows_comma = lines[-1].endswith(", ")
            has_line_break[-1] |= follows_comma
            lines.append("    " * (sum(has_line_break) + (not follows_comma)))
        lines[-1] += segment
        for character in re.sub(_QUOTED, "", segment):
            if character == "(":
                has_line_break.append(False)
            elif character == ")" and len(has_line_break) > 1:
                has_line_break.pop()
    return "\n".join(lines)
