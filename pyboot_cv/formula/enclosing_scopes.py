"""The names that the scopes around a nested function bind, read from its source.

Python does not look inside strings, so the lambda below does not capture ``degree``::

    degree = 1
    def build_fitter(degree):
        return lambda rows: lm("y ~ poly(x, degree)", rows)

Its frame shows only the global, which is the wrong variable. The source shows that the lookup must fail instead.
"""

import ast
import inspect
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import NamedTuple

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_ANONYMOUS_CODE_NAMES = {ast.Lambda: "<lambda>", ast.GeneratorExp: "<genexpr>"}


class _SourceScope(NamedTuple):
    """A definition, lambda or comprehension, with the names that it binds for the scopes nested in it.

    ``code_name`` is the ``co_name`` of its code object, or None for an inlined comprehension, which has no code object.
    """

    code_name: str | None
    lines: range
    names: frozenset[str]


def find_enclosing_names(code: CodeType) -> frozenset[str] | None:
    """Return the names that the scopes around ``code`` bind, or None if it is nested and has no source."""
    if not (code.co_flags & inspect.CO_NESTED or "<locals>" in code.co_qualname):
        return frozenset()
    return _read_enclosing_names(id(code), code)


@lru_cache(maxsize=256)
def _read_enclosing_names(code_id: int, code: CodeType) -> frozenset[str] | None:
    """Parse the source of ``code``. ``code_id`` is in the cache key, as equal code can have different parents."""
    # inspect finds the interactive interpreter's source only for a function that has a module, not for bare code.
    function = FunctionType(code, {"__name__": "__main__"}, closure=tuple(CellType() for _ in code.co_freevars))
    try:
        scopes = _parse_scopes("".join(inspect.findsource(function)[0]))
    except OSError, SyntaxError:
        return None
    scopes = [scope for scope in scopes if code.co_firstlineno in scope.lines]
    matches = [scope for scope in scopes if (scope.code_name, scope.lines.start) == (code.co_name, code.co_firstlineno)]
    if not matches:
        # The file has been edited since the code was compiled.
        return None
    # Exclude the scope of code itself. Lambdas on one line are indistinguishable, so any of them may enclose it.
    if len(matches) == 1:
        scopes.remove(matches[0])
    return frozenset().union(*(scope.names for scope in scopes))


@lru_cache(maxsize=32)
def _parse_scopes(source: str) -> list[_SourceScope]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
    scopes = []
    for node in ast.walk(tree):
        if isinstance(node, _Definition | _Comprehension | ast.Lambda):
            first_line = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
            lines = range(first_line, (node.end_lineno or first_line) + 1)
            code_name = node.name if isinstance(node, _Definition) else _ANONYMOUS_CODE_NAMES.get(type(node))
            scopes.append(_SourceScope(code_name, lines, frozenset(_iterate_scope_names(node))))
    return scopes


def _iterate_scope_names(scope: ast.AST) -> Iterator[str]:
    """Yield the names that ``scope`` binds and that a function nested in it can capture."""
    if isinstance(scope, _Comprehension):
        parts: list[ast.AST] = [generator.target for generator in scope.generators]
    elif isinstance(scope, ast.ClassDef):
        # Nested scopes do not see a class's attributes.
        parts = [*scope.type_params]
    else:
        parts = [*ast.iter_child_nodes(scope)]
    for part in parts:
        yield from _iterate_bound_names(part)


def _iterate_bound_names(node: ast.AST) -> Iterator[str]:
    """Yield the names that ``node`` binds in the scope that contains it."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name) | ast.MatchMapping(rest=str(name)):
            yield name
        case ast.alias(name, alias):
            yield alias or name.partition(".")[0]
        # Definitions, type parameters, and the captures of except and match.
        case ast.AST(name=str(name)):  # type: ignore[misc]
            yield name
    if not isinstance(node, _Definition | ast.Lambda):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(node, ast.comprehension) and child is node.target):
                yield from _iterate_bound_names(child)
