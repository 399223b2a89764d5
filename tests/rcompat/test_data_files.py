import gzip
import sys
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from pyboot_cv import read_r

SAVED_DIRECTORY = Path(__file__).parent / "saved"


def replace_na_with_none(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.fixture
def read_saved(R, tmp_path):
    """Return a function that saves the value of R code with saveRDS, and reads it back."""

    def save_and_read(code, options=""):
        R(f"saveRDS(local({{{code}}}), path, {options})", path=str(tmp_path / "data.rds"))
        return read_r(tmp_path / "data.rds")

    return save_and_read


def test_reads_all_column_types():
    frame = read_r(SAVED_DIRECTORY / "kinds.rds")
    assert frame.index.tolist() == ["a", "ß", "c"]
    assert {name: replace_na_with_none(column) for name, column in frame.items()} == {
        "real": [1.5, None, -np.inf],
        "whole": [7, None, -2],
        "down": [3, 2, 1],
        "flag": [True, None, False],
        "text": ["Zürich", None, "NA"],
        "latin": ["café", "", "b"],
        "digits": ["0.3", None, "1e+05"],
        "group": ["東京", None, "b"],
        "grade": ["high", "low", None],
        "day": [pd.Timestamp("2020-02-29"), None, pd.Timestamp("1600-01-01")],
        "time": [pd.Timestamp("2021-07-01 16:30:00.25Z"), None, pd.Timestamp("1970-01-01 04:00Z")],
        "wait": [1.5, None, 36],
    }
    assert (frame.group.cat.categories.tolist(), frame.group.cat.ordered) == (["東京", "unused", "b"], False)
    assert (frame.grade.cat.categories.tolist(), frame.grade.cat.ordered) == (["low", "high"], True)
    assert (frame.whole.dtype, frame.flag.dtype, str(frame.time.dt.tz)) == ("Int64", "boolean", "America/New_York")


@pytest.mark.parametrize("name", ["tibble", "table"])
def test_reads_named_object_from_workspace(name):
    expected = pd.DataFrame({"x": [2.0, 4.0], "g": pd.Categorical(["b", "a"])}, index=[1, 2])
    pd.testing.assert_frame_equal(read_r(str(SAVED_DIRECTORY / "several.RData"), name), expected)


@pytest.mark.parametrize(
    ("file", "name", "message"),
    [
        ("several.RData", None, "holds 3 objects. Choose among 'tibble', 'table'"),
        ("several.RData", "tabel", "Did you mean 'table'"),
        ("several.RData", "fit", "not a data frame, but an object of class 'lm'"),
        ("kinds.rds", "kinds", "Remove name="),
        ("make.R", None, "make.R: The file is damaged"),
        ("absent.rds", None, "cannot be opened"),
    ],
)
def test_invalid_file_or_name_raises(file, name, message):
    with pytest.raises(pcv.PybootError, match=message):
        read_r(SAVED_DIRECTORY / file, name)


def test_truncated_file_raises(tmp_path):
    (tmp_path / "cut.rds").write_bytes((SAVED_DIRECTORY / "kinds.rds").read_bytes()[:300])
    with pytest.raises(pcv.PybootError, match="damaged"):
        read_r(tmp_path / "cut.rds")


def test_missing_rdata_package_raises(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(pcv.PybootError, match="pip install rdata"):
        read_r(SAVED_DIRECTORY / "kinds.rds")


@pytest.mark.parametrize(
    "options", ["", "compress = 'xz'", "compress = 'bzip2'", "compress = FALSE, version = 2", "ascii = TRUE"]
)
def test_reads_all_save_formats(read_saved, options):
    frame = read_saved("ISLR2::Auto", options).reset_index(drop=True)
    pd.testing.assert_frame_equal(frame, pcv.load_dataset("Auto"))


def test_model_of_loaded_data_matches_r(R, read_saved):
    code = """
        d <- transform(airquality, Month = ordered(Month), hot = Temp > 80, day = as.Date("1973-05-01") + 0:152,
                       wait = as.difftime(Day, units = "weeks"), at = .POSIXct(Day^2 * 86400))
        d$Wind <- scale(d$Wind)
        d[d$Day != 3, ]
    """
    formula = "Ozone ~ Wind + Month + hot + wait + at + day:hot"
    expected = R(f"fit <- lm({formula}, local({{{code}}})); list(b = coef(fit), rows = names(fitted(fit)))")
    frame = read_saved(code)
    np.testing.assert_allclose(pcv.lm(formula, frame).coefficients, expected["b"], rtol=1e-6)
    assert frame.dropna(subset="Ozone").index.astype(str).tolist() == expected["rows"].tolist()


def test_reads_duplicate_list_and_nested_columns(read_saved):
    frame = read_saved("""
        d <- data.frame(x = 1:2, x = c(5, 6), f = addNA(c("a", NA)), check.names = FALSE)
        list2DF(c(d, list(items = list(1:2, "b"))))
    """)
    assert frame.columns.tolist() == ["x", "x", "f", "items"]
    assert frame.f.tolist() == ["a", "NA"]
    assert [item.tolist() for item in frame["items"]] == [[1, 2], ["b"]]
    frame = read_saved("d <- data.frame(row.names = 1:2); d$m <- cbind(a = 1:2, b = 3:4); d$d <- cars[1:2, ]; d")
    assert frame.to_dict("list") == {"m.a": [1, 2], "m.b": [3, 4], "d.speed": [4, 4], "d.dist": [2, 10]}


def test_workspace_with_one_object_needs_no_name(R, tmp_path):
    R(".hidden <- 1; save(cars, .hidden, file = path)", path=str(tmp_path / "cars.rda"))
    assert read_r(tmp_path / "cars.rda").dist.sum() == R("sum(cars$dist)")


def test_contrasts_attribute_warns(read_saved):
    with pytest.warns(pcv.PybootWarning, match="g has a contrasts attribute"):
        read_saved("data.frame(g = C(gl(3, 1), contr.sum))")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("matrix(1:4, 2)", "not a data frame"),
        ("as.formula('y ~ x', globalenv())", "class 'formula'"),
        ("data.frame(last = .Date(Inf))", "Column 'last': .*infinite date"),
        ("d <- data.frame(x = 1); d$t <- as.POSIXlt('2020-01-01'); d", "as.POSIXct"),
        ("data.frame(x = I(structure(1:2, class = 'cents')))", "Column 'x': Unsupported class 'cents'"),
        (
            "list2DF(list(x = methods::setClass('Code', contains = 'factor', where = environment())(gl(2, 1))))",
            "'Code'",
        ),
        (
            "structure(list(x = structure(list(1:3, 1:3), class = 'record')), class = 'data.frame', row.names = 1:3)",
            "'record'",
        ),
        ("data.frame(x = as.raw(1:2))", "Unsupported R type"),
    ],
)
def test_unsupported_object_or_column_raises(read_saved, code, message):
    with pytest.raises(pcv.PybootError, match=message):
        read_saved(code)


def test_reads_zstd_compression(tmp_path):
    (tmp_path / "zstd.rds").write_bytes(zstd.compress(gzip.decompress((SAVED_DIRECTORY / "kinds.rds").read_bytes())))
    assert read_r(tmp_path / "zstd.rds").down.tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        ("c(1, 99, NA, 3)", "na_values = c(98, 99)", [1, None, None, 3]),
        ("c(1L, 90L, NA, -1L)", "na_values = -1L, na_range = c(90, Inf)", [1, None, None, None]),
        ("c('a', 'refused', NA, 'b')", "na_values = 'refused'", ["a", None, None, "b"]),
    ],
)
def test_spss_user_missing_values_are_missing(read_saved, stored, attributes, expected):
    # The structure is that of haven::labelled_spss, and the expected values are those of its is.na.
    classes = "c('haven_labelled_spss', 'haven_labelled', 'vctrs_vctr')"
    frame = read_saved(f"d <- data.frame(y = 1:4); d$x <- structure({stored}, {attributes}, class = {classes}); d")
    assert replace_na_with_none(frame.x) == expected


@pytest.mark.parametrize(
    "column",
    [
        ".Date(18000 + c(0, 1.5, 3, NA, 7.25, 9))",
        "structure(c(18000L, 18003L, NA, 18004L, 18010L, 18020L), class = c('IDate', 'Date'))",
        "addNA(c('a', 'a', 'b', 'b', NA, NA))",
        "factor(c(-1, -1, -0, 0, NaN, NaN))",
        "structure(rep(1:3, 2), levels = c(0.5, 1e5, 3), class = 'factor')",
        "structure(rep(1:2, 3), levels = c(FALSE, TRUE), class = 'factor')",
        "ts(c(1, 2, 4, 3, 5, 7))",
    ],
)
def test_column_gives_r_coefficients(R, read_saved, column):
    code = f"d <- data.frame(y = c(1, 3, 2, 5, 4, 9)); d$x <- {column}; d"
    expected = R(f"b <- coef(lm(y ~ x, local({{{code}}}))); list(values = unname(b), names = names(b))")
    coefficients = pcv.lm("y ~ x", read_saved(code)).coefficients
    assert coefficients.index.tolist() == list(expected["names"])
    np.testing.assert_allclose(coefficients, expected["values"], rtol=1e-8)


@pytest.mark.parametrize(
    "numbers",
    ["c(-0, NaN, 1/3, 1e5, 123456.7, 1e-4, 1e15, 1e15 + 2, 123456789012345678, 1e-300)", "c(100000L, -2000000L, 5L)"],
)
def test_deferred_strings_match_as_character(R, read_saved, numbers):
    assert read_saved(f"data.frame(x = as.character({numbers}))").x.tolist() == list(R(f"as.character({numbers})"))


def test_reads_data_frame_from_workspace_with_models(R, tmp_path):
    code = """
        local({
            fit <- glm(am ~ wt, binomial, mtcars)
            others <- list(MASS::glm.nb(carb ~ hp, mtcars), loess(dist ~ speed, cars), as.raw(1:3), mean, sum,
                           as.environment("package:stats"), ecdf(1:3))
            suppressWarnings(save(fit, others, cars, file = path))
        })
    """
    R(code, path=str(tmp_path / "workspace.RData"))
    assert read_r(tmp_path / "workspace.RData", "cars").dist.tolist() == list(R("cars$dist"))
