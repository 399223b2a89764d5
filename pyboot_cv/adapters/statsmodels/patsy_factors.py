"""A patsy factor: its code, its captured names and its fitted transforms.

Parsing the formula again would lose local functions and reread loop variables, so a factor is evaluated in patsy's
snapshot of its names. This is the only module that reads patsy's private attributes and factor state.
"""

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy
from patsy.splines import BS

from pyboot_cv.adapters.transforms import StatefulTransform
from pyboot_cv.formula.bases import CutIntervals, Spline
from pyboot_cv.rcompat.vectors import Vector, format_label, to_vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError

_COLUMN_TYPES = (np.ndarray, pd.Series, pd.DataFrame, pd.Categorical, list)


@dataclass(frozen=True, eq=False)
class PatsyNamespace:
    """The per-row variables that a factor's code can name, restricted to ``rows``.

    A name is a column of ``data``, or an entry of ``external_values`` with ``fitted_length`` elements, of which
    ``data`` corresponds to those at ``kept_indices``. ``accessed_values`` records each lookup.
    """

    data: pd.DataFrame
    external_values: Any
    fitted_length: int
    kept_indices: Ints | None = None
    rows: Ints | None = None
    as_floats: bool = False
    accessed_values: dict[str, Any] = field(default_factory=dict, init=False)

    def __getitem__(self, name: str) -> Any:
        value = self.data[name] if name in self.data else self._get_external_column(name)
        value = self.accessed_values[name] = take_rows(value, self.rows)
        return value.astype(float) if self.as_floats and is_integer(value) else value

    def _get_external_column(self, name: str) -> Any:
        value = self.external_values[name]
        if not isinstance(value, _COLUMN_TYPES) or np.shape(value)[:1] != (self.fitted_length,):
            raise KeyError(name)
        return take_rows(value, self.kept_indices)

    def repeat_rows(self, rows: Ints) -> PatsyNamespace:
        """Return a namespace whose data is ``rows`` of the columns accessed so far."""
        columns = [name for name in self.accessed_values if name in self.data]
        kept_indices = rows if self.kept_indices is None else self.kept_indices[rows]
        return replace(self, data=self.data[columns].take(rows), kept_indices=kept_indices)


def get_factor_namespace(info: patsy.FactorInfo) -> Any:
    """Return the variables that patsy captured for the factor."""
    return info.state["eval_env"].namespace


def take_rows(value: Any, rows: Ints | None) -> Any:
    """Return ``rows`` of ``value``, or all of it if ``rows`` is None."""
    return value if rows is None else (np.asarray(value) if isinstance(value, list) else value).take(rows, axis=0)


def is_integer(value: Any) -> bool:
    """Return whether ``value`` has an integer dtype."""
    return getattr(getattr(value, "dtype", None), "kind", "") in ("i", "u")


class _ExtrapolatingBS(BS):
    """A ``bs`` that extrapolates as R's does. patsy's raises beyond its knots, yet a fold holds out each extreme."""

    def transform(self, x: Any, *settings: Any, **named_settings: Any) -> Floats:
        return self.basis(np.asarray(x, float)).values

    def memorize_chunk(self, *arguments: Any, **keywords: Any) -> None:
        super().memorize_chunk(*arguments, **keywords)
        self._intercept = self._tmp["args"]["include_intercept"]

    def memorize_finish(self) -> None:
        super().memorize_finish()
        knots, order = self._all_knots.astype(float).tolist(), self._degree + 1
        self.basis = Spline(tuple(knots[order:-order]), (knots[0], knots[-1]), self._degree, self._intercept)


def _clone_unfitted_transform(transform: Any) -> Any:
    if isinstance(transform, StatefulTransform):
        return StatefulTransform(transform.fit_basis)
    return _ExtrapolatingBS() if isinstance(transform, BS) else type(transform)()


def get_transform_state(transform: Any) -> Hashable:
    """Return the basis that ``transform`` fitted if it is one of R's, and otherwise ``transform`` itself."""
    return getattr(transform, "basis", transform)


@dataclass(frozen=True, eq=False)
class PatsyFactor:
    """A factor with its evaluation ``state``. ``categories`` are patsy's levels, or None for a numeric factor."""

    eval_factor: patsy.EvalFactor
    state: dict[str, Any]
    categories: tuple[Any, ...] | None

    @property
    def name(self) -> str:
        """The factor's code, as written in the formula."""
        return self.eval_factor.name()

    @cached_property
    def tree(self) -> Any:
        """The syntax tree of the evaluated code, in which each transform has a unique name."""
        return ast.parse(self.state["eval_code"].strip(), mode="eval").body

    @cached_property
    def transforms(self) -> dict[str, Any]:
        """The transforms that each fold refits. As in R, the breaks of ``cut`` are fixed once."""
        transforms = self.state["transforms"].items()
        return {name: value for name, value in transforms if not isinstance(get_transform_state(value), CutIntervals)}

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The labels of ``categories``."""
        return tuple(map(format_label, self.categories or ()))

    def resolve_name(self, node: ast.AST) -> Any:
        """Return the object that the dotted name ``node`` refers to, or None."""
        if isinstance(node, ast.Attribute):
            return getattr(self.resolve_name(node.value), node.attr, None)
        return self.state["eval_env"].namespace.get(node.id) if isinstance(node, ast.Name) else None

    def evaluate_node(self, node: ast.expr, namespace: PatsyNamespace) -> Any:
        """Evaluate the subexpression ``node`` in ``namespace``."""
        names = patsy.eval.VarLookupDict([namespace, self.state["transforms"]])
        return self.state["eval_env"].eval(ast.unparse(node), inner_namespace=names)

    def evaluate_raw(self, namespace: PatsyNamespace) -> Any:
        """Evaluate the factor in ``namespace``, and return patsy's unconverted result."""
        if self.name.isidentifier() and self.name in namespace.data:
            return namespace[self.name]
        with np.errstate(all="ignore"):
            return self.eval_factor.eval(self.state, namespace)

    def evaluate(self, namespace: PatsyNamespace) -> Vector:
        """Evaluate the factor in ``namespace``, and return an R vector."""
        return self.as_vector(self.evaluate_raw(namespace))

    def as_vector(self, result: Any) -> Vector:
        """Convert ``result`` to an R vector. Levels that patsy has not seen follow ``categories``."""
        if self.categories is None:
            numbers = to_vector(result, self.name)
            values = np.full(len(numbers), np.nan) if numbers.has_levels else numbers.values
            return Vector(values[:, 0] if values.shape[1:] == (1,) else values)
        is_boxed = type(result).__name__ == "_CategoricalBox"
        unboxed = result.data if is_boxed else result
        column = unboxed if isinstance(unboxed, pd.Series) else pd.Series(unboxed)
        if not is_boxed and pd.api.types.is_bool_dtype(column.dtype) and self.categories == (False, True):
            return to_vector(column, self.name)
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        codes, levels = (column.array.codes, column.array.categories) if is_categorical else pd.factorize(column)
        observed_levels = levels.tolist()
        level_codes = {level: code for code, level in enumerate(dict.fromkeys([*self.categories, *observed_levels]))}
        values = np.array([*(level_codes[level] for level in observed_levels), np.nan])[codes]
        labels = tuple(map(format_label, level_codes))
        if is_categorical:
            return Vector(values, "ordered" if column.dtype.ordered else "factor", labels)
        has_explicit_levels = is_boxed and result.levels is not None
        is_text = not has_explicit_levels and all(isinstance(category, str) for category in self.categories)
        return Vector(values, "text" if is_text else "factor", labels)

    def refit_transforms(self, namespace: PatsyNamespace) -> PatsyFactor:
        """Return a copy of the factor whose transforms are fitted to ``namespace``."""
        unfitted = {name: _clone_unfitted_transform(transform) for name, transform in self.transforms.items()}
        passes = [names & unfitted.keys() for names in self.state["pass_bins"]]
        state = self.state | {"transforms": self.state["transforms"] | unfitted, "pass_bins": passes}
        try:
            for pass_index in range(len(passes)):
                self.eval_factor.memorize_chunk(state, pass_index, namespace)
                self.eval_factor.memorize_finish(state, pass_index)
        except (patsy.PatsyError, ValueError) as error:
            raise PybootError(f"{self.name} cannot be fitted. {error}") from None
        return replace(self, state=state | {"pass_bins": self.state["pass_bins"]})


def read_factor(info: patsy.FactorInfo, training_namespace: PatsyNamespace) -> PatsyFactor:
    """Return the factor that ``info`` describes.

    patsy treats a transform as stateful only if it is called by a bare name. A call such as ``pcv.ns(x, 3)`` is
    rewritten to use one, and is fitted to ``training_namespace``.
    """
    factor = PatsyFactor(info.factor, info.state, info.categories)
    if "." not in factor.name:
        return factor
    tree = ast.parse(factor.name.strip(), mode="eval")
    renamed: dict[str, Any] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            function = factor.resolve_name(node.func)
            if hasattr(function, "__patsy_stateful_transform__"):
                node.func = ast.Name(f"_transform{len(renamed)}")
                renamed[node.func.id] = function
    if not renamed:
        return factor
    state: dict[str, Any] = {}
    environment = info.state["eval_env"].with_outer_namespace(renamed)
    patsy.EvalFactor(ast.unparse(tree)).memorize_passes_needed(state, environment)
    # patsy keeps only the names that the new code uses, but the original code is still analysed.
    return replace(factor, state=state | {"eval_env": environment}).refit_transforms(training_namespace)
