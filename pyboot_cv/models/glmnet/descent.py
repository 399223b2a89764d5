"""Pathwise coordinate descent for the elastic net (Friedman, Hastie and Tibshirani, 2010).

For each lambda, in descending order and from the previous solution, it minimizes

    deviance / 2 + lambda * sum(factor_j * (alpha * |b_j| + (1 - alpha) * b_j^2 / 2))

with row weights that sum to 1. Columns are screened by the sequential strong rule (Tibshirani et al., 2012).

At its default threshold R's glmnet stops well short of the minimum: on Hitters, by up to 7% of a coefficient. Its
printed digits therefore depend on the order of the updates and on the stopping rules. This module uses the same
ones, and the tests assert that the number of passes equals R's ``npasses``.

Every function runs as plain Python and compiles with numba; see `compilation`. They share one file because numba
invalidates its cache only when the file of the entry point changes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pyboot_cv.utils.arrays import Floats, Ints, Mask

# The following constants are the documented defaults of R's glmnet.control.
# The first lambda of an automatic path. It leaves only the unpenalized columns in the model.
INFINITE_LAMBDA = 9.9e35
# An automatic path ends when the deviance ratio exceeds the maximum or gains too little, but not before this length.
MIN_PATH_LENGTH = 5
MAX_DEVIANCE_RATIO = 0.999
MIN_DEVIANCE_GAIN = 1e-5
# Binomial probabilities closer than this to 0 or 1 count as 0 or 1.
MIN_PROBABILITY = 1e-9

# No finite lambda zeroes ridge coefficients, so the path starts where it would for this alpha.
MIN_ALPHA = 1e-3
# The Poisson rule compares the ends of the last MIN_PATH_LENGTH solutions, and requires this relative gain.
MIN_POISSON_GAIN = 1e-4
MAX_LOGIT = math.log(1 / MIN_PROBABILITY - 1)
# Within this bound exp() and its reciprocal are normal floating-point numbers.
MAX_LOG_MEAN = 700.0
# Taylor coefficients of exp, highest degree first. Within log(2) / 2 of zero the truncation error is below 1e-17.
EXP_SERIES = tuple(1 / math.factorial(degree) for degree in range(13, -1, -1))
# Those of atanh(z) / z in z^2, with the same error for |z| < 0.172. LLVM unrolls short tuples, but not arrays.
ATANH_SERIES = tuple(1 / (2 * degree + 1) for degree in range(9, -1, -1))
# The layout of an IEEE 754 double.
EXPONENT_BIAS, MANTISSA_BITS = 1023, 52
# Bounds the relative rounding error of a sum of squares.
SQUARE_ROUNDING = 1e-10
# BLAS forms about this many entries of a Gram matrix in the time of one coordinate's update on the residuals.
GRAM_ENTRIES_PER_UPDATE = 6


class Penalty(NamedTuple):
    """``factors`` has an entry for each coordinate. One that is not ``is_eligible`` stays zero.

    If ``step_ratio`` is positive the path is automatic: ``lambdas`` is an output, and each value is that multiple of
    the previous one.
    """

    alpha: float
    factors: Floats
    is_eligible: Mask
    lambdas: Floats
    step_ratio: float


class Quadratic(NamedTuple):
    """A weighted least-squares objective, in one of two forms that give the same iterates.

    With ``uses_gram``, ``matrix`` is the Gram matrix and ``residual`` the gradient. Otherwise ``matrix[j]`` is the
    column of coordinate j, and ``residual`` holds the rows' residuals times their ``weights``.
    """

    matrix: Floats
    weights: Floats
    residual: Floats
    curvatures: Floats
    uses_gram: bool


class DescentState(NamedTuple):
    """The mutable state of one path. With ``has_intercept``, the last coordinate is the intercept.

    ``active`` lists the columns that have ever been nonzero, in order of entry, and ``strong`` the columns that have
    passed screening, in column order. ``gradient_sizes`` bounds the absolute gradients at ``checked_residual``; see
    `update_gradient_sizes`. ``counters`` is indexed by the constants below.
    """

    coefficients: Floats
    active: Ints
    is_active: Mask
    strong: Ints
    is_strong: Mask
    gradient_sizes: Floats
    checked_residual: Floats
    column_norms: Floats
    counters: Ints
    has_intercept: bool
    tolerance: float
    max_passes: int


ACTIVE_COUNT, STRONG_COUNT, PASS_COUNT, ACTIVE_PASS_COUNT = range(4)


class Likelihood(NamedTuple):
    """A binomial or Poisson response. ``columns`` has a row for each coordinate, and ``weights`` sum to 1."""

    columns: Floats
    y: Floats
    weights: Floats
    offset: Floats
    is_binomial: bool


def dot_row(matrix: Floats, index: int, vector: Floats) -> float:
    """Return the inner product of ``matrix[index]`` and ``vector``."""
    return matrix[index] @ vector


def subtract_row(vector: Floats, multiple: float, matrix: Floats, index: int) -> None:
    """Subtract a multiple of ``matrix[index]`` from ``vector``, in place."""
    vector -= multiple * matrix[index]


def subtract_weighted_row(vector: Floats, multiple: float, matrix: Floats, index: int, weights: Floats) -> None:
    """Subtract a multiple of ``weights * matrix[index]`` from ``vector``, in place."""
    vector -= multiple * weights * matrix[index]


def sum_weighted_squares(matrix: Floats, index: int, weights: Floats) -> float:
    """Return the weighted sum of squares of ``matrix[index]``."""
    return weights @ matrix[index] ** 2


def exponentiate(value: Any) -> Any:
    """Return exp(value), for a scalar or an array."""
    return np.exp(value)


def compute_log1p(value: Any) -> Any:
    """Return log(1 + value), for a scalar or an array."""
    return np.log1p(value)


def evaluate_rows(likelihood: Likelihood, eta: Floats) -> tuple[Floats, Floats, float]:
    """Return the IRLS weights, the weighted residuals and the log-likelihood at the linear predictor ``eta``."""
    _, y, weights, _, is_binomial = likelihood
    irls_weights, residual, log_likelihoods = evaluate_row(eta, y, weights, is_binomial)
    return irls_weights, residual, log_likelihoods.sum()


def dot_row_by_loop(matrix: Floats, index: int, vector: Floats) -> float:
    """Implement `dot_row` for numba."""
    total = 0.0
    for position in range(len(vector)):
        total += matrix[index, position] * vector[position]
    return total


def subtract_row_by_loop(vector: Floats, multiple: float, matrix: Floats, index: int) -> None:
    """Implement `subtract_row` for numba."""
    for position in range(len(vector)):
        vector[position] -= multiple * matrix[index, position]


def subtract_weighted_row_by_loop(vector: Floats, multiple: float, matrix: Floats, index: int, weights: Floats) -> None:
    """Implement `subtract_weighted_row` for numba."""
    for position in range(len(vector)):
        vector[position] -= multiple * weights[position] * matrix[index, position]


def sum_weighted_squares_by_loop(matrix: Floats, index: int, weights: Floats) -> float:
    """Implement `sum_weighted_squares` for numba."""
    total = 0.0
    for position in range(len(weights)):
        total += weights[position] * matrix[index, position] ** 2
    return total


def evaluate_polynomial(coefficients: tuple[float, ...], value: float) -> float:
    """Evaluate by Horner's rule. ``coefficients`` start at the highest degree."""
    total = 0.0
    for term in range(len(coefficients)):
        total = total * value + coefficients[term]
    return total


def exponentiate_by_series(value: float) -> float:
    """Return 2^k * exp(value - k log 2), for |value| <= MAX_LOG_MEAN. Unlike numba's exp, this vectorizes."""
    exponent = np.rint(value * (1 / math.log(2)))
    power = np.int64((int(exponent) + EXPONENT_BIAS) << MANTISSA_BITS).view(np.float64)
    return float(power) * evaluate_polynomial(EXP_SERIES, value - exponent * math.log(2))


def compute_log1p_by_series(value: float) -> float:
    """Return log(c) + 2 atanh((1 + value - c) / (1 + value + c)) with c = sqrt(2), for 0 <= value <= 1."""
    argument = (1 + value - math.sqrt(2)) / (1 + value + math.sqrt(2))
    return math.log(2) / 2 + 2 * argument * evaluate_polynomial(ATANH_SERIES, argument * argument)


def evaluate_rows_by_loop(likelihood: Likelihood, eta: Floats) -> tuple[Floats, Floats, float]:
    """Implement `evaluate_rows` for numba."""
    _, y, weights, _, is_binomial = likelihood
    irls_weights, residual, total = np.empty(len(y)), np.empty(len(y)), 0.0
    for row in range(len(y)):
        irls_weights[row], residual[row], log_likelihood = evaluate_row(eta[row], y[row], weights[row], is_binomial)
        total += log_likelihood
    return irls_weights, residual, total


def run_pass(
    quadratic: Quadratic, penalty: Penalty, state: DescentState, lambda_: float, order: Ints, count: int
) -> tuple[bool, float]:
    """Update the coordinates ``order[:count]``, then the intercept.

    Return whether the pass converged, and the decrease of the residual sum of squares.
    """
    matrix, weights, residual, curvatures, uses_gram = quadratic
    coefficients, counters = state.coefficients, state.counters
    l1_penalty, l2_penalty = lambda_ * penalty.alpha, lambda_ * (1 - penalty.alpha)
    max_change = decrease = 0.0
    for position in range(count + state.has_intercept):
        index = order[position] if position < count else len(coefficients) - 1
        gradient = residual[index] if uses_gram else dot_row(matrix, index, residual)
        previous, curvature, factor = coefficients[index], curvatures[index], penalty.factors[index]
        target = gradient + previous * curvature
        excess = abs(target) - l1_penalty * factor
        updated = math.copysign(excess, target) / (curvature + l2_penalty * factor) if excess > 0 else 0.0
        if updated == previous:
            continue
        step = updated - previous
        coefficients[index] = updated
        if uses_gram:
            subtract_row(residual, step, matrix, index)
        else:
            subtract_weighted_row(residual, step, matrix, index, weights)
        max_change = max(max_change, curvature * step * step)
        decrease += step * (2 * gradient - step * curvature)
        if position < count and not state.is_active[index]:
            state.is_active[index] = True
            state.active[counters[ACTIVE_COUNT]] = index
            counters[ACTIVE_COUNT] += 1
    counters[PASS_COUNT] += 1
    return max_change < state.tolerance, decrease


def minimize_quadratic(
    quadratic: Quadratic, penalty: Penalty, state: DescentState, lambda_: float, is_active_pass: bool
) -> float:
    """Alternate a pass over the strong set with passes over the active set, until one of the former converges.

    ``is_active_pass`` selects the first pass. Return the decrease of the residual sum of squares.
    """
    counters, total_decrease = state.counters, 0.0
    while not exceeds_max_passes(state):
        order = state.active if is_active_pass else state.strong
        count = counters[ACTIVE_COUNT if is_active_pass else STRONG_COUNT]
        has_converged, decrease = run_pass(quadratic, penalty, state, lambda_, order, count)
        total_decrease += decrease
        counters[ACTIVE_PASS_COUNT] += is_active_pass
        if has_converged and not is_active_pass:
            break
        is_active_pass = not has_converged
    return total_decrease


def exceeds_max_passes(state: DescentState) -> bool:
    """Return whether the path has used more than ``maxit`` passes."""
    return state.counters[PASS_COUNT] > state.max_passes


def extend_strong_set(penalty: Penalty, state: DescentState, lambda_: float) -> bool:
    """Add the columns whose gradient exceeds their L1 penalty at ``lambda_``. Return whether there were any."""
    l1_penalty, count = penalty.alpha * lambda_, 0
    for index in range(len(state.is_strong)):
        if penalty.is_eligible[index] and state.gradient_sizes[index] > l1_penalty * penalty.factors[index]:
            state.is_strong[index] = True
        if state.is_strong[index]:
            state.strong[count] = index
            count += 1
    has_grown = count > state.counters[STRONG_COUNT]
    state.counters[STRONG_COUNT] = count
    return has_grown


def update_gradient_sizes(columns: Floats, residual: Floats, penalty: Penalty, state: DescentState, step: int) -> None:
    """Update ``gradient_sizes`` outside the strong set, after the fit at this ``step``, or -1 for the null model.

    With many columns these inner products dominate the run time, and most are far below any threshold. If the
    residual is c times the previous one plus e, then |gradient| <= |c| * |previous gradient| + |e| * |column|. Where
    this bound cannot pass the next screening, it stands in for the gradient.
    """
    previous = state.checked_residual
    previous_square = float(previous @ previous)
    multiple = float(previous @ residual) / previous_square if previous_square > 0 else 0.0
    # The rounding of the subtraction must not shorten e.
    distance = math.sqrt(abs((1 + SQUARE_ROUNDING) * float(residual @ residual) - multiple**2 * previous_square))
    copy_vector(residual, previous)
    threshold = penalty.alpha * compute_screening_lambda(penalty, step)
    for index in range(len(state.is_strong)):
        if not state.is_strong[index]:
            size = abs(multiple) * state.gradient_sizes[index] + distance * state.column_norms[index]
            if size >= threshold * penalty.factors[index]:
                size = abs(dot_row(columns, index, residual))
            state.gradient_sizes[index] = size


def compute_screening_lambda(penalty: Penalty, step: int) -> float:
    """Return the lambda at which the strong rule will screen after this ``step``, or 0 if that is not yet known."""
    if step < 1 or step + 1 == len(penalty.lambdas):
        return 0.0
    lambda_ = penalty.lambdas[step]
    return 2 * (lambda_ * penalty.step_ratio if penalty.step_ratio > 0 else penalty.lambdas[step + 1]) - lambda_


def begin_lambda(penalty: Penalty, state: DescentState, step: int) -> float:
    """Return the lambda of this ``step`` of the path, after applying the strong rule for it."""
    previous = penalty.lambdas[step - 1] if step else 0.0
    if penalty.step_ratio > 0:
        if step == 1:
            previous = compute_max_lambda(penalty, state)
        penalty.lambdas[step] = previous * penalty.step_ratio if step else INFINITE_LAMBDA
    extend_strong_set(penalty, state, 2 * penalty.lambdas[step] - previous)
    return penalty.lambdas[step]


def compute_max_lambda(penalty: Penalty, state: DescentState) -> float:
    """Return the smallest lambda at which every penalized coefficient is zero."""
    max_ratio = 0.0
    for index in range(len(state.is_strong)):
        if penalty.is_eligible[index] and penalty.factors[index] > 0:
            max_ratio = max(max_ratio, state.gradient_sizes[index] / penalty.factors[index])
    return max_ratio / max(penalty.alpha, MIN_ALPHA)


def copy_vector(source: Floats, target: Floats) -> None:
    """Copy ``source`` into ``target``."""
    # numba takes seconds to compile a slice assignment.
    np.positive(source, target)


def ends_path(penalty: Penalty, step: int, deviance_ratio: float, has_stalled: bool) -> bool:
    """Return whether an automatic path stops after this ``step``."""
    may_end = penalty.step_ratio > 0 and step + 1 >= MIN_PATH_LENGTH
    return may_end and (has_stalled or deviance_ratio > MAX_DEVIANCE_RATIO)


def update_gaussian_gradient_sizes(
    quadratic: Quadratic, penalty: Penalty, state: DescentState, step: int, screens: bool
) -> None:
    """Without screening every column is strong, and only the gradients of the first step are used, for lambda."""
    matrix, _, residual, _, uses_gram = quadratic
    if screens and not uses_gram:
        update_gradient_sizes(matrix, residual, penalty, state, step)
    elif screens or step == 0:
        for index in range(len(state.is_strong)):
            if not (screens and state.is_strong[index]):
                state.gradient_sizes[index] = abs(residual[index] if uses_gram else dot_row(matrix, index, residual))


def solve_gaussian_path(
    quadratic: Quadratic, penalty: Penalty, state: DescentState, solutions: Floats, ratios: Floats, screens: bool
) -> int:
    """Fill the rows of ``solutions`` and the deviance ``ratios``, and return their count. The response has norm 1."""
    update_gaussian_gradient_sizes(quadratic, penalty, state, -1, screens)
    ratio = 0.0
    for step in range(len(penalty.lambdas)):
        lambda_ = begin_lambda(penalty, state, step)
        previous_ratio = ratio
        starts_with_active_pass = state.counters[ACTIVE_PASS_COUNT] > 0
        while True:
            ratio += minimize_quadratic(quadratic, penalty, state, lambda_, starts_with_active_pass)
            if exceeds_max_passes(state):
                return step
            starts_with_active_pass = False
            update_gaussian_gradient_sizes(quadratic, penalty, state, step, screens)
            if not extend_strong_set(penalty, state, lambda_):
                break
        copy_vector(state.coefficients, solutions[step])
        ratios[step] = ratio
        if ends_path(penalty, step, ratio, ratio - previous_ratio < MIN_DEVIANCE_GAIN * ratio):
            return step + 1
    return len(penalty.lambdas)


def evaluate_row(eta: Any, y: Any, weight: Any, is_binomial: bool) -> tuple[Any, Any, Any]:
    """Return the IRLS weight, the weighted residual and the weighted log-likelihood, for scalars or for arrays."""
    if not is_binomial:
        mean = exponentiate(np.minimum(np.maximum(eta, -MAX_LOG_MEAN), MAX_LOG_MEAN))
        return weight * mean, weight * (y - mean), weight * (y * eta - mean)
    size = np.minimum(np.abs(eta), MAX_LOGIT)
    odds = exponentiate(-size)
    tail = (size < MAX_LOGIT) * odds / (1 + odds)
    sign = 2.0 * (eta > 0) - 1
    error = y - (sign + 1) / 2
    log_likelihood = error * sign * size - compute_log1p(odds)
    return weight * tail * (1 - tail), weight * (error + sign * tail), weight * log_likelihood


def evaluate_likelihood(likelihood: Likelihood, state: DescentState) -> tuple[Floats, Floats, float]:
    """Return the IRLS weights, the weighted residuals and the log-likelihood, up to a constant."""
    eta = likelihood.offset.copy()
    for index in range(len(state.coefficients)):
        if state.coefficients[index] != 0:
            subtract_row(eta, -state.coefficients[index], likelihood.columns, index)
    return evaluate_rows(likelihood, eta)


def approximate_likelihood(
    columns: Floats, irls_weights: Floats, residual: Floats, state: DescentState, expected_passes: int
) -> Quadratic:
    """Return the quadratic of one IRLS step, in the form that is cheaper for ``expected_passes``."""
    count, coordinate_count = state.counters[STRONG_COUNT], len(columns)
    curvatures = np.zeros(coordinate_count)
    for position in range(count + 1):
        index = state.strong[position] if position < count else coordinate_count - 1
        curvatures[index] = sum_weighted_squares(columns, index, irls_weights)
    if coordinate_count**2 >= GRAM_ENTRIES_PER_UPDATE * (expected_passes - 1) * (count + 1):
        return Quadratic(columns, irls_weights, residual, curvatures, False)
    weighted_columns = np.zeros(columns.shape)
    for index in range(coordinate_count):
        subtract_weighted_row(weighted_columns[index], -1.0, columns, index, irls_weights)
    return Quadratic(weighted_columns @ columns.T, irls_weights, columns @ residual, curvatures, True)


def solve_irls_path(
    likelihood: Likelihood,
    penalty: Penalty,
    state: DescentState,
    solutions: Floats,
    ratios: Floats,
    half_null_deviance: float,
) -> int:
    """Fill the rows of ``solutions`` and the deviance ``ratios``, and return their count.

    ``state`` starts at the null model.
    """
    columns, coefficients = likelihood.columns, state.coefficients
    # The passes that the first, second and later IRLS steps last took predict those at the next lambda.
    recent_passes = np.zeros(3, np.intp)
    irls_weights, residual, log_likelihood = evaluate_likelihood(likelihood, state)
    null_log_likelihood = log_likelihood
    update_gradient_sizes(columns, residual, penalty, state, -1)
    for step in range(len(penalty.lambdas)):
        lambda_ = begin_lambda(penalty, state, step)
        is_saturated, iteration = False, 0
        while not is_saturated:
            previous, previous_passes = coefficients.copy(), state.counters[PASS_COUNT]
            expected_passes = int(recent_passes[iteration])
            quadratic = approximate_likelihood(columns, irls_weights, residual, state, expected_passes)
            minimize_quadratic(quadratic, penalty, state, lambda_, False)
            recent_passes[iteration] = state.counters[PASS_COUNT] - previous_passes
            iteration = min(iteration + 1, len(recent_passes) - 1)
            if exceeds_max_passes(state):
                return step
            irls_weights, residual, log_likelihood = evaluate_likelihood(likelihood, state)
            total_weight = dot_row(columns, len(columns) - 1, irls_weights)
            is_saturated = likelihood.is_binomial and total_weight <= MIN_PROBABILITY
            quadratic.curvatures[-1] = total_weight
            if has_irls_converged(state, previous, quadratic.curvatures):
                update_gradient_sizes(columns, residual, penalty, state, step)
                if not extend_strong_set(penalty, state, lambda_):
                    break
        copy_vector(state.coefficients, solutions[step])
        ratio = ratios[step] = (log_likelihood - null_log_likelihood) / half_null_deviance
        if likelihood.is_binomial:
            has_stalled = ratio - ratios[max(step - 1, 0)] < MIN_DEVIANCE_GAIN
        else:
            has_stalled = ratio - ratios[max(step + 1 - MIN_PATH_LENGTH, 0)] < MIN_POISSON_GAIN * ratio
        if is_saturated or ends_path(penalty, step, ratio, has_stalled):
            return step + 1
    return len(penalty.lambdas)


def has_irls_converged(state: DescentState, previous: Floats, curvatures: Floats) -> bool:
    """Apply the criterion of a pass to the change of the coefficients over a whole IRLS step."""
    max_change = 0.0
    for index in range(len(previous)):
        max_change = max(max_change, curvatures[index] * (state.coefficients[index] - previous[index]) ** 2)
    return max_change < state.tolerance
