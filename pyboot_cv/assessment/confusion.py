"""caret's ``confusionMatrix``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import bdtrc, betaincinv, chdtrc

from pyboot_cv.assessment.class_predictions import ClassPredictions, SupportsAssessment, read_class_predictions
from pyboot_cv.formula.predictors import convert_matrix
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.class_labels import find_class_code
from pyboot_cv.rcompat.coefficient_tables import format_p_values
from pyboot_cv.rcompat.labelled_tables import format_cells, format_two_way_table
from pyboot_cv.rcompat.printing import DEPARSE_DIGITS, Printout, format_number, format_numbers
from pyboot_cv.rcompat.vectors import format_label
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.errors import PybootError, format_truncated_list
from pyboot_cv.utils.validation import validate_call, validate_finite_number

_DIGITS = 4
_PREDICTIVE_VALUES = ["Pos Pred Value", "Neg Pred Value"]
_HIDDEN_STATISTICS = {
    "sens_spec": ["Precision", "Recall", "F1"],
    "prec_recall": ["Sensitivity", "Specificity", *_PREDICTIVE_VALUES],
    "everything": [],
}


def compute_binomial_interval(successes: Any, trials: Any) -> tuple[Floats, Floats]:
    """Return the exact 95% interval of Clopper and Pearson (1934) for a proportion."""
    failures = trials - successes
    lower = np.where(successes > 0, betaincinv(successes, failures + 1, 0.025), 0)
    return lower, np.where(failures > 0, betaincinv(successes + 1, failures, 0.975), 1)


@dataclass(frozen=True, eq=False, repr=False)
class ConfusionMatrix(Printout):
    """The result of `confusion_matrix`, which prints as caret's does.

    Attributes
    ----------
    table
        The counts, with predictions in rows and observed classes in columns.
    overall
        Accuracy, kappa and their tests, as a Series with caret's labels.
    by_class
        Sensitivity, specificity and the like: a Series for two classes, or else a DataFrame with a row for each.
    positive, mode
        The positive one of two classes, or None; and which statistics are printed.

    Examples
    --------
    >>> confusion_matrix(["a", "a", "b"], ["a", "b", "b"]).table.to_numpy().tolist()
    [[1, 1], [0, 1]]
    """

    table: pd.DataFrame
    overall: pd.Series
    by_class: pd.Series | pd.DataFrame
    positive: Any
    mode: str

    def _format_overall(self) -> list[tuple[str, str]]:
        texts = {name: format_number(round(value, _DIGITS), DEPARSE_DIGITS) for name, value in self.overall.items()}
        p_values = format_p_values(self.overall[["AccuracyPValue", "McnemarPValue"]].to_numpy(), _DIGITS)
        return [
            ("Accuracy", texts["Accuracy"]),
            ("95% CI", f"({texts['AccuracyLower']}, {texts['AccuracyUpper']})"),
            ("No Information Rate", texts["AccuracyNull"]),
            ("P-Value [Acc > NIR]", p_values[0]),
            ("", ""),
            ("Kappa", texts["Kappa"].replace("NA", "NaN")),
            ("", ""),
            ("Mcnemar's Test P-Value", p_values[1]),
        ]

    def __str__(self) -> str:
        heading = f"Confusion Matrix and Statistics\n\n{format_two_way_table(self.table)}"
        if isinstance(self.by_class, pd.Series):
            statistics = self.by_class.drop(_HIDDEN_STATISTICS[self.mode])
            rows = zip(statistics.index, _format_statistics(statistics), strict=True)
            footer = [("", ""), ("'Positive' Class", format_label(self.positive)), ("", "")]
            return f"{heading}\n{_format_pairs([*self._format_overall(), ('', ''), *rows, *footer])}"
        table = self.by_class.T.drop(_HIDDEN_STATISTICS[self.mode])
        by_class = format_cells(table, [_format_statistics(column) for _, column in table.items()])
        overall = _format_pairs(self._format_overall())
        return f"{heading}\n\nOverall Statistics\n{overall}\n\nStatistics by Class:\n\n{by_class}"


def _format_statistics(statistics: pd.Series) -> list[str]:
    """Format as caret does, with NA for a rate of no rows, and NaN for 0 / 0 in a formula of rates."""
    texts = format_numbers(statistics, _DIGITS)
    is_nan = statistics.index.isin(_PREDICTIVE_VALUES) & (0 < statistics["Prevalence"] < 1)
    is_nan |= (statistics.index == "F1") & (statistics.get("Precision") == 0 == statistics.get("Recall"))
    return [
        "NaN".rjust(len(text)) if is_computed and text.endswith("NA") else text
        for text, is_computed in zip(texts, is_nan, strict=True)
    ]


def _format_pairs(pairs: list[tuple[str, str]]) -> str:
    name_width, value_width = (max(map(len, column)) for column in zip(*pairs, strict=True))
    return "\n".join(
        f" {name:>{name_width}} {':' if name else ' '} {value:<{value_width}}" for name, value in [("", ""), *pairs]
    )


@np.errstate(all="ignore")
def _compute_overall(counts: Ints, is_independent: bool) -> pd.Series:
    total, correct = counts.sum(), counts.trace()
    predicted_proportions, observed_proportions = counts.sum(axis=1) / total, counts.sum(axis=0) / total
    accuracy, chance_accuracy = correct / total, predicted_proportions @ observed_proportions
    # McNemar's test of symmetry has a continuity correction only for two classes.
    upper_triangle = np.triu_indices(len(counts), 1)
    differences, sums = np.abs(counts - counts.T)[upper_triangle], (counts + counts.T)[upper_triangle]
    if len(counts) == 2:
        differences = np.maximum(differences - 1, 0)
    lower, upper = compute_binomial_interval(correct, total)
    # Intervals and tests assume independent rows, which repeated predictions of the same rows are not.
    validity = 1 if is_independent else np.nan
    statistics = {
        "Accuracy": accuracy,
        "Kappa": (accuracy - chance_accuracy) / (1 - chance_accuracy),
        "AccuracyLower": validity * lower,
        "AccuracyUpper": validity * upper,
        "AccuracyNull": observed_proportions.max(),
        "AccuracyPValue": validity * bdtrc(correct - 1, total, observed_proportions.max()),
        "McnemarPValue": validity * chdtrc(len(sums), (differences**2 / sums).sum()),
    }
    return pd.Series(list(statistics.values()), list(statistics), float)


@np.errstate(all="ignore")
def _compute_by_class(counts: Ints, prevalence: float | None) -> dict[str, Floats]:
    """Return the statistics of each class against all the others."""
    total, hits = counts.sum(), counts.diagonal()
    predicted_counts, observed_counts = counts.sum(axis=1), counts.sum(axis=0)
    sensitivity, precision = hits / observed_counts, hits / predicted_counts
    specificity = (total - observed_counts - predicted_counts + hits) / (total - observed_counts)
    prevalences = observed_counts / total if prevalence is None else np.full(len(counts), prevalence)
    true_positives, true_negatives = sensitivity * prevalences, specificity * (1 - prevalences)
    return {
        "Sensitivity": sensitivity,
        "Specificity": specificity,
        "Pos Pred Value": true_positives / (true_positives + (1 - specificity) * (1 - prevalences)),
        "Neg Pred Value": true_negatives / (true_negatives + (1 - sensitivity) * prevalences),
        "Precision": precision,
        "Recall": sensitivity,
        "F1": 2 * precision * sensitivity / (precision + sensitivity),
        "Prevalence": prevalences,
        "Detection Rate": hits / total,
        "Detection Prevalence": predicted_counts / total,
        "Balanced Accuracy": (sensitivity + specificity) / 2,
    }


def _tabulate_predictions(rows: ClassPredictions) -> Ints:
    class_count = len(rows.classes)
    limits.check_size(class_count, class_count, "The confusion matrix", "observed must hold class labels.")
    cells = rows.predicted * class_count + rows.observed
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)


def _read_counts(table: pd.DataFrame) -> tuple[tuple[Any, ...], Ints]:
    """Return the classes in the columns of ``table``, and its counts. A class without a row is never predicted."""
    if not (table.index.is_unique and table.columns.is_unique and table.index.isin(table.columns).all()):
        raise PybootError(
            f"A table of counts needs a column for each row's class, but its rows are "
            f"{format_truncated_list(table.index)} and its columns {format_truncated_list(table.columns)}. "
            "Pass the two vectors predicted and observed."
        )
    counts = convert_matrix("The table", table.reindex(table.columns, fill_value=0)).values
    if not (np.isfinite(counts).all() and (counts == np.abs(counts).round()).all() and counts.any()):
        raise PybootError("The table must hold counts: whole numbers, 0 or more, and not all 0.")
    if len(counts) > 2 and (counts[-1] == counts[:-1].sum(axis=0)).all() and table.columns[-1] == "All":
        raise PybootError("The table has the totals 'All' as a class. Call crosstab without margins=True.")
    return tuple(table.columns.tolist()), counts.astype(int)


@validate_call(aliases={"data": "predicted", "reference": "observed"}, not_ported="dnn")
def confusion_matrix(
    predicted: ArrayLike | SupportsAssessment,
    observed: ArrayLike | None = None,
    positive: Any = None,
    *,
    prevalence: float | None = None,
    mode: str = "sens_spec",
) -> ConfusionMatrix:
    """Tabulate predicted against observed classes, with the statistics of ``caret::confusionMatrix``.

    Parameters
    ----------
    predicted, observed
        A class label for each row. Rows with a missing label are dropped. Or pass only the result of a
        cross-validation, whose probabilities above 0.5 predict the second class. Or pass only a table of counts, as
        ``pd.crosstab(predicted, observed)`` makes it.
    positive
        Of two classes, the one that sensitivity refers to. As in caret, the default is the first.
    prevalence
        The positive class's proportion in the population, for the predictive values. The default is that in the rows.
    mode
        The statistics to print: ``"sens_spec"``, ``"prec_recall"`` or ``"everything"``.

    Returns
    -------
    A `ConfusionMatrix`. If a result predicts a row more than once, the interval and the p-values are NaN.

    Examples
    --------
    >>> matrix = confusion_matrix(["No", "Yes", "Yes", "No"], ["No", "Yes", "No", "No"], positive="Yes")
    >>> float(matrix.overall["Accuracy"]), float(matrix.by_class["Precision"])
    (0.75, 0.5)
    """
    mode = match_choice("mode", mode, list(_HIDDEN_STATISTICS))
    if observed is None and isinstance(predicted, pd.DataFrame | np.ndarray) and predicted.ndim == 2:
        (classes, counts), is_independent = _read_counts(pd.DataFrame(predicted)), True
    else:
        rows = read_class_predictions(observed, predicted, "class", ("observed", "predicted"))
        classes, counts, is_independent = rows.classes, _tabulate_predictions(rows), rows.is_independent
    class_count = len(classes)
    if class_count < 2:
        raise PybootError(f"observed has only the class {classes[0]!r}. Make it a categorical with all the classes.")
    positive_code = 0 if positive is None else find_class_code("positive", positive, classes)
    if prevalence is not None:
        rule = "a number between 0 and 1, for two classes"
        prevalence = validate_finite_number(
            "prevalence", prevalence, rule, lambda value: 0 < value < 1 and class_count == 2
        )
    table = pd.DataFrame(counts, pd.Index(classes, name="Prediction"), pd.Index(classes, name="Reference"))
    overall, statistics = _compute_overall(counts, is_independent), _compute_by_class(counts, prevalence)
    if class_count > 2:
        by_class = pd.DataFrame(statistics, [f"Class: {format_label(label)}" for label in classes])
        return ConfusionMatrix(table, overall, by_class, None, mode)
    by_class = pd.Series([values[positive_code] for values in statistics.values()], list(statistics))
    return ConfusionMatrix(table, overall, by_class, classes[positive_code], mode)
