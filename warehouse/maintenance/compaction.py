"""Merges a table's small files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.warehouse.storage.spec import newest_schema
from uncloak.warehouse.storage.store import Warehouse

MERGED_BYTES = 8 * 2**20
UNPACKED_BYTES = 64 * 2**20
"""A merged file is at most so large on disk, and so large before compression."""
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
    total = 0.0
    for file in files:
        metadata = pq.read_metadata(file)
        unpacked = sum(metadata.row_group(number).total_byte_size for number in range(metadata.num_row_groups))
        share = max(file.stat().st_size / MERGED_BYTES, unpacked / UNPACKED_BYTES)
        if total + share > 1:
            yield group
            group, total = [], 0.0
        group.append(file)
        total += share
    yield group


def _merged(files: list[Path]) -> pa.Table:
    newest = newest_schema(files)
    return pa.concat_tables(pq.read_table(file, schema=newest) for file in files)
