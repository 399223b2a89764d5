"""Random calls of step, drop1 and add1 on real data, run here and in R.

The tests run a few. To run the seeds from 0 to 2000: python -m tests.selection.random_searches 0 2000
"""

import contextlib
import io
import itertools
import math
import random
import sys
import warnings
from dataclasses import dataclass
from functools import cache

import pandas as pd

import pyboot_cv as pcv
from pyboot_cv import add1, drop1, step
from tests.helpers import assert_close, fit_with_pyboot, generate_r_fit_code

LM, LOGIT, NB = ("lm", None), ("binomial", "logit"), ("glm.nb", None)
POSITIVE = [LM, LM, ("gaussian", "identity"), ("gaussian", "log"), ("Gamma", "log"), ("inverse.gaussian", "log")]
BINARY = [LOGIT, LOGIT, ("binomial", "probit"), ("binomial", "cloglog")]
COUNTS = [("poisson", "log"), ("poisson", "log"), NB, ("negative.binomial", "log")]
# R's name for the data, the response, its families, and the variables that terms are made of.
SETTINGS = [
    ("mtcars", "mpg", POSITIVE, "wt;hp;qsec;factor(am);log(disp);drat;factor(cyl)"),
    ("ISLR2::Carseats", "Price", POSITIVE, "Sales;CompPrice;ShelveLoc;US;Urban;poly(Age, 2);ns(Income, 3)"),
    ("ISLR2::Hitters", "Salary", POSITIVE, "Hits;Walks;log(Years);League;Division;NewLeague;sqrt(CRBI);PutOuts"),
    ("ISLR2::Credit", "Rating", [LM], "Income;Limit;Cards;Student;Region;Own;I(Income + Cards);I(Age > 50)"),
    ("MASS::birthwt", "low", BINARY, "age;lwt;factor(race);smoke;I(ptl > 0);ui;ftv"),
    ("MASS::Pima.te", "type", BINARY, "npreg;glu;bp;skin;bmi;log(ped);cut(age, c(0, 25, 35, 99))"),
    ("esoph", "cbind(ncases, ncontrols)", [LOGIT], "as.numeric(agegp);alcgp;tobgp"),
    ("MASS::quine", "Days", COUNTS, "Eth;Sex;Age;Lrn"),
    ("warpbreaks", "breaks", COUNTS, "wool;tension;u"),
]


@dataclass(frozen=True)
class SearchCase:
    source: str
    formula: str
    family: tuple
    # Each argument as Python takes it and as R code.
    fitting: dict
    function: str
    arguments: dict


@cache
def load_case_data(R, source):
    """Return the data, with a weight and an offset."""
    columns = R(f"d <- {source}; d$w <- 1 + seq_len(nrow(d)) %% 3; d$u <- sin(seq_len(nrow(d))) / 5; d")
    return pd.DataFrame(columns)


def make_random_case(seed):
    rng = random.Random(seed)
    source, response, families, names = rng.choice(SETTINGS)
    names = names.split(";")
    names = rng.sample(names, rng.randint(2, len(names)))
    crossed = [":".join(rng.sample(pair, 2)) for pair in itertools.combinations(names[:3], 2)]
    inside = rng.sample(names, rng.randint(0, len(names)))
    function = rng.choice(["step", "step", "step", "drop1", "add1"])
    terms = inside + [term.replace(":", "*") for term in crossed if rng.random() < 0.25]
    rng.shuffle(terms)
    # R's add1 miscodes a model that lacks a margin or an intercept, so such models only lose terms here.
    irregular = function != "add1" and rng.random() < 0.3
    if irregular:
        terms = [term.replace("*", rng.choice("*:/")) for term in terms]
    terms += ["offset(u)"] * (rng.random() < 0.15)
    formula = f"{response} ~ {' + '.join(terms) or 1}" + " - 1" * (irregular and bool(inside) and rng.random() < 0.5)
    fitting = {name: (text, text) for name, text in [("weights", "w"), ("subset", "u > -0.19")] if rng.random() < 0.2}

    upper = rng.choice(
        [f"~ . + {' + '.join(names)}", f"~ . + ({' + '.join(names[:4])})^2", f"~ . + {'*'.join(names[:3])}"]
    )
    lower = f"~ {inside[0] if inside else 1}"
    scopes = {
        "step": [
            None,
            (upper, upper),
            ({"lower": lower, "upper": upper}, f"list(lower = {lower}, upper = {upper})"),
            ({"lower": lower}, f"list(lower = {lower})"),
        ],
        "drop1": [None, ("~ .", "~ ."), (inside, f"c({', '.join(map(repr, inside))})") if inside else None],
        "add1": [(upper, upper)],
    }
    arguments = {
        "scope": rng.choice(scopes[function]),
        "k": rng.choice([None, None, (math.log(200), "log(200)"), (0.5, "0.5")]),
        "test": rng.choice([None, ("F", "'F'"), ("Chisq", "'Chisq'")]),
    }
    if function == "step":
        arguments["direction"] = rng.choice(
            [
                None,
                None,
                *((direction_name, repr(direction_name)) for direction_name in ("both", "forward", "backward")),
            ]
        )
        if irregular:
            arguments["direction"] = ("backward", "'backward'")
    arguments = {name: pair for name, pair in arguments.items() if pair}
    return SearchCase(source, formula, rng.choice(families), fitting, function, arguments)


def run_in_python(arguments):
    return {name: value for name, (value, _) in arguments.items()}


def build_r_code(arguments):
    return "".join(f", {name} = {text}" for name, (_, text) in arguments.items())


def run_in_r(R, case, data):
    """Return R's printout, table and selected coefficients, or None if R stops."""
    kwargs = build_r_code(case.fitting)
    fit = f"lm(as.formula(formula), data{kwargs})" if case.family == LM else generate_r_fit_code(*case.family, kwargs)
    code = f"""
        library(splines)
        tryCatch(suppressWarnings({{
            fit <- {fit.replace("as.formula(formula)", case.formula)}
            printed <- capture.output(result <- {case.function}(fit{build_r_code(case.arguments)}))
            stepped <- inherits(result, "lm")
            table <- if (stepped) result$anova[-1] else result
            if (!stepped) printed <- capture.output(result)
            beta <- coef(if (stepped) result else fit)
            list(paste(printed, collapse = "\\n"), unname(unlist(table)), c("", names(beta)), c(0, unname(beta)))
        }}), error = function(error) NULL)
    """
    return R(code, data=data)


def check_case(R, case):
    """Compare one case. Returns whether R gave a result to compare with."""
    data = load_case_data(R, case.source)
    r_result = run_in_r(R, case, data)
    if r_result is None:
        return False
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        kwargs = run_in_python(case.fitting)
        fit = (
            pcv.lm(case.formula, data, **kwargs)
            if case.family == LM
            else fit_with_pyboot(case.formula, data, *case.family, **kwargs)
        )
        table = {"step": step, "drop1": drop1, "add1": add1}[case.function](fit, **run_in_python(case.arguments))
        if case.function == "step":
            fit, table = table, table.steps.drop(columns="Step")
        else:
            print(table)
    if any("R's result differs" in str(warning.message) for warning in caught):
        return False
    text, numbers, names, coefficients = r_result
    python_result = printed.getvalue().removesuffix("\n")
    # A term that adds nothing has R's rounding noise for its sum of squares.
    if not (case.function != "step" and (table["Df"] == 0).any()):
        assert python_result == text[0], f"\n{python_result}\n\nR:\n{text[0]}"
    assert_close(table.to_numpy().T.ravel(), numbers, 1e-6, 1e-9 * max(fit.deviance, 1))
    assert list(fit.coefficients.index) == list(names[1:])
    assert_close(fit.coefficients, coefficients[1:], 1e-6, 1e-9)
    return True


if __name__ == "__main__":
    from pyboot_cv.r.session import run

    outcomes = {"agree": 0, "R fails": 0, "differ": 0}
    for seed in range(*map(int, sys.argv[1:])):
        try:
            outcomes["agree" if check_case(run, make_random_case(seed)) else "R fails"] += 1
        except (AssertionError, pcv.PybootError) as error:
            outcomes["differ"] += 1
            print(f"Seed {seed}: {make_random_case(seed)}{error}\n")
    print(outcomes)
