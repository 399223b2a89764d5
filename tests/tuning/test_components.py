"""pcr and plsr against R's recorded results and against least squares."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyboot_cv as pcv
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("recorded_glmnet.json")
MTCARS = pcv.load_dataset("mtcars")
FOLDS = np.arange(32) % 4

parametrize_methods = pytest.mark.parametrize("fit_model", [pcv.pcr, pcv.plsr])


@parametrize_methods
@pytest.mark.parametrize("validation", ["none", "CV", "LOO"])
def test_fit_matches_r(fit_model, validation):
    pcv.set_seed(1)
    fit = fit_model("mpg ~ .", MTCARS, ncomp=4, validation=validation)
    actual = [*fit.rmsep.to_numpy().ravel(), *fit.coef(intercept=True)]
    assert_output_matches(actual, RECORDED[f"{fit_model.__name__} {validation}"])


def test_printout_matches_r():
    mtcars = MTCARS
    assert_output_matches(pcv.plsr("mpg ~ .", mtcars, 4, scale=True, validation="LOO"), RECORDED["plsr printout"])


@parametrize_methods
@pytest.mark.parametrize("formula", ["mpg ~ .", "mpg ~ poly(hp, 6, raw = TRUE)"])
def test_all_components_give_least_squares(fit_model, formula):
    fit, expected = fit_model(formula, MTCARS, scale=True, validation="LOO"), pcv.lm(formula, MTCARS)
    assert_allclose(fit.predict(MTCARS, fit.ncomp), expected.fitted_values, 1e-7)
    assert_allclose(fit.msep[fit.ncomp], pcv.cv_glm(MTCARS, expected).delta, 1e-6)
    assert fit.variance_explained.loc["X", fit.ncomp] == pytest.approx(100)


@parametrize_methods
def test_components_beyond_rank_add_nothing(fit_model):
    with pytest.warns(pcv.PybootWarning, match="determine only 2 components"):
        fit = fit_model("mpg ~ wt + hp + I(wt + hp)", MTCARS)
    assert_allclose(fit.predict(ncomp=3), pcv.lm("mpg ~ wt + hp", MTCARS).fitted_values, 1e-9)


@parametrize_methods
def test_column_constant_in_one_segment_is_ignored_there(fit_model):
    formula = "mpg ~ wt + I(carb == 8)"
    with pytest.warns(pcv.PybootWarning, match="had a constant column"):
        fit = fit_model(formula, MTCARS, scale=True, validation="LOO")
    with pytest.warns(pcv.PybootWarning):
        assert fit.msep.loc["CV", 2] == pytest.approx(
            pcv.cv_glm(MTCARS, pcv.lm("mpg ~ wt + I(1 * (carb == 8))", MTCARS)).delta[0]
        )


@parametrize_methods
def test_fit_is_cross_validated_at_ncomp(fit_model):
    def fit_rows(rows):
        return fit_model("mpg ~ poly(hp, 3) + wt + qsec", rows, ncomp=2)

    parts = [fit_rows(MTCARS[fold != FOLDS]).predict(MTCARS[fold == FOLDS], 2) for fold in range(4)]
    for model in (fit_rows(MTCARS), pcv.Procedure(fit_rows, "mpg")):
        result = pcv.cross_validate(MTCARS, model, folds=FOLDS)
        assert_allclose(result.predictions, pd.concat(parts).loc[MTCARS.index], 1e-9)


def test_segments_replay_seed_with_any_n_jobs():
    fit = pcv.pcr("mpg ~ .", MTCARS, validation="CV", seed=2)
    next_uniform = pcv.runif(1)
    pcv.set_seed(0)
    assert next_uniform == pcv.runif(1)
    with joblib.parallel_config("threading"):
        assert_array_equal(pcv.pcr("mpg ~ .", MTCARS, validation="CV", segments=fit.segments, n_jobs=2).msep, fit.msep)


def test_validation_limits_ncomp():
    rows = pcv.load_dataset("College").iloc[:9, 1:]
    assert pcv.plsr("Apps ~ .", rows, validation="CV", segments=4).ncomp == 5
    with pytest.warns(pcv.PybootWarning, match="ncomp is reduced to 5"):
        pcv.plsr("Apps ~ .", rows, ncomp=8, validation="CV", segments=4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ncomp": 11}, "allow at most 10"),
        ({"formula": "mpg ~ 1"}, "no predictors"),
        ({"formula": "I(0 * mpg) ~ wt"}, "is constant"),
        ({"formula": "factor(am) ~ wt"}, "must be numeric"),
        ({"formula": "cbind(mpg, hp) ~ wt"}, "2 columns"),
        ({"formula": "mpg ~ wt + offset(hp)"}, "no offset"),
        ({"formula": "mpg ~ wt + I(0 * hp)", "scale": True}, r"I\(0 \* hp\) is constant"),
        ({"formula": "mpg ~ hp + I(1e200 * wt)"}, "variance overflows"),
        ({"validation": "CV", "segments": [[[1], [2, 3]], [4]]}, "Each of segments"),
        ({"segments": 5}, "need validation='CV'"),
        ({"validation": "CV", "segments": 33}, "there are 32 rows"),
        ({"validation": "CV", "segments": [range(1, 17), range(17, 33)]}, "from 0 to 31 once"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_invalid_input_raises(arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.pcr(**{"formula": "mpg ~ .", "data": MTCARS} | arguments)


def test_prediction_rejects_unfitted_ncomp():
    with pytest.raises(pcv.PybootError, match="from 1 to 2"):
        pcv.pcr("mpg ~ .", MTCARS, ncomp=2).predict(MTCARS, ncomp=0)


@parametrize_methods
def test_unused_level_does_not_change_scaled_fit(fit_model):
    data = MTCARS.assign(gear=MTCARS["gear"].astype("category"))
    padded = data.assign(gear=data["gear"].cat.add_categories(9))
    expected, actual = (fit_model("mpg ~ wt + gear", rows, 3, scale=True).predict() for rows in (data, padded))
    assert_allclose(actual, expected, 1e-10)


def test_principal_components_of_equal_variance_warn():
    with pytest.warns(pcv.PybootWarning, match="For ncomp=2, the next principal component has the same variance"):
        pcv.pcr("mpg ~ hp + poly(hp, 3)", MTCARS, ncomp=3)
