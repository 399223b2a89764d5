"""Normalize text, and match column names to the formula's variables."""

import unicodedata
from collections.abc import Collection, Iterable

# A column named t must not capture the T of poly(x, 2, raw = T).
_R_CONSTANTS = {"T", "F", "pi"}


def normalize_text(text: str) -> str:
    """Compose accents, which macOS may write as combining characters, and replace no-break spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def normalize_label(label: str) -> str:
    """Remove letter case, repeated spaces, invisible characters and surrounding punctuation."""
    spaced = " ".join(unicodedata.normalize("NFKC", label).split())
    visible = "".join(filter(str.isprintable, spaced))
    return visible.casefold().strip('"').rstrip(".,;")


def match_names(cells: Iterable[object], names: Collection[str]) -> dict[str, str]:
    """Map each cell that denotes one of ``names`` to that name. Case is ignored for a name with no exact match."""
    texts = set(map(str, cells))
    unmatched = {name.casefold(): name for name in sorted(set(names) - texts - _R_CONSTANTS)}
    inexact = {text: unmatched[text.casefold()] for text in texts if text.casefold() in unmatched}
    return inexact | {name: name for name in names if name in texts}


def count_names(cells: Iterable[object], names: Collection[str]) -> int:
    """Count the ``names`` that ``cells`` denote. The header is the row with the highest count."""
    return len(set(match_names(cells, names).values()) - {"."})
