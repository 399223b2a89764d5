"""pyboot_cv.r: running R on a Python fit, and writing a script for it."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pyboot_cv as pcv
from pyboot_cv import r
from tests.helpers import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")

INJECTION_TEXT = '"); stop("pasted"); ("`\\'
KNOTS = [-0.5, 0.5]


def saturate(x):
    return np.tanh(x)


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(5), 48
    frame = pd.DataFrame({
        "y": rng.gamma(9, 1, n),
        "x": rng.normal(size=n),
        "dose (µg)": rng.uniform(1, 4, n),
        "text": np.resize([INJECTION_TEXT, "=1+1", "NA", "", "é\nß"], n),
        "numbered": pd.Categorical(np.resize([30, 10, 20], n), [30, 20, 10], ordered=True),
        "gappy": pd.array(rng.integers(0, 9, n), "Int64"),
        "answer": rng.choice(["no", "Yes"], n),
        "day": pd.date_range("2021-01-01", periods=n),
        INJECTION_TEXT: rng.normal(size=n),
    })  # fmt: skip
    frame.loc[[4, 9], "gappy"] = pd.NA
    return frame.assign(holes=frame.gappy.astype(float))


def fit_binomial(formula, data, link):
    return smf.glm(formula, data, family=sm.families.Binomial(link)).fit()


TRANSLATED_FITS = [
    lambda d: pcv.lm("y ~ . - day - holes", d),
    lambda d: pcv.glm("answer ~ x", "binomial", d),
    lambda d: pcv.glm(
        "y ~ ns(x, knots = KNOTS):numbered + log(`dose (µg)`) + I(text == '=1+1')", "Gamma", d, weights="x^2"
    ),
    lambda d: pcv.glm("log(y) ~ bs(gappy, 4) + cut(x, 2) + day + offset(x)", data=d, subset="y > 5"),
    lambda d: pcv.glm("answer ~ x:numbered + numbered + relevel(text, 'NA')", "binomial", d),
    lambda d: pcv.glm("y ~ factor(x > 0, labels = c('a', 'b')) + pmax(x, -1, na.rm = TRUE) + I(-x^2)", data=d),
    lambda d: smf.ols("y ~ bs(x, knots=KNOTS) + text + np.log(Q('dose (µg)'))", d).fit(),
    lambda d: smf.wls("y ~ bs(x, df=4) + holes + C(numbered, Sum)", d, weights=d.y).fit(),
    lambda d: smf.ols("y ~ center(x) + I((-x) ** 2 / 3) - 1", d, subset=d.y > 6).fit(),
    lambda d: fit_binomial("answer ~ x", d, sm.families.links.CLogLog()),
    lambda d: pcv.lm("y ~ poly(x, 2) + C(numbered, helmert, 1)", d, rows=np.arange(60) * 7 % 45),
]
UNTRANSLATED_FITS = [
    lambda d: pcv.lm("y ~ saturate(x) + I(day > '2021-01-20')", d),
    lambda d: smf.ols("y ~ saturate(x) + holes", d).fit(),
    lambda d: smf.ols("y ~ I(1.0 * ((x > 0) + (y > 9)))", d).fit(),
    lambda d: smf.ols("y ~ x:holes + x:answer", d).fit(),
    lambda d: sm.OLS(d.y, sm.add_constant(d[["x", INJECTION_TEXT]])).fit(),
]
CALLBACK_FITS = [
    lambda d: smf.ols("y ~ cr(x, df=4) + holes - 1", d).fit(),
    lambda d: pcv.lm("y ~ ns(saturate(x), 3)", d),
    lambda d: smf.glm("y ~ cr(x, df=3) - 1", d, freq_weights=np.arange(len(d)) % 3).fit(),
    lambda d: smf.ols("y ~ bs(x, df=4) + numbered", d, drop_cols=["numbered[T.20]"]).fit(),
]


@pytest.mark.parametrize("make_fit", TRANSLATED_FITS + UNTRANSLATED_FITS + CALLBACK_FITS)
def test_translated_fit_matches_r(R, data, make_fit):
    report = r.verify(data, make_fit(data), 6, seed=2)
    assert report.relative_error < 1e-8
    assert report.folds["relative_error"].max() < 1e-7
    assert ("no R translation" in str(report)) == (make_fit not in TRANSLATED_FITS)
    assert not any(text in report.r.code for text in ("pasted", "dose", "=1+1"))


@pytest.mark.parametrize(
    "make_fit",
    [
        lambda d: pcv.lm("y ~ x * numbered + addNA(factor(gappy > 4))", d, contrasts={"numbered": "contr.sum"}),
        lambda d: pcv.lm("y ~ ns(x, 3)", d, subset="-c(7, 18)", weights="rep(1:2, 24)"),
        lambda d: pcv.glm("answer ~ x", "binomial", d, maxit=1, weights="rep(0:2, 16)"),
        lambda d: pcv.glm("y ~ x", pcv.families.quasi(pcv.families.power(1 / 3), "mu"), d, epsilon=1e-2),
        lambda d: pcv.glm("gappy ~ x", pcv.families.tweedie(1.5, 0), d),
        lambda d: smf.glm("y ~ pcv.ns(x, 3)", d, freq_weights=np.arange(len(d)) % 3).fit(),
    ],
)
def test_fit_arguments_are_passed_to_r(R, data, make_fit):
    report = r.verify(data, make_fit(data), 6, seed=2)
    report.assert_close()
    assert not report.notes


def test_report_names_divergence(R, data):
    claims = data.assign(y=np.exp(4 * data[INJECTION_TEXT]))
    for fit in (
        pcv.glm("x ~ y", pcv.families.gaussian("log"), claims),
        pcv.glm("y ~ x", pcv.families.Gamma("log"), claims),
    ):
        with pytest.raises(AssertionError, match="^.*\nA likely cause: .* diverged .* R's result differs"):
            r.verify(claims, fit, 6, seed=2).assert_close()


@pytest.mark.parametrize(
    "make_fit",
    [
        lambda d: pcv.Procedure(lambda rows: pcv.lm("y ~ x", rows), "y"),
        lambda d: pcv.gam("y ~ s(x, 3)", data=d),
        lambda d: pcv.lda("answer ~ x", d),
        lambda d: pcv.loess("y ~ x", d),
        lambda d: pcv.glmnet("y ~ x + numbered", data=d),
    ],
)
def test_unsupported_model_type_is_rejected(R, data, make_fit, tmp_path):
    model = make_fit(data)
    for function in (r.verify, r.cv_glm, partial(r.export, tmp_path)):
        with pytest.raises(pcv.PybootError, match=f"type {type(model).__name__}, which pyboot_cv.r cannot send"):
            function(data, model)


@pytest.mark.parametrize("make_fit", TRANSLATED_FITS + UNTRANSLATED_FITS)
def test_exported_script_passes(R, data, make_fit, tmp_path):
    script = r.export(tmp_path / "two words", data, make_fit(data), 6, pcv.costs.mae, seed=2)
    process = subprocess.run([R('file.path(R.home("bin"), "Rscript")')[0], script], capture_output=True, text=True)
    assert process.stdout.endswith("R agrees.\n"), process.stderr


def test_exported_script_fails_on_wrong_delta(R, data, tmp_path):
    script = r.export(tmp_path, data, pcv.lm("y ~ x", data))
    script.write_text(script.read_text().replace("python <- c(", "python <- 1.000001 * c("))
    assert subprocess.run([R('file.path(R.home("bin"), "Rscript")')[0], script], capture_output=True).returncode == 1


def test_exported_labels_stay_text_in_spreadsheet(data, tmp_path):
    r.export(tmp_path, data, pcv.lm("y ~ text", data))
    assert "'=1+1" in set(pd.read_csv(tmp_path / "pyboot_labels.csv")["text"])


def test_export_rejects_python_callbacks(data, tmp_path):
    with pytest.raises(pcv.PybootError, match="cannot call the cost"):
        r.export(tmp_path, data, pcv.lm("y ~ x", data), cost=lambda y, p: 0)
    with pytest.raises(pcv.PybootError, match=r"cannot refit cr\("):
        r.export(tmp_path, data, CALLBACK_FITS[0](data))


@pytest.mark.parametrize("arguments", [{}, {"K": 5, "seed": 4}, {"folds": list("abcd") * 12}])
def test_r_calls_python_cost_on_same_folds(R, data, arguments):
    fit, results = fit_binomial("answer ~ x", data, sm.families.links.CLogLog()), []
    for module in (r, pcv):
        pcv.set_seed(1)
        results.append(module.cv_glm(data, fit, cost=lambda y, p: np.mean(y * p**3), **arguments))
    assert_close(*(result.delta for result in results))
    assert list(results[0].folds) == list(results[1].folds)
    pd.testing.assert_series_equal(
        *(result.fold_costs for result in results), check_names=False, check_index_type=False
    )


def test_cost_exception_propagates(R, data):
    with pytest.raises(ZeroDivisionError):
        r.cv_glm(data, pcv.lm("y ~ x", data), 3, lambda y, p: 1 / 0)


def test_assert_close_names_differing_fold(R, data):
    report = r.verify(data, pcv.lm("y ~ x", data), folds=list("abcd") * 12)
    wrong = replace(
        report.r, delta=report.r.delta._replace(raw=1), fold_costs=report.r.fold_costs + np.array([0, 0, 1, 0])
    )
    with pytest.raises(AssertionError, match=r"differ most:\n.*\nc "):
        replace(report, r=wrong).assert_close()


def test_missing_rpy2_error_names_install_command():
    code = """if True:
        import sys; sys.modules["rpy2"] = None
        import pyboot_cv as pcv
        data = pcv.load_dataset("mammals")
        pcv.r.verify(data, pcv.lm("brain ~ body", data))"""
    assert (
        "install -c conda-forge r-base"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
