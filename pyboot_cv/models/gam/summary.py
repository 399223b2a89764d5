"""R's ``summary`` of a gam: the tests of its parametric and nonparametric effects."""

import numpy as np
import pandas as pd
import scipy

from pyboot_cv.models.gam.backfitting import AdditiveSolution
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.anova_table import AnovaTable
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.significance import compute_f_test
from pyboot_cv.rcompat.order_statistics import compute_quantiles
from pyboot_cv.rcompat.printing import Printout, format_named_vector, format_number, format_numbers, wrap_call

# R prints deviances to this many decimals, and residuals to this many significant digits.
_PRINTED_DIGITS = 4


class GamSummary(Printout):
    """R's ``summary`` of a fit of `gam`.

    Attributes
    ----------
    parametric_anova : pandas.DataFrame
        Sequential F tests of the terms' parametric parts.
    anova : pandas.DataFrame
        Approximate score tests of the smooth terms' nonlinear parts.
    dispersion : float

    Examples
    --------
    >>> from pyboot_cv import gam, load_dataset
    >>> table = gam("wage ~ s(year, 4) + s(age, 5) + education", data=load_dataset("Wage")).summary().anova
    >>> table["Npar F"].dropna().round(2).to_dict()
    {'s(year, 4)': 1.09, 's(age, 5)': 32.38}
    """

    def __init__(self, model: Model, solution: AdditiveSolution, call: str) -> None:
        self._model, self._call = model, call
        self.dispersion = compute_dispersion(model, solution)
        self.parametric_anova = _build_parametric_table(model, solution)
        self.anova = _build_nonparametric_table(model, solution, self.dispersion)

    def __str__(self) -> str:
        model, solution = self._model, self._model.solution
        quartiles = compute_quantiles(statistics.compute_residuals(model, "deviance"), np.linspace(0, 1, 5))
        null, residual, residual_df, aic = (
            format_number(round(value, _PRINTED_DIGITS))
            for value in (
                statistics.compute_null_deviance(model),
                solution.deviance,
                statistics.compute_residual_df(model),
                statistics.compute_aic(model),
            )
        )
        nonparametric = f"\n\n{self.anova}" if self.anova["Npar Df"].notna().any() else ""
        return (
            f"\nCall: {wrap_call(self._call)}\nDeviance Residuals:\n"
            f"{format_named_vector(['Min', '1Q', 'Median', '3Q', 'Max'], format_numbers(quartiles, _PRINTED_DIGITS))}"
            f"\n\n(Dispersion Parameter for {solution.family.name} family taken to be "
            f"{format_number(round(self.dispersion, _PRINTED_DIGITS))})\n\n"
            f"    Null Deviance: {null} on {statistics.compute_null_df(model)} degrees of freedom\n"
            f"Residual Deviance: {residual} on {residual_df} degrees of freedom\nAIC: {aic} \n"
            f"{format_missingness(model)}\nNumber of Local Scoring Iterations: {solution.iteration_count} \n\n"
            f"{self.parametric_anova}{nonparametric}"
        )


def format_missingness(model: Model) -> str:
    """Return R's line about incomplete rows, or an empty string if there are none."""
    count = model.frame.incomplete_count if model.frame else 0
    return f"{count} observation{'s' * (count > 1)} deleted due to missingness \n" if count else ""


def compute_dispersion(model: Model, solution: AdditiveSolution) -> float:
    """Return the estimated dispersion, or 1 for a family that fixes it."""
    return solution.residual_mean_square if statistics.estimates_dispersion(model) else 1.0


def _build_parametric_table(model: Model, solution: AdditiveSolution) -> AnovaTable:
    design, factored = model.design, solution.qr
    # The intercept counts as term 0.
    term_indices = np.searchsorted(design.term_boundaries, factored.kept_columns, "right")
    terms = (
        pd.DataFrame({"Df": 1.0, "Sum Sq": factored.effects**2}).groupby(term_indices).sum().drop(0, errors="ignore")
    )
    residual_df, scale = statistics.compute_residual_df(model), solution.residual_mean_square
    df, sums = np.r_[terms["Df"], residual_df], np.r_[terms["Sum Sq"], scale * residual_df]
    ratios, p_values = compute_f_test(np.r_[sums[:-1], np.nan], df, scale, residual_df)
    columns = {"Df": df, "Sum Sq": sums, "Mean Sq": sums / df, "F value": ratios, "Pr(>F)": p_values}
    labels = [design.term_labels[index - 1] for index in terms.index]
    return AnovaTable.from_columns("Anova for Parametric Effects", columns, [*labels, "Residuals"])


def _build_nonparametric_table(model: Model, solution: AdditiveSolution, dispersion: float) -> AnovaTable:
    """Each statistic is the rise in the weighted sum of squares when a parametric refit replaces a nonlinear part."""
    labels = ["(Intercept)"] * model.design.intercept + model.design.term_labels
    df, rises = np.full((2, len(labels)), np.nan)
    weights, basis = solution.working_weights, model.problem.x @ solution.qr.compute_whitener()
    for smooth in solution.smooths:
        index, values = labels.index(smooth.term.label), smooth.values[smooth.rows.codes]
        remainder = values - basis @ ((weights * values) @ basis)
        df[index], rises[index] = smooth.df, weights @ (remainder**2 + 2 * values * solution.working_residuals)
    if statistics.estimates_dispersion(model):
        ratios, p_values = compute_f_test(rises, df, dispersion, statistics.compute_residual_df(model))
        tests = {"Npar F": ratios, "Pr(F)": p_values}
    else:
        tests = {"Npar Chisq": rises, "P(Chi)": scipy.special.chdtrc(df, np.maximum(rises, 0))}
    return AnovaTable.from_columns("Anova for Nonparametric Effects", {"Npar Df": df.round(1), **tests}, labels)
