"""Loess on the model protocol. R predicts NA outside the training rows' range, so a fold extrapolates there."""

from dataclasses import dataclass
from functools import cached_property

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.loess.surface import LoessSurface
from pyboot_cv.protocols.fold_solver import FoldWarning
from pyboot_cv.protocols.formula_task import FormulaTask
from pyboot_cv.protocols.task import FoldModel
from pyboot_cv.utils.arrays import Ints


@dataclass(frozen=True, eq=False)
class LoessTask(FormulaTask):
    """A loess fit bound to its data. ``surface`` is the fit to all rows."""

    surface: LoessSurface

    may_draw = False

    def fit_fold(self, train_indices: Ints) -> FoldModel:
        """Fit the surface to these rows."""
        x, full = self.build_fold_matrix(train_indices)[:, self.frame.design.intercept :], self.surface
        fold = LoessSurface(x[train_indices], full.y[train_indices], full.weights[train_indices], full.settings)
        warnings = [FoldWarning(text, differs_from_r=True) for text in fold.smoother.list_warnings()]
        return FoldModel(lambda indices: Predictions(fold.extrapolate(x[indices])), warnings)

    @cached_property
    def fitted(self) -> Predictions:
        """The fitted values of all rows."""
        return Predictions(self.surface.fitted_values)
