"""Imports of the packages that only some features need."""

from importlib import import_module
from types import ModuleType

from pyboot_cv.utils.errors import PybootError


def import_optional(package: str, purpose: str) -> ModuleType:
    """Import ``package``, or say how to install it. ``purpose`` starts the message: 'Reading a Parquet file'."""
    try:
        return import_module(package)
    except ImportError as error:
        raise PybootError(f"{purpose} needs {package}. Install it with: pip install {package}") from error
