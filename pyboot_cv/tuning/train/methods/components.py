"""The methods ``pcr`` and ``pls``."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, override

import numpy as np

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.components.solvers import ComponentMethod, ComponentProblem
from pyboot_cv.protocols.fold_solver import FoldWarning
from pyboot_cv.tuning.components import pcr, plsr
from pyboot_cv.tuning.train.grid import Setting
from pyboot_cv.tuning.train.methods.base import (
    FINAL_FORMULA,
    GroupFit,
    TrainingSet,
    TrainMethod,
    build_binary_predictions,
    validate_column_count,
)
from pyboot_cv.utils.arrays import Floats


class PcrMethod(TrainMethod):
    """Regression on the first ``ncomp`` principal components."""

    name, label = "pcr", "Principal Component Analysis"
    parameters: ClassVar[Mapping[str, str]] = {"ncomp": "#Components"}
    path_parameter = "ncomp"
    algorithm: ClassVar[ComponentMethod] = "pcr"

    @override
    def build_default_grid(self, training: TrainingSet, length: int) -> Mapping[str, Any]:
        return {"ncomp": range(1, max(min(length, len(training.column_names) - 1), 1) + 1)}

    @override
    def validate_setting(self, setting: Setting, training: TrainingSet) -> Setting:
        return {"ncomp": validate_column_count("ncomp", setting["ncomp"], training)}

    @override
    def fit(self, training: TrainingSet, settings: Sequence[Setting]) -> GroupFit:
        counts = np.array([setting["ncomp"] for setting in settings])
        max_count = int(counts.max())
        path = ComponentProblem(training.x, training.y, self.algorithm, max_count).fit_path()
        warning = FoldWarning("had fewer than ncomp independent components, so the others were omitted", True)

        def predict(x: Floats) -> Predictions:
            means = path.predict(x)[:, counts - 1]
            if not training.response.classes:
                return Predictions(means)
            # caret fits both class indicators, whose predictions are 1 - means and means, and takes their softmax.
            return build_binary_predictions((1 + np.tanh(means - 0.5)) / 2, means > 0.5)

        def build_model() -> Any:
            table = training.build_table().assign(**{".outcome": training.y})
            return (pcr if self.algorithm == "pcr" else plsr)(FINAL_FORMULA, table, ncomp=max_count)

        return GroupFit(predict, build_model, [warning] * (path.rank < max_count))


class PlsMethod(PcrMethod):
    """Partial least squares, of a numeric response or of the indicator of the second of two classes."""

    name, label = "pls", "Partial Least Squares"
    max_class_count = 2
    algorithm = "plsr"
