"""The methods ``leapForward``, ``leapBackward`` and ``leapSeq``."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, override

import numpy as np

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.linalg.qr import factorize_qr
from pyboot_cv.models.glm.solvers.problem import LM_CONTROL
from pyboot_cv.protocols.fold_solver import FoldWarning
from pyboot_cv.selection.best_subsets import LEADING_COLUMNS_PREDICATE, regsubsets, search_subsets
from pyboot_cv.tuning.train.grid import Setting
from pyboot_cv.tuning.train.methods.base import FINAL_FORMULA, GroupFit, TrainingSet, TrainMethod, validate_column_count
from pyboot_cv.utils.arrays import EPS, Floats
from pyboot_cv.utils.errors import PybootError, format_count

# Each method's search in regsubsets, and its name in caret's title.
SEARCHES = {
    "leapForward": ("forward", "Forward"),
    "leapBackward": ("backward", "Backwards"),
    "leapSeq": ("seqrep", "Stepwise"),
}


class SubsetMethod(TrainMethod):
    """Least squares on the ``nvmax`` columns that a search of `regsubsets` selects."""

    parameters: ClassVar[Mapping[str, str]] = {"nvmax": "Maximum Number of Predictors"}
    path_parameter = "nvmax"

    def __init__(self, name: str) -> None:
        self.name, (self._search, title) = name, SEARCHES[name]
        self.label = f"Linear Regression with {title} Selection"

    @override
    def build_default_grid(self, training: TrainingSet, length: int) -> Mapping[str, Any]:
        return {"nvmax": np.minimum(np.arange(2, length + 2), len(training.column_names))}

    @override
    def validate_setting(self, setting: Setting, training: TrainingSet) -> Setting:
        return {"nvmax": validate_column_count("nvmax", setting["nvmax"], training)}

    @override
    def fit(self, training: TrainingSet, settings: Sequence[Setting]) -> GroupFit:
        sizes, row_count = [setting["nvmax"] for setting in settings], len(training.y)
        triangle = np.linalg.qr(np.column_stack([np.ones(row_count), training.x, training.y]), mode="r")
        x, y, weights = triangle[:, :-1], triangle[:, -1], np.ones(len(triangle))
        independent = factorize_qr(x, y, weights, LM_CONTROL.rank_tolerance).kept_columns
        if len(independent) == 1:
            raise PybootError("Every column of the model matrix is constant. Add a predictor that varies.")
        if self._search != "forward" and x.shape[1] > row_count:
            raise PybootError(
                f"method {self.name!r} starts from all {x.shape[1]:,} columns, but there are only "
                f"{format_count(row_count, 'training row')}. Use method='leapForward'."
            )
        subsets, unimproved_sizes = search_subsets(triangle, independent, True, max(sizes), self._search)
        coefficients = np.zeros((x.shape[1], len(sizes)))
        for index, size in enumerate(sizes):
            columns = subsets[min(size, len(subsets)) - 1]
            coefficients[columns, index] = factorize_qr(x[:, columns], y, weights, EPS).solve_coefficients()
        is_collinear = len(independent) < min(x.shape[1], row_count)
        warnings = [FoldWarning("had collinear columns, so several subsets can fit equally well", True)] * is_collinear
        if set(unimproved_sizes) & set(sizes):
            warnings.append(FoldWarning(LEADING_COLUMNS_PREDICATE))

        def predict(new_x: Floats) -> Predictions:
            return Predictions(coefficients[0] + new_x @ coefficients[1:])

        def build_model() -> Any:
            return regsubsets(FINAL_FORMULA, training.build_table(), sizes[0], self._search)

        return GroupFit(predict, build_model, warnings)
