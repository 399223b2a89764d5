"""The results of ``to_statsmodels()``, compared with R's predictions."""

import pickle

import numpy as np
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore")

TERMS = "poly(x, 2) + site + gappy + I(2 * gappy) + offset(log(years))"


@pytest.mark.parametrize("weights", [None, "n"])
def test_linear_export_predicts_from_frame(R, visits, weights):
    results = pcv.lm(f"cost ~ {TERMS}", visits[:45], weights=weights).to_statsmodels()
    new = visits[45:].drop(columns="cost")
    fit = f"lm(cost ~ {TERMS}, d{', weights = n' * bool(weights)})"
    expected = R(f"suppressWarnings(predict({fit}, new, interval = 'confidence'))", d=visits[:45], new=new)
    for copy in (results, pickle.loads(pickle.dumps(results))):
        assert_close(copy.predict(new), expected[:, 0])
        table = copy.get_prediction(new).summary_frame()
        assert_close(table[["mean", "mean_ci_lower", "mean_ci_upper"]], expected)
        assert table.index.equals(new.index)


@pytest.mark.parametrize(
    "family",
    [
        pcv.families.poisson(),
        pcv.families.tweedie(1.5, 0),
        pcv.families.quasi("log", "mu"),
        pcv.families.negative_binomial(2),
    ],
    ids=repr,
)
def test_glm_export_predicts_from_frame(R, visits, family):
    results, new = pcv.glm(f"count ~ {TERMS}", family, visits[:45]).to_statsmodels(), visits[45:]
    fit = f"glm(count ~ {TERMS}, {family.r_code}, d, epsilon = 1e-11)".replace(" + I(2 * gappy)", "")
    code = f"with(predict({fit}, new, type = 'response', se.fit = TRUE), cbind(fit, se.fit))"
    expected = R(code, d=visits[:45], new=new)
    assert_close(results.predict(new), expected[:, 0], 1e-4)
    assert_close(results.get_prediction(new).summary_frame()[["mean", "mean_se"]], expected, 1e-4)


def test_export_accepts_design_matrix_and_exposure(visits):
    fit = pcv.glm("count ~ ns(x, 2)", "poisson", visits, offset=np.log(visits.years))
    results = fit.to_statsmodels()
    for exog in (fit.model_matrix(), fit.model_matrix().to_numpy(), visits, visits.to_dict("list")):
        assert_close(results.predict(exog, exposure=visits.years), fit.fitted_values, 1e-6)
    with pytest.raises(pcv.PybootError, match="offset was given as an array"):
        results.predict(visits)


def test_power_link_round_trips(visits):
    fit = pcv.glm("cost ~ x", pcv.families.tweedie(1.7, 0.25), visits)
    results = fit.to_statsmodels()
    assert_close(results.params, fit.coefficients, 1e-4)
    del results.model.pyboot_cv_fit
    assert_close(pcv.cv_glm(visits, results).delta, pcv.cv_glm(visits, fit).delta)
