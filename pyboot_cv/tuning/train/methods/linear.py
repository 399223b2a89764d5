"""The methods ``lm`` and ``glm``."""

from collections.abc import Iterator, Mapping, Sequence
from copy import replace
from functools import partial
from typing import Any, ClassVar, override

import numpy as np

from pyboot_cv import families
from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.costs.rounding import build_rounding_tolerance
from pyboot_cv.families import Family
from pyboot_cv.models.glm.fit import Fit
from pyboot_cv.models.glm.model import Model, build_model
from pyboot_cv.models.glm.solvers.problem import LM_CONTROL, FitWarning, GlmProblem, IrlsControl
from pyboot_cv.models.glm.solvers.theta import solve_glm
from pyboot_cv.models.glm.specification import Specification
from pyboot_cv.models.glm.task import bind_glm
from pyboot_cv.protocols.fold_solver import FoldSolver, FoldWarning, RunContext, SolvedFolds
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.tuning.train.grid import Setting
from pyboot_cv.tuning.train.methods.base import (
    FINAL_FORMULA,
    FamilyMethod,
    GroupFit,
    TrainingSet,
    build_binary_predictions,
)
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.validation import validate_boolean


class GlmMethod(FamilyMethod):
    """A generalized linear model."""

    name, label = "glm", "Generalized Linear Model"

    def _build_specification(self, training: TrainingSet, setting: Setting) -> Specification:
        family = self.get_family(training)
        return Specification("glm", FINAL_FORMULA, {}, family, IrlsControl(), call_arguments={"family": repr(family)})

    def build_model(self, training: TrainingSet, setting: Setting) -> Model:
        """Return the unsolved model of the training set's table."""
        specification = self._build_specification(training, setting)
        call_arguments = {**specification.call_arguments, "data": "dat"}
        return build_model(replace(specification, data=training.build_table(), call_arguments=call_arguments))

    @override
    def fit(self, training: TrainingSet, settings: Sequence[Setting]) -> GroupFit:
        (setting,) = settings
        specification, row_count = self._build_specification(training, setting), len(training.y)
        family, has_intercept = specification.family, setting.get("intercept", True)

        def add_intercept(x: Floats) -> Floats:
            return np.vstack([np.ones((int(has_intercept), len(x))), x.T]).T

        design = add_intercept(training.x)
        problem = GlmProblem(design, training.y, np.ones(row_count), np.zeros(row_count), family, specification.control)
        solution = solve_glm(problem)
        fit_warnings = solution.fit_warnings | ({FitWarning.RANK_LOSS} if solution.rank < design.shape[1] else set())
        warnings = [FoldWarning(warning.value, warning is FitWarning.DIVERGED) for warning in fit_warnings]

        def predict(x: Floats) -> Predictions:
            with np.errstate(all="ignore"):
                means = family.link.inverse(add_intercept(x) @ solution.coefficients)
            return _convert_means(training, family, means)

        return GroupFit(predict, lambda: Fit(self.build_model(training, setting)), warnings)

    @override
    def build_fold_solvers(self, training: TrainingSet, settings: Sequence[Setting]) -> Sequence[FoldSolver]:
        if len(settings) > 1 or not settings[0].get("intercept", True):
            return ()
        task = bind_glm(self.build_model(training, settings[0]), RowSelection(training.x, None))
        return [
            partial(_convert_solved_folds, solver, training, self.get_family(training)) for solver in task.fold_solvers
        ]


class LmMethod(GlmMethod):
    """Least squares, with or without an intercept."""

    name, label = "lm", "Linear Regression"
    parameters: ClassVar[Mapping[str, str]] = {"intercept": "intercept"}
    max_class_count = 0

    def _build_specification(self, training: TrainingSet, setting: Setting) -> Specification:
        formula = FINAL_FORMULA if setting["intercept"] else f"{FINAL_FORMULA} - 1"
        return Specification("lm", formula, {}, families.gaussian(), LM_CONTROL)

    @override
    def build_default_grid(self, training: TrainingSet, length: int) -> Mapping[str, Any]:
        return {"intercept": True}

    @override
    def validate_setting(self, setting: Setting, training: TrainingSet) -> Setting:
        return {"intercept": validate_boolean("intercept", setting["intercept"])}


def _convert_means(training: TrainingSet, family: Family, means: Floats) -> Predictions:
    """Add the axis of settings. A probability that is 0.5 up to rounding error predicts the second class."""
    if not training.response.classes:
        return Predictions(means[:, None])
    is_second_class = build_rounding_tolerance(training.y, family).snap_to_grid(means) >= 0.5
    return replace(build_binary_predictions(means[:, None], is_second_class[:, None]), family=family)


def _convert_solved_folds(
    solver: FoldSolver, training: TrainingSet, family: Family, run: RunContext, folds: Ints
) -> Iterator[SolvedFolds]:
    for solved in solver(run, folds):
        yield replace(solved, predictions=_convert_means(training, family, np.asarray(solved.predictions.means)))
