"""``loess``: from R's arguments to a fit."""

from collections.abc import Mapping
from copy import replace
from typing import Any

from numpy.typing import ArrayLike

from pyboot_cv.formula.calls import format_call
from pyboot_cv.formula.design_cache import build_design
from pyboot_cv.formula.frame import ModelFrame, RowArgument, build_model_frame
from pyboot_cv.formula.names import FormulaSource, resolve_namespace
from pyboot_cv.formula.predictors import PredictorMatrix
from pyboot_cv.formula.weights import compute_prior_weights, get_numeric_column
from pyboot_cv.models.loess.fit import Loess
from pyboot_cv.models.loess.smoother import validate_span
from pyboot_cv.models.loess.surface import LoessSettings, LoessSurface
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError, warn
from pyboot_cv.utils.validation import validate_boolean, validate_call, validate_size

_MAX_PREDICTORS = 4


@validate_call(
    not_ported="na_action model enp_target parametric drop_square family method control surface statistics "
    "trace_hat cell iterations"
)
def loess(
    formula: FormulaSource,
    data: Table | None = None,
    span: float | None = None,
    degree: int | None = None,
    *,
    weights: RowArgument = None,
    subset: RowArgument = None,
    rows: ArrayLike | None = None,
    normalize: bool | None = None,
    env: Mapping[str, Any] | None = None,
) -> Loess:
    """Fit a local polynomial regression as R's ``loess`` does.

    Parameters
    ----------
    formula : str
        A numeric response, and one to four numeric predictors.
    data, weights, subset, rows, env
        As in `glm`.
    span : float, default 0.75
        The fraction of the rows in each neighbourhood. Above 1, the neighbourhoods extend beyond the data.
    degree : {1, 2}, default 2
        The degree of the local polynomials.
    normalize : bool, default True
        Whether to divide several predictors by their trimmed standard deviations.

    Returns
    -------
    Loess

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> fit = loess("wage ~ age", load_dataset("Wage"), span=0.5)
    >>> round(fit.enp, 2)
    7.13
    """
    settings = LoessSettings(
        0.75 if span is None else validate_span(span),
        2 if degree is None else validate_size("degree", degree, 1, 2),
        normalize is None or validate_boolean("normalize", normalize),
    )
    frame = build_model_frame(formula, data, resolve_namespace(env), weights=weights, subset=subset, rows=rows)
    predictors, y = _build_predictors(frame), get_numeric_column(frame.response)
    surface = LoessSurface(predictors.x, y, compute_prior_weights(frame, None), settings)
    for text in surface.smoother.list_warnings():
        warn(f"The fit {text}.", unlike_r=True)

    arguments = {"data": data, "weights": weights, "subset": subset, "rows": rows}
    arguments |= {"span": span, "degree": degree, "normalize": normalize}
    return Loess(predictors, surface, format_call("loess", arguments, ("formula", frame.formula.text)))


def _build_predictors(frame: ModelFrame) -> PredictorMatrix:
    """Return the formula's variables as columns. As in R, ``a * b`` means ``a + b``: a surface has interactions."""
    variables = frame.design.variables
    if names := [variable.name for variable in variables if variable.value.kind not in ("numeric", "logical")]:
        raise PybootError(f"The predictors of loess must be numeric, but {names[0]} is not. Use gam with lo() terms.")
    if frame.offsets:
        raise PybootError("loess takes no offset. Subtract it from the response, as in I(y - z) ~ x.")
    additive_formula = replace(
        frame.formula, terms=[frozenset([index]) for index in range(len(variables))], intercept=True
    )
    design = build_design(additive_formula, frame.design.n, variables)
    predictors = PredictorMatrix.from_frame(replace(frame, design=design))
    if not 1 <= (count := len(predictors.names)) <= _MAX_PREDICTORS:
        raise PybootError(f"loess takes 1 to {_MAX_PREDICTORS} predictors, but the formula has {count}.")
    return predictors
