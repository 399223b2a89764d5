"""Procedure: cross-validation of a user-defined function of the training rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeCV
from sklearn.metrics import mean_poisson_deviance, mean_squared_error
from sklearn.model_selection import PredefinedSplit, ShuffleSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pyboot_cv as pcv
from tests.helpers import assert_close

FOLDS = np.arange(234) % 6


@pytest.mark.parametrize(
    ("response", "fit_model"),
    [
        ("log(hwy)", lambda rows: pcv.lm("log(hwy) ~ bs(displ, 4) + drv", rows)),
        ("front", lambda rows: pcv.glm("front ~ displ", "binomial", rows)),
        ("cbind(cty, hwy)", lambda rows: pcv.glm("cbind(cty, hwy) ~ displ", "binomial", rows)),
        ("cty", lambda rows: pcv.glm("cty ~ displ + offset(log(cyl))", "poisson", rows)),
        ("log(hwy)", lambda rows: smf.ols("np.log(hwy) ~ displ + drv", rows).fit()),
    ],
)
@pytest.mark.parametrize("get_predictor", [lambda fit: fit, lambda fit: fit.predict])
def test_fit_only_procedure_equals_fit(cars, response, fit_model, get_predictor):
    cars["front"] = np.where(cars.drv == "f", "yes", "no")
    for cost in (pcv.costs.mse, pcv.costs.deviance):
        deltas = [
            pcv.cv_glm(cars, model, 6, cost, seed=1).delta
            for model in (pcv.Procedure(lambda rows: get_predictor(fit_model(rows)), response), fit_model(cars))
        ]
        assert_close(*deltas)


def test_pipeline_receives_names_missing_values_and_text(cars):
    cars.loc[::7, "displ"] = np.nan
    columns = make_column_transformer((SimpleImputer(), ["displ"]), (OneHotEncoder(), ["year"]))
    pipeline = make_pipeline(columns, LogisticRegression())
    expected = cross_val_predict(pipeline, cars, cars.drv, cv=PredefinedSplit(FOLDS))
    assert list(pcv.cross_validate(cars, pcv.Procedure(pipeline, "drv"), folds=FOLDS).predictions) == list(expected)


def test_r_integer_na_reaches_estimator_as_missing(cars):
    procedure = pcv.Procedure(make_pipeline(SimpleImputer(), LinearRegression()), "hwy")
    with_missing = cars[["hwy"]].assign(cty=cars.cty.mask(cars.index % 9 == 0))
    with_integer_na = with_missing.fillna(-(2**31)).astype(np.int32)
    assert_close(*(pcv.cross_validate(data, procedure, folds=FOLDS).error for data in (with_missing, with_integer_na)))


def test_coefficients_record_selected_terms_per_fold(cars):
    def select_model(rows):
        return pcv.lm("hwy ~ displ" if 0 in rows.index else "hwy ~ cyl", rows)

    result = pickle.loads(pickle.dumps(pcv.cross_validate(cars, pcv.Procedure(select_model, "hwy"), folds=FOLDS)))
    assert result.coefficients.notna().sum().to_dict() == {"(Intercept)": 6, "cyl": 1, "displ": 5}
    assert_close(result.coefficients.loc[0].dropna(), np.polyfit(cars.cyl[FOLDS > 0], cars.hwy[FOLDS > 0], 1)[::-1])


@pytest.mark.parametrize("call", [pcv.cv_glm, pcv.cross_validate])
@pytest.mark.parametrize("response", ["hwy", "log(hwy)", "I(hwy / cty)"])
@pytest.mark.parametrize("seed", range(3))
def test_held_out_response_does_not_leak(cars, seed, response, call):
    def sum_numeric_columns(rows):
        training_sum = rows.select_dtypes("number").to_numpy().sum()
        return lambda new: training_sum + new.select_dtypes("number").sum(axis=1)

    rng = np.random.default_rng(seed)
    folds = rng.permutation(234) % 4
    other = cars.assign(hwy=cars.hwy + (folds == 0) * rng.integers(1, 99, 234))
    first, second = (
        call(data, pcv.Procedure(sum_numeric_columns, response), folds=folds).predictions for data in (cars, other)
    )
    assert list(first[folds == 0]) == list(second[folds == 0])
    assert (first[folds > 0] != second[folds > 0]).all()


@pytest.mark.parametrize(
    "preprocess",
    [
        lambda rows: rows[rows.cty < 25].reset_index(drop=True),
        lambda rows: rows.sort_values("cty", ignore_index=True),
        lambda rows: pd.concat([rows, rows[rows.cyl == 4]]),
        lambda rows: rows.sample(234, replace=True, random_state=1, ignore_index=True),
    ],
)
def test_procedure_may_drop_repeat_and_renumber_rows(cars, preprocess):
    procedure = pcv.Procedure(lambda rows: pcv.lm("hwy ~ cty", preprocess(rows)), "hwy")
    training, predictions = preprocess(cars[FOLDS > 0]), pcv.cross_validate(cars, procedure, folds=FOLDS).predictions
    assert_close(predictions[FOLDS == 0], np.polyval(np.polyfit(training.cty, training.hwy, 1), cars.cty[FOLDS == 0]))


def test_procedure_cannot_mutate_data(cars):
    def mutate_rows(rows):
        rows.loc[:, "hwy"] = 0
        return lambda new: new.pop("displ")

    original = cars.copy()
    assert_close(pcv.cv_glm(cars, pcv.Procedure(mutate_rows, "hwy"), 6).error, np.mean((cars.hwy - cars.displ) ** 2))
    pd.testing.assert_frame_equal(cars, original)


@pytest.mark.parametrize(
    ("method", "response", "message"),
    [
        (lambda rows: pcv.lm("log(hwy) ~ displ", rows), "hwy", r"predicts log\(hwy\), but the response is hwy"),
        (lambda rows: pcv.glm("I(cyl < 5) ~ displ", "quasibinomial", rows), "I(cyl >= 5)", "Make them the same"),
        (lambda rows: pcv.lm("hwy ~ cty", pcv.load_dataset("mpg")), "hwy", "a fit to held-out rows"),
        (lambda rows: lambda new: pcv.glm("hwy ~ cty", "poisson", rows).predict(new), "I(hwy)", "on the link scale"),
        (lambda rows: LogisticRegression().fit(rows[["cty"]], rows.year > 2000), "factor(year)", "has the classes"),
        (lambda rows: lambda new: pcv.glm("hwy ~ cty", "Gamma", rows).predict(new).to_numpy(), "hwy", "link scale"),
        (lambda rows: pcv.lm("hwy / cyl ~ cyl", rows), "hwy / cyl", "New rows come without 'cyl'"),
        (LogisticRegression(), "I(hwy > median(hwy))", "held-out responses would reach"),
        (lambda rows: smf.glm("hwy ~ displ", rows, offset=rows.cyl).fit().predict, "hwy", "keeps an offset"),
        (lambda rows: smf.poisson("hwy ~ 1", rows, exposure=rows.cyl).fit(disp=0).predict, "hwy", "or exposure"),
        (lambda rows: pcv.regsubsets("hwy ~ cty + cyl", pcv.load_dataset("mpg")).best(1), "hwy", "held-out rows"),
        (lambda rows: pcv.regsubsets("log(hwy) ~ cty + cyl", rows).best(1), "hwy", r"predicts log\(hwy\)"),
        (lambda rows: pcv.regsubsets("hwy ~ cty + cyl", rows), "hwy", "a whole search"),
        (lambda rows: None, "hwy", "Fold 0: The procedure returned None"),
        (lambda rows: lambda new: new.hwy, "hwy", "the procedure raised AttributeError"),
        (lambda rows: lambda new: new.displ.sort_values(), "hwy", "another order"),
        (lambda rows: lambda new: new.displ.shift(), "hwy", "missing predictions"),
        (lambda rows: None, "hwy ~ displ", "left side of a formula"),
        (LogisticRegression, "drv", "with the parentheses"),
    ],
)
def test_invalid_procedure_raises(cars, method, response, message):
    with pytest.raises(pcv.PybootError, match=message):
        pcv.cross_validate(cars, pcv.Procedure(method, response), folds=FOLDS)


def test_unavailable_test_weights_raise(cars):
    procedure = pcv.Procedure(lambda rows: pcv.lm("hwy ~ displ", rows, weights=rows.cyl), "hwy")
    with pytest.raises(pcv.PybootError, match="weights as text"):
        pcv.cross_validate(cars, procedure, cost=pcv.costs.deviance, folds=FOLDS)


def test_link_scale_predictions_are_accepted_where_valid(cars):
    def fit_model(rows):
        return pcv.glm("hwy ~ cty", "poisson", rows)

    means = pcv.cross_validate(cars, fit_model(cars), folds=FOLDS).predictions
    inverse_link_procedure = pcv.Procedure(lambda rows: lambda new: np.exp(fit_model(rows).predict(new)), "hwy")
    assert_close(pcv.cross_validate(cars, inverse_link_procedure, folds=FOLDS).predictions, means)
    link_scale_procedure = pcv.Procedure(lambda rows: lambda new: fit_model(rows).predict(new), "log(hwy)")
    assert_close(pcv.cross_validate(cars, link_scale_procedure, folds=FOLDS).predictions, np.log(means))


@pytest.mark.parametrize("change", [np.log1p, np.sqrt, lambda values: 1000 * np.sign(values)])
@pytest.mark.parametrize("renumbered", [False, True])
def test_modified_sparse_column_warns(cars, change, renumbered):
    def fit_modified_rows(rows):
        rows = rows.assign(excess=change(rows.excess))
        return pcv.lm("hwy ~ excess + displ", rows.reset_index(drop=True) if renumbered else rows)

    cars["excess"] = (cars.cty - 19).clip(lower=0)
    with pytest.warns(pcv.PybootWarning, match="modified values of 'excess',"):
        pcv.cross_validate(cars, pcv.Procedure(fit_modified_rows, "hwy"), folds=FOLDS)


@pytest.mark.parametrize("formula", ["front ~ displ", "front ~ fl"])
@pytest.mark.parametrize("labels", [np.arange(234), np.arange(234) % 100])
@pytest.mark.filterwarnings("ignore::pyboot_cv.PybootWarning")
def test_full_data_fit_raises_for_any_index_and_columns(cars, formula, labels):
    cars = cars.assign(front=np.where(cars.drv == "f", "yes", "no")).set_axis(labels)
    cars.iloc[5, cars.columns.get_loc("displ")] = np.nan
    with pytest.raises(pcv.PybootError, match="a fit to held-out rows"):
        pcv.cross_validate(cars, pcv.Procedure(lambda rows: pcv.glm(formula, "binomial", cars), "front"), folds=FOLDS)


@pytest.mark.parametrize("codes", [(1, 2), (-1, 1)])
def test_returned_classifier_provides_probabilities_for_any_codes(cars, codes):
    front = cars.drv == "f"
    data = cars[["displ"]].assign(y=np.where(front, codes[1], codes[0]))
    probabilities = cross_val_predict(
        LogisticRegression(), data[["displ"]], front, cv=PredefinedSplit(FOLDS), method="predict_proba"
    )[:, 1]
    models = {
        "direct": pcv.Procedure(LogisticRegression(), "y"),
        "returned": pcv.Procedure(lambda rows: LogisticRegression().fit(rows[["displ"]], rows.y), "y"),
    }
    assert_close(
        pcv.compare(data, models, cost=pcv.costs.mse, folds=FOLDS).table.raw,
        [np.mean((front - probabilities) ** 2)] * 2,
    )


def test_mse_of_class_codes_is_not_ranked_against_brier_score(cars):
    data = cars[["displ"]].assign(y=np.where(cars.drv == "f", 1, -1))
    models = {"line": pcv.lm("y ~ displ", data), "logit": pcv.Procedure(LogisticRegression(), "y")}
    with pytest.warns(pcv.PybootWarning, match="Code them as 0 and 1"):
        assert pcv.compare(data, models, cost=pcv.costs.mse, folds=FOLDS).best is None
    assert pcv.compare(data, models, cost=pcv.costs.auc, folds=FOLDS).best == "line"


def test_held_out_weights_apply_when_training_weights_are_one(cars):
    cars["years"], train = np.where(FOLDS > 0, 1, cars.cyl / 8), FOLDS > 0
    procedure = pcv.Procedure(lambda rows: pcv.glm("hwy ~ displ", "poisson", rows, weights="years"), "hwy")
    means, held_out = pcv.glm("hwy ~ displ", "poisson", cars[train]).predict(cars[~train], "response"), cars[~train]
    expected = mean_poisson_deviance(held_out.hwy, means, sample_weight=held_out.years)
    for cost in (pcv.costs.deviance, pcv.Cost(mean_poisson_deviance, weighted=True)):
        assert_close(pcv.validation_set(cars, procedure, train=train, cost=cost).error, expected)


@pytest.mark.parametrize("folds", [FOLDS, ShuffleSplit(3, test_size=60, random_state=1)])
def test_probability_of_non_event_class_warns(cars, folds):
    # R puts "back" before "Front", and Python after it.
    cars["axle"] = np.where(cars.drv == "f", "Front", "back")

    def build_procedure(column):
        def fit_predictor(rows):
            model = LogisticRegression().fit(rows[["displ"]], rows.axle)
            return lambda new: model.predict_proba(new[["displ"]])[:, column]

        return pcv.Procedure(fit_predictor, "axle")

    with pytest.warns(pcv.PybootWarning, match="axle is 'Front', but they fit the other class better"):
        pcv.cross_validate(cars, build_procedure(1), folds=folds)
    direct = pcv.cross_validate(cars[["axle", "displ"]], pcv.Procedure(LogisticRegression(), "axle"), folds=folds)
    assert_close(
        pcv.cross_validate(cars, build_procedure(0), cost=pcv.costs.mse, folds=folds).error, direct.score(pcv.costs.mse)
    )


@pytest.mark.parametrize("codes", [(0, 1), (False, True), (2, 10)])
def test_cost_receives_original_categories_as_labels(cars, codes):
    front = cars.drv == "f"
    data = cars[["displ"]].assign(y=pd.Categorical.from_codes(front.astype(int), codes))
    event_rate = pcv.Cost(lambda y, labels: np.mean(y == codes[1]), labels=True, higher_is_better=True)
    for model in (pcv.glm("y ~ displ", "binomial", data), pcv.Procedure(LogisticRegression(), "y")):
        assert_close(pcv.cross_validate(data, model, cost=event_rate, folds=FOLDS).error, front.mean())


def test_renumbered_panel_rows_are_not_flagged_as_held_out():
    rng = np.random.default_rng(1)
    firm, year = np.divmod(np.arange(120), 6)
    panel = pd.DataFrame({"year": year, "y": year + rng.normal(size=120)})
    procedure = pcv.Procedure(lambda rows: pcv.lm("y ~ year", rows.iloc[6:].reset_index(drop=True)), "y")
    training = panel[firm % 4 > 0].iloc[6:]
    predictions = pcv.cross_validate(panel, procedure, folds=firm % 4).predictions
    assert_close(predictions[:6], np.polyval(np.polyfit(training.year, training.y, 1), np.arange(6)))


def test_fit_to_shuffled_renumbered_data_raises(cars):
    cars["noise"] = np.random.default_rng(1).normal(size=234)
    shuffled = cars.sample(frac=1, random_state=1, ignore_index=True)
    for formula, K in [("hwy ~ noise", 6), ("hwy ~ noise", None), ("hwy ~ drv", 6)]:
        with pytest.raises(pcv.PybootError, match="a fit to held-out rows"):
            pcv.cross_validate(cars, pcv.Procedure(lambda rows, f=formula: pcv.lm(f, shuffled), "hwy"), K)


def test_stacking_estimator_and_column_subset_are_supported(cars):
    stack = StackingRegressor([("line", LinearRegression())])
    explicit_stack = clone(stack).set_params(final_estimator=RidgeCV())
    expected = cross_val_predict(explicit_stack, cars[["displ"]], cars.hwy, cv=PredefinedSplit(FOLDS))
    returned = pcv.Procedure(lambda rows: clone(stack).fit(rows[["displ"]], rows.hwy), "hwy")
    assert_close(pcv.cross_validate(cars, returned, folds=FOLDS).predictions, expected)
    direct = pcv.Procedure(stack, "hwy")
    assert_close(pcv.cross_validate(cars[["displ", "hwy"]], direct, folds=FOLDS).predictions, expected)


def test_overprediction_of_rare_event_is_scored(cars):
    cars["kind"] = np.where(cars.cyl == 8, "yes", "no")
    for call in (pcv.cv_glm, pcv.cross_validate):
        result = call(cars, pcv.Procedure(lambda rows: lambda new: np.ones(len(new)), "kind"), folds=FOLDS)
        assert_close(result.error, np.mean(cars.cyl != 8))


def test_procedure_weights_apply_to_held_out_rows(cars):
    def fit_model(rows):
        return pcv.lm("hwy ~ displ + cyl", rows, weights="cyl")

    def fit_predictor(rows):
        return lambda new: fit_model(rows).predict(new)

    cost = pcv.Cost(mean_squared_error, weighted=True)
    predictions = pcv.cross_validate(cars, fit_model(cars), folds=FOLDS).predictions
    for method in (fit_predictor, fit_model):
        result = pcv.cv_glm(cars, pcv.Procedure(method, "hwy", weights="cyl"), cost=cost, folds=FOLDS)
        assert_close(result.error, mean_squared_error(cars.hwy, predictions, sample_weight=cars.cyl))
    with pytest.warns(pcv.PybootWarning, match="every row counts as 1"):
        pcv.cross_validate(cars, pcv.Procedure(fit_predictor, "hwy"), cost=cost, folds=FOLDS)
    with pytest.raises(pcv.PybootError, match="would not be fitted with these weights"):
        pcv.Procedure(LinearRegression(), "hwy", weights="cyl")
    with pytest.raises(pcv.PybootError, match="must be 0 or more"):
        pcv.cross_validate(cars, pcv.Procedure(fit_predictor, "hwy", weights="cyl - 5"))


@pytest.mark.parametrize(
    "fit_model",
    [
        lambda rows: pcv.lm("hwy ~ displ", rows.assign(cyl=rows.cyl / rows.cyl.mean()), weights="cyl"),
        lambda rows: pcv.lm("hwy ~ displ", rows.astype({"displ": "float32"}), weights="cyl"),
        lambda rows: smf.glm("hwy ~ displ", rows, freq_weights=rows.cyl).fit(),
    ],
)
def test_procedure_may_round_columns_and_compute_weights(cars, fit_model):
    result, training = pcv.cross_validate(cars, pcv.Procedure(fit_model, "hwy"), folds=FOLDS), cars[FOLDS > 0]
    line = np.polyfit(training.displ, training.hwy, 1, w=training.cyl**0.5)
    np.testing.assert_allclose(result.predictions[FOLDS == 0], np.polyval(line, cars.displ[FOLDS == 0]), rtol=1e-6)


def test_modified_weights_are_not_applied_to_test_rows(cars):
    procedure = pcv.Procedure(lambda rows: pcv.lm("hwy ~ displ", rows.assign(cyl=1 / rows.cyl), weights="cyl"), "hwy")
    with pytest.raises(pcv.PybootError, match="weights as text"):
        pcv.cross_validate(cars, procedure, cost=pcv.costs.deviance, folds=FOLDS)


def test_statsmodels_probability_of_false_warns(cars):
    def fit_predictor(rows):
        fit = smf.glm("front ~ displ", rows, family=sm.families.Binomial()).fit()
        return lambda new: fit.predict(new)

    with pytest.warns(pcv.PybootWarning, match="front is TRUE, but they fit the other class better"):
        pcv.cross_validate(cars.assign(front=cars.drv == "f"), pcv.Procedure(fit_predictor, "front"), folds=FOLDS)


def test_dispersion_uses_scale_of_procedure_weights(cars):
    rescaled = pcv.Procedure(lambda rows: pcv.lm("hwy ~ displ", rows, weights=rows.cyl / 99), "hwy", weights="cyl")
    models = rescaled, pcv.lm("hwy ~ displ", cars, weights="cyl")
    assert_close(*(pcv.cv_glm(cars, model, cost=pcv.costs.log_score, folds=FOLDS).delta for model in models))


@pytest.mark.parametrize(
    ("response", "family", "estimator"),
    [("hwy", "gaussian", LinearRegression()), ("front", "binomial", LogisticRegression())],
)
def test_returned_model_type_may_differ_between_folds(cars, response, family, estimator):
    def fit(rows):
        return pcv.glm(f"{response} ~ displ", family, rows)

    def fit_estimator(rows):
        return clone(estimator).fit(rows[["displ"]], rows[response])

    cars["front"] = (cars.drv == "f").astype(int)
    mixed, *unmixed = (
        pcv.cross_validate(cars, pcv.Procedure(method, response), cost=pcv.costs.mse, folds=FOLDS).predictions
        for method in (lambda rows: fit_estimator(rows) if 0 in rows.index else fit(rows), fit, fit_estimator)
    )
    assert_close(mixed, np.where(FOLDS == 0, *unmixed))


def test_best_subset_score_equals_fit_of_selected_columns(cars):
    best = pcv.Procedure(lambda rows: pcv.regsubsets("hwy ~ year + cty + cyl", rows, weights="displ").best(1), "hwy")
    models = best, pcv.lm("hwy ~ cty", cars, weights="displ")
    assert_close(*(pcv.cv_glm(cars, model, cost=pcv.costs.log_score, folds=FOLDS).delta for model in models))


def test_numeric_predictions_match_numeric_factor_levels(cars):
    constant_procedure = pcv.Procedure(lambda rows: lambda new: np.full(len(new), 4), "factor(cyl)")
    assert_close(pcv.cross_validate(cars, constant_procedure, folds=FOLDS).error, np.mean(cars.cyl != 4))


def test_spline_accepts_single_column_frame(cars):
    def build_procedure(x):
        return pcv.Procedure(lambda r: lambda new: pcv.smooth_spline(r[x], r.hwy, df=4).predict(new.displ), "hwy")

    assert_close(*(pcv.cross_validate(cars, build_procedure(x), folds=FOLDS).error for x in ("displ", ["displ"])))


def test_misaligned_weights_for_resample_raise(cars):
    resample = cars.sample(frac=1, replace=True, random_state=1)
    with pytest.raises(pcv.PybootError, match=r"weights.loc\[data.index\]"):
        pcv.lm("hwy ~ displ", resample, weights=cars.cyl)


@pytest.mark.parametrize("fit_formula", [pcv.lm, lambda formula, rows: smf.ols(formula, rows).fit()])
@pytest.mark.parametrize(
    ("column", "modify"),
    [
        ("cty", lambda rows: rows.assign(cty=rows.cty + 1)),
        ("cty", lambda rows: rows.assign(cty=np.where(rows.index % 3, rows.cty, rows.cty * 0.425))),
        ("hwy", lambda rows: rows.assign(hwy=rows.hwy.clip(upper=30))),
        ("hwy", lambda rows: rows.groupby("cty", as_index=False).hwy.mean()),
        ("cty", lambda rows: pd.concat([rows, rows.assign(cty=rows.cty + 0.1)], ignore_index=True)),
    ],
)
def test_modified_column_warns_and_is_scored(cars, fit_formula, column, modify):
    procedure = pcv.Procedure(lambda rows: fit_formula("hwy ~ cty", modify(rows)), "hwy")
    with pytest.warns(pcv.PybootWarning, match=f"modified values of '{column}'"):
        predictions = pcv.cross_validate(cars, procedure, folds=FOLDS).predictions
    training = modify(cars[FOLDS > 0])
    assert_close(predictions[FOLDS == 0], np.polyval(np.polyfit(training.cty, training.hwy, 1), cars.cty[FOLDS == 0]))


@pytest.mark.parametrize(
    "select",
    [
        lambda data, rows: data[data.cty < 25],
        lambda data, rows: data.iloc[: len(rows)],
        lambda data, rows: data.sample(len(rows), random_state=1, ignore_index=True),
        lambda data, rows: data[data.cty < 25].reset_index(drop=True),
        lambda data, rows: data.assign(displ=data.displ / 2),
        lambda data, rows: pd.concat([rows, data.iloc[:1]]),
    ],
)
def test_fit_that_contains_held_out_rows_raises(cars, select):
    procedure = pcv.Procedure(lambda rows: pcv.lm("hwy ~ displ + cty", select(cars, rows)), "hwy")
    with pytest.raises(pcv.PybootError, match="a fit to held-out rows"):
        pcv.cross_validate(cars, procedure, folds=FOLDS)


def test_scalar_prediction_is_broadcast(cars):
    procedure = pcv.Procedure(lambda rows: lambda new: rows.hwy.mean(), "hwy")
    assert_close(
        pcv.cross_validate(cars, procedure, folds=FOLDS).predictions[FOLDS == 0], [cars.hwy[FOLDS > 0].mean()] * 39
    )


@pytest.mark.parametrize("get_predictor", [lambda estimator: estimator, lambda estimator: estimator.predict])
def test_estimator_fitted_to_array_rejects_other_columns(cars, get_predictor):
    def fit_array(rows):
        return get_predictor(LinearRegression().fit(rows[["cty", "displ"]].to_numpy(), rows.hwy))

    with pytest.raises(pcv.PybootError, match="fitted without column names"):
        pcv.cross_validate(cars[["hwy", "displ", "cty"]], pcv.Procedure(fit_array, "hwy"), folds=FOLDS)


@pytest.mark.parametrize(
    ("response", "fitted_names", "other_names"),
    [("I(hwy / unit)", {"unit": 2}, {"unit": 1}), ("convert(hwy)", {"convert": np.sqrt}, {"convert": np.cbrt})],
)
def test_response_with_same_text_but_other_python_values_raises(cars, response, fitted_names, other_names):
    def fit_model(rows):
        return pcv.lm(f"{response} ~ displ", rows, env=fitted_names)

    result = pcv.cross_validate(cars, pcv.Procedure(fit_model, response, env=fitted_names), folds=FOLDS)
    assert_close(result.error, pcv.cross_validate(cars, fit_model(cars), folds=FOLDS).error)
    with pytest.raises(pcv.PybootError, match="other values of its Python variables"):
        pcv.cross_validate(cars, pcv.Procedure(fit_model, response, env=other_names), folds=FOLDS)


def test_function_may_return_posterior_table(cars):
    def fit_model(rows):
        fit = pcv.lda("drv ~ displ + hwy", rows)
        return lambda new: fit.predict(new, type="posterior")

    actual, expected = (
        pcv.cross_validate(cars, model, folds=FOLDS, cost=pcv.costs.log_loss).error
        for model in (pcv.Procedure(fit_model, "drv"), pcv.lda("drv ~ displ + hwy", cars))
    )
    assert_close(actual, expected)


def test_pipeline_that_starts_with_passthrough_gets_its_fitted_columns(cars):
    def cross_validate_pipeline(convert):
        def fit_model(rows):
            return make_pipeline("passthrough", LinearRegression()).fit(convert(rows[["cyl", "displ"]]), rows["hwy"])

        return pcv.cross_validate(cars[["hwy", "displ", "cyl"]], pcv.Procedure(fit_model, "hwy"), folds=FOLDS).error

    expected = pcv.cross_validate(cars, pcv.lm("hwy ~ displ + cyl", cars), folds=FOLDS).error
    assert_close(cross_validate_pipeline(pd.DataFrame), expected)
    with pytest.raises(pcv.PybootError, match="without column names"):
        cross_validate_pipeline(np.asarray)
