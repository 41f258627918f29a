"""Tells a file that has grown from one that was replaced.

A file that was read while half-written may have ended in a scrap that looked like a whole row. Nothing shows that
until the file has grown: then whatever the earlier reading stored, and this one does not find, was such a scrap.
"""

import hashlib
import logging
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.crawl.tombstones import CONTENT
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import POSTS, REJECTS, SNAPSHOTS
from uncloak.warehouse.tables.scores import SCORES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Snapshot:
    file: Path
    reading: str
    size: int
    sha256: str
    continues: tuple[datetime, ...]
    """The earlier readings whose bytes the file still begins with."""

    def record(self, warehouse: Warehouse, ingested_at: datetime) -> None:
        warehouse.append(SNAPSHOTS, SNAPSHOTS.from_rows([vars(self) | {"ingested_at": ingested_at}]))

    def take_back_scraps(self, warehouse: Warehouse, posts: pl.LazyFrame, rejects: pl.LazyFrame) -> None:
        """Delete what those readings stored that is not among the file's `posts` and `rejects` now."""
        if not self.continues:
            return
        earlier = (pl.col("file") == str(self.file)) & pl.col("ingested_at").is_in(self.continues)

        row = pl.struct(*CONTENT, "created_at_raw").hash()  # Eight bytes a row keep a large file's memory small.
        found = posts.select(row).collect().to_series()

        def scraps(stored: pl.LazyFrame) -> pl.LazyFrame:
            return stored.filter(earlier).filter(~row.is_in(found.implode()))

        inputs = scraps(warehouse.scan(POSTS)).select(*POST, pl.concat_list("input_hash", "content_hash"))
        if len(cut := inputs.collect().explode("input_hash")):
            warehouse.delete(SCORES.name, lambda scores: scores.join(cut.lazy(), on=cut.columns, how="semi"))
            count = warehouse.delete(POSTS.name, scraps)
            log.info("%s: took back %d posts that were cut off when it was last read", self.file.name, count)
        warehouse.delete(
            REJECTS.name, lambda stored: stored.filter(earlier).join(rejects, on=["line", "raw"], how="anti")
        )


def take_snapshot(warehouse: Warehouse, file: Path, options: ReadOptions) -> Snapshot:
    reading, size = fingerprint(str(file), options), file.stat().st_size
    earlier = warehouse.scan(SNAPSHOTS).filter(pl.col("size") < size, reading=reading).collect()
    digest, digests = hashlib.sha256(), {}
    with file.open("rb") as content:
        for end in sorted({*earlier["size"], size}):
            while block := content.read(min(end - content.tell(), 2**20)):
                digest.update(block)
            digests[end] = digest.hexdigest()
    continues = tuple(row["ingested_at"] for row in earlier.to_dicts() if digests[row["size"]] == row["sha256"])
    return Snapshot(file, reading, size, digests[size], continues)
