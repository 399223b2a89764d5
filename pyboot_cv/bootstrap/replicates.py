"""The ordinary, permutation and parametric bootstrap of ``boot::boot``."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.bootstrap.resamples import draw_resamples
from pyboot_cv.bootstrap.result import Bootstrap
from pyboot_cv.bootstrap.statistic import Statistic, StatisticValue
from pyboot_cv.formula.names import find_variable_name
from pyboot_cv.parallel.seeding import RandomScope
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.rcompat.random_stream import Seed
from pyboot_cv.rcompat.vectors import to_vector
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import EPS, Floats, Ints, make_chunk_slices, make_read_only_view
from pyboot_cv.utils.data_frames import Table, as_frame, check_alignment
from pyboot_cv.utils.errors import PybootError, find_caller_frame, format_value
from pyboot_cv.utils.validation import validate_call, validate_size

Simulation = Literal["ordinary", "permutation", "parametric"]

# Enough tasks to balance the workers and update the progress bar. _TASK_CELLS bounds the indices sent with a task.
_TARGET_TASK_COUNT = 50
_TASK_CELLS = 500_000
# A different summation order changes a statistic by a few units in its last place.
_TIE_MAGNITUDE_RTOL = 16 * EPS
# Cancellation makes the rounding error of a difference large relative to its value. This allows for terms 1e6 times
# the spread of the replicates. A replicate of continuous data is this close by chance with probability below 1e-9.
_TIE_SPREAD_RTOL = 1e-9


@validate_call(
    replacements={
        "stype": "The statistic always receives indices. numpy.bincount(rows, minlength=len(rows)) gives frequencies.",
        **dict.fromkeys(["parallel", "ncpus", "cl"], "Pass n_jobs."),
    },
    not_ported="L m weights simple",
)
def boot(
    data: Table | ArrayLike,
    statistic: Callable[..., ArrayLike | dict[str, float]],
    R: int,
    *,
    sim: Simulation = "ordinary",
    strata: ArrayLike | None = None,
    ran_gen: Callable[[Any, Any], object] | None = None,
    mle: object = None,
    seed: Seed = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **kwargs: object,
) -> Bootstrap:
    """Compute bootstrap replicates of a statistic, as R's ``boot::boot`` does.

    A replicate that differs from the estimate only by rounding error is set equal to it, so that it counts as a tie.

    Parameters
    ----------
    data : DataFrame, Series or array_like
        The data, from pandas, polars, Arrow or numpy. ``statistic`` receives the same type, except that a list
        becomes an array and a dict of columns a pandas DataFrame.
    statistic : callable
        A function of ``(data, rows)`` that returns one or more numbers, where ``rows`` holds zero-based indices. In
        a parametric bootstrap it takes only the data. A returned Series or dict names the numbers, and the names
        must be the same in every replicate.
    R : int
        The number of replicates.
    sim : {"ordinary", "permutation", "parametric"}, default "ordinary"
        Whether to draw rows with replacement, to draw them without replacement, or to simulate data.
    strata : array_like, optional
        One label per row. The strata are resampled separately.
    ran_gen : callable, optional
        In a parametric bootstrap, ``ran_gen(data, mle)`` generates the data of one replicate. Its draws depend on
        the order of the calls, so the replicates run sequentially for any ``n_jobs``.
    mle : object, optional
        The second argument of ``ran_gen``.
    seed : int or array_like, optional
        As in `cv_glm`. It also covers the draws of ``statistic`` and ``ran_gen`` from functions such as `rnorm`.
    n_jobs : int, optional
        The number of worker processes, as in `cv_glm`.
    progress : bool, optional
        Whether to show a progress bar, as in `cv_glm`.
    **kwargs
        Additional keyword arguments for ``statistic``.

    Returns
    -------
    Bootstrap
        The estimate ``t0`` and the replicates ``t``.

    Examples
    --------
    >>> result = boot([2, 4, 4, 5, 9], lambda x, rows: {"mean": x[rows].mean()}, R=200, seed=1)
    >>> result.names, result.t0.tolist(), result.t.shape
    (('mean',), [4.8], (200, 1))
    """
    replicate_count = validate_size("R", R, 1, limits.MAX_REPLICATES)
    _check_simulation(sim, statistic, strata, ran_gen, mle)
    call = _format_call(
        data, statistic, replicate_count, sim, {"strata": strata, "ran.gen": ran_gen, "mle": mle, **kwargs}
    )
    data = _validate_data(data)
    codes = _encode_strata(strata, data)
    bound_statistic = Statistic(partial(statistic, **kwargs) if kwargs else statistic, data)
    with RandomScope(seed) as scope:
        state = scope.stream.state
        if sim == "parametric":
            with scope.seed_numpy():
                original, t = _simulate(bound_statistic, replicate_count, ran_gen, mle, progress)
        else:
            original, t = _resample(bound_statistic, replicate_count, sim, codes, Workers(n_jobs, progress), scope)
    t0 = original.values
    return Bootstrap(
        t0=make_read_only_view(t0),
        t=make_read_only_view(_snap_ties(t, t0)),
        names=original.names,
        R=replicate_count,
        sim=sim,
        seed=make_read_only_view(state),
        strata=make_read_only_view(codes),
        call=call,
    )


def _check_simulation(sim: str, statistic: object, strata: object, ran_gen: object, mle: object) -> None:
    if not isinstance(sim, str) or sim not in get_args(Simulation):
        raise PybootError(
            f"sim must be 'ordinary', 'permutation' or 'parametric', but it is {format_value(sim)}. "
            "R's 'balanced' and 'antithetic' are not ported."
        )
    if not callable(statistic):
        raise PybootError(f"statistic must be a function of (data, rows), but it is {format_value(statistic)}.")
    has_generator = ran_gen is not None or mle is not None
    if has_generator and sim != "parametric":
        raise PybootError(f"ran_gen and mle have no effect with sim={sim!r}. Pass sim='parametric', or drop them.")
    if sim == "parametric" and strata is not None:
        raise PybootError("strata has no effect with sim='parametric'. Simulate the strata in ran_gen.")
    if has_generator and not callable(ran_gen):
        raise PybootError(f"ran_gen must be a function of (data, mle), but it is {format_value(ran_gen)}.")


def _format_call(
    data: object, statistic: object, replicate_count: int, sim: str, optional: Mapping[str, object]
) -> str:
    """Return the call as R prints it, omitting the ``optional`` arguments that are None."""
    caller = find_caller_frame()[0]

    def format_argument(name: str, value: object) -> str:
        return f"{name} = {repr(value) if isinstance(value, int | float) else find_variable_name(value, name, caller)}"

    arguments = [
        format_argument("data", data),
        format_argument("statistic", statistic),
        format_argument("R", replicate_count),
    ]
    if sim != "ordinary":
        arguments.append(f'sim = "{sim}"')
    arguments += [format_argument(name, value) for name, value in optional.items() if value is not None]
    return f"boot({', '.join(arguments)})"


def _validate_data(data: Any) -> Any:
    """Return ``data`` in the type that the statistic receives."""
    if isinstance(data, list | tuple | range):
        data = np.asarray(data)
    if isinstance(data, Mapping):
        data = as_frame(data)
    if not _count_rows(data):
        raise PybootError(f"data must be a non-empty table, column, array or list, but it is {format_value(data)}.")
    return data


def _count_rows(data: Any) -> int:
    # Arrow's columns have no shape, and sparse matrices no length.
    if hasattr(data, "shape"):
        return int(data.shape[0]) if data.shape else 0
    return len(data) if hasattr(data, "take") else 0


def _encode_strata(strata: ArrayLike | None, data: Any) -> Ints:
    row_count = _count_rows(data)
    if strata is None:
        return np.zeros(row_count, np.intp)
    if isinstance(data, pd.DataFrame | pd.Series):
        check_alignment("strata", strata, data.index)
    codes = to_vector(strata, "strata").as_factor().codes
    if len(codes) != row_count or (codes < 0).any():
        raise PybootError(f"strata must have one label for each of the {row_count:,} rows, and none missing.")
    return codes


def _split_replicates(replicate_count: int, row_count: int, original: StatisticValue) -> list[range]:
    """Split the replicate indices into one range per task."""
    if replicate_count * len(original.values) > limits.MAX_CELLS:
        raise PybootError(
            f"{replicate_count:,} replicates of {len(original.values):,} statistics are more than the limit of "
            f"{limits.MAX_CELLS:,} numbers. Lower R, or return fewer statistics."
        )
    block_size = 1 + min(replicate_count // _TARGET_TASK_COUNT, _TASK_CELLS // row_count)
    return [range(replicate_count)[chunk] for chunk in make_chunk_slices(replicate_count, cells=block_size)]


def _resample(
    statistic: Statistic, replicate_count: int, sim: str, strata: Ints, workers: Workers, scope: RandomScope
) -> tuple[StatisticValue, Floats]:
    row_count = len(strata)
    if row_count * replicate_count > limits.MAX_RESAMPLED_ROWS:
        raise PybootError(
            f"{replicate_count:,} resamples of {row_count:,} rows are more than the limit of "
            f"{limits.MAX_RESAMPLED_ROWS:,} indices. Lower R."
        )
    # R draws the resamples before it first calls the statistic, which matters if the statistic draws too.
    resamples = draw_resamples(sim, strata, replicate_count, scope.stream)

    def get_task_arguments(block: range) -> tuple[Ints, range, StatisticValue]:
        return resamples[block.start : block.stop], block, original

    with workers, scope.seed_numpy():
        original = statistic.evaluate_original(np.arange(row_count))
        blocks = _split_replicates(replicate_count, row_count, original)
        results = workers.map(
            statistic.evaluate_resamples, blocks, get_task_arguments, "resampling", "replicate", (statistic.function,)
        )
        return original, np.vstack([values for _, values in results])


def _simulate(
    statistic: Statistic,
    replicate_count: int,
    ran_gen: Callable[[Any, Any], object] | None,
    mle: object,
    progress: bool | None,
) -> tuple[StatisticValue, Floats]:
    original = statistic.evaluate_original()

    def simulate(data: Any) -> Any:
        return data if ran_gen is None else ran_gen(data, mle)

    def get_task_arguments(block: range) -> tuple[Callable[[Any], Any], range, StatisticValue]:
        return simulate, block, original

    # Worker processes would get copies of a user-defined generator, and so simulate identical data.
    with Workers(1, progress) as workers:
        blocks = _split_replicates(replicate_count, 1, original)
        results = workers.map(statistic.evaluate_simulations, blocks, get_task_arguments, "simulating", "replicate")
        return original, np.vstack([values for _, values in results])


def _snap_ties(t: Floats, t0: Floats) -> Floats:
    """Return ``t`` with the replicates that differ from ``t0`` only by rounding error set to ``t0``."""
    with np.errstate(invalid="ignore"):
        distances = np.abs(t - t0)
    is_finite = np.isfinite(distances)
    # The upper quartile is robust both to a majority of ties and to a few outliers.
    spread = np.quantile(np.where(is_finite, distances, 0), 0.75, axis=0)
    is_tied = is_finite & (distances <= _TIE_MAGNITUDE_RTOL * np.abs(t0) + _TIE_SPREAD_RTOL * spread)
    return np.where(is_tied, t0, t)
