"""A statsmodels fit as a predictor of new rows. The reference is the same model as an R formula."""

import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pyboot_cv as pcv
from pyboot_cv.adapters.statsmodels.prediction import build_predictor
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("fit_statsmodels", "fit_r_formula"),
    [
        (
            lambda d: smf.ols("cost ~ bs(x, 4) + site * gappy", d).fit(),
            lambda d: pcv.lm("cost ~ bs(x, 4) + site * gappy", d),
        ),
        (lambda d: smf.ols("cost ~ pcv.ns(x, 3)", d).fit(), lambda d: pcv.lm("cost ~ ns(x, 3)", d)),
        (
            lambda d: smf.glm("answer.str.lower() ~ z", d, family=sm.families.Binomial()).fit(),
            lambda d: pcv.glm("ill ~ z", "binomial", d),
        ),
        (lambda d: smf.negativebinomial("count ~ x", d).fit(disp=0, gtol=1e-9), lambda d: pcv.glm_nb("count ~ x", d)),
        (
            lambda d: sm.OLS(d.cost, sm.add_constant(d[["x", "z"]], prepend=False)).fit(),
            lambda d: pcv.lm("cost ~ x + z", d),
        ),
    ],
)
def test_predictions_match_r_formula(visits, fit_statsmodels, fit_r_formula):
    training = visits[visits.x < 1]
    predicted = build_predictor(fit_statsmodels(training), training).predict(visits).means
    assert_close(predicted, fit_r_formula(training).predict(visits, type="response"), 1e-5)


@pytest.mark.parametrize(
    ("make_fit", "message"),
    [
        (lambda d: smf.poisson("count ~ x", d, exposure=d.years).fit(disp=0), "offset or exposure"),
        (lambda d: smf.ols("cost ~ I(x - x.mean())", d).fit(), "depends on other rows"),
        (lambda d: smf.ols("cost ~ d.x", d).fit(), "needs d"),
        (lambda d: smf.ols("cost ~ site", d).fit(), "level 'c'"),
        (lambda d: sm.OLS(d.cost, 2 * d.x).fit(), "not an unmodified column"),
    ],
)
def test_unpredictable_fit_is_rejected(visits, make_fit, message):
    training = visits[visits.site != "c"]
    with pytest.raises(pcv.PybootError, match=message):
        build_predictor(make_fit(training), training).predict(visits[: len(training)])
