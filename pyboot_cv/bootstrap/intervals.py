"""Confidence intervals of ``boot::boot.ci``, after Davison and Hinkley (1997), chapter 5."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from pyboot_cv.bootstrap.result import Bootstrap
from pyboot_cv.linalg.qr import factorize_qr
from pyboot_cv.models.glm.solvers.problem import IrlsControl
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats, Mask
from pyboot_cv.utils.errors import PybootError, format_value, warn
from pyboot_cv.utils.validation import validate_call

_TRANSFORM_HINT = "Let the statistic return the transformed value, and transform the interval back."
_VARIANCE_HINT = "Let the statistic return the variance too, and pass index=(statistic, variance)."


@dataclass(frozen=True)
class _Replicates:
    """One statistic of a bootstrap: the estimate ``t0``, the finite replicates ``t`` and their optional variances."""

    result: Bootstrap
    is_finite: Mask
    t0: float
    t: Floats
    var_t0: float | None
    var_t: Floats | None

    @property
    def complete_t(self) -> Floats:
        """The replicates without those of non-finite variance, as R's basic and percentile intervals use them."""
        return self.t if self.var_t is None else self.t[np.isfinite(self.var_t)]


@validate_call(
    aliases={"boot_out": "result"},
    replacements={
        **dict.fromkeys(["h", "hdot", "hinv", "t0", "t"], _TRANSFORM_HINT),
        **dict.fromkeys(["var_t0", "var_t"], _VARIANCE_HINT),
    },
    not_ported="L",
)
def boot_ci(
    result: Bootstrap,
    conf: float | Sequence[float] = 0.95,
    index: int | str | Sequence[int | str] = 0,
    *,
    type: str | Sequence[str] = "all",
) -> pd.DataFrame:
    """Compute bootstrap confidence intervals for one statistic, as R's ``boot.ci`` does.

    Parameters
    ----------
    result : Bootstrap
        The result of `boot`.
    conf : float or sequence of float, default 0.95
        The confidence levels.
    index : int, str or a pair of them, default 0
        The name or zero-based index of the statistic. The second of a pair is the statistic that estimates its
        variance, which the studentized interval requires.
    type : str or sequence of str, default "all"
        Any of ``"norm"``, ``"basic"``, ``"stud"``, ``"perc"`` and ``"bca"``. With ``"stud"``, a single ``index`` is
        paired with the next statistic. ``"all"`` includes ``"stud"`` only if ``index`` is a pair, and ``"bca"``
        only for an ordinary bootstrap.

    Returns
    -------
    DataFrame
        Columns ``lower`` and ``upper``, with one row per type, or per type and level if ``conf`` is a sequence.
        Where R stops on the BCa interval, as with fewer replicates than rows, it is NaN, with a warning.

    Examples
    --------
    >>> from pyboot_cv import boot
    >>> result = boot([2, 4, 4, 5, 9], lambda x, rows: x[rows].mean(), R=999, seed=1)
    >>> boot_ci(result).loc["perc"].tolist()
    [3.0, 7.2]
    """
    if not isinstance(result, Bootstrap):
        raise PybootError(f"result must be the result of boot, but it is {format_value(result)}.")
    levels = _validate_levels(conf)
    indices = [result._resolve_index(item) for item in _as_list(index)]
    if len(indices) not in (1, 2):
        raise PybootError(f"index must be one statistic, or that and its variance, but it is {format_value(index)}.")
    types = _resolve_interval_types(type, result.sim, has_variance=len(indices) == 2)
    if "stud" in types and len(indices) == 1:
        if indices[0] + 1 == len(result.t0):
            raise PybootError(f"type='stud' requires the variance of every replicate. {_VARIANCE_HINT}")
        indices.append(indices[0] + 1)

    replicates = _extract_replicates(result, *indices)
    tails = (1 + np.column_stack([-levels, levels])) / 2
    limits = np.vstack([_INTERVALS[name](replicates, tails) for name in types])
    rows = pd.MultiIndex.from_product([types, levels], names=["type", "conf"]) if np.ndim(conf) else pd.Index(types)
    return pd.DataFrame(limits, rows, ["lower", "upper"])


def _as_list(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _validate_levels(conf: float | Sequence[float]) -> Floats:
    levels = _as_list(conf)
    if not levels or not all(pd.api.types.is_float(level) and 0 < level < 1 for level in levels):
        raise PybootError(f"conf must lie between 0 and 1, as in 0.95 or [0.9, 0.95], but it is {format_value(conf)}.")
    return np.array(levels, float)


def _resolve_interval_types(type: str | Sequence[str], sim: str, has_variance: bool) -> list[str]:
    """Return the interval types that ``type`` selects, in R's order."""
    requested = _as_list(type)
    if not requested or not all(name in ("all", *_INTERVALS) for name in requested):
        raise PybootError(f"type must be 'all', or any of {', '.join(_INTERVALS)}, but it is {format_value(type)}.")
    if "bca" in requested and sim != "ordinary":
        raise PybootError(f"A BCa interval needs rows drawn with replacement, but sim is {sim!r}. Use type='perc'.")
    if "all" in requested:
        is_applicable = {"stud": has_variance, "bca": sim == "ordinary"}
        requested += [name for name in _INTERVALS if is_applicable.get(name, True)]
    return [name for name in _INTERVALS if name in requested]


def _extract_replicates(result: Bootstrap, statistic: int, variance: int | None = None) -> _Replicates:
    is_finite, t0 = np.isfinite(result.t[:, statistic]), result.t0[statistic]
    var_t0 = var_t = None
    if variance is not None:
        var_t0, var_t = result.t0[variance], result.t[is_finite, variance]
        if not 0 < var_t0 < np.inf or (var_t < 0).any() or not _has_pivot(var_t).any():
            raise PybootError(
                f"The statistic at index {variance} is not positive, so it is not a variance. {_VARIANCE_HINT}"
            )
    t = result.t[is_finite, statistic]
    if len(t) < 2 or not np.isfinite(t0) or not np.ptp(t):
        raise PybootError(
            "The statistic is the same in every replicate, or not finite, so it has no interval. Does it use rows?"
        )
    return _Replicates(result, is_finite, t0, t, var_t0, var_t)


def _has_pivot(var_t: Floats) -> Mask:
    """Return a mask of the replicates that can be studentized. R omits the others."""
    return np.isfinite(var_t) & (var_t > 0)


def _interpolate_quantiles(values: Floats, levels: Floats) -> Floats:
    """Return the quantiles of ``values`` at ``levels``, interpolating order statistics on the normal scale."""
    ranks = (len(values) + 1) * levels
    if ((ranks <= 1) | (ranks >= len(values))).any():
        warn("An interval limit is among the most extreme replicates, as in R. Use a larger R.")
    return np.interp(ndtri(levels), ndtri(np.arange(1, len(values) + 1) / (len(values) + 1)), np.sort(values))


def _compute_normal_interval(replicates: _Replicates, tails: Floats) -> Floats:
    bias = replicates.t.mean() - replicates.t0
    return replicates.t0 - bias + replicates.t.std(ddof=1) * ndtri(tails)


def _compute_basic_interval(replicates: _Replicates, tails: Floats) -> Floats:
    return 2 * replicates.t0 - _interpolate_quantiles(replicates.complete_t, tails[:, ::-1])


def _compute_studentized_interval(replicates: _Replicates, tails: Floats) -> Floats:
    assert replicates.var_t0 is not None and replicates.var_t is not None
    has_pivot = _has_pivot(replicates.var_t)
    pivots = (replicates.t[has_pivot] - replicates.t0) / np.sqrt(replicates.var_t[has_pivot])
    return replicates.t0 - np.sqrt(replicates.var_t0) * _interpolate_quantiles(pivots, tails[:, ::-1])


def _compute_percentile_interval(replicates: _Replicates, tails: Floats) -> Floats:
    return _interpolate_quantiles(replicates.complete_t, tails)


def _compute_bca_interval(replicates: _Replicates, tails: Floats) -> Floats:
    bias = ndtri(np.mean(replicates.t < replicates.t0))
    if not np.isfinite(bias):
        return _warn_bca_undefined("replicates on both sides of t0", tails)
    influence = _estimate_influence(replicates)
    if influence is None:
        return _warn_bca_undefined(f"more replicates than the {len(replicates.result.strata):,} rows", tails)
    acceleration = (influence**3).sum() / (6 * (influence**2).sum() ** 1.5)
    corrected = bias + ndtri(tails)
    return _interpolate_quantiles(replicates.t, ndtr(bias + corrected / (1 - acceleration * corrected)))


def _warn_bca_undefined(requirement: str, tails: Floats) -> Floats:
    warn(f"The BCa interval is NaN, since it needs {requirement}. R stops here.")
    return np.full(tails.shape, np.nan)


def _estimate_influence(replicates: _Replicates) -> Floats | None:
    """Return the rows' empirical influence values, or None if the replicates do not determine them.

    They are the slopes of the regression of the replicates on the rows' resampling frequencies.
    """
    strata, t = replicates.result.strata, replicates.t
    row_count, stratum_sizes = len(strata), np.bincount(strata)
    # The frequencies of a stratum sum to 1, so its first row is the baseline.
    free_rows = np.delete(np.arange(row_count), np.unique(strata, return_index=True)[1])
    if len(t) <= len(free_rows):
        return None
    limits.check_size(len(t), row_count, "The regression behind the BCa interval", "Choose other intervals with type=.")
    resamples = replicates.result.indices()[replicates.is_finite]
    frequencies = np.array([np.bincount(rows, minlength=row_count) for rows in resamples]) / stratum_sizes[strata]
    design = np.column_stack([np.ones(len(t)), frequencies[:, free_rows]])
    qr = factorize_qr(design, t, np.ones(len(t)), IrlsControl().rank_tolerance)
    if len(qr.kept_columns) <= len(free_rows):
        return None
    influence = np.zeros(row_count)
    influence[free_rows] = qr.solve_coefficients()[1:]
    return influence - (np.bincount(strata, influence) / stratum_sizes)[strata]


# Every function maps a (level, 2) array of lower and upper tail probabilities to limits of the same shape.
_INTERVALS: dict[str, Callable[[_Replicates, Floats], Floats]] = {
    "norm": _compute_normal_interval,
    "basic": _compute_basic_interval,
    "stud": _compute_studentized_interval,
    "perc": _compute_percentile_interval,
    "bca": _compute_bca_interval,
}
