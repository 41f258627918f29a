"""Moves the `champion` alias, and remembers where it has been."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

from uncloak.tasks.registry.store import HISTORY, PROMOTION
from uncloak.tasks.registry.versions import CHALLENGER, CHAMPION, Registry, Version
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.scores.champion_notes import note_champion
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.locks import waiting_lock

CALIBRATION = "calibration"
"""A calibrated version's tag: what the sample showed."""
_REMEMBERED = 100


class Champions:
    """Promotes, holds back and rolls back versions.

    MLflow cannot change an alias and a tag in one step. So the alias alone says who is champion, and the history is
    written in such an order that it is right on both sides of the alias's move, wherever a kill falls.
    """

    def __init__(self, settings: Settings) -> None:
        self.registry = Registry(settings)
        self._client = self.registry.client
        self._home = settings.home

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The lock to hold from reading the champion until moving the alias."""
        with waiting_lock(self._home.mlflow / "champions.lock"):
            yield

    def hold(self, version: Version, reason: str) -> None:
        """Make a version the challenger, which scores nothing until it is promoted."""
        self.registry.tag(version, {PROMOTION: reason})
        self._client.set_registered_model_alias(version.name, CHALLENGER, str(version.number))

    def promote(self, version: Version, reason: str) -> None:
        """Make a version the champion."""
        history = self._settle(version.name)
        if self.registry.find(version.name) != version:
            self.registry.tag(version, {PROMOTION: reason})
            self._move(version.name, version.number, history)

    def roll_back(self, name: str) -> Version:
        """Return to the champion before this one. Each call goes one further back."""
        champion = self.registry.resolve(name)
        earlier = self._settle(champion.name)[:-1]
        if not earlier:
            raise UncloakError(f"{champion} is the first champion of {champion.name}, so there is none to return to.")
        self._move(champion.name, earlier[-1], earlier)
        return self.registry.resolve(champion.name)

    def _move(self, name: str, number: int, history: list[int]) -> None:
        self._store(name, history)
        self._client.set_registered_model_alias(name, CHAMPION, str(number))
        self._settle(name)

    def earlier(self, name: str) -> list[int]:
        """The versions that rollbacks would return to, the next one last."""
        return self._history(name)[:-1]

    def _history(self, name: str) -> list[int]:
        """The versions that were champion and still exist, ending with the present one."""
        model = self._client.get_registered_model(name)
        numbers = [int(number) for number in model.tags.get(HISTORY, "").split()]
        if CHAMPION in model.aliases:
            numbers.append(int(model.aliases[CHAMPION]))
        existing = {int(version.version) for version in self._client.search_model_versions(f"name = '{name}'")}
        return [number for number, _ in groupby(number for number in numbers if number in existing)]

    def _settle(self, name: str) -> list[int]:
        """Bring all else in line with the alias, which the UI or a kill may have moved. Returns `_history`."""
        aliases = {alias: int(number) for alias, number in self._client.get_registered_model(name).aliases.items()}
        if champion := aliases.get(CHAMPION):
            note_champion(self._home, name, champion)
            if aliases.get(CHALLENGER) == champion:
                self._client.delete_registered_model_alias(name, CHALLENGER)
        history = self._history(name)
        self._store(name, history)
        return history

    def _store(self, name: str, history: list[int]) -> None:
        if history:
            self._client.set_registered_model_tag(name, HISTORY, " ".join(map(str, history[-_REMEMBERED:])))
