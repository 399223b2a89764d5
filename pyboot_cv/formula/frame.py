"""R's model frame: the variables of a formula, evaluated on the data and restricted to the fitted rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.formula.contrast_arguments import Contrasts, set_contrasts
from pyboot_cv.formula.design import Design, Variable
from pyboot_cv.formula.design_cache import build_design
from pyboot_cv.formula.evaluation import Evaluator
from pyboot_cv.formula.expression import Expression, evaluate_expression, evaluate_expression_cached
from pyboot_cv.formula.missing_values import find_complete_rows
from pyboot_cv.formula.names import FormulaSource, NameLookup, bind_templates
from pyboot_cv.formula.scope import Scope, bind_names
from pyboot_cv.formula.subsets import select_subset_rows
from pyboot_cv.formula.syntax import Name, OperatorChain, parse
from pyboot_cv.formula.terms import RANDOM_EFFECTS_MESSAGE, Formula, read_formula
from pyboot_cv.rcompat.vectors import Vector, find_missing, to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import ColumnLookup, Table, as_frame, check_alignment
from pyboot_cv.utils.errors import PybootError, format_count

RowArgument = ArrayLike | FormulaSource | None


@dataclass(eq=False)
class ModelFrame:
    """The evaluated variables and the design of a formula.

    ``rows`` holds the indices of the fitted rows in the data, in any order and possibly repeated, or is None for all
    rows. ``incomplete_count`` is the number of rows that were dropped for missing values.
    """

    formula: Formula
    scope: Scope
    design: Design
    response: Variable
    weights: Variable | None
    offsets: list[Variable]
    rows: Ints | None
    incomplete_count: int
    data_index: pd.Index

    @cached_property
    def index(self) -> pd.Index:
        """The labels of the fitted rows."""
        return self.data_index if self.rows is None else self.data_index.take(self.rows)

    def locate_rows(self, data: pd.DataFrame) -> Ints | None:
        """Return the indices of the fitted rows in ``data``, or None if it consists of exactly those rows."""
        row_count = len(data)
        if row_count not in (self.scope.n, self.design.n):
            raise make_data_mismatch_error(f"it has {format_count(row_count, 'row')}, not {self.scope.n:,}")
        if row_count == self.scope.n and not self._describe_difference(data, None):
            return self.rows
        if difference := self._describe_difference(data, self.rows if row_count == self.design.n else None):
            raise make_data_mismatch_error(difference)
        return None

    def _describe_difference(self, data: pd.DataFrame, rows: Ints | None) -> str | None:
        """Return a description of how ``data`` differs from ``rows`` of the original data, or None if it does not."""
        columns = ColumnLookup(data)
        for name in self.scope.data_column_names:
            if (column := columns.get(name)) is None:
                return f"it has no column {name!r}"
            fitted = self.scope.row_variables[name]
            expected = fitted if rows is None else fitted[rows]
            if not expected.is_close_to(to_vector(column, name, fitted.seconds_per_unit)):
                return f"its column {name!r} has other values, or another order"
        return None

    def evaluate_new_data(self, data: pd.DataFrame) -> tuple[Floats, Floats]:
        """Return the model matrix and the offset of new rows, with NaN in the rows that are incomplete."""
        values, offset = self.evaluate_new_variables(data)
        x = self.design.build_matrix(values, len(data))
        for value in values:
            x[value.missing] = np.nan
        return x, offset

    def evaluate_new_variables(self, data: pd.DataFrame) -> tuple[list[Vector], Floats]:
        """Return the values of the design's variables, and the offset, for new rows."""
        if not all(isinstance(offset, Expression) for offset in self.offsets):
            raise PybootError(
                "The offset was given as an array, so new rows have none. Fit with it as text, offset='log(holders)'."
            )
        values, offsets = (
            [variable.evaluate_new_data(data) for variable in variables if isinstance(variable, Expression)]
            for variables in (self.design.variables, self.offsets)
        )
        return values, sum((offset.values.ravel() for offset in offsets), np.zeros(len(data)))


def make_data_mismatch_error(difference: str) -> PybootError:
    """Return the error for a ``data`` argument that has this ``difference`` from the fitted data."""
    return PybootError(
        f"data is not the data that was fitted: {difference}. Pass the same rows in the same order, or fit again."
    )


def build_model_frame(
    source: FormulaSource,
    data: Table | None,
    names: NameLookup,
    *,
    weights: RowArgument = None,
    offset: RowArgument = None,
    subset: RowArgument = None,
    rows: ArrayLike | None = None,
    contrasts: Contrasts | None = None,
    keep_missing_predictors: bool = False,
    keep_unused_levels: bool = False,
) -> ModelFrame:
    """Build the model frame of the formula ``source``. As in R, rows are dropped after the variables are evaluated.

    With ``keep_missing_predictors``, only a missing response drops a row, and a factor may have a single level. With
    ``keep_unused_levels``, a factor predictor keeps the levels that occur in no fitted row.
    """
    names, (text, weights, offset, subset) = bind_templates(names, source, weights, offset, subset)
    columns = None if data is None else ColumnLookup(as_frame(data))
    formula = read_formula(text, columns)
    formula.emit_warnings()
    arguments = {"weights": weights, "offset": offset, "subset": subset}
    argument_nodes = {name: parse(value) for name, value in arguments.items() if isinstance(value, str)}
    # A column that appears only in a removed term, as in . - id, is not copied and may have any type.
    removed_columns = [node for node in formula.removed if isinstance(node, Name) and columns and node.name in columns]
    nodes = [node for node in formula.nodes if node not in removed_columns] if removed_columns else formula.nodes
    scope = bind_names([*nodes, *argument_nodes.values()], columns, names)
    index = pd.RangeIndex(scope.n) if columns is None else columns.data.index
    if not scope.n:
        raise PybootError("The data has no rows.")

    evaluate = evaluate_expression if subset is None and rows is None else evaluate_expression_cached
    response = evaluate(formula.response, scope)
    variables = []
    for node in formula.variables:
        if isinstance(node, OperatorChain):
            _reject_random_effect(node, scope)
        variables.append(evaluate(node, scope))
    offsets: list[Variable] = [evaluate(node, scope) for node in formula.offsets]
    row_arguments: dict[str, Variable] = {}
    for name, value in (("offset", offset), ("weights", weights)):
        if name in argument_nodes:
            row_arguments[name] = evaluate(argument_nodes[name], scope)
        elif value is not None:
            row_arguments[name] = _build_array_variable(name, value, index)
    all_variables = [response, *variables, *offsets, *row_arguments.values()]
    if "offset" in row_arguments:
        offsets.append(row_arguments["offset"])

    # R also drops the rows that are missing in a removed variable.
    removed_nodes = [node for node in formula.removed if node not in removed_columns]
    missing_masks = [Evaluator(scope, {}).evaluate_column(node).missing for node in removed_nodes]
    missing_masks += [find_missing(columns[node.name]) for node in removed_columns if columns]
    selection = select_subset_rows(argument_nodes.get("subset", subset), rows, scope, index)
    required, missing_masks = ([response], []) if keep_missing_predictors else (all_variables, missing_masks)
    fitted_rows = find_complete_rows(selection.rows, required, missing_masks, scope, index)
    factors = [(variable, variable.value) for variable in variables if keep_unused_levels and variable.value.is_factor]
    for variable in all_variables:
        variable.restrict_to_rows(fitted_rows)
    for variable, value in factors:
        variable.value = value if fitted_rows is None else value[fitted_rows]
    for variable in variables:
        if len(variable.value.labels) == 1 and variable.value.has_levels and not keep_missing_predictors:
            raise variable.node.span.make_error(
                f"{variable.name} is {variable.value.labels[0]!r} in every fitted row. Drop the term."
            )
    if contrasts is not None:
        set_contrasts(contrasts, variables, columns)

    design = build_design(formula, scope.n if fitted_rows is None else len(fitted_rows), variables)
    incomplete_count = selection.missing_count + (scope.n if selection.rows is None else len(selection.rows)) - design.n
    weights_variable = row_arguments.get("weights")
    return ModelFrame(formula, scope, design, response, weights_variable, offsets, fitted_rows, incomplete_count, index)


def _reject_random_effect(node: OperatorChain, scope: Scope) -> None:
    """Raise if ``node`` has the form ``x | group``, which R's ``lm`` would evaluate as a logical OR."""
    if node.operators[0] == "|":
        last = node.operands[-1]
        parts = last.operands if isinstance(last, OperatorChain) and last.operators[0] in ("/", ":") else [last]
        for group in (scope.row_variables.get(part.name) for part in parts if isinstance(part, Name)):
            if group is not None and (group.has_levels or (group.values > 1).any()):
                raise node.span.make_error(RANDOM_EFFECTS_MESSAGE)


def _build_array_variable(name: str, value: RowArgument, index: pd.Index) -> Variable:
    check_alignment(name, value, index)
    vector = to_vector(value, name, copy=True)
    if vector.values.shape != (len(index),):
        raise PybootError(
            f"{name} has {format_count(vector.values.size, 'value')} for {len(index):,} rows. Pass one value per row."
        )
    return Variable(getattr(value, "name", None) or name, vector)
