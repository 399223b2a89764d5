"""The leverage of each row in a fitted model."""

import numpy as np

from pyboot_cv.linalg.gram import GramFactorization
from pyboot_cv.linalg.least_squares import Factorization
from pyboot_cv.linalg.model_matrix import Matrix, ModelMatrix, split_rows
from pyboot_cv.utils.arrays import Floats, make_chunk_slices

# A block of this many doubles stays in a level-2 cache beside its product.
_BLOCK_CELLS = 40_000


def compute_unscaled_variances(x: Matrix, factorization: Factorization) -> Floats:
    """Return the diagonal of ``x @ inv(X'WX) @ x.T``: the variance of each row's prediction at dispersion 1."""
    root = (
        factorization.row_whitener if isinstance(factorization, GramFactorization) else factorization.compute_whitener()
    )
    variances = np.empty(len(x))
    if isinstance(x, ModelMatrix):
        for rows, chunk in split_rows(x, root.shape[1]):
            variances[rows] = np.square(chunk @ root).sum(axis=1)
        return variances
    for rows in make_chunk_slices(len(x), len(root), max(_BLOCK_CELLS, root.size)):
        z = root.T @ x[rows].T
        np.einsum("ij,ij->j", z, z, out=variances[rows])
    return variances


def compute_leverages(x: Matrix, factorization: Factorization, weights: Floats) -> Floats:
    """Return the diagonal of the hat matrix."""
    leverages = compute_unscaled_variances(x, factorization)
    leverages *= weights
    return leverages
