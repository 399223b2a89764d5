"""Confidence intervals for coefficients, as R's ``confint`` computes them."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np
import pandas as pd
import scipy

from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.profile_likelihood import compute_profile_limits
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.utils.errors import PybootError, format_suggestion, format_truncated_list, format_value
from pyboot_cv.utils.validation import validate_finite_number

type ParameterSelection = str | int | Iterable[str | int] | None

# Residuals below this fraction of the response give a deviance that is mostly rounding error.
_EXACT_FIT_RTOL = 1e-6


def validate_level(level: object) -> float:
    """Return ``level`` as a float, or raise unless it is strictly between 0 and 1."""
    return validate_finite_number("level", level, "between 0 and 1, as in 0.95", lambda value: 0 < value < 1)


def _resolve_coefficient_index(item: object, names: list[str]) -> int:
    if isinstance(item, str) and item in names:
        return names.index(item)
    if isinstance(item, Integral) and not isinstance(item, bool) and 0 <= int(item) < len(names):
        return int(item)
    hint = format_suggestion(item, names) if isinstance(item, str) else ""
    raise PybootError(
        f"parm must give coefficients by name, or by position from 0 to {len(names) - 1}, "
        f"but it has {format_value(item)}.{hint} The names are {format_truncated_list(names, 12)}."
    )


def _format_percent_labels(level: float) -> list[str]:
    """Return R's column names: the tail percentages, to three significant digits."""
    tails = (50 * (1 - level), 50 * (1 + level))
    shortest = (np.format_float_positional(tail, 3, fractional=False, trim=".") for tail in tails)
    decimals = max(len(text.partition(".")[2]) for text in shortest)
    return [f"{tail:.{decimals}f} %" for tail in tails]


def _is_profile_quadratic(model: Model) -> bool:
    """Return whether ``model`` is least squares or an exact fit, whose profile limits equal the Wald limits."""
    is_exact_fit = statistics.estimates_dispersion(model) and np.allclose(
        model.y, model.solution.mu, _EXACT_FIT_RTOL, 0
    )
    return model.problem.family.is_least_squares or is_exact_fit


def compute_confidence_intervals(model: Model, parm: ParameterSelection, level: float, method: str) -> pd.DataFrame:
    """Return the intervals of `Fit.confint` for the coefficients that ``parm`` selects."""
    is_wald = match_choice("method", method, ("profile", "wald")) == "wald"
    level, names = validate_level(level), list(model.design.column_names)
    parm = range(len(names)) if parm is None else parm
    items = parm if isinstance(parm, Iterable) and not isinstance(parm, str) else [parm]
    columns = np.array([_resolve_coefficient_index(item, names) for item in items], int)
    covariance = statistics.compute_covariance(model, statistics.compute_dispersion(model))
    standard_errors = np.sqrt(covariance.diagonal()[columns])
    upper = (1 + level) / 2
    quantile = scipy.special.ndtri(upper)
    if model.is_linear and not is_wald:
        quantile = scipy.special.stdtrit(statistics.compute_residual_df(model), upper)
    limits = model.solution.coefficients[columns, None] + np.outer(standard_errors, [-quantile, quantile])
    if not is_wald and not _is_profile_quadratic(model):
        estimable = standard_errors > 0
        limits[estimable] = compute_profile_limits(
            model, columns[estimable].tolist(), standard_errors[estimable], level
        )
    return pd.DataFrame(limits, [names[column] for column in columns], _format_percent_labels(level))
