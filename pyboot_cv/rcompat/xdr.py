"""Extend the ``rdata`` package's parser of R's default format to the types that a workspace commonly holds.

A workspace is one stream, so a data frame is reachable only if every other object parses. The type codes are
documented in "R Internals", under "Serialization Formats".
"""

from typing import Any, override

from rdata.parser._xdr import ParserXDR

# A type that rdata lacks maps to a supported type with the same layout. None is a column that `read_r` converts.
_SUBSTITUTE_TYPES = {
    24: 9,  # A raw vector, as a string's bytes.
    248: 249,  # A package environment, as a namespace.
    250: 253,  # The base namespace, as the global environment.
    252: 251,  # The unbound value, which a glm's family holds, as a missing argument.
}
# Bytecode passes these types to parse_R_object as info_int, and no flags follow in the stream.
_BYTECODE_TYPES = {2, 6, 21, 239, 240, 243, 244}


class XdrParser(ParserXDR):
    """A parser of the bytes after the format line. ALTREP vectors are left unexpanded."""

    def __init__(self, data: memoryview) -> None:
        super().__init__(data, expand_altrep=False, altrep_constructor_dict={})

    @override
    def parse_R_object(self, references: Any = None, repeats: Any = None, info_int: int | None = None) -> Any:
        if info_int in _BYTECODE_TYPES:
            return super().parse_R_object(references, repeats, info_int)
        # The type is the last byte of the object's big-endian flags.
        index = self.file.tell() + 3
        with self.file.getbuffer() as buffer:
            buffer[index] = _SUBSTITUTE_TYPES.get(buffer[index], buffer[index])
        # A function among bytecode constants is an ordinary object, for which rdata must drop the bytecode's state.
        return super().parse_R_object(references)
