"""Conversion to values that strict JSON parsers accept."""

import math
from typing import Any


def replace_non_finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with None, recursively."""
    if isinstance(value, dict):
        return {key: replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
