"""Convert the family of a statsmodels fit to R's."""

from typing import Any

import numpy as np
from statsmodels.discrete.discrete_model import Logit, NegativeBinomial, Poisson, Probit
from statsmodels.genmod import families as sm_families
from statsmodels.regression.linear_model import OLS, WLS

from pyboot_cv import families
from pyboot_cv.families import Family
from pyboot_cv.families.links import Link
from pyboot_cv.models.glm.statsmodels_export import STATSMODELS_LINKS
from pyboot_cv.utils.errors import PybootError

_FAMILY_BY_MODEL_CLASS = {
    OLS: families.gaussian(),
    WLS: families.gaussian(),
    Logit: families.binomial(),
    Probit: families.binomial("probit"),
    Poisson: families.poisson(),
    # This model estimates theta, which the caller adds. R's glm.nb also starts from a Poisson fit.
    NegativeBinomial: families.poisson(),
}
_FAMILIES = {
    sm_families.Gaussian: families.gaussian,
    sm_families.Binomial: families.binomial,
    sm_families.Poisson: families.poisson,
    sm_families.Gamma: families.Gamma,
    sm_families.InverseGaussian: families.inverse_gaussian,
}
_QUASI_FAMILIES = {sm_families.Binomial: families.quasibinomial, sm_families.Poisson: families.quasipoisson}
# Any attribute of a statsmodels family is assignable, so its functions are identified by their values at these means.
_PROBE_MEANS = np.array([0.02, 0.3, 0.55, 0.9])
# Two implementations of one function agree to this relative tolerance.
_PROBE_RTOL = 1e-10


def _are_close(first: Any, second: Any) -> bool:
    return np.allclose(first, second, rtol=_PROBE_RTOL, atol=0)


def convert_family(fit: Any) -> Family:
    """Return the R family with the link and variance function of ``fit``."""
    if type(fit.model) in _FAMILY_BY_MODEL_CLASS:
        return _FAMILY_BY_MODEL_CLASS[type(fit.model)]
    sm_family = fit.model.family
    family_class, link = type(sm_family), _convert_link(sm_family.link)
    if family_class is sm_families.NegativeBinomial and sm_family.alpha > 0:
        family = families.negative_binomial(1 / sm_family.alpha, link)
    elif family_class is sm_families.Tweedie and link.power is not None:
        family = families.tweedie(sm_family.var_power, link.power)
    elif family_class in _FAMILIES:
        # A binomial or Poisson fit whose dispersion is not 1 is R's quasi family.
        is_quasi = family_class in _QUASI_FAMILIES and fit.scale != 1
        family = (_QUASI_FAMILIES if is_quasi else _FAMILIES)[family_class](link)
    else:
        names = ", ".join(supported.__name__ for supported in _FAMILIES)
        raise PybootError(
            f"Unsupported family {family_class.__name__}, which R's glm lacks. Use {names}, "
            "NegativeBinomial with alpha above 0, or Tweedie with a log or power link."
        )
    if not _are_close(sm_family.variance(_PROBE_MEANS), family.variance(_PROBE_MEANS)):
        raise PybootError(
            f"The variance, alpha or var_power attribute of the {family_class.__name__} family was assigned, before or "
            "since the fit. Fit again with a new family object. Tweedie(var_power=) accepts any power."
        )
    return family


def _convert_link(sm_link: Any) -> Link:
    """Return the R link whose function and inverse equal those of ``sm_link`` at `_PROBE_MEANS`."""
    power = getattr(sm_link, "power", 0)
    # families.power rejects a negative exponent, which only tweedie accepts.
    power_link = families.power(power) if power >= 0 else families.tweedie(link_power=power).link
    for link in (*STATSMODELS_LINKS, power_link):
        eta = link.link(_PROBE_MEANS)
        if _are_close(sm_link(_PROBE_MEANS), eta) and _are_close(sm_link.inverse(eta), _PROBE_MEANS):
            return link
    names = ", ".join(link_class.__name__ for link_class in STATSMODELS_LINKS.values())
    raise PybootError(f"Unsupported link {type(sm_link).__name__}, which R lacks. Use one of {names} or Power.")
