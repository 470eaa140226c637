"""Imports run one way, and heavy libraries load only when a call needs them."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "symgd"
BASE = {"errors", "files", "text"}
MAY_IMPORT = {
    "errors": set(),
    "files": set(),
    "text": set(),
    "language": set(),
    "descent": set(),
    "tables": set(),
    "calculus": {"language"},
    "check": {"language"},
    "codegen": {"language", "calculus", "descent"},
    "render": {"language", "calculus"},
    "fitting": {"language", "calculus", "codegen", "render", "descent", "tables"},
    "model": {"language", "calculus", "codegen", "render", "descent", "fitting", "check"},
    "plain": {"language", "render", "fitting"},
    "testing": {"check", "model"},
    "pytest_plugin": {"testing", "check"},
    "sklearn": {"language", "model", "tables"},
    "cli": {"check", "language"},  # and the public names of the package
}


def imports(path):
    package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize(
    "part", sorted(p.stem for p in PACKAGE.glob("[a-z]*") if p.suffix != ".typed")
)
def test_imports_between_parts(part):
    files = [*(PACKAGE / part).rglob("*.py"), *PACKAGE.glob(f"{part}.py")]
    names = {name for file in files for name in imports(file)}
    used = {name.split(".")[1] for name in names if name.startswith("symgd.")}
    assert used - BASE - {part} <= MAY_IMPORT[part]
    if part in ("descent", "tables"):
        assert not any(name.startswith("sympy") for name in names)


def test_no_cycle_between_modules():
    modules = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("[a-z]*.py")
    }
    graph = {
        module: {m for name in imports(path) for m in (name, name.rpartition(".")[0])}
        & modules.keys()
        for module, path in modules.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(modules)


@pytest.mark.parametrize(
    ("statement", "allowed"),
    [
        ("pass", set()),
        ("symgd.Model('y = w*x + b').derive().latex()", {"sympy"}),
        ("symgd.Model('y = w*x + b').fit({'x': [1, 2, 3], 'y': [2, 4, 7]})", {"sympy", "numpy"}),
    ],
)
def test_heavy_libraries_wait(statement, allowed):
    program = f"import sys, symgd; {statement}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert loaded & {"sympy", "numpy", "scipy", "pandas", "matplotlib", "numba", "dask"} == allowed


def test_the_package_requires_what_it_imports():
    def canonical(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    required, extras = project["dependencies"], project["optional-dependencies"]
    optional = {
        canonical(name) for extra in ("dask", "pytest", "sklearn") for name in extras[extra]
    }
    modules = {name.split(".")[0] for path in PACKAGE.rglob("*.py") for name in imports(path)}
    homes = packages_distributions()
    imported = {canonical(homes[m][0]) for m in modules - sys.stdlib_module_names - {"symgd"}}
    assert imported - optional == set(map(canonical, required))
    assert all(">=" in requirement for requirement in required)
