"""Retention and compaction."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.warehouse.crawl.tombstones import CONTENT, REJECT, bury, remove_rows
from uncloak.warehouse.review.reviews import REVIEWS
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables import specs as tables
from uncloak.warehouse.tables.specs import POST

MERGED_BYTES = 8 * 2**20
SPARE_FILES = 16
"""A table is compacted once that would rid it of this many files."""


def expire(warehouse: Warehouse, before: datetime) -> Counter[str]:
    """Remove the rejects, and the posts with all their rows, that last arrived before then. Reviewed posts stay."""
    old, removed = pl.col("ingested_at") < before, Counter[str]()
    posts = warehouse.scan(tables.POSTS)
    expired = posts.filter(old).select(CONTENT)
    for keepers in (posts.filter(~old, pl.col("revision") > 1), warehouse.scan(REVIEWS)):
        expired = expired.join(keepers, on=POST, how="anti")
    if len(revisions := expired.collect()):
        bury(warehouse, revisions, CONTENT)
        removed = remove_rows(warehouse, revisions.select(POST))
    if len(rejects := warehouse.scan(tables.REJECTS).filter(old).select(REJECT).collect()):
        bury(warehouse, rejects, REJECT)
        removed[tables.REJECTS.name] = warehouse.delete(tables.REJECTS.name, lambda rows: rows.filter(old))
    return removed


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
    return pa.concat_tables(pq.ParquetFile(file).read() for file in files)
