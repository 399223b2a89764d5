"""Distinguish a numeric column that was read as text from a factor whose levels include numbers.

Text is a misread numeric column if only missing-value markers and commas keep it from being numbers, or if it has
more than `_MAX_NUMERIC_LEVELS` distinct numbers beside other entries. Anything else is a factor, as in R.
"""

import math
import re
from collections.abc import Sequence

# A number in any notation, with an optional currency or percent sign.
_FORMATTED_NUMBER = re.compile(r"\s*[-+−]?[$€£]?\s?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?[%€]?\s*")
# A number with a decimal comma or with thousands separators.
_COMMA_NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d{3})*,\d+|\d{1,3}(,\d{3})+(\.\d+)?)\s*")
# Punctuation only, a variant of NA, or a spreadsheet's error value.
_MISSING_MARKER = re.compile(r"[\W_]*|\W*(n[./]?a|nan|null|missing|NA_\w+)\W*|#(div/0|value|ref|num)!", re.IGNORECASE)
# Above the level count of numbered categories such as grades, chromosomes and weeks of the year.
_MAX_NUMERIC_LEVELS = 60


def parse_number(text: str) -> float:
    """Return ``text`` as a float, or NaN if it is not a number."""
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        return math.nan


def find_malformed_numbers(labels: Sequence[str]) -> list[str]:
    """Return the ``labels`` that keep a numeric column from being parsed, or an empty list for a factor's levels."""
    number_count = sum(_FORMATTED_NUMBER.fullmatch(label) is not None for label in labels)
    if number_count < 2:
        return []
    unparsed = [label for label in labels if math.isnan(parse_number(label))]
    if number_count > _MAX_NUMERIC_LEVELS:
        return unparsed
    is_numeric = all(_MISSING_MARKER.fullmatch(label) or _COMMA_NUMBER.fullmatch(label) for label in unparsed)
    return unparsed if is_numeric else []
