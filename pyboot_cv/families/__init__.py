"""R's families. The functions return values for the ``family`` argument of `glm`.

A new family is a subclass of `Family` and a factory function, listed here and in `lookup`.

Examples
--------
>>> binomial(link="probit")
binomial(link = "probit")
"""

from pyboot_cv.families.continuous import Gamma, gaussian, inverse_gaussian
from pyboot_cv.families.discrete import binomial, negative_binomial, poisson, quasibinomial, quasipoisson
from pyboot_cv.families.family import Family as Family
from pyboot_cv.families.lookup import FAMILY_NAMES as FAMILY_NAMES
from pyboot_cv.families.lookup import as_family as as_family
from pyboot_cv.families.quasi_likelihood import power, quasi, tweedie

__all__ = [
    "Gamma",
    "binomial",
    "gaussian",
    "inverse_gaussian",
    "negative_binomial",
    "poisson",
    "power",
    "quasi",
    "quasibinomial",
    "quasipoisson",
    "tweedie",
]
