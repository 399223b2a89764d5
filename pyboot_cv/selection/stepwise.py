"""R's ``step``: repeatedly drop or add the term that lowers AIC most, until no move lowers it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from pyboot_cv.formula.names import FormulaSource, NameLookup, resolve_namespace
from pyboot_cv.formula.terms import Formula
from pyboot_cv.models.glm.anova_table import AnovaTable
from pyboot_cv.models.glm.fit import Fit
from pyboot_cv.models.glm.fitting import fit_specification, get_specification
from pyboot_cv.models.glm.specification import Specification
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.printing import format_number, wrap_call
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
from pyboot_cv.selection.single_terms import build_table_columns, validate_penalty, validate_test
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_truncated_list, format_value, validate_integer, warn
from pyboot_cv.utils.validation import validate_call

# R stops after a move that raises AIC by this much.
AIC_INCREASE_TOLERANCE = 1e-7
# AICs that differ by less than this per row are tied, since the difference is rounding error.
TIE_TOLERANCE = 1e-12


class _Move(NamedTuple):
    """A move's label, such as '- wt', and the terms of the resulting model."""

    label: str
    terms: TermLabels


def _build_steps_table(labels: list[str], rows: list[tuple[int, float, float]]) -> pd.DataFrame:
    """Build R's ``$anova``. This is deferred, since cross-validation never reads it."""
    residual_df, deviances, aics = zip(*rows, strict=True)
    columns = {
        "Step": labels,
        "Df": np.diff(residual_df, prepend=np.nan),
        "Deviance": np.abs(np.diff(deviances, prepend=np.nan)),
        "Resid. Df": residual_df,
        "Resid. Dev": deviances,
        "AIC": aics,
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(labels) + 1))


@dataclass(frozen=True)
class _StepwiseSearch:
    """A search that keeps the ``lower`` terms, or all terms if that is None, and may add the ``upper`` terms."""

    evaluator: CandidateEvaluator
    lower: TermLabels | None
    upper: TermLabels
    refit_theta: bool
    test: str | None
    trace: bool

    def run(self, max_steps: int) -> tuple[Callable[[], pd.DataFrame], CandidateFit]:
        """Return a function that builds R's ``$anova``, and the final model."""
        current = self.evaluator.initial_fit
        self._print_step("Start", current)
        labels, visited = [""], [current]
        while len(visited) <= max_steps and (move := self._find_best_move(current)):
            current = self.evaluator.fit_terms(current, move.terms)
            self._print_step("\nStep", current)
            # A candidate's AIC can be approximate. R then keeps the model that proved worse, but does not list it.
            if current.aic >= visited[-1].aic + AIC_INCREASE_TOLERANCE:
                break
            labels.append(move.label)
            visited.append(current)
            if current.aic == -math.inf:
                warn("The search reached a model that fits every row exactly, so AIC is -inf. Raise k or limit scope.")
                break
        rows = [(self.evaluator.observation_count - fit.rank, fit.deviance, fit.aic) for fit in visited]
        return partial(_build_steps_table, labels, rows), current

    def _print_step(self, title: str, current: CandidateFit) -> None:
        if self.trace:
            print(f"{title}:  AIC={format_number(round(current.aic, 2))}\n{wrap_call(current.formula.text)}\n")

    def _find_best_move(self, current: CandidateFit) -> _Move | None:
        droppable = {} if self.lower is None else find_droppable_terms(current.terms, self.lower)
        addable = find_addable_terms(current.terms, self.upper)
        moves = [
            _Move(f"- {label}", {other: name for other, name in current.terms.items() if other != term})
            for term, label in droppable.items()
        ]
        tables = []
        if droppable:
            tables.append(self._build_table_columns(current, self.evaluator.evaluate_drops(current, droppable), moves))
            # R drops a completely aliased term first, and prints no table.
            if len(aliased := np.flatnonzero(tables[0]["Df"][1:] == 0)):
                return moves[aliased[-1]]
        if addable:
            additions = [_Move(f"+ {label}", current.terms | {term: label}) for term, label in addable.items()]
            tables.append(
                self._build_table_columns(current, self.evaluator.evaluate_additions(current, addable), additions)
            )
            moves += additions
        if not tables:
            return None
        # Both tables start with the row of the current model.
        columns = tables[0]
        for table in tables[1:]:
            columns = {name: np.append(column, table[name][1:]) for name, column in columns.items()}
        order = _argsort_with_ties(columns["AIC"], TIE_TOLERANCE * self.evaluator.observation_count)
        order = order[columns["Df"][order] != 0]
        if self.trace:
            labels = ["<none>", *(move.label for move in moves)]
            rows = {name: column[order] for name, column in columns.items()}
            print(AnovaTable.from_columns("", rows, [labels[row] for row in order]))
        return moves[order[0] - 1] if order[0] else None

    def _build_table_columns(
        self, current: CandidateFit, changes: TermChanges, moves: list[_Move]
    ) -> dict[str, Floats]:
        if not self.refit_theta:
            return build_table_columns(changes, self.evaluator, current, self.test)
        fits = [current, *(self.evaluator.fit_terms(current, move.terms) for move in moves)]
        df = [np.nan, *(abs(candidate.rank - current.rank) for candidate in fits[1:])]
        return {"Df": np.array(df), "AIC": np.array([candidate.aic for candidate in fits])}


@np.errstate(invalid="ignore")
def _argsort_with_ties(values: Floats, tolerance: float) -> Ints:
    """Return a stable ascending order, in which ``values`` within ``tolerance`` count as equal."""
    order = np.argsort(values, kind="stable")
    is_gap = np.diff(values[order]) > tolerance
    tie_groups = np.append(0, is_gap.cumsum())
    return order[np.lexsort((order, tie_groups))]


def _read_bounds(
    specification: Specification, scope: object, env: NameLookup | None
) -> tuple[TermLabels, Formula | None, NameLookup]:
    """Return the lower terms, the upper model and its names. If the upper model is None, no term can be added."""
    model = get_full_formula(specification)
    if scope is None:
        return {}, model, resolve_namespace(env)
    scopes = dict(scope) if isinstance(scope, Mapping) else {"upper": scope}
    if unknown := scopes.keys() - {"lower", "upper"}:
        keys = format_truncated_list(map(format_value, unknown))
        raise PybootError(f"scope takes the keys 'lower' and 'upper', but it has {keys}.")
    names, texts = bind_scopes(specification, env, *scopes.values())
    bounds = {key: read_scope(model, text) for key, text in zip(scopes, texts, strict=True) if text is not None}
    lower = get_term_labels(bounds["lower"]) if "lower" in bounds else {}
    message = "The lower scope has {}, which the model lacks. Start from a fit that has it."
    check_terms_subset(lower, get_term_labels(model), message)
    if upper := bounds.get("upper"):
        check_upper_scope(model, upper)
    return lower, upper, names


def _check_finite_aic(aic: float, fit: Fit) -> None:
    if not fit.family.has_density:
        raise PybootError(
            f"The {fit.family.name} family has no likelihood, and so no AIC to step by. "
            'Test terms with drop1(fit, test="F"), or compare models by cross-validation.'
        )
    if aic == -math.inf or (fit.family.density_has_dispersion and not fit.df_residual):
        raise PybootError("The model fits every row exactly, so it has no AIC. Start from a smaller one, with a scope.")
    if not math.isfinite(aic):
        raise PybootError(f"The model has no AIC, because the {fit.family.name} family cannot give its response.")


@validate_call(aliases={"object": "fit"}, not_ported="scale keep use_start")
def step(
    fit: Fit,
    scope: FormulaSource | Fit | Mapping[str, FormulaSource | Fit] | None = None,
    direction: Literal["both", "backward", "forward"] | None = None,
    k: float = 2,
    trace: bool = True,
    *,
    steps: int = 1000,
    test: str | None = None,
    like: Literal["step", "stepAIC"] = "step",
    env: Mapping[str, Any] | None = None,
) -> Fit:
    """Select terms by AIC, one at a time, as R's ``step`` and ``MASS::stepAIC`` do.

    The result's p-values and cross-validated error are optimistic, because its terms were selected on the same rows.
    To estimate the error without that bias, cross-validate a `Procedure` that calls `step`.

    Parameters
    ----------
    fit : Fit
        The initial model, from `lm`, `glm` or `glm_nb`.
    scope : str, Template, Fit or dict, optional
        The largest model, or a dict of the ``"lower"`` and ``"upper"`` models. A model is a fit, or a formula in
        which ``.`` is the terms of ``fit``. By default the largest model is ``fit``.
    direction : {"both", "backward", "forward"}, optional
        The default is ``"both"`` with a ``scope``, and ``"backward"`` without.
    k : float, default 2
        The penalty per coefficient. ``log(n)`` gives BIC.
    trace : bool, default True
        Whether to print the table of every step.
    steps : int, default 1000
        The maximum number of steps.
    test : {"F", "Chisq"}, optional
        A test to add to the printed tables. It does not affect the search.
    like : {"step", "stepAIC"}, default "step"
        The R function to match. For `glm_nb`, ``step`` fixes theta while it evaluates candidates, and ``stepAIC``
        estimates it for every candidate. They are otherwise the same.
    env : mapping, optional
        Values for names in the new terms of ``scope``, as in `glm`.

    Returns
    -------
    Fit
        The selected model. Its ``steps`` is R's ``$anova``, the table of the moves.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> selected = step(lm("mpg ~ .", load_dataset("mtcars")), trace=False)
    >>> selected.formula
    'mpg ~ wt + qsec + am'
    >>> list(selected.steps["Step"])[:3]
    ['', '- cyl', '- vs']
    """
    specification = get_specification(fit, "step")
    formula = get_full_formula(specification)
    lower, upper, names = _read_bounds(specification, scope, env)
    default = "backward" if scope is None else "both"
    search_direction = (
        default if direction is None else match_choice("direction", direction, ("both", "backward", "forward"))
    )
    refit_theta = match_choice("like", like, ("step", "stepAIC")) == "stepAIC" and fit.theta is not None
    if refit_theta and test is not None:
        raise PybootError('test is not ported for glm_nb with like="stepAIC". Omit it: the search is the same.')
    max_steps = validate_integer("steps", steps, 0)
    if search_direction == "backward":
        upper = None
    elif upper and (search_direction == "forward" or not upper.terms):
        if get_term_labels(upper).keys() == get_term_labels(formula).keys():
            warn("The scope has no term to add: a . in it stands for the fit's terms. Pass the largest fit as scope.")
    evaluator = CandidateEvaluator.from_model(fit._model, upper.variables if upper else (), validate_penalty(k), names)
    _check_finite_aic(evaluator.initial_fit.aic, fit)
    search = _StepwiseSearch(
        evaluator,
        lower=None if search_direction == "forward" else lower,
        upper=get_term_labels(upper) if upper else {},
        refit_theta=refit_theta,
        test=validate_test(test, fit),
        trace=bool(trace),
    )
    table, final_fit = search.run(max_steps)
    if final_fit is evaluator.initial_fit:
        return Fit(
            fit._model, replace(fit._model.get_refit_specification(), formula=final_fit.formula.text).call, table
        )
    final_specification = replace(
        evaluator.specification, formula=final_fit.formula.text, family=final_fit.model.problem.family
    )
    # The start argument applies only to the columns of the initial model.
    refit = fit_specification(final_specification.with_arguments({"start": None}))
    return Fit(refit._model, refit.call, table)
