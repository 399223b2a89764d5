"""The prior weights of a model frame, and its other numeric columns."""

import numpy as np
import pandas as pd

from pyboot_cv.formula.design import Variable
from pyboot_cv.formula.frame import ModelFrame
from pyboot_cv.utils.arrays import Floats, Mask
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list


def compute_prior_weights(frame: ModelFrame, trials: Floats | None) -> Floats:
    """Return the prior weights of ``frame``, multiplied by the ``trials`` of a two-column response."""
    weights: Floats = np.ones(frame.design.n)
    if frame.weights:
        weights = get_numeric_column(frame.weights)
        if (negative := weights < 0).any():
            raise make_value_error(f"The weight {frame.weights.name}", "0 or more", negative, weights, frame.index)
    if trials is not None:
        weights = weights * trials
    if (frame.weights or trials is not None) and not weights.any():
        raise PybootError("Every row has weight 0, so there is nothing to fit. At least one weight must be positive.")
    return weights


def get_numeric_column(variable: Variable) -> Floats:
    """Return the values of ``variable``, and raise unless it is a single numeric column."""
    values = variable.value.as_numbers(variable.name)
    if values.size != len(values):
        raise PybootError(f"{variable.name} has {values.shape[1]} columns, where one is needed.")
    return values.ravel()


def make_value_error(name: str, rule: str, invalid: Mask, values: Floats, index: pd.Index) -> PybootError:
    """Build the error for a column, which names it and the first rows that violate ``rule``."""
    return PybootError(
        f"{name} must be {rule}, but it is {format_truncated_list(f'{value:g}' for value in values[invalid][:3])} in "
        f"{format_count(int(invalid.sum()), 'row')} ({format_truncated_list(index[invalid], 3)}). "
        f"Correct or drop those rows."
    )
