"""cv_glm beside boot::cv.glm, scikit-learn and statsmodels."""

from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import patsy
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_score

import pyboot_cv as pcv
from pyboot_cv import ns  # noqa: F401  (patsy looks it up here)
from tests.benchmarks.harness import (
    BenchmarkTable,
    assert_agreement,
    format_duration,
    format_ratio,
    measure_peak_megabytes,
    measure_r_seconds,
    measure_seconds,
    run_r,
    simulate_data,
)
from tests.helpers import COSTS, fit_with_pyboot, fit_with_statsmodels, generate_r_fit_code

COLUMNS = [
    "Work",
    "Peer",
    "Peer's time",
    "pyboot_cv",
    "Ratio",
    "With the fit",
    "Peak memory",
    "On a statsmodels fit",
    "patsy build",
]
# Rows times folds times columns above which R runs only its first folds of a leave-one-out, and how many it runs.
MAX_R_CELLS, R_FOLD_COUNT = 5e7, 100


def build_additive_formula(data):
    return "y ~ " + " + ".join(data.columns.drop("y"))


def generate_r_setup(family, link, cost):
    fit = generate_r_fit_code(family, link)
    return f"fit <- {fit}; fit$call$formula <- formula(fit); cost <- function(y, p) {COSTS[cost][1]}"


def measure_r_peer(data, formula, family, link, K, cost, result):
    """Time R on the same folds, and check ``result`` against it."""
    setup, n = generate_r_setup(family, link, cost), len(data)
    if K or n * n * data.shape[1] <= MAX_R_CELLS:
        work = 'set.seed(1, sample.kind = "Rejection"); cv.glm(data, fit, cost, K)$delta'
        seconds, delta = measure_r_seconds(setup, work, data=data, formula=formula, K=K or n)
        assert_agreement(result.delta, delta)
        return "cv.glm", seconds
    setup += """; first <- cv.glm
        environment(first) <- list2env(list(sample0 = function(...) folds), parent = asNamespace("boot"))"""
    # R loops over the integer labels up to the largest, so the other rows get a fraction.
    folds = np.minimum(result.folds, R_FOLD_COUNT + 0.5)
    seconds, raw = measure_r_seconds(
        setup, "first(data, fit, cost, 2)$delta[1]", data=data, formula=formula, folds=folds
    )
    assert_agreement(result.fold_costs.iloc[:R_FOLD_COUNT].sum() / n, raw)
    return f"cv.glm, scaled from {R_FOLD_COUNT} folds", seconds * n / R_FOLD_COUNT


def measure_ten_fold_peer(data, formula, family, link, K, cost, result):
    """Time R on 10 folds, and check the leave-one-out ``result`` on its highest-cost row and on the last row."""
    rows = np.array([np.argmax(result.fold_costs.reindex(result.folds)), len(data) - 1])
    setup = f"""{generate_r_setup(family, link, cost)}
        refit <- sapply(rows, function(i) predict(update(fit, data = data[-i, ]), data[i, ], type = "response"))"""
    work = "set.seed(1); cv.glm(data, fit, cost, 10); refit"
    seconds, refit = measure_r_seconds(setup, work, data=data, formula=formula, rows=rows + 1.0)
    np.testing.assert_allclose(result.predictions.iloc[rows], refit, 1e-8, 1e-12, err_msg="The results differ")
    return "cv.glm's 10-fold", seconds


def measure_ridge_peer(data, formula, family, link, K, cost, result):
    x, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    seconds, model = measure_seconds(lambda _: RidgeCV([1e-9]).fit(x, y))
    assert_agreement(result.error, -model.best_score_)
    return "`RidgeCV`, with its fit", seconds


def measure_logistic_peer(data, formula, family, link, K, cost, result):
    """Time the fastest of scikit-learn's solvers, each at the loosest tolerance that agrees to 1e-8."""
    x, y, split = (np.ascontiguousarray(data.drop(columns="y")), data["y"].to_numpy(), PredefinedSplit(result.folds))
    times = {}
    for solver in ("lbfgs", "newton-cholesky"):
        for tolerance in (1e-4, 1e-6, 1e-8):
            model = LogisticRegression(alpha=0, solver=solver, tol=tolerance)
            seconds, scores = measure_seconds(
                lambda _, model=model: cross_val_score(model, x, y, cv=split, scoring="neg_brier_score")
            )
            if abs(np.average(-scores, weights=np.bincount(result.folds)[1:]) / result.error - 1) < 1e-8:
                times[solver] = seconds
                break
    fastest = min(times, key=times.get)
    return f"`cross_val_score`, {fastest}", times[fastest]


def measure_one_fit_peer(data, formula, family, link, K, cost, result):
    seconds, fit = measure_seconds(lambda _: fit_with_statsmodels(formula, data, family, link))
    for row in (0, len(data) // 2):
        refit = fit.model.__class__(np.delete(fit.model.endog, row), np.delete(fit.model.exog, row, 0), fit.family).fit(
            fit.params
        )
        assert_agreement(result.predictions.iloc[row], refit.predict(fit.model.exog[row]))
    return "one `smf.glm` fit", seconds


def measure(
    table,
    work,
    data,
    formula,
    family="gaussian",
    link="identity",
    K=None,
    cost="mse",
    peer=measure_r_peer,
    with_statsmodels=True,
):
    formula = formula or build_additive_formula(data)

    def fit():
        return fit_with_pyboot(formula, data, family, link)

    def validate(fit):
        return pcv.cv_glm(data, fit, K, COSTS[cost][0], seed=1, progress=False)

    python_seconds, result = measure_seconds(validate, fit)
    seconds_with_fit, _ = measure_seconds(lambda _: validate(fit()))
    memory = measure_peak_megabytes(partial(validate, fit()))
    statsmodels_cells = ["", ""]
    if with_statsmodels:
        patsy_formula = formula.replace("^", "**")
        seconds, statsmodels_result = measure_seconds(
            validate, cache(lambda: fit_with_statsmodels(patsy_formula, data, family, link))
        )
        assert_agreement(statsmodels_result.delta, result.delta)
        statsmodels_cells = [
            format_duration(seconds),
            format_duration(measure_seconds(lambda _: patsy.dmatrices(patsy_formula, data))[0]),
        ]
    name, peer_seconds = peer(data, formula, family, link, K, cost, result)
    table.print_row(
        work,
        name,
        format_duration(peer_seconds),
        format_duration(python_seconds),
        format_ratio(peer_seconds / python_seconds),
        format_duration(seconds_with_fit),
        f"{memory:,.1f} MB",
        *statsmodels_cells,
    )


def benchmark_textbook():
    table = BenchmarkTable("Textbook data", COLUMNS)
    mpg, auto, weekly, default = map(pcv.load_dataset, ("mpg", "Auto", "Weekly", "Default"))
    quartic = "hwy ~ displ + I(displ^2) + I(displ^3) + I(displ^4)"
    measure(table, "Linear leave-one-out, mpg quartic", mpg, quartic)
    measure(table, "Linear 10-fold, mpg quartic", mpg, quartic, K=10)

    python_seconds, deltas = measure_seconds(
        lambda _: [pcv.cv_glm(auto, pcv.glm(f"mpg ~ poly(horsepower, {d})", data=auto)).delta for d in range(1, 11)]
    )
    peer_seconds, r_deltas = measure_r_seconds(
        "",
        "t(sapply(1:10, function(d) cv.glm(auto, eval(bquote(glm(mpg ~ poly(horsepower, .(d)), data = auto))))$delta))",
        auto=auto,
    )
    assert_agreement(deltas, r_deltas)
    table.print_row(
        "Ten `poly` fits with leave-one-out, Auto",
        "glm and cv.glm",
        format_duration(peer_seconds),
        format_duration(python_seconds),
        format_ratio(peer_seconds / python_seconds),
        format_duration(python_seconds),
        "",
        "",
        "",
    )

    measure(table, "`ns(horsepower, 4)` leave-one-out, Auto", auto, "mpg ~ ns(horsepower, 4)")
    weekly_formula = "Direction ~ Lag1 + Lag2 + Lag3 + Lag4 + Lag5 + Volume"
    measure(table, "Logit leave-one-out, Weekly", weekly, weekly_formula, "binomial", "logit")
    measure(table, "Logit 10-fold, Weekly", weekly, weekly_formula, "binomial", "logit", K=10)
    measure(table, "Probit leave-one-out, Weekly", weekly, weekly_formula, "binomial", "probit")
    default_formula = "default ~ balance + income + student"
    for cost, name in {
        "mse": "`mse`",
        "misclassification": "`misclassification`",
        "cutoff": "user-defined cost",
    }.items():
        measure(
            table, f"Logit leave-one-out, Default, {name}", default, default_formula, "binomial", "logit", cost=cost
        )
    measure(table, "Logit 10-fold, Default", default, default_formula, "binomial", "logit", K=10)


def simulate_heavy_tails(n, p):
    rng = np.random.default_rng(0)
    x = rng.standard_t(3, (n, p))
    return pd.DataFrame(x).add_prefix("x").assign(y=1.0 * (rng.logistic(size=n) < x @ rng.normal(0, p**-0.5, p)))


def benchmark_shapes():
    table, heavy_tailed = BenchmarkTable("Other shapes", COLUMNS), simulate_heavy_tails(10_000, 5)
    for work, K, cost in [
        ("leave-one-out", None, "mse"),
        ("leave-one-out, user-defined cost", None, "cutoff"),
        ("10-fold", 10, "mse"),
    ]:
        measure(table, f"Logit {work}, 10,000 x 5 with heavy tails", heavy_tailed, None, "binomial", "logit", K, cost)
    for work, n, p, levels, family, link, K, cost in [
        ("Linear leave-one-out, `mae`", 100_000, 10, 0, "gaussian", "identity", None, "mae"),
        ("Linear 10-fold", 200_000, 20, 0, "gaussian", "identity", 10, "mse"),
        ("Linear 10-fold", 5_000, 200, 0, "gaussian", "identity", 10, "mse"),
        ("Linear 10-fold, and 300 levels", 10_000, 3, 300, "gaussian", "identity", 10, "mse"),
        ("Logit leave-one-out", 100_000, 3, 0, "binomial", "logit", None, "misclassification"),
        ("Logit leave-one-out", 5_000, 200, 0, "binomial", "logit", None, "mse"),
        ("Logit 10-fold", 5_000, 200, 0, "binomial", "logit", 10, "mse"),
        ("Logit 10-fold, and 100 levels", 10_000, 3, 100, "binomial", "logit", 10, "mse"),
        ("Poisson leave-one-out", 100_000, 5, 0, "poisson", "log", None, "mse"),
        ("Gamma 10-fold", 100_000, 5, 0, "Gamma", "log", 10, "mse"),
        ("`glm_nb` leave-one-out", 20_000, 5, 0, "glm.nb", "log", None, "mse"),
        ("`glm_nb` 10-fold", 20_000, 5, 0, "glm.nb", "log", 10, "mse"),
    ]:
        data, peer = simulate_data(n, p, family, levels), measure_r_peer if K else measure_ten_fold_peer
        measure(table, f"{work}, {n:,} x {p}", data, None, family, link, K, cost, peer, with_statsmodels=bool(K))
    spline_data = simulate_data(100_000, 2, "gaussian")
    measure(table, "`ns` leave-one-out, 100,000 x 2", spline_data, "y ~ ns(x1, 4) + x2", peer=measure_ten_fold_peer)
    measure(table, "`ns` 10-fold, 100,000 x 2", spline_data, "y ~ ns(x1, 4) + x2", K=10)


# Data from R's packages, with a formula, a family and a link.
REAL_MODELS = [
    ("ISLR2::Weekly", "Direction ~ Lag1 + Lag2 + Lag3 + Lag4 + Lag5 + Volume", "binomial", "logit"),
    ("ISLR2::Default", "default ~ balance + income + student", "binomial", "logit"),
    ("ISLR2::Default", "default ~ balance + income + student", "binomial", "probit"),
    ("ISLR2::Wage", "wage ~ poly(age, 4) + education + jobclass", "Gamma", "log"),
    ("ISLR2::Wage", "I(wage > 250) ~ poly(age, 4) + education", "binomial", "logit"),
    ("ISLR2::Wage", "health_ins ~ age + education + maritl + race + logwage", "binomial", "cloglog"),
    ("ISLR2::Bikeshare", "bikers ~ mnth + factor(hr) + workingday + temp", "poisson", "log"),
    ("ISLR2::Bikeshare", "bikers ~ factor(season) + workingday + temp + hum", "glm.nb", "log"),
    ("ISLR2::Bikeshare", "bikers ~ mnth + factor(hr) + workingday + temp + hum", "glm.nb", "log"),
    ("ISLR2::Smarket", "Direction ~ Lag1 + Lag2 + Volume", "binomial", "logit"),
    ("ISLR2::OJ", "Purchase ~ LoyalCH + PriceDiff + SpecialCH + SpecialMM + factor(StoreID)", "binomial", "logit"),
    ("ISLR2::Caravan", "Purchase ~ PPERSAUT + MKOOPKLA + PBRAND + APLEZIER + MOPLLAAG + MINKGEM", "binomial", "logit"),
    ("ISLR2::Caravan", "Purchase ~ .", "binomial", "logit"),
    ("ISLR2::NYSE", "log_volume ~ DJ_return + log_volatility + day_of_week", "gaussian", "identity"),
    ("ISLR2::NYSE", "exp(log_volume) ~ DJ_return + log_volatility + day_of_week", "inverse.gaussian", "log"),
    ("ggplot2::diamonds", "price ~ log(carat) + cut + color + clarity", "Gamma", "log"),
    ("ggplot2::txhousing", "sales ~ log(listings + 1) + city + factor(month)", "quasipoisson", "log"),
    ("ggplot2::economics_long", "I(value01 > 0.5) ~ variable", "binomial", "probit"),
    ("MASS::Aids2", "status ~ state + sex + age + diag", "binomial", "logit"),
    ("MASS::OME", "cbind(Correct, Trials - Correct) ~ Age + OME + Loud + Noise", "binomial", "logit"),
    ("ggplot2::seals", "abs(delta_long) ~ lat * long", "Gamma", "log"),
    ("datasets::quakes", "stations ~ mag + depth + lat + long", "poisson", "log"),
    ("datasets::quakes", "stations ~ mag + depth", "glm.nb", "log"),
    ("datasets::quakes", "mag ~ log(stations) + depth", "Gamma", "inverse"),
]


def load_r_dataset(name):
    with TemporaryDirectory() as directory:
        path = str(Path(directory) / "data.csv")
        run_r(f"write.csv(na.omit({name}), path, row.names = FALSE)", path=path)
        data = pd.read_csv(path, keep_default_na=False)
    return data.astype(dict.fromkeys(data.select_dtypes(exclude=["number", "bool"]), "category"))


def measure_leave_one_out(data, formula, family, link):
    """Return the time and the result of `cv_glm`, and a callable that repeats it."""
    fit = fit_with_pyboot(formula, data, family, link)
    validate = partial(pcv.cv_glm, data, fit, seed=1, progress=False)
    return *measure_seconds(lambda _: validate()), validate


def benchmark_real():
    table = BenchmarkTable(
        "Leave-one-out on real data", ["Data", "Model", "Rows", "pyboot_cv", "R's 10-fold", "Relative time", "Folds"]
    )
    time_ratios = []
    for name, formula, family, link in REAL_MODELS:
        data = load_r_dataset(name)
        python_seconds, result, _ = measure_leave_one_out(data, formula, family, link)
        peer_seconds = measure_ten_fold_peer(data, formula, family, link, None, "mse", result)[1]
        time_ratios.append(python_seconds / peer_seconds)
        model = f"`{formula}`, {family}, {link}"
        table.print_row(
            name,
            model,
            f"{len(data):,}",
            format_duration(python_seconds),
            format_duration(peer_seconds),
            f"{time_ratios[-1]:.2f}",
            result.method,
        )
    print(f"\nThe median relative time is {np.median(time_ratios):.2f}, and the maximum {max(time_ratios):.2f}.")


def benchmark_scaling():
    table = BenchmarkTable(
        "Ten times the rows", ["Logit leave-one-out", "Rows", "Time", "Growth", "Peak memory", "Growth"]
    )
    for work, p, levels in [("5 columns", 5, 0), ("2 columns and 50 levels", 2, 50)]:
        previous = None
        for n in (2_000, 20_000, 200_000):
            seconds, _, validate = measure_leave_one_out(
                simulate_data(n, p, "binomial", levels), "y ~ .", "binomial", "logit"
            )
            current = np.array([seconds, measure_peak_megabytes(validate)])
            growth = ["", ""] if previous is None else [format_ratio(value) for value in current / previous]
            table.print_row(work, f"{n:,}", format_duration(seconds), growth[0], f"{current[1]:,.1f} MB", growth[1])
            previous = current
