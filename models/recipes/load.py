"""Reads recipes from TOML and `--set` overrides, refusing unknown keys and wrong types."""

import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from uncloak.models.recipes.schema import Recipe, Stage
from uncloak.warehouse.errors import UncloakError, unknown

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

Table = dict[str, Any]
_EXPECTED: dict[object, str] = {tuple: "a list", dict: "a table"}


def load_recipe(name_or_path: str, overrides: Iterable[str] = ()) -> Recipe:
    """A built-in recipe or that of a TOML file, with the `KEY=VALUE` overrides applied."""
    table = _read(name_or_path)
    for override in overrides:
        _override(table, override)
    return recipe_from(table)


def recipe_from(table: Mapping[str, Any]) -> Recipe:
    """The recipe that a table describes, from a file, a job or a bundle of any release."""
    if "hatecheck" in (disguise := table.get("disguise", {})):  # Stored requests and bundles up to format 3 have it.
        table = {**table, "disguise": {key: value for key, value in disguise.items() if key != "hatecheck"}}
        table["evaluate"] = {"outside": disguise["hatecheck"]}
    return _typed(Recipe, table, "")


def check_name(name: str) -> str:
    """The name, if a model can be registered under it."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_+-]{0,99}", name):
        raise UncloakError(f"{name!r} cannot name a model. Use letters, digits, -, _ and +.")
    return name


def _read(name_or_path: str) -> Table:
    path = BUILT_IN.get(name_or_path, Path(name_or_path))
    if path.suffix != ".toml":
        raise unknown("recipe", name_or_path, [*BUILT_IN, "or a .toml file"])
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UncloakError(f"Cannot read the recipe {path}: {error}") from error
    if (parent := table.pop("extends", None)) is not None and str(parent) not in BUILT_IN:
        raise unknown("recipe to extend", parent, BUILT_IN)
    merged = (_read(parent) if parent else {"stages": [{}]}) | {"name": path.stem}
    for key, value in table.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    return merged


def _override(table: Table, override: str) -> None:
    """Apply `KEY=VALUE`. A bare key of a stage, such as `epochs`, sets it in every stage."""
    key, equals, spelling = override.partition("=")
    if not equals:
        raise UncloakError(f"--set takes KEY=VALUE, not {override!r}.")
    try:
        value = tomllib.loads(f"value = {spelling}")["value"]
    except tomllib.TOMLDecodeError:
        value = {"true": True, "false": False}.get(spelling.lower(), spelling)
    *sections, last = key.strip().split(".")
    try:
        if not sections and last in get_type_hints(Stage):
            for stage in table["stages"]:
                stage[last] = value
            return
        node: Any = table
        for section in sections:
            node = node[int(section)] if isinstance(node, list) else node.setdefault(section, {})
        node[last] = value
    except (ValueError, IndexError, TypeError, AttributeError) as error:
        raise UncloakError(f"Unknown recipe key {key!r}. Keys look like train.seed or stages.0.epochs.") from error


def _typed(kind: Any, value: Any, key: str) -> Any:
    if is_dataclass(kind) and isinstance(value, Mapping):
        return _section(kind, value, f"{key}." if key else "")
    if get_origin(kind) is tuple and isinstance(value, list | tuple | str):
        items = [value] if isinstance(value, str) else value
        return tuple(_typed(get_args(kind)[0], item, f"{key}.{place}") for place, item in enumerate(items))
    if get_origin(kind) is dict and isinstance(value, Mapping):
        return {name: _typed(get_args(kind)[1], item, f"{key}.{name}") for name, item in value.items()}
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise unknown(f"value for {key}:", value, get_args(kind))
        return value
    if type(value) is not kind and not (kind is float and type(value) is int):
        expected = _EXPECTED.get(get_origin(kind)) or ("a table" if is_dataclass(kind) else f"of type {kind.__name__}")
        raise UncloakError(f"The recipe key {key} must be {expected}, not {value!r}.")
    if kind in (int, float) and not 0 <= value < math.inf:
        raise UncloakError(f"The recipe key {key} must be zero or more, not {value}.")
    return kind(value)


def _section(kind: Any, table: Mapping[str, Any], prefix: str) -> Any:
    hints = get_type_hints(kind)
    for key in table:
        if key not in hints:
            nested = [
                f"{name}.{inner.name}" for name, hint in hints.items() if is_dataclass(hint) for inner in fields(hint)
            ]
            bare = [] if prefix else get_type_hints(Stage)
            close = [name for name in nested if name.endswith(f".{key}")] or get_close_matches(key, [*hints, *bare], 1)
            guesses = " or ".join(repr(prefix + name) for name in close)
            advice = f"Did you mean {guesses}?" if close else f"Choose from: {', '.join(hints)}."
            raise UncloakError(f"Unknown recipe key {prefix + key!r}. {advice}")
    for field in fields(kind):
        if field.name not in table and field.default is MISSING and field.default_factory is MISSING:
            raise UncloakError(f'The recipe lacks {prefix + field.name!r}. Set it, or begin with extends = "vi-spans".')
    return kind(**{key: _typed(hints[key], value, prefix + key) for key, value in table.items()})
