"""Finds the champions' bundles for a command that stores nothing. MLflow takes seconds to load, so it is avoided."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from uncloak.tasks.registry.relocate import relocate_store
from uncloak.warehouse.home import Home
from uncloak.warehouse.settings import Settings

Folders = dict[tuple[str, int], Path]
"""The bundle's folder for each model's name and version."""

_CHAMPIONS = """
    SELECT name, version, storage_location FROM registered_model_aliases JOIN model_versions USING (name, version)
    WHERE alias = 'champion'
"""


@contextmanager
def champion_folders(settings: Settings) -> Iterator[Folders]:
    """The versions in production. Their folders last at least as long as the block."""
    if not os.environ.get("MLFLOW_TRACKING_URI") and (found := _in_embedded_store(settings)) is not None:
        yield found
        return
    from uncloak.tasks.servers.environment import configure_libraries

    configure_libraries()
    from uncloak.tasks.registry.versions import Registry

    with TemporaryDirectory(prefix="uncloak-") as scratch:  # For locks and downloads, where there is no home.
        registry = Registry(settings if settings.home.root.exists() else replace(settings, home=Home(Path(scratch))))
        yield {(version.name, version.number): registry.bundle_folder(version) for version in registry.champions()}


def _in_embedded_store(settings: Settings) -> Folders | None:
    """The champions, read from the store's database. None where only MLflow can say, or name the fault."""
    if not settings.home.mlflow_database.exists():
        return {}
    if any(re.search("[@/]", model) for model in settings.models):
        return None
    relocate_store(settings.home)
    try:
        with closing(sqlite3.connect(f"{settings.home.mlflow_database.as_uri()}?mode=ro", uri=True)) as database:
            champions = [row for row in database.execute(_CHAMPIONS) if row[0] in settings.models]
    except sqlite3.Error:
        return None
    folders = {}
    for name, number, location in champions:
        model_folder = Path(unquote((location or "").removeprefix("file://")))
        if not model_folder.is_absolute() or not (manifests := list(model_folder.glob("artifacts/*/manifest.json"))):
            return None
        folders[name, int(number)] = manifests[0].parent
    return folders
