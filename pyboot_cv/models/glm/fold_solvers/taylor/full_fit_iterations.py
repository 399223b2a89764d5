"""The full fit's IRLS iterations, and the factor by which each amplifies an error in a nearby fold.

With s a row's score, w its working weight and Delta the change in its linear predictor over the step, the derivative
of the next iterate with respect to the current one is

    G = inverse(H) sum(psi z z'),    psi = s' + w - w' Delta.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyboot_cv.models.glm.fold_solvers.basis import Basis, RowIndexer, compute_column_norms, invert_cholesky_factor
from pyboot_cv.models.glm.fold_solvers.monomials import compute_gram, evaluate_in_blocks
from pyboot_cv.models.glm.fold_solvers.taylor.series import ChebyshevNodes, TaylorExpansion, TrustRegion
from pyboot_cv.models.glm.solvers.irls import compute_convergence_threshold
from pyboot_cv.utils.arrays import Floats, Ints, Mask, make_chunk_slices

# Derivatives over a row's radius are read from an interpolating polynomial of this degree.
_DEGREE = 4
_POWERS = np.arange(1.0, _DEGREE + 1)[:, None]


@dataclass(frozen=True, eq=False)
class IrlsIteration:
    """One IRLS iteration of the full fit.

    Attributes
    ----------
    eta, next_eta : ndarray of shape (n,)
        The linear predictor before and after the step.
    scores, weights : ndarray of shape (n,)
        The scores and the working weights at ``eta``. The weights give the information H.
    root, whitener : ndarray of shape (p, p)
        Maps to the coordinates in which H is the identity: ``root`` for a delta, and ``whitener`` for z or a score.
    target : ndarray of shape (p,)
        The iterate after the step, as a delta from the coefficients of ``basis``.
    deviance, deviance_decrease : float
        The deviance after the step, and its decrease over the step.
    max_row_deviance : float
        The maximum deviance of one row at either end of the step.
    flat_rows : ndarray of int
        The rows whose deviance may be flat at either end of the step, although their score is not 0.
    """

    basis: Basis
    eta: Floats
    scores: Floats
    weights: Floats
    root: Floats
    whitener: Floats
    target: Floats
    next_eta: Floats
    deviance: float
    deviance_decrease: float
    max_row_deviance: float
    flat_rows: Ints

    @property
    def convergence_threshold(self) -> float:
        """The absolute deviance decrease below which R stops."""
        return compute_convergence_threshold(self.deviance, self.basis.control)

    @property
    def convergence_margin(self) -> float:
        """The change in the deviance decrease that would reverse the convergence test."""
        return abs(abs(self.deviance_decrease) - self.convergence_threshold)

    @cached_property
    def max_eta_step(self) -> float:
        """The maximum absolute value of Delta."""
        return float(
            np.max([np.abs(self.next_eta[rows] - self.eta[rows]).max() for rows in make_chunk_slices(len(self.eta))])
        )

    @cached_property
    def canonical_weight_derivatives(self) -> Floats:
        """Each row's w' in a logistic or log-linear model, which is w times the derivative of the variance."""
        family = self.basis.family

        def compute_block(rows: slice) -> Floats:
            mu = family.link.inverse(self.eta[rows])
            # These variances are at most quadratic, so a central difference of any width is exact.
            return self.weights[rows] * (family.variance(mu + 0.5) - family.variance(mu - 0.5))

        return evaluate_in_blocks(compute_block, len(self.eta), 8)

    @cached_property
    def canonical_derivative(self) -> Floats:
        """The whitened G of a logistic or log-linear model, in which psi is -w' Delta."""
        return self.compute_whitened_grams((self.canonical_weight_derivatives * (self.eta - self.next_eta))[None])[0]

    @cached_property
    def step(self) -> Floats:
        """The whitened change in the coefficients."""
        return self.whitener @ (self.basis.z @ self.scores)

    @cached_property
    def row_norms(self) -> Floats:
        """The maximum change in each row's linear predictor from an error of norm 1."""
        return compute_column_norms(self.basis.z, self.whitener)

    @cached_property
    def flat_gradient_bound(self) -> float:
        """A bound on the difference that ``flat_rows`` make between the deviance's gradient and -2 times the score."""
        rows = self.flat_rows
        return float(2 * np.abs(self.scores[rows]) @ compute_column_norms(self.basis.z[:, rows], self.whitener))

    def compute_row_terms(self, rows: RowIndexer, eta: Floats, theta: Floats | None = None) -> tuple[Floats, Floats]:
        """Return ``phi = s - w * Delta`` and w, for ``rows`` at ``eta``."""
        scores, weights = self.basis.compute_working_values(rows, eta, theta)
        scores -= weights * (self.next_eta[rows] - self.eta[rows])
        return scores, weights

    def build_expansion(self, trust_region: TrustRegion, nodes: ChebyshevNodes | None) -> TaylorExpansion:
        """Return the expansion whose components are phi at each node, and then w at each node."""
        return TaylorExpansion(
            self.basis, lambda *arguments: np.array(self.compute_row_terms(*arguments)), self.eta, trust_region, nodes
        )

    def compute_norm_ratio(self, other: IrlsIteration) -> float:
        """Return the maximum ratio of a vector's norm in this iteration to its norm in ``other``."""
        return 1 if other is self else float(np.linalg.norm(self.root @ other.whitener.T, 2))

    def compute_whitened_grams(self, weights: Floats) -> Floats:
        """Return the whitened ``z diag(w) z'`` for each w in ``weights``."""
        return self.whitener @ self.basis.monomials.compute_grams(self.basis.z, weights) @ self.whitener.T


def compute_spectral_norms(matrices: Floats) -> list[float]:
    """Return the largest singular value of each matrix, or NaN if it is not finite."""
    squares = np.nan_to_num(matrices @ matrices.transpose(0, 2, 1), nan=0, posinf=0, neginf=0)
    return np.where(np.isfinite(matrices).all(axis=(1, 2)), np.linalg.eigvalsh(squares)[:, -1] ** 0.5, np.nan).tolist()


def generate_irls_iterations(basis: Basis, eta: Floats) -> Iterator[IrlsIteration]:
    """Yield IRLS iterations on all rows from ``eta``, until H is singular or the deviance is not finite."""
    previous_deviance, previous_max, was_flat = _compute_deviance(basis, eta)
    while True:
        scores, weights, right_side = np.empty(len(eta)), np.empty(len(eta)), np.zeros(len(basis.z))
        for rows in make_chunk_slices(len(eta)):
            scores[rows], weights[rows] = basis.compute_working_values(rows, eta[rows])
            right_side += basis.z[:, rows] @ (scores[rows] + weights[rows] * (eta[rows] - basis.eta[rows]))
        information = basis.starting_information if eta is basis.starting_eta else compute_gram(basis.z, weights)
        try:
            lower = np.linalg.cholesky(information)
        except np.linalg.LinAlgError:
            return
        whitener = invert_cholesky_factor(lower)
        target = whitener.T @ (whitener @ right_side)
        next_eta = basis.eta + target @ basis.z
        deviance, max_deviance, is_flat = _compute_deviance(basis, next_eta)
        if not np.isfinite(deviance):
            return
        decrease, flat_rows = previous_deviance - deviance, np.flatnonzero(was_flat | is_flat)
        yield IrlsIteration(
            basis,
            eta,
            scores,
            weights,
            lower.T,
            whitener,
            target,
            next_eta,
            deviance,
            decrease,
            max(previous_max, max_deviance),
            flat_rows,
        )
        eta, previous_deviance, previous_max, was_flat = next_eta, deviance, max_deviance, is_flat


def _compute_deviance(basis: Basis, eta: Floats) -> tuple[float, float, Mask]:
    """Return the deviance at ``eta``, its maximum in one row, and a mask of the rows in which it may be flat."""
    family, deviance, max_deviance, is_flat = basis.family, 0.0, 0.0, np.empty(len(eta), bool)
    for rows in make_chunk_slices(len(eta)):
        y, mu = basis.y[rows], family.link.inverse(eta[rows])
        deviances = basis.weights[rows] * family.unit_deviance(y, mu)
        deviance, max_deviance = deviance + float(deviances.sum()), max(max_deviance, float(deviances.max()))
        is_flat[rows] = family.find_flat_deviance_rows(y, mu)
    return deviance, max_deviance, is_flat


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """How an iteration's result depends on its starting point, within the trust region.

    Attributes
    ----------
    psi : ndarray of shape (n,)
        Each row's weight in G.
    derivative : ndarray of shape (p, p)
        G, whitened.
    gain : float
        The spectral norm of G.
    weight_drift, gain_drift : float
        K and L: bounds on the change in H and in G over the trust region.
    carried_gain : float
        The gain for an error that is measured in the previous iteration's norm.
    norm_ratio : float
        The maximum ratio of this iteration's norm to the previous one's.
    error_to_region_ratio, region_to_error_ratio : float
        The maximum ratio of the trust region's norm to this iteration's, and the converse.
    """

    psi: Floats
    derivative: Floats
    gain: float
    weight_drift: float
    gain_drift: float
    carried_gain: float
    norm_ratio: float
    error_to_region_ratio: float
    region_to_error_ratio: float


def compute_sensitivity(
    iteration: IrlsIteration, previous: IrlsIteration, trust_region: TrustRegion, nodes: ChebyshevNodes | None = None
) -> Sensitivity:
    """Return the sensitivity of ``iteration``, whose inherited errors are measured in the norm of ``previous``."""
    expansion = iteration.build_expansion(trust_region, nodes)

    def compute_row_weights(rows: slice) -> Floats:
        """Return psi = phi' + w at the center, and bounds on the change in w and in psi over the radius and nodes."""
        phi, weights = np.split(expansion.fit_polynomials(rows, _DEGREE), 2)
        psi = phi[:, 1:] * (_POWERS / trust_region.row_radii[rows]) + weights[:, :-1]
        center = psi[:, 0].mean(axis=0)
        psi[:, 0] -= center
        weight_drifts = np.abs(weights[:, 0] - iteration.weights[rows]) + _POWERS[:, 0] @ np.abs(weights[:, 1:])
        return np.array([center, weight_drifts.max(axis=0), np.abs(psi).sum(axis=1).max(axis=0)])

    row_weights = evaluate_in_blocks(compute_row_weights, len(iteration.eta), 8 * _DEGREE)
    derivative, *drifts = iteration.compute_whitened_grams(row_weights)
    from_previous = iteration.root @ previous.whitener.T
    to_region = trust_region.root @ iteration.whitener.T
    matrices = [derivative, *drifts, derivative @ from_previous, from_previous, to_region, np.linalg.inv(to_region)]
    return Sensitivity(row_weights[0].copy(), derivative, *compute_spectral_norms(np.array(matrices)))
