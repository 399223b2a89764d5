"""An excessive size raises an error that gives the limit, before any allocation."""

import numpy as np
import pytest

import pyboot_cv as pcv


def compute_total(x, rows):
    return x[rows].sum()


@pytest.mark.parametrize("size", [10**10, 1e30, 10**400], ids=["1e10", "1e30", "1e400"])
@pytest.mark.parametrize(
    "call",
    [
        pcv.runif,
        pcv.rnorm,
        pcv.sample,
        pcv.make_folds,
        lambda size: pcv.rbinom(size, 1, 0.5),
        lambda size: pcv.sample(5, size, replace=True),
        lambda size: pcv.sample(range(int(size)), 1),
        lambda size: pcv.boot([1, 2], compute_total, size),
    ],
)
def test_excessive_size_raises(call, size):
    with pytest.raises(pcv.PybootError, match=r"limit (is|of) [\d,]+"):
        call(size)


@pytest.mark.parametrize(
    "call",
    [
        lambda: pcv.sample(2 * 10**9),
        lambda: pcv.sample(200_000, prob=np.ones(200_000)),
        lambda: pcv.boot(np.ones(10_000), compute_total, 10**6),
        lambda: pcv.boot([1, 2], lambda x, rows: np.ones(10**5), 10**5),
        lambda: pcv.knn(*[np.zeros((320_000, 11))] * 2, np.zeros(320_000)),
        lambda: pcv.knn(*[np.arange(20_000)] * 3),
    ],
)
def test_excessive_product_of_sizes_raises(call):
    with pytest.raises(pcv.PybootError, match=r"limits? (is|are|of) [\d,]+"):
        call()
