"""Regression diagnostics of ``boot::glm.diag`` and of R's ``stats`` package."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyboot_cv.adapters.model_extraction import AnyFit, extract_model
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.influence import compute_influence, compute_studentized_residuals
from pyboot_cv.rcompat.printing import Printout, format_number
from pyboot_cv.utils.validation import validate_call


@dataclass(frozen=True, repr=False, eq=False)
class Diagnostics(Printout):
    """The influence measures that `glm_diag` returns.

    Attributes
    ----------
    res, rd, rp, cook, h : Series
        The jackknife, standardized deviance and standardized Pearson residuals, Cook's distances and leverages of
        ``boot::glm.diag``.
    sd : float
        The scale of ``boot::glm.diag``, which is estimated only for the gaussian and Gamma families.
    hatvalues, rstandard, rstudent, cooks_distance : Series
        The results of R's functions of these names. They use the dispersion of any family that has one, and omit
        rows of weight 0.

    Examples
    --------
    >>> from pyboot_cv import lm
    >>> glm_diag(lm("y ~ 1", {"y": [1, 2, 4, 9]})).h.round(2).tolist()
    [0.25, 0.25, 0.25, 0.25]
    """

    res: pd.Series
    rd: pd.Series
    rp: pd.Series
    cook: pd.Series
    h: pd.Series
    sd: float
    hatvalues: pd.Series
    rstandard: pd.Series
    rstudent: pd.Series
    cooks_distance: pd.Series

    def __str__(self) -> str:
        columns = {name: getattr(self, name).to_numpy() for name in ("res", "rd", "rp", "cook", "h")}
        return f"{pd.DataFrame(columns, self.h.index)}\n\nsd: {format_number(self.sd)}"


@validate_call(aliases={"glmfit": "fit"})
def glm_diag(fit: AnyFit) -> Diagnostics:
    """Compute the leverages, residuals and Cook's distances of a fit, as ``boot::glm.diag`` does.

    Parameters
    ----------
    fit : Fit or statsmodels results
        A fitted linear or generalized linear model.

    Returns
    -------
    Diagnostics
        The measures, indexed like the fitted rows.

    Examples
    --------
    >>> from pyboot_cv import glm, load_dataset
    >>> diag = glm_diag(glm("log(brain) ~ log(body)", data=load_dataset("mammals")))
    >>> diag.cook.idxmax(), round(diag.sd, 7)
    ('Human', 0.6942947)
    >>> round(float(diag.rstudent["Human"]), 4)
    3.0369
    """
    model = extract_model(fit)[0]
    variance = 1.0
    if model.problem.family.is_scaled_in_diagnostics:
        pearson, residual_df = statistics.compute_residuals(model, "pearson"), statistics.compute_residual_df(model)
        variance = float(pearson @ pearson) / residual_df if residual_df else math.nan
    boot_influence = compute_influence(model, variance)
    stats_influence = compute_influence(model, statistics.compute_dispersion(model))
    weighted_rows = np.flatnonzero(model.problem.weights)
    return Diagnostics(
        res=pd.Series(boot_influence.jackknife, model.index),
        rd=pd.Series(boot_influence.deviance, model.index),
        rp=pd.Series(boot_influence.pearson, model.index),
        cook=pd.Series(boot_influence.cook, model.index),
        h=pd.Series(boot_influence.leverage, model.index),
        sd=math.sqrt(variance),
        hatvalues=pd.Series(stats_influence.leverage, model.index).iloc[weighted_rows],
        rstandard=pd.Series(stats_influence.deviance, model.index).iloc[weighted_rows],
        rstudent=pd.Series(compute_studentized_residuals(model), model.index).iloc[weighted_rows],
        cooks_distance=pd.Series(stats_influence.cook, model.index).iloc[weighted_rows],
    )
