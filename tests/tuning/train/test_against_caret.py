"""train and create_data_partition against caret, on the seeded random cases of r_reference/train_cases.R.

Where caret is installed it runs live, and PYBOOT_CV_CASES adds seeds. Elsewhere its recorded results are replayed.
"""

import json
import os
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyboot_cv as pcv
from pyboot_cv.r import session
from tests.recorded_outputs import REFERENCE_DIRECTORY, normalize_printout

pytestmark = pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")
RECORDED = {
    kind: (REFERENCE_DIRECTORY / f"recorded_{kind}.jsonl").read_text(encoding="utf-8").splitlines()
    for kind in ("train", "partition")
}


@cache
def is_caret_installed():
    try:
        return bool(session.run("all(c('caret', 'glmnet', 'pls', 'jsonlite') %in% .packages(TRUE))")[0])
    except pcv.PybootError:
        return False


def list_seeds(kind):
    requested_count = int(os.environ.get("PYBOOT_CV_CASES", "0"))
    is_extended = requested_count > len(RECORDED[kind]) and is_caret_installed()
    return range(requested_count if is_extended else len(RECORDED[kind]))


def load_case(kind, seed):
    if not is_caret_installed():
        return json.loads(RECORDED[kind][seed])
    script = str(REFERENCE_DIRECTORY / "train_cases.R")
    (text,) = session.run(f"source(script, local = TRUE); run_{kind}_case(seed)", script=script, seed=seed)
    return json.loads(text)


def assert_table_matches(actual, expected):
    assert set(actual.columns) == set(expected)
    for name, values in expected.items():
        if pd.api.types.is_numeric_dtype(actual[name]):
            assert_allclose(actual[name].astype(float), np.array(values, float), 1e-8, 1e-11, err_msg=name)
        else:
            assert actual[name].tolist() == values


def assert_train_matches(case, seed):
    data, arguments, expected = pd.DataFrame(case["data"]), case["arguments"], case["expected"]
    if "tuneGrid" in arguments:
        arguments["tuneGrid"] = pd.DataFrame(arguments["tuneGrid"])
    pcv.set_seed(seed)
    fit = pcv.train(case["formula"], data, tr_control=pcv.train_control(**case["control"]), **arguments)
    assert pcv.runif(1)[0] == pytest.approx(expected["next_uniform"], rel=1e-11)
    if case["control"]["method"] != "none":
        assert_table_matches(fit.results, expected["results"])
    if "resample" in expected:
        # caret's rows are in no particular order.
        expected_resample = pd.DataFrame(expected["resample"]).set_index("Resample").loc[fit.resample["Resample"]]
        assert_table_matches(fit.resample, expected_resample.reset_index().to_dict("list"))
    assert_table_matches(
        pd.DataFrame([fit.best_tune]), {name: [value] for name, value in expected["best_tune"].items()}
    )
    if "printout" in expected:
        assert normalize_printout(str(fit)) == normalize_printout("\n".join(expected["printout"]))
    if "predictions" in expected:
        assert_table_matches(fit.predict(data[:8]).to_frame("predictions"), {"predictions": expected["predictions"]})
    if "probabilities" in expected:
        assert_table_matches(fit.predict(data[:4], type="prob"), expected["probabilities"])


@pytest.mark.parametrize("seed", list_seeds("train"))
def test_train_matches_caret(seed):
    assert_train_matches(load_case("train", seed), seed)


@pytest.mark.parametrize("seed", list_seeds("partition"))
def test_partition_matches_caret(seed):
    case = load_case("partition", seed)
    pcv.set_seed(seed)
    y = pd.Categorical(case["y"], case["levels"]) if case["levels"] else case["y"]
    index_sets = pcv.create_data_partition(y, **case["arguments"])
    assert [indices.tolist() for indices in index_sets] == case["expected"]["indices"]
    assert pcv.runif(1)[0] == pytest.approx(case["expected"]["next_uniform"], rel=1e-11)
