"""The families that are defined by a link and a variance function alone: `quasi` and `tweedie`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from pyboot_cv.families.continuous import GaussianFamily
from pyboot_cv.families.discrete import ZERO_REPLACEMENT, BinomialFamily
from pyboot_cv.families.family import Family
from pyboot_cv.families.links import Link, as_link, make_floored_power_link, make_power_link
from pyboot_cv.rcompat.printing import format_number
from pyboot_cv.utils.arrays import Floats, Mask
from pyboot_cv.utils.errors import PybootError, format_value
from pyboot_cv.utils.validation import validate_call, validate_finite_number


@dataclass(frozen=True, repr=False)
class _PowerVariance(Family):
    """A family with variance ``mu ** exponent``, and the deviance of Jørgensen (1997), chapter 4."""

    exponent: float

    @property
    def variance_power(self) -> float:
        return self.exponent

    @property
    def mean_bounds(self) -> tuple[float, float]:
        return (0 if self.exponent else -math.inf), math.inf

    @property
    def response_rule(self) -> str:
        if self.exponent == 0:
            return "finite"
        return "above 0" if self.exponent > 2 else "0 or more"

    def is_valid_response(self, y: Floats) -> Mask:
        if self.exponent == 0:
            return np.isfinite(y)
        return y > 0 if self.exponent > 2 else y >= 0

    def compute_starting_means(self, y: Floats, weights: Floats) -> Floats:
        return y + ZERO_REPLACEMENT * (y == 0)

    def variance(self, mu: Floats) -> Floats:
        return mu**self.exponent

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        p = self.exponent
        if p == 0:
            return (y - mu) ** 2
        # The Box-Cox transform is continuous at p = 1 and p = 2, where the powers become logarithms.
        ratio = np.where(y == 0, 1, y / mu)
        deviance = 2 * mu ** (2 - p) * (ratio * scipy.special.boxcox(ratio, 1 - p) - scipy.special.boxcox(ratio, 2 - p))
        return deviance if y.all() else np.where(y == 0, self._compute_deviance_at_zero(mu), deviance)

    def _compute_deviance_at_zero(self, mu: Floats) -> Floats:
        p = self.exponent
        # For p >= 2 the deviance is infinite, and R substitutes a finite one with the same derivative.
        return 2 * mu ** (2 - p) / (2 - p) if p < 2 else 2 * np.log(mu / ZERO_REPLACEMENT)


class _Tweedie(_PowerVariance):
    r_package = "statmod"
    has_default_test = False

    def format_r_call(self, digits: int) -> str:
        var_power, link_power = (format_number(value, digits) for value in (self.exponent, self.link.power))
        return f"tweedie(var.power = {var_power}, link.power = {link_power})"


class _QuasiSquare(_PowerVariance):
    """The family ``quasi(variance="mu^2")``. R floors the deviance at y = 0, so IRLS does not minimize it."""

    def find_flat_deviance_rows(self, y: Floats, mu: Floats) -> Mask:
        return super().find_flat_deviance_rows(y, mu) | (y == 0)

    def get_objective_family(self) -> Family:
        return _PowerVariance(self.name, self.link, self.exponent, has_density=False, variance_name=self.variance_name)

    def collect_warnings(self, name: str, y: Floats, mu: Floats, weights: Floats) -> list[str]:
        if y[weights > 0].all():
            return []
        return [
            f"{name} has zeros, whose deviance is infinite under variance mu^2. The estimates are valid, but R's "
            "substitute deviance cannot compare models. For anova or drop1, fit families.tweedie(2, ...)."
        ]

    def _compute_deviance_at_zero(self, mu: Floats) -> Floats:
        return np.maximum(2 * (np.log(mu) - 1), 0)


class _QuasiProportion(BinomialFamily):
    # R's starting means are this close to 0 and 1, much closer than in the binomial family.
    _MARGIN = 0.001
    has_canonical_cumulants = False

    def compute_starting_means(self, y: Floats, weights: Floats) -> Floats:
        return np.clip(y, self._MARGIN, 1 - self._MARGIN)


@validate_call()
def quasi(link: str | Link = "identity", variance: str = "constant") -> Family:
    """Return a quasi-likelihood family, which has an estimated dispersion and no likelihood.

    Parameters
    ----------
    link : str or Link
        The name of a link in R, or the result of `power`.
    variance : str
        ``"constant"``, ``"mu(1-mu)"``, ``"mu"``, ``"mu^2"`` or ``"mu^3"``.

    Returns
    -------
    Family
        The value for the ``family`` of `glm`.

    Examples
    --------
    >>> quasi("log", "mu^2")
    quasi(link = "log", variance = "mu^2")
    """
    factories: dict[str, Callable[..., Family]] = {
        "constant": GaussianFamily,
        "mu(1-mu)": _QuasiProportion,
        "mu": partial(_PowerVariance, exponent=1),
        "mu^2": partial(_QuasiSquare, exponent=2),
        "mu^3": partial(_PowerVariance, exponent=3),
    }
    if not isinstance(variance, str) or variance not in factories:
        raise PybootError(
            f"variance must be one of {', '.join(map(repr, factories))}, but it is {format_value(variance)}. "
            "For any other power of the mean, use families.tweedie."
        )
    return factories[variance]("quasi", as_link(link), has_density=False, variance_name=variance)


@validate_call(replacements={"link": "Pass link_power, which is 0 for the log."})
def tweedie(var_power: float = 0, link_power: float | None = None) -> Family:
    """Return the Tweedie family of ``statmod::tweedie``, which has variance ``mu ** var_power`` and no likelihood.

    Parameters
    ----------
    var_power : float
        Between 1 and 2 for amounts with exact zeros, such as insurance claims or rainfall.
    link_power : float, optional
        The link is ``mu ** link_power``, and the log at 0. The default is ``1 - var_power``, the canonical link.

    Returns
    -------
    Family
        The value for the ``family`` of `glm`.

    Examples
    --------
    >>> tweedie(1.5, 0)
    tweedie(var.power = 1.5, link.power = 0)
    """
    var_power = validate_finite_number("var_power", var_power)
    link = make_power_link(1 - var_power if link_power is None else validate_finite_number("link_power", link_power))
    return _Tweedie("Tweedie", link, var_power, has_density=False)


@validate_call()
def power(exponent: float = 1) -> Link:
    """Return the link ``mu ** exponent``, as R's ``power`` does. An exponent of 0 gives the log link.

    Parameters
    ----------
    exponent : float
        The power of the mean, 0 or more.

    Returns
    -------
    Link
        The value for a family's ``link``.

    Examples
    --------
    >>> quasi(power(0.25), "mu")
    quasi(link = power(0.25), variance = "mu")
    """
    exponent = validate_finite_number("exponent", exponent)
    if exponent < 0:
        raise PybootError(
            f"exponent must be 0 or more, but it is {exponent:g}, for which R silently takes the log. "
            "Use the link 'log', 'inverse' or '1/mu^2', or families.tweedie, whose link may have any power."
        )
    return make_floored_power_link(exponent)
