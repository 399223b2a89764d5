"""R's ``runif``, ``rnorm``, ``rbinom``, ``rexp``, ``rpois`` and ``rgamma``."""

import math
from collections.abc import Callable, Iterator, Sized
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyboot_cv.rcompat import ahrens_dieter
from pyboot_cv.rcompat.ahrens_dieter import COARSE_STEPS, compute_normal_quantile
from pyboot_cv.rcompat.random_stream import get_current_stream
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import CACHE_BLOCK_CELLS, Floats, Ints, Mask
from pyboot_cv.utils.errors import PybootError, format_value
from pyboot_cv.utils.validation import Number, validate_call, validate_size

_MAX_TRIALS = 10**7
# R draws a binomial by inversion if its mean is below the first limit, searching up to the second per uniform.
_MAX_INVERSION_MEAN = 30
_MAX_INVERSION_COUNT = 112
# Doubles hold every integer up to 9e15, so counts around this mean are exact.
_MAX_POISSON_MEAN = 1e15


def validate_draw_count(name: str, value: Any) -> int:
    """Return a number of draws as an int, dropping any fraction as R does."""
    if not isinstance(value, Number) or not 0 <= value < math.inf:
        raise PybootError(f"{name} must be a number of draws, 0 or more, but it is {format_value(value)}.")
    return validate_size(name, value // 1, 0, limits.MAX_DRAWS)


def _recycle_parameters(n: Any, **parameters: ArrayLike) -> list[Floats]:
    """Return ``parameters``, recycled to ``n`` draws. As in R, a sequence for ``n`` means its length."""
    is_sequence = not isinstance(n, Number) and np.ndim(n) == 1
    count = validate_draw_count("n", len(n) if is_sequence and len(n) > 1 else n)
    recycled: list[Floats] = []
    for name, value in parameters.items():
        numbers = np.asarray(value)
        if numbers.dtype.kind not in "fiub" or not numbers.size or not np.isfinite(numbers).all():
            raise PybootError(f"{name} must hold finite numbers, but it is {format_value(value)}.")
        repeats = np.empty((-(-count // numbers.size), numbers.size))
        repeats[:] = numbers.ravel("F")
        recycled.append(repeats.ravel()[:count])
    return recycled


def _check_parameter(is_valid: Mask, rule: str, values: Floats) -> None:
    if not is_valid.all():
        raise PybootError(f"{rule}, but it is {values[~is_valid][0]:g}.")


@validate_call()
def runif(n: float | Sized, min: ArrayLike = 0.0, max: ArrayLike = 1.0) -> Floats:
    """Draw ``n`` uniform numbers as R does.

    Parameters
    ----------
    n : int or sequence
        The number of draws, or a sequence of that length.
    min, max : float or array_like, default 0 and 1
        The bounds, recycled to the number of draws.

    Returns
    -------
    ndarray of float, shape (n,)
        The draws.

    Examples
    --------
    >>> from pyboot_cv import set_seed
    >>> set_seed(42)
    >>> runif(2).round(7).tolist()
    [0.914806, 0.9370754]
    """
    low, high = _recycle_parameters(n, min=min, max=max)
    _check_parameter(high >= low, "max must not be below min", high)
    is_random = high > low
    low[is_random] += (high - low)[is_random] * get_current_stream().draw_uniforms(int(is_random.sum()))
    return low


@validate_call()
def rnorm(n: float | Sized, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> Floats:
    """Draw ``n`` normal numbers as R does.

    Parameters
    ----------
    n : int or sequence
        The number of draws, or a sequence of that length.
    mean, sd : float or array_like, default 0 and 1
        The means and standard deviations, recycled to the number of draws.

    Returns
    -------
    ndarray of float, shape (n,)
        The draws.

    Examples
    --------
    >>> from pyboot_cv import set_seed
    >>> set_seed(1)
    >>> rnorm(2).round(7).tolist()
    [-0.6264538, 0.1836433]
    """
    means, deviations = _recycle_parameters(n, mean=mean, sd=sd)
    _check_parameter(deviations >= 0, "sd must be 0 or more", deviations)
    is_random = deviations > 0
    coarse, fine = get_current_stream().draw_uniforms(2 * int(is_random.sum())).reshape(-1, 2).T
    probabilities = (np.floor(COARSE_STEPS * coarse) + fine) / COARSE_STEPS
    means[is_random] += deviations[is_random] * np.fromiter(map(compute_normal_quantile, probabilities.data), float)
    return means


@validate_call(aliases={"p": "prob"})
def rbinom(n: float | Sized, size: ArrayLike, prob: ArrayLike) -> Ints:
    """Draw ``n`` binomial counts as R does.

    Parameters
    ----------
    n : int or sequence
        The number of draws, or a sequence of that length.
    size : int or array_like
        The numbers of trials, from 0 to 10 million, recycled to the number of draws.
    prob : float or array_like
        The success probabilities, recycled to the number of draws.

    Returns
    -------
    ndarray of int, shape (n,)
        The draws.

    Examples
    --------
    >>> from pyboot_cv import set_seed
    >>> set_seed(1)
    >>> rbinom(4, 10, 0.3).tolist()
    [2, 2, 3, 5]
    """
    trials, probabilities = _recycle_parameters(n, size=size, prob=prob)
    is_valid_size = (trials >= 0) & (trials <= _MAX_TRIALS) & (trials % 1 == 0)
    _check_parameter(is_valid_size, f"size must be a whole number from 0 to {_MAX_TRIALS:,}", trials)
    _check_parameter((probabilities >= 0) & (probabilities <= 1), "prob must be between 0 and 1", probabilities)
    min_probabilities = np.minimum(probabilities, 1 - probabilities)
    is_random = trials * min_probabilities > 0
    counts = np.zeros(len(trials), int)
    if (trials <= 1).all():
        counts[is_random] = get_current_stream().draw_uniforms(int(is_random.sum())) >= 1 - min_probabilities[is_random]
    else:
        counts[is_random] = [
            _draw_binomial_by_inversion(m, p) if m * p < _MAX_INVERSION_MEAN else _draw_binomial_by_rejection(m, p)
            for m, p in zip(trials[is_random].astype(int).tolist(), min_probabilities[is_random].tolist(), strict=True)
        ]
    return np.where(probabilities > 0.5, trials.astype(int) - counts, counts)


def _draw_binomial_by_inversion(trials: int, p: float) -> int:
    odds = p / (1 - p)
    while True:
        remainder, mass = get_current_stream().draw_uniform(), (1 - p) ** trials
        # Rounding errors can keep the remainder above every mass. The search then restarts with a new uniform.
        for count in range(_MAX_INVERSION_COUNT):
            if remainder < mass:
                return count
            remainder -= mass
            mass *= odds * (trials + 1) / (count + 1) - odds


def _draw_binomial_by_rejection(trials: int, p: float) -> int:
    """Draw a binomial count by algorithm BTPE of Kachitvichyanukul and Schmeiser (1988).

    Its envelope consists of a triangle, two parallelograms and two exponential tails. The constants are the paper's.
    """
    q, peak = 1 - p, trials * p + p
    mode = int(peak)
    half_width = int(2.195 * math.sqrt(trials * p * q) - 4.6 * q) + 0.5
    center = mode + 0.5
    left, right = center - half_width, center + half_width
    parallelogram_height = 0.134 + 20.5 / (15.3 + mode)
    slopes = (peak - left) / (peak - left * p), (right - peak) / (right * q)
    left_rate, right_rate = (slope * (1 + slope / 2) for slope in slopes)
    body_area = half_width * (1 + 2 * parallelogram_height)
    left_area = body_area + parallelogram_height / left_rate
    total_area = left_area + parallelogram_height / right_rate

    def compute_log_mass(count: int) -> float:
        return count * math.log(p / q) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)

    def compute_log_bound(count: int) -> float:
        exact, distance, variance = compute_log_mass(count) - compute_log_mass(mode), abs(count - mode), trials * p * q
        if not 20 < distance < variance / 2 - 1:
            return exact
        # Far from the mode, the paper adds two Stirling corrections that it should subtract, and so does R.
        stirling_error = 2 * sum(1 / (12 * m) - 1 / (360 * m**3) for m in (count + 1, trials - count + 1))
        normal = -distance * distance / (2 * variance)
        squeeze = distance / variance * ((distance * (distance / 3 + 0.625) + 1 / 6) / variance + 0.5)
        return min(max(exact + stirling_error, normal - squeeze), normal + squeeze)

    while True:
        u, height = get_current_stream().draw_uniform() * total_area, get_current_stream().draw_uniform()
        if u <= half_width:
            return int(center - half_width * height + u)
        if u <= body_area:
            x = left + (u - half_width) / parallelogram_height
            height = height * parallelogram_height + 1 - abs(center - x) / half_width
        elif u <= left_area:
            x = left + math.log(height) / left_rate
            height *= (u - body_area) * left_rate
        else:
            x = right - math.log(height) / right_rate
            height *= (u - left_area) * right_rate
        if 0 <= int(x) <= trials and 0 < height <= 1 and math.log(height) <= compute_log_bound(int(x)):
            return int(x)


def _draw_sequentially(sampler: Callable[..., float], count: int, *parameters: Floats) -> list[float]:
    """Call ``sampler(next_uniform, *parameters)`` ``count`` times.

    Every draw consumes a uniform, so a block of no more uniforms than remaining draws never overdraws the stream.
    """
    draws: list[float] = []

    def generate_blocks() -> Iterator[list[float]]:
        while True:
            yield get_current_stream().draw_uniforms(min(count - len(draws), CACHE_BLOCK_CELLS)).tolist()

    next_uniform = chain.from_iterable(generate_blocks()).__next__
    for draw in map(sampler, repeat(next_uniform, count), *(values.data for values in parameters), strict=True):
        draws.append(draw)
    return draws


@validate_call()
def rexp(n: float | Sized, rate: ArrayLike = 1.0) -> Floats:
    """Draw ``n`` exponential numbers as R does.

    Parameters
    ----------
    n : int or sequence
        The number of draws, or a sequence of that length.
    rate : float or array_like, default 1
        Positive rates, recycled to the number of draws. The mean is ``1 / rate``.

    Returns
    -------
    ndarray of float, shape (n,)
        The draws.

    Examples
    --------
    >>> from pyboot_cv import set_seed
    >>> set_seed(1)
    >>> rexp(2).round(7).tolist()
    [0.7551818, 1.1816428]
    """
    (rates,) = _recycle_parameters(n, rate=rate)
    _check_parameter(rates > 0, "rate must be positive", rates)
    return (1 / rates) * _draw_sequentially(ahrens_dieter.draw_exponential, len(rates))


@validate_call(aliases={"lambda": "lambda_"})
def rpois(n: float | Sized, lambda_: ArrayLike) -> Ints:
    """Draw ``n`` Poisson counts as R does.

    Parameters
    ----------
    n : int or sequence
        The number of draws, or a sequence of that length.
    lambda_ : float or array_like
        Means from 0 to 1e15, recycled to the number of draws.

    Returns
    -------
    ndarray of int, shape (n,)
        The draws.

    Examples
    --------
    >>> from pyboot_cv import set_seed
    >>> set_seed(1)
    >>> rpois(5, 4).tolist()
    [3, 3, 4, 7, 2]
    """
    (means,) = _recycle_parameters(n, lambda_=lambda_)
    is_in_range = (means >= 0) & (means <= _MAX_POISSON_MEAN)
    _check_parameter(is_in_range, f"lambda_ must be from 0 to {_MAX_POISSON_MEAN:g}", means)
    counts, is_random = np.zeros(len(means), int), means > 0
    means = means[is_random]
    if (means < ahrens_dieter.POISSON_INVERSION_LIMIT).all():
        counts[is_random] = ahrens_dieter.invert_poisson_cdf(get_current_stream().draw_uniforms(len(means)), means)
    else:
        counts[is_random] = _draw_sequentially(ahrens_dieter.draw_poisson, len(means), means)
    return counts


@validate_call()
def rgamma(n: float | Sized, shape: ArrayLike, rate: ArrayLike | None = None, scale: ArrayLike | None = None) -> Floats:
    """Draw ``n`` gamma numbers as R does.

    Parameters
    ----------
    n : int or sequence
        The number of draws, or a sequence of that length.
    shape : float or array_like
        Shapes, 0 or more, recycled to the number of draws.
    rate, scale : float or array_like, optional
        Positive rates, or else their reciprocals. The default is 1. The mean is ``shape * scale``.

    Returns
    -------
    ndarray of float, shape (n,)
        The draws.

    Examples
    --------
    >>> from pyboot_cv import set_seed
    >>> set_seed(1)
    >>> rgamma(2, 2).round(7).tolist()
    [0.830865, 3.5707563]
    """
    if scale is None:
        shapes, rates = _recycle_parameters(n, shape=shape, rate=1.0 if rate is None else rate)
        _check_parameter(rates > 0, "rate must be positive", rates)
        scales: Floats = 1 / rates
    elif rate is None:
        shapes, scales = _recycle_parameters(n, shape=shape, scale=scale)
        _check_parameter(scales >= 0, "scale must be 0 or more", scales)
    else:
        raise PybootError("rgamma got both rate and scale, and scale is 1 / rate. Pass only one of them.")
    _check_parameter(shapes >= 0, "shape must be 0 or more", shapes)
    draws, is_random = np.zeros(len(shapes)), (shapes > 0) & (scales > 0)
    shapes, scales = shapes[is_random], scales[is_random]
    draws[is_random] = _draw_sequentially(ahrens_dieter.draw_gamma, len(shapes), shapes, scales)
    return draws
