"""A modified fit is rejected, and an unmodified fit is accepted whether or not it converged."""

import pickle
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.genmod import families

import pyboot_cv as pcv
from pyboot_cv.adapters.statsmodels.fits import convert_fit
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore")

LOG = families.links.Log()
# Each function returns a model and the keyword arguments of its fit.
MODELS = {
    "ols": lambda arrays: (sm.OLS(arrays.cost, arrays.x), {}),
    "wls by qr": lambda arrays: (sm.WLS(arrays.cost, arrays.x, arrays.weights), {"method": "qr"}),
    "logit": lambda arrays: (sm.Logit(arrays.ill, arrays.x, offset=arrays.offset), {"disp": 0, "method": "bfgs"}),
    "probit": lambda arrays: (sm.Probit(arrays.ill, arrays.x, offset=arrays.offset), {"disp": 0, "method": "nm"}),
    "poisson": lambda arrays: (
        sm.Poisson(arrays.count, arrays.x, arrays.offset, arrays.weights),
        {"disp": 0, "method": "lbfgs"},
    ),
    "negative binomial": lambda arrays: (
        sm.NegativeBinomial(arrays.count, arrays.x, offset=arrays.offset),
        {"disp": 0},
    ),
    "gaussian": lambda arrays: (sm.GLM(arrays.cost, arrays.x, offset=arrays.offset, var_weights=arrays.weights), {}),
    "gamma": lambda arrays: (
        sm.GLM(arrays.cost, arrays.x, families.Gamma(LOG), arrays.offset),
        {"scale": "dev", "maxiter": 2},
    ),
    "fixed scale": lambda arrays: (
        sm.GLM(arrays.count, arrays.x, families.Poisson(), arrays.offset),
        {"scale": 2.0, "maxiter": 1},
    ),
    "binomial": lambda arrays: (
        sm.GLM(arrays.ill, arrays.x, families.Binomial(), arrays.offset, freq_weights=arrays.n),
        {},
    ),
    "newton": lambda arrays: (
        sm.GLM(arrays.count, arrays.x, families.Poisson(), arrays.offset, var_weights=arrays.weights),
        {"method": "cg"},
    ),
}


def make_arrays(visits, x):
    columns = {"offset": visits.z / 4, "weights": visits.years} | {k: visits[k] for k in ("cost", "ill", "count", "n")}
    return SimpleNamespace(x=x, **{name: column.to_numpy(float, copy=True) for name, column in columns.items()})


def assert_rejected(data, fit):
    with pytest.raises(pcv.PybootError, match="since the fit"):
        pcv.cv_glm(data, fit, 5)


@pytest.mark.parametrize("name", MODELS)
def test_modified_array_element_is_rejected(visits, name):
    model, options = MODELS[name](make_arrays(visits, np.column_stack([np.ones(60), visits.x])))
    fit, shared = model.fit(**options), ("offset", "exposure", "var_weights", "freq_weights")
    for array in (model.endog, model.exog[:, 1], *(getattr(model, key, None) for key in shared)):
        if array is not None:
            before = array[5]
            array[5] = 1 - before if before in (0, 1) and array is model.endog else before + 1
            assert_rejected(visits, fit)
            array[5] = before
    convert_fit(fit, visits)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("shape", ["collinear", "timestamps", "separated", "single precision"])
def test_unmodified_fit_is_accepted(visits, name, shape):
    third_columns = {"collinear": 3 * visits.x, "timestamps": 1.7e9 + 1e6 * visits.z, "separated": visits.ill}
    x = np.column_stack([np.ones(60), visits.x, third_columns.get(shape, visits.z)])
    model, options = MODELS[name](make_arrays(visits, x if shape in third_columns else x.astype(np.float32)))
    fit = model.fit(**options)
    for copy in (fit, pickle.loads(pickle.dumps(fit))):
        assert_close(convert_fit(copy, None).model.y, model.endog)


@pytest.mark.parametrize("refit_options", [{"maxiter": 1, "scale": "X2"}, {"method": "nm", "maxiter": 2}, None])
def test_fit_is_accepted_after_model_is_refitted(visits, refit_options):
    model = smf.glm("count ~ x", visits, family=families.Poisson(), offset=np.array(visits.z), exposure=visits.years)
    fit = model.fit()
    model.fit(**refit_options) if refit_options else model.fit_regularized(alpha=1.0, maxiter=1)
    r_formula_fit = pcv.glm("count ~ x + offset(z + log(years))", "poisson", visits)
    assert_close(pcv.cv_glm(visits, fit).delta, pcv.cv_glm(visits, r_formula_fit).delta)


def test_lazily_computed_statistics_do_not_mask_modification(visits):
    offset = np.array(visits.z)
    fit = smf.glm("count ~ x", visits, family=families.Poisson(), offset=offset).fit()
    offset *= 2
    fit.summary()
    assert_rejected(visits, fit)


@pytest.mark.parametrize("before", [True, False])
@pytest.mark.parametrize(
    ("family", "attribute", "value"),
    [
        (lambda: families.NegativeBinomial(alpha=0.5), "alpha", 2.0),
        (lambda: families.Tweedie(var_power=1.5), "var_power", 1.2),
        (families.Poisson, "variance", families.varfuncs.mu_squared),
    ],
)
def test_assigned_family_attribute_is_rejected(visits, family, attribute, value, before):
    model = smf.glm("count ~ x", visits, family=family())
    fit = model.fit()
    setattr(model.family, attribute, value)
    assert_rejected(visits, model.fit() if before else fit)


def test_modified_link_is_rejected(visits):
    fit = smf.glm("ill ~ x", visits, family=families.Binomial()).fit()
    fit.model.family.link = families.links.Probit()
    assert_rejected(visits, fit)


def test_trials_specifications_are_equivalent(visits):
    visits["proportion"] = visits["count"] / (visits["count"] + visits.n)
    trials, shared = visits["count"] + visits.n, families.Binomial()
    expected = pcv.cv_glm(visits, pcv.glm("cbind(count, n) ~ x", "binomial", visits)).delta
    fits = [
        smf.glm("count + n ~ x", visits, family=shared).fit(),
        smf.glm("proportion ~ x", visits, family=shared, var_weights=trials).fit(),
        smf.glm("proportion ~ x", visits, family=families.Binomial(), n_trials=trials.to_numpy()).fit(),
    ]
    smf.glm("count + n ~ x", visits[:9], family=shared)
    for fit in fits:
        assert_close(pcv.cv_glm(visits, fit).delta, expected, 1e-7)
        fit.model.n_trials = fit.model.n_trials + visits.ill.to_numpy()
        # Other trials than the family's are also what a shared family shows, so the edit is not provable.
        with pytest.warns(pcv.PybootWarning, match="modified since the fit"):
            pcv.cv_glm(visits, fit, 5)


@pytest.mark.parametrize("method", ["newton", "bfgs", "lbfgs", "nm", "cg", "ncg", "powell", "minimize"])
@pytest.mark.parametrize("maxiter", [2, 200])
def test_integrity_check_does_not_depend_on_convergence(visits, method, maxiter):
    offset = np.array(visits.z / 4)
    fit = smf.poisson("count ~ x", visits, offset=offset).fit(method=method, maxiter=maxiter, disp=0)
    expected = pcv.cv_glm(visits, pcv.glm("count ~ x + offset(z / 4)", "poisson", visits))
    with warnings.catch_warnings(action="error", category=pcv.PybootWarning):
        assert_close(pcv.cv_glm(visits, fit).delta, expected.delta)
    offset[:] = 0
    assert_rejected(visits, fit)


def test_fit_without_stored_objective_warns_of_nonzero_score(visits):
    offset = np.array(visits.z)
    model = smf.glm("count ~ x", visits, family=families.Poisson(), offset=offset)
    converged, loose = (model.fit([0, 0], method="bfgs", gtol=gtol, full_output=False) for gtol in (1e-7, 0.5))
    with warnings.catch_warnings(action="error", category=pcv.PybootWarning):
        expected = pcv.cv_glm(visits, converged)
    with pytest.warns(pcv.PybootWarning, match="has not converged, or its model was modified"):
        assert_close(pcv.cv_glm(visits, loose).delta, expected.delta)
    offset[:] = 0
    with pytest.warns(pcv.PybootWarning, match="has not converged, or its model was modified"):
        pcv.cv_glm(visits, converged)


@pytest.mark.parametrize(
    "term", ["bs(x, knots=knots)", "cr(x, knots=knots)", "bs(x, **settings)", "pcv.ns(x, df=holder.df)"]
)
@pytest.mark.parametrize("complete_only", [False, True])
def test_modified_spline_settings_are_rejected(visits, term, complete_only):
    knots, settings, holder = pd.Series([-0.5, 0.5]), {"df": 5}, SimpleNamespace(df=3)
    fit, data = smf.ols(f"cost ~ {term} + gappy", visits).fit(), visits.dropna() if complete_only else visits
    assert np.isfinite(pcv.cv_glm(data, fit, 5).error)
    knots[0], settings["degree"], holder.df = 0.1, 2, 4
    assert_rejected(data, fit)
