"""Data from polars, Arrow and rpy2, and other forms that columns and rows come in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close

FORMULA = "state ~ size + site + flag + day + hour + count"


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 60
    return pd.DataFrame(
        {
            "state": pd.Categorical(rng.choice(["well", "ill"], n), ["well", "ill"]),
            "size": pd.Categorical([None, *rng.choice(["s", "m", "l"], n - 1)], ["s", "m", "l"]),
            "site": [*rng.choice(["b", "A", "c"], n - 1).tolist(), None],
            "flag": pd.array([True, None, *(rng.random(n - 2) < 0.5)], "boolean"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=n), "D"),
            "hour": pd.Timestamp("1970-01-01", tz="UTC") + pd.to_timedelta(rng.integers(9, size=n), "D"),
            "count": pd.array([1, 2, None, *rng.integers(9, size=n - 3)], "Int64"),
            "unused": [[1, 2]] * n,
        }
    )


def convert_to_polars(data):
    enums = {name: pl.Enum(list(data[name].cat.categories)) for name in ["state", "size"]}
    return pl.from_pandas(data).cast(enums | {"site": pl.Categorical, "day": pl.Date})


@pytest.mark.parametrize(
    "convert",
    [
        convert_to_polars,
        lambda data: convert_to_polars(data).to_dict(),
        lambda data: convert_to_polars(data).cast({"site": pl.String}).to_arrow(),
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        lambda data: {name: pa.array(column) for name, column in data.items()},
    ],
)
def test_other_table_types_give_same_fit(data, convert):
    converted = convert(data)
    fit, plain = pcv.glm(FORMULA, "binomial", converted), pcv.glm(FORMULA, "binomial", data)
    pd.testing.assert_series_equal(fit.coefficients, plain.coefficients)
    assert_close(fit.predict(converted), plain.predict(data))


@pytest.mark.parametrize("column", [pl.Series, pa.array, lambda values: pa.chunked_array([values])])
def test_columns_from_other_libraries_are_accepted(cars, column):
    extra, cylinders = column(cars.cty.tolist()), column(cars.cyl.tolist())  # noqa: F841
    fit = pcv.lm("hwy ~ extra", cars, weights=cylinders, rows=column([5, 0, 9, 9, 70]))
    assert_close(fit.coefficients, pcv.lm("hwy ~ cty", cars.iloc[[5, 0, 9, 9, 70]], weights="cyl").coefficients)


def test_lazy_frame_raises(data):
    with pytest.raises(pcv.PybootError, match=r"[Cc]ollect"):
        pcv.lm("count ~ size", convert_to_polars(data).lazy())


@pytest.mark.parametrize("dtype", ["int32", "Int32", "int32[pyarrow]"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ . - x"])
def test_integer_na_is_missing(dtype, formula):
    data = pd.DataFrame({"x": pd.Series([4, 3, -(2**31), 1, 2], dtype=dtype), "y": [6, 7, 70, 2, 5]})
    assert_close(pcv.lm(formula, data).coefficients, pcv.lm(formula, data.drop(index=2)).coefficients)


def test_series_is_one_new_row(cars):
    fit = pcv.lm("hwy ~ poly(displ, 2) + drv + factor(cyl)", cars)
    pd.testing.assert_series_equal(fit.predict(cars.iloc[7]), fit.predict(cars.iloc[[7]]), check_index=False)


@pytest.mark.parametrize("top", ["2+", ">1", "2 or more", "2-5"])
def test_top_coded_counts_are_factor(top):
    data = {"children": ["0", "0", "1", "1", top], "y": [1, 2, 4, 5, 9]}
    assert_close(pcv.lm("y ~ children", data).fitted_values, [1.5, 1.5, 4.5, 4.5, 9])


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y", "%Y%m%d", "%d %b %Y", "%F %H:%M"])
def test_dates_parse_with_format(R, form):
    days = pd.to_datetime(["1999-12-31 23:10", "2020-02-29 01:00", None, "1969-07-03 12:30", "2021-03-04 00:00"])
    data = pd.DataFrame({"text": days.strftime(form), "y": [1.0, 3, 2, 5, 4]})
    python_result = pcv.lm(f"y ~ as.Date(text, format = '{form}')", data).model_matrix().iloc[:, 1]
    assert_close(python_result, R("as.numeric(na.omit(as.Date(data$text, form)))", data=data, form=form))


def test_dates_with_mismatched_format_raise():
    with pytest.raises(pcv.PybootError, match="not '31/01/2020'"):
        pcv.lm("y ~ as.Date(text, '%m/%d/%Y')", {"text": ["01/02/2020", "31/01/2020"], "y": [1, 2]})
