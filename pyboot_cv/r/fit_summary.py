"""Summarize a fit in enough detail to explain how two fits differ, without storing any row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.rcompat.vectors import Vector, to_vector
from pyboot_cv.utils.arrays import Floats

# Families and links are identified by their values at this mean, which is valid and distinct for all of them.
PROBE_MEAN = 0.3
# Projections are of order 1, so two that differ by less than this are the same sum in another order.
_PROJECTION_ATOL = 1e-12


@dataclass(frozen=True)
class ColumnDigest:
    """A column's mean, standard deviation, and order-sensitive ``projections`` on two fixed random directions."""

    mean: float
    sd: float
    projections: tuple[float, float]

    def compute_complement(self) -> ColumnDigest:
        """Return the digest of one minus the column."""
        return ColumnDigest(1 - self.mean, self.sd, (-self.projections[0], -self.projections[1]))


def compute_digest_distances(
    first: Sequence[ColumnDigest], second: Sequence[ColumnDigest], ordered: bool = True
) -> Floats:
    """Approximate the relative difference of each pair of columns. Unless ``ordered``, ignore the row order."""
    sides = ([(item.mean, item.sd, *item.projections) for item in side] for side in (first, second))
    left, right = (np.reshape(side, (-1, 4)) for side in sides)
    distances = np.abs(left[:, None] - right)[:, :, : None if ordered else 2].max(axis=2)
    scales = np.maximum.outer(np.abs(left[:, 0]) + left[:, 1], np.abs(right[:, 0]) + right[:, 1])
    return distances / np.where(scales > 0, scales, 1)


def _make_projection_directions(n: int) -> Floats:
    # Records depend on these numbers. numpy promises that RandomState's never change, unlike Generator's.
    return (2 * np.random.RandomState(0).random_sample((n, 2)) - 1) / math.sqrt(n)


def compute_digests(columns: Floats) -> list[ColumnDigest]:
    """Return the digest of each column of the matrix ``columns``."""
    means = columns.mean(axis=0)
    projections = (columns - means).T @ _make_projection_directions(len(columns))
    sds, pairs = columns.std(axis=0).tolist(), map(tuple, projections.tolist())
    return list(map(ColumnDigest, means.tolist(), sds, pairs, strict=True))


def compute_digest(column: Floats) -> ColumnDigest:
    """Return the digest of ``column``."""
    return compute_digests(column[:, None])[0]


@dataclass(frozen=True)
class PredictorSummary:
    """A variable of the formula, computed from the columns ``sources``. A numeric one has no ``levels``.

    ``reference`` is the level without a dummy column, if the factor has treatment contrasts.
    """

    name: str
    sources: tuple[str, ...]
    levels: tuple[str, ...]
    ordered: bool
    reference: str | None
    values: ColumnDigest


@dataclass(frozen=True)
class CoefficientSummary:
    """A coefficient and the digest of its ``column``. The ``estimate`` of an aliased column is NaN."""

    name: str
    estimate: float
    std_error: float
    column: ColumnDigest


@dataclass(frozen=True)
class FamilySummary:
    """A family and its link, with their functions' values at `PROBE_MEAN`."""

    family: str
    link: str
    estimates_theta: bool
    variance_at_probe: float
    link_at_probe: float


@dataclass(frozen=True)
class FitSummary:
    """The summary of a fit. ``y`` is digested with 0 in rows of weight 0, where R discards a binomial response."""

    formula: str
    rows: int
    distribution: FamilySummary
    response: str
    y: ColumnDigest
    weights: ColumnDigest
    offset: ColumnDigest
    predictors: tuple[PredictorSummary, ...]
    coefficients: tuple[CoefficientSummary, ...]
    deviance: float
    fitted: ColumnDigest


def _summarize_predictor(name: str, sources: Sequence[str], value: Vector, x: Floats) -> PredictorSummary:
    if not value.has_levels:
        first_column = value.values.reshape(len(value), -1)[:, 0]
        return PredictorSummary(name, tuple(sources), (), False, None, compute_digest(first_column))
    value = value.drop_unused_levels()
    # A level has a dummy if some column's projection is that of the level's rows.
    direction = _make_projection_directions(len(x))[:, 0]
    level_projections = np.bincount(value.codes, direction)
    has_dummy = np.isclose(level_projections[:, None], direction @ x, 0, _PROJECTION_ATOL).any(axis=1)
    reference = value.labels[np.argmin(has_dummy)] if (~has_dummy).sum() == 1 else None
    # Each level is identified by its first row, so the digest is independent of the levels' names and order.
    first_rows = np.unique(value.codes, return_index=True)[1]
    grouping = compute_digest(np.argsort(np.argsort(first_rows))[value.codes] * 1.0)
    return PredictorSummary(name, tuple(sources), value.labels, value.kind == "ordered", reference, grouping)


def _summarize_coefficients(
    names: Sequence[str], estimates: Floats, errors: Floats, x: Floats
) -> tuple[CoefficientSummary, ...]:
    return tuple(map(CoefficientSummary, names, estimates.tolist(), errors.tolist(), compute_digests(x), strict=True))


def summarize_model(model: Model, names: Sequence[str]) -> FitSummary:
    """Summarize ``model``, whose design columns have the given ``names``."""
    problem, solution = model.problem, model.solution
    family, probe = problem.family, np.array([PROBE_MEAN])
    errors = np.sqrt(np.diag(statistics.compute_covariance(model, statistics.compute_dispersion(model))))
    variance, link_value = float(np.ravel(family.variance(probe))[0]), float(family.link.link(probe)[0])
    return FitSummary(
        formula=model.formula,
        rows=len(model.y),
        distribution=FamilySummary(family.name, family.link.name, problem.free_theta, variance, link_value),
        response=model.response,
        y=compute_digest(model.y * (problem.weights > 0)),
        weights=compute_digest(problem.weights),
        offset=compute_digest(problem.offset),
        predictors=tuple(_summarize_predictor(item.name, (), item.value, problem.x) for item in model.design.variables),
        coefficients=_summarize_coefficients(names, statistics.get_estimates(model), errors, np.asarray(problem.x)),
        deviance=solution.deviance,
        fitted=compute_digest(solution.mu),
    )


def summarize_r_fit(parts: Mapping[str, Any]) -> FitSummary:
    """Summarize an R fit from the ``parts`` that run_user_code.R returns."""
    x, y = parts["x"], np.ravel(parts["y"]) * 1.0
    weights = np.ones(len(y)) if parts["weights"] is None else np.ravel(parts["weights"]) * 1.0
    offset = np.zeros(len(y)) if parts["offset"] is None else np.ravel(parts["offset"]) * 1.0
    predictors = [
        _summarize_predictor(item["name"].item(), item["sources"].tolist(), to_vector(item["value"], "A variable"), x)
        for item in parts["variables"]
    ]
    family_keys = ("family", "link", "free_theta", "variance_at_probe", "link_at_probe")
    return FitSummary(
        formula=parts["formula"].item(),
        rows=len(y),
        distribution=FamilySummary(*(parts[name].item() for name in family_keys)),
        response=parts["response"].item(),
        y=compute_digest(y * (weights > 0)),
        weights=compute_digest(weights),
        offset=compute_digest(offset),
        predictors=tuple(predictors),
        coefficients=_summarize_coefficients(parts["names"].tolist(), parts["coefficients"], parts["errors"], x),
        deviance=parts["deviance"].item(),
        fitted=compute_digest(parts["fitted"]),
    )
