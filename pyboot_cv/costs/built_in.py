"""The two types of built-in cost: a function of all rows, and a mean of one loss per row."""

import math
import sys
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from pyboot_cv.costs.cost import Cost
from pyboot_cv.costs.direct_call import convert_arguments
from pyboot_cv.costs.predictions import CostInputs
from pyboot_cv.costs.terms import InputConverter
from pyboot_cv.families import Family, as_family
from pyboot_cv.utils.arrays import Floats, compute_weighted_mean
from pyboot_cv.utils.errors import PybootError


@dataclass(eq=False, repr=False)
class BuiltInCost(Cost):
    """A cost with the name and docstring of ``function``, which takes the `CostInputs` that ``converter`` builds."""

    function: Callable[[CostInputs], Any]
    converter: InputConverter
    r_code: str | None = None
    smooth: bool = False
    higher_is_better: bool | None = False
    weighted: bool = False
    non_finite_hint: str | None = None
    ranks_rows: bool = False
    labels = pooled = runs_user_code = False

    def __post_init__(self) -> None:
        self.__name__, self.__doc__ = self.function.__name__, self.function.__doc__
        self.__module__ = self.function.__module__

    def __reduce__(self) -> str | tuple[Any, ...]:
        original = getattr(sys.modules[self.__module__], self.name)
        return self.name if self is original else (original.copy_with_options, (self.pooled, self.higher_is_better))

    def __repr__(self) -> str:
        return f"costs.{self.name}"

    @property
    @override
    def pooled_call_text(self) -> str:
        return f"Cost({self!r}, pooled=True)"

    def __call__(
        self,
        y: ArrayLike,
        yhat: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        family: Family | str | None = None,
        dispersion: float | None = None,
    ) -> float:
        """Compute the cost of predictions ``yhat`` of ``y``."""
        if weights is not None and not self.weighted:
            raise PybootError(f"{self.name} takes no weights. Write the weighted cost as a user-defined function.")
        if (arguments := convert_arguments(y, yhat, weights)) is None:
            return math.nan
        response, predictions = arguments
        predictions = replace(
            predictions,
            family=None if family is None else as_family(family),
            dispersion=None if dispersion is None else np.full(len(response.weights), dispersion),
        )
        return self.evaluate(self.build_inputs(response, predictions))

    @override
    def evaluate(self, inputs: CostInputs) -> float:
        return float(self.function(inputs))

    @override
    def bind_response(self, inputs: CostInputs) -> Callable[[np.ndarray], float]:
        return lambda yhat: self.evaluate(replace(inputs, yhat=yhat))


@dataclass(eq=False, repr=False)
class RowMeanCost(BuiltInCost):
    """The mean of one loss per row, so that many folds can be scored at once. ``function`` computes the losses.

    Attributes
    ----------
    is_squared_error : bool
        Whether the loss is the squared error, for which least squares has closed forms.
    get_branch : callable or None
        Labels the smooth piece of the loss that each prediction is in. If the cost is not ``smooth``, the loss is
        constant on each piece.
    finalize : callable or None
        Applied to the mean of the losses.
    get_weights : callable
        Returns each row's weight in the mean, if the cost is ``weighted``.
    describe_mismatch : callable
        Adds a reason to `describe_incomparability`.
    """

    smooth: bool = True
    is_squared_error: bool = False
    get_branch: Callable[[CostInputs], Any] | None = None
    finalize: Callable[[Any], Any] | None = None
    get_weights: Callable[[CostInputs], Floats] = lambda inputs: inputs.weights
    describe_mismatch: Callable[[CostInputs, CostInputs], str | None] = lambda first, second: None

    def compute_losses(self, inputs: CostInputs) -> Floats:
        """Return each row's loss. ``yhat``, ``theta`` and ``dispersion`` may have a leading axis of folds."""
        return self.function(inputs)

    @override
    def evaluate(self, inputs: CostInputs) -> float:
        with np.errstate(all="ignore"):
            mean = compute_weighted_mean(self.compute_losses(inputs), self.get_row_weights(inputs))
        return float(mean if self.finalize is None else self.finalize(mean))

    @override
    def get_row_weights(self, inputs: CostInputs) -> Floats | None:
        return self.get_weights(inputs) if self.weighted else None

    @override
    def compute_row_costs(self, inputs: CostInputs) -> Floats | None:
        with np.errstate(all="ignore"):
            return self.compute_losses(inputs) if self.is_mean_of_rows() else None

    @override
    def is_mean_of_rows(self) -> bool:
        return self.finalize is None

    @override
    def describe_incomparability(self, first: CostInputs, second: CostInputs) -> str | None:
        return super().describe_incomparability(first, second) or self.describe_mismatch(first, second)


def define_cost(converter: InputConverter, **properties: Any) -> Callable[[Callable[[CostInputs], float]], BuiltInCost]:
    """Return a decorator that makes a cost from a function of all rows."""
    return lambda function: BuiltInCost(function, converter, **properties)


def define_row_mean_cost(
    converter: InputConverter, **properties: Any
) -> Callable[[Callable[[CostInputs], Floats]], RowMeanCost]:
    """Return a decorator that makes a cost from a function that returns each row's loss."""
    return lambda function: RowMeanCost(function, converter, **properties)
