"""The elastic-net path on arrays: standardization, the call of the solver, and interpolation between lambdas."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import scipy

from pyboot_cv.linalg.moments import Moments, TrainingMoments, center_columns, validate_sums_of_squares
from pyboot_cv.models.glmnet import descent
from pyboot_cv.models.glmnet.compilation import run_solver
from pyboot_cv.utils.arrays import Floats, Ints, Mask
from pyboot_cv.utils.errors import PybootError, warn

type FamilyName = Literal["gaussian", "binomial", "poisson"]

# R's Gaussian solver applies the strong rule from this number of columns.
_MIN_SCREENED_COLUMNS = 500
# This affects only speed. Beyond it, forming the Gram matrix costs more than the passes that it shortens.
_MAX_GRAM_COLUMNS = 2_000
_MIN_CLASS_SIZE = 2
# R's default lambda.min.ratio, with fewer rows than columns and otherwise.
_WIDE_MIN_RATIO, _TALL_MIN_RATIO = 1e-2, 1e-4
# R raises a smaller lambda.min.ratio to this value: glmnet.control's eps.
_MIN_LAMBDA_RATIO = 1e-6
_CONSTANT_RESPONSE = "The response is constant, so there is nothing to fit. Check y and the selected rows."


@dataclass(frozen=True, eq=False)
class PathSettings:
    """The arguments of `glmnet` that do not depend on the rows. ``lambdas`` is in descending order."""

    family: FamilyName = "gaussian"
    alpha: float = 1.0
    lambdas: Floats | None = None
    lambda_count: int = 100
    lambda_min_ratio: float | None = None
    penalty_factors: Floats | None = None
    standardize: bool = True
    intercept: bool = True
    threshold: float = 1e-7
    max_passes: int = 100_000


@dataclass(frozen=True, eq=False)
class CoefficientPath:
    """The solutions on the scale of the data.

    ``active_coefficients`` has a row for each lambda: the intercept, then the slopes of the ``active_columns``. All
    other slopes are zero throughout.
    """

    lambdas: Floats
    column_count: int
    active_columns: Ints
    active_coefficients: Floats
    deviance_ratios: Floats
    null_deviance: float
    pass_count: int

    @property
    def coefficients(self) -> Floats:
        """A row for each lambda, with the intercept and then the slopes of all columns."""
        return self._expand_columns(self.active_coefficients)

    def _expand_columns(self, active_coefficients: Floats) -> Floats:
        coefficients = np.zeros((len(active_coefficients), self.column_count + 1))
        coefficients[:, np.append(0, self.active_columns + 1)] = active_coefficients
        return coefficients

    def interpolate(self, lambdas: Floats) -> Floats:
        """Return the coefficients at ``lambdas``: linear between the path's values, and constant beyond its ends."""
        return self._expand_columns(self._interpolate_active(lambdas))

    def _interpolate_active(self, lambdas: Floats) -> Floats:
        first, last = self.lambdas[0], self.lambdas[-1]
        if first == last:
            return self.active_coefficients[np.zeros(len(lambdas), int)]
        # R interpolates on this scale. Its rounding shows in printed digits if the lambdas span many magnitudes.
        knots = (first - self.lambdas) / (first - last)
        targets = np.clip((first - lambdas) / (first - last), 0, 1)
        right = np.searchsorted(knots, targets)
        left = np.maximum(right - 1, 0)
        widths = knots[right] - knots[left]
        left_fractions = ((knots[right] - targets) / np.where(widths > 0, widths, 1))[:, None]
        return self.active_coefficients[left] * left_fractions + self.active_coefficients[right] * (1 - left_fractions)

    def predict(self, x: Floats, lambdas: Floats) -> Floats:
        """Return the linear predictors, without any offset, with a column for each of ``lambdas``."""
        coefficients = self._interpolate_active(lambdas)
        active_x = x if len(self.active_columns) == self.column_count else x.take(self.active_columns, axis=1)
        eta = active_x @ coefficients[:, 1:].T
        eta += coefficients[:, 0]
        return eta


def compute_means(family: FamilyName, eta: Floats) -> Floats:
    """Apply the inverse of the family's canonical link."""
    if family == "gaussian":
        return eta
    with np.errstate(over="ignore"):
        return np.exp(eta) if family == "poisson" else 1 / (1 + np.exp(-eta))


def _prefers_moments(row_count: int, column_count: int) -> bool:
    """Return whether Gaussian updates are cheaper on the Gram matrix than on the residuals, which take two sweeps."""
    return column_count <= min(2 * row_count, _MAX_GRAM_COLUMNS)


@dataclass(frozen=True, eq=False)
class PathProblem:
    """Finite arrays, and the settings with which to fit the path to their rows. A binomial ``y`` holds proportions."""

    x: Floats
    y: Floats
    weights: Floats
    offset: Floats
    settings: PathSettings

    @cached_property
    def _moments(self) -> TrainingMoments:
        return TrainingMoments(self.x, self.y - self.offset, self.weights)

    def select_rows(self, indices: Ints) -> PathProblem:
        """Return the problem of these rows, which may repeat."""
        return PathProblem(self.x[indices], self.y[indices], self.weights[indices], self.offset[indices], self.settings)

    def fit_path(self, train_indices: Ints | None = None) -> CoefficientPath:
        """Fit the path to these rows, or to all."""
        if not (self.weights if train_indices is None else self.weights[train_indices]).any():
            raise PybootError("Every training row has weight 0. Drop the rows of weight 0.")
        is_gaussian = self.settings.family == "gaussian"
        if is_gaussian and _prefers_moments(*self.x.shape):
            moments = self._moments.total if train_indices is None else self._moments.compute(train_indices)
            return _fit_path_to_moments(moments, self.settings)
        rows = self if train_indices is None else self.select_rows(train_indices)
        if is_gaussian:
            return _fit_wide_gaussian_path(rows.x, rows.y - rows.offset, rows.weights, self.settings)
        return _fit_irls_path(rows.x, rows.y, rows.weights, rows.offset, self.settings)

    def predict_means(self, path: CoefficientPath, indices: Ints, lambdas: Floats) -> Floats:
        """Return the means of these rows, with a column for each of ``lambdas``."""
        eta = path.predict(self.x.take(indices, axis=0), lambdas)
        if (offset := self.offset[indices]).any():
            eta += offset[:, None]
        return compute_means(self.settings.family, eta)


class _Standardization(NamedTuple):
    """The solver's columns are ``(x - centers) / scales``, and have these weighted ``mean_squares``."""

    centers: Floats
    scales: Floats
    mean_squares: Floats
    is_varying: Mask


def _choose_standardization(means: Floats, variances: Floats, settings: PathSettings) -> _Standardization:
    validate_sums_of_squares(variances)
    is_varying = variances > 0
    if not is_varying.any():
        raise PybootError("Every column of x is constant, so there is nothing to fit. Add a predictor that varies.")
    scales = np.sqrt(np.where(is_varying & settings.standardize, variances, 1))
    centers = means * settings.intercept
    return _Standardization(centers, scales, (variances + (means - centers) ** 2) / scales**2, is_varying)


def _standardize_columns(
    x: Floats, weight_fractions: Floats, settings: PathSettings
) -> tuple[Floats, _Standardization]:
    """Return the standardized columns of ``x`` as rows, followed by a row of ones."""
    columns = np.empty((x.shape[1] + 1, len(x)))
    columns[:-1], columns[-1] = x.T, 1
    predictors = columns[:-1]
    means = center_columns(predictors, weight_fractions)
    weighted_predictors, common_weight = (
        (predictors * weight_fractions, 1.0) if np.ptp(weight_fractions) else (predictors, weight_fractions[0])
    )
    standardization = _choose_standardization(
        means, common_weight * np.vecdot(weighted_predictors, predictors), settings
    )
    if not settings.intercept:
        predictors += means[:, None]
    predictors *= 1 / standardization.scales[:, None]
    return columns, standardization


def _fit_path_to_moments(moments: Moments, settings: PathSettings) -> CoefficientPath:
    """Fit the Gaussian path, given the moments of x and of y less the offset."""
    means, products = moments.means, moments.cross_products / moments.total_weight
    standardization = _choose_standardization(means[:-1], products.diagonal()[:-1], settings)
    if not settings.intercept:
        products = products + np.outer(means, means)
    y_scale = _compute_response_scale(products[-1, -1])
    scales = standardization.scales
    gram = products[:-1, :-1] / np.outer(scales, scales)
    gradient = products[-1, :-1] / (scales * y_scale)
    quadratic = descent.Quadratic(gram, np.empty(0), gradient, standardization.mean_squares, True)
    y_center = means[-1] * settings.intercept
    return _solve_gaussian(
        quadratic, standardization, y_center, y_scale, moments.row_count, moments.total_weight, settings
    )


def _fit_wide_gaussian_path(x: Floats, y: Floats, weights: Floats, settings: PathSettings) -> CoefficientPath:
    weight_fractions = weights / weights.sum()
    columns, standardization = _standardize_columns(x, weight_fractions, settings)
    columns, residual = columns[:-1], y.copy()
    y_center = center_columns(residual[None], weight_fractions)[0] if settings.intercept else 0.0
    y_scale = _compute_response_scale(float(weight_fractions @ residual**2))
    quadratic = descent.Quadratic(
        columns, weight_fractions, residual * weight_fractions / y_scale, standardization.mean_squares, False
    )
    return _solve_gaussian(quadratic, standardization, y_center, y_scale, len(y), float(weights.sum()), settings)


def _compute_response_scale(mean_square: float) -> float:
    validate_sums_of_squares(mean_square)
    if mean_square == 0:
        raise PybootError(_CONSTANT_RESPONSE)
    return mean_square**0.5


def _solve_gaussian(
    quadratic: descent.Quadratic,
    standardization: _Standardization,
    y_center: float,
    y_scale: float,
    row_count: int,
    total_weight: float,
    settings: PathSettings,
) -> CoefficientPath:
    column_count = len(standardization.scales)
    penalty = _build_penalty(settings, standardization.is_varying, row_count, y_scale)
    state = _create_state(quadratic.matrix, column_count, False, settings.threshold, settings.max_passes)
    screens = column_count >= _MIN_SCREENED_COLUMNS
    if not screens:
        state.is_strong[:] = penalty.is_eligible
    solutions, ratios = np.zeros((len(penalty.lambdas), column_count)), np.zeros(len(penalty.lambdas))
    count = run_solver(descent.solve_gaussian_path, quadratic, penalty, state, solutions, ratios, screens)
    _check_convergence(state, count)
    lambdas = _report_lambdas(penalty.lambdas[:count] * y_scale, settings)
    null_deviance = total_weight * y_scale**2
    return _build_path(lambdas, solutions, y_center, ratios, null_deviance, state, standardization, y_scale)


def _build_path(
    lambdas: Floats,
    solutions: Floats,
    intercepts: Floats | float,
    ratios: Floats,
    null_deviance: float,
    state: descent.DescentState,
    standardization: _Standardization,
    y_scale: float = 1.0,
) -> CoefficientPath:
    """Convert the solver's rows for ``lambdas`` to the scale of the data."""
    count, active = len(lambdas), np.flatnonzero(state.is_active)
    slopes = solutions[:count, active] * (y_scale / standardization.scales[active])
    coefficients = np.column_stack([intercepts - slopes @ standardization.centers[active], slopes])
    pass_count = int(state.counters[descent.PASS_COUNT])
    return CoefficientPath(
        lambdas, len(state.is_active), active, coefficients, ratios[:count], null_deviance, pass_count
    )


def _fit_irls_path(x: Floats, y: Floats, weights: Floats, offset: Floats, settings: PathSettings) -> CoefficientPath:
    row_count, column_count = x.shape
    weight_fractions, is_binomial = weights / weights.sum(), settings.family == "binomial"
    if is_binomial and np.isin(y, (0, 1)).all() and min(y.sum(), row_count - y.sum()) < _MIN_CLASS_SIZE:
        raise PybootError(
            f"A class of the response has fewer than {_MIN_CLASS_SIZE} training rows, which glmnet does not allow. "
            "Add rows of that class, or spread them over the folds."
        )
    null_intercept, half_null_deviance = _fit_null_model(y, weight_fractions, offset, settings)
    columns, standardization = _standardize_columns(x, weight_fractions, settings)
    # Copies give the compiled solver one array type, whatever the layout and flags of the caller's arrays.
    likelihood = descent.Likelihood(columns, np.array(y, float), weight_fractions, np.array(offset, float), is_binomial)
    penalty = _build_penalty(settings, standardization.is_varying, row_count, 1.0)
    tolerance = settings.threshold * half_null_deviance
    state = _create_state(columns, column_count, settings.intercept, tolerance, settings.max_passes)
    state.coefficients[-1] = null_intercept
    solutions, ratios = np.zeros((len(penalty.lambdas), column_count + 1)), np.zeros(len(penalty.lambdas))
    count = run_solver(descent.solve_irls_path, likelihood, penalty, state, solutions, ratios, half_null_deviance)
    _check_convergence(state, count)
    lambdas, null_deviance = _report_lambdas(penalty.lambdas[:count], settings), 2 * half_null_deviance * weights.sum()
    return _build_path(lambdas, solutions, solutions[:count, -1], ratios, float(null_deviance), state, standardization)


def _fit_null_model(y: Floats, weight_fractions: Floats, offset: Floats, settings: PathSettings) -> tuple[float, float]:
    """Return the intercept of the model without predictors, and half its deviance per unit weight."""
    y_mean, xlogy = float(weight_fractions @ y), scipy.special.xlogy
    if np.ptp(y[weight_fractions > 0]) == 0 and (y_mean == 0 or not offset.any() or settings.family == "binomial"):
        raise PybootError(_CONSTANT_RESPONSE)
    if settings.family == "poisson":
        intercept = math.log(y_mean / float(weight_fractions @ np.exp(offset))) if settings.intercept else 0.0
        eta = offset + intercept
        return intercept, float(weight_fractions @ (xlogy(y, y) - y - y * eta + np.exp(eta)))
    intercept = _solve_null_logit(y_mean, weight_fractions, offset) if settings.intercept else 0.0
    eta = offset + intercept
    return intercept, float(weight_fractions @ (xlogy(y, y) + xlogy(1 - y, 1 - y) - y * eta + np.logaddexp(0, eta)))


def _solve_null_logit(y_mean: float, weight_fractions: Floats, offset: Floats) -> float:
    logit = np.log(y_mean / (1 - y_mean))
    if not offset.any():
        return logit

    def compute_score(intercept: float) -> float:
        return weight_fractions @ scipy.special.expit(offset + intercept) - y_mean

    return scipy.optimize.brentq(compute_score, logit - offset.max() - 1, logit - offset.min() + 1, xtol=1e-15)


def _build_penalty(settings: PathSettings, is_varying: Mask, row_count: int, y_scale: float) -> descent.Penalty:
    column_count = len(is_varying)
    factors = np.ones(column_count) if settings.penalty_factors is None else settings.penalty_factors
    # As in R, an infinite factor excludes its column, and counts as 1 when the factors are rescaled.
    is_eligible = is_varying & np.isfinite(factors)
    factors = np.where(np.isfinite(factors), factors, 1)
    if not factors[is_eligible].any():
        raise PybootError("penalty_factor is 0 or infinite for every column that varies. Make one of them positive.")
    # The last entry is the intercept's.
    factors = np.append(factors * (column_count / factors.sum()), 0)
    if settings.lambdas is not None:
        return descent.Penalty(float(settings.alpha), factors, is_eligible, settings.lambdas / y_scale, 0.0)
    min_ratio = settings.lambda_min_ratio or (_WIDE_MIN_RATIO if row_count < column_count else _TALL_MIN_RATIO)
    step_ratio = max(min_ratio, _MIN_LAMBDA_RATIO) ** (1 / max(settings.lambda_count - 1, 1))
    return descent.Penalty(float(settings.alpha), factors, is_eligible, np.zeros(settings.lambda_count), step_ratio)


def _create_state(
    matrix: Floats, column_count: int, has_intercept: bool, tolerance: float, max_passes: int
) -> descent.DescentState:
    return descent.DescentState(
        coefficients=np.zeros(len(matrix)),
        active=np.zeros(column_count, np.intp),
        is_active=np.zeros(column_count, bool),
        strong=np.zeros(column_count, np.intp),
        is_strong=np.zeros(column_count, bool),
        gradient_sizes=np.zeros(column_count),
        checked_residual=np.zeros(matrix.shape[1]),
        column_norms=np.sqrt(np.vecdot(matrix, matrix)),
        counters=np.zeros(descent.ACTIVE_PASS_COUNT + 1, np.intp),
        has_intercept=has_intercept,
        tolerance=tolerance,
        max_passes=max_passes,
    )


def _check_convergence(state: descent.DescentState, solution_count: int) -> None:
    if descent.exceeds_max_passes(state):
        message = f"glmnet did not converge within maxit={state.max_passes} passes"
        if not solution_count:
            raise PybootError(f"{message} at the first lambda. Increase maxit, or start from a larger lambda.")
        warn(f"{message}. As in R, the path ends after its first {solution_count} lambdas.")


def _report_lambdas(lambdas: Floats, settings: PathSettings) -> Floats:
    """Return the user-defined values, or replace the infinite first value by extrapolation from the next two."""
    if settings.lambdas is not None:
        return settings.lambdas[: len(lambdas)]
    if len(lambdas) > 2 and lambdas[2] > 0:
        lambdas[0] = lambdas[1] ** 2 / lambdas[2]
    return lambdas
