"""A user-defined cost's loss in each row as a function of the linear predictor, from the cost's trace."""

import math
from contextlib import suppress
from copy import copy, replace
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.costs.rounding import RoundingTolerance, build_rounding_tolerance
from pyboot_cv.costs.trace import Interval, Trace
from pyboot_cv.models.glm.fold_solvers.basis import TOLERANCE, Basis, RowIndexer
from pyboot_cv.protocols.fold_solver import RunContext
from pyboot_cv.utils.arrays import Floats, Mask

# With fewer folds, calling the cost for each is faster than tracing it.
_MIN_TRACED_FOLDS = 50
# Tolerances are relative to each loss. They do not bound a mean whose terms cancel to less than this fraction.
_MIN_MEAN_FRACTION = 0.05


@np.errstate(all="ignore")
def attach_cost_trace(run: RunContext, fitted: Predictions) -> RunContext:
    """Return ``run`` with a copy of its cost that has a ``trace``, if that is a user-defined row mean."""
    cost = run.scorer.cost
    if not cost.runs_user_code or cost.labels or run.splits.count < _MIN_TRACED_FOLDS:
        return run
    if not run.adjust and fitted.family is not None and fitted.family.is_least_squares:
        return run  # These fits are exact, and nothing is scored on all rows.
    inputs, cost = run.scorer.build_inputs(fitted), copy(cost)
    cost.trace = cost.build_trace(inputs)
    if cost.trace is None:
        return run
    losses = cost.trace.compute_losses(slice(None), inputs.yhat)
    if abs(losses.mean()) < _MIN_MEAN_FRACTION * np.abs(losses).mean():
        return run
    # Duplicating the rows tells a mean from a sum, which the adjusted value would subtract from far smaller fold costs.
    # A function that only accepts these rows is pooled, so there are no fold costs.
    with suppress(Exception):
        if not math.isclose(cost.evaluate(inputs[np.tile(np.arange(len(losses)), 2)]), losses.mean()):
            return run
    return run._replace(scorer=replace(run.scorer, cost=cost))


@dataclass(frozen=True, eq=False)
class TracedLosses:
    """The losses of a ``trace``. A fold's linear predictor errs by at most its error bound times ``row_norms``."""

    basis: Basis
    trace: Trace
    row_norms: Floats | None

    @cached_property
    def _rounding(self) -> RoundingTolerance:
        return build_rounding_tolerance(self.basis.y, self.basis.family)

    def __call__(self, rows: RowIndexer, eta: Floats, error_bounds: Floats | None) -> Floats:
        """Return the losses. A series passes no ``error_bounds``. Otherwise a loss that may jump within them is NaN."""
        if error_bounds is not None and self.row_norms is not None and self.trace.has_jumps:
            bounds, is_nonsmooth = self._bound_losses(rows, eta, error_bounds * self.row_norms[rows], margin_count=2)
            return np.where(is_nonsmooth, np.nan, (bounds.low + bounds.high) / 2)
        means = self.basis.family.link.inverse(eta)
        should_snap = error_bounds is not None and self.row_norms is None
        return self.trace.compute_losses(rows, self._rounding.snap_to_grid(means) if should_snap else means)

    def find_nonsmooth_rows(self, radii: Floats) -> Mask:
        """Mark the rows whose loss may not be smooth within ``radii`` of the full fit's linear predictor."""
        is_nonsmooth = self._bound_losses(slice(None), self.basis.eta, radii, margin_count=2)[1]
        # The inverse of a power link is not monotone across 0.
        is_monotone = self.basis.family.link.power in (None, 0, 1)
        return is_nonsmooth if is_monotone else is_nonsmooth | (np.abs(self.basis.eta) <= radii)

    def find_imprecise_rows(self, rows: RowIndexer, eta: Floats, error_bounds: Floats) -> Mask:
        """Mark the held-out rows whose loss the fits' errors could change by more than the tolerance."""
        assert self.row_norms is not None
        (low, high), is_nonsmooth = self._bound_losses(rows, eta, error_bounds * self.row_norms[rows], margin_count=0)
        typical_loss = np.abs(self(slice(None), self.basis.eta, None)).mean()
        is_precise = (high - low) / 2 <= TOLERANCE * np.maximum(np.abs(low), typical_loss)
        return is_nonsmooth | ~is_precise | np.isnan(self(rows, eta, error_bounds))

    def _bound_losses(self, rows: RowIndexer, eta: Floats, radii: Any, margin_count: int) -> tuple[Interval, Mask]:
        """Widen the range of the means by rounding margins, within which snapping could move them onto a cutoff."""
        below, above = (self.basis.family.link.inverse(eta + sign * radii) for sign in (-1, 1))
        margins = margin_count * np.maximum(self._rounding.compute_margin(below), self._rounding.compute_margin(above))
        means = Interval(np.minimum(below, above) - margins, np.maximum(below, above) + margins)
        return self.trace.bound_losses(rows, means)
