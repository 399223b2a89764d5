"""Comparison of the fold solvers with the refit, which is their oracle."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyboot_cv as pcv
from pyboot_cv import costs
from pyboot_cv.models.glm.task import GlmTask


def get_method_fractions(result):
    """Return the fraction of the folds that each method solved."""
    counts = re.findall(r"([a-z][a-z ]*?) \(([\d,]+) folds?\)", result.method) or [(result.method, str(result.K))]
    return {method: int(count.replace(",", "")) / result.K for method, count in counts}


def compare_with_refit(data, fit, K=None, cost=costs.mse, atol=None):
    """Assert that both deltas and all predictions match the refit's, and return `get_method_fractions`."""
    actual = pcv.cv_glm(data, fit, K, cost, seed=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GlmTask, "fold_solvers", ())
        expected = pcv.cv_glm(data, fit, K, cost, seed=1)
    assert get_method_fractions(expected) == {"refit": 1}
    assert_allclose(actual.delta, expected.delta, rtol=1e-8)
    atol = atol or 1e-12 * np.abs(expected.predictions).mean()
    assert_allclose(actual.predictions, expected.predictions, rtol=1e-8, atol=atol)
    if fit.family.has_density:
        assert actual.score(costs.log_score) == pytest.approx(expected.score(costs.log_score), rel=1e-8)
    return get_method_fractions(actual)


def predict_by_refit(data, fit, rows):
    """Return the leave-one-out predictions of ``rows``, by one refit each."""
    refits = (pcv.update(fit, rows=np.delete(np.arange(len(data)), row)) for row in rows)
    return [refit.predict(data.iloc[[row]], type="response").item() for row, refit in zip(rows, refits, strict=True)]


def sort_rows_by_influence(result, fit):
    """Return the row indices, in descending order of the difference between held-out prediction and fitted value."""
    return np.argsort(-np.abs(result.predictions.to_numpy() - np.asarray(fit.predict(type="response"))))
