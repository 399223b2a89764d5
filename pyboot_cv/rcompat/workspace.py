"""The values that generated R code references. User text is passed as data, and never becomes code.

Columns are renamed ``v1``, ``v2`` and so on. Text constants are ``labels$v3``.
"""

from collections.abc import Hashable

import numpy as np

from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import Floats, Ints


class UntranslatableError(Exception):
    """An expression has no equivalent R code."""


def format_r_number(value: float) -> str:
    """Return the R literal that equals ``value`` exactly."""
    return repr(float(value)).removesuffix(".0").replace("inf", "Inf").replace("nan", "NA")


def _format_r_logical(value: float) -> str:
    return {1.0: "TRUE", 0.0: "FALSE"}.get(value, "NA")


class RWorkspace:
    """Columns of ``n`` rows, of which ``fitted_indices`` are fitted. ``origins`` maps R names to their sources."""

    def __init__(self, n: int, fitted_indices: Ints) -> None:
        self.n, self.fitted_indices = n, fitted_indices
        self.columns: dict[str, Vector] = {}
        self.labels: dict[str, tuple[str, ...]] = {}
        self.origins: dict[str, str] = {}
        self._code_by_column: dict[Hashable, str] = {}

    def allocate_name(self, origin: str) -> str:
        """Return a new R variable name, and record its ``origin``."""
        name = f"v{len(self.origins) + 1}"
        self.origins[name] = origin
        return name

    def add_data_column(self, name: str, value: Vector) -> str:
        """Store the data column ``name``, whose ``value`` covers all rows, and return the R code for it."""
        if name not in self._code_by_column:
            self._code_by_column[name] = self._store_column(name, value)
        return self._code_by_column[name]

    def add_fitted_column(self, origin: str, value: Vector | Floats) -> str:
        """Store ``value``, which covers the fitted rows and is NA in the others, and return the R code for it."""
        value = value if isinstance(value, Vector) else Vector(value)
        padded = np.full((self.n, *value.values.shape[1:]), np.nan)
        padded[self.fitted_indices] = value.values
        return self._store_column(origin, Vector(padded, value.kind, value.labels))

    def _store_column(self, origin: str, value: Vector) -> str:
        if value.values.ndim > 1:
            origins = value.labels or [origin] * value.values.shape[1]
            parts = [Vector(part, value.kind) for part in value.values.T]
            return f"cbind({', '.join(map(self._store_column, origins, parts, strict=False))})"
        name = self.allocate_name(origin)
        self.columns[name] = value
        return name

    def add_constant(self, value: Vector | None) -> str:
        """Return the R code for the constant ``value``. Text is stored in ``labels``."""
        if value is None:
            return "NULL"
        if value.values.ndim > 1:
            raise UntranslatableError
        if value.has_levels:
            self.labels[name := self.allocate_name("a text constant")] = value.as_text()
            return f"labels${name}"
        literals = list(map(format_r_number if value.kind == "numeric" else _format_r_logical, value.values))
        return literals[0] if len(literals) == 1 and literals[0][0] != "-" else f"c({', '.join(literals)})"
