"""The three classifiers in cross_validate, compare and Procedure, and their results in the assessment functions."""

import numpy as np
import pandas as pd
import pytest

import pyboot_cv as pcv
from tests.helpers import assert_close
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

CARSEATS = pcv.load_dataset("Carseats")
FOLDS = np.arange(len(CARSEATS)) % 5
CLASSIFIERS = pytest.mark.parametrize("fit_model", [pcv.lda, pcv.qda, pcv.naive_bayes], ids=lambda f: f.__name__)


def predict_by_loop(fit_model, formula, data, folds, type, **arguments):
    parts = [
        fit_model(formula, data[folds != fold], **arguments).predict(data[folds == fold], type)
        for fold in np.unique(folds)
    ]
    return pd.concat(parts).loc[data.index]


@CLASSIFIERS
@pytest.mark.parametrize(
    "formula",
    [
        "ShelveLoc ~ Sales + Price + US",
        "US ~ Advertising + I(scale(Price) > 0.5)",
        "Education ~ Sales + Price",
        "I(Sales > 8) ~ Price",
    ],
)
@pytest.mark.filterwarnings("ignore:.*inside another expression")
def test_cross_validation_and_procedure_equal_an_explicit_loop(fit_model, formula):
    posterior, classes = (predict_by_loop(fit_model, formula, CARSEATS, FOLDS, type) for type in ("posterior", "class"))
    procedure = pcv.Procedure(
        lambda rows: fit_model(formula, rows), formula.split(" ~ ")[0].replace("Education", "factor(Education)")
    )
    for model in (fit_model(formula, CARSEATS), procedure):
        result = pcv.cross_validate(CARSEATS, model, folds=FOLDS)
        assert_close(result.probabilities, posterior)
        assert result.error == pytest.approx((classes.cat.codes != result.observed.cat.codes).mean())


def test_naive_bayes_held_out_posterior_matches_e1071():
    result = pcv.cross_validate(CARSEATS, pcv.naive_bayes("ShelveLoc ~ .", CARSEATS), folds=FOLDS)
    assert_output_matches(result.probabilities[:30], load_recorded_outputs("naive_bayes.json")["held-out posterior"])


def test_naive_bayes_cross_validates_rows_with_missing_predictors():
    data = CARSEATS.assign(US=CARSEATS["US"].mask(CARSEATS.index % 7 == 0), Age=CARSEATS["Age"].mask(FOLDS == 1))
    formula = "ShelveLoc ~ Sales + US + Age"
    expected = predict_by_loop(pcv.naive_bayes, formula, data, FOLDS, "posterior")
    for model in (
        pcv.naive_bayes(formula, data),
        pcv.Procedure(lambda rows: pcv.naive_bayes(formula, rows), "ShelveLoc"),
    ):
        assert_close(pcv.cross_validate(data, model, folds=FOLDS).probabilities, expected)


@pytest.mark.parametrize("fit_model", [pcv.lda, pcv.qda])
@pytest.mark.parametrize("prior", [None, [0.2, 0.5, 0.3]])
def test_leave_one_out_downdate_equals_refits(fit_model, prior):
    data, formula = CARSEATS[:60], "ShelveLoc ~ Sales + Price + US"
    result = pcv.cross_validate(data, fit_model(formula, data, prior=prior), K=None)
    assert result.method == "downdate (60 folds)"
    assert_close(result.probabilities, predict_by_loop(fit_model, formula, data, data.index, "posterior", prior=prior))


def test_class_missing_from_a_fold_has_probability_zero():
    data = pd.DataFrame({"x": [5, 0, 1, 3, 10, 11, 13], "y": list("abbbccc")})
    result = pcv.cross_validate(data, pcv.lda("y ~ x", data), K=None)
    assert result.method == "downdate (6 folds) + refit (1 fold)"
    assert_close(result.probabilities.iloc[0], [0, *pcv.lda("y ~ x", data[1:]).predict(data[:1], "posterior").iloc[0]])


def test_ties_draw_as_a_loop_in_r(R):
    data = pd.DataFrame({"x": [-1.0, -2, 0, 0, 1, 2, 0, 0] * 4, "y": list("aaaabbbb") * 4})
    folds = np.arange(32) // 8
    code = """set.seed(3)
        classify <- function(k) predict(MASS::lda(y ~ x, data[folds != k, ]), data[folds == k, ])$class
        list(as.character(unlist(lapply(0:3, classify))), runif(1))"""
    expected, next_uniform = R(code, data=data, folds=folds)
    pcv.set_seed(3)
    assert pcv.cross_validate(data, pcv.lda("y ~ x", data), folds=folds).predictions.tolist() == list(expected)
    assert pcv.runif(1)[0] == next_uniform[0]


def test_compare_ranks_classifiers_beside_a_glm():
    formula = "US ~ Advertising + Population"
    models = {fit_model.__name__: fit_model(formula, CARSEATS) for fit_model in (pcv.lda, pcv.qda, pcv.naive_bayes)}
    models["glm"] = pcv.glm(formula, "binomial", CARSEATS)
    expected = [pcv.cross_validate(CARSEATS, fit, cost=pcv.costs.mse, folds=FOLDS).error for fit in models.values()]
    assert_close(pcv.compare(CARSEATS, models, cost=pcv.costs.mse, folds=FOLDS).table["raw"], expected)


def test_procedure_with_incomplete_held_out_row_raises():
    data = CARSEATS.assign(Sales=CARSEATS["Sales"].mask(CARSEATS.index == 3))
    with pytest.raises(pcv.PybootError, match="1 row with a missing predictor"):
        pcv.cross_validate(
            data, pcv.Procedure(lambda rows: pcv.lda("ShelveLoc ~ Sales", rows), "ShelveLoc"), folds=FOLDS
        )


@pytest.mark.parametrize("fit_model", [pcv.lda, lambda formula, data: pcv.glm(formula, "binomial", data)])
@pytest.mark.parametrize("cost", [None, pcv.costs.log_loss])
def test_result_is_assessed_as_its_vectors_are(fit_model, cost):
    result = pcv.cross_validate(CARSEATS, fit_model("US ~ Sales", CARSEATS), cost=cost, folds=FOLDS)
    y, probability = CARSEATS["US"], result.probabilities["Yes"]
    expected = pcv.confusion_matrix(np.where(probability > 0.5, "Yes", "No"), y, "Yes")
    assert str(pcv.confusion_matrix(result, positive="Yes")) == str(expected)
    assert pcv.roc(result).confint() == pcv.roc(y, probability).confint()
    assert_close(pcv.calibration(result).table, pcv.calibration(y, probability).table)
    assert_close(pcv.calibration(result, positive="No").table, pcv.calibration(y, 1 - probability, positive="No").table)


def test_leave_one_out_classes_are_assessed_as_their_vectors_are():
    result = pcv.qda("US ~ Sales", CARSEATS, cv=True)
    assert str(pcv.confusion_matrix(result)) == str(pcv.confusion_matrix(result.class_, CARSEATS["US"]))
    assert pcv.roc(result).auc == pcv.roc(CARSEATS["US"], result.posterior["Yes"]).auc


def test_roc_of_a_result_below_chance_is_not_reversed():
    result = pcv.cross_validate(CARSEATS, pcv.glm("US ~ 1", "binomial", CARSEATS), K=None)
    with pytest.warns(pcv.PybootWarning, match="biased downward"):
        assert pcv.roc(result).auc == 0


def test_repeated_predictions_have_no_intervals():
    result = pcv.cross_validate(CARSEATS, pcv.lda("US ~ Sales", CARSEATS), K=4, repeats=3, seed=1)
    overall = pcv.confusion_matrix(result).overall
    assert overall["Accuracy"] == pytest.approx(1 - result.error)
    assert overall.dropna().index.tolist() == ["Accuracy", "Kappa", "AccuracyNull"]
    assert pcv.calibration(result).table["Lower"].isna().all()
    with pytest.raises(pcv.PybootError, match="independent rows"):
        pcv.roc(result).confint()


@pytest.mark.parametrize(
    ("assess", "make_fit", "message"),
    [
        (pcv.confusion_matrix, lambda: pcv.lm("Sales ~ Price", CARSEATS), "Sales has no classes"),
        (pcv.roc, lambda: pcv.lda("ShelveLoc ~ Sales", CARSEATS), "ShelveLoc has 3 classes"),
        (pcv.roc, lambda: pcv.glm("US ~ Sales", "binomial", CARSEATS, weights="Age"), "unequal prior weights"),
    ],
)
def test_unsuitable_result_raises(assess, make_fit, message):
    result = pcv.cross_validate(CARSEATS, make_fit(), folds=FOLDS)
    with pytest.raises(pcv.PybootError, match=message):
        assess(result)
