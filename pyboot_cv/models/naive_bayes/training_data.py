"""The predictors of naive Bayes, which are variables and not the columns of a model matrix."""

import copy
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from pyboot_cv.formula.expression import Expression, evaluate_expression
from pyboot_cv.models.classifier.training_data import TrainingData
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError


class UncodedTrainingData(TrainingData):
    """Training data with one column for each variable. A factor's column holds its level codes."""

    keeps_missing_predictors = True

    @cached_property
    def variables(self) -> list[Expression]:
        """Unused levels are kept, since they take part in Laplace smoothing and may occur in new rows."""
        design, variables = self.frame.design, []
        for label, term in zip(design.term_labels, design.terms, strict=True):
            fitted = design.variables[term[0].variable]
            if len(term) > 1 or fitted.value.values.size > design.n:
                raise PybootError(f"naive_bayes takes one column for each term, with no interactions. Remove {label}.")
            assert isinstance(fitted, Expression)
            value = evaluate_expression(fitted.node, self.frame.scope).value
            variables.append(copy.replace(fitted, value=value if fitted.rows is None else value[fitted.rows]))
        return variables

    @property
    def column_names(self) -> list[str]:
        """The names of the variables."""
        return [variable.name for variable in self.variables]

    @cached_property
    def matrix(self) -> Floats:
        """The values or level codes of the fitted rows, with NaN for missing values."""
        return _stack_columns([variable.value for variable in self.variables])

    def build_fold_matrix(self, train_indices: Ints) -> Floats:
        """Return `matrix`, with terms such as ``scale`` fitted to ``train_indices`` alone."""
        return _stack_columns(
            [
                variable.apply_state(variable.fit_state(train_indices)) if variable.is_stateful else variable.value
                for variable in self.variables
            ]
        )

    def build_new_matrix(self, newdata: pd.DataFrame) -> Floats:
        """Return the values or level codes of new rows."""
        return _stack_columns([variable.evaluate_new_data(newdata) for variable in self.variables])


def _stack_columns(vectors: Sequence[Vector]) -> Floats:
    return np.array([vector.values.ravel() for vector in vectors]).T


def get_levels(vector: Vector) -> tuple[str, ...]:
    """Return the levels of a categorical predictor, and none for a numeric one."""
    return () if vector.kind == "numeric" else vector.levels
