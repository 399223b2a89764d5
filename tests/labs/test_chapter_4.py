"""The classification lab of An Introduction to Statistical Learning, against r_reference/labs/chapter_4.R."""

import numpy as np
import pytest

import pyboot_cv as pcv
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("labs/chapter_4.json")


def assess_classification(name, predicted, observed):
    matrix = pcv.confusion_matrix(predicted, observed)
    return {f"{name} table": matrix.table, f"{name} accuracy": matrix.overall["Accuracy"]}


def analyze_stock_market():
    Smarket = pcv.load_dataset("Smarket")
    outputs = {
        "Smarket names": Smarket.columns,
        "Smarket dimensions": Smarket.shape,
        "Smarket summary": Smarket.describe().loc[["min", "25%", "50%", "mean", "75%", "max"]],
        "Smarket directions": Smarket["Direction"].value_counts(sort=False),
        "Smarket correlations": Smarket.corr(numeric_only=True),
    }

    # Logistic regression
    fit = pcv.glm("Direction ~ Lag1 + Lag2 + Lag3 + Lag4 + Lag5 + Volume", pcv.families.binomial, Smarket)
    outputs["logit summary"] = fit.summary()
    outputs["logit coefficients"] = fit.coefficients
    outputs["logit coefficient table"] = fit.summary().coefficients
    outputs["logit p-values"] = fit.summary().coefficients["Pr(>|z|)"]
    probabilities = fit.predict(type="response")
    outputs["logit probabilities"] = probabilities[:10]
    outputs["direction contrasts"] = pcv.contrasts(Smarket["Direction"])
    outputs |= assess_classification(
        "logit training", np.where(probabilities > 0.5, "Up", "Down"), Smarket["Direction"]
    )

    train = Smarket["Year"] < 2005
    test = Smarket[~train]
    outputs["test dimensions"] = test.shape
    fit = pcv.glm("Direction ~ Lag1 + Lag2 + Lag3 + Lag4 + Lag5 + Volume", pcv.families.binomial, Smarket, subset=train)
    predicted = np.where(fit.predict(test, type="response") > 0.5, "Up", "Down")
    outputs |= assess_classification("logit test", predicted, test["Direction"])
    outputs["logit test error"] = pcv.costs.misclassification(test["Direction"], predicted)
    fit = pcv.glm("Direction ~ Lag1 + Lag2", pcv.families.binomial, Smarket, subset=train)
    predicted = np.where(fit.predict(test, type="response") > 0.5, "Up", "Down")
    outputs |= assess_classification("two lags", predicted, test["Direction"])
    outputs["two lags new rows"] = fit.predict({"Lag1": [1.2, 1.5], "Lag2": [1.1, -0.8]}, type="response")

    # Discriminant analysis
    outputs["lda"] = fit = pcv.lda("Direction ~ Lag1 + Lag2", Smarket, subset=train)
    outputs["lda scores"] = fit.predict(test, type="x")
    predicted = fit.predict(test)
    outputs |= assess_classification("lda", predicted, test["Direction"])
    down = fit.predict(test, type="posterior")["Down"]
    outputs["lda at least 0.5"] = (down >= 0.5).sum()
    outputs["lda below 0.5"] = (down < 0.5).sum()
    outputs["lda posterior"] = down[:20]
    outputs["lda classes"] = predicted[:20]
    outputs["lda above 0.9"] = (down > 0.9).sum()
    outputs["qda"] = fit = pcv.qda("Direction ~ Lag1 + Lag2", Smarket, subset=train)
    outputs |= assess_classification("qda", fit.predict(test), test["Direction"])

    # Naive Bayes
    outputs["naive Bayes"] = fit = pcv.naive_bayes("Direction ~ Lag1 + Lag2", Smarket, subset=train)
    lag = Smarket["Lag1"][train & (Smarket["Direction"] == "Down")]
    outputs["lag mean"], outputs["lag deviation"] = lag.mean(), lag.std()
    outputs |= assess_classification("naive Bayes", fit.predict(test), test["Direction"])
    outputs["naive Bayes posterior"] = fit.predict(test, type="raw")[:5]

    # Nearest neighbours
    lags = Smarket[["Lag1", "Lag2"]]
    pcv.set_seed(1)
    for k in (1, 3):
        predicted = pcv.knn(lags[train], lags[~train], Smarket["Direction"][train], k)
        outputs |= assess_classification(f"Smarket k = {k}", predicted, test["Direction"])
    return outputs


def analyze_insurance_purchases():
    Caravan = pcv.load_dataset("Caravan")
    predictors, purchase = Caravan.drop(columns="Purchase"), Caravan["Purchase"]
    standardized = pcv.scale(predictors)
    observed = purchase[:1000]
    outputs = {
        "Caravan dimensions": Caravan.shape,
        "Caravan purchases": purchase.value_counts(sort=False),
        "Caravan variances": predictors.var()[:2],
        "standardized variances": standardized.var()[:2],
        "purchase rate": (observed != "No").mean(),
    }
    pcv.set_seed(1)
    for k in (1, 3, 5):
        predicted = pcv.knn(standardized[1000:], standardized[:1000], purchase[1000:], k)
        outputs |= assess_classification(f"Caravan k = {k}", predicted, observed)
    # R warns too, that fitted probabilities are numerically 0 or 1.
    with pytest.warns(pcv.PybootWarning):
        fit = pcv.glm("Purchase ~ .", pcv.families.binomial, Caravan, subset="-(1:1000)")
    probabilities = fit.predict(Caravan[:1000], type="response")
    for cutoff in (0.5, 0.25):
        predicted = np.where(probabilities > cutoff, "Yes", "No")
        outputs |= assess_classification(f"Caravan cutoff {cutoff}", predicted, observed)
    return outputs


def analyze_bike_rentals():
    Bikeshare = pcv.load_dataset("Bikeshare")
    formula, contrasts = "bikers ~ mnth + hr + workingday + temp + weathersit", {"hr": "contr.sum", "mnth": "contr.sum"}
    treatment_fit = pcv.lm(formula, Bikeshare)
    fits = {
        "lm": pcv.lm(formula, Bikeshare, contrasts=contrasts),
        "poisson": pcv.glm(formula, pcv.families.poisson, Bikeshare, contrasts=contrasts),
    }
    outputs = {
        "Bikeshare dimensions": Bikeshare.shape,
        "Bikeshare names": Bikeshare.columns,
        "Bikeshare lm summary": treatment_fit.summary(),
        "squared difference between codings": ((treatment_fit.predict() - fits["lm"].predict()) ** 2).sum(),
        "codings predict alike": np.allclose(treatment_fit.predict(), fits["lm"].predict()),
        "Poisson means": fits["poisson"].predict(type="response")[::500],
    }
    for name, fit in fits.items():
        outputs[f"{name} summary with sum contrasts"] = fit.summary()
        months, hours = fit.coefficients[1:12], fit.coefficients[12:35]
        outputs[f"{name} month effects"] = [*months, -months.sum()]
        outputs[f"{name} hour effects"] = [*hours, -hours.sum()]
    return outputs


@pytest.fixture(scope="module")
def outputs():
    return analyze_stock_market() | analyze_insurance_purchases() | analyze_bike_rentals()


@pytest.mark.parametrize("name", RECORDED)
def test_output_matches_r(outputs, name):
    assert_output_matches(outputs[name], RECORDED[name])
