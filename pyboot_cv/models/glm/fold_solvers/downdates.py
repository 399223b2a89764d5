"""Subtraction of each fold's held-out rows from sums over all rows, and from a Hessian."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise, starmap

import numpy as np

from pyboot_cv.models.glm.fold_solvers.basis import Basis, Indexer, compute_column_dots, take_columns
from pyboot_cv.models.glm.fold_solvers.monomials import compute_gram, evaluate_in_blocks
from pyboot_cv.protocols.splits import Partition
from pyboot_cv.utils.arrays import Floats, Ints

# A fold is solved from the full Hessian only if it retains this fraction of the information in every direction.
MIN_INFORMATION_FRACTION = 0.25
# Above this size, the page faults of a copy of z cost more than gathering its blocks twice.
_MAX_COPIED_CELLS = 4_000_000
# A block with this many rows of each fold amortizes the calls that gather it.
_BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """The rows that ``folds``, a subset of the folds of ``partition``, hold out. Indexing it selects folds."""

    basis: Basis
    partition: Partition
    folds: Ints

    def __getitem__(self, indexer: Indexer) -> HeldOutRows:
        return HeldOutRows(self.basis, self.partition, self.folds[indexer])

    def select_folds(self, folds: Ints) -> HeldOutRows:
        """Return the held-out rows of ``folds``. If the folds are unchanged, the cached properties are reused."""
        return self if np.array_equal(folds, self.folds) else HeldOutRows(self.basis, self.partition, folds)

    @property
    def is_leave_one_out(self) -> bool:
        """Whether each fold holds out one row, whose index is the fold's."""
        return self.partition.is_leave_one_out

    @property
    def mean_size(self) -> int:
        """The mean number of rows that a fold holds out."""
        return self.partition.n // self.partition.count

    @cached_property
    def rows(self) -> Ints:
        """The indices of the held-out rows, grouped by fold."""
        if self.is_leave_one_out:
            return self.folds
        return np.concatenate(list(map(self.partition.get_test_indices, self.folds.tolist())))

    @cached_property
    def sorted_rows(self) -> tuple[Ints, Ints]:
        """The held-out rows in ascending order, and for each the index of its fold in ``folds``."""
        return self.partition.get_held_out_rows(self.folds)

    @cached_property
    def _sizes(self) -> Ints:
        return self.partition.sizes[self.folds]

    @cached_property
    def z(self) -> Floats:
        """``basis.z[:, rows]``, gathered in the order of its memory layout."""
        z, rows = self.basis.z, self.rows
        if self.is_leave_one_out and (rows[1:] - rows[:-1] == 1).all():
            return z[:, rows[0] : rows[-1] + 1]
        return z.take(rows, axis=1) if z.flags.c_contiguous else z.T.take(rows, axis=0).T

    @cached_property
    def _fold_slices(self) -> list[slice]:
        """Each fold's slice of ``rows``."""
        return list(starmap(slice, pairwise([0, *self._sizes.cumsum().tolist()])))

    def reduce_by_fold(self, values: Floats, ufunc: np.ufunc = np.add) -> Floats:
        """Reduce one value per held-out row to one per fold."""
        return values if self.is_leave_one_out else ufunc.reduceat(values, self._sizes.cumsum() - self._sizes, axis=-1)

    def repeat_by_row(self, values: np.ndarray) -> np.ndarray:
        """Repeat one value per fold for each of its held-out rows."""
        return values if self.is_leave_one_out else values.repeat(self._sizes, axis=-1)

    def sum_training_rows(self, values: Floats) -> Floats:
        """Return each fold's sum of ``values``, of shape (n,), over its training rows."""
        return values.sum() - self.reduce_by_fold(values[self.rows])

    def compute_eta_deltas(self, deltas: Floats) -> Floats:
        """Return the change in each held-out row's linear predictor under the delta of its fold."""
        if self.is_leave_one_out:
            return compute_column_dots(self.z, deltas)
        pairs = zip(deltas.T, self._fold_slices, strict=True)
        return np.concatenate([delta @ self.z[:, fold_slice] for delta, fold_slice in pairs])

    def compute_eta(self, deltas: Floats) -> Floats:
        """Return each held-out row's linear predictor under the model of its fold."""
        z = self.basis.z
        if self.is_leave_one_out:
            eta_deltas = evaluate_in_blocks(
                lambda block: self[block].compute_eta_deltas(deltas[:, block]), len(self.folds), 2 * len(z)
            )
        elif len(self.folds) <= len(z) and "z" not in vars(self):
            # For a few folds, predicting all rows is faster than gathering the held-out ones.
            eta_deltas = (deltas.T @ z)[self.repeat_by_row(np.arange(len(self.folds))), self.rows]
        else:
            eta_deltas = self.compute_eta_deltas(deltas)
        return self.basis.eta[self.rows] + eta_deltas

    def compute_scores(self, values: Floats) -> Floats:
        """Return each fold's ``z @ values`` over its held-out rows, with shape (p, folds)."""
        if self.is_leave_one_out:
            return self.z * values
        return np.array([self.z[:, fold_slice] @ values[fold_slice] for fold_slice in self._fold_slices]).T

    def compute_grams(self, weights: Floats) -> Floats:
        """Return each fold's ``z diag(weights) z'`` over its held-out rows, with shape (folds, p, p)."""
        if self.is_leave_one_out:
            return np.einsum("if,jf->fij", self.z * weights, self.z)
        grams = np.zeros((len(self.folds), len(self.basis.z), len(self.basis.z)))
        for index, block, z in self._generate_blocks():
            grams[index] += compute_gram(z, weights[block])
        return grams

    def compute_grams_and_scores(self, weights: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Return `compute_grams` of ``weights`` and `compute_scores` of ``values``, in one pass over z."""
        if self.is_leave_one_out:
            return self.compute_grams(weights), self.compute_scores(values)
        fold_count, p = len(self.folds), len(self.basis.z)
        grams, scores = np.zeros((fold_count, p, p)), np.zeros((fold_count, p))
        for index, block, z in self._generate_blocks():
            grams[index] += compute_gram(z, weights[block])
            scores[index] += z @ values[block]
        return grams, scores.T

    @cached_property
    def full_fit_grams(self) -> Floats:
        """`compute_grams` of the full fit's working weights."""
        return self.compute_grams(self.basis.compute_working_values(slice(None), self.basis.eta)[1][self.rows])

    def _generate_blocks(self) -> Iterator[tuple[int, slice, Floats]]:
        """Yield a fold's index, a slice of its ``rows``, and their z. A large z is gathered by blocks, not copied."""
        z = self.basis.z
        if not z.flags.c_contiguous or z.size <= _MAX_COPIED_CELLS or self.mean_size < _BLOCK_ROWS:
            yield from ((index, block, self.z[:, block]) for index, block in enumerate(self._fold_slices))
            return
        block_count = self.mean_size // _BLOCK_ROWS
        edges = self._sizes.cumsum() - self._sizes * np.arange(block_count, -1, -1)[:, None] // block_count
        for starts, stops in pairwise(edges):
            # Interleaved folds share cache lines, so one call gathers a block of each. "clip" skips the bounds check.
            blocks = list(map(slice, starts, stops, strict=True))
            gathered = z.take(np.concatenate([self.rows[block] for block in blocks]), axis=1, mode="clip")
            yield from zip(count(), blocks, np.split(gathered, (stops - starts).cumsum()[:-1], axis=1))


def invert_matrices(matrices: Floats) -> Floats:
    """Invert a stack of matrices. The inverse of a singular one is NaN."""
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        inverses, is_invertible = np.full_like(matrices, np.nan), np.linalg.slogdet(matrices)[0] > 0
        inverses[is_invertible] = np.linalg.inv(matrices[is_invertible])
        return inverses


def multiply_per_fold(matrices: Floats, vectors: Floats) -> Floats:
    """Return ``matrices[k] @ vectors[:, k]`` for each fold k, with shape (p, folds)."""
    return (matrices @ vectors.T[:, :, None])[:, :, 0].T


@dataclass(frozen=True, eq=False)
class _RankOneDowndate:
    """The matrices ``I - w z z'``, inverted by the Sherman-Morrison formula."""

    min_information: Floats
    z: Floats
    weights: Floats

    def solve(self, right_side: Floats, indexer: Indexer = slice(None)) -> Floats:
        """Solve the systems of the folds that ``indexer`` selects."""
        z = take_columns(self.z, indexer)
        multipliers = self.weights[indexer] * compute_column_dots(z, right_side) / self.min_information[indexer]
        return right_side + z * multipliers


@dataclass(frozen=True, eq=False)
class _BlockDowndate:
    """The matrices ``I - z diag(w) z'``, inverted explicitly."""

    min_information: Floats
    inverses: Floats

    def solve(self, right_side: Floats, indexer: Indexer = slice(None)) -> Floats:
        """Solve the systems of the folds that ``indexer`` selects."""
        return multiply_per_fold(self.inverses[indexer], right_side)


def downdate_hessian(
    held_out: HeldOutRows, weights: Floats, whitener: Floats | None = None, held_out_grams: Floats | None = None
) -> _RankOneDowndate | _BlockDowndate:
    """Return a solver for each fold's Hessian: the full one minus ``z diag(weights) z'`` over its held-out rows.

    It works in the coordinates of ``whitener``, where the full Hessian is the identity. Its ``min_information`` is a
    lower bound on each fold's smallest eigenvalue there. Pass ``held_out_grams`` if they are already computed.
    """
    if held_out.is_leave_one_out:
        z = held_out.z if whitener is None else whitener @ held_out.z
        return _RankOneDowndate(1 - weights * compute_column_dots(z, z), z, weights)
    grams = held_out.compute_grams(weights) if held_out_grams is None else held_out_grams
    whitened_grams = grams if whitener is None else whitener @ grams @ whitener.T
    inverses = invert_matrices(np.eye(len(held_out.basis.z)) - whitened_grams)
    return _BlockDowndate(1 / np.abs(inverses).sum(axis=1).max(axis=1), inverses)
