"""``lda`` and ``qda``: from MASS's arguments to a fit."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyboot_cv.formula.calls import format_call
from pyboot_cv.formula.frame import RowArgument
from pyboot_cv.formula.names import FormulaSource
from pyboot_cv.models.classifier.solution import apply_bayes_rule
from pyboot_cv.models.classifier.training_data import TrainingData
from pyboot_cv.models.discriminant.fits import Lda, LeaveOneOutClasses, Prior, Qda, validate_prior
from pyboot_cv.models.discriminant.solvers import DEFAULT_TOLERANCE, LdaSolution, QdaSolution, fit_lda, fit_qda
from pyboot_cv.rcompat.random_stream import Seed, use_seed
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import format_count, format_truncated_list, warn
from pyboot_cv.utils.validation import validate_boolean, validate_call, validate_finite_number

_validate_mass_call = validate_call(
    aliases={"CV": "cv"},
    replacements={
        "na_action": "Leave it out: incomplete rows are always dropped.",
        "grouping": "Pass a formula and a table, with the classes as the response.",
    },
    not_ported="method nu",
)


@_validate_mass_call
def lda(
    formula: FormulaSource,
    data: Table | None = None,
    *,
    prior: Prior | None = None,
    tol: float | None = None,
    cv: bool = False,
    subset: RowArgument = None,
    rows: ArrayLike | None = None,
    seed: Seed = None,
    env: Mapping[str, Any] | None = None,
) -> Lda | LeaveOneOutClasses:
    """Fit a linear discriminant analysis as ``MASS::lda`` does.

    Parameters
    ----------
    formula, data, subset, rows, env
        As in `glm`. The response holds the classes. Incomplete rows are dropped.
    prior
        A probability for each class, in the order of the levels or as a dict. The default is the class proportions.
    tol
        Directions whose standardised within-class deviation is below this (1e-4) are dropped as collinear.
    cv
        Whether to return leave-one-out predictions instead of the fit. R writes it ``CV``.
    seed
        It acts as `set_seed` for this call alone. Only ``cv=True`` draws, and only to break ties.

    Returns
    -------
    An `Lda`, or with ``cv=True`` a `LeaveOneOutClasses`.

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> fit = lda("default ~ balance + student", load_dataset("Default"))
    >>> fit.predict({"balance": [2000], "student": ["No"]}, type="posterior").round(3)
          No    Yes
    0  0.447  0.553
    """
    tolerance = DEFAULT_TOLERANCE
    if tol is not None:
        tolerance = validate_finite_number("tol", tol, "a number between 0 and 1", lambda value: 0 < value < 1)
    training = TrainingData.from_formula(formula, data, env, subset, rows)
    prior = None if prior is None else validate_prior(prior, training)
    solver = partial(
        fit_lda, classes=training.classes, column_names=training.column_names, prior=prior, tolerance=tolerance
    )
    solution = solver(training.matrix, training.codes)
    column_count, rank = solution.whitener.shape
    if rank < column_count:
        warn(f"The variables are collinear: the {column_count} columns have within-class rank {rank}.")
    if validate_boolean("cv", cv):
        return _predict_leave_one_out(training, solution, seed)
    arguments = {"data": data, "prior": prior, "tol": tol, "subset": subset, "rows": rows}
    return Lda(
        training, solver, solution, format_call("lda", arguments, ("", training.frame.formula.text)), prior is not None
    )


@_validate_mass_call
def qda(
    formula: FormulaSource,
    data: Table | None = None,
    *,
    prior: Prior | None = None,
    cv: bool = False,
    subset: RowArgument = None,
    rows: ArrayLike | None = None,
    seed: Seed = None,
    env: Mapping[str, Any] | None = None,
) -> Qda | LeaveOneOutClasses:
    """Fit a quadratic discriminant analysis as ``MASS::qda`` does.

    Parameters
    ----------
    formula, data, prior, cv, subset, rows, seed, env
        As in `lda`.

    Returns
    -------
    A `Qda`, or with ``cv=True`` a `LeaveOneOutClasses`.

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> qda("Direction ~ Lag1 + Lag2", load_dataset("Smarket"), subset="Year < 2005").prior.round(3).tolist()
    [0.492, 0.508]
    """
    training = TrainingData.from_formula(formula, data, env, subset, rows)
    prior = None if prior is None else validate_prior(prior, training)
    solver = partial(fit_qda, classes=training.classes, column_names=training.column_names, prior=prior)
    solution = solver(training.matrix, training.codes)
    if validate_boolean("cv", cv):
        return _predict_leave_one_out(training, solution, seed)
    arguments = {"data": data, "prior": prior, "subset": subset, "rows": rows}
    return Qda(
        training, solver, solution, format_call("qda", arguments, ("", training.frame.formula.text)), prior is not None
    )


def _predict_leave_one_out(
    training: TrainingData, solution: LdaSolution | QdaSolution, seed: Seed
) -> LeaveOneOutClasses:
    index = training.frame.index
    posterior = apply_bayes_rule(solution.compute_loo_log_likelihoods(training.matrix, training.codes), solution.prior)
    if (is_undefined := np.isnan(posterior[:, 0])).any():
        warn(
            f"The leave-one-out prediction is NaN for {format_count(int(is_undefined.sum()), 'row')} "
            f"({format_truncated_list(index[is_undefined])}). Without such a row, "
            f"a class is empty or a covariance is singular.",
            unlike_r=True,
        )
    with use_seed(seed):
        return LeaveOneOutClasses(training, solution.select_classes(posterior), posterior)
