"""R's ``model.matrix`` and ``scale``, which prepare the matrices that glmnet and knn take."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.formula.bases import fit_scale
from pyboot_cv.formula.contrast_arguments import Contrasts
from pyboot_cv.formula.frame import build_model_frame
from pyboot_cv.formula.names import FormulaSource, bind_templates, resolve_namespace
from pyboot_cv.formula.predictors import convert_matrix
from pyboot_cv.formula.scope import bind_names
from pyboot_cv.formula.syntax import parse
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils.data_frames import Table, as_frame
from pyboot_cv.utils.errors import PybootError, prefix_error_message
from pyboot_cv.utils.validation import validate_call


@validate_call(aliases={"object": "formula", "contrasts_arg": "contrasts"}, not_ported="xlev")
def model_matrix(
    formula: FormulaSource,
    data: Table | None = None,
    *,
    contrasts: Contrasts | None = None,
    env: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Build the model matrix of a formula, as R's ``model.matrix`` does.

    Incomplete rows are dropped. A factor keeps its unused levels, so subsets of a table give the same columns.

    Parameters
    ----------
    formula : str or Template
        An R formula. The response may be omitted, as in ``"~ a + b"``.
    data : DataFrame or dict, optional
        The variables of the formula.
    contrasts : dict, optional
        The contrasts of factors, as in `glm`.
    env : dict, optional
        Values for the names that are not columns, as in `glm`.

    Returns
    -------
    pandas.DataFrame
        R's columns, with the labels of the complete rows. R's ``[, -1]`` is ``.iloc[:, 1:]``.

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> list(model_matrix("Salary ~ Hits * League", load_dataset("Hitters")))
    ['(Intercept)', 'Hits', 'LeagueN', 'Hits:LeagueN']
    """
    names, (text,) = bind_templates(resolve_namespace(env), formula)
    if not isinstance(text, str) and hasattr(text, "model_matrix"):
        raise PybootError("model_matrix takes a formula. For the matrix of a fit, call fit.model_matrix().")
    if isinstance(text, str) and text.lstrip().startswith("~"):
        # Row numbers stand in for the response: they name no column and have no missing value.
        data = None if data is None else as_frame(data)
        row_count = bind_names([parse(f"0 {text}", formula=True)], None, names).n if data is None else len(data)
        text = f"1:{row_count} {text.lstrip()}"
    frame = build_model_frame(text, data, names, contrasts=contrasts, keep_unused_levels=True)
    return pd.DataFrame(frame.design.matrix, frame.index, frame.design.column_names, copy=False)


@validate_call()
def scale(x: Table | ArrayLike, center: ArrayLike = True, scale: ArrayLike = True) -> pd.DataFrame:
    """Center and scale the columns of ``x``, as R's ``scale`` does. Missing values are skipped, and stay missing.

    Parameters
    ----------
    x : DataFrame or array_like
        A numeric table, matrix or column.
    center : bool or array_like, default True
        Whether to subtract the column means, or one center per column.
    scale : bool or array_like, default True
        Whether to divide by the root mean square of the centered columns (divisor n - 1), or one scale per column.

    Returns
    -------
    pandas.DataFrame
        Its ``attrs["scaled:center"]`` and ``attrs["scaled:scale"]`` can be passed back in, to scale other rows alike.

    Examples
    --------
    >>> scaled = scale({"a": [1, 2, 3], "b": [0, 10, 20]})
    >>> scaled["b"].tolist(), scaled.attrs["scaled:scale"]
    ([-1.0, 0.0, 1.0], {'a': 1.0, 'b': 10.0})
    """
    matrix = convert_matrix("x", x)
    names = range(matrix.values.shape[1]) if matrix.names is None else matrix.names
    centers, scales = _split_by_column("center", center, names), _split_by_column("scale", scale, names)
    scaled = np.empty(matrix.values.shape, order="F")
    attributes: dict[str, dict[Any, float]] = {"scaled:center": {}, "scaled:scale": {}}
    for index, name in enumerate(names):
        column = matrix.values[:, index]
        with prefix_error_message(f"Column {name!r}"):
            scaling = fit_scale(column, centers[index], scales[index])
        scaled[:, index] = scaling(column).values
        attributes["scaled:center"][name], attributes["scaled:scale"][name] = scaling.centers[0], scaling.scales[0]
    result = pd.DataFrame(scaled, matrix.index, names, copy=False)
    result.attrs = attributes
    return result


def _split_by_column(argument: str, value: Any, names: Any) -> list[Any]:
    """Return one element of ``value`` per column. A dict or Series that has the keys ``names`` is matched by name."""
    if isinstance(value, Mapping | pd.Series) and set(value.keys()) >= set(names):
        return [value[name] for name in names]
    vector = to_vector(list(value.values()) if isinstance(value, Mapping) else value, argument)
    if vector.kind == "logical":
        return [value] * len(names)
    if vector.values.shape != (len(names),) or isinstance(value, Mapping):
        raise PybootError(f"{argument} must be True, False, or one number per column of x ({len(names):,}).")
    return vector.as_numbers(argument).tolist()
