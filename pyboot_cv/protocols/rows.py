"""The rows of a data set that a model uses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.errors import format_count, warn


@dataclass(frozen=True)
class RowSelection:
    """The indices of a model's ``rows`` in the ``data`` that was passed with it. None stands for all rows."""

    data: Any
    rows: Ints | None

    @property
    def data_index(self) -> pd.Index:
        """The labels of all rows of the data."""
        return self.data.index if isinstance(self.data, pd.DataFrame | pd.Series) else pd.RangeIndex(len(self.data))

    @property
    def index(self) -> pd.Index:
        """The labels of the model's rows."""
        return self.data_index if self.rows is None else self.data_index[self.rows]

    def warn_of_unused_rows(self) -> None:
        """Warn if the model omits rows of the data, in which case R's ``cv.glm`` is wrong."""
        if self.rows is None:
            return
        if unused_count := len(self.data) - int(np.count_nonzero(np.bincount(self.rows))):
            warn(
                f"The model leaves out {format_count(unused_count, 'row')} of data, "
                f"through missing values or a subset. "
                f"Only its {len(self.rows):,} rows are used; R gives this result if it is passed just those."
            )
