"""Every public function and class has a numpydoc docstring, and class names are unique."""

import ast
import inspect
import re
from collections import defaultdict
from pathlib import Path

import pytest

import pyboot_cv
from pyboot_cv import costs, families, r

PUBLIC_OBJECTS = {
    f"{module.__name__}.{name}": value
    for module in (pyboot_cv, costs, families, r)
    for name in module.__all__
    if callable(value := getattr(module, name))
}


def find_sections(value):
    """Return the section titles in the docstring of ``value``, without inheriting one from a base class."""
    return set(re.findall(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(value.__doc__ or ""), re.MULTILINE))


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_public_object_has_numpydoc_sections(name):
    value = PUBLIC_OBJECTS[name]
    sections = find_sections(value)
    assert "Examples" in sections
    if inspect.isclass(value):
        # A result class documents its attributes, and a class that users instantiate documents its parameters.
        assert issubclass(value, Exception) or sections & {"Parameters", "Attributes"}
    else:
        assert "Returns" in sections
        assert "Parameters" in sections or not inspect.signature(value).parameters


def test_class_names_are_unique():
    paths_by_class = defaultdict(list)
    for path in Path(pyboot_cv.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                paths_by_class[node.name].append(path)
    assert "Fit" in paths_by_class
    assert {name: paths for name, paths in paths_by_class.items() if len(paths) > 1} == {}
