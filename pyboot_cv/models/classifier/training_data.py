"""From a classifier's formula and data to class codes and a numeric matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pyboot_cv.formula.design import Variable
from pyboot_cv.formula.frame import ModelFrame, RowArgument, build_model_frame
from pyboot_cv.formula.names import FormulaSource, NameLookup, resolve_namespace
from pyboot_cv.formula.predictors import PredictorMatrix
from pyboot_cv.rcompat.class_labels import encode_classes
from pyboot_cv.utils import limits
from pyboot_cv.utils.arrays import Floats, Ints
from pyboot_cv.utils.data_frames import ColumnLookup, Table, as_frame
from pyboot_cv.utils.errors import PybootError, format_truncated_list


@dataclass(eq=False)
class TrainingData:
    """The fitted rows of a classifier. ``codes`` index ``classes``, which are the labels that those rows have."""

    frame: ModelFrame
    codes: Ints
    classes: tuple[Any, ...]

    keeps_missing_predictors: ClassVar[bool] = False

    @classmethod
    def from_formula(
        cls,
        formula: FormulaSource,
        data: Table | None,
        env: NameLookup | None,
        subset: RowArgument,
        rows: ArrayLike | None,
    ) -> Self:
        """Evaluate the formula, and raise unless it has predictors and a response of classes."""
        if isinstance(formula, pd.DataFrame | np.ndarray):
            raise PybootError(
                "formula is a table, but R's form with a matrix x and classes y is not ported. "
                "Pass 'y ~ .' and pd.DataFrame(x).assign(y=y)."
            )
        frame = build_model_frame(
            formula,
            data,
            resolve_namespace(env),
            subset=subset,
            rows=rows,
            keep_missing_predictors=cls.keeps_missing_predictors,
        )
        response = frame.response
        if frame.offsets:
            raise PybootError(f"A classifier has no offset. Remove {frame.offsets[0].name} from the formula.")
        if not frame.design.terms:
            raise PybootError(f"The formula {frame.formula.text} has no predictor. Add one to its right side.")
        column = None if data is None else ColumnLookup(as_frame(data)).get(response.name.strip("`"))
        codes, classes = encode_classes(response.value, response.name, column)
        if len(classes) > 1 and len(classes) == len(codes):
            raise PybootError(
                f"{response.name} has a different value in each row, so it does not define classes. "
                "For a numeric response use lm, or make classes with cut()."
            )
        limits.check_size(len(codes), len(classes), "The posterior matrix", "The response must hold class labels.")
        return cls(frame, codes, classes)

    @property
    def variables(self) -> Sequence[Variable]:
        """The predictor variables, on the fitted rows."""
        return self.frame.design.variables

    @cached_property
    def _predictors(self) -> PredictorMatrix:
        return PredictorMatrix.from_frame(self.frame)

    @property
    def column_names(self) -> list[str]:
        """The names of the columns of `matrix`."""
        return self._predictors.names

    @cached_property
    def matrix(self) -> Floats:
        """The model matrix without its intercept."""
        return self._predictors.x

    def build_fold_matrix(self, train_indices: Ints) -> Floats:
        """Return the matrix of all fitted rows, with terms such as ``ns`` fitted to ``train_indices`` alone."""
        return self._predictors.build_fold_matrix(train_indices)

    def build_new_matrix(self, newdata: pd.DataFrame) -> Floats:
        """Return the matrix of new rows, with NaN for missing values."""
        return self._predictors.build_new_matrix("newdata", newdata)[0]

    def validate_finite(self, x: Floats, index: pd.Index) -> None:
        """Raise if ``x`` has an infinite value. ``index`` labels its rows in the message."""
        if (is_infinite := np.isinf(x)).any():
            raise PybootError(
                f"{self.column_names[is_infinite.any(axis=0).argmax()]} is infinite in the rows "
                f"{format_truncated_list(index[is_infinite.any(axis=1)])}. Correct those values, or remove the rows."
            )

    def label_classes(self, codes: Ints, index: pd.Index) -> pd.Series:
        """Return class codes as a categorical Series, in which -1 is missing."""
        return pd.Series(pd.Categorical.from_codes(codes, list(self.classes)), index, name="class", copy=False)

    def label_posterior(self, posterior: Floats, index: pd.Index) -> pd.DataFrame:
        """Return a copy of ``posterior`` as a DataFrame with a column for each class."""
        return pd.DataFrame(posterior, index, list(self.classes), copy=True)
