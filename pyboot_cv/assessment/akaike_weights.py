"""AICcmodavg's ``aictab``. The formulas are those of Burnham and Anderson (2002), chapter 2."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pyboot_cv.adapters.model_extraction import AnyFit, extract_model
from pyboot_cv.models.glm import statistics
from pyboot_cv.models.glm.anova_table import AnovaTable
from pyboot_cv.models.glm.model import Model
from pyboot_cv.rcompat.labelled_tables import format_matrix
from pyboot_cv.rcompat.printing import format_number
from pyboot_cv.rcompat.vectors import are_numbers_close
from pyboot_cv.utils.errors import PybootError, format_value, prefix_error_message, validate_integer
from pyboot_cv.utils.validation import validate_boolean, validate_call, validate_finite_number


class AicTable(AnovaTable):
    """A DataFrame that prints as AICcmodavg's table does."""

    def __str__(self) -> str:
        *leading, log_likelihood, cumulative = (name for name in self if name != "ModelLik")
        return f"{self.heading}\n\n{format_matrix(self[[*leading, cumulative, log_likelihood]].round(2))}\n"


def _name_fits(models: Any, modnames: Sequence[str] | None) -> dict[Any, AnyFit]:
    if isinstance(models, str) or not isinstance(models, Mapping | Sequence) or not models:
        raise PybootError(
            f"models must be a dict or a list of fits, with at least one, but it is {format_value(models)}."
        )
    if modnames is None:
        return dict(models) if isinstance(models, Mapping) else {f"Mod{i + 1}": fit for i, fit in enumerate(models)}
    if np.shape(modnames) != (len(models),) or len(set(modnames)) != len(models):
        raise PybootError(f"modnames must hold {len(models)} different names, but it is {format_value(modnames)}.")
    return dict(zip(modnames, models.values() if isinstance(models, Mapping) else models, strict=True))


def _validate_model(model: Model, first: Model, c_hat: float) -> None:
    family = model.problem.family
    if np.isnan(statistics.compute_log_likelihood(model)):
        raise PybootError(f"The {family.name} family has no likelihood. For overdispersion, pass c_hat= instead.")
    if c_hat > 1 and family.name not in ("binomial", "poisson"):
        raise PybootError(f"c_hat applies to binomial and Poisson fits, but the family is {family.name}.")
    if len(model.y) != len(first.y) or not are_numbers_close(np.sort(model.y), np.sort(first.y)):
        raise PybootError(
            f"Its response ({model.response}, {len(model.y):,} rows) differs from the first model's ({first.response}, "
            f"{len(first.y):,} rows), so their likelihoods are not comparable. Fit the same response to the same rows."
        )


@validate_call(aliases={"cand_set": "models"})
def aictab(
    models: Mapping[Any, AnyFit] | Sequence[AnyFit],
    modnames: Sequence[str] | None = None,
    second_ord: bool = True,
    nobs: int | None = None,
    sort: bool = True,
    c_hat: float = 1,
) -> AicTable:
    """Rank models by AICc and give their Akaike weights, as ``AICcmodavg::aictab`` does.

    Parameters
    ----------
    models, modnames
        A dict of fits, or a list of fits and their names. All must have the same response and rows.
    second_ord
        Whether to use AICc. If not, AIC is used.
    nobs
        The sample size in AICc. The default is the number of rows.
    sort
        Whether the best model comes first.
    c_hat
        The overdispersion of binomial or Poisson fits. Above 1 it gives QAICc, and counts as a parameter.

    Returns
    -------
    A DataFrame with a row for each model, and the columns ``K``, ``AICc``, ``Delta_AICc``, ``ModelLik``, ``AICcWt``,
    ``LL`` and ``Cum.Wt``. The names follow the criterion.

    Examples
    --------
    >>> from pyboot_cv import lm, load_dataset
    >>> cars = load_dataset("mtcars")
    >>> aictab({"hp": lm("mpg ~ wt + hp", cars), "qsec": lm("mpg ~ wt + qsec", cars)})["AICcWt"].round(3).to_dict()
    {'hp': 0.509, 'qsec': 0.491}
    """
    fits, second_ord = _name_fits(models, modnames), validate_boolean("second_ord", second_ord)
    c_hat = validate_finite_number("c_hat", c_hat, "a number, 1 or more", lambda value: value >= 1)
    candidates: list[Model] = []
    for name, fit in fits.items():
        with prefix_error_message(f"Model {name!r}"):
            candidates.append(extract_model(fit)[0])
            _validate_model(candidates[-1], candidates[0], c_hat)
    parameter_counts = np.array([statistics.count_parameters(model) + (c_hat > 1) for model in candidates])
    log_likelihoods = np.array([statistics.compute_log_likelihood(model) for model in candidates]) / c_hat
    criteria = 2 * (parameter_counts - log_likelihoods)
    if second_ord:
        nobs = statistics._get_sample_size(candidates[0]) if nobs is None else validate_integer("nobs", nobs, 1)
        with np.errstate(divide="ignore"):
            criteria += 2 * parameter_counts * (parameter_counts + 1) / np.maximum(nobs - parameter_counts - 1, 0)
    name = f"{'Q' * (c_hat > 1)}AIC{'c' * second_ord}"
    if not np.isfinite(criteria.min()):
        raise PybootError(f"The best {name} is {criteria.min()}, so weights are undefined. Use fewer terms.")
    order = np.argsort(criteria, kind="stable")
    differences = criteria - criteria.min()
    relative_likelihoods = np.exp(-differences / 2)
    weights = relative_likelihoods / relative_likelihoods.sum()
    columns = {
        "K": parameter_counts,
        name: criteria,
        f"Delta_{name}": differences,
        "ModelLik": relative_likelihoods,
        f"{name}Wt": weights,
        "Quasi.LL" if c_hat > 1 else "LL": log_likelihoods,
        "Cum.Wt": weights[order].cumsum()[np.argsort(order)],
    }
    rows, labels = order if validate_boolean("sort", sort) else np.arange(len(order)), list(fits)
    heading = f"\nModel selection based on {name}:" + f"\n(c-hat estimate = {format_number(c_hat)})" * (c_hat > 1)
    return AicTable.from_columns(
        heading, {key: values[rows] for key, values in columns.items()}, [labels[i] for i in rows]
    )
