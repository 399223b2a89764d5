"""R's ``anova``: sequential tests of the terms of one fit, or tests between nested fits."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from pyboot_cv.adapters.model_extraction import AnyFit, extract_model
from pyboot_cv.families import Family, poisson
from pyboot_cv.linalg.qr import factorize_qr
from pyboot_cv.models.gam.fit import Gam
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.anova_table import AnovaTable
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.significance import compute_chi_square_p_value, compute_f_test, resolve_test_name
from pyboot_cv.models.glm.solvers.irls import fit_irls
from pyboot_cv.models.glm.solvers.problem import FitWarning
from pyboot_cv.rcompat.printing import format_numbers, format_table, wrap_call
from pyboot_cv.rcompat.vectors import are_numbers_close
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_truncated_list, warn
from pyboot_cv.utils.validation import validate_call


class _ThetaTable(AnovaTable):
    """The table of negative binomial fits, which MASS prints as a plain data frame."""

    def __str__(self) -> str:
        cells = {
            name: format_numbers(column, missing="") if column.dtype.kind in "fi" else list(column)
            for name, column in self.items()
        }
        return f"{self.heading}\n{format_table(list(map(str, self.index)), cells)}"


@validate_call(not_ported="dispersion scale")
def anova(*fits: AnyFit | Gam, test: str | None = None) -> AnovaTable:
    """Compute an analysis of variance or deviance table, as R's ``anova`` does.

    Parameters
    ----------
    *fits : Fit, Gam or statsmodels results
        One fit, whose terms are added sequentially, or several nested fits of the same rows. A mix of Poisson and
        `glm_nb` fits gets likelihood ratio tests. A `gam` fit may be compared with `lm` and `glm` fits; alone, it
        gives its nonparametric effects.
    test : {"F", "Chisq"}, optional
        The default is ``"F"`` if the dispersion is estimated, as in R 4.5, unless the first fit is a gam.

    Returns
    -------
    AnovaTable
        A DataFrame with R's column names.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> table = anova(lm("mpg ~ horsepower", auto), lm("mpg ~ poly(horsepower, 2)", auto))
    >>> round(float(table["F"].iloc[1]), 2)
    101.61
    """
    if not fits:
        raise PybootError("anova needs at least one fit.")
    test = resolve_test_name(test)
    if isinstance(fits[0], Gam):
        if len(fits) == 1:
            return fits[0].summary().anova
        test = test or "Chisq"
    models = [fit._model if isinstance(fit, Gam) else extract_model(fit)[0] for fit in fits]
    with np.errstate(all="ignore"):
        if len(models) == 1:
            return _build_sequential_table(models[0], test)
        _check_nested(models)
        free_thetas = [model.problem.free_theta for model in models]
        if all(free_thetas):
            return _build_nb_table(models)
        return _build_poisson_nb_table(models, test) if any(free_thetas) else _build_comparison_table(models, test)


def _compute_test_columns(
    decreases: Floats, df: Floats, largest_model: Model, test: str | None, f_name: str = "F"
) -> dict[str, Floats]:
    """Return the columns that test the deviance ``decreases``, scaled by the dispersion of ``largest_model``."""
    family, dispersion = largest_model.problem.family, statistics.compute_dispersion(largest_model)
    estimates_dispersion = statistics.estimates_dispersion(largest_model)
    if test is None and estimates_dispersion and not family.has_default_test:
        return {}
    chi_square = compute_chi_square_p_value(decreases / dispersion, df)
    if test == "Chisq" or (test is None and not estimates_dispersion):
        return {"Pr(>Chi)": chi_square}
    ratio, p_value = compute_f_test(decreases, df, dispersion, statistics.compute_residual_df(largest_model))
    if estimates_dispersion:
        return {f_name: ratio, "Pr(>F)": p_value}
    warn(f"An F test does not suit the {family.name} family, whose dispersion is known.")
    return {f_name: ratio, "Pr(>F)": chi_square}


def _compute_decreases(values: Sequence[float]) -> Floats:
    """Return the decrease from the previous value, starting with NaN. Adding 0 normalizes negative zero."""
    return np.r_[np.nan, -np.diff(values)] + 0.0


def _build_sequential_table(model: Model, test: str | None) -> AnovaTable:
    design, problem, solution = model.design, model.problem, model.solution
    # patsy may split a term into parts of one label. The last part ends the term.
    end_by_label = dict(zip(design.term_labels, design.term_boundaries[1:], strict=True))
    labels, term_ends = list(end_by_label), list(end_by_label.values())
    if model.is_linear:
        return _build_sum_of_squares_table(model, labels, term_ends, test)
    if solution.theta:
        warn("These tests hold theta at the full model's value, as in R.")
    partial_fits = [
        fit_irls(replace(problem, x=design.compact_matrix[:, :end], family=solution.family, start=None))
        for end in term_ends
    ]
    has_diverged = [FitWarning.DIVERGED in fit.fit_warnings for fit in partial_fits]
    if diverged_labels := list(itertools.compress(labels, has_diverged)):
        warn(f"The fit of the terms up to {format_truncated_list(diverged_labels)} {FitWarning.DIVERGED.value}.")
    deviances = [statistics.compute_null_deviance(model), *(fit.deviance for fit in partial_fits)]
    residual_df = [
        statistics.compute_null_df(model),
        *(statistics.count_observations(model) - fit.rank for fit in partial_fits),
    ]
    df, decreases = _compute_decreases(residual_df), np.maximum(_compute_decreases(deviances), 0)
    heading = (
        f"Analysis of Deviance Table\n\nModel: {solution.family.name}, link: {solution.family.link.name}\n\n"
        f"Response: {model.response}\n\nTerms added sequentially (first to last)\n\n"
    )
    columns = {"Df": df, "Deviance": decreases, "Resid. Df": residual_df, "Resid. Dev": deviances}
    return AnovaTable.from_columns(
        heading, columns | _compute_test_columns(decreases, df, model, test), ["NULL", *labels]
    )


def _compute_sequential_sums(model: Model, term_ends: list[int]) -> tuple[Ints, Floats]:
    """Return the rank and the sum of squares added per term. Term i ends before column ``term_ends[i]``."""
    problem, design = model.problem, model.design
    x, boundaries = design.compact_matrix, [int(design.intercept), *term_ends]
    if not isinstance(x, np.ndarray):
        fits = [fit_irls(replace(problem, x=x[:, :end])) for end in boundaries]
        return np.diff([fit.rank for fit in fits]), np.diff([fit.mu for fit in fits], axis=0) ** 2 @ problem.weights
    qr = factorize_qr(x, problem.y - problem.offset, np.sqrt(problem.weights), problem.control.rank_tolerance)
    # The intercept counts as term 0.
    terms = np.searchsorted(boundaries, qr.kept_columns, "right")
    return np.bincount(terms, minlength=len(boundaries))[1:], np.bincount(terms, qr.effects**2, len(boundaries))[1:]


def _build_sum_of_squares_table(model: Model, labels: list[str], term_ends: list[int], test: str | None) -> AnovaTable:
    df, sums = _compute_sequential_sums(model, term_ends)
    # A term that is completely aliased has no row.
    rows = [*itertools.compress(labels, df), "Residuals"]
    df, sums = df[df > 0], sums[df > 0]
    tests = _compute_test_columns(np.r_[sums, np.nan], np.r_[df, np.nan], model, test, "F value")
    df, sums = np.r_[df, statistics.compute_residual_df(model)], np.r_[sums, model.solution.deviance]
    columns = {"Df": df, "Sum Sq": sums, "Mean Sq": sums / df}
    return AnovaTable.from_columns(f"Analysis of Variance Table\n\nResponse: {model.response}", columns | tests, rows)


def _get_nesting_family(model: Model) -> Family:
    """Return the family that nested fits must share, which is the Poisson for fits that estimate theta."""
    family = model.problem.family
    return poisson(family.link) if model.problem.free_theta else family


def _check_nested(models: list[Model]) -> None:
    first = models[0]
    for model in models[1:]:
        if len(model.y) != len(first.y):
            raise PybootError(
                f"The fits used different rows ({format_truncated_list(len(other.y) for other in models)}), "
                "perhaps through missing values. Drop the incomplete rows first, then fit them all again."
            )
        has_same_weights = are_numbers_close(first.problem.weights, model.problem.weights)
        if not are_numbers_close(first.y, model.y) or not has_same_weights:
            raise PybootError("The fits have different responses, rows or weights, so their deviances are unrelated.")
        if _get_nesting_family(model) != _get_nesting_family(first):
            raise PybootError("The fits have different families or links, so they are not nested. Use compare or AIC.")


def _format_model_list(models: list[Model]) -> str:
    width = len(str(len(models)))
    return "\n".join(f"Model {i:{width}}: {wrap_call(model.full_formula)}" for i, model in enumerate(models, 1))


def _compute_deviance_columns(models: list[Model]) -> dict[str, Any]:
    residual_df = [statistics.compute_residual_df(model) for model in models]
    deviances = [model.solution.deviance for model in models]
    df, decreases = _compute_decreases(residual_df), _compute_decreases(deviances)
    return {"Resid. Df": residual_df, "Resid. Dev": deviances, "Df": df, "Deviance": decreases}


def _build_comparison_table(models: list[Model], test: str | None) -> AnovaTable:
    columns = _compute_deviance_columns(models)
    largest_model = min(models, key=statistics.compute_residual_df)
    tests = _compute_test_columns(columns["Deviance"], columns["Df"], largest_model, test)
    quantity = "Deviance"
    if models[0].is_linear:
        quantity = "Variance"
        columns = dict(zip(("Res.Df", "RSS", "Df", "Sum of Sq"), columns.values(), strict=True))
    heading = f"Analysis of {quantity} Table\n\n{_format_model_list(models)}"
    return AnovaTable.from_columns(heading, columns | tests, range(1, len(models) + 1))


def _build_poisson_nb_table(models: list[Model], test: str | None) -> AnovaTable:
    """Return R's deviance table with likelihood ratio tests, since the two families' deviances are not comparable.

    The Poisson lies on the boundary of theta's range. So the null distribution is an equal mixture of chi-squares on df
    and df - 1 degrees of freedom (Self and Liang 1987), where 0 degrees of freedom is a point mass at 0.
    """
    if test == "F":
        raise PybootError("There is no F test of a Poisson against a negative binomial fit. Omit test=.")
    columns = _compute_deviance_columns(models)
    theta_df = -_compute_decreases([float(model.problem.free_theta) for model in models])
    ratios = _compute_decreases([-2 * statistics.compute_log_likelihood(model) for model in models])
    if not np.isfinite(ratios[1:]).all():
        raise PybootError(f"{models[0].response} does not hold whole counts, so the Poisson fit has no likelihood.")
    df = columns["Df"] + theta_df
    # A fit that has theta but fewer terms than its neighbour is not nested with it.
    df[columns["Df"] * theta_df < 0] = np.nan
    interior_p_values = compute_chi_square_p_value(ratios, df)
    boundary_p_values = np.nan_to_num(compute_chi_square_p_value(ratios, df - theta_df))
    p_values = np.where((theta_df * ratios <= 0) & (theta_df * df > 0), 1, (interior_p_values + boundary_p_values) / 2)
    family_names = ", ".join("negative binomial" if model.problem.free_theta else "Poisson" for model in models)
    heading = (
        f"Analysis of Deviance Table\n\n{_format_model_list(models)}\n\nFamilies: {family_names}\n"
        "The tests are of likelihood ratios, allowing for theta's boundary.\n"
    )
    tests = {"LR Df": df, "LR stat.": ratios, "Pr(>Chi)": p_values}
    return AnovaTable.from_columns(heading, columns | tests, range(1, len(models) + 1))


def _build_nb_table(models: list[Model]) -> AnovaTable:
    models = sorted(models, key=statistics.compute_residual_df, reverse=True)
    residual_df = [statistics.compute_residual_df(model) for model in models]
    likelihoods = [2 * statistics.compute_log_likelihood(model) for model in models]
    df, ratios = _compute_decreases(residual_df), -_compute_decreases(likelihoods)
    columns = {
        "Model": [model.full_formula.partition("~")[2].strip() for model in models],
        "theta": [model.solution.theta and model.solution.theta.estimate for model in models],
        "Resid. df": residual_df,
        "   2 x log-lik.": likelihoods,
        "Test": ["", *(f"{i} vs {i + 1}" for i in range(1, len(models)))],
        "   df": df,
        "LR stat.": ratios,
        "Pr(Chi)": chdtrc(df, np.maximum(ratios, 0)),
    }
    heading = f"Likelihood ratio tests of Negative Binomial Models\n\nResponse: {models[0].response}"
    return _ThetaTable.from_columns(heading, columns, range(1, len(models) + 1))
