"""What must stay in step with the code."""

import ast
import re
import sys
import tomllib
from collections import Counter
from dataclasses import asdict
from importlib.metadata import packages_distributions
from pathlib import Path

from uncloak.models.recipes.load import load_recipe
from uncloak.warehouse.data_dictionary import data_dictionary

ROOT = Path(__file__).parents[1]


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    tops = [path.parent for path in ROOT.glob("*/__init__.py")]
    found = {".".join(("uncloak", *path.parent.relative_to(ROOT).parts)) for top in tops for path in top.rglob("*.py")}
    assert set(listed) == {"uncloak", *found}


def test_the_data_dictionary_is_current():
    assert (ROOT / "docs" / "data-dictionary.md").read_text("utf-8") == data_dictionary(), "run: make docs"


def test_every_recipe_key_is_documented():
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs" / "recipes.md").read_text("utf-8")))
    recipe = asdict(load_recipe("vi-spans"))
    keys = set(recipe.pop("stages")[0])
    for key, value in recipe.items():
        keys |= {f"{key}.{inner}" for inner in value} if isinstance(value, dict) else {key}
    assert keys <= documented


def test_every_package_that_the_source_imports_is_declared():
    def canonical(requirement):
        return re.sub("[._]", "-", re.match(r"[\w.-]+", requirement)[0].lower())

    declared = set(map(canonical, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]))
    sources = [path.read_text("utf-8") for top in ROOT.glob("*/__init__.py") for path in top.parent.rglob("*.py")]
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    tops = {module.partition(".")[0] for module in modules} - {*sys.stdlib_module_names, "compression", "uncloak"}
    providers = packages_distributions()
    assert {top for top in tops if declared.isdisjoint(map(canonical, providers.get(top, [top])))} == set()


def test_no_folder_has_more_than_14_modules():
    tops = [ROOT / "tests", ROOT / "benchmarks", *(path.parent for path in ROOT.glob("*/__init__.py"))]
    sizes = Counter(path.parent for top in tops for path in top.rglob("*.py") if path.name != "__init__.py")
    assert [folder for folder, size in sizes.items() if size > 14] == []
