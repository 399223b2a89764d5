"""A loess surface fitted to arrays: the normalisation of the predictors, prediction and the residual scale."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyboot_cv.models.loess.degrees_of_freedom import approximate_deltas
from pyboot_cv.models.loess.kd_tree import build_kd_tree
from pyboot_cv.models.loess.smoother import LocalModel, build_local_operator, build_smoother, find_distinct_rows
from pyboot_cv.utils.arrays import Floats, make_chunk_slices
from pyboot_cv.utils.errors import PybootError

# R normalises by the standard deviation without this fraction of the values at each end.
_TRIMMED_FRACTION = 0.1
# R allocates as many cells and vertices as there are rows, and at least this many.
_MIN_CAPACITY = 200
# R adds this before truncating n * span, so that 0.29 * 100 counts as 29.
_SPAN_ROUNDING = 1e-5


@dataclass(frozen=True)
class LoessSettings:
    """The validated arguments of `loess`."""

    span: float
    degree: int
    normalize: bool


class LoessSurface:
    """The fit of ``y`` on the columns of ``x``."""

    def __init__(self, x: Floats, y: Floats, weights: Floats, settings: LoessSettings) -> None:
        dimension = x.shape[1]
        self.x, self.y, self.weights, self.settings = x, y, weights, settings
        self.divisor = _compute_trimmed_deviations(x) if settings.normalize and dimension > 1 else np.ones(dimension)
        scaled = x / self.divisor
        self.rows = find_distinct_rows(scaled)
        tree = build_kd_tree(scaled, settings.span, max(len(x), _MIN_CAPACITY))
        neighbour_count = min(int(len(x) * settings.span + _SPAN_ROUNDING), len(x))
        self._local_model = LocalModel(settings.degree, settings.span, neighbour_count)
        self.smoother = build_smoother(tree, self.rows, self.rows.sum_by_point(weights), self._local_model)
        self._sums = self.rows.sum_by_point(weights * y)
        self.coefficients = self.smoother.operator @ self._sums

    @cached_property
    def fitted_values(self) -> Floats:
        """The surface at the fitted rows."""
        return self.smoother.interpolation.apply(self.coefficients)[self.rows.codes]

    @cached_property
    def trace(self) -> float:
        """The trace of the smoother matrix."""
        return float(self.smoother.compute_leverages().sum())

    @cached_property
    def deltas(self) -> tuple[float, float]:
        """R's ``one.delta`` and ``two.delta``."""
        return approximate_deltas(self.trace, len(self.x), len(self.divisor), self.settings.degree)

    @cached_property
    def residual_scale(self) -> float:
        """The residual standard error, R's ``s``."""
        sum_of_squares = self.weights @ (self.y - self.fitted_values) ** 2
        return math.sqrt(sum_of_squares / self.deltas[0]) if self.deltas[0] > 0 else math.nan

    def predict(self, x: Floats, se: bool = False) -> Floats:
        """Return a column of predictions, and with ``se`` one of standard errors. Outside the data both are NaN."""
        is_inside = ((x >= self.x.min(axis=0)) & (x <= self.x.max(axis=0))).all(axis=1)
        interpolation = self.smoother.tree.build_interpolation(x[is_inside] / self.divisor)
        result = np.full((len(x), 1 + se), np.nan)
        result[is_inside, 0] = interpolation.apply(self.coefficients)
        if se:
            result[is_inside, 1] = self.residual_scale * np.sqrt(self.smoother.compute_variances(interpolation))
        return result

    def extrapolate(self, x: Floats) -> Floats:
        """Return predictions in which a row outside the data gets its own local fit, as with ``surface = "direct"``."""
        means = self.predict(x)[:, 0]
        outside = np.flatnonzero(np.isnan(means) & np.isfinite(x).all(axis=1))
        for chunk in make_chunk_slices(len(outside), len(self.x)):
            points = x[outside[chunk]] / self.divisor
            operator, _ = build_local_operator(points, self.rows, self.smoother.weights, self._local_model)
            means[outside[chunk]] = operator[:: x.shape[1] + 1] @ self._sums
        return means


def _compute_trimmed_deviations(x: Floats) -> Floats:
    trimmed_count = math.ceil(_TRIMMED_FRACTION * len(x))
    middle = np.sort(x, axis=0)[trimmed_count:-trimmed_count]
    if len(middle) < 2 or not np.ptp(middle, axis=0).all():
        raise PybootError(
            "A predictor is constant in the middle 80% of its values, so it cannot be normalised. "
            "Remove it, or pass normalize=False."
        )
    return middle.std(axis=0, ddof=1)
