import numpy as np

from pyboot_cv.linalg.qr import factorize_qr
from tests.helpers import assert_close


def test_blocked_qr_matches_weighted_least_squares():
    rng = np.random.default_rng(0)
    x, y, root_weights = rng.normal(size=(70_000, 4)), rng.normal(size=70_000), rng.random(70_000)
    assert_close(
        factorize_qr(x, y, root_weights, 1e-11).solve_coefficients(),
        np.linalg.lstsq(x * root_weights[:, None], y * root_weights, rcond=None)[0],
        1e-10,
    )


def test_later_columns_are_aliased():
    a, b = np.array([1.0, 0, 1, 2]), np.array([0.0, 1, 1, 5])
    factorization = factorize_qr(np.column_stack([0 * a, a, 1e9 * a, b, a - b]), 2 * a + 3 * b, np.ones(4), 1e-11)
    assert factorization.kept_columns.tolist() == [1, 3]
    assert_close(factorization.solve_coefficients(), [0, 2, 0, 3, 0], 1e-13)


def test_tolerance_is_relative_to_column_norm():
    x = np.array([[1, 1e6], [0, 1e-3], [0, 0]])
    assert [len(factorize_qr(x, np.ones(3), np.ones(3), tolerance).kept_columns) for tolerance in (1e-11, 1e-7)] == [
        2,
        1,
    ]


def test_wide_matrix_is_solved():
    assert_close(
        factorize_qr(np.array([[1.0, 0, 4], [1, 1, 7]]), np.array([2.0, 5]), np.ones(2), 1e-11).solve_coefficients(),
        [2, 3, 0],
    )


def test_wide_matrix_keeps_first_independent_columns():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20, 400)), rng.normal(size=20)
    x[:, 3], x[:, 7] = x[:, 0] - x[:, 1], 0
    factorization = factorize_qr(x, y, np.ones(20), 1e-7)
    assert factorization.kept_columns.tolist() == [column for column in range(22) if column not in (3, 7)]
    assert np.allclose(x @ factorization.solve_coefficients(), y)
