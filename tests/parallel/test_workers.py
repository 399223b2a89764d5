"""Workers, the progress bar and Ctrl-C."""

import importlib
import os
import signal
import subprocess
import sys
import time
import warnings

import joblib
import numpy as np
import psutil
import pytest
import sklearn
import statsmodels.formula.api as smf
from joblib.externals.loky import get_reusable_executor
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold

import pyboot_cv as pcv
from pyboot_cv.parallel import workers


def run_all_routes(n_jobs=None):
    """Run every route that distributes tasks to workers."""
    weekly, auto = pcv.load_dataset("Weekly"), pcv.load_dataset("Auto")
    for data, fit, cost in [
        (weekly, pcv.glm("Direction ~ Lag1 + Lag2", pcv.families.binomial("probit"), weekly), pcv.costs.mse),
        (weekly, pcv.glm("Direction ~ Lag1 + Lag2", "binomial", weekly), lambda y, p: abs(y - p).mean()),
        (auto, smf.ols("mpg ~ center(weight) - 1", auto).fit(), pcv.costs.mae),
    ]:
        result = pcv.cv_glm(data, fit, cost=cost, n_jobs=n_jobs)
        yield result.delta, result.predictions.tolist()


def test_results_are_independent_of_n_jobs():
    assert list(run_all_routes(2)) == list(run_all_routes())


def test_dask_backend_runs_tasks():
    from dask.distributed import Client, get_task_stream

    expected = list(run_all_routes())
    cluster = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, get_task_stream() as stream, joblib.parallel_config(backend="dask"):
        assert list(run_all_routes()) == expected
    assert stream.data


@pytest.mark.parametrize(
    ("progress", "terminal", "slow", "shown"),
    [
        (None, True, True, True),
        (None, True, False, False),
        (None, False, True, False),
        (False, True, True, False),
        (True, False, False, True),
    ],
)
def test_progress_bar_visibility(cars, capsys, monkeypatch, progress, terminal, slow, shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(workers, "_SECONDS_BEFORE_BAR", 0 if slow else 60)
    cars["row"] = range(234)
    pcv.cv_glm(cars, pcv.glm("hwy ~ displ + row", "Gamma", cars), progress=progress)
    assert ("/234" in capsys.readouterr().err) == shown


SLOW_RUN = """
import os, time, pyboot_cv as pcv

parent_pid = os.getpid()

def slow(X, y, new):
    if os.getpid() == parent_pid:
        return y.mean()
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)

try:
    pcv.cross_validate(pcv.load_dataset("mpg"), pcv.Learner("hwy ~ displ", slow), n_jobs=2)
except KeyboardInterrupt:
    print("stopped", flush=True)
    time.sleep(600)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_keyboard_interrupt_terminates_workers():
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){SLOW_RUN}"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as process:
        try:
            busy = [psutil.Process(int(process.stdout.readline())) for _ in range(2)]
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "stopped\n"
            assert not psutil.wait_procs(busy, timeout=20)[1]
        finally:
            process.terminate()


MODULE_GENERATOR = np.random.default_rng(0)


def draw_from_module_generator(values, rows):
    return MODULE_GENERATOR.normal()


def make_stateful_statistic(kind):
    MODULE_GENERATOR.bit_generator.state = np.random.default_rng(0).bit_generator.state
    np.random.seed(0)
    generator = np.random.default_rng(0)
    return {
        "closure": lambda values, rows: generator.normal(),
        "conditional": lambda values, rows: generator.normal() if rows[0] == 3 else 0.0,
        "module": draw_from_module_generator,
        "numpy": lambda values, rows: np.random.normal(),
    }[kind]


@pytest.mark.parametrize("kind", ["closure", "conditional", "module", "numpy"])
def test_stateful_statistic_gives_serial_result(kind):
    serial, parallel = (pcv.boot(np.arange(9), make_stateful_statistic(kind), 60, seed=1, n_jobs=n).t for n in (1, 2))
    np.testing.assert_array_equal(parallel, serial)
    assert len(np.unique(serial[serial != 0])) == np.count_nonzero(serial) > 1


USER_MODULE = """
import abc, dataclasses, enum, functools, os, typing
import numpy as np
from sklearn.base import BaseEstimator

generator = np.random.default_rng(0)

class Counter:
    count = 0
    def __call__(self, values, rows):
        Counter.count += 1
        return Counter.count

@functools.cache
def get_generator():
    return np.random.default_rng(0)

def draw_after_import(values, rows):
    import user_module
    return user_module.generator.normal()

class Mode(enum.Enum):
    FAST = 1

class Options(typing.NamedTuple):
    mode: Mode = Mode.FAST

@dataclasses.dataclass
class PidEstimator(BaseEstimator, abc.ABC):
    options: Options = Options()
    def fit(self, X, y):
        return self
    def predict(self, X):
        return np.full(len(X), os.getpid())
"""


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    (tmp_path / "user_module.py").write_text(USER_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    # New workers copy sys.path.
    get_reusable_executor().shutdown()
    yield importlib.import_module("user_module")
    del sys.modules["user_module"]


@pytest.mark.parametrize(
    "source",
    [
        "lambda values, rows: module.generator.normal()",
        "lambda values, rows: module.get_generator().normal()",
        "(lambda captured: lambda values, rows: captured.generator.normal())(module)",
        "module.Counter()",
        "module.draw_after_import",
    ],
)
def test_state_in_importable_module_gives_serial_result(user_module, source):
    serial, parallel = (
        pcv.boot(np.arange(9), eval(source, {"module": importlib.reload(user_module)}), 60, seed=1, n_jobs=n_jobs).t
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(parallel, serial)


def test_stateless_class_in_importable_module_runs_on_workers(cars, user_module):
    learner = pcv.Learner("hwy ~ displ", user_module.PidEstimator())
    assert os.getpid() not in pcv.cross_validate(cars, learner, folds=np.arange(234) % 6, n_jobs=2).predictions[2:6]


def test_user_code_catches_warning_that_callers_filter_makes_error(cars):
    def predict_fallback(X, y, new):
        try:
            warnings.warn("no convergence", stacklevel=1)
        except UserWarning:
            return 1
        return 0

    with warnings.catch_warnings(action="error", category=UserWarning):
        result = pcv.cross_validate(cars, pcv.Learner("hwy ~ displ", predict_fallback), 6, n_jobs=2)
    assert set(result.predictions) == {1}


def test_stateless_code_runs_first_task_locally_and_others_on_workers(cars):
    fit = pcv.lm("hwy ~ displ", cars)
    learner = pcv.Learner("hwy ~ displ", lambda X, y, new: os.getpid() + 0 * fit.predict(cars).mean())
    pids = pcv.cross_validate(cars, learner, folds=np.arange(234) % 6, n_jobs=2).predictions
    assert pids[0] == os.getpid() not in pids[2:6].tolist()


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_seed_reaches_scikit_learn_without_advancing_any_stream(cars, backend):
    def compute_error(seed, n_jobs):
        learner = pcv.Learner("hwy ~ displ + cyl", RandomForestRegressor(3))
        return pcv.cross_validate(cars, learner, folds=KFold(4, shuffle=True), seed=seed, n_jobs=n_jobs).error

    np.random.seed(5)
    with joblib.parallel_config(backend=backend):
        assert compute_error(1, 1) == compute_error(1, 2) != compute_error(2, 1)
    assert np.random.random() == np.random.RandomState(5).random()
    next_uniform = pcv.runif(1)
    pcv.set_seed(0)
    assert next_uniform == pcv.runif(1)


def test_workers_get_sklearn_config_and_return_any_warning(cars):
    class CodedWarning(UserWarning):
        def __init__(self, code, *, detail):
            super().__init__(f"{code}: {detail}")

    def read_config(X, y, new):
        warnings.warn(CodedWarning(7, detail=os.getpid()), stacklevel=1)
        return sklearn.get_config()["working_memory"]

    with sklearn.config_context(working_memory=77), pytest.warns(CodedWarning) as caught:
        result = pcv.cross_validate(cars, pcv.Learner("hwy ~ displ", read_config), 6, n_jobs=2)
    assert set(result.predictions) == {77}
    assert len({str(entry.message) for entry in caught}) > 1
