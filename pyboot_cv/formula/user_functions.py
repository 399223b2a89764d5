"""Python functions that a formula calls."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

lazy import cloudpickle

_INSTALL_DIRECTORIES = ("site-packages", "dist-packages")


@dataclass(frozen=True)
class UserFunction:
    """A function that is bound to a formula. It can be pickled even if it is local or a lambda."""

    call: Callable[..., Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_function, (cloudpickle.dumps(self.call),)


def _unpickle_function(pickled: bytes) -> UserFunction:
    return UserFunction(cloudpickle.loads(pickled))


def is_package_function(value: object) -> bool:
    """Return whether ``value`` is a function of this package, such as ``poly``, which stands for R's."""
    return callable(value) and str(getattr(value, "__module__", "")).partition(".")[0] == "pyboot_cv"


def is_user_function(value: object, name: str, calling_module: str | None) -> bool:
    """Return whether the user defined the function ``value``, or aliased it to ``name`` as in ``log = np.log10``.

    A library function under its original name, as after ``from numpy import log``, is neither.
    """
    if not callable(value) or inspect.isclass(value) or is_package_function(value):
        return False
    # A ufunc that is defined outside numpy, as in scipy.special, has no __module__.
    module_name = getattr(value, "__module__", None) or "numpy"
    if isinstance(value, partial) or module_name == calling_module or not _is_library_module(module_name):
        return True
    return getattr(value, "__name__", None) != name and getattr(sys.modules.get(module_name), name, None) is not value


def _is_library_module(module_name: str) -> bool:
    if module_name.partition(".")[0] in sys.stdlib_module_names:
        return True
    path = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return any(directory in path for directory in _INSTALL_DIRECTORIES)
