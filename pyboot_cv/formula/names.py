"""The names that a formula can use besides the data's columns: t-string values, ``env=``, then the calling frame.

A model function passes ``resolve_namespace(env)`` to ``build_model_frame``, with its formula and expressions as it
received them. One that gets its data later, as `Learner` does, calls `capture_formulas` first.
"""

from collections.abc import Iterable, Mapping
from string.templatelib import Template
from types import FrameType
from typing import Any

from pyboot_cv.formula.caller import find_calling_frame, read_frame_variable, resolve_lazy_import
from pyboot_cv.formula.functions import FUNCTIONS
from pyboot_cv.formula.syntax import parse
from pyboot_cv.formula.templates import render_template
from pyboot_cv.formula.user_functions import is_package_function, is_user_function
from pyboot_cv.utils.data_frames import take_snapshot
from pyboot_cv.utils.errors import PybootError, format_value

FormulaSource = str | Template
NameLookup = Mapping[str, Any]


class Namespace(dict[str, Any]):
    """Declared names. Indexing with any other name reads it from ``frame``, if there is one."""

    def __init__(self, entries: NameLookup, frame: FrameType | None = None) -> None:
        super().__init__(entries)
        self.frame = frame

    def __missing__(self, name: str) -> Any:
        if self.frame is None or not name.isidentifier():
            raise KeyError(name)
        return read_frame_variable(self.frame, name)


def resolve_namespace(env: NameLookup | None) -> Namespace:
    """Return the entries of ``env``, backed by the calling frame. The result is valid during that call only.

    An empty ``env`` declares that the formula uses no Python variable, so it has no frame.
    """
    if isinstance(env, Namespace):
        return env
    if env is None:
        return Namespace({}, find_calling_frame())
    if not isinstance(env, Mapping):
        raise PybootError(f"env must be a dict of names, such as {{'degree': 3}}, but it is {format_value(env)}.")
    names = Namespace(env, find_calling_frame() if env else None)
    for name, value in look_up_names(FUNCTIONS.keys() & env.keys(), env).items():
        # env=globals() also holds a module's imports, which are not meant to replace R's functions.
        is_import = "__name__" in env and callable(value) and not is_user_function(value, name, env["__name__"])
        if is_import or is_package_function(value):
            del names[name]
    return names


def bind_templates(names: NameLookup, *arguments: Any) -> tuple[NameLookup, list[Any]]:
    """Return ``names`` with the values of any t-strings in ``arguments``, and ``arguments`` with those as text."""
    if Template not in map(type, arguments):
        return names, list(arguments)
    bindings = Namespace(names, names.frame if isinstance(names, Namespace) else None)
    return bindings, [render_template(value, bindings) if isinstance(value, Template) else value for value in arguments]


def capture_formulas(env: NameLookup | None, *sources: FormulaSource) -> tuple[Namespace, list[Any]]:
    """Return copies of the values that these formulas or expressions name, and their texts.

    The copies outlive the call, and can be passed on as ``env``.
    """
    names, texts = bind_templates(resolve_namespace(env), *sources)
    symbols = {symbol for text in texts for symbol in parse(text, formula=True).symbols}
    return Namespace({name: take_snapshot(value) for name, value in look_up_names(symbols, names).items()}), texts


def capture_names(sources: Iterable[FormulaSource], env: NameLookup | None) -> Namespace:
    """Return the names that `capture_formulas` copies."""
    return capture_formulas(env, *sources)[0]


def look_up_names(symbols: Iterable[str], names: NameLookup) -> dict[str, Any]:
    """Return the values of those ``symbols`` that ``names`` resolves."""
    values = {}
    for name in symbols:
        try:
            value = names[name]
        except KeyError:
            continue
        values[name] = resolve_lazy_import(value)
    return values


def find_variable_name(value: Any, default: str, caller: FrameType) -> str:
    """Return the name of a variable of ``caller`` that is bound to ``value``, or ``default`` if there is none."""
    for variables in (caller.f_locals, caller.f_globals):
        for name, candidate in list(variables.items()):
            if candidate is value and not name.startswith(("_", "@", ".")):
                return name
    return default
