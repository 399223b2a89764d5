"""The array-level interface of a fitted classifier. Classes are integer codes that index a sequence of labels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyboot_cv.rcompat.random_stream import get_current_stream
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_truncated_list

# R's max.col treats values as tied within this fraction of the row's largest.
_TIE_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class ClassifierSolution(ABC):
    """``class_counts`` has an entry for every class. Other parameters cover only the classes with a training row."""

    class_counts: Ints
    prior: Floats

    @abstractmethod
    def compute_log_likelihoods(self, x: Floats) -> Floats:
        """Return the log density of each row of ``x`` in each training class, up to a constant for each row."""

    def compute_posterior(self, x: Floats) -> Floats:
        """Return the class probabilities, of shape (rows, classes). A class with no training row gets 0."""
        posterior = np.zeros((len(x), len(self.class_counts)), order="F")
        posterior[:, self.class_counts > 0] = apply_bayes_rule(self.compute_log_likelihoods(x), self.prior)
        return posterior

    def select_classes(self, posterior: Floats) -> Ints:
        """Return the code of each row's most probable class, or -1 for a row of NaN. Ties draw from the stream."""
        training_codes = np.flatnonzero(self.class_counts)
        codes = training_codes[select_max_columns(posterior[:, training_codes])]
        return np.where(np.isnan(posterior[:, training_codes[0]]), -1, codes)


def count_classes(codes: Ints, classes: Sequence[Any]) -> Ints:
    """Return the number of rows in each class, and raise unless two classes have rows."""
    class_counts = np.bincount(codes, minlength=len(classes))
    if np.count_nonzero(class_counts) < 2:
        raise PybootError(
            f"Every training row has the class {format_truncated_list(repr(classes[code]) for code in codes[:1])}. "
            "A classifier needs rows from at least two classes."
        )
    return class_counts


def apply_bayes_rule(log_likelihoods: Floats, prior: Floats) -> Floats:
    """Return posterior probabilities from ``log_likelihoods`` of shape (rows, classes)."""
    # Reductions over a few classes are several times faster when each class is contiguous.
    with np.errstate(divide="ignore"):
        scores = np.array(log_likelihoods, float, order="F")
        scores += np.log(prior)
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def select_max_columns(values: Floats) -> Ints:
    """Return each row's largest column, with the draws of R's ``max.col``, for values that are not negative.

    Columns are scanned in order. The m-th column that ties with the leading value draws a uniform u, and is selected
    if m u < 1. So a tie draws even if a later column exceeds it.
    """
    tolerance = _TIE_TOLERANCE * values.max(axis=1)
    leading_value, tie_count = values[:, 0], np.ones(len(values), np.intp)
    is_selected, tie_ranks = np.zeros(values.shape, bool, "F"), np.zeros(values.shape, np.intp, "F")
    for column in range(1, values.shape[1]):
        is_selected[:, column] = exceeds = values[:, column] > leading_value + tolerance
        is_tied = ~exceeds & (values[:, column] >= leading_value - tolerance)
        leading_value = np.where(exceeds, values[:, column], leading_value)
        tie_count = np.where(exceeds, 1, tie_count + is_tied)
        tie_ranks[:, column] = tie_count * is_tied
    if (is_tied := tie_ranks > 0).any():
        is_selected[is_tied] = tie_ranks[is_tied] * get_current_stream().draw_uniforms(int(is_tied.sum())) < 1
    return (is_selected * np.arange(values.shape[1])).max(axis=1)
