"""The matplotlib helpers that all plots share. matplotlib is imported only when something is drawn."""

import math
from collections.abc import Iterable
from typing import Any

lazy from matplotlib import cbook, pyplot
lazy from matplotlib.axes import Axes

from pyboot_cv.utils.errors import PybootError, format_count, format_value
from pyboot_cv.utils.optional_imports import import_optional

# In inches: a single panel has matplotlib's usual width, and several are square.
_SINGLE_PANEL_WIDTH = 6.4
_PANEL_SIDE = 4


def get_or_create_axes(axes: Axes | Iterable[Axes] | None, count: int = 1) -> list[Axes]:
    """Return ``count`` axes: the user's ``axes``, flattened, or with None those of a new figure, two to a row."""
    import_optional("matplotlib", "A plot")
    if axes is None:
        column_count = min(count, 2)
        row_count = math.ceil(count / column_count)
        width = _SINGLE_PANEL_WIDTH if count == 1 else _PANEL_SIDE * column_count
        figure = pyplot.figure(figsize=(width, _PANEL_SIDE * row_count), layout="constrained")
        return [figure.add_subplot(row_count, column_count, index + 1) for index in range(count)]
    items: list[Any] = list(cbook.flatten([axes]))
    if len(items) != count or not all(isinstance(item, Axes) for item in items):
        raise PybootError(
            f"This plot has {format_count(count, 'panel')} and needs matplotlib axes for each, "
            f"but it got {format_value(axes)} of {format_count(len(items), 'item')}. Omit it for a new figure."
        )
    return items


def escape_label(label: object) -> str:
    """Escape dollar signs, since matplotlib would parse the text between two as mathematics."""
    return str(label).replace("$", r"\$")
