"""R's ``contrasts``."""

import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.formula.contrasts import build_named_contrasts
from pyboot_cv.rcompat.vectors import make_number_labels, to_vector
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.validation import validate_call


@validate_call(not_ported="sparse")
def contrasts(x: ArrayLike, name: str | None = None) -> pd.DataFrame:
    """Return the matrix by which a model codes a factor, as R's ``contrasts`` does.

    Parameters
    ----------
    x
        A categorical, text or logical vector.
    name
        Another coding, such as ``"contr.sum"``. By default it is ``"contr.poly"`` for an ordered factor, and otherwise
        ``"contr.treatment"``. To fit with a coding, pass it in the fit's ``contrasts=``.

    Returns
    -------
    A DataFrame with a row for each level and a column for each coefficient.

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> contrasts(load_dataset("Carseats")["ShelveLoc"])
            Good  Medium
    Bad      0.0     0.0
    Good     1.0     0.0
    Medium   0.0     1.0
    """
    factor = to_vector(x, "x")
    if factor.kind == "numeric":
        raise PybootError("x is numeric, and only a factor has contrasts. Convert it with astype('category').")
    default_name = "contr.poly" if factor.kind == "ordered" else "contr.treatment"
    matrix = build_named_contrasts(default_name if name is None else name, factor.levels)
    return pd.DataFrame(
        matrix.values, list(factor.levels), list(matrix.labels or make_number_labels(len(factor.levels) - 1))
    )
