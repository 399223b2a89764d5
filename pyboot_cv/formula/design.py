"""The model matrix of a formula, and how it depends on the rows to which its transforms are fitted."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property

import numpy as np

from pyboot_cv.formula.coding import CodedTerm, build_term_columns, compute_column_space
from pyboot_cv.formula.factor_blocks import build_model_matrix, prefers_factor_blocks
from pyboot_cv.linalg.model_matrix import Matrix
from pyboot_cv.rcompat.vectors import Vector, is_all_true
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_count, warn

TransformState = tuple[Hashable, ...]


class Variable:
    """An expression in a formula, with its value on the fitted rows.

    A variable that has parameters fitted to the training rows sets ``is_stateful``, and overrides ``fit_state`` and
    ``apply_state``. It sets ``is_affine`` if refitting gives an affine transformation of its columns, and ``is_nested``
    if the stateful call is inside another expression.
    """

    is_stateful = is_affine = is_nested = False

    def __init__(self, name: str, value: Vector) -> None:
        self.name, self.value = name, value

    def restrict_to_rows(self, rows: Ints | None) -> None:
        """Restrict the value to ``rows``. None keeps all rows."""
        self.value = self.value if rows is None else self.value[rows]

    @property
    def quantile_column(self) -> Floats | None:
        """The column whose quantiles are the whole state, or None if there is no such column."""
        return None

    def find_cross_row_dependency(self) -> str | None:
        """Return the text of a stateless subexpression that depends on other rows, or None."""
        return None

    def fit_state(self, train_indices: Ints) -> Hashable:
        """Return the parameters fitted to the rows at ``train_indices``."""
        raise NotImplementedError

    def apply_state(self, state: Hashable) -> Vector:
        """Return the value of all rows under ``state``."""
        raise NotImplementedError

    def check_resamplable(self) -> None:
        """Raise if the variable cannot be evaluated on held-out rows."""
        if dependency := self.find_cross_row_dependency():
            raise PybootError(
                f"The value of {self.name} in one row depends on other rows (through {dependency}), so held-out "
                "rows would leak into training, or change its meaning. To centre or standardise, use mean(), sd() or "
                "scale() in an R formula, and center() or standardize() in a patsy one. Otherwise make it a column of "
                "the data."
            )
        if self.is_nested:
            warn(
                f"{self.name} is computed with the parameters of each fold's training rows. R forgets those of a "
                "summary such as mean(), or of a transform inside another expression, and recomputes them from the "
                "held-out rows, so its result differs.",
                unlike_r=True,
            )


def depends_on_other_rows(value: Vector, evaluate: Callable[[Ints], Vector]) -> bool:
    """Return whether ``evaluate`` differs from ``value`` on a subset: either extreme row, or either half."""
    order = np.argsort(value.values.reshape(len(value), -1)[:, 0])
    order = order[~value.missing[order]]
    parts = order[:1], order[-1:], order[len(order) // 2 :][::-1], order[: len(order) // 2]
    try:
        return not all(value[rows].is_close_to(evaluate(rows)) for rows in parts if len(rows))
    # If user code raises any exception on a subset, it depends on the other rows.
    except Exception:
        return True


class Design:
    """Variables, and the terms that combine them into columns. An intercept is the first column."""

    def __init__(self, n: int, variables: Sequence[Variable], terms: Sequence[CodedTerm], intercept: bool) -> None:
        self.n, self.variables, self._terms, self.intercept = n, variables, terms, intercept

    @property
    def terms(self) -> Sequence[CodedTerm]:
        """The coded terms. This is a property so that a subclass can compute them lazily."""
        return self._terms

    @cached_property
    def values(self) -> list[Vector]:
        """Each variable's value."""
        return [variable.value for variable in self.variables]

    @cached_property
    def term_labels(self) -> list[str]:
        """The terms' names."""
        return [":".join(self.variables[coding.variable].name for coding in term) for term in self.terms]

    def copy_with_variables(self, n: int, variables: Sequence[Variable], values: list[Vector]) -> Design:
        """Return a design with the same columns, for variables that differ only in their rows."""
        design = Design(n, variables, self._terms, self.intercept)
        design.values = values
        if self._unchecked_boundaries[-1] <= limits.MAX_COLUMNS:
            design.term_boundaries, design.term_slices, design.column_names = (
                self.term_boundaries,
                self.term_slices,
                self.column_names,
            )
        return design

    @cached_property
    def _unchecked_boundaries(self) -> list[int]:
        widths = [
            math.prod(len(coding.get_column_suffixes(self.values[coding.variable])) for coding in term)
            for term in self.terms
        ]
        return list(itertools.accumulate(widths, initial=int(self.intercept)))

    @cached_property
    def term_boundaries(self) -> list[int]:
        """Term i has the columns from ``term_boundaries[i]`` up to ``term_boundaries[i + 1]``."""
        if self._unchecked_boundaries[-1] > limits.MAX_COLUMNS:
            self._check_size(self.n)
        return self._unchecked_boundaries

    def _check_size(self, n: int) -> None:
        if not limits.is_size_allowed(n, self._unchecked_boundaries[-1]):
            limits.check_size(n, self._unchecked_boundaries[-1], "The design", self._describe_widest_term())

    @cached_property
    def term_slices(self) -> list[slice]:
        """Each term's columns."""
        return [slice(start, end) for start, end in itertools.pairwise(self.term_boundaries)]

    def _describe_widest_term(self) -> str:
        if not self.terms:
            return ""
        widths = np.diff(self._unchecked_boundaries)
        widest = self.term_labels[widths.argmax()]
        return (
            f"The widest term is {widest}, with {format_count(int(widths.max()), 'column')}; "
            f"if it only identifies rows, take it out with - {widest}."
        )

    def make_memory_error(self) -> PybootError:
        """Return the error to raise for a MemoryError from building or fitting the design."""
        size = self.n * self.term_boundaries[-1] * np.dtype(float).itemsize
        return PybootError(
            f"There is not enough memory for a design of {self.n:,} rows and {self.term_boundaries[-1]:,} columns. As "
            f"an array it takes {size / 1e9:.2g} GB, and fitting can need several times that. "
            f"{self._describe_widest_term()}"
        )

    @cached_property
    def column_names(self) -> list[str]:
        """The columns' names, as in R's ``model.matrix``."""
        names = ["(Intercept)"] * self.intercept
        for term in self.terms:
            parts = [
                [
                    self.variables[coding.variable].name + suffix
                    for suffix in coding.get_column_suffixes(self.values[coding.variable])
                ]
                for coding in term
            ]
            names += [":".join(reversed(combination)) for combination in itertools.product(*reversed(parts))]
        return names

    @cached_property
    def matrix(self) -> Floats:
        """The model matrix as an array."""
        return self.build_matrix(self.values, self.n)

    def build_matrix(self, values: Sequence[Vector], n: int) -> Floats:
        """Return the model matrix, as an array, for ``n`` rows of other ``values`` of the variables."""
        self._check_size(n)
        try:
            columns = np.empty((self.term_boundaries[-1], n))
            columns[: self.intercept].fill(1)
            for term, column_slice in zip(self.terms, self.term_slices, strict=True):
                columns[column_slice] = build_term_columns(term, values)
        except MemoryError:
            raise self.make_memory_error() from None
        return columns.T

    @cached_property
    def uses_factor_blocks(self) -> bool:
        """Whether `compact_matrix` stores factors as codes."""
        return prefers_factor_blocks(self.terms, self.values, self.n, self.term_boundaries[-1])

    @cached_property
    def compact_matrix(self) -> Matrix:
        """A `ModelMatrix` if the design has large factors, and otherwise `matrix`."""
        return self.build_compact_matrix(self.values, self.n) if self.uses_factor_blocks else self.matrix

    def build_compact_matrix(self, values: Sequence[Vector], n: int) -> Matrix:
        """Return `build_matrix` of these arguments, as a `ModelMatrix` if that is faster for ``n`` rows."""
        if not prefers_factor_blocks(self.terms, self.values, n, self.term_boundaries[-1]):
            return self.build_matrix(values, n)
        try:
            return build_model_matrix(self.terms, values, n, self.intercept)
        except MemoryError:
            raise self.make_memory_error() from None

    @cached_property
    def stateful_indices(self) -> list[int]:
        """The indices of the stateful variables."""
        return [i for i, variable in enumerate(self.variables) if variable.is_stateful]

    @cached_property
    def has_invariant_column_space(self) -> bool:
        """Whether the terms prove that the column space does not depend on the training rows."""
        if not self.stateful_indices:
            return True
        if not all(self.variables[i].is_affine for i in self.stateful_indices):
            return False
        if not all(coding.spans_all_levels for term in self.terms for coding in term):
            return False
        subspaces = compute_column_space(self.terms, self.values, self.intercept)
        return all(
            (numeric - {i}, factors) in subspaces
            for numeric, factors in subspaces
            for i in self.stateful_indices
            if i in numeric
        )

    def fit_state(self, train_indices: Ints) -> TransformState:
        """Return the state of each stateful variable, fitted to the rows at ``train_indices``."""
        return tuple(self.variables[i].fit_state(train_indices) for i in self.stateful_indices)

    def _apply_state(self, state: TransformState) -> list[Vector]:
        values = list(self.values)
        for i, variable_state in zip(self.stateful_indices, state, strict=True):
            values[i] = self.variables[i].apply_state(variable_state)
            if values[i].values.shape != self.values[i].values.shape or not is_all_true(np.isfinite(values[i].values)):
                raise PybootError(f"{self.variables[i].name} has no value for some rows. Make it a column of the data.")
        return values

    def rebuild_compact_matrix(self, state: TransformState) -> Matrix:
        """Return `rebuild_matrix` of ``state``, in the representation of `compact_matrix`."""
        if not self.uses_factor_blocks:
            return self.rebuild_matrix(state)
        return self.build_compact_matrix(self._apply_state(state), self.n) if state else self.compact_matrix

    def rebuild_matrix(self, state: TransformState) -> Floats:
        """Return the matrix of all rows under ``state``. Only the columns of stateful terms are recomputed."""
        if not state:
            return self.matrix
        values, columns = self._apply_state(state), self.matrix.T.copy()
        for term, column_slice in zip(self.terms, self.term_slices, strict=True):
            if any(coding.variable in self.stateful_indices for coding in term):
                columns[column_slice] = build_term_columns(term, values)
        return columns.T
