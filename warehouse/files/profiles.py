"""Export profiles: how to recognise a tool's files, and where they keep a post's fields."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ValidationError

from uncloak.warehouse.errors import UncloakError, first_line, printable_path, unknown
from uncloak.warehouse.files.encoding import open_text
from uncloak.warehouse.files.rows import column_name, compact_name, in_any_style
from uncloak.warehouse.fingerprint import fingerprint

READER_VERSION = 2
"""Raise it when the code finds other posts in the same file, so that every inbox is read again."""

WRAPPER = "wrapper."
"""Begins the name of a field of the object that a row is nested in."""

Strings = Annotated[tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
Names = Annotated[Strings, AfterValidator(lambda names: tuple(map(column_name, names)))]


class Profile(BaseModel, frozen=True, extra="forbid"):
    """One entry of a profiles file. docs/inputs.md explains the keys."""

    name: str
    columns: Names = ()
    path: Strings = ()
    begins: str = ""
    skip: bool = False

    source: str | None = None
    source_column: Names
    id_scope: Names = ()
    id: Names
    text: Names
    title: Names
    time: Names
    zone: ZoneInfo | None = None
    author: Names
    thread: Names
    parent: Names
    reference_prefix: re.Pattern[str] | None = None
    url: Names
    address: str | None = None
    lang: Names
    bio: Names
    replies: Names
    original: Names
    escapes: Literal["newlines", "bytes"] | None = None

    @property
    def skips_file(self) -> bool:
        """Whether the profile marks whole files as by-products, and not only the rows that have its columns."""
        return self.skip and not self.columns


@dataclass(frozen=True)
class Profiles:
    """The profiles of a run, in the order in which they are tried: the team's own, then ours, then the default."""

    entries: tuple[Profile, ...]
    version: str
    """A fingerprint of the profiles and of the rules that apply them."""
    inbox: Path | None = None
    described: set[str] = field(default_factory=set, compare=False)
    """The choices of columns that the run has logged, so that a thousand like files take one line."""

    def for_file(self, path: Path) -> list[Profile]:
        """The profiles that the file's path and first characters allow."""
        return [entry for entry in self.entries if self._matches(entry, path) and _begins(path, entry.begins)]

    def passes_over(self, path: Path) -> bool:
        """Whether the path alone shows that the file is a by-product, such as Thumbs.db or a picture."""
        return any(entry.skips_file and not entry.begins and self._matches(entry, path) for entry in self.entries)

    @cached_property
    def header_names(self) -> dict[str, None]:
        """The names that mark a line of a table as its header, the likeliest text column first."""
        entries = [entry for entry in reversed(self.entries) if not entry.skip]
        names = [name for entry in entries for name in entry.text] + [name for entry in entries for name in entry.title]
        names += [entry.columns[-1] for entry in self.entries if entry.skip and entry.columns]
        return in_any_style(names)

    @cached_property
    def wrapper_names(self) -> frozenset[str]:
        """The fields of an enclosing object that some profile asks for, spelled by `compact_name`."""
        lists = (value for entry in self.entries for _, value in entry if isinstance(value, tuple))
        asked = (name for names in lists for name in names if name.startswith(WRAPPER))
        return frozenset(compact_name(name.removeprefix(WRAPPER)) for name in asked)

    def _matches(self, entry: Profile, path: Path) -> bool:
        if not entry.path:
            return True
        inside = self.inbox is not None and path.is_relative_to(self.inbox)
        place = path.relative_to(self.inbox or "") if inside else path
        return bool(_path_pattern(entry.path, inside).match("/" + place.as_posix()))


@cache
def _path_pattern(patterns: tuple[str, ...], anchored: bool) -> re.Pattern[str]:
    """A pattern with a slash starts at the inbox, or at any folder of a file outside it. Others match the name."""
    choices = []
    for pattern in patterns:
        if "/" in pattern:
            whole = pattern.lstrip("/").replace("**/", "*") + ("*" if pattern.endswith("/") else "")
            choices.append(translate(f"/{whole}" if anchored else f"*/{whole}"))
        else:
            choices.append(".*/(?!.*/)" + translate(pattern))
    return re.compile("|".join(choices), re.IGNORECASE | re.DOTALL)


def _begins(path: Path, start: str) -> bool:
    if not start:
        return True
    with open_text(path) as file:
        return file.read(len(start)) == start


def load_profiles(own: Path | None = None, inbox: Path | None = None) -> Profiles:
    """The built-in profiles, and the team's from the file `own` if it exists. Path patterns start at `inbox`."""
    entries, tables = _BUILT_IN_ENTRIES, {}
    if own and own.exists():
        try:
            tables = tomllib.loads(own.read_text("utf-8-sig"))
            entries = _entries({name: _own_table(table) for name, table in tables.items()}) + entries
        except (OSError, ValueError, UncloakError) as error:
            raise UncloakError(f"Cannot use the profiles in {printable_path(own)}: {first_line(error)}") from error
    return Profiles(entries, fingerprint(READER_VERSION, _BUILT_IN_TABLES, tables), inbox and inbox.resolve())


def _own_table(table: Any) -> Any:
    """A team that names the source means it, whatever its crawler keeps in a column called `source`."""
    return {"source_column": []} | table if isinstance(table, dict) and "source" in table else table


def _entries(tables: Mapping[str, Any]) -> tuple[Profile, ...]:
    """The tables as profiles, the most specific first."""
    entries = []
    for name, table in tables.items():
        if not isinstance(table, dict) or not (table.get("columns") or table.get("path")):
            raise UncloakError(f"[{name}] must be a table with `columns` or `path`, which say what it applies to.")
        try:
            entries.append(Profile.model_validate(_settings(table) | {"name": name}))
        except ValidationError as error:
            problem = error.errors()[0]
            raise UncloakError(f"[{name}] {problem['loc'][0]}: {problem['msg']}.") from error
    return tuple(sorted(entries, key=lambda entry: (not entry.path, -len(entry.columns))))


def _settings(table: Mapping[str, Any]) -> dict[str, Any]:
    """The table's keys, and for the others those of the built-in profile that it is `like`."""
    like = str(table.get("like", "default"))
    if like not in _BUILT_IN_TABLES:
        raise unknown("profile", like, _BUILT_IN_TABLES)
    base = _BUILT_IN_TABLES[like] if like == "default" else _settings(_BUILT_IN_TABLES[like])
    inherited = {key: value for key, value in base.items() if key not in ("columns", "path", "begins")}
    return inherited | {key: value for key, value in table.items() if key != "like"}


_BUILT_IN_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
DEFAULT = Profile(name="default", **_BUILT_IN_TABLES["default"])
_TOOLS = {name: table for name, table in _BUILT_IN_TABLES.items() if name != "default"}
_BUILT_IN_ENTRIES = (*_entries(_TOOLS), DEFAULT)
BUILT_IN = load_profiles()
