"""The contract of a fold solver: an optional route that fits many folds faster than one refit each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.costs.scorer import Scorer
from pyboot_cv.parallel.workers import Workers
from pyboot_cv.protocols.splits import Splits
from pyboot_cv.utils.arrays import Floats, Ints


class FoldWarning(NamedTuple):
    """A warning about one fold. ``predicate`` follows the fold's name, as in 'Fold 3 did not converge'."""

    predicate: str
    differs_from_r: bool = False


class RunContext(NamedTuple):
    """One repeat's splits and settings. With ``adjust``, ``scorer`` also scores each fold's model on all rows."""

    splits: Splits
    scorer: Scorer
    adjust: bool
    workers: Workers


@dataclass(frozen=True, eq=False)
class SolvedFolds:
    """The results of a batch of folds.

    Attributes
    ----------
    method : str
        The route's name in ``result.method``.
    folds : ndarray of int
        The folds' indices.
    prediction_indices : ndarray of int
        The index of each prediction among all held-out predictions. For a partition it is the row index.
    predictions : Predictions
        The predictions of the rows that the folds hold out.
    full_data_costs : ndarray of shape (folds,) or (folds, candidates), or None
        Each fold's cost on all rows, if the run adjusts. Only their weighted mean is used.
    warnings, coefficients : mapping
        Keyed by fold index.
    """

    method: str
    folds: Ints
    prediction_indices: Ints
    predictions: Predictions
    full_data_costs: Floats | None = None
    warnings: Mapping[int, Sequence[FoldWarning]] = field(default_factory=dict)
    coefficients: Mapping[int, pd.Series] = field(default_factory=dict)


# Takes fold indices and yields the folds that it can solve. The engine passes the others to the next solver.
type FoldSolver = Callable[[RunContext, Ints], Iterator[SolvedFolds]]
