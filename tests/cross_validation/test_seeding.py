"""Seeding and comparison of models that draw from the stream."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import pyboot_cv as pcv
from tests.helpers import assert_close


def fit_subsample(rows):
    return pcv.glm("front ~ displ", "binomial", rows.iloc[pcv.sample(len(rows), 100) - 1])


def make_classifiers(data):
    data["front"] = np.where(data.drv == "f", "yes", "no")
    return {
        "tied votes": pcv.Learner("front ~ cyl", lambda X, y, new: pcv.knn(X, new, y, k=2)),
        "a guess": pcv.Learner("front ~ cyl", lambda X, y, new: pcv.runif(len(new))),
        "a subsample": pcv.Procedure(fit_subsample, "front"),
        "an estimator": pcv.Learner("front ~ displ", LogisticRegression()),
        "a fit": pcv.glm("front ~ hwy", "binomial", data),
    }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "run",
    [
        lambda data, models, **seed: pcv.cross_validate(data, models["a guess"], 3, repeats=2, **seed),
        lambda data, models, **seed: pcv.cross_validate(data, models["a guess"], folds=data.index % 3, **seed),
        lambda data, models, **seed: pcv.validation_set(data, models["a subsample"], 0.7, pcv.costs.mse, **seed),
        lambda data, models, **seed: pcv.cv_glm(data, models["a subsample"], 3, **seed),
        lambda data, models, **seed: pcv.compare(data, models, 3, **seed),
    ],
)
def test_seed_argument_matches_set_seed(cars, run, seed):
    models = make_classifiers(cars)
    pcv.set_seed(seed)
    shared, next_uniform = run(cars, models), pcv.runif(1)
    pcv.set_seed(seed)
    assert str(run(cars, models, seed=seed)) == str(run(cars, models, seed=shared.seed)) == str(shared)
    assert str(run(cars, models, seed=seed + 1)) != str(shared) == str(run(cars, models))
    assert pcv.runif(1) == next_uniform


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_draws_and_warnings_are_independent_of_workers(cars, backend):
    def warn_randomly(X, y, new):
        warnings.warn("a doubt", stacklevel=1)
        return y.mean() + (pcv.rnorm(len(new)) if new[0, 0] > 5 else 0 * new[:, 0])

    def run(n_jobs):
        pcv.set_seed(4, "Rounding")
        with pytest.warns(UserWarning, match="a doubt"):
            result = pcv.cross_validate(cars, pcv.Learner("hwy ~ displ", warn_randomly), folds=cars.cyl, n_jobs=n_jobs)
        return list(result.predictions), pcv.runif(1)

    with joblib.parallel_config(backend=backend):
        assert run(2) == run(1)


def test_seeded_calls_are_thread_safe(cars):
    model = make_classifiers(cars)["a guess"]

    def run(seed):
        return pcv.cross_validate(cars, model, 26, pcv.costs.mse, seed=seed).error

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(8))) == list(map(run, range(8)))


@pytest.mark.parametrize("seed", range(6))
def test_score_is_independent_of_other_models(cars, seed):
    models, rng = make_classifiers(cars), np.random.default_rng(seed)
    selected = {name: models[name] for name in rng.permutation(list(models))[: rng.integers(2, 6)]}
    cost = [None, pcv.costs.auc, pcv.Cost(lambda y, p: np.mean(np.abs(y - p)))][seed % 3]
    settings = {"K": 3, "cost": cost, "repeats": 1 + seed % 2, "seed": seed}
    single_result = [pcv.cross_validate(cars, model, **settings).error for model in selected.values()]
    assert_close(pcv.compare(cars, selected, **settings).table.raw, single_result, 1e-12)
