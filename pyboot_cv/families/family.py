"""The interface of a GLM family (McCullagh and Nelder 1989, chapter 2).

A row with mean mu and prior weight w has variance ``dispersion * variance(mu) / w``. The methods are elementwise,
so means may have a leading axis of folds, and theta or the dispersion may then be a column.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pyboot_cv.families.links import Link
from pyboot_cv.rcompat.printing import DEPARSE_DIGITS, EXACT_DIGITS
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import EPS, Floats, Mask
from pyboot_cv.utils.errors import PybootError, format_truncated_list

# A mean within this distance of a bound has lost half its digits, and is close to the link's clamp.
NEAR_CLAMP_MARGIN = math.sqrt(EPS)
# A clamped mean is EPS from a bound, up to rounding.
_CLAMP_MARGIN = 2 * EPS
# The cube of this mean, which is the highest power in R's variance functions, does not underflow.
_MIN_LOG_MEAN = math.log(1e-100)


class UnclampedTerms(NamedTuple):
    """The per-row deviance, score and Fisher information in eta, at prior weight 1 and without the link's clamp."""

    deviance: Floats
    score: Floats
    information: Floats


class CodedResponse(NamedTuple):
    """A numeric response, with the ``trials`` of a two-column response or the ``event`` that a binary 1 denotes."""

    y: Floats
    trials: Floats | None = None
    event: str | None = None


def is_binary(y: Floats) -> Mask:
    """Return the mask of the elements of ``y`` that are 0 or 1, which are the only solutions of y * y = y."""
    return y * y == y


def describe_event(name: str, response: Vector) -> str | None:
    """Return the meaning of 1 in a binary ``response``, or None. For a factor it is any level except the first."""
    if response.has_levels:
        baseline, *other_levels = response.labels
        return f"{name} is {other_levels[0]!r}" if len(other_levels) == 1 else f"{name} is not {baseline!r}"
    if not is_binary(response.values).all():
        return None
    return f"{name} is {'TRUE' if response.kind == 'logical' else 1}"


@dataclass(frozen=True, repr=False)
class Family(ABC):
    """A response distribution with a link function. Its ``repr`` is the R call that creates it.

    Attributes
    ----------
    name : str
        R's ``family$family``.
    link : Link
        The link function.
    has_density : bool
        False for the quasi families, which define only a mean and a variance, and so have no likelihood.
    variance_name : str or None
        The ``variance`` argument of `quasi`.
    theta : float or None
        The size parameter of the negative binomial family.

    Examples
    --------
    >>> from pyboot_cv.families import binomial
    >>> family = binomial("probit")
    >>> family.name, family.link.name, family.variance(0.5)
    ('binomial', 'probit', 0.25)
    """

    name: str
    link: Link
    has_density: bool = field(default=True, kw_only=True)
    variance_name: str | None = field(default=None, kw_only=True)
    theta: Any = field(default=None, kw_only=True)

    # Whether the mean is the probability of an event.
    is_binary: ClassVar[bool] = False
    # Whether the density has a dispersion, which then counts as a parameter in AIC.
    density_has_dispersion: ClassVar[bool] = False
    # Whether R's anova has a default test, which holds only for the families of the stats package.
    has_default_test: ClassVar[bool] = True
    r_package: ClassVar[str] = "stats"

    @abstractmethod
    def variance(self, mu: Floats) -> Any:
        """Return the variance function at the means ``mu``."""

    @abstractmethod
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        """Return the per-row deviance of the responses ``y`` at the means ``mu``, for prior weight 1."""

    def log_density(
        self, y: Floats, mu: Floats, weights: Floats, dispersion: Any = 1.0, trials: Floats | None = None
    ) -> Floats:
        """Return the per-row log-likelihood, with the prior ``weights`` applied as in R's ``logLik``.

        ``trials`` holds the totals of a two-column response, which ``weights`` already includes.
        """
        raise PybootError(f"The {self.name} family has no density.")

    def estimate_likelihood_dispersion(self, y: Floats, mu: Floats, weights: Floats) -> Any:
        """Return the dispersion at which R evaluates the likelihood: the mean deviance along the last axis."""
        if not self.density_has_dispersion:
            return 1.0
        return (weights * self.unit_deviance(y, mu)).sum(axis=-1) / weights.sum(axis=-1)

    def log_likelihood(self, y: Floats, mu: Floats, weights: Floats, trials: Floats | None) -> float:
        """Return R's ``logLik``, which is NaN if the family has no density."""
        if not self.has_density:
            return math.nan
        dispersion = self.estimate_likelihood_dispersion(y, mu, weights)
        if dispersion == 0:
            return math.inf
        return float(self.log_density(y, mu, weights, dispersion, trials).sum(where=weights > 0))

    @property
    def estimates_dispersion(self) -> bool:
        """Whether R's ``summary`` estimates the dispersion, and therefore uses t and F tests."""
        return self.density_has_dispersion or not self.has_density

    @property
    def is_scaled_in_diagnostics(self) -> bool:
        """Whether ``boot::glm.diag`` divides the residuals by an estimated scale."""
        return False

    @property
    def variance_power(self) -> float | None:
        """The exponent p if the variance function is ``mu ** p``, and otherwise None."""
        return None

    @property
    def is_least_squares(self) -> bool:
        """Whether the fit is a single weighted least-squares solve."""
        return self.variance_power == 0 and self.link.power == 1

    @property
    def has_canonical_cumulants(self) -> bool:
        """Whether this is logistic or log-linear regression, whose mean has `variance` as its derivative in eta."""
        return False

    def compute_unclamped_terms(self, y: Floats, eta: Floats) -> UnclampedTerms:
        """Return the likelihood terms at ``eta`` without the clamp, where R's deviance is flat or discontinuous."""
        if not self.link.has_clamp:
            mu = self.link.inverse(eta)
            slope = self.link.inverse_derivative(eta, mu)
            ratio = slope / self.variance(mu)
            return UnclampedTerms(self.unit_deviance(y, mu), ratio * (y - mu), ratio * slope)
        log_mean, derivative = self.link.compute_log_mean(eta)
        mu = np.exp(np.maximum(log_mean, _MIN_LOG_MEAN))
        ratio = mu / self.variance(mu)
        log_mean_score = ratio * (y - mu)
        # Below _MIN_LOG_MEAN the deviance follows its tangent in log(mu), which is exact for counts.
        deviance = self.unit_deviance(y, mu) + 2 * log_mean_score * np.maximum(_MIN_LOG_MEAN - log_mean, 0)
        return UnclampedTerms(deviance, log_mean_score * derivative, ratio * mu * derivative**2)

    def reaches_clamp(self, mu: Floats) -> bool:
        """Return whether any of ``mu`` may be clamped. This is a fast precheck for `find_clamped_outliers`."""
        low, high = self.mean_bounds
        return not (mu.min() >= low + _CLAMP_MARGIN and mu.max() <= high - _CLAMP_MARGIN)

    def find_clamped_outliers(self, y: Floats, mu: Floats, margin: float = _CLAMP_MARGIN) -> Mask:
        """Return the mask of the rows whose ``mu`` is within ``margin`` of a bound, but not of ``y``."""
        low, high = self.mean_bounds
        return ((mu < low + margin) | (mu > high - margin)) & (np.abs(y - mu) > margin)

    def find_flat_deviance_rows(self, y: Floats, mu: Floats) -> Mask:
        """Return the mask of the rows that may have a flat deviance but a nonzero score: outliers near a clamp."""
        return self.find_clamped_outliers(y, mu, NEAR_CLAMP_MARGIN)

    def get_objective_family(self) -> Family:
        """Return the family whose deviance IRLS minimizes. It is ``self``, except for ``quasi(variance="mu^2")``."""
        return self

    def with_theta(self, theta: Any) -> Self:
        """Return a copy with ``theta``, which may be a column with one value per fold."""
        return replace(self, theta=theta)

    def mirror(self) -> Self:
        """Return the equivalent family for the complementary outcome. Coefficients and offsets change sign."""
        return replace(self, link=self.link.mirror())

    def compute_starting_means(self, y: Floats, weights: Floats) -> Floats:
        """Return the means from which R starts IRLS for the responses ``y``."""
        return y

    @property
    def mean_bounds(self) -> tuple[float, float]:
        """The open interval of the means that R accepts."""
        return -math.inf, math.inf

    def is_valid_fit(self, eta: Floats, mu: Floats) -> Any:
        """Return whether R accepts ``eta`` and ``mu`` as valid, reduced along the last axis."""
        low, high = self.mean_bounds
        is_in_bounds = (mu.min(axis=-1) > low) & (mu.max(axis=-1) < high)
        return is_in_bounds & (eta.min(axis=-1) > 0) if self.link.requires_positive_eta else is_in_bounds

    @property
    def response_rule(self) -> str:
        """The condition of `is_valid_response`, as text for error messages."""
        return "finite"

    def is_valid_response(self, y: Floats) -> Mask:
        """Return the mask of the elements of ``y`` that the family supports."""
        return np.isfinite(y)

    def encode_response(self, name: str, value: Vector) -> CodedResponse:
        """Convert ``value``, the left-hand side ``name`` of a formula, to the numbers to fit."""
        if value.has_levels or value.values.size != len(value):
            labels = format_truncated_list(map(repr, value.labels), 3)
            description = f"labels ({labels})" if value.has_levels else "several columns"
            raise PybootError(
                f"The response {name} holds {description}, but the {self.name} family needs one column of numbers. "
                "Two outcomes, or counts of successes and failures, need the binomial family."
            )
        return CodedResponse(value.values.ravel())

    def collect_warnings(self, name: str, y: Floats, mu: Floats, weights: Floats) -> list[str]:
        """Return the warnings that R emits after fitting the means ``mu`` to the response ``name``."""
        return []

    def format_r_call(self, digits: int) -> str:
        """Return the R call that creates this family, with ``digits`` significant digits."""
        variance = f', variance = "{self.variance_name}"' if self.variance_name else ""
        return f"{self.name}(link = {self.link.format_r_argument(digits)}{variance})"

    @property
    def r_code(self) -> str:
        """The R code that creates exactly this family. With a mirrored link, the response must be complemented."""
        return f"{self.r_package}::{self.format_r_call(EXACT_DIGITS)}"

    def __repr__(self) -> str:
        return self.format_r_call(DEPARSE_DIGITS)
