"""The Gaussian, gamma and inverse Gaussian families."""

import math
from typing import Any, override

import numpy as np
import scipy

from pyboot_cv.families.family import Family
from pyboot_cv.families.links import Link, as_link
from pyboot_cv.utils.arrays import Floats, Mask
from pyboot_cv.utils.validation import validate_call


class GaussianFamily(Family):
    """The Gaussian family, and `quasi` with constant variance."""

    density_has_dispersion = True
    variance_power = 0

    @property
    @override
    def is_scaled_in_diagnostics(self) -> bool:
        return self.has_density

    @override
    def variance(self, mu: Floats) -> float:
        return 1.0

    @override
    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) ** 2

    # R treats a weight as a precision in this family only, and as a frequency in the others.
    @override
    def log_density(
        self, y: Floats, mu: Floats, weights: Floats, dispersion: Any = 1.0, trials: Floats | None = None
    ) -> Floats:
        variance = dispersion / np.where(weights > 0, weights, 1)
        return (weights > 0) * -(np.log(2 * np.pi * variance) + (y - mu) ** 2 / variance) / 2

    @override
    def estimate_likelihood_dispersion(self, y: Floats, mu: Floats, weights: Floats) -> Any:
        return (weights * (y - mu) ** 2).sum(axis=-1) / np.count_nonzero(weights, axis=-1)


class PositiveFamily(Family):
    """A base class for families that have a dispersion parameter and a positive response."""

    density_has_dispersion = True
    response_rule = "above 0"

    @override
    def is_valid_response(self, y: Floats) -> Mask:
        return y > 0


class _Gamma(PositiveFamily):
    mean_bounds = (0, math.inf)
    variance_power = 2
    is_scaled_in_diagnostics = True

    def variance(self, mu: Floats) -> Floats:
        return mu**2

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        ratio = y / mu
        return 2 * (ratio - 1 - np.log(ratio))

    def log_density(
        self, y: Floats, mu: Floats, weights: Floats, dispersion: Any = 1.0, trials: Floats | None = None
    ) -> Floats:
        shape = 1 / dispersion
        scaled = shape * y / mu
        return weights * (shape * np.log(scaled) - scaled - np.log(y) - scipy.special.gammaln(shape))


class _InverseGaussian(PositiveFamily):
    variance_power = 3

    def variance(self, mu: Floats) -> Floats:
        return mu * mu * mu

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return (y / mu - 1) ** 2 / y

    def log_density(
        self, y: Floats, mu: Floats, weights: Floats, dispersion: Any = 1.0, trials: Floats | None = None
    ) -> Floats:
        return weights * -(np.log(2 * np.pi * dispersion) + 3 * np.log(y) + self.unit_deviance(y, mu) / dispersion) / 2


@validate_call()
def gaussian(link: str | Link = "identity") -> Family:
    """Return the Gaussian family, whose variance is constant.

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
    >>> gaussian("log")
    gaussian(link = "log")
    """
    return GaussianFamily("gaussian", as_link(link))


@validate_call()
def Gamma(link: str | Link = "inverse") -> Family:
    """Return the gamma family, for positive responses whose variance is proportional to the squared mean.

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
    >>> Gamma("log")
    Gamma(link = "log")
    """
    return _Gamma("Gamma", as_link(link))


@validate_call()
def inverse_gaussian(link: str | Link = "1/mu^2") -> Family:
    """Return the inverse Gaussian family, for positive responses whose variance is proportional to the cubed mean.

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
    >>> inverse_gaussian()
    inverse.gaussian(link = "1/mu^2")
    """
    return _InverseGaussian("inverse.gaussian", as_link(link))
