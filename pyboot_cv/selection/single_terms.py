"""R's ``drop1`` and ``add1``: tables of the models that differ from a fit by one term."""

from collections.abc import Iterable, Mapping
from string.templatelib import Template
from typing import Any, TypeGuard

import numpy as np

from pyboot_cv.formula.names import FormulaSource, NameLookup
from pyboot_cv.formula.terms import Formula
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.anova_table import AnovaTable
from pyboot_cv.models.glm.fit import Fit
from pyboot_cv.models.glm.fitting import get_specification
from pyboot_cv.models.glm.significance import compute_chi_square_p_value, compute_f_test, resolve_test_name
from pyboot_cv.models.glm.specification import Specification
from pyboot_cv.rcompat.printing import wrap_call
from pyboot_cv.selection.candidates import CandidateEvaluator, CandidateFit, TermChanges
from pyboot_cv.selection.scopes import (
    TermLabels,
    bind_scopes,
    check_terms_subset,
    check_upper_scope,
    find_addable_terms,
    find_droppable_terms,
    get_full_formula,
    get_term_labels,
    read_scope,
)
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_value, warn
from pyboot_cv.utils.validation import validate_call, validate_finite_number


def validate_penalty(k: object) -> float:
    """Return ``k`` as a float, or raise unless it is finite and non-negative."""
    rule = "a number, 0 or more, such as 2 for AIC or log(n) for BIC"
    return validate_finite_number("k", k, rule, lambda penalty: penalty >= 0)


def validate_test(test: object, fit: Fit) -> str | None:
    """Return the canonical name of ``test``, and warn if an F test does not suit the family of ``fit``."""
    name = resolve_test_name(test)
    if name == "F" and not fit.family.estimates_dispersion and fit.family.theta is None:
        warn(f"This F test estimates a dispersion, so it assumes the quasi{fit.family.name} family, as in R.")
    return name


@np.errstate(all="ignore")
def build_table_columns(
    changes: TermChanges, evaluator: CandidateEvaluator, current: CandidateFit, test: str | None
) -> dict[str, Floats]:
    """Return the columns of R's table for ``changes`` to ``current``."""
    df, deviance, scaled, aic, is_addition = changes
    is_linear = evaluator.model.is_linear

    def compute_decreases(values: Floats) -> Floats:
        """Return the decrease in ``values`` from the smaller to the larger model of every pair."""
        larger, smaller = (values[1:], values[0]) if is_addition else (values[0], values[1:])
        return np.append(np.nan, np.maximum(smaller - larger, 0))

    columns = {"Df": df} | (
        {"Sum of Sq": compute_decreases(deviance), "RSS": deviance} if is_linear else {"Deviance": deviance}
    )
    if not np.isnan(aic).all():
        columns["AIC"] = aic
    if test == "Chisq":
        if not is_linear:
            columns["scaled dev." if statistics.estimates_dispersion(current.model) else "LRT"] = compute_decreases(
                scaled
            )
        columns["Pr(>Chi)"] = compute_chi_square_p_value(compute_decreases(scaled), df)
    elif test == "F":
        residual_df = evaluator.observation_count - current.rank - df * is_addition
        scale = (deviance if is_addition else deviance[0]) / residual_df
        columns["F value"], columns["Pr(>F)"] = compute_f_test(compute_decreases(deviance), df, scale, residual_df)
    return columns


def _bind_scope(specification: Specification, scope: object, env: NameLookup | None) -> tuple[NameLookup, Any]:
    """Return the names that ``scope`` can use, and its text or the texts of its labels."""
    if isinstance(scope, Iterable) and not isinstance(scope, str | Template):
        return specification.bind_templates(env, *scope)
    names, (text,) = bind_scopes(specification, env, scope)
    return names, text


def _is_label_list(scope: object) -> TypeGuard[Iterable[str]]:
    return "~" not in scope if isinstance(scope, str) else isinstance(scope, Iterable)


def _parse_term_labels(model: Formula, labels: Iterable[str]) -> tuple[TermLabels, Formula]:
    """Return the terms that ``labels`` name, in order, and a formula that contains all of them."""
    labels = [labels] if isinstance(labels, str) else list(labels)
    terms: TermLabels = {}
    for label in labels:
        label_terms = get_term_labels(read_scope(model, f"~ {label}")) if isinstance(label, str) else {}
        if len(label_terms) != 1:
            raise PybootError(f"{format_value(label)} in scope is not one term. For several, write a formula with ~.")
        terms |= label_terms
    return terms, read_scope(model, " + ".join(["~ 1", *labels]))


def _build_table(
    title: str, evaluator: CandidateEvaluator, changes: TermChanges, terms: TermLabels, test: str | None
) -> AnovaTable:
    columns = build_table_columns(changes, evaluator, evaluator.initial_fit, test)
    heading = f"Single term {title}\n\nModel:\n{wrap_call(evaluator.initial_fit.formula.text)}"
    return AnovaTable.from_columns(heading, columns, ["<none>", *terms.values()])


@validate_call(aliases={"object": "fit"}, not_ported="scale all_cols trace")
def drop1(
    fit: Fit, scope: FormulaSource | Iterable[FormulaSource] | None = None, test: str | None = None, k: float = 2
) -> AnovaTable:
    """Tabulate the models with one term dropped, as R's ``drop1`` does.

    Parameters
    ----------
    fit : Fit
        A fit from `lm`, `glm` or `glm_nb`. All candidate models use its rows and its theta.
    scope : str, Template or iterable of them, optional
        The terms to drop, as a formula or a list of labels. The default is all terms that are in no interaction.
    test : {"F", "Chisq"}, optional
        The test to add. ``"Chisq"`` is the likelihood ratio test.
    k : float, default 2
        The penalty per coefficient in the AIC column. ``log(n)`` gives BIC.

    Returns
    -------
    AnovaTable
        A DataFrame with a row for ``fit`` and one per dropped term.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> drop1(lm("mpg ~ wt * hp + qsec", load_dataset("mtcars")))["AIC"].round(2).to_dict()
    {'<none>': 52.57, 'qsec': 52.8, 'wt:hp': 64.33}
    """
    specification = get_specification(fit, "drop1")
    formula = get_full_formula(specification)
    test, k = validate_test(test, fit), validate_penalty(k)
    if scope is None:
        terms = find_droppable_terms(get_term_labels(formula))
    else:
        _, text = _bind_scope(specification, scope, None)
        if _is_label_list(text):
            terms, _ = _parse_term_labels(formula, text)
        else:
            terms = get_term_labels(read_scope(formula, text))
        message = "The scope has {}, which the model lacks. Name only its terms."
        check_terms_subset(terms, get_term_labels(formula), message)
    evaluator = CandidateEvaluator.from_model(fit._model, (), k, None)
    return _build_table("deletions", evaluator, evaluator.evaluate_drops(evaluator.initial_fit, terms), terms, test)


@validate_call(aliases={"object": "fit"}, not_ported="scale x trace")
def add1(
    fit: Fit,
    scope: FormulaSource | Iterable[FormulaSource] | Fit,
    test: str | None = None,
    k: float = 2,
    *,
    env: Mapping[str, Any] | None = None,
) -> AnovaTable:
    """Tabulate the models with one term added, as R's ``add1`` does.

    Parameters
    ----------
    fit : Fit
        A fit from `lm`, `glm` or `glm_nb`. All candidate models use its rows and its theta.
    scope : str, Template, Fit or iterable of str
        The largest model, as another fit or as a formula in which ``.`` is the terms of ``fit``. An interaction is
        added only if its marginal terms are present. A list of labels is used without that rule.
    test : {"F", "Chisq"}, optional
        The test to add. ``"Chisq"`` is the likelihood ratio test.
    k : float, default 2
        The penalty per coefficient in the AIC column. ``log(n)`` gives BIC.
    env : mapping, optional
        Values for names in the new terms, as in `glm`.

    Returns
    -------
    AnovaTable
        A DataFrame with a row for ``fit`` and one per added term.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> add1(lm("mpg ~ wt", load_dataset("mtcars")), "~ . + hp * qsec")["AIC"].round(2).to_dict()
    {'<none>': 73.22, 'hp': 63.84, 'qsec': 63.91}
    """
    specification = get_specification(fit, "add1")
    formula = get_full_formula(specification)
    test, k = validate_test(test, fit), validate_penalty(k)
    names, text = _bind_scope(specification, scope, env)
    if _is_label_list(text):
        terms, upper = _parse_term_labels(formula, text)
    else:
        upper = read_scope(formula, text)
        check_upper_scope(formula, upper)
        terms = find_addable_terms(get_term_labels(formula), get_term_labels(upper))
    if not terms:
        raise PybootError("The scope has no term that the model lacks. Its . stands for the model's terms: add others.")
    evaluator = CandidateEvaluator.from_model(fit._model, upper.variables, k, names)
    return _build_table("additions", evaluator, evaluator.evaluate_additions(evaluator.initial_fit, terms), terms, test)
