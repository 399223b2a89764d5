"""Assertions and model factories that several test modules share."""

import warnings

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pyboot_cv as pcv

LINKS = {
    "identity": "Identity",
    "log": "Log",
    "sqrt": "Sqrt",
    "inverse": "InversePower",
    "1/mu^2": "InverseSquared",
    "logit": "Logit",
    "probit": "Probit",
    "cauchit": "Cauchy",
    "cloglog": "CLogLog",
}
THETA = 2.5

# The costs in Python and in R.
COSTS = {
    "mse": (pcv.costs.mse, "mean((y - p)^2)"),
    "mae": (pcv.costs.mae, "mean(abs(y - p))"),
    "misclassification": (pcv.costs.misclassification, "mean(abs(y - p) > 0.5)"),
    "log_loss": (pcv.costs.log_loss, "-mean(y * log(p) + (1 - y) * log(1 - p))"),
    "rmse": (lambda y, p: np.sqrt(np.mean((y - p) ** 2)), "sqrt(mean((y - p)^2))"),
    "cutoff": (
        lambda y, p: np.mean(3 * y * (p < 0.3) + (1 - y) * (p >= 0.3)),
        "mean(3 * y * (p < 0.3) + (1 - y) * (p >= 0.3))",
    ),
}


def assert_close(actual, expected, rtol=1e-8, atol=0):
    np.testing.assert_allclose(np.asarray(actual, float), np.asarray(expected, float), rtol, atol)


def generate_r_fit_code(family, link, arguments=""):
    """Return R code that fits ``formula`` to ``data``. ``arguments`` is appended to the call's arguments."""
    if family == "glm.nb":
        return f"MASS::glm.nb(as.formula(formula), data = data{arguments})"
    family_code = f'{family}("{link}")'
    if family == "negative.binomial":
        family_code = f'MASS::negative.binomial({THETA}, "{link}")'
    return f"glm(as.formula(formula), {family_code}, data{arguments})"


def fit_with_pyboot(formula, data, family, link, **arguments):
    if family == "glm.nb":
        return pcv.glm_nb(formula, data, **arguments)
    factory = getattr(pcv.families, family.replace(".", "_"))
    return pcv.glm(formula, factory(THETA, link) if family == "negative.binomial" else factory(link), data, **arguments)


def fit_with_statsmodels(formula, data, family, link, weights=None, offset=None):
    from pyboot_cv import ns, poly  # noqa: F401  (patsy resolves names in this frame)

    arguments = {} if offset is None else {"offset": data.eval(offset)}
    with warnings.catch_warnings(action="ignore"):
        if family == "glm.nb":
            return smf.negativebinomial(formula, data, **arguments).fit(disp=0)
        if weights is not None:
            arguments["var_weights"] = data.eval(weights)
        link_object = getattr(sm.families.links, LINKS[link])()
        if family == "negative.binomial":
            return smf.glm(
                formula, data, family=sm.families.NegativeBinomial(link_object, 1 / THETA), **arguments
            ).fit()
        name = family.removeprefix("quasi").title().replace(".", "")
        return smf.glm(formula, data, family=getattr(sm.families, name)(link_object), **arguments).fit()
