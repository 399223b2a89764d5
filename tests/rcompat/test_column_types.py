"""Numbers, times and missing values in all representations, and text that resembles numbers."""

import datetime
from decimal import Decimal
from fractions import Fraction

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import pyboot_cv as pcv
from tests.helpers import assert_close

TIMES = [datetime.time(0, 1), None, datetime.time(2, 0, 0, 500_000)]
DURATIONS = [datetime.timedelta(hours=6), None, datetime.timedelta(days=2)]


def get_model_column(column, term="x"):
    return pcv.lm(f"y ~ {term}", {"x": column, "y": np.arange(len(column))}).model_matrix().iloc[:, 1].tolist()


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series(TIMES), [60, 7200.5]),
        (pd.Series(TIMES, dtype=pd.ArrowDtype(pa.time64("us"))), [60, 7200.5]),
        (pl.Series(TIMES), [60, 7200.5]),
        (pa.array(TIMES), [60, 7200.5]),
        (pd.Series(DURATIONS), [0.25, 2]),
        (pd.Series(DURATIONS, dtype=object), [0.25, 2]),
        (pd.Series(DURATIONS, dtype="duration[s][pyarrow]"), [0.25, 2]),
        (pd.Series([np.timedelta64(6, "h"), pd.NaT, pd.Timedelta(days=2)], dtype=object), [0.25, 2]),
        (pl.Series(DURATIONS), [0.25, 2]),
        (pd.Series([datetime.date(1970, 1, 2), pd.NaT, datetime.datetime(1970, 1, 3, 12)], dtype=object), [1, 2.5]),
        (pd.Series([pd.Period("1970-02", "M"), None, pd.Period("1970-01-05", "D")], dtype=object), [31, 4]),
        (pd.arrays.SparseArray([0, 3, 0]), [0, 3, 0]),
        (pd.arrays.SparseArray([1, np.nan, 3], dtype=pd.SparseDtype(int, np.nan)), [1, 3]),
        (pd.arrays.SparseArray([True, False, True]), [1, 0, 1]),
        (pd.arrays.SparseArray(pd.Series(DURATIONS)), [0.25, 2]),
        (pd.Series([Decimal("1.5"), Decimal("NaN"), 2, 2.5, Fraction(1, 4), pd.NA]), [1.5, 2, 2.5, 0.25]),
        (pd.Series([True, 2, np.float32(0.5), None]), [1, 2, 0.5]),
        (pd.Series([1, "2.5", 4.0]), [1, 2.5, 4]),
        (pd.Series([1, None, 2**70]), [1, 2.0**70]),
        (pl.Series([1, None, 4], dtype=pl.Int128), [1, 4]),
        (pl.Series([1, None, 4], dtype=pl.Decimal(5, 2)), [1, 4]),
        (pd.Series([1, None, 4], dtype="halffloat[pyarrow]"), [1, 4]),
    ],
)
def test_column_is_numeric(column, expected):
    assert get_model_column(column) == expected


@pytest.mark.parametrize(
    "column",
    [
        [datetime.date(2020, 1, 1), "?", datetime.date(2020, 1, 2)],
        [datetime.time(1), 5, datetime.time(2)],
        [datetime.datetime(2020, 1, 1), datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)],
    ],
)
def test_mixed_time_column_is_rejected(column):
    with pytest.raises(pcv.PybootError, match="'x' mixes"):
        get_model_column(column)


def test_table_with_mixed_dtypes_is_matrix():
    table = pd.DataFrame({"a": [True, False, True, False], "b": [Decimal(1), Decimal(2), Decimal(4), Decimal(7)]})
    fit = pcv.lm("y ~ table", {"y": [1, 2, 3, 5]}, env={"table": table})
    assert_close(fit.model_matrix().iloc[:, 1:], table.astype(float))


@pytest.mark.parametrize("origin", [pd.Timedelta(0), pd.Timestamp(0), pd.Timestamp(0, tz="UTC")])
def test_time_unit_is_independent_of_rows(origin):
    column = origin + pd.Series(pd.to_timedelta([24, 48, 96, 30], "h"))
    assert get_model_column(column[:3]) == get_model_column(column)[:3]
    fit = pcv.lm("y ~ x", {"x": column[:3], "y": [1, 2, 4]})
    assert_close(fit.predict({"x": column}), [1, 2, 4, 1.25])


def test_arithmetic_converts_days_to_seconds():
    data = {"start": pd.to_datetime([0, 60, 30], unit="s", utc=True), "delay": pd.to_timedelta([1, 2, 24], "h")}
    fit = pcv.lm("y ~ I(start + delay)", data | {"y": [1, 2, 3]})
    assert_close(fit.model_matrix().iloc[:, 1], [3600, 7260, 86430])


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        (pd.to_datetime([0, 6, 24], unit="h"), ["1970-01-01", "1970-01-01 06:00:00", "1970-01-02"]),
        (pd.to_timedelta([0, 6, 24], "h"), ["0", "0.25", "1"]),
    ],
)
def test_factor_of_times_keeps_distinct_values(column, labels):
    fit = pcv.lm("y ~ 0 + factor(x)", {"x": column, "y": [1, 2, 3]})
    assert fit.coefficients.index.tolist() == [f"factor(x){label}" for label in labels]


@pytest.fixture
def robjects(R):
    return pytest.importorskip("rpy2.robjects")


@pytest.mark.parametrize("container", [list, lambda values: pd.Series(values, dtype=object)])
@pytest.mark.parametrize("na_name", ["NA_Character", "NA_Logical", "NA_Integer", "NA_Real"])
@pytest.mark.parametrize(("values", "expected"), [(["b", "a"], [1, 0]), ([True, False], [1, 0]), ([3, 5], [3, 5])])
def test_rpy2_na_is_missing(robjects, container, na_name, values, expected):
    column = container([*values, getattr(robjects, na_name)])
    assert get_model_column(column) == expected
    assert len(pcv.lm("y ~ . - x", {"x": column, "y": [1, 2, 3]}).fitted_values) == 2


def test_rpy2_na_is_not_category(robjects):
    column = pd.Categorical.from_codes([0, 2, 1], pd.Index(["b", robjects.NA_Character, "a"], dtype=object))
    assert get_model_column(column) == [0, 1]


@pytest.mark.parametrize("argument", ["strata", "groups", "folds"])
@pytest.mark.parametrize(("na_name", "labels"), [("NA_Character", ["a", "b"]), ("NA_Logical", [True, False])])
def test_rpy2_na_is_not_label(robjects, cars, argument, na_name, labels):
    column = pd.Series([getattr(robjects, na_name), *(labels * 117)[1:]], dtype=object)
    fold_count = {} if argument == "folds" else {"K": 2}
    with pytest.raises(pcv.PybootError, match="no label at index 0"):
        pcv.cross_validate(cars, pcv.lm("hwy ~ displ", cars), **fold_count, **{argument: column})


def test_procedure_receives_nan_for_rpy2_na(robjects, cars):
    procedure = pcv.Procedure(make_pipeline(SimpleImputer(), LinearRegression()), "hwy")
    data = cars[["hwy", "displ"]]
    with_r_na, with_nan = (
        data.assign(flag=pd.Series([na, *(cars.cyl[1:] > 4).tolist()], dtype=object), count=count)
        for na, count in [
            (robjects.NA_Logical, cars.cty.mask(cars.index == 5, -(2**31)).astype("int32")),
            (np.nan, cars.cty.mask(cars.index == 5)),
        ]
    )
    result, expected = (pcv.cross_validate(table, procedure, K=3, seed=1) for table in (with_r_na, with_nan))
    assert_close(result.predictions, expected.predictions)


@pytest.mark.parametrize(
    "convert",
    [
        lambda column: column.map(Decimal),
        lambda column: column.astype("Sparse[int]"),
        lambda column: column.astype("int64[pyarrow]"),
        lambda column: column.astype(object),
        lambda column: pd.to_timedelta(column, "D"),
        lambda column: column.map(lambda value: datetime.time(0, 0, value)),
    ],
)
@pytest.mark.parametrize("argument", ["strata", "groups"])
def test_numeric_representations_as_weights_and_labels(cars, convert, argument):
    def compute_predictions(data):
        fit = pcv.lm("hwy ~ displ + cty", data, weights=data.cty)
        return pcv.cross_validate(data, fit, K=3, seed=1, **{argument: data.cty}).predictions

    cars = cars[cars.cty < 25]
    assert_close(compute_predictions(cars.assign(cty=convert(cars.cty))), compute_predictions(cars))


LEVELS = ["low", "high", "mid"]
FRAME = pd.DataFrame({"g": pd.Categorical(["mid", "high", "low", "high"], LEVELS), "y": [1.0, 2, 4, 3]})
POLARS_FRAME = pl.DataFrame({"g": pl.Series(FRAME.g.tolist(), dtype=pl.Enum(LEVELS)), "y": FRAME.y.tolist()})


@pytest.mark.parametrize("wrap", [lambda table: table, nw.from_native])
@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        pa.table(FRAME).to_pandas(types_mapper=pd.ArrowDtype),
        pa.table(FRAME),
        POLARS_FRAME,
        POLARS_FRAME.to_arrow(),
        pa.table(POLARS_FRAME),
    ],
)
def test_level_order_is_preserved(table, wrap):
    for data in (wrap(table), {name: wrap(table)[name] for name in ("g", "y")}):
        fit = pcv.lm("y ~ g", data)
        if isinstance(data, dict) and fit.coefficients.index[1] == "g.L":
            # An Arrow column has no field metadata, so a polars Enum is indistinguishable from an ordered dictionary.
            assert_close(fit.coefficients["g.L"], -3 / np.sqrt(2))
        else:
            assert fit.coefficients.to_dict() == pytest.approx({"(Intercept)": 4, "ghigh": -1.5, "gmid": -3})


@pytest.mark.parametrize("convert", [pa.array, lambda column: pd.arrays.ArrowExtensionArray(pa.array(column))])
def test_level_order_of_strata_is_preserved(cars, convert):
    strata = cars.drv.astype(pd.CategoricalDtype(["r", "4", "f"]))
    expected = pcv.make_folds(234, 3, strata=strata, seed=1)
    assert pcv.make_folds(234, 3, strata=convert(strata), seed=1).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "levels",
    [
        ["K", *map(str, range(1, 13))],
        ["K", *range(1, 13)],
        [*map(str, range(1, 23)), "X", "Y"],
        ["10%", "20%", "30%"],
        ["$5", "$10", "$20"],
        ["1", "2", "3", "4", "unknown"],
        ["0.5", "1", "2", "placebo"],
        ["-", "0", "+"],
        list(map(str, range(100))),
    ],
)
def test_text_is_factor(levels):
    assert pcv.lm("y ~ g", {"g": levels * 2, "y": np.arange(2 * len(levels))}).rank == len(levels)


@pytest.mark.parametrize(
    "entries",
    [
        *(["130", "165", marker] for marker in ["?", "", " ", ".", "-", "NA", "n/a", "#N/A", "NULL", "#DIV/0!"]),
        [130, 165.5, "?"],
        ["1,5", "2,25", "3"],
        ["950", "1,200", "1,350.5"],
        [*map(str, range(100, 170)), "17O"],
        [f"${value}" for value in range(70)],
    ],
)
def test_misread_numeric_column_is_rejected(entries):
    data = {"x": entries, "y": np.arange(len(entries))}
    with pytest.raises(pcv.PybootError, match="x looks like numbers"):
        pcv.lm("y ~ x", data)
    assert pcv.lm("y ~ factor(x)", data).rank == len(entries)
