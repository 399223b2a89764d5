"""The fold models of `pcr` and `plsr`, for the cross-validation engine."""

from dataclasses import dataclass, replace
from functools import partial
from typing import override

import pandas as pd

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.components.solvers import ComponentPath, ComponentProblem
from pyboot_cv.protocols.fold_solver import FoldWarning
from pyboot_cv.protocols.task import FoldModel, ResamplingTask
from pyboot_cv.utils.arrays import Floats, Ints

_RANK_WARNING = FoldWarning("had a lower rank than ncomp, so the later components add nothing", differs_from_r=True)
_SCALE_WARNING = FoldWarning("had a constant column, which was not scaled and got coefficient 0", differs_from_r=True)


@dataclass(frozen=True, eq=False)
class ComponentTask(ResamplingTask):
    """A task whose ``candidates`` are the numbers of components from 1."""

    problem: ComponentProblem

    may_draw = False

    @override
    def fit_fold(self, train_indices: Ints) -> FoldModel:
        path = self.problem.fit_path(train_indices)
        return FoldModel(partial(_predict_rows, path, self.problem.x, slice(None)), _list_warnings(self.problem, path))


def _predict_rows(path: ComponentPath, x: Floats, columns: int | slice, indices: Ints) -> Predictions:
    return Predictions(path.predict(x.take(indices, axis=0))[:, columns])


def _list_warnings(problem: ComponentProblem, path: ComponentPath) -> list[FoldWarning]:
    if problem.scale and path.is_constant.any():
        return [_SCALE_WARNING]
    return [_RANK_WARNING] if path.rank < problem.component_count else []


def fit_fold_with_all_components(
    problem: ComponentProblem, names: list[str], x: Floats, train_indices: Ints
) -> FoldModel:
    """Fit the model with ``problem.component_count`` components to the training rows of ``x``."""
    path = (problem if x is problem.x else replace(problem, x=x)).fit_path(train_indices)
    coefficients = pd.Series(path.coefficients[:, -1], names)
    return FoldModel(partial(_predict_rows, path, x, -1), _list_warnings(problem, path), coefficients)
