"""Terms that are not ported, and sizes that are too large."""

import numpy as np
import pytest

import pyboot_cv as pcv


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(displ)", "smooth term of gam"),
        ("te(displ, cty, k = 4)", "mgcv's smooths are not ported"),
        ("lo(displ, span = 0.7)", "smooth term of gam"),
        ("(1 | drv)", "mixed models are not ported"),
        ("(1 + displ | drv)", "mixed models are not ported"),
        ("(displ | cyl)", "mixed models are not ported"),
        ("(displ | drv/cyl)", "mixed models are not ported"),
        ("(displ || drv)", "not ported"),
        ("ns(displ, 9000)", "9,000 columns, but the limit is 1,000"),
        ("bs(displ, knots = seq(2, 6, length = 5000))", "the limit is 1,000"),
        ("poly(displ, 1e9, raw = TRUE)", "The limits are"),
        ("rep(1, 1e30)", "at most 10,000,000"),
        ("rep(1:2, each = 1e9)", "at most 10,000,000"),
        ("C(drv, contr.sum(1e9))", "The limits are"),
        ("C(drv, sum, 1e9)", "at most 2 contrasts"),
    ],
)
def test_unsupported_or_oversized_term_raises(cars, term, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.lm(f"hwy ~ cty + {term}", cars)


@pytest.mark.parametrize(
    ("step", "row_count", "size"),
    [
        ("formula.design.build_term_columns", 500, "0.001"),
        ("formula.design.build_model_matrix", 5000, "0.01"),
        ("models.glm.model.solve_glm", 5000, "0.01"),
    ],
)
def test_memory_error_names_size_and_widest_term(monkeypatch, step, row_count, size):
    def raise_memory_error(*arguments):
        raise MemoryError

    monkeypatch.setattr(f"pyboot_cv.{step}", raise_memory_error)
    rows = np.arange(row_count)
    message = rf"{row_count:,} rows and 251 columns.*{size} GB.*factor\(id\), with 249 columns"
    with pytest.raises(pcv.PybootError, match=message):
        pcv.lm("y ~ x + factor(id)", {"y": rows, "x": rows**2, "id": rows % 250})


def test_cv_rejects_transform_of_positional_values(cars):
    with pytest.raises(pcv.PybootError, match="depends on other rows"):
        pcv.cv_glm(cars, pcv.lm("hwy ~ ns(1:234, 3)", cars), K=3)
