"""The smoothers of ``s()`` and ``lo()`` terms.

A smoother works on the distinct values of its predictors. It takes the weighted sums of a response at those points,
and returns the nonlinear part of the smooth: the parametric columns of the model fit the polynomial part.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpbtrs
lazy from scipy.interpolate import BSpline

from pyboot_cv.formula.bases import extrapolate_linearly
from pyboot_cv.linalg.qr import factorize_qr
from pyboot_cv.models.gam.selection import split_by_selection
from pyboot_cv.models.loess.kd_tree import build_kd_tree, split_between_values
from pyboot_cv.models.loess.smoother import DistinctRows, LocalModel, LoessSmoother, build_smoother, find_distinct_rows
from pyboot_cv.models.smooth_spline.penalized_spline import SplineSolution, build_penalized_spline, compute_knot_count
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, prefix_error_message

RANK_TOLERANCE = 1e-7
MIN_SPLINE_POINTS = 4
# The gam package treats values as tied if they agree to this many significant digits.
_TIE_DIGITS = 6
# The upper end of its search for spar.
_MAX_SPAR = 2.0
# Up to this many points, a dense product with the B-splines is quicker than a sparse one.
_MAX_DENSE_POINTS = 150


type SmootherFactory = Callable[[Floats], Smoother]


def round_for_ties(values: Floats) -> Floats:
    """Round to the significant digits at which the gam package compares values."""
    magnitudes = np.floor(np.log10(np.abs(values), out=np.zeros_like(values), where=values != 0))
    exponents = _TIE_DIGITS - 1 - magnitudes
    # Positive powers of ten are exact, and negative ones are not.
    scales = 10 ** np.abs(exponents)
    return np.where(exponents < 0, np.round(values / scales) * scales, np.round(values * scales) / scales)


@dataclass(frozen=True)
class SmoothTerm(ABC):
    """A term's label, and its parametric columns in the model matrix."""

    label: str
    columns: slice

    @abstractmethod
    def prepare(self, x: Floats) -> tuple[DistinctRows, SmootherFactory]:
        """Return the distinct points in the model matrix ``x``, and a function from their weights to the smoother."""


@dataclass(frozen=True)
class SplineTerm(SmoothTerm):
    """``s(x, df, spar)``. ``spar`` applies only if ``df`` is 0."""

    df: float
    spar: float

    def prepare(self, x: Floats) -> tuple[DistinctRows, SmootherFactory]:
        """Group the rows by the rounded predictor."""
        rows = find_distinct_rows(round_for_ties(x[:, self.columns]))
        return rows, partial(SplineSmoother, self, rows.points)


@dataclass(frozen=True)
class LocalTerm(SmoothTerm):
    """``lo(..., span, degree)``. The predictors are the first ``dimension`` of its columns, and are not normalised."""

    dimension: int
    span: float
    degree: int

    def prepare(self, x: Floats) -> tuple[DistinctRows, SmootherFactory]:
        """Group the rows and build the k-d tree, which does not depend on the weights."""
        values = x[:, self.columns]
        is_univariate = self.dimension == 1
        rows = find_distinct_rows(round_for_ties(values[:, :1]) if is_univariate else values)
        # The last row of a group represents it.
        points = np.empty((len(rows.points), values.shape[1]))
        points[rows.codes] = values
        # With one predictor the span counts distinct values. Otherwise it counts rows.
        codes = np.arange(len(rows.points)) if is_univariate else rows.codes
        counted = DistinctRows(points[:, : self.dimension], codes)
        predictors = counted.points[codes]
        has_ties = not np.diff(np.sort(predictors, axis=0), axis=0).all()
        split = split_by_selection if has_ties else split_between_values
        tree = build_kd_tree(predictors, self.span, _compute_tree_capacity(len(predictors)), split)
        # Unlike loess, the package does not allow for rounding here: 90 * 0.7 counts as 62.
        model = LocalModel(self.degree, self.span, int(len(codes) * min(self.span, 1)))

        def build_local_smoother(weights: Floats) -> Smoother:
            with prefix_error_message(self.label):
                return LocalSmoother(points, build_smoother(tree, counted, weights, model))

        return rows, build_local_smoother


def _compute_tree_capacity(point_count: int) -> int:
    """Return the number of cells and vertices that the package allocates, which binds only at very small spans."""
    return int(200 + 300 * (1 - 1 / math.log(max(point_count - 200, 3))))


def _add_intercept(points: Floats) -> Floats:
    return np.column_stack([np.ones(len(points)), points])


class Smoother(ABC):
    """A term's smoother at fixed weights. A spline's ``sums`` may have a second axis, of several responses."""

    def __init__(self, points: Floats, weights: Floats) -> None:
        self.points, self.weights = points, weights
        columns = _add_intercept(points)
        self._whitener = factorize_qr(columns, weights, np.sqrt(weights), RANK_TOLERANCE).compute_whitener()
        self._basis = columns @ self._whitener
        self._projector = self._basis.T * weights

    @abstractmethod
    def _compute_full_smooth(self, sums: Floats, use_best: bool) -> Floats:
        """Return the smooth at the points, with its polynomial part."""

    @abstractmethod
    def predict(self, sums: Floats, points: Floats) -> Floats:
        """Return the nonlinear part at other points, for a response that has no polynomial part."""

    @abstractmethod
    def _compute_leverages(self, use_best: bool) -> Floats: ...

    def smooth(self, sums: Floats, use_best: bool) -> Floats:
        """Return the nonlinear part at the points. ``use_best`` selects a search's best spar instead of its last."""
        values = self._compute_full_smooth(sums, use_best)
        return values - self._basis @ (self._projector @ values)

    def compute_variances(self, use_best: bool) -> Floats:
        """Return the approximate variance of the nonlinear part at the points, for a dispersion of 1."""
        is_weighted = self.weights > 0
        per_weight = self._compute_leverages(use_best) / np.where(is_weighted, self.weights, 1)
        return is_weighted * (per_weight - (self._basis**2).sum(axis=1))


class SplineSmoother(Smoother):
    """R's search for spar ends at a value other than the best that it found, and the package uses both."""

    def __init__(self, term: SplineTerm, points: Floats, weights: Floats) -> None:
        if len(points) < MIN_SPLINE_POINTS:
            raise PybootError(
                f"{term.label} needs at least {MIN_SPLINE_POINTS} distinct values, but its predictor has "
                f"{len(points)}. Use the predictor as a linear term or a factor."
            )
        super().__init__(points, weights)
        spline = build_penalized_spline(self._rescale(points), weights, weights, _choose_knot_indices(len(points)))
        self._spline = spline
        self._splines = spline.splines.toarray() if len(points) <= _MAX_DENSE_POINTS else spline.splines
        self._transposed = self._splines.T
        spar, trial_spars = spline.search_df(term.df + 1, _MAX_SPAR) if term.df else (term.spar, [])
        self._best = spline.solve(spline.compute_lambda(spar))
        self._last = trial_spars[-1] if trial_spars else self._best

    def _rescale(self, points: Floats) -> Floats:
        lower, upper = self.points[[0, -1], 0]
        return (points[:, 0] - lower) / (upper - lower)

    def _solve(self, sums: Floats, curve: SplineSolution) -> Floats:
        return dpbtrs(curve.factor, self._transposed @ sums, lower=True)[0]

    def _compute_full_smooth(self, sums: Floats, use_best: bool) -> Floats:
        return self._splines @ self._solve(sums, self._best if use_best else self._last)

    def predict(self, sums: Floats, points: Floats) -> Floats:
        """Evaluate the spline at the last spar. It is linear beyond the data."""
        curve = BSpline.construct_fast(self._spline.knots, np.ascontiguousarray(self._solve(sums, self._last)), 3)
        return extrapolate_linearly(curve, self._rescale(points), 0, 1)

    def _compute_leverages(self, use_best: bool) -> Floats:
        return self._spline.compute_leverages(self._best if use_best else self._last)


def _choose_knot_indices(point_count: int) -> Ints:
    """Follow the rule of ``smooth.spline``, but for its rounding: in the indices, and to 99 knots at 200 points."""
    knot_count = compute_knot_count(point_count) + (point_count == 200)
    return np.arange(knot_count) * (point_count - 1) // (knot_count - 1)


class LocalSmoother(Smoother):
    """The smoother of a ``lo`` term."""

    def __init__(self, points: Floats, loess: LoessSmoother) -> None:
        super().__init__(points, loess.weights)
        self.loess = loess

    def _compute_full_smooth(self, sums: Floats, use_best: bool) -> Floats:
        return self.loess.interpolation.apply(self.loess.operator @ sums)

    def predict(self, sums: Floats, points: Floats) -> Floats:
        """Interpolate the surface. Beyond the k-d tree its outer cubics continue."""
        interpolation = self.loess.tree.build_interpolation(points[:, : self.loess.points.shape[1]])
        # Unlike a spline, loess is not symmetric, so its result can have a polynomial part that the response lacks.
        polynomial = self._whitener @ (self._projector @ self._compute_full_smooth(sums, use_best=False))
        return interpolation.apply(self.loess.operator @ sums) - _add_intercept(points) @ polynomial

    def _compute_leverages(self, use_best: bool) -> Floats:
        return self.loess.compute_leverages()
