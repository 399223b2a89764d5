"""``verify(record=)``. The files in records/ were written by release 0.2.0, and every later release must read them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pyboot_cv as pcv
from pyboot_cv import r
from pyboot_cv.r import session

SAMPLES = Path(__file__).with_name("records")
CODE = """
data$origin <- factor(data$origin)
glm(mpg ~ log(horsepower) + origin, Gamma, data)
"""
FORMULA = "mpg ~ log(horsepower) + factor(origin)"


def compute_max_error(y, yhat):
    return np.abs(y - yhat).max()


@pytest.fixture
def auto():
    return pcv.load_dataset("Auto")


def disable_r(monkeypatch):
    def start():
        raise pcv.PybootError("This needs R and rpy2.")

    monkeypatch.setattr(session, "start", start)


@pytest.fixture
def without_r(monkeypatch):
    disable_r(monkeypatch)


@pytest.fixture
def record_path(tmp_path):
    return Path(shutil.copy(SAMPLES / "format-1-code.json", tmp_path))


def verify(data, record, formula=FORMULA, **changes):
    arguments = {"K": 7, "seed": 1, "code": CODE} | changes
    return r.verify(data, pcv.glm(formula, "Gamma", data), record=record, **arguments)


def test_format_1_is_replayed(without_r, auto):
    with_code = verify(auto, SAMPLES / "format-1-code.json")
    without_code = verify(auto, SAMPLES / "format-1-spelled.json", code=None, cost=compute_max_error)
    for report in (with_code, without_code):
        report.assert_close()
        assert report.replayed
        assert report.versions["R"] == "4.5.3"
        assert report.folds["relative_error"].max() < 1e-8
    assert list(with_code.coefficients.index) == ["(Intercept)", "log(horsepower)", "origin2", "origin3"]


def test_replay_detects_wrong_port(without_r, auto, record_path):
    with pytest.raises(AssertionError, match="^origin is a factor in R and a number here"):
        verify(auto, record_path, "mpg ~ log(horsepower) + origin").assert_close()


def test_fingerprints_ignore_formatting_and_dtypes(without_r, auto, record_path):
    record_path.write_bytes(record_path.read_bytes().replace(b"\n", b"\r\n"))
    retyped = auto.astype({"cylinders": "Int8", "weight": float}).set_axis(pd.RangeIndex(5, 5 + len(auto)))
    retyped["mpg"] = np.nextafter(retyped["mpg"], 0)
    verify(retyped, str(record_path), code=CODE.replace("\n", "  \r\n    ")).assert_close()


@pytest.mark.parametrize(
    ("changes", "part"),
    [({"code": CODE + "# more"}, "code"), ({"seed": 2}, "folds"), ({"cost": pcv.costs.mae}, "cost")],
)
def test_stale_record_error_names_fix(without_r, auto, record_path, changes, part):
    with pytest.raises(pcv.PybootError, match=f"no longer fits: the {part} changed. To renew it"):
        verify(auto, record_path, **changes)


def test_changed_model_cost_or_data_invalidates_record(without_r, auto, record_path):
    without_code = SAMPLES / "format-1-spelled.json"
    with pytest.raises(pcv.PybootError, match="the code changed"):
        verify(auto, without_code, "mpg ~ horsepower", code=None, cost=compute_max_error)
    with pytest.raises(pcv.PybootError, match="the cost changed"):
        verify(auto, without_code, code=None, cost=lambda y, yhat: np.abs(y - yhat).min())
    auto.loc[auto.index[3], "acceleration"] += 1e-6
    with pytest.raises(pcv.PybootError, match="the data changed"):
        verify(auto, record_path)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[:300], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"deviance"', '"other"'), "it has no 'deviance'"),
        (lambda text: text.replace('"rows": 392', '"rows": "392"'), "damaged"),
        (lambda text: text.replace('"fold_costs": [', '"fold_costs": [1,'), "damaged"),
        (lambda text: text.replace('"format": 1', '"format": 3'), "has format 3, .* Upgrade pyboot_cv"),
    ],
)
def test_corrupt_record_is_rejected(without_r, auto, record_path, corrupt, message):
    record_path.write_text(corrupt(record_path.read_text()))
    with pytest.raises(pcv.PybootError, match=message):
        verify(auto, record_path)


def test_missing_record_without_r_raises(without_r, auto, tmp_path):
    with pytest.raises(pcv.PybootError, match="There is no record .* so R must write it first"):
        verify(auto, tmp_path / "none.json")


def test_only_passing_run_renews_record(R, auto, record_path, monkeypatch):
    before = record_path.read_bytes()
    assert "was not written" in str(verify(auto, record_path, "mpg ~ horsepower", seed=2))
    with pytest.raises(pcv.PybootError, match="R stopped"):
        verify(auto, record_path, code="stop('no')")
    assert record_path.read_bytes() == before

    live = verify(auto, record_path, seed=2)
    disable_r(monkeypatch)
    replay = verify(auto, record_path, seed=2)
    assert (live.replayed, replay.replayed) == (False, True)
    assert tuple(replay.r.delta) == tuple(live.r.delta)
    pd.testing.assert_frame_equal(replay.folds, live.folds)


def test_failed_write_preserves_record(R, auto, record_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    before = record_path.read_bytes()
    monkeypatch.setattr(os, "replace", raise_disk_full)
    with pytest.raises(pcv.PybootError, match="cannot be written: No space"):
        verify(auto, record_path, code=None)
    assert record_path.read_bytes() == before
    assert list(record_path.parent.iterdir()) == [record_path]


def test_leave_one_out_record_omits_fold_costs(R, auto, tmp_path):
    sizes = []
    for n in (25, 50):
        path = tmp_path / "new directory" / f"{n}.json"
        verify(auto.tail(n), path, K=None).assert_close()
        assert json.loads(path.read_text())["fold_costs"] is None
        sizes.append(len(path.read_text().splitlines()))
    assert sizes[0] == sizes[1]


def add_time_columns(data):
    times = pd.date_range("2020-01-01", periods=len(data), freq="25h")
    return data.assign(day=times.normalize(), clock=times.time, elapsed=times - times[0])


def test_format_1_without_code_ignores_unused_columns(without_r, auto):
    # The sample was written for add_time_columns(auto).
    path = SAMPLES / "format-1-time-columns.json"
    for data in (add_time_columns(auto), auto[["origin", "horsepower", "mpg"]]):
        verify(data, path, code=None).assert_close()
    with pytest.raises(pcv.PybootError, match="the data changed"):
        verify(add_time_columns(auto).assign(mpg=auto.mpg + 1), path, code=None)


@pytest.mark.parametrize(
    "fit_model",
    [
        lambda data: pcv.glm("mpg ~ poly(horsepower, 2)", data=data),
        lambda data: smf.glm("mpg ~ np.log(horsepower)", data).fit(),
        lambda data: sm.OLS(data.mpg, sm.add_constant(data.horsepower)).fit(),
    ],
    ids=["R formula", "patsy formula", "arrays"],
)
def test_record_without_code_depends_only_on_model_columns(R, auto, tmp_path, monkeypatch, fit_model):
    def verify_fit(data):
        return r.verify(data, fit_model(data), K=7, seed=1, record=tmp_path / "record.json")

    verify_fit(auto).assert_close()
    disable_r(monkeypatch)
    verify_fit(auto[["horsepower", "mpg"]].assign(year="text").rename(index=str)).assert_close()
    with pytest.raises(pcv.PybootError, match="the data changed"):
        verify_fit(auto.assign(horsepower=auto.horsepower + 1e-4))


def test_format_1_with_code_replays_frame_with_time_columns(without_r, auto):
    path, code = SAMPLES / "format-1-code-time-columns.json", f"glm({FORMULA}, Gamma, data)"
    verify(add_time_columns(auto), path, code=code).assert_close()
    with pytest.raises(pcv.PybootError, match="the data changed"):
        verify(add_time_columns(auto).assign(mpg=auto.mpg + 1), path, code=code)
