"""The diagnostic plots of R's ``plot(fit)``."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy
lazy from matplotlib.axes import Axes

from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.influence import Influence, compute_influence
from pyboot_cv.models.glm.model import Model
from pyboot_cv.rcompat.smoothers import lowess
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_value, validate_integer
from pyboot_cv.utils.plotting import escape_label, get_or_create_axes

_COOK_CONTOURS = (0.5, 1)
_LM_ROBUST_PASSES = 3
# Above this many rows, circle markers overlap and make vector output large.
_MAX_CIRCLE_MARKERS = 2_000


@dataclass(frozen=True)
class _DiagnosticPlotter:
    """The plotted values of the rows of positive weight, with one method per plot."""

    is_linear: bool
    rank: int
    label_count: int
    labels: np.ndarray
    fitted: Floats
    residuals: Floats
    influence: Influence

    @property
    def _fitted_label(self) -> str:
        return "Fitted values" if self.is_linear else "Predicted values"

    @property
    def _standardized_label(self) -> str:
        return "Standardized residuals" if self.is_linear else "Std. Pearson resid."

    def _label_extremes(self, ax: Axes, x: Floats, y: Floats, outlier_scores: Floats) -> None:
        middle = np.mean(ax.get_xlim())
        for row in np.argsort(-outlier_scores, kind="stable")[
            : min(self.label_count, np.isfinite(outlier_scores).sum())
        ]:
            offset, anchor = (-5, "right") if x[row] > middle else (5, "left")
            text_options = {"xytext": (offset, 0), "textcoords": "offset points", "ha": anchor, "va": "center"}
            ax.annotate(escape_label(self.labels[row]), (x[row], y[row]), fontsize="small", **text_options)

    def _draw_points(self, ax: Axes, x: Floats, y: Floats, outlier_scores: Floats) -> None:
        if len(x) > _MAX_CIRCLE_MARKERS:
            ax.plot(x, y, ".", markersize=2, alpha=0.3, color="C0", rasterized=True)
        else:
            ax.plot(x, y, "o", markersize=4, fillstyle="none", color="C0")
        self._label_extremes(ax, x, y, outlier_scores)

    def _draw_smoother(self, ax: Axes, x: Floats, y: Floats) -> None:
        if (is_finite := np.isfinite(y)).any():
            # Robust passes would treat the rarer outcome of a binary response as outliers.
            ax.plot(*lowess(x[is_finite], y[is_finite], _LM_ROBUST_PASSES if self.is_linear else 0), color="C3")

    def plot(self, number: int, ax: Axes) -> None:
        """Draw the plot that R numbers ``number``."""
        residual_plots = {1: self.plot_residuals_vs_fitted, 2: self.plot_qq, 3: self.plot_scale_location}
        cook_plots = {4: self.plot_cooks_distance, 5: self.plot_residuals_vs_leverage, 6: self.plot_cooks_vs_leverage}
        (residual_plots | cook_plots)[number](ax)

    def plot_residuals_vs_fitted(self, ax: Axes) -> None:
        self._draw_points(ax, self.fitted, self.residuals, np.abs(self.residuals))
        self._draw_smoother(ax, self.fitted, self.residuals)
        ax.axhline(0, color="0.6", linestyle=":")
        name = "Residuals" if self.is_linear else "Pearson Residuals"
        ax.set(title="Residuals vs Fitted", xlabel=self._fitted_label, ylabel=name)

    def plot_qq(self, ax: Axes) -> None:
        """Draw a normal Q-Q plot, half-normal for a glm, with the line through the quartiles."""
        residuals = self.influence.deviance if self.is_linear else np.abs(self.influence.deviance)

        def compute_theoretical_quantiles(probabilities: Floats) -> Floats:
            return scipy.special.ndtri(probabilities if self.is_linear else (1 + probabilities) / 2)

        count = np.isfinite(residuals).sum()
        # The plotting positions of R's ppoints.
        offset = 3 / 8 if count <= 10 else 1 / 2
        ranks = np.argsort(np.argsort(residuals, kind="stable")) + 1
        self._draw_points(
            ax, compute_theoretical_quantiles((ranks - offset) / (count + 1 - 2 * offset)), residuals, np.abs(residuals)
        )
        if count:
            quartiles = np.array([0.25, 0.75])
            lower, upper = zip(
                compute_theoretical_quantiles(quartiles), np.nanquantile(residuals, quartiles), strict=True
            )
            ax.axline(lower, upper, color="0.5", linestyle=":")
        name = "Standardized residuals" if self.is_linear else "|Std. Deviance resid.|"
        ax.set(title="Q-Q Residuals", xlabel="Theoretical Quantiles", ylabel=name)

    def plot_scale_location(self, ax: Axes) -> None:
        root_residuals = np.sqrt(np.abs(self.influence.pearson))
        self._draw_points(ax, self.fitted, root_residuals, root_residuals)
        self._draw_smoother(ax, self.fitted, root_residuals)
        ax.set_ylim(bottom=0)
        ax.set(title="Scale-Location", xlabel=self._fitted_label, ylabel=f"√|{self._standardized_label}|")

    def plot_cooks_distance(self, ax: Axes) -> None:
        numbers, cook = np.arange(len(self.fitted), dtype=float), self.influence.cook
        ax.vlines(numbers, 0, cook, color="C0", linewidth=1)
        self._label_extremes(ax, numbers, cook, cook)
        ax.set_ylim(bottom=0)
        ax.set(title="Cook's distance", xlabel="Row, counted from 0", ylabel="Cook's distance")

    def plot_residuals_vs_leverage(self, ax: Axes) -> None:
        leverage, residuals = self.influence.leverage, self.influence.pearson
        ax.axvline(0, color="0.6", linestyle=":")
        ax.axhline(0, color="0.6", linestyle=":")
        self._draw_points(ax, leverage, residuals, self.influence.cook)
        self._draw_smoother(ax, leverage, residuals)
        # Freeze the axis limits, since the contours extend far beyond the points.
        ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
        grid = np.linspace(0, min(ax.get_xlim()[1], 1), 101)[1:]
        for distance, style in zip(_COOK_CONTOURS, ("--", "-."), strict=True):
            contour = np.sqrt(distance * self.rank * (1 - grid) / grid)
            ax.plot(grid, contour, style, color="0.5", linewidth=1, label=f"Cook's distance {distance}")
            ax.plot(grid, -contour, style, color="0.5", linewidth=1)
        ax.legend(loc="lower right", fontsize="x-small", framealpha=0.5)
        ax.set(title="Residuals vs Leverage", xlabel="Leverage", ylabel=self._standardized_label)

    def plot_cooks_vs_leverage(self, ax: Axes) -> None:
        leverage, cook = self.influence.leverage, self.influence.cook
        odds = leverage / (1 - leverage)
        self._draw_points(ax, odds, cook, cook)
        self._draw_smoother(ax, odds, cook)
        ax.set(title="Cook's dist vs Leverage", xlabel="Leverage / (1 - leverage)", ylabel="Cook's distance")


@np.errstate(all="ignore")
def plot_fit(model: Model, which: int | Iterable[int], id_n: int, axes: Axes | Iterable[Axes] | None) -> list[Axes]:
    """Draw the plots numbered ``which``, label the ``id_n`` most extreme rows, and return the axes."""
    numbers = list(which) if isinstance(which, Iterable) else [which]
    if not numbers or not all(number in range(1, 7) for number in numbers):
        raise PybootError(f"which must hold R's numbers of the plots, from 1 to 6, but it is {format_value(which)}.")
    has_weight = model.problem.weights > 0
    influence = compute_influence(model, statistics.compute_dispersion(model))
    plotter = _DiagnosticPlotter(
        is_linear=model.is_linear,
        rank=model.solution.rank,
        label_count=validate_integer("id_n", id_n, 0),
        labels=model.index.to_numpy(object)[has_weight],
        fitted=model.solution.eta[has_weight],
        residuals=statistics.compute_residuals(model, "response" if model.is_linear else "pearson")[has_weight],
        influence=Influence(*(values[has_weight] for values in influence)),
    )
    plot_axes = get_or_create_axes(axes, len(numbers))
    for number, ax in zip(numbers, plot_axes, strict=True):
        plotter.plot(number, ax)
    return plot_axes
