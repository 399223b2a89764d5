"""The printouts of a fit and its summary, in the wording and layout of R 4.5."""

import math

import numpy as np
import pandas as pd
import scipy

from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.rcompat.coefficient_tables import format_p_values, format_test_table, zap_small
from pyboot_cv.rcompat.order_statistics import compute_quantiles
from pyboot_cv.rcompat.printing import format_named_vector, format_number, format_numbers, wrap_call

# R's significant digits for a fit. The deviances in a summary get one more.
_DIGITS = 4
# With more residual degrees of freedom than this, R shows the residuals' quartiles instead of all residuals.
_MAX_DF_TO_LIST_RESIDUALS = 5


def format_fit(model: Model, call: str) -> str:
    """Return R's ``print(fit)``."""
    estimates = statistics.get_estimates(model)
    table = "No coefficients\n"
    if len(estimates):
        vector = format_named_vector(model.design.column_names, format_numbers(estimates, _DIGITS), gap=2)
        table = f"Coefficients:\n{vector}\n"
    if model.is_linear:
        return f"{_format_call(call)}{table}"
    null_df, residual_df = statistics.compute_null_df(model), statistics.compute_residual_df(model)
    measures = (statistics.compute_null_deviance(model), model.solution.deviance, statistics.compute_aic(model))
    null_deviance, deviance, aic = map(_format_significant, measures)
    return (
        f"\nCall:  {wrap_call(call)}\n\n{table}\n"
        f"Degrees of Freedom: {null_df} Total (i.e. Null);  {residual_df} Residual\n{_format_dropped_rows(model)}"
        f"Null Deviance:\t    {null_deviance} \nResidual Deviance: {deviance} \tAIC: {aic}"
    )


def format_glm_summary(model: Model, call: str, coefficients: pd.DataFrame, dispersion: float) -> str:
    """Return R's printed summary of a glm."""
    return (
        f"{_format_call(call)}{_format_coefficients(model, coefficients)}\n\n"
        f"{_format_deviances(model, dispersion)}{_format_theta(model)}"
    )


def format_lm_summary(
    model: Model, call: str, coefficients: pd.DataFrame, dispersion: float, explained: statistics.ExplainedVariance
) -> str:
    """Return R's printed summary of a linear model."""
    residual_df = statistics.compute_residual_df(model)
    sigma = _format_significant(math.sqrt(dispersion)) if residual_df else "NaN"
    return (
        f"{_format_call(call)}{_format_residuals(model)}\n\n{_format_coefficients(model, coefficients)}\n\n"
        f"Residual standard error: {sigma} on {residual_df} degrees of freedom\n"
        f"{_format_dropped_rows(model)}{_format_r_squared(explained)}"
    )


def _format_call(call: str) -> str:
    return f"\nCall:\n{wrap_call(call)}\n\n"


def _format_significant(value: float) -> str:
    return format_number(float(f"{value:.{_DIGITS}g}"))


def _format_dropped_rows(model: Model) -> str:
    count = model.frame.incomplete_count if model.frame else 0
    return f"  ({count} observation{'s' * (count > 1)} deleted due to missingness)\n" if count else ""


def _format_coefficients(model: Model, table: pd.DataFrame) -> str:
    """Format the coefficient ``table``, with a row of NA for every aliased column."""
    names, kept = model.design.column_names, model.solution.qr.kept_columns
    if not names:
        return "No Coefficients"
    aliased_count = len(names) - len(kept)
    note = f" ({aliased_count} not defined because of singularities)" if aliased_count else ""
    full_table = table.set_axis(kept).reindex(range(len(names))).set_axis(names)
    missing_markers = np.where(np.isin(range(len(names)), kept), "NaN", "NA").tolist()
    text = format_test_table(full_table, _DIGITS, missing_markers, joint=["Estimate", "Std. Error"])
    return f"Coefficients:{note}\n{text}"


def _format_deviances(model: Model, dispersion: float) -> str:
    solution = model.solution
    null, residual = format_numbers([statistics.compute_null_deviance(model), solution.deviance], _DIGITS + 1)
    null_df, residual_df = str(statistics.compute_null_df(model)), str(statistics.compute_residual_df(model))
    dispersion_text = "NaN" if math.isnan(dispersion) else format_number(dispersion)
    return (
        f"(Dispersion parameter for {solution.family.name} family taken to be {dispersion_text})\n\n"
        f"    Null deviance: {null}  on {null_df}  degrees of freedom\n"
        f"Residual deviance: {residual}  on {residual_df.rjust(len(null_df))}  degrees of freedom\n"
        f"{_format_dropped_rows(model)}AIC: {format_number(statistics.compute_aic(model), _DIGITS + 1)}\n\n"
        f"Number of Fisher Scoring iterations: {solution.iteration_count}\n"
    )


def _format_theta(model: Model) -> str:
    """Format theta as MASS does, with the decimals that give its standard error three digits."""
    if not model.solution.theta:
        return ""
    theta, error = model.solution.theta
    decimals = max(2 - math.floor(math.log10(error)), 0) if 0 < error < math.inf else 0
    return (
        f"\n\n              Theta:  {theta:.{decimals}f} \n          Std. Err.:  {error:.{decimals}f} \n\n"
        f" 2 x log-likelihood:  {round(2 * statistics.compute_log_likelihood(model), 3):.{max(decimals, 3)}f} "
    )


def _format_residuals(model: Model) -> str:
    residuals, residual_df = statistics.compute_residuals(model, "pearson"), statistics.compute_residual_df(model)
    heading = "Weighted Residuals:" if np.ptp(model.problem.weights) else "Residuals:"
    if not residual_df:
        return f"{heading}\nALL {model.solution.rank} residuals are 0: no residual degrees of freedom!"
    if residual_df > _MAX_DF_TO_LIST_RESIDUALS:
        names = ["Min", "1Q", "Median", "3Q", "Max"]
        residuals = zap_small(compute_quantiles(residuals, np.linspace(0, 1, len(names))), _DIGITS + 1)
    else:
        # R numbers unnamed rows from 1.
        names = [str(label) for label in (model.index + 1 if model.index.dtype.kind == "i" else model.index)]
    return f"{heading}\n{format_named_vector(names, format_numbers(residuals, _DIGITS))}"


def _format_r_squared(explained: statistics.ExplainedVariance) -> str:
    if not explained.fstatistic:
        return ""
    value, model_df, residual_df = explained.fstatistic
    numbers = (explained.r_squared, explained.adj_r_squared, value)
    r_squared, adjusted, f_statistic = (
        f"{number:{_DIGITS + 1}.{_DIGITS}g}".replace("nan", "NaN") for number in numbers
    )
    (p_value,) = format_p_values(np.array([scipy.special.fdtrc(model_df, residual_df, value)]), _DIGITS)
    return (
        f"Multiple R-squared:  {r_squared},\tAdjusted R-squared:  {adjusted} \n"
        f"F-statistic: {f_statistic} on {model_df} and {residual_df} DF,  p-value: {p_value}\n"
    )
