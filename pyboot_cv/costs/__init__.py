"""The built-in costs. Each can be passed as ``cost=``, or called on observed and predicted values.

To add one, define it in this file and list it in ``__all__``. Its ``r_code`` is an R expression in ``y``, ``yhat``,
the prior ``weights``, a two-column response's ``trials`` and the fold's ``fit``.
"""

import numpy as np

from pyboot_cv.costs import terms
from pyboot_cv.costs.built_in import define_cost, define_row_mean_cost
from pyboot_cv.costs.cost import Cost as Cost
from pyboot_cv.costs.predictions import CostInputs
from pyboot_cv.costs.rounding import ROUNDING_RTOL
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError

__all__ = ["auc", "deviance", "log_loss", "log_score", "mae", "misclassification", "mse", "r2", "rmse"]

_OUT_OF_RANGE_HINT = (
    "A prediction may be at or beyond the edge of the family's range. Use a link such as log, or costs.mse."
)


@define_row_mean_cost(terms.convert_to_numbers, r_code="mean((y - yhat)^2)", is_squared_error=True)
def mse(inputs: CostInputs) -> Floats:
    """Compute the mean squared error. For two classes this is the Brier score.

    Parameters
    ----------
    y : array_like of shape (rows,)
        Observed values.
    yhat : array_like of shape (rows,)
        Predicted values.

    Returns
    -------
    float
        The cost. Lower is better. NaN if a value is missing.

    Examples
    --------
    >>> mse([1, 2], [1, 4])
    2.0
    """
    error = inputs.y - inputs.yhat
    return np.multiply(error, error, out=error)


@define_row_mean_cost(
    terms.convert_to_numbers, r_code="sqrt(mean((y - yhat)^2))", is_squared_error=True, finalize=np.sqrt
)
def rmse(inputs: CostInputs) -> Floats:
    """Compute the square root of the mean squared error.

    Parameters
    ----------
    y : array_like of shape (rows,)
        Observed values.
    yhat : array_like of shape (rows,)
        Predicted values.

    Returns
    -------
    float
        The cost. Lower is better. NaN if a value is missing.

    Examples
    --------
    >>> rmse([1, 2], [4, 5])
    3.0
    """
    return mse.compute_losses(inputs)


@define_row_mean_cost(
    terms.convert_to_numbers, r_code="mean(abs(y - yhat))", get_branch=lambda inputs: inputs.y > inputs.yhat
)
def mae(inputs: CostInputs) -> Floats:
    """Compute the mean absolute error.

    Parameters
    ----------
    y : array_like of shape (rows,)
        Observed values.
    yhat : array_like of shape (rows,)
        Predicted values.

    Returns
    -------
    float
        The cost. Lower is better. NaN if a value is missing.

    Examples
    --------
    >>> mae([1, 2], [1, 4])
    1.0
    """
    return np.abs(inputs.y - inputs.yhat)


@define_cost(
    terms.convert_to_numbers,
    r_code="1 - sum((y - yhat)^2) / sum((y - mean(y))^2)",
    smooth=True,
    higher_is_better=True,
    non_finite_hint="The response is constant in those rows. Use fewer folds, or Cost(costs.r2, pooled=True).",
)
def r2(inputs: CostInputs) -> float:
    """Compute the proportion of the variance of `y` that `yhat` explains.

    Parameters
    ----------
    y : array_like of shape (rows,)
        Observed values.
    yhat : array_like of shape (rows,)
        Predicted values.

    Returns
    -------
    float
        At most 1, and negative if the mean of `y` predicts better. Higher is better. NaN if a value is missing.

    Examples
    --------
    >>> r2([1, 2, 3], [1, 2, 4])
    0.5
    """
    if not np.ptp(inputs.y):
        return np.nan
    return float(1 - np.sum((inputs.y - inputs.yhat) ** 2) / np.sum((inputs.y - inputs.y.mean()) ** 2))


def _compute_misclassification_losses(inputs: CostInputs) -> Floats:
    if inputs.are_labels:
        return (inputs.y != inputs.yhat).astype(float)
    excess_errors = np.abs(inputs.y - inputs.yhat) - 0.5
    return (excess_errors > ROUNDING_RTOL) + 0.5 * (np.abs(excess_errors) <= ROUNDING_RTOL)


@define_row_mean_cost(
    terms.convert_to_classes,
    r_code=f"mean(ifelse(abs(abs(y - yhat) - 0.5) <= {ROUNDING_RTOL}, 0.5, abs(y - yhat) > 0.5))",
    get_branch=_compute_misclassification_losses,
    smooth=False,
)
def misclassification(inputs: CostInputs) -> Floats:
    """Compute the fraction of wrong labels, or of probabilities more than 0.5 from the outcome.

    A probability of exactly 0.5 counts as half an error.

    Parameters
    ----------
    y : array_like of shape (rows,)
        Observed classes.
    yhat : array_like of shape (rows,)
        Predicted labels, or the event's probabilities. A matrix has a column of probabilities for each class.

    Returns
    -------
    float
        The cost. Lower is better. NaN if a value is missing.

    Examples
    --------
    >>> misclassification([0, 1, 1, 1], [0.2, 0.4, 0.6, 0.8])
    0.25
    """
    return _compute_misclassification_losses(inputs)


@define_row_mean_cost(
    terms.convert_to_probabilities,
    r_code="-mean(y * log(yhat) + (1 - y) * log(1 - yhat))",
    non_finite_hint="An outcome was given a probability of 0. Keep probabilities off 0 and 1, or use costs.mse.",
)
def log_loss(inputs: CostInputs) -> Floats:
    """Compute the mean negative log-likelihood of outcomes in [0, 1], or of any number of classes.

    Parameters
    ----------
    y : array_like of shape (rows,)
        Observed classes or proportions.
    yhat : array_like of shape (rows,)
        The event's probabilities. A matrix has a column of probabilities for each class.

    Returns
    -------
    float
        The cost. Lower is better. NaN if a value is missing.

    Examples
    --------
    >>> round(log_loss([0, 1], [0.5, 0.5]), 4)
    0.6931
    """
    # An outcome that did not occur has a loss of 0, even at a probability of 0.
    event_probabilities, nonevent_probabilities = (
        np.where(inputs.y == 0, 1, inputs.yhat),
        np.where(inputs.y == 1, 1, 1 - inputs.yhat),
    )
    return -(inputs.y * np.log(event_probabilities) + (1 - inputs.y) * np.log(nonevent_probabilities))


@define_cost(
    terms.convert_to_ranks,
    r_code="(mean(rank(round(yhat, 11))[y == max(y)]) - (sum(y == max(y)) + 1) / 2) / sum(y != max(y))",
    higher_is_better=True,
    ranks_rows=True,
)
def auc(inputs: CostInputs) -> float:
    """Compute the area under the ROC curve.

    It is the probability that an event is ranked above a non-event. A tie counts as a half.

    Parameters
    ----------
    y : array_like of shape (rows,)
        Two classes, of which the second is the event.
    yhat : array_like of shape (rows,)
        Scores that increase with the event's probability.

    Returns
    -------
    float
        The area. Higher is better. NaN if a value is missing.

    Examples
    --------
    >>> auc([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.8])
    0.875
    """
    is_event = inputs.y == 1
    event_scores, nonevent_scores = np.sort(inputs.yhat[is_event]), np.sort(inputs.yhat[~is_event])
    if not len(event_scores) or not len(nonevent_scores):
        raise PybootError(
            "auc needs both classes among the rows that it scores. Use fewer folds, spread the classes with strata=, "
            "or score all folds at once with Cost(costs.auc, pooled=True)."
        )
    lower_count, lower_or_tied_count = (
        np.searchsorted(nonevent_scores, event_scores, side).sum() for side in ("left", "right")
    )
    return (lower_count + lower_or_tied_count) / (2 * len(event_scores) * len(nonevent_scores))


def _describe_variance_mismatch(first: CostInputs, second: CostInputs) -> str | None:
    # The variance function determines the deviance, and its values at two means identify it.
    means = np.array([[0.3], [0.6]])
    has_same_theta_status = (first.theta is None) == (second.theta is None)
    if has_same_theta_status and np.all(first.distribution.variance(means) == second.distribution.variance(means)):
        return None
    return "have other families or thetas, whose deviances are not on one scale. Use costs.log_score."


@define_row_mean_cost(
    terms.convert_to_distributions,
    r_code="sum(family(fit)$dev.resids(y, yhat, weights)) / sum(weights)",
    weighted=True,
    describe_mismatch=_describe_variance_mismatch,
    non_finite_hint=_OUT_OF_RANGE_HINT,
)
def deviance(inputs: CostInputs) -> Floats:
    """Compute the family's deviance, divided by the total prior weight.

    Parameters
    ----------
    y : array_like of shape (rows,)
        Observed values.
    yhat : array_like of shape (rows,)
        Predicted means.
    weights : array_like of shape (rows,), optional
        Prior weights.
    family : Family or str, optional
        The distribution of `y`. Required unless `y` is a factor of two levels.

    Returns
    -------
    float
        The cost. Lower is better. NaN if a value is missing.

    Examples
    --------
    >>> round(deviance([0, 3], [1, 2], family="poisson"), 4)
    1.2164
    """
    return inputs.distribution.unit_deviance(inputs.y, inputs.yhat)


_LOG_SCORE_R_CODE = """{
  dispersion <- sum(residuals(fit, "pearson")^2) / df.residual(fit) / ifelse(weights > 0, weights, 1)
  if (is.null(trials)) trials <- ifelse(y %in% 0:1, 1, weights)
  densities <- switch(family(fit)$family,
    gaussian = dnorm(y, yhat, sqrt(dispersion), log = TRUE),
    binomial = weights / trials * dbinom(round(trials * y), round(trials), yhat, log = TRUE),
    poisson = weights * dpois(y, yhat, log = TRUE),
    Gamma = dgamma(y, 1 / dispersion, scale = yhat * dispersion, log = TRUE),
    inverse.gaussian = -(log(2 * pi * dispersion * y^3) + (y - yhat)^2 / (y * yhat^2 * dispersion)) / 2,
    # The negative binomial. A fixed theta is recovered from the variance, which at a mean of 1 is 1 + 1 / theta.
    weights * dnbinom(y, c(fit$theta, 1 / (family(fit)$variance(1) - 1))[1], mu = yhat, log = TRUE)
  )
  -mean(densities[weights > 0])
}"""


def _describe_density_mismatch(first: CostInputs, second: CostInputs) -> str | None:
    is_continuous = first.distribution.density_has_dispersion
    if is_continuous != second.distribution.density_has_dispersion:
        return "give a count's probability and an amount's density, which are not on one scale. Use costs.mse."
    if not is_continuous and not np.array_equal(first.weights, second.weights):
        return "have different prior weights, which multiply a count's log_score. Fit both with the same weights."
    return None


@define_row_mean_cost(
    terms.convert_to_densities,
    r_code=_LOG_SCORE_R_CODE,
    weighted=True,
    get_weights=lambda inputs: np.sign(inputs.weights),
    describe_mismatch=_describe_density_mismatch,
    non_finite_hint=f"{_OUT_OF_RANGE_HINT} Or else a count is not whole: for a rate, fit the counts with an offset.",
)
def log_score(inputs: CostInputs) -> Floats:
    """Compute the mean negative log density, which is comparable across families.

    Cross-validation uses each fold's estimate of theta or the dispersion. A prior weight divides a row's dispersion.
    In a family without a dispersion, it multiplies the row's log density.

    Parameters
    ----------
    y : array_like of shape (rows,)
        Observed values.
    yhat : array_like of shape (rows,)
        Predicted means.
    weights : array_like of shape (rows,), optional
        Prior weights.
    family : Family or str, optional
        The distribution of `y`. Required unless `y` is a factor of two levels.
    dispersion : float, optional
        Required if the family's density has a dispersion.

    Returns
    -------
    float
        The cost. Lower is better. NaN if a value is missing.

    Examples
    --------
    >>> round(log_score([0, 1], [1, 1], family="poisson"), 4)
    1.0
    """
    family, weights = inputs.distribution, inputs.weights
    if inputs.dispersion is None or not family.density_has_dispersion:
        return -family.log_density(inputs.y, inputs.yhat, weights, trials=inputs.trials)
    return -family.log_density(
        inputs.y, inputs.yhat, np.sign(weights), inputs.dispersion / np.where(weights > 0, weights, 1)
    )
