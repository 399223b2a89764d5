"""R's sort order for text in an English locale: ``_z 10 9 a A b B``.

This is the Unicode collation order, which compares base letters, then accents, then case.
"""

import unicodedata
from functools import lru_cache

_PUNCTUATION_ORDER = "\t\n\v\f\r _-–—,;:!¡?¿.·'‘’\"“”«»()[]{}§¶@*/\\&#%‰`^°©®+±÷×<=>¬|~≤≥¢$£¥€"
_PUNCTUATION_RANK = {symbol: rank - len(_PUNCTUATION_ORDER) for rank, symbol in enumerate(_PUNCTUATION_ORDER)}
# Unicode has no decomposition for these letters, but collates them as a base letter with an accent.
_EXTRA_DECOMPOSITIONS = str.maketrans(
    {"ø": "o\u0338", "đ": "d\u0338", "ð": "d\u0339", "ł": "l\u0338", "æ": "a\u0339e", "œ": "o\u0339e", "ß": "s\u0339s"}
)
_ACCENT_RANK = {
    accent: rank for rank, accent in enumerate("\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307", 1)
}


# Every fit to a fold or a resample sorts the same levels again.
@lru_cache(maxsize=4096)
def make_collation_key(text: str) -> tuple[list[int], list[int], list[bool], str]:
    """Return the key that sorts ``text`` in R's order."""
    letters, accents, is_uppercase = [], [], []
    for character in unicodedata.normalize("NFKD", text):
        for part in character.lower().translate(_EXTRA_DECOMPOSITIONS):
            if unicodedata.combining(part):
                accents.append(_ACCENT_RANK.get(part, ord(part)))
            else:
                letters.append(_PUNCTUATION_RANK.get(part, ord(part)))
                accents.append(0)
                is_uppercase.append(character.isupper())
    return letters, accents, is_uppercase, text
