"""Brings stored files up to their table's format. So far each new format only adds columns that can be null."""

import pyarrow.parquet as pq

from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.training import FEATURES, SPLITS


def migrate(warehouse: Warehouse) -> None:
    """Call it before writing to these tables: a reader needs all files of a folder to have the same columns."""
    for spec in (SPLITS, FEATURES):
        for path in warehouse.files(spec):
            if pq.read_schema(path).names != spec.schema.names:
                with atomic(path, warehouse.scratch.parent) as draft:
                    spec.write(spec.read(path), draft)
