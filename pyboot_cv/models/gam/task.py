"""The resampling task of a gam. As in R, knots and smoothing parameters are selected again in each fold."""

from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass
from functools import partial

import numpy as np

from pyboot_cv.models.gam.backfitting import fit_additive_model
from pyboot_cv.models.gam.leave_one_out import solve_leave_one_out
from pyboot_cv.models.gam.smoothers import SmoothTerm
from pyboot_cv.models.glm.solvers.problem import FitWarning, GlmProblem, IrlsControl
from pyboot_cv.models.glm.task import GlmTask, build_glm_predictions
from pyboot_cv.protocols.fold_solver import FoldSolver, FoldWarning
from pyboot_cv.protocols.task import FoldModel
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.errors import PybootError


@dataclass(frozen=True, eq=False)
class GamTask(GlmTask):
    """A glm's task that fits each fold by backfitting the smooth ``terms``, with the tolerances in ``control``."""

    terms: Sequence[SmoothTerm]
    control: IrlsControl

    @property
    def fold_solvers(self) -> Sequence[FoldSolver]:
        """The leave-one-out solver. A glm's fold solvers do not apply to smooth terms."""
        return [partial(solve_leave_one_out, self.model, self.terms, self.control)]

    def prepare_fold(self, train_indices: Ints, test_indices: Ints) -> Callable[[], FoldModel]:
        """Build the fold's model matrix, and return the call that fits it."""
        design, rank = self.model.design, len(self.model.solution.qr.kept_columns)
        problem = replace(self.model.problem, x=design.rebuild_matrix(design.fit_state(train_indices)))
        return partial(_refit, problem, self.terms, self.control, train_indices, rank)


def _refit(
    problem: GlmProblem, terms: Sequence[SmoothTerm], control: IrlsControl, train_indices: Ints, expected_rank: int
) -> FoldModel:
    """Fit the rows ``train_indices``, and warn if the rank is below ``expected_rank``, that of the full fit."""
    fold_problem = problem.select_rows(train_indices)
    if not fold_problem.weights.any():
        raise PybootError("All its training rows have weight 0. Drop the rows of weight 0.")
    solution = fit_additive_model(fold_problem, terms, control)
    with np.errstate(all="ignore"):
        means = problem.family.link.inverse(solution.predict_link(problem.x) + problem.offset)
    warnings = solution.list_warnings()
    if len(solution.qr.kept_columns) < expected_rank:
        warnings.append(FoldWarning(FitWarning.RANK_LOSS.value))
    # All rows are predicted once, with the fold's family and dispersion, so that predicting a subset only indexes.
    predictions = replace(build_glm_predictions(fold_problem, solution, len(means)), means=means)
    return FoldModel(predictions.__getitem__, warnings)
