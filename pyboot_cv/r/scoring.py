"""Convert a cost to the ``cost`` list of cross_validate.R."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyboot_cv.costs.cost import Cost
from pyboot_cv.costs.predictions import CostInputs
from pyboot_cv.models.glm.task import GlmTask
from pyboot_cv.r import fingerprints
from pyboot_cv.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class RCost:
    """A cost for R, which computes a built-in cost itself and calls `evaluate_in_python` for any other.

    ``is_mirrored`` means that R fits the other outcome. The built-in costs are symmetric in the two outcomes.
    """

    cost: Cost
    task: GlmTask
    leave_one_out: bool
    is_mirrored: bool = False

    @cached_property
    def _fitted_inputs(self) -> CostInputs:
        return self.cost.build_inputs(self.task.response, self.task.fitted)

    @property
    def row_weights(self) -> Floats | None:
        """Each row's contribution to its fold's weight, or None if all are equal."""
        return self.cost.get_row_weights(self._fitted_inputs)

    @property
    def code(self) -> str:
        """The R code of the list, which refers to the variables in `values`."""
        pooled = self.cost.pooled
        if self.leave_one_out and not pooled:
            pooled = self.cost.compute_row_costs(self._fitted_inputs[:1]) is None
        score = f"function(y, yhat, weights, trials, fit, rows) {self.cost.r_code or 'python_cost(y, yhat, rows)'}"
        flags = f"pooled = {str(pooled).upper()}, row_mean = {str(self.cost.is_mean_of_rows()).upper()}"
        return f"list(counts = counts, {flags}, score = {score})"

    @property
    def values(self) -> dict[str, Any]:
        """The R variables that `code` requires."""
        return {"counts": self.row_weights, "python_cost": self.evaluate_in_python}

    def evaluate_in_python(self, y: Floats, yhat: Floats, rows: Ints) -> float:
        """Return the cost of R's ``y`` and ``yhat`` for the 1-based ``rows``."""
        y, yhat = (1 - values if self.is_mirrored else values for values in (np.ravel(y) * 1.0, np.ravel(yhat)))
        response = self.task.response[rows - 1]
        response = replace(response, y=y, codes=None if response.codes is None else y.astype(np.intp))
        predictions = replace(self.task.fitted[rows - 1], means=yhat)
        return self.cost.evaluate(self.cost.build_inputs(response, predictions))

    @property
    def fingerprint(self) -> str:
        """The name of a built-in cost, or the hash of any other."""
        if self.cost.r_code:
            return self.cost.name
        y = self.task.model.y
        value = self.evaluate_in_python(y, fingerprints.make_probe_predictions(y), np.arange(1, len(y) + 1))
        return fingerprints.hash_cost(value, self.cost.weighted, self.cost.pooled)
