"""The common representation of fits from `glm`, `lm`, `glm_nb` and statsmodels."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.families import Family
from pyboot_cv.formula.design import Design, Variable
from pyboot_cv.formula.frame import ModelFrame
from pyboot_cv.formula.weights import compute_prior_weights, get_numeric_column, make_value_error
from pyboot_cv.linalg.gram import compute_scores
from pyboot_cv.linalg.model_matrix import split_rows
from pyboot_cv.models.glm.solvers.problem import AnyProblem, AnySolution, GlmProblem
from pyboot_cv.models.glm.solvers.theta import solve_glm
from pyboot_cv.models.glm.specification import Specification
from pyboot_cv.protocols.rows import RowSelection
from pyboot_cv.rcompat.printing import format_number
from pyboot_cv.rcompat.vectors import is_all_true, to_vector
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_truncated_list, format_value

# The digits of theta that R keeps in the call of a glm.nb fit, and so starts from when it fits again.
_THETA_DIGITS = 10


@dataclass(eq=False)
class Model:
    """A problem for the solver, with the design that rebuilds its columns and the names that describe it.

    ``event`` describes the outcome that a binary response codes as 1. With ``is_linear``, the model is reported as R
    reports ``lm``. A model from an R formula has a ``frame`` and a ``specification``, and any other has ``row_labels``.
    ``fixed_variables`` holds the response and the weights, which are computed once from the full data.
    """

    problem: AnyProblem
    design: Design
    formula: str
    response: str
    row_labels: pd.Index | None
    event: str | None = None
    is_linear: bool = False
    frame: ModelFrame | None = None
    fixed_variables: tuple[Variable, ...] = ()
    specification: Specification | None = None

    @property
    def index(self) -> pd.Index:
        """The labels of the fitted rows. A frame computes them lazily."""
        return self.frame.index if self.frame else self.row_labels

    @property
    def full_formula(self) -> str:
        """R's ``formula(fit)``, with a ``.`` written out."""
        return self.specification.full_formula if self.specification else self.formula

    @property
    def y(self) -> Floats:
        """The response, on which predictions are scored."""
        return self.problem.y

    @property
    def reported_y(self) -> Floats:
        """The response as R's ``fit$y`` and residuals have it: a binomial outcome of weight 0 counts as 0."""
        problem = self.problem
        return (
            np.where(problem.weights == 0, 0, self.y) if problem.family.is_binary and problem.trials is None else self.y
        )

    @cached_property
    def solution(self) -> AnySolution:
        """The fit to all rows."""
        try:
            return solve_glm(self.problem)
        except MemoryError:
            raise self.design.make_memory_error() from None

    @cached_property
    def column_dependencies(self) -> tuple[Floats, Floats]:
        """A null vector of the model matrix for each aliased column, and each such column's largest absolute value."""
        x, solution = self.problem.x, self.solution
        columns = np.arange(x.shape[1])
        null_vectors = np.equal.outer(columns, np.delete(columns, solution.qr.kept_columns)).astype(float)
        chunks = split_rows(x, null_vectors.shape[1])
        max_values = np.max([np.abs(chunk @ null_vectors).max(axis=0) for _, chunk in chunks], axis=0)
        # The second projection refines the first.
        for _ in range(2):
            scores = compute_scores(x, solution.working_weights, null_vectors)
            null_vectors -= solution.qr.solve_normal_equations(scores)
        return null_vectors, max_values

    def expand_factors(self) -> Model:
        """Return the same model with an array as its model matrix."""
        if isinstance(self.problem.x, np.ndarray):
            return self
        try:
            return replace(self, problem=replace(self.problem, x=np.asarray(self.problem.x)))
        except MemoryError:
            raise self.design.make_memory_error() from None

    def get_refit_specification(self) -> Specification:
        """Return the specification as R's call records it. For ``glm.nb`` it includes the starting theta."""
        assert self.specification is not None
        if not self.solution.theta:
            return self.specification
        family = self._get_starting_family()
        estimate = {"init.theta": format_number(family.theta, _THETA_DIGITS), "link": family.link.name}
        return replace(
            self.specification, family=family, call_arguments={**self.specification.call_arguments, **estimate}
        )

    def get_fold_problem(self) -> AnyProblem:
        """Return the problem that R's ``cv.glm`` refits in each fold."""
        family = self._get_starting_family()
        return self.problem if family is self.problem.family else replace(self.problem, family=family)

    def _get_starting_family(self) -> Family:
        if not self.problem.free_theta or not self.solution.theta:
            return self.problem.family
        return self.solution.family.with_theta(float(f"{self.solution.theta.estimate:.{_THETA_DIGITS}g}"))


def build_model(specification: Specification, *, compact: bool = False) -> Model:
    """Build the model of ``specification``. It is solved when its ``solution`` is first read.

    With ``compact``, large factors are stored as codes. Otherwise the model matrix is an array.
    """
    frame, family = specification.build_frame(), specification.family
    design, name = frame.design, frame.response.name
    y, trials, event = family.encode_response(name, frame.response.value)
    weights = compute_prior_weights(frame, trials)
    check_response(name, y, weights, family, frame)
    problem = GlmProblem(
        design.compact_matrix if compact else design.matrix,
        y,
        weights,
        sum(map(get_numeric_column, frame.offsets), np.zeros(design.n)),
        family,
        specification.control,
        None if specification.start is None else _validate_start(specification.start, design),
        free_theta=specification.function == "glm.nb",
        trials=trials,
    )
    return Model(
        problem,
        design,
        frame.formula.text,
        name,
        row_labels=None,
        event=event,
        is_linear=specification.function == "lm",
        frame=frame,
        fixed_variables=(frame.response, frame.weights) if frame.weights else (frame.response,),
        specification=replace(
            specification, names=frame.scope.external_values, used_columns=frame.scope.data_column_names
        ),
    )


def _validate_start(start: ArrayLike, design: Design) -> Floats:
    values, names = to_vector(start, "start").as_numbers("start"), design.column_names
    if values.shape != (len(names),) or not np.isfinite(values).all():
        raise PybootError(
            f"start must hold {len(names)} finite numbers, for {format_truncated_list(names)}, "
            f"but it is {format_value(start)}."
        )
    return values


def check_response(name: str, y: Floats, weights: Floats, family: Family, rows: ModelFrame | RowSelection) -> None:
    """Raise if ``y`` is invalid for the family. As in R, a binomial row of weight 0 may have any value."""
    is_valid = family.is_valid_response(y) | (weights == 0) if family.is_binary else family.is_valid_response(y)
    if not is_all_true(is_valid):
        raise make_value_error(name, f"{family.response_rule} for the {family.name} family", ~is_valid, y, rows.index)
