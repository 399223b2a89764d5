"""Loess as a linear operator: from the response to the vertices' values and slopes, and from those to any point.

The operator depends on the predictors and the weights alone, so backfitting builds it once and applies it many times.
Rows with equal predictors are merged, which changes no local fit.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyboot_cv.models.loess.kd_tree import Interpolation, KdTree
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import EPS, Floats, Ints, make_chunk_slices
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.validation import validate_finite_number

# R's pseudoinverse drops singular values below this fraction of the largest.
_SINGULAR_TOLERANCE = 100 * EPS
# With a determinant above this, a Gram matrix of unit diagonal loses at most 6 digits, and replaces the SVD.
_MIN_GRAM_DETERMINANT = 1e-5


class DistinctRows(NamedTuple):
    """The distinct rows of a matrix in lexicographic order, and each original row's index among them."""

    points: Floats
    codes: Ints

    def sum_by_point(self, values: Floats) -> Floats:
        """Sum the original rows' ``values`` for each distinct point."""
        return np.bincount(self.codes, values, len(self.points))


class LocalModel(NamedTuple):
    """A polynomial of ``degree`` on the nearest ``neighbour_count`` rows. A ``span`` above 1 widens the kernel."""

    degree: int
    span: float
    neighbour_count: int


def validate_span(span: object) -> float:
    """Return ``span`` as a float, or raise if it is not a positive number."""
    return validate_finite_number("span", span, "a number above 0", lambda value: value > 0)


def find_distinct_rows(x: Floats) -> DistinctRows:
    """Group the equal rows of ``x``."""
    order = np.lexsort(x.T[::-1]) if x.shape[1] > 1 else x[:, 0].argsort()
    ordered = x[order]
    is_first = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(axis=1)])
    codes = np.empty(len(x), int)
    codes[order] = is_first.cumsum() - 1
    return DistinctRows(ordered[is_first], codes)


@dataclass(frozen=True)
class LoessSmoother:
    """``operator`` maps the weighted sums of the response at ``points`` to the vertices' values and slopes."""

    points: Floats
    weights: Floats
    tree: KdTree
    operator: Floats
    is_rank_deficient: bool

    @cached_property
    def interpolation(self) -> Interpolation:
        """The interpolation from the vertices to ``points``."""
        return self.tree.build_interpolation(self.points)

    def list_warnings(self) -> list[str]:
        """Return the conditions that R warns of too, each as a predicate of the fit."""
        conditions = {
            "has too few distinct points in a neighbourhood and uses a pseudoinverse there": self.is_rank_deficient,
            "has a k-d tree that is truncated at R's capacity": self.tree.is_truncated,
        }
        return [f"{text}, so it can differ from R's. Increase span" for text, holds in conditions.items() if holds]

    def compute_leverages(self) -> Floats:
        """Return the diagonal of the smoother matrix, summed over the rows of each point."""
        indices, weights = self.interpolation
        return self.weights * np.einsum("ij,ij->i", weights, self.operator[indices, np.arange(len(indices))[:, None]])

    def compute_variances(self, interpolation: Interpolation) -> Floats:
        """Return the variance of each interpolated value, for a residual variance of 1."""
        covariance = (self.operator * self.weights) @ self.operator.T
        indices, weights = interpolation
        variances = np.zeros(len(indices))
        for index, weight in zip(indices.T, weights.T, strict=True):
            variances += weight * np.einsum("ij,ij->i", weights, covariance[index[:, None], indices])
        return variances


def build_smoother(tree: KdTree, rows: DistinctRows, weights: Floats, model: LocalModel) -> LoessSmoother:
    """Build the smoother of ``rows``, given the total weight of each distinct point."""
    return LoessSmoother(rows.points, weights, tree, *build_local_operator(tree.vertices, rows, weights, model))


def build_local_operator(
    vertices: Floats, rows: DistinctRows, weights: Floats, model: LocalModel
) -> tuple[Floats, bool]:
    """Return the map from the response's sums to each vertex's value and slopes, and whether a fit lacks full rank."""
    (points, codes), (degree, span, neighbour_count) = rows, model
    coefficient_count = math.comb(points.shape[1] + degree, degree)
    if neighbour_count <= coefficient_count:
        raise PybootError(
            f"span={span:g} puts {neighbour_count} of the {len(codes):,} points in a neighbourhood, but a local "
            f"polynomial of degree {degree} needs more than {coefficient_count}. Increase span, or reduce degree."
        )
    vertex_count, dimension = vertices.shape
    limits.check_size(len(points), vertex_count * (dimension + 1), "The loess operator", "Increase span.")
    operator = np.zeros((vertex_count, dimension + 1, len(points)))
    coordinates, is_rank_deficient = points.T.copy(), False
    for chunk in make_chunk_slices(vertex_count, len(points)):
        offsets = coordinates - vertices[chunk, :, None]
        distances = np.einsum("vdn,vdn->vn", offsets, offsets)
        rank = neighbour_count - 1
        radii = np.partition(distances.take(codes, axis=1), rank, axis=1)[:, rank, None] * max(span, 1)
        is_neighbour = distances < radii
        if not (is_neighbour @ weights).all():
            raise PybootError(
                f"span={span:g} is too small: a neighbourhood of {neighbour_count} of the {len(codes):,} points has "
                "zero width or zero weight. Increase span."
            )
        used = np.flatnonzero(is_neighbour.any(axis=0))
        ratios = np.minimum(distances.take(used, axis=1) / radii, 1)
        tricube_root = 1 - ratios * np.sqrt(ratios)
        kernel = tricube_root * tricube_root * tricube_root
        solution, is_singular = _solve_local_fits(offsets.take(used, axis=2), kernel, weights[used], degree)
        operator[chunk, :, used] = solution
        is_rank_deficient |= is_singular
    return operator.reshape(-1, len(points)), is_rank_deficient


def _solve_local_fits(offsets: Floats, kernel: Floats, weights: Floats, degree: int) -> tuple[Floats, bool]:
    """Return the operator rows of a batch of vertices, and whether a fit needed the minimum-norm solution."""
    dimension = offsets.shape[1]
    linear = list(offsets.transpose(1, 0, 2))
    squares = [a * b for a, b in itertools.combinations_with_replacement(linear, 2)] if degree == 2 else []
    design = np.stack([np.ones_like(kernel), *linear, *squares], axis=1)
    local_weights = (kernel * weights)[:, None]
    gram = (design * local_weights) @ design.mT
    norms = np.sqrt(gram.diagonal(axis1=1, axis2=2))[:, :, None]
    norms[norms == 0] = 1
    gram /= norms * norms.mT
    design /= norms
    is_stable = np.linalg.det(gram) > _MIN_GRAM_DETERMINANT
    gram[~is_stable] = np.eye(gram.shape[1])
    solution = np.linalg.inv(gram)[:, : dimension + 1] @ design * kernel[:, None]
    is_singular = False
    for vertex in np.flatnonzero(~is_stable):
        roots = np.sqrt(local_weights[vertex])
        left, values, right = np.linalg.svd(design[vertex] * roots, full_matrices=False)
        kept = values > _SINGULAR_TOLERANCE * values[0]
        is_singular |= kept.sum() < len(left)
        inverse = (left[: dimension + 1, kept] / values[kept]) @ right[kept]
        solution[vertex] = inverse * roots / np.where(weights > 0, weights, 1)
    return solution / norms[:, : dimension + 1], bool(is_singular)
