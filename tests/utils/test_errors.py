"""The context of an error, and the warnings that say that R's result differs."""

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from pyboot_cv.utils.errors import prefix_error_message, wrap_user_exceptions


def test_error_prefixes_nest_and_keep_cause():
    message = "^Model 1: Fold 3: the learner raised ZeroDivisionError"
    with (
        pytest.raises(pcv.PybootError, match=message) as caught,
        prefix_error_message("Model 1"),
        prefix_error_message("Fold 3", "the learner"),
    ):
        _ = 1 / 0
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_wrapper_works_as_decorator():
    with pytest.raises(pcv.PybootError, match="^your function raised ValueError"):
        wrap_user_exceptions("your function")(int)("one")


@pytest.mark.parametrize(("error", "code"), [(KeyError, None), (KeyboardInterrupt, "the learner")])
def test_other_exceptions_propagate(error, code):
    with pytest.raises(error), prefix_error_message("Fold 3", code):
        raise error


@pytest.mark.parametrize(
    ("formula", "K", "unlike_r"), [("I(y - mean(y)) ~ x", 5, True), ("y ~ I(scale(x)^2)", 5, True), ("y ~ x", 8, False)]
)
def test_warning_records_difference_from_r(formula, K, unlike_r):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["x", "y"])
    fit = pcv.lm(formula, data)
    with pytest.warns(pcv.PybootWarning) as caught:
        pcv.cv_glm(data, fit, K)
    assert [item.message.unlike_r for item in caught] == [unlike_r]
