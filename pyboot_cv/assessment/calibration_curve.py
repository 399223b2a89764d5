"""Observed event rates in bins of predicted probability, as in caret's ``calibration``."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from pyboot_cv.assessment.class_predictions import SupportsAssessment, read_class_predictions, require_two_classes
from pyboot_cv.assessment.confusion import compute_binomial_interval
from pyboot_cv.rcompat.class_labels import find_class_code
from pyboot_cv.rcompat.labelled_tables import format_matrix
from pyboot_cv.rcompat.printing import Printout
from pyboot_cv.rcompat.vectors import format_label
from pyboot_cv.utils import limits
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.plotting import get_or_create_axes
from pyboot_cv.utils.validation import validate_call, validate_size


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Printout):
    """The result of `calibration`.

    Attributes
    ----------
    table
        A row for each bin, with caret's columns: the ``Count`` of events, their ``Percent`` of the bin's rows, its
        exact 95% interval from ``Lower`` to ``Upper``, and the bin's ``midpoint``. ``Rows`` is the size of the bin.
    positive
        The class that is the event.

    Examples
    --------
    >>> calibration([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.9], cuts=2).table["Rows"].tolist()
    [3, 1]
    """

    table: pd.DataFrame
    positive: Any

    @validate_call()
    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot each bin's event percentage and its interval against the bin's midpoint.

        Parameters
        ----------
        ax
            Where to draw. The default is a new figure.

        Returns
        -------
        The matplotlib axes.

        Examples
        --------
        >>> calibration([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.9]).plot().get_ylabel()
        'Observed Event Percentage'
        """
        (ax,) = get_or_create_axes(ax)
        bins = self.table[self.table["Rows"] > 0]
        ax.plot([0, 100], [0, 100], color="darkgrey", linestyle="dashed", linewidth=1)
        errors = np.abs(bins[["Lower", "Upper"]].to_numpy().T - bins["Percent"].to_numpy())
        ax.errorbar(bins["midpoint"], bins["Percent"], errors, marker="o", elinewidth=1)
        ax.set(xlabel="Bin Midpoint", ylabel="Observed Event Percentage", aspect="equal")
        return ax

    def __str__(self) -> str:
        return f"Calibration of the probability of {format_label(self.positive)}\n{format_matrix(self.table, 4)}"


@validate_call()
def calibration(
    y: ArrayLike | SupportsAssessment, probability: ArrayLike | None = None, *, positive: Any = None, cuts: int = 11
) -> Calibration:
    """Compare predicted probabilities with observed event rates, in the bins of ``caret::calibration``.

    Parameters
    ----------
    y, probability
        Each row's class, and its predicted probability of ``positive``. Rows with a missing value are dropped.
        Or pass only the result of a cross-validation of two classes.
    positive
        The class that is the event. The default is the second of two, whose probability a binomial fit predicts.
    cuts
        The number of equal bins from 0 to 1. Each includes its upper edge.

    Returns
    -------
    A `Calibration`. Empty bins have NaN, and so do the intervals if a result predicts a row more than once.

    Examples
    --------
    >>> calibration([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.9], cuts=2).table["Percent"].round(1).tolist()
    [33.3, 100.0]
    """
    cuts = validate_size("cuts", cuts, 1, limits.MAX_COLUMNS)
    rows = read_class_predictions(y, probability, "probability", ("y", "probability"))
    if positive is None:
        event = require_two_classes(rows, "y", "The classes come first. Name the event with positive=.")[1]
    else:
        event = find_class_code("positive", positive, rows.classes)
    probabilities = 1 - rows.predicted if probability is None and event == 0 else rows.predicted
    if probabilities.min() < 0 or probabilities.max() > 1:
        raise PybootError(
            f"probability must be from 0 to 1, but it ranges from {probabilities.min():g} to {probabilities.max():g}. "
            "From a glm, predict with type='response'."
        )
    edges = np.arange(cuts + 1) / cuts
    bin_codes = np.searchsorted(edges[1:-1], probabilities)
    row_counts, event_counts = (
        np.bincount(part, None, cuts) for part in (bin_codes, bin_codes[rows.observed == event])
    )
    trials = np.where(row_counts > 0, row_counts, np.nan)
    has_interval = (row_counts > 0) & rows.is_independent
    lower, upper = np.where(has_interval, compute_binomial_interval(event_counts, trials), np.nan)
    columns = {
        "Percent": 100 * event_counts / trials,
        "Lower": 100 * lower,
        "Upper": 100 * upper,
        "Count": event_counts,
        "Rows": row_counts,
        "midpoint": 50 * (edges[:-1] + edges[1:]),
    }
    labels = [f"{'(' if low else '['}{low:.3g},{high:.3g}]" for low, high in itertools.pairwise(edges)]
    return Calibration(pd.DataFrame(columns, labels), rows.classes[event])
