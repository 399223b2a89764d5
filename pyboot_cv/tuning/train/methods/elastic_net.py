"""The method ``glmnet``."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, cast, override

import numpy as np

from pyboot_cv import families
from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.glmnet.fitting import glmnet
from pyboot_cv.models.glmnet.path import CoefficientPath, FamilyName, PathProblem, PathSettings, compute_means
from pyboot_cv.tuning.train.grid import Setting
from pyboot_cv.tuning.train.methods.base import FamilyMethod, GroupFit, TrainingSet, build_binary_predictions
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.validation import validate_finite_number

# caret's default alphas run from this value to 1. Its default lambdas are those of a path at the second value.
_MIN_DEFAULT_ALPHA, _GRID_PATH_ALPHA = 0.1, 0.5


class GlmnetMethod(FamilyMethod):
    """The elastic net. As in caret, each alpha's default path is fitted, and interpolated at the grid's lambdas."""

    name = label = "glmnet"
    parameters: ClassVar[Mapping[str, str]] = {"alpha": "Mixing Percentage", "lambda": "Regularization Parameter"}
    path_parameter = "lambda"

    @override
    def validate_training_set(self, training: TrainingSet) -> None:
        super().validate_training_set(training)
        family = self.get_family(training)
        expected = [families.binomial()] if training.response.classes else [families.gaussian(), families.poisson()]
        if family not in expected:
            raise PybootError(
                f"method 'glmnet' takes the family {' or '.join(map(repr, expected))} for {training.response.name}, "
                f"but family is {family!r}. The binomial family needs a factor as the response."
            )
        if len(training.column_names) < 2:
            raise PybootError("method 'glmnet' needs at least 2 columns in the model matrix. Use 'lm' or 'glm'.")

    @override
    def build_default_grid(self, training: TrainingSet, length: int) -> Mapping[str, Any]:
        family: FamilyName = "binomial" if training.response.classes else "gaussian"
        path = _fit_path(training, PathSettings(family, _GRID_PATH_ALPHA, lambda_count=length + 2))
        return {"alpha": np.linspace(_MIN_DEFAULT_ALPHA, 1, length), "lambda": path.lambdas[1:-1]}

    @override
    def validate_setting(self, setting: Setting, training: TrainingSet) -> Setting:
        return {
            "alpha": validate_finite_number(
                "alpha", setting["alpha"], "between 0 and 1", lambda value: 0 <= value <= 1
            ),
            "lambda": validate_finite_number("lambda", setting["lambda"], "0 or more", lambda value: value >= 0),
        }

    @override
    def sort_by_complexity(self, settings: Sequence[Setting]) -> Sequence[int]:
        return sorted(range(len(settings)), key=lambda index: (-settings[index]["lambda"], settings[index]["alpha"]))

    @override
    def fit(self, training: TrainingSet, settings: Sequence[Setting]) -> GroupFit:
        family, alpha = cast(FamilyName, self.get_family(training).name), settings[0]["alpha"]
        path = _fit_path(training, PathSettings(family, alpha))
        # Lambdas beyond an end of the path share one column of predictions, so that their metrics tie exactly.
        lambdas = np.clip([setting["lambda"] for setting in settings], path.lambdas[-1], path.lambdas[0])
        distinct_lambdas, columns = np.unique(lambdas, return_inverse=True)

        def predict(x: Floats) -> Predictions:
            eta = path.predict(x, distinct_lambdas)[:, columns]
            means = compute_means(family, eta)
            return build_binary_predictions(means, eta > 0) if training.response.classes else Predictions(means)

        def build_model() -> Any:
            x = training.build_table()
            y = x.pop(".outcome")
            return glmnet(x, y, family, alpha=alpha)

        return GroupFit(predict, build_model)


def _fit_path(training: TrainingSet, settings: PathSettings) -> CoefficientPath:
    row_count = len(training.y)
    return PathProblem(training.x, training.y, np.ones(row_count), np.zeros(row_count), settings).fit_path()
