"""The k-d tree at whose vertices loess fits its polynomials, and the interpolation between the vertices.

The method is that of Cleveland and Grosse (1991), "Computational methods for local regression", Statistics and
Computing 1. Each vertex has a value and a slope per predictor. Within a cell they are joined by a tensor product of
cubic Hermite polynomials. With two predictors the four edges of the cell are blended instead, which keeps the surface
continuous where a neighbouring cell is divided further.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError

# R widens the bounding box by this fraction of each predictor's range, at both ends.
_MARGIN = 0.005
# A leaf holds at most this fraction of a neighbourhood: the default of ``cell`` in ``loess.control``.
_CELL = 0.2


class Interpolation(NamedTuple):
    """A sparse matrix from the vertices' flattened values and slopes to points. Both arrays have a row per point."""

    indices: Ints
    weights: Floats

    def apply(self, coefficients: Floats) -> Floats:
        """Multiply the matrix by the vertices' ``coefficients``."""
        return np.einsum("ij,ij->i", self.weights, coefficients[self.indices])


@dataclass(frozen=True)
class KdTree:
    """The cells in breadth-first order.

    Cell i spans ``bounds[i, 0]`` to ``bounds[i, 1]``. It is a leaf if ``children[i]`` is 0. Otherwise its two children
    start at that index, and divide it along ``axes[i]``. ``corners[i]`` indexes ``vertices``, with one axis of length 2
    per predictor. ``is_truncated`` says that the capacity prevented a division.
    """

    bounds: Floats
    children: Ints
    axes: Ints
    corners: Ints
    vertices: Floats
    is_truncated: bool

    def find_leaves(self, points: Floats) -> Ints:
        """Return the leaf that contains each point. A point on a cut belongs to the lower cell."""
        cells, rows = np.zeros(len(points), int), np.arange(len(points))
        while (children := self.children[cells]).any():
            axes = self.axes[cells]
            is_above = points[rows, axes] > self.bounds[children, 1, axes]
            cells = np.where(children > 0, children + is_above, cells)
        return cells

    def build_interpolation(self, points: Floats) -> Interpolation:
        """Return the weights that evaluate the surface at ``points``. Outside the box the outer cubics continue."""
        dimension = points.shape[1]
        corners = self.corners[self.find_leaves(points)]
        flat_corners = corners.reshape(len(points), 2**dimension)
        basis = _evaluate_hermite(points, self.vertices[flat_corners[:, 0]], self.vertices[flat_corners[:, -1]])
        terms = [
            (flat_corners[:, index], _multiply_bases([basis[side, :, :, axis] for axis, side in enumerate(sides)]))
            for index, sides in enumerate(itertools.product((0, 1), repeat=dimension))
        ]
        if dimension == 2:
            terms = [(vertices, -weights) for vertices, weights in terms] + self._blend_edges(points, corners, basis)
        offsets = np.arange(dimension + 1)
        indices = np.hstack([vertices[:, None] * len(offsets) + offsets for vertices, _ in terms])
        return Interpolation(indices, np.hstack([weights for _, weights in terms]))

    def _blend_edges(self, points: Floats, corners: Ints, basis: Floats) -> list[tuple[Ints, Floats]]:
        """Return the vertices and weights of the four edges. Each uses its two vertices that enclose the point."""
        terms: list[tuple[Ints, Floats]] = []
        for normal, tangent in ((0, 1), (1, 0)):
            # Complex numbers sort lexicographically, so the vertices of one edge become consecutive.
            keys = self.vertices[:, normal] + 1j * self.vertices[:, tangent]
            order = np.argsort(keys)
            ranks = np.argsort(order)
            for side in (0, 1):
                edge = corners[:, side] if normal == 0 else corners[:, :, side]
                first, last = edge[:, 0], edge[:, 1]
                found = np.searchsorted(keys[order], self.vertices[first, normal] + 1j * points[:, tangent])
                upper_rank = np.clip(found, ranks[first] + 1, ranks[last])
                ends = order[upper_rank - 1], order[upper_rank]
                tangent_bases = _evaluate_hermite(points[:, tangent], *(self.vertices[end, tangent] for end in ends))
                for end, end_basis in zip(ends, tangent_bases, strict=True):
                    factors = [end_basis]
                    factors.insert(normal, basis[side, :, :, normal])
                    terms.append((end, _multiply_bases(factors)))
        return terms


def _evaluate_hermite(x: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return the cubic Hermite basis, indexed by the end of the interval, then by value or slope, then like ``x``."""
    width = upper - lower
    u = (x - lower) / width
    v = 1 - u
    return np.array([[v * v * (1 + 2 * u), u * v * v * width], [u * u * (1 + 2 * v), -u * u * v * width]])


def _multiply_bases(factors: list[Floats]) -> Floats:
    """Return one vertex's weights for its value and slopes, from the value and slope basis along each axis."""
    weights = np.ones((len(factors) + 1, factors[0].shape[1]))
    for axis, (value_basis, slope_basis) in enumerate(factors):
        slope_weights = weights[axis + 1] * slope_basis
        weights *= value_basis
        weights[axis + 1] = slope_weights
    return weights.T


def split_between_values(values: Floats) -> tuple[Ints, int]:
    """Return a sorting permutation, and the index in it of the last value of the lower cell.

    That is the index nearest to the lower median whose value differs from its successor, preferring the higher one.
    """
    order = values.argsort()
    ordered, median = values[order], (len(values) - 1) // 2
    below = int(ordered.searchsorted(ordered[median], "left")) - 1
    above = int(ordered.searchsorted(ordered[median], "right")) - 1
    if above - median <= median - below:
        return order, above if above < len(values) - 1 else median
    return order, below if below >= 0 else median


def build_kd_tree(
    x: Floats, span: float, capacity: int, split: Callable[[Floats], tuple[Ints, int]] = split_between_values
) -> KdTree:
    """Divide the rows of ``x`` along the widest predictor, until each cell holds a small part of a neighbourhood.

    ``capacity`` bounds the number of cells, and that of vertices.
    """
    row_count, dimension = x.shape
    lower, upper = x.min(axis=0), x.max(axis=0)
    if (lower == upper).any():
        raise PybootError("A predictor of the local regression is constant. Remove it from the formula.")
    max_leaf_size = int(row_count * (span * _CELL))
    margin = _MARGIN * (upper - lower)
    bounds = [list(zip((lower - margin).tolist(), (upper + margin).tolist(), strict=True))]
    members = [x]
    children, axes, is_truncated = [], [], False
    vertices: dict[tuple[float, ...], int] = {}

    def add_corners(box: list[tuple[float, float]]) -> list[int]:
        return [vertices.setdefault(corner, len(vertices)) for corner in itertools.product(*box)]

    corners = [add_corners(bounds[0])]
    # The two lists grow during the iteration, which makes it breadth-first.
    for box, rows in zip(bounds, members, strict=True):
        children.append(0)
        axes.append(0)
        if len(rows) <= max_leaf_size:
            continue
        if len(bounds) + 2 > capacity or len(vertices) + 2 ** (dimension - 1) > capacity:
            is_truncated = True
            continue
        axis = int(np.ptp(rows, axis=0).argmax()) if dimension > 1 else 0
        order, split_index = split(rows[:, axis])
        rows = rows[order]
        cut = float(rows[split_index, axis])
        if cut not in box[axis]:
            children[-1], axes[-1] = len(bounds), axis
            bounds += [[*box[:axis], half, *box[axis + 1 :]] for half in ((box[axis][0], cut), (cut, box[axis][1]))]
            members += [rows[: split_index + 1], rows[split_index + 1 :]]
            corners += map(add_corners, bounds[-2:])
    return KdTree(
        np.array(bounds).transpose(0, 2, 1),
        np.array(children),
        np.array(axes),
        np.array(corners).reshape(-1, *[2] * dimension),
        np.array(list(vertices)),
        is_truncated,
    )
