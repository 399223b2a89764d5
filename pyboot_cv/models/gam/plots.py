"""R's ``plot.Gam``: each term's contribution to the additive predictor, against its predictor."""

from collections.abc import Iterable
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from pyboot_cv.formula.expression import Expression
from pyboot_cv.formula.syntax import Name
from pyboot_cv.models.gam.prediction import compute_fitted_terms
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_truncated_list, format_value
from pyboot_cv.utils.plotting import escape_label, get_or_create_axes
from pyboot_cv.utils.validation import validate_boolean, validate_call

# The bands extend this many standard errors to each side.
_BAND_WIDTH = 2
# The fraction of a level's slot that its bar covers.
_BAR_WIDTH = 0.8


@validate_call(not_ported="scale ask", aliases={"x": "fit"})
def plot_gam(
    fit: Any,
    se: bool = False,
    residuals: bool = False,
    rugplot: bool = True,
    *,
    terms: str | Iterable[str] | None = None,
    col: str = "black",
    axes: Axes | Iterable[Axes] | None = None,
) -> list[Axes]:
    """Draw each term's centred contribution against its predictor, as R's ``plot.Gam`` does. It needs matplotlib.

    Parameters
    ----------
    fit : Gam or Fit
        A fit of `gam`, `glm` or `lm`.
    se, residuals, rugplot : bool
        Whether to add bands of two standard errors, the partial deviance residuals, and a rug of the predictor.
    terms : str or iterable of str, optional
        The labels of the terms. The default is all but interactions, and terms of more than two variables.
    col : str
        The colour of the curves.
    axes : matplotlib axes, optional
        One for each term. The default is a new figure.

    Returns
    -------
    list of matplotlib axes
        One for each term. A term of two variables is drawn as contours.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> fit = lm("wage ~ ns(age, 5) + education", load_dataset("Wage"))
    >>> [panel.get_ylabel() for panel in plot_gam(fit, se=True)]
    ['ns(age, 5)', 'partial for education']
    """
    model = getattr(fit, "_model", None)
    if not isinstance(model, Model) or not hasattr(fit, "coefficients"):
        raise PybootError(f"plot_gam needs a fit from gam, glm or lm, but got {format_value(fit)}.")
    se, residuals, rugplot = (
        validate_boolean("se", se),
        validate_boolean("residuals", residuals),
        validate_boolean("rugplot", rugplot),
    )
    predictors = _find_predictors(model)
    labels = list(predictors) if terms is None else [terms] if isinstance(terms, str) else list(terms)
    if not labels or not set(labels) <= set(predictors):
        raise PybootError(
            f"terms is {format_value(labels)}, but the terms that can be drawn are: "
            f"{format_truncated_list(predictors)}."
        )
    contributions, errors = compute_fitted_terms(model)
    found = get_or_create_axes(axes, len(labels))
    for panel, label in zip(found, labels, strict=True):
        names, vectors = list(predictors[label]), list(predictors[label].values())
        values = contributions[label].to_numpy()
        if len(names) == 2:
            panel.clabel(panel.tricontour(*(vector.values.ravel() for vector in vectors), values, colors=col))
            panel.set(xlabel=escape_label(names[0]), ylabel=escape_label(names[1]), title=escape_label(label))
            continue
        margins = _BAND_WIDTH * errors[label].to_numpy()
        x = _draw_curves(panel, vectors[0], [values, values - margins, values + margins] if se else [values], col)
        if residuals:
            panel.plot(x, values + statistics.compute_residuals(model, "deviance"), ".", color="darkgrey", zorder=1)
        if rugplot:
            panel.plot(x, np.zeros(len(x)), "|", color="black", transform=panel.get_xaxis_transform())
        panel.set(
            xlabel=escape_label(names[0]), ylabel=escape_label(f"partial for {label}" if label == names[0] else label)
        )
    return found


def _find_predictors(model: Model) -> dict[str, dict[str, Vector]]:
    """Return, for each term that can be drawn, the one or two variables that it is a function of."""
    design, predictors = model.design, {}
    for label, (coding, *others) in zip(design.term_labels, design.terms, strict=True):
        variable = design.variables[coding.variable]
        if others or not isinstance(variable, Expression):
            continue
        per_row, rows = variable.scope.row_variables, slice(None) if variable.rows is None else variable.rows
        inner = {
            node.text: per_row[node.name][rows]
            for node in variable.node.walk()
            if isinstance(node, Name) and node.name in per_row
        }
        if variable.value.kind != "numeric":
            predictors[label] = {label: variable.value}
        elif len(inner) in (1, 2) and all(vector.values.size == design.n for vector in inner.values()):
            predictors[label] = inner
    return predictors


def _draw_curves(panel: Axes, predictor: Vector, curves: list[Floats], color: str) -> Floats:
    """Draw the first curve solid and the others dashed, and return each row's horizontal position."""
    x = predictor.values.ravel()
    distinct, indices = np.unique(x, return_index=True)
    styles = ["solid", "dashed", "dashed"]
    for values, style in zip(curves, styles, strict=False):
        if predictor.kind == "numeric":
            panel.plot(distinct, values[indices], color=color, linestyle=style)
        else:
            panel.hlines(values[indices], distinct - _BAR_WIDTH / 2, distinct + _BAR_WIDTH / 2, color, style)
    if predictor.kind == "numeric":
        return x
    panel.set_xticks(
        distinct, [escape_label(predictor.levels[int(code)]) for code in distinct], rotation=30, ha="right"
    )
    # A level's rows are spread under its bar, so that the rug shows their number. Steps of the golden ratio spread
    # them evenly without turning the order of the rows into a trend.
    return x + _BAR_WIDTH * (np.arange(len(x)) * (5**0.5 - 1) / 2 % 1 - 0.5)
