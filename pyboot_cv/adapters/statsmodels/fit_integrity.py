"""Check that a statsmodels model has not been modified since its fit.

statsmodels shares memory with its input arrays, and every attribute of a model is assignable. Three rules apply, all
at the fit's own coefficients, so none depends on convergence:

1. A linear model must satisfy its normal equations, up to rounding.
2. Any other model must reproduce the objective that ``fit()`` stored, up to rounding.
3. Without a usable objective nothing is provable, so a nonzero score is a warning.

``deviance``, ``llf`` and ``resid`` are not evidence, since they are computed on first use from the current arrays.
Nor are ``model.mu`` and ``model.scale``, which a later fit overwrites.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import gammaln
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import WLS

from pyboot_cv.models.glm.solvers.problem import GlmProblem
from pyboot_cv.utils.arrays import EPS, Floats, make_chunk_slices
from pyboot_cv.utils.errors import PybootError, warn

# The rounding error of a sum is at most this many units in the last place of its terms.
_MAX_ULPS = 32
# At their default tolerances, statsmodels' optimisers leave a smaller cosine between a column and the residuals.
_CONVERGED_COSINE = 1e-4
_MODIFIED_PARTS = "arrays, offset, exposure, weights or family, which statsmodels shares with your variables"


@np.errstate(all="ignore")
def check_fit_integrity(fit: Any, problem: GlmProblem) -> None:
    """Raise if ``problem``, which was read from the model of ``fit``, is provably not the one that was fitted."""
    is_irls = getattr(fit, "method", None) == "IRLS"
    parameters = fit.fit_history["params"][-1] if is_irls else fit.params
    coefficients = np.asarray(parameters, float)[: problem.x.shape[1]]
    if isinstance(fit.model, WLS):
        if _satisfies_normal_equations(fit, problem, coefficients):
            return
    elif _reproduces_objective(fit, problem, coefficients, is_irls):
        return
    elif not _has_usable_objective(fit, is_irls):
        if not _has_zero_score(problem, coefficients):
            warn(f"The fit has not converged, or its model was modified since the fit: its {_MODIFIED_PARTS}.")
        return
    raise PybootError(
        f"The model does not reproduce its fit, so it was modified since the fit: its {_MODIFIED_PARTS}. Fit again."
    )


def _compute_relative_precision(model: Any) -> float:
    """Return the relative rounding error of a sum, which is larger if an array of ``model`` is in single precision."""
    arrays = (np.asarray(getattr(model, name, None)) for name in ("endog", "exog", "offset", "exposure", "weights"))
    epsilons = [float(np.finfo(array.dtype).eps) for array in arrays if array.dtype.kind == "f"]
    return _MAX_ULPS * max(epsilons, default=EPS)


def _satisfies_normal_equations(fit: Any, problem: GlmProblem, coefficients: Floats) -> bool:
    score = (problem.weights * (problem.y - problem.x @ coefficients)) @ problem.x
    # The error bound of least squares by a pseudoinverse: a backward error in x, and the rounding of its rows.
    column_norms = np.sqrt(np.einsum("ij,ij->j", fit.model.wexog, fit.model.wexog, dtype=float))
    x_norm, y_norm = np.linalg.norm(column_norms), np.sqrt(problem.weights @ problem.y**2)
    collinearity = np.nansum(column_norms * np.sqrt(abs(np.diag(fit.normalized_cov_params))))
    bound = x_norm * y_norm + column_norms * (x_norm * np.linalg.norm(coefficients) + y_norm * collinearity)
    return bool((abs(score) <= _compute_relative_precision(fit.model) * bound).all())


def _get_stored_objective(fit: Any, is_irls: bool) -> float:
    """Return IRLS's deviance over its scale, or twice an optimiser's negative log-likelihood, or NaN."""
    if is_irls:
        return fit.fit_history["deviance"][-1]
    return 2 * len(fit.model.endog) * getattr(fit, "mle_retvals", {}).get("fopt", np.nan)


def _has_usable_objective(fit: Any, is_irls: bool) -> bool:
    """Return whether the stored objective is known to be that of the fit's own model and coefficients."""
    # After a failed line search, L-BFGS reports the objective at a point that it discarded.
    if str(getattr(fit, "mle_retvals", {}).get("task", "")).startswith("ABNORMAL"):
        return False
    # statsmodels keeps the binomial trials on the family object, which several models may share.
    if type(fit.model) is GLM:
        trials = getattr(fit.model.family, "n", 1)
        if np.shape(trials) not in ((), np.shape(fit.model.n_trials)) or np.any(trials != fit.model.n_trials):
            return False
    return bool(np.isfinite(_get_stored_objective(fit, is_irls) * fit.scale))


def _reproduces_objective(fit: Any, problem: GlmProblem, coefficients: Floats, is_irls: bool) -> bool:
    stored, precision = _get_stored_objective(fit, is_irls), _compute_relative_precision(fit.model)
    if is_irls:
        # The scale is fixed, or is the mean deviance or Pearson statistic. Users also overwrite a scale of 1.
        stored_values = np.array([stored * fit.scale, fit.scale * fit.df_resid, stored])
        objectives = _generate_irls_objectives(fit.model, problem, coefficients)
    else:
        stored_values = np.array([stored])
        objectives = iter([-2 * _compute_log_likelihood(fit, problem, coefficients)])
    # The terms of a negative binomial likelihood include gamma functions that cancel.
    cancellation = len(problem.y) * abs(gammaln(1 / np.asarray(fit.params)[-1])) if problem.free_theta else 0
    min_excess = np.inf
    for objective in objectives:
        excess = abs(stored_values - objective) - precision * (abs(objective) + cancellation)
        min_excess = np.fmin.reduce(excess, initial=min_excess)
        if min_excess <= 0:
            return True
    # Collinear columns have huge coefficients, so the rounding of the linear predictor can dominate.
    eta_error = precision * (abs(problem.x) @ abs(coefficients) + abs(problem.offset) + 1)
    weights, residuals = _compute_working_values(problem, coefficients)
    return bool(min_excess <= weights @ (eta_error * (2 * abs(residuals) + eta_error)))


def _copy_family_with_trials(model: GLM) -> Any:
    family = copy.copy(model.family)
    family.n = model.n_trials
    return family


def _generate_irls_objectives(model: GLM, problem: GlmProblem, coefficients: Floats) -> Iterator[float]:
    """Yield R's deviance, which is fastest; statsmodels', which clips means differently; and Pearson's statistic."""
    y, eta, family = problem.y, problem.x @ coefficients + problem.offset, problem.family
    deviance = 0.0
    for rows in make_chunk_slices(len(y)):
        deviance += float(problem.weights[rows] @ family.unit_deviance(y[rows], family.link.inverse(eta[rows])))
    yield deviance
    mu, weights = model.family.fitted(eta), model.var_weights * model.freq_weights
    yield _copy_family_with_trials(model).deviance(y, mu, weights)
    yield weights @ ((y - mu) ** 2 / model.family.variance(mu))


def _compute_log_likelihood(fit: Any, problem: GlmProblem, coefficients: Floats) -> float:
    model = fit.model
    if type(model) is GLM:
        mu = model.family.fitted(problem.x @ coefficients + problem.offset)
        return _copy_family_with_trials(model).loglike(problem.y, mu, model.var_weights, model.freq_weights, 1.0)
    if not problem.free_theta:
        return model.loglike(coefficients)
    # An unpickled model expects the logarithm of alpha.
    alpha = np.asarray(fit.params)[-1]
    return model.loglike(np.append(coefficients, np.log(alpha) if model._transparams else alpha))


def _compute_working_values(problem: GlmProblem, coefficients: Floats) -> tuple[Floats, Floats]:
    """Return the weights and the residuals of an IRLS step at ``coefficients``."""
    family, eta = problem.family, problem.x @ coefficients + problem.offset
    mu = family.link.inverse(eta)
    slope = family.link.inverse_derivative(eta, mu)
    return problem.weights * (slope**2 / family.variance(mu)), (problem.y - mu) / slope


def _has_zero_score(problem: GlmProblem, coefficients: Floats) -> bool:
    weights, residuals = _compute_working_values(problem, coefficients)
    score, column_norms = (weights * residuals) @ problem.x, np.sqrt(weights @ problem.x**2)
    # The residuals of a separated fit vanish too, so a known dispersion sets their minimum scale.
    expected_squares = 0 if problem.family.estimates_dispersion else len(weights)
    residual_norm = np.sqrt(weights @ residuals**2 + expected_squares)
    return bool((abs(score) <= _CONVERGED_COSINE * column_norms * residual_norm).all())
