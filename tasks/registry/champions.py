"""Moves the `champion` alias, and remembers where it has been."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

from uncloak.tasks.registry.versions import CHALLENGER, CHAMPION, Registry, Version
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.locks import waiting_lock

PROMOTION = "promotion"
"""A version's tag: why it was promoted or held back. Versions from 0.1.0 lack it, and each was champion in its turn."""
TARGET_PRECISION, CALIBRATION = "target_precision", "calibration"
"""A calibrated version's tags: what was asked for, and what the sample showed."""
_LINE = "champions"
"""A registered model's tag: its champions, oldest first. A rollback takes off the last."""
_REMEMBERED = 100


class Champions:
    def __init__(self, settings: Settings) -> None:
        self.registry = Registry(settings)
        self._client = self.registry.client
        self._lock = settings.home.mlflow / "champions.lock"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold it from reading the champion until moving the alias."""
        with waiting_lock(self._lock):
            yield

    def hold(self, version: Version, reason: str) -> None:
        self.registry.tag(version, {PROMOTION: reason})
        self._client.set_registered_model_alias(version.name, CHALLENGER, str(version.number))

    def promote(self, version: Version, reason: str) -> None:
        line = self._line(version.name)
        if self.registry.find(version.name) != version:
            self.registry.tag(version, {PROMOTION: reason})
            self._move(version.name, [*line, version.number])

    def roll_back(self, name: str) -> Version:
        """Return to the champion before this one. Each call goes one further back."""
        champion = self.registry.resolve(name)
        line = self._line(champion.name)
        if len(line) < 2:
            raise UncloakError(f"{champion} is the first champion of {champion.name}, so there is none to return to.")
        self._move(champion.name, line[:-1])
        return self.registry.resolve(champion.name)

    def _line(self, name: str) -> list[int]:
        """The versions that were champion and still exist. The alias has the last word: the MLflow UI can move it."""
        model = self._client.get_registered_model(name)
        versions = {int(each.version): each for each in self._client.search_model_versions(f"name = '{name}'")}
        if _LINE in model.tags:
            numbers = list(map(int, model.tags[_LINE].split()))
        else:
            numbers = sorted(number for number, each in versions.items() if PROMOTION not in each.tags)
        if CHAMPION in model.aliases:
            numbers.append(int(model.aliases[CHAMPION]))
        return [number for number, _ in groupby(number for number in numbers if number in versions)]

    def _move(self, name: str, line: list[int]) -> None:
        self._client.set_registered_model_alias(name, CHAMPION, str(line[-1]))
        self._client.set_registered_model_tag(name, _LINE, " ".join(map(str, line[-_REMEMBERED:])))
        if str(self._client.get_registered_model(name).aliases.get(CHALLENGER)) == str(line[-1]):
            self._client.delete_registered_model_alias(name, CHALLENGER)
