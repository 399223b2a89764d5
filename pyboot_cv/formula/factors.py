"""R's factor functions. Most return a `LevelMapping`, which is fitted to the full data and applies to any rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyboot_cv.formula.contrasts import build_named_contrasts, resize_contrasts
from pyboot_cv.formula.operators import align_arrays, extract_scalar
from pyboot_cv.rcompat.vectors import Vector, VectorKind, make_number_labels
from pyboot_cv.utils import limits
from pyboot_cv.utils.errors import PybootError, format_truncated_list, validate_integer

_NA = Vector(np.array([np.nan]), "logical")

# A value's label, or None for a missing value.
SourceLabel = str | None


@dataclass(frozen=True)
class LevelMapping:
    """A mapping from the values ``sources`` to the levels ``labels``.

    Any other value becomes NA if ``is_explicit``, which means that the user listed the levels, and raises otherwise.
    """

    sources: tuple[SourceLabel, ...]
    labels: tuple[str, ...]
    ordered: bool
    is_explicit: bool = False
    contrasts: Vector | None = None

    def __call__(self, x: Vector) -> Vector:
        """Return ``x`` as a factor with the levels ``labels``."""
        factor = x.as_factor()
        if not self.is_explicit:
            factor.check_known_levels([source for source in self.sources if source is not None], "The factor")
        levels = {label: code for code, label in enumerate(dict.fromkeys(self.labels))}
        codes = {source: levels[label] for source, label in zip(self.sources, self.labels, strict=True)}
        code_table = np.array([codes.get(source, np.nan) for source in (*factor.labels, None)], float)
        kind: VectorKind = "ordered" if self.ordered else "factor"
        return Vector(code_table[factor.codes], kind, tuple(levels), contrasts=self.contrasts)


def _get_row_labels(x: Vector) -> list[SourceLabel]:
    factor = x.as_factor()
    return [factor.labels[code] if code >= 0 else None for code in factor.codes]


def _get_distinct_labels(x: Vector) -> list[SourceLabel]:
    labels = x.as_factor().labels
    return [*labels, None] if x.missing.any() else [*labels]


def _make_default_labels(sources: Sequence[SourceLabel]) -> tuple[str, ...]:
    if None in sources and "NA" in sources:
        raise PybootError(
            "Missing values cannot become the level NA, since 'NA' is a level already. Rename that level."
        )
    return tuple("NA" if source is None else source for source in sources)


def factor(
    x: Vector,
    levels: Vector | None = None,
    labels: Vector | None = None,
    exclude: Vector | None = _NA,
    ordered: Vector | None = None,
) -> LevelMapping:
    """Return the level mapping of R's ``factor``."""
    candidates = _get_distinct_labels(x) if levels is None else _get_row_labels(levels)
    excluded = {None} if exclude is _NA else set(() if exclude is None else _get_row_labels(exclude))
    sources = tuple(source for source in candidates if source not in excluded)
    names = _make_default_labels(sources) if labels is None else labels.as_text()
    if len(names) == 1 and len(sources) > 1:
        names = tuple(f"{names[0]}{i + 1}" for i in range(len(sources)))
    if len(names) != len(sources) or len(set(sources)) != len(sources):
        raise PybootError(f"levels ({format_truncated_list(sources)}) must be distinct, with one label per level.")
    is_ordered = x.kind == "ordered" if ordered is None else bool(extract_scalar(ordered, "ordered"))
    return LevelMapping(sources, names, is_ordered, is_explicit=levels is not None or bool(excluded - {None}))


def as_factor(x: Vector) -> LevelMapping:
    """Return the level mapping of R's ``as.factor``, which keeps unused levels."""
    levels = x.labels if x.is_factor else x.as_factor().labels
    return LevelMapping(levels, levels, x.kind == "ordered")


def ordered(
    x: Vector, levels: Vector | None = None, labels: Vector | None = None, exclude: Vector | None = _NA
) -> LevelMapping:
    """Return the level mapping of R's ``ordered``."""
    return replace(factor(x, levels, labels, exclude), ordered=True)


def add_na(x: Vector, ifany: Vector | None = None) -> LevelMapping:
    """Return the level mapping of R's ``addNA``, in which NA is a level."""
    mapping = as_factor(x)
    if ifany is not None and extract_scalar(ifany, "ifany") and not x.missing.any():
        return mapping
    sources = (*mapping.sources, None)
    return replace(mapping, sources=sources, labels=_make_default_labels(sources))


def relevel(x: Vector, ref: Vector | None) -> LevelMapping:
    """Return the level mapping of R's ``relevel``, in which ``ref`` is the first level."""
    if x.kind not in ("factor", "text"):
        raise PybootError("relevel needs an unordered factor. Write relevel(factor(x), ref = ...).")
    is_label = ref is not None and ref.has_levels
    choices = x.labels if is_label else make_number_labels(len(x.labels))
    if ref is None or len(ref) != 1 or _get_row_labels(ref)[0] not in choices:
        raise PybootError(
            f"ref must be one of the levels, in quotes: {format_truncated_list(map(repr, x.labels), 12)}."
        )
    first = x.labels[choices.index(ref.as_text()[0])]
    levels = (first, *(level for level in x.labels if level != first))
    return LevelMapping(levels, levels, False)


def interaction(first: Vector, *others: Vector) -> Vector:
    """Return R's ``interaction``: a factor with one level per combination of the arguments' levels."""
    product = first.as_factor()
    for other in map(Vector.as_factor, others):
        limits.check_size(1, len(product.labels) * len(other.labels), "This factor", "Cross fewer levels.")
        codes, other_codes = align_arrays(product.values, other.values)
        labels = tuple(f"{a}.{b}" for b in other.labels for a in product.labels)
        product = Vector(codes + len(product.labels) * other_codes, "factor", labels)
    return Vector(product.values, "factor", product.labels).recode_levels(list(dict.fromkeys(product.labels)))


def attach_contrasts(
    x: Vector, contr: Vector | None = None, how_many: Vector | None = None, *, base: Vector | None = None
) -> LevelMapping:
    """Return the level mapping of R's ``C``, which carries the contrasts ``contr``."""
    if x.kind == "numeric":
        raise PybootError("C() sets the contrasts of a factor, as in R. For a numeric x, write factor(x).")
    mapping = LevelMapping(x.levels, x.levels, x.kind == "ordered")
    if contr is None or (contr.has_levels and len(contr) == 1):
        default = "contr.poly" if mapping.ordered else "contr.treatment"
        name = default if contr is None else contr.as_text()[0]
        contr = build_named_contrasts(name, x.levels, _validate_optional_count("base", base))
    elif base is not None:
        raise PybootError("A matrix of contrasts has no base. Remove the base argument.")
    column_count = _validate_optional_count("how.many", how_many) or len(x.levels) - 1
    return replace(mapping, contrasts=resize_contrasts(x.levels, contr, column_count))


def make_contrast_function(name: str) -> Callable[..., Vector]:
    """Return R's contrast function ``name``, whose argument ``n`` is a level count or the level labels."""

    def build_matrix(n: Vector, *, base: Vector | None = None) -> Vector:
        if len(n) > 1:
            return build_named_contrasts(name, n.as_text(), _validate_optional_count("base", base))
        limits.check_size(1, extract_scalar(n, "n"), "The matrix of contrasts", "Use fewer levels.")
        levels = make_number_labels(validate_integer("n", extract_scalar(n, "n"), 2))
        return build_named_contrasts(name, levels, _validate_optional_count("base", base))

    return build_matrix


def _validate_optional_count(name: str, value: Vector | None) -> int | None:
    return None if value is None else validate_integer(name, extract_scalar(value, name), 1)
