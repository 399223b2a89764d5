"""The inputs of a cost: a response, and a model's predictions of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pyboot_cv.families import Family
from pyboot_cv.utils.arrays import Floats, Ints


class _RowIndexable:
    """A dataclass whose arrays have one entry per row, and are indexed together."""

    def __getitem__(self, rows: Ints | slice) -> Self:
        arrays = {name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return type(self)(**vars(self) | arrays)


@dataclass(frozen=True, eq=False)
class Response(_RowIndexable):
    """The observed values.

    ``y`` holds numbers: 0 and 1 for two classes, and None for more classes than two, unless they are numbers.
    ``codes`` are indices into ``classes``, the labels in the user's data. Of two classes, the second is the event.
    ``weights`` are the prior weights, which include a two-column response's ``trials``.
    ``event`` describes the second of two classes in printouts.
    """

    name: str
    y: Floats | None
    weights: Floats
    classes: tuple[Any, ...] = ()
    codes: Ints | None = None
    trials: Floats | None = None
    event: str | None = None

    @property
    def labels(self) -> np.ndarray | None:
        """Each row's class label, or None if the response has no classes."""
        return None if self.codes is None else self.decode_labels(self.codes)

    def decode_labels(self, codes: Ints) -> np.ndarray:
        """Return the labels of the class indices ``codes``."""
        return np.array(self.classes, object if isinstance(self.classes[0], str) else None)[codes]


@dataclass(frozen=True, eq=False)
class Predictions(_RowIndexable):
    """A model's predictions for a set of rows. Fields that the model does not provide are None.

    If the task has candidates, ``means``, ``labels`` and ``probabilities`` each have a trailing axis for them.

    Attributes
    ----------
    means : ndarray of shape (rows,)
        Expected values. For two classes, the probability of the second.
    labels : ndarray of shape (rows,)
        Predicted classes, as in ``Response.classes``.
    probabilities : ndarray of shape (rows, classes)
        Class probabilities, in the order of ``Response.classes``.
    scores : ndarray of shape (rows,)
        For two classes without probabilities, values that increase with the second one's probability.
    family : Family
        The distribution of which ``means`` are the means.
    theta, dispersion : ndarray of shape (rows,)
        That distribution's parameter, as estimated by the fold that predicts the row.
    weights : ndarray of shape (rows,)
        Prior weights that ``Response.weights`` lacks. NaN where they cannot be computed.
    """

    means: Floats | None = None
    labels: np.ndarray | None = None
    probabilities: Floats | None = None
    scores: Floats | None = None
    family: Family | None = None
    theta: Floats | None = None
    dispersion: Floats | None = None
    weights: Floats | None = None

    @classmethod
    def from_probabilities(cls, probabilities: Floats, labels: np.ndarray | None) -> Self:
        """Build a classifier's predictions. For two classes this also sets ``means``."""
        return cls(probabilities[:, 1] if probabilities.shape[1] == 2 else None, labels, probabilities)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the parts row after row, keeping the fields that all of them have."""
        first = parts[0]
        if len(parts) == 1:
            return first
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in vars(first)
            if all(isinstance(getattr(part, name), np.ndarray) for part in parts)
        }
        # Folds that estimate theta differ in theta alone, which is kept row by row.
        is_one_family = "theta" in arrays or all(part.family == first.family for part in parts)
        return cls(family=first.family if is_one_family else None, **arrays)

    def select_candidate(self, index: int) -> Self:
        """Return one candidate's predictions."""
        arrays = {"means": self.means, "labels": self.labels, "probabilities": self.probabilities}
        selected: dict[str, Any] = {name: values[..., index] for name, values in arrays.items() if values is not None}
        return type(self)(**vars(self) | selected)

    def resolve_types(self, response: Response) -> tuple[Response, Predictions]:
        """Return the pair to score. A subclass for the untyped output of a user's function overrides this."""
        return response, self


@dataclass(frozen=True, eq=False)
class CostInputs(_RowIndexable):
    """Observed and predicted values, converted to the types that one cost takes."""

    y: np.ndarray
    yhat: np.ndarray
    weights: Floats
    family: Family | None = None
    theta: Floats | None = None
    dispersion: Floats | None = None
    trials: Floats | None = None
    are_labels: bool = False

    @property
    def distribution(self) -> Family:
        """The family, at the estimated theta if there is one."""
        assert self.family is not None
        return self.family if self.theta is None else self.family.with_theta(self.theta)
