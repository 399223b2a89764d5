"""knn, smooth_spline, boot, boot_ci and the resampling helpers against R."""

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close

SEED_CODE = 'set.seed(3, sample.kind = "Rejection")'


@pytest.mark.parametrize("k", [1, 2, 3, 4, 10, 60])
@pytest.mark.parametrize(("columns", "step"), [(1, 0.1), (2, 1e-9), (2, 0.1), (3, 1), (4, 0.3), (12, 0.7), (30, 1e-9)])
def test_knn_ties_and_rng_state_match_r(R, k, columns, step):
    rng = np.random.default_rng(k)
    train, test = ((rng.normal(size=(n, columns)) / step).round() * step for n in (2500 if columns < 3 else 400, 300))
    classes = pd.Categorical(rng.choice(["c", "a", "b"], len(train)), ["c", "unused", "a", "b"])
    expected = R(
        f"{SEED_CODE}; predicted <- class::knn(train, test, cl, k, prob = TRUE);"
        "list(as.character(predicted), runif(1), attr(predicted, 'prob'))",
        train=train,
        test=test,
        cl=classes,
        k=k,
    )
    pcv.set_seed(3)
    labels, prob = pcv.knn(train, test, classes, k, prob=True)
    assert list(labels) == list(expected[0])
    assert_close(prob, expected[2], 1e-14)
    assert pcv.runif(1) == expected[1]


@pytest.mark.parametrize(
    ("n", "df"), [(12, 3), (12, 11), (49, 6), (50, 25), (130, 2.5), (200, 9), (900, 40), (4000, 12), (300, None)]
)
@pytest.mark.parametrize("decimals", [2, 12])
def test_smooth_spline_matches_r(R, n, df, decimals):
    rng = np.random.default_rng(n)
    x = rng.gamma(3, 2, n).round(decimals)
    y, new = np.sin(x) + rng.normal(0, 0.3, n), np.linspace(-2, x.max() + 2, 30)
    code = "s <- if (is.null(df)) smooth.spline(x, y) else smooth.spline(x, y, df = df)"
    expected = R(f"{code}; list(x = s$x, spar = s$spar, df = s$df, new = predict(s, new)$y)", x=x, y=y, df=df, new=new)
    actual = pcv.smooth_spline(x, y, df)
    assert_close(actual.x, expected["x"], 1e-5)
    # R's search stops within 1e-4 of its target for spar, which is 2e-3 of lambda.
    assert_close(actual.spar, expected["spar"], 0, 2e-4)
    assert_close(actual.df, expected["df"], 1e-3)
    assert_close(actual.predict(new), expected["new"], 1e-3, 1e-3)


@pytest.mark.filterwarnings("ignore:x has repeated values")
@pytest.mark.parametrize(
    ("arguments", "r_arguments"),
    [
        ({"cv": True}, "cv = TRUE"),
        ({}, "cv = FALSE"),
        ({"spar": 0.6}, "spar = 0.6"),
        ({"spar": 0.9, "cv": True}, "spar = 0.9, cv = TRUE"),
        ({"lambda_": 0.003}, "lambda = 0.003"),
        ({"df": 7, "nknots": 12}, "df = 7, nknots = 12"),
        ({"spar": 0.8, "all_knots": True}, "spar = 0.8, all.knots = TRUE"),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "x", "y"), [("faithful", "eruptions", "waiting"), ("mtcars", "disp", "mpg")])
def test_smooth_spline_options_match_r(R, name, x, y, weighted, arguments, r_arguments):
    x, y = pcv.load_dataset(name)[[x, y]].to_numpy(float).T
    w = np.arange(len(x)) % 5 * 1.5 if weighted else None
    new = np.linspace(x.min() - 1, x.max() + 1, 25)
    expected = R(
        f"""s <- suppressWarnings(smooth.spline(x, y, w, {r_arguments}))
        list(numbers = c(s$spar, s$df, s$lambda, s$cv.crit), y = s$y, new = lapply(0:2, \\(d) predict(s, new, d)$y))""",
        x=x,
        y=y,
        w=w,
        new=new,
    )
    curve = pcv.smooth_spline(x, y, w=w, **arguments)
    # Without a search only rounding differs. With one, lambda can differ by R's tolerance of 2e-3.
    tolerance = 1e-8 if arguments.keys() & {"spar", "lambda_"} else 2e-3
    assert_close([curve.spar, curve.df, curve.lambda_, curve.cv_crit], expected["numbers"], tolerance)
    assert_close(curve.y, expected["y"], tolerance)
    for deriv, values in enumerate(expected["new"]):
        assert_close(curve.predict(new, deriv), values, 0, tolerance * np.abs(values).max())


@pytest.mark.filterwarnings("ignore:Cross-validation approached")
@pytest.mark.parametrize("cv", [False, True])
def test_smooth_spline_on_small_data_matches_r_where_r_is_stable(R, cv):
    compared_count = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = (np.arange(8 + seed // 2) + rng.uniform(0, 0.7, 8 + seed // 2)) / 2
        y = np.sin(x) + rng.normal(0, 0.1, len(x))
        code = "set.seed(1); replicate(20, smooth.spline(x * (1 + 4e-16 * rnorm(x)), y, cv = cv)$df)"
        perturbed = R(code, x=x, y=y, cv=cv)
        if np.ptp(perturbed) < 0.01:
            compared_count += 1
            assert_close(pcv.smooth_spline(x, y, cv=cv).df, perturbed[0], 0, 0.02)
    assert compared_count > 25


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("count", [199, 500])
def test_boot_and_intervals_match_r(R, stratified, count):
    cars = pcv.load_dataset("mpg").iloc[:70]
    strata = cars["drv"].mask(cars.index == 5, "alone") if stratified else None
    expected = R(
        f"""{SEED_CODE}
        stat <- function(d, i) c(cor(d$hwy[i], d$displ[i]), mean(log(d$cty[i] * d$displ[i])))
        library(boot)
        b <- if (is.null(strata)) boot(cars, stat, count) else boot(cars, stat, count, strata = factor(strata))
        next_uniform <- runif(1)
        types <- c("norm", "basic", "perc", "bca")
        bounds <- function(i) t(sapply(boot.ci(b, 0.9, types, i)[4:7], function(x) tail(c(x), 2)))
        list(t0 = b$t0, t = b$t, next_uniform = next_uniform, bounds = lapply(1:2, bounds), text = capture.output(b))
        """,
        cars=cars,
        strata=strata,
        count=count,
    )

    def compute_statistics(d, i):
        return np.corrcoef(d.hwy.iloc[i], d.displ.iloc[i])[0, 1], np.log(d.cty * d.displ).iloc[i].mean()

    pcv.set_seed(3)
    actual = pcv.boot(cars, compute_statistics, count, strata=strata)
    assert pcv.runif(1) == expected["next_uniform"]
    assert_close(actual.t0, expected["t0"], 1e-12)
    assert_close(actual.t, expected["t"], 1e-12)
    for index, bounds in enumerate(expected["bounds"]):
        assert_close(pcv.boot_ci(actual, 0.9, index), bounds, 1e-9)
    lines = str(actual).split("\n")
    assert (lines[:5], lines[-4:]) == (list(expected["text"][:5]), list(expected["text"][-4:]))


def test_validation_set_matches_r(R):
    boston = pcv.load_dataset("Boston")
    expected = R(
        f"""{SEED_CODE}
        train <- sample(506, round(0.7 * 506))
        fit <- lm(medv ~ splines::ns(lstat, 3) + rm, boston[train, ])
        list(error = mean((boston$medv - predict(fit, boston))[-train]^2), train = sort(train))
        """,
        boston=boston,
    )
    actual = pcv.validation_set(boston, pcv.lm("medv ~ ns(lstat, 3) + rm", boston), 0.7, seed=3)
    assert_close(actual.error, expected["error"])
    assert list(np.flatnonzero(actual.train) + 1) == list(expected["train"])


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("K", [6, 234])
def test_learner_consumes_rng_like_r_loop(R, K, n_jobs):
    cars = pcv.load_dataset("mpg")
    expected = R(
        f"""{SEED_CODE}
        folds <- sample(rep(1:K, 234 / K))
        x <- cars[c("displ", "hwy")]
        error <- function(out) mean(class::knn(x[!out, ], x[out, ], cars$drv[!out], 4) != cars$drv[out])
        error_rates <- sapply(1:K, function(fold) error(folds == fold))
        list(error_rates, runif(1))
        """,
        cars=cars,
        K=K,
    )
    pcv.set_seed(3)
    learner = pcv.Learner("drv ~ displ + hwy", lambda X, y, new: pcv.knn(X, new, y, 4))
    assert_close(pcv.cross_validate(cars, learner, K, n_jobs=n_jobs).fold_costs, expected[0], 1e-14)
    assert pcv.runif(1) == expected[1]


@pytest.mark.filterwarnings("ignore:K has been changed")
def test_adjusted_fold_count_matches_r(R):
    for n in (2, 3, 4, 5, 9, 21, 32, 50, 101):
        k_values = [K / 2 for K in range(3, 2 * n + 1)]
        code = """d <- data.frame(y = sqrt(1:n)); fit <- glm(y ~ 1, data = d)
            stop_after_k <- boot::cv.glm
            draw <- list(sample0 = function(x, ...) stop(max(x)))
            environment(stop_after_k) <- list2env(draw, parent = asNamespace("boot"))
            get_effective_k <- function(K) tryCatch(stop_after_k(d, fit, K = K), error = conditionMessage)
            as.numeric(sapply(k_values, get_effective_k))"""
        data = pd.DataFrame({"y": np.sqrt(np.arange(1, n + 1))})
        assert [pcv.cv_glm(data, pcv.glm("y ~ 1", data=data), K).K for K in k_values] == list(
            R(code, n=n, k_values=k_values)
        )
