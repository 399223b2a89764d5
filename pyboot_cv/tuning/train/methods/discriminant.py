"""The methods ``lda`` and ``qda``."""

import math
from collections.abc import Sequence
from typing import override

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.discriminant.fitting import lda, qda
from pyboot_cv.models.discriminant.solvers import fit_lda, fit_qda
from pyboot_cv.tuning.train.grid import Setting
from pyboot_cv.tuning.train.methods.base import (
    FINAL_FORMULA,
    GroupFit,
    TrainingSet,
    TrainMethod,
    build_class_predictions,
)
from pyboot_cv.utils.arrays import Floats


class DiscriminantMethod(TrainMethod):
    """Linear or quadratic discriminant analysis, with the training proportions as priors."""

    supports_regression = False
    max_class_count = math.inf

    def __init__(self, name: str) -> None:
        self.name, self.label = name, f"{'Linear' if name == 'lda' else 'Quadratic'} Discriminant Analysis"

    @override
    def fit(self, training: TrainingSet, settings: Sequence[Setting]) -> GroupFit:
        solve, fit_formula = (fit_lda, lda) if self.name == "lda" else (fit_qda, qda)
        solution = solve(training.x, training.codes, training.response.classes, training.column_names)

        def predict(x: Floats) -> Predictions:
            posterior = solution.compute_posterior(x)
            return build_class_predictions(posterior, solution.select_classes(posterior))

        return GroupFit(predict, lambda: fit_formula(FINAL_FORMULA, training.build_table()))
