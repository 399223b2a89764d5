"""R's ``summary`` of a fit."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.printing import format_glm_summary, format_lm_summary
from pyboot_cv.rcompat.printing import Printout
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.validation import validate_finite_number


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Printout):
    """The result of `Fit.summary`, which prints as R's does.

    Attributes
    ----------
    coefficients : DataFrame
        The estimates, standard errors and Wald tests of the coefficients that are not aliased.
    dispersion : float
        The dispersion used for the standard errors.
    cov_scaled : DataFrame
        The covariance matrix of those coefficients.
    sigma, r_squared, adj_r_squared : float or None
        The residual standard error and the R² values. They are None except for `lm`.
    fstatistic : tuple of (float, int, int) or None
        For `lm`, the overall F statistic and its degrees of freedom.
    text : str
        The printout.

    Examples
    --------
    >>> from pyboot_cv import lm
    >>> round(lm("y ~ 1", {"y": [1, 3, 5]}).summary().sigma, 3)
    2.0
    """

    coefficients: pd.DataFrame
    dispersion: float
    cov_scaled: pd.DataFrame
    sigma: float | None = None
    r_squared: float | None = None
    adj_r_squared: float | None = None
    fstatistic: tuple[float, int, int] | None = None
    text: str = ""

    def __str__(self) -> str:
        return self.text


def build_summary(model: Model, call: str, fixed_dispersion: float | None) -> Summary:
    """Return the summary of ``model``. ``fixed_dispersion`` overrides the estimated dispersion of a glm."""
    if fixed_dispersion is None:
        dispersion = statistics.compute_dispersion(model)
    elif model.is_linear:
        raise PybootError("dispersion= is for a glm, as in R. Fit the model with glm, or leave the argument out.")
    else:
        dispersion = validate_finite_number("dispersion", fixed_dispersion, "a number above 0", lambda value: value > 0)
    kept = model.solution.qr.kept_columns
    names = np.array(model.design.column_names, object)[kept]
    covariance = pd.DataFrame(statistics.compute_covariance(model, dispersion)[np.ix_(kept, kept)], names, names)
    use_t_test = fixed_dispersion is None and statistics.estimates_dispersion(model)
    table = _build_coefficient_table(model, covariance, use_t_test)
    if not model.is_linear:
        return Summary(table, dispersion, covariance, text=format_glm_summary(model, call, table, dispersion))
    explained = statistics.compute_explained_variance(model, dispersion)
    text = format_lm_summary(model, call, table, dispersion, explained)
    return Summary(table, dispersion, covariance, sigma=math.sqrt(dispersion), **explained._asdict(), text=text)


@np.errstate(all="ignore")
def _build_coefficient_table(model: Model, covariance: pd.DataFrame, use_t_test: bool) -> pd.DataFrame:
    """Return the coefficients that are not aliased, with their Wald tests."""
    estimates = model.solution.coefficients[model.solution.qr.kept_columns]
    errors = np.sqrt(covariance.to_numpy().diagonal())
    ratios = estimates / errors
    letter, tails = "z", scipy.special.ndtr(-np.abs(ratios))
    if use_t_test:
        letter, tails = "t", scipy.special.stdtr(statistics.compute_residual_df(model), -np.abs(ratios))
    columns = {"Estimate": estimates, "Std. Error": errors, f"{letter} value": ratios, f"Pr(>|{letter}|)": 2 * tails}
    return pd.DataFrame(columns, covariance.index)
