"""The bridge neither uses nor changes the R session that the user works in."""

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from pyboot_cv import r
from pyboot_cv.r import session

MASKED_NAMES = (
    "scale mean log ns glm predict fitted factor na.omit contr.treatment model.frame cost data weights binomial "
    "predict.glm mean.default scale.default glm.fit sample"
)

CUSTOMIZE_SESSION_CODE = f"""
for (name in strsplit("{MASKED_NAMES}", " ")[[1]]) assign(name, function(...) stop("the user's own"), globalenv())
options(contrasts = c("contr.sum", "contr.sum"), na.action = "na.fail", warn = 2, OutDec = ",")
Sys.setlocale("LC_COLLATE", "C")
suppressWarnings(set.seed(5, "Wichmann-Hill", "Box-Muller", "Rounding"))
"""
SESSION_STATE_CODE = """
deparse1(list(
    sapply(ls(globalenv(), all.names = TRUE), function(name) deparse1(get(name, globalenv()))),
    RNGkind(), search(), getwd(), Sys.getlocale(), sort(c("a", "B")),
    options("contrasts", "na.action", "warn", "OutDec"),
    ls(asNamespace("stats")$.__S3MethodsTable__., pattern = "python")
))
"""


@pytest.fixture
def run_in_user_session(R):
    """Yield a function that evaluates code in a session with user-defined functions and options."""
    run = session.start().evalr
    restore = run("""local({
        before <- options("contrasts", "na.action", "warn", "OutDec")
        locale <- Sys.getlocale("LC_COLLATE")
        function() {
            options(before)
            Sys.setlocale("LC_COLLATE", locale)
            RNGkind("default", "default", "default")
            rm(list = ls(globalenv(), all.names = TRUE), envir = globalenv())
        }
    })""")
    run(CUSTOMIZE_SESSION_CODE)
    yield run
    restore()


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    columns = {"x": rng.uniform(1, 2, 40), "town": rng.choice(["ash", "Birch"], 40), "y": rng.choice(["no", "Yes"], 40)}
    return pd.DataFrame(columns)


def get_session_state(run):
    return run(SESSION_STATE_CODE)[0]


def test_translated_fit_is_isolated_from_session(run_in_user_session, data):
    fit = pcv.glm("y ~ scale(x) + ns(log(x), 2):town", "binomial", data)
    before = get_session_state(run_in_user_session)
    r_result, python_result = (module.cv_glm(data, fit, 5, lambda y, p: np.mean(y * p), seed=1) for module in (r, pcv))
    np.testing.assert_allclose(r_result.delta, python_result.delta, 1e-8)
    r.verify(data, fit, 5).assert_close()
    assert get_session_state(run_in_user_session) == before


def test_user_code_is_isolated_from_session(run_in_user_session, data):
    code = """
        library(class); setwd(tempdir()); set.seed(1); options(warn = 1); left <<- 1
        glm(factor(y) ~ scale(x) + town, binomial, data)
    """
    before = get_session_state(run_in_user_session)
    r.verify(data, pcv.glm("y ~ scale(x) + town", "binomial", data), 5, code=code).assert_close()
    assert get_session_state(run_in_user_session) == before


@pytest.mark.parametrize("prepare", ["NULL", "rm(.Random.seed)"])
def test_error_restores_seed_and_options(run_in_user_session, prepare):
    run_in_user_session(prepare)
    before = get_session_state(run_in_user_session)
    with pytest.raises(pcv.PybootError, match="halfway"):
        session.run('set.seed(1, "Mersenne-Twister", "Inversion", "Rejection"); stop("halfway")')
    assert get_session_state(run_in_user_session) == before
