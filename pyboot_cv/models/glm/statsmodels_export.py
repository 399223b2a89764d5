"""Export a GLM as statsmodels results that predict from a data frame through the R formula."""

import warnings
from copy import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families as sm_families
from statsmodels.genmod.generalized_linear_model import GLM, GLMResults
from statsmodels.regression.linear_model import OLS, WLS, OLSResults, RegressionResults
from statsmodels.tools.sm_exceptions import DomainWarning

from pyboot_cv.families import Family
from pyboot_cv.families.links import Link, as_link
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.data_frames import as_new_rows

STATSMODELS_LINKS = {
    as_link("identity"): sm_families.links.Identity,
    as_link("log"): sm_families.links.Log,
    as_link("sqrt"): sm_families.links.Sqrt,
    as_link("inverse"): sm_families.links.InversePower,
    as_link("1/mu^2"): sm_families.links.InverseSquared,
    as_link("logit"): sm_families.links.Logit,
    as_link("probit"): sm_families.links.Probit,
    as_link("cauchit"): sm_families.links.Cauchy,
    as_link("cloglog"): sm_families.links.CLogLog,
}
_FAMILY_BY_VARIANCE_POWER: dict[float | None, Any] = {
    0: sm_families.Gaussian,
    1: sm_families.Poisson,
    2: sm_families.Gamma,
    3: sm_families.InverseGaussian,
}


def refit_in_statsmodels(model: Model, source_fit: object) -> Any:
    """Fit ``model`` in statsmodels, and return results that refer to ``source_fit``, the `Fit` of ``model``."""
    # statsmodels would count rows of weight 0 in its degrees of freedom.
    rows = model.problem.weights.nonzero()[0]
    problem, solution, index = model.problem.select_rows(rows), model.solution, model.index[rows]
    column_indices, weights = solution.qr.kept_columns, problem.weights
    # The kept columns exclude aliased ones, which R drops and statsmodels would not.
    column_names = [model.design.column_names[i] for i in column_indices]
    x = pd.DataFrame(np.asarray(problem.x)[:, column_indices], index, column_names)
    y = pd.Series(problem.y, index, name=model.response)
    if model.is_linear:
        if problem.offset.any():
            y = (y - problem.offset).rename(f"{model.response} - offset")
        results = (OLS(y, x) if (weights == 1).all() else WLS(y, x, weights)).fit("qr")
    else:
        if problem.trials is not None:
            y = pd.DataFrame({"successes": y * problem.trials, "failures": (1 - y) * problem.trials})
            # statsmodels multiplies the weights by the trials, which problem.weights already includes.
            weights = weights / problem.trials
        with warnings.catch_warnings(action="ignore", category=DomainWarning):
            offset = problem.offset if problem.offset.any() else None
            sm_model = GLM(y, x, _convert_family(solution.family), offset=offset, var_weights=weights)
        has_dispersion = statistics.estimates_dispersion(model)
        scale = "X2" if has_dispersion else None
        results = sm_model.fit(start_params=solution.coefficients[column_indices], scale=scale, use_t=has_dispersion)
    # Prediction needs the formula, and so does cross-validation, which refits its splines in each fold.
    results.model.pyboot_cv_fit = source_fit
    # statsmodels has no option that selects the class of the results.
    results._results.__class__ = _RESULTS_SUBCLASSES[type(results._results)]
    return results


def _convert_family(family: Family) -> sm_families.Family:
    link = _convert_link(family.link)
    if family.theta is not None:
        return sm_families.NegativeBinomial(link, alpha=1 / family.theta, check_link=False)
    if family.is_binary:
        return sm_families.Binomial(link, check_link=False)
    if family.variance_power in _FAMILY_BY_VARIANCE_POWER:
        return _FAMILY_BY_VARIANCE_POWER[family.variance_power](link, check_link=False)
    return sm_families.Tweedie(link, family.variance_power, check_link=False)


def _convert_link(link: Link) -> sm_families.links.Link:
    for named_link, link_class in STATSMODELS_LINKS.items():
        if link == named_link or (link.power is not None and link.power == named_link.power):
            return link_class()
    return sm_families.links.Power(link.power)


def _build_design(results: Any, exog: Any, transform: bool, with_offset: bool = True) -> tuple[Any, Floats | None]:
    """Return the design matrix and offset for ``exog``. An array, or a frame of the design's columns, is unchanged."""
    if exog is None or not transform or isinstance(exog, np.ndarray | list | tuple):
        return exog, None
    data, names = as_new_rows(exog), results.model.exog_names
    if list(data) == names:
        return data, None
    model = results.model.pyboot_cv_fit._model
    x, offset = (model.frame if with_offset else replace(model.frame, offsets=[])).evaluate_new_data(data)
    return pd.DataFrame(x[:, model.solution.qr.kept_columns], data.index, names), offset if with_offset else None


class _GlmResults(GLMResults):
    """Results that apply the formula's offset to new rows, unless ``offset`` or ``exposure`` is passed."""

    def predict(
        self, exog: Any = None, transform: bool = True, exposure: Any = None, offset: Any = None, **options: Any
    ) -> Any:
        x, formula_offset = _build_design(self, exog, transform, with_offset=offset is None and exposure is None)
        offset = formula_offset if offset is None else offset
        return super().predict(x, transform, exposure=exposure, offset=offset, **options)

    def get_prediction(
        self, exog: Any = None, exposure: Any = None, offset: Any = None, transform: bool = True, **options: Any
    ) -> Any:
        x, formula_offset = _build_design(self, exog, transform, with_offset=offset is None and exposure is None)
        return super().get_prediction(x, exposure, formula_offset if offset is None else offset, transform, **options)


class _WlsResults(RegressionResults):
    """Results that add the offset, which was subtracted from the response, to the predictions for new rows."""

    def predict(self, exog: Any = None, transform: bool = True, **options: Any) -> Any:
        x, offset = _build_design(self, exog, transform)
        predicted = super().predict(x, transform, **options)
        return predicted if offset is None else predicted + offset

    def get_prediction(self, exog: Any = None, transform: bool = True, *arguments: Any, **options: Any) -> Any:
        x, offset = _build_design(self, exog, transform)
        prediction = super().get_prediction(x, transform, *arguments, **options)
        if offset is not None:
            prediction.predicted = prediction.predicted + offset
        return prediction


class _OlsResults(_WlsResults, OLSResults):
    """Unweighted results, which also have statsmodels' influence measures."""


_RESULTS_SUBCLASSES = {GLMResults: _GlmResults, RegressionResults: _WlsResults, OLSResults: _OlsResults}
