"""Sums and means with more than double precision, on every platform.

R accumulates in an 80-bit long double, so the mean of 0.1, 0.2 and 0.3 equals 0.2, which decides ``x > mean(x)``.
numpy's ``longdouble`` has only 64 bits on Windows and on ARM Macs, so it is not used.
"""

import math
import sys

import numpy as np

from pyboot_cv.utils.arrays import Floats

# Splits the 53 bits of a double into two halves of at most 26.
_SPLIT_FACTOR = 2.0**27 + 1


def compute_sum(values: Floats, divisor: int = 1) -> float:
    """Return ``sum(values) / divisor``, rounded once.

    Every value is split into a high part, whose sum is exact in doubles, and a remainder whose rounding errors are of
    the order of epsilon squared (Rump, Ogita and Oishi 2008, "Accurate floating-point summation", ExtractVector).
    """
    max_magnitude = float(np.abs(values).max())
    exponent = math.frexp(max_magnitude)[1] + (values.size + 1).bit_length()
    if not math.isfinite(max_magnitude) or exponent >= sys.float_info.max_exp:
        return float((values / divisor).sum())
    shift = math.ldexp(1, exponent)
    high_parts = (values + shift) - shift
    high_numerator, high_denominator = float(high_parts.sum()).as_integer_ratio()
    low_numerator, low_denominator = float((values - high_parts).sum()).as_integer_ratio()
    # Python rounds a quotient of integers correctly.
    numerator = high_numerator * low_denominator + low_numerator * high_denominator
    return numerator / (high_denominator * low_denominator * divisor)


def compute_mean(values: Floats) -> float:
    """Return R's ``mean`` of a non-empty array."""
    return compute_sum(values, values.size)


def compute_variance(values: Floats) -> float:
    """Return R's ``var``, with exact deviations from the rounded mean, and NaN for fewer than two values."""
    if len(values) < 2:
        return math.nan
    mean = compute_mean(values)
    deviations = values - mean
    # Knuth's two-sum gives the rounding error of every deviation.
    rounded_means = values - deviations
    errors = (values - (deviations + rounded_means)) + (rounded_means - mean)
    # Veltkamp's splitting gives high parts whose squares are exact.
    scaled = deviations * _SPLIT_FACTOR
    high_parts = scaled - (scaled - deviations)
    low_parts = (deviations - high_parts) + errors
    return compute_sum(np.concatenate([high_parts**2, low_parts * (2 * high_parts + low_parts)]), len(values) - 1)
