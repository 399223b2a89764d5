"""make_folds(like=) against what r_reference/record_folds.R recorded."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv

RECORD = Path(__file__).parents[2] / "r_reference" / "recorded_folds.jsonl"
CASES = [json.loads(line) for line in RECORD.read_text(encoding="utf-8").splitlines()[1:]]


@pytest.mark.filterwarnings("ignore:The folds are not stratified")
@pytest.mark.parametrize(
    ("like", "case"),
    [
        pytest.param(like, case, id=f"{like}-{case['kind']}-{case['seed']}")
        for case in CASES
        for like in ("caret", "rsample")
        if like in case
    ],
)
def test_labels_and_stream_match_r(like, case):
    strata = pd.Categorical(case["strata"], case["levels"]) if "levels" in case else case.get("strata")
    pcv.set_seed(case["seed"], case["sample_kind"])
    assert pcv.make_folds(case["n"], case["K"], strata=strata, like=like).tolist() == case[like]["labels"]
    assert pcv.runif(1)[0] == pytest.approx(case[like]["following"], rel=1e-13)


def test_strata_ignored_by_rsample_warn():
    with pytest.warns(pcv.PybootWarning, match="not stratified, as in rsample, since numbers need 40 rows"):
        pcv.make_folds(30, 3, strata=np.arange(30), like="rsample")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"like": "mlr"}, "'caret' or 'rsample'"),
        ({"like": "caret", "groups": [1, 1, 2, 2]}, "not ported"),
        ({"like": "caret", "strata": ["a", None, "a", "b"]}, "no label at index 1"),
        ({"like": "rsample", "strata": "class"}, "Pass the column itself"),
        ({"like": "rsample", "strata": [1, 2]}, "2 labels for 4 rows"),
        ({"like": "caret", "list": False}, "always labels"),
    ],
)
def test_invalid_input_raises(arguments, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.make_folds(4, 2, **arguments)
