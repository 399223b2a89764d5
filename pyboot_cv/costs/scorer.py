"""Scoring a model on all rows, with predictions snapped so that rounding errors do not affect the cost."""

from collections.abc import Callable, Iterable
from copy import replace
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyboot_cv.costs.cost import Cost
from pyboot_cv.costs.predictions import CostInputs, Predictions, Response
from pyboot_cv.costs.rounding import RoundingTolerance, build_rounding_tolerance
from pyboot_cv.families import Family, binomial, gaussian
from pyboot_cv.rcompat.random_stream import fork_rng_state
from pyboot_cv.utils.arrays import Floats, make_chunk_slices

# A perturbation of the size of rounding errors changes a smooth cost by less than this fraction, and a jump by more.
_SMOOTH_COST_RTOL = 1e-9


@dataclass(frozen=True)
class Scorer:
    """A cost on all rows. Means are first snapped by ``rounding``, if it is given, and merged if ``merge_ties``."""

    cost: Cost
    response: Response
    rounding: RoundingTolerance | None = None
    merge_ties: bool = False

    def build_inputs(self, predictions: Predictions) -> CostInputs:
        """Snap ``predictions`` and convert them to the cost's inputs."""
        response, predictions = predictions.resolve_types(self.response)
        if self.rounding is not None and predictions.means is not None:
            snap = self.rounding.merge_near_ties if self.merge_ties else self.rounding.snap_to_grid
            predictions = replace(predictions, means=snap(predictions.means))
        return self.cost.build_inputs(response, predictions)

    def __call__(self, predictions: Predictions) -> float:
        """Return the cost of ``predictions``."""
        return self.cost.evaluate(self.build_inputs(predictions))

    def score_candidates(self, predictions: Predictions, candidate_count: int) -> Floats:
        """Return the cost of each candidate, for predictions with a trailing axis of candidates."""
        if self.rounding is None and (result := compute_candidate_losses(self.cost, self.response, predictions)):
            losses, row_weights = result
            return losses.mean(axis=1) if row_weights is None else losses.sum(axis=1) / row_weights.sum()
        return np.array([self(predictions.select_candidate(index)) for index in range(candidate_count)])

    def score_models(self, means: Floats, family: Family) -> list[float]:
        """Return the cost of each row of ``means``, for a cost that uses no other output of a glm."""
        compute_cost = _bind_cost_to_response(self.cost, self.response, Predictions(means[0], family=family))
        if self.rounding is None:
            return list(map(compute_cost, means))
        if self.merge_ties:
            return [compute_cost(self.rounding.merge_near_ties(model_means)) for model_means in means]
        # Larger temporaries would cause page faults on every allocation.
        blocks = (self.rounding.snap_to_grid(means[chunk]) for chunk in make_chunk_slices(*means.shape))
        return [compute_cost(model_means) for block in blocks for model_means in block]


def compute_candidate_losses(
    cost: Cost, response: Response, predictions: Predictions
) -> tuple[Floats, Floats | None] | None:
    """Return the weighted losses, of shape (candidates, rows), and the row weights. None if ``cost`` has no losses."""
    if not cost.is_mean_of_rows() or cost.pooled or predictions.means is None or predictions.labels is not None:
        return None
    # Row losses accept a leading axis, so one call scores all candidates.
    inputs = cost.build_inputs(response, replace(predictions, means=predictions.means.T))
    losses, row_weights = np.asarray(cost.compute_row_costs(inputs)), cost.get_row_weights(inputs)
    return (losses if row_weights is None else np.where(row_weights > 0, losses, 0) * row_weights), row_weights


def _bind_cost_to_response(cost: Cost, response: Response, predictions: Predictions) -> Callable[[Floats], float]:
    """Return the cost of ``predictions`` as a function of their means."""
    if cost.labels:
        return lambda means: cost.evaluate(cost.build_inputs(response, replace(predictions, means=means)))
    return cost.bind_response(cost.build_inputs(response, predictions))


def find_rounding_tolerance(response: Response, predictions: Predictions) -> RoundingTolerance | None:
    """Return the rounding tolerance of ``predictions.means``, or None if there are no numeric predictions."""
    if predictions.means is None or response.y is None:
        return None
    return build_rounding_tolerance(response.y, predictions.family or (binomial() if response.classes else gaussian()))


def is_sensitive_to_perturbations(
    cost: Cost, response: Response, predictions: Predictions, perturbations: Iterable[Floats]
) -> bool:
    """Return whether adding different ``perturbations`` to ``predictions.means`` gives different costs."""
    compute_cost = _bind_cost_to_response(cost, response, predictions)

    def compute_perturbed_cost(perturbation: Floats) -> float:
        with fork_rng_state():
            return compute_cost(np.asarray(predictions.means) + perturbation)

    costs = map(compute_perturbed_cost, perturbations)
    first_cost = next(costs)
    return any(abs(other_cost - first_cost) > _SMOOTH_COST_RTOL * abs(first_cost) for other_cost in costs)


def compute_perturbation_toward_response(
    response: Response, predictions: Predictions, rounding: RoundingTolerance
) -> Floats:
    """Return a perturbation of ``predictions.means`` toward ``response.y``, of twice the rounding tolerance.

    One direction for all rows prevents cost changes from cancelling.
    """
    assert response.y is not None and predictions.means is not None
    return np.copysign(2 * rounding.compute_margin(predictions.means), response.y - predictions.means)


def requires_snapping(cost: Cost) -> bool:
    """Return whether predictions must be snapped for ``cost``. A built-in row mean applies a separate tolerance."""
    return not (cost.smooth or cost.is_mean_of_rows())


class FullFitScore(NamedTuple):
    """The inputs and the cost of the model fitted to all rows, and the scorer for the folds' models."""

    inputs: CostInputs
    cost: float
    scorer: Scorer


def score_full_fit(cost: Cost, response: Response, fitted: Predictions) -> FullFitScore:
    """Score the predictions ``fitted`` of the model fitted to all rows."""
    response, fitted = fitted.resolve_types(response)
    rounding = find_rounding_tolerance(response, fitted) if requires_snapping(cost) else None
    # Merging ties takes a sort in every fold. Identical rows tie under every model, so the full fit detects them.
    has_ties = rounding is not None and rounding.has_ties(np.asarray(fitted.means))
    scorer = Scorer(cost, response, rounding, has_ties)
    inputs = scorer.build_inputs(fitted)
    with fork_rng_state():
        return FullFitScore(inputs, cost.evaluate(inputs), scorer)
