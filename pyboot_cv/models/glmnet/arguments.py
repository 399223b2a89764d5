"""Validation of the arguments of `glmnet`, and their conversion to arrays and `PathSettings`."""

from collections.abc import Mapping
from dataclasses import dataclass
from string.templatelib import Template
from typing import Any, cast

import numpy as np
import pandas as pd

from pyboot_cv.costs.predictions import Response
from pyboot_cv.formula.frame import ModelFrame, build_model_frame
from pyboot_cv.formula.names import resolve_namespace
from pyboot_cv.formula.predictors import PredictorMatrix, convert_matrix
from pyboot_cv.formula.weights import get_numeric_column, make_value_error
from pyboot_cv.models.glmnet.descent import MAX_LOG_MEAN
from pyboot_cv.models.glmnet.path import FamilyName, PathProblem, PathSettings
from pyboot_cv.protocols.responses import build_response
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.data_frames import convert_to_pandas
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, format_value, warn
from pyboot_cv.utils.validation import validate_boolean, validate_finite_number, validate_size

_MAX_LAMBDA_COUNT = 10_000
# R warns of a class with fewer rows.
_MIN_RELIABLE_CLASS_SIZE = 8


@dataclass(frozen=True, eq=False)
class GlmnetModel:
    """The arrays and settings of a fit, with the labels of its rows, columns and classes."""

    predictors: PredictorMatrix
    response: Response
    problem: PathProblem


def build_glmnet_model(
    x: Any, y: Any, family: Any, data: Any, env: Any, row_arguments: Mapping[str, Any], **options: Any
) -> GlmnetModel:
    """Validate the arguments of `glmnet`. ``row_arguments`` are those of ``build_model_frame``."""
    family = _validate_family(family)
    if isinstance(x, str | Template):
        if y is not None and (data is not None or isinstance(y, str)):
            raise PybootError("With a formula, the response is its left side. Pass data= and family= by name.")
        data = y if data is None else data
        # As in model_matrix. A penalized fit depends on the coding, so dropping a level would change it.
        frame = build_model_frame(x, data, resolve_namespace(env), keep_unused_levels=True, **row_arguments)
        predictors = PredictorMatrix.from_frame(frame)
    elif y is None or data is not None:
        raise PybootError("glmnet takes either a matrix x and a response y, or a formula and data=.")
    else:
        predictors = _convert_matrix_arguments(x, y, family, row_arguments)
        data = pd.DataFrame({"y": y}) if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype) else None
    if len(predictors.names) < 2:
        raise PybootError(
            f"glmnet needs 2 or more predictor columns, but x has {len(predictors.names)}. For one, use lm or glm."
        )
    frame = predictors.frame
    response = _build_response(frame, data, family)
    assert response.y is not None
    offset = sum(map(get_numeric_column, frame.offsets), np.zeros(frame.design.n))
    if family != "gaussian" and (is_extreme := np.abs(offset) > MAX_LOG_MEAN).any():
        rule = f"on the link scale, such as log(exposure), and within ±{MAX_LOG_MEAN:g}"
        raise make_value_error("offset", rule, is_extreme, offset, frame.index)
    problem = PathProblem(
        predictors.x, response.y, response.weights, offset, _build_settings(predictors, family, **options)
    )
    return GlmnetModel(predictors, response, problem)


def _validate_family(family: Any) -> FamilyName:
    if not isinstance(family, str):
        raise PybootError(
            f"family must be the string 'gaussian', 'binomial' or 'poisson', but it is {format_value(family)}. "
            "R fits a family object by another algorithm, which is not ported."
        )
    if family in ("multinomial", "cox", "mgaussian"):
        raise PybootError(f"family={family!r} is not ported. Use 'gaussian', 'binomial' or 'poisson'.")
    return cast("FamilyName", match_choice("family", family, ("gaussian", "binomial", "poisson")))


def _convert_matrix_arguments(x: Any, y: Any, family: FamilyName, row_arguments: Mapping[str, Any]) -> PredictorMatrix:
    """Copy ``x``, and evaluate ``y`` and the row arguments as the frame of a formula without predictors."""
    y = convert_to_pandas(y)
    values, index, names = convert_matrix("x", x)
    if not isinstance(x, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame) and len(y) == len(values):
        index = y.index
    response = to_vector(y, "y")
    if len(response) != len(values):
        raise PybootError(
            f"y has {format_count(len(response), 'value')}, but x has {format_count(len(values), 'row')}. "
            "If model_matrix dropped incomplete rows, pass y.loc[x.index]."
        )
    if family == "binomial" and response.values.shape[1:] == (2,):
        # In glmnet's matrix of counts the second column is the event. In a formula's cbind() it is the first.
        y = response.values[:, ::-1]
    frame = build_model_frame("y ~ 1", pd.DataFrame(index=index), {"y": y}, **row_arguments)
    if frame.incomplete_count:
        raise PybootError(
            f"y, weights or offset is missing in {format_count(frame.incomplete_count, 'row')}. "
            f"Drop those rows, or pass a "
            "formula, which drops them."
        )
    values = np.array(values if frame.rows is None else values[frame.rows], order="C")
    column_names = [f"V{number + 1}" for number in range(values.shape[1])] if names is None else list(map(str, names))
    if not (is_finite := np.isfinite(values)).all():
        invalid_rows = frame.index[~is_finite.all(axis=1)]
        raise PybootError(
            f"x has missing or infinite values in {format_count(len(invalid_rows), 'row')} "
            f"({format_truncated_list(invalid_rows, 3)}), in "
            f"the column {format_truncated_list(np.array(column_names)[~is_finite.all(axis=0)], 3)}. "
            f"Impute them, or drop those rows."
        )
    return PredictorMatrix(values, column_names, frame, is_from_formula=False, has_names=names is not None)


def _build_response(frame: ModelFrame, data: Any, family: FamilyName) -> Response:
    name, vector = frame.response.name, frame.response.value
    if family != "binomial":
        if vector.has_levels:
            vector.reject_malformed_numbers(name)
            raise PybootError(
                f"The response {name} holds labels ({format_truncated_list(map(repr, vector.labels), 3)}), "
                f"but family={family!r} "
                "needs numbers. For two classes, pass family='binomial'."
            )
        values = get_numeric_column(frame.response)
        if family == "poisson" and (values < 0).any():
            raise make_value_error(name, "0 or more for the poisson family", values < 0, values, frame.index)
        return build_response(frame, numbers_are_classes=False)
    response = build_response(frame, data, numbers_are_classes=True)
    if response.codes is None:
        return response
    sizes = np.bincount(response.codes)
    if np.count_nonzero(sizes) != 2:
        raise PybootError(
            f"family='binomial' needs 2 classes, but the response {name} has {np.count_nonzero(sizes):,}. "
            "For proportions, pass two columns of counts."
        )
    if 1 < sizes.min() < _MIN_RELIABLE_CLASS_SIZE:
        warn(f"The class {response.classes[sizes.argmin()]!r} has only {sizes.min()} rows, so the fit is unreliable.")
    return response


def convert_lambdas(argument: str, value: Any) -> Floats:
    """Return one or more lambdas as an array, in the given order."""
    lambdas = to_vector(value, argument, copy=True).as_numbers(argument)
    if lambdas.ndim != 1 or not len(lambdas) or not (lambdas >= 0).all():
        raise PybootError(f"{argument} must be one or more numbers, each 0 or more, but it is {format_value(value)}.")
    return lambdas


def _convert_penalty_factors(value: Any, predictors: PredictorMatrix) -> Floats:
    names = predictors.names
    if isinstance(value, Mapping) or (isinstance(value, pd.Series) and value.index.inferred_type == "string"):
        if unknown := [repr(key) for key in dict(value) if key not in names]:
            raise PybootError(
                f"penalty_factor names {format_truncated_list(unknown)}, "
                f"but the columns are {format_truncated_list(names, 12)}."
            )
        value = [value.get(name, 1) for name in names]
    factors = to_vector(value, "penalty_factor", copy=True).as_numbers("penalty_factor")
    if factors.shape != (len(names),) or not (factors >= 0).all():
        raise PybootError(
            f"penalty_factor must hold a number, 0 or more, for each of the {len(names):,} columns "
            f"({format_truncated_list(names, 3)}), but it is {format_value(value)}."
        )
    return factors


def _build_settings(
    predictors: PredictorMatrix,
    family: FamilyName,
    *,
    alpha: Any,
    nlambda: Any,
    lambda_min_ratio: Any,
    lambda_: Any,
    standardize: Any,
    intercept: Any,
    thresh: Any,
    penalty_factor: Any,
    maxit: Any,
) -> PathSettings:
    if lambda_min_ratio is not None:
        rule = "a number between 0 and 1, exclusive"
        lambda_min_ratio = validate_finite_number(
            "lambda_min_ratio", lambda_min_ratio, rule, lambda ratio: 0 < ratio < 1
        )
    lambdas = None if lambda_ is None else -np.sort(-convert_lambdas("lambda_", lambda_))
    if lambdas is not None and np.isinf(lambdas[0]):
        raise PybootError("lambda_ must be finite, but it holds inf. Use a large number, such as 1e10.")
    return PathSettings(
        family,
        validate_finite_number("alpha", alpha, "a number from 0 (ridge) to 1 (lasso)", lambda value: 0 <= value <= 1),
        lambdas,
        validate_size("nlambda", nlambda, 1, _MAX_LAMBDA_COUNT),
        lambda_min_ratio,
        None if penalty_factor is None else _convert_penalty_factors(penalty_factor, predictors),
        validate_boolean("standardize", standardize),
        bool(predictors.frame.formula.intercept) if intercept is None else validate_boolean("intercept", intercept),
        validate_finite_number("thresh", thresh, "a positive number, such as 1e-7", lambda threshold: threshold > 0),
        validate_size("maxit", maxit, 1, limits.MAX_POPULATION),
    )
