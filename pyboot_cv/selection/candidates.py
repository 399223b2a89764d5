"""Evaluation of the models that differ from a fit by one term, all from one shared model matrix."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pyboot_cv.formula.frame import ModelFrame
from pyboot_cv.formula.syntax import Node
from pyboot_cv.formula.terms import Formula
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.models.glm.specification import Specification
from pyboot_cv.selection.scopes import TermLabels, get_full_formula, get_term_labels, rewrite_formula
from pyboot_cv.selection.shared_design import SharedDesign
from pyboot_cv.selection.submodels import emit_fit_warnings, fit_submodels
from pyboot_cv.utils.arrays import EPS, Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_count

# A residual norm below this fraction of the response's norm is rounding error, so the fit is exact.
PERFECT_FIT_RTOL = 1e3 * EPS


@dataclass(frozen=True, eq=False)
class CandidateFit:
    """A model visited by a search. ``aic`` is R's ``extractAIC``.

    For least squares, ``model`` is solved on the shared R factor, so it has no per-row results.
    """

    formula: Formula
    model: Model
    rank: int
    deviance: float
    aic: float

    @cached_property
    def terms(self) -> TermLabels:
        """The terms of ``formula``, with their labels."""
        return get_term_labels(self.formula)


class TermChanges(NamedTuple):
    """The columns of a ``drop1`` or ``add1`` table, whose first row is the current model.

    ``scaled_deviance`` is minus twice the log-likelihood, up to a constant.
    """

    df: Floats
    deviance: Floats
    scaled_deviance: Floats
    aic: Floats
    is_addition: bool


class CandidateEvaluator:
    """Fits the candidates of a search from ``model``, on its rows. ``k`` is the AIC penalty per coefficient."""

    def __init__(self, model: Model, specification: Specification, frame: ModelFrame, k: float) -> None:
        self.model, self.specification, self._frame, self._k = model, specification, frame, k

    @classmethod
    def from_model(
        cls, model: Model, scope_variables: Iterable[Node], k: float, env: Mapping[str, Any] | None
    ) -> CandidateEvaluator:
        """Build an evaluator whose model frame also holds ``scope_variables``."""
        specification, frame = model.specification, model.frame
        assert specification is not None and frame is not None
        frame_variables = {node.text for node in frame.formula.variables}
        if new_variables := [f"({node.text})" for node in scope_variables if node.text not in frame_variables]:
            specification = specification.update(f". ~ . + {' + '.join(new_variables)}", env)
            frame = specification.build_frame()
        evaluator = cls(model, specification, frame, k)
        evaluator._check_same_rows(frame, "With all the terms of the scope")
        return evaluator

    @cached_property
    def _shared_design(self) -> SharedDesign:
        return SharedDesign(self.model, self._frame.design.variables)

    @cached_property
    def observation_count(self) -> int:
        """The number of rows of positive weight."""
        return statistics.count_observations(self.model)

    @cached_property
    def initial_fit(self) -> CandidateFit:
        """The model that the search starts from."""
        assert self.model.specification is not None
        return self._build_candidate_fit(get_full_formula(self.model.specification), self.model)

    def fit_terms(self, current: CandidateFit, terms: TermLabels) -> CandidateFit:
        """Fit the model with ``terms``, as ``update`` would from ``current``. Theta is estimated again."""
        formula = rewrite_formula(current.formula, terms, self._frame.formula.variables)
        if self._frame.incomplete_count:
            frame = replace(self.specification, formula=formula.text).build_frame()
            self._check_same_rows(frame, f"With {formula.text}")
        columns = self._shared_design.concatenate_columns(self._shared_design.get_term_columns(terms).values())
        problem = self._shared_design.problem
        family = current.model.get_refit_specification().family
        model = replace(self.model, problem=replace(problem, x=problem.x[:, columns], family=family))
        emit_fit_warnings(model.solution)
        return self._build_candidate_fit(formula, model)

    def evaluate_drops(self, current: CandidateFit, terms: TermLabels) -> TermChanges:
        """Evaluate ``current`` without one of ``terms`` at a time. As in R, the remaining terms keep their coding."""
        columns = self._shared_design.get_term_columns(current.terms)
        kept = [[indices for other, indices in columns.items() if other != term] for term in terms]
        return self._evaluate_candidates(current, kept, is_addition=False)

    def evaluate_additions(self, current: CandidateFit, terms: TermLabels) -> TermChanges:
        """Evaluate ``current`` plus one of ``terms`` at a time, coded as the resulting formula would be."""
        columns = [self._shared_design.get_term_columns([*current.terms, term]).values() for term in terms]
        return self._evaluate_candidates(current, columns, is_addition=True)

    def _evaluate_candidates(
        self, current: CandidateFit, term_columns: Sequence[Iterable[Ints]], is_addition: bool
    ) -> TermChanges:
        candidates = [self._shared_design.concatenate_columns(columns) for columns in term_columns]
        problem, solution = self._shared_design.problem, current.model.solution
        # R's candidates see a two-column response only as proportions and weights.
        submodels = fit_submodels(replace(problem, family=solution.family, trials=None), solution.eta, candidates)
        ranks, deviances = np.append(current.rank, submodels.ranks), np.append(current.deviance, submodels.deviances)
        # Nested models of equal rank are identical, so their deviances differ only by rounding.
        deviances[ranks == current.rank] = current.deviance
        deviances = self._zero_small_deviances(deviances)
        if self._is_gaussian:
            scaled, constant = self._compute_profile_deviance(deviances), self._aic_constant
        else:
            # As in R, the dispersion is fixed, so where it is estimated the candidates' AICs are approximate.
            scaled = deviances / statistics.compute_dispersion(current.model)
            constant = current.aic - scaled[0] - self._k * current.rank
        aic = scaled + self._k * ranks + constant
        df = np.append(np.nan, abs(submodels.ranks - current.rank))
        return TermChanges(df, deviances, scaled, aic, is_addition)

    def _build_candidate_fit(self, formula: Formula, model: Model) -> CandidateFit:
        rank, deviance = model.solution.rank, float(self._zero_small_deviances(model.solution.deviance))
        if self._is_gaussian:
            aic = float(self._compute_profile_deviance(deviance)) + self._aic_constant
        else:
            # R counts a dispersion here, at 2 whatever k is, but does not count theta.
            aic = 2 * (model.problem.family.density_has_dispersion - statistics.compute_log_likelihood(model))
        return CandidateFit(formula, model, rank, deviance, aic + self._k * rank)

    @cached_property
    def _is_gaussian(self) -> bool:
        """Whether the likelihood, at its best dispersion, depends on the fit only through the deviance."""
        family = self.model.problem.family
        return family.has_density and family.variance_power == 0

    @np.errstate(divide="ignore")
    def _compute_profile_deviance(self, deviances: Any) -> Any:
        return self.observation_count * np.log(deviances / self.observation_count)

    @cached_property
    def _aic_constant(self) -> float:
        """The constant that ``extractAIC`` adds for a Gaussian glm and omits for lm."""
        if self.model.is_linear or not self._is_gaussian:
            return 0.0
        weights = self.model.problem.weights
        return self.observation_count * (math.log(2 * math.pi) + 1) + 2 - float(np.log(weights[weights > 0]).sum())

    @cached_property
    def _zero_deviance_tolerance(self) -> float:
        problem = self.model.problem
        return PERFECT_FIT_RTOL**2 * float(problem.weights @ problem.y**2) if self._is_gaussian else 0.0

    def _zero_small_deviances(self, deviances: Any) -> Any:
        return deviances * (deviances > self._zero_deviance_tolerance)

    def _check_same_rows(self, frame: ModelFrame, condition: str) -> None:
        row_count = self.model.design.n
        if frame.design.n != row_count:
            scope = self._frame.scope
            names = [name for name in scope.data_column_names if scope.row_variables[name].missing.any()]
            fix = f": data.dropna(subset={names})" if names else ""
            raise PybootError(
                f"{condition}, missing values leave {format_count(frame.design.n, 'row')}, but the fit has "
                f"{row_count:,}. Models of different rows cannot be compared. Drop the incomplete rows before "
                f"fitting{fix}."
            )
