"""Tables of estimates and tests, with R's rounding and significance stars."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from pyboot_cv.rcompat.printing import format_number, format_numbers, format_table
from pyboot_cv.rcompat.rounding import round_decimals
from pyboot_cv.utils.arrays import EPS, Floats

_STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}
# R formats the p-values below this threshold as a separate group, usually in scientific notation.
_SMALL_P_VALUE = 1e-4
_LEGEND = "\n---\nSignif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1"


def zap_small(values: Floats, digits: int) -> Floats:
    """Round ``values`` so that the largest keeps about ``digits`` significant digits, as R's ``zapsmall`` does."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    decimals = max(0, digits - math.log10(largest)) if largest else digits
    return round_decimals(values, decimals)


def format_p_values(values: Floats, digits: int) -> list[str]:
    """Format ``values`` as R's ``format.pval`` does, in three groups: large, small and below machine epsilon."""
    texts = np.full(len(values), "NA", object)
    is_large, is_negligible = values >= _SMALL_P_VALUE, values < EPS
    for group in (is_large, (values < _SMALL_P_VALUE) & ~is_negligible):
        texts[group] = format_numbers(values[group], digits)
    # The bound that replaces negligible values has fewer digits, so that it does not widen the column.
    digits, width = max(1, digits - 2), max(map(len, texts[values >= EPS]), default=0)
    if width and digits + 6 > width:
        digits = max(1, min(digits, width - 7))
    texts[is_negligible] = ("<" if digits == 1 and width <= 6 else "< ") + format_number(EPS, digits)
    return list(texts)


def format_test_table(
    table: pd.DataFrame, digits: int, missing: Sequence[str], joint: Sequence[str] = (), zapped: Collection[str] = ()
) -> str:
    """Format ``table``, whose last column may hold p-values. ``missing`` has the text for NaN in every row.

    The ``joint`` columns share one number format. The ``zapped`` columns are rounded by `zap_small`.
    """
    columns = {name: table[name].to_numpy(float) for name in table}
    columns |= {name: zap_small(columns[name], digits) for name in zapped}
    cells = {name: format_numbers(values, digits) for name, values in columns.items()}
    if joint:
        cells |= zip(joint, _format_jointly([columns[name] for name in joint], digits), strict=True)
    for name in columns:
        if name == "F" or name.endswith(" value"):
            cells[name] = format_numbers(round_decimals(columns[name], digits - 1), digits)
    *_, last_name = columns
    stars = []
    if last_name.startswith(("Pr(", "P(")):
        cells[last_name] = format_p_values(columns[last_name], digits - 1)
        stars = _format_significance_stars(columns[last_name])
    for name, values in columns.items():
        for row in np.flatnonzero(np.isnan(values)).tolist():
            cells[name][row] = missing[row]
    rows = list(map(str, table.index))
    return format_table(rows, cells | {"": stars}) + _LEGEND if stars else format_table(rows, cells)


def _format_jointly(columns: list[Floats], digits: int) -> list[list[str]]:
    values = np.concatenate(columns)
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    decimals = max(1, digits - 1 - math.floor(math.log10(magnitudes.min() if len(magnitudes) else 1)))
    texts = format_numbers(round_decimals(values, decimals), digits)
    return np.reshape(texts, (len(columns), -1)).tolist()


def _format_significance_stars(p_values: Floats) -> list[str]:
    """Return the significance stars of ``p_values``, or an empty list if none is significant at any level."""
    if not (p_values < max(_STARS)).any():
        return []
    stars = [next((symbol for bound, symbol in _STARS.items() if p <= bound), " ") for p in p_values]
    return [symbol.ljust(max(map(len, stars))) for symbol in stars]
