"""A file gives the clean table, or a message that names the cause."""

import gzip
import io
import json
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import pyboot_cv as pcv
from pyboot_cv.cli.reading import FileOptions, read_table

TABLE = pd.DataFrame(
    {
        "plot": [1, 2, 3, 4, 5, 6, 7, 8],
        "sown": ["früh", "None", "late spring", "früh", "None", "late spring", "früh", "None"],
        "seeds": [420, 1875, 960, 12040, 2500, 75, 1310, 644],
        "mass": [3.5, 11.25, 6.75, 48.5, 14.5, 0.25, 9.75, 4.5],
    }
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
GROUPED = TABLE.assign(seeds=TABLE.seeds.map("{:,}".format))
SEMICOLONS = GROUPED.to_csv(index=False, sep=";").translate(str.maketrans(",.", ".,"))
SAVED = Path(__file__).parents[1] / "rcompat" / "saved"


@pytest.fixture
def read(tmp_path):
    def call(content, names=".", file="data.csv", **options):
        path = tmp_path / file
        if isinstance(content, dict):
            with pd.ExcelWriter(path) as book:
                for title, rows in content.items():
                    pd.DataFrame(rows).to_excel(book, sheet_name=title, header=False, index=False)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(str(path), names.split(), FileOptions(**options))

    return call


def assert_clean(table):
    assert table.dropna().to_dict("list") == TABLE.to_dict("list")


def make_zip(*contents, hidden=()):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for index, content in enumerate(contents):
            archive.writestr(f"{index}.csv", content)
        for name in hidden:
            archive.writestr(name, "")
    return buffer.getvalue()


READABLE = {
    "clean": (CLEAN, {}),
    "Windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "compressed": (gzip.compress(CLEAN.encode()), {"file": "data.csv.gz"}),
    "zipped": (make_zip(CLEAN), {"file": "data.zip"}),
    "old Mac line ends": (CLEAN.replace("\n", "\r"), {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "bars": (CLEAN.replace(",", "|"), {}),
    "spaces around cells": (CLEAN.replace(",", " ,\xa0"), {}),
    "separators end all lines": (CLEAN.replace("\n", ",\n"), {}),
    "separators end the rows": (HEADER + "".join(ROWS).replace("\n", ",\n"), {}),
    "separators end some rows": (HEADER + "".join(ROWS).replace("\n", ",,\n", 3), {}),
    "a separator ends the header": (CLEAN.replace("\n", ",\n", 1), {}),
    "empty lines": ("\n,,\n" + CLEAN.replace("\n", "\n,,,\n \n", 3), {}),
    "skipped lines": ("Trial, 2020\n\n" + CLEAN, {"skip": 2}),
    "sep line": ("sep=~\n" + CLEAN.replace(",", "~"), {"names": "mass ."}),
    "upper case header": (HEADER.upper() + "".join(ROWS), {"names": "plot sown seeds mass"}),
    "decimal commas with semicolons": (TABLE.to_csv(sep=";", decimal=","), {}),
    "decimal commas with tabs": (TABLE.to_csv(sep="\t", decimal=","), {}),
    "quoted decimal commas": (TABLE.to_csv(decimal=","), {}),
    "decimal commas and thousands points": (SEMICOLONS, {}),
    "macOS zip": (make_zip(CLEAN, hidden=["__MACOSX/", "__MACOSX/._0.csv", ".DS_Store"]), {"file": "data.zip"}),
    "an unnamed index": (TABLE.to_csv(), {}),
    "quoted row names": (TABLE.to_csv(index_label=False, quoting=1), {}),
    "bare row names": (TABLE.to_csv(index_label=False, sep="\t"), {}),
    "declared row names": (HEADER + "".join(f"0.5,{row}" for row in ROWS), {"row_names": True}),
    "points between thousands": (SEMICOLONS, {"decimal": ","}),
    "spaces between thousands": (SEMICOLONS.replace(".", "\u202f"), {"decimal": ","}),
    "commas between thousands": (GROUPED.to_csv(index=False), {}),
    "an accent written apart": (CLEAN.replace("ü", "u\u0308", 1), {}),
    "missing values": (CLEAN + "9,NA,1,1\n9,None,NaN,1\n9,None,1,\n9,None,nan,1\n", {}),
    "codes for missing values": (CLEAN + "9,?,1,1\n9,None,-99.0,1\n", {"na": ["?", "-99"]}),
}


@pytest.mark.parametrize("variant", READABLE)
def test_file_variant_reads_as_clean_table(read, variant):
    content, options = READABLE[variant]
    assert_clean(read(content, **options))


AMBIGUOUS = {
    "codes beside decimal points": ('x,y\n"1,2",0.5\n3,1.5\n', "'1,2' on line 2, and the decimal mark is ambiguous"),
    "thousands points with tabs": (SEMICOLONS.replace(";", "\t"), "'1.875' on line 3, .* ambiguous"),
    "unclosed quote in last column": ('x,y\n1,"a\n2,b\nend\n', "quote opens on line 2"),
    "means on top": (HEADER + ",Mean,2478,12.4\n" + "".join(ROWS), "Line 2 .* says 'Mean'"),
    "points and semicolons": ("x;y\n1.200;4\n3.450;5\n", "mark is ambiguous"),
    "points in some cells": ("x\ty\n1.200\t4\n345\t5\n", "mark is ambiguous"),
    "a comma before three digits": ('x,y\n"1,200",4\n"3,450",5\n', "mark is ambiguous"),
    "unquoted decimal commas": (CLEAN.replace(".", ","), "Line 2 has 5 fields, but the header on line 1 has 4"),
    "unquoted thousands": ("id,x,y\n1,1,200,0.5\n2,3,450,1.5\n", "Line 2 has 4 fields"),
    "unquoted names": ("x,name,y\n4,Lee, Ann,0.5\n7,Ito, Bo,1.5\n", "Line 2 has 4 fields"),
    "a last column without a name": ("x,y\n0.5,4,a\n1.5,7,b\n", "--row-names"),
    "a shift into an empty cell": ("x,y,note\n1,2,\n3,4,5,\n", "Line 3 has 4 fields"),
    "a lost cell": (CLEAN.replace(",960", ""), "Line 4 has 3 fields"),
    "a footnote": (CLEAN + "Source: the farm\n", "Line 10 has 1 field,"),
    "two stray quotes": (CLEAN.replace("2,None", '2,"None').replace("5,None", '5,None"'), "line 3, .* up to line 6"),
    "an open quote": (CLEAN.replace("2,None", '2,"None'), "quote opens on line 3"),
    "a closing quote": (CLEAN.replace("2,None", '2,None"'), "spell them alike"),
    "letter case": (CLEAN.replace("None", "NONE", 1), "'NONE' on line 3 and 'None' on line 6"),
    "two spaces": (CLEAN.replace("late ", "late  ", 1), "spell them alike"),
    "N/A among text": (CLEAN + "9,N/A,1,1\n", "--na='N/A'"),
    "an error among numbers": (CLEAN + "9,None,#DIV/0!,1\n", "'#DIV/0!' on line 10"),
    "totals": (CLEAN + "9,None,19824,99\n", "Line 10 looks like a row of totals"),
    "totals on top": (HEADER + ",,19824,99\n" + "".join(ROWS), "Line 2 looks like a row of totals"),
    "means": (CLEAN + "Average,,2478,12.4\n", "says 'Average'"),
    "subtotals": ("g,y\na,1\na,2\na total,3\nb,5\nb,4\nb total,9\n", "Line 4 .* 'a total'"),
    "two files joined": (CLEAN + CLEAN, "header is repeated on line 10"),
    "one name twice": (CLEAN.replace("seeds", "mass"), "two columns named 'mass'"),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding"),
    "nothing": ("", "no rows"),
}


@pytest.mark.parametrize("variant", AMBIGUOUS)
def test_ambiguous_file_is_rejected(read, variant):
    content, message = AMBIGUOUS[variant]
    with pytest.raises(pcv.PybootError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "x"),
    [
        ("x,x.1\n1,2\n", {}, [1]),
        ("x\ty, in kg\n1\t2\n", {}, [1]),
        ("x\nNew York\nSan Jose\n", {}, ["New York", "San Jose"]),
        ("x\n1,5\n2,25\n", {"decimal": ","}, [1.5, 2.25]),
        ("x,y\n1.200,4\n345,5\n", {}, [1.2, 345]),
        ("x;y\n1.200;4.5\n345;5\n", {}, [1.2, 345]),
        ('x,y\n"1,200",4\n', {"decimal": "."}, [1200]),
        ("x,y\n0.1234567890123456789,1\n−2E3,2\n-Inf,3\n", {}, [0.1234567890123456789, -2000, -float("inf")]),
        ("x,y\nTRUE,1\nFALSE,2\n", {}, [True, False]),
        ("x,y\n+,1\n-,2\n", {}, ["+", "-"]),
        ("x,y\nAa,1\naa,2\nN/A,3\n", {"as_is": ["x"]}, ["Aa", "aa", "N/A"]),
        ('x,y,z\n"a,\nb",1,2\n', {}, ["a,\nb"]),
        ("x,y\nTotal,1\nPartial,2\nPartial,4\nTotal,5\n", {}, ["Total", "Partial", "Partial", "Total"]),
        ("x\n1\n2\n3\n6\n", {}, [1, 2, 3, 6]),
        ("method,x\nMean,4\nForest,1\nLasso,2\n", {}, [4, 1, 2]),
        ("X,x\n1,2\n", {"names": "x"}, [2]),
        ("x,y\nX,1\nY,2\nZ,3\n", {}, ["X", "Y", "Z"]),
        ('"x"\n"1" 4\n"2" 7\n', {"names": "x"}, [4, 7]),
        ("x;y\n1,200;0,5\n3,450;NaN\n", {}, [1.2, 3.45]),
        ("x;y\n-99,0;1\n0,5;2\n", {"na": ["-99"]}, pytest.approx([float("nan"), 0.5], nan_ok=True)),
    ],
)
def test_unusual_valid_file_is_accepted(read, content, options, x):
    assert read(content, **{"names": "x ."} | options).x.tolist() == x


@pytest.mark.parametrize(
    ("content", "message"), [(make_zip(CLEAN, CLEAN), "must hold one file"), (CLEAN, "not a zip file")], ids=range(2)
)
def test_archive_requires_single_member(read, content, message):
    with pytest.raises(pcv.PybootError, match=message):
        read(content, file="data.zip")


def test_unused_columns_are_not_checked(read):
    assert read("x,y,z,z\n1,a,?,1\n2,A,?,2\n", names="x").x.tolist() == [1, 2]


def test_conflicting_decimal_mark_is_rejected(read):
    with pytest.raises(pcv.PybootError, match="'3.5' on line 2, but the decimal mark is ','"):
        read(CLEAN, decimal=",")


@pytest.mark.parametrize("names", ["mass .", "plot sown seeds mass"])
@pytest.mark.parametrize(
    "preamble",
    [
        "Trial\n",
        "Trial,,,\n",
        "Trial, 2020\n\n",
        "sep=,\n",
        "Mass\n",
        "mass,,,\n",
        "Mass; by plot\n",
        "# Model: mass ~ plot + sown + seeds\n# Exported: 2024-01-18\n",
        "# comment\n" * 100,
    ],
    ids=range(9),
)
def test_formula_names_identify_header(read, preamble, names):
    assert_clean(read(preamble + CLEAN, names=names))


def test_file_without_formula_names_is_rejected(read):
    with pytest.raises(pcv.PybootError, match="No row names a variable of the formula. The table starts with '1'"):
        read("".join(ROWS), names="mass seeds")


def test_column_does_not_capture_r_constant(read):
    assert read("y,t\n1,2\n", names="y T").columns.tolist() == ["y", "t"]


def test_reads_long_field(read):
    assert read(f"x,note\n1,{'a' * 200_000}\n2,b\n", names="x").x.tolist() == [1, 2]


@pytest.mark.parametrize("write", ["write.csv", "write.csv2", "write.table"])
def test_reads_r_text_formats(R, tmp_path, write):
    code = "transform(MASS::Cars93, Make = paste0(Make, ' 5\", wide'))"
    R(f"{write}({code}, path)", path=str(tmp_path / "cars"))
    table = read_table(str(tmp_path / "cars"), ["Price", "."], FileOptions())
    for name, expected in R(code).items():
        assert table[name].dropna().tolist() == pd.Series(expected).dropna().tolist()


CELLS = [list(TABLE), *TABLE.to_numpy().tolist()]


def test_reads_workbook(read):
    irregular_cells = [
        ["Trial", "", "", ""],
        [""] * 4,
        *CELLS[:-1],
        [" "] * 4,
        [8, " None", "644", 4.5],
        [9, -99, 1, 1],
    ]
    assert_clean(read({"Empty": [], "Plots": irregular_cells}, names="mass .", file="trial.XLSX", na=["-99"]))
    book = {"Plots": CELLS, "Days": [["day", "wet", "rain"], [pd.Timestamp("2020-05-01"), True, 1.875]]}
    assert read(book, names="mass", file="trial.xlsx").mass.tolist() == TABLE.mass.tolist()
    days = read(book, file="trial.xlsx", sheet="Days")
    assert days.iloc[0].to_dict() == {"day": pd.Timestamp("2020-05-01"), "wet": True, "rain": 1.875}
    assert len(days) == 1


@pytest.mark.parametrize(
    ("book", "options", "message"),
    [
        ({"A": CELLS, "B": CELLS}, {}, "Pass --sheet with one of 'A', 'B'"),
        ({"A": CELLS}, {"sheet": "B"}, "no sheet 'B'"),
        ({"A": [*CELLS, [9, "None", 19824, 99]]}, {}, "Row 10 looks like a row of totals"),
        ({"A": [*CELLS, [9, "none", 1, 1]]}, {}, "'none' on row 10"),
        ({"A": [*CELLS, [9, "None", 1, pd.Timestamp("2020-05-01")]]}, {}, "mass has dates, as on row 10"),
        ({"A": []}, {}, "no rows"),
        ({"A": CELLS}, {"encoding": "cp1252"}, "--encoding would do nothing"),
        (CLEAN, {}, "cannot be read as an Excel workbook"),
    ],
    ids=range(8),
)
def test_invalid_workbook_is_rejected(read, book, options, message):
    with pytest.raises(pcv.PybootError, match=message):
        read(book, file="trial.xlsx", **options)


def test_reads_parquet(read):
    levels = pd.CategoricalDtype(["None", "late spring", "früh"])
    table = read(TABLE.astype({"sown": levels}).to_parquet(), file="trial.parquet")
    assert_clean(table)
    assert table.sown.cat.categories.equals(levels.categories)


@pytest.mark.parametrize("index", [["plot"], ["sown", "seeds"]])
def test_parquet_index_levels_become_columns(read, index):
    assert_clean(read(TABLE.set_index(index).to_parquet(), file="trial.parquet"))
    assert_clean(read(TABLE.set_index(index, drop=False).to_parquet(), file="trial.parquet"))


def test_parquet_column_matches_name_in_another_letter_case(read):
    assert_clean(read(TABLE.rename(columns=str.upper).to_parquet(), "plot sown seeds mass", file="trial.parquet"))


def test_parquet_unnamed_index_is_not_column(read):
    assert_clean(read(TABLE.set_axis(list("abcdefgh")).to_parquet(), file="trial.parquet"))


def test_reads_r_data_files(run):
    # Each of two rows is predicted by the other.
    assert json.loads(run(SAVED / "several.RData", "x ~ 1", "--object", "table", "--json")[1])["raw"] == pytest.approx(
        4
    )
    assert json.loads(run(SAVED / "kinds.rds", "down ~ 1", "--json")[1])["raw"] == pytest.approx(1.5)
    assert "'tibble', 'table'" in run(SAVED / "several.RData", "x ~ 1")[2]
    assert "--object would do nothing" in run(SAVED / "kinds.rds", "down ~ 1", "--object", "kinds")[2]


@pytest.mark.parametrize(("file", "package"), [("a.xlsx", "openpyxl"), ("a.xls", "xlrd"), ("a.parquet", "pyarrow")])
def test_missing_reader_error_names_install_command(read, monkeypatch, file, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(pcv.PybootError, match=f"pip install {package}"):
        read("", file=file)
