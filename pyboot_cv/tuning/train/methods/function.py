"""A user's function of the training rows and the grid's parameters."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import replace
from functools import partial
from typing import Any, override

import numpy as np
import pandas as pd

from pyboot_cv.adapters.procedures.returned_fits import ProcedureData
from pyboot_cv.adapters.procedures.training import adapt_training_result
from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.tuning.train.grid import Setting
from pyboot_cv.tuning.train.methods.base import GroupFit, TrainingSet, TrainMethod, build_binary_predictions
from pyboot_cv.utils.errors import PybootError, wrap_user_exceptions


class FunctionMethod(TrainMethod):
    """``function(rows, **setting)``, which returns what a `Procedure`'s function may return.

    The grid keeps the user's order, which is taken to start with the simplest model.
    """

    max_class_count = math.inf

    def __init__(self, function: Callable[..., Any], data: ProcedureData) -> None:
        self._function, self._data = function, data
        self.name = getattr(function, "__name__", type(function).__name__)
        self.label = "User-Defined Model" if self.name == "<lambda>" else self.name

    @property
    @override
    def user_code(self) -> tuple[Any, ...]:
        return (self._function,)

    @override
    def build_default_grid(self, training: TrainingSet, length: int) -> Mapping[str, Any]:
        return {}

    @override
    def validate_settings(self, settings: list[Setting], training: TrainingSet) -> list[Setting]:
        return settings

    @override
    def sort_by_value(self, settings: Sequence[Setting]) -> Sequence[int]:
        return range(len(settings))

    @override
    def fit(self, training: TrainingSet, settings: Sequence[Setting]) -> GroupFit:
        with wrap_user_exceptions("method"):
            result = self._function(self._data.table.take(training.indices), **settings[0])
        adapted = adapt_training_result(result, self._data, training.indices)
        return GroupFit(partial(self._predict, adapted.predict), lambda: result, adapted.warnings)

    def _predict(self, predict: Callable[[pd.DataFrame], Predictions], rows: pd.DataFrame) -> Predictions:
        response = self._data.response
        inferred_response, predictions = predict(rows).resolve_types(response)
        if not response.classes:
            if inferred_response.classes or predictions.means is None:
                raise PybootError(
                    f"method predicts classes, but {response.name} is numeric. Write factor({response.name})."
                )
            return Predictions(predictions.means[:, None])
        if predictions.labels is None:
            means = np.asarray(predictions.means)[:, None]
            return replace(build_binary_predictions(means, means >= 0.5), family=predictions.family)
        codes = pd.Index(response.classes).get_indexer(predictions.labels)[:, None]
        if predictions.probabilities is None:
            return Predictions(labels=codes)
        return Predictions.from_probabilities(predictions.probabilities[..., None], codes)
