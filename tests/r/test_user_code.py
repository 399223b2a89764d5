"""``verify(code=)``: the user's R code is the reference, and the report names the first difference."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pyboot_cv as pcv
from pyboot_cv import r
from pyboot_cv.r import process, session

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning", "ignore:The design matrix is rank")


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(8), 60
    return pd.DataFrame({
        "y": rng.gamma(9, 1, n),
        "count": rng.negative_binomial(2, 0.2, n),
        "x": rng.uniform(1, 4, n),
        "z": rng.normal(size=n),
        "district": np.resize([1, 2, 3, 4], n),
        "town": rng.choice(["ash", "Birch", "cedar"], n),
        "answer": rng.choice(["no", "Yes"], n),
        "gappy": np.where(np.arange(n) % 10 == 3, np.nan, rng.normal(size=n)),
        "day": pd.date_range("2021-01-01", periods=n, freq="3D"),
    })  # fmt: skip


@pytest.fixture
def embedded_r(R, monkeypatch):
    """Run code in the embedded R, to avoid starting a process for each case."""
    monkeypatch.setattr(process, "run", session.run)
    yield
    R("rm(list = ls(globalenv()), envir = globalenv())")


def fit_poisson(formula, data, **options):
    return smf.glm(formula, data, family=sm.families.Poisson(), **options).fit()


CORRECT_PORTS = {
    "lm(y ~ splines::ns(x, 3) + town, data)": lambda d: pcv.lm("y ~ town + ns(x, 3)", d),
    "lm(y ~ 1, data)": lambda d: pcv.glm("y ~ 1", data=d),
    "lm(y ~ x + I(2 * x) + z, data, weights = count)": lambda d: pcv.lm("y ~ x + I(2 * x) + z", d, weights="count"),
    "data$district <- factor(data$district); glm(count ~ district, poisson, data, offset = log(x))": (
        lambda d: fit_poisson("count ~ C(district)", d, exposure=d.x)
    ),
    "glm(count ~ log(x) * factor(district), poisson, data)": lambda d: fit_poisson(
        "count ~ np.log(x) * C(district)", d
    ),
    "lm(y ~ district + factor(district), data)": lambda d: smf.ols("y ~ district + C(district)", d).fit(),
    "lm(y ~ x + z, data)": lambda d: sm.OLS(d.y, sm.add_constant(d[["z", "x"]], prepend=False)).fit(),
    "MASS::glm.nb(count ~ x, data)": lambda d: pcv.glm_nb("count ~ x", d),
    "glm(factor(answer) ~ x, binomial('probit'), data)": (
        lambda d: pcv.glm("answer ~ x", pcv.families.binomial("probit"), d)
    ),
    "glm(cbind(count, district) ~ x, quasibinomial, data)": (
        lambda d: pcv.glm("cbind(count, district) ~ x", "quasibinomial", d)
    ),
    "glm(y ~ gappy, Gamma, data, subset = x > 1.2, na.action = na.exclude)": (
        lambda d: pcv.glm("y ~ gappy", "Gamma", d, subset="x > 1.2")
    ),
    "w <- data$x; outside <- data$z; lm(y ~ outside, data, weights = w)": lambda d: pcv.lm("y ~ z", d, weights="x"),
    "with(data, lm(y ~ x))": lambda d: pcv.lm("y ~ x", d),
    "fitting <- function(f, rows, how) glm(f, how, rows); fitting(y ~ x, data, Gamma)": (
        lambda d: pcv.glm("y ~ x", "Gamma", d)
    ),
    "lm(y ~ I(as.numeric(format(day, '%m'))), data)": lambda d: smf.ols("y ~ day.dt.month", d).fit(),
}


@pytest.mark.parametrize("code", CORRECT_PORTS)
def test_correct_port_passes(embedded_r, data, code):
    report = r.verify(data, CORRECT_PORTS[code](data), 5, seed=1, code=code)
    report.assert_close()
    assert str(report).startswith("R agrees")
    np.testing.assert_allclose(report.coefficients["python"], report.coefficients["r"], 1e-8)


INCORRECT_PORTS = [
    ("lm(y ~ factor(district), data)", "y ~ district", "district is a factor in R and a number here"),
    ("lm(y ~ district, data)", "y ~ factor(district)", "district is a number in R and a factor here"),
    ("lm(y ~ relevel(factor(town), 'cedar'), data)", "y ~ town", "reference level of town is 'cedar' in R and 'ash'"),
    ("lm(y ~ ordered(town), data)", "y ~ town", "town has the contrasts of an ordered factor in R and treatment"),
    ("lm(y ~ town, data, contrasts = list(town = 'contr.sum'))", "y ~ town", "town has other contrasts in R"),
    ("lm(y ~ factor(pmin(district, 3)), data)", "y ~ factor(district)", r"district has 3 levels in R \(1, 2, 3\)"),
    ("lm(y ~ poly(x, 2), data)", "y ~ x + I(x^2)", "The model is the same, but"),
    ("lm(y ~ x, na.omit(data))", "y ~ x", "R fits 54 rows, and 60 are fitted here"),
    ("lm(y ~ x, data[order(data$x), ])", "y ~ x", "The rows are in another order"),
    ("glm(y ~ x, Gamma, data)", "y ~ x", "The family is Gamma in R and gaussian here"),
    ("glm(y ~ x, gaussian('log'), data)", "y ~ x", "The link is log in R and identity here"),
    ("lm(log(y) ~ x, data)", "y ~ x", r"The response is log\(y\) in R and y here"),
    ("lm(y ~ x, data, weights = x)", "y ~ x", "R's fit has weights, and this one has none"),
    ("lm(y ~ x, data)", "y ~ x + offset(z)", "This fit has an offset, and R's has none"),
    ("lm(y ~ x * town, data)", "y ~ x + town", "The terms differ. Only R has x:townBirch, x:towncedar"),
    ("lm(y ~ log(x), data)", "y ~ x", r"The terms differ. Only R has log\(x\). Only this fit has x"),
    ("data$x[7] <- 2; lm(y ~ x, data)", "y ~ x", "x has other values in R than here"),
    ("data[c('x', 'z')] <- data[c('z', 'x')]; lm(y ~ x + z, data)", "y ~ x + z", "R's x is called z here"),
    ("lm(y ~ x + I(2 * x), data)", "y ~ I(2 * x) + x", "The coefficient of x is .* in R and NA here. Of collinear"),
    ("lm(y ~ x, data[c(2:60, 2), ])", "y ~ x", "they are likely other rows. R counts positions from 1"),
    ("for (i in 2:3) if (i == 2) fit <- lm(y ~ poly(x, i), data); fit", "y ~ poly(x, 2)", r"poly\(x, i\) no longer"),
    ("fit <- lm(y ~ x, data); data$y <- log(data$y); fit", "y ~ x", "In R, y no longer has the values"),
    ("lm(y ~ cut(x, 3), data)", "y ~ cut(x, 3)", "R's cv.glm stopped"),
]


@pytest.mark.parametrize(("code", "formula", "cause"), INCORRECT_PORTS)
def test_report_starts_with_cause(embedded_r, data, code, formula, cause):
    with pytest.raises(AssertionError, match=f"^[^\n]*{cause}"):
        r.verify(data, pcv.lm(formula, data), 5, seed=1, code=code).assert_close()


def test_report_identifies_event_and_dispersion(embedded_r, data):
    fit = pcv.glm("answer ~ x", "binomial", data)
    flipped = r.verify(data, fit, 5, code="glm(factor(answer, c('Yes', 'no')) ~ x, binomial, data)")
    assert flipped.relative_error < 1e-8
    assert str(flipped).startswith("The event is the other outcome")
    (difference,) = r.verify(data, fit, 5, code="glm(factor(answer) ~ x, quasibinomial, data)").differences()
    assert difference.what == "standard errors"
    assert difference.message.startswith("The family is quasibinomial in R and binomial here")


def test_report_names_column_missing_only_in_python(embedded_r, data):
    report = r.verify(
        data, pcv.lm("y ~ gappy", data), 5, code="data$gappy[is.na(data$gappy)] <- 0; lm(y ~ gappy, data)"
    )
    assert "A likely cause: gappy is missing in 6 rows here" in str(report)


def test_equal_names_are_not_reported_as_different(embedded_r, data):
    report = r.verify(data, pcv.lm("y ~ x", data), 5, code="data$x <- data$x + 1; lm(y ~ x, data)")
    assert report.differences()[0].what == "model matrix"


def test_patsy_collation_changes_reference_level(embedded_r, data):
    report = r.verify(data, smf.ols("y ~ town", data).fit(), 5, code="lm(y ~ town, data)")
    assert str(report).startswith("The reference level of town is 'ash' in R and 'Birch' here.")


def test_rtol_applies_to_all_comparisons(embedded_r, data):
    report = r.verify(data, pcv.lm("y ~ x", data), 5, code="data$x <- signif(data$x, 6); lm(y ~ x, data)")
    assert report.differences()
    report.assert_close(1e-4)


def test_script_loads_data_and_calls_python_cost(R, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data.to_csv("claims.csv")
    script = tmp_path / "analysis.R"
    lines = ["rm(list = ls())", "library(splines)", "d <- read.csv('claims.csv') # é", "plot(d$x); sink(tempfile())"]
    script.write_bytes("\r\n".join([*lines, "fit <- glm(y ~ ns(x, 2), Gamma, d)"]).encode("utf-8-sig"))
    fit = pcv.glm("y ~ ns(x, 2)", "Gamma", data)
    r.verify(
        data, fit, 3, lambda y, yhat: np.median(abs(y - yhat)), code=script, n_jobs=1, progress=False
    ).assert_close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["analysis.R", "claims.csv"]


def test_quit_in_code_raises(R, data):
    with pytest.raises(pcv.PybootError, match="R exited without a result(.|\n)*goodbye"):
        r.verify(data, pcv.lm("y ~ x", data), 3, code="cat('goodbye'); quit()")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("summary(lm(y ~ x, data))", "must be a fit from glm, lm or glm.nb, but its class is summary.lm"),
        ("lm(y ~ nothing, data)", "In code: R stopped: object 'nothing' not found"),
        ("1\n\nlog('a')\nlm(y ~ x, data)", r"Line 3: log\('a'\)"),
        ("fit <- lm(y ~ x, data); data <- data[1:9, ]; fit", "rows were dropped from the fit's data after fitting"),
        ("lm(y ~ x, data))", "unexpected '\\)'"),
        ("analysis.R", r"Pass pathlib.Path\('analysis.R'\)"),
        (3, "code must be text or a path"),
    ],
)
def test_invalid_code_is_rejected(embedded_r, data, code, message):
    with pytest.raises(pcv.PybootError, match=message):
        r.verify(data, pcv.lm("y ~ x", data), 3, code=code)
