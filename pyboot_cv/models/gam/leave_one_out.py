"""Leave-one-out of a Gaussian gam with ``s()`` terms, by backfitting many folds at once.

Let Z hold an orthonormal basis of the parametric columns, and an indicator column for each distinct value of each
smooth term. A sweep needs only Z'WZ and Z'Wy, and omitting a row changes those by a term of rank one. Folds that omit
the same value with the same weight share that term's smoother, and so its search for spar. Each fold still takes the
sweeps that its refit would take.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from pyboot_cv.costs.predictions import Predictions
from pyboot_cv.models.gam.backfitting import BACKFITTING_UNCONVERGED, is_sweep_converged, round_spline_columns
from pyboot_cv.models.gam.smoothers import MIN_SPLINE_POINTS, SmoothTerm, SplineSmoother, SplineTerm
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.solvers.irls import compute_convergence_threshold
from pyboot_cv.models.glm.solvers.problem import IrlsControl
from pyboot_cv.protocols.fold_solver import RunContext, SolvedFolds
from pyboot_cv.rcompat.random_stream import fork_rng_state
from pyboot_cv.utils.arrays import Floats, Ints, Mask, group_indices_by_code, split_into_batches

# Beyond this many columns of Z, or cells, the products cost as much as a refit.
_MAX_COLUMNS, _MAX_CELLS = 1500, 20_000_000
# The cells of one batch's predictions of all rows: 32 MB.
_BATCH_CELLS = 4_000_000
# A row with a higher leverage in the parametric part is refitted, since its fold may lose rank.
_MAX_LEVERAGE = 0.99


def solve_leave_one_out(
    model: Model, terms: Sequence[SmoothTerm], control: IrlsControl, run: RunContext, folds: Ints
) -> Iterator[SolvedFolds]:
    """Yield the ``folds`` that this route can solve. ``control`` is that of backfitting."""
    problem, splines = model.problem, [term for term in terms if isinstance(term, SplineTerm)]
    if not (
        run.splits.is_leave_one_out and problem.family.is_least_squares and model.design.has_invariant_column_space
    ):
        return
    # Z cannot represent a predictor that R rounds for fitting but not for prediction.
    if len(splines) < len(terms) or not np.array_equal(round_spline_columns(problem.x, terms), problem.x):
        return
    point_counts = [len(np.unique(problem.x[problem.weights > 0, term.columns])) for term in terms]
    width = problem.x.shape[1] + sum(point_counts)
    if width > min(_MAX_COLUMNS, _MAX_CELLS // len(problem.y)) or min(point_counts, default=0) <= MIN_SPLINE_POINTS:
        return
    equations = _PooledEquations(model, splines)
    folds = folds[equations.leverages[folds] < _MAX_LEVERAGE]
    for batch in split_into_batches(folds, _BATCH_CELLS // len(problem.y)):
        yield _FoldBatchState(equations, batch).solve(control, run)


class _PooledEquations:
    """The normal equations of Z. The parametric fit to all rows is subtracted first, which keeps the sums small."""

    def __init__(self, model: Model, terms: Sequence[SplineTerm]) -> None:
        problem = model.problem
        self.problem, self.terms = problem, terms
        basis = problem.x @ model.solution.qr.compute_whitener()
        self.rank, self.leverages = basis.shape[1], problem.weights * (basis**2).sum(axis=1)
        self.baseline = problem.offset + basis @ ((problem.weights * (problem.y - problem.offset)) @ basis)
        self.response = problem.y - self.baseline
        self.groups = [term.prepare(problem.x)[0] for term in terms]
        self.z = np.hstack([basis, *(np.eye(len(rows.points))[rows.codes] for rows in self.groups)])
        edges = np.cumsum([self.rank, *(len(rows.points) for rows in self.groups)]).tolist()
        self.blocks = list(map(slice, edges[:-1], edges[1:], strict=True))
        weighted = self.z.T * problem.weights
        self.gram, self.sums = weighted @ self.z, weighted @ self.response
        self.get_smoother = lru_cache(_MAX_COLUMNS)(self._build_smoother)

    def _build_smoother(self, term_index: int, code: int, weight: float) -> tuple[Ints, SplineSmoother, float]:
        """Return the points that remain without a row of this ``code`` and ``weight``, their smoother, and its df."""
        rows = self.groups[term_index]
        omitted = np.flatnonzero((rows.codes == code) & (self.problem.weights == weight))[0]
        codes, row_weights = np.delete(rows.codes, omitted), np.delete(self.problem.weights, omitted)
        kept = np.flatnonzero(np.bincount(codes))
        smoother = SplineSmoother(self.terms[term_index], rows.points[kept], np.bincount(codes, row_weights)[kept])
        return kept, smoother, float(smoother.weights @ smoother.compute_variances(use_best=True))


class _FoldBatchState:
    """The coefficients of Z for the folds that omit ``rows``, with a column for each fold."""

    def __init__(self, equations: _PooledEquations, rows: Ints) -> None:
        self.equations, self.rows = equations, rows
        self.z, self.weights = equations.z[rows].T.copy(), equations.problem.weights[rows]
        self.coefficients = np.zeros_like(self.z)
        # For each term, the folds that share a smoother, with that smoother.
        self.smoother_groups = []
        for index, group in enumerate(equations.groups):
            keys, codes = np.unique([group.codes[rows], self.weights], axis=1, return_inverse=True)
            smoothers = [equations.get_smoother(index, int(code), weight) for code, weight in keys.T.tolist()]
            self.smoother_groups.append(list(zip(group_indices_by_code(codes), smoothers, strict=True)))

    def _compute_omitted_residuals(self) -> Floats:
        return self.equations.response[self.rows] - np.einsum("ij,ij->j", self.z, self.coefficients)

    def _compute_residual_sums(self, block: slice) -> Floats:
        """Return a block of Z'W(y - Zc) over each fold's training rows."""
        all_rows = self.equations.sums[block, None] - self.equations.gram[block] @ self.coefficients
        return all_rows - self.z[block] * (self.weights * self._compute_omitted_residuals())

    def _compute_deviances(self) -> Floats:
        equations, c = self.equations, self.coefficients
        drops = np.einsum("ij,ij->j", c, 2 * equations.sums[:, None] - equations.gram @ c)
        total = equations.problem.weights @ equations.response**2
        return total - drops - self.weights * self._compute_omitted_residuals() ** 2

    def _sweep(self, is_active: Mask, use_best: bool, control: IrlsControl) -> Mask:
        """Update the active folds once, and return which of them have converged."""
        equations, c, rank = self.equations, self.coefficients, self.equations.rank
        sums, basis = self._compute_residual_sums(slice(rank)), self.z[:rank]
        downdate = self.weights * (basis * sums).sum(axis=0) / (1 - equations.leverages[self.rows])
        c[:rank] += is_active * (sums + basis * downdate)
        changes = np.zeros(len(self.rows))
        for block, smoother_groups in zip(equations.blocks, self.smoother_groups, strict=True):
            sums, values = self._compute_residual_sums(block), c[block]
            for members, (kept, smoother, _) in smoother_groups:
                if len(folds := members[is_active[members]]):
                    cells = kept[:, None], folds
                    previous = values[cells]
                    values[cells] = new = smoother.smooth(sums[cells] + smoother.weights[:, None] * previous, use_best)
                    changes[folds] += smoother.weights @ (new - previous) ** 2
        squares = np.einsum("ij,ij->j", c[rank:], equations.gram[rank:, rank:] @ c[rank:])
        squares -= self.weights * np.einsum("ij,ij->j", self.z[rank:], c[rank:]) ** 2
        return is_sweep_converged(changes / (equations.problem.weights.sum() - self.weights), squares, control)

    def solve(self, control: IrlsControl, run: RunContext) -> SolvedFolds:
        """Run local scoring. A fold that does not converge is omitted from the result, and so is refitted."""
        problem, count = self.equations.problem, len(self.rows)
        deviances: Floats = np.zeros(count)
        is_scoring, is_unconverged = np.ones(count, bool), np.zeros(count, bool)
        for _ in range(problem.control.maxit):
            is_active = is_scoring.copy()
            for sweep in range(control.maxit):
                is_active &= ~self._sweep(is_active, sweep > 0, control)
                if not is_active.any():
                    break
            is_unconverged[is_scoring] = is_active[is_scoring]
            previous, deviances = deviances, self._compute_deviances()
            is_scoring &= np.abs(previous - deviances) >= compute_convergence_threshold(previous, problem.control)
            if not is_scoring.any():
                break
        means, residual_df = self._predict_all_rows()
        solved = np.flatnonzero(~is_scoring & (residual_df > 0) & (deviances > 0))
        rows, dispersions = self.rows[solved], deviances[solved] / residual_df[solved]
        costs = None
        if run.adjust:
            every_row = np.broadcast_to(dispersions[:, None], (len(rows), len(problem.y)))
            pairs = zip(solved, every_row, strict=True)
            models = (Predictions(means[fold], family=problem.family, dispersion=scale) for fold, scale in pairs)
            with fork_rng_state():
                costs = np.array(list(map(run.scorer, models)))
        predictions = Predictions(means[solved, rows], family=problem.family, dispersion=dispersions)
        warnings = {row: [BACKFITTING_UNCONVERGED] for row in rows[is_unconverged[solved]].tolist()}
        return SolvedFolds("backfitting at once", rows, rows, predictions, costs, warnings)

    def _predict_all_rows(self) -> tuple[Floats, Floats]:
        """Return a row of predictions for each fold, and its residual df. As in R, each term is smoothed once more."""
        equations, predicted = self.equations, self.coefficients.copy()
        residual_df = np.count_nonzero(equations.problem.weights) - (self.weights > 0) - float(equations.rank)
        for block, group, smoother_groups in zip(equations.blocks, equations.groups, self.smoother_groups, strict=True):
            sums = self._compute_residual_sums(block)
            for folds, (kept, smoother, df) in smoother_groups:
                cells = kept[:, None], folds
                partial_sums = sums[cells] + smoother.weights[:, None] * self.coefficients[block][cells]
                predicted[block, folds] = smoother.predict(partial_sums, group.points)
                residual_df[folds] -= df
        return predicted.T @ equations.z.T + equations.baseline, residual_df
