"""The input and output types of the solvers."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple, Self

from pyboot_cv.families import Family
from pyboot_cv.linalg.least_squares import Factorization
from pyboot_cv.linalg.model_matrix import Matrix, take_rows
from pyboot_cv.linalg.qr import QrFactorization
from pyboot_cv.utils.arrays import Floats, Ints

_LM_RANK_TOLERANCE = 1e-7


@dataclass(frozen=True)
class IrlsControl:
    """R's ``glm.control``: the iteration limit, and the relative change in deviance that counts as convergence."""

    maxit: int = 25
    epsilon: float = 1e-8

    @property
    def rank_tolerance(self) -> float:
        """The relative residual below which a column is aliased, as R derives it: 1e-11 by default."""
        return min(_LM_RANK_TOLERANCE, self.epsilon / 1000)


# Least squares does not iterate, so epsilon only sets the rank tolerance, and this one gives lm's.
LM_CONTROL = IrlsControl(epsilon=1000 * _LM_RANK_TOLERANCE)


class FitWarning(Enum):
    """A problem in a fit that still has a result. Each value follows 'The fit' or 'Fold 3' in a warning."""

    UNCONVERGED = "did not converge within maxit iterations, so the last one is used, as in R"
    DIVERGED = "diverged or failed in R's iteration, so step halving found the fit instead, and R's result differs"
    BOUNDARY = "had to halve a step to stay within the family's range"
    THETA = "reached the iteration limit for theta, which happens when the counts are not overdispersed"
    RANK_LOSS = "lost a column to collinearity and, as in R, predicted with zero for it"


@dataclass(eq=False)
class GlmProblem[X: Matrix = Floats]:
    """A model to fit.

    ``start`` is R's starting coefficients. With ``free_theta``, a negative binomial's theta is estimated too.
    ``trials`` are a two-column response's totals, which ``weights`` already include.
    """

    x: X
    y: Floats
    weights: Floats
    offset: Floats
    family: Family
    control: IrlsControl = field(default_factory=IrlsControl)
    start: Floats | None = None
    free_theta: bool = False
    trials: Floats | None = None

    def select_rows(self, rows: Ints) -> Self:
        """Return the problem on the rows at these indices, which may repeat."""
        return replace(
            self,
            x=take_rows(self.x, rows),
            y=self.y.take(rows),
            weights=self.weights.take(rows),
            offset=self.offset.take(rows),
            trials=None if self.trials is None else self.trials.take(rows),
        )

    def compute_starting_eta(self) -> Floats:
        """Return the linear predictor from which R's iteration starts."""
        if self.start is not None:
            return self.x @ self.start + self.offset
        trial_counts = self.weights if self.trials is None else self.trials
        return self.family.link.link(self.family.compute_starting_means(self.y, trial_counts))


class ThetaEstimate(NamedTuple):
    """An estimated theta and its standard error."""

    estimate: float
    standard_error: float


@dataclass(eq=False)
class GlmSolution[F: Factorization = QrFactorization]:
    """A fitted model. ``qr``, the factorization, and ``working_weights`` are those of the last iteration, as in R."""

    family: Family
    coefficients: Floats
    qr: F
    working_weights: Floats
    eta: Floats
    mu: Floats
    deviance: float
    iteration_count: int
    fit_warnings: frozenset[FitWarning] = frozenset()
    theta: ThetaEstimate | None = None

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""
        return len(self.qr.kept_columns)


# For code that takes either kind of model matrix. Without a type argument, the classes mean an array and its QR.
type AnyProblem = GlmProblem[Any]
type AnySolution = GlmSolution[Any]
