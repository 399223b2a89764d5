"""The base class of the fits that ``lda``, ``qda`` and ``naive_bayes`` return."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.classifier.solution import ClassifierSolution
from pyboot_cv.models.classifier.task import ClassifierTask, build_predictions
from pyboot_cv.models.classifier.training_data import TrainingData
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.protocols.responses import build_response
from pyboot_cv.protocols.task import ResamplingTask
from pyboot_cv.rcompat.printing import Printout
from pyboot_cv.rcompat.random_stream import Seed, use_seed
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import Table, as_frame, as_new_rows


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierFit[Solution: ClassifierSolution](Printout, ABC):
    """A fitted classifier. ``_solver`` fits the same model to another matrix and its class codes."""

    _data: TrainingData
    _solver: Callable[[Floats, Ints], Solution]
    _solution: Solution

    @property
    def formula(self) -> str:
        """The formula, as text."""
        return self._data.frame.formula.text

    @property
    def classes(self) -> list[object]:
        """The labels of the classes that have fitted rows, in R's order."""
        return list(self._data.classes)

    @property
    def counts(self) -> pd.Series:
        """The number of fitted rows in each class."""
        return pd.Series(self._solution.class_counts, self.classes, copy=True)

    @property
    def prior(self) -> pd.Series:
        """The prior probability of each class."""
        return pd.Series(self._solution.prior, self.classes, copy=True)

    @abstractmethod
    def bind_data(self, data: Table) -> ResamplingTask:
        """Return the task that refits this model on parts of ``data``, which must be the fitted data."""

    def _bind_task(self, task_type: type[ClassifierTask[Any]], data: Table, **fields: Any) -> ResamplingTask:
        frame = self._data.frame
        response = build_response(frame, as_frame(data), numbers_are_classes=True)
        return task_type.bind_frame(
            frame, data, response, training=self._data, solver=self._solver, solution=self._solution, **fields
        )

    def build_predictor(self) -> FitPredictor:
        """Describe the fit to a `Procedure` that returns it."""
        response = build_response(self._data.frame, numbers_are_classes=True)

        def predict(newdata: pd.DataFrame) -> Predictions:
            posterior = self._solution.compute_posterior(self._build_matrix(newdata)[0])
            return build_predictions(self._solution, posterior, response)

        return FitPredictor.from_frame(predict, response, self._data.frame)

    def _build_matrix(self, newdata: Table | pd.Series | None) -> tuple[Floats, pd.Index]:
        if newdata is None:
            return self._data.matrix, self._data.frame.index
        rows = as_new_rows(newdata)
        x = self._data.build_new_matrix(rows)
        self._data.validate_finite(x, rows.index)
        return x, rows.index

    def _predict(
        self, solution: ClassifierSolution, newdata: Table | pd.Series | None, type: str, seed: Seed = None
    ) -> pd.Series | pd.DataFrame:
        x, index = self._build_matrix(newdata)
        posterior = solution.compute_posterior(x)
        if type != "class":
            return self._data.label_posterior(posterior, index)
        with use_seed(seed):
            return self._data.label_classes(solution.select_classes(posterior), index)
