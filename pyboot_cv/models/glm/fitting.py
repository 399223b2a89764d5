"""The entry points ``glm``, ``lm``, ``glm_nb`` and ``update``."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from pyboot_cv import families
from pyboot_cv.families import Family
from pyboot_cv.formula.contrast_arguments import Contrasts
from pyboot_cv.formula.frame import RowArgument
from pyboot_cv.formula.names import FormulaSource, bind_templates, resolve_namespace
from pyboot_cv.models.glm.fit import Fit
from pyboot_cv.models.glm.model import build_model
from pyboot_cv.models.glm.solvers.problem import LM_CONTROL, FitWarning, IrlsControl
from pyboot_cv.models.glm.specification import Specification
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError, format_suggestion, format_value, warn
from pyboot_cv.utils.validation import validate_call

_GLM = Specification("glm", "", {}, families.gaussian(), IrlsControl())
_LM = Specification("lm", "", {}, families.gaussian(), LM_CONTROL)
_ARGUMENT_REPLACEMENTS = {
    "na_action": "Omit it: incomplete rows are always dropped, and results carry the kept rows' labels.",
    "control": "Pass maxit= and epsilon= directly.",
    **dict.fromkeys(["x", "y", "model"], "Omit it: a fit always has y and model_matrix()."),
}
_NOT_PORTED = "etastart mustart method singular_ok qr trace init_theta"


@validate_call(
    replacements=_ARGUMENT_REPLACEMENTS,
    not_ported=_NOT_PORTED,
    order_hint="The second argument of glm is the family. Write glm(formula, data=data, family=family).",
)
def glm(
    formula: FormulaSource,
    family: str | Family | Callable[..., Family] | None = None,
    data: Table | None = None,
    *,
    weights: RowArgument = None,
    subset: RowArgument = None,
    rows: ArrayLike | None = None,
    offset: RowArgument = None,
    start: ArrayLike | None = None,
    contrasts: Contrasts | None = None,
    maxit: int | None = None,
    epsilon: float | None = None,
    env: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a generalized linear model, as R's ``glm`` does.

    Parameters
    ----------
    formula : str or Template
        An R formula. A t-string binds its values, as in ``t"y ~ poly(x, {degree})"``. A name resolves to a column
        of ``data``, an entry of ``env``, one of R's names, or a variable of the calling frame at the time of the
        call.
    family : str, Family or callable, default gaussian
        A name such as ``"binomial"``, a function of `families`, or its result.
    data : DataFrame or dict, optional
        A pandas, polars or Arrow table, or a dict of columns. Rows with missing values in the model's variables are
        dropped.
    weights, offset : array_like, str or Template, optional
        One value per row, or an R expression.
    subset : array_like of bool, str or Template, optional
        A row mask, or an R expression that gives a condition or one-based indices, such as ``"-c(7, 18)"``.
    rows : array_like of int, optional
        Zero-based row indices, which may repeat. As with R's ``subset``, terms such as ``poly`` are first computed
        from all rows.
    start : array_like, optional
        The initial coefficients.
    contrasts : dict, optional
        Maps factor names to ``"contr.treatment"``, ``"contr.sum"``, ``"contr.helmert"``, ``"contr.poly"``,
        ``"contr.SAS"``, or a matrix with one row per level.
    maxit : int, default 25
        The maximum number of iterations, also in cross-validation folds.
    epsilon : float, default 1e-8
        The relative change in deviance at which iteration stops, also in cross-validation folds.
    env : mapping, optional
        Values for names in the formula. They take precedence over R's names and the calling frame's.

    Returns
    -------
    Fit
        The fitted model.

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> fit = glm("r ~ stage + xray", "binomial", load_dataset("nodal"))
    >>> fit.coefficients.round(3).to_dict()
    {'(Intercept)': -2.082, 'stage': 1.673, 'xray': 1.937}
    """
    return fit_specification(build_specification(_GLM, **locals()))


@validate_call(
    replacements=_ARGUMENT_REPLACEMENTS | {"family": "lm has no family. Call glm."},
    not_ported="method singular_ok qr tol",
)
def lm(
    formula: FormulaSource,
    data: Table | None = None,
    *,
    weights: RowArgument = None,
    subset: RowArgument = None,
    rows: ArrayLike | None = None,
    offset: RowArgument = None,
    contrasts: Contrasts | None = None,
    env: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a linear model, as R's ``lm`` does.

    Parameters
    ----------
    formula : str or Template
        An R formula, as in `glm`.
    data : DataFrame or dict, optional
        The variables, as in `glm`.
    weights, subset, rows, offset, contrasts, env : optional
        As in `glm`.

    Returns
    -------
    Fit
        The fitted model.

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> lm("log(brain) ~ log(body)", load_dataset("mammals")).coefficients.round(4).tolist()
    [2.1348, 0.7517]
    """
    return fit_specification(build_specification(_LM, **locals()))


@validate_call(replacements=_ARGUMENT_REPLACEMENTS, not_ported=_NOT_PORTED)
def glm_nb(
    formula: FormulaSource,
    data: Table | None = None,
    *,
    weights: RowArgument = None,
    subset: RowArgument = None,
    rows: ArrayLike | None = None,
    offset: RowArgument = None,
    start: ArrayLike | None = None,
    link: str = "log",
    contrasts: Contrasts | None = None,
    maxit: int | None = None,
    epsilon: float | None = None,
    env: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a negative binomial model and estimate its theta, as ``MASS::glm.nb`` does.

    Parameters
    ----------
    formula : str or Template
        An R formula, as in `glm`.
    data : DataFrame or dict, optional
        The variables, as in `glm`.
    link : str, default "log"
        The name of the link function.
    weights, subset, rows, offset, start, contrasts, maxit, epsilon, env : optional
        As in `glm`.

    Returns
    -------
    Fit
        The fitted model, with ``theta`` and ``se_theta``.

    Examples
    --------
    >>> counts = {"days": [0, 2, 11, 1, 5, 30, 3, 14], "late": [0, 0, 0, 0, 1, 1, 1, 1]}
    >>> round(glm_nb("days ~ late", counts).theta, 3)
    1.122
    """
    arguments = locals()
    defaults = Specification("glm.nb", "", {}, families.poisson(arguments.pop("link")), IrlsControl())
    return fit_specification(build_specification(defaults, **arguments))


@validate_call(
    aliases={"object": "fit", "formula_": "formula"},
    replacements=_ARGUMENT_REPLACEMENTS,
    not_ported=f"{_NOT_PORTED} evaluate",
)
def update(
    fit: Fit, formula: FormulaSource | None = None, *, env: Mapping[str, Any] | None = None, **arguments: Any
) -> Fit:
    """Refit a model with a changed formula or arguments, as R's ``update`` does.

    Parameters
    ----------
    fit : Fit
        A fit from `glm`, `lm` or `glm_nb`, which stores its data as it was when fitted.
    formula : str or Template, optional
        The new formula, in which ``.`` is the same side of the old formula. Its names are looked up now, and all
        others keep their fitted values.
    env : mapping, optional
        Values for names in the old and new terms. They take precedence over the fitted values.
    **arguments
        Any argument of the function that made ``fit``. A value of None removes the argument.

    Returns
    -------
    Fit
        The new fit.

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> cars = load_dataset("mtcars")
    >>> update(lm("mpg ~ wt * hp", cars), "log(.) ~ . - wt:hp + qsec", subset="cyl > 4").call
    'lm(formula = log(mpg) ~ wt + hp + qsec, data = cars, subset = cyl > 4)'
    """
    specification = get_specification(fit, "update")
    functions: dict[str, Callable[..., Fit]] = {"glm": glm, "lm": lm, "glm.nb": glm_nb}
    function = functions[specification.function]
    parameters = inspect.signature(function).parameters
    if unknown := [name for name in arguments if name not in parameters]:
        name = unknown[0]
        raise PybootError(
            f"This fit is from {function.__name__}, which has no argument {name!r}."
            f"{format_suggestion(name, parameters)} Its arguments are {', '.join(parameters)}."
        )
    return fit_specification(specification.update(formula, env, arguments))


def get_specification(fit: object, function: str) -> Specification:
    """Return the specification that refits ``fit``. ``function`` names the caller in the error message."""
    if not isinstance(fit, Fit) or fit._model.specification is None:
        raise PybootError(f"{function} needs a fit from pyboot_cv's glm, lm or glm_nb, but got {format_value(fit)}.")
    model = fit._model
    specification = model.get_refit_specification()
    if model.frame and specification.data is not None:
        # A copy made by pandas can still share its memory with an array of the user's, which may have been edited.
        model.frame.locate_rows(specification.data)
    return specification


def build_specification(
    defaults: Specification, formula: FormulaSource, env: Mapping[str, Any] | None, **arguments: Any
) -> Specification:
    """Return ``defaults`` with the formula, and with those of `glm`'s ``arguments`` that are not None."""
    names, (text, *values) = bind_templates(resolve_namespace(env), formula, *arguments.values())
    passed = {name: value for name, value in zip(arguments, values, strict=True) if value is not None}
    return defaults.with_arguments(passed, formula=text, names=names)


def fit_specification(specification: Specification) -> Fit:
    """Fit ``specification`` and emit R's warnings."""
    model = build_model(specification, compact=True)
    solution = model.solution
    for fit_warning in sorted(solution.fit_warnings, key=lambda fit_warning: fit_warning.name):
        warn(f"The fit {fit_warning.value}.", unlike_r=fit_warning is FitWarning.DIVERGED)
    for text in solution.family.collect_warnings(model.response, model.y, solution.mu, model.problem.weights):
        warn(text)
    return Fit(model)
