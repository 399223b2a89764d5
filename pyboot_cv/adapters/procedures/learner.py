"""Any method of prediction from a design matrix, with a formula that says what it predicts from what."""

from collections.abc import Callable, Mapping
from copy import replace
from dataclasses import dataclass
from functools import partial
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from pyboot_cv.adapters.procedures.classes import build_target, call_prediction_function, predict_with_estimator
from pyboot_cv.adapters.procedures.offsets import apply_offset, remove_offset, validate_offset_family
from pyboot_cv.adapters.procedures.outputs import warn_if_event_is_reversed
from pyboot_cv.adapters.scikit_learn import Estimator, fit_clone, is_estimator
from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.families import Family, as_family
from pyboot_cv.formula.frame import RowArgument, build_model_frame
from pyboot_cv.formula.names import FormulaSource, bind_templates, capture_names, resolve_namespace
from pyboot_cv.formula.weights import get_numeric_column
from pyboot_cv.protocols.formula_task import FormulaTask
from pyboot_cv.protocols.task import FoldModel
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import as_frame, take_snapshot
from pyboot_cv.utils.errors import PybootError, format_value, wrap_user_exceptions
from pyboot_cv.utils.validation import validate_call

Method = Callable[[Floats, Any, Floats], ArrayLike] | Estimator

_LEARNER = "the learner"


class Learner:
    """A model that is not a glm, for `cross_validate`, `validation_set` and `compare`.

    Parameters
    ----------
    formula : str or Template
        An R formula. ``X`` is its model matrix as an array, without the intercept. Transforms such as ``scale`` are
        fitted to each training set.
    method : callable or estimator
        A function ``(X, y, new_X) -> predictions``, or a scikit-learn estimator, which is cloned for each fit.
        The function may return class probabilities, as a DataFrame whose columns are the class labels.
    weights : str, Template or array_like, optional
        Prior weights, as in `glm`. An estimator gets them as ``sample_weight``, a function as ``weights=``, and
        weighted costs use them too.
    offset : str, Template or array_like, optional
        An offset, as in `glm`, which the formula may also hold. A function gets ``offset=`` and ``new_offset=``.
    family : str or Family, optional
        The distribution whose mean ``method`` predicts. `costs.deviance` uses it, and an estimator's offset is on the
        scale of its link.
    env : mapping, optional
        Values for names in the formula, as in `glm`.

    Examples
    --------
    >>> from pyboot_cv import cross_validate, knn, load_dataset
    >>> nearest = Learner("drv ~ displ + hwy", lambda X, y, new_X: knn(X, new_X, y, k=1))
    >>> len(cross_validate(load_dataset("mpg"), nearest, K=9).fold_costs)
    9
    """

    @validate_call()
    def __init__(
        self,
        formula: FormulaSource,
        method: Method,
        *,
        weights: RowArgument = None,
        offset: RowArgument = None,
        family: Family | str | None = None,
        env: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(method, type) or not (is_estimator(method) or callable(method)):
            raise PybootError(
                "method must be a function (X, y, new_X) -> predictions, or a scikit-learn estimator such as "
                f"Ridge(), with the parentheses. It is {format_value(method)}."
            )
        names, (self.formula, weights, offset) = bind_templates(resolve_namespace(env), formula, weights, offset)
        expressions = [f"{text} ~ 1" for text in (weights, offset) if isinstance(text, str)]
        self._names = capture_names([self.formula, *expressions], names)
        self.weights, self.offset = take_snapshot(weights), take_snapshot(offset)
        self.method, self.family = method, None if family is None else as_family(family)

    def __repr__(self) -> str:
        return f"Learner({self.formula!r}, {getattr(self.method, '__name__', self.method)})"

    def bind_data(self, data: Any) -> LearnerTask:
        """Bind the learner to ``data`` for cross-validation."""
        data = as_frame(data)
        frame = build_model_frame(self.formula, data, self._names, weights=self.weights, offset=self.offset)
        if frame.response.value.values.size != frame.design.n:
            raise PybootError("A Learner's formula takes one response column. Use glm for successes and failures.")
        offset = sum(map(get_numeric_column, frame.offsets)) if frame.offsets else None
        if offset is not None and is_estimator(self.method):
            validate_offset_family(self.family)
        y, response = build_target(frame, data, self.method)
        return LearnerTask.bind_frame(frame, data, response, method=self.method, y=y, offset=offset, family=self.family)


@dataclass(frozen=True, eq=False)
class LearnerTask(FormulaTask):
    """A `Learner` bound to its data. ``y`` is the response as ``method`` receives it."""

    method: Any
    y: Any
    offset: Floats | None
    family: Family | None

    supports_adjustment = False

    @property
    @override
    def user_code(self) -> tuple[Any, ...]:
        return (self.method,)

    @override
    def fit_fold(self, train_indices: Ints) -> FoldModel:
        x = self.build_fold_matrix(train_indices)[:, self.frame.design.intercept :]
        if is_estimator(self.method):
            predict = partial(self._predict_with_estimator, self._fit_estimator(x, train_indices), x)
        else:
            predict = partial(self._call_function, x, train_indices)
        return FoldModel(lambda indices: replace(predict(indices), family=self.family))

    def _call_function(self, x: Floats, train_indices: Ints, indices: Ints) -> Predictions:
        keywords = {} if self.frame.weights is None else {"weights": self.response.weights[train_indices]}
        if self.offset is not None:
            keywords |= {"offset": self.offset[train_indices], "new_offset": self.offset[indices]}
        function = partial(self.method, x[train_indices], self.y[train_indices], **keywords)
        return call_prediction_function(function, x[indices], self.response, _LEARNER)

    def _fit_estimator(self, x: Floats, train_indices: Ints) -> Estimator:
        y, weights = self.y[train_indices], self.response.weights[train_indices]
        if self.offset is not None and self.family is not None:
            y, weights = remove_offset(self.family, y, weights, self.offset[train_indices])
        with wrap_user_exceptions(_LEARNER):
            return fit_clone(self.method, x[train_indices], y, None if (weights == 1).all() else weights)

    def _predict_with_estimator(self, fitted: Estimator, x: Floats, indices: Ints) -> Predictions:
        if self.offset is None or self.family is None:
            return predict_with_estimator(fitted, x[indices], self.y, self.response, _LEARNER)
        output = call_prediction_function(fitted.predict, x[indices], self.response, _LEARNER).output
        return Predictions(apply_offset(self.family, np.asarray(output, float), self.offset[indices]))

    @override
    def inspect_predictions(self, response: Response, predictions: Predictions) -> None:
        warn_if_event_is_reversed(response, predictions)
