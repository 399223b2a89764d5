"""Gaussian class densities with a pooled covariance (lda) or one covariance for each class (qda).

The method is that of Venables and Ripley (2002), Modern Applied Statistics with S, section 12.1. Each solver takes a
finite matrix ``x``, a class code for each row, and the labels of the classes and columns for its error messages.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyboot_cv.linalg.moments import validate_sums_of_squares
from pyboot_cv.models.classifier.solution import ClassifierSolution, count_classes
from pyboot_cv.utils.arrays import Floats, Ints, Mask, group_indices_by_code
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list

# MASS's default bound on the singular values of the standardised residuals.
DEFAULT_TOLERANCE = 1e-4
# The default tolerance of R's qr, by which qda detects collinear columns.
_QR_TOLERANCE = 1e-7
# A standard deviation below this fraction of the mean is the rounding error of a constant column.
_CONSTANT_TOLERANCE = 1e-12
# A covariance whose determinant shrinks by this factor without one row is singular at lda's tolerance.
_SINGULAR_DETERMINANT_RATIO = DEFAULT_TOLERANCE**2


@dataclass(frozen=True, eq=False)
class DiscriminantSolution(ClassifierSolution):
    """``means`` has a row for each training class."""

    means: Floats


@dataclass(frozen=True, eq=False)
class LdaSolution(DiscriminantSolution):
    """``whitener`` maps the pooled covariance to the identity, and ``scaling`` maps to the discriminants."""

    whitener: Floats
    scaling: Floats
    singular_values: Floats

    def compute_scores(self, x: Floats) -> Floats:
        """Return the linear discriminants of ``x``, centred at the prior-weighted mean."""
        return (x - self.prior @ self.means) @ self.scaling

    def compute_log_likelihoods(self, x: Floats) -> Floats:
        """Return the terms of the Gaussian log densities that depend on the class, which are linear in ``x``."""
        centres = self.compute_scores(self.means)
        return self.compute_scores(x) @ centres.T - np.square(centres).sum(axis=1) / 2

    def compute_loo_log_likelihoods(self, x: Floats, codes: Ints) -> Floats:
        """Leave out each training row by a Sherman-Morrison downdate. A row that makes that singular gets NaN."""
        residual_df = len(x) - len(self.means)
        centres = (self.means - self.means[0]) @ self.whitener
        # Arrays have a column for each row of x, which keeps numpy's inner loops long.
        residuals = self.whitener.T @ (x.T - self.means.T.take(codes, axis=1))
        squared_norms = np.square(residuals).sum(axis=0)
        inflation = _compute_loo_inflation(self.class_counts)[codes]
        determinant_ratio = _mask_singular(1 - inflation * squared_norms / residual_df)
        # The row's offset from class k's mean is its residual plus the gap between the two means.
        projections, observed_cells = centres @ residuals, (codes, np.arange(len(x)))
        gap_products = projections[observed_cells] - projections
        squared_gaps = np.square(centres[:, None] - centres).sum(axis=2).take(codes, axis=1)
        distances = squared_norms + 2 * gap_products + squared_gaps
        distances += inflation / residual_df / determinant_ratio * np.square(squared_norms + gap_products)
        distances[observed_cells] *= np.square(inflation)
        return -(residual_df - 1) / residual_df / 2 * distances.T


@dataclass(frozen=True, eq=False)
class QdaSolution(DiscriminantSolution):
    """``whiteners[k]`` is upper triangular, and maps the covariance of class k to the identity."""

    whiteners: Floats
    log_determinants: Floats

    def _compute_distances(self, x: Floats) -> Floats:
        whitened = (whitener.T @ (x - mean).T for mean, whitener in zip(self.means, self.whiteners, strict=True))
        return np.array([np.square(columns).sum(axis=0) for columns in whitened]).T

    def compute_log_likelihoods(self, x: Floats) -> Floats:
        """Return the Gaussian log densities, without their shared constant."""
        return -(self._compute_distances(x) + self.log_determinants) / 2

    def compute_loo_log_likelihoods(self, x: Floats, codes: Ints) -> Floats:
        """Leave out each training row by a Sherman-Morrison downdate. A row that makes that singular gets NaN."""
        distances, observed_cells = self._compute_distances(x), (np.arange(len(x)), codes)
        class_df, inflation = self.class_counts[codes] - 1, _compute_loo_inflation(self.class_counts)[codes]
        determinant_ratio = _mask_singular(1 - inflation * distances[observed_cells] / class_df)
        df_ratio = _mask_singular((class_df - 1) / class_df)
        distances[observed_cells] *= np.square(inflation) * df_ratio / determinant_ratio
        distances[observed_cells] += np.log(determinant_ratio) - x.shape[1] * np.log(df_ratio)
        return -(distances + self.log_determinants) / 2


def _compute_loo_inflation(class_counts: Ints) -> Floats:
    """Return the factor by which a row's residual grows when its class mean leaves it out."""
    return class_counts / np.where(class_counts > 1, class_counts - 1, np.nan)


def _mask_singular(ratios: Floats) -> Floats:
    return np.where(ratios > _SINGULAR_DETERMINANT_RATIO, ratios, np.nan)


def _center_by_class(x: Floats, codes: Ints) -> tuple[Floats, list[Ints], Floats]:
    """Return the mean and the row indices of each class that has rows, and the residuals from those means."""
    class_indices = [indices for indices in group_indices_by_code(codes) if len(indices)]
    # numpy sums pairwise only along a contiguous axis.
    means = np.array([x.T.take(indices, axis=1).mean(axis=1) for indices in class_indices])
    compact_codes = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
    return means, class_indices, (x.T - means.T.take(compact_codes, axis=1)).T


def _normalize_prior(prior: Floats | None, class_counts: Ints) -> Floats:
    weights = (class_counts if prior is None else prior)[class_counts > 0]
    if not weights.any():
        raise PybootError("prior is 0 for every class in the training rows. Give those classes a positive prior.")
    return weights / weights.sum()


def _format_columns(column_names: Sequence[str], is_listed: Mask) -> str:
    return format_truncated_list(column_names[column] for column in np.flatnonzero(is_listed).tolist())


def fit_lda(
    x: Floats,
    codes: Ints,
    classes: Sequence[Any],
    column_names: Sequence[str],
    prior: Floats | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> LdaSolution:
    """Fit lda. ``prior`` has an entry for each of ``classes``, and defaults to their proportions."""
    class_counts = count_classes(codes, classes)
    prior = _normalize_prior(prior, class_counts)
    means, _, residuals = _center_by_class(x, codes)
    deviations = np.sqrt(np.vecdot(residuals.T, residuals.T) / (len(x) - 1))
    validate_sums_of_squares(deviations)
    if (is_constant := deviations <= _CONSTANT_TOLERANCE * np.abs(means).max(axis=0)).any():
        raise PybootError(
            f"{_format_columns(column_names, is_constant)} is constant within every class of the training rows, so "
            "its pooled variance is 0. Remove it from the formula, or merge a rare level with another."
        )
    residuals /= deviations * np.sqrt(len(x) - len(means))
    # LAPACK reduces a tall matrix to its triangular factor too, so the singular vectors keep R's signs.
    is_tall = len(x) >= 2 * x.shape[1]
    _, within_values, within_vectors = np.linalg.svd(np.linalg.qr(residuals, "r") if is_tall else residuals, False)
    rank = int((within_values > tolerance).sum())
    whitener = within_vectors[:rank].T / deviations[:, None] / within_values[:rank]
    class_weights = np.sqrt(len(x) * prior / (len(means) - 1))
    between = class_weights[:, None] * (means - prior @ means) @ whitener
    _, between_values, between_vectors = np.linalg.svd(between, full_matrices=False)
    rank = min(int((between_values > tolerance * between_values[0]).sum()), len(means) - 1)
    if not rank:
        raise PybootError("The classes with a positive prior all have the same means, so there is no discriminant.")
    return LdaSolution(class_counts, prior, means, whitener, whitener @ between_vectors[:rank].T, between_values[:rank])


def fit_qda(
    x: Floats, codes: Ints, classes: Sequence[Any], column_names: Sequence[str], prior: Floats | None = None
) -> QdaSolution:
    """Fit qda. ``prior`` has an entry for each of ``classes``, and defaults to their proportions."""
    class_counts = count_classes(codes, classes)
    means, class_indices, residuals = _center_by_class(x, codes)
    factors = []
    for mean, indices in zip(means, class_indices, strict=True):
        label = classes[codes[indices[0]]]
        if len(indices) <= x.shape[1]:
            raise PybootError(
                f"Class {label!r} has {format_count(len(indices), 'training row')}, "
                f"but qda needs {x.shape[1] + 1} in each "
                f"class for {format_count(x.shape[1], 'column')}. Use fewer predictors, or lda."
            )
        factor = np.linalg.qr(residuals.T.take(indices, axis=1).T, "r") / np.sqrt(len(indices) - 1)
        bounds = np.maximum(_QR_TOLERANCE * np.linalg.norm(factor, axis=0), _CONSTANT_TOLERANCE * np.abs(mean))
        if (is_dependent := np.abs(factor.diagonal()) <= bounds).any():
            raise PybootError(
                f"Within class {label!r}, {column_names[is_dependent.argmax()]} is constant or collinear with the "
                "columns before it, so the covariance is singular. Remove it from the formula, or use lda."
            )
        factors.append(factor)
    log_determinants = 2 * np.log(np.abs(np.diagonal(factors, axis1=1, axis2=2))).sum(axis=1)
    whiteners = np.linalg.inv(np.array(factors))
    return QdaSolution(class_counts, _normalize_prior(prior, class_counts), means, whiteners, log_determinants)
