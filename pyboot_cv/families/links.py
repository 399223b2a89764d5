"""Link functions, with R's clamps on their inverses, and the logarithms of the unclamped inverses."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy

from pyboot_cv.rcompat.printing import DEPARSE_DIGITS, format_number
from pyboot_cv.utils.arrays import EPS, Floats
from pyboot_cv.utils.errors import PybootError, format_value

# Beyond these magnitudes of eta, R clamps a probability to about EPS from 0 or 1.
_LOGIT_LIMIT = 30
_PROBIT_LIMIT = -NormalDist().inv_cdf(EPS)
_CAUCHIT_LIMIT = 1 / math.tan(math.pi * EPS)
# exp overflows slightly above this exponent.
_MAX_EXPONENT = 700


class LogTerm(NamedTuple):
    """The logarithm of mu or of 1 - mu, and its derivative with respect to eta."""

    value: Floats
    derivative: Any

    def reflect(self) -> LogTerm:
        """Return the same term as a function of -eta."""
        return LogTerm(self.value, -self.derivative)


@dataclass(frozen=True)
class Link(ABC):
    """A link function, ``eta = link(mu)``.

    Attributes
    ----------
    name : str
        R's ``family$link``.
    power : float or None
        The exponent of a power link, which is 0 for the log link.

    Examples
    --------
    >>> as_link("sqrt").inverse(3.0)
    9.0
    """

    name: str
    power: float | None = None

    requires_positive_eta: ClassVar[bool] = False
    is_symmetric: ClassVar[bool] = False
    is_mirrored: ClassVar[bool] = False
    # Whether `inverse` keeps mu at least EPS from 0 or 1. Such a link overrides `compute_log_mean`.
    has_clamp: ClassVar[bool] = False

    @abstractmethod
    def link(self, mu: Floats) -> Floats:
        """Return the linear predictor for the means ``mu``."""

    @abstractmethod
    def inverse(self, eta: Floats) -> Floats:
        """Return the means for the linear predictor ``eta``."""

    @abstractmethod
    def inverse_derivative(self, eta: Floats, mu: Floats) -> Any:
        """Return the derivative of ``mu`` with respect to ``eta``, where ``mu`` is ``inverse(eta)``."""

    def compute_log_mean(self, eta: Floats) -> LogTerm:
        """Return log(mu) without R's clamp."""
        mu = self.inverse(eta)
        return LogTerm(np.log(mu), self.inverse_derivative(eta, mu) / mu)

    def compute_log_complement(self, eta: Floats) -> LogTerm:
        """Return log(1 - mu) without R's clamp."""
        if self.is_symmetric:
            return self.compute_log_mean(-eta).reflect()
        log_mean = self.compute_log_mean(eta)
        return LogTerm(np.log(-np.expm1(log_mean.value)), -log_mean.derivative / np.expm1(-log_mean.value))

    def mirror(self) -> Link:
        """Return the equivalent link for the complementary outcome, whose eta has the opposite sign."""
        return self if self.is_symmetric else _Mirrored(f"mirrored {self.name}", base_link=self)

    def format_r_argument(self, digits: int) -> str:
        """Return the R code for the ``link`` argument of a family, with ``digits`` significant digits."""
        return f'"{self.name}"'


def _exceeds_limit(eta: Floats, limit: float) -> bool:
    return eta.size > 0 and not -limit <= eta.min() <= eta.max() <= limit


def _floor_at_epsilon(values: Floats) -> Floats:
    return values if values.size and values.min() >= EPS else np.maximum(values, EPS)


class _Identity(Link):
    def link(self, mu: Floats) -> Floats:
        return mu

    def inverse(self, eta: Floats) -> Floats:
        return eta

    def inverse_derivative(self, eta: Floats, mu: Floats) -> float:
        return 1.0


class _Log(Link):
    has_clamp = True

    def link(self, mu: Floats) -> Floats:
        return np.log(mu)

    def inverse(self, eta: Floats) -> Floats:
        return _floor_at_epsilon(np.exp(eta))

    def inverse_derivative(self, eta: Floats, mu: Floats) -> Floats:
        return mu

    def compute_log_mean(self, eta: Floats) -> LogTerm:
        return LogTerm(eta, 1.0)


@dataclass(frozen=True)
class _Power(Link):
    """The link ``mu ** power``, for any eta at which the inverse exists."""

    power: float

    def link(self, mu: Floats) -> Floats:
        return mu**self.power

    def inverse(self, eta: Floats) -> Floats:
        return eta ** (1 / self.power)

    def inverse_derivative(self, eta: Floats, mu: Floats) -> Floats:
        return mu / (self.power * eta)


class _PositivePower(_Power):
    requires_positive_eta = True


class _Sqrt(_PositivePower):
    def inverse_derivative(self, eta: Floats, mu: Floats) -> Floats:
        return 2 * eta


class _InverseSquare(_PositivePower):
    """The link ``1 / mu^2``. Square roots and products are several times faster than general powers."""

    def link(self, mu: Floats) -> Floats:
        return 1 / mu**2

    def inverse(self, eta: Floats) -> Floats:
        return 1 / np.sqrt(eta)


class _FlooredPower(_PositivePower):
    """R's ``power(lambda)``."""

    has_clamp = True

    def inverse(self, eta: Floats) -> Floats:
        return _floor_at_epsilon(super().inverse(eta))

    def inverse_derivative(self, eta: Floats, mu: Floats) -> Floats:
        return _floor_at_epsilon(eta ** (1 / self.power - 1) / self.power)

    def compute_log_mean(self, eta: Floats) -> LogTerm:
        return LogTerm(np.log(eta) / self.power, 1 / (self.power * eta))

    def format_r_argument(self, digits: int) -> str:
        return f"power({format_number(self.power, digits)})"


class _Logit(Link):
    is_symmetric = True
    has_clamp = True

    @staticmethod
    def _compute_odds(eta: Floats) -> Floats:
        if not _exceeds_limit(eta, _LOGIT_LIMIT):
            return np.exp(eta)
        odds = np.exp(np.clip(eta, -_LOGIT_LIMIT, _LOGIT_LIMIT))
        odds[eta < -_LOGIT_LIMIT], odds[eta > _LOGIT_LIMIT] = EPS, 1 / EPS
        return odds

    def link(self, mu: Floats) -> Floats:
        return np.log(mu / (1 - mu))

    def inverse(self, eta: Floats) -> Floats:
        odds = self._compute_odds(eta)
        return np.divide(odds, 1 + odds, out=odds)

    def inverse_derivative(self, eta: Floats, mu: Floats) -> Floats:
        # mu (1 - mu) loses precision near 1, where a separated fit spends its last iterations.
        return mu / (1 + self._compute_odds(eta))

    def compute_log_mean(self, eta: Floats) -> LogTerm:
        return LogTerm(np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta))), 1 / (1 + np.exp(eta)))


class _Probit(Link):
    is_symmetric = True
    has_clamp = True

    def link(self, mu: Floats) -> Floats:
        return scipy.special.ndtri(mu)

    def inverse(self, eta: Floats) -> Floats:
        if _exceeds_limit(eta, _PROBIT_LIMIT):
            eta = np.clip(eta, -_PROBIT_LIMIT, _PROBIT_LIMIT)
        return scipy.special.ndtr(eta)

    def inverse_derivative(self, eta: Floats, mu: Floats) -> Floats:
        return _floor_at_epsilon(np.exp(-0.5 * eta**2) * (1 / math.sqrt(2 * math.pi)))

    def compute_log_mean(self, eta: Floats) -> LogTerm:
        inverse_mills_ratio = math.sqrt(2 / math.pi) / scipy.special.erfcx(-eta / math.sqrt(2))
        return LogTerm(scipy.special.log_ndtr(eta), inverse_mills_ratio)


class _Cauchit(Link):
    is_symmetric = True
    has_clamp = True

    def link(self, mu: Floats) -> Floats:
        return np.tan(np.pi * (mu - 0.5))

    def inverse(self, eta: Floats) -> Floats:
        # This order of operations rounds a value near 1 as R does, which a separated fit's path depends on.
        magnitude = np.minimum(np.abs(eta), _CAUCHIT_LIMIT)
        tail = np.arctan2(1, magnitude) / np.pi
        return np.where(eta > 0, 0.5 - tail + 0.5, tail)

    def inverse_derivative(self, eta: Floats, mu: Floats) -> Floats:
        return _floor_at_epsilon(1 / (np.pi * (1 + eta**2)))

    def compute_log_mean(self, eta: Floats) -> LogTerm:
        angle = np.arctan2(1, -eta)
        return LogTerm(np.log(angle / np.pi), 1 / (angle * (1 + eta**2)))


class _Cloglog(Link):
    has_clamp = True

    def link(self, mu: Floats) -> Floats:
        return np.log(-np.log1p(-mu))

    def inverse(self, eta: Floats) -> Floats:
        hazard = np.exp(eta)
        return np.clip(-np.expm1(-hazard), EPS, 1 - EPS)

    def inverse_derivative(self, eta: Floats, mu: Floats) -> Floats:
        hazard = np.exp(np.minimum(eta, _MAX_EXPONENT))
        return _floor_at_epsilon(hazard * np.exp(-hazard))

    def compute_log_mean(self, eta: Floats) -> LogTerm:
        hazard = np.exp(np.clip(eta, -_MAX_EXPONENT, _MAX_EXPONENT))
        # Where the hazard would underflow, log(mu) equals eta.
        value = np.where(eta < -_MAX_EXPONENT, eta, np.log(-np.expm1(-hazard)))
        return LogTerm(value, hazard / np.expm1(hazard))

    def compute_log_complement(self, eta: Floats) -> LogTerm:
        hazard = np.exp(np.minimum(eta, _MAX_EXPONENT))
        return LogTerm(-hazard, -hazard)


@dataclass(frozen=True, kw_only=True)
class _Mirrored(Link):
    """The link of the complementary outcome. R has no equivalent, and must fit ``base_link`` to ``1 - y``."""

    base_link: Link

    is_mirrored = True

    def link(self, mu: Floats) -> Floats:
        return -self.base_link.link(1 - mu)

    def inverse(self, eta: Floats) -> Floats:
        return 1 - self.base_link.inverse(-eta)

    def inverse_derivative(self, eta: Floats, mu: Floats) -> Any:
        return self.base_link.inverse_derivative(-eta, self.base_link.inverse(-eta))

    def compute_log_mean(self, eta: Floats) -> LogTerm:
        return self.base_link.compute_log_complement(-eta).reflect()

    def compute_log_complement(self, eta: Floats) -> LogTerm:
        return self.base_link.compute_log_mean(-eta).reflect()

    def mirror(self) -> Link:
        return self.base_link

    def format_r_argument(self, digits: int) -> str:
        return self.base_link.format_r_argument(digits)


_LINKS = {
    link.name: link
    for link in (
        _Identity("identity", 1),
        _Log("log", 0),
        _Sqrt("sqrt", 0.5),
        _Power("inverse", -1),
        _InverseSquare("1/mu^2", -2),
        _Logit("logit"),
        _Probit("probit"),
        _Cauchit("cauchit"),
        _Cloglog("cloglog"),
    )
}
LINK_NAMES = tuple(_LINKS)


def as_link(link: str | Link) -> Link:
    """Return the link that R calls ``link``. A `Link` is returned unchanged."""
    if isinstance(link, Link):
        return link
    if link not in LINK_NAMES:
        raise PybootError(
            f"link must be one of {', '.join(map(repr, LINK_NAMES))}, or a families.power(), "
            f"but it is {format_value(link)}."
        )
    return _LINKS[link]


def make_floored_power_link(power: float) -> Link:
    """Return R's ``power(power)`` link, whose means are at least machine epsilon."""
    if power in (0, 1):
        return _LINKS["identity" if power else "log"]
    return _FlooredPower(f"mu^{format_number(round(power, 3))}", power)


def make_power_link(power: float) -> Link:
    """Return the link ``mu ** power`` of ``statmod::tweedie``, which has no floor and accepts a negative eta."""
    link_type = {0.0: _Log, 1.0: _Identity}.get(power, _Power)
    return link_type(f"mu^{format_number(power, DEPARSE_DIGITS)}", power)
