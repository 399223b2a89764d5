"""The data sets that ship with the package. ``data/NOTICE.md`` gives their sources and terms."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from pyboot_cv.utils.errors import PybootError, format_suggestion, format_value

_DATA_DIRECTORY = Path(__file__).parent / "data"


@cache
def _load_schemas() -> dict[str, dict[str, Any]]:
    return json.loads((_DATA_DIRECTORY / "schema.json").read_text(encoding="utf-8"))


def list_datasets() -> list[str]:
    """Return the names that `load_dataset` accepts.

    Returns
    -------
    list of str
        The names of the bundled data sets.

    Examples
    --------
    >>> list_datasets()[:3]
    ['Auto', 'Bikeshare', 'Boston']
    """
    return list(_load_schemas())


def load_dataset(name: str) -> pd.DataFrame:
    """Return a new copy of a data set, with R's column names, types and level order.

    Parameters
    ----------
    name : str
        One of the names that `list_datasets` returns.

    Returns
    -------
    pandas.DataFrame
        Row names that are text, as in ``mtcars``, are its index. Numeric row names are replaced by an index from 0,
        so row labels differ from R's: by one in most data sets, and by more in ``Auto`` and ``Wage``.

    Examples
    --------
    >>> load_dataset("mammals").loc["Human"].to_dict()
    {'body': 62.0, 'brain': 1320.0}
    """
    if name not in list_datasets():
        raise PybootError(
            f"There is no data set {format_value(name)}.{format_suggestion(str(name), _load_schemas())} "
            f"The sets are {', '.join(_load_schemas())}."
        )
    dtypes = {
        column: pd.CategoricalDtype(dtype) if isinstance(dtype, list) else dtype
        for column, dtype in _load_schemas()[name].items()
    }
    # Converting from text is exact, whereas read_csv's float parser is not in every version of pandas.
    # A header that is one field short, as in mammals, makes the first field the index.
    return pd.read_csv(_DATA_DIRECTORY / f"{name}.csv.gz", dtype=str).astype(dtypes)
