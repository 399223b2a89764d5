"""The result of `train`."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np
import pandas as pd
lazy import cloudpickle
lazy from matplotlib.axes import Axes

from pyboot_cv.adapters.procedures.classes import align_classes
from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.protocols.formula_task import FormulaTask
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.protocols.task import FoldModel
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.printing import Printout
from pyboot_cv.rcompat.random_stream import Seed, use_seed
from pyboot_cv.tuning.train.plots import plot_tuning_results
from pyboot_cv.tuning.train.printing import format_tuned_model
from pyboot_cv.tuning.train.tuner import TrainSpecification, TunedModel, tune_model
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.data_frames import Table, as_frame, as_new_rows
from pyboot_cv.utils.errors import PybootError, format_truncated_list
from pyboot_cv.utils.validation import validate_call


class TrainFit(Printout):
    """A model that `train` has tuned. It prints as caret's does.

    Attributes
    ----------
    results : DataFrame
        A row for each row of the grid: its parameters, each metric's mean, and its standard deviation over resamples.
    resample : DataFrame or None
        The selected model's metrics in each resample. None for ``"LOOCV"``, which pools its predictions.
    best_tune : dict
        The selected parameters.
    final_model : object
        The fit of all rows at ``best_tune``. Its predictors are the preprocessed columns of the model matrix.
    pred : DataFrame or None
        The held-out predictions, under ``save_predictions``. ``rowIndex`` counts the data's rows from 0.
    metric : str or None
        The metric that selected ``best_tune``.

    Examples
    --------
    >>> from pyboot_cv import load_dataset, train, train_control
    >>> fit = train("mpg ~ wt", load_dataset("mtcars"), "lm", tr_control=train_control("cv", 5), seed=1)
    >>> fit.resample["RMSE"].round(2).tolist()
    [3.83, 2.16, 4.12, 2.83, 2.28]
    """

    def __init__(self, model: TunedModel) -> None:
        self._model = model

    def __getstate__(self) -> bytes:
        # The final fit holds closures, and perhaps a user's lambda, which plain pickle rejects.
        return cloudpickle.dumps(self._model)

    def __setstate__(self, state: bytes) -> None:
        self._model = cloudpickle.loads(state)

    def __str__(self) -> str:
        return format_tuned_model(self._model)

    @property
    def _grid(self) -> pd.DataFrame:
        settings = self._model.search.settings
        return pd.DataFrame(settings, pd.RangeIndex(len(settings)))

    @property
    def results(self) -> pd.DataFrame:
        """Each setting's parameters and metrics."""
        evaluation = self._model.evaluation
        return evaluation.metrics.build_results(self._grid) if evaluation else self._grid.iloc[:0]

    @property
    def resample(self) -> pd.DataFrame | None:
        """The selected setting's metrics in each resample."""
        evaluation = self._model.evaluation
        if evaluation is None:
            return None
        return evaluation.metrics.build_resample_table(evaluation.best_index, evaluation.resample_names)

    @property
    def best_tune(self) -> dict[str, Any]:
        """The selected parameters."""
        return dict(self._model.search.settings[self._model.best_index])

    @property
    def metric(self) -> str | None:
        """The name of the metric that selected them."""
        return self._model.evaluation.metric if self._model.evaluation else None

    @cached_property
    def final_model(self) -> Any:
        """The fit of all rows at the selected parameters."""
        return self._model.final_fit.build_model()

    @property
    def pred(self) -> pd.DataFrame | None:
        """The saved held-out predictions."""
        model = self._model
        if model.evaluation is None or model.evaluation.predictions is None:
            return None
        saves_all = model.specification.control.save_predictions == "all"
        grid = self._grid if saves_all else self._grid.iloc[[model.best_index]]
        return model.evaluation.predictions.build_table(grid, model.frame.rows)

    def summary(self) -> Any:
        """Return the summary of ``final_model``, as caret does.

        Returns
        -------
        object
            The result of ``final_model.summary()``, or ``final_model`` itself if it has no such method.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, train
        >>> train("mpg ~ wt", load_dataset("mtcars"), "lm", seed=1).summary().coefficients["Estimate"].round(2).tolist()
        [37.29, -5.34]
        """
        return self.final_model.summary() if hasattr(self.final_model, "summary") else self.final_model

    @validate_call(not_ported="na_action")
    def predict(
        self, newdata: Table | None = None, type: str = "raw", *, seed: Seed = None
    ) -> pd.Series | pd.DataFrame:
        """Predict with the final model, after the preprocessing of its training rows.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to predict, by default the fitted ones. A built-in method predicts NaN for an incomplete row.
        type : {"raw", "prob"}
            Numbers or classes, or the probability of each class.
        seed : int, optional
            The seed of the draws that break ties between classes.

        Returns
        -------
        Series or DataFrame
            A DataFrame, with a column for each class, if ``type`` is ``"prob"``.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, train
        >>> fit = train("Direction ~ Lag2", load_dataset("Weekly"), "glm", seed=1)
        >>> fit.predict({"Lag2": [-5, 5]}).tolist()
        ['Down', 'Up']
        """
        model, response = self._model, self._model.search.rows.response
        returns_probabilities = match_choice("type", type, ("raw", "prob")) == "prob"
        if returns_probabilities and not response.classes:
            raise PybootError(f"type='prob' applies to classification, but {response.name} is numeric.")
        x, index = model.search.rows.x, model.frame.index
        if newdata is not None:
            new_rows = as_new_rows(newdata)
            x, index = model.build_inputs(new_rows), new_rows.index
        complete_indices = _find_complete_indices(x, index)
        with use_seed(seed):
            # Predicting a fitted row gives the result its columns and types if no row is complete.
            inputs = x.take(complete_indices, axis=0) if len(complete_indices) else model.search.rows.x[:1]
            predictions = model.predict(inputs)[: len(complete_indices)]
        classes = list(response.classes)
        if not returns_probabilities:
            values = pd.Categorical.from_codes(predictions.labels, classes) if classes else predictions.means
            result = pd.Series(values, complete_indices)
        elif predictions.probabilities is None:
            raise PybootError("method predicts labels only, so type='prob' is unavailable. Return a fit from it.")
        else:
            result = pd.DataFrame(predictions.probabilities, complete_indices, classes)
        return result.reindex(range(len(index))).set_axis(index)

    @validate_call()
    def plot(self, metric: str | None = None, ax: Axes | None = None) -> Axes:
        """Plot a metric against the tuning parameter with the most values, with a line for each value of the others.

        Parameters
        ----------
        metric : str, optional
            By default, the metric that selected the model.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> from pyboot_cv import load_dataset, train
        >>> train("mpg ~ wt", load_dataset("mtcars"), "knn", seed=1).plot().get_ylabel()
        'RMSE (Bootstrap)'
        """
        return plot_tuning_results(self._model, metric, ax)

    def bind_data(self, data: Table) -> NestedTrainTask:
        """Bind the fit to its data for cross-validation. This is the model protocol; users need not call it."""
        model = self._model
        if model.specification.control.index is not None:
            raise PybootError(
                "The model was tuned on the fixed resamples of index, which do not apply to a fold's training rows. "
                "Use a Procedure that builds index from its rows."
            )
        data = as_frame(data)
        fitted_rows = model.frame.locate_rows(data)
        table = data if fitted_rows is None else data.take(fitted_rows)
        response = model.search.rows.response
        return NestedTrainTask.bind_frame(model.frame, data, response, specification=model.specification, table=table)

    def build_predictor(self) -> FitPredictor:
        """Describe the fit to a `Procedure`. This is the model protocol; users need not call it."""
        model = self._model
        return FitPredictor.from_frame(
            lambda new_rows: _predict_labeled(model, new_rows), model.search.rows.response, model.frame
        )


def _find_complete_indices(x: Any, index: pd.Index) -> Ints:
    """Return the rows of a matrix that have no NaN. A user's function gets all rows of its DataFrame."""
    if isinstance(x, pd.DataFrame):
        return np.arange(len(x))
    if (is_infinite := np.isinf(x).any(axis=1)).any():
        raise PybootError(
            f"newdata has an infinite predictor in the rows {format_truncated_list(index[is_infinite])}. Remove them."
        )
    return np.flatnonzero(~np.isnan(x).any(axis=1))


def _predict_labeled(model: TunedModel, new_rows: pd.DataFrame) -> Predictions:
    """Predict complete rows, with the response's labels in place of class codes."""
    x, response = model.build_inputs(new_rows), model.search.rows.response
    if len(_find_complete_indices(x, new_rows.index)) < len(x):
        raise PybootError("Some held-out rows have missing predictors. Drop the incomplete rows from the data.")
    predictions = model.predict(x)
    return (
        predictions
        if predictions.labels is None
        else replace(predictions, labels=response.decode_labels(predictions.labels))
    )


@dataclass(frozen=True, eq=False)
class NestedTrainTask(FormulaTask):
    """Runs `train` again on each fold's training rows of ``table``."""

    specification: TrainSpecification
    table: pd.DataFrame

    @property
    @override
    def user_code(self) -> tuple[Any, ...]:
        method = self.specification.method
        return (method,) if callable(method) else ()

    @override
    def fit_fold(self, train_indices: Ints) -> FoldModel:
        with Workers(n_jobs=1, progress=False) as workers:
            model = tune_model(self.specification, self.table.take(train_indices), workers)
        classes = model.search.rows.response.classes

        def predict_rows(indices: Ints) -> Predictions:
            predictions = _predict_labeled(model, self.table.take(indices))
            if predictions.labels is None:
                return predictions
            return align_classes(self.response, classes, predictions.labels, predictions.probabilities)

        return FoldModel(predict_rows)
