"""Lazy access to the R objects in a file, based on the parse tree of the ``rdata`` package.

rdata's converter is not used. It converts every object of a workspace, so one fitted model can make it fail. It also
misreads compact vectors: it truncates ``10:1``, and loses the NA of ``as.character(c(1, NA))``.
"""

import codecs
import math
import re
import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pyboot_cv.utils.errors import PybootError
from pyboot_cv.utils.optional_imports import import_optional
lazy from pyboot_cv.rcompat.xdr import XdrParser

# The flags for a string's encoding. A string without either is in the encoding of the session that saved it.
_LATIN1, _UTF8 = 1 << 2, 1 << 3
_COMPRESSION_MODULES = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma", b"\x28\xb5\x2f\xfd": "zstd"}
# A workspace has one more line than an .rds file. The formats are ASCII, native binary and XDR.
_HEADER_PATTERN = re.compile(rb"(RD[ABX][23]\r?\n)?(?P<format>[ABX])\r?\n")
# R's NA is the NaN whose low 32 bits are 1954.
_NA_PAYLOAD = struct.pack("<I", 1954)


@dataclass(frozen=True)
class SerializedRObject:
    """An R object, whose elements and attributes are converted on demand."""

    node: Any
    encoding: str

    @property
    def is_workspace(self) -> bool:
        """Whether this is the root of an .RData file, which maps names to objects."""
        return self.node.info.type.name == "LIST"

    def get_entries(self) -> dict[str, SerializedRObject]:
        """Return the objects of a workspace by name."""
        return dict(self._iterate_pairlist(self.node))

    @cached_property
    def attributes(self) -> dict[str, SerializedRObject]:
        """The attributes by name."""
        return dict(self._iterate_pairlist(self.node.value[2] if self._is_altrep else self.node.attributes))

    def get_attribute(self, name: str) -> list[Any]:
        """Return the elements of the attribute ``name``, or an empty list if it is absent."""
        return list(self.attributes[name].get_elements()) if name in self.attributes else []

    def inherits(self, name: str) -> bool:
        """Return whether the class attribute contains ``name``."""
        return name in self.get_attribute("class")

    def get_elements(self) -> np.ndarray:
        """Return the numbers, strings or child objects. An integer or logical vector is masked where it is NA."""
        kind, value = self.node.info.type.name, self.node.value
        if self._is_altrep:
            return self._expand_altrep()
        if kind in ("LGL", "INT", "REAL", "CPLX"):
            return value
        if kind == "STR":
            return np.array([self._decode_string(string) for string in value], object)
        if kind == "VEC":
            return np.array([SerializedRObject(item, self.encoding) for item in value], object)
        if kind == "NILVALUE":
            return np.array([], object)
        raise PybootError("Unsupported R type; expected numbers, logicals, text or a list. Remove it in R.")

    def format_elements(self) -> list[str | None]:
        """Return R's ``as.character`` of an atomic vector, with None for NA."""
        elements = self.get_elements()
        if elements.dtype.kind == "b":
            return [None if element is None else str(element).upper() for element in elements.tolist()]
        if elements.dtype.kind == "O":
            return elements.tolist()
        return [_as_character(number, 0) for number in elements.tolist()]

    @property
    def is_list(self) -> bool:
        """Whether this is a list, which includes data frames."""
        return self.node.info.type.name == "VEC"

    @property
    def _is_altrep(self) -> bool:
        """Whether R saved a compact representation (ALTREP) instead of the elements."""
        return self.node.info.type.name == "ALTREP"

    def _expand_altrep(self) -> np.ndarray:
        class_info, state, _ = self.node.value
        altrep_class = self._decode_symbol(class_info.value[0])
        if altrep_class in ("compact_intseq", "compact_realseq"):
            length, start, step = state.value
            return (start + step * np.arange(length)).astype(np.int32 if altrep_class == "compact_intseq" else float)
        if altrep_class.startswith("wrap_"):
            return SerializedRObject(state.value[0], self.encoding).get_elements()
        if altrep_class == "deferred_string":
            numbers, scipen = (SerializedRObject(part, self.encoding).get_elements() for part in state.value)
            return np.array([_as_character(number, scipen[0]) for number in numbers.tolist()], object)
        raise PybootError(
            f"Unsupported ALTREP class {altrep_class!r}, which only R can expand. Copy the vector in R, and save again."
        )

    def _iterate_pairlist(self, node: Any) -> Iterator[tuple[str, SerializedRObject]]:
        while node is not None and node.info.type.name == "LIST":
            element, rest = node.value
            yield self._decode_symbol(node.tag), SerializedRObject(element, self.encoding)
            node = rest

    def _decode_symbol(self, node: Any) -> str:
        return str(self._decode_string((node.referenced_object or node).value))

    def _decode_string(self, string: Any) -> str | None:
        if string.value is None:
            return None
        flags = string.info.gp
        # R reads text marked as Latin-1 as Windows does.
        encoding = "utf-8" if flags & _UTF8 else "cp1252" if flags & _LATIN1 else self.encoding
        try:
            return string.value.decode(encoding)
        except UnicodeDecodeError:
            raise PybootError(
                f"The text {string.value[:40]!r} is not in {encoding}. Convert it in R with iconv, and save again."
            ) from None


def _as_character(number: float | None, scipen: int) -> str | None:
    """Return R's ``as.character(number)``: 15 digits in the shorter notation, with the penalty ``scipen``."""
    if number is None:
        return None
    if isinstance(number, int):
        return str(number)
    if math.isnan(number):
        return None if struct.pack("<d", number).startswith(_NA_PAYLOAD) else "NaN"
    if math.isinf(number):
        return "Inf" if number > 0 else "-Inf"
    rounded = float(f"{number:z.15g}")
    # A large integer keeps all of its digits in fixed notation.
    fixed = f"{number:z.0f}" if number % 1 == 0 else np.format_float_positional(rounded, trim="-")
    scientific = np.format_float_scientific(rounded, trim="-")
    return fixed if len(fixed) <= len(scientific) + scipen else scientific


def load_r_file(path: Path) -> SerializedRObject:
    """Return the object in the .rds file ``path``, or the workspace if it is an .RData file."""
    rdata = import_optional("rdata", "Reading R's files")
    content = _read_decompressed(path)
    header = _HEADER_PATTERN.match(content)
    if header is None:
        raise PybootError("The file is damaged, or was not written by R's saveRDS or save.")
    try:
        # rdata warns if it gets no file extension, although it detects the format from the content.
        with warnings.catch_warnings(action="ignore"):
            if header["format"] == b"X":
                parser = XdrParser(memoryview(content)[header.end() :])
                parsed = parser.parse_all()
                parser.check_complete()
            else:
                parsed = rdata.parser.parse_data(content, expand_altrep=False)
        encoding = codecs.lookup(parsed.extra.encoding or "utf-8").name
    except Exception as error:  # rdata defines no exception type.
        raise PybootError(
            f"The file holds an object that the rdata package cannot parse, or is truncated ({error!r:.80}). "
            "In R, save the data frame alone with saveRDS."
        ) from error
    # R in the C locale declares ASCII, yet passes UTF-8 through.
    return SerializedRObject(parsed.object, "utf-8" if encoding == "ascii" else encoding)


def _read_decompressed(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise PybootError(f"The file cannot be opened ({error.strerror}).") from None
    for signature, module_name in _COMPRESSION_MODULES.items():
        if content.startswith(signature):
            module = import_module(f"compression.{module_name}")
            try:
                return module.decompress(content)
            except Exception as error:  # The four modules' exceptions have no other common base.
                raise PybootError(f"The file is damaged: {module_name} decompression failed ({error}).") from error
    return content
