"""caret's plot of a metric over the tuning grid."""

from collections import defaultdict
from numbers import Real

lazy from matplotlib.axes import Axes

from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.printing import format_number
from pyboot_cv.tuning.train.printing import find_varying_parameters
from pyboot_cv.tuning.train.tuner import TunedModel
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.plotting import escape_label, get_or_create_axes

_RESAMPLING_LABELS = {
    "boot": "Bootstrap",
    "cv": "Cross-Validation",
    "repeatedcv": "Repeated Cross-Validation",
    "LOOCV": "Leave-One-Out Cross-Validation",
    "LGOCV": "Repeated Train/Test Splits",
}


def plot_tuning_results(model: TunedModel, metric: str | None, ax: Axes | None) -> Axes:
    """Draw the plot of `TrainFit.plot`."""
    evaluation, settings = model.evaluation, model.search.settings
    names = find_varying_parameters(settings)
    if evaluation is None or not names:
        raise PybootError("No tuning parameter has more than one value, so there is nothing to plot. See fit.resample.")
    metric = evaluation.metric if metric is None else match_choice("metric", metric, tuple(evaluation.metrics.means))
    x_name, *group_names = sorted(names, key=lambda name: -len({repr(setting[name]) for setting in settings}))
    is_numeric = all(_is_number(setting[x_name]) for setting in settings)
    lines = defaultdict(list)
    for setting, value in zip(settings, evaluation.metrics.means[metric], strict=True):
        label = ", ".join(_format_label(setting[name]) for name in group_names)
        lines[label].append((setting[x_name] if is_numeric else _format_label(setting[x_name]), value))
    (ax,) = get_or_create_axes(ax)
    for label, points in lines.items():
        ax.plot(*zip(*(sorted(points) if is_numeric else points), strict=True), "o-", fillstyle="none", label=label)
    axis_labels = model.search.method.parameters
    ax.set_xlabel(escape_label(axis_labels.get(x_name, x_name)))
    ax.set_ylabel(escape_label(f"{metric} ({_RESAMPLING_LABELS[model.specification.control.method]})"))
    ax.grid(alpha=0.3)
    if group_names:
        ax.legend(title=escape_label(", ".join(axis_labels.get(name, name) for name in group_names)))
    return ax


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _format_label(value: object) -> str:
    return format_number(value) if _is_number(value) else escape_label(value)
