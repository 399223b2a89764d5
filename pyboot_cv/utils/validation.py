"""Validation of a public call's argument names, which users bring from R, and of its numeric arguments."""

import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import wraps
from numbers import Real
from typing import Any

import numpy as np

from pyboot_cv.utils.errors import PybootError, format_count, format_suggestion, format_value, validate_integer

# Unlike numbers.Real, this is quick to test for, and its members compare with an int of any size.
Number = int | float | np.integer | np.floating


def validate_call[**P, R](
    *,
    aliases: Mapping[str, str] | None = None,
    replacements: Mapping[str, str] | None = None,
    not_ported: str = "",
    order_hint: str = "",
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorate a function so that a call that does not match its signature raises a `PybootError` with the fix.

    R's names are given with underscores for dots.

    Parameters
    ----------
    aliases
        R's names that are accepted, each with its Python name: ``{"glmfit": "fit"}``.
    replacements
        R's names that are rejected, each with a sentence on what to write: ``{"ncpus": "Pass n_jobs."}``.
    not_ported
        R's names that have no counterpart, separated by spaces.
    order_hint
        A sentence for an argument given twice. R matches names before positions, so such a call can be right in R.
    """
    python_names = dict(aliases or {})
    error_messages = {name: f"R's argument {name!r} is not ported." for name in not_ported.split()}
    error_messages |= {
        name: f"R's argument {name!r} is written differently. {fix}" for name, fix in (replacements or {}).items()
    }

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        function_name = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]

        @wraps(function)
        def call_with_validation(*arguments: P.args, **keywords: P.kwargs) -> R:
            for keyword in list(keywords):
                name = keyword.replace(".", "_")
                if name in error_messages:
                    raise PybootError(f"{function_name}: {error_messages[name]}")
                if name in python_names:
                    if python_names[name] in keywords:
                        raise PybootError(
                            f"{function_name} got both {python_names[name]} and its alias {keyword}. Drop either."
                        )
                    keywords[python_names[name]] = keywords.pop(keyword)
            try:
                return function(*arguments, **keywords)
            except TypeError:
                # Inspecting the signature only after a failure keeps a valid call fast.
                signature = inspect.signature(function, annotation_format=Format.STRING)
                if mismatch := _describe_signature_mismatch(signature, len(arguments), keywords, order_hint):
                    raise PybootError(f"{function_name} {mismatch}") from None
                raise

        return call_with_validation

    return decorate


def _describe_signature_mismatch(
    signature: inspect.Signature, positional_count: int, keywords: Mapping[str, Any], order_hint: str
) -> str | None:
    """Describe why the arguments do not match ``signature``, or return None if they do."""
    parameters = signature.parameters.values()
    kinds = {parameter.kind for parameter in parameters}
    named = [
        parameter for parameter in parameters if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    positional_names = [parameter.name for parameter in named if parameter.kind != parameter.KEYWORD_ONLY]
    keyword_names = [
        parameter.name
        for parameter in named
        if parameter.kind != parameter.POSITIONAL_ONLY and parameter.name != "self"
    ]
    bound_names = positional_names[:positional_count]
    visible_names = [name for name in positional_names if name != "self"]

    for name in keywords:
        if name not in keyword_names and inspect.Parameter.VAR_KEYWORD not in kinds:
            keyword_list = (
                f"Its named arguments are {', '.join(keyword_names)}." if keyword_names else "It takes none by name."
            )
            return f"has no argument {name!r}.{format_suggestion(name, keyword_names)} {keyword_list}"
        if name in keyword_names and name in bound_names:
            fix = (
                order_hint
                or f"Unnamed arguments are taken in the order {', '.join(visible_names)}, so name the later ones."
            )
            return f"got {name} twice, by position and by name. {fix}"
    if positional_count > len(positional_names) and inspect.Parameter.VAR_POSITIONAL not in kinds:
        if not visible_names:
            return "takes no unnamed arguments."
        limit = format_count(len(visible_names), "unnamed argument")
        return f"takes at most {limit}: {', '.join(visible_names)}. Name the others."
    missing = [
        parameter.name
        for parameter in named
        if parameter.default is parameter.empty and parameter.name not in (*bound_names, *keywords)
    ]
    return f"needs {' and '.join(missing)}, which the call does not give." if missing else None


def validate_boolean(name: str, value: Any) -> bool:
    """Return ``value`` as a bool. It may be 0 or 1, or a vector of length one as in R."""
    if np.size(value) != 1 or np.ravel(value)[0] not in (0, 1):
        raise PybootError(f"{name} must be TRUE or FALSE, but it is {format_value(value)}.")
    return bool(np.ravel(value)[0])


def validate_finite_number(
    name: str, value: Any, rule: str = "a finite number", predicate: Callable[[Any], bool] = math.isfinite
) -> float:
    """Return ``value`` as a float if ``predicate`` holds, or raise an error that states ``rule``."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not value < math.inf
        or value <= -math.inf
        or not predicate(value)
    ):
        raise PybootError(f"{name} must be {rule}, but it is {format_value(value)}.")
    return float(value)


def validate_size(name: str, value: Any, min_value: int, max_value: int) -> int:
    """Return a size as an int, or raise an error that gives the limit. Call it before allocating."""
    if isinstance(value, Number) and value > max_value:
        raise PybootError(f"{name} is {format_value(value)}, but the limit is {max_value:,}. Use a smaller {name}.")
    return validate_integer(name, value, min_value)
