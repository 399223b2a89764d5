"""What the engine requires of a model: fit to the training rows, then predict the test rows.

A model's ``bind_data`` returns a `ResamplingTask`. The engine calls its ``fit_fold`` once for each split, and the
resulting `FoldModel` predicts the held-out rows. All indices count the model's rows from 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from pyboot_cv import costs
from pyboot_cv.costs.cost import Cost
from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.protocols.fold_solver import FoldSolver, FoldWarning
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.protocols.splits import Splits
from pyboot_cv.rcompat.random_stream import fork_rng_state
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.errors import prefix_error_message

# This many batches of folds keep the progress bar moving and the workers evenly loaded.
_BATCH_COUNT = 200


class FoldModel(NamedTuple):
    """A model fitted to one fold's training rows. ``predict_rows`` takes row indices."""

    predict_rows: Callable[[Ints], Predictions]
    warnings: Sequence[FoldWarning] = ()
    coefficients: pd.Series | None = None


@dataclass(frozen=True, eq=False)
class ResamplingTask(ABC):
    """A model bound to a data set. A subclass implements `fit_fold`; every other member has a default.

    Attributes
    ----------
    response : Response
        The observed values of the model's rows.
    row_selection : RowSelection
        The indices of those rows in the user's data.
    formula : str
        The model's name in printouts.
    candidates : pandas.Index or None
        The values of a tuning parameter, such as lambda. Predictions then have a trailing axis of that length.
    """

    response: Response
    row_selection: RowSelection
    formula: str
    candidates: pd.Index | None = field(default=None, kw_only=True)

    # Whether fitting or predicting can draw random numbers. If not, a seed with user-defined folds is an error.
    may_draw: ClassVar[bool] = True
    # Whether a fold's model can be scored on its own training rows, as cv.glm's adjusted value requires.
    supports_adjustment: ClassVar[bool] = True

    @abstractmethod
    def fit_fold(self, train_indices: Ints) -> FoldModel:
        """Fit the model to these rows, which may repeat."""

    def prepare_fold(self, train_indices: Ints, test_indices: Ints) -> Callable[[], FoldModel]:
        """Return `fit_fold` as a picklable call. Override this if part of it must run in the calling process."""
        return partial(self.fit_fold, train_indices)

    def prepare_split(self, splits: Splits, fold: int) -> Callable[[], FoldModel]:
        """Return `prepare_fold` of one split. Override this if a fit depends on which split it is, as a seed does."""
        return self.prepare_fold(splits.get_train_indices(fold), splits.get_test_indices(fold))

    def validate_splits(self, splits: Splits) -> None:  # noqa: B027
        """Raise, before any fold is fitted, if a split's held-out rows cannot be predicted."""

    def inspect_predictions(self, response: Response, predictions: Predictions) -> None:  # noqa: B027
        """Warn about one repeat's held-out predictions."""

    def get_batch_size(self, fold_count: int) -> int:
        """Return the number of folds to send to a worker at a time."""
        return 1 + fold_count // _BATCH_COUNT

    @property
    def fold_solvers(self) -> Sequence[FoldSolver]:
        """Faster routes than `fit_fold`, in the order in which the engine tries them."""
        return ()

    @property
    def user_code(self) -> tuple[Any, ...]:
        """The user's functions or estimators that a fold calls. They may be stateful, or draw from numpy."""
        return ()

    @cached_property
    def fitted(self) -> Predictions:
        """The predictions of the model fitted to all rows. R makes none, so their draws do not advance the stream."""
        indices = np.arange(len(self.response.weights))
        with fork_rng_state(), prefix_error_message("On all rows"):
            return self.prepare_fold(indices, indices)().predict_rows(indices)

    @property
    def default_cost(self) -> Cost:
        """The cost of `cross_validate` if the user passes none."""
        return costs.misclassification if self.response.classes else costs.mse


class SupportsResampling(Protocol):
    """A model that `cv_glm`, `cross_validate`, `validation_set` and `compare` accept."""

    def bind_data(self, data: Any) -> ResamplingTask:
        """Bind the model to ``data``, or raise if it was fitted to other data."""
