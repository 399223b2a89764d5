"""Formula parsing: error messages, size limits, and the Python functions that a formula cannot call."""

import os
import random
import warnings
from collections import Counter
from contextlib import suppress
from os import remove  # noqa: F401  (a formula must not be able to call it)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyboot_cv as pcv
from pyboot_cv.formula.functions import FUNCTIONS


def test_error_underlines_source_location(cars):
    with pytest.raises(pcv.PybootError) as caught:
        pcv.lm("hwy ~ log(disp) + cyl", cars)
    assert str(caught.value).split("\n") == [
        "There is no column or variable 'disp'. Did you mean 'displ'?",
        "    hwy ~ log(disp) + cyl",
        "              ^^^^",
    ]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("cars$hwy ~ displ", "name alone"),
        ("hwy ~ np.log(displ)", r"write log\("),
        ("hwy ~ C(cyl)", r"write factor\(x\)"),
        ("hwy ~ poly(displ, 2, raw=True)", "write TRUE"),
        ("hwy ~ (displ + cyl", "never closed"),
        ("hwy ~ displ +", "missing at the end"),
        ("hwy ~ displ cyl", "back quotes"),
        ("hwy = displ", "To compare"),
        ("hwy", "needs a ~"),
        ("hwy ~ 2 * displ", r"use I\(\)"),
        ("hwy ~ 1/displ", r"I\(1/x\)"),
        ("hwy ~ displ + (1 | drv)", "Random effects"),
        ("hwy ~ I(drv == c('f', 'r'))", "use %in%"),
        ("hwy ~ ns(displ, dof = 3)", "Its arguments are x, df"),
        ("hwy ~ poly(cyl, 4)", "4 distinct values"),
        ("hwy ~ log(drv)", "must be numeric"),
        ("hwy ~ mean(displ)", "length 1"),
        ("hwy ~ eval('1')", "no function 'eval'"),
        ("hwy ~ os.getcwd()", "no function"),
        ("hwy ~ remove('x')", "no function"),
        ("hwy ~ `__import__`('os')", "no function"),
        ("hwy ~ displ.__class__", "no column"),
        ("hwy ~ " + "(" * 50 + "displ" + ")" * 50, "nested more than 40"),
        ("hwy ~ " + "-" * 5000 + "displ", "nested more than 40"),
        ("hwy ~ " + "displ + " * 30_000, "over 200,000 characters"),
        ("hwy ~ " + "*".join(f"I(cyl + {i})" for i in range(30)), "more than 10,000 terms"),
        ("hwy ~ poly(displ, 1e9, raw = TRUE)", "limits are 10,000 columns"),
        ("hwy ~ I(cyl %in% 1:1e12)", "at most 10,000,000"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_formula_raises(cars, formula, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.lm(formula, cars)


def test_id_column_is_rejected_before_allocation():
    data = pd.DataFrame({"y": np.arange(100_000.0), "id": [f"p{i}" for i in range(100_000)]})
    with pytest.raises(pcv.PybootError, match="100,000 columns.* - id"):
        pcv.lm("y ~ .", data)


def test_long_formula_does_not_exceed_recursion_limit(cars):
    assert pcv.lm("hwy ~ " + " + ".join(["displ"] * 5000) + " + I(" + " - ".join(["cyl"] * 5000) + ")", cars).rank == 3


VARIABLES = ["y", "x", "k", "g", "b", "day"]
ATOMS = [*VARIABLES, ".", "0", "1", "2", "3L", "0.5", "1e999", "-1", "T", "NA", "NULL", "Inf"]
ATOMS += ["'a'", "`x`", "c()", "1:3"]
OPERATORS = [*"+-*/:^<>&|", "==", "%in%", "%%", "%/%", "**"]
FUNCTION_NAMES = [*FUNCTIONS, *["", "!", "-", "poly", "cbind", "cut", "ns", "bs", "scale", "factor", "I"] * 3]
KEYWORDS = ["df", "knots", "degree", "raw", "levels", "labels", "ref", "na.rm", "by", "length.out", "x", "center"]
KEYWORDS += ["Boundary.knots"]


def generate_expression(rng, depth):
    uniform = rng.random()
    if not depth or uniform < 0.25:
        return rng.choice(VARIABLES if rng.random() < 0.5 else ATOMS)
    if uniform < 0.5:
        return f"{generate_expression(rng, depth - 1)} {rng.choice(OPERATORS)} {generate_expression(rng, depth - 1)}"
    arguments = [
        f"{rng.choice(KEYWORDS)} = " * (i > 0 and rng.random() < 0.3) + generate_expression(rng, depth - 1)
        for i in range(rng.choice([0, 1, 1, 1, 1, 2, 2, 3]))
    ]
    return f"{rng.choice(FUNCTION_NAMES)}({', '.join(arguments)})"


def test_random_formula_fits_or_raises_pyboot_error():
    data = pd.DataFrame(
        {
            "y": np.sin(range(12)),
            "x": np.cos(range(12)),
            "k": [1, 2, None] * 4,
            "g": list("abc") * 4,
            "b": [True, False] * 6,
        }
    )
    data["day"] = pd.date_range("2020-01-01", periods=12)
    case_count, counts = int(os.environ.get("PYBOOT_CV_CASES", "3000")), Counter()
    for seed in range(case_count):
        rng = random.Random(seed)
        text = f"{'y' if seed % 4 else generate_expression(rng, 1)} ~ {generate_expression(rng, rng.randint(1, 3))}"
        if seed % 3 == 0:
            index = rng.randrange(len(text))
            insertion = "".join(rng.choices("()`'\"\\#~,=$[é\0\n ²%.5eL_٣", k=rng.randint(0, 3)))
            text = text[:index] + insertion + text[index + rng.randint(0, 2) :]
        try:
            with warnings.catch_warnings(action="ignore", category=pcv.PybootWarning), suppress(pcv.PybootError):
                fit = pcv.lm(text, data)
                counts["fitted"] += 1
                predictions = fit.predict(data.loc[fit.fitted_values.index])
                assert_allclose(predictions, fit.fitted_values, rtol=1e-6, atol=1e-6)
                counts["predicted"] += 1
                assert np.isfinite(pcv.cv_glm(data, fit).delta).all()
                counts["cross_validated"] += 1
        except Exception as error:
            raise AssertionError(f"{text!r} raised {error!r}") from error
    assert counts["fitted"] > case_count / 10
    # A term such as contr.treatment(y) has as many rows as the data by coincidence, and cannot be predicted.
    assert counts["predicted"] > 0.99 * counts["fitted"]
    # Cross-validation correctly rejects some fits, such as those with a factor level that only one row has.
    assert counts["cross_validated"] > 0.9 * counts["fitted"]
