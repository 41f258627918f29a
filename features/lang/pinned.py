"""What a model version pins, so that it reads posts the same after any upgrade."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Self

from uncloak.features.lang.languages import language
from uncloak.features.lang.record import Language
from uncloak.features.lang.zh.tables import CURRENT, INSTALLED, ChineseTables, pack, unpack
from uncloak.features.text.markup import Markup, current_markup
from uncloak.warehouse.errors import UncloakError

log = logging.getLogger(__name__)

VERSION = 4
"""The featurizer's version, which is also part of the fingerprint of stored features.

Raise it when the same post and tables would give other features, and keep what the earlier versions did.
"""
_PACKAGES_OF_VERSION_2 = {"emoji": "2.16.0", "jieba": "0.42.1", "opencc": "1.4.2", "pypinyin": "0.55.0"}


@dataclass(frozen=True)
class Pinned:
    """A version of the featurizer, with its markup rules and its Chinese tables."""

    version: int
    markup: Markup
    chinese: ChineseTables

    @classmethod
    def current(cls, markup: bool = True) -> Self:
        """What a model that is trained today pins."""
        return cls(VERSION, current_markup() if markup else Markup(None), CURRENT)

    @classmethod
    def load(cls, folder: Path, markup: bool, needed: Iterable[str]) -> Self:
        """What `save` wrote. Version 2 wrote nothing, and had the `needed` tables from the packages of its day."""
        if not folder.exists():
            others = [
                f"{name}=={had}" for name, had in _PACKAGES_OF_VERSION_2.items() if installed_version(name) != had
            ]
            if others and list(needed):
                log.warning(
                    "This model has no text tables of its own. To score as it did, install %s", " ".join(others)
                )
            return cls(3, current_markup(), CURRENT) if markup else cls(2, Markup(None), CURRENT)
        about = unpack(_file(folder, "featurizer").read_bytes())
        if about["version"] > VERSION:
            raise UncloakError("This model reads text in a way that came with a later release. Upgrade uncloak.")
        packed = {name: _file(folder, name).read_bytes() for name in INSTALLED if _file(folder, name).exists()}
        return cls(about["version"], Markup(about["markup"]), ChineseTables(packed))

    def language(self, code: str) -> Language:
        """A language's record, as this version knew it."""
        record = language(code)
        return record if self.version >= record.since else Language(code, record.folder)

    def save(self, folder: Path, needed: Iterable[str]) -> None:
        """Write the version, the markup rules and the `needed` Chinese tables."""
        folder.mkdir(exist_ok=True)
        _file(folder, "featurizer").write_bytes(pack({"version": self.version, "markup": self.markup.tables}))
        for name in needed:
            _file(folder, name).write_bytes(self.chinese.packed(name))


def _file(folder: Path, name: str) -> Path:
    return folder / f"{name}.json.gz"
