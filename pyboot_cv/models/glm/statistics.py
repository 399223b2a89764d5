"""The quantities that R derives from a fitted model."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.solvers.irls import fit_irls
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.data_frames import make_labeled_series


class ExplainedVariance(NamedTuple):
    """The variance that a linear model explains. ``fstatistic`` includes its two degrees of freedom."""

    r_squared: float
    adj_r_squared: float
    fstatistic: tuple[float, int, int] | None


def count_observations(model: Model) -> int:
    """Return the number of rows of positive weight."""
    return int(np.count_nonzero(model.problem.weights))


def compute_residual_df(model: Model) -> int:
    """Return the residual degrees of freedom."""
    return count_observations(model) - model.solution.rank


def compute_null_df(model: Model) -> int:
    """Return the residual degrees of freedom of the null model."""
    return count_observations(model) - model.design.intercept


def compute_residuals(model: Model, kind: str) -> Floats:
    """Return R's residuals of the type ``kind``."""
    y, weights, family = model.reported_y, model.problem.weights, model.solution.family
    eta, mu = model.solution.eta, model.solution.mu
    match match_choice("type", kind, ("deviance", "pearson", "working", "response")):
        case "response":
            return y - mu
        case "working":
            return (y - mu) / family.link.inverse_derivative(eta, mu)
        case "pearson":
            return (y - mu) * np.sqrt(weights / family.variance(mu))
        case _:
            return np.sign(y - mu) * np.sqrt(np.maximum(weights * family.unit_deviance(y, mu), 0))


def estimates_dispersion(model: Model) -> bool:
    """Return whether R's ``summary`` estimates the dispersion."""
    return model.problem.family.estimates_dispersion and not model.problem.free_theta


def compute_dispersion(model: Model) -> float:
    """Return the dispersion of R's ``summary``: Pearson's estimate, or 1."""
    if not estimates_dispersion(model):
        return 1.0
    if not compute_residual_df(model):
        return math.nan
    return float(model.solution.working_weights @ compute_residuals(model, "working") ** 2) / compute_residual_df(model)


def compute_log_likelihood(model: Model) -> float:
    """Return R's ``logLik``, which is NaN for the quasi families."""
    solution = model.solution
    family = solution.family.with_theta(solution.theta.estimate) if solution.theta else solution.family
    with np.errstate(all="ignore"):
        return family.log_likelihood(model.y, solution.mu, model.problem.weights, model.problem.trials)


def count_parameters(model: Model) -> int:
    """Return the degrees of freedom of R's ``logLik``: the rank, plus one for a dispersion or an estimated theta."""
    return model.solution.rank + (model.problem.family.density_has_dispersion or model.problem.free_theta)


def _get_sample_size(model: Model) -> int:
    """Return the n of R's ``logLik``, which excludes rows of weight 0 only for least squares."""
    return count_observations(model) if model.problem.family.is_least_squares else len(model.y)


def compute_aic(model: Model) -> float:
    """Return R's ``AIC``."""
    return 2 * (count_parameters(model) - compute_log_likelihood(model))


def compute_bic(model: Model) -> float:
    """Return R's ``BIC``."""
    return math.log(_get_sample_size(model)) * count_parameters(model) - 2 * compute_log_likelihood(model)


def compute_aicc(model: Model) -> float:
    """Return AIC with the small-sample correction of Hurvich and Tsai (1989)."""
    parameter_count = count_parameters(model)
    residual_df = _get_sample_size(model) - parameter_count - 1
    return compute_aic(model) + (
        2 * parameter_count * (parameter_count + 1) / residual_df if residual_df > 0 else math.inf
    )


def compute_covariance(model: Model, dispersion: float) -> Floats:
    """Return the covariance of the coefficients, with NaN for aliased ones."""
    covariance = model.solution.qr.compute_inverse()
    covariance *= dispersion
    aliased = np.delete(np.arange(len(covariance)), model.solution.qr.kept_columns)
    covariance[aliased] = covariance[:, aliased] = np.nan
    return covariance


def compute_null_deviance(model: Model) -> float:
    """Return the deviance of the model with only the intercept, if there is one, and the offset."""
    problem, family = model.problem, model.solution.family
    if not model.design.intercept:
        with np.errstate(all="ignore"):
            return float(problem.weights @ family.unit_deviance(model.y, family.link.inverse(problem.offset)))
    if problem.offset.any():
        null_problem = replace(problem, x=np.ones((len(model.y), 1)), family=family, start=None)
        return fit_irls(null_problem, family.link.link(model.solution.mu)).deviance
    mean = np.full(len(model.y), np.average(model.y, weights=problem.weights))
    return float(problem.weights @ family.unit_deviance(model.y, mean))


@np.errstate(all="ignore")
def compute_explained_variance(model: Model, dispersion: float) -> ExplainedVariance:
    """Return the R² values and the F statistic of R's ``summary.lm``."""
    model_df, residual_df = model.solution.rank - model.design.intercept, compute_residual_df(model)
    if not model_df:
        return ExplainedVariance(0.0, 0.0, None)
    weights, fitted = model.problem.weights, model.solution.mu - model.problem.offset
    center = np.average(fitted, weights=weights) if model.design.intercept else 0
    explained_ss = weights @ (fitted - center) ** 2
    r_squared = float(explained_ss / (explained_ss + model.solution.deviance))
    adjusted_r_squared = 1 - (1 - r_squared) * compute_null_df(model) / residual_df if residual_df else math.nan
    return ExplainedVariance(
        r_squared, adjusted_r_squared, (float(explained_ss / model_df / dispersion), model_df, residual_df)
    )


def get_estimates(model: Model) -> Floats:
    """Return the coefficients, with NaN for aliased ones."""
    solution, kept = model.solution, model.solution.qr.kept_columns
    if len(kept) == len(solution.coefficients):
        return solution.coefficients.copy()
    values = np.full(len(solution.coefficients), np.nan)
    values[kept] = solution.coefficients[kept]
    return values


def get_coefficient_series(model: Model) -> pd.Series:
    """Return `get_estimates` under R's column names."""
    return make_labeled_series(get_estimates(model), model.design.column_names)
