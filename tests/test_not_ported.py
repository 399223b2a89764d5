"""The manual's table of what is not ported, and the errors that point to it."""

import re

import numpy as np
import pytest

import pyboot_cv as pcv
from pyboot_cv.utils.not_ported import NOT_PORTED
from tests.manual import ROOT

SECTION = (ROOT / "vignettes/cross-validation.md").read_text(encoding="utf-8").partition("## What is not ported")[2]
IMPORTS = re.search(r"```py\n(.*?)```", SECTION, re.DOTALL)[1]
ROWS = re.findall(r"^\| (`.*?) \| (numbers|classes) \| `(.*?)`", SECTION, re.MULTILINE)
R_FUNCTIONS = [name for functions, _, _ in ROWS for name in re.findall(r"::(\w+)", functions)]


@pytest.mark.parametrize(("functions", "response_type", "example"), ROWS, ids=[row[0] for row in ROWS])
def test_example_predicts_better_than_constant(functions, response_type, example):
    generator, namespace = np.random.default_rng(1), {}
    x = generator.normal(size=90)
    y = x + generator.normal(size=90) / 4 + np.arange(90) % 5 / 5
    data = {"y": y, "x": x, "g": np.arange(90) % 5}
    baseline = y.var()
    if response_type == "classes":
        data["y"], baseline = np.array(list("abc"))[np.digitize(y, [-0.4, 0.4])], 2 / 3
    exec(IMPORTS, namespace)
    procedure = pcv.Procedure(eval(example, namespace), "y")
    assert pcv.cross_validate(data, procedure, K=3, seed=1).error < baseline / 2


def test_every_table_row_is_run():
    assert len(ROWS) == SECTION.count("\n| `")
    assert len(set(R_FUNCTIONS) - {"gam"}) == len(NOT_PORTED)


@pytest.mark.parametrize("name", sorted(set(R_FUNCTIONS) - {"gam"}))
def test_missing_r_function_points_to_table(name):
    with pytest.raises(AttributeError, match=f"R's {name} is not ported. The table 'What is not ported'"):
        getattr(pcv, name)


@pytest.mark.parametrize(("name", "expected"), [("cv_gml", "Did you mean 'cv_glm'"), ("AIC", "fit.aic")])
def test_misspelt_name_gets_hint(name, expected):
    with pytest.raises(AttributeError, match=expected):
        getattr(pcv, name)


@pytest.mark.parametrize(
    "call", [lambda data: pcv.cv_glm(data, None, strata=1), lambda data: pcv.glm("drv ~ hwy", "multinomial", data)]
)
def test_distant_name_gets_no_suggestion(cars, call):
    with pytest.raises(pcv.PybootError) as caught:
        call(cars)
    assert "Did you mean" not in str(caught.value)
