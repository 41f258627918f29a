"""What must stay in step with the code."""

import re
import tomllib
from dataclasses import asdict
from pathlib import Path

from uncloak.models.recipes.load import load_recipe
from uncloak.warehouse.data_dictionary import data_dictionary

ROOT = Path(__file__).parents[1]


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    tops = [path.parent for path in ROOT.glob("*/__init__.py")]
    found = {".".join(("uncloak", *path.parent.relative_to(ROOT).parts)) for top in tops for path in top.rglob("*.py")}
    assert set(listed) == found


def test_the_data_dictionary_is_current():
    assert (ROOT / "docs" / "data-dictionary.md").read_text("utf-8") == data_dictionary(), "run: make docs"


def test_every_recipe_key_is_documented():
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs" / "recipes.md").read_text("utf-8")))
    recipe = asdict(load_recipe("vi-spans"))
    keys = set(recipe.pop("stages")[0])
    for key, value in recipe.items():
        keys |= {f"{key}.{inner}" for inner in value} if isinstance(value, dict) else {key}
    assert keys <= documented
