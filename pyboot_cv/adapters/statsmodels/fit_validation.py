"""Reject statsmodels fits that have no counterpart in R, or that ignored an argument."""

from typing import Any

import numpy as np
from statsmodels.discrete.discrete_model import Logit, NegativeBinomial, Poisson, Probit
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS, WLS

from pyboot_cv.utils.errors import PybootError

# The keywords that each model class uses. statsmodels accepts and ignores all others.
_KEYWORDS_BY_MODEL_CLASS = {
    GLM: {"family", "offset", "exposure", "freq_weights", "var_weights", "n_trials"},
    OLS: set(),
    WLS: {"weights"},
    Logit: {"offset"},
    Probit: {"offset"},
    Poisson: {"offset", "exposure"},
    NegativeBinomial: {"offset", "exposure"},
}
_MODEL_KEYWORDS = {"link", "alpha", "weight", "sample_weight"}.union(*_KEYWORDS_BY_MODEL_CLASS.values())
_PROCEDURE_HINT = "To cross-validate any other model, use a Procedure that returns fit.predict instead of the fit."


def check_supported(fit: Any) -> None:
    """Raise unless ``fit`` is an unpenalized, unconstrained fit of a supported model class."""
    results = getattr(fit, "_results", fit)
    if not hasattr(results, "params"):
        raise PybootError(f"The {type(fit).__name__} model has not been fitted. Pass the result of its .fit().")
    model = results.model
    if type(model) not in _KEYWORDS_BY_MODEL_CLASS:
        raise PybootError(
            f"Unsupported {type(model).__name__} fit, which has no counterpart in R's cv.glm. "
            "The supported statsmodels models are glm, ols, wls, logit, probit, poisson and negativebinomial. "
            f"{_PROCEDURE_HINT}"
        )
    if type(model) is NegativeBinomial and model.loglike_method != "nb2":
        raise PybootError(f"loglike_method={model.loglike_method!r} has no counterpart in R. Use loglike_method='nb2'.")
    is_penalized = "regularized" in vars(results) or type(results).__name__.startswith(("L1", "Regularized"))
    if is_penalized or "constraints" in vars(results):
        raise PybootError(
            f"The fit is {'penalised' if is_penalized else 'constrained'}, but its folds would not be. "
            f"Pass a plain .fit(). {_PROCEDURE_HINT}"
        )
    if model.exog is None or model.endog is None:
        raise PybootError("The fit has no data, because remove_data() was called. Fit again.")
    if np.ndim(model.endog) != 1:
        raise PybootError("The response has several columns, or is text. Use one numeric column or a binomial glm.")
    if ignored_keywords := _find_ignored_keywords(results):
        raise PybootError(
            f"{type(model).__name__} ignored its {ignored_keywords[0]}=, so the model is not the intended one. "
            "Remove it, or use smf.glm, which takes family=, offset=, exposure=, var_weights= and freq_weights=."
        )


def _find_ignored_keywords(results: Any) -> list[str]:
    """Return the keywords that statsmodels ignored and that name a model component or have a value for each row."""
    model = results.model
    unknown_keywords = set(model._init_keys) - _KEYWORDS_BY_MODEL_CLASS[type(model)] - {"missing_idx"}
    fit_keywords = getattr(results, "mle_settings", {})
    ignored_keywords = []
    for name in sorted(unknown_keywords):
        value = getattr(model, name, None)
        if value is not None and (name in _MODEL_KEYWORDS or np.shape(value)[:1] == model.endog.shape):
            ignored_keywords.append(name)
    if type(model) is OLS and np.any(model.weights != 1):
        ignored_keywords.append("weights")
    return ignored_keywords + sorted(name for name in _MODEL_KEYWORDS if fit_keywords.get(name) is not None)
