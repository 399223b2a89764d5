"""Drawing folds: R's choice of K, R's draw, and draws that respect strata and groups."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.cross_validation.caret_rsample_folds import FOLD_SAMPLERS
from pyboot_cv.protocols.splits import LeaveOneOut, Partition, build_partition, find_single_fold_levels
from pyboot_cv.rcompat.random_stream import RandomStream, Seed, use_seed
from pyboot_cv.rcompat.vectors import find_missing, to_vector
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Ints, group_indices_by_code
from pyboot_cv.utils.data_frames import convert_to_pandas
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, format_value, warn
from pyboot_cv.utils.validation import Number, validate_call, validate_size

# A group counts as up to this fraction larger or smaller when the groups are ordered for assignment to folds.
_SIZE_JITTER = 0.5


def _validate_fold_count(row_count: int, K: Any, unit: str = "rows") -> int:
    if callable(K) or (hasattr(K, "split") and not isinstance(K, str)):
        argument = "cost" if callable(K) else "folds"
        name = getattr(K, "__name__", "")
        raise PybootError(
            f"K is {format_value(K)}, not a number. The third argument is K here, though it is the cost in R. "
            f"Write cv_glm(data, fit, {argument}={name if name.isidentifier() else argument})."
        )
    if not isinstance(K, Number) or not 1 < K <= row_count:
        raise PybootError(
            f"K must be a number above 1 and at most {row_count:,}, the number of {unit}, but it is {format_value(K)}."
        )
    return round(float(K))


def _validate_exact_fold_count(row_count: int, K: Any, unit: str = "rows") -> int:
    fold_count = _validate_fold_count(row_count, K, unit)
    if fold_count < 2:
        raise PybootError(f"K must be 2 or more, but it is {K}.")
    return fold_count


def choose_fold_count(row_count: int, K: Any) -> int:
    """Return the number of folds that R uses for ``K``: the nearest value of round(row_count / j)."""
    if row_count < 2:
        raise PybootError(f"Cross-validation needs at least 2 rows, but there is {format_count(row_count, 'row')}.")
    if K is None:
        return row_count
    requested_count = _validate_fold_count(row_count, K)
    options = [
        round(row_count / min(max(j, 1), row_count // 2))
        for j in (row_count // requested_count, row_count // requested_count + 1)
    ]
    fold_count = min(options, key=lambda option: abs(option - requested_count))
    if fold_count != requested_count:
        warn(f"K has been changed from {K} to {fold_count}, as in R, to keep the folds of {row_count:,} rows even.")
    return fold_count


def _convert_to_one_based(get_indices: Callable[[], Ints]) -> Ints:
    return get_indices() + 1


def draw_folds(row_count: int, fold_count: int, stream: RandomStream) -> Partition:
    """Draw R's folds: a sample without replacement from the labels 1 to ``fold_count``, repeated to fill the rows."""
    if fold_count == row_count:
        # Leave-one-out needs no shuffle, but R draws one, and later results depend on the stream.
        return LeaveOneOut(row_count, partial(_convert_to_one_based, stream.defer_shuffle(row_count)))
    label_count = fold_count * math.ceil(row_count / fold_count)
    return build_partition(
        stream.draw_distinct_indices(label_count, row_count) % fold_count, np.arange(1, fold_count + 1)
    )


def _check_one_per_row(name: str, labels: Any, row_count: int) -> None:
    if isinstance(labels, str) or not hasattr(labels, "__len__") or getattr(labels, "ndim", 1) != 1:
        hint = f" Pass the column itself: data[{labels!r}]." if isinstance(labels, str) else ""
        if name == "folds" and isinstance(labels, Number):
            hint = f" For {labels} folds, pass K={labels}."
        raise PybootError(
            f"{name} must hold one label for each of the {row_count:,} rows, but it is {format_value(labels)}.{hint}"
        )
    if len(labels) != row_count:
        raise PybootError(
            f"{name} has {format_count(len(labels), 'label')} for {row_count:,} rows. Give each row one label."
        )


def encode_labels(name: str, labels: Any, row_count: int) -> tuple[Ints, np.ndarray]:
    """Return each row's index among the sorted distinct ``labels``, and those labels."""
    _check_one_per_row(name, labels, row_count)
    labels = convert_to_pandas(labels)
    try:
        codes, distinct = pd.factorize(labels if hasattr(labels, "dtype") else pd.Series(labels), sort=True)
    except TypeError, ValueError:
        raise PybootError(f"{name} must hold one scalar label, such as a number or a string, for each row.") from None
    distinct = np.asarray(distinct)
    # pandas gives the code -1 to what it knows to be missing, and does not know R's NA among integers.
    is_missing = np.append(find_missing(pd.Series(distinct)), True)[codes]
    if is_missing.any():
        raise PybootError(
            f"{name} has no label at index {format_truncated_list(np.flatnonzero(is_missing))}. Give each row one."
        )
    return codes, distinct


@validate_call(
    aliases={"k": "K", "v": "K"},
    replacements={
        "y": "Pass the number of rows as n, and the outcome as strata.",
        "list": "The result is always labels, as with list = FALSE.",
        "returnTrain": "The result is always labels. Fold k trains on the rows where labels != k.",
        "repeats": "Call make_folds once for each repeat, after one set_seed.",
    },
    not_ported="breaks pool",
)
def make_folds(
    n: int,
    K: float = 10,
    *,
    strata: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    like: Literal["caret", "rsample"] | None = None,
    seed: Seed = None,
) -> Ints:
    """Draw fold labels, counted from 1, to pass as ``folds=``.

    Without strata, groups or ``like`` this is the draw that `cv_glm` makes, with R's change to K.

    Parameters
    ----------
    n, K : int
        The numbers of rows and of folds.
    strata : array_like, optional
        One label per row. Each stratum is spread evenly over the folds.
    groups : array_like, optional
        One label per row. A group's rows all go into one fold.
    like : {"caret", "rsample"}, optional
        ``"caret"`` gives the labels of ``createFolds(strata, K, list = FALSE)``, with ``1:n`` if there are no strata.
        ``"rsample"`` gives those of ``vfold_cv(data, K, strata = )``. Both cut numeric strata at quantiles, so pass
        a categorical where R has a factor.
    seed : int or array_like, optional
        As in `cv_glm`.

    Returns
    -------
    ndarray of shape (n,)
        Each row's fold label.

    Examples
    --------
    >>> make_folds(6, 3, seed=1).tolist()
    [1, 1, 3, 3, 2, 2]
    >>> make_folds(6, 3, strata=list("aaabbb"), like="caret", seed=1).tolist()
    [1, 2, 3, 1, 2, 3]
    """
    if hasattr(n, "shape") and n.shape:
        raise PybootError(
            f"n is {format_value(n)}, not the number of rows. Write make_folds(len(data), K, strata=column)."
        )
    row_count = validate_size("n", n, 2, limits.MAX_DRAWS)
    with use_seed(seed) as stream:
        if like is not None:
            if groups is not None:
                raise PybootError("The group folds of caret and rsample are not ported. Drop like= to use groups.")
            return _draw_package_folds(like, row_count, K, strata, stream) + 1
        if strata is not None or groups is not None:
            return _draw_balanced_folds(row_count, K, strata, groups, stream) + 1
        folds = draw_folds(row_count, choose_fold_count(row_count, K), stream)
        return folds.labels[folds.fold_of_row]


def _draw_package_folds(like: str, row_count: int, K: float, strata: ArrayLike | None, stream: RandomStream) -> Ints:
    if not isinstance(like, str) or like not in FOLD_SAMPLERS:
        raise PybootError(f"like must be {' or '.join(map(repr, FOLD_SAMPLERS))}, but it is {format_value(like)}.")
    fold_count = _validate_exact_fold_count(row_count, K)
    if strata is None:
        return FOLD_SAMPLERS[like](row_count, fold_count, None, stream)
    _check_one_per_row("strata", strata, row_count)
    return FOLD_SAMPLERS[like](row_count, fold_count, to_vector(strata, "strata"), stream)


def _draw_balanced_folds(
    row_count: int, K: float, strata: ArrayLike | None, groups: ArrayLike | None, stream: RandomStream
) -> Ints:
    """Return each row's fold index, with strata spread evenly and groups kept together."""
    stratum_codes, stratum_labels = (
        (np.zeros(row_count, np.intp), np.zeros(1)) if strata is None else encode_labels("strata", strata, row_count)
    )
    if groups is None:
        fold_count = _validate_exact_fold_count(row_count, K)
        shuffled = stream.draw_distinct_indices(row_count, row_count)
        fold_of_row: Ints = np.empty(row_count, np.intp)
        fold_of_row[shuffled[np.argsort(stratum_codes[shuffled], kind="stable")]] = np.arange(row_count) % fold_count
    else:
        group_codes, distinct = encode_labels("groups", groups, row_count)
        fold_count = _validate_exact_fold_count(len(distinct), K, "groups")
        fold_of_row = _assign_groups(group_codes, stratum_codes, fold_count, stream)[group_codes]
    if len(single_fold_codes := find_single_fold_levels(stratum_codes, len(stratum_labels), fold_of_row)):
        warn(
            f"The strata {format_truncated_list(stratum_labels[single_fold_codes])} each lie in a single fold, "
            f"so one training set lacks them."
        )
    return fold_of_row


def _assign_groups(group_codes: Ints, stratum_codes: Ints, fold_count: int, stream: RandomStream) -> Ints:
    """Return each group's fold. Groups go in turn to the fold with the fewest rows of their strata.

    Large groups go first, which balances the folds. A random factor on each size makes the folds vary.
    """
    group_sizes, stratum_sizes = np.bincount(group_codes), np.bincount(stratum_codes)
    indices_by_group = group_indices_by_code(group_codes)
    priorities = group_sizes * (1 + _SIZE_JITTER * (2 * stream.draw_uniforms(len(group_sizes)) - 1))
    fold_proportions, fold_sizes = np.zeros((fold_count, len(stratum_sizes))), np.zeros(fold_count)
    fold_of_group = np.empty(len(group_sizes), np.intp)
    for group_code in np.argsort(-priorities):
        group_proportions = (
            np.bincount(stratum_codes[indices_by_group[group_code]], minlength=len(stratum_sizes)) / stratum_sizes
        )
        fold = np.lexsort((fold_sizes, fold_proportions @ group_proportions))[0]
        fold_of_group[group_code] = fold
        fold_proportions[fold] += group_proportions
        fold_sizes[fold] += group_sizes[group_code]
    return fold_of_group
