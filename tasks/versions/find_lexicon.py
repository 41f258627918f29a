"""Finds the lexicons that a user names for comparison."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.models.bundle import Bundle
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.versions.revise_lexicon import lexicon_of
from uncloak.warehouse.errors import UncloakError, first_line
from uncloak.warehouse.inputs.examples import read_lexicon
from uncloak.warehouse.records import Entry
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.tables.training import LEXICONS


def find_lexicon(name: str, settings: Settings) -> list[Entry]:
    """The lexicon of a registered model, or that in a Parquet file."""
    if not name.lower().endswith(".parquet"):
        registry = Registry(settings)
        return lexicon_of(Bundle(registry.bundle_folder(registry.resolve(name))))
    try:
        if LEXICONS.key[0] not in pq.read_schema(name).names:
            raise UncloakError(f"{name} is not a lexicon. To see the stored ones: uncloak lexicon list")
        return read_lexicon(Path(name))
    except (OSError, pa.ArrowException) as error:
        raise UncloakError(f"Cannot read {name}: {first_line(error)}") from error


def latest_changes(model: str | None, settings: Settings) -> list[tuple[str, str]]:
    """The names of the previous and the present version of `model`, or else of each champion."""
    versions = Registry(settings).select(model)
    if not (pairs := [(f"{v.name}/{v.number - 1}", str(v)) for v in versions if v.number > 1]):
        raise UncloakError("There is no earlier version to compare with. Name two models or files.")
    return pairs
