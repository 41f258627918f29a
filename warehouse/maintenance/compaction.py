"""Merges a table's small files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.warehouse.storage.spec import newest_schema
from uncloak.warehouse.storage.store import Warehouse

MERGED_BYTES = 8 * 2**20
SPARE_FILES = 16
"""A table is compacted once that would rid it of this many files."""


def compact(warehouse: Warehouse) -> Counter[str]:
    """Merge neighbouring small files, and count by table how many files fewer there are."""
    spared = Counter[str]()
    for table, files in warehouse.appended().items():
        groups = [group for group in _neighbours(files) if len(group) > 1]
        if (spare := sum(len(group) - 1 for group in groups)) >= SPARE_FILES:
            warehouse.rewrite(table, ((group, _merged(group)) for group in groups))
            spared[table] = spare
    pa.default_memory_pool().release_unused()
    return spared


def _neighbours(files: list[Path]) -> Iterator[list[Path]]:
    group: list[Path] = []
    total = 0
    for file in files:
        size = file.stat().st_size
        if total + size > MERGED_BYTES:
            yield group
            group, total = [], 0
        group.append(file)
        total += size
    yield group


def _merged(files: list[Path]) -> pa.Table:
    newest = newest_schema(files)
    return pa.concat_tables(pq.read_table(file, schema=newest) for file in files)
