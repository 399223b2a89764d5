"""Find the differences between a Python fit and an R fit. Causes are reported before their effects."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pyboot_cv.r.fit_summary import (
    CoefficientSummary,
    ColumnDigest,
    FamilySummary,
    FitSummary,
    PredictorSummary,
    compute_digest_distances,
)
from pyboot_cv.rcompat.printing import format_number
from pyboot_cv.utils.arrays import Floats
from pyboot_cv.utils.errors import format_count, format_truncated_list

# Enough digits to show a relative difference of 1e-8.
REPORT_DIGITS = 12
# Columns that agree to this tolerance are the same rows, saved with few digits.
_LOW_PRECISION_RTOL = 1e-3


class Difference(NamedTuple):
    """One difference between the Python and R results.

    Attributes
    ----------
    what : str
        The quantity that differs, such as ``"rows"`` or ``"delta"``.
    message : str
        How it differs, and the likely cause.

    Examples
    --------
    >>> Difference("link", "The link is log in R and identity here.").what
    'link'
    """

    what: str
    message: str


@np.errstate(all="ignore")
def compute_relative_error(actual: ArrayLike, expected: ArrayLike, scale: ArrayLike | None = None) -> Floats:
    """Return ``abs(actual - expected)`` relative to ``scale``, which defaults to ``expected``."""
    errors = abs(np.asarray(actual, float) - np.asarray(expected, float))
    scales = np.asarray(expected if scale is None else scale, float)
    return np.where(errors == 0, 0, errors / abs(scales))


def format_mismatch(subject: str, python_value: object, r_value: object) -> str:
    """Return a sentence that gives both values of ``subject``."""
    values = (r_value, python_value)
    r_text, python_text = (format_number(item, REPORT_DIGITS) if isinstance(item, float) else item for item in values)
    return f"{subject} is {r_text} in R and {python_text} here."


def mentions_column(expression: str, column: str) -> bool:
    """Return whether ``column`` occurs as a whole word in ``expression``."""
    return re.search(rf"(?<!\w){re.escape(column)}(?!\w)", expression) is not None


def match_columns(python_fit: FitSummary, r_fit: FitSummary, rtol: float) -> list[int | None]:
    """Return, for each column of ``r_fit``, the index of the column of ``python_fit`` with the same values, or None.

    Names only break ties, so R's ``log(x)`` matches patsy's ``np.log(x)``.
    """
    r_digests, python_digests = ([item.column for item in fit.coefficients] for fit in (r_fit, python_fit))
    names = _get_coefficient_names(python_fit)
    indices: list[int | None] = []
    distances = compute_digest_distances(r_digests, python_digests)
    for r_name, row in zip(_get_coefficient_names(r_fit), distances, strict=True):
        matches = [index for index in np.flatnonzero(row <= rtol).tolist() if index not in indices]
        indices.append(min(matches, key=lambda index: (names[index] != r_name, row[index]), default=None))
    return indices


def find_differences(python_fit: FitSummary, r_fit: FitSummary, rtol: float) -> list[Difference]:
    """Return the differences that exceed ``rtol``, with the likeliest cause first."""
    if message := _compare_rows(python_fit, r_fit, rtol):
        return [Difference("rows", message)]  # Nothing else is comparable.
    has_same_names = set(_get_coefficient_names(python_fit)) == set(_get_coefficient_names(r_fit))
    messages = {
        "family": _compare_family(python_fit, r_fit, rtol),
        "link": _compare_link(python_fit.distribution, r_fit.distribution, rtol),
        "response": _compare_response(python_fit, r_fit, rtol),
        "weights": _compare_optional_column("weights", python_fit.weights, r_fit.weights, 1, rtol),
        "offset": _compare_optional_column("an offset", python_fit.offset, r_fit.offset, 0, rtol),
        "model matrix" if has_same_names else "coefficient names": _compare_columns(python_fit, r_fit, rtol),
        "coefficients": _compare_estimates(python_fit, r_fit, rtol),
        "standard errors": _compare_standard_errors(python_fit, r_fit, rtol),
    }
    if not compute_relative_error(python_fit.deviance, r_fit.deviance) <= rtol:
        messages["deviance"] = format_mismatch("The deviance", python_fit.deviance, r_fit.deviance)
    if not _are_digests_close(python_fit.fitted, r_fit.fitted, rtol):
        messages["fitted values"] = "The fitted values differ."
    return [Difference(what, message) for what, message in messages.items() if message]


def _get_coefficient_names(summary: FitSummary) -> list[str]:
    return [coefficient.name for coefficient in summary.coefficients]


def _are_digests_close(python_digest: ColumnDigest, r_digest: ColumnDigest, rtol: float) -> bool:
    return compute_digest_distances([python_digest], [r_digest]).item() <= rtol


def _is_reordering(python_digest: ColumnDigest, r_digest: ColumnDigest, rtol: float) -> bool:
    has_same_values = compute_digest_distances([python_digest], [r_digest], ordered=False).item() <= rtol
    return has_same_values and not _are_digests_close(python_digest, r_digest, rtol)


def _compare_rows(python_fit: FitSummary, r_fit: FitSummary, rtol: float) -> str | None:
    if python_fit.rows != r_fit.rows:
        counts = f"R fits {format_count(r_fit.rows, 'row')}, and {python_fit.rows:,} are fitted here."
        if np.isclose(r_fit.weights.mean * r_fit.rows, python_fit.weights.mean * python_fit.rows):
            return f"{counts} One side has weights where the other repeats rows, so the folds hold out other units."
        return f"{counts} Look for a subset, a filter, or missing values that only one side drops."
    is_complement = _are_digests_close(python_fit.y.compute_complement(), r_fit.y, rtol)
    if _is_reordering(python_fit.y, r_fit.y, rtol) and not is_complement:
        return "The rows are in another order in R, so the folds hold other rows. Look for a sort or a merge."
    python_digests, r_digests = _get_digests_by_name(python_fit), _get_digests_by_name(r_fit)
    names, loose_rtol = python_digests.keys() & r_digests.keys(), max(rtol, _LOW_PRECISION_RTOL)
    matches = [_are_digests_close(python_digests[name], r_digests[name], loose_rtol) for name in names]
    if len(matches) > 1 and not any(matches):
        return (
            "R fits as many rows, but every variable has other values, so they are likely other rows. "
            "R counts positions from 1, and iloc from 0."
        )
    return None


def _get_digests_by_name(summary: FitSummary) -> dict[str, ColumnDigest]:
    return {summary.response: summary.y} | {predictor.name: predictor.values for predictor in summary.predictors}


def _describe_family_mismatch(python_fit: FitSummary, r_fit: FitSummary) -> str:
    """Return a sentence with both family names, or an empty string if they are equal."""
    python_name, r_name = (
        "negative binomial with an estimated theta" if family.estimates_theta else family.family
        for family in (python_fit.distribution, r_fit.distribution)
    )
    return "" if python_name == r_name else format_mismatch("The family", python_name, r_name)


def _compare_family(python_fit: FitSummary, r_fit: FitSummary, rtol: float) -> str | None:
    python_family, r_family = python_fit.distribution, r_fit.distribution
    has_same_variance = compute_relative_error(python_family.variance_at_probe, r_family.variance_at_probe) <= rtol
    if python_family.estimates_theta == r_family.estimates_theta and (r_family.estimates_theta or has_same_variance):
        return None
    variance_message = f"The {r_family.family} family has another variance function in R than here."
    return _describe_family_mismatch(python_fit, r_fit) or variance_message


def _compare_link(python_family: FamilySummary, r_family: FamilySummary, rtol: float) -> str | None:
    if compute_relative_error(python_family.link_at_probe, r_family.link_at_probe) <= rtol:
        return None
    return format_mismatch("The link", python_family.link, r_family.link)


def _describe_value_mismatch(name: str, python_digest: ColumnDigest, r_digest: ColumnDigest, rtol: float) -> str:
    if _is_reordering(python_digest, r_digest, rtol):
        return f"{name} has its values in other rows in R than here."
    mean_error = compute_relative_error(python_digest.mean, r_digest.mean, abs(r_digest.mean) + r_digest.sd)
    moment = "mean" if mean_error > rtol else "sd"
    evidence = format_mismatch(f"Its {moment}", getattr(python_digest, moment), getattr(r_digest, moment))
    return f"{name} has other values in R than here. {evidence}"


def _compare_response(python_fit: FitSummary, r_fit: FitSummary, rtol: float) -> str | None:
    if _are_digests_close(python_fit.y, r_fit.y, rtol):
        return None
    if _are_digests_close(python_fit.y.compute_complement(), r_fit.y, rtol):
        return (
            f"The event is the other outcome of {r_fit.response} in R than here. "
            "It is a factor's second level, so put the levels in the same order."
        )
    if python_fit.response != r_fit.response:
        return format_mismatch("The response", python_fit.response, r_fit.response)
    return _describe_value_mismatch(f"The response {python_fit.response}", python_fit.y, r_fit.y, rtol)


def _compare_optional_column(
    name: str, python_digest: ColumnDigest, r_digest: ColumnDigest, default: float, rtol: float
) -> str | None:
    """Compare a column that equals ``default`` in every row if the model lacks it."""
    if _are_digests_close(python_digest, r_digest, rtol):
        return None
    if (python_digest.mean, python_digest.sd) == (default, 0):
        return f"R's fit has {name}, and this one has none."
    if (r_digest.mean, r_digest.sd) == (default, 0):
        return f"This fit has {name}, and R's has none."
    means = format_mismatch("The mean", python_digest.mean, r_digest.mean)
    return f"Both fits have {name}, but with other values. {means}"


def _compare_columns(python_fit: FitSummary, r_fit: FitSummary, rtol: float) -> str | None:
    indices = match_columns(python_fit, r_fit, rtol)
    python_names, r_names = _get_coefficient_names(python_fit), _get_coefficient_names(r_fit)
    r_only = [name for name, index in zip(r_names, indices, strict=True) if index is None]
    python_only = [name for index, name in enumerate(python_names) if index not in indices]
    if not r_only and not python_only:
        # A column may have another name in Python, but not the name of another of R's columns.
        for python_item, r_item in _pair_coefficients(python_fit, r_fit, rtol):
            if python_item.name != r_item.name and python_item.name in r_names:
                advice = "Look for names or labels in another order."
                return f"R's {r_item.name} is called {python_item.name} here. {advice}"
        return None
    for predictor in r_fit.predictors:
        if any(predictor.name in name for name in r_only):
            if cause := _compare_predictor(predictor, python_fit.predictors, rtol):
                return cause
    sides = {"R has": r_only, "this fit has": python_only}
    unmatched = " ".join(f"Only {side} {format_truncated_list(names)}." for side, names in sides.items() if names)
    if r_only and python_only and _are_digests_close(python_fit.fitted, r_fit.fitted, rtol):
        return f"The model is the same, but it is coded with other contrasts or another basis. {unmatched}"
    return f"The terms differ. {unmatched}"


def _pair_coefficients(python_fit: FitSummary, r_fit: FitSummary, rtol: float) -> list[tuple[CoefficientSummary, ...]]:
    pairs = zip(match_columns(python_fit, r_fit, rtol), r_fit.coefficients, strict=True)
    return [(python_fit.coefficients[index], r_item) for index, r_item in pairs if index is not None]


def _describe_kind(predictor: PredictorSummary) -> str:
    return "a factor" if predictor.levels else "a number"


def _describe_coding(predictor: PredictorSummary) -> str:
    if predictor.reference is not None:
        return "treatment contrasts"
    return "the contrasts of an ordered factor" if predictor.ordered else "other contrasts"


def _compare_predictor(r_item: PredictorSummary, candidates: Sequence[PredictorSummary], rtol: float) -> str | None:
    """Describe how ``r_item`` differs from the candidate with the same name, or else with the same source columns."""
    sources, r_kind = r_item.sources, _describe_kind(r_item)
    related = [item for item in candidates if all(mentions_column(item.name, source) for source in sources)]
    if not sources or not related:
        return None
    python_item = min(related, key=lambda item: (item.name != r_item.name, _describe_kind(item) != r_kind))
    name = sources[0] if len(sources) == 1 else r_item.name
    if _describe_kind(python_item) != r_kind:
        return format_mismatch(name, _describe_kind(python_item), r_kind)
    if len(python_item.levels) != len(r_item.levels):
        return (
            f"{name} has {len(r_item.levels)} levels in R ({format_truncated_list(r_item.levels)}) "
            f"and {len(python_item.levels)} here ({format_truncated_list(python_item.levels)})."
        )
    if not _are_digests_close(python_item.values, r_item.values, rtol):
        if python_item.levels:
            return f"The levels of {name} hold other rows in R than here."
        message = _describe_value_mismatch(r_item.name, python_item.values, r_item.values, rtol)
        return message if python_item.name == r_item.name else None
    if python_item.reference == r_item.reference:
        return None
    if _describe_coding(python_item) != _describe_coding(r_item):
        return f"{name} has {_describe_coding(r_item)} in R and {_describe_coding(python_item)} here."
    return format_mismatch(f"The reference level of {name}", repr(python_item.reference), repr(r_item.reference))


def _compare_estimates(python_fit: FitSummary, r_fit: FitSummary, rtol: float) -> str | None:
    for python_item, r_item in _pair_coefficients(python_fit, r_fit, rtol):
        # An estimate that is zero up to rounding has no significant digits, so its standard error sets the scale.
        scale = np.fmax(abs(r_item.estimate), r_item.std_error)
        if np.isnan(python_item.estimate) != np.isnan(r_item.estimate):
            cause = "Of collinear columns the later one is dropped, so put the terms in the same order."
        elif compute_relative_error(python_item.estimate, r_item.estimate, scale) > rtol:
            cause = "Look for another start, maxit or epsilon, or for a design that is close to singular."
        else:
            continue
        return f"{format_mismatch(f'The coefficient of {r_item.name}', python_item.estimate, r_item.estimate)} {cause}"
    return None


def _compare_standard_errors(python_fit: FitSummary, r_fit: FitSummary, rtol: float) -> str | None:
    for python_item, r_item in _pair_coefficients(python_fit, r_fit, rtol):
        if compute_relative_error(python_item.std_error, r_item.std_error) > rtol:
            message = format_mismatch(f"The standard error of {r_item.name}", python_item.std_error, r_item.std_error)
            return f"{_describe_family_mismatch(python_fit, r_fit)} {message}".lstrip()
    return None
