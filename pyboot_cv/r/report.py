"""The report that ``verify`` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyboot_cv.cross_validation.delta import Delta
from pyboot_cv.cross_validation.results import CvGlm
from pyboot_cv.r.differences import (
    REPORT_DIGITS,
    Difference,
    compute_relative_error,
    find_differences,
    format_mismatch,
    match_columns,
)
from pyboot_cv.r.execution import RResponse, RResult
from pyboot_cv.r.fit_summary import FitSummary
from pyboot_cv.rcompat.printing import Printout, format_number, format_numbers, format_table
from pyboot_cv.utils.errors import PybootError

# R's convergence tolerance. Its results are not accurate beyond this.
RTOL = 1e-8
_MAX_REPORTED_FOLDS = 3
_COMPARED_QUANTITIES = "rows, coefficients, standard errors, deviance, fitted values and both deltas"


@dataclass(frozen=True, repr=False, eq=False)
class Verification(Printout):
    """The Python and R results on the same folds. It prints the first difference and its likely cause.

    Attributes
    ----------
    python : CvGlm
        The Python result.
    r : RResult
        R's result.
    replayed : bool
        Whether R's result was read from a record.

    Examples
    --------
    >>> from pyboot_cv.r import verify
    >>> from pyboot_cv import lm, load_dataset
    >>> auto = load_dataset("Auto")
    >>> report = verify(auto, lm("mpg ~ origin", auto), K=7, code="lm(mpg ~ factor(origin), data)")  # doctest: +SKIP
    >>> report.replayed  # doctest: +SKIP
    False
    """

    python: CvGlm
    r: RResult
    replayed: bool
    _response: RResponse
    _fit_summary: FitSummary | None
    _causes: Mapping[str, Sequence[str]]

    @property
    def relative_error(self) -> float:
        """The larger of the two deltas' relative differences."""
        return float(compute_relative_error(self.python.delta, self.r.delta).max())

    @property
    def notes(self) -> tuple[str, ...]:
        """The terms that R received as columns, and the status of the record."""
        return self.r.notes

    @property
    def versions(self) -> dict[str, str]:
        """The versions of R and its packages."""
        return dict(self._response.versions)

    @property
    def folds(self) -> pd.DataFrame:
        """The Python and R cost of each fold, sorted by decreasing difference."""
        python_costs, r_costs = self.python.fold_costs, self.r.fold_costs.to_numpy()
        errors = compute_relative_error(python_costs.to_numpy(), r_costs)
        table = pd.DataFrame({"python": python_costs, "r": r_costs, "relative_error": errors})
        return table.iloc[np.argsort(-np.abs(python_costs.to_numpy() - r_costs), kind="stable")]

    @property
    def coefficients(self) -> pd.DataFrame:
        """R's coefficients, in its order, each with the Python coefficient of the same column."""
        python_fit, r_fit = self._fit_summary, self._response.fit
        if python_fit is None or r_fit is None:
            raise PybootError("coefficients requires an R fit to compare with. Pass code= to verify.")
        indices = match_columns(python_fit, r_fit, RTOL)
        matched = [None if index is None else python_fit.coefficients[index] for index in indices]
        columns = {
            "python_name": [item and item.name for item in matched],
            "python": [item.estimate if item else np.nan for item in matched],
            "r": [item.estimate for item in r_fit.coefficients],
        }
        return pd.DataFrame(columns, [item.name for item in r_fit.coefficients])

    def differences(self, rtol: float = RTOL) -> list[Difference]:
        """List the differences between the Python and R results.

        Parameters
        ----------
        rtol : float, default 1e-8
            The relative tolerance.

        Returns
        -------
        list of Difference
            Each has ``what`` and ``message``. The likely cause is first.

        Examples
        --------
        >>> report.differences()[0].message  # doctest: +SKIP
        'origin is a factor in R and a number here.'
        """
        python_fit, r_fit = self._fit_summary, self._response.fit
        differences = find_differences(python_fit, r_fit, rtol) if python_fit and r_fit else []
        if self._response.failure:
            return [*differences, Difference("delta", self._response.failure)]
        for name, python_value, r_value in zip(Delta._fields, self.python.delta, self.r.delta, strict=True):
            if not compute_relative_error(python_value, r_value) <= rtol:
                return [*differences, Difference("delta", format_mismatch(f"The {name} delta", python_value, r_value))]
        return differences

    def assert_close(self, rtol: float = RTOL) -> None:
        """Assert that the Python and R results agree.

        Parameters
        ----------
        rtol : float, default 1e-8
            The relative tolerance.

        Raises
        ------
        AssertionError
            If any compared quantity differs. The message contains the printed report.

        Examples
        --------
        >>> report.assert_close(rtol=1e-6)  # doctest: +SKIP
        """
        __tracebackhide__ = True
        if self.differences(rtol):
            raise AssertionError(f"{self._format_report(rtol)}\npyboot_cv and R differ by more than {rtol:g}.")

    def __str__(self) -> str:
        return self._format_report(RTOL)

    def _format_report(self, rtol: float) -> str:
        return "\n".join([*self._format_verdict(rtol), *self._format_tables(), *self.notes])

    def _format_verdict(self, rtol: float) -> list[str]:
        differences = self.differences(rtol)
        if not differences:
            return [f"R agrees on the {_COMPARED_QUANTITIES}."] if self._fit_summary else []
        first, *others = differences
        lines = [first.message, *(f"A likely cause: {cause}" for cause in self._causes.get(first.what, ()))]
        if others:
            lines.append(f"Also different: {', '.join(item.what for item in others)}.")
        return lines

    def _format_tables(self) -> list[str]:
        pairs = zip(Delta._fields, self.python.delta, self.r.delta, strict=True)
        lines = [
            format_table(["python", "R"], {name: format_numbers(values, REPORT_DIGITS) for name, *values in pairs}),
            f"Relative error: {format_number(self.relative_error, 2)}",
        ]
        if self.r.fold_costs.isna().all():
            return lines
        worst = self.folds.head(_MAX_REPORTED_FOLDS)
        cells = {name: format_numbers(worst[name], REPORT_DIGITS) for name in ("python", "r")}
        cells["relative_error"] = format_numbers(worst["relative_error"], 2)
        return [*lines, "The folds that differ most:", format_table(list(map(str, worst.index)), cells)]
