"""Name lookup in the calling frame: its locals, then its globals. No other frame's variables are read."""

import inspect
from dataclasses import dataclass
from numbers import Real
from types import FrameType, LazyImportType
from typing import Any

from pyboot_cv.formula.enclosing_scopes import find_enclosing_names
from pyboot_cv.formula.functions import CONSTANTS, FUNCTIONS
from pyboot_cv.formula.user_functions import is_user_function
from pyboot_cv.utils.errors import find_caller_frame

# These call a function on behalf of their caller, as in ``data.pipe(fit)``.
_FORWARDING_PACKAGES = frozenset(["pyboot_cv", "runpy", "pandas", "sklearn"])
# These run a call that was written elsewhere, as in ``delayed(lm)(formula, data)``, so there is no calling frame.
_SCHEDULER_PACKAGES = frozenset(
    ["joblib", "loky", "multiprocessing", "concurrent", "threading", "asyncio", "dask", "distributed"]
)
_UNBOUND = sentinel("_UNBOUND")


@dataclass(frozen=True)
class UnresolvedName:
    """The result of a failed lookup, which is an error unless the name is a column.

    If R also defines the name, it is an error only if ``conflicts_with_r`` is True.
    """

    reason: str
    conflicts_with_r: bool


def find_calling_frame() -> FrameType | None:
    """Return the frame of the user's code that called into the package, or None if a scheduler made the call."""
    frame: FrameType | None = find_caller_frame()[0]
    while frame is not None:
        package = str(frame.f_globals.get("__package__") or frame.f_globals.get("__name__")).partition(".")[0]
        if package in _SCHEDULER_PACKAGES:
            return None
        # A doctest has a copy of its module's globals, but is the user's code.
        if package not in _FORWARDING_PACKAGES or frame.f_code.co_filename.startswith("<doctest"):
            return frame
        frame = frame.f_back
    return None


def resolve_lazy_import(value: Any) -> Any:
    """Return the imported object if ``value`` is the proxy that a ``lazy`` import leaves in a module's globals."""
    return value.resolve() if isinstance(value, LazyImportType) else value


def read_frame_variable(frame: FrameType, name: str) -> Any:
    """Return the value of ``name`` in ``frame``, or an `UnresolvedName`. Raise KeyError if it is unbound or R's."""
    code, ambiguity = frame.f_code, None
    value = frame.f_locals.get(name, _UNBOUND)
    if value is _UNBOUND:
        enclosing_names = find_enclosing_names(code)
        if enclosing_names is None:
            reason = "may be a variable of an enclosing scope, whose source is not available"
            # Nearly every formula calls one of R's functions, so only its constants can be rejected on suspicion.
            ambiguity = UnresolvedName(reason, conflicts_with_r=name in CONSTANTS)
        elif name in enclosing_names:
            reason = "is a variable of an enclosing scope, which a plain string does not capture"
            return UnresolvedName(reason, conflicts_with_r=True)
        elif code.co_flags & inspect.CO_OPTIMIZED and name in code.co_varnames + code.co_cellvars + code.co_freevars:
            ambiguity = UnresolvedName(f"is a variable of {code.co_name} that has no value", conflicts_with_r=False)
        value = frame.f_globals.get(name, _UNBOUND)
    value = resolve_lazy_import(value)

    if value is not _UNBOUND and _conflicts_with_r(name, value, frame):
        return UnresolvedName("is defined both by R and by the calling code", conflicts_with_r=True)
    if ambiguity:
        return ambiguity
    if value is _UNBOUND or name in CONSTANTS or (name in FUNCTIONS and callable(value)):
        raise KeyError(name)
    return value


def _conflicts_with_r(name: str, value: Any, frame: FrameType) -> bool:
    if name in CONSTANTS:
        return not (isinstance(value, Real) and value == CONSTANTS[name])
    # As in R, a variable that is not a function, such as c = 3, does not shadow a function.
    return name in FUNCTIONS and is_user_function(value, name, frame.f_globals.get("__name__"))
