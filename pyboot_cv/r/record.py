"""Read and write R's results as a JSON record. vignettes/verifying.md describes the format.

The keys are the fields of `Record` and of its nested classes. Users commit these files, so a change to those fields
requires a new `FORMAT_VERSION`, and earlier formats must remain readable.
"""

import json
import math
import os
import secrets
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from pyboot_cv.r.fingerprints import Fingerprints
from pyboot_cv.r.fit_summary import FitSummary
from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.strict_json import replace_non_finite

# Format 2 has format 1's keys. Without the user's code, its data fingerprint covers only the model's columns.
FORMAT_VERSION = 2
_RENEWAL_HINT = "To renew it, run this again where R and rpy2 are installed, and commit the file."


@dataclass(frozen=True)
class Record:
    """R's results. ``fit`` is None without user code, and ``fold_costs`` is None if they would disclose rows."""

    format: int
    versions: dict[str, str]
    fingerprints: Fingerprints
    raw: float
    adjusted: float
    fold_costs: tuple[float, ...] | None
    fit: FitSummary | None


def read_record(path: Path) -> Record | None:
    """Return the record at ``path``, or None if the file does not exist."""
    try:
        content = json.loads(path.read_bytes())
        version = _deserialize(int, content["format"])
        if version <= FORMAT_VERSION:
            return _deserialize(Record, content)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise PybootError(f"The record {path} cannot be read: {error.strerror}. Pass a JSON file's path.") from None
    except KeyError as error:
        raise _make_corrupt_record_error(path, f"it has no {error}") from None
    except (TypeError, ValueError) as error:
        raise _make_corrupt_record_error(path, str(error)) from None
    raise PybootError(f"The record {path} has format {version}, newer than {FORMAT_VERSION}. Upgrade pyboot_cv.")


def _make_corrupt_record_error(path: Path, reason: str) -> PybootError:
    return PybootError(
        f"{path} is damaged, or is not a record ({reason}). "
        "Restore it, or delete it and run this again where R and rpy2 are installed."
    )


def write_record(path: Path, record: Record) -> None:
    """Write ``record`` to ``path`` atomically."""
    content = replace_non_finite(asdict(record))
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary_path.write_bytes(text.encode())
            os.replace(temporary_path, path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise PybootError(f"The record {path} cannot be written: {error.strerror}. Choose another path.") from None


def check_record_matches(path: Path, record: Record, current: Fingerprints, fold_count: int) -> None:
    """Raise unless ``record`` has the ``current`` fingerprints and ``fold_count`` folds."""
    changed = [name for name, value in asdict(current).items() if getattr(record.fingerprints, name) != value]
    if changed:
        advice = " Pass seed= or folds= to get the same folds in each run." if changed == ["folds"] else ""
        raise PybootError(
            f"The record {path} no longer fits: the {' and the '.join(changed)} changed. {_RENEWAL_HINT}{advice}"
        )
    if record.fold_costs is not None and len(record.fold_costs) != fold_count:
        raise _make_corrupt_record_error(path, f"it has {len(record.fold_costs)} costs for {fold_count} folds")


def _deserialize(annotation: Any, value: Any) -> Any:
    """Convert the JSON ``value`` to the type ``annotation``, or raise KeyError, TypeError or ValueError."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        assert arguments[1] is NoneType
        return None if value is None else _deserialize(arguments[0], value)
    if is_dataclass(annotation):
        fields = _deserialize(dict, value)
        hints = get_type_hints(annotation)
        return annotation(**{name: _deserialize(hint, fields[name]) for name, hint in hints.items()})  # type: ignore[operator]
    if origin is tuple:
        items = _deserialize(list, value)
        item_types = arguments[:1] * len(items) if ... in arguments else arguments
        return tuple(_deserialize(item_type, item) for item_type, item in zip(item_types, items, strict=True))
    if origin is dict:
        return {key: _deserialize(arguments[1], item) for key, item in _deserialize(dict, value).items()}
    if annotation is float and (value is None or type(value) is int):
        return math.nan if value is None else float(value)
    if type(value) is not annotation:
        raise TypeError(f"it has a {type(value).__name__} instead of a {annotation.__name__}")
    return value
