"""``leaps::regsubsets``: the best linear model of every size."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyboot_cv.formula.contrast_arguments import Contrasts
from pyboot_cv.formula.frame import RowArgument
from pyboot_cv.formula.names import FormulaSource
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.fitting import lm
from pyboot_cv.models.glm.model import Model
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.selection import subset_search
from pyboot_cv.selection.shared_design import compute_augmented_r_factor
from pyboot_cv.selection.subset_results import BestSubsets
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, validate_integer, warn
from pyboot_cv.utils.validation import validate_call

# leaps' default, which its call does not show.
_DEFAULT_NVMAX = 8
LEADING_COLUMNS_PREDICATE = (
    "took the formula's leading columns for some sizes, as leaps' sequential replacement does, although it had found "
    "a better subset"
)


def _search_subsets(model: Model, r_factor: Floats, max_size: int, method: str, really_big: bool) -> list[Ints]:
    """Check that ``model`` can be searched, and return the column indices per size, including the intercept."""
    first_column, names, kept = int(model.design.intercept), model.design.column_names, model.solution.qr.kept_columns
    if len(kept) == first_column:
        raise PybootError(f"{model.formula} has no columns to choose from. Add terms that are not constant.")
    if np.linalg.norm(r_factor[first_column:, -1]) <= subset_search.TIE_RTOL * np.linalg.norm(r_factor[:, -1]):
        raise PybootError(f"{model.response} is the same in every row, so no subset fits it better than another.")
    is_saturated = statistics.compute_residual_df(model) == 0
    if len(kept) < len(names) and is_saturated and method in ("backward", "seqrep"):
        raise PybootError(
            f"A {method} search starts from all {len(names):,} columns, but there are only "
            f'{format_count(statistics.count_observations(model), "row")}. Pass method="forward".'
        )
    if len(kept) < len(names) and not is_saturated:
        warn(
            f"Some columns are linear combinations of earlier ones ({format_truncated_list(np.delete(names, kept))}), "
            "so several subsets can fit equally well."
        )
    subsets, unimproved_sizes = search_subsets(r_factor, kept, model.design.intercept, max_size, method, really_big)
    if unimproved_sizes:
        warn(f"The search {LEADING_COLUMNS_PREDICATE}. The sizes are {format_truncated_list(unimproved_sizes)}.")
    return subsets


def search_subsets(
    r_factor: Floats, kept: Ints, has_intercept: bool, max_size: int, method: str, really_big: bool = False
) -> tuple[list[Ints], list[int]]:
    """Return the column indices per size, and the sizes to which `LEADING_COLUMNS_PREDICATE` applies.

    ``r_factor`` is the R factor of the model matrix and the response, and ``kept`` lists its independent columns.
    """
    first_column = int(has_intercept)
    independent = kept[first_column:] - first_column
    unimproved_sizes: list[int] = []
    norms = np.linalg.norm(r_factor, axis=0)
    norms[-1] = 1
    # Dropping the first row and column projects out the intercept.
    scaled = (r_factor / np.where(norms > 0, norms, 1))[first_column:, first_column:]
    max_size = min(max_size, len(independent))
    if method == "exhaustive":
        subsets = subset_search.search_exhaustive(scaled, max_size, really_big)
    elif method == "forward":
        subsets = subset_search.search_forward(scaled, max_size)
    elif method == "backward":
        subsets = subset_search.search_backward(scaled, independent)[:max_size]
    else:
        subsets, unimproved_sizes = subset_search.search_by_replacement(scaled, independent, max_size)
    return [np.concatenate([np.arange(first_column), subset + first_column]) for subset in subsets], unimproved_sizes


@validate_call(
    aliases={"x": "formula"},
    replacements={"intercept": "Write - 1 in the formula.", "y": "Pass a formula and a data frame."},
    not_ported="nbest force_in force_out nested",
)
def regsubsets(
    formula: FormulaSource,
    data: Table | None = None,
    nvmax: int | None = _DEFAULT_NVMAX,
    method: str = "exhaustive",
    *,
    weights: RowArgument = None,
    subset: RowArgument = None,
    rows: ArrayLike | None = None,
    contrasts: Contrasts | None = None,
    really_big: bool = False,
    env: Mapping[str, Any] | None = None,
) -> BestSubsets:
    """Find the linear model of minimum RSS for every number of columns, as ``leaps::regsubsets`` does.

    It selects columns, not terms, so the dummy columns of a factor are selected independently.

    Parameters
    ----------
    formula : str or Template
        The largest model, as in `lm`.
    data : DataFrame or dict, optional
        The variables. Rows with a missing value in any of the formula's variables are dropped.
    nvmax : int or None, default 8
        The maximum number of columns, excluding the intercept. None sets no limit.
    method : {"exhaustive", "forward", "backward", "seqrep"}, default "exhaustive"
        Whether to search all subsets, to add or drop one column at a time, or to also exchange columns.
    weights, subset, rows, contrasts, env : optional
        As in `lm`.
    really_big : bool, default False
        Whether to run an exhaustive search that would otherwise raise because of its estimated running time.

    Returns
    -------
    BestSubsets
        The best model of every size.

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> subsets = regsubsets("Salary ~ .", load_dataset("Hitters"), nvmax=19)
    >>> int(subsets.summary().bic.idxmin())
    6
    >>> subsets.coef(2).round(2).to_dict()
    {'(Intercept)': -47.96, 'Hits': 3.3, 'CRBI': 0.69}
    """
    method = match_choice("method", method, ("exhaustive", "forward", "backward", "seqrep"))
    max_size = None if nvmax is None else validate_integer("nvmax", nvmax, 1)
    full_fit = lm(formula, data, weights=weights, subset=subset, rows=rows, contrasts=contrasts, env=env)
    model, r_factor = full_fit._model, compute_augmented_r_factor(full_fit._model.problem)
    subsets = _search_subsets(model, r_factor, max_size or len(r_factor), method, really_big)
    return BestSubsets(model, r_factor, subsets, method, _format_call(full_fit.call, max_size, method))


def _format_call(lm_call: str, nvmax: int | None, method: str) -> str:
    """Return the call as leaps prints it."""
    arguments = [lm_call.removeprefix("lm(formula = ").removesuffix(")")]
    if nvmax != _DEFAULT_NVMAX:
        arguments.append(f"nvmax = {nvmax or 'NULL'}")
    if method != "exhaustive":
        arguments.append(f'method = "{method}"')
    return f"regsubsets.formula({', '.join(arguments)})"
