"""The binomial, Poisson and negative binomial families."""

import math
from typing import Any, override

import numpy as np
lazy from scipy.special import gammaln, xlog1py, xlogy

from pyboot_cv.families.family import CodedResponse, Family, UnclampedTerms, describe_event, is_binary
from pyboot_cv.families.links import Link, as_link
from pyboot_cv.rcompat.printing import format_number
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import EPS, Floats, Mask
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.validation import validate_call, validate_finite_number

# R calls a fitted mean "numerically 0" below this.
_NUMERICALLY_ZERO = 10 * EPS
# R warns if a count is this far from an integer, and gives it density 0 beyond this relative distance.
_COUNT_WARNING_TOLERANCE = 1e-3
_INTEGER_COUNT_RTOL = 1e-7
# R's substitute for a response of 0 where a positive value is required.
ZERO_REPLACEMENT = 0.1
_MASS_ZERO_REPLACEMENT = 1 / 6


def _compute_y_log_ratio(y: Floats, mu: Floats) -> Floats:
    # This equals np.where(y > 0, y, 1), whose branches are slow on counts that are often 0.
    return y * np.log(np.maximum(y, y <= 0) / mu)


def _mask_non_integer_counts(counts: Floats, log_density: Floats) -> Floats:
    return np.where(np.abs(counts - counts.round()) > _INTEGER_COUNT_RTOL * np.maximum(1, counts), -np.inf, log_density)


def _collect_count_warnings(
    family: Family, name: str, counts: Floats, bound_distances: Floats, bounds: str
) -> list[str]:
    """Return the binomial or Poisson warnings. ``bound_distances`` are the distances of the means to ``bounds``."""
    messages = []
    if family.has_density and np.abs(counts - counts.round()).max() > _COUNT_WARNING_TOLERANCE:
        messages.append(f"{name} does not give whole counts. Check it and the weights, or use quasi{family.name}.")
    if family.has_density and bound_distances.min() < _NUMERICALLY_ZERO:
        messages.append(f"Some fitted values are numerically {bounds}: the terms may separate the outcomes.")
    return messages


class BinomialFamily(Family):
    """The binomial and quasibinomial families."""

    is_binary = True
    mean_bounds = (0, 1)
    response_rule = "between 0 and 1"

    @property
    @override
    def has_canonical_cumulants(self) -> bool:
        return self.link.name == "logit"

    @override
    def is_valid_response(self, y: Floats) -> Mask:
        return (y >= 0) & (y <= 1)

    @override
    def encode_response(self, name: str, value: Vector) -> CodedResponse:
        if value.has_levels:
            return CodedResponse(np.sign(value.values), event=describe_event(name, value))
        if value.values.size == len(value):
            return CodedResponse(value.values.ravel(), event=describe_event(name, value))
        if value.values.shape[1] != 2:
            raise PybootError(f"{name} has {value.values.shape[1]} columns. Pass two: the successes and the failures.")
        if (value.values < 0).any():
            raise PybootError(
                f"{name} must be 0 or more, but it holds {value.values.min():g}. "
                "The second column counts the failures, not the trials."
            )
        trials = value.values.sum(axis=1)
        return CodedResponse(value.values[:, 0] / np.where(trials > 0, trials, 1), trials)

    @override
    def compute_starting_means(self, y: Floats, weights: Floats) -> Floats:
        return (weights * y + 0.5) / (weights + 1)

    @override
    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    @override
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        if is_binary(y).all():
            # In-place operations keep a batch of folds in the cache.
            values = np.asarray(1 - y - mu)
            np.log(np.abs(values, out=values), out=values)
            return np.multiply(values, -2, out=values)
        return 2 * (_compute_y_log_ratio(y, mu) + _compute_y_log_ratio(1 - y, 1 - mu))

    @override
    def compute_unclamped_terms(self, y: Floats, eta: Floats) -> UnclampedTerms:
        success, failure = self.link.compute_log_mean(eta), self.link.compute_log_complement(eta)
        deviance = -2 * (y * success.value + (1 - y) * failure.value)
        if not is_binary(y).all():
            deviance += 2 * (xlogy(y, y) + xlogy(1 - y, 1 - y))
        score = y * success.derivative + (1 - y) * failure.derivative
        return UnclampedTerms(deviance, score, -success.derivative * failure.derivative)

    @override
    def log_density(
        self, y: Floats, mu: Floats, weights: Floats, dispersion: Any = 1.0, trials: Floats | None = None
    ) -> Floats:
        if trials is None:
            trials = np.where(is_binary(y), 1, weights)
        frequencies = weights / np.where(trials > 0, trials, 1)
        successes = trials * y
        failures = trials - successes
        log_coefficient = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(failures + 1)
        log_mass = log_coefficient + xlogy(successes, mu) + xlog1py(failures, -mu)
        return _mask_non_integer_counts(successes, frequencies * log_mass)

    @override
    def log_likelihood(self, y: Floats, mu: Floats, weights: Floats, trials: Floats | None) -> float:
        # R rounds the counts, and uses the weights as the trials unless a row has more than one trial.
        if trials is None or (trials <= 1).all():
            trials = weights
        frequencies = weights / np.where(trials > 0, trials, 1)
        successes, trials = np.round(trials * y), np.round(trials)
        return super().log_likelihood(successes / np.maximum(trials, 1), mu, frequencies * trials, trials)

    @override
    def collect_warnings(self, name: str, y: Floats, mu: Floats, weights: Floats) -> list[str]:
        return _collect_count_warnings(self, name, y * weights, np.minimum(mu, 1 - mu), "0 or 1")


class _CountFamily(Family):
    mean_bounds = (0, math.inf)
    response_rule = "0 or more"

    def is_valid_response(self, y: Floats) -> Mask:
        return y >= 0


class _Poisson(_CountFamily):
    variance_power = 1

    @property
    def has_canonical_cumulants(self) -> bool:
        return self.link.power == 0

    def compute_starting_means(self, y: Floats, weights: Floats) -> Floats:
        return y + ZERO_REPLACEMENT

    def variance(self, mu: Floats) -> Floats:
        return mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (_compute_y_log_ratio(y, mu) - (y - mu))

    def log_density(
        self, y: Floats, mu: Floats, weights: Floats, dispersion: Any = 1.0, trials: Floats | None = None
    ) -> Floats:
        return _mask_non_integer_counts(y, weights * (xlogy(y, mu) - mu - gammaln(y + 1)))

    def collect_warnings(self, name: str, y: Floats, mu: Floats, weights: Floats) -> list[str]:
        return _collect_count_warnings(self, name, y, mu, "0")


class _NegativeBinomial(_CountFamily):
    r_package = "MASS"
    has_default_test = False
    # R's summary treats a fixed theta as a quasi family, although the density has no dispersion.
    estimates_dispersion = True

    def compute_starting_means(self, y: Floats, weights: Floats) -> Floats:
        return y + _MASS_ZERO_REPLACEMENT * (y == 0)

    def variance(self, mu: Floats) -> Floats:
        return mu + mu**2 / self.theta

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        size_term = (y + self.theta) * np.log((y + self.theta) / (mu + self.theta))
        return 2 * (y * np.log(np.maximum(y, 1) / mu) - size_term)

    def log_density(
        self, y: Floats, mu: Floats, weights: Floats, dispersion: Any = 1.0, trials: Floats | None = None
    ) -> Floats:
        theta = self.theta
        log_coefficient = gammaln(theta + y) - gammaln(theta) - gammaln(y + 1)
        return weights * (log_coefficient + theta * np.log(theta) + y * np.log(mu) - (theta + y) * np.log(theta + mu))

    def format_r_call(self, digits: int) -> str:
        link = "" if self.link.name == "log" else f", link = {self.link.format_r_argument(digits)}"
        return f"negative.binomial({format_number(self.theta, digits)}{link})"


@validate_call()
def binomial(link: str | Link = "logit") -> Family:
    """Return the binomial family, for binary outcomes or successes out of several trials.

    Parameters
    ----------
    link : str or Link
        The name of a link in R, or the result of `power`.

    Returns
    -------
    Family
        The value for the ``family`` of `glm`.

    Examples
    --------
    >>> binomial()
    binomial(link = "logit")
    """
    return BinomialFamily("binomial", as_link(link))


@validate_call()
def quasibinomial(link: str | Link = "logit") -> Family:
    """Return the quasibinomial family: the binomial fit, with an estimated dispersion and no likelihood.

    Parameters
    ----------
    link : str or Link
        The name of a link in R, or the result of `power`.

    Returns
    -------
    Family
        The value for the ``family`` of `glm`.

    Examples
    --------
    >>> quasibinomial("cloglog")
    quasibinomial(link = "cloglog")
    """
    return BinomialFamily("quasibinomial", as_link(link), has_density=False)


@validate_call()
def poisson(link: str | Link = "log") -> Family:
    """Return the Poisson family, for counts.

    Parameters
    ----------
    link : str or Link
        The name of a link in R, or the result of `power`.

    Returns
    -------
    Family
        The value for the ``family`` of `glm`.

    Examples
    --------
    >>> poisson("sqrt")
    poisson(link = "sqrt")
    """
    return _Poisson("poisson", as_link(link))


@validate_call()
def quasipoisson(link: str | Link = "log") -> Family:
    """Return the quasi-Poisson family: the Poisson fit, with an estimated dispersion and no likelihood.

    Parameters
    ----------
    link : str or Link
        The name of a link in R, or the result of `power`.

    Returns
    -------
    Family
        The value for the ``family`` of `glm`.

    Examples
    --------
    >>> quasipoisson()
    quasipoisson(link = "log")
    """
    return _Poisson("quasipoisson", as_link(link), has_density=False)


@validate_call()
def negative_binomial(theta: float, link: str | Link = "log") -> Family:
    """Return the negative binomial family, for counts with variance ``mu + mu**2 / theta``.

    Parameters
    ----------
    theta : float
        The size parameter, above 0. To estimate it, use `glm_nb`.
    link : str or Link
        The name of a link in R, or the result of `power`.

    Returns
    -------
    Family
        The value for the ``family`` of `glm`.

    Examples
    --------
    >>> negative_binomial(1.5)
    negative.binomial(1.5)
    """
    theta = validate_finite_number("theta", theta, "a number above 0", lambda size: size > 0)
    return _NegativeBinomial(f"Negative Binomial({format_number(round(theta, 4))})", as_link(link), theta=theta)
