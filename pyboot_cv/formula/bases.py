"""Stateful transforms: ``poly``, ``bs``, ``ns``, ``scale`` and ``cut``.

Their columns depend on the data: ``fit_scale([1, 2, 3])`` returns ``Scaling(centers=(2,), scales=(1,))``, which maps a
new value 5 to 3. Every ``fit_`` function takes R's arguments and returns such a hashable, callable state. Equal states
give equal columns, so folds with equal states can share a design matrix.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.lapack import dgeqrf, dormqr
lazy from scipy.interpolate import BSpline

from pyboot_cv.rcompat.order_statistics import compute_quantiles
from pyboot_cv.rcompat.summation import compute_mean
from pyboot_cv.rcompat.vectors import Vector, is_all_true, make_number_labels, to_vector
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_truncated_list, format_value, validate_integer
from pyboot_cv.utils.validation import validate_boolean

# This many leading rows per degree nearly always hold enough distinct values, which avoids a full sort.
_SAMPLE_ROWS_PER_DEGREE = 8
_CUBIC_DEGREE = 3
# R's cut widens the range at both ends by its width divided by this number.
_CUT_MARGIN_PARTS = 1000
# R's cut adds digits until the labels are distinct, up to the first limit. The second limit applies to dig.lab.
_MAX_AUTOMATIC_DIGITS = 12
_MAX_DIGITS = 22

type _Knots = tuple[tuple[float, ...], tuple[float, float]]


def _validate_sorted_numbers(name: str, value: Any, allow_infinite: bool = False) -> Floats:
    vector = to_vector(value, name)
    if vector.has_levels or not (~vector.missing if allow_infinite else np.isfinite(vector.values)).all():
        raise PybootError(f"{name} must hold finite numbers, but it is {format_truncated_list(vector.to_array())}.")
    return np.sort(vector.values.ravel())


def _drop_missing(x: Floats) -> Floats:
    """Return the non-missing values of the single column ``x``, and raise if any is infinite."""
    if x.ndim > 1 and x.shape[1] > 1:
        raise PybootError(f"x must be a single column, but it has {x.shape[1]}.")
    if x.size and is_all_true(np.isfinite(x)):
        return x.ravel()
    finite_values = x[~np.isnan(x)]
    if not len(finite_values) or np.isinf(finite_values).any():
        raise PybootError("x has infinite values, or only missing values. Correct or drop those rows.")
    return finite_values


def _make_numbered_columns(columns: Floats) -> Vector:
    return Vector(columns, labels=make_number_labels(columns.shape[1]))


@dataclass(frozen=True)
class Polynomial:
    """Orthogonal polynomials, defined by the (center, norm) pairs of their three-term ``recurrence``.

    ``constant`` is the polynomial of degree 0. An empty ``recurrence`` gives raw powers.
    """

    degree: int
    recurrence: tuple[tuple[float, float], ...] = ()
    constant: float = 1.0

    def __call__(self, x: Floats) -> Vector:
        """Return the basis at ``x``, with one column per degree."""
        x = x.ravel()
        if not self.recurrence:
            return _make_numbered_columns((x ** np.arange(1.0, self.degree + 1)[:, None]).T)
        columns = np.zeros((self.degree + 2, len(x)))
        columns[1], previous_norm = self.constant, 0.0
        for k, (center, norm) in enumerate(self.recurrence):
            columns[k + 2] = ((x - center) * columns[k + 1] - previous_norm * columns[k]) / norm
            previous_norm = norm
        return _make_numbered_columns(columns[2:].T)


@dataclass(frozen=True)
class MultivariatePolynomial:
    """The products of univariate ``polynomials`` whose total degree is at most their common degree."""

    polynomials: tuple[Polynomial, ...]

    def __call__(self, x: Floats) -> Vector:
        """Return the basis at the rows of ``x``, with columns labeled by their powers."""
        variable_count, degree = len(self.polynomials), self.polynomials[0].degree
        combinations = itertools.combinations_with_replacement(range(variable_count + 1), degree)
        counts = {tuple(map(combination.count, range(variable_count))) for combination in combinations}
        powers = sorted(counts, key=lambda power: power[::-1])[1:]
        bases = [np.column_stack([np.ones(len(x)), basis(x[:, i]).values]) for i, basis in enumerate(self.polynomials)]
        columns = [np.prod([basis[:, k] for basis, k in zip(bases, power, strict=True)], axis=0) for power in powers]
        return Vector(np.array(columns).T, labels=tuple(".".join(map(str, power)) for power in powers))


def fit_poly(x: Floats, degree: Any = 1, raw: Any = False) -> Polynomial | MultivariatePolynomial:
    """Return R's ``poly`` basis for ``x``, which has one column per variable."""
    degree = validate_integer("degree", degree, 1)
    variable_count = 1 if x.ndim == 1 else x.shape[1]
    column_count = degree if degree > limits.MAX_COLUMNS else math.comb(degree + variable_count, variable_count) - 1
    limits.check_size(len(x), column_count, "This polynomial", "Lower its degree.")
    if variable_count > 1:
        return MultivariatePolynomial(tuple(_fit_univariate_polynomial(column, degree, raw) for column in x.T))
    return _fit_univariate_polynomial(x, degree, raw)


def _fit_univariate_polynomial(x: Floats, degree: int, raw: Any) -> Polynomial:
    if validate_boolean("raw", raw):
        return Polynomial(degree)
    x = _drop_missing(x)
    if (
        len(set(x[: _SAMPLE_ROWS_PER_DEGREE * degree].tolist())) <= degree
        and (distinct_count := len(np.unique(x))) <= degree
    ):
        raise PybootError(
            f"The degree is {degree}, but it must be less than the {distinct_count} distinct values of x."
        )
    constant = 1 / math.sqrt(len(x))
    previous_column, column = np.zeros(len(x)), np.full(len(x), constant)
    norm, recurrence = 0.0, []
    for _ in range(degree):
        center = float(x @ column**2)
        next_column = (x - center) * column - norm * previous_column
        norm = math.sqrt(next_column @ next_column)
        previous_column, column = column, next_column / norm
        recurrence.append((center, norm))
    return Polynomial(degree, tuple(recurrence), constant)


@dataclass(frozen=True)
class Spline:
    """A B-spline basis, extrapolated as polynomials, or a natural cubic basis, extrapolated linearly."""

    interior_knots: tuple[float, ...]
    boundary_knots: tuple[float, float]
    degree: int
    intercept: bool
    is_natural: bool = False

    def __call__(self, x: Floats) -> Vector:
        """Return the basis at ``x``."""
        low, high = self.boundary_knots
        order, x = self.degree + 1, x.ravel()
        # A knot on or beyond the boundary adds a spline that is zero throughout.
        knots = np.array([low] * order + [knot for knot in self.interior_knots if low < knot < high] + [high] * order)
        skipped_count = sum(knot <= low for knot in self.interior_knots)
        selection = np.eye(len(knots) - order, len(self.interior_knots) + order, skipped_count)
        coefficients = selection[:, not self.intercept :].copy()
        splines = BSpline.construct_fast(knots, coefficients, self.degree)
        if not self.is_natural:
            return _make_numbered_columns(splines(x))
        natural_coefficients = _project_onto_null_space(splines(np.array(self.boundary_knots), 2), coefficients)
        natural_splines = BSpline.construct_fast(knots, natural_coefficients, _CUBIC_DEGREE)
        return _make_numbered_columns(extrapolate_linearly(natural_splines, x, low, high))


def _project_onto_null_space(constraints: Floats, columns: Floats) -> Floats:
    """Return ``columns`` times an orthonormal basis of the null space of ``constraints``, computed by QR."""
    reflectors, scales, *_ = dgeqrf(constraints.T)
    rotated = dormqr("R", "N", reflectors, scales, columns, len(columns))[0]
    return np.ascontiguousarray(rotated[:, len(constraints) :])


def extrapolate_linearly(splines: Any, x: Floats, low: float, high: float) -> Floats:
    """Evaluate the scipy ``splines`` at ``x``, following their tangents outside [``low``, ``high``]."""
    clipped = np.minimum(np.maximum(x, low), high)
    values, (outside_indices,) = splines(clipped), (x != clipped).nonzero()
    if len(outside_indices):
        values[outside_indices] += ((x - clipped)[outside_indices] * splines(clipped[outside_indices], 1).T).T
    return values


def _choose_knots(x: Floats, df: Any, knots: Any, boundary: Any, base_column_count: int) -> _Knots:
    """Return the interior and boundary knots. ``base_column_count`` is the basis size without interior knots."""
    x = _drop_missing(x)
    ends = np.array([x.min(), x.max()]) if boundary is None else _validate_sorted_numbers("Boundary.knots", boundary)
    if len(ends) != 2 or ends[0] == ends[1]:
        raise PybootError("A spline needs two different boundary knots, so x must take at least two values.")
    low, high = ends.tolist()
    count = 0 if df is None else max(validate_integer("df", df, 1) - base_column_count, 0)
    column_count = base_column_count + (count if knots is None else np.size(knots))
    if column_count > limits.MAX_SPLINE_COLUMNS:
        raise PybootError(
            f"This spline would have {column_count:,} columns, but the limit is {limits.MAX_SPLINE_COLUMNS:,}. Use "
            "fewer knots."
        )
    limits.check_size(len(x), column_count, "This spline", "Use fewer knots.")
    if knots is not None or not count:
        return tuple(_validate_sorted_numbers("knots", [] if knots is None else knots).tolist()), (low, high)
    if boundary is not None and not len(x := x[(x >= low) & (x <= high)]):
        raise PybootError(f"No value of x lies between Boundary.knots, {low:g} and {high:g}. Widen the interval.")
    interior_knots = compute_quantiles(x, np.arange(1, count + 1) * (1 / (count + 1)))
    # R shifts a knot that equals a boundary knot an eighth of the way to the next one.
    for end in (low, high):
        if end in interior_knots.tolist() and len(other_knots := interior_knots[interior_knots != end]):
            interior_knots[interior_knots == end] += (other_knots[np.argmin(np.abs(other_knots - end))] - end) / 8
    return tuple(interior_knots.tolist()), (low, high)


def fit_bs(
    x: Floats, df: Any = None, knots: Any = None, degree: Any = 3, intercept: Any = False, Boundary_knots: Any = None
) -> Spline:
    """Return R's ``bs`` basis for ``x``."""
    degree, intercept = validate_integer("degree", degree, 1), validate_boolean("intercept", intercept)
    if degree > limits.MAX_SPLINE_DEGREE:
        raise PybootError(f"The degree of a spline must be {limits.MAX_SPLINE_DEGREE} at most, but it is {degree}.")
    return Spline(*_choose_knots(x, df, knots, Boundary_knots, degree + intercept), degree, intercept)


def fit_ns(x: Floats, df: Any = None, knots: Any = None, intercept: Any = False, Boundary_knots: Any = None) -> Spline:
    """Return R's ``ns`` basis for ``x``."""
    intercept = validate_boolean("intercept", intercept)
    interior_knots, (low, high) = _choose_knots(x, df, knots, Boundary_knots, 1 + intercept)
    if invalid_knots := [knot for knot in interior_knots if not low < knot < high]:
        raise PybootError(
            f"The knot {invalid_knots[0]:g} is not inside the boundary, {low:g} to {high:g}. "
            "Choose knots inside the range of x, or set Boundary.knots."
        )
    return Spline(interior_knots, (low, high), _CUBIC_DEGREE, intercept, is_natural=True)


@dataclass(frozen=True)
class Scaling:
    """The center to subtract from every column, and the scale to divide it by."""

    centers: tuple[float, ...]
    scales: tuple[float, ...]

    def __call__(self, x: Floats) -> Vector:
        """Return the centered and scaled columns of ``x``."""
        return Vector((x - self.centers) / self.scales)


def fit_scale(x: Floats, center: Any = True, scale: Any = True) -> Scaling:
    """Return the centers and scales of R's ``scale`` for the columns of ``x``."""

    def resolve_setting(name: str, value: Any, estimate: Floats, identity: float) -> Floats:
        vector = to_vector(value, name)
        if vector.kind == "logical":
            return estimate if validate_boolean(name, value) else np.full(len(estimate), identity)
        if vector.has_levels or vector.values.shape != estimate.shape:
            raise PybootError(f"{name} must be TRUE, FALSE, or one number per column, but it is {format_value(value)}.")
        return vector.values

    columns = [_drop_missing(column) for column in x.reshape(len(x), -1).T]
    centers = resolve_setting("center", center, np.array([compute_mean(column) for column in columns]), 0)
    deviations = [column - column_center for column, column_center in zip(columns, centers, strict=True)]
    variances = [(values**2).sum() / max(len(values) - 1, 1) for values in deviations]
    scales = resolve_setting("scale", scale, np.sqrt(variances), 1)
    if not scales.all():
        raise PybootError("x is constant, so it cannot be scaled. Drop the term.")
    return Scaling(tuple(centers.tolist()), tuple(scales.tolist()))


@dataclass(frozen=True)
class CutIntervals:
    """The intervals of ``cut``. If ``labels`` is None, the result is the interval number instead of a factor."""

    breaks: tuple[float, ...]
    labels: tuple[str, ...] | None
    right: bool
    include_lowest: bool
    ordered: bool

    def __call__(self, x: Floats) -> Vector:
        """Return the interval of every value of ``x``, or NA outside the breaks."""
        x, count = x.ravel(), len(self.breaks) - 1
        codes = np.searchsorted(self.breaks, x, "left" if self.right else "right") - 1.0
        if self.include_lowest:
            codes[x == self.breaks[0 if self.right else -1]] = 0 if self.right else count - 1
        codes[(codes < 0) | (codes >= count)] = np.nan
        if self.labels is None:
            return Vector(codes + 1)
        factor = Vector(codes, "ordered" if self.ordered else "factor", self.labels)
        return factor.recode_levels(list(dict.fromkeys(self.labels)))


def fit_cut(
    x: Floats,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3,
    ordered_result: Any = False,
) -> CutIntervals:
    """Return the intervals of R's ``cut`` for ``x``."""
    right, include_lowest = validate_boolean("right", right), validate_boolean("include.lowest", include_lowest)
    edges = _validate_sorted_numbers("breaks", breaks, allow_infinite=True)
    limits.check_size(1, edges[0] if len(edges) == 1 else len(edges), "This factor", "Use fewer intervals.")
    if len(edges) == 1:
        count = validate_integer("The number of intervals", np.floor(edges[0]), 2)
        edges = _compute_even_breaks(_drop_missing(x), count)
    if len(edges) < 2 or (edges[1:] == edges[:-1]).any():
        raise PybootError(
            f"breaks must be two or more different numbers, but they are {format_truncated_list(edges, 12)}."
        )
    names: tuple[str, ...] | None
    if labels is None:
        digits = min(validate_integer("dig.lab", dig_lab, 1), _MAX_DIGITS)
        names = _format_interval_labels(edges, digits, right, include_lowest)
    elif labels is False:
        names = None
    elif len(names := to_vector(labels, "labels").as_text()) != len(edges) - 1:
        raise PybootError(f"There are {len(edges) - 1} intervals but {len(names)} labels. Pass one label per interval.")
    is_ordered = validate_boolean("ordered_result", ordered_result)
    return CutIntervals(tuple(edges.tolist()), names, right, include_lowest, is_ordered)


def _compute_even_breaks(x: Floats, count: int) -> Floats:
    low, high = x.min(), x.max()
    margin = (high - low or abs(low) or 1) / _CUT_MARGIN_PARTS
    edges = np.linspace(low, high, count + 1) if high > low else np.linspace(low - margin, high + margin, count + 1)
    edges[[0, -1]] = low - margin, high + margin
    return edges


def _format_interval_labels(edges: Floats, digits: int, right: bool, include_lowest: bool) -> tuple[str, ...]:
    infinity = " Inf" if edges[0] == -np.inf else "Inf"
    for digit_count in range(digits, max(digits, _MAX_AUTOMATIC_DIGITS) + 1):
        texts = [f"{edge + 0:.{digit_count}g}".replace("-inf", "-Inf").replace("inf", infinity) for edge in edges]
        if len(set(texts)) == len(texts):
            break
    else:
        return tuple(f"Range_{i}" for i in range(1, len(edges)))
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in itertools.pairwise(texts)]
    if include_lowest:
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return tuple(names)
