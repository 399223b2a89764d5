"""Predictions from a gam, and its terms' contributions with their standard errors."""

import numpy as np
import pandas as pd

from pyboot_cv.models.gam.backfitting import AdditiveSolution
from pyboot_cv.models.gam.smoothers import LocalSmoother
from pyboot_cv.models.gam.summary import compute_dispersion
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.prediction import compute_terms
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.data_frames import Table, as_new_rows
from pyboot_cv.utils.errors import format_count, warn


def predict_new_rows(
    model: Model, solution: AdditiveSolution, newdata: Table | pd.Series, scale: str
) -> pd.Series | pd.DataFrame:
    """Predict ``newdata`` on the link, response or terms ``scale``, and warn if a ``lo`` term extrapolates."""
    assert model.frame is not None
    rows = as_new_rows(newdata)
    x, offset = model.frame.evaluate_new_data(rows)
    is_complete = np.isfinite(x).all(axis=1)
    nonlinear = {}
    for smooth in solution.smooths:
        nonlinear[smooth.term.label] = values = np.full(len(x), np.nan)
        if is_complete.any():
            values[is_complete] = solution.predict_nonlinear(smooth, x[is_complete])
        if isinstance(smooth.smoother, LocalSmoother):
            lower, upper = smooth.smoother.loess.tree.bounds[0]
            points = x[:, smooth.term.columns][:, : len(lower)]
            if count := int(((points < lower) | (points > upper)).any(axis=1).sum()):
                warn(f"{smooth.term.label} is extrapolated by a cubic for {format_count(count, 'row')}, as in R.")
    if scale == "terms":
        terms = compute_terms(model, x)
        return pd.DataFrame({label: values + nonlinear.get(label, 0) for label, values in terms.items()}, rows.index)
    eta = sum(nonlinear.values(), x @ solution.coefficients + offset)
    with np.errstate(all="ignore"):
        return pd.Series(solution.family.link.inverse(eta) if scale == "response" else eta, rows.index)


def predict_fitted_rows(model: Model, solution: AdditiveSolution, scale: str, se_fit: bool) -> pd.Series | pd.DataFrame:
    """Return the fitted values on the link, response or terms ``scale``, with standard errors if ``se_fit``."""
    if scale == "terms":
        terms, errors = compute_fitted_terms(model)
        return pd.concat({"fit": terms, "se_fit": errors}, axis=1) if se_fit else terms
    fit = solution.mu if scale == "response" else solution.eta
    if not se_fit:
        return pd.Series(fit, model.index, copy=True)
    parametric = ((model.problem.x @ solution.qr.compute_whitener()) ** 2).sum(axis=1)
    variances = sum((smooth.variances[smooth.rows.codes] for smooth in solution.smooths), parametric)
    slopes = np.abs(solution.family.link.inverse_derivative(solution.eta, solution.mu)) if scale == "response" else 1
    return pd.DataFrame(
        {"fit": fit, "se_fit": slopes * _compute_square_root(compute_dispersion(model, solution) * variances)},
        model.index,
    )


def compute_fitted_terms(model: Model) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each term's centred contribution in the fitted rows, and its standard errors, for a gam or a glm."""
    design, solution, x = model.design, model.solution, model.problem.x
    centred, whitener = x - x.mean(axis=0) * design.intercept, solution.qr.compute_whitener()
    terms = compute_terms(model, x)
    variances = {
        label: ((centred[:, columns] @ whitener[columns]) ** 2).sum(axis=1)
        for label, columns in zip(design.term_labels, design.term_slices, strict=True)
    }
    dispersion = statistics.compute_dispersion(model)
    if isinstance(solution, AdditiveSolution):
        dispersion = compute_dispersion(model, solution)
        for smooth in solution.smooths:
            terms[smooth.term.label] += smooth.values[smooth.rows.codes]
            variances[smooth.term.label] += smooth.variances[smooth.rows.codes]
    errors = {label: _compute_square_root(dispersion * values) for label, values in variances.items()}
    return pd.DataFrame(terms, model.index), pd.DataFrame(errors, model.index)


@np.errstate(invalid="ignore")
def _compute_square_root(variances: Floats) -> Floats:
    """Return NaN, as R does, where the approximate variance of a ``lo`` term is negative."""
    return np.sqrt(variances)
