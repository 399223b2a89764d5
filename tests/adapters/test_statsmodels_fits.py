"""Conversion and rejection of statsmodels fits. The reference is the same model as an R formula."""

import pickle

import numpy as np
import pandas as pd
import patsy  # noqa: F401
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pyboot_cv  # noqa: F401
import pyboot_cv as pcv
from pyboot_cv import cut, poly  # noqa: F401  (patsy looks them up here)
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore")

BINOMIAL, POISSON = sm.families.Binomial(), sm.families.Poisson()
OUTSIDE = np.sin(np.arange(234))
CUTOFF = 25


@pytest.fixture
def cars(cars):
    front = cars.drv == "f"
    return cars.assign(front=front * 1, word=np.where(front, "Yes", "no"), gappy=cars.displ.mask(cars.index % 40 == 1))


def compute_asymmetric_cost(y, p):
    return np.mean(y * (1 - p) + 0.1 * p**2)


def fit_with_local_function(data):
    def compute_shifted_log(x):
        return np.log(x + 2)

    return smf.ols("hwy ~ compute_shifted_log(displ)", data).fit()


@pytest.mark.parametrize(
    ("statsmodels_spec", "r_spec"),
    [
        (lambda d: smf.wls("hwy ~ displ", d, weights=d.cyl).fit(), lambda d: pcv.lm("hwy ~ displ", d, weights="cyl")),
        (lambda d: smf.logit("front ~ displ", d).fit(disp=0), lambda d: pcv.glm("front ~ displ", "binomial", d)),
        (
            lambda d: smf.probit("front ~ displ", d, offset=d.cyl / 9).fit(disp=0),
            lambda d: pcv.glm("front ~ displ + offset(cyl/9)", pcv.families.binomial("probit"), d),
        ),
        (
            lambda d: smf.poisson("cty ~ gappy", d, exposure=d.hwy).fit(disp=0),
            lambda d: pcv.glm("cty ~ gappy", "poisson", d, offset="log(hwy)"),
        ),
        (
            lambda d: smf.glm("cty ~ gappy", d, family=POISSON, var_weights=d.hwy).fit(),
            lambda d: pcv.glm("cty ~ gappy", "poisson", d, weights="hwy"),
        ),
        (lambda d: smf.glm("word ~ displ", d, family=BINOMIAL).fit(), lambda d: pcv.glm("word ~ displ", "binomial", d)),
        (
            lambda d: smf.glm("I(hwy > CUTOFF) ~ gappy", d, family=BINOMIAL, var_weights=d.cyl).fit(),
            lambda d: pcv.glm("hwy > 25 ~ gappy", "binomial", d, weights="cyl"),
        ),
        (lambda d: smf.ols("hwy ~ bs(displ, 5) + gappy", d).fit(), lambda d: pcv.lm("hwy ~ bs(displ, 5) + gappy", d)),
        (
            lambda d: smf.ols("hwy ~ gappy", d, subset=d.cyl > 4).fit(),
            lambda d: pcv.lm("hwy ~ gappy", d, subset="cyl > 4"),
        ),
        (
            lambda d: smf.ols("hwy ~ poly(displ, 3) + cut(cty, 2)", d).fit(),
            lambda d: pcv.lm("hwy ~ poly(displ, 3) + cut(cty, 2)", d),
        ),
        (lambda d: smf.ols("hwy ~ pd.cut(cty, 2)", d).fit(), lambda d: pcv.lm("hwy ~ cut(cty, 2)", d)),
        (
            lambda d: smf.ols("hwy ~ C(drv, Sum) + OUTSIDE + gappy", d).fit(),
            lambda d: pcv.lm("hwy ~ drv + OUTSIDE + gappy", d),
        ),
        (lambda d: smf.ols("d.hwy ~ d['displ']", d).fit(), lambda d: pcv.lm("hwy ~ displ", d)),
        (
            lambda d: smf.ols("hwy ~ I((cyl > 4) ^ (cty > 15))", d).fit(),
            lambda d: pcv.lm("hwy ~ I((cyl > 4) != (cty > 15))", d),
        ),
        (
            lambda d: smf.ols("hwy ~ bs(cty, knots=(14, 20))", d).fit(),
            lambda d: pcv.lm("hwy ~ bs(cty, knots = c(14, 20))", d),
        ),
        (fit_with_local_function, lambda d: pcv.lm("hwy ~ log(displ + 2)", d)),
        (
            lambda d: pickle.loads(pickle.dumps(smf.ols("hwy ~ displ + drv", d).fit())),
            lambda d: pcv.lm("hwy ~ displ + drv", d),
        ),
        (
            lambda d: sm.GLM(d.cty, sm.add_constant(d.gappy), POISSON, missing="drop").fit(),
            lambda d: pcv.glm("cty ~ gappy", "poisson", d),
        ),
        (
            lambda d: sm.OLS(d.hwy.to_numpy(), d[["displ", "cyl"]].to_numpy()).fit(),
            lambda d: pcv.lm("hwy ~ 0 + displ + cyl", d),
        ),
        (lambda d: pcv.lm("hwy ~ ns(displ, 3)", d).to_statsmodels(), lambda d: pcv.lm("hwy ~ ns(displ, 3)", d)),
    ],
)
@pytest.mark.parametrize("index", [pd.RangeIndex(234), pd.Index(np.arange(234) % 7)], ids=["plain", "repeated"])
def test_statsmodels_fit_matches_r_formula(cars, statsmodels_spec, r_spec, index):
    cars.index = index
    before = cars.copy()
    results = [
        pcv.cv_glm(cars, make_fit(cars), 8, compute_asymmetric_cost, seed=1) for make_fit in (statsmodels_spec, r_spec)
    ]
    assert_close(*(result.delta for result in results))
    pd.testing.assert_series_equal(*(result.predictions for result in results))
    pd.testing.assert_frame_equal(cars, before)


def test_text_response_with_asymmetric_link_keeps_fitted_model(cars):
    cars["answer"] = np.where(cars.front, "b", "a")
    fit = smf.glm("answer ~ displ", cars, family=sm.families.Binomial(sm.families.links.CLogLog())).fit()
    with pytest.warns(pcv.PybootWarning, match="other outcome"):
        result = pcv.cv_glm(cars, fit)
    first_level = pcv.glm("answer == 'a' ~ displ", pcv.families.binomial("cloglog"), cars)
    assert_close(1 - result.predictions, pcv.cv_glm(cars, first_level).predictions)
    assert result.event == "answer is 'b'"


def test_fit_without_valid_r_starting_values():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": np.linspace(0, 2, 40)}).eval("y = exp(x)")
    data["y"] = (data.y + rng.normal(size=40)).mask(data.index < 2, -0.5)
    fit = smf.glm("y ~ x", data, family=sm.families.Gaussian(sm.families.links.Log())).fit(start_params=[0, 1])
    with pytest.warns(pcv.PybootWarning, match="R's result differs"):
        result = pcv.cv_glm(data, fit, 5, seed=1)
    fit_with_start = pcv.glm("y ~ x", pcv.families.gaussian("log"), data, start=fit.params)
    assert_close(result.delta, pcv.cv_glm(data, fit_with_start, 5, seed=1).delta, 1e-6)


def test_patsy_splines_are_refitted_per_fold(cars):
    result = pcv.cv_glm(cars, smf.ols("hwy ~ cr(displ, df=5)", cars).fit(), folds=cars.index % 5)
    assert_close(
        result.predictions[::5], smf.ols("hwy ~ cr(displ, df=5)", cars[cars.index % 5 > 0]).fit().predict(cars[::5])
    )


@pytest.mark.parametrize("term", ["I(small * 20 > 150)", "np.log(small)"])
def test_small_integer_overflow_is_rejected(cars, term):
    cars["small"] = cars.cty.astype("uint8")
    with pytest.raises(pcv.PybootError, match="overflowed or lost digits"):
        pcv.cv_glm(cars, smf.ols(f"hwy ~ {term}", cars).fit())


@pytest.mark.parametrize(
    ("statsmodels_spec", "r_spec"),
    [
        ("pcv.ns(displ, 3) + gappy", "ns(displ, 3) + gappy"),
        ("pyboot_cv.bs(displ, df=5) * front", "bs(displ, df = 5) * front"),
        ("pcv.poly(np.log(displ), 2):drv + pcv.cut(cty, 2)", "poly(log(displ), 2):drv + cut(cty, 2)"),
        ("patsy.bs(displ, 5) + patsy.center(cty):front", "bs(displ, 5) + scale(cty, scale = FALSE):front"),
    ],
)
def test_module_qualified_transform_is_refitted_per_fold(cars, statsmodels_spec, r_spec):
    fit, expected = (
        smf.ols(f"hwy ~ {statsmodels_spec}", cars).fit(),
        pcv.cv_glm(cars, pcv.lm(f"hwy ~ {r_spec}", cars), 6, seed=1),
    )
    assert_close(pcv.cv_glm(cars, fit, 6, seed=1).delta, expected.delta)
    assert_close(pcv.cv_glm(cars.loc[fit.fittedvalues.index], fit, 6, seed=1).delta, expected.delta)


@pytest.mark.parametrize(
    ("formula", "dropped", "equivalent"),
    [
        ("displ + cty + drv", ["cty"], "displ + drv"),
        ("displ + cty", ["Intercept"], "0 + displ + cty"),
        ("displ + drv", ["drv[T.f]"], "displ + I(drv == 'r')"),
        ("displ + word + cty", ["word[T.no]"], "displ + cty"),
        ("drv * displ", ["drv[T.f]:displ"], "drv + displ + I(displ * (drv == 'r'))"),
    ],
)
def test_drop_cols_matches_reduced_formula(R, cars, formula, dropped, equivalent):
    fit, expected_fit = smf.ols(f"hwy ~ {formula}", cars, drop_cols=dropped).fit(), pcv.lm(f"hwy ~ {equivalent}", cars)
    for copy in (fit, pickle.loads(pickle.dumps(fit))):
        assert_close(pcv.cv_glm(cars, copy, 5, seed=1).delta, pcv.cv_glm(cars, expected_fit, 5, seed=1).delta)
        assert_close(pcv.anova(copy)["Sum Sq"], pcv.anova(expected_fit)["Sum Sq"])
    assert pcv.r.verify(cars, fit, K=3, seed=1).relative_error < 1e-8


@pytest.mark.parametrize(("var_power", "link_power"), [(1.5, 0), (1.2, 0.25), (2.5, -0.5)])
def test_tweedie_fit_matches_r(R, cars, var_power, link_power):
    link = sm.families.links.Power(link_power) if link_power else sm.families.links.Log()
    fit = smf.glm("hwy ~ displ + drv", cars, family=sm.families.Tweedie(link, var_power)).fit()
    code = "set.seed(1); boot::cv.glm(d, glm(hwy ~ displ + drv, statmod::tweedie(p, q), d), K = 4)$delta"
    expected = R(code, d=cars[["hwy", "displ", "drv"]], p=var_power, q=link_power)
    assert_close(pcv.cv_glm(cars, fit, 4, seed=1).delta, expected)


@pytest.mark.parametrize("form", ["polars", "arrow"])
@pytest.mark.parametrize("subset", [False, True])
def test_polars_and_arrow_data(cars, form, subset):
    polars = pytest.importorskip("polars")
    cars = cars[["hwy", "gappy", "drv", "cyl"]].astype({"drv": pd.CategoricalDtype(["r", "f", "4"])})[::-1]
    frame = polars.from_pandas(cars)
    data = frame.to_arrow() if form == "arrow" else frame
    fits = [smf.ols("hwy ~ gappy + drv", cars, subset=cars.cyl > 4 if subset else None).fit()]
    if not subset:
        fits.append(sm.OLS(cars.hwy, sm.add_constant(cars.gappy), missing="drop").fit())
    for fit in fits:
        assert_close(pcv.cv_glm(data, fit, 5, seed=1).delta, pcv.cv_glm(cars, fit, 5, seed=1).delta)


@pytest.mark.parametrize(
    ("model", "keyword"),
    [
        ("ols", "weights"),
        ("ols", "freq_weights"),
        ("wls", "var_weights"),
        ("wls", "offset"),
        ("glm", "weights"),
        ("glm", "wts"),
        ("logit", "weights"),
        ("logit", "exposure"),
        ("probit", "freq_weights"),
        ("poisson", "var_weights"),
        ("negativebinomial", "sample_weight"),
    ],
)
def test_ignored_keyword_is_rejected(cars, model, keyword):
    fit = getattr(smf, model)("front ~ gappy", cars, **{keyword: cars.cyl}).fit(disp=0)
    with pytest.raises(pcv.PybootError, match=f"ignored its {keyword}="):
        pcv.cv_glm(cars, fit)


def test_response_with_cross_row_dependency_warns(cars):
    for fit in (smf.ols("center(hwy) ~ displ", cars).fit(), pcv.lm("I(hwy - mean(hwy)) ~ displ", cars)):
        with pytest.warns(pcv.PybootWarning, match="computed once"):
            assert_close(pcv.cv_glm(cars, fit).delta, pcv.cv_glm(cars, pcv.lm("hwy ~ displ", cars)).delta)


class CustomFamily(sm.families.Poisson):
    pass


def remove_data(fit):
    fit.remove_data()
    return fit


@pytest.mark.parametrize(
    ("make_fit", "message"),
    [
        (lambda d: smf.ols("hwy ~ displ", d), "has not been fitted"),
        (lambda d: smf.rlm("hwy ~ displ", d).fit(), "RLM fit"),
        (lambda d: smf.gls("hwy ~ displ", d).fit(), "GLS fit"),
        (lambda d: smf.gee("hwy ~ displ", "drv", d).fit(), "GEE fit"),
        (lambda d: smf.negativebinomial("cty ~ displ", d, loglike_method="nb1").fit(disp=0), "nb2"),
        (lambda d: smf.glm("hwy ~ displ", d, family=CustomFamily()).fit(), "Unsupported family CustomFamily"),
        (
            lambda d: smf.glm("front ~ displ", d, family=sm.families.Binomial(sm.families.links.LogLog())).fit(),
            "LogLog",
        ),
        (lambda d: smf.ols("hwy ~ displ", d).fit_regularized(alpha=1, refit=True), "penalised"),
        (lambda d: smf.glm("hwy ~ displ", d).fit_regularized(alpha=1, L1_wt=0), "penalised"),
        (lambda d: smf.logit("front ~ displ", d).fit_regularized(alpha=1, disp=0), "penalised"),
        (lambda d: smf.glm("hwy ~ displ", d).fit_constrained("displ = 2"), "constrained"),
        (lambda d: remove_data(smf.ols("hwy ~ displ", d).fit()), "remove_data"),
        (lambda d: smf.ols("hwy ~ I(cty^2)", d).fit(), r"Write I\(cty \*\* 2\)"),
        (lambda d: smf.ols("hwy ~ np.power(year, 6)", d).fit(), "overflowed"),
        (lambda d: smf.ols("hwy ~ I(cty > cty.median())", d).fit(), "depends on other rows"),
        (lambda d: smf.ols("front ~ displ", d, family=BINOMIAL).fit(), "ignored its family"),
        (lambda d: smf.glm("hwy ~ displ", d, weights="cyl").fit(), "ignored its weights"),
        (lambda d: smf.logit("front ~ displ", d).fit(weights=d.cyl, disp=0), "ignored its weights"),
        (lambda d: smf.ols("hwy ~ displ", d, offset=d.cty).fit(), "ignored its offset"),
        (lambda d: smf.ols("hwy ~ bs(cty, 4)", d, drop_cols=["bs(cty, 4)[1]"]).fit(), "drop_cols"),
        (lambda d: smf.ols("hwy ~ cty.shift()", d).fit(), "depends on other rows"),
        (lambda d: smf.ols("hwy ~ np.minimum(cty, cty.quantile(0.9))", d).fit(), "depends on other rows"),
        (lambda d: smf.ols("hwy ~ displ", d.assign(hwy=d.cty)).fit(), "not the data that was fitted: it gives hwy"),
        (lambda d: smf.ols("hwy ~ drv", d.assign(drv=d.fl)).fit(), "it gives drv"),
        (lambda d: smf.ols("hwy ~ extra", d.assign(extra=d.cty)).fit(), "extra cannot be computed"),
        (lambda d: sm.OLS(d.hwy.to_numpy()[::-1], d.displ.to_numpy()[::-1]).fit(), "another order"),
    ],
)
def test_unsupported_fit_is_rejected(cars, make_fit, message):
    fit = make_fit(cars)
    with pytest.raises(pcv.PybootError, match=message):
        pcv.cv_glm(cars, fit)


def test_formulaic_engine_error_names_fix(cars, monkeypatch):
    import statsmodels.formula

    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", "formulaic")
    with pytest.raises(pcv.PybootError, match="formula_engine = 'patsy'"):
        pcv.cv_glm(cars, smf.ols("hwy ~ displ", cars).fit())
