"""Predict new rows from a statsmodels fit that a procedure returns.

The fit's ``predict`` is unsuitable: it omits an offset, predicts the first level of a text response, raises beyond
the knots of ``bs``, and refits ``pcv.ns(x, 3)`` to the new rows.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.adapters.statsmodels import fits
from pyboot_cv.adapters.statsmodels.formula_fits import get_design_info
from pyboot_cv.adapters.statsmodels.frequency_weights import compute_repeat_indices
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.task import build_glm_predictor
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.rcompat.vectors import Vector, to_vector
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError


def build_predictor(fit: Any, training_data: pd.DataFrame) -> FitPredictor:
    """Return the predictor of ``fit``. The columns of an array fit must be columns of ``training_data``."""
    converted = fits.convert_fit(fit, training_data if get_design_info(fit.model) is None else None)
    design, problem = converted.columns.design, converted.model.problem
    check_no_offset(fit)
    design.check_predictable(converted.columns.row_selection)

    def predict(rows: pd.DataFrame) -> Floats:
        with np.errstate(all="ignore"):
            return problem.family.link.inverse(design.evaluate_new_data(rows) @ converted.coefficients)

    names = fit.model.exog_names[: len(converted.coefficients)]
    model, _ = converted.expand_frequencies()
    columns = _collect_model_columns(converted.model, converted.columns.row_selection)
    if converted.frequencies is not None:
        indices = compute_repeat_indices(converted.frequencies)
        columns = {name: column[indices] for name, column in columns.items()}
    return build_glm_predictor(model, predict, pd.Series(converted.coefficients, names), columns)


def check_no_offset(fit: Any) -> None:
    """Raise if ``fit`` has an offset or exposure, which statsmodels cannot evaluate on new rows."""
    if any(np.any(getattr(fit.model, name, None)) for name in ("offset", "exposure")):
        raise PybootError(
            "statsmodels keeps an offset or exposure as an array, so new rows have none. Fit with pyboot_cv.glm and "
            "offset() in the formula, or return a function such as lambda new: fit.predict(new, exposure=new.years)."
        )


def _collect_model_columns(model: Model, row_selection: RowSelection) -> dict[str, Vector]:
    """Return the variables of ``model``, and the numeric data columns that their code names."""
    columns = {variable.name: variable.value for variable in (*model.fixed_variables, *model.design.variables)}
    if isinstance(data := row_selection.data, pd.DataFrame):
        for name in set(re.findall(r"\w+", " ".join(columns))).difference(columns).intersection(data.columns):
            if pd.api.types.is_any_real_numeric_dtype(data[name]):
                column = to_vector(data[name], name)
                columns[name] = column if row_selection.rows is None else column[row_selection.rows]
    return columns
