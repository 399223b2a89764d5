"""The result of ``boot``."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri
lazy from matplotlib.axes import Axes

from pyboot_cv.bootstrap.resamples import draw_resamples
from pyboot_cv.rcompat.printing import Printout, format_numbers, format_table
from pyboot_cv.rcompat.random_stream import RandomStream
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_count, format_suggestion, format_truncated_list, validate_integer
from pyboot_cv.utils.plotting import get_or_create_axes
from pyboot_cv.utils.validation import validate_call

_REPLICATES_PER_BAR = 25
_MIN_BARS, _MAX_BARS = 10, 60
# Keyed by sim and by whether the data is stratified.
_TITLES = {
    ("ordinary", False): "ORDINARY NONPARAMETRIC BOOTSTRAP",
    ("ordinary", True): "STRATIFIED BOOTSTRAP",
    ("permutation", False): "DATA PERMUTATION",
    ("permutation", True): "STRATIFIED DATA PERMUTATION",
    ("parametric", False): "PARAMETRIC BOOTSTRAP",
}


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(Printout):
    """The result of `boot`.

    Attributes
    ----------
    t0 : ndarray of shape (statistic_count,)
        The statistics of the original data.
    t : ndarray of shape (R, statistic_count)
        The replicates.
    names : tuple of str or None
        The names of the statistics.
    R : int
        The number of replicates.
    sim, call : str
        The type of simulation, and the call as R prints it.
    seed : ndarray of int
        R's ``.Random.seed`` before the first draw.
    strata : ndarray of int
        The zero-based stratum code of every row.

    Examples
    --------
    >>> from pyboot_cv import boot
    >>> result = boot([2, 4, 9], lambda x, rows: {"mean": x[rows].mean()}, R=50, seed=1)
    >>> result.t0.tolist(), result.t.shape
    ([5.0], (50, 1))
    """

    t0: Floats
    t: Floats
    names: tuple[str, ...] | None
    R: int
    sim: str
    seed: Ints
    strata: Ints
    call: str

    @validate_call()
    def indices(self) -> Ints:
        """Return the row indices of the resamples.

        Returns
        -------
        ndarray of shape (R, row_count)
            Zero-based indices into the data.

        Examples
        --------
        >>> from pyboot_cv import boot
        >>> result = boot([2, 4, 9], lambda x, rows: {"mean": x[rows].mean()}, R=50, seed=1)
        >>> result.indices().shape
        (50, 3)
        """
        if self.sim == "parametric":
            raise PybootError("A parametric bootstrap simulates new data, so it has no indices. Use t.")
        return draw_resamples(self.sim, self.strata, self.R, RandomStream(self.seed))

    def _resolve_index(self, index: int | str) -> int:
        """Return the column of ``t`` for ``index``, which is a name or a zero-based index."""
        if not isinstance(index, str):
            column = validate_integer("index", index, 0)
            if column >= len(self.t0):
                statistic_count = format_count(len(self.t0), "statistic")
                raise PybootError(f"index is {index}, but the result holds {statistic_count}, counted from 0.")
            return column
        if self.names is None:
            raise PybootError(f"index is {index!r}, but the statistic has no names. Pass an integer, or return a dict.")
        if self.names.count(index) != 1:
            hint = " Pass its integer index." if index in self.names else format_suggestion(index, self.names)
            names = format_truncated_list(self.names, 10)
            raise PybootError(f"index must name one of {names}, but it is {index!r}.{hint}")
        return self.names.index(index)

    @validate_call()
    def replicates(self, index: int | str = 0) -> Floats:
        """Return the replicates of one statistic.

        Parameters
        ----------
        index : int or str, default 0
            The zero-based index or the name of the statistic.

        Returns
        -------
        ndarray of shape (R,)
            A column of ``t``.

        Examples
        --------
        >>> from pyboot_cv import boot
        >>> result = boot([2, 4, 9], lambda x, rows: {"mean": x[rows].mean()}, R=50, seed=1)
        >>> result.replicates("mean").shape
        (50,)
        """
        return self.t[:, self._resolve_index(index)]

    @validate_call(not_ported="t0 t jack qdist nclass df")
    def plot(self, index: int | str = 0, axes: Sequence[Axes] | None = None) -> np.ndarray:
        """Draw a histogram and a normal Q-Q plot of the replicates of one statistic.

        Parameters
        ----------
        index : int or str, default 0
            The zero-based index or the name of the statistic.
        axes : sequence of two Axes, optional
            The matplotlib axes to draw on. By default a new figure is created.

        Returns
        -------
        ndarray of Axes
            The two axes.

        Examples
        --------
        >>> from pyboot_cv import boot
        >>> result = boot([2, 4, 9], lambda x, rows: {"mean": x[rows].mean()}, R=50, seed=1)
        >>> [ax.get_ylabel() for ax in result.plot()]
        ['density', 't*']
        """
        t = np.sort(self.replicates(index))
        t = t[np.isfinite(t)]
        histogram, qq_plot = get_or_create_axes(axes, 2)
        histogram.hist(t, np.clip(len(t) // _REPLICATES_PER_BAR, _MIN_BARS, _MAX_BARS), density=True)
        histogram.axvline(self.t0[self._resolve_index(index)], color="C1", linestyle="--", label="original")
        histogram.set(xlabel="t*", ylabel="density")
        histogram.legend()
        quantiles = ndtri(np.arange(1, len(t) + 1) / (len(t) + 1))
        qq_plot.plot(quantiles, t, ".", markersize=4)
        qq_plot.plot(quantiles, t.mean() + t.std(ddof=1) * quantiles, "--", color="C1")
        qq_plot.set(xlabel="standard normal quantile", ylabel="t*")
        return np.array([histogram, qq_plot], object)

    def __str__(self) -> str:
        replicates = pd.DataFrame(self.t)
        with np.errstate(invalid="ignore"):
            columns = {"original": self.t0, " bias  ": replicates.mean() - self.t0, " std. error": replicates.std()}
        rows = [f"t{i}* {name}".rstrip() for i, name in enumerate(self.names or [""] * len(self.t0), 1)]
        table = format_table(rows, {heading: format_numbers(values) for heading, values in columns.items()})
        title = _TITLES[self.sim, bool(self.strata.any())]
        return f"\n{title}\n\n\nCall:\n{self.call}\n\n\nBootstrap Statistics :\n{table}"
