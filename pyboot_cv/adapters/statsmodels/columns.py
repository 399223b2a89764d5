"""The design and response of a statsmodels fit, whether it was made from a formula or from arrays."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pyboot_cv.formula.design import Design, Variable
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.rcompat.collation import make_collation_key
from pyboot_cv.rcompat.numeric_text import parse_number
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import Floats, Ints


class FittedDesign(Design, ABC):
    """A design read from a statsmodels fit, whose column layout may differ from R's."""

    @abstractmethod
    def evaluate_new_data(self, data: pd.DataFrame) -> Floats:
        """Return the design matrix of ``data`` in statsmodels' layout, with NaN in incomplete rows."""

    @abstractmethod
    def check_predictable(self, row_selection: RowSelection) -> None:
        """Raise if the design cannot be evaluated on new rows of the data in ``row_selection``."""

    @abstractmethod
    def repeat_rows(self, indices: Ints) -> Self:
        """Return the design of the fitted rows at ``indices``, which may repeat."""


@dataclass(frozen=True, eq=False)
class FittedColumns:
    """The design, response and rows of a fit.

    ``response`` is None unless it is a single expression, and ``formula`` is None unless it gives exactly ``design``.
    """

    design: FittedDesign
    response: Variable | None
    row_selection: RowSelection
    formula: str | None = None


def get_response_columns(model: Any) -> Floats:
    """Return the response that was passed to ``model``, which has two columns in some binomial GLMs."""
    return np.asarray(model.data.orig_endog, float).reshape(len(model.endog), -1)


def infer_response_from_names(model: Any, data: pd.DataFrame) -> Variable | None:
    """Return the factor that patsy coded as two columns, such as ``sick[No]`` and ``sick[Yes]``, or None."""
    names, columns = np.atleast_1d(model.endog_names).astype(str).tolist(), get_response_columns(model)
    name = names[0].rpartition("[")[0]
    if len(names) != 2 or not name or not names[1].startswith(f"{name}[") or not (columns.sum(axis=1) == 1).all():
        return None
    labels = [column_name[len(name) + 1 : -1] for column_name in names]
    if labels == ["False", "True"]:
        return Variable(name, Vector(columns[:, 1], "logical"))
    factor = Vector(columns[:, 1], "factor", tuple(labels))
    # patsy sorts text by code point, and R by locale. Any other order is user-defined.
    is_categorical = isinstance(getattr(data.get(name), "dtype", None), pd.CategoricalDtype)
    has_custom_order = is_categorical or labels != sorted(labels)
    is_text = not has_custom_order and any(math.isnan(parse_number(label)) for label in labels)
    return Variable(name, factor.recode_levels(sorted(labels, key=make_collation_key)) if is_text else factor)
