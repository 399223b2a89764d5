"""The stored arguments of a fit, from which it can be refitted or updated."""

from collections.abc import Iterable, Mapping
from copy import replace
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Literal

import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.families import Family, as_family, gaussian
from pyboot_cv.families.links import as_link
from pyboot_cv.formula.contrast_arguments import Contrasts
from pyboot_cv.formula.frame import ModelFrame, RowArgument, build_model_frame
from pyboot_cv.formula.names import (
    FormulaSource,
    NameLookup,
    Namespace,
    bind_templates,
    find_variable_name,
    look_up_names,
    resolve_namespace,
)
from pyboot_cv.formula.scope import find_rebound_names
from pyboot_cv.formula.syntax import Node, is_placeholder, parse, quote_name, quote_text
from pyboot_cv.formula.terms import read_formula
from pyboot_cv.formula.updating import add_default_response, expand_dot, update_formula
from pyboot_cv.models.glm.solvers.problem import IrlsControl
from pyboot_cv.rcompat.printing import DEPARSE_DIGITS, format_number
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils import limits
from pyboot_cv.utils.data_frames import ColumnLookup, as_frame, take_snapshot
from pyboot_cv.utils.errors import PybootError, find_caller_frame, format_truncated_list
from pyboot_cv.utils.validation import validate_finite_number, validate_size

# The arguments that can be R expressions.
_EXPRESSION_ARGUMENTS = ("weights", "subset", "offset")
_CALL_ORDER = {
    "glm": "family data weights subset rows start offset contrasts maxit epsilon",
    "lm": "data subset rows weights contrasts offset",
    "glm.nb": "data weights subset rows start contrasts offset maxit epsilon init.theta link",
}


@dataclass(eq=False)
class Specification:
    """The arguments of a call of R's ``function``, copied so that later edits by the user cannot change them.

    ``names`` holds the variables and functions that the formula uses, other than columns of ``data``.
    ``call_arguments`` holds the text of the passed arguments, as the printed call shows it.
    ``used_columns`` lists the columns that the model reads. Pickling drops the others and clears ``has_all_columns``.
    """

    function: Literal["glm", "lm", "glm.nb"]
    formula: str
    names: NameLookup
    family: Family
    control: IrlsControl
    data: pd.DataFrame | None = None
    weights: RowArgument = None
    subset: RowArgument = None
    rows: ArrayLike | None = None
    offset: RowArgument = None
    start: ArrayLike | None = None
    contrasts: Contrasts | None = None
    call_arguments: Mapping[str, str] = field(default_factory=dict)
    used_columns: tuple[str, ...] = ()
    has_all_columns: bool = True

    @property
    def call(self) -> str:
        """The call as R prints it."""
        names = [name for name in _CALL_ORDER[self.function].split() if name in self.call_arguments]
        arguments = [f"{name} = {self.call_arguments[name]}" for name in names]
        formula = parse(self.formula, formula=True).text
        return f"{self.function}({', '.join([f'formula = {formula}', *arguments])})"

    @property
    def columns(self) -> list[str] | None:
        """The column names of ``data``, or None without data."""
        return None if self.data is None else list(ColumnLookup(self.data))

    @property
    def full_formula(self) -> str:
        """R's ``formula(fit)``, with ``.`` expanded to the columns."""
        return expand_dot(self.formula, self.columns)

    def build_frame(self) -> ModelFrame:
        """Evaluate the formula's variables on the selected, complete rows."""
        return build_model_frame(
            self.formula,
            self.data,
            self.names,
            weights=self.weights,
            offset=self.offset,
            subset=self.subset,
            rows=self.rows,
            contrasts=self.contrasts,
        )

    def with_arguments(self, arguments: Mapping[str, Any], **fields: Any) -> Specification:
        """Return a copy with new ``fields`` and ``arguments`` of `glm`, `lm` or `glm_nb`. None removes an argument."""
        call_arguments, caller = dict(self.call_arguments), find_caller_frame()[0]
        for name, value in arguments.items():
            if name == "family":
                fields["family"] = gaussian() if value is None else as_family(value)
            elif name == "link":
                fields["family"] = replace(self.family, link=as_link("log" if value is None else value))
            elif name in ("maxit", "epsilon"):
                fields["control"] = _update_control(fields.get("control", self.control), name, value)
            elif name == "data":
                fields |= {"data": None if value is None else take_snapshot(as_frame(value)), "has_all_columns": True}
            else:
                fields[name] = take_snapshot(value)
            if value is None:
                call_arguments.pop(name, None)
            elif name != "link":
                call_arguments[name] = _deparse_argument(name, value, caller)
        return replace(self, **fields, call_arguments=call_arguments)

    def bind_templates(self, env: NameLookup | None, *arguments: Any) -> tuple[NameLookup, list[Any]]:
        """Bind the t-strings among the ``arguments`` of a change, without rebinding this model's placeholders."""
        current = resolve_namespace(env)
        placeholders = {name: value for name, value in self.names.items() if is_placeholder(name)}
        return bind_templates(Namespace(placeholders | current, current.frame), *arguments)

    def update(
        self, formula: FormulaSource | None, env: NameLookup | None, arguments: Mapping[str, Any] | None = None
    ) -> Specification:
        """Return an updated copy. Names in the new text are looked up now, and all others keep their fitted values."""
        arguments = arguments or {}
        current, (text, *values) = self.bind_templates(env, formula, *arguments.values())
        arguments = dict(zip(arguments, values, strict=True))
        updated = self.with_arguments(arguments)
        new_trees = [parse(arguments[name]) for name in _EXPRESSION_ARGUMENTS if isinstance(arguments.get(name), str)]
        if text is not None:
            new_trees.append(parse(add_default_response(text), formula=True))
            updated = replace(updated, formula=update_formula(self.formula, text, self.columns))
        variables = updated._collect_variables()
        symbols, new_symbols = _collect_symbols(variables), _collect_symbols(new_trees)
        if unmatched := sorted(filter(is_placeholder, new_symbols - symbols - self.names.keys())):
            raise PybootError(
                f"The model has no term with the value of {format_truncated_list(unmatched)}. "
                f"To remove a term, copy it from {self.formula!r} into a plain string."
            )
        if not updated.has_all_columns:
            updated._check_columns_available(variables, current)
        fitted = look_up_names(symbols, self.names)
        lost_columns = set(self.used_columns) - set(updated.columns or ())
        names = fitted | look_up_names(new_symbols | lost_columns | (symbols & current.keys()), current)
        rewritten = {node.text for tree in new_trees for node in tree.walk()}
        kept = [node for node in variables if node.text not in rewritten]
        rebound = find_rebound_names(kept, updated.columns or (), fitted | dict(current), names)
        if conflicts := rebound - set(self.used_columns):
            raise PybootError(
                f"{format_truncated_list(sorted(conflicts))} has changed since the fit, and both the old terms and "
                "the new ones use it. Bind the new value with a t-string, or pass env= to use it in all terms."
            )
        return replace(updated, names=names)

    def _collect_variables(self) -> list[Node]:
        texts = [text for text in (self.weights, self.subset, self.offset) if isinstance(text, str)]
        return [*read_formula(self.formula, self.columns).nodes, *map(parse, texts)]

    def _check_columns_available(self, variables: list[Node], env: Mapping[str, Any]) -> None:
        """Raise if ``variables`` use a new name, which could be a column that pickling dropped."""
        new_names = {name for node in variables for name in node.names} - {*self.used_columns, *env}
        if missing_names := sorted(new_names - look_up_names(new_names, self.names).keys()):
            raise PybootError(
                f"This fit was saved with only the columns that it uses, so it has no "
                f"{format_truncated_list(missing_names)}. Pass data= to update, or env= for any other name."
            )

    def __replace__(self, **changes: Any) -> Specification:
        # Every fit makes copies, and the generated method is several times slower.
        return Specification(**vars(self) | changes)

    def __deepcopy__(self, memo: dict[int, Any]) -> Specification:
        # It is never mutated, and the default deep copy would drop columns through __getstate__.
        return self

    def __getstate__(self) -> dict[str, Any]:
        if self.data is None or self.data.shape[1] == len(self.used_columns):
            return vars(self)
        keys = ColumnLookup(self.data).keys
        return vars(self) | {"data": self.data[[keys[name] for name in self.used_columns]], "has_all_columns": False}


def _collect_symbols(nodes: Iterable[Node]) -> set[str]:
    return {symbol for node in nodes for symbol in node.symbols}


def _update_control(control: IrlsControl, name: str, value: Any) -> IrlsControl:
    if value is None:
        value = getattr(IrlsControl(), name)
    if name == "maxit":
        return replace(control, maxit=validate_size("maxit", value, 1, limits.MAX_ITERATIONS))
    epsilon = validate_finite_number("epsilon", value, "a positive number, such as 1e-8", lambda value: value > 0)
    return replace(control, epsilon=epsilon)


def _deparse_argument(name: str, value: Any, caller: FrameType) -> str:
    """Return the text of an argument in R's printed call, which is its variable name in ``caller`` if it has one."""
    if name == "family":
        if isinstance(value, Family):
            return repr(value)
        return quote_text(value) if isinstance(value, str) else as_family(value).name
    if name in ("start", "maxit", "epsilon"):
        numbers = [format_number(number, DEPARSE_DIGITS) for number in to_vector(value, name).as_numbers(name).ravel()]
        return f"c({', '.join(numbers)})" if name == "start" else numbers[0]
    if name == "contrasts" and isinstance(value, Mapping):
        texts = {
            key: quote_text(contrast) if isinstance(contrast, str) else find_variable_name(contrast, "matrix", caller)
            for key, contrast in value.items()
        }
        return f"list({', '.join(f'{quote_name(str(key))} = {text}' for key, text in texts.items())})"
    if name in _EXPRESSION_ARGUMENTS and isinstance(value, str):
        return parse(value).text
    return find_variable_name(value, name, caller)
