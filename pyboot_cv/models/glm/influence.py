"""Measures of a row's influence on a fit (Cook and Weisberg 1982; for a glm, Williams 1987)."""

from typing import NamedTuple

import numpy as np

from pyboot_cv.linalg.leverage import compute_leverages
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.model import Model
from pyboot_cv.utils.arrays import EPS, Floats

# R rounds larger leverages to 1.
_FULL_LEVERAGE = 1 - 10 * EPS


class Influence(NamedTuple):
    """Leverages, standardized and jackknife residuals, and Cook's distances. The last four are NaN at leverage 1."""

    leverage: Floats
    deviance: Floats
    pearson: Floats
    jackknife: Floats
    cook: Floats


@np.errstate(all="ignore")
def compute_influence(model: Model, dispersion: float) -> Influence:
    """Return the influence measures of ``model``, with residuals divided by the square root of ``dispersion``."""
    leverage = compute_leverages(model.problem.x, model.solution.qr, model.solution.working_weights)
    leverage[leverage > _FULL_LEVERAGE] = 1
    complement = np.where(leverage < 1, 1 - leverage, np.nan)
    deviance = statistics.compute_residuals(model, "deviance") / np.sqrt(dispersion * complement)
    pearson = statistics.compute_residuals(model, "pearson") / np.sqrt(dispersion * complement)
    jackknife = np.sign(deviance) * np.sqrt(complement * deviance**2 + leverage * pearson**2)
    cook = leverage * pearson**2 / (complement * model.solution.rank)
    return Influence(leverage, deviance, pearson, jackknife, cook)


@np.errstate(all="ignore")
def compute_studentized_residuals(model: Model) -> Floats:
    """Return R's ``rstudent``: the jackknife residuals divided by the leave-one-out scale."""
    unscaled = compute_influence(model, 1)
    if not model.solution.family.estimates_dispersion:
        return unscaled.jackknife
    loo_dispersion = (model.solution.deviance - unscaled.deviance**2) / (statistics.compute_residual_df(model) - 1)
    return unscaled.jackknife / np.sqrt(loo_dispersion)
