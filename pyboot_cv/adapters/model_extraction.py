"""Extract the model, or a predictor of new rows, from a fit of this package or of statsmodels."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import pandas as pd

from pyboot_cv.models.glm.fit import Fit
from pyboot_cv.models.glm.model import Model
from pyboot_cv.protocols.predictor import FitPredictor, SupportsPrediction
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.utils.data_frames import as_frame
from pyboot_cv.utils.errors import PybootError, format_value
lazy from pyboot_cv.adapters.statsmodels import fits, prediction


class StatsmodelsFit(Protocol):
    """The results that a statsmodels model's ``fit()`` returns."""

    model: Any
    params: Any


type AnyFit = Fit | StatsmodelsFit


def _is_statsmodels(value: Any) -> bool:
    return any(base.__module__.startswith("statsmodels.") for base in type(value).__mro__)


def extract_model(fit: AnyFit, data: Any = None) -> tuple[Model, RowSelection]:
    """Return the GLM of ``fit`` and its rows in ``data``. Raise if ``data`` is not the fitted data."""
    if _is_statsmodels(fit):
        source_fit = fits.get_export_source(fit)
        if source_fit is None:
            return fits.extract_model(fit, data)
        fit = source_fit
    if not isinstance(fit, Fit):
        hint = "Any other method is cross-validated as Learner(formula, method) or Procedure(method, response)."
        if isinstance(fit, pd.DataFrame):
            hint = "The data comes first, then the fit."
        elif isinstance(fit, str):
            hint = "Fit the formula first, with glm(formula, data=data)."
        raise PybootError(f"Expected a fit from glm, lm, glm_nb or statsmodels, but got {format_value(fit)}. {hint}")
    if data is None or fit._model.frame is None:
        return fit._model, RowSelection(pd.DataFrame(index=fit._model.index), None)
    data = as_frame(data)
    return fit._model, RowSelection(data, fit._model.frame.locate_rows(data))


def build_predictor(fit: Any, get_training_data: Callable[[], pd.DataFrame]) -> FitPredictor | None:
    """Return the predictor of a fit or its bound ``predict``, or None for any other value.

    An array fit finds its columns in the rows that ``get_training_data`` returns.
    """
    if inspect.ismethod(fit) and fit.__name__ == "predict":
        # The method may predict the link or the other outcome, so it is called only for an unsupported fit.
        with suppress(PybootError):
            return build_predictor(fit.__self__, get_training_data)
        if _is_statsmodels(fit.__self__):
            prediction.check_no_offset(fit.__self__)
    if _is_statsmodels(fit):
        source_fit = fits.get_export_source(fit)
        if source_fit is None:
            return prediction.build_predictor(fit, get_training_data())
        fit = source_fit
    return fit.build_predictor() if isinstance(fit, SupportsPrediction) else None
