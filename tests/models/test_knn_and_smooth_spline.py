import tracemalloc

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close


@pytest.mark.parametrize("columns", [2, 12])
def test_knn_memory_is_below_full_distance_matrix(columns):
    points = np.random.default_rng(0).normal(size=(8000, columns))
    pcv.knn(points, points[:1], points[:, 0] > 0)
    tracemalloc.start()
    labels = pcv.knn(points, points, points[:, 0] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (labels == (points[:, 0] > 0)).all()
    assert peak < 8000**2 * 8 / 20


def test_smooth_spline_reproduces_linear_function():
    x = np.linspace(0, 1, 80)
    assert_close(pcv.smooth_spline(x, 3 + 2 * x, df=7).predict([-1, 0.3, 2]), [1, 3.6, 7], 1e-6)


def test_near_interpolation_warns():
    x = np.arange(12.0)
    with pytest.warns(pcv.PybootWarning, match="curve through every point"):
        pcv.smooth_spline(x, np.sin(x))


def test_polars_matches_pandas(cars):
    pl = pytest.importorskip("polars")
    table = pl.DataFrame({name: cars[name].tolist() for name in ("displ", "hwy", "drv")})

    def compute_results(data):
        pcv.set_seed(1)
        labels = pcv.knn(data[["displ", "hwy"]], data[["displ", "hwy"]], data["drv"], 4)
        return labels.tolist(), pcv.smooth_spline(data["displ"], data["hwy"], 5).y.tolist()

    assert compute_results(table) == compute_results(cars)
    with pytest.raises(pcv.PybootError, match="another order"):
        pcv.knn(table[["displ", "hwy"]], table[["hwy", "displ"]], table["drv"])


TABLE = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
VALUES = [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pcv.knn(TABLE, TABLE, ["x", "y"], k=3), "k is 3, but train has only 2 rows"),
        (lambda: pcv.knn(TABLE, TABLE, ["x"]), "one label for each"),
        (lambda: pcv.knn(TABLE, TABLE[["a"]], ["x", "y"]), "2 columns and test has 1"),
        (lambda: pcv.knn(TABLE, TABLE[["b", "a"]], ["x", "y"]), "another order"),
        (lambda: pcv.knn(TABLE, [[1, np.nan]], ["x", "y"]), "none missing"),
        (lambda: pcv.knn(TABLE.assign(b="t"), TABLE, ["x", "y"]), "columns b"),
        (lambda: pcv.smooth_spline([1, 2, 3, 4], [1, 2, 3]), "of equal length"),
        (lambda: pcv.smooth_spline([1, 1, 2, 3], [1, 2, 3, 4]), "4 distinct values"),
        (lambda: pcv.smooth_spline([1, 2, 3, 4], [1, 2, 3, 4], df=5), "at most 4"),
        (lambda: pcv.smooth_spline(VALUES, VALUES, df=3, spar=0.5), "df and spar conflict"),
        (lambda: pcv.smooth_spline(VALUES, VALUES, spar=1e30), "at most 2"),
        (lambda: pcv.smooth_spline(VALUES, VALUES, lambda_=-1), "above 0"),
        (lambda: pcv.smooth_spline(VALUES, VALUES, nknots=10**12), "the limit is 5"),
        (lambda: pcv.smooth_spline(VALUES, VALUES, w=[1, 1, 1, 1, -1]), "w must hold"),
        (lambda: pcv.smooth_spline(VALUES, VALUES, penalty=1.4), "not ported"),
        (
            lambda: pcv.smooth_spline(pd.Series(VALUES), pd.Series(VALUES)[::-1]),
            "y has the data's row labels in another",
        ),
        (lambda: pcv.knn(TABLE, TABLE, TABLE["a"][::-1]), "cl has the data's row labels in another"),
        (lambda: pcv.knn(TABLE, TABLE, ["x", "y"], l=1), "not ported"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(pcv.PybootError, match=message):
        call()


def test_knn_rejects_integer_na():
    train = pd.DataFrame({"count": np.array([1, -(2**31), 3], np.int32), "size": [0.5, 1.5, 2.5]})
    with pytest.raises(pcv.PybootError, match="none missing"):
        pcv.knn(train, [[1, 1]], ["a", "b", "a"])
