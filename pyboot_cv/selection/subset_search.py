"""The least-squares subset per size: forward, backward, by replacement, and by branch and bound.

All four work on the triangular factor of the columns and the response, so the rows are read only once.
The response is the factor's last column. The other columns have length 1, or 0.

The exhaustive search is the dropping-columns tree of Gatu and Kontoghiorghes (2006), with the reordering of
Hofmann, Gatu and Kontoghiorghes (2007). A node represents all subsets that contain its fixed columns and any of its
free columns. With the free columns a, b, c and d, its children are:

    fix nothing, drop a      fix a, drop b      fix a and b, drop c      fix a, b and c, drop d

No subset of a child fits better than the whole child, so a child that cannot beat the best subsets so far is
pruned. Putting the most useful columns first gives the largest children the worst fits.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from pyboot_cv.models.glm.solvers.problem import LM_CONTROL
from pyboot_cv.utils.arrays import EPS, Floats, Ints, Mask
from pyboot_cv.utils.errors import PybootError

# A column is aliased if its squared residual norm on the others is below this, as in lm.
ALIASING_TOLERANCE = LM_CONTROL.rank_tolerance**2
# Residual norms that differ by less than this fraction of the response's norm are tied.
TIE_RTOL = 1e4 * EPS
# Nodes are expanded in batches of about this many cells, which amortizes numpy's overhead and bounds the memory.
BATCH_CELLS = 100_000
# The cost of a search is the cell count of its nodes. Ten million take about a second.
MAX_UNCHECKED_CELLS = 2e8
MAX_SEARCH_CELLS = 1e9
# leaps' limit. Beyond it, even a trial of the search is slow.
MAX_SEARCH_COLUMNS = 50
# A trial that expands this many nodes per width finds the order of magnitude of the work.
TRIAL_NODES = 32


def _compute_r_factors(blocks: Floats) -> Floats:
    """Return the square R factor of a matrix, or of every matrix in a stack."""
    r_factors = np.linalg.qr(blocks, mode="r")
    *stack, rows, width = r_factors.shape
    if rows == width:
        return r_factors
    return np.concatenate([r_factors, np.zeros((*stack, width - rows, width))], axis=-2)


def _compute_suffix_sums(values: Floats) -> Floats:
    return values[:, ::-1].cumsum(axis=1)[:, ::-1]


@np.errstate(all="ignore")
def _compute_drop_costs(r_factors: Floats) -> Floats:
    """Return the increase in RSS from dropping one column at a time. It may be too low for aliased columns."""
    columns, effects = r_factors[:, :-1, :-1].copy(), r_factors[:, :-1, -1:]
    diagonal = np.einsum("nii->ni", columns)
    diagonal[np.abs(diagonal) < EPS] = EPS
    inverse = np.linalg.inv(columns)
    costs = (inverse @ effects)[..., 0] ** 2 / np.einsum("nij,nij->ni", inverse, inverse)
    return np.where(np.isfinite(costs), costs, 0)


def _find_first_minimum(rss: Floats, response: Floats) -> int:
    norms = np.sqrt(rss)
    return int(np.argmax(norms <= norms.min() + TIE_RTOL * np.linalg.norm(response)))


def search_forward(r_factor: Floats, max_size: int) -> list[Ints]:
    """Return the subsets from repeatedly adding the column that lowers the RSS most. Ties go to the lower index."""
    residual_columns, response = r_factor[:, :-1], r_factor[:, -1]
    selected: list[int] = []
    while len(selected) < max_size:
        squares = np.einsum("ij,ij->j", residual_columns, residual_columns)
        usable = np.flatnonzero(squares > ALIASING_TOLERANCE)
        if not len(usable):
            break
        directions = residual_columns[:, usable] / np.sqrt(squares[usable])
        residuals = response[:, None] - directions * (response @ directions)
        best = _find_first_minimum(np.einsum("ij,ij->j", residuals, residuals), r_factor[:, -1])
        selected.append(int(usable[best]))
        response = residuals[:, best]
        residual_columns = residual_columns - np.outer(directions[:, best], directions[:, best] @ residual_columns)
    return [np.sort(selected[:size]) for size in range(1, len(selected) + 1)]


def search_backward(r_factor: Floats, independent: Ints) -> list[Ints]:
    """Return the subsets from repeatedly dropping the column that raises the RSS least. Ties keep the lower index."""
    subsets, current = [independent], _compute_r_factors(r_factor[:, [*independent, -1]])
    while len(subsets[-1]) > 1:
        rss = current[-1, -1] ** 2 + _compute_drop_costs(current[None])[0]
        dropped = len(rss) - 1 - _find_first_minimum(rss[::-1], r_factor[:, -1])
        subsets.append(np.delete(subsets[-1], dropped))
        current = _compute_r_factors(np.delete(current, dropped, axis=1))
    return subsets[::-1]


def search_by_replacement(r_factor: Floats, independent: Ints, max_size: int) -> tuple[list[Ints], list[int]]:
    """Search by sequential replacement of columns, with the results of leaps' ``seqrep``.

    A size starts from the previous subset and the next unused column, and exchanges columns while that lowers the
    RSS. leaps records only the subsets that it tries in an exchange, and the leading columns. The second result lists
    the sizes at which it therefore reports the leading columns, although it started from a better subset.
    """
    order, response = independent.tolist(), r_factor[:, -1]
    tolerance = TIE_RTOL * np.linalg.norm(response)
    subsets, unimproved_sizes = [], []
    for size in range(1, max_size + 1):
        best = independent[:size].tolist()
        best_norm = abs(_compute_r_factors(r_factor[:, [*best, -1]])[-1, -1])
        while size < len(order):
            selected, unused = order[:size], order[size:]
            rss, rss_without, rss_exchanged = _compute_exchanges(r_factor, selected, unused)
            entering, norms = rss_exchanged.argmin(axis=1), np.sqrt(rss_exchanged.min(axis=1))
            is_improvement = norms < math.sqrt(rss) - tolerance
            if not is_improvement.any():
                if math.sqrt(rss) < best_norm - tolerance:
                    unimproved_sizes.append(size)
                break
            if norms[leaving := int(norms.argmin())] < best_norm - tolerance:
                best = [*selected[:leaving], *selected[leaving + 1 :], unused[entering[leaving]]]
                best_norm = norms[leaving]
            # leaps makes the exchange whose entering column gains most, which need not have the minimum RSS.
            leaving = int(np.where(is_improvement, rss_without - norms**2, 0).argmax())
            entering_column, leaving_column = unused.pop(entering[leaving]), selected.pop(leaving)
            order = [entering_column, *selected, leaving_column, *unused]
        subsets.append(np.sort(best))
    return subsets, unimproved_sizes


def _compute_exchanges(r_factor: Floats, selected: list[int], unused: list[int]) -> tuple[float, Floats, Floats]:
    """Return the RSS of ``selected``, the RSS per dropped column, and the RSS per exchange with ``unused``."""
    size, factor = len(selected), _compute_r_factors(r_factor[:, [*selected, *unused, -1]])
    residuals, inverse = factor[size:, size:], np.linalg.inv(factor[:size, :size])
    # Row i holds the coordinates along the direction that only selected column i spans.
    released = inverse @ factor[:size, size:] / np.linalg.norm(inverse, axis=1, keepdims=True)
    squares = np.square(residuals).sum(axis=0) + released**2
    products = residuals[:, -1] @ residuals + released * released[:, -1:]
    rss_exchanged = squares[:, -1:] - products[:, :-1] ** 2 / squares[:, :-1]
    return float(residuals[:, -1] @ residuals[:, -1]), squares[:, -1], np.maximum(rss_exchanged, 0)


@dataclass(frozen=True)
class _SearchNodes:
    """A batch of nodes with the same number of free columns.

    ``blocks`` holds the ``free`` columns and the response, with the ``fixed`` columns projected out.
    In a sample, a node represents ``copies`` nodes.
    """

    blocks: Floats
    fixed: Mask
    free: Ints
    copies: Floats

    def __getitem__(self, selector: Mask | Ints) -> _SearchNodes:
        return _SearchNodes(self.blocks[selector], self.fixed[selector], self.free[selector], self.copies[selector])

    def __add__(self, other: _SearchNodes) -> _SearchNodes:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return _SearchNodes(*map(np.concatenate, pairs))

    def subsample(self, max_count: int) -> _SearchNodes:
        """Return a systematic sample of at most ``max_count`` nodes, with probabilities proportional to ``copies``."""
        if len(self.copies) <= max_count:
            return self
        stride = self.copies.sum() / max_count
        targets = (np.arange(max_count) + 0.5) * stride
        indices, counts = np.unique(self.copies.cumsum().searchsorted(targets), return_counts=True)
        return replace(self[indices], copies=counts * stride)


class _Incumbents:
    """The best subset found per size. A subset replaces it if its RSS is below ``rss_thresholds[size]``."""

    def __init__(self, r_factor: Floats, max_size: int) -> None:
        self.r_factor, self.max_size = r_factor, max_size
        self.subsets: dict[int, Ints] = {}
        self.rss_thresholds = np.where(np.arange(r_factor.shape[1] + 1) <= max_size, np.inf, 0)

    def update(self, subset: Ints) -> None:
        norm = abs(_compute_r_factors(self.r_factor[:, [*subset, -1]])[-1, -1])
        if norm**2 < self.rss_thresholds[len(subset)]:
            self.subsets[len(subset)] = np.sort(subset)
            self.rss_thresholds[len(subset)] = max(norm - TIE_RTOL * np.linalg.norm(self.r_factor[:, -1]), 0) ** 2

    def can_improve(self, bounds: Floats, sizes: Ints) -> Mask:
        """Return whether an RSS equal to ``bounds`` would replace the incumbent of ``sizes`` or of a larger size."""
        return bounds < np.maximum.accumulate(self.rss_thresholds[::-1])[::-1][sizes]


def _evaluate_extensions(nodes: _SearchNodes, sizes: Ints, incumbents: _Incumbents) -> None:
    """Evaluate every prefix of the free columns plus one later column. ``sizes`` is 0 for an aliased prefix."""
    prefix_count = sizes.shape[1]
    columns, response = nodes.blocks[..., :-1], nodes.blocks[..., -1:]
    squares = _compute_suffix_sums(columns * columns)[:, :prefix_count]
    products = _compute_suffix_sums(columns * response)[:, :prefix_count]
    gains = products * products / np.where(squares > ALIASING_TOLERANCE, squares, np.inf)
    rss = _compute_suffix_sums(response * response)[:, :prefix_count, 0] - gains.max(axis=2)
    is_improvement = (sizes > 0) & (rss < incumbents.rss_thresholds[sizes])
    for size in np.unique(sizes[is_improvement]):
        node, prefix_length = np.unravel_index(np.where(sizes == size, rss, np.inf).argmin(), rss.shape)
        last = gains[node, prefix_length].argmax()
        if gains[node, prefix_length, last] > 0:
            incumbents.update(
                np.r_[np.flatnonzero(nodes.fixed[node]), nodes.free[node, :prefix_length], nodes.free[node, last]]
            )


def _expand_nodes(nodes: _SearchNodes, incumbents: _Incumbents) -> list[_SearchNodes]:
    """Score the nodes' nearest subsets, and return the children that could hold better ones."""
    width = nodes.free.shape[1]
    r_factors = _compute_r_factors(nodes.blocks)
    costs = _compute_drop_costs(r_factors)
    order = np.argsort(-costs, axis=1, kind="stable")
    # Child j's bound is in column j. The last column is for the whole node.
    bounds = r_factors[:, -1, -1:] ** 2 + np.pad(np.take_along_axis(costs, order, 1), ((0, 0), (0, 1)))
    sizes = nodes.fixed.sum(axis=1)[:, None] + np.arange(width + 1)
    # The fixed columns alone were scored by the parent.
    is_promising = incumbents.can_improve(bounds, np.maximum(sizes, sizes[:, 1:2])).any(axis=1)
    if not is_promising.any():
        return []
    nodes, order, bounds, sizes = nodes[is_promising], order[is_promising], bounds[is_promising], sizes[is_promising]

    with_response = np.pad(order, ((0, 0), (0, 1)), constant_values=width)
    r_factors = _compute_r_factors(np.take_along_axis(r_factors[is_promising], with_response[:, None], 2))
    nodes = replace(nodes, blocks=r_factors, free=np.take_along_axis(nodes.free, order, 1))
    prefix_count = min(width, incumbents.max_size - sizes.min())
    independent = np.ones((len(r_factors), prefix_count), bool)
    diagonals = np.einsum("nii->ni", r_factors)[:, : prefix_count - 1]
    independent[:, 1:] = np.logical_and.accumulate(diagonals**2 > ALIASING_TOLERANCE, axis=1)
    _evaluate_extensions(nodes, sizes[:, 1 : prefix_count + 1] * independent, incumbents)

    # A child's subsets with fewer than two free columns have just been scored.
    should_expand = independent & incumbents.can_improve(bounds[:, :prefix_count], sizes[:, :prefix_count] + 2)
    children = []
    for j in np.flatnonzero(should_expand[:, : max(width - 2, 0)].any(axis=0)):
        parents = nodes[should_expand[:, j]]
        np.put_along_axis(parents.fixed, parents.free[:, :j], True, 1)
        children.append(replace(parents, blocks=parents.blocks[:, j:, j + 1 :].copy(), free=parents.free[:, j + 1 :]))
    return children


def _traverse_tree(incumbents: _Incumbents, sample_size: int | None = None) -> Iterator[float]:
    """Search the tree, and yield the cell count of every batch of nodes.

    With ``sample_size``, only that many nodes of a batch are expanded, and they represent the others (Chen 1992).
    """
    column_count = incumbents.r_factor.shape[1] - 1
    fixed, free = np.zeros((1, column_count), bool), np.arange(column_count)[None]
    pending = {column_count: _SearchNodes(incumbents.r_factor[None], fixed, free, np.ones(1))}
    while pending:
        # Expand the widest nodes first, so that narrower nodes accumulate, unless a batch is already full.
        full_widths = [
            width for width, nodes in pending.items() if nodes.blocks.size >= BATCH_CELLS and not sample_size
        ]
        nodes = pending.pop(min(full_widths, default=max(pending)))
        yield nodes.copies.sum() * nodes.blocks[0].size
        for children in _expand_nodes(nodes.subsample(sample_size) if sample_size else nodes, incumbents):
            width = children.free.shape[1]
            pending[width] = pending[width] + children if width in pending else children


def _is_too_large(incumbents: _Incumbents) -> bool:
    """Return whether the search would exceed the limits. Pruning depends on the data, so a sample estimates it."""
    column_count = incumbents.r_factor.shape[1] - 1
    max_node_count = sum(math.comb(column_count, size) for size in range(incumbents.max_size))
    if max_node_count * column_count**2 <= MAX_UNCHECKED_CELLS:
        return False
    cell_counts = accumulate(_traverse_tree(incumbents, TRIAL_NODES))
    return column_count > MAX_SEARCH_COLUMNS or any(cells > MAX_SEARCH_CELLS for cells in cell_counts)


def search_exhaustive(r_factor: Floats, max_size: int, really_big: bool) -> list[Ints]:
    """Return the subset of minimum RSS for every size up to ``max_size``."""
    start = search_forward(r_factor, max_size)
    incumbents = _Incumbents(r_factor, len(start))
    for subset in start:
        incumbents.update(subset)
    if not really_big and _is_too_large(incumbents):
        raise PybootError(
            f"An exhaustive search of {r_factor.shape[1] - 1:,} columns for subsets of up to {len(start)} could "
            'take far too long. Pass method="forward", or a smaller nvmax. To wait for it, pass really_big=True.'
        )
    for _ in _traverse_tree(incumbents):
        pass
    return [incumbents.subsets[size] for size in sorted(incumbents.subsets)]
