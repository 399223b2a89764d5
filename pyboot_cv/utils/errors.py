"""The package's exception and warning classes, and the formatting that messages share."""

import difflib
import os
import sys
import warnings
from collections.abc import Iterable
from contextlib import ContextDecorator
from numbers import Real
from types import FrameType
from typing import Any

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep
# difflib's ratio for one wrong letter in four. 'multinomial' and 'binomial' have 0.74.
_MIN_SIMILARITY = 0.75


class PybootError(ValueError):
    """Input that has no right answer. The message names the cause and the fix.

    Attributes
    ----------
    args : tuple
        The message, as for any ``ValueError``.

    Examples
    --------
    >>> from pyboot_cv import make_folds
    >>> try:
    ...     make_folds(5, K=9)
    ... except PybootError as error:
    ...     print(error)
    K must be a number above 1 and at most 5, the number of rows, but it is 9.
    """


class PybootWarning(UserWarning):
    """A caveat about a result.

    Attributes
    ----------
    unlike_r : bool
        Whether R's result differs, or can differ, for this reason.

    Examples
    --------
    >>> import warnings
    >>> from pyboot_cv import make_folds
    >>> with warnings.catch_warnings(record=True, action="always", category=PybootWarning) as caught:
    ...     folds = make_folds(32, K=10)
    >>> caught[0].message.unlike_r
    False
    """

    unlike_r = False


def find_caller_frame() -> tuple[FrameType, int]:
    """Return the frame that called into the package, and its depth above this function's caller."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE_DIRECTORY):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str, *, unlike_r: bool = False) -> None:
    """Warn, pointing at the line that called into the package."""
    warning = PybootWarning(message)
    warning.unlike_r = unlike_r
    warnings.warn(warning, stacklevel=find_caller_frame()[1] + 1)


class wrap_user_exceptions(ContextDecorator):
    """Convert any exception in the block to a `PybootError` that names the user's code, as in 'the learner'."""

    def __init__(self, code_name: str) -> None:
        self._code = code_name

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, PybootError):
            raise PybootError(_format_user_exception(self._code, error)) from error


class prefix_error_message:
    """Prepend ``prefix``, such as 'Fold 3', to the message of a `PybootError` raised in the block.

    Given ``code_name``, other exceptions are converted as by `wrap_user_exceptions`.
    """

    def __init__(self, prefix: str, code_name: str | None = None) -> None:
        self._prefix, self._code = prefix, code_name

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, PybootError):
            raise PybootError(f"{self._prefix}: {error}") from error.__cause__
        if self._code and isinstance(error, Exception):
            raise PybootError(f"{self._prefix}: {_format_user_exception(self._code, error)}") from error


def _format_user_exception(code_name: str, error: Exception) -> str:
    return f"{code_name} raised {type(error).__name__}: {error}"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun: '1 row', '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_truncated_list(items: Iterable[Any], max_count: int = 5) -> str:
    """Format the first ``max_count`` items, and the number of the others."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:max_count]) + (f" and {len(texts) - max_count:,} more" if len(texts) > max_count else "")


def format_value(value: Any) -> str:
    """Format an argument for a message: its value if that is short, and otherwise its type."""
    if isinstance(value, Real):
        return str(value)
    if value is None or (isinstance(value, str | list | tuple) and len(repr(value[:61])) <= 60):
        return repr(value)
    name = type(value).__name__
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"


def format_suggestion(name: str, known: Iterable[Any]) -> str:
    """Return ' Did you mean ...?' if a ``known`` name differs from ``name`` only by a typing error, or else ''."""
    by_lowercase = {str(candidate).lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), by_lowercase, n=1, cutoff=_MIN_SIMILARITY)
    matches += [key for key in by_lowercase if _is_one_typo_apart(key, name.lower())]
    return f" Did you mean {by_lowercase[matches[0]]!r}?" if matches else ""


def _is_one_typo_apart(first: str, second: str) -> bool:
    """Return whether one letter is wrong or two are transposed, which difflib's ratio misses in a short name."""
    if len(first) != len(second) or len(first) < 3:
        return False
    differences = [pair for pair in zip(first, second, strict=True) if pair[0] != pair[1]]
    return len(differences) == 1 or (len(differences) == 2 and differences[0] == differences[1][::-1])


def validate_integer(name: str, value: Any, min_value: int) -> int:
    """Return ``value`` as an int, or raise an error that gives its name, its value and the bound."""
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0 or value < min_value:
        raise PybootError(f"{name} must be a whole number, {min_value} or more, but it is {format_value(value)}.")
    return int(value)  # type: ignore[call-overload]
