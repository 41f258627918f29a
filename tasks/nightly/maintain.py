"""Tasks that look after the stored data."""

import logging
from datetime import UTC, datetime, timedelta

from uncloak.tasks.faults import quoting_no_post
from uncloak.tasks.step import step
from uncloak.warehouse.maintenance.compaction import compact
from uncloak.warehouse.maintenance.retention import expire
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.migrations import migrate

log = logging.getLogger(__name__)


@step
@quoting_no_post()
def maintain(settings: Settings) -> None:
    """Migrate old tables, apply the retention setting, and merge small files. The caller holds the warehouse lock."""
    warehouse = Warehouse(settings.home)
    migrate(warehouse)
    if settings.retain_days is not None:
        for table, rows in expire(warehouse, datetime.now(UTC) - timedelta(settings.retain_days)).items():
            log.info("Retention: deleted %d rows from %s", rows, table)
    for table, files in compact(warehouse).items():
        log.info("Compaction: %s has %d files fewer", table, files)
