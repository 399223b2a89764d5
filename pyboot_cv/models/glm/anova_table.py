"""The tables of ``anova``, ``drop1`` and ``add1``."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import pandas as pd

from pyboot_cv.rcompat.coefficient_tables import format_test_table
from pyboot_cv.rcompat.printing import Printout

_DIGITS = 5


class AnovaTable(Printout, pd.DataFrame):
    """A DataFrame that prints as R's ``anova`` tables do. Frames derived from it are plain DataFrames.

    Attributes
    ----------
    heading : str
        The text printed above the table.

    Examples
    --------
    >>> from pyboot_cv import anova, lm
    >>> anova(lm("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 4]})).index.tolist()
    ['x', 'Residuals']
    """

    _metadata: ClassVar[list[str]] = ["heading"]
    heading = ""

    @classmethod
    def from_columns(cls, heading: str, columns: Mapping[str, Any], rows: Iterable[Any]) -> Self:
        """Build a table from ``columns``, with the index ``rows`` and a ``heading``."""
        table = cls(columns, rows)
        table.heading = heading
        return table

    def __str__(self) -> str:
        zapped = [name for name in self if not name.startswith(("F", "Pr(", "P("))]
        table = format_test_table(self, _DIGITS, [""] * len(self), zapped=zapped)
        return f"{self.heading}\n{table}" if self.heading else table
