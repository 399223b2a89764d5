"""A tuning grid on the model protocol: each resample fits every group of settings, each with a separate seed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, override

import numpy as np

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.protocols.fold_solver import FoldSolver
from pyboot_cv.protocols.splits import Splits
from pyboot_cv.protocols.task import FoldModel, ResamplingTask
from pyboot_cv.rcompat.random_stream import use_seed
from pyboot_cv.tuning.train.grid import Setting
from pyboot_cv.tuning.train.methods.base import TrainingSet, TrainMethod
from pyboot_cv.tuning.train.preprocessing import fit_scaling
from pyboot_cv.utils.arrays import Ints


@dataclass(frozen=True, eq=False)
class GridSearch:
    """A method with its rows, the steps of ``pre_process`` and the sorted settings to fit.

    ``grid_indices`` holds each setting's index in the user's grid.
    """

    method: TrainMethod
    rows: TrainingSet
    steps: tuple[str, ...]
    settings: list[Setting]
    grid_indices: Sequence[int]

    @cached_property
    def groups(self) -> list[list[int]]:
        """The indices of the settings that share each fit."""
        return self.method.group_settings(self.settings)

    def preprocess(self, training: TrainingSet) -> tuple[TrainingSet, Callable[[Any], Any]]:
        """Return the transformed training set, and the transform for other rows."""
        if not self.steps:
            return training, lambda x: x
        scaling = fit_scaling(training.x, self.steps)
        return replace(training, x=scaling.transform(training.x)), scaling.transform

    def fit_resample(self, train_indices: Ints, seeds: Sequence[int | None]) -> FoldModel:
        """Fit each group of settings under its seed. Its predictions continue that random stream."""
        training, transform = self.preprocess(self.rows.select_rows(train_indices))
        fits, states = [], []
        # caret assigns the seeds in the order of the user's grid.
        seed_indices = np.argsort([self.grid_indices[group[0]] for group in self.groups]).argsort()
        for group, seed in zip(self.groups, (seeds[index] for index in seed_indices.tolist()), strict=True):
            with use_seed(seed) as stream:
                fits.append(self.method.fit(training, [self.settings[index] for index in group]))
                states.append(seed and stream.state)

        def predict_rows(indices: Ints) -> Predictions:
            x, parts = transform(self.rows.x.take(indices, axis=0)), []
            for fit, state in zip(fits, states, strict=True):
                with use_seed(state):
                    parts.append(fit.predict(x))
            return _concatenate_candidates(parts)

        return FoldModel(predict_rows, list({warning: None for fit in fits for warning in fit.warnings}))


@dataclass(frozen=True, eq=False)
class GridTask(ResamplingTask):
    """A `GridSearch` for the engine. ``seeds`` holds, for each fold of each repeat, a seed for each group."""

    search: GridSearch
    seeds: Mapping[tuple[Splits, int], Sequence[int]]
    solvers: Sequence[FoldSolver]

    @property
    @override
    def fold_solvers(self) -> Sequence[FoldSolver]:
        return self.solvers

    @property
    @override
    def user_code(self) -> tuple[Any, ...]:
        return self.search.method.user_code

    @override
    def fit_fold(self, train_indices: Ints) -> FoldModel:
        return self.search.fit_resample(train_indices, [None] * len(self.search.groups))

    @override
    def prepare_split(self, splits: Splits, fold: int) -> Callable[[], FoldModel]:
        return partial(self.search.fit_resample, splits.get_train_indices(fold), self.seeds[splits, fold])


def _concatenate_candidates(parts: list[Predictions]) -> Predictions:
    """Join predictions along their trailing axis, keeping the fields that all of them have."""
    arrays: dict[str, Any] = {}
    for name in ("means", "labels", "probabilities"):
        values = [getattr(part, name) for part in parts]
        arrays[name] = None if any(value is None for value in values) else np.concatenate(values, axis=-1)
    return Predictions(family=parts[0].family, **arrays)
