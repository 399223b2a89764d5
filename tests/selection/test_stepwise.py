"""step, drop1 and add1 against R, against plain refits, and on edge cases."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from pyboot_cv import add1, drop1, step, update
from tests.helpers import assert_close
from tests.selection import random_searches


@pytest.fixture
def mtcars():
    return pcv.load_dataset("mtcars")


@pytest.fixture
def incomplete_data(mtcars):
    return mtcars.assign(gap=np.where(np.arange(32) < 4, np.nan, np.cos(np.arange(32))))


def test_random_searches_match_r(R):
    compared = [random_searches.check_case(R, random_searches.make_random_case(seed)) for seed in range(60)]
    assert sum(compared) > 50


@pytest.mark.parametrize(
    ("r_call", "run_search"),
    [
        ("step(lm(mpg ~ ., d))", lambda d: step(pcv.lm("mpg ~ .", d))),
        ("step(lm(mpg ~ ., d), steps = 0)", lambda d: step(pcv.lm("mpg ~ .", d), steps=0)),
        (
            "step(lm(mpg ~ 1, d), formula(lm(mpg ~ ., d)), direction = 'forward')",
            lambda d: step(pcv.lm("mpg ~ 1", d), pcv.lm("mpg ~ .", d), "forward"),
        ),
        (
            "step(lm(mpg ~ wt + hp + I(wt + hp) + I(2 * wt) + drat, d))",
            lambda d: step(pcv.lm("mpg ~ wt + hp + I(wt + hp) + I(2 * wt) + drat", d)),
        ),
        ("step(lm(qsec ~ drat - 1, d), k = 500)", lambda d: step(pcv.lm("qsec ~ drat - 1", d), k=500)),
        (
            "step(glm(carb ~ wt + hp + drat, poisson, d, offset = log(gear)))",
            lambda d: step(pcv.glm("carb ~ wt + hp + drat", pcv.families.poisson, d, offset="log(gear)")),
        ),
        (
            "step(MASS::glm.nb(hp ~ wt * am + drat + qsec + vs, d))",
            lambda d: step(pcv.glm_nb("hp ~ wt * am + drat + qsec + vs", d)),
        ),
        (
            "MASS::stepAIC(MASS::glm.nb(hp ~ wt * am + drat + vs, d), ~ . + qsec)",
            lambda d: step(pcv.glm_nb("hp ~ wt * am + drat + vs", d), "~ . + qsec", like="stepAIC"),
        ),
        (
            "MASS::stepAIC(glm(am ~ hp + qsec + carb, binomial, d))",
            lambda d: step(pcv.glm("am ~ hp + qsec + carb", pcv.families.binomial, d), like="stepAIC"),
        ),
    ],
)
def test_trace_and_call_match_r(R, mtcars, capsys, r_call, run_search):
    trace, call, moves, errors = R(
        f"""
        glm.nb <- MASS::glm.nb
        trace <- capture.output(selected <- {r_call})
        list(trace, deparse1(selected$call), as.character(selected$anova$Step),
             c(0, unname(coef(summary(selected))[, 2])))
        """,
        d=mtcars,
    )
    selected = run_search(mtcars)
    assert capsys.readouterr().out.splitlines() == list(trace)
    assert selected.call == call[0].removeprefix("MASS::")
    assert list(selected.steps["Step"]) == list(moves)
    assert_close(selected.summary().coefficients["Std. Error"], errors[1:])


def test_rows_and_contrasts_apply_to_all_candidates(R):
    seats, rows = pcv.load_dataset("Carseats"), [*range(0, 400, 3), *range(50)]
    code = """
        fit <- lm(Sales ~ ShelveLoc * Price + Urban * US + poly(Age, 2), d, subset = rows + 1,
                  contrasts = list(ShelveLoc = "contr.sum", Urban = "contr.helmert"))
        selected <- suppressWarnings(step(fit, ~ . + Income + ShelveLoc:US, trace = 0))
        list(drop1(fit, ~ .)$RSS, selected$anova$AIC, unname(coef(selected)))
    """
    type_three, path, coefficients = R(code, d=seats, rows=rows)
    contrasts = {"ShelveLoc": "contr.sum", "Urban": "contr.helmert"}
    fit = pcv.lm("Sales ~ ShelveLoc * Price + Urban * US + poly(Age, 2)", seats, rows=rows, contrasts=contrasts)
    selected = step(fit, "~ . + Income + ShelveLoc:US", trace=False)
    assert_close(drop1(fit, "~ .")["RSS"], type_three)
    assert_close(selected.steps["AIC"], path)
    assert_close(selected.coefficients, coefficients)


@pytest.mark.parametrize("test", ["F", "Chisq"])
def test_quasi_fit_supports_tables_but_not_step(R, mtcars, test):
    code = """
        fit <- glm(carb ~ wt * hp, quasipoisson, d)
        c(capture.output(drop1(fit, test = test)), capture.output(add1(fit, c("am", "wt:qsec"), test = test)))
    """
    fit = pcv.glm("carb ~ wt * hp", "quasipoisson", mtcars)
    printed = f"{drop1(fit, test=test)}\n{add1(fit, ['am', 'wt:qsec'], test)}"
    assert printed.splitlines() == list(R(code, d=mtcars, test=test))
    with pytest.raises(pcv.PybootError, match="no likelihood"):
        step(fit)


@pytest.mark.parametrize("formula", ["mpg ~ wt - 1", "mpg ~ factor(am) / wt", "mpg ~ hp:qsec + qsec + hp"])
def test_additions_match_updated_models(mtcars, formula):
    fit = pcv.lm(formula, mtcars)
    table = add1(fit, "~ . + wt + factor(cyl) + factor(gear)")
    refits = [fit, *(update(fit, f"~ . + {label}") for label in table.index[1:])]
    assert_close(table["RSS"], [refit.deviance for refit in refits])
    assert_close(table["Df"][1:], [refit.rank - fit.rank for refit in refits[1:]])


@pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")
@pytest.mark.parametrize(
    ("name", "formula", "family"),
    [
        ("Auto", "mpg ~ " + " + ".join(f"I(horsepower^{power})" for power in range(1, 8)), "gaussian"),
        ("Auto", "mpg ~ I(year + 1e6) + weight + I(weight + acceleration / 1e3)", "gaussian"),
        ("College", "Private ~ .", "binomial"),
        ("College", "Apps ~ Private + Accept + Enroll + Books", "poisson"),
        ("mtcars", "am ~ wt + qsec + hp + factor(gear)", "binomial"),
        ("mtcars", "vs ~ factor(cyl) + drat", "binomial"),
    ],
)
def test_deletions_match_refits_when_ill_conditioned(name, formula, family):
    fit = pcv.glm(formula, family, pcv.load_dataset(name))
    table = drop1(fit)
    assert_close(table["Deviance"][1:], [update(fit, f"~ . - {label}").deviance for label in table.index[1:]], 1e-9)


def test_tie_selects_earlier_term(mtcars):
    for scope, first in [("~ wt + I(wt / 7)", "wt"), ("~ I(wt / 7) + wt", "I(wt/7)")]:
        assert step(pcv.lm("mpg ~ 1", mtcars), scope, trace=False).formula == f"mpg ~ {first}"


def test_zero_weight_rows_are_ignored(mtcars):
    directions = [{"weights": "as.numeric(cyl > 4)"}, {"subset": "cyl > 4"}]
    pd.testing.assert_frame_equal(
        *(step(pcv.lm("mpg ~ .", mtcars, **search_direction), trace=False).steps for search_direction in directions)
    )


def test_move_that_changes_rows_raises(incomplete_data):
    fix = r"leave {} rows, but the fit has {}\..*dropna\(subset=\['gap'\]\)"
    with pytest.raises(pcv.PybootError, match=fix.format(32, 28)):
        step(pcv.lm("mpg ~ wt + gap", incomplete_data), k=9, trace=False)
    for function in (step, add1):
        with pytest.raises(pcv.PybootError, match=fix.format(28, 32)):
            function(pcv.lm("mpg ~ wt", incomplete_data), "~ . + gap")


def test_missing_values_in_dropped_rows_are_allowed(incomplete_data):
    fit, complete = (pcv.lm("mpg ~ wt + gap + drat", data) for data in (incomplete_data, incomplete_data.dropna()))
    assert_close(drop1(fit), drop1(complete))
    assert step(fit, {"lower": "~ gap"}, trace=False).formula == "mpg ~ wt + gap"


def test_scope_resolves_caller_names_and_env(mtcars):
    degree = 2
    fit = pcv.lm("mpg ~ 1", mtcars)
    assert step(fit, "~ poly(hp, degree)", trace=False).rank == degree + 1
    assert step(fit, "~ poly(hp, degree)", trace=False, env={"degree": 3}).rank == 4
    assert add1(fit, "poly(hp, degree)", env={"degree": 4})["Df"].iloc[1] == 4


def test_selected_fit_matches_direct_fit(mtcars):
    fit = pcv.glm("carb ~ wt + hp + drat", "poisson", mtcars, start=[1, 0, 0, 0])
    selected = pickle.loads(pickle.dumps(step(fit, trace=False)))
    plain = pcv.glm("carb ~ hp", "poisson", mtcars)
    assert_close(selected.predict(mtcars[["hp"]]), plain.predict())
    assert_close(pcv.cv_glm(mtcars, selected).delta, pcv.cv_glm(mtcars, plain).delta)
    assert (len(selected.steps), fit.steps, fit.rank) == (3, None, 4)


@pytest.mark.parametrize("arguments", [{"scope": "mpg ~ ."}, {"direction": "forward"}])
def test_empty_scope_warns(mtcars, arguments):
    with pytest.warns(pcv.PybootWarning, match="no term to add"):
        assert step(pcv.lm("mpg ~ 1", mtcars), trace=False, **arguments).rank == 1


def test_exact_fit_warns(mtcars):
    with pytest.warns(pcv.PybootWarning, match="fits every row exactly"):
        selected = step(pcv.lm("I(wt + qsec) ~ 1", mtcars), "~ hp + wt + qsec + drat", trace=False)
    assert selected.steps["AIC"].iloc[-1] == -math.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: step("mpg ~ wt"), "needs a fit"),
        (lambda fit: step(fit, "~ qsec"), r"lacks wt, hp\. Start it with"),
        (lambda fit: step(fit, "~ . + qsc"), "Did you mean 'qsec'"),
        (lambda fit: step(fit, {"lower": "~ qsec"}), "lower scope has qsec"),
        (lambda fit: step(fit, {"uper": "~ ."}), "has 'uper'"),
        (lambda fit: step(fit, ["qsec"]), "must be a formula"),
        (lambda fit: step(fit, direction="up"), "direction must be"),
        (lambda fit: step(fit, k="log(n)"), "k must be"),
        (lambda fit: step(fit, scale=2), "not ported"),
        (lambda fit: step(update(fit, subset="mpg > 31 | mpg == 21.5")), "fits every row exactly"),
        (lambda fit: step(update(fit, "I(2 * wt) ~ .")), "fits every row exactly"),
        (lambda fit: drop1(fit, "~ qsec"), "which the model lacks"),
        (lambda fit: drop1(fit, pd.Index(["wt + hp"])), "not one term"),
        (lambda fit: add1(fit, "~ ."), "no term that the model lacks"),
        (lambda fit: add1(fit, "~ . + qsec", test="t"), "test must be"),
    ],
)
def test_invalid_arguments_raise(mtcars, call, message):
    with pytest.raises(pcv.PybootError, match=message):
        call(pcv.lm("mpg ~ wt + hp", mtcars))
