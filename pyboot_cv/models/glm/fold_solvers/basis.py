"""The coordinate system that the fold solvers share.

A fold's model is stored as ``delta``, its coefficients minus the full fit's. Its linear predictor is

    eta + delta @ z,

where ``eta`` is the full fit's, and ``z`` is a well-conditioned basis of the model matrix's column space.

Throughout this package a *row* is an observation, and arrays have the rows, or the folds, on their last axis. So ``z``
has shape (p, n), and the deltas of several folds have shape (p, folds).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from pyboot_cv.families import Family
from pyboot_cv.models.glm.fold_solvers.monomials import Monomials, compute_gram, evaluate_in_blocks
from pyboot_cv.models.glm.solvers.problem import GlmProblem, GlmSolution, IrlsControl
from pyboot_cv.utils.arrays import CACHE_BLOCK_CELLS, EPS, Floats, Ints, Mask, make_chunk_slices

# The maximum relative error of a held-out prediction.
TOLERANCE = 1e-8
# The part of TOLERANCE that is reserved for rounding error.
ROUNDING_TOLERANCE = TOLERANCE / 10
# The rounding error of normal equations is EPS times their condition number.
MAX_CONDITION_NUMBER = ROUNDING_TOLERANCE / EPS
# With fewer sparse columns, too few monomials vanish to save time.
_MIN_SPARSE_COLUMNS = 4
# A model matrix whose variance inflation factors are all below this loses few digits, and is the basis without a copy.
_MAX_UNTRANSFORMED_INFLATION = 100
# The sample size for classifying columns as sparse or dense. A misclassification affects only the speed.
_SAMPLED_ROWS = 200
# A matrix product reaches full throughput with this many folds, and with at least p of them.
_FOLDS_PER_PRODUCT = 32
# A larger table of products would not stay in the cache between IRLS steps.
_MAX_CACHED_PRODUCTS = 500_000

RowIndexer = Ints | slice
Indexer = Ints | Mask | slice


def take_columns(values: Floats, indexer: Indexer) -> Floats:
    """Return ``values[..., indexer]`` in C order. Advanced indexing would return it in Fortran order."""
    if isinstance(indexer, slice):
        return values[..., indexer]
    return values.compress(indexer, axis=-1) if indexer.dtype == bool else values.take(indexer, axis=-1)


def compute_column_dots(a: Floats, b: Floats) -> Floats:
    """Return the inner product of each column of ``a`` with the same column of ``b``."""
    return np.einsum("ij,ij->j", a, b)


def compute_column_norms(a: Floats, transform: Floats | None = None) -> Floats:
    """Return the Euclidean norm of each column of ``transform @ a``."""
    if transform is None:
        return np.sqrt(compute_column_dots(a, a))
    return evaluate_in_blocks(lambda block: compute_column_norms(transform @ a[:, block]), a.shape[1], 2 * len(a))


def invert_cholesky_factor(lower: Floats) -> Floats:
    """Invert a lower triangular matrix. A general inverse would pivot, and lose digits where the scales differ."""
    return dtrtri(lower, lower=True)[0]


def compute_scores_and_weights(
    family: Family, y: Floats, prior_weights: Floats, eta: Floats, mu: Floats
) -> tuple[Floats, Floats]:
    """Return each row's score, which is the derivative of its quasi-likelihood in eta, and its working weight."""
    if family.has_canonical_cumulants:
        # For a batch of folds, testing for unit weights is much cheaper than multiplying by them.
        if mu.ndim > 1 and (prior_weights == 1).all():
            return y - mu, family.variance(mu)
        return prior_weights * (y - mu), prior_weights * family.variance(mu)
    derivative = family.link.inverse_derivative(eta, mu)
    ratio = prior_weights * (derivative / family.variance(mu))
    scores = ratio * (y - mu)
    return scores, np.multiply(ratio, derivative, out=np.empty_like(scores))


@dataclass(frozen=True, eq=False)
class Basis:
    """The full fit in the shared coordinates.

    Attributes
    ----------
    z : ndarray of shape (p, n)
        The basis.
    y, weights : ndarray of shape (n,)
        The response and the prior weights.
    free_theta : bool
        Whether each fold estimates the negative binomial's theta.
    eta, starting_eta : ndarray of shape (n,)
        The linear predictor of the full fit, and the one from which R starts.
    starting_information : ndarray of shape (p, p)
        The Fisher information at ``starting_eta``.
    rank_margin : float
        The factor by which the full fit passed R's rank test.
    rounding_error : float
        The relative error in ``z``.
    """

    z: Floats
    y: Floats
    weights: Floats
    family: Family
    control: IrlsControl
    free_theta: bool
    eta: Floats
    starting_eta: Floats
    starting_information: Floats
    monomials: Monomials
    rank_margin: float
    rounding_error: float = EPS

    @cached_property
    def max_magnitudes(self) -> Floats:
        """The maximum absolute value of each coordinate of ``z``."""
        return np.maximum(self.z.max(axis=1), -self.z.min(axis=1))

    @cached_property
    def pairwise_products(self) -> Floats | None:
        """The monomials of degree 2 in each row, or None if they are too large to cache."""
        is_small = self.monomials.count_terms(2) * len(self.y) <= _MAX_CACHED_PRODUCTS
        return self.monomials.evaluate(self.z, 2)[1] if is_small else None

    def get_family_at(self, theta: Floats | None) -> Family:
        """Return the family at ``theta``, or the full fit's if it is None."""
        return self.family if theta is None else self.family.with_theta(theta)

    def compute_working_values(
        self, rows: RowIndexer, eta: Floats, theta: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return the scores and working weights of ``rows``. ``eta`` and ``theta`` may have leading axes."""
        mu = self.family.link.inverse(eta)
        return compute_scores_and_weights(self.get_family_at(theta), self.y[rows], self.weights[rows], eta, mu)

    def compute_deviances(self, rows: RowIndexer, eta: Floats, theta: Floats | None = None) -> Floats:
        """Return the weighted deviances of ``rows``. ``eta`` and ``theta`` may have leading axes."""
        return self.weights[rows] * self.get_family_at(theta).unit_deviance(self.y[rows], self.family.link.inverse(eta))


def compute_folds_per_pass(basis: Basis) -> int:
    """Return the minimum number of folds that should share one pass over the rows."""
    return max(_FOLDS_PER_PRODUCT, len(basis.z))


def make_row_indexers(rows: Ints | None, n: int, fold_count: int) -> list[RowIndexer]:
    """Split ``rows``, or all n if it is None, into blocks whose values for ``fold_count`` folds fit in the cache."""
    blocks = make_chunk_slices(n if rows is None else len(rows), fold_count, 2 * CACHE_BLOCK_CELLS)
    return [block if rows is None else rows[block] for block in blocks]


class FoldFits(NamedTuple):
    """The fitted ``deltas`` of ``folds``, and their ``theta`` if it is estimated.

    The error of fold k's linear predictor in row j is at most ``error_bounds[k] * row_norms[j]``. For exact fits,
    ``row_norms`` is None.
    """

    folds: Ints
    deltas: Floats
    error_bounds: Floats
    theta: Floats | None = None
    row_norms: Floats | None = None

    def select(self, mask: Mask) -> FoldFits:
        """Return the fits for which ``mask`` is true."""
        if mask.all():
            return self
        deltas = take_columns(self.deltas, mask)
        theta = None if self.theta is None else self.theta[mask]
        return FoldFits(self.folds[mask], deltas, self.error_bounds[mask], theta, self.row_norms)

    @staticmethod
    def concatenate(batches: Sequence[FoldFits]) -> FoldFits:
        """Concatenate batches of fits that have no ``row_norms``."""
        if len(batches) == 1:
            return batches[0]
        folds, deltas, error_bounds, theta, _ = zip(*batches, strict=True)
        return FoldFits(
            np.concatenate(folds),
            np.hstack(deltas),
            np.concatenate(error_bounds),
            None if theta[0] is None else np.concatenate(theta),
        )


def make_exact_fits(folds: Ints, deltas: Floats, theta: Floats | None = None) -> FoldFits:
    """Return fits whose error bounds are 0."""
    return FoldFits(folds, deltas, np.zeros(len(folds)), theta)


@np.errstate(all="ignore")
def build_basis(problem: GlmProblem, solution: GlmSolution) -> Basis | None:
    """Build the basis. Return None if R's start is invalid, or if the error in z would exceed ROUNDING_TOLERANCE."""
    family, qr, p = problem.family, solution.qr, solution.rank
    x = problem.x.T if p == problem.x.shape[1] else problem.x.T[qr.kept_columns]
    whitener, overlap = qr.compute_whitener()[qr.kept_columns], np.ones((p, p), bool)
    make_basis = partial(
        Basis,
        y=problem.y,
        weights=problem.weights,
        family=family,
        control=problem.control,
        free_theta=problem.free_theta,
        eta=solution.eta,
        rank_margin=qr.rank_margin,
    )
    if family.is_least_squares:
        # Downdating gathers whole rows, so each row is contiguous in memory.
        z: Floats = (x.T @ whitener).T
        return make_basis(z=z, starting_eta=solution.eta, starting_information=np.eye(p), monomials=Monomials(overlap))

    starting_eta = problem.compute_starting_eta()
    starting_mu = family.link.inverse(starting_eta)
    weights = compute_scores_and_weights(family, problem.y, problem.weights, starting_eta, starting_mu)[1]
    sparse_transform = _build_sparse_transform(x, qr.r_factor)
    max_inflation = np.max(compute_column_norms(qr.r_factor) * compute_column_norms(whitener.T)) ** 2
    transform: Floats
    if sparse_transform is None and x.flags.c_contiguous and max_inflation < _MAX_UNTRANSFORMED_INFLATION:
        transform, z = np.eye(p), x
    else:
        transform = whitener if sparse_transform is None else sparse_transform
        z = transform.T @ x
    information = compute_gram(z, weights)
    if not (np.isfinite(information).all() and family.is_valid_fit(starting_eta, starting_mu)):
        return None
    whitened_information = whitener.T @ information @ whitener if z is x else information
    if sparse_transform is not None:
        is_nonzero = (z != 0).astype(np.float32)
        overlap = is_nonzero @ is_nonzero.T > 0
    elif np.linalg.cond(whitened_information, 1) > MAX_CONDITION_NUMBER**0.5:
        # Axes that diagonalize both the starting and the final information keep all those between well scaled,
        # even where separation takes some weights to zero.
        transform = whitener @ np.linalg.eigh(whitened_information)[1]
        z = transform.T @ x
        information = compute_gram(z, weights)
    rounding_error = _estimate_rounding_error(transform, information)
    if not rounding_error < ROUNDING_TOLERANCE:
        return None
    return make_basis(
        z=z,
        starting_eta=starting_eta,
        starting_information=information,
        monomials=Monomials(overlap),
        rounding_error=rounding_error,
    )


def _estimate_rounding_error(transform: Floats, information: Floats) -> float:
    """Return the relative error in ``z = transform.T @ x``, which grows with the cancellation in each coordinate."""
    inverse = np.linalg.inv(transform)
    x_norms = np.sqrt(compute_column_dots(inverse, information @ inverse))
    return EPS * float(np.max(x_norms @ np.abs(transform) / np.sqrt(information.diagonal())))


def _build_sparse_transform(x: Floats, r_factor: Floats) -> Floats | None:
    """Return a transform that only scales the sparse columns and orthonormalizes the others, if well conditioned."""
    sample = x[:, :: max(x.shape[1] // _SAMPLED_ROWS, 1)]
    dense = np.flatnonzero(2 * np.count_nonzero(sample, axis=1) > sample.shape[1])
    if len(x) - len(dense) < _MIN_SPARSE_COLUMNS:
        return None
    transform = np.diag(1 / compute_column_norms(r_factor))
    if len(dense):
        transform[np.ix_(dense, dense)] = np.linalg.inv(np.linalg.qr(r_factor[:, dense], "r"))
    # The sum of the variance inflation factors. The factor of 10 is a margin for the information that folds lose.
    inflation = np.square(np.linalg.inv(r_factor @ transform)).sum()
    return transform if inflation < MAX_CONDITION_NUMBER / 10 else None
