"""The fit of ``stats::smooth.spline``: a penalized cubic spline with R's choice of knots and smoothing parameter."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from scipy.interpolate import BSpline

from pyboot_cv.formula.bases import extrapolate_linearly
from pyboot_cv.models.smooth_spline.penalized_spline import (
    PenalizedSpline,
    SplineSolution,
    build_penalized_spline,
    compute_knot_count,
)
from pyboot_cv.rcompat.order_statistics import compute_quantiles
from pyboot_cv.rcompat.printing import Printout, format_number
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils.arrays import Floats, Ints, make_read_only_view
from pyboot_cv.utils.data_frames import check_alignment
from pyboot_cv.utils.errors import PybootError, warn
from pyboot_cv.utils.validation import validate_boolean, validate_call, validate_finite_number, validate_size

_MAX_SPAR = 1.5
# R merges values of x if they share a bin of this width, in interquartile ranges.
_BIN_WIDTH = 1e-6
_MIN_DISTINCT_VALUES = 4
# With fewer residual degrees of freedom than this, a score is nearly 0 / 0, and rounding can redirect the search.
_MIN_RESIDUAL_DF = 1e-4
# A larger relative difference between the requested and the fitted df causes a warning.
_DF_WARNING_RTOL = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class SmoothSpline(Printout):
    """A fit of `smooth_spline`.

    Attributes
    ----------
    x, y : ndarray
        The distinct values of the predictor, and the curve at them.
    df, spar, lambda_, cv_crit : float
        The equivalent degrees of freedom, the smoothing parameter on both of R's scales, and the validation score.

    Examples
    --------
    >>> smooth_spline([1, 1, 2, 3, 4], [0, 2, 2, 3, 4], spar=1).y.round(3).tolist()
    [1.0, 2.0, 3.0, 4.0]
    """

    x: Floats
    y: Floats
    df: float
    spar: float
    lambda_: float
    cv_crit: float
    _curve: BSpline

    @validate_call(replacements={"newdata": "Pass the new values as x."})
    def predict(self, x: ArrayLike | None = None, deriv: int = 0) -> Floats:
        """Evaluate the spline or a derivative. The spline is linear outside the range of the data.

        Parameters
        ----------
        x : array_like, optional
            The evaluation points. The default is the distinct fitted values of ``x``.
        deriv : {0, 1, 2}, default 0
            The order of the derivative.

        Returns
        -------
        ndarray
            One value per point.

        Examples
        --------
        >>> smooth_spline([1, 2, 3, 4], [2, 4, 6, 8], spar=1).predict([10], deriv=1).round(3).tolist()
        [2.0]
        """
        low, high = self.x[[0, -1]]
        values = self.x if x is None else to_vector(x, "x").as_numbers("x").ravel()
        scaled = (values - low) / (high - low)
        order = validate_size("deriv", deriv, 0, 2)
        if order == 0:
            return extrapolate_linearly(self._curve, scaled, 0, 1)
        derivative = self._curve(np.clip(scaled, 0, 1), order) / (high - low) ** order
        return derivative if order == 1 else np.where((scaled < 0) | (scaled > 1), 0, derivative)

    def __str__(self) -> str:
        return (
            f"Smoothing Parameter  spar= {format_number(self.spar)}  lambda= {format_number(self.lambda_)}\n"
            f"Equivalent Degrees of Freedom (Df): {format_number(self.df)}"
        )


@dataclass(frozen=True)
class _GroupedData:
    """The rows sorted by x, and the groups of rows with equal x."""

    row_y: Floats
    row_weights: Floats
    sizes: Ints
    x: Floats
    means: Floats
    weights: Floats
    within_sum_of_squares: float
    """The weighted sum of squares about the group means."""


@validate_call(aliases={"lambda": "lambda_"}, not_ported="df_offset penalty control_spar tol keep_data keep_stuff")
def smooth_spline(
    x: ArrayLike,
    y: ArrayLike,
    df: float | None = None,
    *,
    w: ArrayLike | None = None,
    spar: float | None = None,
    lambda_: float | None = None,
    cv: bool = False,
    all_knots: bool = False,
    nknots: int | None = None,
) -> SmoothSpline:
    """Fit a cubic smoothing spline, as R's ``smooth.spline`` does.

    At most one of ``df``, ``spar`` and ``lambda_`` sets the smoothness. By default cross-validation chooses it.

    Parameters
    ----------
    x, y : array_like
        The predictor and the response.
    df : float, optional
        The equivalent degrees of freedom.
    w : array_like, optional
        One weight per row.
    spar : float, optional
        R's scale-free smoothing parameter, typically between 0 and 1.
    lambda_ : float, optional
        The weight of the roughness penalty.
    cv : bool, default False
        Whether the search and ``cv_crit`` use leave-one-out instead of generalized cross-validation.
    all_knots : bool, default False
        Whether every distinct ``x`` is a knot, as it always is by default if there are fewer than 50.
    nknots : int, optional
        The number of knots.

    Returns
    -------
    SmoothSpline
        The fitted spline.

    Examples
    --------
    >>> curve = smooth_spline([1, 2, 3, 4, 5, 6], [1, 4, 9, 16, 25, 36], df=4)
    >>> round(curve.df, 2), curve.predict([3.5]).round(1).tolist()
    (4.0, [12.3])
    """
    data = _group_by_x(*_validate_inputs(x, y, w))
    cv = validate_boolean("cv", cv)
    _check_smoothness(df, spar, lambda_, len(data.x))
    scaled = (data.x - data.x[0]) / (data.x[-1] - data.x[0])
    knot_count = _choose_knot_count(len(scaled), validate_boolean("all_knots", all_knots), nknots)
    knot_indices = np.linspace(1, len(scaled), knot_count).astype(int) - 1
    spline = build_penalized_spline(scaled, data.means, data.weights, knot_indices)

    if lambda_ is not None:
        spar, solution = math.nan, spline.solve(lambda_)
    elif spar is not None:
        solution = spline.solve(spline.compute_lambda(spar))
    else:
        spar, solution = _choose_smoothness(spline, data, df, cv)
    if df is not None and abs(solution.df - df) > _DF_WARNING_RTOL * df:
        warn(f"df={df} is not attainable, so the spline has {solution.df:.4g} degrees of freedom, as in R.")

    with np.errstate(divide="ignore", invalid="ignore"):
        score = (
            _compute_row_press(spline, data, solution) if cv else _compute_gcv(spline, data, solution, len(data.row_y))
        )
    return SmoothSpline(
        x=make_read_only_view(data.x),
        y=make_read_only_view(spline.splines @ solution.coefficients),
        df=solution.df,
        spar=float(spar),
        lambda_=float(solution.lambda_),
        cv_crit=score,
        _curve=BSpline.construct_fast(spline.knots, solution.coefficients, 3),
    )


def _validate_inputs(x: Any, y: Any, w: Any) -> tuple[Floats, Floats, Floats]:
    """Return ``x``, ``y`` and ``w`` as arrays. As in R, the positive weights are scaled to a mean of 1."""
    if isinstance(x, pd.Series | pd.DataFrame):
        check_alignment("y", y, x.index)
        check_alignment("w", w, x.index)
    x, y = to_vector(x, "x").as_numbers("x"), to_vector(y, "y").as_numbers("y")
    x, y = (values[:, 0] if values.shape[1:] == (1,) else values for values in (x, y))
    if x.ndim != 1 or x.shape != y.shape or len(x) < _MIN_DISTINCT_VALUES or not np.isfinite([x, y]).all():
        raise PybootError(
            "x and y must be finite numbers, in single columns of equal length, at least 4. Drop incomplete rows."
        )
    if w is None:
        return x, y, np.ones(len(x))
    w = to_vector(w, "w").as_numbers("w")
    if w.shape != x.shape or not (np.isfinite(w) & (w >= 0)).all() or len(np.unique(x[w > 0])) < 2:
        raise PybootError(
            f"w must hold a finite weight, 0 or more, for each of the {len(x):,} rows, "
            "and be above 0 at two values of x or more."
        )
    return x, y, w * np.count_nonzero(w) / w.sum()


def _group_by_x(x: Floats, y: Floats, w: Floats) -> _GroupedData:
    order, center = np.argsort(x), x.mean()
    x, y, w = x[order], y[order], w[order]
    lower, upper = compute_quantiles(x, np.array([0.25, 0.75]))
    if lower == upper:
        raise PybootError("x has one value in over half of its rows, too few distinct values for a smoothing spline.")
    bins = np.round((x - center) / (_BIN_WIDTH * (upper - lower)))
    edges = np.flatnonzero(np.concatenate([[True], bins[1:] != bins[:-1], [True]]))
    starts, sizes = edges[:-1], np.diff(edges)
    if len(starts) < _MIN_DISTINCT_VALUES:
        raise PybootError(f"A smoothing spline needs 4 distinct values of x, but there are {len(starts)}.")
    weights = np.add.reduceat(w, starts)
    means = np.add.reduceat(w * y, starts) / np.where(weights > 0, weights, 1)
    within_sum_of_squares = float(w @ (y - np.repeat(means, sizes)) ** 2)
    return _GroupedData(y, w, sizes, x[starts], means, weights, within_sum_of_squares)


def _check_smoothness(df: Any, spar: Any, lambda_: Any, distinct_count: int) -> None:
    passed_names = [name for name, value in (("df", df), ("spar", spar), ("lambda_", lambda_)) if value is not None]
    if len(passed_names) > 1:
        raise PybootError(f"{' and '.join(passed_names)} conflict, since both set the smoothness. Pass only one.")
    if df is not None:
        rule = f"above 1 and at most {distinct_count:,}, the number of distinct x"
        validate_finite_number("df", df, rule, lambda value: 1 < value <= distinct_count)
    if spar is not None:
        rule = "above -2 and at most 2, beyond which rounding decides the curve"
        validate_finite_number("spar", spar, rule, lambda value: -2 < value <= 2)
    if lambda_ is not None:
        validate_finite_number("lambda_", lambda_, "a finite number above 0", lambda value: value > 0)


def _choose_knot_count(distinct_count: int, all_knots: bool, nknots: int | None) -> int:
    if nknots is not None:
        if all_knots:
            raise PybootError("all_knots and nknots conflict, since both set the number of knots. Pass only one.")
        return validate_size("nknots", nknots, _MIN_DISTINCT_VALUES, distinct_count)
    return distinct_count if all_knots else compute_knot_count(distinct_count)


def _choose_smoothness(
    spline: PenalizedSpline, data: _GroupedData, df: float | None, cv: bool
) -> tuple[float, SplineSolution]:
    """Return spar and the curve. R reports the best spar that it found, and keeps the last curve that it evaluated."""
    if df is not None:
        spar, evaluated = spline.search_df(df, _MAX_SPAR)
        return spar, evaluated[-1]
    if cv and len(data.x) < len(data.row_y):
        warn("x has repeated values, so cv=True leaves out all rows of a value together, as in R. cv=False does not.")
    total_weight = float(data.weights.sum())
    spar, evaluated = spline.search_spar(
        lambda solution: (
            _compute_group_press(spline, data, solution) if cv else _compute_gcv(spline, data, solution, total_weight)
        ),
        _MAX_SPAR,
    )
    # With repeated x, the generalized score has residual degrees of freedom even at interpolation.
    max_df = len(data.x) if cv else total_weight
    if any(max_df - solution.df < _MIN_RESIDUAL_DF for solution in evaluated):
        warn(
            "Cross-validation approached a curve through every point. There the search depends on rounding, so "
            "the curve can change with the data's last digits, in R too, and need not be R's. Pass df or spar."
        )
    return spar, evaluated[-1]


def _compute_gcv(spline: PenalizedSpline, data: _GroupedData, solution: SplineSolution, row_count: float) -> float:
    """Return the generalized cross-validation score (Craven and Wahba 1979), with leverages of df / row_count."""
    residuals = data.means - spline.splines @ solution.coefficients
    rss = data.within_sum_of_squares + data.weights @ residuals**2
    return float(rss / data.weights.sum() / (1 - solution.df / row_count) ** 2)


def _compute_group_press(spline: PenalizedSpline, data: _GroupedData, solution: SplineSolution) -> float:
    """Return the sum of squared errors of leave-one-group-out validation, which R minimizes."""
    errors = (data.means - spline.splines @ solution.coefficients) / (1 - spline.compute_leverages(solution))
    return float(data.within_sum_of_squares + data.weights @ errors**2)


def _compute_row_press(spline: PenalizedSpline, data: _GroupedData, solution: SplineSolution) -> float:
    """Return the mean squared error of leave-one-out validation, which R reports."""
    leverage_per_weight = spline.compute_leverages(solution) / np.where(data.weights > 0, data.weights, 1)
    leverages = data.row_weights * np.repeat(leverage_per_weight, data.sizes)
    residuals = data.row_y - np.repeat(spline.splines @ solution.coefficients, data.sizes)
    return float(np.average((residuals / (1 - leverages)) ** 2, weights=data.row_weights))
