"""R's ``match.arg``: an option may be abbreviated to any unambiguous prefix."""

from collections.abc import Sequence

from pyboot_cv.utils.errors import PybootError, format_value


def match_choice(name: str, value: object, choices: Sequence[str]) -> str:
    """Return the element of ``choices`` that ``value`` abbreviates. ``name`` is the argument's name, for errors."""
    if isinstance(value, str) and value in choices:
        return value
    matches = [choice for choice in choices if isinstance(value, str) and choice.startswith(value)]
    if len(matches) == 1:
        return matches[0]
    *leading, last = map(repr, choices)
    raise PybootError(f"{name} must be {', '.join(leading)} or {last}, but it is {format_value(value)}.")
