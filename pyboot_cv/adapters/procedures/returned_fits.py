"""Checks of the fit that a procedure returns, against the training rows that it was given.

A procedure may drop, repeat, reorder, aggregate or modify rows. So only two things raise: a fit that contains held-out
rows, and a fit of another response. Modified predictors get a warning, since new rows are passed unmodified.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.costs.predictions import Response
from pyboot_cv.formula.expression import Expression
from pyboot_cv.protocols.fold_solver import FoldWarning
from pyboot_cv.protocols.predictor import FitPredictor
from pyboot_cv.rcompat.vectors import Vector, are_numbers_close, to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import ColumnLookup
from pyboot_cv.utils.errors import PybootError, format_truncated_list


@dataclass(frozen=True, eq=False)
class ProcedureData:
    """The data with and without the response's columns, ``y`` for an estimator, and the ``response`` for a cost."""

    table: pd.DataFrame
    predictors: pd.DataFrame
    y: Any
    response: Response
    _vectors: dict[str, Vector | None] = field(default_factory=dict)

    def get_vector(self, name: str) -> Vector | None:
        """Return a column of the data, or None if there is none of that name."""
        if name not in self._vectors:
            column = ColumnLookup(self.table).get(name)
            self._vectors[name] = None if column is None else to_vector(column, name)
        return self._vectors[name]


class FitAudit:
    """A comparison of a fit's rows with the data's, in the columns that both have."""

    def __init__(self, fit: FitPredictor, data: ProcedureData, train_indices: Ints) -> None:
        self._fit, self._data, self._train_indices = fit, data, train_indices
        self._names, fitted_columns, data_columns = [], [], []
        for name, fitted in fit.columns.items():
            original = data.get_vector(name)
            if original is None or fitted.values.ndim > 1 or fitted.has_levels != original.has_levels:
                continue
            values = fitted.values
            if fitted.has_levels and fitted.labels != original.labels:
                values = pd.Index(original.labels).get_indexer(fitted.labels)[fitted.codes].astype(float)
            self._names.append(name)
            fitted_columns.append(values)
            data_columns.append(original.values)
        # Both have a row for each column. Single precision makes a column that was only rounded equal to its source.
        with np.errstate(over="ignore"):
            self._fitted = np.array(fitted_columns, np.float32).reshape(len(self._names), len(fit.index))
            self._original = np.array(data_columns, np.float32).reshape(len(self._names), len(data.table))

    def check(self) -> tuple[set[str], list[FoldWarning]]:
        """Raise on held-out rows or another response. Return the modified columns, and the fold's warnings."""
        if self._equals_rows(self._train_indices):
            return set(), self._check_response(self._train_indices, [])
        if self._contains_held_out_rows():
            raise PybootError(
                "The procedure returned a fit to held-out rows. Fit to the rows that it is given, "
                "as in lambda rows: lm('y ~ x', rows)."
            )
        modified = self._find_modified_columns()
        warnings = self._check_response(self._labelled_indices, modified)
        if names := [name for name in modified if self._is_in_formula(name)]:
            predicate = (
                f"fitted modified values of {format_truncated_list(map(repr, names))}, "
                f"but new rows are passed unmodified. If they "
                "need the same change, write it in the formula, or return lambda new: fit.predict(prepare(new))"
            )
            warnings.append(FoldWarning(predicate))
        return set(modified), warnings

    def _equals_rows(self, indices: Ints) -> bool:
        return np.array_equal(self._fitted, self._original[:, indices], equal_nan=True)

    @cached_property
    def _labelled_indices(self) -> Ints | None:
        """The data's rows that have the fitted rows' labels. None if the labels do not identify rows."""
        labels, frame = self._data.table.index, self._fit.frame
        source_labels = frame.data_index if frame else self._fit.index
        is_renumbered = source_labels.equals(pd.RangeIndex(len(source_labels)))
        if source_labels.equals(labels):
            indices = np.arange(len(labels)) if frame is None or frame.rows is None else frame.rows
        elif is_renumbered or not labels.is_unique or source_labels.names != labels.names:
            return None
        else:
            indices = labels.get_indexer(self._fit.index)
        if indices.min() < 0:
            return None
        # Labels beyond the training rows' may be new numbers, unless a whole column confirms that they are not.
        is_confirmed = (self._fitted == self._original[:, indices]).all(axis=1).any()
        return indices if is_confirmed or np.isin(indices, self._train_indices).all() else None

    @cached_property
    def _row_codes(self) -> tuple[Ints, Ints]:
        """A code for each fitted row and each data row, which is equal for rows with equal values."""
        rows = pd.DataFrame(np.hstack([self._fitted, self._original]).T)
        codes = rows.groupby(list(rows.columns), dropna=False, sort=False).ngroup().to_numpy()
        return codes[: len(self._fit.index)], codes[len(self._fit.index) :]

    def _contains_held_out_rows(self) -> bool:
        if not self._names:
            return False
        if self._labelled_indices is not None:
            return not np.isin(self._labelled_indices, self._train_indices).all()
        fitted_codes, data_codes = self._row_codes
        complete_codes = data_codes[~np.isnan(self._original).any(axis=0)]
        exceeds_training_size = len(fitted_codes) > len(self._train_indices)
        if exceeds_training_size and np.array_equal(np.sort(fitted_codes), np.sort(complete_codes)):
            return True
        # A modified training row can equal a held-out row by chance. Its other columns then match the training rows.
        training = self._original[:, self._train_indices]
        if self._fitted.shape == training.shape and (self._fitted == training).all(axis=1).any():
            return False
        foreign_codes = np.setdiff1d(fitted_codes, data_codes[self._train_indices])
        return bool(len(foreign_codes) and np.isin(foreign_codes, data_codes).all())

    def _find_modified_columns(self) -> list[str]:
        """Compare by label if possible, and otherwise look for values that no training row has."""
        if self._labelled_indices is not None:
            original = self._original[:, self._labelled_indices]
            is_modified = ((self._fitted != original) & ~np.isnan(original)).any(axis=1)
        else:
            training = self._original[:, self._train_indices]
            is_modified = np.array([not np.isin(*pair).all() for pair in zip(self._fitted, training, strict=True)])
        return [name for name, flag in zip(self._names, is_modified, strict=True) if flag]

    def _is_in_formula(self, column: str) -> bool:
        """Return False for a column that only supplies weights or a subset."""
        frame = self._fit.frame
        if frame is None:
            return True
        variables = (frame.response, *frame.design.variables, *frame.offsets)
        return any(isinstance(variable, Expression) and column in variable.node.names for variable in variables)

    def _response_binds_python_values(self) -> bool:
        """Return whether the fit's response is computed row by row, from more than the data's columns."""
        response = self._fit.frame.response if self._fit.frame else None
        if not isinstance(response, Expression) or response.is_stateful or response.find_cross_row_dependency():
            return False
        return not response.node.symbols.isdisjoint([*response.scope.functions, *response.scope.constants])

    def _check_response(self, indices: Ints | None, modified_columns: list[str]) -> list[FoldWarning]:
        """Raise if the fit's response is another function of the data, as its values in the rows ``indices`` show."""
        fitted, expected = self._fit.response, self._data.response
        is_same_event = fitted.event is None or expected.event is None or fitted.event == expected.event
        is_binarised = (
            len(fitted.classes) == 2 and len(expected.classes) > 2 and fitted.classes[1] not in expected.classes
        )
        is_same_text = (
            is_same_event and not is_binarised and fitted.name.replace(" ", "") == expected.name.replace(" ", "")
        )
        if is_same_text and (indices is None or modified_columns or not self._response_binds_python_values()):
            return []
        if indices is not None and _have_same_values(fitted, expected[indices]):
            return []
        mismatch = f"predicts {fitted.event or fitted.name}, but the response is {expected.event or expected.name}"
        if is_same_text:
            mismatch = f"predicts {fitted.name} with other values of its Python variables than the response has"
        fix = "Make them the same, or return a function of new rows that converts to the response's scale"
        if indices is not None or is_binarised:
            raise PybootError(f"The procedure's fit {mismatch}. {fix}.")
        is_subset = fitted.y is not None and expected.y is not None and np.isin(fitted.y, expected.y).all()
        return [] if is_subset and not fitted.classes else [FoldWarning(f"{mismatch}. {fix}")]


def _have_same_values(first: Response, second: Response) -> bool:
    if first.y is not None and second.y is not None and are_numbers_close(first.y, second.y):
        return True
    if first.codes is None or (second.codes is None and second.y is None):
        return False
    # A classifier's classes are matched by label, so it may be fitted to factor(y) for a response y.
    second_codes = pd.factorize(second.y if second.codes is None else second.codes)[0]
    is_multiclass = len(first.classes) > 2
    return is_multiclass and np.array_equal(pd.factorize(first.codes)[0], second_codes)


def compute_prior_weights(fit: FitPredictor, data: ProcedureData, indices: Ints, modified: set[str]) -> Floats:
    """Return the weights that the fit would give these rows, excluding the response's trials. NaN if unknown."""
    weights, trials = fit.frame.weights if fit.frame else None, fit.response.trials
    if (trials is None) == (data.response.trials is None):
        if weights is None and (fit.response.weights == (1 if trials is None else trials)).all():
            return np.ones(len(indices))
        if isinstance(weights, Expression) and not weights.find_cross_row_dependency():
            if weights.node.names <= ColumnLookup(data.table).keys.keys() - modified:
                return weights.evaluate_new_data(data.table.take(indices)).values.ravel()
    return np.full(len(indices), np.nan)
