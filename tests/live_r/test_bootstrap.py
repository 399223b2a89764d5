"""The parametric and permutation bootstraps, studentised intervals and ties, against R."""

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close

SETUP_CODE = 'library(boot); set.seed(8, sample.kind = "Rejection")'
# The last two columns of the interval matrices, stacked in R's order.
BOUNDS_CODE = "bounds <- function(ci) do.call(rbind, lapply(ci[-(1:3)], function(m) m[, ncol(m) - 1:0]))"
CARS = pcv.load_dataset("mtcars")


def assert_same_run(actual, expected):
    assert pcv.runif(1) == expected["next_uniform"]
    assert_close(actual.t0, expected["t0"], 1e-12)
    assert_close(actual.t, expected["t"], 1e-11)
    assert str(actual).split("\n")[1] == expected["title"]


def run_in_r(R, call, intervals, **values):
    fields = "t0 = b$t0, t = b$t, next_uniform = runif(1), title = capture.output(b)[2]"
    return R(f"{SETUP_CODE}; {BOUNDS_CODE}; b <- {call}; list({fields}, bounds = bounds({intervals}))", **values)


@pytest.mark.parametrize("strata", [None, CARS.carb.to_numpy()], ids=["plain", "stratified"])
def test_permutation_with_extra_arguments_matches_r(R, strata):
    expected = run_in_r(
        R,
        "boot(cars, function(d, i, power) cor(d$mpg[i]^power, d$qsec), 150, 'permutation', power = 2"
        + (")" if strata is None else ", strata = strata)"),
        'boot.ci(b, 0.8, c("norm", "basic", "perc"))',
        cars=CARS,
        strata=strata,
    )

    def compute_correlation(d, i, power):
        return np.corrcoef(d.mpg.to_numpy()[i] ** power, d.qsec)[0, 1]

    pcv.set_seed(8)
    actual = pcv.boot(CARS, compute_correlation, 150, sim="permutation", strata=strata, power=2)
    assert_same_run(actual, expected)
    assert_close(pcv.boot_ci(actual, 0.8), expected["bounds"], 1e-10)
    assert (np.sort(actual.indices(), axis=1) == np.arange(32)).all()


def test_parametric_with_random_statistic_matches_r(R):
    expected = run_in_r(
        R,
        """boot(x, function(x, shift) c(mean(x) + shift * runif(1), var(x) / 32), 200, "parametric",
            ran.gen = function(x, p) rbinom(length(x), 8, p), mle = 0.35, shift = 0.1)""",
        'boot.ci(b, 0.9, c("norm", "basic", "stud", "perc"))',
        x=CARS.carb.to_numpy(),
    )
    pcv.set_seed(8)
    actual = pcv.boot(
        CARS.carb,
        lambda x, shift: [x.mean() + shift * pcv.runif(1)[0], np.var(x, ddof=1) / 32],
        200,
        sim="parametric",
        ran_gen=lambda x, p: pcv.rbinom(len(x), 8, p),
        mle=0.35,
        shift=0.1,
    )
    assert_same_run(actual, expected)
    assert_close(pcv.boot_ci(actual, 0.9, (0, 1)), expected["bounds"], 1e-10)


def test_all_intervals_with_non_finite_replicates_match_r(R):
    expected = run_in_r(
        R,
        """boot(x, function(x, i) c(max(x[i]), if (i[1] == 5) NA else mean(sqrt(x[i])),
            if (i[2] == 5) NA else if (i[3] == 5) 0 else var(sqrt(x[i])) / 32), 700)""",
        "boot.ci(b, c(0.9, 0.5, 0.95), index = 2:3)",
        x=CARS.hp.to_numpy(),
    )

    def compute_root_statistics(x, i):
        variance = np.nan if i[1] == 4 else 0 if i[2] == 4 else np.sqrt(x[i]).var(ddof=1) / 32
        return {"max": x[i].max(), "root": np.nan if i[0] == 4 else np.sqrt(x[i]).mean(), "variance": variance}

    pcv.set_seed(8)
    actual = pcv.boot(CARS.hp.to_numpy(), compute_root_statistics, 700)
    assert_same_run(actual, expected)
    intervals = pcv.boot_ci(actual, [0.9, 0.5, 0.95], ("root", "variance"))
    assert_close(intervals, expected["bounds"], 1e-9)
    pd.testing.assert_frame_equal(
        pcv.boot_ci(actual, [0.9, 0.5, 0.95], "root", type="stud").loc["stud"], intervals.loc["stud"]
    )


def test_fit_with_rows_matches_r_subset(R):
    code = "boot(cars, function(d, i) coef(lm(mpg ~ poly(hp, 2) + wt, d, subset = i)), 40)$t"
    actual = pcv.boot(CARS, lambda d, i: pcv.lm("mpg ~ poly(hp, 2) + wt", d, rows=i).coefficients, 40, seed=8)
    assert_close(actual.t, R(f"{SETUP_CODE}; {code}", cars=CARS), 1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_bca_on_rounded_data_matches_exact_arithmetic(R, seed):
    """Sums of integers are exact in R, so its ties are the true ones."""
    tenths = np.random.default_rng(seed).integers(30, 70, 14)
    code = "b <- boot(x, function(x, i) sum(x[i]), 599); boot.ci(b, 0.9, 'bca')$bca[4:5] / 140"
    actual = pcv.boot(tenths / 10, lambda x, i: x[i].mean(), 599, seed=8)
    assert_close(pcv.boot_ci(actual, 0.9).loc["bca"], R(f"{SETUP_CODE}; {code}", x=tenths), 1e-10)
