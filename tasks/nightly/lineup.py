"""Chooses the model versions that a run scores with, and records the champions in the warehouse."""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from uncloak.models.bundle import Bundle
from uncloak.tasks.faults import describe, quoting_no_post
from uncloak.tasks.registry.versions import Registry, Version
from uncloak.tasks.step import step
from uncloak.warehouse.current import Champion, current_champions, record_champions
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.scores.backlog import Route
from uncloak.warehouse.scores.champion_notes import drop_notes
from uncloak.warehouse.scores.screen import Screen, recorded_screen
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.upgrades import UNKNOWN, fill_in_digests, upgrade_verdict_tables


@dataclass(frozen=True)
class Lineup:
    """The versions that a run scores with."""

    versions: list[Version]
    unresolved: dict[str, str]
    """The problem with each model in production whose champion could not be read from the registry."""
    chosen_at: datetime
    screens: dict[str, tuple[Screen, ...]]
    """By name and number of a quadruple model, the champions that select its posts."""

    def routes(self) -> list[Route]:
        """The posts of each version. A model that reads the biography gives no verdict, so it covers no language."""
        covered = tuple(lang for version in self.versions if not version.reads_bio for lang in version.languages)
        elsewhere = None if self.unresolved else covered  # Any other language may be an unresolved model's.
        return [
            Route(
                version.name,
                version.number,
                version.digest,
                version.languages,
                elsewhere,
                version.reads_bio,
                self.screens.get(str(version), ()),
            )
            for version in self.versions
        ]


@step
@quoting_no_post()
def choose_versions(model: str | None, settings: Settings) -> Lineup:
    """The named model, or else the champions. Rows of older releases first learn which of them they belong to."""
    registry, warehouse, now = Registry(settings), Warehouse(settings.home), datetime.now(UTC)
    versions, unresolved = (registry.select(model), {}) if model else _champions(registry, settings)
    if not versions:
        raise UncloakError(
            " ".join(unresolved.values())
            or f"No champion yet among {', '.join(settings.models)}. Train one first: uncloak train vi-spans"
        )
    upgrade_verdict_tables(warehouse)
    fill_in_digests(warehouse, partial(_digest, registry))
    return Lineup(versions, unresolved, now, _screens(versions, list(unresolved), registry, warehouse))


def put_in_production(lineup: Lineup, run_id: str, settings: Settings) -> None:
    """Have these versions decide the current verdicts. An unresolved model keeps the champion that it had."""
    warehouse = Warehouse(settings.home)
    champions = [Champion(version.name, version.number, version.digest) for version in lineup.versions]
    with warehouse.lock():
        kept = [champion for champion in current_champions(warehouse) if champion.model in lineup.unresolved]
        record_champions(warehouse, champions + kept, run_id)
    drop_notes(settings.home, lineup.chosen_at)


def _champions(registry: Registry, settings: Settings) -> tuple[list[Version], dict[str, str]]:
    versions, unresolved = {}, {}
    for name in settings.models:
        try:
            if version := registry.find(name):
                versions[str(version)] = version
        except Exception as error:
            unresolved[name] = f"{name} could not be read from the registry. {describe(error)}"
    return list(versions.values()), unresolved


def _screens(
    versions: list[Version], unresolved: list[str], registry: Registry, warehouse: Warehouse
) -> dict[str, tuple[Screen, ...]]:
    """For each quadruple model, the other champions that give a verdict in one of its languages.

    One that cannot be read tonight still counts, or the quadruple model would start on every post that was ever stored.
    """
    screens, quadruple_models = [recorded_screen(warehouse, name) for name in unresolved], []
    for version in (version for version in versions if not version.reads_bio):
        threshold = math.inf
        with suppress(Exception):  # Scoring meets the same fault, and reports it.
            bundle = Bundle(registry.bundle_folder(version))
            if bundle.recipe.output == "quads":
                quadruple_models.append(version)
                continue
            threshold = bundle.manifest.thresholds.post
        screens.append(Screen(version.name, version.digest, version.languages, threshold))
    return {
        str(version): tuple(screen for screen in screens if set(screen.languages) & set(version.languages))
        for version in quadruple_models
    }


def _digest(registry: Registry, name: str, number: int, last_used: datetime) -> str | None:
    """A version that was registered after the rows were written is not the one that wrote them."""
    try:
        if not (version := registry.find(f"{name}/{number}")):
            return UNKNOWN
        registered = registry.client.get_model_version(name, str(number)).creation_timestamp / 1000
    except Exception:  # Its files may be out of reach only for now.
        return None
    return version.digest if registered <= last_used.timestamp() else UNKNOWN
