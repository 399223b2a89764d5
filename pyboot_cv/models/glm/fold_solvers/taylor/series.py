"""Sums over all rows for many folds, by a Taylor series whose moments are computed once for all of them.

A fold's delta shifts row j's linear predictor by ``u[j] = delta @ z[:, j]``. If a function of that row is about
``sum(c[k, j] * u[j]**k)``, its sum over the rows is a polynomial in delta. The quadratic term, for example, is

    sum(c[2, j] * u[j]**2) = delta' M delta,    M = z diag(c[2]) z'.

M costs one pass over the rows, and then each fold costs p**2 and not n p. The coefficients c come from interpolating
the function over the row's *radius*, which is its largest u within the trust region, so no link needs its derivatives.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from pyboot_cv.models.glm.fold_solvers.basis import Basis, Indexer, RowIndexer, compute_column_norms, take_columns
from pyboot_cv.models.glm.fold_solvers.monomials import evaluate_in_blocks, make_row_blocks
from pyboot_cv.utils.arrays import Floats, Ints, Mask

# A function of row indices, their linear predictors, and theta or the dispersion if the folds differ in it.
RowFunction = Callable[[RowIndexer, Floats, Any], Floats]

# Derivatives come from points within this fraction of a row's radius. Closer points would amplify rounding error.
_STENCIL_RADIUS = 1 / 16
# The remainder at this norm covers the truncation error of those derivatives, so smaller norms are raised to it.
_MIN_DELTA_NORM = _STENCIL_RADIUS / 2
# A polynomial whose last two terms exceed this fraction of the others has not begun to converge.
_MAX_TAIL_FRACTION = 1 / 4
# The stencil can amplify the rounding error of a constant function to terms of this fraction of its value.
_STENCIL_ROUNDING_ERROR = 1e-6
# The variance of each axis of the trust region is at least these fractions of the median and of the maximum.
_MIN_VARIANCE_TO_MEDIAN, _MIN_VARIANCE_TO_MAX = 0.1, 1e-6
# This radius is negligible, but its sixth power does not underflow.
_MIN_RADIUS = 1e-38
# The error of interpolating in a parameter, relative to a sum's variation with it: four digits below the tolerance.
_INTERPOLATION_ERROR = 1e-12


@dataclass(frozen=True, eq=False)
class TrustRegion:
    """The ellipsoid ``norm(root @ delta) <= 1``, in which each row's u is at most its entry in ``row_radii``."""

    root: Floats
    row_radii: Floats

    def compute_norms(self, deltas: Floats) -> Floats:
        """Return the norm of each delta, which is 1 on the boundary."""
        return compute_column_norms(deltas, self.root)

    def scale(self, factor: float) -> TrustRegion:
        """Return the region enlarged by ``factor``."""
        return TrustRegion(self.root / factor, self.row_radii * factor)


def build_trust_region(basis: Basis, delta_arrays: Iterable[Floats]) -> TrustRegion:
    """Build a region in the Mahalanobis norm of the deltas. Any norm gives valid bounds, and this one tight ones."""
    starting_root = np.linalg.cholesky(basis.starting_information).T
    scatter = np.sum([deltas @ deltas.T for deltas in delta_arrays], axis=0)
    variances, axes = np.linalg.eigh(starting_root @ scatter @ starting_root.T)
    median_variance, max_variance = variances[len(variances) // 2], variances[-1]
    min_variance = max(_MIN_VARIANCE_TO_MEDIAN * median_variance, _MIN_VARIANCE_TO_MAX * max_variance, _MIN_RADIUS)
    root = (axes / np.sqrt(np.maximum(variances, min_variance))).T @ starting_root
    return TrustRegion(root, np.maximum(compute_column_norms(basis.z, np.linalg.inv(root).T), _MIN_RADIUS))


class CoefficientDeltas(NamedTuple):
    """The folds' deltas, their ``norms`` in a `TrustRegion`, and each one's theta or dispersion if they differ."""

    values: Floats
    norms: Floats
    parameter: Floats | None = None

    def take(self, indexer: Indexer) -> CoefficientDeltas:
        """Return the folds that ``indexer`` selects."""
        return CoefficientDeltas._make(None if array is None else take_columns(array, indexer) for array in self)


def floor_norms(delta_norms: Floats) -> Floats:
    """Raise ``delta_norms`` to the minimum for which the remainder bounds hold."""
    return np.maximum(delta_norms, _MIN_DELTA_NORM)


def compute_remainder_fraction(order: int, delta_norms: Floats, rms_shifts: Floats) -> Floats:
    """Return each fold's remainder relative to that on the boundary. ``rms_shifts`` is the RMS of its u / radius."""
    return rms_shifts * (rms_shifts * floor_norms(delta_norms) ** (order - 1) + _MIN_DELTA_NORM**order)


@dataclass(frozen=True)
class ChebyshevNodes:
    """Chebyshev interpolation in the logarithm of a parameter that differs between folds: theta or the dispersion."""

    center: float
    half_width: float
    count: int

    @property
    def values(self) -> Floats:
        """The parameter at each node, with shape (count, 1, 1)."""
        return np.exp(self.center + self.half_width * chebpts1(self.count))[:, None, None]

    def covers(self, parameters: Floats) -> bool:
        """Return whether all ``parameters`` are within the nodes' range."""
        return bool((np.abs(np.log(parameters) - self.center) <= self.half_width).all())

    def compute_distances(self, parameters: Floats, origin: float) -> Floats:
        """Return each parameter's distance from ``origin``, relative to that of the farther end of the range."""
        return np.abs(np.log(parameters / origin)) / (self.half_width + abs(self.center - math.log(origin)))

    def compute_weights(self, parameters: Floats) -> Floats:
        """Return the interpolation weights, of shape (count, folds). They are NaN outside the nodes' range."""
        points, degree = (np.log(parameters) - self.center) / self.half_width, self.count - 1
        vandermonde = chebvander(np.where(np.abs(points) <= 1, points, np.nan), degree)
        return np.linalg.inv(chebvander(chebpts1(self.count), degree)).T @ vandermonde.T


def build_chebyshev_nodes(parameters: Floats, range_factor: float = 1.0) -> ChebyshevNodes:
    """Build nodes that span ``range_factor`` times the range of ``log(parameters)``."""
    low, high = math.log(parameters.min()), math.log(parameters.max())
    half_width = range_factor * (high - low) / 2 + _INTERPOLATION_ERROR**0.5
    # The terms are analytic while the logarithm's imaginary part is below pi, which sets the rate of convergence.
    count = np.ceil(-np.log(_INTERPOLATION_ERROR) / np.arcsinh(np.pi / half_width))
    return ChebyshevNodes((low + high) / 2, half_width, int(count))


def interpolate_nodes(node_values: Floats, nodes: ChebyshevNodes | None, parameters: Floats | None) -> Floats:
    """Interpolate ``node_values`` along its first axis, at each fold's parameter. A single node serves all folds."""
    if nodes is None or parameters is None or len(node_values) == 1:
        return node_values[0]
    return np.einsum("m...f,mf->...f", node_values, nodes.compute_weights(parameters))


@cache
def _build_stencil(degree: int) -> tuple[Floats, Floats]:
    """Return points around 0 and at -1 and 1, and the matrix that maps values there to polynomial coefficients."""
    points = np.append(np.linspace(-_STENCIL_RADIUS, _STENCIL_RADIUS, degree - 1), [-1, 1])
    return points[:, None], np.linalg.inv(np.vander(points, increasing=True))


@dataclass(frozen=True, eq=False)
class TaylorExpansion:
    """The expansion of ``function`` about ``eta``, as a polynomial in u / radius for each row.

    Polynomials have shape (components, degree + 1, rows), with one component for each output at each node.
    """

    basis: Basis
    function: RowFunction
    eta: Floats
    trust_region: TrustRegion
    nodes: ChebyshevNodes | None = None
    _polynomials_by_degree: dict[int, Floats] = field(default_factory=dict)

    def fit_polynomials(self, rows: slice, degree: int) -> Floats:
        """Return the interpolating polynomials of ``rows``. ``degree`` must be even."""
        points, to_coefficients = _build_stencil(degree)
        eta = self.eta[rows] + points * self.trust_region.row_radii[rows]
        values = self.function(rows, eta, None if self.nodes is None else self.nodes.values).reshape(-1, *eta.shape)
        center = values[:, degree // 2 - 1]
        coefficients = to_coefficients @ (values - center[:, None])
        coefficients[:, 0] = center
        return coefficients

    def get_polynomials(self, order: int) -> Floats:
        """Return the cached polynomials of all rows, for a series of ``order``."""
        # Two more powers measure the remainder, and a symmetric stencil gives an even degree.
        degree = order + 2 + order % 2
        if degree not in self._polynomials_by_degree:
            self._polynomials_by_degree[degree] = evaluate_in_blocks(
                lambda rows: self.fit_polynomials(rows, degree), len(self.eta), 6 * degree
            )
        return self._polynomials_by_degree[degree]

    def rescale_to_eta(self, polynomials: Floats, exact_rows: Ints) -> Floats:
        """Convert ``polynomials`` to powers of u itself, and set those of ``exact_rows`` to 0."""
        coefficients = polynomials.copy()
        for power in range(1, coefficients.shape[1]):
            coefficients[:, power:] /= self.trust_region.row_radii
        coefficients[..., exact_rows] = 0
        return coefficients


def _compute_max_weighted_sum(factors: Floats, polynomials: Floats) -> Floats:
    """Return each row's maximum over the components of ``factors @ abs(coefficients)``."""
    component_count, term_count, n = polynomials.shape
    width = 2 * component_count * term_count
    return evaluate_in_blocks(lambda rows: (factors @ np.abs(polynomials[..., rows])).max(axis=0), n, width)


def compute_remainder_bounds(polynomials: Floats, order: int) -> Floats:
    """Return a bound on each row's error at its radius, if ``polynomials`` are truncated after ``order``."""
    tail = polynomials[:, order + 1 :]
    return _compute_max_weighted_sum(np.ones(tail.shape[1]), tail)


def find_unresolved_rows(polynomials: Floats) -> Mask:
    """Mark the rows whose function varies too fast over their radius for the polynomial to converge."""
    factors = np.array([-_STENCIL_ROUNDING_ERROR, *[-_MAX_TAIL_FRACTION] * (polynomials.shape[1] - 3), 1, 1])
    return _compute_max_weighted_sum(factors, polynomials) > 0


class MomentSeries:
    """For each component m, the sum of ``z[:, j] * coefficients[m, k, j] * u[j]**k`` over the powers k and rows j."""

    def __init__(self, basis: Basis, coefficients: Floats) -> None:
        component_count, self._degree = len(coefficients), coefficients.shape[1] - 1
        self._monomials, self._shape = basis.monomials, (component_count, len(basis.z), -1)
        self._constant = (coefficients[:, 0] @ basis.z.T).reshape(-1, 1)
        output_count = len(self._constant)
        self._moments = [np.zeros((output_count, self._monomials.count_terms(k + 1))) for k in range(self._degree)]
        self._block_width = 2 * self._monomials.count_terms(self._degree) + 2 * output_count
        for rows in make_row_blocks(len(basis.y) if self._degree else 0, self._block_width):
            z = basis.z[:, rows]
            for k, products in enumerate(self._monomials.evaluate(z, self._degree)):
                weighted = coefficients[:, k + 1, None, rows] * z
                self._moments[k] += weighted.reshape(output_count, -1) @ products.T
        for k, moments in enumerate(self._moments):
            moments *= self._monomials.get_table(k + 1).multiplicity

    def __call__(self, deltas: Floats, directions: Floats | None = None) -> Floats:
        """Return the sums, of shape (components, p, folds), or their derivatives along each fold's direction."""

        def evaluate_block(block: slice) -> Floats:
            if directions is None:
                sums = self._constant
                terms = self._monomials.evaluate(deltas[:, block], self._degree)
            else:
                sums = 0 * self._constant
                terms = self._monomials.evaluate_derivatives(deltas[:, block], directions[:, block], self._degree)
            for moments, products in zip(self._moments, terms, strict=True):
                sums = sums + moments @ products
            return sums

        if not self._degree:
            return self._constant.reshape(self._shape)
        return evaluate_in_blocks(evaluate_block, deltas.shape[1], self._block_width).reshape(self._shape)
