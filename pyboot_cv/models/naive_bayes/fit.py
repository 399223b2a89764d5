"""The result of ``naive_bayes``, and its resampling task."""

import copy

import pandas as pd

from pyboot_cv.models.classifier.fit import ClassifierFit
from pyboot_cv.models.classifier.task import ClassifierTask
from pyboot_cv.models.naive_bayes.solver import DEFAULT_THRESHOLD, NaiveBayesSolution
from pyboot_cv.models.naive_bayes.training_data import get_levels
from pyboot_cv.protocols.splits import Splits
from pyboot_cv.protocols.task import ResamplingTask
from pyboot_cv.rcompat.argument_matching import match_choice
from pyboot_cv.rcompat.labelled_tables import format_matrix, format_two_way_table
from pyboot_cv.rcompat.printing import format_named_vector, format_numbers
from pyboot_cv.rcompat.vectors import format_label
from pyboot_cv.utils.data_frames import Table
from pyboot_cv.utils.validation import validate_call, validate_finite_number


class NaiveBayesTask(ClassifierTask[NaiveBayesSolution]):
    """The resampling task of naive Bayes, which breaks ties without drawing."""

    may_draw = False

    def validate_splits(self, splits: Splits) -> None:
        """Accept any splits. A level with no training row has the same frequency, 0, as one that a class lacks."""


class NaiveBayes(ClassifierFit[NaiveBayesSolution]):
    """The result of `naive_bayes`, which prints as R's does.

    Attributes
    ----------
    classes, counts, prior
        The class labels, and for each its number of rows (R's ``apriori``) and its proportion.
    tables
        For each predictor, a DataFrame with a row for each class: the level frequencies, or ``mean`` and ``sd``.
    formula
        What was fitted, as text.

    Examples
    --------
    >>> from pyboot_cv import load_dataset, naive_bayes
    >>> naive_bayes("default ~ student", load_dataset("Default")).tables["student"].loc["Yes"].round(3).to_dict()
    {'No': 0.619, 'Yes': 0.381}
    """

    def bind_data(self, data: Table) -> ResamplingTask:
        """Return the task that refits this model on parts of ``data``, which must be the fitted data."""
        return self._bind_task(NaiveBayesTask, data)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The conditional distribution of each predictor, by name."""
        tables, index = {}, pd.Index(self.classes, name="Y")
        for variable, table in zip(self._data.variables, self._solution.tables, strict=True):
            columns = pd.Index(get_levels(variable.value) or ("mean", "sd"), name=variable.name)
            tables[variable.name] = pd.DataFrame(table, index, columns, copy=True)
        return tables

    @validate_call(aliases={"new": "newdata"}, not_ported="eps")
    def predict(
        self, newdata: Table | pd.Series | None = None, type: str = "class", *, threshold: float = DEFAULT_THRESHOLD
    ) -> pd.Series | pd.DataFrame:
        """Predict the fitted rows, or new ones. A row's missing predictors are ignored, as in R.

        Parameters
        ----------
        newdata
            A table, a dict of columns, or one row as a Series.
        type
            ``"class"``, or ``"posterior"``, which may be written ``"raw"`` as in R. The first class wins a tie.
        threshold
            The value that replaces a standard deviation, frequency or density of 0.

        Returns
        -------
        A categorical Series of classes, or a DataFrame with a column for each class.

        Examples
        --------
        >>> from pyboot_cv import load_dataset, naive_bayes
        >>> naive_bayes("default ~ balance", load_dataset("Default")).predict({"balance": [900, 2400]}).tolist()
        ['No', 'Yes']
        """
        type = match_choice("type", type, ("class", "posterior", "raw"))
        threshold = validate_finite_number("threshold", threshold, "a positive number", lambda value: value > 0)
        return self._predict(copy.replace(self._solution, threshold=threshold), newdata, type)

    def __str__(self) -> str:
        prior = format_named_vector(list(map(format_label, self.classes)), format_numbers(self._solution.prior))
        tables = [
            format_two_way_table(table)
            if level_count
            else format_matrix(table.rename(columns={"mean": "[,1]", "sd": "[,2]"}))
            for table, level_count in zip(self.tables.values(), self._solution.level_counts, strict=True)
        ]
        return (
            "\nNaive Bayes Classifier for Discrete Predictors\n\n"
            "Call:\nnaiveBayes.default(x = X, y = Y, laplace = laplace)\n\n"
            f"A-priori probabilities:\nY\n{prior}\n\nConditional probabilities:\n" + "\n\n".join(tables) + "\n"
        )
