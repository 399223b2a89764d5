"""Locating the rows of an array fit in the data."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm

import pyboot_cv as pcv
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore")


def cross_validate_by_site(data, fit):
    return pcv.cv_glm(data, fit, folds=data.site)


def test_rows_match_by_label(visits):
    fit = sm.OLS(np.log(visits.cost), sm.add_constant(np.exp(visits.x))).fit()
    expected = cross_validate_by_site(visits, pcv.lm("log(cost) ~ exp(x)", visits))
    result = cross_validate_by_site(visits.sort_values("z"), fit)
    assert_close(result.delta, expected.delta)
    assert_close(result.predictions.loc[visits.index], expected.predictions)


def test_shared_column_overrides_reset_labels(visits):
    shuffled = visits.sort_values("z")
    reset = shuffled.reset_index(drop=True)
    fit = sm.OLS(np.log(reset.cost), sm.add_constant(2 * reset.x)).fit()
    assert_close(
        cross_validate_by_site(shuffled, fit).delta,
        cross_validate_by_site(visits, pcv.lm("log(cost) ~ x", visits)).delta,
    )
    with pytest.raises(pcv.PybootError, match="another order"):
        cross_validate_by_site(visits, fit)


def test_aligned_binary_response_does_not_mask_reordered_rows(visits):
    sorted_visits = visits.sort_values(["ill", "x"])
    fit = sm.OLS(sorted_visits.ill.to_numpy(), sorted_visits.x.to_numpy()).fit()
    with pytest.raises(pcv.PybootError, match="another order"):
        cross_validate_by_site(visits.sort_values(["ill", "z"]), fit)


@pytest.mark.parametrize(
    "make_model",
    [
        lambda d: sm.OLS(d.cost, sm.add_constant(d.gappy), missing="drop"),
        lambda d: sm.OLS(d.cost.to_numpy(), sm.add_constant(d.gappy.to_numpy()), missing="drop"),
        lambda d: sm.OLS(d.dropna().cost, sm.add_constant(d.gappy.dropna())),
        lambda d: sm.OLS(*(lambda c: (c.cost, sm.add_constant(c.gappy)))(d.dropna().reset_index())),
        lambda d: sm.OLS(d.dropna().cost.to_numpy(), sm.add_constant(d.gappy.dropna().to_numpy())),
        lambda d: sm.OLS(*patsy.dmatrices("cost ~ gappy", d)),
        lambda d: sm.OLS(*patsy.dmatrices("cost ~ gappy", d, return_type="dataframe")),
    ],
)
def test_fit_on_complete_rows_matches_full_data(visits, make_model):
    fit, expected = make_model(visits).fit(), cross_validate_by_site(visits, pcv.lm("cost ~ gappy", visits))
    for data in (visits, visits.dropna()):
        assert_close(cross_validate_by_site(data, fit).delta, expected.delta)


@pytest.mark.parametrize("column", [lambda data: data.x.rank(), lambda data: 1.0 * (data.x > data.x.median())])
def test_chance_match_of_rank_or_dummy_warns(visits, column):
    data = visits.assign(id=range(60), arm=[0, 1] * 30)
    fit = sm.OLS(np.log(data.cost), sm.add_constant(column(data))).fit()
    with_column = data.assign(v=column(data))
    expected = cross_validate_by_site(with_column, pcv.lm("log(cost) ~ v", with_column))
    with pytest.warns(pcv.PybootWarning, match="row order"):
        assert_close(cross_validate_by_site(data, fit).delta, expected.delta)


def test_reordered_duplicate_labels_are_rejected(visits):
    data = visits.set_axis(visits.index % 7)
    fit = sm.OLS(np.log(data.cost), np.exp(data.x)).fit()
    with pytest.raises(pcv.PybootError, match="another order"):
        cross_validate_by_site(data.sort_values("z"), fit)


def test_unmatched_rows_are_rejected(visits):
    subset = visits[::2].reset_index()
    with pytest.raises(pcv.PybootError, match="has 60 rows, not 30"):
        cross_validate_by_site(visits, sm.OLS(subset.cost, subset.x).fit())


@pytest.mark.parametrize("return_type", ["matrix", "dataframe"])
@pytest.mark.parametrize("response", ["answer", "word", "category", "flag"])
def test_dmatrices_fit_uses_r_event(visits, response, return_type):
    visits["word"], visits["flag"] = visits.answer.str.lower(), visits.ill == 1
    visits["category"] = pd.Categorical(visits.answer, ["Yes", "no"])
    fit = sm.GLM(*patsy.dmatrices(f"{response} ~ x", visits, return_type=return_type), sm.families.Binomial()).fit()
    result, expected = (
        cross_validate_by_site(visits, fit),
        cross_validate_by_site(visits, pcv.glm(f"{response} ~ x", "binomial", visits)),
    )
    assert_close(result.predictions, expected.predictions)
    assert result.event == expected.event
