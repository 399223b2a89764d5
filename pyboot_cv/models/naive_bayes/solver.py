"""Naive Bayes on arrays: within a class the columns are independent, and each is normal or categorical."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyboot_cv.models.classifier.solution import ClassifierSolution, count_classes
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_count

# e1071 replaces a standard deviation, frequency or density of 0 by this.
DEFAULT_THRESHOLD = 0.001
# R's normal density is 0 beyond this squared z-score, and any density is 0 below half the smallest double.
_UNDERFLOW_SQUARED_SCORE = 2 * 1073 * math.log(2)
_UNDERFLOW_LOG_DENSITY = -1075 * math.log(2)


@dataclass(frozen=True, eq=False)
class NaiveBayesSolution(ClassifierSolution):
    """``tables[j]`` has a row for each training class: column j's level frequencies, or its mean and deviation."""

    tables: Sequence[Floats]
    level_counts: Sequence[int]
    threshold: float = DEFAULT_THRESHOLD

    def compute_log_likelihoods(self, x: Floats) -> Floats:
        """Return the sums of the columns' log densities, skipping missing values."""
        totals = np.zeros((len(self.prior), len(x)))
        for values, table, level_count in zip(x.T, self.tables, self.level_counts, strict=True):
            is_observed = ~np.isnan(values)
            if level_count:
                log_frequencies = np.log(np.where(table > 0, table, self.threshold))
                log_densities = log_frequencies.take(np.fmax(values, 0).astype(np.intp), axis=1)
            else:
                log_densities = self._compute_normal_log_densities(values, table[:, :1], table[:, 1:])
            np.add(totals, log_densities, out=totals, where=True if is_observed.all() else is_observed)
        return totals.T

    def _compute_normal_log_densities(self, values: Floats, means: Floats, deviations: Floats) -> Floats:
        deviations = np.where(deviations > 0, deviations, self.threshold)
        squared_scores = np.square((values - means) / deviations)
        log_densities = -squared_scores / 2 - np.log(deviations * math.sqrt(math.tau))
        is_zero = (squared_scores > _UNDERFLOW_SQUARED_SCORE) | (log_densities < _UNDERFLOW_LOG_DENSITY)
        log_densities[is_zero] = math.log(self.threshold)
        return log_densities

    def select_classes(self, posterior: Floats) -> Ints:
        """Return the code of each row's most probable class. The first class wins a tie."""
        return posterior.argmax(axis=1)


def fit_naive_bayes(
    x: Floats,
    codes: Ints,
    classes: Sequence[Any],
    column_names: Sequence[str],
    level_counts: Sequence[int] | None = None,
    laplace: float = 0.0,
) -> NaiveBayesSolution:
    """Fit naive Bayes, ignoring NaN in ``x``.

    Column j holds level codes if ``level_counts[j]`` is positive, and otherwise numbers, which is the default.
    """
    class_counts = count_classes(codes, classes)
    has_rows = class_counts > 0
    level_counts = [0] * x.shape[1] if level_counts is None else level_counts
    tables: list[Floats] = []
    for values, name, level_count in zip(x.T, column_names, level_counts, strict=True):
        observed_codes, observed_counts = codes, class_counts
        if (is_missing := np.isnan(values)).any():
            values, observed_codes = values[~is_missing], codes[~is_missing]
            observed_counts = np.bincount(observed_codes, minlength=len(classes))
        min_count = (0 if laplace else 1) if level_count else 2
        if (is_too_small := has_rows & (observed_counts < min_count)).any():
            code = int(is_too_small.argmax())
            raise PybootError(
                f"Class {classes[code]!r} has {format_count(observed_counts[code], 'training value')} of "
                f"{name}, but its "
                f"distribution needs {min_count}. Remove the predictor or the class, or merge the class with another."
            )
        if level_count:
            cells = observed_codes * level_count + values.astype(np.intp)
            counts = np.bincount(cells, minlength=len(classes) * level_count).reshape(-1, level_count)
            smoothed_counts = counts[has_rows] + laplace
            tables.append(smoothed_counts / smoothed_counts.sum(axis=1, keepdims=True))
        else:
            tables.append(_compute_class_moments(values, observed_codes, observed_counts)[has_rows])
    return NaiveBayesSolution(class_counts, class_counts[has_rows] / len(codes), tables, level_counts)


@np.errstate(invalid="ignore")
def _compute_class_moments(values: Floats, codes: Ints, class_counts: Ints) -> Floats:
    """Return each class's mean and sample standard deviation, as two columns."""
    means = np.bincount(codes, values, len(class_counts)) / class_counts
    # The correction makes the mean of a constant column exact, so that its deviation is exactly 0, as in R.
    means += np.bincount(codes, values - means[codes], len(class_counts)) / class_counts
    sums_of_squares = np.bincount(codes, np.square(values - means[codes]), len(class_counts))
    return np.column_stack([means, np.sqrt(sums_of_squares / (class_counts - 1))])
