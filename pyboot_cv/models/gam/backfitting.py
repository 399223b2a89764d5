"""Local scoring and backfitting (Hastie and Tibshirani 1990, *Generalized Additive Models*, chapters 4 and 6).

Local scoring is IRLS in which each weighted regression is an additive model. That model is fitted in sweeps: all
parametric columns by least squares, then each smooth term to its partial residuals. R stops both loops before they
converge, so this follows its iteration instead of solving for the fixed point.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyboot_cv.linalg.qr import factorize_qr
from pyboot_cv.models.gam.smoothers import (
    RANK_TOLERANCE,
    LocalSmoother,
    Smoother,
    SmoothTerm,
    SplineTerm,
    round_for_ties,
)
from pyboot_cv.models.glm.solvers.irls import compute_convergence_threshold
from pyboot_cv.models.glm.solvers.problem import FitWarning, GlmProblem, GlmSolution, IrlsControl
from pyboot_cv.models.loess.smoother import DistinctRows
from pyboot_cv.protocols.fold_solver import FoldWarning
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError

# The defaults of ``gam.control``, for local scoring and for backfitting.
DEFAULT_CONTROL = IrlsControl(maxit=30, epsilon=1e-7)
BACKFITTING_UNCONVERGED = FoldWarning("did not converge within bf_maxit sweeps, so the last one is used, as in R")


@dataclass(eq=False)
class FittedSmooth:
    """A smooth term in a fit. ``values`` is its nonlinear part at the distinct points."""

    term: SmoothTerm
    rows: DistinctRows
    smoother: Smoother
    values: Floats
    used_best_spar: bool = False

    @cached_property
    def variances(self) -> Floats:
        """The variance of the nonlinear part at the distinct points, for a dispersion of 1."""
        return self.smoother.compute_variances(self.used_best_spar)

    @property
    def df(self) -> float:
        """The nonlinear degrees of freedom: the smoother's trace less that of its polynomial part."""
        return float(self.smoother.weights @ self.variances)


@dataclass(eq=False, kw_only=True)
class AdditiveSolution(GlmSolution):
    """``working_residuals`` belong to the last weighted regression."""

    smooths: list[FittedSmooth]
    working_residuals: Floats
    backfitting_converged: bool

    @property
    def rank(self) -> Any:
        """The model's degrees of freedom, which include the fractional ones of the smooth terms."""
        return len(self.qr.kept_columns) + sum(smooth.df for smooth in self.smooths)

    @property
    def residual_mean_square(self) -> float:
        """The weighted sum of squared working residuals per residual degree of freedom."""
        residual_df = np.count_nonzero(self.working_weights) - self.rank
        return float(self.working_weights @ self.working_residuals**2 / residual_df) if residual_df > 0 else math.nan

    def list_warnings(self) -> list[FoldWarning]:
        """Return the warnings about convergence and about the ``lo`` terms."""
        warnings = [FoldWarning(warning.value) for warning in self.fit_warnings]
        if not self.backfitting_converged:
            warnings.append(BACKFITTING_UNCONVERGED)
        for smooth in self.smooths:
            if isinstance(smooth.smoother, LocalSmoother):
                warnings += [FoldWarning(text, True) for text in smooth.smoother.loess.list_warnings()]
        return warnings

    def predict_nonlinear(self, smooth: FittedSmooth, x: Floats) -> Floats:
        """Return a term's nonlinear part for a new model matrix. R smooths the partial residuals once more."""
        residual_sums = smooth.rows.sum_by_point(self.working_weights * self.working_residuals)
        sums = smooth.smoother.weights * smooth.values + residual_sums
        return smooth.smoother.predict(sums, x[:, smooth.term.columns])

    def predict_link(self, x: Floats) -> Floats:
        """Return the additive predictor, without the offset, for a new model matrix."""
        return sum((self.predict_nonlinear(smooth, x) for smooth in self.smooths), x @ self.coefficients)


@np.errstate(all="ignore")
def fit_additive_model(problem: GlmProblem, terms: Sequence[SmoothTerm], control: IrlsControl) -> AdditiveSolution:
    """Fit by local scoring under ``problem.control``, with backfitting under ``control``."""
    family, y = problem.family, problem.y
    eta = problem.compute_starting_eta()
    mu = family.link.inverse(eta)
    deviance = float(problem.weights @ family.unit_deviance(y, mu))
    prepared = [term.prepare(problem.x) for term in terms]
    groups = [rows for rows, _ in prepared]
    x = round_spline_columns(problem.x, terms)
    values: list[Floats] = [np.zeros(len(rows.points)) for rows in groups]
    fit_warnings = frozenset({FitWarning.UNCONVERGED})
    for iteration in range(1, problem.control.maxit + 1):
        slope = family.link.inverse_derivative(eta, mu)
        response = eta - problem.offset + (y - mu) / slope
        if iteration == 1 or not family.is_least_squares:
            weights = problem.weights * (slope * slope / family.variance(mu))
            if not np.isfinite(weights @ response):
                raise _build_range_error(problem)
            factored = factorize_qr(x, response, np.sqrt(weights), RANK_TOLERANCE)
            whitener = factored.compute_whitener()
            basis = x @ whitener
            smoothers = [build_smoother(rows.sum_by_point(weights)) for rows, build_smoother in prepared]
        smooths = list(map(FittedSmooth, terms, groups, smoothers, values, strict=True))
        effects, residuals, has_converged = _backfit(basis, response, weights, smooths, control)
        values = [smooth.values for smooth in smooths]
        eta = response - residuals + problem.offset
        mu = family.link.inverse(eta)
        previous, deviance = deviance, float(problem.weights @ family.unit_deviance(y, mu))
        if not (math.isfinite(deviance) and family.is_valid_fit(eta, mu)):
            raise _build_range_error(problem)
        if abs(previous - deviance) < compute_convergence_threshold(previous, problem.control):
            fit_warnings = frozenset()
            break
    factored.effects = effects
    return AdditiveSolution(
        *(family, whitener @ effects, factored, weights, eta, mu, deviance, iteration, fit_warnings),
        smooths=smooths,
        working_residuals=residuals,
        backfitting_converged=has_converged,
    )


def round_spline_columns(x: Floats, terms: Sequence[SmoothTerm]) -> Floats:
    """Return the model matrix as R fits it. Without ``lo`` terms, the linear part of ``s`` has rounded values too."""
    x = x.copy(order="K")
    if has_only_splines(terms):
        for term in terms:
            x[:, term.columns] = round_for_ties(x[:, term.columns])
    return x


def has_only_splines(terms: Iterable[SmoothTerm]) -> bool:
    """Return whether there is no ``lo`` term, in which case R uses its compiled backfitting for splines."""
    return all(isinstance(term, SplineTerm) for term in terms)


def _build_range_error(problem: GlmProblem) -> PybootError:
    return PybootError(
        f"Local scoring left the range of {problem.family!r}. Use the family's default link, or fewer degrees of "
        "freedom in the smooth terms."
    )


def _backfit(
    basis: Floats, response: Floats, weights: Floats, smooths: list[FittedSmooth], control: IrlsControl
) -> tuple[Floats, Floats, bool]:
    """Update ``smooths``, and return the coefficients of the orthonormal ``basis``, the residuals and convergence."""
    only_splines = has_only_splines(smooth.term for smooth in smooths)
    nonlinear = sum((smooth.values[smooth.rows.codes] for smooth in smooths), np.zeros(len(response)))
    total_weight = weights.sum()
    for sweep in range(control.maxit):
        effects = (weights * (response - nonlinear)) @ basis
        target = response - basis @ effects
        change = 0.0
        for smooth in smooths:
            smoother = smooth.smoother
            # With a lo term in the model, R searches for spar in every sweep.
            smooth.used_best_spar = only_splines and sweep > 0
            sums = smooth.rows.sum_by_point(weights * (target - nonlinear)) + smoother.weights * smooth.values
            step = smoother.smooth(sums, smooth.used_best_spar) - smooth.values
            smooth.values = smooth.values + step
            nonlinear += step[smooth.rows.codes]
            change += float(smoother.weights @ step**2)
        if has_converged := bool(is_sweep_converged(change / total_weight, weights @ nonlinear**2, control)):
            break
    return effects, target - nonlinear, has_converged


def is_sweep_converged(mean_squared_change: Any, nonlinear_sum_of_squares: Any, control: IrlsControl) -> Any:
    """Apply R's stopping rule for backfitting, to one fit or elementwise to several."""
    return mean_squared_change <= control.epsilon**2 * nonlinear_sum_of_squares
