"""``glmnet``: from R's arguments to a fit."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from pyboot_cv.formula.calls import format_call
from pyboot_cv.formula.contrast_arguments import Contrasts
from pyboot_cv.formula.frame import RowArgument
from pyboot_cv.formula.names import FormulaSource
from pyboot_cv.formula.predictors import PredictorMatrix
from pyboot_cv.models.glmnet.arguments import build_glmnet_model
from pyboot_cv.models.glmnet.fit import GlmnetFit
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.validation import validate_call

ARGUMENT_ALIASES = {"formula": "x", "lambda": "lambda_"}
_INSTEAD = {
    "control": "Pass thresh= and maxit= themselves.",
    "exclude": "Give those columns an infinite penalty_factor.",
    "type_gaussian": "Leave it out: it changes only the speed.",
}
_NOT_PORTED = "dfmax pmax lower_limits upper_limits type_logistic type_multinomial standardize_response relax trace_it"


@validate_call(aliases=ARGUMENT_ALIASES, replacements=_INSTEAD, not_ported=_NOT_PORTED)
def glmnet(
    x: FormulaSource | Table | ArrayLike,
    y: Table | ArrayLike | None = None,
    family: str = "gaussian",
    *,
    data: Table | None = None,
    weights: RowArgument = None,
    offset: RowArgument = None,
    subset: RowArgument = None,
    rows: ArrayLike | None = None,
    contrasts: Contrasts | None = None,
    alpha: float = 1,
    nlambda: int = 100,
    lambda_min_ratio: float | None = None,
    lambda_: ArrayLike | None = None,
    standardize: bool = True,
    intercept: bool | None = None,
    thresh: float = 1e-7,
    penalty_factor: ArrayLike | Mapping[str, float] | None = None,
    maxit: int = 100_000,
    env: Mapping[str, Any] | None = None,
) -> GlmnetFit:
    """Fit the path of a ridge, lasso or elastic-net regression, as R's ``glmnet`` does.

    Parameters
    ----------
    x
        A numeric table or matrix without an intercept column, or a formula, whose model matrix is then used.
    y
        The response of a matrix ``x``. A binomial one has two classes, of which the second is the event, or two
        columns of counts, of which the second counts the events. A formula's ``cbind`` has the events first.
    family
        ``"gaussian"``, ``"binomial"`` or ``"poisson"``.
    data, weights, offset, subset, rows, contrasts, env
        As in `glm`. A formula drops incomplete rows, and a matrix must have none.
    alpha
        The lasso's fraction of the penalty: 1 is the lasso, and 0 is ridge regression.
    nlambda, lambda_min_ratio
        The maximum length of the automatic sequence of lambdas, and its last value over its first. The ratio
        defaults to 1e-4, or to 0.01 with fewer rows than columns.
    lambda_
        Lambdas to fit in place of the automatic sequence.
    standardize
        Whether the penalty applies to standardized columns. Coefficients are always on the scale of ``x``.
    intercept
        Whether to fit an intercept. By default there is one, unless the formula removes it.
    thresh, maxit
        The convergence threshold of coordinate descent, and the maximum number of its passes over the whole path.
    penalty_factor
        A multiple of lambda for each column, or a dict of those that differ from 1. 0 leaves a column unpenalized,
        and infinity excludes it.

    Returns
    -------
    GlmnetFit

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> fit = glmnet("Salary ~ .", data=load_dataset("Hitters"))
    >>> fit.coef(s=200).round(3).loc[lambda coefficients: coefficients != 0].to_dict()
    {'(Intercept)': 477.943, 'CRuns': 0.034, 'CRBI': 0.139}
    """
    row_arguments = {"weights": weights, "offset": offset, "subset": subset, "rows": rows, "contrasts": contrasts}
    options = {
        "alpha": alpha,
        "nlambda": nlambda,
        "lambda_min_ratio": lambda_min_ratio,
        "lambda_": lambda_,
        "standardize": standardize,
        "intercept": intercept,
        "thresh": thresh,
        "penalty_factor": penalty_factor,
        "maxit": maxit,
    }
    model = build_glmnet_model(x, y, family, data, env, row_arguments, **options)
    arguments = {"family": None if family == "gaussian" else family} | row_arguments | options
    call = format_glmnet_call("glmnet", model.predictors, x, y if data is None else data, arguments)
    return GlmnetFit(model, model.problem.fit_path(), call)


def format_glmnet_call(function: str, predictors: PredictorMatrix, x: Any, y: Any, arguments: Mapping[str, Any]) -> str:
    """Return R's text of the call, without arguments at their defaults. With a formula, ``y`` is the data."""
    defaults = glmnet.__wrapped__.__kwdefaults__  # type: ignore[attr-defined]
    passed_arguments = {
        name: value
        for name, value in arguments.items()
        if not (isinstance(value, int | float) and value == defaults.get(name))
    }
    if predictors.is_from_formula:
        return format_call(function, {"data": y} | passed_arguments, ("formula", predictors.frame.formula.text))
    return format_call(function, {"x": x, "y": y} | passed_arguments)
