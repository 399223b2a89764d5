"""Detection of user code that changes its own state, such as a function that draws from a captured generator.

A worker gets a copy of that state, so every task would start from the same one.
"""

import hashlib
import random
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType, LazyImportType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from pyboot_cv.rcompat.random_stream import get_current_stream

_LIBRARY_DIRECTORIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_CACHED_FUNCTION_TYPE = type(cache(abs))
# Python fills these class attributes on demand, as in pickling or an isinstance check.
_INTERPRETER_CACHES = frozenset(["__slotnames__", "_abc_impl", "__annotations_cache__"])


class _StatePickler(cloudpickle.Pickler):
    """Pickles the state of a user's functions and classes, which cloudpickle omits if they are importable."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and _is_user_file(value.__module__, value.__code__.co_filename):
            return object, (), (_list_referenced_values(value), vars(value))
        if isinstance(value, type) and _is_user_module(sys.modules.get(value.__module__)):
            attributes = {name: item for name, item in vars(value).items() if name not in _INTERPRETER_CACHES}
            return object, (), (attributes, value.__bases__)
        if isinstance(value, _CACHED_FUNCTION_TYPE) and _is_user_module(sys.modules.get(value.__module__)):
            # The cached values cannot be read, so any call counts as a change of state.
            return object, (), tuple(value.cache_info())
        return super().reducer_override(value)


def _is_user_file(module_name: str | None, path: str) -> bool:
    return str(module_name).partition(".")[0] != "pyboot_cv" and not path.startswith(_LIBRARY_DIRECTORIES)


def _is_user_module(value: Any) -> bool:
    if not isinstance(value, ModuleType):
        return False
    # A namespace package has no file.
    path = vars(value).get("__file__") or next(iter(vars(value).get("__path__", ())), None)
    return path is not None and _is_user_file(value.__name__, path)


def _list_referenced_values(function: FunctionType) -> list[Any]:
    """Return the variables of ``function``, and the attributes that it names of the user's modules among them."""
    names = _list_names(function.__code__)
    # sys.modules has the modules that the function imports in its body.
    values = [namespace.get(name) for namespace in (function.__globals__, sys.modules) for name in names]
    values += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        # A cell is empty until its variable is assigned.
        with suppress(ValueError):
            values.append(cell.cell_contents)
    visited = set()
    for value in values:
        if _is_user_module(value) and value not in visited:
            visited.add(value)
            values.extend(vars(value).get(name) for name in names)
    return [value for value in values if not isinstance(value, ModuleType | LazyImportType | None)]


def _list_names(code: CodeType) -> list[str]:
    nested = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _list_names(constant)]
    return [*code.co_names, *nested]


def compute_state_digest(user_code: tuple[Any, ...]) -> object:
    """Hash R's stream, the `random` module, and all that ``user_code`` refers to.

    If the code cannot be pickled its state is unknown, and the result equals no other.
    """
    digest = hashlib.sha256()
    try:
        _StatePickler(SimpleNamespace(write=digest.update)).dump((user_code, random.getstate()))
    except Exception:
        return object()
    return digest.digest(), get_current_stream().state_version
