import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyboot_cv as pcv


def test_model_matrix_of_subset_has_all_levels():
    data = pd.DataFrame({"g": pd.Categorical(["a", "b", "c", "a"]), "x": [1, 2, 3, np.nan]}, index=[5, 6, 7, 8])
    matrix = pcv.model_matrix("~ .", data)
    assert matrix.to_dict("list") == {"(Intercept)": [1, 1, 1], "gb": [0, 1, 0], "gc": [0, 0, 1], "x": [1, 2, 3]}
    pd.testing.assert_frame_equal(pcv.model_matrix("~ .", data.loc[[6]]), matrix.loc[[6]])


def test_model_matrix_binds_template_values():
    power = 2
    assert pcv.model_matrix(t"~ I(x^{power}) - 1", {"x": [2, 3]}).iloc[:, 0].tolist() == [4, 9]


def test_model_matrix_reads_variables_without_data():
    dose = [1.0, 2.0, 4.0]
    assert pcv.model_matrix("~ dose")["dose"].tolist() == dose


def test_scale_reuses_its_attributes_by_column_name():
    data = pcv.load_dataset("mtcars")[["wt", "hp"]]
    scaled = pcv.scale(data)
    assert_allclose(scaled, (data - data.mean()) / data.std())
    rescaled = pcv.scale(data.iloc[:3, ::-1], scaled.attrs["scaled:center"], scaled.attrs["scaled:scale"])
    pd.testing.assert_frame_equal(rescaled, scaled.iloc[:3, ::-1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"a": [1, 2], "b": [3, 3]},), "Column 'b': x is constant"),
        (({"a": [1, 2], "b": ["u", "v"]},), "'b' holds labels"),
        (({"a": [1, 2], "b": [3, 4]}, [1, 2, 3]), r"one number per column of x \(2\)"),
    ],
)
def test_scale_rejects_invalid_input(arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.scale(*arguments)
