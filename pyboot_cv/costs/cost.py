"""The `Cost` class: a function of observed and predicted values, and the inputs that it requires."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Self, override

import numpy as np

from pyboot_cv.costs import terms
from pyboot_cv.costs.predictions import CostInputs, Predictions, Response
from pyboot_cv.costs.terms import InputConverter, format_cost_reference
from pyboot_cv.costs.trace import Trace
from pyboot_cv.costs.tracing import trace_cost
from pyboot_cv.families.family import is_binary
from pyboot_cv.utils.arrays import Floats, make_read_only_view
from pyboot_cv.utils.errors import PybootError, format_value
from pyboot_cv.utils.validation import validate_call

CostFunction = Callable[..., Any]

# With fewer rows, calling the cost on each is faster than tracing it.
_MIN_TRACED_ROWS = 200


class Cost:
    """A user-defined cost function, with a declaration of the inputs that it takes.

    It is evaluated on each fold, and the folds are weighted by their sizes. In leave-one-out it is evaluated once, on
    all held-out predictions.

    Parameters
    ----------
    function : callable
        A function of ``(y, yhat)``, two read-only arrays, that returns one number. For two classes, y is 0 or 1 and
        yhat is the event's probability.
    higher_is_better : bool, optional
        The direction of improvement. By default `compare` infers it, by scoring perfect and distorted predictions.
    weighted : bool, default False
        Whether the function takes the prior weights, as scikit-learn's ``sample_weight`` or else as a third argument.
        Each fold is then weighted by its total prior weight.
    labels : bool, default False
        Whether the function takes both y and yhat as class labels.
    pooled : bool, default False
        Whether to score all held-out predictions at once, for any type of split.

    Attributes
    ----------
    name : str
        The function's name, which results and messages show.
    function, higher_is_better, weighted, labels, pooled
        The parameters.

    Examples
    --------
    >>> import numpy as np
    >>> from pyboot_cv import cross_validate, lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> correlation = Cost(lambda y, yhat: np.corrcoef(y, yhat)[0, 1])
    >>> round(cross_validate(auto, lm("mpg ~ weight", auto), K=None, cost=correlation).error, 4)
    0.8305
    """

    # Whether the cost is continuous, so that rounding errors in the predictions cannot change its value.
    smooth = False
    # User code may be stateful, or draw random numbers.
    runs_user_code = True
    # A cost that ranks rows is biased when each row is predicted by a different fit.
    ranks_rows = False
    # The R expression that computes the cost, where one is known.
    r_code: str | None = None
    # The likely cause of an infinite value, and its fix.
    non_finite_hint: str | None = None
    # Set only on the copy of a user-defined cost that one run's fold solvers use.
    trace: Trace | None = None

    @validate_call()
    def __init__(
        self,
        function: CostFunction,
        *,
        higher_is_better: bool | None = None,
        weighted: bool = False,
        labels: bool = False,
        pooled: bool = False,
    ) -> None:
        if not callable(function):
            example = function if isinstance(function, str) and function.isidentifier() else "mse"
            raise PybootError(
                f"cost must be a function of (y, yhat), such as costs.{example}, but it is {format_value(function)}."
            )
        flags = {"higher_is_better": higher_is_better, "weighted": weighted, "labels": labels, "pooled": pooled}
        for name, flag in flags.items():
            if flag not in (None, True, False):
                raise PybootError(f"{name} must be True or False, but it is {format_value(flag)}.")
        names = ["y", "yhat", "weights"] if weighted else ["y", "yhat"]
        self._weights_by_name = weighted and (_has_sample_weight(function) or not _accepts_arguments(function, *names))
        if not (
            _accepts_arguments(function, *names)
            or (weighted and _accepts_arguments(function, "y", "yhat", sample_weight=None))
        ):
            raise PybootError(
                f"The cost must be callable as f({', '.join(names)}). Cost(f, weighted=True) is for one that takes "
                "the weights too. From scikit-learn, pass a metric such as r2_score, not a scorer."
            )
        self.function, self.higher_is_better = function, higher_is_better
        self.weighted, self.labels, self.pooled = weighted, labels, pooled
        self.converter: InputConverter = terms.convert_to_labels if labels else terms.convert_to_means
        self.__name__: str = getattr(function, "__name__", type(function).__name__)

    @property
    def name(self) -> str:
        """The name in results and messages."""
        return self.__name__

    @property
    def user_code(self) -> tuple[Any, ...]:
        """The user-defined function, or an empty tuple for a built-in cost."""
        return (self.function,) if self.runs_user_code else ()

    @property
    def pooled_call_text(self) -> str:
        """The call that pools this cost, for messages."""
        return f"Cost({format_cost_reference(self.name)}, pooled=True)"

    def __call__(self, *arguments: Any, **keywords: Any) -> float:
        """Call ``function``."""
        return self.function(*arguments, **keywords)

    def __repr__(self) -> str:
        return f"Cost({self.name})"

    def copy_with_options(self, pooled: bool, higher_is_better: bool | None) -> Self:
        """Return a copy with these options. A false ``pooled`` or a ``higher_is_better`` of None changes nothing."""
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self), pooled=self.pooled or pooled)
        duplicate.higher_is_better = self.higher_is_better if higher_is_better is None else higher_is_better
        return duplicate

    def build_inputs(self, response: Response, predictions: Predictions) -> CostInputs:
        """Convert the response and the predictions to the types that the cost takes."""
        return self.converter(self.name, response, predictions)

    def evaluate(self, inputs: CostInputs) -> float:
        """Return the cost of the rows in ``inputs``."""
        try:
            return self.bind_response(inputs)(inputs.yhat)
        except ValueError as error:
            if not inputs.are_labels and is_binary(inputs.y).all():
                error.add_note(
                    f"The cost got probabilities. For labels, pass Cost({format_cost_reference(self.name)}, "
                    f"labels=True)."
                )
            raise

    def bind_response(self, inputs: CostInputs) -> Callable[[np.ndarray], float]:
        """Return the cost of these rows as a function of their predictions, for scoring many models."""
        y, function = make_read_only_view(inputs.y), self._bind_weights(inputs.weights)
        return lambda yhat: self._validate_scalar(function(y, make_read_only_view(yhat)))

    def build_trace(self, inputs: CostInputs) -> Trace | None:
        """Return the trace of the cost of these rows, or None unless it is provably a mean of one loss per row."""
        return trace_cost(self._bind_weights(inputs.weights), inputs.y, inputs.yhat)

    def _bind_weights(self, weights: Floats) -> CostFunction:
        function, weights = self.function, make_read_only_view(weights)
        if self._weights_by_name:
            return partial(function, sample_weight=weights)
        return (lambda y, yhat: function(y, yhat, weights)) if self.weighted else function

    def _validate_scalar(self, value: Any) -> float:
        if isinstance(value, float):
            return float(value)
        array = np.asarray(value)
        if array.size != 1 or array.dtype.kind not in "fiub":
            description = f"{array.size:,} values" if array.size != 1 else format_value(value)
            raise PybootError(
                f"The cost {self.name} must return one number, but it returned {description}. "
                "Reduce the rows' errors to one, as in: return np.mean((y - yhat) ** 2)"
            )
        return float(array.item())

    def get_row_weights(self, inputs: CostInputs) -> Floats | None:
        """Return each row's weight in the cost, or None if the weights are equal."""
        return inputs.weights if self.weighted else None

    def compute_row_costs(self, inputs: CostInputs) -> Floats | None:
        """Return the cost of each row alone, or None if the cost is only defined on pooled rows."""
        return None

    def is_mean_of_rows(self) -> bool:
        """Return whether the cost of any set of rows is declared to be the mean of their `compute_row_costs`."""
        return False

    def describe_incomparability(self, first: CostInputs, second: CostInputs) -> str | None:
        """Return why two models' costs are on different scales, as the predicate of a sentence, or None."""
        if self.weighted and not np.array_equal(self.get_row_weights(first), self.get_row_weights(second)):  # type: ignore[arg-type]
            return f"have different prior weights, which {self.name} uses. Give both the same weights."
        if not (first.are_labels or second.are_labels or np.isclose(np.ptp(first.y), np.ptp(second.y), atol=0)):
            return "are scored on different codes of the response's two values. Code them as 0 and 1."
        return None


def _has_sample_weight(function: CostFunction) -> bool:
    try:
        return "sample_weight" in inspect.signature(function).parameters
    except ValueError:
        return False


def _accepts_arguments(function: CostFunction, *arguments: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except ValueError:
        pass  # Some compiled functions have no signature.
    except TypeError:
        return False
    return True


class CallableCost(Cost):
    """A plain function that is used as a cost. As in ``cv.glm``, it is never pooled."""

    def __init__(self, function: CostFunction) -> None:
        super().__init__(function)
        self.converter = terms.convert_to_native

    @override
    def evaluate(self, inputs: CostInputs) -> float:
        try:
            return super().evaluate(inputs)
        except TypeError as error:
            if inputs.y.dtype.kind in "fiub":
                raise
            raise PybootError(
                f"This classifier gives labels, and the cost {self.name} cannot take them ({error}). For y as 0 and 1 "
                f"and the event's probability, pass Cost({format_cost_reference(self.name)})."
            ) from error

    @override
    def compute_row_costs(self, inputs: CostInputs) -> Floats:
        should_trace = len(inputs.y) >= _MIN_TRACED_ROWS and not inputs.are_labels
        if should_trace and (trace := trace_cost(self.function, inputs.y, inputs.yhat, by_row=True)):
            with np.errstate(all="ignore"):
                losses = trace.compute_losses(slice(None), inputs.yhat, inputs.y)
            if np.isfinite(losses).all():
                return losses
        single_rows = zip(
            make_read_only_view(inputs.y)[:, None], make_read_only_view(inputs.yhat)[:, None], strict=True
        )
        try:
            return np.array([self._validate_scalar(self.function(y, yhat)) for y, yhat in single_rows])
        except Exception as error:
            if isinstance(error, TypeError):
                # This raises the more specific error if the function does not accept labels.
                self.evaluate(inputs)
            error.add_note(
                f"Leave-one-out scores one row at a time. To score all at once, pass {self.pooled_call_text}."
            )
            raise

    @override
    def describe_incomparability(self, first: CostInputs, second: CostInputs) -> str | None:
        if first.are_labels == second.are_labels or np.array_equal(first.y, second.y):
            return super().describe_incomparability(first, second)
        return f"give {self.name} labels and probabilities in turn. Pass Cost(function), perhaps with labels=True."


def as_cost(cost: CostFunction) -> Cost:
    """Convert a ``cost=`` argument to a `Cost`."""
    if not isinstance(cost, Cost):
        return CallableCost(cost)
    wrapped_cost = cost.function
    if isinstance(wrapped_cost, Cost) and cost.labels <= wrapped_cost.labels and cost.weighted <= wrapped_cost.weighted:
        # Cost(costs.auc, pooled=True) keeps the wrapped cost's converter and properties.
        return as_cost(wrapped_cost).copy_with_options(cost.pooled, cost.higher_is_better)
    return cost
