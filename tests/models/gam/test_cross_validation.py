"""gam and loess on the model protocol."""

import numpy as np
import pytest

import pyboot_cv as pcv
from pyboot_cv.models.gam.task import GamTask
from tests.helpers import assert_close
from tests.models.gam.test_recorded_fits import CASES, RECORDED, Auto, fit_case
from tests.recorded_outputs import assert_output_matches

FOLDS = np.arange(len(Auto)) % 4
SAMPLE = Auto.iloc[::6].assign(w=lambda rows: rows.cylinders % 4)


@pytest.mark.parametrize("name", [name for name in CASES if name != "incomplete"])
def test_cv_glm_matches_r(name):
    assert_output_matches(pcv.cv_glm(Auto, fit_case(name), K=5, seed=1).delta, RECORDED[f"{name} delta"], rtol=1e-6)


def test_leave_one_out_matches_r():
    early = Auto.iloc[:120]
    result = pcv.cv_glm(early, pcv.gam("mpg ~ s(horsepower) + s(acceleration, 3)", data=early))
    assert result.method == "backfitting at once (120 folds)"
    assert_output_matches(result.delta, RECORDED["leave-one-out"], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize(
    ("formula", "arguments", "cost"),
    [
        ("mpg ~ s(weight) + s(year, 3) + factor(origin)", {}, pcv.costs.mse),
        ("mpg ~ s(weight) + s(displacement) + poly(year, 2)", {"bf_maxit": 3}, pcv.costs.mae),
        ("mpg ~ s(year, spar = 0.5) + offset(weight / 100)", {"weights": "w"}, pcv.costs.log_score),
        ("mpg ~ s(year) + I(1 * (weight == 3504))", {}, lambda y, yhat: np.mean(np.abs(y - yhat) ** 1.5)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*lost a column")
def test_fast_leave_one_out_equals_refits(formula, arguments, cost, monkeypatch):
    fit = pcv.gam(formula, data=SAMPLE, **arguments)
    fast = pcv.cv_glm(SAMPLE, fit, cost=cost)
    monkeypatch.setattr(GamTask, "fold_solvers", ())
    refitted = pcv.cv_glm(SAMPLE, fit, cost=cost)
    assert "backfitting at once" in fast.method
    assert refitted.method.startswith("refit")
    assert_close(fast.predictions, refitted.predictions)
    assert_close(fast.delta, refitted.delta)


@pytest.mark.parametrize(
    ("fit_rows", "response"),
    [
        (lambda rows: pcv.gam("mpg ~ s(weight) + ns(year, 3)", data=rows), "mpg"),
        (lambda rows: pcv.gam("I(mpg > 25) ~ s(acceleration, 2)", "binomial", rows), "I(mpg > 25)"),
        (lambda rows: pcv.loess("mpg ~ weight + year", rows), "mpg"),
    ],
)
def test_procedure_equals_fit(fit_rows, response):
    expected = pcv.cross_validate(Auto, fit_rows(Auto), folds=FOLDS).predictions
    assert_close(pcv.cross_validate(Auto, pcv.Procedure(fit_rows, response), folds=FOLDS).predictions, expected)


def test_compare_takes_both_on_workers():
    fits = {"gam": pcv.gam("mpg ~ lo(weight)", data=Auto), "loess": pcv.loess("mpg ~ weight", Auto)}
    comparison = pcv.compare(Auto, fits, folds=FOLDS, n_jobs=2)
    for name, fit in fits.items():
        assert_close(comparison.table.loc[name].iloc[0], pcv.cross_validate(Auto, fit, folds=FOLDS).error)


def test_loess_fold_extrapolates_as_direct_surface_does():
    predictions = pcv.cross_validate(Auto, pcv.loess("mpg ~ weight", Auto), folds=FOLDS).predictions
    assert_output_matches(predictions, RECORDED["loess held_out"])


def test_other_data_raises():
    with pytest.raises(pcv.PybootError, match="not the data that was fitted"):
        pcv.cv_glm(Auto.iloc[::-1], fit_case("splines"), K=5)


@pytest.mark.parametrize("function", [pcv.step, pcv.drop1, pcv.glm_diag, pcv.update])
def test_functions_of_glm_reject_gam(function):
    with pytest.raises(pcv.PybootError, match="a Gam"):
        function(fit_case("splines"))
