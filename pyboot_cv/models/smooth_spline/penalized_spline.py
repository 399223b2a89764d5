"""The equations of a smoothing spline, (B'WB + lambda Omega) c = B'Wy, in time linear in the number of knots.

B holds the cubic B-splines at the distinct x, and Omega the integrals of products of their second derivatives. Only
four splines are nonzero between two knots, so both matrices are banded. A symmetric banded matrix M is held as an
array whose entry (i, d) is M[i, i + d], for d from 0 to 3. The leverages need only the same band of the inverse
(Hutchinson and de Hoog 1985).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dtbsv
from scipy.linalg.lapack import dpbsv
lazy from scipy.interpolate import BSpline
lazy from scipy.optimize import minimize_scalar
lazy from scipy.sparse import csr_array

from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError

_ORDER = 4
# The ten pairs of the four splines between two knots, and their indices in the flattened band.
_FIRST, _SECOND = np.triu_indices(_ORDER)
_PAIR_CELLS = _ORDER * _FIRST + _SECOND - _FIRST
# An entry off the diagonal also represents its transposed entry.
_SYMMETRY_WEIGHTS = np.array([1.0, 2, 2, 2])
# R's approximation of 1/3 in the integral of a product of two linear functions, as observed in its lambda.
_R_ONE_THIRD = 0.333
# R evaluates the last leverage this far left of the last x. Near interpolation that changes the search path.
_END_SHIFT = 1e-11
# The lower end and the precision of R's search for spar.
_MIN_SPAR = -1.5
_SPAR_TOLERANCE = 1e-4
# R's number of knots at these numbers of distinct x. Between them its logarithm is linear.
_DISTINCT_COUNTS = (50, 200, 800, 3200)
_KNOT_COUNTS = (50, 100, 140, 200)


def _build_recurrence_pattern() -> Floats:
    """Return the 0/1 matrix that maps a row of the Cholesky factor to the equations for the band of the inverse.

    If A = U'U has the inverse S, then US is lower triangular with the diagonal 1 / U[i, i]. Its entry (i, i + d) is the
    sum over k of U[i, i + k] S[i + k, i + d]. That makes a banded triangular system in the flattened band of S.
    """
    k, d = np.indices((_ORDER, _ORDER))
    band_offsets = _ORDER * np.minimum(k, d) + np.abs(k - d) - d
    return np.eye(band_offsets.max() + 1)[band_offsets].reshape(_ORDER, -1)


_RECURRENCE = _build_recurrence_pattern()


@dataclass(frozen=True)
class SplineSolution:
    """The solution at one lambda.

    ``factor`` is the equations' lower Cholesky factor in LAPACK's band storage. ``inverse`` is the band of their
    inverse, doubled off the diagonal.
    """

    lambda_: float
    factor: Floats
    coefficients: Floats
    inverse: Floats
    df: float


@dataclass(frozen=True)
class PenalizedSpline:
    """``splines`` is B, with ``sizes`` rows per knot interval. ``gram`` is B'WB and ``roughness`` is Omega."""

    knots: Floats
    splines: csr_array
    sizes: Ints
    weights: Floats
    gram: Floats
    roughness: Floats
    target: Floats

    @cached_property
    def trace_ratio(self) -> float:
        """R's unit of lambda, the ratio of the two traces without their ends."""
        return float(self.gram[2:-3, 0].sum() / self.roughness[2:-3, 0].sum())

    def compute_lambda(self, spar: float) -> float:
        """Convert from the scale that the help page of ``smooth.spline`` defines."""
        return self.trace_ratio * 256.0 ** (3 * spar - 1)

    def search_spar(
        self, criterion: Callable[[SplineSolution], float], max_spar: float
    ) -> tuple[float, list[SplineSolution]]:
        """Return the spar that minimises ``criterion``, and the curves that were evaluated, in order."""
        evaluated: list[SplineSolution] = []

        def evaluate(spar: float) -> float:
            evaluated.append(self.solve(self.compute_lambda(float(spar))))
            return criterion(evaluated[-1])

        with np.errstate(divide="ignore", invalid="ignore"):
            # R too searches by Brent's (1973) method, so it finds the same one of several minima.
            bounds, options = (_MIN_SPAR, max_spar), {"xatol": _SPAR_TOLERANCE}
            return minimize_scalar(evaluate, bounds=bounds, method="bounded", options=options).x, evaluated

    def search_df(self, df: float, max_spar: float) -> tuple[float, list[SplineSolution]]:
        """Search for the curve with ``df`` degrees of freedom. R adds 3, whose rounding affects its last steps."""
        return self.search_spar(lambda solution: 3 + (solution.df - df) ** 2, max_spar)

    def solve(self, lambda_: float) -> SplineSolution:
        """Solve the equations at the penalty weight ``lambda_``."""
        factor, coefficients, lapack_status = dpbsv((self.gram + lambda_ * self.roughness).T, self.target, lower=True)
        if lapack_status:
            raise PybootError(
                f"The spline's equations are singular to rounding at lambda = {lambda_:.3g}. "
                "Choose a less extreme df or spar, or round x if values nearly coincide."
            )
        system = (factor.T @ _RECURRENCE).reshape(factor.size, -1).T
        diagonal = np.zeros(factor.size)
        diagonal[::_ORDER] = 1 / factor[0]
        flat_inverse = dtbsv(len(system) - 1, system, diagonal, lower=True, trans=True)
        inverse = flat_inverse.reshape(-1, _ORDER) * _SYMMETRY_WEIGHTS
        df = float(np.vdot(inverse, self.gram) - self._compute_end_correction(inverse))
        return SplineSolution(lambda_, factor, coefficients, inverse, df)

    def compute_leverages(self, solution: SplineSolution) -> Floats:
        """Return the diagonal of the smoother matrix at the distinct x."""
        values = self.splines.data.reshape(-1, _ORDER).T
        entries = solution.inverse.ravel()[_compute_band_indices(len(self.sizes))]
        terms = (
            np.repeat(entry, self.sizes) * values[first] * values[second]
            for entry, first, second in zip(entries, _FIRST, _SECOND, strict=True)
        )
        leverages = self.weights * sum(terms)
        leverages[-1] -= self._compute_end_correction(solution.inverse)
        return leverages

    def _compute_end_correction(self, inverse: Floats) -> float:
        """Return the shift's reduction of the last leverage. Only two splines have a slope there, of opposite signs."""
        slope = 3 / (1 - self.knots[-_ORDER - 1])
        return self.weights[-1] * _END_SHIFT * slope * (2 * inverse[-1, 0] - inverse[-2, 1])


def compute_knot_count(distinct_count: int) -> int:
    """Return R's default: every distinct x below 50, and from there a number that grows sublinearly."""
    if distinct_count < _DISTINCT_COUNTS[0]:
        return distinct_count
    if distinct_count >= _DISTINCT_COUNTS[-1]:
        return int(_KNOT_COUNTS[-1] + (distinct_count - _DISTINCT_COUNTS[-1]) ** 0.2)
    return int(2 ** np.interp(distinct_count, _DISTINCT_COUNTS, np.log2(_KNOT_COUNTS)))


def build_penalized_spline(x: Floats, y: Floats, weights: Floats, knot_indices: Ints) -> PenalizedSpline:
    """Build the equations for distinct, ascending ``x`` from 0 to 1. ``knot_indices`` include both ends."""
    knots = np.concatenate([np.zeros(_ORDER - 1), x[knot_indices], np.ones(_ORDER - 1)])
    splines = BSpline.design_matrix(x, knots, _ORDER - 1, extrapolate=True)
    values = splines.data.reshape(-1, _ORDER).T.copy()
    weighted, starts = values * weights, knot_indices[:-1]
    products = [np.add.reduceat(weighted[i] * values[j], starts) for i, j in zip(_FIRST, _SECOND, strict=True)]
    target = np.bincount(splines.indices, (weighted * y).T.ravel())
    sizes = np.diff(starts, append=len(x))
    gram = _assemble_band(np.array(products))
    return PenalizedSpline(knots, splines, sizes, weights, gram, _compute_roughness_penalty(knots), target)


def _compute_band_indices(interval_count: int) -> Ints:
    """Return the index in the flattened band of every pair of splines in every interval."""
    return _PAIR_CELLS[:, None] + _ORDER * np.arange(interval_count)


def _assemble_band(products: Floats) -> Floats:
    """Sum the ten products per interval into a banded matrix."""
    interval_count = products.shape[1]
    size = _ORDER * (interval_count + _ORDER - 1)
    return np.bincount(_compute_band_indices(interval_count).ravel(), products.ravel(), size).reshape(-1, _ORDER)


def _compute_roughness_penalty(knots: Floats) -> Floats:
    """Second derivatives are linear between knots, and at a knot only three splines have one."""
    two_interval_widths = knots[4:-2] - knots[2:-4]
    before = 6 / (knots[4:-2] - knots[1:-5]) / two_interval_widths
    after = 6 / (knots[5:-1] - knots[2:-4]) / two_interval_widths
    zeros = np.zeros(len(two_interval_widths))
    second_derivatives = np.array([zeros, before, -before - after, after, zeros])
    start = second_derivatives[1:, :-1]
    rise = second_derivatives[:-1, 1:] - start
    mixed = (start[_FIRST] * rise[_SECOND] + start[_SECOND] * rise[_FIRST]) / 2
    means = start[_FIRST] * start[_SECOND] + mixed + _R_ONE_THIRD * rise[_FIRST] * rise[_SECOND]
    return _assemble_band(means * np.diff(knots[3:-3]))
