"""Evaluate code in rpy2's embedded R, which the user may also be using. Values are passed as data, never as code."""

import logging
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy from rpy2 import rinterface

from pyboot_cv.rcompat.vectors import Vector, to_vector
from pyboot_cv.utils.errors import PybootError

INSTALL_COMMAND = "micromamba install -c conda-forge r-base=4.5 r-boot r-mass && pip install rpy2"


def get_r_file_path(name: str) -> Path:
    """Return the path of this package's R file ``name``."""
    return Path(__file__).with_name(f"{name}.R")


def load_r_definitions(*names: str) -> str:
    """Return R code that assigns the function in each R file of ``names`` to that name."""
    return "\n".join(f"{name} <-\n{get_r_file_path(name).read_text(encoding='utf-8')}" for name in names)


@cache
def _get_helper_environment() -> Any:
    """Return the environment of the R helpers. Its parent is the stats namespace, so user globals mask nothing."""
    ri = start()
    scope = ri.baseenv["new.env"](parent=ri.baseenv["asNamespace"]("stats"))
    ri.evalr(load_r_definitions("build_response", "as_r_value", "cross_validate", "evaluate"), envir=scope)
    return scope


@cache
def start() -> Any:
    """Start R if necessary, and return ``rpy2.rinterface``."""
    # A PyPI build of rpy2 logs its fallback to ABI mode as an error, although that mode works.
    logging.getLogger("rpy2.rinterface_lib.openrlib").addFilter(lambda record: record.levelno > logging.WARNING)
    try:
        rinterface.initr()
    # rpy2 raises several exception types if R is absent or too old.
    except Exception as error:
        raise PybootError(
            f"pyboot_cv.r requires R and rpy2, which did not start ({error}).\nInstall R, then rpy2: {INSTALL_COMMAND}"
        ) from error
    return rinterface


def run(code: str, /, **values: Any) -> Any:
    """Evaluate ``code`` in a new environment that holds ``values``, and return the last value.

    Vectors are returned as arrays, factors as categoricals, named lists as dicts and other lists as lists. R's warnings
    are suppressed, and its errors raised as ``PybootError``. The code runs with R's default options. The session's
    options and seed are then restored.
    """
    evaluate = _get_helper_environment()["evaluate"]
    failures: list[Exception] = []

    def wrap_callback(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            try:
                return _convert_to_r(function(*map(_convert_from_r, arguments)))
            except Exception as failure:
                failures.append(failure)
                return _convert_to_r(np.nan)

        return call

    # R crashes if a callback that it holds is garbage-collected, so these stay referenced until it returns.
    callbacks = {name: wrap_callback(value) for name, value in values.items() if callable(value)}
    r_functions = {name: rinterface.rternalize(callback) for name, callback in callbacks.items()}
    outcome = _convert_from_r(evaluate(_convert_to_r(code), _convert_to_r(values | r_functions)))
    if failures:
        raise failures[0]
    return unwrap_result(outcome)


def unwrap_result(outcome: Mapping[str, Any]) -> Any:
    """Return the value in the ``outcome`` of evaluate.R, or raise its error."""
    if "error" in outcome:
        raise PybootError(f"R stopped: {outcome['error'][0]}")
    return outcome["value"]


def _convert_to_r(value: Any) -> Any:
    ri = start()
    if value is None:
        return ri.NULL
    if isinstance(value, ri.Sexp):
        return value
    if isinstance(value, Mapping | pd.DataFrame):
        items = ri.ListSexpVector([_convert_to_r(item) for _, item in value.items()])
        if len(items):
            items.names = ri.StrSexpVector([str(name) for name in value])
        return ri.baseenv["list2DF"](items) if isinstance(value, pd.DataFrame) else items
    vector = value if isinstance(value, Vector) else to_vector(value, "A value for R")
    numbers = vector.values.flatten("F")
    flat = ri.FloatSexpVector.from_memoryview(memoryview(numbers)) if numbers.size else ri.FloatSexpVector([])
    kind, labels = ri.StrSexpVector([vector.kind]), ri.StrSexpVector(vector.labels)
    return _get_helper_environment()["as_r_value"](flat, kind, labels, ri.IntSexpVector(vector.values.shape))


def _convert_from_r(value: Any) -> Any:
    ri = start()
    base = ri.baseenv
    if isinstance(value, ri.ListSexpVector):
        items = [_convert_from_r(item) for item in value]
        names = _convert_from_r(base["names"](value))
        return items if names is None else dict(zip(names, items, strict=True))
    if isinstance(value, ri.StrSexpVector):
        return np.array([None if text is ri.NA_Character else text for text in value], dtype=object)
    if not isinstance(value, ri.FloatSexpVector | ri.IntSexpVector | ri.BoolSexpVector):
        return None
    numbers = np.array(base["as.double"](value).memoryview()) if len(value) else np.empty(0)
    if "factor" in value.rclass:
        codes = np.fmax(numbers, 0).astype(int) - 1
        return pd.Categorical.from_codes(codes, list(value.do_slot("levels")), "ordered" in value.rclass)
    if not isinstance(value, ri.FloatSexpVector) and not np.isnan(numbers).any():
        numbers = numbers.astype(bool if isinstance(value, ri.BoolSexpVector) else int)
    return numbers.reshape(tuple(base["dim"](value) or [-1]), order="F")
