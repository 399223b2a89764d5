"""The method ``knn``: caret's ``knn3`` and ``knnreg``, which find neighbors as ``class::knn`` does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, override

import numpy as np

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.knn.classifier import average_neighbors, count_votes, select_winning_classes
from pyboot_cv.protocols.fold_solver import FoldWarning
from pyboot_cv.rcompat.printing import Printout, format_named_vector
from pyboot_cv.rcompat.random_stream import get_current_stream
from pyboot_cv.rcompat.vectors import format_label
from pyboot_cv.tuning.train.grid import Setting
from pyboot_cv.tuning.train.methods.base import GroupFit, TrainingSet, TrainMethod, build_class_predictions
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import validate_integer

# caret's default grid holds the odd numbers from this one.
_FIRST_DEFAULT_K = 5


@dataclass(frozen=True, eq=False, repr=False)
class NeighborModel(Printout):
    """The final model of the method ``knn``, which consists of ``k`` and the training rows."""

    k: int
    _training: TrainingSet

    def __str__(self) -> str:
        classes = self._training.response.classes
        if not classes:
            return f"{self.k}-nearest neighbor regression model"
        counts = format_named_vector(
            list(map(format_label, classes)), list(map(str, np.bincount(self._training.codes)))
        )
        return f"{self.k}-nearest neighbor model\nTraining set outcome distribution:\n\n{counts}"


class KnnMethod(TrainMethod):
    """The mean response, or the majority class, of the k nearest training rows and of those tied with the k-th."""

    name, label = "knn", "k-Nearest Neighbors"
    parameters: ClassVar[Mapping[str, str]] = {"k": "#Neighbors"}
    max_class_count = math.inf

    @override
    def build_default_grid(self, training: TrainingSet, length: int) -> Mapping[str, Any]:
        return {"k": range(_FIRST_DEFAULT_K, _FIRST_DEFAULT_K + 2 * length, 2)}

    @override
    def validate_setting(self, setting: Setting, training: TrainingSet) -> Setting:
        return {"k": validate_integer("k", setting["k"], 1)}

    @override
    def sort_by_complexity(self, settings: Sequence[Setting]) -> Sequence[int]:
        return range(len(settings))[::-1]

    @override
    def fit(self, training: TrainingSet, settings: Sequence[Setting]) -> GroupFit:
        k, row_count = settings[0]["k"], len(training.x)
        warnings = [FoldWarning("had fewer training rows than k, so all of them were neighbors")] * (k > row_count)
        predict = _predict_classes if training.response.classes else _predict_means
        return GroupFit(partial(predict, training, min(k, row_count)), partial(NeighborModel, k, training), warnings)


def _predict_means(training: TrainingSet, k: int, x: Floats) -> Predictions:
    return Predictions(average_neighbors(training.x, x, training.y, k)[:, None])


def _predict_classes(training: TrainingSet, k: int, x: Floats) -> Predictions:
    votes = count_votes(training.x, x, training.codes, len(training.response.classes), k)
    # caret makes the draws of class::knn, discards their result, and then breaks each tie with one more draw.
    select_winning_classes(votes[:, : training.codes.max() + 1])
    codes, is_leading = votes.argmax(axis=1), votes == votes.max(axis=1, keepdims=True)
    stream = get_current_stream()
    for row in np.flatnonzero(is_leading.sum(axis=1) > 1).tolist():
        tied_codes = is_leading[row].nonzero()[0]
        codes[row] = tied_codes[stream.draw_indices(len(tied_codes), 1)[0]]
    return build_class_predictions(votes / votes.sum(axis=1, keepdims=True), codes)
