"""A patsy factor as a design variable whose transforms are refitted in each fold."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy
from patsy.splines import BS
from patsy.state import Center, Standardize

from pyboot_cv.adapters.statsmodels import patsy_code
from pyboot_cv.adapters.statsmodels.patsy_factors import (
    PatsyFactor,
    PatsyNamespace,
    get_factor_namespace,
    get_transform_state,
    read_factor,
    take_rows,
)
from pyboot_cv.adapters.statsmodels.rows import FormulaRows
from pyboot_cv.formula.bases import Polynomial, Spline
from pyboot_cv.formula.design import Variable, depends_on_other_rows
from pyboot_cv.formula.frame import make_data_mismatch_error
from pyboot_cv.rcompat.collation import make_collation_key
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError


@dataclass(frozen=True)
class _FittedFactorState:
    """A fitted factor. Two instances are equal if their transforms have the same state."""

    key: tuple[Hashable, ...]
    factor: PatsyFactor = field(compare=False)


@dataclass(eq=False, kw_only=True)
class PatsyVariable(Variable):
    """A factor whose value is ``full_value`` in all rows of ``namespace``, of which ``rows`` were fitted.

    In the fitted rows it is ``patsy_value`` on patsy's levels, and ``value`` on the used levels in R's order. Its
    transforms were fitted to ``training_namespace``.
    """

    name: str
    value: Vector
    patsy_value: Vector
    full_value: Vector
    factor: PatsyFactor
    namespace: PatsyNamespace
    rows: Ints | None
    training_namespace: PatsyNamespace
    has_explicit_contrast: bool
    is_stateful: bool
    is_nested: bool
    is_affine: bool

    def find_cross_row_dependency(self) -> str | None:
        """Describe how the value depends on other rows, or return None if it does not."""
        if self.name.isidentifier() or patsy_code.is_provably_rowwise(self.factor):
            return None

        def evaluate_rows(rows: Ints) -> Vector:
            return self.factor.evaluate(replace(self.namespace, rows=rows))

        return "a mean, a rank, a lag or the like" if depends_on_other_rows(self.full_value, evaluate_rows) else None

    def check_resamplable(self) -> None:
        """Raise if the variable cannot be evaluated fold by fold."""
        super().check_resamplable()
        self._check_settings()

    def _check_settings(self) -> None:
        """Raise unless refitting to the same rows gives the same value. patsy does not copy the user's knots."""
        if self.is_stateful and patsy_code.has_mutable_settings(self.factor):
            refitted = self.factor.refit_transforms(self.training_namespace)
            if not self.full_value.is_close_to(refitted.evaluate(self.namespace)):
                raise PybootError(f"An argument of {self.name} was modified since the fit. Fit again.")

    @property
    def quantile_column(self) -> Floats | None:
        """The column whose quantiles determine a spline's knots, or None."""
        call = self.factor.tree
        if not isinstance(patsy_code.get_sole_transform_state(self.factor), BS | Spline) or not call.args:
            return None
        probe = replace(self.namespace)
        for setting in patsy_code.get_transform_settings(call):
            self.factor.evaluate_node(setting, probe)
        if probe.accessed_values:
            return None
        values = np.asarray(self.factor.evaluate_node(call.args[0], self.namespace), float)
        return np.ravel(take_rows(values, self.rows))

    def _map_to_namespace_rows(self, rows: Ints) -> Ints:
        return rows if self.rows is None else self.rows[rows]

    def fit_state(self, training: Ints) -> Hashable:
        """Fit the transforms to the ``training`` rows."""
        factor = self.factor.refit_transforms(replace(self.namespace, rows=self._map_to_namespace_rows(training)))
        return _FittedFactorState(tuple(map(get_transform_state, factor.transforms.values())), factor)

    def apply_state(self, state: Any) -> Vector:
        """Evaluate the variable in all fitted rows, with a state that `fit_state` returned."""
        value = self._evaluate_held_out(state.factor, replace(self.namespace, rows=self.rows))
        return replace(value.recode_levels(self.value.labels), kind=self.value.kind) if value.has_levels else value

    def _evaluate_held_out(self, factor: PatsyFactor, namespace: PatsyNamespace) -> Vector:
        try:
            return factor.evaluate(namespace)
        except patsy.PatsyError as error:
            raise PybootError(f"{self.name} cannot be computed for held-out rows. {error.message}") from None

    def check_predictable(self) -> None:
        """Raise if the variable cannot be evaluated on new rows."""
        self._check_settings()
        if self.find_cross_row_dependency():
            raise PybootError(
                f"{self.name} depends on other rows, so it has no value for new ones. Use center() or standardize(), "
                "or return a function of the new rows."
            )

    def evaluate_new_data(self, data: pd.DataFrame) -> Vector:
        """Evaluate the variable in ``data``, on patsy's levels."""
        for name in self.namespace.accessed_values:
            if name not in self.namespace.data or name not in data:
                raise PybootError(f"{self.name} needs {name}, which the new rows lack. Use column names only.")
        value = self._evaluate_held_out(self._extrapolating_factor, replace(self.namespace, data=data))
        if value.has_levels:
            value.drop_unused_levels().check_known_levels(self.value.labels, self.name)
        return _recode_to_patsy_levels(value, self.factor)

    @cached_property
    def _extrapolating_factor(self) -> PatsyFactor:
        """The fitted factor, in a form that accepts values beyond the knots of patsy's ``bs``."""
        has_bounded_spline = any(type(transform) is BS for transform in self.factor.transforms.values())
        return self.factor.refit_transforms(self.training_namespace) if has_bounded_spline else self.factor

    def repeat_rows(self, indices: Ints) -> PatsyVariable:
        """Return the variable of the fitted rows at ``indices``, with its transforms refitted."""
        self._check_settings()
        rows = self._map_to_namespace_rows(indices)
        namespace = self.namespace.repeat_rows(rows)
        factor = self.factor.refit_transforms(namespace) if self.is_stateful else self.factor
        full_value = factor.evaluate(namespace) if self.is_stateful else self.full_value[rows]
        return _build_variable(factor, namespace, full_value, None, namespace, self.has_explicit_contrast)


def read_variable(info: patsy.FactorInfo, rows: FormulaRows) -> PatsyVariable:
    """Evaluate the factor that ``info`` describes on ``rows``, and raise if that is impossible."""
    external_values = get_factor_namespace(info)
    namespace = PatsyNamespace(rows.frame, external_values, rows.fitted_length, rows.kept_indices)
    training_namespace = PatsyNamespace(rows.full_frame, external_values, rows.fitted_length)
    factor = read_factor(info, training_namespace)
    try:
        # A term such as I(x - x.mean()) was computed before incomplete rows were dropped.
        result = factor.evaluate_raw(namespace)
    except patsy.PatsyError as error:
        cause = error.__cause__ or error.message
        raise make_data_mismatch_error(f"{factor.name} cannot be computed from it ({cause})") from None
    full_value = factor.as_vector(result)
    if len(full_value) != len(rows.frame):
        raise make_data_mismatch_error(f"it has {len(rows.frame):,} rows, but {factor.name} has {len(full_value):,}")
    has_explicit_contrast = getattr(result, "contrast", None) is not None
    indices = rows.complete_indices
    return _build_variable(factor, namespace, full_value, indices, training_namespace, has_explicit_contrast)


def _build_variable(
    factor: PatsyFactor,
    namespace: PatsyNamespace,
    full_value: Vector,
    rows: Ints | None,
    training_namespace: PatsyNamespace,
    has_explicit_contrast: bool,
) -> PatsyVariable:
    patsy_value = _recode_to_patsy_levels(full_value if rows is None else full_value[rows], factor)
    sole_state = patsy_code.get_sole_transform_state(factor)
    return PatsyVariable(
        name=factor.name,
        value=_recode_to_r_levels(patsy_value),
        patsy_value=patsy_value,
        full_value=full_value,
        factor=factor,
        namespace=namespace,
        rows=rows,
        training_namespace=training_namespace,
        has_explicit_contrast=has_explicit_contrast,
        is_stateful=bool(factor.transforms),
        is_nested=bool(factor.transforms) and sole_state is None,
        is_affine=isinstance(sole_state, Center | Standardize | Polynomial),
    )


def _recode_to_patsy_levels(value: Vector, factor: PatsyFactor) -> Vector:
    return value.recode_levels(factor.labels) if value.has_levels and value.labels != factor.labels else value


def _recode_to_r_levels(value: Vector) -> Vector:
    if not value.has_levels:
        return value
    used = value.drop_unused_levels()
    return used.recode_levels(sorted(used.labels, key=make_collation_key)) if used.kind == "text" else used
