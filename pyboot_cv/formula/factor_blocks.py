"""Building a `ModelMatrix` from coded terms, for designs in which factor levels make up most of the columns."""

import functools
import math
from collections.abc import Sequence

import numpy as np
lazy from scipy import sparse

from pyboot_cv.formula.coding import CodedTerm, Coding, build_term_columns
from pyboot_cv.linalg.model_matrix import FactorBlock, Matrix, ModelMatrix, stack_columns
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils import limits

# These numbers affect only speed and memory.
# A factor with fewer columns than this is cheaper as dense columns.
_MIN_FACTOR_COLUMNS = 3
# QR is faster for a design with fewer columns than this, or whose rows times columns squared is below the second.
_MIN_COLUMNS, _MIN_QR_WORK = 50, 100_000_000
# A factor block, and a dense column, cost the Gram matrix as much time and memory as this many columns cost QR.
_BLOCK_COST, _DENSE_COLUMN_COST = 5, 2


def _count_columns(term: Sequence[Coding], values: Sequence[Vector]) -> int:
    return math.prod(len(coding.get_column_suffixes(values[coding.variable])) for coding in term)


def _split_term(term: CodedTerm, values: Sequence[Vector]) -> tuple[CodedTerm, CodedTerm]:
    """Return the factors that are stored as codes, and the variables whose columns multiply them."""
    factors = tuple(
        coding
        for coding in term
        if (value := values[coding.variable]).has_levels
        and _count_columns([coding], values) >= max(_MIN_FACTOR_COLUMNS, len(value.levels) - 1)
    )
    return factors, tuple(coding for coding in term if coding not in factors)


def is_large_for_qr(n: int, column_count: int) -> bool:
    """Return whether a matrix of this shape could be fitted faster than by QR."""
    return column_count >= _MIN_COLUMNS and n * column_count**2 >= _MIN_QR_WORK


def prefers_factor_blocks(terms: Sequence[CodedTerm], values: Sequence[Vector], n: int, column_count: int) -> bool:
    """Return whether ``n`` rows of these terms are fitted faster as a `ModelMatrix` than as an array."""
    if not is_large_for_qr(n, column_count):
        return False
    cost = 0
    for factors, multipliers in (_split_term(term, values) for term in terms):
        cost += _count_columns(multipliers, values) * (_BLOCK_COST if factors else _DENSE_COLUMN_COST)
    return 0 < cost <= column_count and limits.is_size_allowed(n, cost)


def build_model_matrix(terms: Sequence[CodedTerm], values: Sequence[Vector], n: int, intercept: bool) -> Matrix:
    """Return the columns of the intercept and the terms. A row with a missing factor has arbitrary values."""
    return stack_columns([np.ones((n, int(intercept))), *(_build_term(term, values, n) for term in terms)])


def _build_contrasts(coding: Coding, factor: Vector) -> sparse.csr_array:
    if coding.matrix is not None:
        return sparse.csr_array(coding.matrix)
    level_count = len(factor.levels)
    return sparse.eye_array(level_count, level_count - coding.contrasts, k=-coding.contrasts, format="csr")


def _build_term(term: CodedTerm, values: Sequence[Vector], n: int) -> Matrix:
    factors, multipliers = _split_term(term, values)
    if not factors:
        return build_term_columns(term, values).T
    # As in R, the first variable varies fastest, so it is the last axis.
    term, factors = term[::-1], factors[::-1]
    factor_values = [values[coding.variable] for coding in factors]
    level_counts = [len(value.levels) for value in factor_values]
    codes = np.ravel_multi_index([value.codes for value in factor_values], level_counts, "clip").astype(np.int32)
    contrasts = functools.reduce(sparse.kron, map(_build_contrasts, factors, factor_values, strict=True)).tocoo()
    contrasts.eliminate_zeros()

    # Row i holds the indices of the term's columns that have multiplier i.
    width = _count_columns(term, values)
    columns = np.arange(width).reshape([_count_columns([coding], values) for coding in term])
    columns = columns.transpose([*map(term.index, multipliers[::-1] + factors)]).reshape(-1, contrasts.shape[1])
    multiplier_columns = build_term_columns(multipliers, values).astype(float) if multipliers else [None]
    blocks = []
    for multiplier, indices in zip(multiplier_columns, columns, strict=True):
        entries = contrasts.data, (contrasts.row, indices[contrasts.col])
        blocks.append(FactorBlock(codes, multiplier, sparse.csr_array(entries, (contrasts.shape[0], width))))
    return ModelMatrix(np.empty((n, 0)), sparse.csr_array((0, width)), blocks)
