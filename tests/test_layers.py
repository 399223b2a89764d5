"""The rules of vignettes/design.md about who imports what."""

import ast
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pyboot_cv"
# From the bottom up.
LAYERS = [
    {"utils"},
    {"rcompat"},
    {"families", "datasets", "parallel"},
    {"formula", "costs", "linalg"},
    {"protocols"},
    {"models"},
    {"adapters"},
    {"selection", "assessment"},
    {"cross_validation", "bootstrap"},
    {"tuning"},
    {"r"},
    {"cli"},
    {"__init__", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
ALLOWED_IMPORTERS = {"rpy2": "r", "statsmodels": "adapters", "patsy": "adapters", "sklearn": "adapters"}
# Fit.to_statsmodels calls this module, so it imports statsmodels from below the adapters.
STATSMODELS_EXPORT = "pyboot_cv.models.glm.statsmodels_export"
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}


@cache
def find_imports(module):
    """Return the modules that ``module`` imports, including lazily, in functions and for type checking."""
    imports = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            imports.update(name if name in MODULES else node.module for name in names)
    return imports


def get_package(module):
    return module.split(".")[1] if "." in module else "__init__"


@pytest.mark.parametrize("module", MODULES)
def test_imports_go_downward(module):
    package = get_package(module)
    for imported in find_imports(module):
        library = imported.partition(".")[0]
        if library == "pyboot_cv":
            assert HEIGHT[get_package(imported)] <= HEIGHT[package], imported
        elif (module, library) != (STATSMODELS_EXPORT, "statsmodels"):
            assert package == ALLOWED_IMPORTERS.get(library, package), imported


def test_import_graph_is_acyclic():
    graph = {module: find_imports(module) & MODULES.keys() for module in MODULES}
    # A cycle raises CycleError, which lists its modules.
    assert set(TopologicalSorter(graph).static_order()) == MODULES.keys()
