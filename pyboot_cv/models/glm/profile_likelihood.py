"""Confidence limits from a glm's profile likelihood (Venables and Ripley 2002, section 8.4).

Fix one coefficient and refit the others. The signed square root of the increase in scaled deviance is approximately
standard normal, so the 95% limits are the values at which it equals -1.96 and 1.96. Like R, this module steps outward
by a fraction of the standard error and interpolates: at the 95% level, a step is about half a standard error. Where
the standard error describes the profile poorly, as for a level without events, interpolation fails, and a search finds
the limit instead.

The deviance is the unclamped one. R profiles its clamped deviance, which is flat or discontinuous in an outlier's row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.solvers.irls import compute_unclamped_deviance, fit_irls
from pyboot_cv.models.glm.solvers.problem import FitWarning, GlmProblem, GlmSolution
from pyboot_cv.rcompat.smoothers import interpolate_cubic_spline
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_truncated_list, warn

# R's grid targets the quantile of a quarter of the tail probability in five steps, and has at most nine.
_TAIL_FRACTION = 1 / 4
_PLANNED_STEPS = 5
_MAX_STEPS = 9
_SPLINE_POINTS_PER_STEP = 3
# R stops if a refit lowers the scaled deviance by more than this.
_MAX_DEVIANCE_DECREASE = 1e-3
# Interpolation is not verified if every step changes the signed root by the planned amount, within this factor.
_MAX_STEP_RATIO = 2
# A limit whose signed root is further than this from the quantile is wrong: a tail of 2.5% is then 2% or 3%.
_ROOT_TOLERANCE = 0.1
# A search ends once its step, which at first moves eta by 1 at most, has grown or shrunk by this factor.
_SEARCH_RANGE = 1e8
# Crossing that range takes about 100 trials. A search that needs many more is following rounding noise.
_MAX_TRIALS = 400
# A direction of scaled coefficients within the unit cube changes one only if it exceeds the LP's tolerance.
_LP_TOLERANCE = 1e-6


class _ProfilePoint(NamedTuple):
    """A coefficient ``value``, with the ``root`` of the scaled deviance increase and the linear predictor there."""

    value: float
    root: float
    eta: Floats
    differs_from_r: bool = False


@dataclass(frozen=True)
class _Profile:
    """The profile of the coefficient of ``column``. ``reduced_problem`` omits it, and ``deviance`` is the minimum."""

    column: Floats
    reduced_problem: GlmProblem
    estimate: _ProfilePoint
    standard_error: float
    deviance: float
    dispersion: float

    def evaluate(self, value: float, eta: Floats) -> _ProfilePoint:
        """Refit from ``eta`` with the coefficient fixed at ``value``. An invalid fit has an infinite root."""
        problem = replace(self.reduced_problem, offset=self.reduced_problem.offset + value * self.column)
        try:
            refit = fit_irls(problem, eta, max_excess=0)
        except PybootError:
            return _ProfilePoint(value, math.inf, self.estimate.eta)
        deviance = compute_unclamped_deviance(problem, refit.eta)
        deviance_increase = (deviance - self.deviance) / self.dispersion
        if deviance_increase < -_MAX_DEVIANCE_DECREASE:
            raise PybootError("Profiling found a better fit, so this one had not converged. Refit with a larger maxit.")
        is_clamped = abs(deviance - refit.deviance) / self.dispersion > _MAX_DEVIANCE_DECREASE
        differs_from_r = is_clamped or FitWarning.DIVERGED in refit.fit_warnings
        return _ProfilePoint(value, math.sqrt(max(deviance_increase, 0)), refit.eta, differs_from_r)

    def trace_side(self, side: int, max_root: float) -> list[_ProfilePoint]:
        """Return R's grid points on one ``side`` (-1 or 1) of the estimate, until the root exceeds ``max_root``."""
        points, step = [self.estimate], side * self.standard_error * max_root / _PLANNED_STEPS
        while len(points) <= _MAX_STEPS and points[-1].root < max_root:
            points.append(self.evaluate(self.estimate.value + len(points) * step, points[-1].eta))
        return points

    def solve_limit(self, side: int, quantile: float) -> float:
        """Return the value on ``side`` at which the root equals ``quantile``, searching outward from the estimate.

        A distant refit can stall above its minimum. So an overshooting step is halved, and not used as a bracket.
        """
        if self.is_unbounded(side):
            return side * math.inf
        unit = min(self.standard_error, 1 / float(np.abs(self.column).max()))
        inner_point, step, growth = self.estimate, 1.0, 2
        for _ in range(_MAX_TRIALS):
            trial = self.evaluate(inner_point.value + side * step * unit, inner_point.eta)
            if trial.root > quantile:
                step, growth = step / 2, 1
            else:
                inner_point, step, growth = trial, step * growth, 2
            if not 1 / _SEARCH_RANGE < step < _SEARCH_RANGE:
                return inner_point.value if step < 1 else side * math.inf
        return math.nan

    def is_unbounded(self, side: int) -> bool:
        """Return whether separation leaves the coefficient unbounded on ``side`` (Albert and Anderson 1984).

        That requires a direction that changes eta only in rows whose response has an infinite link, and toward it.
        """
        has_weight = self.reduced_problem.weights > 0
        x = np.column_stack([side * self.column, self.reduced_problem.x])[has_weight]
        x /= np.abs(x).max(axis=0)
        targets = self.reduced_problem.family.link.link(self.reduced_problem.y[has_weight])
        is_infinite = np.isinf(targets)
        inequalities, equalities = -np.sign(targets[is_infinite, None]) * x[is_infinite], x[~is_infinite]
        objective = np.eye(x.shape[1])[0]
        result = scipy.optimize.linprog(
            -objective, inequalities, np.zeros(len(inequalities)), equalities, np.zeros(len(equalities)), bounds=(-1, 1)
        )
        return bool(result.success and result.x[0] > _LP_TOLERANCE)


def _find_minimum(model: Model) -> GlmSolution:
    """Return the fit, or the minimum of the deviance if the fit is R's and was kept although slightly above that."""
    solution = model.solution
    if FitWarning.DIVERGED in solution.fit_warnings:
        return solution
    refit = fit_irls(replace(model.problem, family=solution.family), max_excess=0)
    return refit if FitWarning.DIVERGED in refit.fit_warnings else solution


def _build_profile(model: Model, minimum: GlmSolution, column: int, standard_error: float) -> _Profile:
    problem, kept = model.problem, model.solution.qr.kept_columns
    family = minimum.family.get_objective_family()
    reduced_problem = replace(problem, x=problem.x[:, kept[kept != column]], family=family, start=None)
    deviance = compute_unclamped_deviance(reduced_problem, minimum.eta)
    estimate = _ProfilePoint(minimum.coefficients[column], 0, minimum.eta, minimum is not model.solution)
    values = problem.x[:, column : column + 1] @ np.ones(1)
    return _Profile(values, reduced_problem, estimate, standard_error, deviance, statistics.compute_dispersion(model))


def _interpolate_limits(below: list[_ProfilePoint], above: list[_ProfilePoint], quantile: float) -> Floats:
    """Return R's two interpolated limits, with NaN for a limit outside the grid."""
    points = np.array([(p.value, -p.root) for p in below[:0:-1]] + [(p.value, p.root) for p in above])
    if not np.isfinite(points).all():
        return np.full(2, np.nan)
    values, roots = points.T
    grid = np.linspace(values[0], values[-1], _SPLINE_POINTS_PER_STEP * len(values))
    curve = interpolate_cubic_spline(values, roots, grid)
    order = np.argsort(curve)
    return np.interp([-quantile, quantile], curve[order], grid[order], np.nan, np.nan)


@np.errstate(all="ignore")
def _compute_limits(profile: _Profile, quantile: float, max_root: float) -> tuple[Floats, bool]:
    """Return the two limits, and whether they equal R's."""
    traces = [profile.trace_side(side, max_root) for side in (-1, 1)]
    limits = _interpolate_limits(traces[0], traces[1], quantile)
    matches_r = not any(point.differs_from_r for trace in traces for point in trace)
    step_ratios = (
        np.concatenate([np.diff([point.root for point in trace]) for trace in traces]) * _PLANNED_STEPS / max_root
    )
    if np.isfinite(limits).all() and step_ratios.min() > 1 / _MAX_STEP_RATIO and step_ratios.max() < _MAX_STEP_RATIO:
        return limits, matches_r
    for end, side in enumerate((-1, 1)):
        is_on_side = side * (limits[end] - profile.estimate.value) > 0
        if not is_on_side or abs(profile.evaluate(limits[end], profile.estimate.eta).root - quantile) > _ROOT_TOLERANCE:
            limits[end], matches_r = profile.solve_limit(side, quantile), False
    return limits, matches_r


def compute_profile_limits(model: Model, columns: Sequence[int], standard_errors: Floats, level: float) -> Floats:
    """Return the lower and upper limits of the estimable ``columns``, in an array with one row per column."""
    quantile, target_probability = scipy.special.ndtri((1 + level) / 2), 1 - (1 - level) * _TAIL_FRACTION / 2
    # R uses a t quantile for glm.nb too, although it scales by a dispersion of 1.
    estimates_dispersion = model.solution.family.estimates_dispersion
    max_root = (
        scipy.special.stdtrit(statistics.compute_residual_df(model), target_probability)
        if estimates_dispersion
        else scipy.special.ndtri(target_probability)
    )
    minimum = _find_minimum(model)
    limits, differing_names = np.empty((len(columns), 2)), []
    for row, (column, standard_error) in enumerate(zip(columns, standard_errors, strict=True)):
        limits[row], matches_r = _compute_limits(
            _build_profile(model, minimum, column, standard_error), quantile, max_root
        )
        if not matches_r:
            differing_names.append(model.design.column_names[column])
    if differing_names:
        warn(
            f"The profile of {format_truncated_list(differing_names)} is too far from a parabola for R's steps, "
            "or has an outlier whose fitted value R clamps, so R gives NA or other limits. These are the exact "
            "profile limits. An infinite one means that the data do not bound it."
        )
    return limits
