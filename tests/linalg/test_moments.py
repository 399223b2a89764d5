import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyboot_cv.linalg.moments import TrainingMoments


@pytest.mark.parametrize("train_indices", [np.arange(5, 40), np.arange(35), np.arange(10), np.arange(40) // 2 * 2])
def test_training_moments_match_direct_computation(train_indices):
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(1e6, 1, (40, 4)), rng.normal(size=40), rng.uniform(0, 2, 40)
    # A constant column, and two that only the last row makes vary widely or at all.
    x[:, 1] = x[:, 2] = 0.1
    x[-1, 2:] = 1e9
    moments = TrainingMoments(x, y, weights).compute(train_indices)
    table, train_weights = np.column_stack([x, y])[train_indices], weights[train_indices]
    expected = np.cov(table - table[0], rowvar=False, ddof=0, aweights=train_weights) * train_weights.sum()
    assert_allclose(moments.cross_products, expected, 1e-7)
    assert_allclose(moments.means, np.average(table, 0, train_weights), 1e-12)
    assert moments.row_count == len(train_indices)
