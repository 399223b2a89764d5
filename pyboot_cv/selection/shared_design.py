"""A model matrix that holds the columns of every model in a search."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pyboot_cv.formula.coding import CodedTerm, encode_terms
from pyboot_cv.formula.design import Design, Variable
from pyboot_cv.linalg.model_matrix import Matrix, stack_columns
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.solvers.problem import AnyProblem
from pyboot_cv.selection.scopes import NamedTerm
from pyboot_cv.utils.arrays import Floats, Ints

# A term's columns are determined by its variables' names, and by which of them have contrasts.
type _BlockKey = frozenset[tuple[str, bool]]


def compute_augmented_r_factor(problem: AnyProblem) -> Floats:
    """Return the R factor of the weighted ``[x, y]``. Least squares on its rows equals least squares on the data."""
    weighted = np.vstack([np.asarray(problem.x).T, problem.y - problem.offset]) * np.sqrt(problem.weights)
    return np.linalg.qr(weighted.T, mode="r")


class SharedDesign:
    """The columns of ``model`` and of other terms in ``variables``, built on first use and cached."""

    def __init__(self, model: Model, variables: Sequence[Variable]) -> None:
        self._model, self._variables = model, variables
        self._index_by_name = {variable.name: index for index, variable in enumerate(variables)}
        self._values = [variable.value for variable in variables]
        self._blocks: dict[_BlockKey, Ints] = {}
        self._matrices: list[Matrix] = []
        self._problem: AnyProblem | None = None

    @property
    def problem(self) -> AnyProblem:
        """The model with all columns so far. For least squares on an array, its rows are those of the R factor."""
        if self._problem is None:
            problem = replace(self._model.problem, x=stack_columns(self._matrices), start=None)
            if problem.family.is_least_squares and isinstance(problem.x, np.ndarray):
                r_factor = compute_augmented_r_factor(problem)
                ones, zeros = np.ones(len(r_factor)), np.zeros(len(r_factor))
                problem = replace(problem, x=r_factor[:, :-1], y=r_factor[:, -1], weights=ones, offset=zeros)
            self._problem = problem
        return self._problem

    def get_term_columns(self, terms: Iterable[NamedTerm]) -> dict[NamedTerm, Ints]:
        """Return the column indices in ``problem`` per term, coded as in the model that has exactly ``terms``."""
        design = self._model.design
        if not self._matrices:
            self._append_design(design)
        terms = sorted(dict.fromkeys(terms), key=len)
        indexed_terms = [frozenset(map(self._index_by_name.__getitem__, term)) for term in terms]
        coded = encode_terms(indexed_terms, self._values, design.intercept)
        blocks = [_make_block_key(term, self._variables) for term in coded]
        if new_terms := [term for term, block in zip(coded, blocks, strict=True) if block not in self._blocks]:
            self._append_design(Design(design.n, self._variables, new_terms, intercept=False))
        return {term: self._blocks[block] for term, block in zip(terms, blocks, strict=True)}

    def concatenate_columns(self, columns: Iterable[Ints]) -> Ints:
        """Return the intercept's index, if any, followed by ``columns``."""
        return np.concatenate([np.arange(int(self._model.design.intercept)), *columns])

    def _append_design(self, design: Design) -> None:
        first_column = sum(x.shape[1] for x in self._matrices)
        for term, columns in zip(design.terms, design.term_slices, strict=True):
            self._blocks[_make_block_key(term, design.variables)] = first_column + np.arange(
                columns.start, columns.stop
            )
        self._matrices.append(design.compact_matrix)
        self._problem = None


def _make_block_key(term: CodedTerm, variables: Sequence[Variable]) -> _BlockKey:
    return frozenset((variables[coding.variable].name, coding.contrasts) for coding in term)
