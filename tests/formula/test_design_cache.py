"""Fits of one formula share a cached column layout only if their variables have the same schema."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close

Y = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0]


def test_columns_reflect_modified_data():
    data = pd.DataFrame({"y": Y, "x": list("aabbcc")})

    def fit_coefficients(**arguments):
        return pcv.lm("y ~ x", data, **arguments).coefficients.round(9).to_dict()

    assert fit_coefficients() == {"(Intercept)": 1.5, "xb": 4.5, "xc": 22.5}
    assert fit_coefficients(rows=np.array([0, 1, 4, 4])) == {"(Intercept)": 1.5, "xc": 14.5}
    assert fit_coefficients(contrasts={"x": "contr.SAS"}) == {"(Intercept)": 24, "xa": -22.5, "xb": -18}
    data.loc[[2, 3], "x"] = "d"
    assert fit_coefficients() == {"(Intercept)": 1.5, "xc": 22.5, "xd": 4.5}
    data["x"] = pd.Categorical(data["x"], ordered=True)
    assert list(fit_coefficients()) == ["(Intercept)", "x.L", "x.Q"]
    data["x"] = data["y"] > 3
    assert fit_coefficients() == {"(Intercept)": 1.5, "xTRUE": 13.5}
    data["x"] = data["y"] / 2
    assert fit_coefficients() == {"(Intercept)": 0, "x": 2}


def test_columns_reflect_matrix_width():
    for width in (2, 3):
        x = np.eye(6)[:, :width]
        assert len(pcv.lm("y ~ x", {"y": Y}, env={"x": x}).coefficients) == 1 + width


@pytest.mark.parametrize("index", [-1, 6])
def test_out_of_range_row_index_raises(index):
    with pytest.raises(pcv.PybootError, match=f"from 0 to 5, but it has {index}"):
        pcv.lm("y ~ 1", {"y": Y}, rows=np.array([0, index]))


def test_coefficients_are_not_shared_between_fits():
    def fit_row_mean(row):
        return pcv.lm("y ~ 1", {"y": Y}, rows=[row]).coefficients

    first, second = fit_row_mean(0), fit_row_mean(1)
    second.iloc[0], second.index.name = -1, "term"
    assert (first.iloc[0], fit_row_mean(1).iloc[0], fit_row_mean(1).index.name) == (1, 2, None)
    with ThreadPoolExecutor(3) as pool:
        assert_close(pd.concat(pool.map(fit_row_mean, [*range(6)] * 10)), Y * 10)
