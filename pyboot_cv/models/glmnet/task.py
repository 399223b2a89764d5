"""The fold models of glmnet, for the cross-validation engine."""

from dataclasses import dataclass, replace
from functools import partial
from typing import override

import numpy as np
import pandas as pd

from pyboot_cv import families
from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.glmnet.arguments import GlmnetModel
from pyboot_cv.models.glmnet.path import CoefficientPath, PathProblem
from pyboot_cv.protocols.task import FoldModel, ResamplingTask
from pyboot_cv.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class PathTask(ResamplingTask):
    """Each fold fits its own path, and interpolates it at the lambdas that are the task's ``candidates``."""

    problem: PathProblem

    may_draw = False

    @override
    def fit_fold(self, train_indices: Ints) -> FoldModel:
        path, lambdas = self.problem.fit_path(train_indices), np.asarray(self.candidates)
        return FoldModel(partial(_predict_rows, self.problem, path, lambdas, slice(None)))


def build_predictions(family: str, means: Floats) -> Predictions:
    """Return the predictions with their distribution. A Gaussian fit has none, since it estimates no dispersion."""
    return Predictions(means, family=None if family == "gaussian" else families.as_family(family))


def _predict_rows(
    problem: PathProblem, path: CoefficientPath, lambdas: Floats, columns: int | slice, indices: Ints
) -> Predictions:
    return build_predictions(problem.settings.family, problem.predict_means(path, indices, lambdas)[:, columns])


def build_fold_model(model: GlmnetModel, x: Floats, path: CoefficientPath, lambda_: float) -> FoldModel:
    """Return the model at one lambda of a path that was fitted to the training rows of ``x``."""
    lambdas = np.array([lambda_])
    coefficients = pd.Series(path.interpolate(lambdas)[0], ["(Intercept)", *model.predictors.names])
    return FoldModel(partial(_predict_rows, replace(model.problem, x=x), path, lambdas, 0), coefficients=coefficients)


def fit_fold_at_lambda(model: GlmnetModel, lambda_: float, x: Floats, train_indices: Ints) -> FoldModel:
    """Fit a model that has one lambda to the training rows of ``x``."""
    problem = model.problem if x is model.problem.x else replace(model.problem, x=x)
    return build_fold_model(model, x, problem.fit_path(train_indices), lambda_)
