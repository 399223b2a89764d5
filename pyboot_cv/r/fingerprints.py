"""Hash the inputs of a verification. Committed records contain these hashes, so the algorithm must never change."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import Floats, Ints

# The mantissa bits that are hashed: about ten digits. Platforms and parsers differ in the last few of all 53.
_MANTISSA_BITS = 32
# 64 bits of the hash make an accidental collision negligible.
_HEX_DIGITS = 16


@dataclass(frozen=True)
class Fingerprints:
    """The hash of each input of a verification."""

    code: str
    data: str
    folds: str
    cost: str


def _hash_parts(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:_HEX_DIGITS]


def _hash_numbers(values: Floats) -> str:
    fractions, exponents = np.frexp(values)
    kept_bits = np.rint(np.ldexp(fractions, _MANTISSA_BITS))
    rounded = np.ldexp(kept_bits, exponents - _MANTISSA_BITS)
    # Zero and NaN each have several bit patterns.
    missing = np.isnan(rounded)
    canonical = np.where(missing, 0, rounded) + 0.0
    return hashlib.sha256(canonical.astype("<f8").tobytes() + missing.tobytes()).hexdigest()


def hash_code(code: str) -> str:
    """Hash ``code``, ignoring line endings, indentation and blank lines."""
    return _hash_parts(*(line.strip() for line in code.splitlines() if line.strip()))


def hash_data(columns: Mapping[str, Vector]) -> str:
    """Hash ``columns`` as R vectors, so that the result is independent of their pandas dtypes."""
    parts = ([name, column.kind, column.labels, _hash_numbers(column.values)] for name, column in columns.items())
    return _hash_parts(*parts)


def hash_folds(fold_of_row: Ints) -> str:
    """Hash the fold index of each row."""
    return _hash_parts(_hash_numbers(fold_of_row * 1.0))


def make_probe_predictions(y: Floats) -> Floats:
    """Return predictions that span the range of ``y``, so that they straddle any cutoff."""
    return y.min() + np.linspace(0.01, 0.99, len(y)) * np.ptp(y)


def hash_cost(value: float, weighted: bool, pooled: bool) -> str:
    """Hash a cost by its ``value`` on `make_probe_predictions`. Its source would omit the variables that it uses."""
    return _hash_parts(_hash_numbers(np.array([value])), bool(weighted), bool(pooled))
