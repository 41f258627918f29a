"""Brings all tables to today's format, for programs that read the files. A write migrates its own table anyway."""

from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.catalog import APPENDED, TABLES, VERSIONED


def migrate(warehouse: Warehouse) -> None:
    """Migrate every table that needs it. If none does, it takes no lock and writes nothing."""
    if any(map(warehouse.is_outdated, TABLES)):
        with warehouse.lock():
            migrate_under_lock(warehouse)


def migrate_under_lock(warehouse: Warehouse) -> None:
    """The same, for a caller that holds the warehouse's lock."""
    for spec in APPENDED:
        warehouse.migrate(spec)
    with warehouse.versions_lock():
        for spec in VERSIONED:
            warehouse.migrate_versions(spec)
