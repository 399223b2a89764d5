"""The factor-coded model matrix and its Gram factorization, against the array and its QR."""

import numpy as np
import pandas as pd
import pytest

from pyboot_cv.formula.factor_blocks import build_model_matrix
from pyboot_cv.formula.frame import build_model_frame
from pyboot_cv.linalg.gram import GramFactorization
from pyboot_cv.linalg.least_squares import factorize
from pyboot_cv.linalg.leverage import compute_leverages
from pyboot_cv.linalg.model_matrix import ModelMatrix, stack_columns
from pyboot_cv.linalg.qr import QrFactorization
from tests.helpers import assert_close

ROW_COUNT = 900
FORMULAS = [
    "a + b + x",
    "0 + a + b + c",
    "a * b",
    "a:b",
    "a * x + c",
    "x:a + b:z",
    "a * rank",
    "C(a, contr.sum) + C(b, contr.helmert) * x",
    "C(a, contr.SAS) + C(b, contr.sum, 2)",
    "poly(x, 2):b:c + flag * a",
    "b:flag:c + x:z:b + a",
    "region + a",
    "a + region",
    "region / a",
    "area + a + b",
    "a + area + x",
    "a + year + I(year^2)",
    "x + a + I(2 * x) + I(0 * x)",
]


def simulate_data(seed):
    """``a`` is nested in ``region``, and ``area`` is constant within its levels."""
    rng = np.random.default_rng(seed)
    a, b, c = (rng.integers(count, size=ROW_COUNT) for count in (30, 9, 5))
    x, z, y = rng.normal(size=(3, ROW_COUNT))
    factors = {"a": a, "b": b, "c": c, "region": a // 5}
    return pd.DataFrame({name: pd.Categorical(codes) for name, codes in factors.items()}).assign(
        x=x,
        z=z,
        y=y,
        flag=z > 0,
        rank=pd.Categorical(c, ordered=True),
        area=rng.normal(size=30)[a],
        year=rng.integers(1990, 2020, ROW_COUNT),
    )


def build_matrices(formula, data):
    design = build_model_frame(f"y ~ {formula}", data, {}).design
    matrix = build_model_matrix(design.terms, design.values, design.n, design.intercept)
    assert isinstance(matrix, ModelMatrix)
    return matrix, design.matrix


@pytest.mark.parametrize("formula", FORMULAS)
def test_products_and_indexing_match_array(formula):
    matrix, array = build_matrices(formula, simulate_data(0))
    rng = np.random.default_rng(1)
    coefficients, weights = rng.normal(size=(array.shape[1], 3)), rng.random(ROW_COUNT)
    rows, columns = rng.integers(ROW_COUNT, size=50), rng.permutation(array.shape[1])[:20]
    assert_close(matrix, array, 1e-14)
    assert_close(abs(matrix), abs(array), 1e-14)
    assert_close(matrix[rows], array[rows], 1e-14)
    assert_close(matrix[:, columns], array[:, columns], 1e-14)
    assert_close(stack_columns([array[:, :2], matrix, matrix]), np.hstack([array[:, :2], array, array]), 1e-14)
    assert_close(matrix @ coefficients, array @ coefficients, 1e-10, 1e-12)
    assert_close(weights @ matrix, weights @ array, 1e-10, 1e-12)
    gram, expected = matrix.compute_gram(weights), array.T * weights @ array
    assert_close(gram.diagonal, expected.diagonal(), 1e-12)
    assert_close(gram.other_columns, expected[:, ~gram.is_diagonal], 1e-10, 1e-11)
    diagonal_block = expected[np.ix_(gram.is_diagonal, gram.is_diagonal)]
    assert not np.triu(diagonal_block, 1).any()


@pytest.mark.parametrize("tolerance", [1e-7, 1e-11])
@pytest.mark.parametrize("reference_weight", [1, 1e-6, 0])
@pytest.mark.parametrize("formula", FORMULAS)
def test_gram_factorization_matches_qr(formula, reference_weight, tolerance):
    data = simulate_data(2)
    matrix, array = build_matrices(formula, data)
    weights = np.random.default_rng(3).uniform(0.1, 1, ROW_COUNT) * np.where(data["a"] == 0, reference_weight, 1)
    actual, expected = (factorize(x, data["y"].to_numpy(), weights, tolerance) for x in (matrix, array))
    assert isinstance(actual, GramFactorization)
    assert actual.kept_columns.tolist() == expected.kept_columns.tolist()
    assert_close(actual.solve_coefficients(), expected.solve_coefficients(), 1e-7, 1e-7)
    assert_close(actual.compute_inverse().diagonal(), expected.compute_inverse().diagonal())
    assert_close(compute_leverages(matrix, actual, weights), compute_leverages(array, expected, weights))


@pytest.mark.parametrize(("tolerance", "rank"), [(1e-7, 31), (1e-11, 32)])
def test_nearly_aliased_column_follows_tolerance(tolerance, rank):
    data = simulate_data(4)
    matrix, _ = build_matrices("x + a + I(x + 1e-9 * z)", data)
    factorization = factorize(matrix, data["y"].to_numpy(), np.ones(ROW_COUNT), tolerance)
    assert isinstance(factorization, GramFactorization)
    assert factorization.kept_columns.tolist() == list(range(rank))


@pytest.mark.parametrize(
    "formula", ["a + I(1e-170 * x)", "a + I(1e170 * x)", "x + a + I(x + 1e-9 * z^2 + 1e-3 * z) + z"]
)
def test_undecidable_rank_falls_back_to_qr(formula):
    data = simulate_data(5)
    matrix, array = build_matrices(formula, data)
    with np.errstate(all="ignore"):
        actual, expected = (factorize(x, data["y"].to_numpy(), np.ones(ROW_COUNT), 1e-7) for x in (matrix, array))
    assert isinstance(actual, QrFactorization)
    assert actual.kept_columns.tolist() == expected.kept_columns.tolist()
