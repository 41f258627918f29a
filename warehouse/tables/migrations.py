"""Brings all tables to today's format, for programs that read the files. A write migrates its own table anyway."""

from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.catalog import APPENDED, VERSIONED


def migrate(warehouse: Warehouse) -> None:
    """Migrate every table that needs it. Call it under the lock."""
    for spec in APPENDED:
        warehouse.migrate(spec)
    with warehouse.versions_lock():
        for spec in VERSIONED:
            warehouse.migrate_versions(spec)
