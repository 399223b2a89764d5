"""caret's resamples, and the seeds of their fits, with its use of the random stream."""

from dataclasses import dataclass

import numpy as np

from pyboot_cv.costs.predictions import Response
from pyboot_cv.cross_validation.caret_rsample_folds import FOLD_SAMPLERS
from pyboot_cv.cross_validation.index_pairs import build_splits_from_pairs
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.protocols.splits import Partition, Split, SplitList, Splits, build_partition, compute_complement_indices
from pyboot_cv.rcompat.random_stream import RandomStream
from pyboot_cv.rcompat.vectors import Vector
from pyboot_cv.tuning.train.control import TrainControl
from pyboot_cv.tuning.train.partition import draw_partition, group_by_stratum
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Ints
from pyboot_cv.utils.errors import PybootError, format_count

# caret draws the seeds of its fits, without replacement, from 1 to this value.
_MAX_FIT_SEED = 1_000_000
# The number of rows on which caret tries its summary function.
_TRIAL_ROW_COUNT = 10


@dataclass(frozen=True, eq=False)
class Resamples:
    """The splits of each repeat, and caret's name for each resample."""

    repeats: list[Splits]
    names: list[str]

    def list_folds(self) -> list[tuple[Splits, int]]:
        """Return each resample's splits and fold index, in the order of ``names``."""
        return [(splits, fold) for splits in self.repeats for fold in splits.fold_order.tolist()]


def draw_resamples(control: TrainControl, y: Vector, selection: RowSelection, stream: RandomStream) -> Resamples:
    """Draw one integer from ``stream``, and the resamples from a stream that it seeds."""
    stream = RandomStream(1 + int(stream.draw_indices(limits.MAX_POPULATION, 1)[0]), stream.sample_kind)
    row_count = len(y)
    if control.method == "none":
        return Resamples([], [])
    if control.index is not None:
        return _build_user_defined_resamples(control, selection, row_count)
    fold_count = row_count if control.method == "LOOCV" else control.number
    _validate_resample_count(control, row_count)
    if control.method in ("boot", "LGOCV"):
        return _draw_random_splits(control, y, stream)
    repeats: list[Splits] = [_draw_folds(y, min(fold_count, row_count), stream) for _ in range(control.repeats)]
    suffixes = _number_names(".Rep", control.repeats) if control.method == "repeatedcv" else [""]
    names = [
        name + suffix
        for splits, suffix in zip(repeats, suffixes, strict=True)
        for name in _number_names("Fold", splits.count)
    ]
    return Resamples(repeats, names)


def draw_fit_seeds(resample_count: int, fit_count: int, stream: RandomStream) -> tuple[Ints, int]:
    """Return seeds of shape (resamples, fits), and the seed of the final fit."""
    if resample_count * fit_count >= _MAX_FIT_SEED:
        raise PybootError(
            f"{format_count(resample_count, 'resample')} of {format_count(fit_count, 'fit')} exceed the limit of "
            f"{_MAX_FIT_SEED - 1:,} fits. Use fewer resamples, or a smaller grid."
        )
    seeds = 1 + stream.draw_distinct_indices(_MAX_FIT_SEED, resample_count * fit_count + 1)
    return seeds[:-1].reshape(resample_count, fit_count), int(seeds[-1])


def discard_summary_draws(control: TrainControl, response: Response, stream: RandomStream) -> None:
    """Make the draws with which caret builds trial input for its summary function.

    They affect later draws only without resampling, since otherwise the stream is reseeded.
    """
    row_count = len(response.weights)
    sample_size = min(_TRIAL_ROW_COUNT, row_count)
    for _column in ("pred", "obs"):
        stream.draw_distinct_indices(sample_size if response.classes else row_count, sample_size)
    stream.draw_uniforms(sample_size * len(response.classes) * control.class_probs)
    stream.draw_distinct_indices(row_count, sample_size)


def _validate_resample_count(control: TrainControl, row_count: int) -> None:
    name, count = ("number", control.number) if control.method in ("boot", "LGOCV") else ("repeats", control.repeats)
    if count * row_count > limits.MAX_DRAWS:
        raise PybootError(
            f"{name} is {count:,}, which for {row_count:,} rows exceeds the limit of {limits.MAX_DRAWS:,} "
            f"resampled rows. "
            f"Use a smaller {name}."
        )


def _number_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number:0{len(str(count))}}" for number in range(1, count + 1)]


def _draw_folds(y: Vector, fold_count: int, stream: RandomStream) -> Partition:
    splits = build_partition(FOLD_SAMPLERS["caret"](len(y), fold_count, y, stream), np.arange(1, fold_count + 1))
    if splits.count < 2:
        raise PybootError(f"All {len(y)} rows were drawn into one fold. Use method='LOOCV' for so few rows.")
    return splits


def _draw_random_splits(control: TrainControl, y: Vector, stream: RandomStream) -> Resamples:
    row_count, names = len(y), _number_names("Resample", control.number)
    strata = group_by_stratum(y) if control.method == "LGOCV" else None
    splits = []
    for name in names:
        if strata is None:
            train_indices = np.sort(stream.draw_indices(row_count, row_count))
        else:
            train_indices = draw_partition(strata, control.p, stream)
        test_indices = compute_complement_indices(train_indices, row_count)
        if not len(test_indices):
            raise PybootError(f"{name} trains on all {row_count} rows, so it has no test rows. Use method='LOOCV'.")
        splits.append(Split(name, test_indices, train_indices))
    return Resamples([SplitList(row_count, splits)], names)


def _build_user_defined_resamples(control: TrainControl, selection: RowSelection, row_count: int) -> Resamples:
    assert control.index is not None
    all_indices = np.arange(len(selection.data))
    test_sets = control.index_out or [
        all_indices[~indices if indices.dtype == bool else ~np.isin(all_indices, indices)] for indices in control.index
    ]
    repeats = build_splits_from_pairs(zip(control.index, test_sets, strict=True), selection, row_count)
    return Resamples(repeats, control.index_names or _number_names("Resample", len(control.index)))
