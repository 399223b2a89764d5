"""naive_bayes against e1071's results, as recorded by r_reference/record_naive_bayes.R."""

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("naive_bayes.json")
CARSEATS, MTCARS, WAGE = map(pcv.load_dataset, ("Carseats", "mtcars", "Wage"))
DEGENERATE = pd.DataFrame({"y": list("aaabbb"), "x": [0.1, 0.1, 0.1, 1, 2, 3]})
DISTANT_ROWS = {"x": [0.1, 0.101, 0.11, 0.2, 12, 100]}
TIED = pd.DataFrame({"y": list("aabb"), "x": [True, False, True, False]})


def make_incomplete_data():
    data = CARSEATS[["ShelveLoc", "Sales", "Price", "US"]].astype({"Price": float})
    for column in (1, 2, 3):
        data.iloc[column - 1 :: 3, column] = np.nan
    data.iloc[[3, 8], 0] = np.nan
    return data


CASES = {
    "factors": ("ShelveLoc ~ .", CARSEATS, {}, CARSEATS[:30]),
    "logical response": ("I(am > 0) ~ wt + hp", MTCARS, {}, MTCARS),
    **{
        f"unused levels, laplace {laplace}": (
            "jobclass ~ education + maritl + age",
            WAGE,
            {"laplace": laplace, "subset": "1:6"},
            WAGE[:30],
        )
        for laplace in (0, 0.5)
    },
    "no complete row": ("ShelveLoc ~ .", make_incomplete_data(), {}, make_incomplete_data()[:30]),
    "zero deviation": ("y ~ x", DEGENERATE, {}, DISTANT_ROWS),
    "tie": ("y ~ x", TIED, {"laplace": 1}, TIED),
}


@pytest.mark.parametrize("name", CASES)
def test_fit_matches_e1071(name):
    formula, data, arguments, newdata = CASES[name]
    fit = pcv.naive_bayes(formula, data, **arguments)
    classes = (
        fit.predict(newdata).map({True: "TRUE", False: "FALSE"}.get) if "logical" in name else fit.predict(newdata)
    )
    assert_output_matches(fit, RECORDED[f"{name} printout"])
    assert_output_matches(fit.predict(newdata, "posterior"), RECORDED[f"{name} posterior"], atol=0)
    assert_output_matches(classes, RECORDED[f"{name} classes"])


def test_threshold_matches_e1071():
    posterior = pcv.naive_bayes("y ~ x", DEGENERATE).predict(DISTANT_ROWS, "raw", threshold=0.05)
    assert_output_matches(posterior, RECORDED["threshold"], atol=0)


def test_transformed_term_is_evaluated_on_new_rows():
    data = CARSEATS.assign(log_price=np.log(CARSEATS["Price"]))
    expected = pcv.naive_bayes("US ~ log_price", data).predict(type="posterior")
    assert_close(pcv.naive_bayes("US ~ log(Price)", data).predict(CARSEATS, "posterior"), expected)


def test_text_is_smoothed_as_factor_with_warning():
    with pytest.warns(pcv.PybootWarning, match="US is text"):
        fit = pcv.naive_bayes("ShelveLoc ~ US", CARSEATS.astype({"US": str}), laplace=1)
    assert_close(fit.tables["US"], pcv.naive_bayes("ShelveLoc ~ US", CARSEATS, laplace=1).tables["US"])


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ x * I(x > 1)", {}, "no interactions"),
        ("y ~ poly(x, 2)", {}, r"Remove poly\(x, 2\)"),
        ("y ~ x", {"laplace": -1}, "laplace must be"),
        ("y ~ x", {"rows": [0, 1, 2, 3]}, "Class 'b' has 1 training value of x"),
        ("y ~ I(1 / (x - 1))", {}, "is infinite in the rows 3"),
    ],
)
def test_invalid_input_raises(formula, arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.naive_bayes(formula, DEGENERATE, **arguments)
