"""Principal component regression, and partial least squares by the kernel algorithm (Dayal and MacGregor, 1997).

Both depend on the centered data only through its cross products. A matrix with more rows than columns is therefore
first replaced by a square one with the same cross products.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import scipy

from pyboot_cv.linalg.moments import Moments, TrainingMoments, center_columns, validate_sums_of_squares
from pyboot_cv.utils.arrays import Floats, Ints, Mask

type ComponentMethod = Literal["pcr", "plsr"]

# Cross products square the condition number. If their reciprocal condition number exceeds this, 9 digits remain.
_MIN_GRAM_CONDITION = 1e-6
# A component whose scores have a smaller norm, relative to that of x, is rounding noise.
_RANK_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False)
class ComponentPath:
    """The models with 1, 2 and more components, for the predictors ``(x - centers) / scales``.

    The scores are those predictors times ``projection``. ``projection`` and ``loadings`` have a column for each
    component. Components beyond ``rank`` are zero.
    """

    centers: Floats
    scales: Floats
    is_constant: Mask
    y_mean: float
    projection: Floats
    loadings: Floats
    y_loadings: Floats
    score_squares: Floats
    total_squares: float

    @property
    def rank(self) -> int:
        """The number of components that the data determine."""
        return int(np.count_nonzero(self.score_squares))

    @cached_property
    def coefficients(self) -> Floats:
        """The coefficients of the scaled predictors, with a column for each number of components from 1."""
        return np.cumsum(self.projection * self.y_loadings, axis=1)

    def predict(self, x: Floats) -> Floats:
        """Return the predictions, with a column for each number of components from 1."""
        slopes = self.coefficients / self.scales[:, None]
        return (slopes.T @ x.T + (self.y_mean - self.centers @ slopes)[:, None]).T


class _CenteredData(NamedTuple):
    """``x`` and ``y`` have the cross products of the centered data. ``means`` ends with the response's."""

    x: Floats
    y: Floats
    means: Floats


@dataclass(frozen=True, eq=False)
class ComponentProblem:
    """Finite arrays, and the settings with which to fit components to their rows."""

    x: Floats
    y: Floats
    method: ComponentMethod
    component_count: int
    scale: bool = False

    @cached_property
    def _moments(self) -> TrainingMoments:
        return TrainingMoments(self.x, self.y, np.ones(len(self.y)))

    def fit_path(self, train_indices: Ints | None = None) -> ComponentPath:
        """Fit the components to these rows, which may repeat, or to all. Constant columns get coefficient 0."""
        row_count = len(self.y if train_indices is None else train_indices)
        centered = None
        if row_count > self.x.shape[1]:
            centered = _factor_moments(
                self._moments.total if train_indices is None else self._moments.compute(train_indices)
            )
        if centered is None:
            rows = slice(None) if train_indices is None else train_indices
            centered = _center_rows(self.x[rows], self.y[rows])
        x, y, means = centered
        squares = np.einsum("ij,ij->j", x, x)
        validate_sums_of_squares(squares.sum() + y @ y)
        scales = np.sqrt(np.where(self.scale & (squares > 0), squares / max(row_count - 1, 1), 1))
        total_squares = float((squares / scales**2).sum())
        solve = _solve_pcr if self.method == "pcr" else _solve_plsr
        components = solve(x / scales, y, self.component_count, _RANK_TOLERANCE**2 * total_squares)
        return ComponentPath(means[:-1], scales, squares == 0, float(means[-1]), *components, total_squares)


def _factor_moments(moments: Moments) -> _CenteredData | None:
    """Return the Cholesky factor as the data, or None if the correlation matrix is ill-conditioned."""
    gram, lapack = moments.cross_products[:-1, :-1], scipy.linalg.lapack
    norms = np.sqrt(gram.diagonal())
    if not norms.all():
        return None
    correlations = gram / np.outer(norms, norms)
    triangle, failed_pivot = lapack.dpotrf(correlations)
    if failed_pivot or lapack.dpocon(triangle, np.abs(correlations).sum(axis=0).max())[0] < _MIN_GRAM_CONDITION:
        return None
    y = lapack.dtrtrs(triangle, moments.cross_products[-1, :-1] / norms, trans=1)[0]
    return _CenteredData(triangle * norms, y, moments.means)


def _center_rows(x: Floats, y: Floats) -> _CenteredData:
    table = np.column_stack([x, y])
    means = center_columns(table.T, np.full(len(y), 1 / len(y)))
    if len(table) > table.shape[1]:
        table = np.linalg.qr(table, mode="r")
    return _CenteredData(table[:, :-1], table[:, -1], means)


def _compute_principal_axes(x: Floats, count: int) -> tuple[Floats, Floats]:
    """Return at most ``count`` right singular vectors, as columns, and their squared singular values."""
    is_wide = x.shape[0] < x.shape[1]
    squares, vectors = np.linalg.eigh(x @ x.T if is_wide else x.T @ x)
    squares, vectors = squares[::-1][:count], vectors[:, ::-1][:, :count]
    if squares[-1] > _MIN_GRAM_CONDITION * squares[0]:
        return x.T @ vectors / np.sqrt(squares) if is_wide else vectors, squares
    _, singular_values, axes = np.linalg.svd(x, full_matrices=False)
    return axes[:count].T, singular_values[:count] ** 2


def _solve_pcr(x: Floats, y: Floats, count: int, min_squares: float) -> tuple[Floats, Floats, Floats, Floats]:
    axes, squares = _compute_principal_axes(x, count)
    rank = np.count_nonzero(squares > min_squares)
    projection, y_loadings, score_squares = np.zeros((x.shape[1], count)), np.zeros(count), np.zeros(count)
    # The sign of an axis is arbitrary. Making its largest entry positive removes the dependence on LAPACK.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(squares))])
    projection[:, :rank], score_squares[:rank] = (axes * signs)[:, :rank], squares[:rank]
    y_loadings[:rank] = y @ (x @ projection[:, :rank]) / squares[:rank]
    return projection, projection, y_loadings, score_squares


def _solve_plsr(x: Floats, y: Floats, count: int, min_squares: float) -> tuple[Floats, Floats, Floats, Floats]:
    projection, loadings = np.zeros((2, count, x.shape[1]))
    y_loadings, score_squares = np.zeros((2, count))
    covariances = y @ x
    for component in range(count):
        direction = covariances - (loadings @ covariances) @ projection
        scores = x @ direction
        norm, squares = float(covariances @ covariances) ** 0.5, float(scores @ scores)
        if squares <= min_squares * norm**2:
            break
        loading = scores @ x * (norm / squares)
        explained = float(covariances @ direction) / norm
        projection[component], loadings[component] = direction / norm, loading
        score_squares[component], y_loadings[component] = squares / norm**2, explained * norm**2 / squares
        covariances = covariances - explained * loading
    return projection.T, loadings.T, y_loadings, score_squares
