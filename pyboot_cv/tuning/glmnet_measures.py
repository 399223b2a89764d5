"""The measures of R's ``cv.glmnet``, for all lambdas at once.

They differ from the package's costs. The binomial ``mse`` and ``mae`` sum over both classes, so they are twice the
usual values, and the deviance clamps probabilities.
"""

import numpy as np
import scipy

from pyboot_cv.utils.arrays import Floats

# Each family's measures, with the default first, and their names in R's printout.
MEASURE_NAMES = {
    "gaussian": {"mse": "Mean-Squared Error", "deviance": "Mean-squared Error", "mae": "Mean Absolute Error"},
    "binomial": {
        "deviance": "Binomial Deviance",
        "class": "Misclassification Error",
        "auc": "AUC",
        "mse": "Mean-Squared Error",
        "mae": "Mean Absolute Error",
    },
    "poisson": {"deviance": "Poisson Deviance", "mse": "Mean-Squared Error", "mae": "Mean Absolute Error"},
}
# R's binomial deviance keeps probabilities this far from 0 and 1.
_MIN_PROBABILITY = 1e-5
# Rows with equal predictors can get probabilities that differ by this much, since BLAS rounds by position in a block.
_TIE_TOLERANCE = 1e-15


def compute_row_losses(family: str, measure: str, y: Floats, means: Floats) -> Floats:
    """Return the loss of each row at each lambda. ``means`` has a column for each lambda."""
    y, xlogy = y[:, None], scipy.special.xlogy
    if measure == "class":
        return np.where(means > 0.5, 1 - y, y)
    if measure == "deviance" and family == "binomial":
        means = np.clip(means, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        if np.isin(y, (0, 1)).all():
            return -2 * np.log(np.abs(1 - y - means))
        return 2 * (xlogy(y, y) + xlogy(1 - y, 1 - y) - y * np.log(means) - (1 - y) * np.log(1 - means))
    if measure == "deviance" and family == "poisson":
        # The bounds keep the loss of a mean that overflowed or underflowed from being NaN.
        log_means = np.log(np.clip(means, np.finfo(float).tiny, np.finfo(float).max))
        return 2 * (xlogy(y, y) - y - y * log_means + means)
    errors = means - y
    losses = np.abs(errors, out=errors) if measure == "mae" else np.square(errors, out=errors)
    return 2 * losses if family == "binomial" else losses


def compute_auc(y: Floats, weights: Floats, means: Floats) -> Floats:
    """Return the weighted area under the ROC curve at each lambda, or NaN if the rows have only one class."""
    order = np.argsort(means.T, axis=1)
    ranked = np.take_along_axis(means.T, order, axis=1)
    positives, negatives = (weights * y)[order], (weights * (1 - y))[order]
    through = negatives.cumsum(axis=1)
    below = through - negatives
    # A positive row outranks the negative weight below its group of ties, and half of that within the group.
    is_boundary = np.diff(ranked, axis=1) > _TIE_TOLERANCE * ranked[:, 1:]
    below[:, 1:] *= is_boundary
    through[:, :-1][~is_boundary] = np.inf
    outranked = np.maximum.accumulate(below, axis=1) + np.minimum.accumulate(through[:, ::-1], axis=1)[:, ::-1]
    with np.errstate(invalid="ignore"):
        return np.vecdot(positives, outranked) / (2 * (weights @ y) * (weights @ (1 - y)))
