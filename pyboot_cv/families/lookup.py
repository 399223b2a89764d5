"""Conversion of a ``family`` argument to a `Family`."""

from collections.abc import Callable

import pandas as pd

from pyboot_cv.families.continuous import Gamma, gaussian, inverse_gaussian
from pyboot_cv.families.discrete import binomial, negative_binomial, poisson, quasibinomial, quasipoisson
from pyboot_cv.families.family import Family
from pyboot_cv.families.quasi_likelihood import quasi, tweedie
from pyboot_cv.utils.errors import PybootError, format_suggestion, format_value

_FACTORIES: list[Callable[..., Family]] = [
    Gamma, binomial, gaussian, inverse_gaussian, negative_binomial, poisson, quasi, quasibinomial, quasipoisson, tweedie
]  # fmt: skip
_FACTORY_BY_NAME = {factory.__name__: factory for factory in _FACTORIES}
FAMILY_NAMES = tuple(_FACTORY_BY_NAME)
_MISSING_PARAMETER_MESSAGES: dict[Callable[..., Family], str] = {
    negative_binomial: "This family needs theta: use families.negative_binomial(theta), or glm_nb to estimate it.",
    tweedie: "This family needs its powers, as in families.tweedie(var_power=1.5, link_power=0).",
}


def as_family(family: str | Family | Callable[..., Family], link: str | None = None) -> Family:
    """Return the family for ``family``, which is a name, a factory function or a `Family`."""
    if isinstance(family, Family):
        return family
    if isinstance(family, pd.DataFrame):
        raise PybootError("The second argument of glm is the family, as in R. Write glm(formula, data=data).")
    factory = _FACTORY_BY_NAME.get(family.replace(".", "_")) if isinstance(family, str) else family
    if factory is None or not any(factory is candidate for candidate in _FACTORIES):
        hint = format_suggestion(family, _FACTORY_BY_NAME) if isinstance(family, str) else ""
        raise PybootError(
            f"family must be a name or a family of pyboot_cv.families, but it is {format_value(family)}.{hint} "
            f"The names are {', '.join(_FACTORY_BY_NAME)}. For another link, write families.binomial(link='probit')."
        )
    if factory in _MISSING_PARAMETER_MESSAGES:
        raise PybootError(_MISSING_PARAMETER_MESSAGES[factory])
    return factory() if link is None else factory(link)
