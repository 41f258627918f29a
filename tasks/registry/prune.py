"""Lists the model versions with what each is needed for, and deletes those that nothing needs."""

import shutil
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from uncloak.tasks.registry.champions import CALIBRATION, Champions
from uncloak.tasks.registry.shared_weights import share_weights
from uncloak.tasks.registry.versions import Registry
from uncloak.warehouse.current import current_champions, current_posts, eligible_scores, strongest_first
from uncloak.warehouse.scores.run_folder import only_run
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import INPUT


@dataclass(frozen=True)
class Listed:
    """A registered version, and why it must stay."""

    name: str
    number: int
    registered_at: datetime
    origin: str
    source: str
    """The URI of its files."""
    needed_for: list[str]
    """Empty if it can be pruned."""

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"


def list_versions(name: str | None, rollbacks: int, settings: Settings) -> list[Listed]:
    """The versions that uncloak registered, of one model or of all. So many `rollbacks` are to stay possible."""
    champions = Champions(settings)
    registry = champions.registry
    ours = [stored for stored in _all_versions(registry) if "request" in stored.tags]
    names = {stored.name for stored in ours}
    if name and name not in names:
        raise registry.not_registered(name)
    needs = _needs(names, rollbacks, champions, settings)
    listed = [
        Listed(
            stored.name,
            int(stored.version),
            datetime.fromtimestamp(stored.creation_timestamp / 1000, UTC),
            _origin(stored.tags),
            registry.source(stored),
            needs[stored.name, int(stored.version)],
        )
        for stored in ours
        if name in (None, stored.name)
    ]
    return sorted(listed, key=lambda version: (version.name, version.number))


def prune_versions(name: str | None, rollbacks: int, settings: Settings) -> list[Listed]:
    """Delete the versions that nothing needs, with their files, and return them. Their runs and score rows stay."""
    champions = Champions(settings)
    registry = champions.registry
    with only_run(Warehouse(settings.home)), champions.lock():
        unneeded = [version for version in list_versions(name, rollbacks, settings) if not version.needed_for]
        going = set(map(str, unneeded))
        # MLflow's `copy_model_version` makes a version that has the files of its original.
        in_use = {registry.source(v) for v in _all_versions(registry) if f"{v.name}/{v.version}" not in going}
        for version in unneeded:
            if version.source not in in_use:  # The files go first: after a kill, the version still leads to the rest.
                get_artifact_repository(version.source).delete_artifacts()
                shutil.rmtree(registry.download_folder(version.source), ignore_errors=True)
            registry.client.delete_model_version(version.name, str(version.number))
        share_weights(settings.home)
    return unneeded


def _all_versions(registry: Registry) -> list[ModelVersion]:
    page = registry.client.search_model_versions()
    versions = list(page)
    while page.token:
        page = registry.client.search_model_versions(page_token=page.token)
        versions += page
    return versions


def _needs(
    names: set[str], rollbacks: int, champions: Champions, settings: Settings
) -> dict[tuple[str, int], list[str]]:
    """What each version is needed for, by its name and number."""
    registry, needs = champions.registry, defaultdict[tuple[str, int], list[str]](list)
    for name in names:
        for alias, number in sorted(registry.client.get_registered_model(name).aliases.items()):
            needs[name, int(number)].append(alias)
        for number in set(champions.earlier(name)[-rollbacks:]):
            needs[name, number].append("rollback")
    for model in settings.models:
        if "/" in model and (version := registry.find(model)):
            needs[version.name, version.number].append("UNCLOAK_MODELS")
    for key in _behind_verdicts(Warehouse(settings.home)):
        needs[key].append("verdicts")
    return needs


def _behind_verdicts(warehouse: Warehouse) -> set[tuple[str, int]]:
    """The versions of the last scoring run, and those whose row for a post no later version has replaced."""
    rows = strongest_first(eligible_scores(warehouse), INPUT)
    posts = current_posts(warehouse)
    # The rows of a model that reads the biography carry the post's `content_hash`.
    inputs = [posts.select(INPUT), posts.select("source", "post_id", input_hash="content_hash")]
    found = {(champion.model, champion.model_version) for champion in current_champions(warehouse)}
    for current in inputs:
        found.update(
            rows.join(current, on=INPUT, how="semi").select("model", "model_version").unique().collect().rows()
        )
    return found


def _origin(tags: dict[str, str]) -> str:
    notes = [f"continues {tags['continues']}" if "continues" in tags else f"trained on {tags.get('dataset', '?')}"]
    if CALIBRATION in tags:
        notes.append("calibrated")
    return ", ".join(notes)
