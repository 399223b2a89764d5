"""Acceptance of approximate folds: the tolerance of each prediction, and a run-time check against exact fits."""

from collections.abc import Callable

import numpy as np

from pyboot_cv.costs.built_in import RowMeanCost
from pyboot_cv.costs.cost import Cost
from pyboot_cv.costs.rounding import build_rounding_tolerance
from pyboot_cv.models.glm.fold_solvers.basis import (
    ROUNDING_TOLERANCE,
    TOLERANCE,
    Basis,
    FoldFits,
    RowIndexer,
    compute_column_norms,
)
from pyboot_cv.models.glm.fold_solvers.batched_irls import fit_batched_irls
from pyboot_cv.models.glm.fold_solvers.downdates import HeldOutRows
from pyboot_cv.utils.arrays import Floats

# A prediction below this, and below this fraction of the mean absolute residual, only reflects where R stopped.
_NEGLIGIBLE_PREDICTION = 1e-4
# Errors within TOLERANCE of this fraction of max(|r|, mean |r|) keep the mean of r**2 within TOLERANCE too.
_RESIDUAL_FRACTION = 0.4
# A later ``result.score`` is likely to use a cutoff that is a multiple of 1 / _CUTOFF_GRID_SIZE.
_CUTOFF_GRID_SIZE = 100


# Takes row indices and their linear predictors, as `compute_eta_tolerances` does.
type ToleranceFunction = Callable[[RowIndexer, Floats], Floats]


def compute_eta_tolerances(
    basis: Basis, cost: Cost, rows: RowIndexer, eta: Floats, is_absolute: bool = False
) -> Floats:
    """Return the tolerance of the linear predictors ``eta`` of ``rows``.

    With ``is_absolute``, a probability's tolerance does not shrink as it approaches its own response of 0 or 1.
    """
    family, (low, high) = basis.family, basis.family.mean_bounds
    mu, mean_residual = family.link.inverse(eta), np.abs(basis.y - family.link.inverse(basis.eta)).mean()
    # The tolerance is relative to the prediction, to its distance from the edge of the range, and to its residual.
    residuals = np.abs(basis.y[rows] - mu).clip(mean_residual)
    scales: Floats = abs(mu).clip(max=mu - low).clip(max=high - mu)
    if is_absolute and family.is_binary:
        scales = np.select([basis.y[rows] == 0, basis.y[rows] == 1], [1 - mu, mu], scales)
    scales = scales.clip(max=_RESIDUAL_FRACTION * residuals)
    tolerances: Floats = TOLERANCE * scales.clip(_NEGLIGIBLE_PREDICTION * min(float(mean_residual), 1.0))
    if not isinstance(cost, RowMeanCost) and cost.trace is None:
        # This cost may be discontinuous anywhere, so errors must be within the margin to which its inputs are snapped.
        margins = build_rounding_tolerance(basis.y, family).compute_margin(mu)
        tolerances = margins.clip(_NEGLIGIBLE_PREDICTION * tolerances, tolerances)
    return tolerances / np.abs(family.link.inverse_derivative(eta, mu))


def compute_full_data_tolerance(basis: Basis, whitener: Floats) -> float:
    """Return the error norm that changes the mean squared error on all rows by TOLERANCE / 2, to first order."""
    mu = basis.family.link.inverse(basis.eta)
    residuals = basis.y - mu
    gradient = whitener @ (basis.z @ (2 * residuals * basis.family.link.inverse_derivative(basis.eta, mu)))
    return float(TOLERANCE / 2 * (residuals @ residuals) / np.linalg.norm(gradient))


def compute_fold_tolerances(held_out: HeldOutRows, cost: Cost, row_norms: Floats) -> Floats:
    """Return each fold's target error norm: the minimum over its held-out rows and the median row."""
    basis, tolerances = held_out.basis, np.zeros(held_out.partition.count)
    row_tolerances = compute_eta_tolerances(basis, cost, slice(None), basis.eta) / row_norms
    min_tolerances = held_out.reduce_by_fold(row_tolerances[held_out.rows], np.minimum)
    tolerances[held_out.folds] = np.minimum(min_tolerances, np.median(row_tolerances))
    return tolerances


def compute_error_ratios(
    held_out: HeldOutRows,
    fits: FoldFits,
    get_tolerances: ToleranceFunction,
    final_eta: Floats,
    eta_errors: Floats | None = None,
) -> Floats:
    """Return each fold's maximum ratio of a held-out row's error to its tolerance.

    ``eta_errors`` defaults to the bounds in ``fits``. ``final_eta`` is the path's last iterate. Its difference from the
    full fit is rounding, and is added to the errors.
    """
    assert fits.row_norms is not None
    basis, rows, inverse_link = held_out.basis, held_out.rows, held_out.basis.family.link.inverse
    if eta_errors is None:
        eta_errors = held_out.repeat_by_row(fits.error_bounds) * fits.row_norms[rows]
    eta, eta_errors = held_out.compute_eta(fits.deltas), eta_errors + np.abs(final_eta - basis.eta)[rows]
    error_ratios = eta_errors / get_tolerances(rows, eta)
    if basis.family.is_binary:
        low, high = (np.floor(_CUTOFF_GRID_SIZE * inverse_link(eta + sign * eta_errors)) for sign in (-1, 1))
        error_ratios[low != high] = np.inf
    return held_out.reduce_by_fold(error_ratios, np.maximum)


def select_verified_folds(
    held_out: HeldOutRows, fits: FoldFits, get_tolerances: ToleranceFunction, error_ratios: Floats
) -> FoldFits | None:
    """Return the folds whose ``error_ratios`` are at most 1, or None if an exact fit of the worst refutes its bound."""
    is_accepted, delta_norms = error_ratios <= 1, compute_column_norms(fits.deltas)
    while is_accepted.any():
        worst = np.unique([np.where(is_accepted, values, -1).argmax() for values in (error_ratios, delta_norms)])
        exact_fits = fit_batched_irls(held_out[worst], allow_deviance_increase=True)
        is_solved = np.isin(fits.folds[worst], exact_fits.folds)
        # A fold that only the refit can solve cannot serve as a check, and falls back to the refit.
        is_accepted[worst[~is_solved]] = False
        if is_solved.any():
            checked = worst[is_solved]
            is_verified = _matches_exact_fit(
                held_out[checked], fits.deltas[:, checked], exact_fits.deltas, get_tolerances
            )
            return fits.select(is_accepted) if is_verified else None
    return None


def _matches_exact_fit(
    held_out: HeldOutRows, deltas: Floats, exact_deltas: Floats, get_tolerances: ToleranceFunction
) -> bool:
    basis, exact_eta = held_out.basis, held_out.compute_eta(exact_deltas)
    tolerances = get_tolerances(held_out.rows, exact_eta)
    tolerances += ROUNDING_TOLERANCE * np.abs(exact_eta - basis.eta[held_out.rows])
    return bool((np.abs(held_out.compute_eta(deltas) - exact_eta) <= tolerances).all())
