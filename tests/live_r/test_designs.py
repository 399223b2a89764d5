"""Designs against R's model.matrix."""

import os

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(7), 60
    frame = pd.DataFrame({
        "y": rng.normal(size=n),
        "a": rng.normal(size=n).round(2),
        "b.c": rng.uniform(0.5, 3, n),
        "k": rng.integers(1, 5, n),
        "zeros": np.maximum(rng.normal(size=n), 0),
        "g": rng.choice(["b", "A", "a", "_z", "é"], n),
        "class": pd.Categorical(rng.choice(["z", "y", "x"], n), ["z", "unused", "y", "x"]),
        "o": pd.Categorical(rng.choice(list("lmnop"), n), list("ponml"), ordered=True),
        "flag": rng.random(n) < 0.4,
        "my col": rng.normal(size=n),
        "with_na": rng.normal(size=n),
    })  # fmt: skip
    frame.loc[[3, 17], "with_na"] = np.nan
    return frame


VARIABLES = [
    *["a", "b.c", "k", "g", "class", "o", "flag", "`my col`", "with_na", "`a`"],
    *["factor(k)", "as.factor(flag)", "ordered(k)", "factor(o)", "factor(k, levels = c(3, 1, 2))", "factor(k > 2)"],
    *["factor(k, labels = c('p', 'q', 'q', 'r'))", "factor(k, ordered = T)", "factor(k/3)", "factor(k * 1e5)"],
    *['relevel(class, ref = "x")', "relevel(factor(k), 3)", "interaction(flag, k > 2)", "as.character(k)"],
    *["as.numeric(class)", "as.numeric(factor(g))", "as.integer(a * 3)", "is.na(with_na)", "as.numeric(flag)"],
    *["cut(a, 3)", "cut(b.c, c(0, 1, 2, Inf))", "cut(a, c(-Inf, 0, Inf), right = FALSE)", "cut(a, c(-1, 0, 1))"],
    *["cut(a, quantile(a), include.lowest = TRUE)", "cut(b.c * 1000, 3, dig.lab = 2)", "cut(a, 3, labels = FALSE)"],
    *["cut(a, 2, labels = c('lo', 'hi'), ordered_result = TRUE)", "cut(k, 1:4, right = F, include.lowest = T)"],
    *["poly(a, 1)", "poly(a, 3)", "poly(b.c, deg = 2, raw = TRUE)", "poly(a, b.c, degree = 2)", "poly(log(b.c), 2)"],
    *["scale(a)", "scale(b.c, center = FALSE)", "scale(a, scale = FALSE)", "scale(with_na, 1, 2)", "I(scale(a)^2)"],
    *["bs(a)", "bs(a, df = 5)", "bs(b.c, knots = c(1, 2), degree = 1)", "bs(a, 5, intercept = TRUE)", "bs(with_na, 4)"],
    *[
        "bs(a, 4, Boundary.knots = c(-1, 1))",
        "bs(zeros, df = 6)",
        "bs(k, 6)",
        "splines::bs(a, knots = quantile(a, 1:2/3))",
    ],
    *[
        "ns(a)",
        "ns(a, 3)",
        "ns(b.c, knots = 2, intercept = TRUE)",
        "ns(a, 2, Boundary.knots = c(-1, 1))",
        "ns(zeros, 4)",
    ],
    *["ns(b.c, knots = seq(1, 2.5, by = 0.5))", "ns(a, knots = seq(-1, 1, length.out = 3))", "cbind(a, b.c)"],
    *["log(b.c, 3)", "log(b.c, base = 10)", "sqrt(abs(a))", "round(a, 1)", "round(a * 50)", "plogis(a)", "lgamma(b.c)"],
    *["pmax(a, 0)", "pmin(a, b.c, 1)", "pmax(with_na, 0, na.rm = TRUE)", "I((a - mean(a))/sd(a))", "I(a > median(a))"],
    *["ifelse(a > 0, 'up', 'down')", "ifelse(flag, a, with_na)", "ifelse(k == 1, TRUE, flag)", "I(b.c/max(b.c))"],
    *[
        "I(g == 'a')",
        "I(g %in% c('a', 'b'))",
        "I(k %in% 2:3)",
        "I(o > 'n')",
        'I(class != "x")',
        "(a > 0)",
        "I(g < 'b')",
    ],
    *["I(k == '2')", "I(with_na > 0 | flag)", "I(with_na > 0 & flag)", "I(!flag)", "I(a * 1e-04 + 100000 + 2L + pi)"],
]
# Together with others, these could leave a factor with a single level.
STANDALONE_VARIABLES = [
    *["C(g)", "C(o)", "C(g, sum)", "C(o, contr.helmert)", "C(g, contr.SAS)", "C(g, 'contr.poly')", "C(o, treatment)"],
    *["C(g, base = 2)", "C(g, contr.treatment, base = 3)", "C(o, , 1)", "C(g, poly, 1)", "C(flag, sum)"],
    *["C(factor(k > 1), contr.sum(2))", "C(cut(a, 3), c(1, 0, -1))", "C(cut(a, 4), cbind(u = c(1, 0, 2, -1)))"],
    *["C(cut(a, 3), contr.treatment(3, base = 2))", "C(g, sum) * C(o, helmert)", "0 + C(g, sum) + a:C(o, sum)"],
    *["addNA(cut(with_na, 2))", "addNA(with_na > 0)", "addNA(o)", "addNA(g, ifany = TRUE)", "factor(k, exclude = 2)"],
    *[
        "factor(with_na > 0, exclude = NULL)",
        "factor(sign(with_na), exclude = 1)",
        "factor(sign(with_na), exclude = c(NA, 9))",
    ],
    *[
        "factor(sign(with_na), c(1, NA, -1), c('p', 'q', 'r'), NULL)",
        "cut(k, unique(quantile(k)), include.lowest = TRUE)",
    ],
    *["rep(1:3, length.out = length(a))", "I(a * sum(rep(1:3, 3:1)))", "I(a + mean(rep(1:2, each = 2, length = 7)))"],
    *["I(a / length(unique(g)))", "cbind(a^2, k^2)", "cbind(a, k^2)", "cbind(poly(a, 2), k)", "cbind(a^2)"],
    *["unclass(o)", "unclass(class)", "unclass(flag)", "xor(flag, with_na > 0)", "factorial(k)", "lfactorial(b.c)"],
    *["droplevels(class)", "seq_along(a)", "I(a * nlevels(class))", "C(o, contr.treatment(levels(o), base = 2))"],
]


def assert_design_matches_r(R, formula, data):
    expected = R(
        """
        library(splines)
        frame <- model.frame(as.formula(formula), data, drop.unused.levels = TRUE)
        x <- model.matrix(terms(frame), frame)
        list(x = x, names = as.character(colnames(x)), rows = as.integer(rownames(frame)))
        """,
        formula=formula,
        data=data,
    )
    actual = pcv.lm(formula, data).model_matrix()
    assert list(actual.columns) == list(expected["names"]), formula
    assert list(actual.index + 1) == list(expected["rows"]), formula
    assert_close(actual, expected["x"], 1e-10, 1e-12)


@pytest.mark.parametrize("variable", VARIABLES + STANDALONE_VARIABLES)
def test_variable_matches_r(R, data, variable):
    assert_design_matches_r(R, f"y ~ {variable}", data)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ .", "log(b.c) ~ . - g - with_na", "y ~ (. - g - o - class)^2", "y ~ .:flag", "y ~ 0 + a:g + class",
        "y ~ a:k + a:g", "y ~ g:class", "y ~ (a + k)/g", "y ~ a + g %in% (k + flag)", "y ~ -1 + flag + o",
        "y ~ a - (k - 1)", "y ~ a + offset(with_na)", "y ~ y + a", "y ~ (a + k + g + flag)^3 - a:k", "y > 0 ~ +a",
        "y ~ 1", "y ~ a - 1 + 1", "y ~ a + # a comment\n k",
    ],
)  # fmt: skip
def test_formula_matches_r(R, data, formula):
    assert_design_matches_r(R, formula, data)


def generate_arithmetic(rng, depth):
    if not depth or rng.random() < 0.2:
        return str(rng.choice(["a", "b.c", "k", "flag", "2", "0.5", "with_na"]))
    left, right = (generate_arithmetic(rng, depth - 1) for _ in range(2))
    forms = [
        "{}+{}",
        "{} - {}",
        "{}*{}",
        "({} / b.c)",
        "{}^2",
        "{} ** 2",
        "-{}",
        "({})",
        "({} > {})",
        "{} %% 3",
        "{} %/% 2",
    ]
    forms += ["(!{})", "({} & {})", "({} <= 1 | {} == 2)", "abs({})", "2^-k * {}", "pmin({}, {})"]
    return str(rng.choice(forms)).format(left, right)


def generate_terms(rng, depth):
    if not depth or rng.random() < 0.15:
        kind = rng.random()
        if kind < 0.2:
            return f"I(a + {generate_arithmetic(rng, 3)})"
        return str(rng.choice(VARIABLES[:9] if kind < 0.75 else VARIABLES))
    left, right = (generate_terms(rng, depth - 1) for _ in range(2))
    forms = ["{} + {}"] * 4 + [
        "{} * {}",
        "{}:{}",
        "({}):({})",
        "({})/({})",
        "{} / {}",
        "{} %in% {}",
        "({} + {})^2",
        "({} + y:k - {})",
    ]
    return str(rng.choice(forms)).format(left, right)


@pytest.mark.parametrize("first_seed", range(0, int(os.environ.get("PYBOOT_CV_CASES", "200")), 50))
def test_random_formulas_match_r(R, data, first_seed):
    for seed in range(first_seed, first_seed + 50):
        rng = np.random.default_rng(seed)
        formula = f"y ~ {generate_terms(rng, 2)}{rng.choice(['', '', '', ' - 1', ' + 0', ' + g', ' - a'])}"
        assert_design_matches_r(R, formula, data)


@pytest.mark.parametrize(
    ("code", "transform"),
    [
        ("poly(x, 4)", lambda x: pcv.poly(x, 4)),
        ("splines::ns(x, 5)", lambda x: pcv.ns(x, 5)),
        ("splines::bs(x, knots = c(0, 1), degree = 2)", lambda x: pcv.bs(x, knots=[0, 1], degree=2)),
        ("cut(x, 4, labels = FALSE)", lambda x: pcv.cut(x, 4, labels=False)),
    ],
)
def test_python_transform_matches_r(R, data, code, transform):
    assert_close(transform(data["a"]), R(code, x=data["a"]), 1e-10, 1e-13)


def test_text_collation_matches_r(R):
    words = [
        *"_-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$ ",
        *"aAéeEèêëøopöÖßæłlmαЖ中9",
        *["ss", "st", "ae", "af", "10", "a-b", "ab", "a.b"],
    ]
    fit = pcv.lm("y ~ 0 + w", {"y": range(len(words)), "w": words})
    assert [name[1:] for name in fit.coefficients.index] == list(R("sort(w)", w=words))


def test_dates_count_days_and_times_count_seconds(R):
    texts = ["2020-01-01", "2020-03-15", "2021-07-04", "1969-12-25"]
    days = pd.to_datetime(texts)
    times = days.tz_localize("UTC") + pd.Timedelta(hours=3)
    frame = pd.DataFrame({"y": [1, 3, 2, 5], "day": days, "date": days.date, "time": times})
    actual = pcv.lm("y ~ 0 + day + date + time", frame).model_matrix()
    expected = R("cbind(as.Date(x), as.Date(x), as.POSIXct(paste(x, '03:00'), 'UTC'))", x=texts)
    assert_close(actual, expected, 0)
