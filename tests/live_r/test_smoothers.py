"""gam and loess against live R, on seeded random data."""

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close


def simulate_data(rng):
    """Correlated predictors with no, few or many ties, a factor, weights, and a response for each family."""
    row_count = int(rng.choice([90, 200, 400]))
    x = rng.normal(size=(row_count, 3)) @ [[1, 0.4, 0], [0, 1, 0.3], [0, 0, 1]]
    data = pd.DataFrame({f"x{i}": (10 * x[:, i]).round(int(rng.choice([0, 1, 9]))) for i in range(3)})
    eta = np.sin(2 * x[:, 0]) + x[:, 1] / 2
    return data.assign(
        group=pd.Categorical(rng.choice(["a", "b", "c"], row_count)),
        w=rng.integers(1, 4, row_count),
        gaussian=eta + rng.normal(size=row_count),
        binomial=rng.binomial(1, 1 / (1 + np.exp(-eta))),
        poisson=rng.poisson(np.exp(1 + eta / 2)),
    )


@pytest.mark.parametrize("seed", range(20))
def test_loess_matches_r(R, seed):
    rng = np.random.default_rng(seed)
    data, new_rows = simulate_data(rng), simulate_data(rng)
    formula = "gaussian ~ " + " + ".join(["x0", "x1", "x2"][: 1 + seed % 3])
    span, degree = float(rng.choice([0.35, 0.5, 0.75, 1, 2])), int(rng.integers(1, 3))
    expected = R(
        f"""fit <- loess({formula}, data, w, span = span, degree = degree)
        c(predict(fit, new_rows, se = TRUE), list(fitted = fitted(fit), enp = fit$enp))""",
        data=data,
        new_rows=new_rows,
        span=span,
        degree=degree,
    )
    fit = pcv.loess(formula, data, span, degree, weights="w")
    predicted = fit.predict(new_rows, se=True)
    assert_close(fit.fitted_values, expected["fitted"], atol=1e-10)
    assert_close(predicted["fit"], expected["fit"], atol=1e-10)
    assert_close(predicted["se_fit"], expected["se.fit"])
    assert_close([fit.enp, predicted["df"].iloc[0]], [*expected["enp"], *expected["df"]])


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("seed", range(24))
def test_gam_matches_r(R, seed):
    rng = np.random.default_rng(seed)
    data, family = simulate_data(rng), ["gaussian", "binomial", "poisson"][seed % 3]
    # R's lo overruns its workspace with degree 2 or two predictors, so only recorded cases have those.
    choices = ["s({})", "s({}, 2.5)", "s({}, spar = 1)", "lo({}, span = 0.7)"]
    terms = [str(rng.choice(choices)).format(name) for name in ("x0", "x1")]
    terms.append(str(rng.choice(["group", "poly(x2, 2)", "offset(x2 / 50)", "group * x2"])))
    formula = f"{family} ~ {' + '.join(terms)}"
    expected = R(
        f"""suppressPackageStartupMessages(library(gam)); options(na.action = "na.omit")
        fit <- gam({formula}, stats::{family}(), data, weights = w)
        set.seed(1)
        list(
            statistics = c(deviance(fit), df.residual(fit), boot::cv.glm(data, fit, K = 5)$delta),
            predicted = c(predict(fit, data)), se = c(predict(fit, se.fit = TRUE)$se.fit), tests = anova(fit)[[2]]
        )""",
        data=data,
    )
    fit = pcv.gam(formula, family, data, weights="w")
    delta = pcv.cv_glm(data, fit, K=5, seed=1).delta
    assert_close([fit.deviance, fit.df_residual, *delta], expected["statistics"], rtol=1e-6)
    assert_close(fit.predict(data), expected["predicted"], rtol=1e-6, atol=1e-6)
    assert_close(fit.predict(se_fit=True)["se_fit"], expected["se"], rtol=1e-6)
    assert_close(pcv.anova(fit).iloc[:, 1], expected["tests"], rtol=1e-6, atol=1e-6)
