"""How the variables of each term become columns: R's choice between contrasts and a full set of dummies."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pyboot_cv.formula.contrasts import build_polynomial_contrasts
from pyboot_cv.formula.terms import Term
from pyboot_cv.rcompat.vectors import Vector, make_number_labels
from pyboot_cv.utils.arrays import Floats

# The numeric variables of a subspace of the column space, and the factors whose contrasts multiply them.
Subspace = tuple[Term, Term]


@dataclass(eq=False, slots=True)
class Coding:
    """One variable's part in a term.

    A factor has dummies for its levels, or with ``contrasts`` for all but the first. A ``matrix`` with a row for each
    level replaces them, and ``names`` are those of its columns.
    """

    variable: int
    contrasts: bool = False
    matrix: Floats | None = None
    names: tuple[str, ...] = ()

    @property
    def spans_all_levels(self) -> bool:
        """Whether the columns, with a constant, can give each level a distinct value."""
        if self.matrix is None:
            return True
        with_constant = np.column_stack([np.ones(len(self.matrix)), self.matrix])
        return bool(np.linalg.matrix_rank(with_constant) == len(self.matrix))

    def get_column_suffixes(self, value: Vector) -> Sequence[str]:
        """Return the suffix that each column adds to the variable's name."""
        if self.names:
            return self.names
        if self.matrix is None and value.kind != "numeric":
            return value.levels[self.contrasts :]
        source = value.values if self.matrix is None else self.matrix
        width = source.shape[1] if source.ndim > 1 else 1
        if width == 1:
            return [""]
        return value.labels if self.matrix is None and value.labels else make_number_labels(width)

    def build_columns(self, value: Vector) -> np.ndarray:
        """Return the columns for ``value``, transposed."""
        if value.kind == "numeric":
            return value.values.T if value.values.ndim > 1 else value.values[None]
        if self.matrix is not None:
            return self.matrix.T.take(value.codes, axis=1)
        return value.values == np.arange(self.contrasts, len(value.levels), dtype=float)[:, None]


def _build_contrast_coding(variable: int, factor: Vector) -> Coding:
    contrasts = factor.contrasts
    if contrasts is None and factor.kind == "ordered":
        contrasts = build_polynomial_contrasts(factor.labels)
    return Coding(variable, True) if contrasts is None else Coding(variable, True, contrasts.values, contrasts.labels)


CodedTerm = tuple[Coding, ...]


def build_term_columns(term: CodedTerm, values: Sequence[Vector]) -> np.ndarray:
    """Return the columns of ``term``, transposed. The first variable varies fastest."""
    block = term[0].build_columns(values[term[0].variable])
    for coding in term[1:]:
        columns = coding.build_columns(values[coding.variable])
        block = (columns[:, None] * block).reshape(len(columns) * len(block), block.shape[1])
    return block


def encode_terms(terms: Sequence[Term], values: Sequence[Vector], intercept: bool) -> list[CodedTerm]:
    """Apply R's rule: a factor gets contrasts if the rest of its term is contained in an earlier term.

    Without an intercept, the first factor of all gets a full set of dummies instead.
    """
    coded_terms, needs_full_dummies = [], not intercept
    terms_by_variable: dict[int, set[int]] = {}
    for term_index, term in enumerate(terms):
        codings = []
        for variable in sorted(term):
            contrasts = False
            if values[variable].kind != "numeric":
                # The rest of the term is in an earlier term if one term contains all of its variables.
                containing_terms = [terms_by_variable.get(other, set()) for other in term - {variable}]
                is_contained = not containing_terms or bool(set.intersection(*containing_terms))
                contrasts = is_contained and not needs_full_dummies
                needs_full_dummies = False
            codings.append(_build_contrast_coding(variable, values[variable]) if contrasts else Coding(variable))
        coded_terms.append(tuple(codings))
        for variable in term:
            terms_by_variable.setdefault(variable, set()).add(term_index)
    return coded_terms


def compute_column_space(terms: Iterable[CodedTerm], values: Sequence[Vector], intercept: bool) -> set[Subspace]:
    """Return the column space as a set of subspaces. A full set of dummies spans its contrasts and the constant."""
    subspaces: set[Subspace] = {(frozenset(), frozenset())} if intercept else set()
    for term in terms:
        numeric = frozenset(c.variable for c in term if values[c.variable].kind == "numeric")
        choices = [[{c.variable}] if c.contrasts else [{c.variable}, set()] for c in term if c.variable not in numeric]
        subspaces.update((numeric, frozenset().union(*choice)) for choice in itertools.product(*choices))
    return subspaces
