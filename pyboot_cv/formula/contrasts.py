"""R's contrast matrices, which have one row per level of a factor and one named column per coefficient."""

from collections.abc import Callable, Sequence

import numpy as np

from pyboot_cv.rcompat.vectors import Vector, make_number_labels
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_suggestion, format_truncated_list, format_value

# R raises an error above this number of levels, because its polynomials become inaccurate.
_MAX_POLYNOMIAL_LEVELS = 95


def build_treatment_contrasts(levels: Sequence[str], base: int = 1) -> Vector:
    """Return ``contr.treatment``, which compares ``levels`` with the level at the 1-based index ``base``."""
    if not 1 <= base <= len(levels):
        raise PybootError(f"base must be from 1 to the number of levels, {len(levels)}, but it is {base}.")
    other_indices = [i for i in range(len(levels)) if i != base - 1]
    return Vector(np.eye(len(levels))[:, other_indices], labels=tuple(levels[i] for i in other_indices))


def build_sum_contrasts(levels: Sequence[str]) -> Vector:
    """Return ``contr.sum``, which compares all ``levels`` except the last with the grand mean."""
    return Vector(np.vstack([np.eye(len(levels) - 1), np.full(len(levels) - 1, -1.0)]))


def build_helmert_contrasts(levels: Sequence[str]) -> Vector:
    """Return ``contr.helmert``, which compares every level with the mean of the preceding ``levels``."""
    level, compared_level = np.arange(len(levels))[:, None], np.arange(1, len(levels))
    return Vector(np.where(level == compared_level, compared_level, 0.0) - (level < compared_level))


def build_polynomial_contrasts(levels: Sequence[str]) -> Vector:
    """Return ``contr.poly``: orthonormal polynomials in equally spaced scores for ``levels``."""
    count = len(levels)
    if count > _MAX_POLYNOMIAL_LEVELS:
        raise PybootError(
            f"An ordered factor can have {_MAX_POLYNOMIAL_LEVELS} levels at most, not {count}. Make it unordered."
        )
    scores = np.arange(count) - (count - 1) / 2
    columns = np.full((count, 1), count**-0.5)
    for _ in range(count - 1):
        column = scores * columns[:, -1]
        # A second Gram-Schmidt pass keeps high degrees orthogonal.
        for _ in range(2):
            column -= columns @ (column @ columns)
        columns = np.column_stack([columns, column / np.linalg.norm(column)])
    names = (".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, count)))
    return Vector(columns[:, 1:], labels=names[: count - 1])


CONTRASTS: dict[str, Callable[..., Vector]] = {
    "contr.treatment": build_treatment_contrasts,
    "contr.sum": build_sum_contrasts,
    "contr.helmert": build_helmert_contrasts,
    "contr.poly": build_polynomial_contrasts,
    "contr.SAS": lambda levels: build_treatment_contrasts(levels, len(levels)),
}


def build_named_contrasts(name: str, levels: Sequence[str], base: int | None = None) -> Vector:
    """Return the contrasts that R's function ``name`` gives for ``levels``."""
    if name not in CONTRASTS:
        raise PybootError(
            f"There are no contrasts {format_value(name)}.{format_suggestion(name, CONTRASTS)} Use "
            f"{format_truncated_list(CONTRASTS)}, or a matrix."
        )
    if len(levels) < 2:
        raise PybootError(f"Contrasts need two levels or more, but the factor has {len(levels)}.")
    limits.check_size(len(levels), len(levels) - 1, "The matrix of contrasts", "Use fewer levels.")
    if base is None:
        return CONTRASTS[name](levels)
    if name != "contr.treatment":
        raise PybootError(f"Only contr.treatment has a base, and {name} does not. Remove base={base}.")
    return build_treatment_contrasts(levels, base)


def resize_contrasts(levels: Sequence[str], contrasts: Vector, column_count: int) -> Vector:
    """Return the first ``column_count`` columns of ``contrasts``.

    As in R, missing columns are filled in orthogonal to ``contrasts`` and to the constant.
    """
    if (
        contrasts.has_levels
        or len(contrasts) != len(levels)
        or not contrasts.values.size
        or not np.isfinite(contrasts.values).all()
    ):
        raise PybootError(
            f"A matrix of contrasts must hold finite numbers, in one row for each of the {len(levels)} levels "
            f"({format_truncated_list(map(repr, levels))})."
        )
    matrix = contrasts.values.reshape(len(levels), -1)
    names = contrasts.labels
    if column_count > matrix.shape[1]:
        matrix = np.column_stack([matrix, _compute_orthogonal_complement(matrix, column_count)])
        names += ("",) * (column_count - len(names)) if names else ()
    return Vector(matrix[:, :column_count], labels=names[:column_count] or make_number_labels(column_count))


def _compute_orthogonal_complement(matrix: Floats, column_count: int) -> Floats:
    augmented = np.column_stack([np.ones(len(matrix)), matrix])
    if column_count >= len(matrix) or np.linalg.matrix_rank(augmented) < augmented.shape[1]:
        raise PybootError(
            f"{len(matrix)} levels have at most {len(matrix) - 1} contrasts, which must be linearly independent, also "
            "of a constant."
        )
    return np.linalg.qr(augmented, mode="complete")[0][:, augmented.shape[1] :]
