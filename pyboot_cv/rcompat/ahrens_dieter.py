"""The exponential, Poisson and gamma samplers of Ahrens and Dieter, which are the ones that R uses.

A sampler takes a function that returns the next uniform, and consumes at least one uniform per draw.
Every numeric constant is from the paper that the function cites.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from statistics import NormalDist

import numpy as np

from pyboot_cv.utils.arrays import Floats, Ints

UniformSource = Callable[[], float]

# One uniform has too few bits for the normal's tails. R truncates it to this many steps, and adds a second one.
COARSE_STEPS = 2**27
# Algorithm PD inverts the distribution function below this mean.
POISSON_INVERSION_LIMIT = 10

_LOG_2 = math.log(2)
# The partial sums of log(2)^k / k!, which reach 1 in double precision after 16 terms.
_EXPONENTIAL_SUMS = list(accumulate(_LOG_2**k / math.factorial(k) for k in range(1, 17)))
# Coefficients in ascending powers of v, for |v| <= 1/4: of (log(1 + v) - v) / v^2, and of that plus 1/2, over v.
_POISSON_LOG_SERIES = (-0.5, 0.3333333, -0.2500068, 0.2000118, -0.1661269, 0.1421878, -0.1384794, 0.125006)
_GAMMA_LOG_SERIES = (0.3333333, -0.250003, 0.2000062, -0.1662921, 0.1423657, -0.1367177, 0.1233795)
# Coefficients in ascending powers of 1 / shape, of the log ratio of the gamma and normal densities at the mode.
_GAMMA_MODE_SERIES = (0.0, 0.04166669, 0.02083148, 0.00801191, 0.00144121, -7.388e-5, 2.4511e-4, 2.424e-4)

# The standard library has R's quantile algorithm (Wichura's AS 241). scipy's differs in the last bit.
compute_normal_quantile = NormalDist().inv_cdf


def _evaluate_polynomial(coefficients: Sequence[float], x: float) -> float:
    total = 0.0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _draw_normal(next_uniform: UniformSource) -> float:
    return compute_normal_quantile((int(COARSE_STEPS * next_uniform()) + next_uniform()) / COARSE_STEPS)


def draw_exponential(next_uniform: UniformSource) -> float:
    """Draw a standard exponential by algorithm SA (1972, Communications of the ACM 15, 873-882)."""
    offset, fraction = 0.0, 2 * next_uniform()
    while fraction <= 1:
        offset += _LOG_2
        fraction *= 2
    fraction -= 1
    if fraction <= _LOG_2:
        return offset + fraction
    uniform_count = 1 + bisect.bisect_left(_EXPONENTIAL_SUMS, fraction)
    return offset + min([next_uniform() for _ in range(uniform_count)]) * _LOG_2


def invert_poisson_cdf(uniforms: Floats, means: Floats) -> Ints:
    """Return the counts that `draw_poisson` gives for ``uniforms``, with ``means`` below `POISSON_INVERSION_LIMIT`."""
    counts, masses = np.zeros(len(means), int), np.exp(-means)
    cumulative, count = masses.copy(), 0
    while (is_above := uniforms > cumulative).any():
        counts += is_above
        count += 1
        masses *= means / count
        cumulative += masses
    return counts


def draw_poisson(next_uniform: UniformSource, mean: float) -> int:
    """Draw a count with a positive mean by algorithm PD (1982, ACM Transactions on Mathematical Software 8, 163-179).

    A truncated normal is accepted where it is under the Poisson mass. The remainder is drawn under a Laplace envelope.
    """
    if mean < POISSON_INVERSION_LIMIT:
        uniform, count = next_uniform(), 0
        mass = cumulative = math.exp(-mean)
        while uniform > cumulative:
            count += 1
            mass *= mean / count
            cumulative += mass
        return count
    deviation = math.sqrt(mean)
    count = math.floor(mean + deviation * _draw_normal(next_uniform))
    if count >= math.floor(mean - 1.1484):
        return count
    if count >= 0:
        uniform = next_uniform()
        if 6 * mean * mean * uniform >= (mean - count) ** 3:
            return count
        poisson_mass, normal_mass = _compute_poisson_and_normal_masses(count, mean)
        if normal_mass * (1 - uniform) <= poisson_mass:
            return count
    while True:
        exponential, signed_uniform = draw_exponential(next_uniform), 2 * next_uniform() - 1
        proposal = 1.8 + math.copysign(exponential, signed_uniform)
        if proposal > -0.6744:
            count = math.floor(mean + deviation * proposal)
            poisson_mass, normal_mass = _compute_poisson_and_normal_masses(count, mean)
            if 0.1069 / mean * abs(signed_uniform) <= (poisson_mass - normal_mass) * math.exp(exponential):
                return count


def _compute_poisson_and_normal_masses(count: int, mean: float) -> tuple[float, float]:
    """Return the probabilities of ``count`` under the Poisson and under the discretised normal: PD's procedure F."""
    if count < POISSON_INVERSION_LIMIT:
        poisson_mass = math.exp(-mean) * mean**count / math.factorial(count)
    else:
        stirling_term, ratio = 1 / (12 * count), (mean - count) / count
        if abs(ratio) <= 0.25:
            exponent = count * ratio * ratio * _evaluate_polynomial(_POISSON_LOG_SERIES, ratio)
        else:
            exponent = count * math.log1p(ratio) - (mean - count)
        poisson_mass = math.exp(exponent - stirling_term + 4.8 * stirling_term**3) / math.sqrt(math.tau * count)
    square = (count + 0.5 - mean) ** 2 / mean
    # The normal density is integrated over the unit interval by its series in even Hermite polynomials.
    hermite_values = square - 1, (square - 6) * square + 3, ((square - 15) * square + 45) * square - 15
    series = (1, hermite_values[0] / 24, hermite_values[1] / 1920, hermite_values[2] / 322_560)
    return poisson_mass, math.exp(-square / 2) * _evaluate_polynomial(series, 1 / mean) / math.sqrt(math.tau * mean)


def draw_gamma(next_uniform: UniformSource, shape: float, scale: float) -> float:
    """Draw a gamma variate with a positive shape by algorithm GD (1982, Communications of the ACM 25, 47-54).

    The variate is (root + t / 2)^2, where t is close to normal. A rejected t is redrawn under a Laplace envelope.
    """
    if shape < 1:
        return scale * _draw_small_shape_gamma(next_uniform, shape)
    root, normal = math.sqrt(shape - 0.5), _draw_normal(next_uniform)
    base = root + normal / 2
    if (
        normal >= 0
        or (5.656854 - 12 * root) * (uniform := next_uniform()) <= normal**3
        or (base > 0 and math.log(1 - uniform) <= _compute_gamma_log_ratio(normal, shape))
    ):
        return scale * (base * base)
    if shape <= 3.686:
        center, width, height = 0.463 + root + 0.178 * (shape - 0.5), 1.235, 0.195 / root - 0.079 + 0.16 * root
    elif shape <= 13.022:
        center, width, height = 1.654 + 0.0076 * (shape - 0.5), 1.68 / root + 0.275, 0.062 / root + 0.024
    else:
        center, width, height = 1.77, 0.75, 0.1515 / root
    while True:
        exponential, signed_uniform = draw_exponential(next_uniform), 2 * next_uniform() - 1
        proposal = center + math.copysign(width * exponential, signed_uniform)
        if proposal >= -0.71874483771719:
            excess = math.expm1(_compute_gamma_log_ratio(proposal, shape)) * math.exp(exponential - proposal**2 / 2)
            if excess > 0 and height * abs(signed_uniform) <= excess:
                base = root + proposal / 2
                return scale * base * base


def _compute_gamma_log_ratio(t: float, shape: float) -> float:
    """Return the log of the density of GD's variable ``t`` over the standard normal density."""
    root, at_mode = math.sqrt(shape - 0.5), _evaluate_polynomial(_GAMMA_MODE_SERIES, 1 / shape)
    ratio = t / (2 * root)
    if abs(ratio) <= 0.25:
        return at_mode + t * t / 2 * _evaluate_polynomial(_GAMMA_LOG_SERIES, ratio) * ratio
    return at_mode - root * t + t * t / 4 + (2 * shape - 1) * math.log1p(ratio)


def _draw_small_shape_gamma(next_uniform: UniformSource, shape: float) -> float:
    """Draw a gamma variate with a shape below 1 by algorithm GS (1974, Computing 12, 223-246)."""
    envelope_area = 1 + math.exp(-1) * shape
    while True:
        area = envelope_area * next_uniform()
        if area < 1:
            value = threshold = math.exp(math.log(area) / shape)
        else:
            value = -math.log((envelope_area - area) / shape)
            threshold = (1 - shape) * math.log(value)
        if draw_exponential(next_uniform) >= threshold:
            return value
