"""The output of a user's function, which may be numbers, probabilities or labels and does not declare which."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any, Self, override

import numpy as np
import pandas as pd

from pyboot_cv.costs.predictions import Predictions, Response
from pyboot_cv.costs.rounding import ROUNDING_RTOL
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import PybootError, format_count, format_truncated_list, format_value, warn

# Chance hardly gives so many standard errors. Leave-one-out biases a useless model, but by less than this excess.
_MIN_STANDARD_ERRORS, _MIN_EXCESS = 4, 0.05


@dataclass(frozen=True, eq=False)
class UserPredictions(Predictions):
    """The predictions of user code. ``output`` holds a function's values until their type is inferred."""

    output: np.ndarray | None = None

    @classmethod
    @override
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        # A procedure may return a function in one fold and a fit in the next.
        if len({(part.means is None, part.output is None) for part in parts}) > 1:
            parts = [part._drop_types() for part in parts]
        return super().concatenate(parts)

    def _drop_types(self) -> Self:
        output = next(values for values in (self.means, self.output, self.labels) if values is not None)
        return replace(self, means=None, labels=None, probabilities=None, output=output)  # type: ignore[return-value]

    def resolve_types(self, response: Response) -> tuple[Response, Predictions]:
        """Infer the type of ``output``. One fold's probabilities can look like labels, so this needs many rows."""
        if self.output is None:
            is_classified = self.labels is not None and not response.classes
            return (_convert_to_classes(response) if is_classified else response), self
        predictions = replace(self, output=None)
        if response.classes:
            return response, _infer_class_predictions(response, self.output, predictions)
        try:
            means = self.output.astype(float)
        except ValueError:
            raise PybootError(
                f"The model returned labels, but the response is numeric. Write factor({response.name})."
            ) from None
        are_probabilities = self.family is None and _are_probabilities_of_two_codes(response, means)
        return (_convert_to_classes(response) if are_probabilities else response), replace(predictions, means=means)


def validate_output(output: Any, row_count: int, code_name: str) -> np.ndarray:
    """Return one finite prediction for each row. A scalar stands for all rows."""
    is_masked, values = np.ma.is_masked(output), np.asarray(output)
    if not values.ndim and np.isscalar(values.item()):
        values = values.repeat(row_count)
    if values.size != row_count or values.shape[:1] != (row_count,):
        actual = f"an array of shape {values.shape}" if values.ndim else format_value(values.item())
        raise PybootError(
            f"{code_name} returned {actual} for {format_count(row_count, 'row')}. Return one prediction per new row, "
            "or class probabilities as a DataFrame whose columns are the class labels."
        )
    is_valid = np.isfinite(values) if values.dtype.kind == "f" else pd.notna(values)
    if is_masked or values.dtype.kind == "c" or not np.all(is_valid):
        raise PybootError(
            f"{code_name} returned infinite, complex or missing predictions. Return one for every row: impute new "
            "rows too, or drop the incomplete rows from the data (in pandas, with dropna). Give cut breaks that "
            "cover all the rows."
        )
    return values.ravel()


def _infer_class_predictions(response: Response, output: np.ndarray, predictions: Predictions) -> Predictions:
    """Take ``output`` as labels if it all is, and otherwise as the second class's probability."""
    indices, distinct = pd.factorize(output)
    if output.dtype.kind in "iu" and set(map(str, distinct)) <= set(response.classes):
        # The labels of factor(y) are the text of y's numbers.
        distinct = distinct.astype(str)
    unknown = set(distinct.tolist()) - set(response.classes)
    if not unknown:
        codes = np.array(list(map(response.classes.index, distinct.tolist())))
        return replace(predictions, labels=response.decode_labels(codes[indices]))
    is_binary = len(response.classes) == 2 and output.dtype.kind in "fiub"
    # A linear model of a response of 0 and 1 may predict outside that range.
    if is_binary and (response.classes == (0, 1) or _are_probabilities(output)):
        return replace(predictions, means=output.astype(float))
    raise PybootError(
        f"The model predicted {format_truncated_list(sorted(map(repr, unknown)), 3)}, but the response's labels are "
        f"{format_truncated_list(map(repr, response.classes))}. Return those, "
        f"or for two labels the second one's probability."
    )


def warn_if_event_is_reversed(response: Response, predictions: Predictions) -> None:
    """Warn if a function's probabilities fit the other class. Libraries order text and booleans differently."""
    y, probabilities = response.y, predictions.means
    # A fit and a classifier declare whose probabilities they give.
    is_declared = predictions.family is not None or predictions.labels is not None
    if y is None or probabilities is None or is_declared or len(response.classes) != 2:
        return
    # Each row's squared error, less what it would be if the probability were the other class's.
    excess = (2 * y - 1) * (1 - 2 * probabilities)
    # A model that overrates a rare event has such an excess too, but does not rank the rows backwards.
    discordance = (y.mean() - y) * (probabilities - probabilities.mean())
    if _is_significantly_above(excess, _MIN_EXCESS) and _is_significantly_above(discordance, ROUNDING_RTOL):
        warn(
            f"The model's probabilities are scored as those of the event, {response.event}, but they fit the other "
            "class better. If they are that class's, return 1 - probability."
        )


def _is_significantly_above(values: Floats, threshold: float) -> bool:
    return bool(values.mean() > max(threshold, _MIN_STANDARD_ERRORS * values.std() / len(values) ** 0.5))


def _are_probabilities(values: np.ndarray) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1 + ROUNDING_RTOL)


def _are_probabilities_of_two_codes(response: Response, values: Floats) -> bool:
    """Return whether ``values`` are the probabilities of the greater of two numeric codes, such as 1 and 2."""
    y, name = np.asarray(response.y), response.name
    if not _are_probabilities(values) or len(codes := np.unique(y)) != 2 or np.isin(values, codes).all():
        return False
    low, high = codes.tolist()
    # Means average near the mean, and probabilities near the event's proportion.
    if abs(values.mean() - (y == high).mean()) >= abs(values.mean() - y.mean()):
        return False
    if low >= 1 or high <= 0 or (low, high) == (-1, 1):
        return True
    if name.startswith("I("):
        return False
    raise PybootError(
        f"{name} is always {low:g} or {high:g}, and the predictions all lie between 0 and 1, so they could be amounts "
        f"or probabilities. Write the response as I({name}) for amounts, or factor({name}) for classes."
    )


def _convert_to_classes(response: Response) -> Response:
    """Treat each distinct value of a numeric response as a class."""
    classes, codes = np.unique(np.asarray(response.y), return_inverse=True)
    y = codes.astype(float) if len(classes) == 2 else response.y
    return replace(response, y=y, classes=tuple(classes.tolist()), codes=codes)
