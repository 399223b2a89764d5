"""The linear regression lab of An Introduction to Statistical Learning, against r_reference/labs/chapter_3.R."""

import numpy as np
import pytest

import pyboot_cv as pcv
from tests.recorded_outputs import assert_output_matches, load_recorded_outputs

RECORDED = load_recorded_outputs("labs/chapter_3.json")


@pytest.fixture(scope="module")
def outputs():
    Boston, Carseats = pcv.load_dataset("Boston"), pcv.load_dataset("Carseats")
    outputs = {"Boston head": Boston.head(6)}

    # One predictor
    simple_fit = pcv.lm("medv ~ lstat", Boston)
    outputs["simple fit"] = simple_fit
    outputs["simple summary"] = simple_fit.summary()
    outputs["simple coefficients"] = simple_fit.coefficients
    outputs["simple intervals"] = simple_fit.confint()
    for interval in ("confidence", "prediction"):
        outputs[f"{interval} intervals"] = simple_fit.predict({"lstat": [5, 10, 15]}, interval=interval)
    diagnostics = pcv.glm_diag(simple_fit)
    plotted = [simple_fit.predict(), simple_fit.residuals(), diagnostics.rstudent, diagnostics.hatvalues]
    outputs["diagnostics"] = np.column_stack(plotted)[::25]
    outputs["largest leverage"] = diagnostics.hatvalues.argmax() + 1

    # Several predictors
    outputs["two predictors"] = pcv.lm("medv ~ lstat + age", Boston).summary()
    full_fit = pcv.lm("medv ~ .", Boston)
    outputs["all predictors"] = full_fit.summary()
    outputs["R squared"] = full_fit.summary().r_squared
    outputs["residual standard error"] = full_fit.summary().sigma
    outputs["variance inflation"] = pcv.vif(full_fit)
    outputs["without age"] = pcv.lm("medv ~ . - age", Boston).summary()
    outputs["updated without age"] = pcv.update(full_fit, "~ . - age")

    # Interactions and transformations
    outputs["interaction"] = pcv.lm("medv ~ lstat * age", Boston).summary()
    quadratic_fit = pcv.lm("medv ~ lstat + I(lstat^2)", Boston)
    outputs["quadratic"] = quadratic_fit.summary()
    outputs["anova"] = pcv.anova(simple_fit, quadratic_fit)
    outputs["degree 5"] = pcv.lm("medv ~ poly(lstat, 5)", Boston).summary()
    outputs["logarithm"] = pcv.lm("medv ~ log(rm)", Boston).summary()

    # Qualitative predictors
    outputs["Carseats head"] = Carseats.select_dtypes("number").head(6)
    outputs["Carseats"] = pcv.lm("Sales ~ . + Income:Advertising + Price:Age", Carseats).summary()
    outputs["shelf contrasts"] = pcv.contrasts(Carseats["ShelveLoc"])
    return outputs


@pytest.mark.parametrize("name", RECORDED)
def test_output_matches_r(outputs, name):
    assert_output_matches(outputs[name], RECORDED[name])
