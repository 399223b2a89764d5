"""The plot of the coefficient paths, and the axes that it shares with the cross-validation curve."""

import numpy as np
lazy from matplotlib.axes import Axes

from pyboot_cv.models.glmnet.path import CoefficientPath
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.plotting import escape_label, get_or_create_axes
from pyboot_cv.utils.validation import validate_finite_number

# As many counts as fit along the top of a plot without overlapping.
_MAX_COUNT_TICKS = 12


def compute_log_lambda_axis(lambdas: Floats, sign_lambda: int) -> tuple[Floats, str]:
    """Return the positions of ``lambdas``, NaN for a lambda of 0, and the label of the axis."""
    validate_finite_number("sign_lambda", sign_lambda, "-1 or 1", lambda sign: abs(sign) == 1)
    return sign_lambda * np.log(np.where(lambdas > 0, lambdas, np.nan)), "-Log(λ)" if sign_lambda < 0 else "Log(λ)"


def draw_count_axis(ax: Axes, positions: Floats, counts: Ints) -> None:
    """Label the top of ``ax`` with the number of nonzero coefficients, at evenly spaced positions."""
    is_drawn = np.isfinite(positions)
    positions, counts = positions[is_drawn], counts[is_drawn]
    if len(positions):
        targets = np.linspace(positions.min(), positions.max(), _MAX_COUNT_TICKS)
        nearest = np.unique(np.abs(positions - targets[:, None]).argmin(axis=1))
        ax.secondary_xaxis("top").set_xticks(positions[nearest], list(map(str, counts[nearest])))


def plot_paths(
    path: CoefficientPath, names: list[str], xvar: str, label: bool, sign_lambda: int, ax: Axes | None
) -> Axes:
    """Draw a line for each coefficient that is ever nonzero."""
    slopes = path.coefficients[:, 1:]
    positions, axis_label = {
        "lambda": compute_log_lambda_axis(path.lambdas, sign_lambda),
        "norm": (np.abs(slopes).sum(axis=1), "L1 Norm"),
        "dev": (path.deviance_ratios, "Fraction Deviance Explained"),
    }[match_choice("xvar", xvar, ("lambda", "norm", "dev"))]
    (ax,) = get_or_create_axes(ax)
    for column in np.flatnonzero(slopes.any(axis=0)).tolist():
        name = escape_label(names[column])
        (line,) = ax.plot(positions, slopes[:, column], label=name, marker="o" if len(positions) == 1 else "")
        if label:
            ax.annotate(name, (positions[-1], slopes[-1, column]), color=line.get_color(), fontsize="x-small")
    ax.set(xlabel=axis_label, ylabel="Coefficients")
    draw_count_axis(ax, positions, np.count_nonzero(slopes, axis=1))
    return ax
