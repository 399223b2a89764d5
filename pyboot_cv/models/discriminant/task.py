"""The resampling task of lda and qda, with leave-one-out in closed form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pyboot_cv.models.classifier.solution import apply_bayes_rule
from pyboot_cv.models.classifier.task import ClassifierTask, build_predictions
from pyboot_cv.models.discriminant.solvers import LdaSolution, QdaSolution
from pyboot_cv.protocols.fold_solver import FoldSolver, RunContext, SolvedFolds
from pyboot_cv.utils.arrays import Ints


@dataclass(frozen=True, eq=False)
class DiscriminantTask(ClassifierTask[LdaSolution | QdaSolution]):
    """Unless the user gave a prior, each fold estimates it from its own training rows."""

    has_fixed_prior: bool

    @property
    def fold_solvers(self) -> Sequence[FoldSolver]:
        """The closed form for leave-one-out."""
        return [self._solve_leave_one_out]

    def _solve_leave_one_out(self, run: RunContext, folds: Ints) -> Iterator[SolvedFolds]:
        """Downdate the full fit. Rows that leave a class empty or a covariance singular are left to the refit."""
        if not run.splits.is_leave_one_out or run.adjust or self.frame.design.stateful_indices:
            return
        solution, codes = self.solution, self.training.codes
        class_weights = solution.prior
        if not self.has_fixed_prior:
            class_weights = solution.class_counts - np.eye(len(solution.prior))[codes]
        posterior = apply_bayes_rule(solution.compute_loo_log_likelihoods(self.training.matrix, codes), class_weights)
        rows = run.splits.sort_folds(folds[~np.isnan(posterior[folds, 0])])
        if len(rows):
            yield SolvedFolds("downdate", rows, rows, build_predictions(solution, posterior[rows], self.response))
