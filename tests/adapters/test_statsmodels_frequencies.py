"""freq_weights give the results of the repeated rows."""

import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pyboot_cv as pcv
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def table(visits):
    return visits.assign(n=visits.n - 1).set_axis(range(160, 100, -1))


def repeat_rows(table):
    return table.loc[table.index.repeat(table.n)]


@pytest.mark.parametrize("K", [None, 5])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("answer ~ x + site", sm.families.Binomial),
        ("count + ill ~ x", sm.families.Binomial),
        ("count ~ pcv.ns(x, 3) + site", sm.families.Poisson),
        ("cost ~ bs(x, 5) + I(1 / years)", sm.families.Gaussian),
    ],
)
def test_cv_glm_matches_repeated_rows(table, formula, family, K):
    table = table[table["count"] + table.ill > 0]
    rows = repeat_rows(table)
    weighted_fit = smf.glm(formula, table, family=family(), freq_weights=table.n, var_weights=table.years).fit()
    expanded_fit = smf.glm(formula, rows, family=family(), var_weights=rows.years).fit()
    actual, expected = (
        pcv.cv_glm(table, weighted_fit, K, pcv.costs.mae, seed=3),
        pcv.cv_glm(rows, expanded_fit, K, pcv.costs.mae, seed=3),
    )
    assert_close(actual.delta, expected.delta)
    assert actual.predictions.index.equals(rows.index)


def test_array_fit_with_missing_values_repeats_fold_labels(table):
    rows = repeat_rows(table).dropna()
    weighted_fit = sm.GLM(table.cost, sm.add_constant(table.gappy), freq_weights=table.n, missing="drop").fit()
    expected = pcv.cv_glm(rows, pcv.lm("cost ~ gappy", rows), folds=rows.site)
    assert_close(pcv.cv_glm(table, weighted_fit, folds=table.site).delta, expected.delta)


def test_anova_and_diagnostics_match_repeated_rows(table):
    weighted_fit = smf.glm("cost ~ x + site", table, freq_weights=table.n).fit()
    expanded_fit = pcv.glm("cost ~ x + site", data=repeat_rows(table))
    assert_close(pcv.anova(weighted_fit), pcv.anova(expanded_fit))
    assert_close(pcv.glm_diag(weighted_fit).cook, pcv.glm_diag(expanded_fit).cook)


def test_frequency_weights_match_r(R, table):
    fit = smf.glm("count ~ pcv.ns(x, 3) + gappy", table, family=sm.families.Poisson(), freq_weights=table.n).fit()
    assert pcv.r.verify(table, fit, K=4, seed=1).relative_error < 1e-8


@pytest.mark.parametrize(
    ("scale", "message"), [(0.5, "non-negative integers.*var_weights"), (1e9, "limit is 10,000,000")]
)
def test_invalid_frequencies_are_rejected(table, scale, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.cv_glm(table, smf.glm("cost ~ x", table, freq_weights=table.n * scale).fit())
