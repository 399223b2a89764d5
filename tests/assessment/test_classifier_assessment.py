"""confusion_matrix, roc and calibration against caret and pROC, as recorded by r_reference/record_assessment.R."""

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("assessment.json")


@pytest.mark.parametrize("seed", range(1, 37))
def test_confusion_matrix_matches_caret(seed):
    pcv.set_seed(seed)
    classes = ["low", "medium", "very high", "x"][: (2, 2, 3, 4)[seed % 4]]
    row_count = (3, 40, 2000)[seed % 3]
    observed = pcv.sample(classes, row_count, True)
    predicted = np.where(pcv.runif(row_count) < seed / 50, observed, pcv.sample(classes, row_count, True))
    matrix = pcv.confusion_matrix(
        predicted,
        pd.Categorical(observed, classes),
        classes[seed // 4 % 2],
        prevalence=None if seed % 20 else 0.1,
        mode=("sens_spec", "prec_recall", "everything")[seed // 3 % 3],
    )
    assert_output_matches(matrix.overall, RECORDED[f"confusion overall {seed}"])
    assert_output_matches(matrix.by_class, RECORDED[f"confusion by class {seed}"])
    assert_output_matches(matrix, RECORDED[f"confusion printout {seed}"])


def test_confusion_matrix_matches_labels_by_value_and_drops_missing_rows():
    predicted = pd.Categorical([True, True, False, None, False], [True, False])
    table = pcv.confusion_matrix(predicted, [1, 0, 0, 1, np.nan]).table
    assert table.to_dict("index") == {0: {0: 1, 1: 0}, 1: {0: 1, 1: 1}}


def test_confusion_matrix_keeps_predicted_class_that_was_not_observed():
    table = pcv.confusion_matrix(["a", "b", "c"], ["a", "c", "c"]).table
    assert table.to_numpy().tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize("seed", range(1, 9))
def test_roc_matches_proc(seed):
    pcv.set_seed(seed)
    y = pcv.rbinom(10 * seed, 1, 0.5)
    score = pcv.rnorm(10 * seed, y * (seed - 4.5) / 2).round(seed % 2)
    score[seed - 1] = np.nan
    curve = pcv.roc(y, score)
    lower, upper = curve.confint(0.9)
    coordinates = np.column_stack([curve.thresholds, curve.sensitivities, curve.specificities])
    assert_output_matches(coordinates, RECORDED[f"roc curve {seed}"])
    assert_output_matches([lower, curve.auc, upper], RECORDED[f"roc interval {seed}"])
    assert_output_matches(curve, RECORDED[f"roc printout {seed}"])


def test_roc_levels_and_direction_match_proc():
    data = pcv.load_dataset("Carseats")
    curve = pcv.roc(data["ShelveLoc"], data["Sales"], levels=["Good", "Medium"], direction="<")
    lower, upper = curve.confint()
    assert_output_matches([lower, curve.auc, upper], RECORDED["roc levels"])


@pytest.mark.parametrize("legacy_axes", [False, True])
def test_roc_plot_encloses_auc(legacy_axes):
    ax = pcv.roc([0, 0, 1, 1], [1, 3, 2, 4]).plot(legacy_axes=legacy_axes)
    horizontal, vertical = ax.lines[-1].get_data()
    assert abs(np.trapezoid(vertical, horizontal)) == 0.75
    assert ax.xaxis_inverted() != legacy_axes


def test_calibration_and_its_plot_match_caret():
    data = pcv.load_dataset("Default")
    result = pcv.calibration(data["default"], pcv.glm("default ~ balance", "binomial", data).fitted_values)
    assert_output_matches(result.table.drop(columns="Rows"), RECORDED["calibration"])
    assert_output_matches(result.table.index, RECORDED["calibration bins"])
    assert_close(result.plot().lines[-1].get_xydata(), result.table[["midpoint", "Percent"]])


def test_calibration_bins_include_their_upper_edge():
    table = pcv.calibration([0, 1, 1], [0, 0.25, 1], cuts=4).table
    assert table["Rows"].tolist() == [2, 0, 0, 1]
    assert table["Upper"].isna().tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("function", "arguments", "keywords", "message"),
    [
        (pcv.confusion_matrix, (["a", "b"],), {}, "Pass both observed and predicted"),
        (pcv.confusion_matrix, (["a"], ["a", "b"]), {}, "observed has 2 values"),
        (pcv.confusion_matrix, ([0.2, 0.7], [0, 1]), {}, "Convert probabilities to labels"),
        (pcv.confusion_matrix, (["a", "B"], ["a", "b"]), {}, "but it is 'B'"),
        (pcv.confusion_matrix, (["a", "a"], ["a", "a"]), {}, "only the class 'a'"),
        (pcv.confusion_matrix, ([0, 1], [0, 1], "Yes"), {}, "positive must be one of the classes 0, 1"),
        (pcv.confusion_matrix, ([0, 1, 2], [0, 1, 2]), {"prevalence": 0.1}, "for two classes"),
        (pcv.confusion_matrix, (pd.Series([0, 1], [1, 0]), pd.Series([0, 1])), {}, "in another order"),
        (pcv.roc, ([0.1, 0.5, 0.9], [0, 1, 1]), {}, "y must have two classes, but it has 3"),
        (pcv.roc, ([0, 1], ["low", "high"]), {}, "score must be numeric"),
        (pcv.roc, ([0, 1], [0, np.inf]), {}, "infinite"),
        (pcv.roc, ([0, 1], np.eye(2)), {}, r"score has shape \(2, 2\)"),
        (pcv.roc, ([0, 1], [np.nan, np.nan]), {}, "No row has a value"),
        (pcv.roc, ([0, 1], [1, 2]), {"levels": [1, 1]}, "two different classes"),
        (pcv.calibration, ([0, 1], [-2, 3]), {}, "type='response'"),
    ],
)
def test_invalid_input_raises(function, arguments, keywords, message):
    with pytest.raises(pcv.PybootError, match=message):
        function(*arguments, **keywords)


@pytest.mark.parametrize("predicted", ["aabbcabc", "aabbbaba"])
def test_table_of_counts_equals_its_vectors(predicted):
    predicted, observed = np.array(list(predicted)), np.array(list("abbccabc"))
    assert str(pcv.confusion_matrix(pd.crosstab(predicted, observed))) == str(pcv.confusion_matrix(predicted, observed))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.crosstab(np.array([0, 1]), np.array(["a", "b"])), "a column for each row's class"),
        (pd.crosstab(np.array([0, 1]), np.array([0, 1]), margins=True), "without margins"),
        (np.array([[0.4, 0.1], [0.1, 0.4]]), "must hold counts"),
    ],
)
def test_invalid_table_raises(table, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.confusion_matrix(table)


def test_roc_rejects_formula():
    with pytest.raises(pcv.PybootError, match="not a formula"):
        pcv.roc("am ~ wt", pcv.load_dataset("mtcars"))
