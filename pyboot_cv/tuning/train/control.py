"""caret's ``trainControl``: how `train` resamples, scores and selects."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.tuning.train.metrics import Summarizer, SummaryFunction, resolve_summary_function
from pyboot_cv.tuning.train.selection import SELECTION_RULES
from pyboot_cv.utils import limits
from pyboot_cv.utils.errors import PybootError, format_value
from pyboot_cv.utils.validation import validate_boolean, validate_call, validate_finite_number, validate_size

_METHODS = ("boot", "cv", "repeatedcv", "LOOCV", "LGOCV", "none")
# caret's default numbers of folds and of other resamples.
_DEFAULT_FOLD_COUNT, _DEFAULT_RESAMPLE_COUNT = 10, 25

type IndexSets = Iterable[ArrayLike] | Mapping[str, ArrayLike]


@dataclass(frozen=True, eq=False)
class TrainControl:
    """The validated arguments of `train_control`, under the same names."""

    method: str
    number: int
    repeats: int
    p: float
    summary_function: Summarizer
    selection_function: str
    class_probs: bool
    save_predictions: str
    index: list[np.ndarray] | None
    index_names: list[str] | None
    index_out: list[np.ndarray] | None


@validate_call(
    aliases={
        "classProbs": "class_probs",
        "summaryFunction": "summary_function",
        "selectionFunction": "selection_function",
        "savePredictions": "save_predictions",
        "indexOut": "index_out",
    },
    replacements={
        **dict.fromkeys(("verboseIter", "verbose_iter"), "Pass progress=True to train."),
        **dict.fromkeys(("allowParallel", "allow_parallel"), "Pass n_jobs to train."),
        "seeds": "Pass seed to train. Results do not depend on n_jobs.",
    },
    not_ported="search sampling returnResamp returnData preProcOptions initialWindow horizon fixedWindow adaptive",
)
def train_control(
    method: str = "boot",
    number: int | None = None,
    repeats: int | None = None,
    p: float = 0.75,
    *,
    summary_function: str | SummaryFunction = "defaultSummary",
    selection_function: str = "best",
    class_probs: bool = False,
    save_predictions: bool | str = False,
    index: IndexSets | None = None,
    index_out: IndexSets | None = None,
) -> TrainControl:
    """Describe the resampling of `train`, as ``caret::trainControl`` does.

    Parameters
    ----------
    method : {"boot", "cv", "repeatedcv", "LOOCV", "LGOCV", "none"}
        ``"boot"`` scores each bootstrap fit on its out-of-bag rows. ``"LGOCV"`` repeats a stratified train/test split.
        ``"none"`` fits a single row of the grid without resampling.
    number : int, optional
        The number of folds, 10 by default, or of resamples, 25 by default.
    repeats : int, optional
        The number of repeats of ``"repeatedcv"``.
    p : float
        The proportion of training rows in ``"LGOCV"``.
    summary_function : {"defaultSummary", "twoClassSummary", "mnLogLoss"} or callable
        The metrics. A function receives one resample's DataFrame, with the columns ``obs``, ``pred`` and, under
        ``class_probs``, one for each class. It returns a dict of metrics.
    selection_function : {"best", "oneSE", "tolerance"}
        The last two select the simplest model within one standard error, or within 1.5%, of the best.
    class_probs : bool
        Whether ``pred`` and a user-defined ``summary_function`` get class probabilities.
    save_predictions : bool or {"all", "final", "none"}
        Which rows of the grid have their held-out predictions in the fit's ``pred``.
    index, index_out : list or dict of arrays, optional
        Each resample's training indices and test indices, from 0. By default the test rows are all the others.

    Returns
    -------
    TrainControl
        The ``tr_control`` of `train`.

    Examples
    --------
    >>> control = train_control("repeatedcv", repeats=5)
    >>> control.number, control.repeats
    (10, 5)
    """
    method = _match_method(method)
    is_k_fold = method in ("cv", "repeatedcv")
    if number is None:
        number = _DEFAULT_FOLD_COUNT if is_k_fold else _DEFAULT_RESAMPLE_COUNT
    if repeats not in (None, 1) and method != "repeatedcv":
        raise PybootError(
            f"repeats is {format_value(repeats)}, but method {method!r} does not repeat. Use 'repeatedcv'."
        )
    selection_function = match_choice("selection_function", selection_function, tuple(SELECTION_RULES))
    if selection_function == "oneSE" and method == "LOOCV":
        raise PybootError("'LOOCV' pools its predictions, so 'oneSE' has no standard error. Use method='cv'.")
    if not isinstance(save_predictions, str):
        save_predictions = "all" if validate_boolean("save_predictions", save_predictions) else "none"
    train_sets, test_sets = _copy_index_sets("index", index), _copy_index_sets("index_out", index_out)
    if test_sets is not None and len(test_sets) != len(train_sets or ()):
        raise PybootError(f"index_out has {len(test_sets)} arrays, so index must have as many.")
    return TrainControl(
        method,
        validate_size("number", number, 2 if is_k_fold else 1, limits.MAX_REPLICATES),
        validate_size("repeats", 1 if repeats is None else repeats, 1, limits.MAX_REPLICATES),
        validate_finite_number("p", p, "a proportion between 0 and 1", lambda value: 0 < value < 1),
        resolve_summary_function(summary_function),
        selection_function,
        validate_boolean("class_probs", class_probs),
        match_choice("save_predictions", save_predictions, ("all", "final", "none")),
        train_sets,
        list(map(str, index)) if isinstance(index, Mapping) else None,
        test_sets,
    )


def _match_method(method: object) -> str:
    """Return caret's name for ``method``, which is matched case-insensitively."""
    for name in _METHODS:
        if isinstance(method, str) and method.lower() == name.lower():
            return name
    raise PybootError(
        f"method must be one of {', '.join(map(repr, _METHODS))}, but it is {format_value(method)}. "
        "For other resamples, such as time slices, pass index and index_out."
    )


def _copy_index_sets(name: str, index_sets: IndexSets | None) -> list[np.ndarray] | None:
    if index_sets is None:
        return None
    items = index_sets.values() if isinstance(index_sets, Mapping) else index_sets
    arrays = [np.array(indices) for indices in items] if isinstance(items, Iterable) else []
    if not arrays or any(indices.ndim != 1 for indices in arrays):
        raise PybootError(f"{name} must be a list with an array of row indices for each resample, as in [[0, 1, 2]].")
    return arrays
