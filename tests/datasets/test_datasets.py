"""The bundled data sets against their source R packages."""

from pathlib import Path

import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close

PACKAGES = {"mpg": "ggplot2", "mammals": "MASS", "nodal": "boot", "mtcars": "datasets", "faithful": "datasets"}


@pytest.mark.parametrize("name", pcv.list_datasets())
def test_dataset_matches_r(R, name):
    code = "d <- getExportedValue(package, name); list(d, rownames(d))"
    expected, row_names = R(code, package=PACKAGES.get(name, "ISLR2"), name=name)
    actual = pcv.load_dataset(name)
    assert list(actual) == list(expected)
    assert list(actual.index) == list(range(len(row_names)) if row_names[0].isdigit() else row_names)
    for column, values in expected.items():
        if isinstance(values, pd.Categorical):
            assert list(actual[column].cat.categories) == list(values.categories)
        if values.dtype.kind in "if":
            assert actual[column].dtype.kind == values.dtype.kind
            assert_close(actual[column], values, 5e-15)
        else:
            assert list(actual[column]) == list(values)


def test_notice_credits_all_datasets():
    notice = (Path(pcv.__file__).parent / "datasets/data/NOTICE.md").read_text(encoding="utf-8")
    credited = "".join(line.split("|")[1] for line in notice.splitlines() if line.startswith("|"))
    assert [name for name in pcv.list_datasets() if f"`{name}`" not in credited] == []
