"""Read the terms and the response of a statsmodels fit that was made from a formula.

statsmodels keeps a reference to the user's frame, which may have been modified since the fit. The data is therefore
compared with the fitted matrices.
"""

from typing import Any

import numpy as np
import pandas as pd
import patsy

from pyboot_cv.adapters.statsmodels.columns import FittedColumns, get_response_columns, infer_response_from_names
from pyboot_cv.adapters.statsmodels.patsy_design import PatsyFormula, read_design
from pyboot_cv.adapters.statsmodels.patsy_factors import get_factor_namespace
from pyboot_cv.adapters.statsmodels.rows import locate_formula_rows
from pyboot_cv.utils.errors import PybootError


def get_design_info(model: Any) -> Any:
    """Return the formula engine's description of the terms, or None for an array fit."""
    return vars(model.data).get("model_spec")


def read_formula_fit(model: Any, data: Any) -> FittedColumns:
    """Return the design and response of ``model``, and its rows in ``data``, which may be None."""
    info, formula = get_design_info(model), PatsyFormula(model.formula)
    if not isinstance(info, patsy.DesignInfo):
        raise PybootError(
            "The fit was made with the formulaic engine. Before fitting, run: "
            "statsmodels.formula.options.formula_engine = 'patsy'"
        )
    rows = locate_formula_rows(model, data)
    names = set(model.data.orig_exog.columns.tolist())
    design = read_design(_remove_dropped_terms(info, names), formula, model.exog, names, rows)
    text = formula.source if isinstance(formula.source, str) and not _has_dropped_columns(model, formula) else None

    response_info = getattr(model.data.orig_endog, "design_info", None)
    try:
        response_info = response_info or _build_response_info(formula.parsed, info, rows.frame)
    except patsy.PatsyError:
        # A response that refers to the user's variables cannot be evaluated again.
        return FittedColumns(design, infer_response_from_names(model, rows.frame), rows.row_selection, text)
    y = get_response_columns(model)
    responses = read_design(response_info, formula, y, response_info.column_names, rows).variables
    return FittedColumns(design, responses[0] if len(responses) == 1 else None, rows.row_selection, text)


def _build_response_info(description: patsy.ModelDesc, info: patsy.DesignInfo, frame: pd.DataFrame) -> patsy.DesignInfo:
    """Rebuild the response's ``DesignInfo``, which statsmodels loses in pickling and in dropping weighted rows."""
    namespaces = map(get_factor_namespace, info.factor_infos.values())
    environment = patsy.EvalEnvironment([*namespaces, {"np": np, "pd": pd}])
    return patsy.design_matrix_builders([description.lhs_termlist], lambda: iter([frame]), environment)[0]


def _remove_dropped_terms(info: patsy.DesignInfo, names: set[str]) -> patsy.DesignInfo:
    """Remove the terms with no column in ``names``. statsmodels keeps some dropped terms, and unpickling all."""
    columns = info.column_names
    kept_terms = [term for term, column_slice in info.term_slices.items() if names.intersection(columns[column_slice])]
    return info if len(kept_terms) == len(info.terms) else info.subset(kept_terms)


def _has_dropped_columns(model: Any, formula: PatsyFormula) -> bool:
    """Return whether ``drop_cols=`` removed columns. A matrix that still has its ``design_info`` is unmodified."""
    if hasattr(model.data.orig_exog, "design_info"):
        return False
    info = get_design_info(model)
    return len(info.column_names) > model.exog.shape[1] or len(info.terms) < len(formula.parsed.rhs_termlist)
