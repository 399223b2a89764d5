"""pROC's ``roc``: the curve, its area, and DeLong's interval for the area."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from pyboot_cv.assessment.class_predictions import SupportsAssessment, read_class_predictions, require_two_classes
from pyboot_cv.formula.names import find_variable_name
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.class_labels import find_class_code
from pyboot_cv.rcompat.printing import Printout, format_number, wrap_call
from pyboot_cv.rcompat.vectors import format_label
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, find_caller_frame, format_value
from pyboot_cv.utils.plotting import get_or_create_axes
from pyboot_cv.utils.validation import validate_call, validate_finite_number


@dataclass(frozen=True, eq=False, repr=False)
class Roc(Printout):
    """The result of `roc`, which prints as pROC's does.

    Attributes
    ----------
    auc
        The area under the curve. A tie between a case and a control counts as a half.
    thresholds, sensitivities, specificities
        The curve, in order of rising specificity. Thresholds lie midway between the distinct scores.
    levels, direction
        The labels of controls and cases; ``"<"`` if cases are predicted by higher scores, and otherwise ``">"``.

    Examples
    --------
    >>> roc([0, 0, 1, 1], [1, 3, 2, 4]).thresholds.tolist()
    [-inf, 1.5, 2.5, 3.5, inf]
    """

    thresholds: Floats
    levels: tuple[Any, Any]
    direction: str
    # The number of rows at each distinct score, in the order of the thresholds.
    _control_counts: Ints
    _case_counts: Ints
    _is_independent: bool
    _argument_names: tuple[str, str]

    @property
    def specificities(self) -> Floats:
        """The proportion of controls that each threshold classifies correctly."""
        return np.r_[0, self._control_counts.cumsum()] / self._control_counts.sum()

    @property
    def sensitivities(self) -> Floats:
        """The proportion of cases that each threshold classifies correctly."""
        return np.r_[self._case_counts[::-1].cumsum()[::-1], 0] / self._case_counts.sum()

    @property
    def auc(self) -> float:
        """The area under the curve."""
        controls, cases = self._control_counts, self._case_counts
        # The Mann-Whitney statistic: each case counts the controls that rank below it, and half of those that tie.
        return float(cases @ (controls.cumsum() - controls / 2) / cases.sum() / controls.sum())

    @validate_call(aliases={"conf_level": "level"}, not_ported="method boot_n")
    def confint(self, level: float = 0.95) -> tuple[float, float]:
        """Return the interval for `auc` of DeLong, DeLong and Clarke-Pearson (1988), as pROC's ``ci.auc`` does.

        Parameters
        ----------
        level
            The coverage.

        Returns
        -------
        The lower and the upper limit, clipped to [0, 1].

        Examples
        --------
        >>> [round(limit, 3) for limit in roc([0, 0, 1, 1], [1, 3, 2, 4]).confint()]
        [0.057, 1.0]
        """
        level = validate_finite_number("level", level, "a number between 0 and 1", lambda value: 0 < value < 1)
        if not self._is_independent:
            raise PybootError(
                "DeLong's interval needs independent rows, but this result predicts a row more than once. "
                "Cross-validate with one repeat."
            )
        auc, variance = self.auc, 0.0
        for counts, rates in ((self._case_counts, self.specificities), (self._control_counts, self.sensitivities)):
            if (row_count := int(counts.sum())) < 2:
                raise PybootError("DeLong's interval needs at least 2 cases and 2 controls, but one class has 1 row.")
            # DeLong's placement value at a score: the proportion of the other class that it ranks correctly against.
            placement_values = (rates[:-1] + rates[1:]) / 2
            variance += float(counts @ np.square(placement_values - auc)) / (row_count - 1) / row_count
        margin = NormalDist().inv_cdf((1 + level) / 2) * variance**0.5
        return max(auc - margin, 0.0), min(auc + margin, 1.0)

    @validate_call(replacements={"add": "Pass the axes of the first plot as ax."})
    def plot(self, ax: Axes | None = None, *, legacy_axes: bool = False) -> Axes:
        """Plot sensitivity against specificity, which decreases from left to right.

        Parameters
        ----------
        ax
            Where to draw. The default is a new figure.
        legacy_axes
            Whether the horizontal axis shows 1 - specificity instead.

        Returns
        -------
        The matplotlib axes.

        Examples
        --------
        >>> roc([0, 0, 1, 1], [1, 3, 2, 4]).plot().get_xlabel()
        'Specificity'
        """
        (ax,) = get_or_create_axes(ax)
        ax.plot([0, 1] if legacy_axes else [1, 0], [0, 1], color="darkgrey", linewidth=1)
        horizontal = 1 - self.specificities if legacy_axes else self.specificities
        ax.plot(horizontal, self.sensitivities, label=f"AUC {self.auc:.3f}")
        ax.xaxis.set_inverted(not legacy_axes)
        ax.set(xlabel="1 - Specificity" if legacy_axes else "Specificity", ylabel="Sensitivity", aspect="equal")
        return ax

    def __str__(self) -> str:
        (y_name, score_name), (control, case) = self._argument_names, map(format_label, self.levels)
        return (
            f"\nCall:\n{wrap_call(f'roc.default(response = {y_name}, predictor = {score_name})')}\n\n"
            f"Data: {score_name} in {self._control_counts.sum()} controls ({y_name} {control}) {self.direction} "
            f"{self._case_counts.sum()} cases ({y_name} {case}).\nArea under the curve: {format_number(self.auc, 4)}"
        )


@validate_call(
    aliases={"response": "y", "predictor": "score"},
    replacements={"plot": "Call plot() on the result.", "ci": "Call confint() on the result."},
    not_ported="percent smooth partial_auc",
)
def roc(
    y: ArrayLike | SupportsAssessment,
    score: ArrayLike | None = None,
    *,
    levels: Sequence[Any] | None = None,
    direction: str = "auto",
) -> Roc:
    """Compute a ROC curve as ``pROC::roc`` does.

    Parameters
    ----------
    y, score
        Each row's class, and a number that ranks it. Rows with a missing value are dropped. Or pass only the result
        of a cross-validation, whose held-out predictions are pooled.
    levels
        The labels of the controls and of the cases. Other rows are dropped. The default is y's two classes, in order.
    direction
        ``"<"`` if cases have the higher scores, or ``">"``. As in pROC, ``"auto"`` compares the two medians, so a score
        that is worse than chance is reversed. A result's predictions have a known direction, and are never reversed.

    Returns
    -------
    A `Roc`.

    Examples
    --------
    >>> roc(["No", "No", "Yes", "Yes"], [0.1, 0.4, 0.35, 0.8]).auc
    0.75
    """
    direction = match_choice("direction", direction, ("auto", "<", ">"))
    rows = read_class_predictions(y, score, "score", ("y", "score"))
    if levels is None:
        control, case = require_two_classes(rows, "y", "The classes come first. Choose two with levels=.")
    elif np.shape(levels) == (2,):
        control, case = (find_class_code("Each of levels", label, rows.classes) for label in levels)
    else:
        raise PybootError(
            f"levels must hold two labels, for the controls and the cases, but it is {format_value(levels)}."
        )
    controls, cases = (rows.predicted[rows.observed == code] for code in (control, case))
    if control == case or not len(controls) or not len(cases):
        raise PybootError(
            f"levels must be two different classes that both have rows, but it is {format_value(levels)}."
        )
    scores = np.concatenate([controls, cases])
    if np.isinf(scores).any():
        raise PybootError("score has infinite values, so thresholds are undefined. Pass finite scores, such as ranks.")
    if direction == "auto":
        # A result predicts the probability of the class with the higher code.
        is_ascending = control < case if score is None else np.median(controls) <= np.median(cases)
        direction = "<" if is_ascending else ">"
    sign = 1 if direction == "<" else -1
    distinct, ranks = np.unique(sign * scores, return_inverse=True)
    thresholds = sign * np.r_[-np.inf, distinct[:-1] / 2 + distinct[1:] / 2, np.inf]
    control_counts = np.bincount(ranks[: len(controls)], minlength=len(distinct))
    case_counts = np.bincount(ranks[len(controls) :], minlength=len(distinct))
    names = ("observed", "prediction") if score is None else (_find_name(y, "y"), _find_name(score, "score"))
    labels = rows.classes[control], rows.classes[case]
    return Roc(thresholds, labels, direction, control_counts, case_counts, rows.is_independent, names)


def _find_name(vector: Any, default: str) -> str:
    """Return the caller's variable name for ``vector``, or else its name as a Series."""
    return find_variable_name(vector, str(getattr(vector, "name", None) or default), find_caller_frame()[0])
