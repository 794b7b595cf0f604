"""Imports run one way: each package has layers, and no modules form a cycle."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = {
    "derive": [
        {"errors", "functions"},
        {"syntax"},
        {"expressions"},
        {"semantics"},
        {"exact", "canonical"},
        {"printing"},
        {"calculus", "codegen", "verify"},
        {"derivation"},
        {"fitting"},
        {"cli"},
    ],
    "numeric": [
        {"errors", "notes", "typesetting"},
        {"data"},
        {"io", "optimize", "splitting"},
        {"results"},
        {"report"},
        {"fit"},
        {"linear", "nonlinear"},
        {"estimators"},
    ],
}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for package in LAYERS
    for path in (ROOT / package).rglob("*.py")
}


def iter_imports(tree):
    """Yield the name of each imported module, lazy imports included."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in TREES else node.module


IMPORTS = {module: set(iter_imports(tree)) for module, tree in TREES.items()}


def collect_imports(part):
    return {
        name
        for module in IMPORTS
        if f"{module}.".startswith(f"{part}.")
        for name in IMPORTS[module]
    }


@pytest.mark.parametrize("package", LAYERS)
def test_each_part_imports_only_lower_layers(package):
    levels = {part: level for level, layer in enumerate(LAYERS[package]) for part in layer}
    assert {module.split(".")[1] for module in TREES if module.startswith(f"{package}.")} == set(
        levels
    )
    for part, level in levels.items():
        imported = {
            name.split(".")[1]
            for name in collect_imports(f"{package}.{part}")
            if name.startswith(f"{package}.")
        }
        assert {other for other in imported - {part} if levels[other] >= level} == set(), part


def test_there_is_no_import_cycle():
    graph = {module: names & TREES.keys() - {module} for module, names in IMPORTS.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES)


def test_numeric_imports_neither_derive_nor_sympy():
    packages = {name.split(".")[0] for name in collect_imports("numeric")}
    assert "numpy" in packages
    assert not packages & {"derive", "sympy"}


def test_generated_solvers_and_the_oracle_do_not_import_numeric():
    importers = {
        module.split(".")[1]
        for module, names in IMPORTS.items()
        if module.startswith("derive.") and any(name.split(".")[0] == "numeric" for name in names)
    }
    assert {"fitting"} <= importers <= {"fitting", "cli", "printing"}


@pytest.mark.parametrize("part", ["derive.exact", "derive.verify"])
def test_the_oracle_is_independent_of_the_derivation(part):
    forbidden = ("derive.canonical", "derive.expressions.differentiation")
    assert not [name for name in collect_imports(part) if name.startswith(forbidden)]


def test_imports_are_at_module_level():
    nested = [
        module
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom) and node not in tree.body
    ]
    assert nested == []


def test_class_names_are_unique():
    counts = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in counts.items() if count > 1] == []
