"""The table of cases in r_reference: against R's recorded results, and against live R."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import COSTS, assert_close, fit_with_pyboot, fit_with_statsmodels

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")

ROOT = Path(__file__).parents[2]
RECORD = json.loads((ROOT / "r_reference/recorded.json").read_text())
CASES = pd.read_csv(ROOT / "r_reference/cases.tsv", sep="\t", quoting=3, dtype=str).fillna("")
RUNS = [(case, kind) for case in CASES.itertuples() for kind in ("glm", "statsmodels") if kind == "glm" or case.patsy]


@pytest.fixture(params=RUNS, ids=lambda run: f"{run[0].Index + 1}-{run[1]}")
def run(request):
    case, kind = request.param
    data = pcv.load_dataset(case.data)
    arguments = {name: getattr(case, name) for name in ("weights", "offset") if getattr(case, name)}
    fit_model, formula = (fit_with_pyboot, case.formula) if kind == "glm" else (fit_with_statsmodels, case.patsy)
    fit = fit_model(formula, data, case.family, case.link, **arguments)
    pcv.set_seed(case.Index + 1, case.sample_kind or "Rejection")
    return data, fit, int(case.K) if case.K else None, COSTS[case.cost][0], RECORD["cases"][case.Index]


def test_cv_with_seed_matches_record(run):
    data, fit, K, cost, recorded = run
    result = pcv.cv_glm(data, fit, K, cost)
    assert_close(result.delta, recorded["delta"])
    assert (result.K, pcv.runif(1)[0]) == (recorded["K"], recorded["following"])


def test_cv_with_folds_matches_record(run):
    data, fit, _, cost, recorded = run
    assert_close(
        pcv.cv_glm(data, fit, cost=cost, folds=np.arange(len(data)) % 7).delta, recorded["delta_on_every_seventh"]
    )


@pytest.mark.parametrize("run", [run for run in RUNS if run[1] == "glm"], indirect=True)
def test_fit_matches_record(run):
    _, fit, _, _, recorded = run
    assert list(fit.coefficients.index) == list(recorded["coefficients"])
    assert_close([*fit.coefficients, fit.aic], [*recorded["coefficients"].values(), recorded["aic"]])


def test_live_r_matches_record(R, run):
    data, fit, K, cost, recorded = run
    if K is not None or len(data) < 100:
        assert_close(pcv.r.cv_glm(data, fit, K, cost).delta, recorded["delta"])
        assert pcv.runif(1) == recorded["following"]
    report = pcv.r.verify(data, fit, cost=cost, folds=np.arange(len(data)) % 7)
    report.assert_close()
    assert_close(report.r.delta, recorded["delta_on_every_seventh"])
    assert not report.notes


@pytest.mark.parametrize("kind", ["Rejection", "Rounding"])
def test_draws_match_record(kind):
    pcv.set_seed(-20, kind)
    draws = [
        *(pcv.runif(3, -1, 4), pcv.rnorm(3, 5, 2), pcv.sample(12), pcv.sample(70000, 4), pcv.sample(3e7, 3)),
        *(pcv.sample(6, 5, True), pcv.sample(5, 3, prob=[1, 2, 2, 3, 2]), pcv.sample(4, 5, True, [1, 1, 4, 1])),
        *(pcv.sample(300, 4, True, range(1, 301)), pcv.rbinom(5, 1, 0.4), pcv.rbinom(4, 20, 0.8)),
        *(pcv.rbinom(4, 900, 0.3), pcv.sample(40000)[-3:]),
    ]
    assert [draw.tolist() for draw in draws] == RECORD["draws"][kind]


@pytest.mark.parametrize("name", pcv.list_datasets())
def test_data_checksums(name):
    def compute_checksum(column):
        if column.dtype == "category":
            values = column.cat.codes + 1
        else:
            values = column if column.dtype.kind in "if" else column.str.len()
        return values.abs().fillna(0).to_numpy(float) @ np.arange(1, len(column) + 1)

    assert {name: compute_checksum(column) for name, column in pcv.load_dataset(name).items()} == pytest.approx(
        RECORD["data"][name], rel=1e-13
    )


def test_record_is_current(R, tmp_path):
    def flatten_values(tree):
        if not isinstance(tree, dict | list):
            return [np.nan if tree is None else tree]
        children = tree.values() if isinstance(tree, dict) else tree
        return [leaf for child in children for leaf in flatten_values(child)]

    rscript = R('file.path(R.home("bin"), "Rscript")')[0]
    subprocess.run([rscript, "r_reference/record.R", tmp_path / "new.json"], cwd=ROOT, check=True)
    new = json.loads((tmp_path / "new.json").read_text())
    # The package versions may change, provided that the results do not.
    assert flatten_values(new | {"versions": 0}) == pytest.approx(
        flatten_values(RECORD | {"versions": 0}), rel=1e-9, nan_ok=True
    )
