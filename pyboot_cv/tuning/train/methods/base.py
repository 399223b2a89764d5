"""What `train` requires of a model type."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, override

import numpy as np
import pandas as pd

from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.families import Family, binomial, gaussian
from pyboot_cv.protocols.fold_solver import FoldSolver, FoldWarning
from pyboot_cv.tuning.train.grid import Setting
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_count, format_suggestion, format_truncated_list, validate_integer

# The formula of a final model, which is fitted to `TrainingSet.build_table`.
FINAL_FORMULA = ".outcome ~ ."


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows ``indices`` of the model frame.

    ``x`` is their model matrix without the intercept or, for a user's function, a DataFrame of their predictors.
    """

    x: Any
    response: Response
    column_names: Sequence[str]
    indices: Ints

    @property
    def y(self) -> Floats:
        """The numeric response, which is 0 or 1 for two classes."""
        return np.asarray(self.response.y)

    @property
    def codes(self) -> Ints:
        """Each row's index in the response's classes."""
        return np.asarray(self.response.codes)

    def select_rows(self, indices: Ints) -> TrainingSet:
        """Select ``indices`` from the set of all rows."""
        return replace(self, x=self.x.take(indices, axis=0), response=self.response[indices], indices=indices)

    def build_table(self) -> pd.DataFrame:
        """Return the matrix and the response as the data of `FINAL_FORMULA`."""
        classes = list(self.response.classes)
        outcome = pd.Categorical.from_codes(self.codes, classes) if classes else self.y
        return pd.DataFrame(self.x, columns=list(self.column_names)).assign(**{".outcome": outcome})


class GroupFit(NamedTuple):
    """One fit, which serves a group of settings.

    ``predict`` takes rows like `TrainingSet.x`. Its predictions have a trailing axis for the settings, and its labels
    are class codes. ``build_model`` returns the user-facing fit of the first setting.
    """

    predict: Callable[[Any], Predictions]
    build_model: Callable[[], Any]
    warnings: Sequence[FoldWarning] = ()


class TrainMethod(ABC):
    """A model type. By default it has no tuning parameter, and each setting needs a separate fit."""

    name: str
    # The title of caret's printout, and the axis label of each parameter.
    label: str
    parameters: ClassVar[Mapping[str, str]] = {"parameter": "parameter"}
    supports_regression: ClassVar[bool] = True
    max_class_count: ClassVar[float] = 0
    # The parameter whose values one fit serves, such as lambda along a path.
    path_parameter: ClassVar[str | None] = None

    @abstractmethod
    def fit(self, training: TrainingSet, settings: Sequence[Setting]) -> GroupFit:
        """Fit one group of `group_settings`."""

    def validate_training_set(self, training: TrainingSet) -> None:
        """Raise if the method cannot fit this response or matrix."""
        name, class_count = training.response.name, len(training.response.classes)
        if not class_count and not self.supports_regression:
            raise PybootError(f"method {self.name!r} is a classifier, but {name} is numeric. Write factor({name}).")
        if class_count > self.max_class_count:
            expected = "at most 2 classes" if self.max_class_count else "a numeric response"
            raise PybootError(
                f"method {self.name!r} takes {expected}, but {name} has {class_count} classes. "
                "Use 'lda', 'qda', 'knn' or a function."
            )

    def build_default_grid(self, training: TrainingSet, length: int) -> Mapping[str, Any]:
        """Return the values of each parameter for ``tune_length``."""
        return {"parameter": "none"}

    def validate_setting(self, setting: Setting, training: TrainingSet) -> Setting:
        """Return the setting with values of the expected types."""
        return {"parameter": "none"}

    def validate_settings(self, settings: list[Setting], training: TrainingSet) -> list[Setting]:
        """Return the distinct settings, under caret's parameter names."""
        # Older caret scripts write .k, and lambda is a keyword in Python.
        passed_names = {name.removeprefix(".").removesuffix("_"): name for name in settings[0]}
        if passed_names.keys() != self.parameters.keys() or len(passed_names) < len(settings[0]):
            hints = "".join(
                format_suggestion(name, self.parameters) for name in passed_names if name not in self.parameters
            )
            raise PybootError(
                f"tune_grid has the columns {format_truncated_list(map(repr, settings[0]))}, "
                f"but method {self.name!r} takes exactly "
                f"{format_truncated_list(map(repr, self.parameters))}.{hints}"
            )
        renamed = ({name: setting[passed_names[name]] for name in self.parameters} for setting in settings)
        rows = dict.fromkeys(tuple(self.validate_setting(setting, training).values()) for setting in renamed)
        return [dict(zip(self.parameters, row, strict=True)) for row in rows]

    def sort_by_value(self, settings: Sequence[Setting]) -> Sequence[int]:
        """Return the indices of the settings in the order of caret's results."""
        return sorted(range(len(settings)), key=lambda index: tuple(settings[index].values()))

    def group_settings(self, settings: Sequence[Setting]) -> list[list[int]]:
        """Return the indices of the settings that share each fit. If they are sorted, these are consecutive."""
        if self.path_parameter is None:
            return [[index] for index in range(len(settings))]
        groups: dict[tuple[Any, ...], list[int]] = {}
        for index, setting in enumerate(settings):
            key = tuple(value for name, value in setting.items() if name != self.path_parameter)
            groups.setdefault(key, []).append(index)
        return list(groups.values())

    def sort_by_complexity(self, settings: Sequence[Setting]) -> Sequence[int]:
        """Return the indices of the settings, starting with the simplest model."""
        return range(len(settings))

    def build_fold_solvers(self, training: TrainingSet, settings: Sequence[Setting]) -> Sequence[FoldSolver]:
        """Return faster routes than `fit`, whose predictions do not depend on centering and scaling."""
        return ()

    @property
    def user_code(self) -> tuple[Any, ...]:
        """The user's functions that `fit` calls."""
        return ()


class FamilyMethod(TrainMethod):
    """A method with a family, which by default is binomial for two classes, and Gaussian for a numeric response."""

    max_class_count: ClassVar[float] = 2

    def __init__(self, family: Family | None = None) -> None:
        self._family = family

    def get_family(self, training: TrainingSet) -> Family:
        """Return the user's family, or the default for the response."""
        return self._family or (binomial() if training.response.classes else gaussian())

    @override
    def validate_training_set(self, training: TrainingSet) -> None:
        super().validate_training_set(training)
        family, name = self.get_family(training), training.response.name
        if training.response.classes and not family.is_binary:
            raise PybootError(f"{name} holds classes, so family must be binomial, but it is {family!r}.")
        if not family.is_valid_response(training.y).all():
            raise PybootError(f"{name} must be {family.response_rule} for the {family.name} family.")


def validate_column_count(name: str, value: Any, training: TrainingSet) -> int:
    """Validate a parameter that counts columns or components of the model matrix."""
    count, column_count = validate_integer(name, value, 1), len(training.column_names)
    if count > column_count:
        raise PybootError(
            f"tune_grid has {name} = {count}, but the model matrix has {format_count(column_count, 'column')}. "
            f"Use values up to {column_count}."
        )
    return count


def build_binary_predictions(means: Floats, is_second_class: np.ndarray) -> Predictions:
    """Return a two-class model's predictions, given the second class's probabilities of shape (rows, settings)."""
    return Predictions.from_probabilities(np.stack([1 - means, means], axis=1), is_second_class.astype(np.intp))


def build_class_predictions(probabilities: Floats, codes: Ints) -> Predictions:
    """Return the predictions of one setting, given probabilities of shape (rows, classes)."""
    return Predictions.from_probabilities(probabilities[..., None], codes[:, None])
