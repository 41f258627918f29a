"""Brings every table to today's format at once. The store does it for one table whenever it writes to that."""

from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.catalog import VERSIONED


def migrate(warehouse: Warehouse) -> None:
    """Migrate the tables that have a file per version."""
    with warehouse.versions_lock():
        for spec in VERSIONED:
            warehouse.migrate_versions(spec)
