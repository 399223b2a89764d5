"""Convert a statsmodels fit to a GLM model, without modifying the fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from statsmodels.discrete.discrete_model import NegativeBinomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import WLS

from pyboot_cv.adapters.statsmodels.array_fits import read_array_fit
from pyboot_cv.adapters.statsmodels.columns import FittedColumns
from pyboot_cv.adapters.statsmodels.family_conversion import convert_family
from pyboot_cv.adapters.statsmodels.fit_integrity import check_fit_integrity
from pyboot_cv.adapters.statsmodels.fit_validation import check_supported
from pyboot_cv.adapters.statsmodels.formula_fits import get_design_info, read_formula_fit
from pyboot_cv.adapters.statsmodels.frequency_weights import repeat_rows
from pyboot_cv.models.glm.fit import Fit
from pyboot_cv.models.glm.model import Model, check_response
from pyboot_cv.models.glm.solvers.problem import FitWarning, GlmProblem
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import warn


@dataclass(frozen=True, eq=False)
class ConvertedFit:
    """The ``model`` and statsmodels' ``coefficients``, both for R's event, with ``frequencies`` not yet expanded."""

    model: Model
    columns: FittedColumns
    coefficients: Floats
    frequencies: Floats | None

    def expand_frequencies(self) -> tuple[Model, RowSelection]:
        """Return the model and its row selection, with each row repeated according to its frequency."""
        if self.frequencies is None:
            return self.model, self.columns.row_selection
        return repeat_rows(self.model, self.columns, self.frequencies)


def get_export_source(fit: Any) -> Fit | None:
    """Return the `Fit` whose ``to_statsmodels()`` produced ``fit``, or None. Raise if ``fit`` is unsupported."""
    check_supported(fit)
    return getattr(fit.model, "pyboot_cv_fit", None)


def extract_model(fit: Any, data: Any) -> tuple[Model, RowSelection]:
    """Return the model of ``fit`` and its rows in ``data``. If ``data`` is None, use the fit's own data."""
    model, row_selection = convert_fit(fit, data).expand_frequencies()
    if not model.problem.family.is_least_squares and FitWarning.DIVERGED in model.solution.fit_warnings:
        warn(f"The fit {FitWarning.DIVERGED.value}.", unlike_r=True)
    return model, row_selection


def convert_fit(fit: Any, data: Any) -> ConvertedFit:
    """Convert ``fit``, and raise if it was modified or does not match ``data``."""
    # The wrapper would make a labelled copy of each array that is accessed.
    fit, sm_model = getattr(fit, "_results", fit), fit.model
    problem, frequencies = _extract_problem(fit), _get_array_attribute(sm_model, "freq_weights", 1)
    frequencies = frequencies if np.any(frequencies != 1) else None
    fitted_problem = problem if frequencies is None else replace(problem, weights=problem.weights * frequencies)
    check_fit_integrity(fit, fitted_problem)
    columns = read_array_fit(sm_model, data) if get_design_info(sm_model) is None else read_formula_fit(sm_model, data)
    coefficients = np.asarray(fit.params, float)[: problem.x.shape[1]]

    response, index = columns.response, columns.row_selection.index
    name = response.name if response else str(sm_model.endog_names)
    event = None
    if response and response.value.kind != "numeric":
        encoded = problem.family.encode_response(name, response.value)
        event, problem = encoded.event, replace(problem, trials=None)
        if not np.array_equal(encoded.y, problem.y):
            problem, coefficients = _flip_binary_outcome(problem, event), -coefficients
    elif problem.trials is None:
        event = problem.family.encode_response(name, Vector(problem.y)).event
    check_response(name, problem.y, problem.weights, problem.family, columns.row_selection)

    formula = columns.formula or f"{name} ~ {' + '.join(dict.fromkeys(columns.design.term_labels)) or 1}"
    is_linear, fixed = isinstance(sm_model, WLS), (response,) if response else ()
    model = Model(problem, columns.design, formula, name, index, event, is_linear=is_linear, fixed_variables=fixed)
    return ConvertedFit(model, columns, coefficients, frequencies)


def _get_array_attribute(model: Any, name: str, default: float) -> Any:
    value = getattr(model, name, None)
    return default if value is None else np.asarray(value, float)


def _extract_problem(fit: Any) -> GlmProblem:
    """Return the current arrays and family of the fit's model, ignoring ``freq_weights``."""
    model, row_count, trials = fit.model, len(fit.model.endog), None
    if type(model) is GLM:
        weights = np.multiply(model.var_weights, model.n_trials, dtype=float)
        # This sum is the fitted offset. A later fit_regularized adds the exposure to model.offset itself.
        offset = np.full(row_count, model._offset_exposure, float)
        if np.shape(model.data.orig_endog)[1:] == (2,):
            trials = np.full(row_count, model.n_trials, float)
    else:
        weights = np.full(row_count, _get_array_attribute(model, "weights", 1), float)
        log_exposure = _get_array_attribute(model, "exposure", 0)
        offset = np.full(row_count, _get_array_attribute(model, "offset", 0) + log_exposure, float)
    x, y = np.asarray(model.exog, float), np.asarray(model.endog, float)
    free_theta = type(model) is NegativeBinomial
    return GlmProblem(x, y, weights, offset, convert_family(fit), free_theta=free_theta, trials=trials)


def _flip_binary_outcome(problem: GlmProblem, event: str | None) -> GlmProblem:
    """Return the equivalent problem for R's event. statsmodels models a factor's first level, and R the others."""
    if problem.offset.any() or not problem.family.link.is_symmetric:
        warn(
            f"statsmodels models the other outcome than R does ({event}), and with this link or offset the "
            "models differ. The model is cross-validated as fitted. For R's model, code the response as 0 and 1."
        )
    return replace(problem, y=1 - problem.y, offset=-problem.offset, family=problem.family.mirror())
