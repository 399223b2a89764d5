"""A classifier as a resampling task."""

from collections.abc import Callable
from dataclasses import dataclass

from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.models.classifier.solution import ClassifierSolution
from pyboot_cv.models.classifier.training_data import TrainingData
from pyboot_cv.protocols.formula_task import FormulaTask
from pyboot_cv.protocols.task import FoldModel
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_count


def build_predictions(solution: ClassifierSolution, posterior: Floats, response: Response) -> Predictions:
    """Return the posterior with its most probable classes, labelled as in ``response``."""
    codes = solution.select_classes(posterior)
    if incomplete_count := int((codes < 0).sum()):
        raise PybootError(
            f"The classifier has no prediction for {format_count(incomplete_count, 'row')} with a missing predictor. "
            "Remove incomplete rows from the data with dropna()."
        )
    return Predictions.from_probabilities(posterior, response.decode_labels(codes))


@dataclass(frozen=True, eq=False)
class ClassifierTask[Solution: ClassifierSolution](FormulaTask):
    """``solver`` fits a matrix and its class codes. ``solution`` is its result on all rows of ``training``."""

    training: TrainingData
    solver: Callable[[Floats, Ints], Solution]
    solution: Solution

    def fit_fold(self, train_indices: Ints) -> FoldModel:
        """Fit the classifier to the rows ``train_indices``."""
        # Taking from the transpose keeps each column contiguous, which the solvers' reductions need for speed.
        columns = self.training.build_fold_matrix(train_indices).T
        solution = self.solver(columns.take(train_indices, axis=1).T, self.training.codes[train_indices])

        def predict_rows(indices: Ints) -> Predictions:
            posterior = solution.compute_posterior(columns.take(indices, axis=1).T)
            return build_predictions(solution, posterior, self.response)

        return FoldModel(predict_rows)
