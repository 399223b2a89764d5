"""``gam``: from R's arguments to a fit."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.families import Family, gaussian
from pyboot_cv.formula.frame import RowArgument
from pyboot_cv.formula.names import FormulaSource
from pyboot_cv.models.gam.backfitting import DEFAULT_CONTROL, AdditiveSolution, fit_additive_model
from pyboot_cv.models.gam.fit import Gam
from pyboot_cv.models.gam.smoothers import SplineTerm
from pyboot_cv.models.gam.terms import NOT_MGCV, build_parametric_model
from pyboot_cv.models.glm.fitting import build_specification
from pyboot_cv.models.glm.specification import Specification
from pyboot_cv.rcompat.printing import DEPARSE_DIGITS, format_number
from pyboot_cv.utils import limits
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError, warn
from pyboot_cv.utils.validation import validate_call, validate_finite_number, validate_size

_DEFAULTS = Specification("glm", "", {}, gaussian(), DEFAULT_CONTROL)
# The search for spar reaches the requested df to about 1e-3, unless it ends at a bound.
_MAX_DF_ERROR = 0.1


@validate_call(
    replacements={
        "control": "Pass maxit=, epsilon=, bf_maxit= and bf_epsilon= themselves.",
        **dict.fromkeys(["method", "select", "gamma", "knots", "sp", "optimizer"], f"Omit it. {NOT_MGCV}"),
    },
    not_ported="na_action start etastart mustart model x y trace",
    order_hint="The second argument of gam is the family. Write gam(formula, data=data, family=family).",
)
def gam(
    formula: FormulaSource,
    family: str | Family | Callable[..., Family] | None = None,
    data: Table | None = None,
    *,
    weights: RowArgument = None,
    subset: RowArgument = None,
    rows: ArrayLike | None = None,
    maxit: int | None = None,
    epsilon: float | None = None,
    bf_maxit: int | None = None,
    bf_epsilon: float | None = None,
    env: Mapping[str, Any] | None = None,
) -> Gam:
    """Fit a generalised additive model by backfitting, as ``gam`` of R's gam package does.

    This is not mgcv's ``gam``. There ``s(x)`` is a penalised regression spline whose smoothness is estimated. Here it
    is a smoothing spline with 4 degrees of freedom.

    Parameters
    ----------
    formula : str
        An R formula that may have smooth terms: ``s(x, df = 4)`` or ``s(x, spar = 1)`` for a smoothing spline, and
        ``lo(x, span = 0.5, degree = 1)`` or ``lo(x, z)`` for a local regression.
    family, data, weights, subset, rows, env
        As in `glm`.
    maxit, epsilon, bf_maxit, bf_epsilon
        The iteration limit (30) and the tolerance (1e-7) of local scoring, and those of backfitting.

    Returns
    -------
    Gam

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> fit = gam("I(wage > 250) ~ year + s(age, df = 5) + education", "binomial", load_dataset("Wage"))
    >>> round(fit.deviance, 2)
    602.46
    """
    if isinstance(family, pd.DataFrame):
        raise PybootError("The second argument of gam is the family, as in R. Write gam(formula, data=data).")
    arguments = {"family": family, "data": data, "weights": weights, "subset": subset, "rows": rows}
    specification = build_specification(_DEFAULTS, formula, env, **arguments, maxit=maxit, epsilon=epsilon)
    control, call = DEFAULT_CONTROL, f"gam{specification.call.removeprefix('glm')[:-1]}"
    if bf_maxit is not None:
        control = replace(control, maxit=validate_size("bf_maxit", bf_maxit, 1, limits.MAX_ITERATIONS))
        call += f", bf.maxit = {control.maxit}"
    if bf_epsilon is not None:
        control = replace(
            control, epsilon=validate_finite_number("bf_epsilon", bf_epsilon, "above 0", lambda value: value > 0)
        )
        call += f", bf.epsilon = {format_number(control.epsilon, DEPARSE_DIGITS)}"

    model, terms = build_parametric_model(specification)
    model.solution = solution = fit_additive_model(model.problem, terms, control)
    for text, differs_from_r in solution.list_warnings():
        warn(f"The fit {text}.", unlike_r=differs_from_r)
    for text in solution.family.collect_warnings(model.response, model.y, solution.mu, model.problem.weights):
        warn(text)
    _warn_of_unattainable_df(solution)
    return Gam(model, solution, control, f"{call})")


def _warn_of_unattainable_df(solution: AdditiveSolution) -> None:
    for smooth in solution.smooths:
        term, df = smooth.term, smooth.df + 1
        if isinstance(term, SplineTerm) and term.df and abs(df - term.df) > _MAX_DF_ERROR:
            warn(f"df={term.df:g} is not attainable, so {term.label} has {df:.3g} degrees of freedom, as in R.")
