"""Predictions from a fit, with their standard errors and intervals."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import pandas as pd
import scipy

from pyboot_cv.linalg.leverage import compute_unscaled_variances
from pyboot_cv.linalg.model_matrix import Matrix, ModelMatrix, mask_rows, split_rows
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.intervals import validate_level
from pyboot_cv.models.glm.model import Model
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.data_frames import Table, as_new_rows
from pyboot_cv.utils.errors import PybootError, format_count, warn

# A new row satisfies a linear dependency if its residual is below this fraction of the terms' magnitude, as in R.
_ESTIMABILITY_RTOL = 1e-6

_link_scale_predictions: ContextVar[list[tuple[Model, Floats]] | None] = ContextVar(
    "link_scale_predictions", default=None
)


@contextmanager
def record_link_scale_predictions() -> Iterator[list[tuple[Model, Floats]]]:
    """Collect the link-scale predictions made in the block, each with its model. Callers may mistake them for means."""
    recorded: list[tuple[Model, Floats]] = []
    token = _link_scale_predictions.set(recorded)
    try:
        yield recorded
    finally:
        _link_scale_predictions.reset(token)


def predict(
    model: Model, newdata: Table | pd.Series | None, scale: str, se_fit: bool, interval: str | None, level: float
) -> pd.Series | pd.DataFrame:
    """Implement `Fit.predict`. ``scale`` is its ``type``."""
    scale = match_choice("type", scale, ("link", "response", "terms"))
    interval = match_choice("interval", "none" if interval is None else interval, ("none", "confidence", "prediction"))
    level = validate_level(level)
    if interval != "none" and not model.problem.family.is_least_squares:
        raise PybootError("Intervals are for linear models, as in R. For a glm, pass se_fit=True and use the errors.")
    is_fit_only = not se_fit and interval == "none"
    if scale == "terms" and not is_fit_only:
        raise PybootError("Standard errors and intervals of single terms are not ported. Leave them out.")

    x, offset, index, weights = model.problem.x, model.problem.offset, model.index, model.problem.weights
    if newdata is not None:
        assert model.frame is not None
        rows = as_new_rows(newdata)
        values, offset = model.frame.evaluate_new_variables(rows)
        is_missing = np.any([value.missing for value in values], axis=0)
        x = mask_rows(model.frame.design.build_compact_matrix(values, len(rows)), is_missing)
        index, weights = rows.index, np.ones(len(rows))
        _warn_if_undetermined(model, x)
        if interval == "prediction" and model.frame.weights:
            warn("The fit is weighted. As in R, these prediction intervals are for new rows of weight 1.")
    if scale == "terms":
        return pd.DataFrame(compute_terms(model, x), index)
    with np.errstate(all="ignore"):
        link = model.problem.family.link
        eta = x @ model.solution.coefficients + offset
        fit = link.inverse(eta) if scale == "response" else eta
        if scale == "link" and link.power != 1 and (recorded := _link_scale_predictions.get()) is not None:
            recorded.append((model, eta.copy()))
        if is_fit_only:
            return pd.Series(fit, index)

        dispersion = statistics.compute_dispersion(model)
        variance = dispersion * compute_unscaled_variances(x, model.solution.qr)
        columns = {"fit": fit}
        if interval != "none":
            total_variance = variance + dispersion / weights if interval == "prediction" else variance
            half_width = scipy.special.stdtrit(statistics.compute_residual_df(model), (1 + level) / 2) * np.sqrt(
                total_variance
            )
            columns |= {"lwr": fit - half_width, "upr": fit + half_width}
        if se_fit:
            columns["se_fit"] = np.sqrt(variance) * (
                np.abs(link.inverse_derivative(eta, fit)) if scale == "response" else 1
            )
    return pd.DataFrame(columns, index)


def compute_terms(model: Model, x: Matrix) -> dict[str, Floats]:
    """Return each term's part of the linear predictor. With an intercept, R centers it on the fitted rows."""
    design, coefficients, fitted_x = model.design, model.solution.coefficients, model.problem.x
    centers = np.full(len(fitted_x), design.intercept / len(fitted_x)) @ fitted_x
    return {
        label: x[:, columns] @ coefficients[columns] - centers[columns] @ coefficients[columns]
        for label, columns in zip(design.term_labels, design.term_slices, strict=True)
    }


@np.errstate(all="ignore")
def _warn_if_undetermined(model: Model, x: Matrix) -> None:
    """Warn if rows of ``x`` violate a linear dependency among the columns of the fitted rows."""
    if model.solution.rank == x.shape[1]:
        return
    null_vectors, max_values = model.column_dependencies
    count = 0
    for _, chunk in split_rows(x, len(max_values)):
        magnitudes = abs(chunk) if isinstance(chunk, ModelMatrix) else np.abs(chunk)
        tolerances = _ESTIMABILITY_RTOL * (magnitudes @ np.abs(null_vectors) + max_values)
        count += int((np.abs(chunk @ null_vectors) > tolerances).any(axis=1).sum())
    if count:
        warn(
            f"The fitted data do not determine {format_count(count, 'prediction')}. As in R, aliased columns count as "
            "zero."
        )
