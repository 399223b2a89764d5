"""Weighted least squares on either kind of model matrix: QR for an array, and the Gram matrix for a `ModelMatrix`."""

import numpy as np

from pyboot_cv.linalg.gram import Estimate, GramFactorization, factorize_gram
from pyboot_cv.linalg.model_matrix import Matrix, ModelMatrix
from pyboot_cv.linalg.qr import QrFactorization, factorize_qr
from pyboot_cv.utils.arrays import Floats

type Factorization = QrFactorization | GramFactorization


def factorize(
    x: Matrix, response: Floats, weights: Floats, tolerance: float, estimate: Estimate | None = None
) -> Factorization:
    """Regress ``response`` on ``x``, without the columns that R's rank rule drops at ``tolerance``."""
    if isinstance(x, ModelMatrix) and (factorization := factorize_gram(x, response, weights, tolerance, estimate)):
        return factorization
    return factorize_qr(np.asarray(x), response, np.sqrt(weights), tolerance)
