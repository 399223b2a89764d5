"""From the held-out predictions of all resamples to caret's tables."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.cross_validation.held_out import HeldOutPredictions
from pyboot_cv.rcompat.summation import compute_mean
from pyboot_cv.tuning.train.control import TrainControl
from pyboot_cv.tuning.train.metrics import build_prediction_table
from pyboot_cv.tuning.train.resamples import Resamples
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_truncated_list, warn


@dataclass(frozen=True, eq=False)
class MetricTable:
    """Each metric's values, of shape (resamples, settings). Pooled predictions count as one resample."""

    values: dict[str, Floats]
    is_pooled: bool

    @cached_property
    def means(self) -> dict[str, Floats]:
        """Each setting's mean over the resamples in which the metric is defined."""
        # R's rounding of a mean decides whether two accuracies tie.
        return {
            name: np.array([compute_mean(column) if len(column) else np.nan for column in _drop_missing(values)])
            for name, values in self.values.items()
        }

    @cached_property
    def deviations(self) -> dict[str, Floats]:
        """Each setting's standard deviation over those resamples."""
        return {
            name: np.array([column.std(ddof=1) if len(column) > 1 else np.nan for column in _drop_missing(values)])
            for name, values in self.values.items()
        }

    def build_results(self, grid: pd.DataFrame) -> pd.DataFrame:
        """Return caret's ``results``: the grid, the mean of each metric, and its standard deviation."""
        deviations = {} if self.is_pooled else {f"{name}SD": values for name, values in self.deviations.items()}
        return pd.concat([grid, pd.DataFrame(self.means | deviations)], axis=1)

    def build_resample_table(self, setting_index: int, names: list[str]) -> pd.DataFrame | None:
        """Return caret's ``resample``: one setting's metrics in each resample."""
        if self.is_pooled:
            return None
        columns = {name: values[:, setting_index] for name, values in self.values.items()}
        return pd.DataFrame({**columns, "Resample": names})


def _drop_missing(values: Floats) -> list[Floats]:
    return [column[~np.isnan(column)] for column in values.T]


@dataclass(frozen=True, eq=False)
class ResamplePredictions:
    """The held-out predictions of all resamples, in order. Resample i has the rows ``bounds[i]:bounds[i + 1]``."""

    response: Response
    predictions: Predictions
    row_indices: Ints
    bounds: Ints
    names: list[str]

    @classmethod
    def merge_repeats(
        cls, repeats: list[HeldOutPredictions], resamples: Resamples, response: Response, control: TrainControl
    ) -> ResamplePredictions:
        """Reorder the engine's predictions by resample, and drop probabilities that ``control`` does not need."""
        parts = [
            repeat.predictions[
                np.concatenate([repeat.splits.get_prediction_indices(fold) for fold in repeat.splits.fold_order])
            ]
            for repeat in repeats
        ]
        predictions = Predictions.concatenate(parts)
        needs_probabilities = control.summary_function.needs_probabilities or control.class_probs
        if not needs_probabilities:
            predictions = replace(predictions, probabilities=None)
        elif response.classes and predictions.probabilities is None:
            raise PybootError(
                "method predicts labels only, but tr_control requires class probabilities. "
                "Return a fit, or a classifier that has predict_proba."
            )
        test_sets = [splits.get_test_indices(fold) for splits, fold in resamples.list_folds()]
        row_indices, bounds = np.concatenate(test_sets), np.cumsum([0, *map(len, test_sets)])
        return cls(response[row_indices], predictions, row_indices, bounds, resamples.names)

    def compute_metrics(self, control: TrainControl) -> MetricTable:
        """Score each resample or, for ``"LOOCV"``, all predictions together."""
        is_pooled = control.method == "LOOCV"
        parts = [slice(None)] if is_pooled else list(map(slice, self.bounds[:-1], self.bounds[1:], strict=True))
        metrics = [control.summary_function.compute(self.response[part], self.predictions[part]) for part in parts]
        if any(entry.keys() != metrics[0].keys() for entry in metrics):
            raise PybootError("summary_function returned different metric names in different resamples.")
        values = {name: np.array([entry[name] for entry in metrics]) for name in metrics[0]}
        if undefined := [name for name, array in values.items() if np.isnan(array).any()]:
            warn(
                f"{format_truncated_list(undefined)} is undefined in some resamples, "
                f"as when their observed or predicted values are "
                "constant. As in caret, the results average over the other resamples."
            )
        return MetricTable(values, is_pooled)

    def build_table(self, grid: pd.DataFrame, data_indices: Ints | None) -> pd.DataFrame:
        """Return caret's ``pred`` for the rows of ``grid``. ``data_indices`` locate the model's rows in the data."""
        row_indices = self.row_indices if data_indices is None else data_indices[self.row_indices]
        tables = [
            build_prediction_table(self.response, self.predictions.select_candidate(index)).assign(rowIndex=row_indices)
            for index in grid.index
        ]
        parameters = grid.loc[grid.index.repeat(len(row_indices))].reset_index(drop=True)
        table = pd.concat([pd.concat(tables, ignore_index=True), parameters], axis=1)
        return table.assign(Resample=np.tile(np.repeat(self.names, np.diff(self.bounds)), len(grid)))
