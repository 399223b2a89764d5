"""The design of a statsmodels formula fit, checked against the fitted matrix and laid out as in R."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import patsy

from pyboot_cv.adapters.statsmodels import patsy_code
from pyboot_cv.adapters.statsmodels.columns import FittedDesign
from pyboot_cv.adapters.statsmodels.patsy_variables import PatsyVariable, read_variable
from pyboot_cv.adapters.statsmodels.rows import FormulaRows
from pyboot_cv.formula.coding import CodedTerm, Coding, build_term_columns, compute_column_space, encode_terms
from pyboot_cv.formula.design import Design
from pyboot_cv.formula.frame import make_data_mismatch_error
from pyboot_cv.formula.terms import Term
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.rcompat.vectors import are_numbers_close
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError


@dataclass(frozen=True, eq=False)
class PatsyTerm:
    """A term, with the blocks of columns that encode it in patsy."""

    patsy_term: patsy.Term
    variables: Term
    blocks: list[CodedTerm]

    @property
    def name(self) -> str:
        """The term's label in patsy."""
        return self.patsy_term.name()


@dataclass(frozen=True, eq=False)
class PatsyFormula:
    """A formula that is parsed on first use, since parsing dominates the time to read a small fit."""

    source: str | patsy.ModelDesc

    @cached_property
    def parsed(self) -> patsy.ModelDesc:
        """The formula's terms."""
        return patsy.ModelDesc.from_formula(self.source) if isinstance(self.source, str) else self.source


class PatsyDesign(FittedDesign):
    """A design with patsy's column space, and R's columns if they span it.

    The column order determines the predictions of a rank-deficient fold. ``patsy_terms`` are in the order of the
    fitted matrix.
    """

    def __init__(
        self,
        n: int,
        variables: list[PatsyVariable],
        patsy_terms: list[PatsyTerm],
        intercept: bool,
        formula: PatsyFormula,
    ) -> None:
        super().__init__(n, variables, (), intercept)
        self.patsy_variables, self.patsy_terms, self._formula = variables, patsy_terms, formula

    @cached_property
    def _blocks(self) -> list[CodedTerm]:
        return [block for term in self.patsy_terms for block in term.blocks]

    @cached_property
    def _terms_in_r_order(self) -> list[PatsyTerm]:
        """The terms, sorted by degree and then by position in the formula."""
        term_indices = {term: i for i, term in enumerate(self._formula.parsed.rhs_termlist)}
        return sorted(self.patsy_terms, key=lambda term: (len(term.variables), term_indices[term.patsy_term]))

    @cached_property
    def r_terms(self) -> list[Term] | None:
        """The terms if R's coding of them spans patsy's column space, and otherwise None."""
        matrices = [coding.matrix for block in self._blocks for coding in block if coding.matrix is not None]
        if any(matrix.shape[1] < len(matrix) - 1 for matrix in matrices):
            return None
        terms = [term.variables for term in self._terms_in_r_order]
        r_space = compute_column_space(encode_terms(terms, self.values, self.intercept), self.values, self.intercept)
        return terms if r_space == compute_column_space(self._blocks, self.values, self.intercept) else None

    @property
    def has_r_coding(self) -> bool:
        """Whether the design uses R's default contrasts."""
        return self.r_terms is not None and not any(variable.has_explicit_contrast for variable in self.patsy_variables)

    @cached_property
    def terms(self) -> Sequence[CodedTerm]:
        """The coded terms, in R's order."""
        if self.r_terms is not None and self.has_r_coding:
            return encode_terms(self.r_terms, self.values, self.intercept)
        blocks = (block for term in self._terms_in_r_order for block in term.blocks)
        return [tuple(map(self._restrict_to_used_levels, block)) for block in blocks]

    @cached_property
    def term_labels(self) -> list[str]:
        """The label of each coded term."""
        if self.has_r_coding:
            return super().term_labels
        return [term.name for term in self._terms_in_r_order for _ in term.blocks]

    def _restrict_to_used_levels(self, coding: Coding) -> Coding:
        variable = self.patsy_variables[coding.variable]
        if coding.matrix is None or not variable.value.has_levels:
            return coding
        level_indices = [variable.patsy_value.labels.index(label) for label in variable.value.labels]
        return replace(coding, matrix=coding.matrix[level_indices])

    def evaluate_new_data(self, data: pd.DataFrame) -> Floats:
        """Return the design matrix of ``data`` in patsy's layout, with NaN in incomplete rows."""
        values = [variable.evaluate_new_data(data) for variable in self.patsy_variables]
        x = Design(self.n, self.variables, self._blocks, self.intercept).build_matrix(values, len(data))
        for value in values:
            x[value.missing] = np.nan
        return x

    def check_predictable(self, row_selection: RowSelection) -> None:
        """Raise if a variable cannot be evaluated on new rows."""
        for variable in self.patsy_variables:
            variable.check_predictable()

    def repeat_rows(self, indices: Ints) -> Self:
        """Return the design of the fitted rows at ``indices``, with its transforms refitted."""
        variables = [variable.repeat_rows(indices) for variable in self.patsy_variables]
        return type(self)(len(indices), variables, self.patsy_terms, self.intercept, self._formula)


def read_design(
    info: patsy.DesignInfo, formula: PatsyFormula, matrix: Floats, columns: Collection[str], rows: FormulaRows
) -> PatsyDesign:
    """Return the design of ``info``, restricted to ``columns``. Raise unless it gives ``matrix`` on ``rows``."""
    factors = sorted(info.factor_infos, key=lambda factor: getattr(factor.origin, "start", 0))
    variables = [read_variable(info.factor_infos[factor], rows) for factor in factors]
    factor_indices = {factor: i for i, factor in enumerate(factors)}
    terms = []
    for term in info.terms:
        if term.factors:
            indices = frozenset(factor_indices[factor] for factor in term.factors)
            terms.append(PatsyTerm(term, indices, _build_kept_blocks(info, term, factor_indices, columns)))
    design = PatsyDesign(len(matrix), variables, terms, patsy.INTERCEPT in info.term_codings, formula)
    _check_columns(design, matrix)
    for variable in variables:
        patsy_code.check_arithmetic(variable.factor, variable.namespace, variable.full_value)
    return design


def _build_coding(variable: int, contrasts: Floats | None) -> Coding:
    return Coding(variable, contrasts is not None and contrasts.shape[1] < len(contrasts), contrasts)


def _build_kept_blocks(
    info: patsy.DesignInfo, term: patsy.Term, factor_indices: dict[patsy.EvalFactor, int], columns: Collection[str]
) -> list[CodedTerm]:
    """Return the blocks of ``term``. A block that lost columns to ``drop_cols=`` is split into single columns."""
    blocks = []
    names = iter(info.column_names[info.term_slices[term]])
    for subterm in info.term_codings[term]:
        matrices = {factor: contrast.matrix for factor, contrast in subterm.contrast_matrices.items()}
        block = tuple(_build_coding(factor_indices[factor], matrices.get(factor)) for factor in subterm.factors)
        is_kept = [name in columns for name in itertools.islice(names, subterm.num_columns)]
        if all(is_kept):
            blocks.append(block)
            continue
        column_blocks = _split_block_into_columns(block)
        if len(column_blocks) != len(is_kept):
            raise PybootError(
                f"drop_cols= removed part of {term.name()}, but a basis can be refitted only with all its "
                "columns. Use a smaller basis instead."
            )
        blocks += itertools.compress(column_blocks, is_kept)
    return blocks


def _split_block_into_columns(block: CodedTerm) -> list[CodedTerm]:
    """Return a block for each combination of one contrast from every factor. The first factor varies fastest."""
    choices = []
    for coding in reversed(block):
        contrasts: Iterable[Floats] = [] if coding.matrix is None else coding.matrix.T
        choices.append([_build_coding(coding.variable, column[:, None]) for column in contrasts] or [coding])
    return [choice[::-1] for choice in itertools.product(*choices)]


def _check_columns(design: PatsyDesign, matrix: Floats) -> None:
    values = [variable.patsy_value for variable in design.patsy_variables]
    for variable, value in zip(design.variables, values, strict=True):
        if value.has_levels and value.missing.any():
            raise make_data_mismatch_error(f"it gives {variable.name} other levels")
    start = int(design.intercept)
    for term in design.patsy_terms:
        for block in term.blocks:
            columns = build_term_columns(block, values).T
            fitted = matrix[:, start : start + columns.shape[1]]
            if fitted.shape != columns.shape or not are_numbers_close(fitted, columns):
                factors = (design.patsy_variables[i].factor for i in term.variables)
                is_mutable = any(map(patsy_code.has_mutable_settings, factors))
                caveat = " (unless its settings have been changed since the fit)" * is_mutable
                raise make_data_mismatch_error(f"it gives {term.name} other values, or another order{caveat}")
            start += columns.shape[1]
