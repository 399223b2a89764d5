"""Choice among the three solvers that follow the full fit's path, and acceptance of their folds."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pyboot_cv.costs.cost import Cost
from pyboot_cv.models.glm.fold_solvers.basis import FoldFits
from pyboot_cv.models.glm.fold_solvers.downdates import HeldOutRows
from pyboot_cv.models.glm.fold_solvers.taylor.free_theta import fit_with_theta
from pyboot_cv.models.glm.fold_solvers.taylor.full_fit_iterations import IrlsIteration
from pyboot_cv.models.glm.fold_solvers.taylor.one_step import fit_by_one_step, is_one_step_promising
from pyboot_cv.models.glm.fold_solvers.taylor.path import build_irls_path, run_full_fit
from pyboot_cv.models.glm.fold_solvers.taylor.precision import (
    compute_error_ratios,
    compute_eta_tolerances,
    compute_fold_tolerances,
    compute_full_data_tolerance,
    select_verified_folds,
)
from pyboot_cv.models.glm.fold_solvers.taylor.warm_start import fit_from_warm_start, should_warm_start
from pyboot_cv.models.glm.solvers.problem import GlmSolution


def generate_path_solvers(
    held_out: HeldOutRows, solution: GlmSolution, cost: Cost
) -> Iterator[Callable[[HeldOutRows], FoldFits | None]]:
    """Yield the solvers to try in turn. Each returns the folds that it fits to within the tolerance."""
    with np.errstate(all="ignore"):
        if (iterations := run_full_fit(held_out.basis)) is None:
            return
        max_error = compute_full_data_tolerance(held_out.basis, iterations[-1].whitener)
    arguments = iterations, cost, max_error
    # The first-order solvers need Newton's method on a smooth deviance.
    is_smooth = not any(len(iteration.flat_rows) for iteration in iterations)
    if held_out.is_leave_one_out and held_out.basis.family.has_canonical_cumulants and is_smooth:
        if len(iterations) > 1 and is_one_step_promising(iterations[-1]):
            yield partial(_solve_by_one_step, *arguments)
        elif should_warm_start(held_out, iterations):
            # The folds that this rejects have deltas too large for a series.
            yield partial(_solve_from_warm_start, *arguments)
            return
    yield partial(_solve_by_series, *arguments, solution)


@np.errstate(all="ignore")
def _solve_by_one_step(
    iterations: list[IrlsIteration], cost: Cost, max_error: float, held_out: HeldOutRows
) -> FoldFits | None:
    if (fits := fit_by_one_step(held_out, iterations)) is None:
        return None
    get_tolerances = partial(compute_eta_tolerances, held_out.basis, cost)
    error_ratios = compute_error_ratios(held_out, fits, get_tolerances, iterations[-1].next_eta)
    return fits.select((error_ratios <= 1) & (fits.error_bounds <= max_error))


@np.errstate(all="ignore")
def _solve_from_warm_start(
    iterations: list[IrlsIteration], cost: Cost, max_error: float, held_out: HeldOutRows
) -> FoldFits | None:
    fits, eta_errors = fit_from_warm_start(held_out, iterations)
    get_tolerances = partial(compute_eta_tolerances, held_out.basis, cost, is_absolute=True)
    error_ratios = compute_error_ratios(held_out, fits, get_tolerances, iterations[-1].next_eta, eta_errors)
    # The adjusted value uses only the mean over folds of the cost on all rows, so max_error limits the mean error.
    order = np.argsort(np.where(error_ratios <= 1, fits.error_bounds, np.inf))
    running_means = fits.error_bounds[order].cumsum() / np.arange(1, len(order) + 1)
    error_ratios[order[~(running_means <= max_error)]] = np.inf
    return select_verified_folds(held_out, fits, get_tolerances, error_ratios)


@np.errstate(all="ignore")
def _solve_by_series(
    iterations: list[IrlsIteration], cost: Cost, max_error: float, solution: GlmSolution, held_out: HeldOutRows
) -> FoldFits | None:
    if (path := build_irls_path(held_out, iterations)) is None:
        return None
    last = path.last_iteration
    tolerances = compute_fold_tolerances(held_out, cost, last.row_norms).clip(max=max_error)
    fits = path.fit_folds(tolerances)
    if fits is not None and solution.theta is not None:
        fits = fit_with_theta(path, fits, tolerances, solution.theta.standard_error)
    if fits is None or not (fits.error_bounds <= max_error).any():
        return None
    fits = fits.select(fits.error_bounds <= max_error)._replace(row_norms=last.row_norms)
    held_out, final_eta = held_out.select_folds(fits.folds), last.next_eta if solution.theta is None else solution.eta
    get_tolerances = partial(compute_eta_tolerances, held_out.basis, cost)
    error_ratios = compute_error_ratios(held_out, fits, get_tolerances, final_eta)
    return select_verified_folds(held_out, fits, get_tolerances, error_ratios)
