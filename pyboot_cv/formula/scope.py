"""Resolution of the names in a formula: columns of the data first, then the `NameLookup`."""

import inspect
from collections.abc import Collection, Iterable
from copy import replace
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pyboot_cv.formula.caller import UnresolvedName
from pyboot_cv.formula.contrasts import CONTRASTS
from pyboot_cv.formula.functions import CONSTANTS, FUNCTIONS
from pyboot_cv.formula.names import NameLookup, look_up_names
from pyboot_cv.formula.syntax import Call, Name, Node, OperatorChain, VerbatimName, is_placeholder
from pyboot_cv.formula.user_functions import UserFunction
from pyboot_cv.rcompat.vectors import Vector, to_vector
from pyboot_cv.utils.arrays import Ints, Mask
from pyboot_cv.utils.data_frames import ColumnLookup, check_alignment, take_snapshot
from pyboot_cv.utils.errors import PybootError, format_suggestion, format_truncated_list, format_value

_R_EQUIVALENTS = {
    "True": "TRUE",
    "False": "FALSE",
    "None": "NULL",
    "Q": "back quotes, as in `my name`",
    "center": "scale(x, scale = FALSE)",
    "standardize": "scale(x)",
    "cr": "ns(x, df)",
    "power": "I(x^p)",
    "where": "ifelse(test, yes, no)",
    "maximum": "pmax(x, y)",
    "minimum": "pmin(x, y)",
}
_NOT_PORTED = {
    **dict.fromkeys(["te", "ti", "t2"], ("mgcv's smooths", "Call gam with lo(x, z)")),
    **dict.fromkeys(["rcs", "pspline"], ("Other packages' splines", "Write ns(x, df) or bs(x, df)")),
    **dict.fromkeys(["Surv", "strata", "cluster", "frailty"], ("Survival models", "Remove the term")),
    "Error": ("Error strata and mixed models", "For a fixed effect, write factor(group)"),
}
# The packages of the R functions that are not in base.
_R_PACKAGES = {
    **dict.fromkeys(["bs", "ns"], "splines"),
    **dict.fromkeys(["C", "median", "offset", "poly", "quantile", "relevel", "sd", "var", *CONTRASTS], "stats"),
    **dict.fromkeys(["plogis", "pnorm", "qlogis", "qnorm"], "stats"),
}
# A longer formula is not repeated in the hint, since the error already shows it.
_MAX_HINT_LENGTH = 80


@dataclass
class Scope:
    """Copies of the values that a model's expressions reference. Those in ``row_variables`` have ``n`` rows.

    ``external_values`` holds the original Python values of the names that are not in ``data_column_names``, so that
    they can be bound again.
    """

    n: int
    row_variables: dict[str, Vector]
    constants: dict[str, Vector | None]
    functions: dict[str, UserFunction]
    data_column_names: tuple[str, ...]
    external_values: dict[str, Any]

    def select_rows(self, rows: Ints | Mask, names: Iterable[str]) -> Scope:
        """Return a scope with only ``rows`` of the row variables ``names``."""
        row_variables = {name: self.row_variables[name][rows] for name in names if name in self.row_variables}
        return replace(self, n=int(rows.sum()) if rows.dtype == bool else len(rows), row_variables=row_variables)

    def bind_new_data(self, data: pd.DataFrame, names: Iterable[str]) -> Scope:
        """Return a scope in which the row variables ``names`` are read from ``data``."""
        columns, required_names = ColumnLookup(data), sorted(name for name in names if name in self.row_variables)
        if missing_names := [repr(name) for name in required_names if name not in columns]:
            raise PybootError(
                f"newdata has no column {format_truncated_list(missing_names)}, which the model uses. Add it."
            )
        row_variables = {name: self._coerce_to_fitted_type(name, columns[name]) for name in required_names}
        return replace(self, n=len(data), row_variables=row_variables)

    def _coerce_to_fitted_type(self, name: str, column: pd.Series) -> Vector:
        fitted = self.row_variables[name]
        new_value = to_vector(column, f"The column {name!r}", fitted.seconds_per_unit)
        if not fitted.is_factor:
            is_date_text = fitted.seconds_per_unit and new_value.has_levels
            return new_value.as_dates(fitted.seconds_per_unit) if is_date_text else new_value
        # A factor keeps its fitted codes and order, whatever the encoding of the new column.
        new_value = new_value.as_factor()
        return replace(new_value.recode_levels(list(dict.fromkeys(fitted.labels + new_value.labels))), kind=fitted.kind)


def bind_names(nodes: Iterable[Node], columns: ColumnLookup | None, names: NameLookup) -> Scope:
    """Return a scope with copies of the values that ``nodes`` reference, so later mutation cannot affect the model."""
    row_variables: dict[str, Vector] = {}
    constants: dict[str, Vector | None] = {}
    functions: dict[str, UserFunction] = {}
    external_values: dict[str, Any] = {}
    set_operand_names: set[str] = set()
    for node in [part for root in nodes for part in root.walk()]:
        if isinstance(node, VerbatimName) and columns is not None and node.name in columns:
            raise node.span.make_error(f"{node.name} is also a column name. For the column, write `{node.name}`.")
        if isinstance(node, Name) and node.name not in row_variables and node.name not in constants:
            if columns is not None and (column := columns.get(node.name)) is not None:
                row_variables[node.name] = to_vector(column, f"The column {node.name!r}", copy=True)
            else:
                external_values[node.name] = take_snapshot(_resolve_variable(node, columns, names))
                constants[node.name] = _as_vector(node, external_values[node.name])
        elif isinstance(node, Call) and (user_function := _resolve_function(node, names)):
            functions[node.function] = user_function
        elif isinstance(node, OperatorChain) and node.operators[0] == "%in%":
            set_operand_names |= node.operands[1].names
    data_column_names = tuple(row_variables)
    n = len(columns.data.index) if columns else max((len(value) for value in constants.values() if value), default=0)
    for name, value in list(constants.items()):
        if value is not None and len(value) == n > 1 and name not in set_operand_names:
            if columns:
                check_alignment(name, external_values[name], columns.data.index)
            row_variables[name] = value
            del constants[name]
    return Scope(n, row_variables, constants, functions, data_column_names, external_values | functions)


def find_rebound_names(
    nodes: Iterable[Node], columns: Collection[str], old_names: NameLookup, new_names: NameLookup
) -> set[str]:
    """Return the names in ``nodes``, other than ``columns``, that differ between ``old_names`` and ``new_names``."""
    rebound_names = set()
    for node in (part for root in nodes for part in root.walk()):
        if isinstance(node, Call) and _resolve_function(node, old_names) != _resolve_function(node, new_names):
            rebound_names.add(node.function)
        elif isinstance(node, Name) and node.name not in columns and look_up_names([node.name], old_names):
            old_value = _as_vector(node, _resolve_variable(node, None, old_names))
            new_value = _as_vector(node, _resolve_variable(node, None, new_names))
            if old_value is not new_value and (
                old_value is None or new_value is None or not old_value.is_close_to(new_value)
            ):
                rebound_names.add(node.name)
    return rebound_names


def _as_vector(node: Name, value: Any) -> Vector | None:
    try:
        return None if value is None else to_vector(value, node.name, copy=True)
    except PybootError as error:
        raise node.span.make_error(f"The data has no column {node.name!r}, and your variable {error}") from None


def _resolve_variable(node: Name, columns: ColumnLookup | None, names: NameLookup) -> Any:
    name = node.name
    if isinstance(node, VerbatimName) and is_placeholder(name):
        value = _get_bound_value(node, name, names)
        if callable(value) or isinstance(value, UserFunction):
            raise node.span.make_error(f"{name} is a function. Call it, as in {name}(x).")
        return value
    if name.startswith("base::") and (constant := name.removeprefix("base::")) in CONSTANTS:
        return CONSTANTS[constant]
    resolved = CONSTANTS | look_up_names([name], names)
    value = resolved.get(name)
    if isinstance(value, UnresolvedName) and name in CONSTANTS and not value.conflicts_with_r:
        return CONSTANTS[name]
    if name in resolved and not (callable(value) or inspect.ismodule(value) or isinstance(value, UnresolvedName)):
        return value
    column_names = list(columns or ())
    if name in ("True", "False", "None"):
        raise node.span.make_error(f"{name} is Python. In an R formula, write {_R_EQUIVALENTS[name]}.")
    if name.partition(".")[2] in column_names:
        raise node.span.make_error(f"Write the column's name alone: {name.partition('.')[2]}.")
    if isinstance(value, UnresolvedName):
        hint = f" For R's {name}, write base::{name}." if name in CONSTANTS else format_suggestion(name, column_names)
        raise node.span.make_error(
            f"There is no column {name!r}, and {_explain_unresolved_name(node, name, value)}{hint}"
        )
    hint = format_suggestion(name, column_names)
    if not hint:
        columns_text = format_truncated_list(map(repr, column_names), 12)
        hint = f" The columns are {columns_text}." if column_names else " Pass data=."
        if name.isidentifier() and name not in resolved:
            hint += f" If it is a variable outside the calling frame, {_format_binding_hint(node, name)}."
    raise node.span.make_error(f"There is no column or variable {name!r}.{hint}")


def _get_bound_value(node: Node, placeholder: str, names: NameLookup) -> Any:
    if placeholder not in names:
        raise node.span.make_error(f'No value is bound to {placeholder}. Write the formula as a t-string: t"...".')
    return names[placeholder]


def _format_binding_hint(node: Node, name: str) -> str:
    """Return the advice to bind ``name``, which is the first token of ``node``, with the source as a t-string."""
    source, start = node.span.source, node.span.start
    template = f"{source[:start]}{{{name}}}{source[start + len(name) :]}"
    if len(template) > _MAX_HINT_LENGTH or not source.startswith(name, start) or '"' in source:
        template = f"... {{{name}}} ..."
    return f'bind it with a t-string, t"{template}", or pass env={{{name!r}: {name}}}'


def _explain_unresolved_name(node: Node, name: str, unresolved: UnresolvedName) -> str:
    return f"{name} {unresolved.reason}. To use the Python value, {_format_binding_hint(node, name)}."


def _resolve_function(node: Call, names: NameLookup) -> UserFunction | None:
    """Return the user-defined function that ``node`` calls, or None if it calls one of R's."""
    name = node.function
    if is_placeholder(name):
        candidate = _get_bound_value(node, name, names)
        if not (callable(candidate) or isinstance(candidate, UserFunction)):
            raise node.span.make_error(
                f"{name} is called, but its value is {format_value(candidate)}. Bind a function."
            )
    else:
        candidate = None if name.startswith("__") or "::" in name else look_up_names([name], names).get(name)
        # Formula text may come from elsewhere, and must not reach os.remove merely because it is imported.
        if inspect.isbuiltin(candidate) or inspect.isclass(candidate):
            candidate = None
    if isinstance(candidate, UserFunction):
        return candidate
    if callable(candidate):
        return UserFunction(candidate)
    is_r_function = node.bare_name in FUNCTIONS
    if isinstance(candidate, UnresolvedName) and candidate.conflicts_with_r:
        hint = f" For R's function, write {_R_PACKAGES.get(name, 'base')}::{name}()." if is_r_function else ""
        raise node.span.make_error(f"The name {_explain_unresolved_name(node, name, candidate)}{hint}")
    if is_r_function:
        return None
    if name in ("s", "lo"):
        raise node.span.make_error(f"{name}() is a smooth term of gam. Call gam, or write ns(x, df) for a fixed basis.")
    if name in _NOT_PORTED:
        feature, fix = _NOT_PORTED[name]
        raise node.span.make_error(f"{feature} are not ported. {fix}, or wrap another package's model in Procedure.")
    bare_name = name.rpartition(".")[2]
    if bare_name in _R_EQUIVALENTS or bare_name in FUNCTIONS:
        raise node.span.make_error(
            f"{name}() is Python. In an R formula, write {_R_EQUIVALENTS.get(bare_name, f'{bare_name}(...)')}."
        )
    if isinstance(candidate, UnresolvedName):
        raise node.span.make_error(
            f"A formula has no function {name!r}, and {_explain_unresolved_name(node, name, candidate)}"
        )
    raise node.span.make_error(
        f"A formula has no function {name!r}.{format_suggestion(name, FUNCTIONS)} "
        f"Define it in Python and {_format_binding_hint(node, name)}, or compute the column first."
    )
