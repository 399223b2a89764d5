import os
from functools import cache

import pytest
from threadpoolctl import threadpool_limits

import pyboot_cv as pcv
from pyboot_cv.r import session


@cache
def get_r_startup_error():
    try:
        session.run("library(boot)")
    except pcv.PybootError as error:
        return str(error)
    return None


def pytest_collection_modifyitems(items):
    for item in items:
        if "R" in getattr(item, "fixturenames", ()):
            item.add_marker("live_r")


@pytest.fixture(name="R", scope="session")
def get_r_runner():
    """Return a function that runs R code: ``R("mean(x)", x=[1, 2])``. Without R, skip, or fail if it is required."""
    if reason := get_r_startup_error():
        if os.environ.get("PYBOOT_CV_REQUIRE_R"):
            pytest.fail(reason)
        pytest.skip("needs real R, which is not installed here")
    return session.run


@pytest.fixture(autouse=True, scope="session")
def _limit_threads():
    """Use one BLAS thread, because pytest already runs one process per core."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def _reset_seed():
    pcv.set_seed(0)


@pytest.fixture
def cars():
    return pcv.load_dataset("mpg")
