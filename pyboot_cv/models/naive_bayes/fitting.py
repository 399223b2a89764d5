"""``naive_bayes``: from e1071's arguments to a fit."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from pyboot_cv.formula.frame import RowArgument
from pyboot_cv.formula.names import FormulaSource
from pyboot_cv.models.naive_bayes.fit import NaiveBayes
from pyboot_cv.models.naive_bayes.solver import fit_naive_bayes
from pyboot_cv.models.naive_bayes.training_data import UncodedTrainingData, get_levels
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.errors import format_truncated_list, warn
from pyboot_cv.utils.validation import validate_call, validate_finite_number


@validate_call(
    replacements={"na_action": "Leave it out: missing predictor values are ignored. To drop rows, use data.dropna()."}
)
def naive_bayes(
    formula: FormulaSource,
    data: Table | None = None,
    laplace: float = 0,
    *,
    subset: RowArgument = None,
    rows: ArrayLike | None = None,
    env: Mapping[str, Any] | None = None,
) -> NaiveBayes:
    """Fit a naive Bayes classifier as ``e1071::naiveBayes`` does.

    Parameters
    ----------
    formula, data, subset, rows, env
        As in `glm`. The response holds the classes. Numeric predictors are normal within a class, and the others are
        categorical. A missing predictor value is ignored, and the rest of its row is used.
    laplace
        A pseudocount that is added to each cell of a categorical predictor's table.

    Returns
    -------
    A `NaiveBayes`.

    Examples
    --------
    >>> from pyboot_cv import load_dataset
    >>> fit = naive_bayes("default ~ balance + student", load_dataset("Default"))
    >>> fit.predict({"balance": [2000], "student": ["No"]}, type="posterior").round(3)
          No    Yes
    0  0.513  0.487
    """
    laplace = validate_finite_number("laplace", laplace, "a number, 0 or more", lambda value: value >= 0)
    training = UncodedTrainingData.from_formula(formula, data, env, subset, rows)
    training.validate_finite(training.matrix, training.frame.index)
    text_names = [variable.name for variable in training.variables if variable.value.kind == "text"]
    if laplace and text_names:
        warn(
            f"{format_truncated_list(text_names)} is text, and is smoothed as a factor. "
            f"For a character column, e1071 adds laplace "
            "to the counts but not to their total, so its result differs. Make the column categorical.",
            unlike_r=True,
        )
    solver = partial(
        fit_naive_bayes,
        classes=training.classes,
        column_names=training.column_names,
        level_counts=[len(get_levels(variable.value)) for variable in training.variables],
        laplace=laplace,
    )
    return NaiveBayes(training, solver, solver(training.matrix, training.codes))
